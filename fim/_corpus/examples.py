"""A finished run's first examples, decoded into labelled stretches."""

import codecs
import itertools
from collections.abc import Iterator
from typing import Any

from fim._core.layout import PIECES, SENTINELS
from fim._core.preset import Preset
from fim._corpus.folder import Folder
from fim._corpus.settings import Settings
from fim._corpus.shards import Content, read_shard
from fim._corpus.tokenizer_files import encoder_for
from fim._corpus.undo import Undo


def read_examples(folder: Folder, manifest: dict[str, Any], count: int) -> list[dict[str, Any]]:
    settings = Settings.from_json(manifest["settings"])
    preset = settings.transform.preset
    places = manifest["examples"][:count]
    undo = Undo(preset, encoder_for(settings, folder.path, str(manifest["shards"][0])) if places else None)
    examples = []
    for place in places:
        file = manifest["shards"][place["shard"]]["file"]
        rows = read_shard(folder.path / file, settings.column)
        for row in itertools.islice(rows, place["row"], place["row"] + 1):
            parts = [{"kind": kind, "text": text} for kind, text in _stretches(undo, preset, row, place) if text]
            examples.append({"file": file, "row": place["row"] + 1, "parts": parts})
    return examples


def _stretches(undo: Undo, preset: Preset, row: Content, place: dict[str, int]) -> Iterator[tuple[str, str]]:
    before = undo.parts(row[place["start"] : place["middle"]])
    after = undo.parts(row[place["middle"] : place["stop"]])
    layout = undo.layout_of([*before, *after]) or ()
    # What text is, after each number of sentinels. Where the middle follows the prefix, `place` parts them.
    labels = {
        sum(s in SENTINELS for s in layout[:i]): PIECES[slot] for i, slot in enumerate(layout[:-1]) if slot in PIECES
    }
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    passed = 0
    for index, part in enumerate([*before, *after]):
        if isinstance(part, str):
            passed += part in SENTINELS.values()
            yield "token", getattr(preset, part, None) or part
        else:
            kind = "middle" if index >= len(before) else labels.get(passed, "prefix" if passed else "path")
            yield kind, decoder.decode(part)
