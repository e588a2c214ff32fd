"""Java: a warm compiler for each worker, and a fresh JVM for each run of a sample."""

import base64
import io
import os
import re
import shutil
import subprocess
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from infilling_eval._judges.toolchain import (
    COMPILE_MEMORY,
    COMPILE_SECONDS,
    LONGEST_DETAIL,
    PASS_VARIABLE,
    Language,
    MissingToolchain,
    Runnable,
    compile_error,
    compile_failure,
)
from infilling_eval._judges.verdict import OTHER_EXCEPTION, OVER_A_LIMIT, WRONG_ANSWER, Verdict
from infilling_eval._records import STDIO, Problem, code_of
from infilling_eval._sandbox.client import CommandSandbox
from infilling_eval._sandbox.protocol import EXITED, Command, Finished

_OLDEST = 11
_REMEDY = f"Install a JDK, {_OLDEST} or later (apt install default-jdk-headless), and put it on PATH or in JAVA_HOME."
_HELPERS = Path(__file__).with_name("assets").joinpath("java_helpers")
# What a JVM may read, and distributions move out of the JDK's folder. Not all of conf: it can hold passwords.
_OFTEN_LINKED = (
    "lib/jvm.cfg",
    "lib/tzdb.dat",
    "lib/security/default.policy",
    "conf/logging.properties",
    "conf/security/java.security",
    "conf/security/policy/unlimited/default_local.policy",
    "conf/security/policy/unlimited/default_US_export.policy",
)

_COMMENT_OR_LITERAL = re.compile(r'''//.*|/\*[\s\S]*?\*/|(""")[\s\S]*?"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*\'''')
_IMPORT = re.compile(r"\bimport\s+(?:static\s+)?([a-z]\w*\.\w+)")
_DECLARED = re.compile(r"\b(?:package|class|interface|enum)\s+(\w+)")
_IN_THE_JDK = ("java.", "javax.", "jdk.", "sun.", "com.sun", "org.w3c", "org.xml", "org.ietf")
_MAIN = re.compile(r"\bvoid\s+main\s*\(")
# Text blocks, switch rules, patterns, records, the common new methods, and a local class's static members.
_AFTER_JAVA_11 = re.compile(
    r'"""|\bcase\b[^:;]*->|\binstanceof\s+[\w.]+(<[^;()]*>)?(\[\])*\s+\w|\brecord\s+\w+\s*[(<]'
    r"|(?<!Collectors)\.toList\(\)|\.formatted\(|\)\s*\{\s*class\s+\w+\s*\{[^{};]*\bstatic\b"
)
_SPACE_ESCAPE = re.compile(r'"(?:[^"\\\n]|\\.)*?\\s.*"')  # \s in a string, from Java 15

_JAR = "program.jar"
_MIB = 2**20
_BESIDES_THE_HEAP = 128 * _MIB  # of a program's JVM: its code, classes and stacks
_ENVIRONMENT = {"LC_ALL": "C.UTF-8"}  # for a class name that is not ASCII
_JVM_FLAGS = (
    # A cheap start. The JDK's archive of shared classes is used by default.
    "-XX:+UseSerialGC",
    "-XX:-UsePerfData",
    "-XX:+DisableAttachMechanism",
    # Standard output is the program's alone.
    "-Xlog:disable",
    "-XX:+DisplayVMOutputToStderr",
    "-XX:+SuppressFatalErrorMessage",
    # The same on every machine, and in every run.
    "-XX:-OmitStackTraceInFastThrow",
    "-XX:ActiveProcessorCount=1",
    "-Dfile.encoding=UTF-8",
    "-Duser.language=en",
    "-Duser.country=US",
    "-Duser.timezone=UTC",
)
_UNCAUGHT = re.compile(r'Exception in thread "main" ([\w.$]+)(.*)')
_OUT_OF_MEMORY = re.compile("OutOfMemoryError thrown from the UncaughtExceptionHandler")  # too full to print a trace
_OWN_FRAME = re.compile(r"^\tat [^/\n]+\(Main\.java:(\d+)\)$", re.MULTILINE)
_IDENTITY = re.compile(r"@[0-9a-f]{5,8}\b|/0x[0-9a-f]+")  # of an object or a lambda


class _Jdk(NamedTuple):
    home: Path
    version: str  # such as 17.0.15+6
    release: int  # such as 17
    helpers: Path  # the class path of fim_eval.Launcher and fim_eval.WarmCompiler

    @property
    def java(self) -> str:
        return str(self.home / "bin" / "java")

    def readable(self) -> list[str]:
        is_shared_prefix = (self.home / "share").is_dir()  # as when conda unpacks a JDK into the environment's root
        own = [self.home / name for name in ("bin/java", "lib", "conf")] if is_shared_prefix else [self.home]
        targets = [(self.home / name).resolve() for name in _OFTEN_LINKED]
        elsewhere = [path for path in targets if path.exists() and not path.is_relative_to(self.home)]
        return [str(path) for path in (*own, *elsewhere, self.helpers)]


class JavaToolchain:
    def __init__(self, _problems: Collection[Problem], folder: Path) -> None:
        self._jdk = _prepare_jdk(folder)
        self.versions = {"java": self._jdk.version}
        self.readable: Sequence[str] = self._jdk.readable()

    def lacks(self, problem: Problem) -> str | None:
        return unmet_need(problem, self._jdk.release)

    def builder(self, sandbox: CommandSandbox, memory: int) -> "_Builder":
        return _Builder(self._jdk, sandbox, memory)

    def failure(self, finished: Finished) -> Verdict | None:
        errors = finished.stderr.decode(errors="replace")
        uncaught = list(_UNCAUGHT.finditer(errors))
        name, message = uncaught[-1].groups() if uncaught else ("", "")
        if name == "java.lang.OutOfMemoryError" or _OUT_OF_MEMORY.search(errors):
            return Verdict(OVER_A_LIMIT, "OutOfMemoryError: the program passed the limit of its memory or threads")
        if not name:
            return None
        detail = (name.removeprefix("java.lang.") + _IDENTITY.sub("", message))[:LONGEST_DETAIL].strip()
        frame = _OWN_FRAME.search(errors, uncaught[-1].end())
        if frame and name != "java.lang.StackOverflowError":  # where the stack runs out differs from run to run
            detail += f", at line {frame[1]}"
        if name == "java.lang.AssertionError":
            return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: {detail}")
        return Verdict(OTHER_EXCEPTION, f"uncaught {detail}")


class _Builder:
    def __init__(self, jdk: _Jdk, sandbox: CommandSandbox, memory: int) -> None:
        self._jdk = jdk
        self._sandbox = sandbox
        heap = max(memory - _BESIDES_THE_HEAP, memory // 2) // _MIB
        self._java = [jdk.java, *_JVM_FLAGS, f"-Xms{min(heap, 64)}m", f"-Xmx{heap}m", "-Djava.io.tmpdir=."]
        # javac is too big for the optimising JIT to repay its cost. With a deep stack, what compiles does not hang on
        # how warm the compiler is.
        flags = ["-XX:TieredStopAtLevel=1", "-Xss16m", "-Xms64m", f"-Xmx{COMPILE_MEMORY // 2 // _MIB}m"]
        arguments = [jdk.java, *_JVM_FLAGS, *flags, "-cp", str(jdk.helpers), "fim_eval.WarmCompiler"]
        self._compiler = sandbox.service(Command(arguments, COMPILE_SECONDS, COMPILE_MEMORY, _ENVIRONMENT))

    def build(self, problem: Problem, completion: str) -> Runnable | Verdict:
        self._sandbox.begin({})
        tests = "" if problem.test_kind == STDIO else f"\n{problem.test}"
        finished = self._compile(code_of(problem, completion), tests)
        if finished.outcome != EXITED:
            return compile_failure(finished, _UNCAUGHT)
        if not finished.succeeded:
            return compile_error("javac crashed, as it does on code that is too large or too deeply nested")
        kind, text, *classes = map(base64.b64decode, finished.stdout.split(b" "))
        if kind == b"error":
            return compile_error("; ".join(" ".join(line.split()) for line in text.decode().splitlines()))
        self._sandbox.begin({_JAR: _jar_of(classes)})
        if problem.test_kind == STDIO:
            start = ["-DONLINE_JUDGE=true", "-cp", _JAR, text.decode()]
        else:
            start = ["-ea", "-cp", f"{self._jdk.helpers}:{_JAR}", "fim_eval.Launcher", text.decode(), PASS_VARIABLE]
        return Runnable([*self._java, *start], _ENVIRONMENT)

    def _compile(self, code: str, tests: str) -> Finished:
        request = b" ".join(base64.b64encode(text.encode(errors="surrogatepass")) for text in (code, tests))
        return self._compiler.ask(request)


def _prepare_jdk(folder: Path) -> _Jdk:
    """Finds the JDK and compiles our two helper classes. javac says where it lives, which sees through a shim."""
    javac = _javac()
    arguments = [javac, "-J-XshowSettings:properties", "-J-XX:TieredStopAtLevel=1", "-proc:none", "-cp", str(folder)]
    arguments += ["-d", str(folder), *map(str, sorted(_HELPERS.glob("*.java")))]
    try:
        done = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise MissingToolchain(f"{javac} does not start: {error.strerror}. {_REMEDY}") from None
    properties = dict(re.findall(r"^    (java\.[\w.]+) = (.*)$", done.stderr, re.MULTILINE))
    version = properties.get("java.runtime.version", "")
    release = int(properties.get("java.specification.version", "0").removeprefix("1."))
    if version and release < _OLDEST:
        raise MissingToolchain(f"{javac} is of Java {version}. {_REMEDY}")
    if done.returncode or not version:
        last_line = (done.stdout + done.stderr).strip().rpartition("\n")[2]
        raise MissingToolchain(f"{javac} does not work: it said {last_line!r}. {_REMEDY}")
    return _Jdk(Path(properties["java.home"]).resolve(), version, release, folder)


def _javac() -> str:
    home = os.environ.get("JAVA_HOME")
    javac = shutil.which("javac", path=os.path.join(home, "bin") if home else None)
    if javac:
        return javac
    if home:
        raise MissingToolchain(f"JAVA_HOME is {home!r}, which has no bin/javac. {_REMEDY}")
    if shutil.which("java"):
        raise MissingToolchain(f"PATH has java but no javac, and a JRE cannot compile. {_REMEDY}")
    raise MissingToolchain(f"javac is not on PATH. {_REMEDY}")


def unmet_need(problem: Problem, release: int) -> str | None:
    """Returns what a task needs beyond this release of the JDK, as far as its text shows."""
    if problem.test_kind != STDIO and not _MAIN.search(problem.test):
        return "their Java tests have no main method"
    program = problem.program(problem.canonical_solution or "")
    code = _COMMENT_OR_LITERAL.sub(r" \1", program)
    own_names = _DECLARED.findall(code)
    for package in _IMPORT.findall(code):
        if not package.startswith(_IN_THE_JDK) and package.partition(".")[0] not in own_names:
            return f"they import {package}, and Java samples get only the JDK's own classes"
    if release < 16 and (_AFTER_JAVA_11.search(code) or _SPACE_ESCAPE.search(program)):
        return f"they need a later Java than {release} (install JDK 17 or later)"
    return None


def _jar_of(names_and_classes: list[bytes]) -> bytes:
    jar = io.BytesIO()
    with zipfile.ZipFile(jar, "w") as archive:
        for name, data in zip(names_and_classes[::2], names_and_classes[1::2], strict=True):
            archive.writestr(zipfile.ZipInfo(name.decode().replace(".", "/") + ".class"), data)
    return jar.getvalue()


JAVA = Language(
    title="Java",
    find=JavaToolchain,
    example=Problem(
        task_id="self-check",
        language="java",
        prompt="class Solution {\n    static int twice(int n) {\n",
        canonical_solution="        n *= 2;\n",
        suffix="        return n;\n    }\n}",
        test="public class Main { public static void main(String[] args) { assert Solution.twice(2) == 4; } }",
    ),
)
