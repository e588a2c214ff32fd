"""Parsing and running, for both commands: flags in groups, and errors without tracebacks."""

import contextlib
import errno
import functools
import inspect
import os
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Annotated, Any

import typer
import typer.core

from fim._base.errors import FimError
from fim._base.options import REQUIRED, OptionField, options_of
from fim._base.terminal import escape_control
from fim._base.validation import normalize_name
from fim._version import __version__

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MAIN = "Main options"
_UNGROUPED = "Other options"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fim-toolkit {__version__}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def flag(group: str | None, metavar: str | None, help: str, *names: str) -> Any:
    """Returns a flag that `--help` lists under `group`. Without `names`, it is named after its parameter."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=group)


def with_flags(
    config: Any, main: Sequence[str] = (), groups: Sequence[str] = ()
) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command `f(..., **given)` a flag for each option of a dataclass.

    `--help` opens with the options in `main`, and then lists the `groups`, before any others.
    `given` holds only the flags that the user gave. A parameter of the command replaces the option of its name.
    """

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        parameters = inspect.signature(command).parameters
        own = {name: each for name, each in parameters.items() if each.kind is not each.VAR_KEYWORD}
        options = options_of(config)
        grouped = [name for group in groups for name, field in options.items() if field.option.group == group]
        names = [name for name in dict.fromkeys([*main, *grouped, *options]) if name not in own]
        flags = [_flag_for(options[name], name in main) for name in names if not options[name].option.python_only]

        @functools.wraps(command)
        def run(**values: Any) -> None:
            command(**{name: value for name, value in values.items() if name in own or value not in (None, [], ())})

        keywords = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in [*flags, *own.values()]]
        vars(run)["__signature__"] = inspect.Signature(keywords)
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in keywords}
        return run

    return decorate


def _flag_for(field: OptionField, is_main: bool) -> inspect.Parameter:
    """Returns the option as a parameter for typer. Its default is None, so that a config file can stand in."""
    option = field.option
    metavar = option.metavar or "|".join(option.choices) or None
    description = field.description + (" May be repeated." if option.repeatable else "")
    declaration = flag(_MAIN if is_main else option.group, metavar, description, *(option.flags or [field.flag]))
    default = inspect.Parameter.empty if field.default is REQUIRED else None
    annotation: Any = Annotated[_parsed_type(field) | None, declaration]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _parsed_type(field: OptionField) -> Any:
    """Returns the type that typer is to parse. Whatever is no plain switch or number reaches its check as text."""
    if field.option.repeatable:
        return list[str]
    for plain in (bool, int, float):
        if field.type in (plain, plain | None):
            return plain
    return str


class GroupedCommand(typer.core.TyperCommand):
    """A command whose plain help lists the flags in groups.

    Typer groups them only in its boxed help, which reads brackets as markup and suits no pipe.
    """

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuses what would be lost in silence: a second value for a flag that takes one, and an empty path."""
        values, _arguments, order = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, count in Counter[Any](order).items():
            if parameter.param_type_name != "option":
                continue
            name = parameter.opts[0]
            if count > 1 and not parameter.multiple and not parameter.is_flag:
                raise FimError(f"{name} is given {count} times, and takes one value. Give it once.")
            if parameter.metavar in ("FILE", "DIR") and values[parameter.name] in ("", [""]):
                raise FimError(f"{name} is empty, perhaps from a variable that is not set. Give a path.")
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [parameter for parameter in self.get_params(ctx) if parameter.param_type_name == "argument"]
        return ["[OPTIONS]", *(str(argument.metavar) for argument in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list, {"Arguments": []})
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx)
            if row is None:
                continue
            if parameter.param_type_name == "argument":
                _name_and_type, description = row
                groups["Arguments"].append((str(parameter.metavar), description))
            else:
                groups[getattr(parameter, "rich_help_panel", None) or _UNGROUPED].append(row)
        ungrouped = groups.pop(_UNGROUPED)
        has_groups = bool(groups.keys() - {"Arguments"})
        groups[_UNGROUPED if has_groups else "Options"] = ungrouped
        for title, rows in groups.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)


def new_app(**options: Any) -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={
            "token_normalize_func": normalize_name,
            "help_option_names": ["-h", "--help"],
            "max_content_width": 110,
        },
        **options,
    )


def run_app(app: typer.Typer, name: str, arguments: Sequence[str]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a scheduler's stop cleans up like Ctrl-C
    try:
        app(list(arguments), prog_name=name)
    except FimError as error:
        sys.exit(escape_control(f"Error: {error}"))
    except OSError as error:
        sys.exit(escape_control(f"Error: {_explain(error)}"))


def _explain(error: OSError) -> str:
    reason = os.strerror(error.errno) if error.errno else str(error)
    place = f" ({error.filename})" if error.filename else ""
    remedy = "Free some space" if error.errno in _NO_SPACE else "Check the path and its permissions"
    return f"{reason}{place}. {remedy}, then run the same command again; finished work is kept."


@contextlib.contextmanager
def resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Interrupted. Run the same command again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
