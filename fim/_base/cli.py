"""Parsing and running, for both commands: flags in groups, and errors without tracebacks."""

import contextlib
import errno
import os
import signal
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer
import typer.core

from fim._base.errors import FimError
from fim._base.terminal import escape_control
from fim._base.validation import normalize_name
from fim._version import __version__

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_UNGROUPED = "Other options"


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"fim-toolkit {__version__}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def flag(group: str | None, metavar: str | None, help: str, *names: str) -> Any:
    """An option that `--help` lists under `group`. Without `names`, it is named after its parameter."""
    return typer.Option(*names, metavar=metavar, help=help, rich_help_panel=group)


class GroupedCommand(typer.core.TyperCommand):
    """Typer groups flags only in its boxed help, which reads brackets as markup and suits no pipe."""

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
        groups: dict[str, list[tuple[str, str]]] = defaultdict(list)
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
