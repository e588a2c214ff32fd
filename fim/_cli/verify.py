"""`fim verify`."""

from pathlib import Path
from typing import Annotated

import typer

from fim._base.errors import FimError
from fim._cli.app import Json, Workers
from fim._cli.terminal import print_json, print_table, progress_bars


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `fim transform` wrote.")],
    workers: Workers = None,
    as_json: Json = False,
) -> None:
    """Check checksums and examples, and that undoing the transform gives the inputs back.

    Exits non-zero unless the output is complete and right.

    Example: fim verify out
    """
    from fim._base.executors import worker_count
    from fim._base.runner import Runner
    from fim._corpus import verify as checks

    runner = Runner(worker_count(workers))
    try:
        with progress_bars():
            result = checks.verify(folder, runner)
    except FimError as error:
        if as_json:
            print_json({"ok": False, "error": str(error)})
        raise
    if as_json:
        print_json(result)
        return
    whole_examples, inputs = f"all {result['examples']:,} are whole", "undoing the transform gives them back"
    if not result["examples_checked"]:
        whole_examples, inputs = (
            "not checked: --overflow trim cuts them by design",
            "they give the same rows again",
        )
    print_table(
        [
            ("Checksums", f"all {result['shards']:,} shards match ({result['rows']:,} rows)"),
            ("Examples", whole_examples),
            ("Inputs", inputs if result["inputs_compared"] else f"not compared: {result['reason']}"),
        ]
    )
