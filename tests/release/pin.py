"""Pins the `fim` that Python finds. RELEASE is a folder that holds a released commit:

    PYTHONPATH=RELEASE:tests python tests/release/pin.py outputs           # expected.json
    PYTHONPATH=RELEASE:tests python tests/release/pin.py stored COMMIT     # stored/COMMIT.tar.xz

Never run it to make a test pass. After a correction that is meant to change output, pin the outputs of the working
tree, and check that only the corrected cases moved. An archive of stored work is never made again.
"""

import json
import sys
import tempfile
from pathlib import Path

import golden
import stored
from pinned import HERE, digest


def pin_outputs():
    expected = {}
    for name, case in golden.cases().items():
        with tempfile.TemporaryDirectory() as scratch:
            expected[name] = digest(case(Path(scratch)))
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1] == "outputs":
        pin_outputs()
    else:
        stored.pack(sys.argv[2])
