"""What an editor's user feels of a completion. These figures tell knowing the answer from knowing when to stop."""

import os
from collections.abc import Sequence

from fim._base.text import with_lf
from infilling_eval._records import Problem
from infilling_eval._score import postprocess

FIRST_LINE_MATCH = "first_line_match"
CORRECT_PREFIX = "correct_prefix"
RUNS_ON = "runs_on"
QUIET = "quiet"
LABELS = {
    FIRST_LINE_MATCH: "First line match",
    CORRECT_PREFIX: "Correct prefix",
    RUNS_ON: "Runs on",
    QUIET: "Quiet on empty middles",
}
_MEANINGS = {
    FIRST_LINE_MATCH: "the first line is right, after post-processing",
    CORRECT_PREFIX: "the share of the reference that is right before the first mistake, after post-processing",
    RUNS_ON: "the model's answer goes past the reference, before any step cuts it; lower is better",
    QUIET: "the model's answer is empty where the reference is, before any step cuts it",
}
# These find the answer in a reply. Any other step cuts or mends the answer, and so could hide that it rambles.
# The text of an end token is the model's own stop, so what follows it is no part of the answer.
_UNWRAPPING_STEPS = (
    *("strip-echo", "cut-at-marker", "strip-context", "trim-prefix-overlap"),
    *("strip-fences", "strip-prose", "strip-backticks"),
)


def editor_figures(problem: Problem, raw: str, processed: str, steps: Sequence[str]) -> dict[str, float]:
    """`processed` is `raw` after `steps`. A task with an empty middle has only `quiet`, and any other has the rest."""
    if problem.canonical_solution is None:
        return {}
    unwrapping = [step for step in steps if step in _UNWRAPPING_STEPS]
    answer = processed if len(unwrapping) == len(steps) else postprocess.apply(unwrapping, raw, problem)
    wanted = _stripped(problem.canonical_solution)
    if not wanted:
        return {QUIET: not answer.strip()}
    is_running_on = runs_on(answer, wanted)
    given = _stripped(processed)
    shared = os.path.commonprefix([given[: len(wanted)], wanted])  # noqa: RUF071 (these are no paths)
    return {
        FIRST_LINE_MATCH: _first_line(given) == _first_line(wanted),
        CORRECT_PREFIX: len(shared) / len(wanted),
        RUNS_ON: is_running_on,
    }


def key_to(names: Sequence[str]) -> str:
    """How to read these figures, for a reader who has only the report."""
    return " ".join(f"{LABELS[name]}: {_MEANINGS[name]}." for name in names)


def runs_on(completion: str, reference: str) -> bool:
    """Whether it has more lines than the reference, or the whole of it and more."""
    given, wanted = _stripped(completion), _stripped(reference)
    return given.count("\n") > wanted.count("\n") or (given.startswith(wanted) and given != wanted)


def _stripped(text: str) -> str:
    return with_lf(text).strip()


def _first_line(text: str) -> str:
    return text.partition("\n")[0].rstrip()
