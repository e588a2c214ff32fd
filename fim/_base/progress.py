"""How long work tells of its progress. Nothing is shown unless a command has set a display."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator

Step = Callable[[], None]  # called once for each finished item
Display = Callable[[str, int], Step]  # called with a stage's name and its number of items

_display: contextvars.ContextVar[Display | None] = contextvars.ContextVar("display", default=None)


def start_stage(name: str, total: int) -> Step:
    display = _display.get()
    if display is None:
        return lambda: None
    return display(name, total)


@contextlib.contextmanager
def displayed_on(display: Display) -> Iterator[None]:
    token = _display.set(display)
    try:
        yield
    finally:
        _display.reset(token)
