"""The record of which run an output folder holds: its identity, its inputs and its plan."""

from collections.abc import Sequence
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
from fim._outputs.folder import START_OVER, Folder, read_stored
from fim._packing.examples import ExampleBuilder

_RECORD = StoredFormat()


class RunRecord(NamedTuple):
    identity: dict[str, Any]
    sources: list[Source]
    units: list[Unit]


_StoredPiece = tuple[Count, Count, Count | None]  # its source's number, its start and its stop


class _Stored(msgspec.Struct):
    identity: dict[str, Any]
    sources: list[Source]
    units: list[Annotated[list[_StoredPiece], msgspec.Meta(min_length=1)]]


def run_identity(settings: Settings, builder: ExampleBuilder | None) -> dict[str, Any]:
    """Everything besides the inputs that decides the output."""
    identity = settings.to_json() | {
        "tokenizer_content": builder.vocabulary.digest[:16] if builder else None,
        "special_ids": dict(builder.special) if builder else None,
        "problems_content": None,  # format version 1 has it, whether or not its filter is on
        "grammars": settings.library_versions(),
        "algorithm": settings.transform.algorithm,
    }
    for each in filters_for(settings):
        identity |= each.identity()
    return identity


def write_record(folder: Folder, record: RunRecord) -> None:
    numbers = {source: number for number, source in enumerate(record.sources)}
    units = [[(numbers[piece.source], piece.start, piece.stop) for piece in unit] for unit in record.units]
    stored = _RECORD.stamp({"identity": record.identity, "sources": record.sources, "units": units})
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
    return RunRecord(stored.identity, sources, units)


def record_to_resume(folder: Folder, identity: dict[str, Any], sources: Sequence[Source]) -> RunRecord | None:
    """The folder's record, if it has one. A run with other settings or inputs is refused."""
    record = read_record(folder)
    if record is None:
        return None
    command = command_of(record.identity)
    if command != command_of(identity):
        raise FimError(f"{folder.path} holds a run of `fim {command}`. {START_OVER}")
    difference = first_difference(record.identity, identity)
    if difference:
        name, saved, now = difference
        label = flag_of(name) if name in COMMANDS[command].options else name.replace("_", " ")
        raise FimError(
            f"{folder.path} holds a run with {label} {setting_in_words(saved)}, and this one has "
            f"{setting_in_words(now)}. {START_OVER}"
        )
    change = describe_change(record.sources, sources)
    if change:
        raise FimError(f"The inputs changed since the run in {folder.path} began: {change}. {START_OVER}")
    return record
