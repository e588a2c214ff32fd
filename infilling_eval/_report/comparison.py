"""Comparing two runs of one benchmark, task by task."""

import functools
import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from statistics import NormalDist
from typing import NotRequired, TypedDict

import numpy as np

from infilling_eval._benchmarks.protocols import EDIT_SIMILARITY, EXACT_MATCH
from infilling_eval._postprocess import STEPS_THAT_COPY_FROM_THE_REFERENCE
from infilling_eval._report.runs import Run
from infilling_eval._score.metrics import (
    FIRST_LINE_MATCH,
    Clusters,
    Interval,
    Values,
    clustered_variance,
    clusters_of,
    mean,
)

# --- A paired difference's interval, and whether chance could explain the difference.

LEVEL = 0.05
_MANY = 20  # clusters, from which the normal approximation is used
_MOST_TO_FLIP = 16  # clusters, so 65,536 patterns of signs
_FEWEST_TO_TELL = 6  # clusters: five that all agree do so by chance once in 16
_ROUNDING = 1e-10
_PLURALS = {"function": "functions", "file": "files", "repository": "repositories"}


def paired_interval(differences: Values, clusters: Sequence[Hashable], level: float = LEVEL) -> Interval | None:
    """None for a single cluster."""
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
    """By the tests of `verdict`, at any level."""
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


# --- Comparing two runs of one benchmark, task by task.

_SETTINGS_THAT_MOVE_SCORES = ("timeout", "postprocess", "memory", "isolation", "tests", "toolchains")
_TEST_SETTINGS = ("tests", "tests_sha256")  # both are left out for a benchmark's own tests
_LIMITS = ("timeout", "memory")
_ONLY_IN_STOPPING = (
    " The gain is only in stopping: as scored, the run goes past the reference less often, and "
    "its first lines are not shown to be better."
)
# With what each is where the samples' settings leave it out.
_GENERATION_SETTINGS: dict[str, object] = {
    "temperature": None,
    "top_p": None,
    "max_tokens": None,
    "function_max_tokens": None,
    "max_prompt_tokens": None,
    "stop": [],
    "heal": False,
    "order": None,
    "dtype": None,
    "chat_prompt": None,
}


class Change(TypedDict):
    difference: float | None  # the run's score less the base's
    interval: Interval | None


class Comparison(Change):
    """Its change is in pass@1, or without tests in exact match."""

    base: str
    run: str
    title: str  # of their benchmark
    tasks: int  # that both have
    verdict: str  # a sentence on whether the difference is significant
    gained: list[str]  # tasks that only the run ever gets right, and not just by having more samples
    lost: list[str]  # the same for the base
    edit_similarity: NotRequired[Change]  # without tests
    first_line_match: NotRequired[Change]  # over the tasks where both runs have that figure


def compare(base: Run, run: Run) -> Comparison:
    problems = base.benchmark.problems
    shared = [task_id for task_id in problems if task_id in base.rates and task_id in run.rates]
    is_whole = len(shared) == len(base.variants)
    clusters = base.clusters if is_whole else clusters_of([problems[task_id] for task_id in shared])

    def change(task_ids: list[str], differences: Values) -> Change:
        if not differences:
            return Change(difference=None, interval=None)
        interval = paired_interval(differences, [clusters.by_task[task_id] for task_id in task_ids])
        return Change(difference=mean(differences), interval=interval)

    def change_in(figure: str, task_ids: list[str]) -> Change:
        differences = [run.tally.figure_of(task, figure) - base.tally.figure_of(task, figure) for task in task_ids]
        return change(task_ids, differences)

    differences = [run.rates[task_id] - base.rates[task_id] for task_id in shared]
    main = change(shared, differences)
    comparison = Comparison(
        base=base.name,
        run=run.name,
        title=base.title,
        tasks=len(shared),
        difference=main["difference"],
        interval=main["interval"],
        verdict=verdict(differences, clusters, main["interval"]),
        gained=[task_id for task_id in shared if _only_one_solves(task_id, run, base)],
        lost=[task_id for task_id in shared if _only_one_solves(task_id, base, run)],
    )
    if base.measure == EXACT_MATCH:
        comparison["edit_similarity"] = change_in(EDIT_SIMILARITY, shared)
    with_first_lines = [
        task_id
        for task_id in shared
        if base.tally.has_figure(task_id, FIRST_LINE_MATCH) and run.tally.has_figure(task_id, FIRST_LINE_MATCH)
    ]
    if with_first_lines:
        comparison["first_line_match"] = change_in(FIRST_LINE_MATCH, with_first_lines)
        is_better = _is_a_gain(main) and is_significant(differences, clusters, LEVEL)
        if is_better and not _is_a_gain(comparison["first_line_match"]) and _runs_on_less(base, run, with_first_lines):
            comparison["verdict"] += _ONLY_IN_STOPPING
    if reason := why_not_comparable(base, run):
        comparison["verdict"] = f"Not comparable: {reason}."
    return comparison


def _is_a_gain(change: Change) -> bool:
    return change["interval"] is not None and change["interval"][0] > 0


def _runs_on_less(base: Run, run: Run, task_ids: list[str]) -> bool:
    """In the scored text, unlike `runs_on`: rambling that was cut off cost no score, so it explains no gain."""
    return mean([run.scored_runs_on[task_id] - base.scored_runs_on[task_id] for task_id in task_ids]) < 0


def why_not_comparable(base: Run, run: Run) -> str | None:
    """What would make equal answers score differently in the two runs. Settings count where both recorded theirs."""
    if base.measure == EXACT_MATCH:
        if base.tally.protocol.name != run.tally.protocol.name:
            return "the runs were scored by different protocols"
        if base.tally.protocol.counts_any_sample and (
            _wins_by_more_samples(base, run) or _wins_by_more_samples(run, base)
        ):
            return "any one sample can match for its task, and a run may have won some by having more samples"
    base_settings = base.summary.get("settings")
    run_settings = run.summary.get("settings")
    if not base_settings or not run_settings:
        return None
    if any(base_settings.get(name) != run_settings.get(name) for name in _TEST_SETTINGS):
        return "the runs were scored with different --tests"
    if base_settings.get("reject_always_equal", False) != run_settings.get("reject_always_equal", False):
        return "only one run failed the answers that equal everything. Score both again"
    for name in _LIMITS:
        if name in base_settings and name in run_settings and base_settings[name] != run_settings[name]:
            return f"the runs were scored with different --{name}"
    for step in STEPS_THAT_COPY_FROM_THE_REFERENCE:
        if (step in base_settings["postprocess"]) != (step in run_settings["postprocess"]):
            return f"only one run was scored with --postprocess {step}, which reads the reference"
    return None


def _wins_by_more_samples(solver: Run, other: Run) -> bool:
    """Whether it has a task that the other lacks, and might not have with as few samples."""
    won = [task_id for task_id, right in solver.right_counts.items() if right and other.right_counts.get(task_id) == 0]
    return not all(_only_one_solves(task_id, solver, other) for task_id in won)


def _only_one_solves(task_id: str, solver: Run, other: Run) -> bool:
    """It must hold whichever of the solver's samples are dropped to leave it no more than the other has."""
    right = solver.right_counts[task_id]
    if right == 0 or other.right_counts[task_id] > 0:
        return False
    wrong = solver.variants[task_id].total() - right
    return wrong < other.variants[task_id].total()


def generation_note(runs: Sequence[Run]) -> str | None:
    """How the runs of one benchmark were generated differently, which may be the very point of comparing them."""
    unlike = []
    for setting, default in _GENERATION_SETTINGS.items():
        names_by_value = defaultdict(list)
        for run in runs:
            if not run.generation or (setting == "order" and run.generation.get("chat_prompt")):  # chat has none
                continue
            value = run.generation.get(setting, default)
            if setting == "chat_prompt" and value:
                value = "hash " + hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
            names_by_value[_in_words(value)].append(run.name)
        if len(names_by_value) > 1:
            values = "; ".join(f"{value} in {', '.join(names)}" for value, names in names_by_value.items())
            unlike.append(f"{setting} ({values})")
    return f"The runs were generated with different settings: {', '.join(unlike)}." if unlike else None


def _in_words(value: object) -> str:
    if value is None or value == []:
        return "unset"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return " ".join(sorted(json.dumps(item, ensure_ascii=False) for item in value))
    return str(value).removesuffix(".0")


def cautions(base: Run, others: Sequence[Run]) -> Iterator[str]:
    """About the runs of one benchmark: its data, then each pair."""
    yield from dict.fromkeys(warning for run in (base, *others) for warning in run.benchmark.warnings)
    for run in others:
        yield from _pair_cautions(base, run)


def _pair_cautions(base: Run, run: Run) -> Iterator[str]:
    """Why a difference between the two may not be the models'."""
    both = f"{base.name} and {run.name}"
    base_protocol, run_protocol = base.tally.protocol.name, run.tally.protocol.name
    if base_protocol != run_protocol:
        yield (
            f"{both} were scored by different protocols, {base_protocol} and {run_protocol}, so their exact match and "
            "edit similarity cannot be compared. Score both with one --protocol."
        )
    elif base.prompted_as != run.prompted_as:
        yield f"{both} were not prompted by the same protocol, or only one of them records its prompts."
    if base.tally.protocol.counts_any_sample and _have_unequal_samples(base, run):
        yield (
            f"{both} have different numbers of samples for a task. Under {base_protocol} a task is an exact match if "
            "any of its samples is, so the run with more is favoured. Give both the same number."
        )
    unlike = _unlike_settings(base, run)
    if unlike:
        yield f"{both} were scored with different settings: {', '.join(unlike)}."


def _have_unequal_samples(base: Run, run: Run) -> bool:
    shared = base.variants.keys() & run.variants.keys()
    return any(base.variants[task_id].total() != run.variants[task_id].total() for task_id in shared)


def _unlike_settings(base: Run, run: Run) -> list[str]:
    """Where both recorded theirs."""
    base_settings = base.summary.get("settings")
    run_settings = run.summary.get("settings")
    if not base_settings or not run_settings:
        return []
    unlike = [name for name in _SETTINGS_THAT_MOVE_SCORES if base_settings.get(name) != run_settings.get(name)]
    if base.has_default_steps and run.has_default_steps:  # they put a chat model and a FIM model on a level
        return [name for name in unlike if name != "postprocess"]
    return unlike
