"""`fim verify` and `fim inspect`, for a folder that `fim mix` wrote."""

import hashlib
import itertools
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fim._base.errors import FimError
from fim._base.parallel import Runner
from fim._core.presets import preset_from
from fim._core.transform import Transform
from fim._mixing.shuffle import Shuffle
from fim._mixing.sources import PackedFolder, open_folder
from fim._mixing.staging import Records, StagedRows, checked_batches, stage_rows
from fim._packing.examples import ExampleBuilder
from fim._pipeline.record import read_record
from fim._verify.round_trip import BadRow, RowParser
from fim._writers.card import blend_warnings
from fim._writers.folder import Folder
from fim._writers.formats import OUTPUT_FORMATS, PackedBatch
from fim._writers.records import Manifest, ShardEntry, StoredSettings
from fim._writers.shards import read_shard

_DIGEST_SIZE = 16  # bytes


def verify_mix(folder: Folder, manifest: Manifest, runner: Runner) -> dict[str, Any]:
    """Checks the shards, and that each row is the sources' row for its place. Returns what `verify` does."""
    shuffle = _shuffle_of(manifest)
    if [shard.rows for shard in manifest.shards] != list(map(shuffle.rows_in, range(shuffle.shards))):
        raise FimError(f"The shards in {folder.manifest_path} do not add up to its sources' rows. It was edited.")
    sources, reason = _sources_of(folder, manifest)
    with tempfile.TemporaryDirectory() as area:
        expected = None if reason else stage_rows(sources, shuffle, Path(area), _digests, runner)
        runner.run(
            "verify", partial(_check_shard, folder, manifest.settings, expected), dict(enumerate(manifest.shards))
        )
    not_checked = ["that the examples are whole, which `fim verify` checks in each source"]
    if reason:
        not_checked.append(f"that the rows are those of the sources, in the seed's order: {reason}")
    return {
        "ok": True,
        "shards": len(manifest.shards),
        "rows": manifest.stats.rows,
        "examples": manifest.stats.examples,
        "examples_checked": False,
        "inputs_compared": not reason,
        "reason": reason,
        "not_checked": [*not_checked, *blend_warnings(folder, manifest)],
    }


def first_rows(folder: Folder, manifest: Manifest, count: int) -> Iterator[dict[str, Any]]:
    """Yields the first rows, as `inspect_output` gives examples. A mix does not record where its middles lie."""
    if not count:
        return  # without loading the tokenizer
    settings = manifest.settings
    preset = preset_from(settings.preset_definition, "The mix's preset")
    tokenizer = folder.path if manifest.tokenizer_files else settings.tokenizer
    parser = RowParser(preset, ExampleBuilder(Transform(preset), tokenizer, add_sentinels=False))
    shuffle = _shuffle_of(manifest)
    file = manifest.shards[0].file
    rows = read_shard(OUTPUT_FORMATS[settings.to], folder.path / file, "input_ids")
    for position, row in enumerate(itertools.islice(rows, min(count, shuffle.rows_in(0)))):
        (number,) = shuffle.rows_at(0, np.array([position]))
        try:
            parts = [
                {"kind": "token", "text": getattr(preset, part, None) or part}
                if isinstance(part, str)
                else {"kind": "text", "text": part.decode(errors="replace")}
                for part in parser.parts(row.content)
            ]
        except BadRow as error:
            raise FimError(f"{folder.path / file}, row {position + 1}: {error}. Run `fim verify`.") from None
        source = manifest.sources[shuffle.source_of(number)]
        yield {"file": file, "row": position + 1, "source": source.path, "parts": parts}


def _shuffle_of(manifest: Manifest) -> Shuffle:
    return Shuffle(manifest.sources, len(manifest.shards), manifest.settings.seed)


def _sources_of(mix: Folder, manifest: Manifest) -> tuple[list[PackedFolder], str | None]:
    """Returns the sources, or why they are not at hand."""
    record = read_record(mix)
    paths = record.identity.get("paths", []) if record else []
    if len(paths) != len(manifest.sources):
        return [], "the folder's record of its sources, .fim/run.json, is gone"
    folders = []
    for source, path in zip(manifest.sources, paths, strict=True):
        try:
            folder = open_folder(Path(path))
        except FimError:
            return [], f"{path} is no longer there, or not whole"
        if (folder.digest, folder.rows) != (source.digest, source.available_rows):
            return [], f"{path} holds other rows now"
        folders.append(folder)
    return folders, None


def _digests(batch: PackedBatch) -> Records:
    digests = np.empty(len(batch.ids), f"V{_DIGEST_SIZE}")
    for index, ids in enumerate(batch.ids):
        digest = hashlib.sha256(ids)
        if batch.masks is not None:
            digest.update(batch.masks[index])
        digests[index] = digest.digest()[:_DIGEST_SIZE]
    return digests


def _check_shard(
    folder: Folder, settings: StoredSettings, expected: StagedRows | None, index: int, shard: ShardEntry
) -> None:
    done = 0
    for batch in checked_batches(folder.path, shard, settings):
        positions = np.arange(done, done + len(batch.ids))
        done += len(batch.ids)
        if expected is None:
            continue
        is_wrong = _digests(batch) != expected.read(expected.shuffle.rows_at(index, positions))
        if is_wrong.any():
            raise FimError(
                f"{folder.path / shard.file}, row {positions[is_wrong][0] + 1}: it differs from what the sources give. "
                "Delete the shard, and run the same command again to rewrite it."
            )
