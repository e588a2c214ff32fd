"""RepoBench, whose records are recognized only so that they can be refused by name."""

from fim._base.errors import FimError
from infilling_eval._benchmarks.benchmark import Family
from infilling_eval._benchmarks.records import Entry, RecordKind
from infilling_eval._records import Problem


def _refuse(entry: Entry) -> Problem:
    raise FimError(
        f"{entry.place}: this is a record of RepoBench, which is not supported: it has no suffix, and rules of its "
        "own for prompts and scores. Use its own scripts, or rewrite each record with task_id, prompt and "
        "canonical_solution, for a score that is not RepoBench's."
    )


FAMILY = Family(record_kinds=[RecordKind("RepoBench", _refuse, marks=("next_line", "repo_name"))])
