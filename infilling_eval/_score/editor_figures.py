"""What an editor's user feels of a completion. These figures tell knowing the answer from knowing when to stop."""

import os

from fim._base.text import with_lf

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


def editor_figures(completion: str, reference: str) -> dict[str, float]:
    """A task with an empty middle has only `quiet`, and any other has the rest."""
    given, wanted = with_lf(completion).strip(), with_lf(reference).strip()
    if not wanted:
        return {QUIET: not given}
    shared = os.path.commonprefix([given[: len(wanted)], wanted])  # noqa: RUF071 (these are no paths)
    has_more_lines = given.count("\n") > wanted.count("\n")
    return {
        FIRST_LINE_MATCH: _first_line(given) == _first_line(wanted),
        CORRECT_PREFIX: len(shared) / len(wanted),
        RUNS_ON: has_more_lines or (shared == wanted and given != wanted),
    }


def _first_line(text: str) -> str:
    return text.partition("\n")[0].rstrip()
