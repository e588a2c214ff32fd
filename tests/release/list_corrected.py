"""Writes corrected.json: today's digest of each golden case that no longer gives the release's output.

Run it only for a correction that is meant to change output, and read the difference:

    PYTHONPATH=tests python tests/release/list_corrected.py
"""

import json
import tempfile
from pathlib import Path

import golden
from pinned import HERE, digest


def main():
    released = json.loads((HERE / "expected.json").read_text())["golden"]
    corrected = {}
    for name, case in golden.cases().items():
        with tempfile.TemporaryDirectory() as scratch:
            today = digest(case(Path(scratch)))
        if today != released[name]:
            corrected[name] = today
    (HERE / "corrected.json").write_text(json.dumps(corrected, indent=1) + "\n")


if __name__ == "__main__":
    main()
