"""`fim mix`, as a function: from folders of packed rows to one shuffled folder."""

import math
import shutil
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from fim._base.errors import FimError
from fim._base.files import atomic_write, write_json
from fim._base.options import check_options, takes_options
from fim._base.parallel import Runner, worker_count
from fim._core.documents import TRAIN
from fim._mixing.options import MixConfig, weighted_folders
from fim._mixing.shuffle import Shuffle
from fim._mixing.sources import PackedFolder, apportion, open_folders
from fim._mixing.staging import Records, StagedRows, stage_rows
from fim._packing.makers import OutputRow
from fim._pipeline.record import RunRecord, read_record, refuse_another_command, write_record
from fim._readers.finding import unit_size
from fim._version import __version__
from fim._writers.card import write_blend, write_card, write_unfinished_card
from fim._writers.folder import MANIFEST, START_OVER, TOKENIZER_FILES, Folder, Outline
from fim._writers.formats import OUTPUT_FORMATS, Columns, OutputFormat, PackedBatch
from fim._writers.manifest import saved_checksums
from fim._writers.records import Manifest, MixedSource, Receipt, ShardEntry
from fim._writers.shards import write_shard

_COMMAND = "mix"
_ID_SIZE = 4  # bytes, as --shard-size counts them
_MOST_SHARDS = 1_000_000
_TOKENS_AT_ONCE = 2**23  # that a worker gathers


@takes_options(MixConfig)
def mix(**given: Any) -> dict[str, Any]:
    """Mix folders of packed rows by their share of tokens, and shuffle the rows. Calling it again resumes.

    Returns:
        What `fim mix --json` prints: `output`, `complete`, `resumed`, `units_run`, `seconds`, `warnings`, the number
        of `shards`, and the manifest's `settings`, `special_ids`, `stats` and `sources`. Each source has its `path`,
        `weight`, `share`, `rows`, `tokens`, `available_rows` and `epochs`.

    Raises:
        FimError: A setting is wrong, or the folders differ in tokenizer, special ids, row length or loss mask.
            Finished shards are kept.
    """
    started = time.perf_counter()
    config = MixConfig(**check_options(MixConfig, given))
    weighted = weighted_folders(config.inputs)
    sources = open_folders([each.path for each in weighted])
    shares = apportion(sources, weighted, int(config.tokens) if config.tokens else None)
    shuffle = Shuffle(shares, _shard_count(shares, config), config.seed)
    manifest = _empty_manifest(sources, shuffle, config)
    folder = Folder(Path(config.output).absolute())
    _refuse_other_files(folder, sources, manifest)

    folder.state.mkdir(parents=True, exist_ok=True)
    units_run = 0
    try:
        with FileLock(folder.state / "mixing", timeout=0):
            resumed = _claim(folder, manifest, sources, shuffle)
            _copy_tokenizer(sources[0], folder)
            if not folder.is_complete():
                runner = Runner(worker_count(config.workers), config.scheduler)
                units_run = _write_folder(folder, manifest, sources, shuffle, runner)
            manifest = folder.manifest()
            notes = write_blend(folder, manifest)
    except Timeout:
        raise FimError(f"Another run is writing {folder.path}. Wait for it, or choose another -o.") from None
    return {
        "output": str(config.output),
        "complete": True,
        "resumed": resumed,
        "units_run": units_run,
        "seconds": round(time.perf_counter() - started, 3),
        "warnings": notes,
        "shards": len(manifest.shards),
        **manifest.summary_json(),
    }


def _shard_count(shares: Sequence[MixedSource], config: MixConfig) -> int:
    size = sum(source.tokens for source in shares) * _ID_SIZE
    count = min(math.ceil(size / int(config.shard_size or unit_size(size))), sum(source.rows for source in shares))
    if count > _MOST_SHARDS:
        raise FimError(
            f"The mix would have {count:,} shards, and the limit is {_MOST_SHARDS:,}. Give fewer --tokens, or a larger "
            "--shard-size."
        )
    return count


def _empty_manifest(sources: Sequence[PackedFolder], shuffle: Shuffle, config: MixConfig) -> Manifest:
    """Returns the manifest, all but its files."""
    first = sources[0].manifest
    formats = {source.manifest.settings.to for source in sources}
    to = config.to or (formats.pop() if len(formats) == 1 else "parquet")
    if first.settings.loss_mask and OUTPUT_FORMATS[to].ids_only:
        raise FimError(f"--to {to} holds token ids alone, so it has no place for the loss masks. Use parquet or jsonl.")
    levels = {source.manifest.settings.level for source in sources}
    in_common = ("preset", "preset_definition", "tokenizer", "context_length", "loss_mask")
    settings = {
        "command": _COMMAND,
        **{name: getattr(first.settings, name) for name in in_common},
        "rate": min(sum(source.share * source.rate for source in shuffle.sources), 1),
        "level": "document" if "document" in levels else "context",
        "repo_field": None,
        "to": to,
        "seed": config.seed,
    }
    return Manifest(
        fim_version=__version__,
        all_settings=settings,
        grammars={},
        special_ids=first.special_ids,
        vocab_size=first.vocab_size,
        all_stats={"rows": shuffle.rows, "tokens": sum(source.tokens for source in shuffle.sources), "examples": 0},
        sources=list(shuffle.sources),
        shards=[],
        examples=[],
        tokenizer_files={},
    )


def _refuse_other_files(folder: Folder, sources: Sequence[PackedFolder], manifest: Manifest) -> None:
    for source in sources:
        if folder.path.resolve().is_relative_to(source.path.resolve()):
            raise FimError(f"The output {folder.path} is, or lies in, the source {source.path}. Choose another -o.")
    blend = OUTPUT_FORMATS[manifest.settings.to].blend
    names = ["README.md", "manifest.json", *TOKENIZER_FILES, *([blend.name] if blend else [])]
    folder.refuse_foreign_files(Outline((TRAIN,), names))


def _claim(folder: Folder, manifest: Manifest, sources: Sequence[PackedFolder], shuffle: Shuffle) -> bool:
    """Takes the folder, and returns whether this same mix had begun in it. The sources may have moved since."""
    identity = {
        "command": _COMMAND,
        "rate": manifest.settings.rate,
        "folders": [source.digest for source in shuffle.sources],
        "rows": [source.rows for source in shuffle.sources],
        "seed": shuffle.seed,
        "to": manifest.settings.to,
        "shards": shuffle.shards,
        "paths": [str(source.path.absolute()) for source in sources],  # for `fim verify`
    }
    begun = read_record(folder)
    differences = {
        "folders": "of other folders, or of the same in another order",
        "rows": "with other weights or other --tokens",
        "seed": "with another --seed",
        "to": "in another format (--to)",
        "shards": "with another --shard-size",
    }
    if begun:
        refuse_another_command(folder, begun, _COMMAND)
        for name, words in differences.items():
            if begun.identity.get(name) != identity[name]:
                raise FimError(f"{folder.path} holds a mix {words}. {START_OVER}")
    write_record(folder, RunRecord(identity, sources=[], units=[]))
    return begun is not None


def _write_folder(
    folder: Folder, manifest: Manifest, sources: Sequence[PackedFolder], shuffle: Shuffle, runner: Runner
) -> int:
    """Writes the shards that have no receipt, and then the manifest. Returns how many they were."""
    folder.manifest_path.unlink(missing_ok=True)
    write_unfinished_card(folder, _COMMAND)
    missing = {index: None for index in range(shuffle.shards) if not folder.mixed.read(index)}
    if missing:
        vocab_size = manifest.vocab_size or 0
        id_type = np.uint16 if 0 < vocab_size <= 2**16 else np.intc
        staged = stage_rows(sources, shuffle, folder.staged.folder, partial(_as_records, id_type), runner)
        columns = Columns("input_ids", pa.schema([]), vocab_size, manifest.settings.loss_mask)
        suffix_id = (manifest.special_ids or {}).get("suffix", -1)
        writer = _ShardWriter(folder, staged, OUTPUT_FORMATS[manifest.settings.to], columns, suffix_id)
        runner.run(_COMMAND, writer.write, missing)

    shards = []
    for unit, receipt in enumerate(folder.mixed.read_all(shuffle.shards)):
        data, *index = receipt.files
        rows, examples = receipt.stats["rows"], receipt.stats["examples"]
        shards.append(ShardEntry(data.file, data.bytes, data.sha256, unit, rows, examples, *index))
    if len(shards) != shuffle.shards:
        raise FimError(f"Some shards did not reach {folder.path}. Every worker must see that folder at this path.")
    stats = manifest.all_stats | {"examples": sum(shard.examples for shard in shards)}
    manifest = msgspec.structs.replace(
        manifest, shards=shards, all_stats=stats, tokenizer_files=saved_checksums(folder)
    )
    write_card(folder, manifest)
    write_blend(folder, manifest)
    for leftover in (folder.staged.folder, folder.scratch):
        shutil.rmtree(leftover, ignore_errors=True)
    write_json(folder.manifest_path, MANIFEST.stamp(manifest.to_json()), folder.state)
    return len(missing)


def _copy_tokenizer(source: PackedFolder, folder: Folder) -> None:
    for name in TOKENIZER_FILES:
        if (source.path / name).is_file() and not (folder.path / name).exists():
            with atomic_write(folder.path / name, folder.state) as file:
                file.write((source.path / name).read_bytes())


def _as_records(id_type: type[np.integer], batch: PackedBatch) -> Records:
    rows, length = batch.ids.shape
    masks = [] if batch.masks is None else [("mask", np.int8, (length,))]
    records = np.empty(rows, [("ids", id_type, (length,)), *masks])
    records["ids"] = batch.ids
    if batch.masks is not None:
        records["mask"] = batch.masks
    return records


@dataclass(frozen=True)
class _ShardWriter:
    """It travels to each worker."""

    folder: Folder
    staged: StagedRows
    output_format: OutputFormat
    columns: Columns
    suffix_id: int  # each example has this token once

    def write(self, index: int, _unit: None) -> None:
        digits = max(5, len(str(self.staged.shuffle.shards)))
        stem = self.folder.shards(TRAIN) / f"part-{index:0{digits}}"
        stats: Counter[str] = Counter()
        rows = self._rows(index, stats)
        shard = write_shard(self.output_format, stem, self.folder.scratch, self.columns, rows, stats)
        counts = {"rows": stats["rows"], "examples": stats["examples"]}
        self.folder.mixed.write(index, Receipt(self.folder.describe(shard.files), counts))

    def _rows(self, index: int, stats: Counter[str]) -> Iterator[OutputRow]:
        shuffle = self.staged.shuffle
        count = shuffle.rows_in(index)
        (length,) = self.staged.record_type["ids"].shape
        at_once = max(_TOKENS_AT_ONCE // length, 1)
        for start in range(0, count, at_once):
            records = self.staged.read(shuffle.rows_at(index, np.arange(start, min(start + at_once, count))))
            stats["examples"] += int(np.count_nonzero(records["ids"] == self.suffix_id))
            masks = records["mask"] if self.columns.has_loss_mask else [None] * len(records)
            for ids, mask in zip(records["ids"].astype(np.intc), masks, strict=True):
                yield OutputRow(ids.data, {}, [], stored_mask=mask)
