"""Going on with a folder that was begun at format version 1.

It keeps its recorded settings. Where a rule that it ran under has been corrected, its shards are made again.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fim._core.families import PRESETS
from fim._core.formatter import Formatter
from fim._corpus.options import NONE, checked_option
from fim._corpus.record import RunRecord, refuse_another_run
from fim._corpus.settings import Settings
from fim._inputs.sources import LeftOutPath, Source
from fim._outputs.folder import Folder
from fim._packing.examples import ExampleBuilder

_CHANGED_DEFAULTS = ("level", "overflow", "tokenizer", "add_sentinels", "max_tokens", "middle")
_ALL_FILTERS = ("lockfiles", "generated", "vendored", "minified", "secrets", "duplicates")  # that version 1 had
# The parts of an identity that follow from the release, and not from the user's options.
_OF_THE_RELEASE = ("special_ids", "problems_content", "secret_rules", "grammars")


def with_recorded_defaults(options: Mapping[str, Any], identity: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the options with which the command that began the run means today what it meant then."""
    recorded = {name: identity[name] for name in _CHANGED_DEFAULTS if identity.get(name)}
    options = {"preset": identity.get("preset_definition"), **recorded, **options}
    for name in ("filter", "decontaminate"):
        in_force = checked_option(name, identity.get(name) or ()).names
        given = checked_option(name, options.get(name, ()))
        wanted = _ALL_FILTERS if "all" in given.names else given.names
        if not given.clears_default and set(wanted) <= set(in_force):
            options[name] = [NONE, *in_force]
    return options


def refuse_other_work(folder: Folder, begun: RunRecord, today: RunRecord, left_out: Sequence[LeftOutPath]) -> None:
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


def keeps_its_shards(begun: RunRecord, today: RunRecord, settings: Settings, builder: ExampleBuilder | None) -> bool:
    """Returns whether today's rules would make the same shards."""
    assert begun.first_rules
    if (begun.identity, begun.sources) != (today.identity, today.sources):
        return False
    reads_source_files = any(source.kind == "source" for source in begun.sources)
    if settings.command == "pairs" or settings.filter or settings.holdout or reads_source_files:
        return False
    if "syntax" in settings.transform.span:  # the parser and the fields that tell a language have changed
        return False
    if builder:
        return begun.first_rules.reading > 1 or not builder.vocabulary.normal_forms
    return begun.first_rules.algorithm > 1 or not Formatter(settings.transform.preset).is_spaced


def _comparable(record: RunRecord, sources: list[Source], may_differ: list[str]) -> RunRecord:
    """A source file's repository may have changed, and so may the order of a tree's files."""
    identity = {name: value for name, value in record.identity.items() if name not in may_differ}
    return record._replace(identity=identity, sources=sorted(source._replace(root="") for source in sources))
