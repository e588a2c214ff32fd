"""Checking one shard's rows: on their own, and against its documents where those are at hand."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from fim._audit.matcher import Matcher
from fim._audit.undo import Broken, Fragment, Part, Undo
from fim._core.documents import Document, Group
from fim._core.splitter import Splitter
from fim._corpus.job import Job
from fim._outputs.shard import read_shard
from fim._packing.makers import Content

Inputs = Iterator[Document | Group] | None  # None where they are gone


class ShardCheck:
    """`has_spelled` says that some documents of a text run spell a control token, and so cannot be read back."""

    def __init__(self, job: Job, shard: dict[str, Any], has_spelled: bool) -> None:
        self.path = job.folder.path / shard["file"]
        self.row = 0  # the number of the last one read
        self._job = job
        self._settings = job.settings
        self._shard = shard
        self._has_spelled = has_spelled
        self._examples = 0
        self._splitter = Splitter(job.settings.transform)
        self._undo = Undo(job.settings.transform.preset, job.builder())

    def run(self, documents: Inputs) -> None:
        """Raises Broken for the first thing that is wrong."""
        is_trimmed = self._settings.overflow == "trim"
        if is_trimmed:
            self._replay(documents)
        elif self._settings.tokenizer:
            self._match(self._id_fragments(), documents)
        else:
            self._check_texts(documents)
        rows, examples = self._shard["rows"], self._shard["examples"]
        if self.row != rows:
            raise Broken(f"the shard ends here, and the manifest gives it {rows} rows")
        if self._examples != examples and not is_trimmed and not self._has_spelled:
            raise Broken(f"the shard has {self._examples} examples, and the manifest gives it {examples}")

    def _rows(self) -> Iterator[Content]:
        length = self._settings.context_length
        for content in read_shard(self._settings.output_format, self.path, self._settings.column):
            self.row += 1
            if length and len(content) != length:
                raise Broken(f"it has {len(content)} ids in place of {length}")
            yield content

    def _id_fragments(self) -> Iterator[Fragment]:
        rows = (_without_padding(self._undo.parts(row)) for row in self._rows())
        if self._settings.level == "document" and self._settings.context_length:  # chunked, so rows run on
            return self._undo.fragments(itertools.chain.from_iterable(rows))
        return itertools.chain.from_iterable(map(self._undo.fragments, rows))

    def _match(self, fragments: Iterable[Fragment], documents: Iterable[Document | Group] | None) -> None:
        blocks = (block for document in documents or () for block in self._splitter.blocks(document))
        matcher = Matcher(blocks, self._undo.is_spaced, may_carry=self._settings.level == "context")
        for fragment in fragments:
            if fragment.is_example:
                self._examples += 1
            if documents is not None:
                matcher.take(fragment)
        matcher.finish()

    def _check_texts(self, documents: Inputs) -> None:
        """Each row is one document."""
        for text in self._rows():
            own = None if documents is None else list(itertools.islice(documents, 1))
            try:
                self._match(self._undo.fragments([*self._undo.parts(text), "end"]), own)
            except Broken:
                if not self._has_spelled:
                    raise
                if own is not None and list(self._made_again(own)) != [text]:
                    raise
        self._match([], documents)  # no document may be left

    def _replay(self, documents: Inputs) -> None:
        """`trim` drops text by design, so its rows are made again and compared."""
        expected = self._made_again(documents or ())
        for row in self._rows():
            if documents is not None and row != next(expected, None):
                raise Broken("it differs from what the inputs give")
        if next(expected, None) is not None:
            raise Broken("the inputs give more rows after it")

    def _made_again(self, documents: Iterable[Document | Group]) -> Iterator[Content]:
        return (row.content for row in self._job.rows(documents, Counter()))


def _without_padding(parts: list[Part]) -> list[Part]:
    while parts and parts[-1] == "pad":
        parts.pop()
    return parts
