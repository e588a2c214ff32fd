"""Writes expected.json and unfinished/ from the `fim` that Python finds. It was run on commit 311ee59:

    PYTHONPATH=RELEASE:tests python tests/release/pin.py

Never run it to make a test pass. A later release gets its own fixtures, beside these.
"""

import json
import tempfile
from pathlib import Path

import golden
import unfinished
from pinned import HERE, digest


def main():
    expected = {"golden": {}}
    for name, case in golden.cases().items():
        with tempfile.TemporaryDirectory() as scratch:
            expected["golden"][name] = digest(case(Path(scratch)))
    unfinished.STORED.mkdir()
    unfinished.begin(unfinished.STORED)
    with tempfile.TemporaryDirectory() as scratch:
        expected["finished"] = unfinished.finish(Path(scratch))
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
