"""The folders that are mixed: whether they go together, and how many rows each gives."""

import itertools
import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import tokenizers

from fim._base.errors import FimError
from fim._base.files import checksum
from fim._core.documents import TRAIN
from fim._mixing.options import WeightedFolder
from fim._pipeline.record import read_record
from fim._writers.folder import Folder
from fim._writers.records import Manifest, MixedSource, ShardEntry, digest_of

_TOKENIZER = "tokenizer.json"
_TOLERANCE = 0.01  # between a source's weight and its share
_ROWS_FOR_ANY_WEIGHTS = 101  # with so many, one row is within that


@dataclass(frozen=True)
class PackedFolder:
    """A finished folder of packed rows. Only its training split is ever read."""

    path: Path
    manifest: Manifest

    @property
    def shards(self) -> list[ShardEntry]:
        return [shard for shard in self.manifest.shards if shard.split == TRAIN]

    @property
    def rows(self) -> int:
        return sum(shard.rows for shard in self.shards)

    @property
    def digest(self) -> str:
        return digest_of(self.shards)

    @property
    def fill(self) -> Fraction:
        """The share of its tokens that are not padding."""
        stats = self.manifest.stats
        if "validation_padding" not in self.manifest.all_stats:  # format version 1 counted both splits together
            return 1 - Fraction(stats.padding, stats.tokens)
        return 1 - Fraction(stats.padding - stats.validation_padding, stats.tokens - stats.validation_tokens)


def open_folders(paths: Sequence[Path]) -> list[PackedFolder]:
    """Returns the folders, or refuses them if their rows could not train one model."""
    folders = [open_folder(path) for path in paths]
    for folder in folders:
        _refuse_other_tokens(folders[0], folder)
    for first, other in itertools.combinations(folders, 2):
        if first.digest == other.digest:
            raise FimError(f"{first.path} and {other.path} hold the same rows. Give one, with both weights added.")
        _refuse_other_layouts(first, other)
        _refuse_a_leak(first, other)
    return folders


def open_folder(path: Path) -> PackedFolder:
    if not path.is_dir():
        raise FimError(f"{path} is no folder. Give one that `fim transform --level context` wrote.")
    folder = PackedFolder(path, Folder(path).manifest())
    if folder.manifest.sources:
        raise FimError(f"{path} is a mix, and may repeat rows already. Give the folders that it was mixed from.")
    if not folder.manifest.settings.context_length or not folder.rows or not folder.manifest.stats.tokens:
        raise FimError(f"{path} holds no packed rows. Give a folder that `fim transform --level context` wrote.")
    for shard in folder.shards:
        if not (path / shard.file).is_file():
            raise FimError(f"{path / shard.file} is missing. Run that folder's `fim transform` command again.")
    expected = folder.manifest.tokenizer_files.get(_TOKENIZER)
    if expected and not ((path / _TOKENIZER).is_file() and checksum(path / _TOKENIZER) == expected):
        raise FimError(f"{path / _TOKENIZER} is missing or changed. Restore the file that its run wrote.")
    return folder


def _refuse_other_tokens(first: PackedFolder, other: PackedFolder) -> None:
    ours, theirs = first.manifest.settings, other.manifest.settings
    if ours.context_length != theirs.context_length:
        raise FimError(
            f"{first.path} has a row length of {ours.context_length} tokens, and {other.path} of "
            f"{theirs.context_length}. Make them with one --context-length."
        )
    if not _have_one_tokenizer(first, other):
        raise FimError(
            f"{first.path} and {other.path} have different tokenizers or special ids ({ours.tokenizer} with preset "
            f"{ours.preset}, and {theirs.tokenizer} with {theirs.preset}). Make them with one --tokenizer and --preset."
        )
    our_ids, their_ids = first.manifest.special_ids or {}, other.manifest.special_ids or {}
    for role in sorted(our_ids.keys() | their_ids.keys()):
        if our_ids.get(role) != their_ids.get(role):
            raise FimError(
                f"The special ids differ: the {role} token is {our_ids.get(role, 'absent')} in {first.path}, and "
                f"{their_ids.get(role, 'absent')} in {other.path}. Make them with one --preset."
            )
    if ours.loss_mask != theirs.loss_mask:
        masked, unmasked = (first, other) if ours.loss_mask else (other, first)
        raise FimError(
            f"{masked.path} has a loss mask, and {unmasked.path} has none. Give --loss-mask for all, or for none."
        )


def _have_one_tokenizer(first: PackedFolder, other: PackedFolder) -> bool:
    ours, theirs = (folder.manifest.tokenizer_files.get(_TOKENIZER) for folder in (first, other))
    if not (ours and theirs):  # a tiktoken encoding that could not be copied
        return first.manifest.settings.tokenizer == other.manifest.settings.tokenizer
    return ours == theirs or _what_decides_ids(first) == _what_decides_ids(other)


def _what_decides_ids(folder: PackedFolder) -> list[object]:
    """Returns those parts of its tokenizer as the library writes them today, since a file may be saved in many ways."""
    spec = json.loads(tokenizers.Tokenizer.from_file(str(folder.path / _TOKENIZER)).to_str())
    added = {token["content"]: token["id"] for token in spec["added_tokens"]}
    return [spec["model"], added, spec["normalizer"], spec["pre_tokenizer"]]


def _refuse_other_layouts(first: PackedFolder, other: PackedFolder) -> None:
    ours, theirs = first.manifest.settings, other.manifest.settings
    for name in ("psm", "spm", "joint"):
        values = [settings.preset_definition.get(name) for settings in (ours, theirs)]
        if ours.rate and theirs.rate and None not in values and values[0] != values[1]:
            raise FimError(
                f"The FIM layouts differ: the preset has {name} = {json.dumps(values[0])} in {first.path}, and "
                f"{json.dumps(values[1])} in {other.path}. Make them with one --preset."
            )


def _refuse_a_leak(first: PackedFolder, other: PackedFolder) -> None:
    """Refuses folders that took the same documents from an input, and held out different ones."""
    ours, theirs = first.manifest.all_settings, other.manifest.all_settings
    if all(ours.get(name) == theirs.get(name) for name in ("holdout", "holdout_by")):
        return
    if any(ours.get(name) != theirs.get(name) for name in ("include", "exclude")):
        return
    shared = _input_files(first) & _input_files(other)
    if shared:
        raise FimError(
            f"{first.path} and {other.path} both read {min(shared)}, and one would train on what the other holds out. "
            "Make them with one --holdout."
        )


def _input_files(folder: PackedFolder) -> set[str]:
    record = read_record(Folder(folder.path))
    return {source.path for source in record.sources} if record else set()


def apportion(
    folders: Sequence[PackedFolder], given: Sequence[WeightedFolder], tokens: int | None
) -> list[MixedSource]:
    """Returns what each folder gives to a budget of `tokens`. A weight is a share of the tokens less padding."""
    length = folders[0].manifest.settings.context_length
    assert length
    weights = _normalised(
        [
            Fraction(str(each.weight)) if each.weight else folder.rows * folder.fill
            for folder, each in zip(folders, given, strict=True)
        ]
    )
    row_shares = _normalised([weight / folder.fill for folder, weight in zip(folders, weights, strict=True)])
    if tokens:
        total = math.ceil(Fraction(tokens, length))
    else:
        total = math.floor(min(folder.rows / share for folder, share in zip(folders, row_shares, strict=True)))
    counts = _largest_remainders([share * total for share in row_shares])
    shares = _normalised([count * folder.fill for folder, count in zip(folders, counts, strict=True)])

    sources = []
    for folder, weight, count, share in zip(folders, weights, counts, shares, strict=True):
        if not count or abs(share - weight) > _TOLERANCE:
            enough = max(2 * total, _ROWS_FOR_ANY_WEIGHTS, math.ceil(1 / min(row_shares))) * length
            raise FimError(
                f"In a mix of {total:,} whole rows, {folder.path} would have {float(share):.1%} of the tokens in place "
                f"of {float(weight):.2%}. Give --tokens {enough} or more."
            )
        sources.append(
            MixedSource(
                path=str(folder.path),
                digest=folder.digest,
                weight=float(weight),
                share=float(share),
                rows=count,
                tokens=count * length,
                available_rows=folder.rows,
                epochs=count / folder.rows,
                rate=folder.manifest.settings.rate,
            )
        )
    return sources


def _normalised(values: list[Fraction]) -> list[Fraction]:
    total = sum(values)
    return [value / total for value in values]


def _largest_remainders(exact: list[Fraction]) -> list[int]:
    """Rounds numbers whose sum is whole, so that it stays the same."""
    counts = [math.floor(value) for value in exact]
    by_remainder = sorted(range(len(exact)), key=lambda index: counts[index] - exact[index])
    for index in by_remainder[: int(sum(exact)) - sum(counts)]:
        counts[index] += 1
    return counts
