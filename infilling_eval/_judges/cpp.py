"""C++, built by g++ with precompiled headers."""

import os
import re
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from infilling_eval._judges.gcc import find_gcc
from infilling_eval._judges.toolchain import (
    LONGEST_DETAIL,
    PASS_VARIABLE,
    Language,
    Runnable,
    compile_error,
    compile_failure,
    compiler,
)
from infilling_eval._judges.verdict import OTHER_EXCEPTION, OVER_A_LIMIT, WRONG_ANSWER, Verdict
from infilling_eval._records import STDIO, Problem, code_of
from infilling_eval._sandbox.client import CommandSandbox
from infilling_eval._sandbox.protocol import Finished


class Prelude(NamedTuple):
    """A header that is read before the program, and the flags of both."""

    name: str
    text: str
    flags: tuple[str, ...]


def _includes(names: str) -> str:
    return "".join(f"#include <{name}>\n" for name in names.split())


# What bigcode-evaluation-harness puts before each HumanEvalPack program, less Boost, so that it need not be installed.
_COMMON = Prelude(
    "common",
    "using namespace std;\n"
    + _includes("stdlib.h algorithm cmath math.h numeric stdio.h vector set map queue stack list deque string")
    + _includes("climits cstring iostream sstream fstream"),
    ("-std=c++11",),
)

# ExecEval's "GNU C++17". A program that starts by including one of these headers has it read in advance as well.
_CONTEST_FLAGS = ("-std=c++17", "-O2", "-DONLINE_JUDGE")
_CONTEST = Prelude("contest", _includes("limits.h math.h"), _CONTEST_FLAGS)
_BY_FIRST_HEADER = {
    "bits/stdc++.h": Prelude("everything", _CONTEST.text + _includes("bits/stdc++.h"), _CONTEST_FLAGS),
    "iostream": Prelude("streams", _CONTEST.text + _includes("iostream"), _CONTEST_FLAGS),
}
_PRELUDES = (_COMMON, _CONTEST, *_BY_FIRST_HEADER.values())

_INCLUDE = r'#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]'
# A backslash can move the end of a comment, so a comment with one is not skipped.
_FIRST_INCLUDE = re.compile(r"(?:[ \t\r\n]|//[^\r\n\\]*[\r\n]|/\*[^\\]*?\*/)*+" + _INCLUDE)
_STRING_OR_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])')|//[^\n]*|/\*.*?\*/""", re.DOTALL)

# No macro of the completion's turns the assertions off or renames the tests' `main`, and no comment hides the tests.
# The first line is there for a backslash at the end of the code to swallow.
_BEFORE_TESTS = """
#
#define FIM_EVAL_TESTS
#undef main
#undef NDEBUG
#ifdef assert
#include <assert.h>
#endif
#line {line}
"""
_AFTER_TESTS = """

#ifndef FIM_EVAL_TESTS
#line {line}
#error the tests are commented out
#endif
"""

# The common headers declare C's `strlen`, which suits a literal better than a task's own `strlen(string)` does.
# The tests would then call C's, and pass any completion.
_OWN_STRLEN = re.compile(r"\bstrlen\s*\(\s*(?:const\s+)?(?:std::)?string\b")
_CALL_OWN_STRLEN = "\n#\n#define strlen(text) strlen(std::string(text))"

# The linker's `--wrap=main` starts the program at one of these. `exit` does not come back here.
# The signal goes to a copy of standard output, made before the program's own initializers can reopen or close it.
_SIGNALLING_MAIN = f"""
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static int output;
__attribute__((constructor(101))) static void copy_output() {{ output = dup(STDOUT_FILENO); }}
extern "C" int __real_main(int, char **, char **);
extern "C" int __wrap_main(int count, char **arguments, char **environment) {{
    const char *token = getenv("{PASS_VARIABLE}");
    int status = __real_main(count, arguments, environment);
    if (status == 0 && token) {{
        fflush(NULL);
        dprintf(output, "%s\\n", token);
    }}
    return status;
}}
"""
# Contest programs count on a stack of 256 MiB, where the usual limit is 8. Its lowest MiB is a guard.
_DEEP_STACK_MAIN = """
#include <sys/mman.h>
#include <ucontext.h>
extern "C" int __real_main(int, char **, char **);
static int count, status;
static char **arguments, **environment;
static void call() { status = __real_main(count, arguments, environment); }
extern "C" int __wrap_main(int given_count, char **given_arguments, char **given_environment) {
    count = given_count, arguments = given_arguments, environment = given_environment;
    const size_t guard = 1 << 20, size = guard + (256 << 20);
    void *stack = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stack == MAP_FAILED) return __real_main(count, arguments, environment);
    mprotect(stack, guard, PROT_NONE);
    static ucontext_t outer, inner;
    getcontext(&inner);
    inner.uc_stack.ss_sp = stack;
    inner.uc_stack.ss_size = size;
    inner.uc_link = &outer;
    makecontext(&inner, call, 0);
    swapcontext(&outer, &inner);
    return status;
}
"""


_REMEDY = "Install g++ (apt install g++), or set CXX to the path of one."
_BOOST = "they need Boost (apt install libboost-dev)"
_OPENSSL = "they need OpenSSL (apt install libssl-dev)"

_ERROR_LINE = re.compile(r"\berror: ", re.IGNORECASE)
_LINK_ERROR = re.compile(r"(undefined reference to|multiple definition of) [`']([^'\n]*)'")
_TEMPORARY_NAME = re.compile(r"\S*/cc\w{6}\.[os]\b")
_ASSERTION = re.compile(r"^main: (?:main\.cpp:(\d+)|[^\n]*?:\d+): [^\n]*?Assertion `([^\n]*)' failed\.$", re.MULTILINE)
_UNCAUGHT = re.compile(r"terminate called after throwing an instance of '([^\n]*)'(?:\n  what\(\):  ([^\n]*))?")


class CppToolchain:
    def __init__(self, problems: Collection[Problem], folder: Path) -> None:
        self._folder = folder
        self.gcc = find_gcc(os.environ.get("CXX") or "g++", folder, _REMEDY)
        listing = self.gcc.ask("-E", "-v", "-x", "c++", os.devnull)
        searched = listing.partition("#include <...> search starts here:\n")[2].partition("\nEnd of search list")[0]
        self._include_folders = [os.path.realpath(line.strip()) for line in searched.splitlines()]
        self.readable: Sequence[str] = [*self.gcc.readable, *self._include_folders]
        # g++ would also try folders that do not exist, and it stops if it is denied one.
        self._include_flags = ["-nostdinc", *(f"-isystem{path}" for path in self._include_folders)]
        self._has_crypto = bool(self.gcc.library("libcrypto.so"))

        self.versions = {"g++": self.gcc.version}
        self._note_version("boost", "boost/version.hpp", r'define BOOST_LIB_VERSION "(.+?)"')
        self._note_version("openssl", "openssl/opensslv.h", r'define OPENSSL_VERSION_TEXT\s+"OpenSSL (\S+)')

        self._link_flags = ["-s", "-Wl,--wrap=main"]
        if self.gcc.has_gold:
            self._link_flags.append("-fuse-ld=gold")  # it takes half the time
        if runtime := self.gcc.library("libstdc++.so"):  # a GCC that is not the system's has its own
            self._link_flags.append(f"-Wl,-rpath,{os.path.dirname(runtime)}")
        self._prepare(problems)

    def lacks(self, problem: Problem) -> str | None:
        for header in _needed_headers(problem.program(problem.canonical_solution or "")):
            is_absent = not self._header(header)
            if header.startswith("openssl/") and (is_absent or not self._has_crypto):
                return _OPENSSL
            if is_absent:
                return _BOOST if header.startswith("boost/") else f"they need the C++ header {header!r}"
        return None

    def builder(self, sandbox: CommandSandbox, memory: int) -> "_Builder":
        return _Builder(self, sandbox)

    def failure(self, finished: Finished) -> Verdict | None:
        errors = finished.stderr[-20_000:].decode(errors="replace")
        if assertion := _ASSERTION.search(errors):
            place = f", at line {assertion[1]}" if assertion[1] else ""
            return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: assert({assertion[2][:LONGEST_DETAIL]}) failed{place}")
        uncaught = _UNCAUGHT.search(errors)
        if not uncaught:
            return None
        if uncaught[1] == "std::bad_alloc":
            return Verdict(OVER_A_LIMIT, "the program passed the limit of memory (std::bad_alloc)")
        return Verdict(OTHER_EXCEPTION, f"uncaught {': '.join(filter(None, uncaught.groups()))}"[:LONGEST_DETAIL])

    def arguments(self, problem: Problem, completion: str) -> list[str]:
        """Returns the command that builds `main` from main.cpp."""
        prelude = prelude_of(problem, completion)
        start = "deep_stack.o" if problem.test_kind == STDIO else "signalling.o"
        libraries = ["-lcrypto"] if self._has_crypto and "openssl/" in problem.program(completion) else []
        return [
            self.gcc.driver,
            *prelude.flags,
            *self._include_flags,
            *("-w", "-fmax-errors=1", "-include", str(self._folder / f"{prelude.name}.h")),
            *("main.cpp", str(self._folder / start), "-o", "main"),
            *self._link_flags,
            *libraries,
        ]

    def _prepare(self, problems: Collection[Problem]) -> None:
        """Compiles the preludes that these problems use. g++ reads any other as text."""
        used = {prelude_of(problem, problem.canonical_solution or "") for problem in problems}
        jobs = []
        for prelude in _PRELUDES:
            header = self._folder / f"{prelude.name}.h"
            header.write_text(prelude.text)
            if prelude in used:
                jobs.append([*prelude.flags, "-w", "-x", "c++-header", str(header), "-o", f"{header}.gch"])
        for name, text in (("signalling", _SIGNALLING_MAIN), ("deep_stack", _DEEP_STACK_MAIN)):
            source = self._folder / f"{name}.cpp"
            source.write_text(text)
            jobs.append(["-c", str(source), "-o", str(source.with_suffix(".o"))])
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda job: self.gcc.ask("-pipe", *self._include_flags, *job), jobs))

    def _header(self, name: str) -> str | None:
        return next(filter(os.path.isfile, (os.path.join(folder, name) for folder in self._include_folders)), None)

    def _note_version(self, library: str, header: str, pattern: str) -> None:
        path = self._header(header)
        if path and (version := re.search(pattern, Path(path).read_text(errors="replace"))):
            self.versions[library] = version[1].replace("_", ".")


class _Builder(NamedTuple):
    toolchain: CppToolchain
    sandbox: CommandSandbox

    def build(self, problem: Problem, completion: str) -> Runnable | Verdict:
        self.sandbox.begin({"main.cpp": _source_of(problem, completion).encode(errors="surrogatepass")})
        command = compiler(self.toolchain.arguments(problem, completion), self.toolchain.gcc.environment)
        finished = self.sandbox.run(command)
        if finished.succeeded:
            return Runnable([os.path.join(self.sandbox.folder, "main")])
        # Each linker has its own wording, and names temporary files.
        if link_error := _LINK_ERROR.search(finished.stderr.decode(errors="replace")):
            return compile_error(f"{link_error[1]} '{link_error[2]}'")
        cause, detail = compile_failure(finished, _ERROR_LINE)
        return Verdict(cause, _TEMPORARY_NAME.sub("main", detail))


def prelude_of(problem: Problem, completion: str) -> Prelude:
    """Returns the precompiled header that suits a program."""
    if problem.test_kind != STDIO:
        return _COMMON
    first = _FIRST_INCLUDE.match(code_of(problem, completion))
    return _BY_FIRST_HEADER.get(first[1], _CONTEST) if first else _CONTEST


def _source_of(problem: Problem, completion: str) -> str:
    """Returns the text that g++ is given. Its lines are numbered as those of `problem.program(completion)`."""
    code = code_of(problem, completion)
    if problem.test_kind == STDIO:
        return code
    line = code.count("\n") + 2
    if _OWN_STRLEN.search(_STRING_OR_COMMENT.sub(" ", problem.prompt)):
        code += _CALL_OWN_STRLEN
    return code + _BEFORE_TESTS.format(line=line) + problem.test + _AFTER_TESTS.format(line=line)


def _needed_headers(program: str) -> list[str]:
    """Returns the headers that a program includes outside any `#if`."""
    headers, depth = [], 0
    for line in _STRING_OR_COMMENT.sub(r"\1", program).split("\n"):
        if re.match(r"\s*#\s*if", line):
            depth += 1
        elif re.match(r"\s*#\s*endif", line):
            depth -= 1
        elif not depth and (include := re.match(_INCLUDE, line.lstrip())):
            headers.append(include[1])
    return headers


CPP = Language(
    "C++",
    CppToolchain,
    Problem(
        task_id="self-check",
        language="cpp",
        entry_point="twice",
        prompt="int twice(int n) {\n",
        canonical_solution="    n *= 2;\n",
        suffix="    return n;\n}\n",
        test="#include <assert.h>\nint main() { assert(twice(2) == 4); }\n",
    ),
)
