"""The text that g++ is given: the headers that come first, the program, and the code that calls its `main`."""

import re
from typing import NamedTuple

from infilling_eval._records import STDIO, Problem, code_of
from infilling_eval._toolchains.toolchain import PASS_VARIABLE


class Prelude(NamedTuple):
    """A header that is read before the program, and the flags of both."""

    name: str
    text: str
    flags: tuple[str, ...]


def _includes(names: str) -> str:
    return "".join(f"#include <{name}>\n" for name in names.split())


# What bigcode-evaluation-harness puts before each HumanEvalPack program, less Boost, so that it need not be installed.
COMMON = Prelude(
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
PRELUDES = (COMMON, _CONTEST, *_BY_FIRST_HEADER.values())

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
SIGNALLING_MAIN = f"""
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
DEEP_STACK_MAIN = """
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


def prelude_of(problem: Problem, completion: str) -> Prelude:
    if problem.test_kind != STDIO:
        return COMMON
    first = _FIRST_INCLUDE.match(code_of(problem, completion))
    return _BY_FIRST_HEADER.get(first[1], _CONTEST) if first else _CONTEST


def source_of(problem: Problem, completion: str) -> str:
    """Its lines are numbered as those of `problem.program(completion)`."""
    code = code_of(problem, completion)
    if problem.test_kind == STDIO:
        return code
    line = code.count("\n") + 2
    if _OWN_STRLEN.search(_STRING_OR_COMMENT.sub(" ", problem.prompt)):
        code += _CALL_OWN_STRLEN
    return code + _BEFORE_TESTS.format(line=line) + problem.test + _AFTER_TESTS.format(line=line)


def needed_headers(program: str) -> list[str]:
    """Those that it includes outside any `#if`."""
    headers, depth = [], 0
    for line in _STRING_OR_COMMENT.sub(r"\1", program).split("\n"):
        if re.match(r"\s*#\s*if", line):
            depth += 1
        elif re.match(r"\s*#\s*endif", line):
            depth -= 1
        elif not depth and (include := re.match(_INCLUDE, line.lstrip())):
            headers.append(include[1])
    return headers
