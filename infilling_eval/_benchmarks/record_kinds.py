"""The kinds of record that other benchmarks publish. Each has one file here, and one line in `KINDS`."""

from collections.abc import Mapping
from typing import Any

from fim._base.errors import FimError
from infilling_eval._benchmarks import crosscodeeval, devbench, humanevalpack, repoeval, safim, santacoder
from infilling_eval._benchmarks.records import Entry, RecordKind
from infilling_eval._benchmarks.repoeval import REPOFORMER_KIND
from infilling_eval._records import Problem

# --- RepoBench, whose records are known only so that they can be refused by name.


def read(entry: Entry) -> Problem:
    raise FimError(
        f"{entry.place}: this is a record of RepoBench, which is not supported: it has no suffix, and rules of its "
        "own for prompts and scores. Use its own scripts, or rewrite each record with task_id, prompt and "
        "canonical_solution, for a score that is not RepoBench's."
    )


KIND = RecordKind("RepoBench", read, marks=("next_line", "repo_name"))


# --- The kinds of record that other benchmarks publish. Each has one file here, and one line in `KINDS`.

# The first that fits a record is taken.
KINDS = (
    santacoder.KIND,
    REPOFORMER_KIND,  # it has all of CrossCodeEval's fields
    crosscodeeval.KIND,
    repoeval.REPOEVAL_KIND,
    devbench.KIND,
    KIND,
    humanevalpack.KIND,
    safim.KIND,
)


def kind_of(record: Mapping[str, Any]) -> RecordKind | None:
    return next((kind for kind in KINDS if kind.fits(record)), None)
