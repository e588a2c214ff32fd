"""What the readers of receipts and of manifests rely on. A field that came after format version 1 has a default."""

from typing import Annotated, Any

from msgspec import UNSET, Meta, Struct, UnsetType

from fim._base.stored import Count

_Share = Annotated[float, Meta(ge=0, le=1)]
_Length = Annotated[int, Meta(ge=1, le=2**62)]


class _File(Struct):
    file: Annotated[str, Meta(pattern=r"\A[\w./-]{1,200}\Z")]
    bytes: Count
    sha256: Annotated[str, Meta(pattern=r"\A[0-9a-f]+\Z")]


class _Place(Struct):
    row: Count
    start: Count
    middle: Count
    stop: Count


class StagedReceipt(Struct):
    files: list[_File]
    stats: dict[str, Count]
    lines: Count


class _Holdout(Struct):
    by: str
    repositories: Count
    held_out_repositories: Count
    stretched_to: _Share = 0


class SelectionReceipt(Struct):
    files: list[_File]
    stats: dict[str, Count]
    holdout: _Holdout


class _LargeFile(Struct, forbid_unknown_fields=True):
    characters: Count
    repo: str
    path: str
    size: Count


class _Makeup(Struct):
    total: Count
    languages: dict[str, Count]
    repositories: dict[str, Count]
    largest_files: list[_LargeFile]


class ShardReceipt(StagedReceipt):
    examples: list[_Place]
    fast: bool
    note: str | None
    makeup: _Makeup | UnsetType = UNSET


class _Shard(_File):
    unit: Count
    rows: Count
    examples: Count
    index: _File | UnsetType = UNSET


class _Example(_Place):
    shard: Count


class _Settings(Struct):
    preset: str
    preset_definition: dict[str, Any]
    rate: _Share
    level: str
    tokenizer: str | None
    context_length: _Length | None
    repo_field: str | None
    to: str
    holdout: _Share = 0


class _Stats(Struct):
    documents: Count
    repositories: Count
    rows: Count
    tokens: Count
    padding: Count
    fragments: Count
    examples: Count
    cut_examples: Count
    spelled_documents: Count
    fim_rate: float
    psm_share: _Share
    spm_share: _Share
    spans: dict[str, Count]
    lengths: dict[str, list[Count]]
    edge_share: _Share | None = None
    token_share: _Share | None = None
    middle_lines: list[Count] = []


class _Searched(Struct):
    problems: Count
    texts: Count
    fields: dict[str, Count]


class _Filters(Struct):
    contaminated: dict[str, _Searched] = {}


class Manifest(Struct):
    settings: _Settings
    grammars: dict[str, str]
    special_ids: dict[str, Count] | None
    vocab_size: Count | None
    stats: _Stats
    shards: list[_Shard]
    examples: list[_Example]
    tokenizer_files: dict[str, str]
    filters: _Filters | UnsetType = UNSET
    makeup: _Makeup | UnsetType = UNSET
    holdout: _Holdout | UnsetType = UNSET
    lists: list[Annotated[str, Meta(pattern=r"\A[\w.-]{1,200}\Z")]] = []
    problems: _File | UnsetType = UNSET
    has_earlier_rules: bool = False


def other_counts(stats: dict[str, Any]) -> dict[str, Any]:
    """The statistics that are plain counts, of which each release and each filter may have more."""
    return {name: value for name, value in stats.items() if name not in _Stats.__struct_fields__}
