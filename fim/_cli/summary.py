"""A run's statistics, in words."""

from collections.abc import Iterator
from typing import Any

_LEFT_OUT = {
    "dropped_tokens": "tokens trimmed",
    "empty_documents": "null or empty documents",
    "bad_records": "bad records",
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
    "too_deep": "char (nested too deeply)",
}


def summary_rows(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """`run` has a manifest's `settings`, `special_ids` and `stats`."""
    settings, stats = run["settings"], run["stats"]
    length = settings["context_length"]
    in_repositories = f" in {stats['repositories']:,} repositories" if stats["repositories"] else ""
    of_length = f" of {length:,} ids" if length else ""
    yield "Documents", f"{stats['documents']:,}{in_repositories}"
    yield "Rows", f"{stats['rows']:,}{of_length}"
    if settings["tokenizer"]:
        yield "Tokens", f"{stats['tokens']:,} ({settings['tokenizer']})"
    transformed = stats["examples"] - stats.get("further_examples", 0)
    yield "FIM rate", f"{stats['fim_rate']:.3f} ({transformed:,} of {stats['fragments']:,} fragments)"
    if stats.get("edge_share") is not None and stats.get("token_share") is not None:
        shares = f"{stats['token_share']:.1%} of the tokens; {stats['edge_share']:.1%} end at the row's edge"
        yield "Examples", f"{stats['examples']:,}, with {shares}"
    yield "Order", f"{stats['psm_share']:.1%} PSM, {stats['spm_share']:.1%} SPM ({settings['preset']})"
    if any(kind != "char" for kind in stats["spans"]):
        yield "Spans", ", ".join(f"{count:,} {_SPANS.get(kind, kind)}" for kind, count in stats["spans"].items())
    if length:
        cut_share = stats["cut_examples"] / max(stats["examples"], 1)
        yield "Padding", f"{stats['padding']:,} tokens ({stats['padding'] / max(stats['tokens'], 1):.3%})"
        yield "Cut examples", f"{stats['cut_examples']:,} ({cut_share:.1%})"
    if stats.get("normalised_documents"):
        yield "Normalised", f"{stats['normalised_documents']:,} documents, as the tokenizer does"
    if stats.get("header_documents") and settings["preset_definition"].get("header"):
        yield "Headers", f"{stats['header_documents']:,}, each kept in its prefix{_marker_form(run)}"
    for name, found in run.get("filters", {}).get("contaminated", {}).items():
        fields = ", ".join(f"{count:,} from {field}" for field, count in found["fields"].items())
        yield "Searched for", f"{found['texts']:,} texts of {found['problems']:,} problems in {name} ({fields})"
    yield "Dropped", _dropped(stats)


def _marker_form(run: dict[str, Any]) -> str:
    if not run["special_ids"]:
        return ""
    markers = run["settings"]["preset_definition"]["header"]
    has_tokens = all(marker in run["special_ids"] for marker in markers)
    return ", with the markers as tokens" if has_tokens else ", with markers as plain text"


def _dropped(stats: dict[str, Any]) -> str:
    from fim._inputs.filters import FILTERS  # here, so that `--help` loads no heavy library

    descriptions = _LEFT_OUT | {kind.statistic: kind.description for kind in FILTERS}
    counts = [f"{stats[name]:,} {description}" for name, description in descriptions.items() if stats.get(name)]
    return ", ".join(counts) or "nothing"
