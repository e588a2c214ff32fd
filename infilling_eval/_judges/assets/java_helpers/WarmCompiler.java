package fim_eval;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.sun.source.tree.ClassTree;
import com.sun.source.tree.CompilationUnitTree;
import com.sun.source.tree.MethodTree;
import com.sun.source.tree.Tree;
import com.sun.source.util.JavacTask;
import com.sun.source.util.SourcePositions;
import com.sun.source.util.Trees;
import java.io.BufferedReader;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.io.Writer;
import java.net.URI;
import java.util.ArrayList;
import java.util.Base64;
import java.util.Comparator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Locale;
import java.util.Map;
import javax.lang.model.element.Modifier;
import javax.tools.Diagnostic;
import javax.tools.DiagnosticCollector;
import javax.tools.FileObject;
import javax.tools.ForwardingJavaFileManager;
import javax.tools.JavaCompiler;
import javax.tools.JavaFileManager;
import javax.tools.JavaFileObject;
import javax.tools.SimpleJavaFileObject;
import javax.tools.StandardJavaFileManager;
import javax.tools.StandardLocation;
import javax.tools.ToolProvider;

/**
 * Compiles one program for each line of its input, in memory, and loads none of them. Only the index of the JDK's own
 * classes is kept between programs. If javac itself fails, the process ends without an answer.
 *
 * <p>A request is two fields: the code, and the tests that follow it. The answer is "error" and a message, or "built",
 * the class to run, and each class's name and bytes. Fields are in Base64, with a space between them.
 */
public final class WarmCompiler {
    private static final List<String> OPTIONS = List.of("-proc:none", "-nowarn", "-Xlint:none");

    public static void main(String[] arguments) throws IOException {
        JavaCompiler javac = ToolProvider.getSystemJavaCompiler();
        StandardJavaFileManager jdk = javac.getStandardFileManager(null, Locale.ROOT, UTF_8);
        jdk.setLocation(StandardLocation.CLASS_PATH, List.of());
        jdk.setLocation(StandardLocation.SOURCE_PATH, List.of());
        BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, UTF_8));
        for (String line = requests.readLine(); line != null; line = requests.readLine()) {
            String[] fields = line.split(" ", -1);
            System.out.println(compile(javac, jdk, decode(fields[0]), decode(fields[1])));
        }
    }

    private static String compile(JavaCompiler javac, JavaFileManager jdk, String code, String tests)
            throws IOException {
        Source source = new Source(code + tests);
        Output output = new Output(jdk);
        DiagnosticCollector<JavaFileObject> messages = new DiagnosticCollector<>();
        JavacTask task =
                (JavacTask) javac.getTask(Writer.nullWriter(), output, messages, OPTIONS, null, List.of(source));
        CompilationUnitTree unit = task.parse().iterator().next();
        List<String> entries = List.of();
        if (firstError(messages) == null) {
            List<ClassTree> classes = classesIn(unit.getTypeDecls());
            classes.sort(Comparator.comparing(type -> !type.getModifiers().getFlags().contains(Modifier.PUBLIC)));
            source.name = classes.isEmpty() ? "" : classes.get(0).getSimpleName().toString();
            String prefix = unit.getPackageName() == null ? "" : unit.getPackageName() + ".";
            Search search = new Search(unit, Trees.instance(task).getSourcePositions());
            entries = search.withMain(classes, prefix, tests.isEmpty() ? 0 : code.length());
            task.generate();
        }
        String error = firstError(messages);
        if (error == null && entries.isEmpty()) {
            error = tests.isEmpty() ? "the program has no main method" : "the tests' main method is not in the program";
        }
        if (error != null) {
            return encode("error") + " " + encode(error);
        }
        List<String> fields = new ArrayList<>(List.of(encode("built"), encode(entries.get(0))));
        output.classes.forEach((name, bytes) -> {
            fields.add(encode(name));
            fields.add(Base64.getEncoder().encodeToString(bytes.toByteArray()));
        });
        return String.join(" ", fields);
    }

    private static String firstError(DiagnosticCollector<JavaFileObject> messages) {
        for (Diagnostic<?> message : messages.getDiagnostics()) {
            if (message.getKind() == Diagnostic.Kind.ERROR) {
                String place = message.getLineNumber() > 0 ? "line " + message.getLineNumber() + ": " : "";
                return place + message.getMessage(Locale.ROOT);
            }
        }
        return null;
    }

    private static List<ClassTree> classesIn(List<? extends Tree> members) {
        List<ClassTree> classes = new ArrayList<>();
        for (Tree member : members) {
            if (member instanceof ClassTree) {
                classes.add((ClassTree) member);
            }
        }
        return classes;
    }

    private static String encode(String text) {
        return Base64.getEncoder().encodeToString(text.getBytes(UTF_8));
    }

    private static String decode(String field) {
        return new String(Base64.getDecoder().decode(field), UTF_8);
    }

    private static final class Search {
        private final CompilationUnitTree unit;
        private final SourcePositions positions;

        Search(CompilationUnitTree unit, SourcePositions positions) {
            this.unit = unit;
            this.positions = positions;
        }

        /** The binary names of the classes that declare a main method at or after `start`, outer ones first. */
        List<String> withMain(List<ClassTree> classes, String prefix, int start) {
            List<String> outer = new ArrayList<>();
            List<String> nested = new ArrayList<>();
            for (ClassTree type : classes) {
                String name = prefix + type.getSimpleName();
                for (Tree member : type.getMembers()) {
                    if (member instanceof MethodTree && isMain((MethodTree) member, start)) {
                        outer.add(name);
                    }
                }
                nested.addAll(withMain(classesIn(type.getMembers()), name + "$", start));
            }
            outer.addAll(nested);
            return outer;
        }

        private boolean isMain(MethodTree method, int start) {
            return method.getName().contentEquals("main")
                    && method.getModifiers().getFlags().contains(Modifier.STATIC)
                    && method.getParameters().size() == 1
                    && method.getParameters().get(0).getType().toString().matches("(java\\.lang\\.)?String\\[]")
                    && positions.getStartPosition(unit, method.getParameters().get(0)) >= start;
        }
    }

    /** A file that takes its name from its first public class, once it is parsed. */
    private static final class Source extends SimpleJavaFileObject {
        private final String text;
        String name = "";

        Source(String text) {
            super(URI.create("memory:/Main.java"), Kind.SOURCE);
            this.text = text;
        }

        @Override
        public CharSequence getCharContent(boolean ignoreEncodingErrors) {
            return text;
        }

        @Override
        public boolean isNameCompatible(String simpleName, Kind kind) {
            return kind == Kind.SOURCE && simpleName.equals(name);
        }
    }

    private static final class Output extends ForwardingJavaFileManager<JavaFileManager> {
        final Map<String, ByteArrayOutputStream> classes = new LinkedHashMap<>();

        Output(JavaFileManager jdk) {
            super(jdk);
        }

        @Override
        public JavaFileObject getJavaFileForOutput(
                Location location, String name, JavaFileObject.Kind kind, FileObject sibling) {
            return new SimpleJavaFileObject(URI.create("memory:/output.class"), kind) {
                @Override
                public OutputStream openOutputStream() {
                    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
                    classes.put(name, bytes);
                    return bytes;
                }
            };
        }
    }
}
