"""What a user should be warned of in a finished run."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fim._readers.reader import SKIPPED
from fim._writers.command import makes_pairs
from fim._writers.formats import OUTPUT_FORMATS

_RATE_SLACK = 0.1  # of the rate, besides chance; a row's last few tokens have no room for an example
_RATE_DEVIATIONS = 4
_MOST_AT_EDGE = 0.8  # of the examples
_MUCH_PADDING = 0.1  # of the tokens
_FEWEST_PADDED_ROWS = 20  # a shard; its last row is padded in any case
_FEWEST_AT_EDGE = 10  # fewer may all be there by chance


def warnings_for(manifest: dict[str, Any], folder: Path) -> Iterator[str]:
    stats = defaultdict(int, manifest["stats"])  # a folder may be older than a count
    yield from _about_documents(stats, folder)
    if makes_pairs(manifest):
        return
    yield from _about_examples(stats, manifest["settings"])
    yield from _about_padding(stats, manifest["settings"], len(manifest["shards"]))


def _about_documents(stats: dict[str, Any], folder: Path) -> Iterator[str]:
    if stats["spelled_documents"]:
        yield (
            f"{stats['spelled_documents']:,} document(s) spell a sentinel or end token and were left untransformed. "
            "A tokenizer may read that text as the real token. Add --filter sentinels, or --tokenizer."
        )
    if stats["surrogate_documents"]:
        yield (
            f"{stats['surrogate_documents']:,} document(s) held lone surrogates, which UTF-8 cannot; "
            "each became U+FFFD."
        )
    unread = stats["bad_records"] + stats["undecodable_files"]
    if unread:
        yield f"{unread:,} record(s) or file(s) could not be read. {folder / SKIPPED}.jsonl lists them."


def _about_examples(stats: dict[str, Any], settings: dict[str, Any]) -> Iterator[str]:
    rate = settings["rate"]
    candidates = stats["fragments"] - stats["spelled_documents"]
    is_uncertain = stats["spelled_documents"] and settings.get("fim_files") == "last"  # those may be no fragments
    if candidates > 0 and not is_uncertain:
        by_chance = _RATE_DEVIATIONS * math.sqrt(rate * (1 - rate) / candidates)
        transformed = stats["examples"] - stats["further_examples"]
        if abs(transformed / candidates - rate) > _RATE_SLACK * rate + by_chance:
            yield (
                f"The FIM rate is {stats['fim_rate']:.3f}, far from --rate {rate:g}. Equal documents get equal "
                f"draws, so remove any copies from the corpus. {_what_lowers_the_rate(settings)}"
            )
    if stats["edge_examples"] >= _FEWEST_AT_EDGE and (stats["edge_share"] or 0) > _MOST_AT_EDGE:
        remedy = "a longer --context-length" if settings["overflow"] == "spread" else "--overflow spread"
        yield (
            f"{stats['edge_share']:.0%} of the examples end at the row's edge, so a model may learn to stop by "
            f"position, and not where a middle ends. Use {remedy}, in a new folder."
        )
    if stats["cut_examples"] and settings["level"] == "document":
        yield f"Chunking cut {stats['cut_examples']:,} example(s) apart. --level context keeps every one whole."
    if OUTPUT_FORMATS[settings["to"]].trainer_cuts and rate > 0 and not settings["context_length"]:
        yield (
            f"{OUTPUT_FORMATS[settings['to']].trainer_cuts}, so examples will be cut apart in training. "
            "--level context, with that length as --context-length, keeps every one whole."
        )
    if stats["pathless_examples"]:
        remedy = "--overflow spread repeats them."
        if settings["overflow"] == "spread":
            remedy = "Those are repeated only where they fit half a row, so give a longer --context-length."
        yield (
            f"{stats['pathless_examples']:,} of {stats['examples']:,} examples continue a file, and lack the "
            f"repository's name and the path that an editor's prompt has. {remedy}"
        )
    if stats["spans"].get("no_language", 0) > stats["examples"] / 2:
        yield "Most documents have no known language. Give --language, --language-field or --path-field."


def _about_padding(stats: dict[str, Any], settings: dict[str, Any], shards: int) -> Iterator[str]:
    has_enough_rows = stats["rows"] >= _FEWEST_PADDED_ROWS * shards
    if settings.get("packing") == "best-fit" and has_enough_rows and stats["padding"] > _MUCH_PADDING * stats["tokens"]:
        yield (
            f"{stats['padding'] / stats['tokens']:.0%} of the tokens are padding, since too few documents are short "
            "enough to fill the gaps. Use --packing stream, or a longer --context-length."
        )


def _what_lowers_the_rate(settings: dict[str, Any]) -> str:
    if settings.get("packing") == "best-fit":
        return "Under --packing best-fit, a document that fits a row only without sentinels stays plain."
    return "Very short rows lower the rate too."
