"""A run's statistics, in words."""

import bisect
import itertools
from collections.abc import Iterator
from typing import Any

from fim._base.terminal import one_cell
from fim._core.documents import UNKNOWN_LANGUAGE
from fim._writers.command import makes_pairs
from fim._writers.dropped import dropped

# --- What a run's output is made of, and how it is split, in words.


def makeup_rows(run: dict[str, Any], most: int) -> Iterator[tuple[str, str]]:
    """With the `most` largest of each kind."""
    makeup = run.get("makeup")
    if not makeup:
        return
    unit = "tokens" if run["settings"]["tokenizer"] or run["stats"]["tokens"] else "characters"
    for title, sizes in [("Languages", makeup["languages"]), ("Repositories", makeup["repositories"])]:
        if sizes.keys() - {UNKNOWN_LANGUAGE}:
            largest = itertools.islice(sizes.items(), most)
            yield from _titled(title, [f"{_part(size, makeup, unit)}  {one_cell(name)}" for name, size in largest])
    files = []
    for file in makeup["largest_files"][:most]:
        name = one_cell("/".join(filter(None, [file["repo"], file["path"]])))
        own_size = f" ({file['characters']:,} characters)" if unit == "tokens" else ""
        files.append(f"{_part(file['size'], makeup, unit)}  {name}{own_size}")
    yield from _titled("Largest files", files)


def middle_lengths(run: dict[str, Any]) -> str:
    stats = run["stats"]
    lines = stats.get("middle_lines")
    if lines:
        median, most = _quantile(lines, 0.5), _quantile(lines, 0.9)
        return f"median {median} line(s); 90% have at most {most}; {lines[0] / sum(lines):.0%} are empty"
    bins = stats["lengths"]["middle"]
    unit = "tokens" if run["special_ids"] else "characters"
    median, most = _quantile(bins, 0.5), _quantile(bins, 0.9)
    return f"median {2**median // 2:,} to {2**median - 1:,} {unit}; 90% have under {2**most:,}"


def held_out(run: dict[str, Any]) -> str:
    stats, holdout = run["stats"], run["holdout"]
    if not stats["validation_rows"]:
        return f"none, since no {holdout['by']} that gives a row was drawn; a larger --holdout draws more"
    rows = f"{stats['validation_rows']:,} rows ({stats['validation_rows'] / max(stats['rows'], 1):.1%})"
    files = f"{rows} from {stats['validation_documents']:,} documents"
    if holdout["by"] == "repository":
        return f"{files}: {holdout['held_out_repositories']:,} of {holdout['repositories']:,} repositories, each whole"
    return f"{files}, by whole files"


def _part(size: int, makeup: dict[str, Any], unit: str) -> str:
    width = len(f"{makeup['total']:,}")
    return f"{size / max(makeup['total'], 1):6.1%} {size:{width},} {unit}"


def _titled(title: str, cells: list[str]) -> Iterator[tuple[str, str]]:
    for index, cell in enumerate(cells):
        yield "" if index else title, cell


def _quantile(bins: list[int], share: float) -> int:
    """The number of the bin in which it lies."""
    return bisect.bisect_left(list(itertools.accumulate(bins)), share * sum(bins))


# --- A run's statistics, in words.

_SPANS = {
    "no_language": "char (unknown language)",
    "no_parse": "char (did not parse)",
    "no_fit": "char (none fitted)",
    "too_deep": "char (nested too deeply)",
}


def summary_rows(run: dict[str, Any], most: int = 3) -> Iterator[tuple[str, str]]:
    """`run` has a manifest's main parts. `most` is how many languages, repositories and files to show."""
    stats = run["stats"]
    in_repositories = f" in {stats['repositories']:,} repositories" if stats["repositories"] else ""
    yield "Documents", f"{stats['documents']:,}{in_repositories}"
    yield from _about_pairs(run) if makes_pairs(run) else _about_rows(run)
    if stats["examples"]:
        yield "Middles", middle_lengths(run)
    if "holdout" in run:
        yield "Validation", held_out(run)
    yield from makeup_rows(run, most)
    for name, found in run.get("filters", {}).get("contaminated", {}).items():
        fields = ", ".join(f"{count:,} from {field}" for field, count in found["fields"].items())
        yield "Searched for", f"{found['texts']:,} texts of {found['problems']:,} problems in {name} ({fields})"
    yield "Dropped", dropped(stats)
    if run.get("lists"):
        yield "Reasons", f"in {', '.join(run['lists'])}"


def _about_pairs(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    settings, stats = run["settings"], run["stats"]
    yield "Pairs", f"{stats['rows']:,}, each of at most {settings.get('max_tokens')} tokens"
    yield "Tokens", f"{stats['tokens']:,} ({settings['tokenizer'] or 'estimated'})"
    yield "Order", _order(run)
    kinds = sorted(stats["spans"].items(), key=lambda kind: -kind[1])
    yield "Kinds", ", ".join(f"{count / max(stats['examples'], 1):.0%} {kind}" for kind, count in kinds)
    if settings.get("context") != "none":
        share = stats.get("context_examples", 0) / max(stats["examples"], 1)
        yield "Context", f"{share:.0%} show other files ({settings.get('context')})"


def _order(run: dict[str, Any]) -> str:
    stats = run["stats"]
    return f"{stats['psm_share']:.1%} PSM, {stats['spm_share']:.1%} SPM ({run['settings']['preset']})"


def _about_rows(run: dict[str, Any]) -> Iterator[tuple[str, str]]:
    settings, stats = run["settings"], run["stats"]
    length = settings["context_length"]
    of_length = f" of {length:,} ids" if length else ""
    yield "Rows", f"{stats['rows']:,}{of_length}"
    if settings["tokenizer"]:
        yield "Tokens", f"{stats['tokens']:,} ({settings['tokenizer']})"
    transformed = stats["examples"] - stats.get("further_examples", 0)
    yield "FIM rate", f"{stats['fim_rate']:.3f} ({transformed:,} of {stats['fragments']:,} fragments)"
    if stats.get("edge_share") is not None and stats.get("token_share") is not None:
        shares = f"{stats['token_share']:.1%} of the tokens; {stats['edge_share']:.1%} end at the row's edge"
        yield "Examples", f"{stats['examples']:,}, with {shares}"
    yield "Order", _order(run)
    if any(kind != "char" for kind in stats["spans"]):
        yield "Spans", ", ".join(f"{count:,} {_SPANS.get(kind, kind)}" for kind, count in stats["spans"].items())
    if length:
        cut_share = stats["cut_examples"] / max(stats["examples"], 1)
        yield "Padding", f"{stats['padding']:,} tokens ({stats['padding'] / max(stats['tokens'], 1):.3%})"
        yield "Cut examples", f"{stats['cut_examples']:,} ({cut_share:.1%})"
    if stats.get("normalised_documents"):
        yield "Normalised", f"{stats['normalised_documents']:,} documents, as the tokenizer does"
    if stats.get("header_documents"):
        yield "Headers", f"{stats['header_documents']:,} of StarCoder's, {_what_became_of_headers(run)}"


def _what_became_of_headers(run: dict[str, Any]) -> str:
    settings = run["settings"]
    markers = settings["preset_definition"].get("header")
    if not markers or settings["repo_field"]:
        return "removed" if "sentinels" in settings.get("filter", ()) else "taken for code"
    if not run["special_ids"]:
        return "each kept in its prefix"
    has_tokens = all(marker in run["special_ids"] for marker in markers)
    return f"each kept in its prefix, with {'the markers as tokens' if has_tokens else 'markers as plain text'}"
