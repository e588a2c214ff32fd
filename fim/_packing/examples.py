"""Building one FIM example as token ids: for a whole block, or for as much of it as fits a row.

A *position* counts a block's tokens, and an *offset* its characters.
"""

import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct  # several are made for each example, in a fraction of a named tuple's time

from fim._base.text import without_surrogates
from fim._core.blocks import Block, opening_block, rewrite_sections
from fim._core.documents import RepositoryDocument, document_from, has_language_field
from fim._core.draws import Draws, Key, draw
from fim._core.presets import LAYOUTS, PIECES, SENTINELS, adjoins, arrange
from fim._core.repositories import File, prefix_with_files
from fim._core.transform import Splitter, Transform, with_default_preset
from fim._packing.rows import Mark
from fim._tokenizers.loading import (
    DEFAULT_PRESET,
    bind,
    load_vocabulary,
    needs_added_sentinels,
    preset_for,
    require_tokens,
    tokenizer_for,
)
from fim._tokenizers.tokenizer import Tokenizer
from fim._tokenizers.vocabulary import NO_IDS, Ids, ids_of, join


class EncodedText(Struct, frozen=True):
    ids: Ids
    mark: Mark | None = None  # None for plain text


class FittedExample(Struct, frozen=True):
    """An example that fits its room, and the position in its block at which its text stops."""

    example: EncodedText
    stop: int
    lacks_path: bool  # it continues a file that opened with one


class Lead(Struct, frozen=True):
    """What an example opens with, besides its own text."""

    ids: Ids = NO_IDS  # BOS, and the tokens that open its repository
    path_line: str = ""  # of the file that it continues
    repeated: int = 0  # how many ids the repository's opening and that path take


class _Front(Struct, frozen=True):
    """The parts of an example that do not depend on where its suffix ends."""

    lead: Ids  # with a path that goes outside the prefix
    prefix: Ids
    middle: Ids
    order: str
    span: str
    suffix_offset: int


class _Suffix(Struct, frozen=True):
    ids: Ids
    stop: int  # a position in the block


class TokenizedBlock:
    """A block as plain token ids, with the offset at which each token starts."""

    def __init__(self, block: Block, ids: Ids, tokenizer: Tokenizer, spaced: bool, closer_size: int = 1) -> None:
        """`ids` includes the tokens that open and close the block. With `spaced`, its text gained a first space."""
        self.block = block
        self.ids = ids
        self.last = len(ids) - closer_size  # where its closer starts
        self.offsets = tokenizer.offsets(ids, spaced)  # by position
        self._starts_inside = tokenizer.starts_inside

    def count_markers(self, widths: Mapping[int, int]) -> None:
        """Corrects the offsets for a header's markers, which are control tokens that stand for `widths` characters."""
        offsets = np.asarray(self.offsets)
        for position in np.flatnonzero(np.isin(self.ids, list(widths))):
            offsets[position + 1 :] += widths[self.ids[position]]

    def splits_character(self, position: int) -> bool:
        return bool(self._starts_inside[self.ids[position]])

    def boundary(self, position: int) -> int:
        """The last position, up to this one and within the text, that is between characters."""
        if position >= self.last:
            return self.last
        while position > 0 and self._starts_inside[self.ids[position]]:
            position -= 1
        return max(position, 0)

    def token_starts(self, start: int, stop: int) -> Sequence[int]:
        """The offsets in start..stop, both included, that are between two tokens."""
        positions = range(bisect_left(self.offsets, start), bisect_left(self.offsets, stop + 1))
        whole = (position for position in positions if not self._starts_inside[self.ids[position]])
        return sorted({self.offsets[position] for position in whole})


class ExampleBuilder:
    """A transform bound to a tokenizer. The first arguments are those of `Encoder`."""

    def __init__(self, transform: Transform, tokenizer: Any, add_sentinels: bool, keeps_headers: bool = False) -> None:
        if tokenizer is None:
            tokenizer = tokenizer_for(transform.preset)
            add_sentinels = add_sentinels or needs_added_sentinels(transform.preset)
        self.vocabulary = load_vocabulary(tokenizer)
        self.transform = with_default_preset(transform, lambda: preset_for(self.vocabulary) or DEFAULT_PRESET)
        self.splitter = Splitter(self.transform, keeps_headers)
        self.adds_sentinels = add_sentinels or self.vocabulary.library == "bytes"
        preset = self.transform.preset
        self.special = bind(self.vocabulary, preset, self.adds_sentinels)
        self.tokenizer = Tokenizer(self.vocabulary)
        # What goes before a document and before a prefix.
        self.space = " " if self.vocabulary.implicit_space and preset.leading_space else ""

        self._tokens = {role: ids_of([number]) for role, number in self.special.items()}
        # OLMo's data has its file separator as ordinary text, so a closer may be several ids.
        self.file_is_text = bool(preset.file) and preset.file_may_be_text and "file" not in self.special
        if preset.file and self.file_is_text:
            self._tokens["file"] = self.tokenizer.encode(preset.file)
        marker_ids = {marker: self.special[marker] for marker in preset.header if marker in self.special}
        self._header_encoder = _HeaderEncoder(marker_ids, self.tokenizer)
        self._sentinels = {slot: self.token(role) for slot, role in SENTINELS.items()}
        self._middle_end = self.token("middle_end")
        self._layouts = self.splitter.formatter.layouts
        self._joint_orders = {order for order, layout in self._layouts.items() if preset.joint and adjoins(layout)}
        # By order: how many tokens an example adds to its text, apart from BOS and its closer.
        self.overhead = {}
        for order, layout in self._layouts.items():
            sentinels = [slot for slot in LAYOUTS[layout] if slot not in PIECES]
            self.overhead[order] = len(sentinels) + len(self._middle_end)
        self._largest_frame = len(self.token("bos")) + max(self.overhead.values())

    def token(self, role: str) -> Ids:
        """The token that plays this role, or no ids where the preset has none."""
        return self._tokens.get(role, NO_IDS)

    def require_files(self) -> None:
        preset = self.transform.preset
        self.splitter.formatter.require_files()
        needed = [preset.repo] if self.file_is_text else [preset.repo, preset.file]
        require_tokens(self.vocabulary, preset, [token for token in needed if token])

    def blocks(self, given: object, key: Key) -> list[Block]:
        """The blocks of a user's document, ready to encode. A null has none."""
        document = document_from(given)
        if document is None:
            return []
        if isinstance(document, RepositoryDocument):
            self.require_files()
        if given and not has_language_field(given):
            self.splitter.require_language()
        return [_without_surrogates(block) for block in self.splitter.blocks(document, key)]

    def normalised(self, block: Block) -> Block:
        """Returns the block with its text as the tokenizer normalises it; the same object if nothing changes.

        The methods below take normalised blocks. It is done before cutting, since a cut could part a letter from its
        accent.
        """
        if not self.vocabulary.normal_forms or block.text.isascii():
            return block
        if block.sections:
            text, sections = rewrite_sections(block.text, block.sections, self.vocabulary.normalise)
            return block if text == block.text else block._replace(text=text, sections=sections)
        pinned = self.vocabulary.normalise(block.text[: block.pinned])  # it ends a line, so it goes on its own
        text = pinned + self.vocabulary.normalise(block.text[block.pinned :])
        return block if text == block.text else block._replace(text=text, pinned=len(pinned))

    def plain(self, block: Block) -> Ids:
        head = self._header_encoder.head(block.text, 0, block.header_size)
        text = self.space + block.text if self._is_spaced(block) else block.text[head.stop :]
        return join([*map(self.token, block.opens), head.ids, self.tokenizer.encode(text), self._tokens[block.closes]])

    def tokenized(self, block: Block) -> TokenizedBlock:
        closer_size = len(self._tokens[block.closes])
        source = TokenizedBlock(block, self.plain(block), self.tokenizer, self._is_spaced(block), closer_size)
        if block.has_header:
            source.count_markers(self._header_encoder.widths)
        return source

    def lead(self, with_bos: bool) -> Lead:
        return Lead(self.token("bos")) if with_bos else Lead()

    def standalone_lead(self, block: Block, length: int, continues: bool) -> Lead:
        """Returns the lead of an example that sees none of its document's earlier text, as an editor's prompt would.

        The repository's name and the path are left out where they would take over half a row of `length`.
        """
        bos = self.token("bos")
        if block.repository is None:
            return Lead(bos)
        opening = opening_block(self.splitter.formatter, block.repository)
        ids = self.plain(self.normalised(opening)) if opening else bos
        path_line = block.text[: block.pinned] if continues else ""
        repeated = len(ids) - len(bos) + len(self.tokenizer.encode(path_line))
        if repeated > length // 2:
            return Lead(bos)
        return Lead(ids, path_line, repeated)

    def frame_size(self, block: Block, lead: Lead) -> int:
        """How many ids an example may need besides those of its own text."""
        return self._largest_frame + lead.repeated + len(self._tokens[block.closes])

    def encode_block(self, block: Block) -> EncodedText:
        """Encodes a whole block, transformed if it is chosen, as document level does."""
        draws = draw(block.seed)
        if not self.splitter.is_chosen(block, draws):
            return EncodedText(self.plain(block))
        source = self.tokenized(block) if self.splitter.needs_tokens else None
        return self.encode_range(block, source, 0, len(block.text), draws, self.lead("bos" in block.opens))

    def encode_range(
        self, block: Block, source: TokenizedBlock | None, start: int, stop: int, draws: Draws, lead: Lead
    ) -> EncodedText:
        """Returns the example for exactly the characters start..stop-1, however long it turns out."""
        front = self._front(block, source, start, stop, draws, self.splitter.order(draws), lead)
        suffix = self.tokenizer.encode(block.text[front.suffix_offset : stop])
        return self._join(front, suffix, block.closes)

    def fit(
        self, source: TokenizedBlock, position: int, room: int, draws: Draws, lead: Lead, closes_early: str = "end"
    ) -> FittedExample | None:
        """Returns the example for the longest fragment from `position` that fits in `room` ids.

        A piece encoded alone may take more tokens than it did within the block. So the prefix and the middle are
        cut from a fragment that would just fill the room, and the suffix gets what they leave. Only if that is
        less than nothing is the fragment shortened and cut again. `closes_early` is the role of the token that
        closes an example which stops before its block does.
        """
        block, offsets = source.block, source.offsets
        start = offsets[position]
        code_start = block.code_start(start)
        order = self.splitter.order(draws)
        text_room = room - self.overhead[order] - len(self._tokens[block.closes])
        # BOS may be counted both in the room and in the fragment. The suffix takes up that slack.
        end = source.boundary(position + text_room - lead.repeated)
        while offsets[end] > code_start:
            front = self._front(block, source, start, offsets[end], draws, order, lead)
            suffix_room = text_room - len(front.lead) - len(front.prefix) - len(front.middle)
            suffix = self._suffix(source, position, front.suffix_offset, code_start, suffix_room)
            if suffix:
                closes = block.closes if suffix.stop == source.last else closes_early
                lacks_path = block.has_path and start > 0 and not lead.path_line
                return FittedExample(self._join(front, suffix.ids, closes), suffix.stop, lacks_path)
            excess = max(-suffix_room, 1)
            end = source.boundary(end - excess)
        return None

    def prompt(
        self,
        prefix: str,
        suffix: str,
        order: str,
        path: str | None = None,
        repo: str | None = None,
        files: tuple[File, ...] = (),
        *,
        splits_last_line: bool = False,
    ) -> Ids:
        """The ids after which a model writes the middle. No text may have a lone surrogate.

        `splits_last_line` encodes the cursor's line apart from the rest of the prefix, as llama-server does.
        """
        formatter, normalise, encode = self.splitter.formatter, self.vocabulary.normalise, self.tokenizer.encode
        layout = formatter.layout(order)
        lead = self.token("bos")
        has_context = path or repo or files
        if has_context and self.transform.preset.file:
            lead = self._before_last_file(repo or "", files)
            path_line = formatter.path_line(path)
            if self.transform.preset.path == "outside":
                lead = join([lead, encode(normalise(path_line))])
            else:
                prefix = path_line + prefix
            prefix = normalise(prefix)
            header_size = 0  # a repository's files have no header
        else:
            prefix = normalise(prefix_with_files(prefix, path, files) if has_context else prefix)
            header_size = formatter.header_size(prefix)
        head = self._header_encoder.head(prefix, 0, header_size)
        space = self.space if prefix and not head.stop else ""
        text = space + prefix[head.stop :]
        pieces = [text]
        if splits_last_line:
            above, newline, last_line = text.rpartition("\n")
            pieces = [above + newline, last_line]
        prefix_ids = join([head.ids, *map(encode, pieces)])
        parts = arrange(layout, self._sentinels, prefix_ids, NO_IDS, encode(normalise(suffix)))
        return join([lead, *parts])

    def pair(self, prefix: str, middle: str, suffix: str, order: str, **repo_context: Any) -> tuple[Ids, Ids]:
        """The ids of a prompt and of its middle. `repo_context` is the rest of what `prompt` takes."""
        normalised = self.vocabulary.normalise(middle)
        preset = self.transform.preset
        context_is_in_prefix = bool(repo_context) and (not preset.file or preset.path == "inside")
        if order not in self._joint_orders or not middle or not (prefix or context_is_in_prefix):
            return self.prompt(prefix, suffix, order, **repo_context), self.tokenizer.encode(normalised)
        both = self.prompt(prefix + middle, suffix, order, **repo_context)
        middle_size = self.tokenizer.tokens_ending(both, len(normalised))  # a token across the cut is the middle's
        return both[:-middle_size], both[-middle_size:]

    def _before_last_file(self, repo: str, files: tuple[File, ...]) -> Ids:
        """BOS, the repository's opening and `files`, each with the file token after it."""
        self.require_files()
        formatter = self.splitter.formatter
        opening = opening_block(formatter, repo)
        blocks = [opening] if opening else []
        for file in files:
            opens = () if blocks else ("bos",)
            blocks.append(Block(formatter.path_line(file.path) + file.text, b"", opens, "file"))
        if not blocks:
            return self.token("bos")
        return join([self.plain(self.normalised(block)) for block in blocks])

    def _is_spaced(self, block: Block) -> bool:
        if not (self.space and block.text and block.opens == ("bos",)):
            return False
        return self._header_encoder.head(block.text, 0, block.header_size).stop == 0

    def _front(
        self, block: Block, source: TokenizedBlock | None, start: int, stop: int, draws: Draws, order: str, lead: Lead
    ) -> _Front:
        """Cuts the characters start..stop-1, and encodes all but the suffix."""
        text, encode = block.text, self.tokenizer.encode
        code_start = block.code_start(start)
        cut, span = self.splitter.cut(block, code_start, stop, draws, source.token_starts if source else None)
        lead_ids = lead.ids
        head = NO_IDS
        pinned = lead.path_line + text[start:code_start]
        if pinned and block.has_header:
            head, head_stop = self._header_encoder.head(text, start, code_start)
            pinned = text[head_stop:code_start]
        elif pinned and self.transform.preset.path == "outside":
            lead_ids = join([lead_ids, encode(pinned)])
            pinned = ""
        prefix = pinned + text[code_start : cut.start]
        if prefix and not len(head):
            prefix = self.space + prefix
        prefix_ids, middle_ids = self._prefix_and_middle(prefix, text[cut.start : cut.stop], order)
        if len(head):
            prefix_ids = join([head, prefix_ids])
        return _Front(lead_ids, prefix_ids, middle_ids, order, span, cut.stop)

    def _prefix_and_middle(self, prefix: str, middle: str, order: str) -> tuple[Ids, Ids]:
        encode = self.tokenizer.encode
        if order not in self._joint_orders:
            return encode(prefix), encode(middle)
        both = encode(prefix + middle)
        prefix_size = self.tokenizer.tokens_within(both, len(prefix))  # a token across the cut is the middle's
        return both[:prefix_size], both[prefix_size:]

    def _suffix(self, source: TokenizedBlock, position: int, start: int, code_start: int, room: int) -> _Suffix | None:
        """The suffix from offset `start` that best fills `room`, and ends where the block's own tokens carry on.

        Each try moves the end by as many tokens as the last one had to spare, until an end repeats.
        """
        offsets = source.offsets
        first = bisect_left(offsets, start, position)
        end = first + room
        if offsets[first] > start:  # the cut split a token, whose rest needs room too
            end -= 1
        end = source.boundary(end)
        best = None
        tried = []
        while end not in tried and offsets[end] >= start and offsets[end] > code_start:
            tried.append(end)
            ids = self.tokenizer.encode(source.block.text[start : offsets[end]])
            spare = room - len(ids)
            if spare == 0:
                return _Suffix(ids, end)
            if spare > 0 and (best is None or end > best.stop):
                best = _Suffix(ids, end)
            end = source.boundary(end + spare)
        return best

    def _join(self, front: _Front, suffix: Ids, closes: str) -> EncodedText:
        prefix, middle, order = front.prefix, front.middle, front.order
        parts = arrange(self._layouts[order], self._sentinels, prefix, middle, suffix)
        closer = self._tokens[closes]
        ids = join([front.lead, *parts, self._middle_end, closer])
        middle_start = len(ids) - len(closer) - len(self._middle_end) - len(middle)  # every layout has the middle last
        sizes = len(prefix), len(middle), len(suffix)
        return EncodedText(ids, Mark(0, middle_start, len(ids), order, front.span, sizes))


class _EncodedHeader(NamedTuple):
    """A header's token ids, through its last marker. What follows is encoded as usual."""

    ids: Ids
    stop: int  # the offset after it


class _HeaderEncoder:
    """Encodes a document's header, whose markers are tokens where the vocabulary has them."""

    def __init__(self, ids: dict[str, int], tokenizer: Tokenizer) -> None:
        """`ids` has the markers that are tokens."""
        self._ids = ids
        self._tokenizer = tokenizer
        self._any_marker = re.compile("|".join(map(re.escape, ids)))
        self.widths = {number: len(marker) for marker, number in ids.items()}  # in characters, by id

    def head(self, text: str, start: int, header_stop: int) -> _EncodedHeader:
        """Encodes text[start:header_stop] through its last marker."""
        if not self._ids:
            return _EncodedHeader(NO_IDS, start)
        parts = []
        for marker in self._any_marker.finditer(text, start, header_stop):
            parts.append(self._tokenizer.encode(text[start : marker.start()]))
            parts.append(ids_of([self._ids[marker.group()]]))
            start = marker.end()
        return _EncodedHeader(join(parts), start)


def _without_surrogates(block: Block) -> Block:
    repository = block.repository and without_surrogates(block.repository)
    return block._replace(text=without_surrogates(block.text), repository=repository)
