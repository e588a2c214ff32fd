"""Declaring an option once.

An option is a field of a frozen dataclass, annotated with an `Option`:

    @dataclass(frozen=True, kw_only=True)
    class Config:
        rate: Annotated[float, Option("The transform", "P", "The share to transform.", check_probability)] = 0.5

The Python keyword and its docstring (`takes_options`), the flag (`fim._base.cli.with_flags`), the check
(`check_options`), the key in a config file and the place in a run's identity all come from that field. Commands that
share options inherit from one dataclass, and a subclass declares a field again to change its default or its help.
"""

import dataclasses
import functools
import inspect
import textwrap
import typing
from collections.abc import Callable, Collection, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar

from fim._base.errors import FimError, suggestion
from fim._base.validation import choose, normalize_name

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")

REQUIRED: Any = dataclasses.MISSING


@dataclass(frozen=True)
class Option:
    """What a field needs, besides its type and default, to be a keyword and a flag.

    Attributes:
        group: Its heading in `--help`.
        metavar: How `--help` writes its value. A switch has none, and `choices` are written out.
        help: Whole sentences, for `--help` and the docstring alike. A plain default is added to them.
        check: Takes the flag and the given value, and returns the value in its standard form or raises FimError.
        choices: The names that it takes, in place of a check.
        derived_default: The default in words, where it follows from other options. The signature then shows None.
        flags: Its spellings, where they are not just its name with dashes.
        repeatable: Whether the flag may be given several times.
        python_only: Whether it has no flag.
        affects_output: Whether it is part of a run's identity, and so cannot change when the run is resumed.
    """

    group: str
    metavar: str | None
    help: str
    check: Callable[[str, Any], Any] | None = None
    _: KW_ONLY
    choices: Collection[str] = ()
    derived_default: str = ""
    flags: tuple[str, ...] = ()
    repeatable: bool = False
    python_only: bool = False
    affects_output: bool = True


class OptionField(NamedTuple):
    """An option, with what its dataclass says of it."""

    name: str
    type: Any
    default: Any  # or REQUIRED
    is_positional: bool
    option: Option

    @property
    def flag(self) -> str:
        return f"--{normalize_name(self.name)}"

    @property
    def description(self) -> str:
        """The help, and then the default unless that is to have none."""
        if self.option.derived_default:
            return f"{self.option.help} Default: {self.option.derived_default}."
        if isinstance(self.default, bool) or not isinstance(self.default, str | int | float):
            return self.option.help
        return f"{self.option.help} Default: {self.default}."

    def checked(self, value: object) -> Any:
        if self.option.choices:
            return choose(f"{self.flag} value", value, self.option.choices)
        return self.option.check(self.flag, value) if self.option.check else value


@functools.cache
def options_of(config: Any) -> dict[str, OptionField]:
    """Returns the options of a dataclass by name, with the positional ones first."""
    found = {}
    for field in sorted(dataclasses.fields(config), key=lambda field: bool(field.kw_only)):
        if typing.get_origin(field.type) is typing.Annotated:
            field_type, option = typing.get_args(field.type)
            found[field.name] = OptionField(field.name, field_type, field.default, not field.kw_only, option)
    return found


def check_options(config: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of the given values that are options of this dataclass, each in its standard form."""
    options = options_of(config)
    return {name: options[name].checked(value) for name, value in given.items() if name in options}


def stored_defaults(config: Any) -> dict[str, Any]:
    """Returns, for each option that affects the output, the value that it has where a stored identity lacks it.

    That is its default where it is first declared, so a subclass may give its users another.
    """
    first: dict[str, Any] = {}
    for base in filter(dataclasses.is_dataclass, reversed(config.__mro__)):
        for field in dataclasses.fields(base):
            first.setdefault(field.name, field.default)
    return {name: first[name] for name, field in options_of(config).items() if field.option.affects_output}


def refuse_unknown(given: Collection[str], known: Collection[str], taker: str) -> None:
    for name in given:
        if name not in known:
            raise FimError(f"{taker} takes no {name!r}.{suggestion(name, known)} It takes {', '.join(sorted(known))}.")


def takes_options(config: Callable[P, Any]) -> Callable[[Callable[..., R]], Callable[P, R]]:
    """Gives a function `f(**given)` the options of a dataclass as its arguments, for editors and type checkers too.

    `given` holds the arguments that the caller gave, unchecked. One that is None counts as not given.
    """
    return lambda function: _with_signature(function, config)


def method_takes_options(
    config: Callable[P, Any],
) -> Callable[[Callable[Concatenate[S, ...], R]], Callable[Concatenate[S, P], R]]:
    """Does what `takes_options` does, for a method `f(self, **given)`."""
    return lambda method: _with_signature(method, config)


def documents_options(config: type[S]) -> type[S]:
    """Adds its options to the docstring of a dataclass that is public itself."""
    options = options_of(typing.cast(Any, config))
    config.__doc__ = _with_arguments(inspect.getdoc(config) or "", options.values())
    return config


def _with_signature(function: Callable[..., R], config: Any) -> Callable[..., R]:
    options = options_of(config)
    own = inspect.signature(function)
    leading = [parameter for parameter in own.parameters.values() if parameter.kind is not parameter.VAR_KEYWORD]
    signature = own.replace(parameters=[*leading, *map(_parameter, options.values())])

    @functools.wraps(function)
    def call(*arguments: Any, **keywords: Any) -> R:
        refuse_unknown(keywords, options, function.__qualname__.removesuffix(".__init__"))
        bound = signature.bind(*arguments, **keywords).arguments
        return function(**{name: value for name, value in bound.items() if value is not None or is_required(name)})

    def is_required(name: str) -> bool:
        return signature.parameters[name].default is inspect.Parameter.empty

    vars(call).update(__signature__=signature, config=config)  # the reference page reads `config`
    call.__doc__ = _with_arguments(inspect.getdoc(function) or "", options.values())
    return call


def _parameter(field: OptionField) -> inspect.Parameter:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD if field.is_positional else inspect.Parameter.KEYWORD_ONLY
    default = inspect.Parameter.empty if field.default is REQUIRED else field.default
    if field.option.derived_default:
        default = None
    return inspect.Parameter(field.name, kind, default=default, annotation=field.type)


def _with_arguments(docstring: str, fields: Collection[OptionField]) -> str:
    """Returns the docstring with an `Args:` section before its `Returns:`."""
    lines = ["Args:"]
    for field in fields:
        choices = f"One of {', '.join(field.option.choices)}. " if field.option.choices else ""
        entry = f"{field.name}: {choices}{field.description}"
        lines += textwrap.wrap(entry, 116, initial_indent=" " * 4, subsequent_indent=" " * 8, break_on_hyphens=False)
    summary, heading, rest = docstring.partition("\n\nReturns:")
    return f"{summary}\n\n" + "\n".join(lines) + heading + rest
