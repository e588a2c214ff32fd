"""Comparing two runs of one benchmark, task by task."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NotRequired, TypedDict

from infilling_eval._benchmarks.protocols import EDIT_SIMILARITY, EXACT_MATCH
from infilling_eval._postprocess import STEPS_THAT_COPY_FROM_THE_REFERENCE
from infilling_eval._report.runs import Run
from infilling_eval._report.significance import LEVEL, is_significant, paired_interval, verdict
from infilling_eval._score.metrics import (
    FIRST_LINE_MATCH,
    Interval,
    Values,
    clusters_of,
    mean,
)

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
    """A run against a base run. Its change is in pass@1, or without tests in exact match."""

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


def comparison_warnings(base: Run, others: Sequence[Run]) -> Iterator[str]:
    """Yields the warnings for the runs of one benchmark: about its data, then about each pair."""
    yield from dict.fromkeys(warning for run in (base, *others) for warning in run.benchmark.warnings)
    for run in others:
        yield from _pair_warnings(base, run)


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


def _is_a_gain(change: Change) -> bool:
    return change["interval"] is not None and change["interval"][0] > 0


def _runs_on_less(base: Run, run: Run, task_ids: list[str]) -> bool:
    """Returns whether the run goes past the reference less often than the base, in the scored text.

    This differs from `runs_on`: rambling that was cut off cost no score, so it explains no gain.
    """
    return mean([run.scored_runs_on[task_id] - base.scored_runs_on[task_id] for task_id in task_ids]) < 0


def _wins_by_more_samples(solver: Run, other: Run) -> bool:
    """Whether it has a task that the other lacks, and might not have with as few samples."""
    won = [task_id for task_id, right in solver.right_counts.items() if right and other.right_counts.get(task_id) == 0]
    return not all(_only_one_solves(task_id, solver, other) for task_id in won)


def _only_one_solves(task_id: str, solver: Run, other: Run) -> bool:
    """Returns whether `solver` solves a task that `other` never does, and not just by having more samples.

    It must hold whichever of the solver's samples are dropped to leave it no more than the other has.
    """
    right = solver.right_counts[task_id]
    if right == 0 or other.right_counts[task_id] > 0:
        return False
    wrong = solver.variants[task_id].total() - right
    return wrong < other.variants[task_id].total()


def _in_words(value: object) -> str:
    if value is None or value == []:
        return "unset"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return " ".join(sorted(json.dumps(item, ensure_ascii=False) for item in value))
    return str(value).removesuffix(".0")


def _pair_warnings(base: Run, run: Run) -> Iterator[str]:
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
    """Returns the settings of scoring that differ, where both runs recorded theirs."""
    base_settings = base.summary.get("settings")
    run_settings = run.summary.get("settings")
    if not base_settings or not run_settings:
        return []
    unlike = [name for name in _SETTINGS_THAT_MOVE_SCORES if base_settings.get(name) != run_settings.get(name)]
    if base.has_default_steps and run.has_default_steps:  # they put a chat model and a FIM model on a level
        return [name for name in unlike if name != "postprocess"]
    return unlike
