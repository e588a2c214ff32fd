"""C# on Mono, for problems that are tested by standard input and output."""

import json
import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path

from infilling_eval._judges.toolchain import (
    LONGEST_DETAIL,
    Language,
    MissingToolchain,
    Runnable,
    compile_failure,
    compiler,
)
from infilling_eval._judges.verdict import OTHER_EXCEPTION, OVER_A_LIMIT, Verdict
from infilling_eval._records import STDIO, Problem
from infilling_eval._sandbox.client import CommandSandbox
from infilling_eval._sandbox.protocol import Finished

_COMMENT_OR_LITERAL = re.compile(
    r"""//.*|/\*[\s\S]*?\*/|^[ \t]*\#.*|@\$?"(?:""|[^"])*"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'""", re.MULTILINE
)
_NEWER = re.compile(
    r"\bswitch\s*\{"  # a switch expression
    r"|\busing\s+var\s+\w+\s*="
    r"|\?\?="
    r"|\[\s*\^|\.\."  # an index from the end, or a range
    r"|(=|\breturn)\s*new\s*\("  # with no type
    r"|\bis\s+not\s"
    r"|\bnamespace\s+[\w.]+\s*;"
)
_TYPE_OR_NAMESPACE = re.compile(r"\b(class|struct|interface|namespace)\s+\w")
# A whole statement's start: a type, a name and parameters.
_FUNCTION = re.compile(
    r"\s*(?:(?:static|async|unsafe)\s+)*(?!(?:else|return|new|await|throw|yield|do|case|from)\b)"
    r"(?:[\w.]+(?:<[^=]*>)?|\([^()=]*\))[\[\],?]*\s+(?!(?:when|switch)\b)\w+(?:<[\w, ]+>)?\s*\([^()]*\)\s*(?:=>|\Z)"
)

_SOURCE = "Program.cs"
_PROGRAM = "Program.exe"
_ENVIRONMENT = {
    "LC_ALL": "C.UTF-8",
    "TZ": "UTC",
    "MONO_DISABLE_SHARED_AREA": "1",  # it would be a file in /dev/shm
    "MONO_LOG_DEST": "/dev/null",  # its warnings would go to standard output
    "MONO_DEBUG": "no-gdb-backtrace",
}
_ERROR_LINE = re.compile(r"\berror CS\d+")
_UNCAUGHT = re.compile(
    r"^(?:\[ERROR\] FATAL UNHANDLED EXCEPTION: |Unhandled Exception:\s+)([\w.+`]+)(.*)", re.MULTILINE
)


class MonoToolchain:
    def __init__(self, _problems: Collection[Problem], _folder: Path) -> None:
        found = shutil.which("mono")
        if not found:
            raise MissingToolchain("they are in C#, and Mono is not installed (apt install mono-mcs)")
        self._mono = Path(found).resolve()
        prefix = self._mono.parent.parent
        assemblies = prefix / "lib" / "mono"
        self._mcs = assemblies / "4.5" / "mcs.exe"  # `mcs` is a shell script that runs it
        if not self._mcs.is_file():
            raise MissingToolchain("they are in C#, and Mono's compiler, mcs, is not installed (apt install mono-mcs)")
        self._has_numerics = self._mcs.with_name("System.Numerics.dll").is_file()
        self.versions = {"mono": self._version()}
        settings = Path("/etc/mono") if prefix == Path("/usr") else prefix / "etc" / "mono"
        paths = [self._mono, assemblies, settings / "config", settings / "4.5" / "machine.config"]
        paths += sorted(prefix.glob("lib*/libmono-native.*"))
        self.readable: Sequence[str] = [str(path) for path in paths if path.exists()]

    def lacks(self, problem: Problem) -> str | None:
        if problem.test_kind != STDIO:
            return "their C# tests are code, and C# is tested only by standard input and output"
        program = problem.program(problem.canonical_solution or "")
        if is_too_new(program):
            return "they use newer C# than Mono's mcs compiles, such as local functions"
        if not self._has_numerics and "System.Numerics" in program:
            return "they need System.Numerics (apt install libmono-system-numerics4.0-cil)"
        return None

    def builder(self, sandbox: CommandSandbox, memory: int) -> "_Builder":
        mcs = [str(self._mono), str(self._mcs), "-optimize+", "-warn:0", "-codepage:utf8", f"-out:{_PROGRAM}"]
        if self._has_numerics:
            mcs.append("-reference:System.Numerics")
        heap = {"MONO_GC_PARAMS": f"max-heap-size={memory // 2**20}m"}
        return _Builder(sandbox, mcs, Runnable([str(self._mono), _PROGRAM], _ENVIRONMENT | heap))

    def failure(self, finished: Finished) -> Verdict | None:
        errors = finished.stderr.decode(errors="replace")
        uncaught = _UNCAUGHT.search(errors)
        name, message = uncaught.groups() if uncaught else ("", "")
        if name.endswith("OutOfMemoryException") or "Garbage collector could not allocate" in errors:
            return Verdict(OVER_A_LIMIT, "the program passed the limit of its memory")
        if not name:
            return None
        return Verdict(OTHER_EXCEPTION, f"uncaught {name.removeprefix('System.')}{message}"[:LONGEST_DETAIL].strip())

    def _version(self) -> str:
        try:
            done = subprocess.run([self._mono, self._mcs, "--version"], capture_output=True, text=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            raise MissingToolchain("they are in C#, and `mcs --version` fails (install Mono again)") from None
        return done.stdout.strip().rpartition(" ")[2]


class _Builder:
    def __init__(self, sandbox: CommandSandbox, mcs: list[str], program: Runnable) -> None:
        self._sandbox = sandbox
        self._command = compiler([*mcs, _SOURCE], _ENVIRONMENT)
        self._program = program

    def build(self, problem: Problem, completion: str) -> Runnable | Verdict:
        self._sandbox.begin({_SOURCE: problem.program(completion).encode(errors="surrogatepass")})
        finished = self._sandbox.run(self._command)
        return self._program if finished.succeeded else compile_failure(finished, _ERROR_LINE)


def is_too_new(program: str) -> bool:
    """Returns whether a program's text shows newer C# than mcs can compile."""
    code = _COMMENT_OR_LITERAL.sub(" ", program)
    return bool(_NEWER.search(code)) or _has_local_function(code)


def _has_local_function(code: str) -> bool:
    holds_statements = [True]  # for each open brace; the top level counts, as mcs has no functions there either
    for text, mark in re.findall(r"([^{};]*)([{};])", code):
        if holds_statements[-1] and _FUNCTION.match(text) and (mark == "{" or "=>" in text):
            return True
        if mark == "{":
            holds_statements.append(not _TYPE_OR_NAMESPACE.search(text))
        elif mark == "}" and len(holds_statements) > 1:
            holds_statements.pop()
    return False


CSHARP = Language(
    title="C#",
    find=MonoToolchain,
    example=Problem(
        task_id="self-check",
        language="csharp",
        prompt="class Program {\n    static void Main() {\n        int n = int.Parse(System.Console.ReadLine());\n",
        canonical_solution="        n *= 2;\n",
        suffix="        System.Console.WriteLine(n);\n    }\n}\n",
        test_kind=STDIO,
        test=json.dumps([{"input": "2\n", "output": ["4\n"]}]),
    ),
    is_optional=True,
)
