"""Checking one shard's rows: on their own, and against its documents where those are at hand.

The documents check a shard twice over. Making its rows again shows any change to it. Undoing its rows shares no
code with making them, and so would also show a fault in the transform itself.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fim._audit.matcher import Matcher
from fim._audit.pieces import in_source_order
from fim._audit.undo import Broken, Fragment, Part, Undo
from fim._base.errors import brief
from fim._core.blocks import Block
from fim._core.documents import Document, Group
from fim._corpus.job import Job
from fim._outputs.formats.base import LOSS_MASK, StoredRow
from fim._outputs.shard import read_shard
from fim._packing.makers import Content, OutputRow

Inputs = Iterator[Document | Group] | None  # None where they are gone


class Scope(NamedTuple):
    """What can be checked of a run."""

    can_undo: bool
    can_replay: bool
    spelled: int  # how many documents of a text run spell a control token, and so cannot be undone


class ShardCheck:
    def __init__(self, job: Job, shard: dict[str, Any], scope: Scope) -> None:
        self.path = job.folder.path / shard["file"]
        self.row = 0  # the number of the last one read
        self._job = job
        self._settings = job.settings
        self._shard = shard
        self._scope = scope
        self._builder = job.builder()
        self._splitter = job.settings.splitter()
        self._undo = Undo(job.settings.transform.preset, self._builder)
        self._can_undo = scope.can_undo
        self._examples = 0
        self._excused = 0  # rows of text that could not be undone

    def run(self, documents: Inputs) -> None:
        """Raises Broken for the first thing that is wrong."""
        is_best_fit = self._settings.packing == "best-fit"
        contents: Iterator[Content]
        if documents is not None and self._scope.can_replay:
            to_replay = documents
            if self._can_undo:
                documents, to_replay = itertools.tee(documents)
            rows = self._equal_to(self._job.rows(to_replay, Counter()), self._rows())
            contents = in_source_order(rows) if is_best_fit else (row.content for row in rows)
        else:
            contents = (row.content for row in self._rows())
            if is_best_fit:  # only making the rows again tells their order
                documents = None
                self._can_undo = self._can_undo and self._settings.level == "context"
        if not self._can_undo:
            for _ in contents:
                pass  # reading a row is what checks it
        elif self._builder:
            self._match(self._id_fragments(contents), documents)
        else:
            self._check_texts(contents, documents)
        self._check_counts()

    def _check_counts(self) -> None:
        rows, examples = self._shard["rows"], self._shard["examples"]
        if self.row != rows:
            raise Broken(f"the shard ends here, and the manifest gives it {rows} rows")
        # A document that spells the sentinels may look like examples, and may hide those of its repository.
        has_too_many = self._examples > examples and not self._scope.spelled
        has_too_few = self._examples < examples and not (self._excused and self._settings.repo_field)
        if self._can_undo and (has_too_many or has_too_few):
            raise Broken(f"the shard has {self._examples} whole examples, and the manifest gives it {examples}")

    def _rows(self) -> Iterator[StoredRow]:
        settings = self._settings
        other_columns = [LOSS_MASK, *settings.keep_columns] if settings.loss_mask else list(settings.keep_columns)
        for row in read_shard(settings.output_format, self.path, settings.column):
            self.row += 1
            if not isinstance(row.content, memoryview if self._builder else str):
                raise Broken(f"its {settings.column} is {brief(row.content)}")
            if settings.context_length and len(row.content) != settings.context_length:
                raise Broken(f"it has {len(row.content)} ids in place of {settings.context_length}")
            if row.kept.keys() != set(other_columns):
                raise Broken(f"its other columns are {list(row.kept)}, in place of {other_columns}")
            if settings.loss_mask and not _is_a_mask(row.kept[LOSS_MASK], len(row.content)):
                raise Broken(f"its {LOSS_MASK} is {brief(row.kept[LOSS_MASK])}, in place of a 0 or 1 for each id")
            yield row

    def _equal_to(self, expected_rows: Iterator[OutputRow], rows: Iterator[StoredRow]) -> Iterator[OutputRow]:
        """Passes on each row once the stored one is seen to equal it."""
        for row in rows:
            expected = next(expected_rows, None)
            if expected is None:
                raise Broken("it holds more than the inputs do")
            if row.content != expected.content:
                raise Broken("it differs from what the inputs give")
            if self._settings.loss_mask and row.kept[LOSS_MASK] != expected.loss_mask().tolist():
                raise Broken(f"its {LOSS_MASK} differs from what the inputs give")
            for name, value in expected.kept.items():
                if not self._settings.output_format.gives_back(value, row.kept[name]):
                    raise Broken(f"its {name!r} is {brief(row.kept[name])}, which differs from the input's")
            yield expected
        if next(expected_rows, None) is not None:
            raise Broken("the inputs give more rows after it")

    def _id_fragments(self, contents: Iterator[Content]) -> Iterator[Fragment]:
        rows = (_without_padding(self._parts(content)) for content in contents)
        if self._settings.level == "document" and self._settings.context_length:  # chunked, so rows run on
            return self._undo.fragments(itertools.chain.from_iterable(rows))
        return itertools.chain.from_iterable(map(self._undo.fragments, rows))

    def _check_texts(self, texts: Iterator[Content], documents: Inputs) -> None:
        """Each row is one document."""
        for text in texts:
            own = None if documents is None else list(itertools.islice(documents, 1))
            try:
                self._match(self._undo.fragments([*self._parts(text), "end"]), own)
            except Broken:
                self._excused += 1
                if self._excused > self._scope.spelled:
                    raise
        self._match([], documents)  # no document may be left

    def _parts(self, content: Content) -> list[Part]:
        """A row that is one document must open and close as one."""
        parts = self._undo.parts(content)
        settings, preset = self._settings, self._settings.transform.preset
        if settings.context_length:
            return parts
        opening = []
        if self._builder and preset.bos:
            opening.append("end" if preset.bos == preset.end else "bos")
        if settings.repo_field and preset.repo and settings.metadata_rate == 1:
            opening.append("repo")
        if parts[: len(opening)] != opening:
            raise Broken(f"it does not open with the tokens {opening}")
        if self._builder and parts[-1:] != ["end"]:
            raise Broken("it does not close with the end token")
        return parts

    def _match(self, fragments: Iterable[Fragment], documents: Iterable[Document | Group] | None) -> None:
        matcher = Matcher(
            self._blocks(documents or ()),
            self._undo.is_spaced,
            may_carry=self._settings.level == "context",
            may_repeat=self._settings.overflow == "spread",
        )
        for fragment in fragments:
            if fragment.is_example:
                self._examples += 1
            if documents is not None:
                matcher.take(fragment)
        matcher.finish()

    def _blocks(self, documents: Iterable[Document | Group]) -> Iterator[Block]:
        for document in documents:
            for block in self._splitter.blocks(document):
                yield self._builder.normalised(block) if self._builder else block


def _is_a_mask(mask: object, size: int) -> bool:
    if not isinstance(mask, list) or len(mask) != size:
        return False
    return set(map(type, mask)) <= {int} and set(mask) <= {0, 1}


def _without_padding(parts: list[Part]) -> list[Part]:
    while parts and parts[-1] == "pad":
        parts.pop()
    return parts
