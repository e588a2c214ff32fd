"""Figures that put a score in context: what doing nothing scores, and what some papers report."""

from typing import Any

# How many tasks an empty completion passes. A test measures these again.
EMPTY_PASSES = {"single_line": 27, "multi_line": 55, "random_span": 30, "random_span_light": 0, "humaneval": 0}

_COLUMNS = ("single_line", "multi_line", "random_span")
_PUBLISHED = (
    ("code-davinci-002, SPM", (0.916, 0.699, 0.742), "Bavarian et al. 2022, arXiv 2207.14255, Table 4"),
    ("FIM90 6.9B, SPM", (0.751, 0.441, 0.551), "Bavarian et al. 2022, arXiv 2207.14255, Table 4"),
    ("Code Llama 7B, PSM", (0.741, 0.482, 0.597), "Rozière et al. 2023, arXiv 2308.12950, Table 14"),
    ("Code Llama 7B, SPM", (0.833, 0.508, 0.390), "Rozière et al. 2023, arXiv 2308.12950, Table 14"),
    ("InCoder 6.7B", (0.690, 0.386, None), "Fried et al. 2022, arXiv 2204.05999, Table 1"),
    ("Mellum-4b-base", (0.6621, 0.3852, 0.2970), "JetBrains/Mellum-4b-base model card"),
)


def for_scale(benchmark: str, tasks: int) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [
        {"name": name, "score": score, "source": source}
        for name, scores, source in _PUBLISHED
        if (score := dict(zip(_COLUMNS, scores, strict=True)).get(benchmark)) is not None
    ]
    rows.sort(key=lambda row: -row["score"])
    if (count := EMPTY_PASSES.get(benchmark)) is not None:
        rows.append(
            {
                "name": "Empty completion",
                "score": count / tasks,
                "source": f"The floor: passes {count} of {tasks:,} tasks",
            }
        )
    return rows
