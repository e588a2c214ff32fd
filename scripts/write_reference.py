"""Write docs/api.md and docs/commands.md from the code's docstrings and from `--help`.

Run it after changing a public name, its docstring or a flag. No block on these pages is fenced as `python`, `sh` or
`toml`, since the tests run those.
"""

import ast
import importlib
import inspect
import re
import textwrap
import typing
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, NamedTuple

import typer

from fim._base.options import options_of
from fim._cli.main import app
from infilling_eval._cli.main import COMMANDS, app_for

DOCS = Path(__file__).resolve().parent.parent / "docs"
COMMAND = "python scripts/write_reference.py"
MODULES = ("fim", "fim.torch", "infilling_eval", "infilling_eval.compat", "infilling_eval.trainer")

_WIDTH = 110
_SPECIAL_METHODS = ("__call__", "__getitem__", "__iter__")
_SECTIONS = ("Args:", "Attributes:", "Returns:", "Yields:", "Raises:")
_NOTICE = f"<!-- Do not edit. `{COMMAND}` writes this page from the code. -->"
_API_OPENING = """\
# Python reference

[Concepts](concepts.md) defines the terms. Only the names here are public. Types are spelled as in the
source; where one is an alias, such as `Key`, the text beside it says what it takes."""
_COMMANDS_OPENING = """\
# Command reference

This is each command's `--help`. [Concepts](concepts.md) defines the terms. `python -m fim` is the same as
`fim`, and `python -m infilling_eval` is the same as `fim-eval`."""


@dataclass
class Docstring:
    """A docstring in Google's style, in its parts."""

    prose: list[str] = field(default_factory=list)
    arguments: dict[str, str] = field(default_factory=dict)  # or a record's attributes
    returns: str = ""
    raises: dict[str, str] = field(default_factory=dict)
    examples: list[str] = field(default_factory=list)


class Entry(NamedTuple):
    """A public name, or a public member of a class."""

    name: str
    value: Any
    is_member: bool = False


def read_docstring(value: object) -> Docstring:
    docstring = Docstring()
    text = inspect.cleandoc(value.__doc__ or "")
    if inspect.isclass(value) and hasattr(value.__init__, "config"):
        text += value.__init__.__doc__ or ""
    for paragraph in re.split(r"\n\n+(?=\S)", text):
        title, _, indented = paragraph.partition("\n")
        body = textwrap.dedent(indented)
        if title.startswith(">>>"):
            docstring.examples.append(paragraph)
        elif title not in _SECTIONS:
            docstring.prose.append(paragraph)
        elif title in ("Args:", "Attributes:"):
            docstring.arguments |= _named_items(body)
        elif title == "Raises:":
            docstring.raises |= _named_items(body)
        else:
            docstring.returns = " ".join(body.split())
    return docstring


def _named_items(section: str) -> dict[str, str]:
    """Each item is `name: meaning`, and may go on in indented lines."""
    items = {}
    for item in re.split(r"\n(?=\S)", section):
        name, _, meaning = item.partition(":")
        items[name.lstrip("*")] = " ".join(meaning.split())
    return items


def entries(module_name: str) -> Iterator[Entry]:
    module = importlib.import_module(module_name)
    for name in sorted(module.__all__):
        value = getattr(module, name)
        yield Entry(f"{module_name}.{name}", value)
        if inspect.isclass(value):
            yield from _members(name, value)


def _members(class_name: str, owner: type) -> Iterator[Entry]:
    for name, member in vars(owner).items():
        if not inspect.isfunction(member) and not isinstance(member, property):
            continue
        if not name.startswith("_") or (name in _SPECIAL_METHODS and member.__doc__):
            yield Entry(f"{class_name}.{name}", member, is_member=True)


def takes_arguments(value: object) -> bool:
    """Whether it has a signature of its own, which an exception, a property and a table do not."""
    if inspect.isclass(value):
        return not issubclass(value, BaseException)
    return inspect.isfunction(value)


def parameters(value: Any) -> list[inspect.Parameter]:
    return [parameter for parameter in inspect.signature(value).parameters.values() if parameter.name != "self"]


def _types(value: Any) -> dict[str, str]:
    """By parameter, and under "return". They come from the source, since their reprs vary with Python and NumPy."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(value))).body[0]
    if hasattr(value, "config"):  # its arguments are the options of this dataclass
        assert isinstance(definition, ast.FunctionDef)
        assert definition.returns
        types = {name: _spelled(field.type) for name, field in options_of(value.config).items()}
        return types | {"return": ast.unparse(definition.returns)}
    if isinstance(definition, ast.ClassDef):
        if any(isinstance(node, ast.FunctionDef) and node.name == "__init__" for node in definition.body):
            return _types(value.__init__) | {"return": ""}
        fields = [node for node in definition.body if isinstance(node, ast.AnnAssign)]
        types = {ast.unparse(node.target): ast.unparse(node.annotation) for node in fields}
        options = options_of(value) if hasattr(value, "__dataclass_fields__") else {}
        return types | {name: _spelled(field.type) for name, field in options.items()}
    assert isinstance(definition, ast.FunctionDef)
    arguments = [node for node in ast.walk(definition.args) if isinstance(node, ast.arg)]
    annotations = {node.arg: node.annotation for node in arguments} | {"return": definition.returns}
    return {name: ast.unparse(annotation) for name, annotation in annotations.items() if annotation}


def _spelled(annotation: Any) -> str:
    """Returns a type without its modules, and alike in every Python."""
    if typing.get_origin(annotation) in (typing.Union, UnionType):
        return " | ".join(map(_spelled, typing.get_args(annotation)))
    if annotation is NoneType:
        return "None"
    if annotation is Ellipsis:
        return "..."
    arguments = ", ".join(map(_spelled, typing.get_args(annotation)))
    return f"{annotation.__name__}[{arguments}]" if arguments else str(annotation.__name__)


def _signature(entry: Entry) -> str:
    types = _types(entry.value)
    words: list[str] = []
    for parameter in parameters(entry.value):
        if parameter.kind is parameter.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        bare = parameter.replace(annotation=parameter.empty, default=parameter.empty)
        default = "" if parameter.default is parameter.empty else f" = {parameter.default!r}"
        words.append(f"{bare}: {types[parameter.name]}{default}")
    name = entry.name.rpartition(".")[2]
    returns = f" -> {types['return']}" if types.get("return") else ""
    one_line = f"{name}({', '.join(words)}){returns}"
    if len(one_line) <= _WIDTH:
        return one_line
    return "\n".join([f"{name}(", *(f"    {word}," for word in words), f"){returns}"])


def _describe(entry: Entry) -> Iterator[str]:
    """The paragraphs about one entry."""
    yield f"{'####' if entry.is_member else '###'} `{entry.name}`"
    if isinstance(entry.value, Mapping):
        yield _wrapped("A read-only mapping with the keys " + ", ".join(f"`{key}`" for key in entry.value) + ".")
        return
    if takes_arguments(entry.value):
        yield _fenced("text", _signature(entry))
    elif isinstance(entry.value, property):
        yield f"A property, of type `{_types(entry.value.fget)['return']}`."
    elif inspect.isclass(entry.value):
        yield f"A subclass of `{entry.value.__bases__[0].__name__}`."
    docstring = read_docstring(entry.value)
    yield from docstring.prose
    if docstring.arguments:
        yield "\n".join(_wrapped(f"- `{name}`: {meaning}", "  ") for name, meaning in docstring.arguments.items())
    if docstring.returns:
        yield _wrapped(f"**Returns:** {docstring.returns}")
    for error, cause in docstring.raises.items():
        yield _wrapped(f"**Raises `{error}`:** {cause}")
    for example in docstring.examples:
        yield _fenced("pycon", example)


def api_page() -> str:
    contents = []
    sections = []
    for module_name in MODULES:
        found = list(entries(module_name))
        links = [_link(entry.name.rpartition(".")[2], entry.name) for entry in found if not entry.is_member]
        contents.append(f"| {_link(module_name, module_name)} | {', '.join(links)} |")
        sections += [f"## `{module_name}`", *read_docstring(importlib.import_module(module_name)).prose]
        for entry in found:
            sections += _describe(entry)
    table = "\n".join(["| Module | Names |", "|---|---|", *contents])
    return _page(_API_OPENING, table, *sections)


def commands_page() -> str:
    group: Any = typer.main.get_command(app)
    commands = {"fim": group}
    commands |= {f"fim {name}": command for name, command in group.commands.items()}
    commands |= {f"fim-eval {name}": typer.main.get_command(app_for(name)) for name in COMMANDS}
    sections = []
    for name, command in commands.items():
        # With a width of its own, the help does not depend on the terminal.
        settings = group.context_settings | {"info_name": name, "terminal_width": _WIDTH}
        lines = command.get_help(command.context_class(command, **settings)).splitlines()
        sections += [f"## `{name}`", _fenced("text", "\n".join(line.rstrip() for line in lines))]
    return _page(_COMMANDS_OPENING, "\n".join(f"- {_link(name, name)}" for name in commands), *sections)


PAGES = {"api.md": api_page, "commands.md": commands_page}


def _page(*paragraphs: str) -> str:
    return "\n\n".join([_NOTICE, *paragraphs]) + "\n"


def _link(text: str, heading: str) -> str:
    anchor = heading.lower().replace(".", "").replace(" ", "-")
    return f"[`{text}`](#{anchor})"


def _fenced(language: str, code: str) -> str:
    return f"```{language}\n{code}\n```"


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


def main() -> None:
    for name, make in PAGES.items():
        (DOCS / name).write_text(make(), encoding="utf-8", newline="\n")
        print(f"Wrote docs/{name}")


if __name__ == "__main__":
    main()
