"""A command that takes other commands' flags, as they are declared there."""

import contextlib
import inspect
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

from fim._cli.terminal import warn
from infilling_eval._generate.doubts import SettingsWarning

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
