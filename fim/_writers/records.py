"""The records in an output folder: receipts of finished units, and the manifest of a finished run.

A field that came after format version 1 has a default.
"""

import hashlib
from functools import cached_property
from typing import Annotated, Any

from msgspec import Meta, Struct, convert, field, to_builtins

from fim._base.stored import Count
from fim._core.documents import TRAIN, VALIDATION

SHARD_FOLDERS = {TRAIN: "data", VALIDATION: "validation"}  # apart, so that no glob for training takes both

_Share = Annotated[float, Meta(ge=0, le=1)]


class StoredFile(Struct, omit_defaults=True):
    file: Annotated[str, Meta(pattern=r"\A[\w./-]{1,200}\Z")]  # from the output folder
    bytes: Count
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]+\Z")]


class ShardEntry(StoredFile):
    unit: Count
    rows: Count
    examples: Count
    index: StoredFile | None = None

    @property
    def split(self) -> str:
        return VALIDATION if self.file.startswith(f"{SHARD_FOLDERS[VALIDATION]}/") else TRAIN

    @property
    def files(self) -> list[StoredFile]:
        return [self, self.index] if self.index else [self]


def digest_of(shards: list[ShardEntry]) -> str:
    return hashlib.sha256("".join(shard.sha256 for shard in shards).encode()).hexdigest()[:16]


class ExampleInShard(Struct):
    """Where a whole example lies, for `fim inspect`."""

    row: Count
    start: Count
    middle: Count
    stop: Count


class ExampleInRun(Struct):
    shard: Count  # its place in the manifest's list
    row: Count
    start: Count
    middle: Count
    stop: Count


class Holdout(Struct, omit_defaults=True):
    by: str
    repositories: Count
    held_out_repositories: Count
    stretched_to: _Share | None = None  # only in format version 1


class HeldOutTasks(Struct):
    """What problems.jsonl holds, without the tasks whose middles are empty."""

    count: Count
    files: Count
    languages: dict[str, Count]  # tasks
    detectable_gain: float | None  # in exact match, as a fraction; None where there is only one file


class MixedSource(Struct):
    """What one folder gives to a mix."""

    path: str  # as it was given
    digest: str  # of its training shards
    weight: _Share  # that was asked for
    share: _Share  # of the tokens that are not padding
    rows: Annotated[int, Meta(ge=1, le=2**62)]
    tokens: Count
    available_rows: Annotated[int, Meta(ge=1, le=2**62)]
    epochs: float
    rate: _Share


class FileSize(Struct, order=True, forbid_unknown_fields=True):
    characters: Count
    repo: str
    path: str
    size: Count


class Composition(Struct):
    """What some output is made of. A size is in the output's own measure: tokens, or characters."""

    total: Count
    languages: dict[str, Count]
    repositories: dict[str, Count]
    largest_files: list[FileSize]


class Receipt(Struct, omit_defaults=True):
    """Vouches for a unit's files, since it is written after them."""

    files: list[StoredFile]
    stats: dict[str, Count]


class DedupReceipt(Receipt):
    holdout: Holdout


class ReadReceipt(Receipt):
    """Of a pass that reads the inputs."""

    lines: Count  # that it read


class ShardReceipt(ReadReceipt, kw_only=True):
    examples: list[ExampleInShard]
    composition: Composition | None = field(default=None, name="makeup")
    used_fast_engine: bool = field(name="fast")
    note: str | None  # why it did not use that engine


class Counts(Struct, kw_only=True):
    """What units count. docs/transform.md explains each, and every filter adds its own."""

    documents: Count
    repositories: Count
    characters: Count = 0
    rows: Count
    tokens: Count
    padding: Count
    fragments: Count
    psm: Count = 0
    spm: Count = 0
    cut_examples: Count
    dropped_tokens: Count = 0
    spelled_documents: Count  # that contain a control token's text
    empty_documents: Count = 0
    surrogate_documents: Count = 0
    bad_records: Count = 0
    contaminated_documents: Count = 0
    binary_files: Count = 0
    undecodable_files: Count = 0
    ignored: Count = 0
    hidden: Count = 0
    links: Count = 0
    not_data: Count = 0
    repeated: Count = 0
    output_folders: Count = 0
    eval_files: Count = 0
    data_files: Count = 0
    other_splits: Count = 0
    normalised_documents: Count = 0
    header_documents: Count = 0
    pathless_examples: Count = 0
    further_examples: Count = 0
    edge_examples: Count = 0  # that end at the sequence boundary
    example_tokens: Count = 0
    duplicate_files: Count = 0
    held_out_copies: Count = 0
    unused_files: Count = 0
    spelled_pairs: Count = 0
    context_examples: Count = 0
    validation_documents: Count = 0
    validation_characters: Count = 0
    validation_rows: Count = 0
    validation_tokens: Count = 0
    validation_padding: Count = 0


class Stats(Counts, kw_only=True):
    """A run's counts, and what follows from them."""

    examples: Count
    fim_rate: float
    edge_share: _Share | None = None
    token_share: _Share | None = None
    psm_share: _Share
    spm_share: _Share
    spans: dict[str, Count]
    lengths: dict[str, list[Count]]
    middle_lines: list[Count] = []


# A mix counts only its rows, its tokens and its examples.
_NOT_IN_A_MIX: dict[str, Any] = {
    **dict.fromkeys(("documents", "repositories", "padding", "fragments", "cut_examples", "spelled_documents"), 0),
    **dict.fromkeys(("fim_rate", "psm_share", "spm_share"), 0),
    "spans": {},
    "lengths": {},
}


class StoredSettings(Struct, kw_only=True):
    """The settings that describe a folder. To make its rows again takes them all, as a `RunConfig`."""

    command: str = "transform"
    preset: str
    preset_definition: dict[str, Any]
    rate: _Share
    level: str
    tokenizer: str | None
    context_length: Annotated[int, Meta(ge=1, le=2**62)] | None
    overflow: str = "carry"
    repo_field: str | None
    to: str
    filter: list[str] = []
    holdout: _Share = 0
    packing: str = "stream"
    fim_files: str = "each"
    max_tokens: Count = 0
    context: str = "none"
    until: str | None = None
    loss_mask: bool = False
    seed: int = 0

    @property
    def makes_pairs(self) -> bool:
        return self.command == "pairs"


class Searched(Struct):
    """What decontamination looked for in one set of problems."""

    problems: Count
    texts: Count
    fields: dict[str, Count]


class Summary(Struct, kw_only=True, omit_defaults=True, dict=True):
    """The part of a manifest that a run's summary and `fim inspect` give.

    Each option and each filter may add a key to the settings or the stats, so those are kept as they were stored.
    `settings` and `stats` are their typed views.
    """

    all_settings: dict[str, Any] = field(name="settings")
    special_ids: dict[str, Count] | None
    all_stats: dict[str, Any] = field(name="stats")
    filters: dict[str, dict[str, Any]] = {}  # each one's own report
    composition: Composition | None = field(default=None, name="makeup")
    holdout: Holdout | None = None
    tasks: HeldOutTasks | None = None
    sources: list[MixedSource] = []  # of a mix
    lists: list[Annotated[str, Meta(pattern=r"\A[\w.-]{1,200}\Z")]] | None = None  # of left-out records

    def __post_init__(self) -> None:
        """Makes the views at once, so that a damaged record is refused where it is read."""
        _ = self.settings, self.stats, self.searched
        further = {name: value for name, value in self.all_stats.items() if name not in Stats.__struct_fields__}
        convert(further, dict[str, Count])

    @cached_property
    def settings(self) -> StoredSettings:
        return convert(self.all_settings, StoredSettings)

    @cached_property
    def stats(self) -> Stats:
        return convert(_NOT_IN_A_MIX | self.all_stats if self.sources else self.all_stats, Stats)

    @cached_property
    def searched(self) -> dict[str, Searched]:
        return convert(self.filters.get("contaminated", {}), dict[str, Searched])

    def summary_json(self) -> dict[str, Any]:
        return _in_order(to_builtins(self), Summary.__struct_encode_fields__)


_MANIFEST_ORDER = (
    *("fim_version", "settings", "grammars", "filters", "holdout", "special_ids", "vocab_size", "stats"),
    *("shards", "examples", "tokenizer_files", "lists", "makeup", "problems"),
)


class Manifest(Summary, kw_only=True):
    fim_version: str
    grammars: dict[str, str]  # the versions of the libraries that decide the rows
    vocab_size: Count | None
    shards: list[ShardEntry]
    examples: list[ExampleInRun]
    tokenizer_files: dict[str, str]  # their checksums
    problems: StoredFile | None = None
    has_earlier_rules: bool = False  # set by the migration from format version 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(example.shard >= len(self.shards) for example in self.examples):
            raise ValueError("an example lies in a shard that it does not list")

    @property
    def shard_files(self) -> list[StoredFile]:
        return [file for shard in self.shards for file in shard.files]

    @property
    def shards_digest(self) -> str:
        return digest_of(self.shards)

    def to_json(self) -> dict[str, Any]:
        return _in_order(to_builtins(self), _MANIFEST_ORDER + self.__struct_encode_fields__)


def _in_order(stored: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: stored[key] for key in keys if key in stored}
