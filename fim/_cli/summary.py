"""A run's statistics, in words."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

_LEFT_OUT = {
    "dropped_tokens": "tokens trimmed",
    "empty_documents": "null or empty documents",
    "bad_records": "bad records",
    "contaminated_documents": "documents with benchmark problems",
    "binary_files": "binary files",
    "undecodable_files": "files in an unknown encoding",
    "ignored": "git-ignored paths",
    "hidden": "hidden paths",
    "links": "symbolic links",
    "not_data": "files that are not data",
    "output_folders": "output folders of other runs",
    "repeated": "repeats of an input file",
}
_SPANS = {
    "no_language": "char (unknown language)",
    "no_parse": "char (did not parse)",
    "no_fit": "char (none fitted)",
}


def summary_rows(manifest: dict[str, Any]) -> Iterator[tuple[str, str]]:
    settings, stats = manifest["settings"], manifest["stats"]
    grouped = f" in {stats['repositories']:,} repositories" if stats["repositories"] else ""
    yield "Documents", f"{stats['documents']:,}{grouped}"
    yield (
        "Rows",
        f"{stats['rows']:,}" + (f" of {settings['context_length']:,} ids" if settings["context_length"] else ""),
    )
    if settings["tokenizer"]:
        yield "Tokens", f"{stats['tokens']:,} ({settings['tokenizer']})"
    yield (
        "FIM rate",
        f"{stats['fim_rate']:.3f} ({stats['examples']:,} of {stats['fragments']:,} fragments)",
    )
    yield "Order", f"{stats['psm_share']:.1%} PSM, {stats['spm_share']:.1%} SPM ({settings['preset']})"
    if stats["spans"].keys() - {"char"}:
        yield (
            "Spans",
            ", ".join(f"{count:,} {_SPANS.get(kind, kind)}" for kind, count in stats["spans"].items()),
        )
    if settings["context_length"]:
        yield "Padding", f"{stats['padding']:,} tokens ({stats['padding'] / stats['tokens']:.3%})"
        yield (
            "Cut examples",
            f"{stats['cut_examples']:,} ({stats['cut_examples'] / max(stats['examples'], 1):.1%})",
        )
    yield (
        "Dropped",
        ", ".join(f"{stats[key]:,} {what}" for key, what in _LEFT_OUT.items() if stats[key]) or "nothing",
    )


def warnings_for(manifest: dict[str, Any], folder: Path) -> Iterator[str]:
    stats = manifest["stats"]
    if count := stats["spelled_documents"]:
        yield (
            f"{count:,} document(s) spell a sentinel or end token and were left untransformed. A tokenizer may "
            "read that text as the real token; with --tokenizer, it stays text."
        )
    if count := stats["surrogate_documents"]:
        yield f"{count:,} document(s) held lone surrogates, which UTF-8 cannot; each became U+FFFD."
    if count := stats["bad_records"] + stats["undecodable_files"]:
        yield f"{count:,} record(s) or file(s) could not be read. {folder / 'skipped.jsonl'} lists them."
    if count := stats["contaminated_documents"]:
        yield f"{count:,} document(s) held benchmark problems. {folder / 'contaminated.jsonl'} lists them."
    if stats["cut_examples"] and manifest["settings"]["level"] == "document":
        yield f"Chunking cut {stats['cut_examples']:,} example(s) apart. --level context keeps every one whole."
    if stats["spans"].get("no_language", 0) > stats["examples"] / 2:
        yield "Most documents have no known language. Give --language, --language-field or --path-field."
