"""Which run is best on each benchmark, and which others it cannot be told from."""

import itertools
import math
from collections.abc import Sequence
from statistics import fmean
from typing import Literal, TypedDict

from infilling_eval._report.comparison import why_not_comparable
from infilling_eval._report.runs import Run, by_benchmark
from infilling_eval._report.significance import LEVEL, is_significant
from infilling_eval._score.metrics import clusters_of

Standing = Literal["best", "within noise", "worse"]

_DIGITS = 12  # scores that agree this far are equal


class RankedRun(TypedDict):
    run: str
    score: float
    rank: int | None  # equal scores share one. None where the runs cannot be ranked, or there is only one
    standing: Standing | None


class BenchmarkRanking(TypedDict):
    title: str
    measure: str  # "pass@1" or "exact_match"
    tasks: int  # that every run has
    entries: list[RankedRun]  # the highest score first
    verdict: str  # empty for a single run


class Ranking(TypedDict):
    runs: list[str]  # the highest mean score first
    benchmarks: list[BenchmarkRanking]
    key: str  # how to read it


def rank(runs: Sequence[Run]) -> Ranking | None:
    """Returns the ranking, or None unless some benchmark has several runs."""
    groups = by_benchmark(runs)
    if all(len(group) == 1 for group in groups):
        return None
    benchmarks = [_rank_benchmark(group) for group in groups]
    key = "A score within noise cannot be told from the best at the 5% level, allowing for every pair of runs."
    if len(benchmarks) > 1:
        key += " Runs are in order of their mean score on the benchmarks that all have."
    return Ranking(runs=_by_mean_score(benchmarks), benchmarks=benchmarks, key=key)


def entry_of(benchmark: BenchmarkRanking, run: str) -> RankedRun | None:
    return next((entry for entry in benchmark["entries"] if entry["run"] == run), None)


def marked_score(entry: RankedRun | None, decimals: int) -> str:
    """A table's cell, as a percentage without its sign."""
    if entry is None:
        return ""
    mark = f" ({entry['standing']})" if entry["standing"] in ("best", "within noise") else ""
    return f"{100 * entry['score']:.{decimals}f}{mark}"


def heading_of(benchmark: BenchmarkRanking) -> str:
    return f"{benchmark['title']}, {benchmark['measure'].replace('_', ' ')}"


def _rank_benchmark(runs: list[Run]) -> BenchmarkRanking:
    """Ranks the runs over the tasks that all have, so that no run leads by having had easier ones."""
    first = runs[0]
    shared = [task_id for task_id in first.benchmark.problems if all(task_id in run.rates for run in runs)]
    scores = {run.name: fmean(run.rates[task_id] for task_id in shared or run.rates) for run in runs}
    ordered = sorted(runs, key=lambda run: round(scores[run.name], _DIGITS), reverse=True)
    entries = [RankedRun(run=run.name, score=scores[run.name], rank=None, standing=None) for run in ordered]

    obstacle = _why_not_ranked(runs, shared)
    if len(runs) == 1:
        verdict = ""
    elif obstacle:
        verdict = f"On {first.title}, no run is marked best: {obstacle}."
    else:
        entries = _ranked_entries(ordered, scores, shared)
        verdict = _verdict(first.title, entries)
    if shared and any(len(run.rates) > len(shared) for run in runs):
        verdict += f" These scores are over the tasks that every run has ({len(shared):,})."
    return BenchmarkRanking(
        title=first.title, measure=first.measure, tasks=len(shared), entries=entries, verdict=verdict
    )


def _why_not_ranked(runs: list[Run], shared: list[str]) -> str | None:
    for one, other in itertools.combinations(runs, 2):
        if reason := why_not_comparable(one, other):
            return f"{one.name} and {other.name} are not comparable, since {reason}"
    return None if shared else "no task is in every run"


def _ranked_entries(ordered: list[Run], scores: dict[str, float], shared: list[str]) -> list[RankedRun]:
    """Gives each run its rank and standing.

    Any run could have come first, so Bonferroni's correction counts every pair, and not only the best's.
    """
    best = ordered[0]
    level = LEVEL / math.comb(len(ordered), 2)
    clusters = clusters_of([best.benchmark.problems[task_id] for task_id in shared])
    rounded = [round(scores[run.name], _DIGITS) for run in ordered]
    entries = []
    for run, score in zip(ordered, rounded, strict=True):
        standing: Standing
        if score == rounded[0]:
            standing = "best"
        elif is_significant([best.rates[task_id] - run.rates[task_id] for task_id in shared], clusters, level):
            standing = "worse"
        else:
            standing = "within noise"
        entries.append(
            RankedRun(run=run.name, score=scores[run.name], rank=rounded.index(score) + 1, standing=standing)
        )
    return entries


def _verdict(title: str, entries: list[RankedRun]) -> str:
    def names(standing: Standing) -> list[str]:
        return [entry["run"] for entry in entries if entry["standing"] == standing]

    best, close, worse = names("best"), names("within noise"), names("worse")
    sentences = [f"On {title}, {_listed(best, 'and')} {'has' if len(best) == 1 else 'share'} the best score."]
    if close:
        sentences.append(f"It cannot be told from that of {_listed(close, 'or')}.")
    if worse:
        sentences.append(f"It is significantly better than that of {_listed(worse, 'and')}.")
    return " ".join(sentences)


def _listed(names: list[str], conjunction: str) -> str:
    *others, last = names
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def _by_mean_score(benchmarks: list[BenchmarkRanking]) -> list[str]:
    """Orders the runs' names by mean score on the benchmarks that all have, or if there are none on each run's own."""
    names = list(dict.fromkeys(entry["run"] for benchmark in benchmarks for entry in benchmark["entries"]))
    counted = [benchmark for benchmark in benchmarks if len(benchmark["entries"]) == len(names)] or benchmarks

    def mean_score(name: str) -> float:
        return round(fmean(entry["score"] for benchmark in counted if (entry := entry_of(benchmark, name))), _DIGITS)

    return sorted(names, key=mean_score, reverse=True)
