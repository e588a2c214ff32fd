package fim_eval;

import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;

/**
 * Runs the tests' main method, and gives the pass signal if it returns. Arguments: the class, and the variable.
 * It then halts, since the JVM would wait for any thread that the sample left running.
 */
public final class Launcher {
    public static void main(String[] arguments) throws Throwable {
        PrintStream output = System.out;
        System.setOut(new PrintStream(output, true) {
            @Override
            public void close() {
                flush(); // the signal is still to be written
            }
        });
        Method tests = Class.forName(arguments[0]).getDeclaredMethod("main", String[].class);
        tests.setAccessible(true);
        try {
            tests.invoke(null, (Object) new String[0]);
        } catch (InvocationTargetException wrapper) {
            Thread main = Thread.currentThread();
            main.getUncaughtExceptionHandler().uncaughtException(main, wrapper.getCause());
            Runtime.getRuntime().halt(1);
        }
        output.println(System.getenv(arguments[1]));
        output.flush();
        Runtime.getRuntime().halt(0);
    }
}
