"""Modules that samples could not import, though the scorer's own Python can."""

import importlib.machinery
import importlib.util
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator

from infilling_eval._judges.verdict import Verdict

_NOT_FOUND = re.compile(r"ModuleNotFoundError: No module named '(?P<name>\w+)'")


class MissingModules:
    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()  # by module

    def add(self, verdict: Verdict) -> None:
        found = _NOT_FOUND.match(verdict.detail)
        if found:
            self._failures[found["name"]] += 1

    def warnings(self) -> Iterator[str]:
        """Looking for a top-level module runs none of its code."""
        folders = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
        for name, count in self._failures.most_common():
            if importlib.machinery.PathFinder.find_spec(name, folders):
                place = "which is on PYTHONPATH. PYTHONPATH is not used for samples"
            elif name not in sys.modules and _is_importable(name):
                place = "which is outside site-packages. Editable installs and the current folder are not used"
            else:
                continue
            yield (
                f"{count} of the samples could not import {name!r}, {place}. "
                f"Install it with {sys.executable} -m pip install, without -e, and score again."
            )


def _is_importable(name: str) -> bool:
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin is not None  # any folder of that name would be a package without one
