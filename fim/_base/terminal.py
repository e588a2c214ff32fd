"""Terminal output for both commands: warnings, tables, JSON and progress bars, with control codes escaped."""

import contextlib
import contextvars
import json
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

Step = Callable[[], None]  # called once for each finished item
_Display = Callable[[str, int], Step]  # called with a stage's name and its number of items

_display: contextvars.ContextVar[_Display | None] = contextvars.ContextVar("display", default=None)
_is_a_command = contextvars.ContextVar("is_a_command", default=False)

# Control codes, and the marks that reorder text, apart from tab and newline.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def warn(text: str) -> None:
    print(f"Warning: {escape_control(text)}", file=sys.stderr)


def announce(text: str) -> None:
    """Tells a command's user what is about to happen. A call from Python prints nothing."""
    if _is_a_command.get():
        print(escape_control(text), file=sys.stderr)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    rows = [[escape_control(cell) for cell in row] for row in rows]
    widths: dict[int, int] = defaultdict(int)
    for row in rows:
        for column, cell in enumerate(row[:-1]):  # a row's last cell may run on
            widths[column] = max(widths[column], len(cell))
    for row in rows:
        padded = [cell.ljust(widths[column]) for column, cell in enumerate(row)]
        print("  ".join(padded).rstrip())


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def escape_control(text: str) -> str:
    """Returns the text with an escape for every character that a terminal would act on."""
    return _UNSAFE.sub(lambda match: match.group().encode("unicode_escape").decode(), text)


def one_cell(name: str) -> str:
    """Escapes the newlines and tabs in a name, so that it stays within one cell of a table."""
    return name.replace("\n", "\\n").replace("\t", "\\t")


def start_stage(name: str, total: int) -> Step:
    """Starts a progress bar and returns the function that advances it.

    Nothing is shown unless a command has set a display, as `progress_bars` does.
    """
    display = _display.get()
    if display is None:
        return lambda: None
    return display(name, total)


@contextlib.contextmanager
def progress_bars() -> Iterator[None]:
    """Shows what the work within announces, and a bar for each of its stages if standard error is a terminal."""
    token = _is_a_command.set(True)
    try:
        with _bars():
            yield
    finally:
        _is_a_command.reset(token)


@contextlib.contextmanager
def _bars() -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    bars = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    def start_bar(name: str, total: int) -> Step:
        task = bars.add_task(name, total=total)
        return lambda: bars.advance(task)

    with bars, displayed_on(start_bar):
        yield


@contextlib.contextmanager
def displayed_on(display: _Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
