"""What both commands share: errors without tracebacks, progress bars, and text that stays text."""

import contextlib
import errno
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import typer

from fim._core.errors import FimError, fold
from fim._version import __version__

# Control codes, and the marks that reorder text, apart from tab and newline.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fim-toolkit {__version__}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Workers = Annotated[int | None, typer.Option(metavar="N", help="Processes to use. Default: one a core.")]


def flag(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help)


def new_app(**options: Any) -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={
            "token_normalize_func": fold,
            "help_option_names": ["-h", "--help"],
            "max_content_width": 110,
        },
        **options,
    )


def run_app(app: typer.Typer, name: str, arguments: Sequence[str]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop cleans up like Ctrl-C
    try:
        app(list(arguments), prog_name=name)
    except FimError as error:
        sys.exit(f"Error: {inert(str(error))}")
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space" if full else "Check the path and its permissions"
        reason = os.strerror(error.errno) if error.errno else error
        sys.exit(inert(f"Error: {reason}{place}. {remedy}, then run the same command again; finished work is kept."))


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None


def inert(text: str) -> str:
    """`text` with everything that a terminal would act on spelled out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def warn(text: str) -> None:
    print(f"Warning: {inert(text)}", file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    cells = [[inert(cell) for cell in row] for row in rows]
    widths = [max((len(row[i]) for row in cells if len(row) > i + 1), default=0) for i in range(max(map(len, cells)))]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


@contextlib.contextmanager
def progress_bars() -> Iterator[Callable[[str, int], Callable[[], None]]]:
    """A function that starts a bar and returns its step. Bars show only where standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda name, total: lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def start(name: str, total: int) -> Callable[[], None]:
            task = bars.add_task(name, total=total)
            return lambda: bars.advance(task)

        yield start
