"""From documents to pairs. docs/fine-tuning.md gives the rules."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from fim._base.records import Record
from fim._core.documents import UNKNOWN_LANGUAGE, Document
from fim._core.draws import Draws, below, draw, fingerprint, happens
from fim._core.presets import Formatter, Preset
from fim._core.repositories import File
from fim._core.spans import Cut, mix_without, pick_kind
from fim._core.transform import Splitter, Transform
from fim._filters.near_duplicates import is_licence_file
from fim._packing.examples import ExampleBuilder
from fim._packing.makers import Documents, OutputRow
from fim._packing.rows import DOCUMENT_SIZE, Mark
from fim._pairs.columns import LLAMA_SERVER_NAMES, UNUSED, has_llama_servers_layout
from fim._pairs.context import Context, ContextFinder
from fim._pairs.lines import Lines, TokenCounter, drawn_room, fit_window, own_lines
from fim._pairs.middles import cut_middle
from fim._pairs.options import PairOptions
from fim._tokenizers.vocabulary import Ids, join

_LINES_PER_PAIR = 10
_LINES_PER_HELD_OUT_PAIR = 3  # so that a few files give enough tasks
_MAX_PAIRS = 50  # of one file, so that no file sets the model's style
_TRIES = 8  # for each pair
_SPARE_PAIRS = 12  # beyond twice the count; a drawn kind may not be there, as a file of one line has no block

# The shares of the training pairs whose prompts are as an editor's server makes them. The rest have the real names.
_WITHOUT_NAMES = 0.2  # and so without other files
_AS_LLAMA_SERVER = 0.4  # where the preset has its layout


class _PairParts(NamedTuple):
    prefix: str
    middle: str
    suffix: str
    order: str
    files: tuple[File, ...]
    is_as_llama_server: bool = False


class _Pair(NamedTuple):
    parts: _PairParts
    prompt: str
    completion: str
    size: int  # in tokens
    ids: Ids
    prompt_size: int  # among the ids


class PairRows:
    """Makes one row per pair. `listener` is called for each file that gives no pair."""

    def __init__(
        self,
        transform: Transform,
        options: PairOptions,
        builder: ExampleBuilder,
        listener: Callable[[str, Record], None] | None,
    ) -> None:
        self._transform = transform
        self._splitter = Splitter(transform)
        self._options = options
        self._listener = listener
        self._writer = _PairWriter(transform.preset, builder)
        self._frame_size = self._writer.frame_size()
        self._mix = options.mix
        self._mix_without_syntax = mix_without(self._mix, "syntax")
        self._finder: ContextFinder | None = None

    def rows(self, documents: Documents, stats: Counter[str]) -> Iterator[OutputRow]:
        for document in documents:
            assert isinstance(document, Document)
            lines = self._lines(document)
            made = 0
            for kind, pair in self._pairs(document, lines, stats):
                made += 1
                _add_to_stats(stats, pair)
                yield self._row(document, kind, pair)
            if not made:
                stats["unused_files"] += 1
                if self._listener:
                    reason = self._why_unused(document, lines)
                    self._listener(UNUSED, {"repo": document.repo, "path": document.path, "reason": reason})

    def _pairs(self, document: Document, lines: Lines, stats: Counter[str]) -> Iterator[tuple[str, _Pair]]:
        mix = self._mix if lines.language else self._mix_without_syntax
        if not lines.worthwhile or not mix or is_licence_file(document.path, document.label):
            return
        self._open_context(document)
        seed = fingerprint(self._transform.seed, "pairs", document.text)
        count = self._pair_count(document, lines)
        taken: set[Cut] = set()
        for number in range(2 * count + _SPARE_PAIRS):
            if len(taken) == count:
                return
            own = draw(seed, number)
            kind = pick_kind(mix, own)
            for cut in self._cuts(lines, kind, seed, number, count):
                pair = None if cut in taken else self._fitted(document, lines, cut, own)
                if pair is None:
                    continue
                if self._contains_control_token(pair.parts, document):
                    stats["spelled_pairs"] += 1
                else:
                    taken.add(cut)
                    yield kind, pair
                break

    def _cuts(self, lines: Lines, kind: str, seed: bytes, number: int, count: int) -> Iterator[Cut]:
        """Yields middles to try for one pair.

        Each pair starts in its own part of the file, so that together they cover it. Later tries go anywhere.
        """
        for attempt in range(_TRIES):
            draws = draw(seed + b"%d:" % attempt, number)
            place = below(draws.apply, len(lines.worthwhile))
            if attempt < _TRIES // 2 and number < count:
                place = (number * len(lines.worthwhile) + place) // count
            cut = cut_middle(kind, lines, lines.worthwhile[place], self._options.max_middle_tokens, draws)
            if cut:
                yield cut

    def _lines(self, document: Document) -> Lines:
        language = document.language or self._transform.language
        return Lines(document.text, language, self._writer.measure, self._options.max_tokens)

    def _pair_count(self, document: Document, lines: Lines) -> int:
        if self._options.per_file:
            return min(self._options.per_file, len(lines.text))  # more would only be tried in vain
        lines_per_pair = _LINES_PER_HELD_OUT_PAIR if document.is_held_out else _LINES_PER_PAIR
        return min(math.ceil(len(lines.worthwhile) / lines_per_pair), _MAX_PAIRS)

    def _open_context(self, document: Document) -> None:
        if document.repo_context is None:
            return
        if self._finder is None or self._finder.repository is not document.repo_context:
            writer = self._writer
            self._finder = ContextFinder(
                document.repo_context, self._options, writer.measure, writer.formatter.control_token_in
            )
        self._finder.open(document)

    def _fitted(self, document: Document, lines: Lines, cut: Cut, draws: Draws) -> _Pair | None:
        """Returns the pair for a middle, or None where the middle is too long or its own lines do not fit."""
        options, text = self._options, document.text
        middle = text[cut.start : cut.stop]
        least = own_lines(lines, cut)
        room = options.max_tokens - self._frame_size - (lines.tokens[least.stop] - lines.tokens[least.start])
        if room < 0 or self._writer.measure.count(middle) > options.max_middle_tokens:
            return None
        is_trained_on = not document.is_held_out  # a held-out pair is a task, which `fim-eval` prompts with its names
        lacks_names = is_trained_on and happens(draws.metadata, _WITHOUT_NAMES)
        is_as_llama_server = (
            is_trained_on
            and not lacks_names
            and self._writer.suits_llama_server
            and happens(draws.metadata, _WITHOUT_NAMES + _AS_LLAMA_SERVER)
        )
        context = self._finder.context(lines, cut, room) if self._finder and not lacks_names else Context()
        order = self._splitter.order(draws)

        def write(prefix: str, suffix: str) -> _Pair:
            return self._writer.write(
                _PairParts(prefix, middle, suffix, order, context.files, is_as_llama_server), document
            )

        room = drawn_room(max(room - context.size, 0), draws)
        return fit_window(lines, cut, room, draws, write, options.max_tokens)

    def _contains_control_token(self, parts: _PairParts, document: Document) -> bool:
        """Returns whether the pair contains a control token's text, which the text columns could not tell from it."""
        text = parts.prefix + parts.middle + parts.suffix
        if parts.files:
            text = f"{document.repo}\n{document.path}\n{text}"
        return self._writer.formatter.control_token_in(text) is not None

    def _why_unused(self, document: Document, lines: Lines) -> str:
        if not lines.worthwhile or is_licence_file(document.path, document.label):
            return "it has only blank lines, a licence, or lines over --max-tokens"
        if not lines.language and not self._mix_without_syntax:
            return "its language has no grammar, which syntax middles need"
        token = self._writer.formatter.control_token_in(document.text[lines.starts[lines.top] :])
        if token:
            return f"it spells the token {token}"
        return "no middle was found that fits --max-middle-tokens and --max-tokens"

    def _row(self, document: Document, kind: str, pair: _Pair) -> OutputRow:
        prefix, middle, suffix, order, files, _is_as_llama_server = pair.parts
        columns: Record = {
            "completion": pair.completion,
            "prefix": prefix,
            "middle": middle,
            "suffix": suffix,
            "files": [{"path": file.path, "text": file.text} for file in files],
            "repo": document.repo,
            "path": document.path,
            "language": document.label or self._transform.language or UNKNOWN_LANGUAGE,
            "kind": kind,
            "input_ids": np.asarray(pair.ids),
            "completion_mask": (np.arange(pair.size) >= pair.prompt_size).astype(np.int8),
        }
        size = len(pair.prompt)
        mark = Mark(0, size, size, order, kind, (len(prefix), len(middle), len(suffix)))
        return OutputRow(pair.prompt, columns, [mark])


def _add_to_stats(stats: Counter[str], pair: _Pair) -> None:
    middle = pair.parts.middle
    stats["fragments"] += 1
    stats["tokens"] += pair.size
    stats[DOCUMENT_SIZE] += pair.size
    stats[f"lines_{len(middle.encode().splitlines())}"] += 1
    if pair.parts.files:
        stats["context_examples"] += 1


class _PairWriter:
    """Lays a pair out. Its prompt is the one that `fim-eval generate` sends for the same pieces."""

    def __init__(self, preset: Preset, builder: ExampleBuilder) -> None:
        self.formatter = Formatter(preset)
        self.measure = TokenCounter(builder.tokenizer)
        self.suits_llama_server = has_llama_servers_layout(preset) and {"repo", "file"} <= builder.special.keys()
        self._preset = preset
        self._builder = builder
        self._end_role = "middle_end" if preset.middle_end else "end"  # generation stops at the first of the two
        self._end = self.formatter.as_text(getattr(preset, self._end_role))

    def write(self, parts: _PairParts, document: Document) -> _Pair:
        """Returns the pair as text and ids. The real names are written only beside other files."""
        prefix, middle, suffix, order, files, is_as_llama_server = parts
        repo_context: dict[str, Any] = {}
        if is_as_llama_server:
            repo_context = {**LLAMA_SERVER_NAMES, "files": files}
        elif files:
            repo_context = {"path": document.path, "repo": document.repo, "files": files}
        prompt = self._preset.prompt(prefix, suffix, order, **repo_context)
        if is_as_llama_server:
            repo_context["splits_last_line"] = True
        completion = middle + self._end
        builder = self._builder
        prompt_ids, middle_ids = builder.pair(prefix, middle, suffix, order, **repo_context)
        ids = join([prompt_ids, middle_ids, builder.token(self._end_role)])
        return _Pair(parts, prompt, completion, len(ids), ids, len(prompt_ids))

    def frame_size(self) -> int:
        """The most tokens that a pair takes besides its text."""
        empty = [_PairParts("", "", "", order, ()) for order in self.formatter.layouts]
        return max(self.write(parts, Document("")).size for parts in empty)
