"""`fim inspect`, as a function."""

import codecs
import itertools
import os
import uuid
from collections.abc import Iterator
from typing import Any

from msgspec import structs

from fim._base.validation import check_int, check_path
from fim._core.presets import SENTINELS, Preset
from fim._packing.makers import Content
from fim._pipeline.config import config_from_json
from fim._pipeline.worker import Worker
from fim._verify.mixed import first_rows
from fim._verify.round_trip import RowParser, sentinels_before
from fim._writers.folder import Folder
from fim._writers.records import ExampleInRun, Manifest
from fim._writers.shards import EXAMPLES_KEPT, read_shard


def inspect_output(folder: str | os.PathLike[str], *, examples: int = 2) -> dict[str, Any]:
    """An output folder's settings, its statistics and its first examples.

    Args:
        folder: A folder that `fim transform`, `fim mix` or `fim pairs` wrote.
        examples: How many examples to decode, up to 20.

    Returns:
        What `fim inspect --json` prints: the manifest's parts that a run's summary has, and `examples`.
        Each example has its `file`, its `row` and its `parts`, each of those a `kind` and a `text`.
        For a mix they are its first rows, whole, each with its `source`.
    """
    output = Folder(check_path("folder", folder))
    manifest = output.manifest()
    count = min(check_int("--examples", examples, 0), EXAMPLES_KEPT)
    if manifest.sources:
        return manifest.summary_json() | {"examples": list(first_rows(output, manifest, count))}
    return manifest.summary_json() | {"examples": list(_read_examples(output, manifest, manifest.examples[:count]))}


def _read_examples(folder: Folder, manifest: Manifest, places: list[ExampleInRun]) -> Iterator[dict[str, Any]]:
    if not places:
        return  # without loading the tokenizer
    config = config_from_json(manifest.all_settings)
    preset = config.transform.preset
    builder = None if manifest.settings.makes_pairs else Worker(folder, config, uuid.uuid4().hex).builder()
    parser = RowParser(preset, builder)
    for place in places:
        file = manifest.shards[place.shard].file
        rows = read_shard(config.output_format, folder.path / file, config.column)
        row = next(itertools.islice(rows, place.row, None), None)
        if row is None:
            continue
        content = row.content
        if manifest.settings.makes_pairs:  # its place is that of the prompt
            content = f"{content}{row.kept.get('completion')}"
            place = structs.replace(place, stop=len(content))
        parts = [{"kind": kind, "text": text} for kind, text in _labelled(parser, preset, content, place) if text]
        yield {"file": file, "row": place.row + 1, "parts": parts}


def _labelled(parser: RowParser, preset: Preset, row: Content, place: ExampleInRun) -> Iterator[tuple[str, str]]:
    """Yields each part's kind and text. Only `place` tells where a middle starts that follows its prefix."""
    before_middle = parser.parts(row[place.start : place.middle])
    parts = [*before_middle, *parser.parts(row[place.middle : place.stop])]
    layout = parser.layout_of(parts)
    # What text is, after each number of sentinels. After any other number, it is an SPM example's prefix.
    kinds = {0: "path"}
    if layout:
        kinds[sentinels_before(layout, "P")] = "prefix"
        kinds[sentinels_before(layout, "S")] = "suffix"
    decoder = codecs.getincrementaldecoder("utf-8")("replace")  # the middle's start may lie inside a character
    sentinels_passed = 0
    for index, part in enumerate(parts):
        if isinstance(part, str):
            if part in SENTINELS.values():
                sentinels_passed += 1
            yield "token", getattr(preset, part, None) or part
        elif index >= len(before_middle):
            yield "middle", decoder.decode(part)
        else:
            yield kinds.get(sentinels_passed, "prefix"), decoder.decode(part)
