"""Making a completion of a whole program, such that what runs behaves as that program does."""

import ast
import functools
import os
import re
import warnings
from collections.abc import Iterator

from fim._base.errors import FimError, short_repr
from infilling_eval._records import Problem, calls_check
from infilling_eval._score.tasks import Tasks

_FIRST_NAME = re.compile(r"\w*")
_BLANK_LINE = re.compile(r"[ \t]*(\r?\n|\Z)")
_FENCE = re.compile(r"^```", re.MULTILINE)

# The program gets a namespace of its own, so it may open with `from __future__` and cannot lean on the prompt's
# imports. The tests then see what it defined, and besides that the prompt's helpers, which some of them call.
_RUN_WHOLE = """{body}
import builtins as _builtins
_builtins.globals().pop({entry_point!r}, None)
_builtins.exec(_builtins.compile(
{lines}
, '<solution>', 'exec', dont_inherit=True), _solution := {{}})
_builtins.globals().update(_solution)
"""


class Programs:
    """Converts the whole programs of one source, and counts those that need a warning."""

    def __init__(self, name: str, tasks: Tasks) -> None:
        self._name = name
        self._tasks = tasks
        self._count = 0
        self._run_whole = 0
        self._fenced = 0  # of those
        self._tool = ""

    def completion(self, program: str, problem: Problem, place: str, tool: str) -> str:
        """Returns a program's middle, or else code that runs the program whole where the benchmark allows that."""
        self._count += 1
        middle = middle_of(program, problem)
        if middle is not None:
            return middle
        body = _closing_body(problem.prompt) if self._asks_for_whole_functions else None
        if body is None:
            raise FimError(
                f"{place}: read as a whole program from {tool}, but the middle of task {problem.task_id!r} cannot be "
                f"recovered: {_first_difference(program, problem)}. Check --benchmark or --problems, and give the "
                "programs as they were before any sanitizing, or write each middle alone as `completion`."
            )
        self._run_whole += 1
        self._fenced += bool(_FENCE.search(program))
        self._tool = tool
        entry_point = _FIRST_NAME.findall(problem.entry_point.strip())[0]
        lines = "\n".join(f"    {line!r}" for line in program.splitlines(keepends=True) or [""])
        return _RUN_WHOLE.format(body=body, entry_point=entry_point, lines=lines)

    @functools.cached_property
    def _asks_for_whole_functions(self) -> bool:
        """Whether no task has a suffix. An infilling set has some without one, and a rewrite is no answer there."""
        benchmark = self._tasks.benchmark
        if benchmark is None or not all(map(calls_check, benchmark.problems.values())):
            return False
        return all(problem.test and not problem.suffix for problem in benchmark.problems.values())

    def warnings(self) -> Iterator[str]:
        if self._run_whole:
            yield (
                f"{self._name}: {self._run_whole} of the {self._count} programs from {self._tool} are not the prompt "
                "and a completion, so they ran whole. Exact match and edit similarity mean nothing for them, and "
                "--postprocess can only break them."
            )
        if self._fenced:
            yield (
                f"{self._name}: {self._fenced} of those programs hold a Markdown code fence, and ran as they are. "
                "If they are a chat model's raw replies, score what evalplus.sanitize makes of them."
            )


def middle_of(program: str, problem: Problem) -> str | None:
    """Returns the text between the prompt and the suffix, or None. Tools may strip the prompt or the program."""
    for prompt in (problem.prompt, problem.prompt.lstrip()):
        if program.startswith(prompt):
            middle = _before_suffix(program[len(prompt) :], problem.suffix)
            if middle is not None:
                return middle
    stripped = problem.prompt.strip()
    if problem.suffix.strip() or not program.startswith(stripped):
        return None
    rest = program[len(stripped) :]
    if not rest.strip():
        return ""
    if problem.language != "python":
        return None if problem.suffix else _after_a_stripped_prompt(rest, problem.prompt)
    # The model ended the prompt's last line in its own way. That changes nothing where the line ends a statement.
    line_end = _BLANK_LINE.match(rest)
    if line_end and problem.prompt.endswith("\n") and not problem.suffix and _closing_body(problem.prompt) is not None:
        return rest[line_end.end() :]
    return None


def _after_a_stripped_prompt(rest: str, prompt: str) -> str | None:
    """Returns the middle in a language with braces, or None if the stripped whitespace could change its meaning."""
    code = prompt.rstrip()
    whitespace = prompt.removeprefix(code)
    last_line = code.rpartition("\n")[2].lstrip()
    if "\n" in whitespace and last_line.startswith("//"):  # the model's first line is more of that comment
        return rest.partition("\n")[2]
    ends_the_line = "\n" in whitespace and _BLANK_LINE.match(rest)
    ends_a_token = code.endswith(("{", "}", ";", "*/")) and "//" not in last_line
    if ends_the_line or ends_a_token:
        return rest.removeprefix(os.path.commonprefix([whitespace, rest]))  # noqa: RUF071
    return None


def _before_suffix(rest: str, suffix: str) -> str | None:
    if rest.endswith(suffix):
        return rest.removesuffix(suffix)
    if rest.endswith(suffix.rstrip()):
        return rest.removesuffix(suffix.rstrip())
    return None


@functools.lru_cache(maxsize=4096)
def _closing_body(prompt: str) -> str | None:
    """Returns what makes the prompt valid Python: "" or a body for its last function. None if neither does."""
    last_line = prompt.rstrip().rpartition("\n")[2]
    indentation = last_line.removesuffix(last_line.lstrip())
    for body in ("", f"\n{indentation}    pass"):
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(prompt + body)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        return body
    return None


def _first_difference(program: str, problem: Problem) -> str:
    given = program.lstrip().split("\n")
    *whole_lines, last = problem.prompt.lstrip().split("\n")
    for number, line in enumerate(whole_lines):
        if given[number : number + 1] != [line]:
            return f"it does not start with the prompt, from the line {short_repr(line, 60)}"
    if not program.lstrip().startswith(problem.prompt.lstrip()):
        return f"it does not start with the prompt, which ends in {short_repr(last or problem.prompt[-40:], 60)}"
    if program[:1].isspace() and not program.startswith(problem.prompt):
        return "it has other whitespace before the prompt"
    return f"it does not end with the suffix, {short_repr(problem.suffix, 60)}"
