"""The report page. Results enter it only as JSON, and its script shows them only as text."""

import base64
import bisect
import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any, NamedTuple

from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.protocols import Protocol
from infilling_eval._benchmarks.registry import BENCHMARKS
from infilling_eval._records import HOLE, REPOSITORY, Problem, by_label, own_tests_of
from infilling_eval._report.comparison import compare, comparison_warnings, generation_note
from infilling_eval._report.ranking import Ranking
from infilling_eval._report.runs import Run, Variant, baseline_of, by_benchmark
from infilling_eval._score.metrics import LABELS, key_to, mean


class _PaperScores(NamedTuple):
    model: str
    scores: dict[str, float]  # by benchmark
    source: str


_FIM_PAPER = "Bavarian et al. 2022, arXiv 2207.14255, Table 4"
_CODE_LLAMA = "Rozière et al. 2023, arXiv 2308.12950, Table 14"
_INCODER = "Fried et al. 2022, arXiv 2204.05999, Table 1"
_MELLUM = "JetBrains/Mellum-4b-base model card"

_PAPER_SCORES = (
    _PaperScores(
        "code-davinci-002, SPM", {"single_line": 0.916, "multi_line": 0.699, "random_span": 0.742}, _FIM_PAPER
    ),
    _PaperScores("FIM90 6.9B, SPM", {"single_line": 0.751, "multi_line": 0.441, "random_span": 0.551}, _FIM_PAPER),
    _PaperScores("Code Llama 7B, PSM", {"single_line": 0.741, "multi_line": 0.482, "random_span": 0.597}, _CODE_LLAMA),
    _PaperScores("Code Llama 7B, SPM", {"single_line": 0.833, "multi_line": 0.508, "random_span": 0.390}, _CODE_LLAMA),
    _PaperScores("InCoder 6.7B", {"single_line": 0.690, "multi_line": 0.386}, _INCODER),
    _PaperScores("Mellum-4b-base", {"single_line": 0.6621, "multi_line": 0.3852, "random_span": 0.2970}, _MELLUM),
)

VARIANT_BUDGET = 200_000  # distinct samples in one page, which keeps it quick to open
_LONGEST_TEXT = 20_000
_BIN_STARTS = (0, 20, 40, 80, 160, 320)  # characters in the reference middle
# A page is for sharing, so a server's address is not among them.
_GENERATION_SHOWN = (
    *("backend", "model", "revision", "dtype", "preset", "order", "heal", "stop"),
    *("temperature", "top_p", "max_tokens", "max_prompt_tokens", "seed"),
)


class _Strings:
    """Each text is stored once, and named by its index: thousands of tasks share a few hundred prefixes."""

    def __init__(self) -> None:
        self.indexes: dict[str, int] = {}

    def index(self, text: str) -> int:
        return self.indexes.setdefault(text, len(self.indexes))

    def index_clipped(self, text: str) -> int:
        excess = len(text) - _LONGEST_TEXT
        if excess > 0:
            text = f"{text[:_LONGEST_TEXT]}\n[{excess:,} more characters are in the results file]"
        return self.index(text)


# They are joined into one script, in this order.
_SCRIPTS = (
    *("elements", "settings", "ranking", "scores", "charts", "curve"),
    *("diff", "task", "browser", "place", "main"),
)


def render(runs: Sequence[Run], ranking: Ranking | None) -> str:
    data = json.dumps(_page_data(runs, ranking), separators=(",", ":"))
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    return Template(_asset("page.html")).substitute(
        style=_asset("page.css"),
        script=script,
        digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),  # no other script may run
        data=data.replace("<", "\\u003c"),  # so that no text can close the element that holds it
    )


def _asset(name: str) -> str:
    return (resources.files(__package__) / "assets" / name).read_text("utf-8")


def _page_data(runs: Sequence[Run], ranking: Ranking | None) -> dict[str, Any]:
    """Returns the JSON that the page's script reads."""
    strings = _Strings()
    variant_cap = _variant_cap(runs)
    groups = [_group(group, strings, variant_cap) for group in by_benchmark(runs)]
    return {"groups": groups, "ranking": ranking, "strings": list(strings.indexes)}


def _variant_cap(runs: Sequence[Run]) -> int:
    """The most variants that each task can show within the budget, and at least 2."""
    sizes = [len(variants) for run in runs for variants in run.variants.values()]

    def total_shown(cap: int) -> int:
        return sum(min(size, cap) for size in sizes)

    caps = range(1, max(sizes) + 1)
    highest_that_fits = bisect.bisect(caps, VARIANT_BUDGET, key=total_shown)
    return max(highest_that_fits, 2)


def _group(runs: list[Run], strings: _Strings, variant_cap: int) -> dict[str, Any]:
    """Returns the page's data for the runs of one benchmark."""
    base = baseline_of(runs)
    benchmark = base.benchmark
    tasks = []
    for task_id, problem in benchmark.problems.items():
        if any(task_id in run.variants for run in runs):
            tasks.append(_task(problem, runs, strings, variant_cap))
    about_data = list(dict.fromkeys(warning for run in runs for warning in run.benchmark.warnings))
    for_editors = [name for name in LABELS if any(name in run.editor_scores for run in runs)]
    return {
        "name": base.title,
        "size": len(benchmark.problems),
        "scale": _for_scale(benchmark),
        "measure": base.measure,
        "runs": [_run(run, about_data) for run in runs],
        "editorLabels": {name: LABELS[name] for name in for_editors},
        "editorKey": key_to(for_editors),
        "baseline": [run.is_baseline for run in runs].index(True),
        # By the run that is compared with, and then by the run.
        "comparisons": [
            [None if run is other else _comparison(other, run, about_data) for run in runs] for other in runs
        ],
        "cautions": about_data,
        "generationNote": generation_note(runs),
        "tasks": tasks,
    }


def _comparison(base: Run, run: Run, said_above: list[str]) -> dict[str, Any]:
    comparison = compare(base, run)
    return {
        **comparison,
        "gained": len(comparison["gained"]),
        "lost": len(comparison["lost"]),
        "cautions": [warning for warning in comparison_warnings(base, [run]) if warning not in said_above],
    }


def _run(run: Run, said_above: list[str]) -> dict[str, Any]:
    return {
        "name": run.name,
        "scores": run.scores.to_dict(),
        "editorScores": {name: estimate._asdict() for name, estimate in run.editor_scores.items()},
        "warnings": [warning for warning in run.warnings if warning not in said_above],
        "groups": run.groups,
        "partial": run.is_partial,
        "step": run.step,
        "leftOut": list(run.summary.get("left_out", {}).items()),
        "protocol": run.tally.protocol.name,
        "labels": {name: name for name in by_label(run.scores.pass_at_k)} | run.tally.protocol.labels(),
        "clusteredBy": run.clusters.unit,
        "causes": run.causes(),
        "settings": run.summary.get("settings"),
        "generation": {name: run.generation[name] for name in _GENERATION_SHOWN if name in run.generation},
        "python": run.summary.get("python"),
        "lengths": _by_length(run),
    }


def _task(problem: Problem, runs: list[Run], strings: _Strings, variant_cap: int) -> dict[str, Any]:
    reference = problem.canonical_solution
    # The completion goes between the parts. Errors count the lines of what ran, which is the frame if there is one.
    is_framed = bool(problem.frame and problem.test)
    parts = problem.frame.split(HOLE) if is_framed else [problem.prompt, problem.suffix]
    return {
        "id": problem.task_id,
        "language": strings.index(problem.language or "unknown"),
        "parts": [strings.index(part) for part in parts],
        **({"framed": True} if is_framed else {}),
        **({"firstLine": _first_line(problem)} if problem.test_kind == REPOSITORY else {}),
        "reference": None if reference is None else strings.index(reference),
        "runs": [_outcome(run, problem, strings, variant_cap) for run in runs],
    }


def _first_line(problem: Problem) -> int:
    """Returns the number of the prompt's first line in its file, whose lines a repository's tests name."""
    return own_tests_of(problem).line - problem.prompt.count("\n")


def _outcome(run: Run, problem: Problem, strings: _Strings, variant_cap: int) -> dict[str, Any] | None:
    """How one run did on one task."""
    counts = run.variants.get(problem.task_id)
    if counts is None:
        return None
    # Lists, because field names would be most of a large page. `readVariant` in task.js names them again.
    variants = [
        [
            strings.index_clipped(variant.completion),
            strings.index_clipped(variant.raw),
            strings.index_clipped(variant.result),
            strings.index(variant.cause),
            counts[variant],
        ]
        for variant in _shown_variants(counts, variant_cap)
    ]
    outcome = {"samples": counts.total(), "passed": run.right_counts[problem.task_id], "variants": variants}
    if not problem.test:
        outcome["reference"] = strings.index_clipped(_reference_as_scored(problem, run.tally.protocol))
    return outcome


def _reference_as_scored(problem: Problem, protocol: Protocol) -> str:
    """Returns the reference, cut as a completion is.

    If it then no longer matches itself, the protocol compares with the whole of it.
    """
    reference = problem.canonical_solution or ""
    match = protocol.compare(reference, problem)
    return match.scored if match.exact_match else reference


def _shown_variants(counts: Counter[Variant], cap: int) -> list[Variant]:
    """Returns the variants to show, the commonest first. If some must be left out, one of each cause stays."""
    variants = [variant for variant, _count in counts.most_common()]
    commonest_by_cause: dict[str, Variant] = {}
    for variant in variants:
        commonest_by_cause.setdefault(variant.cause, variant)
    shown = set(commonest_by_cause.values())
    for variant in variants:
        if len(shown) >= cap:
            break
        shown.add(variant)
    return [variant for variant in variants if variant in shown]


def _by_length(run: Run) -> list[dict[str, Any]]:
    rates_by_bin = defaultdict(list)
    for task_id in run.rates:
        reference = run.benchmark.problems[task_id].canonical_solution
        if reference is not None:
            bin_number = bisect.bisect(_BIN_STARTS, len(reference)) - 1
            rates_by_bin[bin_number].append(run.rates[task_id])
    return [
        {"label": _bin_label(number), "order": number, "tasks": len(rates), "rate": mean(rates)}
        for number, rates in sorted(rates_by_bin.items())
    ]


def _bin_label(number: int) -> str:
    start = _BIN_STARTS[number]
    if start == max(_BIN_STARTS):
        return f"{start}+"
    return f"{start}–{_BIN_STARTS[number + 1] - 1}"


def _for_scale(benchmark: Benchmark) -> list[dict[str, Any]]:
    """Returns rows that put a score in context, the best first: what papers report, and what doing nothing scores."""
    rows: list[dict[str, Any]] = [
        {"name": published.model, "score": published.scores[benchmark.name], "source": published.source}
        for published in _PAPER_SCORES
        if benchmark.name in published.scores
    ]
    rows.sort(key=lambda row: row["score"], reverse=True)
    definition = BENCHMARKS.get(benchmark.name)
    if definition and definition.empty_passes is not None:
        tasks = len(benchmark.problems)
        source = f"The floor: passes {definition.empty_passes} of {tasks:,} tasks"
        rows.append({"name": "Empty completion", "score": definition.empty_passes / tasks, "source": source})
    return rows
