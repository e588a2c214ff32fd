"""The `fim` command."""

import sys

from fim._base.cli import GroupedCommand, Version, new_app, run_app
from fim._cli.inspect import inspect, presets, verify
from fim._cli.transform import mix, pairs, transform
from fim._cli.tune import tune

app = new_app(no_args_is_help=True)
for command in (transform, mix, pairs, tune, inspect, verify, presets):
    first_line = str(command.__doc__).partition("\n")[0]  # as short help, it is wrapped rather than cut off
    app.command(cls=GroupedCommand, short_help=first_line)(command)


@app.callback()
def root(version: Version = False) -> None:
    """Make fill-in-the-middle training data.

    Example: fim transform corpus.jsonl -o out --level context
    """


def main() -> None:
    run_app(app, "fim", sys.argv[1:])
