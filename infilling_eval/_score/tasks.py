"""Finding the task that a sample names."""

import ast
import functools
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from fim._base.errors import FimError, short_repr, suggestion
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.problems import task_id_of
from infilling_eval._benchmarks.record_kinds import kind_of
from infilling_eval._benchmarks.records import Entry
from infilling_eval._benchmarks.registry import benchmark_of, explain_id, find_benchmark
from infilling_eval._records import Problem, calls_check

# --- Finding the task that a sample names.

_Code = tuple[str, str, str | None]  # a prompt, a suffix and a reference
_Place = tuple[str, str, str | None]  # a repository, a path and a reference


class Tasks:
    """Without a benchmark, the first task id names it."""

    def __init__(self, benchmark: Benchmark | None) -> None:
        self.benchmark = benchmark
        self._by_code: dict[_Code, list[Problem]] = defaultdict(list)  # filled when first needed
        self._by_place: dict[_Place, list[Problem]] = defaultdict(list)  # likewise

    def benchmark_for(self, task_id: str, place: str) -> Benchmark:
        if self.benchmark is None:
            self.benchmark = _benchmark_named_by(task_id, place)
        return self.benchmark

    def find(self, task_id: str, place: str) -> Problem:
        benchmark = self.benchmark_for(task_id, place)
        if task_id not in benchmark.problems:
            raise FimError(f"{place}: {_explain_unknown_task(task_id, benchmark)}")
        return benchmark.problems[task_id]

    def find_record(self, record: Mapping[str, Any], place: str) -> Problem:
        """The task of a problem's whole record. A published one is found by its code, since its id may not be ours."""
        kind = kind_of(record)
        if kind is None:
            return self.find(task_id_of(record, place), place)
        twin = kind.read(Entry(record, place))
        if self.benchmark is None and kind.benchmark:
            self.benchmark = find_benchmark(kind.benchmark)
        benchmark = self.benchmark_for(twin.task_id, place)
        if not self._by_code:
            for problem in benchmark.problems.values():
                self._by_code[_code(problem)].append(problem)
                self._by_place[_place(problem)].append(problem)
        found = self._by_code.get(_code(twin), [])
        if not found and twin.repo:  # RepoCoder puts retrieved code before the prompt
            found = [problem for problem in self._by_place.get(_place(twin), []) if _has_id_of(problem, twin)]
        if len(found) > 1:
            found = [problem for problem in found if _has_id_of(problem, twin)] or found
        if len(found) != 1:
            raise FimError(
                f"{place}: this is task {short_repr(twin.task_id)} of {kind.title}, and {len(found) or 'no'} tasks in "
                f"{benchmark.file or benchmark.name} have its code. Give the one file that it is from, with --problems."
            )
        return found[0]


def _code(problem: Problem) -> _Code:
    return problem.prompt, problem.suffix, problem.canonical_solution


def _place(problem: Problem) -> _Place:
    return problem.repo, problem.path, problem.canonical_solution


def _has_id_of(problem: Problem, twin: Problem) -> bool:
    """Among other files' tasks, an id gains a prefix."""
    return f"/{problem.task_id}".endswith(f"/{twin.task_id}")


def _benchmark_named_by(task_id: str, place: str) -> Benchmark:
    name = benchmark_of(task_id)
    if name is None:
        fault = f"{place}: task {short_repr(task_id)} is from no published benchmark. Give its set with --problems."
        raise FimError(f"{fault} {explain_id(task_id) or ''}".rstrip())
    return find_benchmark(name)


def _explain_unknown_task(task_id: str, benchmark: Benchmark) -> str:
    fault = f"task {short_repr(task_id)} is not in {benchmark.file or benchmark.name}."
    if task_id.startswith(("pairs/", "own/")):
        return f"{fault} Its id holds a hash of the task, so the samples are for other problems. Give those."
    other = benchmark_of(task_id)
    if other and other != benchmark.name:
        if all(name.startswith("humanevalpack_") for name in (other, benchmark.name)):
            return f"{fault} For samples in several languages, use --benchmark humanevalpack."
        return f"{fault} It is an id of {other}: use --benchmark {other}, with one benchmark a file."
    if explanation := explain_id(task_id):
        return f"{fault} {explanation} Otherwise correct the id, or give its set with --problems."
    return f"{fault}{suggestion(task_id[:200], benchmark.problems)} Correct the id, or give its set with --problems."


# --- Making a completion of a whole program, such that what runs behaves as that program does.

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


def middle_of(program: str, problem: Problem) -> str | None:
    """What stands between the prompt and the suffix. Tools strip the prompt, or the program, at both ends."""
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
    """In a language with braces. None where the prompt's own last whitespace could change what `rest` means."""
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
    """What makes a Python program of the prompt: nothing, or a body for its last function. None if neither does."""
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


class Programs:
    """The whole programs of one source."""

    def __init__(self, name: str, tasks: Tasks) -> None:
        self._name = name
        self._tasks = tasks
        self._count = 0
        self._run_whole = 0
        self._fenced = 0  # of those
        self._tool = ""

    def completion(self, program: str, problem: Problem, place: str, tool: str) -> str:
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
        """An infilling set has some tasks with no suffix too, and a rewritten program is no answer to those."""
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
