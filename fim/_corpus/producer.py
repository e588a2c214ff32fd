"""From documents to output rows, for each of the four kinds of output."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.records import Record
from fim._core.documents import Block, Document, blocks_of
from fim._core.layout import PIECES
from fim._corpus.settings import Settings
from fim._corpus.shards import Content
from fim._tokens.encoder import Encoder
from fim._tokens.examples import ExampleBuilder, Mark
from fim._tokens.ids import join
from fim._tokens.rows import RowFiller
from fim._tokens.tokenizer import LossyText


class Item(NamedTuple):
    document: Document
    kept: Record
    place: object  # prints as where the document came from


class Output(NamedTuple):
    content: Content
    kept: Record
    marks: list[Mark]


class Producer:
    def __init__(self, settings: Settings, encoder: Encoder | None) -> None:
        self._settings = settings
        self._transform = settings.transform
        self._encoder = encoder
        self._place: object = None
        self.stats: Counter[str] = Counter()

    def rows(self, items: Iterable[Item]) -> Iterator[Output]:
        settings = self._settings
        try:
            if not self._encoder:
                yield from map(self._text, items)
            elif not settings.context_length:
                yield from (self._ids(self._encoder._builder, item) for item in items)
            else:
                filler = RowFiller(self._encoder._builder, settings.context_length, settings.level, settings.overflow)
                filler.stats = self.stats
                blocks = (block for item in items for block in self._blocks(item))
                yield from (Output(row.ids, {}, row.marks) for row in filler.rows(blocks))
        except LossyText as error:
            raise FimError(
                f"{self._place}: {error} Normalise the text first, or leave such documents out with --on-error skip."
            ) from None

    def _blocks(self, item: Item) -> list[Block]:
        self._place = item.place
        return blocks_of(item.document, self._transform.preset, self._transform.seed, None)

    def _text(self, item: Item) -> Output:
        parts: list[str] = []
        marks, start = [], 0
        for block in self._blocks(item):
            text, split, span, tail, spelled = self._transform._write(block)
            self.stats["fragments"] += not block.fixed
            self.stats["spelled_documents"] += bool(spelled)
            stop = start + len(text)
            if split:
                middle = stop - tail - len(split.middle)
                sizes = len(split.prefix), len(split.middle), len(split.suffix)
                marks.append(Mark(start, middle, stop, split.order, span, sizes))
            parts.append(text)
            start = stop
        return Output("".join(parts), item.kept, marks)

    def _ids(self, builder: ExampleBuilder, item: Item) -> Output:
        parts, marks, start = [], [], 0
        for block in self._blocks(item):
            ids, mark = builder.whole(block)
            self.stats["fragments"] += not block.fixed
            if mark:
                marks.append(mark.moved(start))
            parts.append(ids)
            start += len(ids)
        return Output(join(parts), item.kept, marks)


def count_examples(stats: Counter[str], marks: list[Mark]) -> None:
    """Orders, kinds of span, and piece lengths by powers of two."""
    stats.update(mark.order for mark in marks)
    stats.update({f"span_{span}": count for span, count in Counter(mark.span for mark in marks).items()})
    for piece, sizes in zip(PIECES.values(), zip(*(mark.sizes for mark in marks), strict=True), strict=False):
        stats.update({f"{piece}_{bits}": count for bits, count in Counter(map(int.bit_length, sizes)).items()})
