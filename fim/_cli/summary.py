"""A run's statistics, in words."""

import bisect
import itertools
from collections.abc import Iterator

from fim._base.terminal import counted, one_cell
from fim._core.documents import UNKNOWN_LANGUAGE
from fim._writers.records import Composition, HeldOutTasks, Holdout, Stats, Summary
from fim._writers.stats import dropped

_USUAL_GAIN = 0.05
_SPANS = {
    "no_language": "char (unknown language)",
    "no_parse": "char (did not parse)",
    "no_fit": "char (none fitted)",
    "too_deep": "char (nested too deeply)",
}


def summary_rows(run: Summary, most: int = 3) -> Iterator[tuple[str, str]]:
    """Yields a table's rows. `most` is how many languages, repositories and files to show."""
    if run.sources:
        yield from _about_a_mix(run)
        return
    stats = run.stats
    in_repositories = f" in {stats.repositories:,} repositories" if stats.repositories else ""
    yield "Documents", f"{stats.documents:,}{in_repositories}"
    yield from _about_pairs(run) if run.settings.makes_pairs else _about_rows(run)
    if stats.examples:
        yield "Middles", _middle_lengths(run)
    if run.holdout:
        yield "Validation", _held_out(run.stats, run.holdout)
    if run.tasks:
        yield from _task_rows(run.tasks, run.settings.until)
    yield from _composition_rows(run, most)
    for name, found in run.searched.items():
        fields = ", ".join(f"{count:,} from {field}" for field, count in found.fields.items())
        yield "Decontamination", f"against {found.texts:,} texts of {found.problems:,} problems in {name} ({fields})"
    yield "Dropped", dropped(run.all_stats)
    if run.lists:
        yield "Reasons", f"in {', '.join(run.lists)}"


def _about_a_mix(run: Summary) -> Iterator[tuple[str, str]]:
    settings, stats = run.settings, run.stats
    with_masks = ", with loss masks" if settings.loss_mask else ""
    yield "Rows", f"{stats.rows:,} of {settings.context_length:,} tokens{with_masks}, shuffled by seed {settings.seed}"
    yield "Tokens", f"{stats.tokens:,} ({settings.tokenizer})"
    yield "Examples", f"{stats.examples:,} ({settings.preset})"
    width = len(f"{stats.tokens:,}")
    sources = [
        f"{each.share:6.1%} {each.tokens:{width},} tokens {each.epochs:6.3f} epochs  {one_cell(each.path)}"
        for each in run.sources
    ]
    yield from _titled("Sources", sources)


def _about_pairs(run: Summary) -> Iterator[tuple[str, str]]:
    settings, stats = run.settings, run.stats
    yield "Pairs", f"{stats.rows:,}, each of at most {settings.max_tokens} tokens"
    yield "Tokens", f"{stats.tokens:,} ({settings.tokenizer or 'estimated'})"
    yield "Order", _order(run)
    kinds = sorted(stats.spans.items(), key=lambda kind: -kind[1])
    yield "Kinds", ", ".join(f"{count / max(stats.examples, 1):.0%} {kind}" for kind, count in kinds)
    if settings.context != "none":
        share = stats.context_examples / max(stats.examples, 1)
        yield "Context", f"{share:.0%} show other files ({settings.context})"


def _order(run: Summary) -> str:
    stats = run.stats
    return f"{stats.psm_share:.1%} PSM, {stats.spm_share:.1%} SPM ({run.settings.preset})"


def _about_rows(run: Summary) -> Iterator[tuple[str, str]]:
    settings, stats = run.settings, run.stats
    length = settings.context_length
    of_length = f" of {length:,} tokens" if length else ""
    yield "Rows", f"{stats.rows:,}{of_length}"
    if settings.tokenizer:
        yield "Tokens", f"{stats.tokens:,} ({settings.tokenizer})"
    transformed = stats.examples - stats.further_examples
    yield "FIM rate", f"{stats.fim_rate:.3f} ({transformed:,} of {stats.fragments:,} fragments)"
    if stats.edge_share is not None and stats.token_share is not None:
        shares = f"{stats.token_share:.1%} of the tokens; {stats.edge_share:.1%} end at the sequence boundary"
        yield "Examples", f"{stats.examples:,}, with {shares}"
    yield "Order", _order(run)
    if any(kind != "char" for kind in stats.spans):
        yield "Spans", ", ".join(f"{count:,} {_SPANS.get(kind, kind)}" for kind, count in stats.spans.items())
    if length:
        cut_share = stats.cut_examples / max(stats.examples, 1)
        yield "Padding", f"{stats.padding:,} tokens ({stats.padding / max(stats.tokens, 1):.3%})"
        yield "Cut examples", f"{stats.cut_examples:,} ({cut_share:.1%})"
    if stats.normalised_documents:
        yield "Normalised", f"{stats.normalised_documents:,} documents, as the tokenizer does"
    if stats.header_documents:
        yield "Headers", f"{stats.header_documents:,} of StarCoder's, {_what_became_of_headers(run)}"


def _what_became_of_headers(run: Summary) -> str:
    settings = run.settings
    markers = settings.preset_definition.get("header")
    if not markers or settings.repo_field:
        return "removed" if "sentinels" in settings.filter else "taken for code"
    if not run.special_ids:
        return "each kept in its prefix"
    has_tokens = all(marker in run.special_ids for marker in markers)
    return f"each kept in its prefix, with {'the markers as tokens' if has_tokens else 'markers as plain text'}"


def _composition_rows(run: Summary, most: int) -> Iterator[tuple[str, str]]:
    """Yields the `most` largest languages, repositories and files."""
    composition = run.composition
    if not composition:
        return
    unit = "tokens" if run.settings.tokenizer or run.stats.tokens else "characters"
    for title, sizes in [("Languages", composition.languages), ("Repositories", composition.repositories)]:
        if sizes.keys() - {UNKNOWN_LANGUAGE}:
            largest = itertools.islice(sizes.items(), most)
            yield from _titled(title, [f"{_part(size, composition, unit)}  {one_cell(name)}" for name, size in largest])
    files = []
    for file in composition.largest_files[:most]:
        name = one_cell("/".join(filter(None, [file.repo, file.path])))
        files.append(f"{_part(file.size, composition, unit)}  {name} (from {file.characters:,} characters)")
    yield from _titled("Largest files", files)


def _middle_lengths(run: Summary) -> str:
    stats = run.stats
    lines = stats.middle_lines
    if lines:
        median, most = _quantile(lines, 0.5), _quantile(lines, 0.9)
        return f"median {median} line(s); 90% have at most {most}; {lines[0] / sum(lines):.0%} are empty"
    bins = stats.lengths["middle"]
    unit = "tokens" if run.special_ids else "characters"
    median, most = _quantile(bins, 0.5), _quantile(bins, 0.9)
    return f"median {2**median // 2:,} to {2**median - 1:,} {unit}; 90% have under {2**most:,}"


def _held_out(stats: Stats, holdout: Holdout) -> str:
    if not stats.validation_rows:
        return f"none, since no {holdout.by} that gives a row was drawn; a larger --holdout draws more"
    rows = f"{stats.validation_rows:,} rows ({stats.validation_rows / max(stats.rows, 1):.1%})"
    files = f"{rows} from {stats.validation_documents:,} documents"
    if holdout.by == "repository":
        return f"{files}: {holdout.held_out_repositories:,} of {holdout.repositories:,} repositories, each whole"
    return f"{files}, by whole files"


def _task_rows(tasks: HeldOutTasks, until: str | None) -> Iterator[tuple[str, str]]:
    origin = f"the lines added since {one_cell(until)} in " if until else ""
    languages = ", ".join(f"{count:,} {one_cell(name)}" for name, count in itertools.islice(tasks.languages.items(), 4))
    yield "Held-out tasks", f"{tasks.count:,} with a middle, from {origin}{counted(tasks.files, 'file')}: {languages}"
    gain = tasks.detectable_gain
    words = f"about {gain * 100:.0f} points of exact match" if gain else "none, with so few files"
    if not gain or gain > _USUAL_GAIN:
        words += f"; tuning often gains less, so give {'an earlier --until' if until else 'more code, or --until'}"
    yield "Detectable gain", words


def _part(size: int, composition: Composition, unit: str) -> str:
    width = len(f"{composition.total:,}")
    return f"{size / max(composition.total, 1):6.1%} {size:{width},} {unit}"


def _titled(title: str, cells: list[str]) -> Iterator[tuple[str, str]]:
    for index, cell in enumerate(cells):
        yield "" if index else title, cell


def _quantile(bins: list[int], share: float) -> int:
    """Returns the number of the bin in which the quantile lies."""
    return bisect.bisect_left(list(itertools.accumulate(bins)), share * sum(bins))
