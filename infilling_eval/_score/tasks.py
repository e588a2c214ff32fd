"""Finding the task that a sample names."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fim._base.errors import FimError, short_repr, suggestion
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.catalog import kind_of
from infilling_eval._benchmarks.problems import task_id_of
from infilling_eval._benchmarks.records import Entry
from infilling_eval._benchmarks.registry import benchmark_of, explain_id, find_benchmark
from infilling_eval._records import Problem

_Code = tuple[str, str, str | None]  # a prompt, a suffix and a reference
_Place = tuple[str, str, str | None]  # a repository, a path and a reference


class Tasks:
    """Looks up a benchmark's tasks. Without a benchmark, the first task id names it."""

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
        """Returns the task of a whole problem record. A published one is found by its code, as its id may differ."""
        kind = kind_of(record)
        if kind is None:
            return self.find(task_id_of(record, place), place)
        given = kind.read(Entry(record, place))
        if self.benchmark is None and kind.benchmark:
            self.benchmark = find_benchmark(kind.benchmark)
        benchmark = self.benchmark_for(given.task_id, place)
        if not self._by_code:
            for problem in benchmark.problems.values():
                self._by_code[_code(problem)].append(problem)
                self._by_place[_place(problem)].append(problem)
        found = self._by_code.get(_code(given), [])
        if not found and given.repo:  # RepoCoder puts retrieved code before the prompt
            found = [problem for problem in self._by_place.get(_place(given), []) if _has_id_of(problem, given)]
        if len(found) > 1:
            found = [problem for problem in found if _has_id_of(problem, given)] or found
        if len(found) != 1:
            raise FimError(
                f"{place}: this is task {short_repr(given.task_id)} of {kind.title}, and {len(found) or 'no'} tasks in "
                f"{benchmark.file or benchmark.name} have its code. Give the one file that it is from, with --problems."
            )
        return found[0]


def _code(problem: Problem) -> _Code:
    return problem.prompt, problem.suffix, problem.canonical_solution


def _place(problem: Problem) -> _Place:
    return problem.repo, problem.path, problem.canonical_solution


def _has_id_of(problem: Problem, given: Problem) -> bool:
    """Returns whether the ids agree, allowing for the prefix that an id gains among other files' tasks."""
    return f"/{problem.task_id}".endswith(f"/{given.task_id}")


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
        return f"{fault} It is an id of {other}: use --benchmark {other}, with one benchmark per file."
    if explanation := explain_id(task_id):
        return f"{fault} {explanation} Otherwise correct the id, or give its set with --problems."
    return f"{fault}{suggestion(task_id[:200], benchmark.problems)} Correct the id, or give its set with --problems."
