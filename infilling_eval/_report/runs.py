"""Finding and reading results files, ours or the reference harness's."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError
from fim._base.records import Record
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.catalog import protocol_named
from infilling_eval._benchmarks.protocols import EDIT_SIMILARITY, EXACT_MATCH, PLAIN, Protocol
from infilling_eval._benchmarks.registry import BENCHMARKS, find_benchmark
from infilling_eval._judges.verdict import FAILURES, PASSED, stored_cause
from infilling_eval._postprocess import DEFAULT_STEPS, STEPS
from infilling_eval._records import Problem
from infilling_eval._report.names import Named, distinct_names, numbered, stem_of, step_in
from infilling_eval._score.config import DEFAULT_KS
from infilling_eval._score.metrics import Clusters, Estimate, Scores, Tally, commonest_first, runs_on
from infilling_eval._score.outputs import read_summary
from infilling_eval._score.samples import Samples, new_spool

_RESULTS = "results.jsonl"
_SAMPLES = "samples.jsonl"


class ResultsFile(NamedTuple):
    path: Path
    folder: Path | None = None  # the DIR of DIR/NAME/results.jsonl, where that is what was given

    def named(self, benchmark: Benchmark) -> Named:
        """Names the run after the DIR of `fim-eval run`, or else the file, or its folder if that says more."""
        path = Path(os.path.abspath(self.path))
        if self.folder or _is_from_run(path, benchmark):
            return Named(path.parent.parent.name or stem_of(path), path.parent.parent)
        stem = stem_of(path)
        if stem == "results" or (stem == "samples" and step_in([path.parent.name]) is not None):
            folder = path.parent.parent if path.parent.name == benchmark.name else path.parent
            return Named(folder.name or stem, path)
        return Named(stem, path)


_MATCHED = "exact match"

_NEAR = 0.8  # edit similarity
_NEAREST = 0.999  # is shown for what does not match and would round to 100%
_CUSTOM = "custom"  # the name of any set of the user's own problems


class Variant(NamedTuple):
    """What a task's equal samples have in common."""

    completion: str  # as it was scored
    raw: str  # as the model wrote it
    result: str
    cause: str


@dataclass(kw_only=True)
class Run:
    """One results file, with its scores."""

    name: str
    benchmark: Benchmark
    summary: dict[str, Any]  # empty where none was saved with these very results
    tally: Tally
    scores: Scores
    editor_scores: dict[str, Estimate]  # those that can be had
    groups: dict[str, dict[str, dict[str, Any]]]
    variants: dict[str, Counter[Variant]]  # by task id
    prompted_as: str  # the protocol that made its prompts
    has_default_steps: bool  # whether its post-processing is what its kind of prompt gets by default
    title: str  # of its benchmark
    generation: dict[str, Any]  # the samples' settings; empty where none were found
    step: int | None = None  # of its checkpoint
    is_baseline: bool = False  # whether the other runs of its benchmark are paired with it

    @property
    def measure(self) -> str:
        """The key of its main score."""
        return "pass@1" if self.scores.pass_at_k else EXACT_MATCH

    @property
    def is_partial(self) -> bool:
        return bool(self.summary.get("partial", self.scores.tasks < self.benchmark.whole_size()))

    @property
    def warnings(self) -> list[str]:
        """The warnings that were stored with its score."""
        stored = self.summary.get("warnings")
        return list(dict.fromkeys(map(str, stored))) if isinstance(stored, list) else []

    @cached_property
    def right_counts(self) -> dict[str, int]:
        """Each task's samples that passed, or that matched exactly."""
        return {
            task_id: sum(count for variant, count in variants.items() if variant.cause in (PASSED, _MATCHED))
            for task_id, variants in self.variants.items()
        }

    @cached_property
    def rates(self) -> dict[str, float]:
        """The tasks of the main score, each with its part in it."""
        if self.measure == EXACT_MATCH:
            return {task_id: self.tally.figure_of(task_id, EXACT_MATCH) for task_id in self.tally.main_tasks()}
        return {task_id: right / self.variants[task_id].total() for task_id, right in self.right_counts.items()}

    @cached_property
    def scored_runs_on(self) -> dict[str, float]:
        """By task with a reference, the share of samples that still run on as they were scored, after any cut."""
        shares = {}
        for task_id, variants in self.variants.items():
            reference = self.benchmark.problems[task_id].canonical_solution
            if reference is not None:
                running_on = sum(count for each, count in variants.items() if runs_on(each.completion, reference))
                shares[task_id] = running_on / variants.total()
        return shares

    @cached_property
    def clusters(self) -> Clusters:
        return self.tally.clusters()

    def causes(self) -> dict[str, int]:
        """Counts the samples that are not right by their cause, the commonest first."""
        counts: Counter[str] = Counter()
        for variants in self.variants.values():
            for variant, count in variants.items():
                counts[variant.cause] += count
        return commonest_first({cause: count for cause, count in counts.items() if cause not in (PASSED, _MATCHED)})


def read_runs(files: Sequence[ResultsFile], benchmark: Benchmark | None, baseline: str | None = None) -> list[Run]:
    """Reads each file as a run. The runs of one benchmark get different names, and the benchmarks different titles."""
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
    runs = _in_step_order(runs)
    chosen = None if baseline is None else _run_name(baseline, runs)
    for group in by_benchmark(runs):
        next((run for run in group if run.name == chosen), group[0]).is_baseline = True
    return runs


def results_in(path: Path) -> list[ResultsFile]:
    """Returns the results at a path: a file, a DIR of `fim-eval run`, or one benchmark's folder in it."""
    if not path.is_dir():
        return [ResultsFile(path)]
    found = [ResultsFile(file, path) for file in sorted(path.glob(f"*/{_RESULTS}"))]
    if (path / _RESULTS).is_file():
        found.insert(0, ResultsFile(path / _RESULTS))
    if not found:
        raise FimError(
            f"{path} is a folder with no {_RESULTS} in it or one level down. "
            "Give a results file, or a folder that `fim-eval run` wrote."
        )
    return found


def by_benchmark(runs: Sequence[Run]) -> list[list[Run]]:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[run.benchmark.sha256()].append(run)
    return list(groups.values())


def baseline_of(group: Sequence[Run]) -> Run:
    """Returns the baseline among the runs of one benchmark."""
    return next(run for run in group if run.is_baseline)


def _generation_of(results: Path) -> dict[str, Any]:
    """Returns the settings that the samples were made with, or {} if no readable ones lie beside the results."""
    name = results.name.removesuffix(".gz")
    samples = _SAMPLES if name == _RESULTS else name.removesuffix("_results.jsonl")
    try:
        stored = json.loads(results.with_name(samples.removesuffix(".jsonl") + ".settings.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) and "format_version" in stored else {}


def _is_from_run(path: Path, benchmark: Benchmark) -> bool:
    names = [benchmark.name, Path((benchmark.file or "").removesuffix(".gz")).stem]
    return path.name == _RESULTS and path.parent.name in names and path.with_name(_SAMPLES).exists()


def _in_step_order(runs: list[Run]) -> list[Run]:
    """The checkpoints of each benchmark are sorted among themselves. A run with no step stays where it is."""
    waiting: dict[str, list[Run]] = defaultdict(list)  # by title
    for run in sorted((run for run in runs if run.step is not None), key=lambda run: run.step or 0):
        waiting[run.title].append(run)
    return [run if run.step is None else waiting[run.title].pop(0) for run in runs]


def _run_name(given: str, runs: Sequence[Run]) -> str:
    """Returns the name of the run that --baseline means.

    Letter case, `-` for `_` and a folder's final slash matter only where they tell runs apart.
    """

    def folded(name: str) -> str:
        return name.casefold().replace("-", "_").removesuffix("/")

    names = list(dict.fromkeys(run.name for run in runs))
    matches = [given] if given in names else [name for name in names if folded(name) == folded(given)]
    if len(matches) != 1:
        raise FimError(f"--baseline {given!r} names no single run. Choose from {', '.join(map(repr, names))}.")
    return matches[0]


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
        steps = _steps_of(samples, summary)
        for record, problem in samples:
            variants[problem.task_id][_count(record, problem, tally)] += 1
            if steps is not None:
                tally.add_editor_figures_of_row(problem, record, steps)
            default_steps = DEFAULT_STEPS.get(str(record.get("prompt_kind")), ())
            prompted_as.add(str(record.get("prompted_as", PLAIN.name)))
    ks = sorted({1, *summary.get("settings", {}).get("k", DEFAULT_KS)}) if samples.benchmark.has_tests() else []
    return Run(
        name=stem_of(path),
        benchmark=samples.benchmark,
        summary=summary,
        tally=tally,
        scores=tally.scores(ks),
        editor_scores=tally.editor_scores(),
        groups=tally.groups(ks),
        variants=dict(variants),
        prompted_as=", ".join(sorted(prompted_as)),
        has_default_steps=steps == list(default_steps),
        title=samples.benchmark.name,
        generation=_generation_of(path),
    )


def _benchmark_in(summary: dict[str, Any]) -> Benchmark | None:
    """Returns the benchmark that a summary names. None leaves it to the task ids."""
    problems_file = summary.get("settings", {}).get("problems")
    if problems_file and os.path.exists(problems_file):
        return find_benchmark(Path(problems_file))
    if str(summary.get("benchmark")) in BENCHMARKS:
        return find_benchmark(summary["benchmark"])
    return None


def _protocol_of(samples: Samples, summary: dict[str, Any]) -> Protocol:
    """Returns the run's protocol. A row that was scored by text names its own."""
    if samples.benchmark.has_tests():
        return protocol_named(summary.get("protocol", PLAIN.name))
    names = sorted({record["protocol"] for record, _problem in samples})
    if len(names) > 1:
        raise FimError(f"{samples.name} mixes the protocols {', '.join(names)}. Score it again, with one --protocol.")
    return protocol_named(names[0])


def _steps_of(samples: Samples, summary: dict[str, Any]) -> list[str] | None:
    """The run's post-processing. None where its completions were changed, and there is no telling how."""
    if summary:
        steps: list[str] = summary["settings"]["postprocess"]
        return steps if all(step in STEPS for step in steps) else None
    is_changed = any(row.get("scored_completion", row["completion"]) != row["completion"] for row, _problem in samples)
    return None if is_changed else []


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
    return Variant(completion, raw, result, cause)


def _likeness(record: Record, completion: str) -> tuple[str, str]:
    """For a score by text, what stands in for a result and its cause."""
    if record[EXACT_MATCH]:
        return _MATCHED, _MATCHED
    words = f"no exact match: edit similarity {min(record[EDIT_SIMILARITY], _NEAREST):.1%}"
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
    """Returns a row's `result`. Where that and `passed` disagree, `passed` decides."""
    if record["passed"]:
        return PASSED
    words = str(record.get("result") or "")
    if words in ("", PASSED):
        return "failed: no cause recorded"
    return words
