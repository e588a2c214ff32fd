"""`fim mix`. Its flags are the fields of `fim._mixing.options`."""

from typing import Annotated, Any

import typer

import fim
from fim._base.cli import Json, with_flags
from fim._cli.transform import run_and_print
from fim._mixing.options import MixConfig

_Inputs = Annotated[
    list[str],
    typer.Argument(metavar="DIR[=WEIGHT]...", help="Folders of packed rows. Without weights, each goes by its size."),
]


@with_flags(MixConfig, main=["output", "tokens", "seed"])
def mix(inputs: _Inputs, as_json: Json = False, **given: Any) -> None:
    """Mix folders of packed rows by their share of tokens, and shuffle the rows.

    One folder alone is shuffled. Running the same command again resumes it.

    Example: fim mix python=0.6 go=0.3 docs=0.1 -o mixed --tokens 10B
    """
    run_and_print(lambda: fim.mix(inputs, **given), as_json)
