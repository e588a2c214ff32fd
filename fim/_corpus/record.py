"""The record of which run an output folder holds: its identity, its inputs and its plan."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from fim._base.errors import FimError, brief
from fim._base.files import write_json
from fim._base.shapes import Count
from fim._base.stored import StoredFormat, first_difference, setting_in_words
from fim._corpus.commands import COMMANDS, command_of
from fim._corpus.options import flag_of
from fim._corpus.settings import Settings
from fim._inputs.filters import filters_for
from fim._inputs.formats import INPUT_FORMATS
from fim._inputs.sources import Piece, Source, Unit, describe_change
from fim._outputs.folder import SHARD_FOLDERS, START_OVER, Folder, read_stored
from fim._packing.examples import ExampleBuilder


class FirstRules(msgspec.Struct):
    """Which of its rules format version 1 cut and read by."""

    algorithm: int
    reading: int


def _to_version_2(record: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(record.get("identity"), dict):
        return record  # `read_record` refuses it
    identity = dict(record["identity"])
    first_rules = {name: identity.pop(name, 1) for name in ("algorithm", "reading")}
    return record | {"identity": identity, "has_first_defaults": True, "first_rules": first_rules}


_RECORD = StoredFormat([_to_version_2])


class RunRecord(NamedTuple):
    identity: dict[str, Any]
    sources: list[Source]
    units: list[Unit]
    has_first_defaults: bool = False  # it was begun at format version 1
    first_rules: FirstRules | None = None  # until a run has migrated its folder


_StoredPiece = tuple[Count, Count, Count | None]  # its source's number, its start and its stop


class _Stored(msgspec.Struct):
    identity: dict[str, Any]
    sources: list[Source]
    units: list[Annotated[list[_StoredPiece], msgspec.Meta(min_length=1)]]
    has_first_defaults: bool = False
    first_rules: FirstRules | None = None


def run_identity(settings: Settings, builder: ExampleBuilder | None) -> dict[str, Any]:
    """Everything besides the inputs that decides the output."""
    identity = settings.to_json() | {
        "tokenizer_content": builder.vocabulary.digest[:16] if builder else None,
        "special_ids": dict(builder.special) if builder else None,
        "problems_content": None,  # format version 1 has it, whether or not its filter is on
        "grammars": settings.library_versions(),
    }
    for each in filters_for(settings):
        identity |= each.identity()
    return identity


def write_record(folder: Folder, record: RunRecord) -> None:
    numbers = {source: number for number, source in enumerate(record.sources)}
    units = [[(numbers[piece.source], piece.start, piece.stop) for piece in unit] for unit in record.units]
    stored = _RECORD.stamp({"identity": record.identity, "sources": record.sources, "units": units})
    if record.has_first_defaults:
        stored["has_first_defaults"] = True
    write_json(folder.record_path, stored, indent=None)


def read_record(folder: Folder) -> RunRecord | None:
    if not folder.record_path.exists():
        return None
    path = folder.record_path
    unchecked = read_stored(path, _RECORD)
    try:
        stored = msgspec.convert(unchecked, _Stored)
        sources = stored.sources
        units = [[Piece(sources[number], start, stop) for number, start, stop in unit] for unit in stored.units]
    except (msgspec.ValidationError, UnicodeError, IndexError) as error:
        raise FimError(f"{path} is damaged ({error}). {START_OVER}") from None
    for source in sources:
        if source.kind not in INPUT_FORMATS:
            raise FimError(
                f"{path} has an input of the format {brief(source.kind)}, which this release lacks. "
                "Upgrade fim-toolkit."
            )
    return RunRecord(stored.identity, sources, units, stored.has_first_defaults, stored.first_rules)


def refuse_another_run(folder: Folder, begun: RunRecord, today: RunRecord) -> None:
    """Refuses to resume with other settings or inputs."""
    command = command_of(begun.identity)
    if command != command_of(today.identity):
        raise FimError(f"{folder.path} holds a run of `fim {command}`. {START_OVER}")
    difference = first_difference(begun.identity, today.identity)
    if difference:
        name, saved, now = difference
        label = flag_of(name) if name in COMMANDS[command].options else name.replace("_", " ")
        raise FimError(
            f"{folder.path} holds a run with {label} {setting_in_words(saved)}, and this one has "
            f"{setting_in_words(now)}. {START_OVER}"
        )
    change = describe_change(begun.sources, today.sources)
    if change:
        raise FimError(f"The inputs changed since the run in {folder.path} began: {change}. {START_OVER}")


def refuse_own_output(sources: Sequence[Source]) -> None:
    """Refuses the shards of a run that made examples, since a second transform would nest one in another."""
    places = {source.root or os.path.dirname(source.path) for source in sources}
    for place in map(Path, sorted(places)):
        folder = Folder(place.parent if place.name in SHARD_FOLDERS.values() else place)
        if _rate_of(folder):
            raise FimError(
                f"{folder.path} is the output of fim, and holds FIM examples already. Give the documents that it was "
                "made from, or the output of a run with --rate 0."
            )


def _rate_of(folder: Folder) -> float:
    """Returns 0 for any other folder. A copy of one may lack its record, and an unfinished one lacks its manifest."""
    record = read_record(folder)
    if record:
        return float(record.identity.get("rate", 0))
    try:
        return float(folder.manifest()["settings"]["rate"])
    except (FimError, OSError):
        return 0
