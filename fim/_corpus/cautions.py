"""What a user should be warned of in a finished run."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fim._core.layout import adjoins
from fim._inputs.filters import FILTERS
from fim._inputs.reader import SKIPPED
from fim._outputs.command import makes_pairs
from fim._outputs.formats import OUTPUT_FORMATS

_MANY_WITH_SENTINELS = 0.01  # of the documents; code that deals with FIM spells them too
_RATE_SLACK = 0.1  # of the rate, besides chance; a row's last few tokens have no room for an example
_RATE_DEVIATIONS = 4
_MOST_AT_EDGE = 0.8  # of the examples
_MUCH_PADDING = 0.1  # of the tokens
_FEWEST_PADDED_ROWS = 20  # a shard; its last row is padded in any case
_FEWEST_AT_EDGE = 10  # fewer may all be there by chance
_MUCH_MACHINE_TEXT = 0.1  # of the characters
_FEW_CHARACTERS = 1000
_MANY_LONG_ROWS = 1 / 3
_HOLDOUT_SLACK = 0.1  # of the rows, above twice the share that was asked for
_FEW_WITH_CONTEXT = 0.1  # of the pairs


def warnings_for(manifest: dict[str, Any], folder: Path) -> Iterator[str]:
    stats = defaultdict(int, manifest["stats"])  # a folder may be older than a count
    yield from _about_documents(stats, folder)
    yield from _about_holdout(stats, manifest["settings"], manifest.get("holdout", {}))
    yield from _about_machine_files(stats)
    if makes_pairs(manifest):
        yield from _about_pairs(stats, manifest["settings"])
        return
    yield from _about_long_rows(stats)
    yield from _about_headers(stats, manifest["settings"], manifest["special_ids"])
    yield from _about_examples(stats, manifest["settings"])
    yield from _about_padding(stats, manifest["settings"], len(manifest["shards"]))


def _about_documents(stats: dict[str, Any], folder: Path) -> Iterator[str]:
    if stats["fim_documents"] > stats["documents"] * _MANY_WITH_SENTINELS:
        yield (
            f"{stats['fim_documents']:,} of {stats['documents']:,} documents hold all of a family's sentinels, so "
            "the corpus seems to be FIM data already. A second transform garbles it; give the plain documents."
        )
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
        dropped = stats[kind.statistic]
        if dropped and kind.warning:
            yield f"{dropped:,} document(s) {kind.warning}. {folder / kind.listing}.jsonl lists them."


def _about_holdout(stats: dict[str, Any], settings: dict[str, Any], holdout: dict[str, Any]) -> Iterator[str]:
    asked = settings.get("holdout")
    if not asked or not stats["rows"]:
        return
    share = stats["validation_rows"] / stats["rows"]
    if share == 0:
        yield (
            f"At --holdout {asked:g}, no row of the {stats['documents']:,} documents fell in the validation split, so "
            "there is none. Raise --holdout, in a new folder."
        )
    elif holdout.get("stretched_to"):
        yield (
            f"At --holdout {asked:g}, no {holdout['by']} was drawn, so the nearest one is held out. It may pass into "
            f"training when the corpus grows. With --holdout {math.ceil(holdout['stretched_to'] * 1000) / 1000:g} it "
            "stays held out."
        )
    elif share == 1:
        yield f"At --holdout {asked:g}, every row fell in the validation split. Give --holdout 0, in a new folder."
    elif share > 2 * asked + _HOLDOUT_SLACK:
        yield (
            f"The validation split has {share:.0%} of the rows, at --holdout {asked:g}, since what is held out is held "
            "out whole. For a smaller one, lower --holdout or give --holdout-by file, in a new folder."
        )


def _about_machine_files(stats: dict[str, Any]) -> Iterator[str]:
    if stats["machine_characters"] > max(_MUCH_MACHINE_TEXT * stats["characters"], _FEW_CHARACTERS):
        yield (
            f"Lock files and generated files make {stats['machine_characters'] / max(stats['characters'], 1):.0%} of "
            "the text. To leave them out, add --filter lockfiles --filter generated, in a new folder."
        )


def _about_long_rows(stats: dict[str, Any]) -> Iterator[str]:
    if stats["long_rows"] > _MANY_LONG_ROWS * stats["rows"]:
        yield (
            f"{stats['long_rows']:,} of {stats['rows']:,} rows are longer than about 1,024 tokens. A trainer that cuts "
            "long rows, as TRL does there by default, cuts off the middle. For examples that fit a stated length, "
            "use `fim pairs` or --level context."
        )


def _about_pairs(stats: dict[str, Any], settings: dict[str, Any]) -> Iterator[str]:
    spm_layout = settings["preset_definition"].get("spm")
    if stats["spm"] and not settings["tokenizer"] and spm_layout and adjoins(spm_layout):
        yield (
            "In this preset's SPM order the middle follows the prefix directly, so a trainer that tokenises the two "
            "together may merge tokens across the cursor. Give --tokenizer, and train on input_ids."
        )
    if settings["context"] != "none" and stats["context_examples"] < _FEW_WITH_CONTEXT * stats["examples"]:
        yield (
            f"Only {stats['context_examples']:,} of {stats['examples']:,} pairs show other files. Give whole "
            "repositories as inputs, and check --context-tokens."
        )


def _about_headers(
    stats: dict[str, Any], settings: dict[str, Any], special_ids: dict[str, int] | None
) -> Iterator[str]:
    if not stats["header_documents"]:
        return
    count = stats["header_documents"]
    found = f"{count:,} document(s) open with StarCoder's header (<reponame>, <filename>, <gh_stars>)"
    markers = settings["preset_definition"].get("header")
    if not markers or settings["repo_field"]:
        yield (
            f"{found}, which this run takes for code: cuts may fall in it, and its markers are plain text. Remove "
            "that line from the documents, or use --preset starcoder without --repo-field."
        )
        return
    as_text = [marker for marker in markers if special_ids and marker not in special_ids]
    if as_text:
        yield f"{found}. The tokenizer has no token for {', '.join(as_text)}, so those are encoded as plain text."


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
