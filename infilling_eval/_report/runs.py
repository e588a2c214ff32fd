"""Reading results files, and comparing two of them task by task."""

import json
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.files import checksum
from infilling_eval._benchmarks.catalog import Benchmark, digest, find_benchmark
from infilling_eval._records import FORMAT_VERSION
from infilling_eval._score.evaluate import summary_path
from infilling_eval._score.metrics import difference_interval, mean
from infilling_eval._score.options import DEFAULT_KS
from infilling_eval._score.samples import Samples
from infilling_eval._score.tally import Tally
from infilling_eval._score.verdicts import PASSED

Variant = tuple[str, str, str]  # the completion that ran, the raw one if that differs, and the verdict


@dataclass
class Run:
    name: str
    benchmark: Benchmark
    summary: dict[str, Any]  # empty where none was saved with these very results
    scores: dict[str, Any]
    variants: dict[str, Counter[Variant]]

    def passes(self, task: str) -> Fraction:
        counts = self.variants[task]
        return Fraction(sum(count for variant, count in counts.items() if variant[2] == PASSED), counts.total())


def read_run(path: Path, name: str, benchmark: Benchmark | None) -> Run:
    summary = _summary(path)
    settings = summary.get("settings", {})
    if not benchmark and settings.get("problems") and Path(settings["problems"]).is_file():
        benchmark = find_benchmark(Path(settings["problems"]))
    variants: dict[str, Counter[Variant]] = defaultdict(Counter)
    with tempfile.TemporaryFile() as spool:
        samples = Samples(path, benchmark, spool, scored=True)
        problems = samples.benchmark.problems
        if summary and summary["benchmark_sha256"] != digest(problems.values()):
            raise FimError(f"{path} was scored on other problems than these. Give the same file with --problems.")
        tally = Tally(problems)
        for record, problem in samples:
            raw, said = record["completion"], str(record.get("result") or "")
            ran = str(record.get("scored_completion", raw))
            result = PASSED if record["passed"] else said if said not in ("", PASSED) else "failed: no cause recorded"
            tally.add(problem, ran, result)
            variants[problem.task_id][ran, raw if raw != ran else "", result] += 1
    return Run(
        name, samples.benchmark, summary, tally.scores(sorted({1, *settings.get("k", DEFAULT_KS)})), dict(variants)
    )


def compare(base: Run, other: Run) -> dict[str, Any]:
    """`other` less `base` in pass@1, over the tasks that both have. A task flips if only one run ever passes it."""
    problems = base.benchmark.problems
    tasks = [task for task in problems if task in base.variants and task in other.variants]
    pairs = [(base.passes(task), other.passes(task)) for task in tasks]
    changes = [after - before for before, after in pairs]
    return {
        "base": base.name,
        "run": other.name,
        "tasks": len(tasks),
        "difference": mean(changes) if tasks else None,
        "interval": difference_interval(changes, [problems[task]._cluster for task in tasks]) if tasks else None,
        "gained": [task for task, (before, after) in zip(tasks, pairs, strict=True) if after and not before],
        "lost": [task for task, (before, after) in zip(tasks, pairs, strict=True) if before and not after],
    }


def _summary(results: Path) -> dict[str, Any]:
    try:
        summary = dict(json.loads(summary_path(results).read_bytes()))
        is_current = summary["results_sha256"] == checksum(results)
    except (OSError, ValueError, TypeError, KeyError):
        return {}
    if summary.get("format_version") != FORMAT_VERSION:
        raise FimError(
            f"{summary_path(results)} has format version {summary.get('format_version')}. Upgrade fim-toolkit."
        )
    return summary if is_current else {}
