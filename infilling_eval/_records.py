"""Problems, results and reports, with their JSON forms."""

import dataclasses
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from fim._base.stored import StoredFormat

SUMMARY_FORMAT = StoredFormat()

T = TypeVar("T")
Cluster = tuple[str, str]
Ranges = Annotated[str, msgspec.Meta(pattern=r"\A\d{1,6}(-\d{1,6})?(,\d{1,6}(-\d{1,6})?)*\Z")]  # as in "0-7,9"
_Position = Annotated[int, msgspec.Meta(ge=0, le=2**32)]

# The values of `test_kind`.
STDIO = "stdio"
REPOSITORY = "repository"

HOLE = "{{completion}}"  # in a `frame`

_TEST_FIELDS = ("entry_point", "test")
# These are left out at their defaults, so that hashes stay.
_LATER_FIELDS = ("language", "repo", "path", "files", "kind", "retrieved", "protocol", "test_kind", "frame")
_NOT_IN_A_SUMMARY = ("pass_at_k", "results", "figures", "text_intervals", "editor_figures", "editor_intervals")


class ContextFile(NamedTuple):
    path: str
    text: str


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One task. The fields are in the order of the published files.

    Those from `language` on are not read for a Python task whose tests define `check`, except that `generate`
    shows its `files`, with `repo` and `path`.

    Attributes:
        task_id: The name that samples give the task.
        entry_point: The function that the tests are called on; empty without tests.
        prompt: The code before the middle.
        suffix: The code after the middle.
        canonical_solution: A right middle, if one is known.
        test: In Python, code that defines `check(candidate)`; in another language, code that follows the
            program and tests it; empty without tests.
        language: The code's language.
        repo: The repository's name, if it is known.
        path: The file's path, if it is known.
        files: Other files that the prompt shows first, each with a `path` and a `text`.
        kind: The kind of middle, such as `line`.
        retrieved: Code from other files, as one text that its benchmark has laid out for the prompt.
        protocol: Its benchmark's way of prompting and of comparing text; empty for `plain`.
        test_kind: "stdio" if `test` is a JSON list of tests, each with an `input` and its accepted `output`s.
            "repository" if it names tests of a repository, as `build` writes it for `test_command`.
        frame: The code to run, with `{{completion}}` for the middle, where that is not the prompt and the suffix.
    """

    task_id: str
    entry_point: str = ""
    prompt: str
    suffix: str = ""
    canonical_solution: str | None = None
    test: str = ""
    language: str = "python"
    repo: str = ""
    path: str = ""
    files: tuple[ContextFile, ...] = ()
    kind: str = ""
    retrieved: str = ""
    protocol: str = ""
    test_kind: str = ""
    frame: str = ""

    def __post_init__(self) -> None:
        """Takes `files` as a record has them too, so that `Problem(**problem.to_dict())` is the same problem."""
        given: Iterable[Any] = self.files
        files = tuple(ContextFile(**file) if isinstance(file, Mapping) else ContextFile(*file) for file in given)
        object.__setattr__(self, "files", files)  # the class is frozen

    def program(self, completion: str) -> str:
        """Returns the program that runs for a completion. It passes if it reaches its end.

        Args:
            completion: The middle.

        Returns:
            The prompt, the completion, the suffix and any tests that are code. In Python, a call to `check` follows.
        """
        code = code_of(self, completion)
        if self.test_kind:
            return code
        if self.language == "python":
            return f"{code}\n{self.test}\ncheck({self.entry_point})"
        return f"{code}\n{self.test}"

    def to_dict(self) -> dict[str, Any]:
        """The problem as one record of a problems file."""
        unset = [name for name in _LATER_FIELDS if getattr(self, name) == getattr(Problem, name)]
        record = {name: value for name, value in vars(self).items() if name not in unset}
        if not self.test and not self.entry_point:
            record = {name: value for name, value in record.items() if name not in _TEST_FIELDS}
        if self.files:
            record["files"] = [file._asdict() for file in self.files]
        return record


class Case(NamedTuple):
    """One test by standard input and output."""

    input: str
    outputs: list[str]  # any of them is right


class SuiteRecord(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A repository's tests, as they were when tasks were built. A test's number is its place among the sorted names."""

    folder: str
    command: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    tree: str  # a hash of the files
    names: str  # a hash of the numbered tests' names
    tests: Ranges  # those that pass
    # For a command that runs whole.
    left_out: tuple[str, ...] = ()  # its failing and flaky tests, which have no numbers
    succeeds: bool = True  # whether its exit status was always 0


class OwnTests(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `test` of a task that its repository's own tests check."""

    suite: SuiteRecord
    start: _Position  # of the middle in its file, in characters
    line: _Position  # in which it starts, numbered from 1
    tests: Ranges  # those that check it

    def to_text(self) -> str:
        return json.dumps(msgspec.to_builtins(self))


def own_tests_of(problem: Problem) -> OwnTests:
    return msgspec.convert(json.loads(problem.test), OwnTests)


def as_ranges(numbers: Iterable[int]) -> str:
    """Returns numbers in the form "0-7,9"."""
    ranges: list[list[int]] = []
    for number in sorted(numbers):
        if ranges and ranges[-1][-1] == number - 1:
            ranges[-1][1:] = [number]
        else:
            ranges.append([number])
    return ",".join("-".join(map(str, ends)) for ends in ranges)


def numbers_in(ranges: str) -> Iterator[int]:
    for part in ranges.split(","):
        first, _dash, last = part.partition("-")
        yield from range(int(first), int(last or first) + 1)


def code_of(problem: Problem, completion: str) -> str:
    """Returns the problem's code with the completion in it, without the tests."""
    if problem.frame:
        return problem.frame.replace(HOLE, completion)
    return problem.prompt + completion + problem.suffix


def cases_of(problem: Problem) -> list[Case]:
    return [Case(case["input"], case["output"]) for case in json.loads(problem.test)]


def calls_check(problem: Problem) -> bool:
    """Whether a problem with tests has them as HumanEval does."""
    return problem.language == "python" and not problem.test_kind


def has_its_own_program(problem: Problem) -> bool:
    """Whether a problem is a whole program with tests, and not a window on a repository's file."""
    return bool(problem.test) and problem.test_kind != REPOSITORY


def cluster_of(problem: Problem) -> Cluster:
    """Returns a key that the tasks which were cut from one function share."""
    return problem.entry_point, problem.test


@dataclass(frozen=True, slots=True)
class Result:
    """One sample's verdict.

    Attributes:
        task_id: The sample's task.
        completion: The middle as it was given, before any post-processing.
        passed: Whether the program reached the end of its tests.
        result: `passed`, `timed out`, or `failed:` and the reason. `timed out` may be followed by the place.
    """

    task_id: str
    completion: str
    passed: bool
    result: str


@dataclass(frozen=True, slots=True, kw_only=True)
class TextResult:
    """One sample's figures, for a problem without tests.

    Attributes:
        task_id: The sample's task.
        completion: The middle as it was given, before any post-processing or cutting.
        exact_match: Whether it equals the reference, as the protocol compares them.
        edit_similarity: Its similarity to the reference, from 0 to 1.
        figures: The protocol's own figures, by name.
    """

    task_id: str
    completion: str
    exact_match: bool
    edit_similarity: float
    figures: dict[str, float]


@dataclass(frozen=True, kw_only=True)
class Report(Mapping[str, Any]):
    """A run's scores, as fractions. It is also a mapping with the keys of `to_dict()`: `report["pass@1"]`.

    Attributes:
        benchmark: The benchmark's name, or `custom` for your own problems.
        benchmark_sha256: The hash of its problems, as `build` writes them.
        benchmark_tasks: How many tasks it has.
        tasks: How many of them had a sample.
        samples: How many samples were scored.
        partial: Whether some task had no score, other than those that `--tests plus` always leaves out.
        pass_at_k: The score for each k that every task has enough samples for; empty without tests.
        intervals: Each score's 95% interval, clustered by function; None for a single function.
        exact_match: The share of completions that equal the reference; None without reference solutions.
        edit_similarity: Their mean similarity to it, from 0 to 1; None without reference solutions.
        causes: How many samples failed for each cause, the commonest first.
        settings: The options, and the confinement that was in force.
        python: The version of Python that ran the samples.
        warnings: Advice about this run.
        results: Each sample's `Result`, or without tests its `TextResult`, in the samples' order.
        protocol: How text was cut and compared.
        figures: The protocol's own figures, by name; None if it has none.
        text_intervals: Without tests, the 95% interval of each figure, `exact_match` and `edit_similarity` included.
        clustered_by: What the intervals take as independent: `function`, `repository` or `file`.
        groups: Where problems differ in `language` or `kind`, the same figures for each value of that field.
        left_out: The ids of tasks that could not be scored, by the reason; None if there are none.
        cache: How many distinct programs were `hits` in the cache, and how many were `misses`; None without one.
        editor_figures: `first_line_match`, `correct_prefix` and `runs_on`, and `quiet` if some middles are empty.
            They need reference solutions.
        editor_intervals: Their 95% intervals.
        passing: By a repository's own tests, how many samples pass as an `exact_match`, and how many `otherwise`.
    """

    benchmark: str
    benchmark_sha256: str
    benchmark_tasks: int
    tasks: int
    samples: int
    partial: bool
    pass_at_k: dict[int, float]
    intervals: dict[int, tuple[float, float] | None]
    exact_match: float | None
    edit_similarity: float | None
    causes: dict[str, int]
    settings: dict[str, Any]
    python: str
    warnings: tuple[str, ...] = ()
    results: tuple[Any, ...] = field(default=(), repr=False)
    protocol: str = "plain"
    figures: dict[str, float] | None = None
    text_intervals: dict[str, tuple[float, float] | None] | None = None
    clustered_by: str = "function"
    groups: dict[str, dict[str, dict[str, Any]]] | None = None
    left_out: dict[str, list[str]] | None = None
    cache: dict[str, int] | None = None
    editor_figures: dict[str, float] | None = None
    editor_intervals: dict[str, tuple[float, float] | None] | None = None
    passing: dict[str, int] | None = None

    def to_dict(self) -> dict[str, Any]:
        """The summary that `--json` prints and that is saved beside the results."""
        summary: dict[str, Any] = by_label(self.pass_at_k) | (self.figures or {}) | (self.editor_figures or {})
        for member in dataclasses.fields(self):
            value = getattr(self, member.name)
            is_unset = value is None and member.default is None
            if member.name not in _NOT_IN_A_SUMMARY and not is_unset:
                summary[member.name] = value
        intervals = by_label(self.intervals) | (self.text_intervals or {}) | (self.editor_intervals or {})
        summary["intervals"] = {name: list(bounds) if bounds else None for name, bounds in intervals.items()}
        summary["warnings"] = list(self.warnings)
        return SUMMARY_FORMAT.stamp(summary)

    def __getitem__(self, key: str) -> Any:
        """One value of the summary.

        Args:
            key: A key of `to_dict()`, such as `pass@1`.
        """
        return self.to_dict()[key]

    def __iter__(self) -> Iterator[str]:
        """The keys of `to_dict()`."""
        return iter(self.to_dict())

    def __len__(self) -> int:
        """The number of those keys."""
        return len(self.to_dict())


def by_label(pass_at_k: dict[int, T]) -> dict[str, T]:
    """Scores as the reference harness gives them, such as {"pass@1": 0.3}."""
    return {f"pass@{k}": score for k, score in pass_at_k.items()}
