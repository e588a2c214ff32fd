"""What a transform decides for each block: whether it becomes an example, where it is cut, and in which order."""

from typing import TYPE_CHECKING, NamedTuple

from fim._base.errors import FimError
from fim._core.blocks import Block, blocks_of
from fim._core.cutters import CUTTERS, characters
from fim._core.cutters.base import Cut, NoCut, Stretch, TokenStarts
from fim._core.documents import Document, Group
from fim._core.draws import Draws, Key, draw, happens
from fim._core.formatter import Formatter
from fim._core.mix import parse_mix, pick_kind
from fim._core.sections import narrowed, pick_section

if TYPE_CHECKING:
    from fim._core.transform import Transform


class Split(NamedTuple):
    """A text in three pieces: `prefix + middle + suffix` is the source.

    Attributes:
        prefix: The text before the middle.
        middle: What the model learns to write.
        suffix: The text after the middle.
        order: "psm" or "spm".
    """

    prefix: str
    middle: str
    suffix: str
    order: str


class Written(NamedTuple):
    """One block as text, and what was done to it."""

    text: str
    split: Split | None = None
    span: str = ""  # the kind of span, or why it fell back to characters
    middle_stop: int = 0  # where the middle ends in `text`
    spelled: str | None = None  # a control token that the block spells, for which it was left alone


class Splitter:
    def __init__(self, transform: "Transform", keeps_headers: bool = False) -> None:
        self.transform = transform
        self._keeps_headers = keeps_headers
        self.formatter = Formatter(transform.preset)
        self._mix = parse_mix(transform.span)
        self.needs_tokens = any(CUTTERS[kind].needs_tokens for kind in self._mix)
        self.needs_room = any(CUTTERS[kind].needs_room for kind in self._mix)
        self.needs_language = "syntax" in self._mix and transform.language is None
        self.versions: dict[str, str] = {}  # of the libraries that decide the cuts
        for kind in self._mix:
            self.versions |= CUTTERS[kind].versions()

    def blocks(self, document: Document | Group, key: Key = None) -> list[Block]:
        return blocks_of(document, self.formatter, self.transform.seed, key, self._keeps_headers)

    def require_language(self) -> None:
        """Refuses syntax spans for a text that cannot tell its language, as they would all be cut at characters."""
        if self.needs_language:
            raise FimError(
                "Syntax spans need a language, and this text has none. Give the Transform one, as in "
                "language='python', or give records with a language or a path field."
            )

    def wants_example(self, draws: Draws) -> bool:
        return happens(draws.apply, self.transform.rate)

    def order(self, draws: Draws) -> str:
        return "spm" if happens(draws.order, self.transform.spm_rate) else "psm"

    def cut(
        self, block: Block, start: int, stop: int, draws: Draws, token_starts: TokenStarts | None = None
    ) -> tuple[Cut, str]:
        """The middle within block.text[start:stop], and its kind or why it fell back to characters."""
        language = block.language or self.transform.language
        stretch = Stretch(block.text, start, stop, block.pinned, language, token_starts)
        if not block.sections:
            return self._cut(stretch, draws)
        section = pick_section(block.sections, start, stop, draws)
        cut, span = self._cut(narrowed(stretch, section), draws)
        return Cut(section.start + cut.start, section.start + cut.stop), span

    def _cut(self, stretch: Stretch, draws: Draws) -> tuple[Cut, str]:
        kind = pick_kind(self._mix, draws)
        found = CUTTERS[kind].cut(stretch, draws)
        if isinstance(found, NoCut):
            return characters.cut(stretch, draws), found.reason
        return found, kind

    def split(self, block: Block) -> tuple[Split | None, str]:
        """A whole block's pieces and their kind of span, or None where it stays plain."""
        draws = draw(block.seed)
        if block.fixed or not self.wants_example(draws):
            return None, ""
        text = block.text
        cut, span = self.cut(block, block.pinned, len(text), draws)
        prefix_start = 0 if block.has_header else block.pinned
        split = Split(text[prefix_start : cut.start], text[cut.start : cut.stop], text[cut.stop :], self.order(draws))
        return split, span

    def write(self, block: Block) -> Written:
        """A block as text, with the tokens round it apart from BOS and the end token."""
        preset = self.transform.preset
        opener = self.formatter.as_text(preset.repo or "") if "repo" in block.opens else ""
        closer = self.formatter.as_text(preset.file or "") if block.closes == "file" else ""
        spelled = self.formatter.spelled_in(block.text[block.header_size :])
        if spelled:
            return Written(opener + block.text + closer, spelled=spelled)
        split, span = self.split(block)
        if split is None:
            return Written(opener + block.text + closer)
        path_line = "" if block.has_header else block.text[: block.pinned]
        example = opener + self.formatter.example(split.prefix, split.middle, split.suffix, split.order, path_line)
        if "bos" in block.opens:
            example = self.formatter.without_opening_space(example)
        return Written(example + self.formatter.as_text(preset.middle_end or "") + closer, split, span, len(example))
