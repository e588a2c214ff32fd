"""Flags and wording that several commands share."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

from fim._base.cli import flag
from fim._base.terminal import warn
from infilling_eval._benchmarks.registry import BENCHMARKS, benchmark_name
from infilling_eval._generate.plan import SettingsWarning

# --- Flags and wording that several commands share.

TASKS = "Tasks"
OUTPUT = "Output"

BENCHMARK_HELP = f"One of {', '.join(BENCHMARKS)}."
_PROBLEMS_HELP = "Your own problems or a benchmark's published records, as a file or a folder."

BenchmarkName = Annotated[str | None, flag(TASKS, "NAME", BENCHMARK_HELP, "--benchmark", "--benchmark-name")]
ProblemsFile = Annotated[Path | None, flag(TASKS, "FILE", _PROBLEMS_HELP, "--problems", "--problem-file")]


def name_only(benchmark: str | None) -> str | None:
    """In Python a benchmark may also be a path. Here that is what --problems is for."""
    return benchmark_name(benchmark) if benchmark else None


def describe_interval(bounds: tuple[float, float] | None, style: str = ".2%", unit: str = "function") -> str:
    if bounds is None:
        return f"no interval from one {unit}"
    low, high = bounds
    return f"95% interval {low:{style}} to {high:{style}}"


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def coverage(tasks: int, benchmark_tasks: int, partial: bool) -> str:
    return f"PARTIAL: {tasks:,} of {counted(benchmark_tasks, 'task')}" if partial else counted(tasks, "task")


# --- A command that takes other commands' flags, as they are declared there.

Command = Callable[..., None]


def with_flags_of(*lenders: Command, names: Collection[str]) -> Callable[[Command], Command]:
    """The command gets those flags in its `**options`. Where two declare one, its own or the first counts."""

    def decorate(command: Command) -> Command:
        own = inspect.signature(command).parameters
        found = {name: each for name, each in own.items() if each.kind is not each.VAR_KEYWORD}
        for lender in lenders:
            for name, parameter in inspect.signature(lender).parameters.items():
                if name in names:
                    found.setdefault(name, parameter)
        parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in found.values()]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def given(options: dict[str, Any]) -> dict[str, Any]:
    """Without the flags that were left out, which then have the function's own defaults."""
    return {name: value for name, value in options.items() if value is not None}


@contextlib.contextmanager
def settings_warnings_once() -> Iterator[None]:
    """Prints them at once, while there is still time to stop, and not again for each benchmark."""
    show_as_usual = warnings.showwarning
    shown = set()

    def show(message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if category is not SettingsWarning:
            show_as_usual(message, category, *place, **options)
        elif str(message) not in shown:
            shown.add(str(message))
            warn(str(message))

    with warnings.catch_warnings(action="always", category=SettingsWarning):
        warnings.showwarning = show
        yield
