"""The record of which run an output folder holds: its identity, its inputs and its units.

A folder that was begun at format version 1 keeps its recorded settings. Where a rule that it ran under has been
corrected, its shards are made again.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec

from fim._base.errors import FimError, short_repr
from fim._base.files import write_json
from fim._base.options import options_of
from fim._base.stored import Count, StoredFormat, describe_setting, first_difference
from fim._core.families import PRESETS
from fim._core.input_options import NONE, check_problem_sets
from fim._core.presets import Formatter
from fim._filters import filters_for
from fim._filters.options import check_filters
from fim._packing.examples import ExampleBuilder
from fim._pipeline.config import RunConfig, config_class
from fim._readers.formats import INPUT_FORMATS
from fim._readers.sources import LeftOutPath, Source, SourceRange, Unit, describe_change
from fim._writers.folder import START_OVER, Folder, read_stored
from fim._writers.records import SHARD_FOLDERS

_CHANGED_DEFAULTS = ("level", "overflow", "tokenizer", "add_sentinels", "max_tokens", "middle", "holdout")
_ALL_FILTERS = ("lockfiles", "generated", "vendored", "minified", "secrets", "duplicates")  # that version 1 had
# The parts of an identity that follow from the release, and not from the user's options.
_OF_THE_RELEASE = ("special_ids", "problems_content", "secret_rules", "grammars")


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


def run_identity(config: RunConfig, builder: ExampleBuilder | None) -> dict[str, Any]:
    """Returns everything besides the inputs that decides the output."""
    identity = config.to_json() | {
        "tokenizer_content": builder.vocabulary.digest[:16] if builder else None,
        "special_ids": dict(builder.special) if builder else None,
        "problems_content": None,  # format version 1 has it, whether or not its filter is on
        "grammars": config.library_versions(),
    }
    for each in filters_for(config):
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
        units = [[SourceRange(sources[number], start, stop) for number, start, stop in unit] for unit in stored.units]
    except (msgspec.ValidationError, UnicodeError, IndexError) as error:
        raise FimError(f"{path} is damaged ({error}). {START_OVER}") from None
    for source in sources:
        if source.kind not in INPUT_FORMATS:
            raise FimError(
                f"{path} has an input of the format {short_repr(source.kind)}, which this release lacks. "
                "Upgrade fim-toolkit."
            )
    return RunRecord(stored.identity, sources, units, stored.has_first_defaults, stored.first_rules)


def resumed_record(
    folder: Folder,
    begun: RunRecord,
    today: RunRecord,
    left_out: Sequence[LeftOutPath],
    config: RunConfig,
    builder: ExampleBuilder | None,
) -> RunRecord:
    """Returns the record under which a begun run goes on. It has no units where its shards must be made again."""
    if begun.first_rules is None:
        refuse_another_run(folder, begun, today)
        return begun
    _refuse_other_work(folder, begun, today, left_out)
    units = begun.units if _keeps_its_shards(begun, today, config, builder) else []
    return today._replace(units=units, has_first_defaults=True)


def refuse_another_command(folder: Folder, begun: RunRecord, command: str) -> None:
    own = begun.identity.get("command", "transform")
    if own != command:
        raise FimError(f"{folder.path} holds a run of `fim {own}`. {START_OVER}")


def refuse_another_run(folder: Folder, begun: RunRecord, today: RunRecord) -> None:
    """Refuses to resume with other settings or inputs."""
    kind = config_class(today.identity)
    refuse_another_command(folder, begun, kind.command)
    difference = first_difference(begun.identity, today.identity)
    if difference:
        name, saved, now = difference
        label = options_of(kind)[name].flag if name in options_of(kind) else name.replace("_", " ")
        raise FimError(
            f"{folder.path} holds a run with {label} {describe_setting(saved)}, and this one has "
            f"{describe_setting(now)}. {START_OVER}"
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
    """Returns a run's rate, or 0 for any other folder. A copy may lack its record, an unfinished one its manifest."""
    record = read_record(folder)
    if record:
        return float(record.identity.get("rate", 0))
    try:
        return folder.manifest().settings.rate
    except (FimError, OSError):
        return 0


def with_recorded_defaults(options: Mapping[str, Any], identity: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options with which the command that began the run means today what it meant then."""
    recorded = {name: identity[name] for name in _CHANGED_DEFAULTS if identity.get(name)}
    options = {"preset": identity.get("preset_definition"), **recorded, **options}
    for name, check in [("filter", check_filters), ("decontaminate", check_problem_sets)]:
        in_force = check(f"--{name}", identity.get(name) or ())
        given = check(f"--{name}", options.get(name, ()))
        wanted = _ALL_FILTERS if "all" in given else given
        if NONE not in given and set(wanted) <= set(in_force):
            options[name] = [NONE, *in_force]
    return options


def _refuse_other_work(folder: Folder, begun: RunRecord, today: RunRecord, left_out: Sequence[LeftOutPath]) -> None:
    """Refuses other options or inputs than the run's own. What a corrected rule changes is no difference."""
    may_differ = list(_OF_THE_RELEASE)
    built_in = PRESETS.get(today.identity["preset"])
    if built_in and built_in.to_dict() == today.identity["preset_definition"]:
        may_differ.append("preset_definition")
    if begun.identity.get("command") == "pairs" and not begun.identity.get("tokenizer"):
        may_differ += ["tokenizer", "add_sentinels", "tokenizer_content"]
    unread = {each.path for each in left_out}
    still_read = [each for each in begun.sources if unread.isdisjoint([each.path, *map(str, Path(each.path).parents)])]
    recorded = {source.path for source in still_read}
    known = [source for source in today.sources if source.path in recorded or source.kind != "source"]
    refuse_another_run(folder, _comparable(begun, still_read, may_differ), _comparable(today, known, may_differ))


def _keeps_its_shards(begun: RunRecord, today: RunRecord, config: RunConfig, builder: ExampleBuilder | None) -> bool:
    """Returns whether today's rules would make the same shards."""
    assert begun.first_rules
    if (begun.identity, begun.sources) != (today.identity, today.sources):
        return False
    reads_source_files = any(source.kind == "source" for source in begun.sources)
    if config.command == "pairs" or config.filter or config.holdout or reads_source_files:
        return False
    if "syntax" in config.transform.span:  # the parser and the fields that tell a language have changed
        return False
    if builder:
        return begun.first_rules.reading > 1 or not builder.vocabulary.normal_forms
    return begun.first_rules.algorithm > 1 or not Formatter(config.transform.preset).is_spaced


def _comparable(record: RunRecord, sources: list[Source], may_differ: list[str]) -> RunRecord:
    """Returns the record without what may differ: those settings, a source file's repository, and the files' order."""
    identity = {name: value for name, value in record.identity.items() if name not in may_differ}
    return record._replace(identity=identity, sources=sorted(source._replace(root="") for source in sources))
