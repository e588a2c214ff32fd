"""The warnings about a finished run. To add one, write a check and list it in `_CHECKS`."""

import math
from collections.abc import Callable
from pathlib import Path

from fim._readers.reader import SKIPPED
from fim._writers.formats import OUTPUT_FORMATS
from fim._writers.records import Manifest, Stats, StoredSettings

_RATE_SLACK = 0.1  # of the rate, besides chance; a row's last few tokens have no room for an example
_RATE_DEVIATIONS = 4
_MOST_AT_BOUNDARY = 0.8  # of the examples
_FEWEST_AT_BOUNDARY = 10  # fewer may all be there by chance


def warnings_for(manifest: Manifest, folder: Path) -> list[str]:
    checks = _CHECKS if manifest.settings.makes_pairs else _CHECKS + _TRANSFORM_CHECKS
    warnings = (check(manifest.stats, manifest.settings, folder) for check in checks)
    return [warning for warning in warnings if warning]


def _control_token_text(stats: Stats, settings: StoredSettings, folder: Path) -> str | None:
    if not stats.spelled_documents:
        return None
    return (
        f"{stats.spelled_documents:,} document(s) contain the text of a sentinel or EOS token and were left "
        "untransformed. A tokenizer may read that text as the real token. Add --filter sentinels, or --tokenizer."
    )


def _surrogates(stats: Stats, settings: StoredSettings, folder: Path) -> str | None:
    if not stats.surrogate_documents:
        return None
    return f"{stats.surrogate_documents:,} document(s) held lone surrogates, which UTF-8 cannot; each became U+FFFD."


def _unread_records(stats: Stats, settings: StoredSettings, folder: Path) -> str | None:
    unread = stats.bad_records + stats.undecodable_files
    if not unread:
        return None
    return f"{unread:,} record(s) or file(s) could not be read. {folder / SKIPPED}.jsonl lists them."


def _missed_rate(stats: Stats, settings: StoredSettings, folder: Path) -> str | None:
    rate = settings.rate
    candidates = stats.fragments - stats.spelled_documents
    is_uncertain = stats.spelled_documents and settings.fim_files == "last"  # those may be no fragments
    if candidates <= 0 or is_uncertain:
        return None
    by_chance = _RATE_DEVIATIONS * math.sqrt(rate * (1 - rate) / candidates)
    if abs((stats.examples - stats.further_examples) / candidates - rate) <= _RATE_SLACK * rate + by_chance:
        return None
    other_cause = "Very short rows lower the rate too."
    if settings.packing == "best-fit":
        other_cause = "Under --packing best-fit, a document that fits a row only without sentinels stays plain."
    return (
        f"The FIM rate is {stats.fim_rate:.3f}, far from --rate {rate:g}. Equal documents get equal draws, so remove "
        f"any copies from the corpus. {other_cause}"
    )


def _examples_at_boundary(stats: Stats, settings: StoredSettings, folder: Path) -> str | None:
    if stats.edge_examples < _FEWEST_AT_BOUNDARY or (stats.edge_share or 0) <= _MOST_AT_BOUNDARY:
        return None
    remedy = "a longer --context-length" if settings.overflow == "spread" else "--overflow spread"
    return (
        f"{stats.edge_share:.0%} of the examples end at the sequence boundary, so a model may learn to stop by "
        f"position, and not where a middle ends. Use {remedy}, in a new folder."
    )


def _cut_by_chunking(stats: Stats, settings: StoredSettings, folder: Path) -> str | None:
    if not stats.cut_examples or settings.level != "document":
        return None
    return f"Chunking cut {stats.cut_examples:,} example(s) apart. --level context keeps every one whole."


def _cut_by_trainer(stats: Stats, settings: StoredSettings, folder: Path) -> str | None:
    how = OUTPUT_FORMATS[settings.to].trainer_cuts
    if not how or not settings.rate or settings.context_length:
        return None
    return (
        f"{how}, so examples will be cut apart in training. --level context, with that length as --context-length, "
        "keeps every one whole."
    )


def _examples_without_path(stats: Stats, settings: StoredSettings, folder: Path) -> str | None:
    if not stats.pathless_examples:
        return None
    remedy = "--overflow spread repeats them."
    if settings.overflow == "spread":
        remedy = "Those are repeated only where they fit half a row, so give a longer --context-length."
    return (
        f"{stats.pathless_examples:,} of {stats.examples:,} examples continue a file, and lack the repository's name "
        f"and the path that an editor's prompt has. {remedy}"
    )


def _unknown_languages(stats: Stats, settings: StoredSettings, folder: Path) -> str | None:
    if stats.spans.get("no_language", 0) <= stats.examples / 2:
        return None
    return "Most documents have no known language. Give --language, --language-field or --path-field."


_Check = Callable[[Stats, StoredSettings, Path], str | None]

_CHECKS: list[_Check] = [_control_token_text, _surrogates, _unread_records]
_TRANSFORM_CHECKS: list[_Check] = [
    _missed_rate,
    _examples_at_boundary,
    _cut_by_chunking,
    _cut_by_trainer,
    _examples_without_path,
    _unknown_languages,
]
