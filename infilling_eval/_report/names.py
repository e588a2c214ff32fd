"""Short names for runs and benchmarks, and a checkpoint's step."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

_ENDING = re.compile(r"(\.jsonl)?(_results)?\.jsonl(\.gz)?$")
_STEP = re.compile(r"(?<![a-z])(?:checkpoint|ckpt|step|iter)[-_=]?([0-9]{1,12})(k?)(?![a-z0-9]|\.[0-9])", re.IGNORECASE)


class Named(NamedTuple):
    name: str  # unless another has it too
    path: Path


def stem_of(path: Path) -> str:
    return _ENDING.sub("", path.name) or path.name


def distinct_names(items: Sequence[Named]) -> list[str]:
    """Returns each item's name. Where several paths have one, each gets the shortest part that tells it apart."""
    places = [Path(os.path.abspath(item.path)) for item in items]
    names = [item.name for item in items]
    for name in dict.fromkeys(names):
        members = [index for index, item in enumerate(items) if item.name == name]
        rivals = list(dict.fromkeys(places[index] for index in members))
        if len(rivals) > 1:
            parts = dict(zip(rivals, _shortest_parts(rivals, taken=set(names) - {name}), strict=True))
            for index in members:
                names[index] = parts[places[index]]
    return names


def numbered(names: Iterable[str]) -> list[str]:
    """Numbers the names that repeat, for what no path tells apart, such as a file that is given twice."""
    seen: Counter[str] = Counter()
    unique = []
    for name in names:
        seen[name] += 1
        unique.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return unique


def step_in(texts: Iterable[object]) -> int | None:
    """Returns a checkpoint's step: the last one in the first text that has any."""
    for text in texts:
        found = _STEP.findall(str(text))
        if found:
            digits, thousands = found[-1]
            return int(digits) * (1000 if thousands else 1)
    return None


def _shortest_parts(paths: list[Path], taken: set[str]) -> list[str]:
    """Returns the shortest span of each path, counted alike from its end, that tells them apart."""
    depth = max(len(path.parts) for path in paths)
    for length in range(1, depth):
        for skipped in range(depth - length):
            spans = [path.parts[::-1][skipped : skipped + length][::-1] for path in paths]
            names = [str(Path(*span)) for span in spans]
            if all(spans) and len(set(names) - taken) == len(paths):
                return names
    return [str(path) for path in paths]
