"""What the functions that write a folder share: from their arguments to their summary."""

import os
import time
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, brief
from fim._corpus.cautions import warnings_for
from fim._corpus.request import read_request
from fim._corpus.run import Outcome, Run
from fim._corpus.settings import Settings
from fim._outputs.folder import Folder
from fim._outputs.manifest import main_parts

PathLike = str | os.PathLike[str]


def carry_out(kind: type[Settings], arguments: Mapping[str, Any]) -> dict[str, Any]:
    started = time.perf_counter()
    keywords = {name: value for name, value in arguments.items() if name not in ("inputs", "config")}
    request = read_request(kind, keywords, arguments["config"])
    run = Run(_input_names(arguments["inputs"]), request)
    outcome = run.execute()
    return _summary(outcome, run.folder, request.output, time.perf_counter() - started)


def _input_names(inputs: object) -> list[str]:
    if isinstance(inputs, str | os.PathLike):
        return [os.fspath(inputs)]
    # Iterating a mapping or a data frame would give its keys, which could pass for paths.
    if not isinstance(inputs, Iterable) or isinstance(inputs, Mapping) or hasattr(inputs, "iloc"):
        inputs = [inputs]
    names = []
    for given in inputs:
        if not isinstance(given, str | os.PathLike):
            raise FimError(
                f"An input is {brief(given)}; give the path of a file or folder, a glob, a URL or a Hub dataset's "
                "name. For documents in memory, use fim.Transform or fim.Packer."
            )
        names.append(os.fspath(given))
    if not names:
        raise FimError("There are no inputs. Give at least one file or folder.")
    return sorted(names) if isinstance(inputs, Set) else names  # a set's own order differs from run to run


def _summary(outcome: Outcome, folder: Folder, output: Path, seconds: float) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "output": str(output),
        "complete": folder.manifest_path.exists(),
        "resumed": outcome.resumed,
        "units_run": outcome.units_run,
        "units_left": outcome.units_left,
        "seconds": round(seconds, 3),
        "warnings": list(outcome.notes),
    }
    if summary["complete"]:
        manifest = folder.manifest()
        summary["warnings"] += warnings_for(manifest, output)
        summary["shards"] = len(manifest["shards"])
        summary |= main_parts(manifest)
    return summary
