"""Checking one shard of pairs: each row against its own pieces, and against its file where that is at hand."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from fim._audit.shard_check import Inputs, Scope
from fim._audit.undo import Broken
from fim._base.records import Record
from fim._base.shapes import misfit
from fim._base.text import with_lf
from fim._core.documents import Document
from fim._core.formatter import Formatter
from fim._core.repository import files_from
from fim._corpus.job import Job
from fim._corpus.pair_settings import PairSettings
from fim._outputs.shard import read_shard
from fim._pairs.columns import PROMPT
from fim._vocab.ids import Ids


class _File(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    text: str


class _Row(msgspec.Struct):
    prompt: str
    completion: str
    prefix: str
    middle: str
    suffix: str
    files: list[_File]
    repo: str
    path: str
    language: str
    kind: str
    input_ids: list[int] = []
    completion_mask: list[int] = []


class PairCheck:
    def __init__(self, job: Job, shard: dict[str, Any], scope: Scope) -> None:
        assert isinstance(job.settings, PairSettings)
        self.path = job.folder.path / shard["file"]
        self.row = 0  # the number of the last one read
        self._job = job
        self._settings = job.settings
        self._shard = shard
        self._scope = scope
        self._builder = job.builder()
        self._preset = job.settings.transform.preset
        self._formatter = Formatter(self._preset)
        self._document = Document("")  # the one that the row maker is at

    def run(self, documents: Inputs) -> None:
        """Raises Broken for the first thing that is wrong."""
        expected = None
        if documents is not None and self._scope.can_replay:
            expected = self._job.rows(self._followed(documents), Counter())
        for prompt, others in read_shard(self._settings.output_format, self.path, PROMPT):
            self.row += 1
            row: Record = {PROMPT: prompt, **others}
            self._check_alone(row)
            if expected is not None:
                again = next(expected, None)
                if again is None or row != {PROMPT: again.content, **again.plain_columns()}:
                    raise Broken("it differs from what the inputs give")
                if row["prefix"] + row["middle"] + row["suffix"] not in self._document.text:
                    raise Broken(f"its pieces are not adjacent in {self._document.origin}")
            elif documents is not None:
                self._find_in(documents, row)
        if expected is not None and next(expected, None):
            raise Broken("the inputs give more rows after it")
        if self.row != self._shard["rows"]:
            raise Broken(f"the shard ends here, and the manifest gives it {self._shard['rows']} rows")

    def _followed(self, documents: Iterator[Any]) -> Iterator[Document]:
        for document in documents:
            self._document = document
            yield document

    def _find_in(self, documents: Iterator[Any], row: Record) -> None:
        """Moves on to the file that has the row's pieces. Pairs come in the order of their files."""
        text = with_lf(row["prefix"] + row["middle"] + row["suffix"])  # format version 1 kept CRLF
        while self._document.path != row["path"] or text not in self._document.text:
            document = next(documents, None)
            if document is None:
                raise Broken("its pieces are not adjacent in any input of its split")
            self._document = document

    def _check_alone(self, row: Record) -> None:
        columns = [PROMPT, *self._settings.own_columns().names]
        if list(row) != columns:
            raise Broken(f"its columns are {list(row)}, in place of {columns}")
        cause = misfit(row, _Row)
        if cause:
            raise Broken(f"it is no pair ({cause})")
        about: dict[str, Any] = {}
        if row["files"]:
            files = files_from((file["path"], file["text"]) for file in row["files"])
            about = {"path": row["path"], "repo": row["repo"], "files": files}
        prefix, suffix = row["prefix"], row["suffix"]
        orders = [
            order
            for order in self._formatter.layouts
            if self._preset.prompt(prefix, suffix, order, **about) == row[PROMPT]
        ]
        if not orders:
            raise Broken("its prompt is not its prefix, suffix and files in the preset's layout")
        end_role = "middle_end" if self._preset.middle_end else "end"
        if row["completion"] != row["middle"] + self._formatter.as_text(getattr(self._preset, end_role)):
            raise Broken("its completion is not its middle and the end token")
        if self._builder:
            pairs = [self._builder.pair(prefix, row["middle"], suffix, order, **about) for order in orders]
            _check_ids(row, pairs, self._builder.special[end_role])
        size = len(row.get("input_ids", ()))  # format version 1 had pairs without ids
        if size > self._settings.max_tokens:
            raise Broken(f"it has {size} tokens, and --max-tokens was {self._settings.max_tokens}")


def _check_ids(row: Record, pairs: list[tuple[Ids, Ids]], end: int) -> None:
    """`pairs` has the ids of the prompt and of the middle, in each order that the row may be in."""
    masks = [
        [0] * len(prompt) + [1] * (len(middle) + 1)
        for prompt, middle in pairs
        if row["input_ids"] == [*prompt, *middle, end]
    ]
    if not masks:
        raise Broken("its input_ids are not those of its prompt, its middle and the end token")
    if row["completion_mask"] not in masks:
        raise Broken("its completion_mask does not mark exactly the middle and the end token")
