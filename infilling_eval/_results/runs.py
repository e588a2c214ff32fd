"""Reading a results file, ours or the reference harness's."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError
from fim._base.records import Record
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.registry import BENCHMARKS, find_benchmark
from infilling_eval._judges.verdict import FAILURES, PASSED, stored_cause
from infilling_eval._protocols.protocol import EDIT_SIMILARITY, EXACT_MATCH, Protocol
from infilling_eval._protocols.registry import PLAIN, protocol_named
from infilling_eval._records import Problem
from infilling_eval._results.folders import ResultsFile, generation_of
from infilling_eval._results.names import Named, distinct_names, numbered, stem_of, step_in
from infilling_eval._score.options import DEFAULT_KS
from infilling_eval._score.samples import Samples, new_spool
from infilling_eval._score.summary import read_summary
from infilling_eval._score.tally import Scores, Tally, commonest_first

MATCHED = "exact match"

_NEAR = 0.8  # edit similarity
_CUSTOM = "custom"  # the name of any set of the user's own problems


class Variant(NamedTuple):
    """What a task's equal samples have in common."""

    completion: str  # as it was scored
    raw: str  # before post-processing; empty if that changed nothing
    result: str
    cause: str


@dataclass(kw_only=True)
class Run:
    name: str
    benchmark: Benchmark
    summary: dict[str, Any]  # empty where none was saved with these very results
    tally: Tally
    scores: Scores
    groups: dict[str, dict[str, dict[str, Any]]]
    variants: dict[str, Counter[Variant]]  # by task id
    prompted_as: str  # the protocol that made its prompts
    title: str  # of its benchmark
    generation: dict[str, Any]  # the samples' settings; empty where none were found
    step: int | None = None  # of its checkpoint

    @property
    def measure(self) -> str:
        """The key of its main score."""
        return "pass@1" if self.scores.pass_at_k else EXACT_MATCH

    @property
    def is_partial(self) -> bool:
        return bool(self.summary.get("partial", self.scores.tasks < len(self.benchmark.problems)))

    def right_count(self, task_id: str) -> int:
        """The task's samples that passed, or that matched exactly."""
        return sum(count for variant, count in self.variants[task_id].items() if variant.cause in (PASSED, MATCHED))

    def rate(self, task_id: str) -> Fraction | float:
        """The task's part in the main score."""
        if self.measure == EXACT_MATCH:
            return self.tally.figure_of(task_id, EXACT_MATCH)
        return Fraction(self.right_count(task_id), self.variants[task_id].total())

    def causes(self) -> dict[str, int]:
        """Of the samples that are not right, the commonest first."""
        counts: Counter[str] = Counter()
        for variants in self.variants.values():
            for variant, count in variants.items():
                counts[variant.cause] += count
        return commonest_first({cause: count for cause, count in counts.items() if cause not in (PASSED, MATCHED)})


def read_runs(files: Sequence[ResultsFile], benchmark: Benchmark | None) -> list[Run]:
    """The runs of one benchmark all have different names, and the benchmarks different titles."""
    runs = [_read_run(file.path, benchmark) for file in files]
    names = distinct_names([file.named(run.benchmark) for file, run in zip(files, runs, strict=True)])
    for run, file, name in zip(runs, files, names, strict=True):
        run.name = name
        run.step = step_in([name, run.generation.get("revision"), run.generation.get("model"), file.path])
    groups = by_benchmark(runs)
    titles = numbered(distinct_names([_titled(group[0].benchmark) for group in groups]))
    for group, title in zip(groups, titles, strict=True):
        for run, name in zip(group, numbered(run.name for run in group), strict=True):
            run.name = name
            run.title = title
    return runs


def by_benchmark(runs: Sequence[Run]) -> list[list[Run]]:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[run.benchmark.sha256()].append(run)
    return list(groups.values())


def _titled(benchmark: Benchmark) -> Named:
    if benchmark.file is None:
        return Named(benchmark.name, Path(benchmark.name))
    file = Path(benchmark.file)
    return Named(stem_of(file) if benchmark.name == _CUSTOM else benchmark.name, file)


def _read_run(path: Path, benchmark: Benchmark | None) -> Run:
    summary = read_summary(path)
    variants: dict[str, Counter[Variant]] = defaultdict(Counter)
    prompted_as = set()
    with new_spool() as spool:
        try:
            samples = Samples(path, benchmark or _benchmark_in(summary), spool, scored=True)
            if summary and summary["benchmark_sha256"] != samples.benchmark.sha256():
                raise FimError(f"{path} was scored on other problems than these. Give the same file with --problems.")
        except FimError as error:
            problems_file = summary.get("settings", {}).get("problems")
            if benchmark is None and problems_file and not os.path.exists(problems_file):
                raise FimError(f"{error} It was scored on {problems_file}, which is no longer there.") from None
            raise
        tally = Tally(samples.benchmark.problems, _protocol_of(samples, summary))
        for record, problem in samples:
            variants[problem.task_id][_count(record, problem, tally)] += 1
            prompted_as.add(str(record.get("prompted_as", PLAIN.name)))
    ks = sorted({1, *summary.get("settings", {}).get("k", DEFAULT_KS)}) if samples.benchmark.has_tests() else []
    return Run(
        name=stem_of(path),
        benchmark=samples.benchmark,
        summary=summary,
        tally=tally,
        scores=tally.scores(ks),
        groups=tally.groups(ks),
        variants=dict(variants),
        prompted_as=", ".join(sorted(prompted_as)),
        title=samples.benchmark.name,
        generation=generation_of(path),
    )


def _benchmark_in(summary: dict[str, Any]) -> Benchmark | None:
    """None leaves it to the task ids."""
    problems_file = summary.get("settings", {}).get("problems")
    if problems_file and os.path.exists(problems_file):
        return find_benchmark(Path(problems_file))
    if str(summary.get("benchmark")) in BENCHMARKS:
        return find_benchmark(summary["benchmark"])
    return None


def _protocol_of(samples: Samples, summary: dict[str, Any]) -> Protocol:
    """A row that was scored by text names its own."""
    if samples.benchmark.has_tests():
        return protocol_named(summary.get("protocol", PLAIN.name))
    names = sorted({record["protocol"] for record, _problem in samples})
    if len(names) > 1:
        raise FimError(f"{samples.name} mixes the protocols {', '.join(names)}. Score it again, with one --protocol.")
    return protocol_named(names[0])


def _count(record: Record, problem: Problem, tally: Tally) -> Variant:
    raw = record["completion"]
    completion = str(record.get("scored_completion", raw))
    if problem.test:
        result = _result_words(record)
        cause = _cause(record, result)
        tally.add_verdict(problem, completion, cause)
    else:
        result, cause = _likeness(record, completion)
        tally.add_figures(problem, {name: record[name] for name in tally.protocol.labels()})
    return Variant(completion, "" if raw == completion else raw, result, cause)


def _likeness(record: Record, completion: str) -> tuple[str, str]:
    """For a score by text, what stands in for a result and its cause."""
    if record[EXACT_MATCH]:
        return MATCHED, MATCHED
    words = f"no exact match: edit similarity {record[EDIT_SIMILARITY]:.0%}"
    if not completion.strip():
        return words, "empty"
    if record[EDIT_SIMILARITY] >= _NEAR:
        return words, f"similarity of {_NEAR:.0%} or more"
    return words, f"similarity below {_NEAR:.0%}"


def _cause(record: Record, result: str) -> str:
    """Returns a row's cause. Where it stores none, or `cause` is a field of the user's own, `result` gives it."""
    if not record["passed"] and record.get("cause") in FAILURES:
        return str(record["cause"])
    return stored_cause(result)


def _result_words(record: Record) -> str:
    """Where `passed` and `result` disagree, `passed` decides."""
    if record["passed"]:
        return PASSED
    words = str(record.get("result") or "")
    if words in ("", PASSED):
        return "failed: no cause recorded"
    return words
