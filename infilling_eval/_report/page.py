"""The report page. Results enter it only as JSON, and its script shows them only as text."""

import base64
import bisect
import hashlib
import json
from collections import defaultdict
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

from infilling_eval._benchmarks.catalog import digest
from infilling_eval._report.runs import Run, compare
from infilling_eval._report.scale import for_scale
from infilling_eval._score.metrics import mean
from infilling_eval._score.verdicts import PASSED, cause_of

_VARIANT_BUDGET = 200_000  # distinct samples in one page, which keeps it quick to open
_LONGEST_TEXT = 20_000
_LENGTHS = (20, 40, 80, 160, 320)


class _Strings(dict[str, int]):
    """Each text is stored once: thousands of tasks share a few hundred prefixes and suffixes."""

    def __missing__(self, text: str) -> int:
        return self.setdefault(text, len(self))

    def clipped(self, text: str) -> int:
        extra = len(text) - _LONGEST_TEXT
        return self[
            text if extra <= 0 else f"{text[:_LONGEST_TEXT]}\n[{extra:,} more characters are in the results file]"
        ]


def by_benchmark(runs: Sequence[Run]) -> list[list[Run]]:
    groups: dict[str, list[Run]] = defaultdict(list)
    for run in runs:
        groups[digest(run.benchmark.problems.values())].append(run)
    return list(groups.values())


def render(runs: Sequence[Run]) -> str:
    strings = _Strings()
    sizes = [len(variants) for run in runs for variants in run.variants.values()]
    most = bisect.bisect(range(1, max(sizes) + 1), _VARIANT_BUDGET, key=lambda cap: sum(min(s, cap) for s in sizes))
    groups = [_group(group, strings, max(most, 2)) for group in by_benchmark(runs)]
    data = json.dumps({"groups": groups, "strings": list(strings)}, separators=(",", ":"))
    page, style, script = (
        resources.files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    )
    allowed = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return Template(page).substitute(style=style, script=script, digest=allowed, data=data.replace("<", "\\u003c"))


def _group(runs: list[Run], strings: _Strings, most: int) -> dict[str, Any]:
    benchmark = runs[0].benchmark
    problems = [p for p in benchmark.problems.values() if any(p.task_id in run.variants for run in runs)]
    return {
        "name": benchmark.name,
        "size": len(benchmark.problems),
        "scale": for_scale(benchmark.name, len(benchmark.problems)),
        "runs": [
            {
                "name": run.name,
                **run.scores,
                "settings": run.summary.get("settings"),
                "python": run.summary.get("python"),
                "lengths": _by_length(run),
            }
            for run in runs
        ],
        "comparisons": [compare(runs[0], run) for run in runs[1:]],
        "tasks": [
            {
                "id": p.task_id,
                "prefix": strings[p.prompt],
                "suffix": strings[p.suffix],
                "reference": None if p.canonical_solution is None else strings[p.canonical_solution],
                "runs": [_task(run, p.task_id, strings, most) if p.task_id in run.variants else None for run in runs],
            }
            for p in problems
        ],
    }


def _task(run: Run, task: str, strings: _Strings, most: int) -> dict[str, Any]:
    variants = run.variants[task].most_common()
    causes = [cause_of(result) for (_, _, result), _ in variants]
    # If some must be left out, one of each cause stays.
    kept = sorted(
        sorted(range(len(variants)), key=lambda i: causes.index(causes[i]) != i)[: max(most, len(set(causes)))]
    )
    return {
        "samples": run.variants[task].total(),
        "passed": sum(count for (_, _, result), count in variants if result == PASSED),
        "variants": [[*map(strings.clipped, variants[i][0]), strings[causes[i]], variants[i][1]] for i in kept],
    }


def _by_length(run: Run) -> list[dict[str, Any]]:
    bins = defaultdict(list)
    for task in run.variants:
        if (reference := run.benchmark.problems[task].canonical_solution) is not None:
            bins[bisect.bisect(_LENGTHS, len(reference))].append(run.passes(task))
    labels = [f"{low}–{high - 1}" for low, high in zip((0, *_LENGTHS), _LENGTHS, strict=False)] + [f"{_LENGTHS[-1]}+"]
    return [{"label": labels[i], "order": i, "tasks": len(bins[i]), "rate": mean(bins[i])} for i in sorted(bins)]
