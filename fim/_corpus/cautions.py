"""What a user should be warned of in a finished run."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fim._inputs.filters import FILTERS
from fim._inputs.reader import SKIPPED


def warnings_for(manifest: dict[str, Any], folder: Path) -> Iterator[str]:
    stats = manifest["stats"]
    if stats["spelled_documents"]:
        yield (
            f"{stats['spelled_documents']:,} document(s) spell a sentinel or end token and were left untransformed. "
            "A tokenizer may read that text as the real token; with --tokenizer, it stays text."
        )
    if stats["surrogate_documents"]:
        yield (
            f"{stats['surrogate_documents']:,} document(s) held lone surrogates, which UTF-8 cannot; "
            "each became U+FFFD."
        )
    unread = stats["bad_records"] + stats["undecodable_files"]
    if unread:
        yield f"{unread:,} record(s) or file(s) could not be read. {folder / SKIPPED}.jsonl lists them."
    for kind in FILTERS:
        dropped = stats.get(kind.statistic)  # a folder may be older than the filter
        if dropped:
            yield f"{dropped:,} document(s) {kind.warning}. {folder / kind.listing}.jsonl lists them."
    if stats["cut_examples"] and manifest["settings"]["level"] == "document":
        yield f"Chunking cut {stats['cut_examples']:,} example(s) apart. --level context keeps every one whole."
    if stats["spans"].get("no_language", 0) > stats["examples"] / 2:
        yield "Most documents have no known language. Give --language, --language-field or --path-field."
