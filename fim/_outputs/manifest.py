"""The manifest, which describes a finished run and marks it as finished."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from fim._base.files import write_json
from fim._core import makeup
from fim._outputs.blend import write_blend
from fim._outputs.card import write_card
from fim._outputs.command import makes_pairs
from fim._outputs.folder import MANIFEST, Folder, list_names
from fim._outputs.problems import write_problems
from fim._outputs.receipts import Receipt
from fim._outputs.shard import EXAMPLES_KEPT
from fim._outputs.statistics import count_examples, summarise
from fim._outputs.tokenizer_files import saved_checksums
from fim._packing.examples import ExampleBuilder
from fim._version import __version__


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
        manifest["makeup"] = makeup.merged(receipt["makeup"] for receipt in receipts)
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
