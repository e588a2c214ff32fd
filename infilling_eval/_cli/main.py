"""The `fim-eval` command. Scoring is what it does when no other command is named."""

import importlib
import sys

import typer

from fim._base.cli import GroupedCommand, new_app, run_app

COMMANDS = ("score", "build", "generate", "run", "loss", "report", "benchmarks")


def app_for(name: str) -> typer.Typer:
    """Returns the app of one command: the function of that name in the module of that name. No other is loaded."""
    module = importlib.import_module(f"infilling_eval._cli.{name}")
    app = new_app()
    app.command(cls=GroupedCommand)(getattr(module, name))
    return app


def main() -> None:
    first, *rest = sys.argv[1:] or ["--help"]
    command = first.lower()
    if command in COMMANDS:
        run_app(app_for(command), f"fim-eval {command}", rest)
    else:
        run_app(app_for("score"), "fim-eval", [first, *rest])
