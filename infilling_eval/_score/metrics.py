"""pass@k, and intervals that allow for many tasks being cut from one function or file."""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from fractions import Fraction

Z = 1.959963984540054  # 95%

Interval = tuple[float, float]
Values = Sequence[Fraction | float]  # one a task


def pass_at_k(samples: int, correct: int, k: int) -> Fraction:
    """The chance that k of a task's samples, drawn without replacement, include a right one."""
    return 1 - Fraction(math.comb(samples - correct, k), math.comb(samples, k))


def mean(values: Values) -> float:
    return float(sum(values) / len(values))


def clustered_variance(values: Values, clusters: Sequence[Hashable]) -> float | None:
    """The variance of the mean, with the usual small-sample correction. None for a single cluster."""
    centre = mean(values)
    totals: dict[Hashable, float] = defaultdict(float)
    for value, cluster in zip(values, clusters, strict=True):
        totals[cluster] += float(value) - centre
    count = len(totals)
    if count < 2:
        return None
    return count / (count - 1) * math.fsum(total**2 for total in totals.values()) / len(values) ** 2


def score_interval(values: Values, clusters: Sequence[Hashable]) -> Interval | None:
    """Wilson's interval at the sample size that the clustered variance implies, so it stays within 0..1."""
    variance = clustered_variance(values, clusters)
    if variance is None:
        return None
    p = mean(values)
    size = p * (1 - p) / variance if variance > 1e-20 else len(set(clusters))
    centre = (p + Z**2 / (2 * size)) / (1 + Z**2 / size)
    half = Z * math.sqrt(p * (1 - p) / size + Z**2 / (4 * size**2)) / (1 + Z**2 / size)
    return min(p, max(0.0, centre - half)), max(p, min(1.0, centre + half))
