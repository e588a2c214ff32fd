"""Writing the manifest, which marks a run as finished, and the other files that it vouches for."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from msgspec import structs

from fim._base.errors import FimError
from fim._base.files import atomic_write, checksum, write_json
from fim._base.records import Record
from fim._packing.examples import ExampleBuilder
from fim._version import __version__
from fim._writers.card import write_blend, write_card
from fim._writers.folder import MANIFEST, PROBLEMS, TOKENIZER_FILES, Folder, list_names
from fim._writers.problems import validation_problems, write_problems
from fim._writers.records import ExampleInRun, Holdout, Manifest, ShardEntry, ShardReceipt
from fim._writers.shards import EXAMPLES_KEPT
from fim._writers.stats import count_examples, merged_composition, summarise


def write_manifest(
    folder: Folder,
    receipts: Sequence[ShardReceipt],
    counts: Counter[str],
    *,
    builder: ExampleBuilder | None,
    settings: dict[str, Any],
    grammars: dict[str, str],
    filters: dict[str, dict[str, Any]],
    holdout: Holdout | None,
    later_problems: Sequence[Record] = (),
) -> list[str]:
    """Writes the manifest, and returns notes for the user.

    `later_problems` stand in for a validation split. The other files go first, since nothing may
    be left to do once there is a manifest.
    """
    shards: list[ShardEntry] = []
    examples: list[ExampleInRun] = []
    for unit, receipt in enumerate(receipts):
        if receipt.files:
            for example in receipt.examples[: EXAMPLES_KEPT - len(examples)]:
                examples.append(ExampleInRun(len(shards), *structs.astuple(example)))
            shards.append(_shard_of(unit, receipt))
    manifest = Manifest(
        fim_version=__version__,
        all_settings=settings,
        grammars=grammars,
        filters=filters,
        holdout=holdout,
        special_ids=dict(builder.special) if builder else None,
        vocab_size=builder.tokenizer.size if builder else None,
        all_stats=summarise(counts),
        shards=shards,
        examples=examples,
        tokenizer_files=saved_checksums(folder),
        lists=[f"{name}.jsonl" for name in list_names() if (folder.state / name).exists()],
        composition=merged_composition([receipt.composition for receipt in receipts]),
    )
    if later_problems or (manifest.settings.makes_pairs and counts["validation_rows"]):
        manifest.tasks = write_problems(folder, later_problems or validation_problems(folder, manifest))
        (manifest.problems,) = folder.describe([folder.path / PROBLEMS])
    write_card(folder, manifest)
    notes = write_blend(folder, manifest)
    write_json(folder.manifest_path, MANIFEST.stamp(manifest.to_json()), folder.scratch)
    return notes


def _shard_of(unit: int, receipt: ShardReceipt) -> ShardEntry:
    data, *index = receipt.files
    stats = Counter(receipt.stats)
    return ShardEntry(data.file, data.bytes, data.sha256, unit, stats["rows"], count_examples(stats), *index)


def save_tokenizer(builder: ExampleBuilder, folder: Folder) -> str | None:
    """Copies the tokenizer into the folder, from which workers and later commands load it.

    Returns a note for the user where a tiktoken encoding cannot be written as a tokenizer.json.
    """
    vocabulary, preset = builder.vocabulary, builder.transform.preset
    if all((folder.path / name).exists() for name in TOKENIZER_FILES):
        return None
    try:
        content = vocabulary.to_json()
    except FimError as error:
        if vocabulary.appended:  # workers could have it in no other way
            raise
        return f"The folder has no copy of the tokenizer. {error}"
    texts = {number: token for token, number in vocabulary.named.items()}
    config: dict[str, object] = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": preset.end,
        "pad_token": texts.get(builder.special["pad"], preset.end),
    }
    if preset.bos:
        config["bos_token"] = preset.bos
    config["clean_up_tokenization_spaces"] = False
    write_json(folder.path / "tokenizer_config.json", config, folder.scratch)
    with atomic_write(folder.path / "tokenizer.json", folder.scratch) as file:
        file.write(content.encode())
    return None


def saved_checksums(folder: Folder) -> dict[str, str]:
    return {name: checksum(folder.path / name) for name in TOKENIZER_FILES if (folder.path / name).exists()}
