"""The folders that are mixed: whether they go together, and how many rows each gives."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from fim._base.errors import FimError
from fim._core.documents import TRAIN
from fim._mixing.options import WeightedFolder
from fim._writers.folder import Folder
from fim._writers.records import Manifest, MixedSource, ShardEntry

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
        return hashlib.sha256("".join(shard.sha256 for shard in self.shards).encode()).hexdigest()[:16]

    @property
    def fill(self) -> Fraction:
        """The share of its tokens that are not padding."""
        stats = self.manifest.stats
        return 1 - Fraction(stats.padding, stats.tokens)


def open_folders(paths: Sequence[Path]) -> list[PackedFolder]:
    """Returns the folders, or refuses them if their rows could not train one model."""
    folders = [open_folder(path) for path in paths]
    by_digest: dict[str, PackedFolder] = {}
    for folder in folders:
        _refuse_differences(folders[0], folder)
        earlier = by_digest.setdefault(folder.digest, folder)
        if earlier is not folder:
            raise FimError(f"{earlier.path} and {folder.path} hold the same rows. Give one, with both weights added.")
    return folders


def open_folder(path: Path) -> PackedFolder:
    folder = PackedFolder(path, Folder(path).manifest())
    if folder.manifest.sources:
        raise FimError(f"{path} is a mix, and may repeat rows already. Give the folders that it was mixed from.")
    if not folder.manifest.settings.context_length or not folder.rows or not folder.manifest.stats.tokens:
        raise FimError(f"{path} holds no packed rows. Give a folder that `fim transform --level context` wrote.")
    for shard in folder.shards:
        if not (path / shard.file).is_file():
            raise FimError(f"{path / shard.file} is missing. Run that folder's `fim transform` command again.")
    return folder


def _refuse_differences(first: PackedFolder, other: PackedFolder) -> None:
    ours, theirs = first.manifest.settings, other.manifest.settings
    if ours.context_length != theirs.context_length:
        raise FimError(
            f"{first.path} has a row length of {ours.context_length} tokens, and {other.path} of "
            f"{theirs.context_length}. Make them with one --context-length."
        )
    if _tokenizer_of(first.manifest) != _tokenizer_of(other.manifest):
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


def _tokenizer_of(manifest: Manifest) -> str | None:
    """Returns what tells one tokenizer from another: its content, or the name of one that could not be copied."""
    return manifest.tokenizer_files.get("tokenizer.json", manifest.settings.tokenizer)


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
                path=str(folder.path.absolute()),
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
