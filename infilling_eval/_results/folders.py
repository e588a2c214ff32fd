"""Finding results in the folders of `fim-eval run`, and the settings that their samples were made with."""

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._results.names import Named, stem_of, step_in

_RESULTS = "results.jsonl"
_SAMPLES = "samples.jsonl"


class ResultsFile(NamedTuple):
    path: Path
    folder: Path | None = None  # the DIR of DIR/NAME/results.jsonl, where that is what was given

    def named(self, benchmark: Benchmark) -> Named:
        """After the DIR that `fim-eval run` wrote it to, or else after the file, or its folder if that says more."""
        path = Path(os.path.abspath(self.path))
        if self.folder or _is_from_run(path, benchmark):
            return Named(path.parent.parent.name or stem_of(path), path.parent.parent)
        stem = stem_of(path)
        if stem == "results" or (stem == "samples" and step_in([path.parent.name]) is not None):
            folder = path.parent.parent if path.parent.name == benchmark.name else path.parent
            return Named(folder.name or stem, path)
        return Named(stem, path)


def results_in(path: Path) -> list[ResultsFile]:
    """`path` is a results file, a DIR, or one benchmark's folder in it."""
    if not path.is_dir():
        return [ResultsFile(path)]
    found = [ResultsFile(file, path) for file in sorted(path.glob(f"*/{_RESULTS}"))]
    if (path / _RESULTS).is_file():
        found.insert(0, ResultsFile(path / _RESULTS))
    if not found:
        raise FimError(
            f"{path} is a folder with no {_RESULTS} in it or one level down. "
            "Give a results file, or a folder that `fim-eval run` wrote."
        )
    return found


def generation_of(results: Path) -> dict[str, Any]:
    """Empty where no readable settings lie beside the results."""
    name = results.name.removesuffix(".gz")
    samples = _SAMPLES if name == _RESULTS else name.removesuffix("_results.jsonl")
    try:
        stored = json.loads(results.with_name(samples.removesuffix(".jsonl") + ".settings.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return {}
    return stored if isinstance(stored, dict) and "format_version" in stored else {}


def _is_from_run(path: Path, benchmark: Benchmark) -> bool:
    names = [benchmark.name, Path((benchmark.file or "").removesuffix(".gz")).stem]
    return path.name == _RESULTS and path.parent.name in names and path.with_name(_SAMPLES).exists()
