"""`fim-eval benchmarks`."""

from collections.abc import Iterator
from typing import Any

import infilling_eval
from fim._base.cli import Json
from fim._base.terminal import one_cell, print_json, print_table
from infilling_eval._benchmarks.download import BUILT_IN, CACHE, DATA_FOLDER, DOWNLOAD
from infilling_eval._benchmarks.registry import OPTIONAL_PROGRAMS

_HEADINGS = ["Name", "Tasks", "Scored by", "Here", "Languages"]
_PLACES = {DATA_FOLDER: "in FIM_DATA_DIR", CACHE: "in the cache"}
_FILES_NAMED = 3


def benchmarks(as_json: Json = False) -> None:
    """List the benchmarks that can be named, and what each needs here. Nothing is downloaded.

    Example: fim-eval benchmarks --json
    """
    listing = infilling_eval.benchmarks()
    if as_json:
        print_json(listing)
        return
    print_table([_HEADINGS, *(_row(name, about) for name, about in listing.items())])
    print()
    print_table([[name, one_cell(note)] for name, about in listing.items() for note in _notes(about)])


def _row(name: str, about: dict[str, Any]) -> list[str]:
    scored_by = "tests" if about["scored_by"] == "tests" else f"text: {about['protocol']}"
    return [name, f"{about['tasks']:>5,}", scored_by, _state(about), ", ".join(about["languages"])]


def _state(about: dict[str, Any]) -> str:
    if about["faults"]:
        return "not ready: see below"
    if about["data"] == DOWNLOAD:
        return "needs a download"
    if not about["ready"]:
        return "needs a toolchain"
    if about["data"] == BUILT_IN:
        return "ready"
    return f"{'partly' if about['lacking'] else 'ready,'} {_PLACES[about['data']]}"


def _notes(about: dict[str, Any]) -> Iterator[str]:
    if about["place"]:
        yield f"{'Downloads' if about['data'] == DOWNLOAD else 'Reads'} {about['place']}"
    lacking = about["lacking"]
    if lacking:
        others = f" and {len(lacking) - _FILES_NAMED} more" if len(lacking) > _FILES_NAMED else ""
        yield f"Lacks {', '.join(lacking[:_FILES_NAMED])}{others}"
    if about["toolchains"]:
        yield f"Runs {', '.join(_program(name, path) for name, path in about['toolchains'].items())}"
    yield from about["faults"]


def _program(name: str, path: str | None) -> str:
    if path:
        return name
    return f"{name} (not on PATH{'; only C# tasks need it' if name in OPTIONAL_PROGRAMS else ''})"
