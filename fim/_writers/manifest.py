"""The manifest, which describes a finished run and marks it as finished."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from fim._base.errors import FimError
from fim._base.files import atomic_write, checksum, write_json
from fim._base.jsonl import dump_record
from fim._core.documents import VALIDATION
from fim._packing.examples import ExampleBuilder
from fim._pairs.columns import PROMPT
from fim._version import __version__
from fim._writers.card import write_blend, write_card
from fim._writers.command import makes_pairs
from fim._writers.folder import MANIFEST, PROBLEMS, TOKENIZER_FILES, Folder, Receipt, list_names, split_of
from fim._writers.formats import OUTPUT_FORMATS
from fim._writers.shards import EXAMPLES_KEPT, read_shard
from fim._writers.stats import count_examples, merged, summarise

# --- The tokenizer's copy in the output folder, from which workers and later commands load it.


def save_tokenizer(builder: ExampleBuilder, folder: Folder) -> str | None:
    """Gives a note for the user where a tiktoken encoding cannot be written as a tokenizer.json."""
    vocabulary, preset = builder.vocabulary, builder.transform.preset
    if all((folder.path / name).exists() for name in TOKENIZER_FILES):
        return None
    try:
        content = vocabulary.to_json()
    except FimError as error:
        if vocabulary.appended:  # workers could have it in no other way
            raise
        return f"The folder has no copy of the tokenizer. {error}"
    spellings = {number: token for token, number in vocabulary.named.items()}
    config: dict[str, object] = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "eos_token": preset.end,
        "pad_token": spellings.get(builder.special["pad"], preset.end),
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


# --- problems.jsonl: the validation split of `fim pairs`, as problems for `fim-eval`.

_AS_THEY_ARE = ("language", "kind", "repo", "path", "files")
_HASH_DIGITS = 12


def write_problems(folder: Folder, manifest: dict[str, Any]) -> dict[str, Any]:
    """Gives the file's entry for the manifest."""
    path = folder.path / PROBLEMS
    with atomic_write(path, folder.scratch) as file:
        file.writelines(problem_lines(folder, manifest))
    return {"file": PROBLEMS, "bytes": path.stat().st_size, "sha256": checksum(path)}


def problem_lines(folder: Folder, manifest: dict[str, Any]) -> Iterator[bytes]:
    """A task's id has a hash of its text, so that it names no other run's task, and then its row in the split."""
    output_format = OUTPUT_FORMATS[manifest["settings"]["to"]]
    shards = [shard for shard in manifest["shards"] if split_of(shard) == VALIDATION]
    rows = (row for shard in shards for row in read_shard(output_format, folder.path / shard["file"], PROMPT))
    for number, (_prompt, pair) in enumerate(rows):
        pieces = dump_record({name: pair[name] for name in ("prefix", "middle", "suffix")})
        text_hash = hashlib.sha256(pieces).hexdigest()[:_HASH_DIGITS]
        problem = {
            "task_id": "/".join(filter(None, ["pairs", pair["repo"], pair["path"], text_hash, str(number)])),
            "prompt": pair["prefix"],
            "suffix": pair["suffix"],
            "canonical_solution": pair["middle"],
        }
        yield dump_record(problem | {name: pair[name] for name in _AS_THEY_ARE})


# --- The manifest, which describes a finished run and marks it as finished.


def write_manifest(
    folder: Folder,
    described: dict[str, Any],
    builder: ExampleBuilder | None,
    counts: Counter[str],
    receipts: Sequence[Receipt],
) -> list[str]:
    """`described` has what was known before the run, such as its settings. Gives notes for the user.

    The other files go first, since nothing may be left to do once there is a manifest.
    """
    shards: list[dict[str, Any]] = []
    examples: list[dict[str, int]] = []
    for unit, receipt in enumerate(receipts):
        if receipt["files"]:
            for example in receipt["examples"][: EXAMPLES_KEPT - len(examples)]:
                examples.append({"shard": len(shards), **example})
            shards.append(_shard_entry(unit, receipt))
    manifest: dict[str, Any] = {
        "fim_version": __version__,
        **described,
        "special_ids": dict(builder.special) if builder else None,
        "vocab_size": builder.tokenizer.size if builder else None,
        "stats": summarise(counts),
        "shards": shards,
        "examples": examples,
        "tokenizer_files": saved_checksums(folder),
        "lists": [f"{name}.jsonl" for name in list_names() if (folder.state / name).exists()],
    }
    if all("makeup" in receipt for receipt in receipts):  # an earlier release may have begun the run
        manifest["makeup"] = merged(receipt["makeup"] for receipt in receipts)
    if makes_pairs(manifest) and counts["validation_rows"]:
        manifest["problems"] = write_problems(folder, manifest)
    write_card(folder, manifest)
    notes = write_blend(folder, manifest)
    write_json(folder.manifest_path, MANIFEST.stamp(manifest), folder.scratch)
    return notes


def _shard_entry(unit: int, receipt: Receipt) -> dict[str, Any]:
    data_file, *index_files = receipt["files"]
    stats: Counter[str] = Counter(receipt["stats"])
    entry = {**data_file, "unit": unit, "rows": stats["rows"], "examples": count_examples(stats)}
    if index_files:
        (entry["index"],) = index_files
    return entry


def main_parts(manifest: dict[str, Any]) -> dict[str, Any]:
    """What the summaries of a run and of `inspect` take from it."""
    keys = ("settings", "special_ids", "stats", "filters", "makeup", "holdout", "lists")
    return {key: manifest[key] for key in keys if key in manifest}
