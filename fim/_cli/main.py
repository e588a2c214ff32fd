"""The `fim` command."""

import sys

from fim._base.cli import GroupedCommand, Version, new_app, run_app
from fim._base.parallel import tune_process
from fim._cli.inspect import inspect, presets, verify
from fim._cli.runs import pairs, transform

app = new_app(no_args_is_help=True)
for command in (transform, pairs, inspect, verify, presets):
    app.command(cls=GroupedCommand)(command)


@app.callback()
def root(version: Version = False) -> None:
    """Make fill-in-the-middle training data.

    Example: fim transform corpus.jsonl -o out --level context
    """


def main() -> None:
    tune_process()
    run_app(app, "fim", sys.argv[1:])
