"""`fim verify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import fim
from fim._cli.app import Json, flag
from fim._cli.terminal import print_json, print_table, progress_bars


def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder that `fim transform` or `fim pairs` wrote.")],
    workers: Annotated[int | None, flag(None, "N", "Processes to use. Default: one a core.")] = None,
    as_json: Json = False,
) -> None:
    """Check checksums and examples, and that the rows are exactly what the inputs give.

    Exits non-zero unless the output is complete and right.

    Example: fim verify out
    """
    try:
        with progress_bars():
            result = fim.verify(folder, workers=workers)
    except fim.FimError as error:
        if as_json:
            print_json({"ok": False, "error": str(error)})
        raise
    if as_json:
        print_json(result)
    else:
        print_table(_rows(result))


def _rows(result: dict[str, Any]) -> list[tuple[str, str]]:
    rows = [("Checksums", f"all {result['shards']:,} shards match ({result['rows']:,} rows)")]
    if result["examples_checked"]:
        rows.append(("Examples", f"all {result['examples']:,} are whole"))
    if not result["inputs_compared"]:
        rows.append(("Inputs", f"not compared: {result['reason']}"))
    elif result["examples_checked"]:
        rows.append(("Inputs", "undoing the rows gives their text back"))
    else:
        rows.append(("Inputs", "they give the same rows again"))
    return rows + [("Not checked", what) for what in result["not_checked"]]
