"""A paired difference's interval, and whether chance could explain the difference."""

import functools
import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from statistics import NormalDist

import numpy as np

from infilling_eval._score.metrics import (
    Clusters,
    Interval,
    Values,
    clustered_variance,
    mean,
)

LEVEL = 0.05
_MANY = 20  # clusters, from which the normal approximation is used
_MOST_TO_FLIP = 16  # clusters, so 65,536 patterns of signs
_FEWEST_TO_TELL = 6  # clusters: five that all agree do so by chance once in 16
_ROUNDING = 1e-10
_PLURALS = {"function": "functions", "file": "files", "repository": "repositories"}


def paired_interval(differences: Values, clusters: Sequence[Hashable], level: float = LEVEL) -> Interval | None:
    """Returns the interval of the mean paired difference, or None for a single cluster."""
    count = len(set(clusters))
    variance = clustered_variance(differences, clusters)
    if variance is None:
        return None
    centre = mean(differences)
    error = math.sqrt(variance)
    if error < _ROUNDING and (count < _MANY or any(differences)):
        # All agree, so there is no spread to go by. This share of all clusters could differ and not have been drawn.
        unseen = 1 - (level / 2) ** (1 / count)
        return centre - unseen * (1 + centre), centre + unseen * (1 - centre)
    critical = NormalDist().inv_cdf(1 - level / 2) if count >= _MANY else _critical_t(level, count - 1)
    return max(-1.0, centre - critical * error), min(1.0, centre + critical * error)


def is_significant(differences: Values, clusters: Clusters, level: float) -> bool:
    """Returns whether a difference is significant by the tests of `verdict`, at any level."""
    interval = paired_interval(differences, list(clusters.by_task.values()), level)
    if interval is None or clusters.size() < _FEWEST_TO_TELL or interval[0] <= 0 <= interval[1]:
        return False
    return _sign_flips_agree(_totals_that_differ(differences, clusters), level)


def verdict(differences: Values, clusters: Clusters, interval: Interval | None) -> str:
    """One sentence about the later run. `differences` are in the order of `clusters.by_task`."""
    count = clusters.size()
    units = _PLURALS[clusters.unit]
    if count == 0:
        return "The runs share no task."
    if interval is None:
        return f"Too few to tell: the shared tasks come from one {clusters.unit}."
    if count < _FEWEST_TO_TELL:
        return f"Too few to tell: the shared tasks come from {count} {units}."
    low, high = interval
    if low <= 0 <= high:
        if count < _MANY:
            return f"Not significant: {count} {units} are too few to tell a difference of this size from chance."
        if not any(differences):
            return "No difference: every shared task has the same score."
        return "Not significant: the 95% interval includes zero."
    totals = _totals_that_differ(differences, clusters)
    if not _sign_flips_agree(totals, LEVEL):
        return f"Too few to tell: the runs differ in only {len(totals)} of {count:,} {units}."
    return f"Significantly {'better' if low > 0 else 'worse'}: the 95% interval excludes zero."


def _totals_that_differ(differences: Values, clusters: Clusters) -> list[float]:
    totals: dict[Hashable, float] = defaultdict(float)
    for difference, cluster in zip(differences, clusters.by_task.values(), strict=True):
        totals[cluster] += float(difference)
    return [total for total in totals.values() if abs(total) > _ROUNDING]


def _sign_flips_agree(totals: list[float], level: float) -> bool:
    return len(totals) > _MOST_TO_FLIP or _chance_of(totals) <= level


def _chance_of(totals: list[float]) -> float:
    """The exact sign-flip test: how often a sum is this far from zero, if each cluster could have gone either way."""
    sums = np.zeros(1)
    for total in totals:
        sums = np.concatenate([sums + total, sums - total])
    return float(np.mean(np.abs(sums) >= abs(sum(totals)) - _ROUNDING))


@functools.cache
def _critical_t(level: float, degrees_of_freedom: int) -> float:
    """Student's two-sided critical value.

    Where t is sqrt(degrees_of_freedom) * tan(angle), the angle's density is in proportion to
    cos(angle) ** (degrees_of_freedom - 1). That is summed over a fine grid.
    """
    edges = np.linspace(0, math.pi / 2, 20_001)
    density = np.cos((edges[:-1] + edges[1:]) / 2) ** (degrees_of_freedom - 1)
    cumulative = np.cumsum(density) / density.sum()
    angle = float(np.interp(1 - level, cumulative, edges[1:]))
    return math.sqrt(degrees_of_freedom) * math.tan(angle)
