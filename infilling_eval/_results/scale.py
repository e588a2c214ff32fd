"""Figures that put a score in context: what some papers report, and what doing nothing scores."""

from typing import Any, NamedTuple

from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.registry import BENCHMARKS


class _Published(NamedTuple):
    model: str
    scores: dict[str, float]  # by benchmark
    source: str


_FIM_PAPER = "Bavarian et al. 2022, arXiv 2207.14255, Table 4"
_CODE_LLAMA = "Rozière et al. 2023, arXiv 2308.12950, Table 14"
_INCODER = "Fried et al. 2022, arXiv 2204.05999, Table 1"
_MELLUM = "JetBrains/Mellum-4b-base model card"

_PUBLISHED = (
    _Published("code-davinci-002, SPM", {"single_line": 0.916, "multi_line": 0.699, "random_span": 0.742}, _FIM_PAPER),
    _Published("FIM90 6.9B, SPM", {"single_line": 0.751, "multi_line": 0.441, "random_span": 0.551}, _FIM_PAPER),
    _Published("Code Llama 7B, PSM", {"single_line": 0.741, "multi_line": 0.482, "random_span": 0.597}, _CODE_LLAMA),
    _Published("Code Llama 7B, SPM", {"single_line": 0.833, "multi_line": 0.508, "random_span": 0.390}, _CODE_LLAMA),
    _Published("InCoder 6.7B", {"single_line": 0.690, "multi_line": 0.386}, _INCODER),
    _Published("Mellum-4b-base", {"single_line": 0.6621, "multi_line": 0.3852, "random_span": 0.2970}, _MELLUM),
)


def for_scale(benchmark: Benchmark) -> list[dict[str, Any]]:
    """Rows for the page's table of scores, the best first."""
    rows: list[dict[str, Any]] = [
        {"name": published.model, "score": published.scores[benchmark.name], "source": published.source}
        for published in _PUBLISHED
        if benchmark.name in published.scores
    ]
    rows.sort(key=lambda row: row["score"], reverse=True)
    definition = BENCHMARKS.get(benchmark.name)
    if definition and definition.empty_passes is not None:
        tasks = len(benchmark.problems)
        source = f"The floor: passes {definition.empty_passes} of {tasks:,} tasks"
        rows.append({"name": "Empty completion", "score": definition.empty_passes / tasks, "source": source})
    return rows
