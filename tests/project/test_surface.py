"""The public surface. surface.txt lists it, so that each addition is seen, and what was released stays in it.

To list it again: PYTHONPATH=tests python tests/project/test_surface.py
"""

import ast
import importlib
import inspect
import pkgutil
from pathlib import Path

import pytest
import typer
from support import ROOT, eval_cli, fim_cli

import fim
import infilling_eval
from fim._cli.main import app
from infilling_eval._cli.main import COMMANDS, app_for

LISTED = Path(__file__).with_name("surface.txt")
MODULES = ("fim", "fim.torch", "infilling_eval", "infilling_eval.compat", "infilling_eval.trainer")
# CHANGELOG.md has the upgrade step for each.
REMOVED = ["fim.Preset.earlier_definitions(self)"]
CHANGED_DEFAULTS = {
    "Transform(preset='openai'": "Transform(preset=None",
    "loss='all'": "loss=None",
    "stop=None, heal=False": "stop=None, heal=None",
    "reject_always_equal=False": "reject_always_equal=True",
}


def signature(function):
    found = inspect.signature(function)
    parameters = [parameter.replace(annotation=parameter.empty) for parameter in found.parameters.values()]
    return str(found.replace(parameters=parameters, return_annotation=found.empty))


def python_names():
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if value is fim.PRESETS:
                yield from (f"{path}[{preset!r}]" for preset in value)
                continue
            yield path if value is fim.FimError else path + signature(value)
            for member, item in sorted(vars(value).items()) if inspect.isclass(value) else ():
                if not member.startswith("_") or member in ("__call__", "__iter__", "__next__", "__getitem__"):
                    if inspect.isfunction(item):
                        yield f"{path}.{member}{signature(item)}"
                    elif isinstance(item, property):
                        yield f"{path}.{member}"


def flags():
    commands = {f"fim {name}": command for name, command in typer.main.get_command(app).commands.items()}
    for name in COMMANDS:
        commands[f"fim-eval {name}".removesuffix(" score")] = typer.main.get_command(app_for(name))
    for name, command in commands.items():
        for parameter in command.params:
            default = "" if parameter.default is None or parameter.default is False else f" = {parameter.default}"
            yield from (f"{name} {flag}{default}" for flag in parameter.opts if flag.startswith("-"))


def test_names_signatures_and_flags_are_as_listed():
    assert [*python_names(), *flags()] == LISTED.read_text().splitlines()


def arguments_of(line):
    """The name in a line of a surface, its positional arguments, and each argument's default as text."""
    name, _, rest = line.partition("(")
    arguments = ast.parse(f"def f({rest or ')'}: pass".replace("<factory>", "factory")).body[0].args
    positional = [argument.arg for argument in arguments.posonlyargs + arguments.args]
    defaults = [*[None] * (len(positional) - len(arguments.defaults)), *arguments.defaults, *arguments.kw_defaults]
    names = [*positional, *(argument.arg for argument in arguments.kwonlyargs)]
    return (
        name,
        positional,
        {each: default and ast.unparse(default) for each, default in zip(names, defaults, strict=True)},
    )


def test_what_was_released_is_kept_and_has_gained_only_optional_arguments():
    today = {name: rest for name, *rest in map(arguments_of, python_names())}
    today_s_flags = {line.partition(" = ")[0] for line in flags()}
    for released in (ROOT / "tests/release/surface.txt").read_text().splitlines():
        if released in REMOVED:
            continue
        if released.startswith(("fim ", "fim-eval ")):  # a flag's default is that of its keyword
            assert released.partition(" = ")[0] in today_s_flags
            continue
        for old, new in CHANGED_DEFAULTS.items():
            released = released.replace(old, new)
        name, positional, defaults = arguments_of(released)
        positional_today, defaults_today = today[name]
        assert positional_today[: len(positional)] == positional, released
        for argument in defaults.keys() | defaults_today.keys():
            if defaults.get(argument, "None") == "None":  # it is new, or None stood for a default that is now shown
                assert defaults_today[argument] is not None, (name, argument)
            else:
                assert defaults_today[argument] == defaults[argument], (name, argument)


def test_every_other_module_is_private():
    found = [f"{p.__name__}.{m.name}" for p in (fim, infilling_eval) for m in pkgutil.iter_modules(p.__path__)]
    assert [name for name in found if "._" not in name] == [
        "fim.torch",
        "infilling_eval.compat",
        "infilling_eval.trainer",
    ]


@pytest.mark.parametrize(
    ("cli", "commands"), [(fim_cli, ["transform", "pairs", "inspect", "verify", "presets"]), (eval_cli, COMMANDS[1:])]
)
def test_version_and_help_with_an_example(cli, commands):
    assert cli("--version").out == f"fim-toolkit {fim.__version__}\n"
    assert all("Example: fim" in cli(*words, "--help").out for words in [(), *zip(commands)])


if __name__ == "__main__":
    LISTED.write_text("".join(f"{line}\n" for line in [*python_names(), *flags()]))
