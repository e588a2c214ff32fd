"""The `fim-eval` command. Scoring is what it does when no other command is named."""

import importlib
import sys

from fim._cli.app import new_app, run_app

COMMANDS = ("score", "build", "generate", "report")


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    named = arguments[0].lower() in COMMANDS[1:]
    command = arguments.pop(0).lower() if named else COMMANDS[0]
    app = new_app()
    app.command()(getattr(importlib.import_module(f"infilling_eval._cli.{command}"), command))
    run_app(app, f"fim-eval {command}" if named else "fim-eval", arguments)
