"""Checking one shard's rows: on their own, and against its documents where those are at hand.

The documents check a shard twice over. Making its rows again (the *replay*) shows any change to it. The round trip
shares no code with making them, and so would also show a fault in the transform itself.
"""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from fim._base.errors import short_repr
from fim._base.records import Record
from fim._base.stored import type_error_in
from fim._base.text import with_lf
from fim._core.blocks import Block
from fim._core.documents import Document, RepositoryDocument
from fim._core.presets import Formatter
from fim._core.repositories import files_from
from fim._packing.makers import Content, OutputRow
from fim._pairs.columns import LLAMA_SERVER_NAMES, PROMPT, other_columns
from fim._pipeline.config import PairsConfig, TransformConfig
from fim._pipeline.worker import Worker
from fim._tokenizers.vocabulary import Ids
from fim._verify.round_trip import BadRow, Fragment, Matcher, Part, RowParser, in_source_order
from fim._writers.formats import LOSS_MASK, StoredRow
from fim._writers.records import ShardEntry
from fim._writers.shards import read_shard

Inputs = Iterator[Document | RepositoryDocument] | None  # None where they are gone


class Scope(NamedTuple):
    """What can be checked of a run."""

    can_round_trip: bool
    can_replay: bool
    with_token_text: int  # how many documents of a text run contain a control token's text, and so have no round trip


class ShardCheck:
    """Checks a shard of `fim transform`."""

    def __init__(self, worker: Worker, shard: ShardEntry, scope: Scope) -> None:
        assert isinstance(worker.config, TransformConfig)
        self.path = worker.folder.path / shard.file
        self.row = 0  # the number of the last one read
        self._worker = worker
        self._config = worker.config
        self._shard = shard
        self._scope = scope
        self._builder = worker.builder()
        self._splitter = worker.config.splitter()
        self._parser = RowParser(worker.config.transform.preset, self._builder)
        self._can_round_trip = scope.can_round_trip
        self._examples = 0
        self._excused = 0  # rows of text that failed the round trip

    def run(self, documents: Inputs) -> None:
        """Raises BadRow for the first thing that is wrong."""
        is_best_fit = self._config.packing == "best-fit"
        contents: Iterator[Content]
        if documents is not None and self._scope.can_replay:
            to_replay = documents
            if self._can_round_trip:
                documents, to_replay = itertools.tee(documents)
            rows = self._equal_to(self._worker.rows(to_replay, Counter()), self._rows())
            contents = in_source_order(rows) if is_best_fit else (row.content for row in rows)
        else:
            contents = (row.content for row in self._rows())
            if is_best_fit:  # only making the rows again tells their order
                documents = None
                self._can_round_trip = self._can_round_trip and self._config.level == "context"
        if not self._can_round_trip:
            for _ in contents:
                pass  # reading a row is what checks it
        elif self._builder:
            self._match(self._id_fragments(contents), documents)
        else:
            self._check_texts(contents, documents)
        self._check_counts()

    def _check_counts(self) -> None:
        rows, examples = self._shard.rows, self._shard.examples
        if self.row != rows:
            raise BadRow(f"the shard ends here, and the manifest gives it {rows} rows")
        # A document with the sentinels' text may look like examples, and may hide those of its repository.
        has_too_many = self._examples > examples and not self._scope.with_token_text
        has_too_few = self._examples < examples and not (self._excused and self._config.repo_field)
        if self._can_round_trip and (has_too_many or has_too_few):
            raise BadRow(f"the shard has {self._examples} whole examples, and the manifest gives it {examples}")

    def _rows(self) -> Iterator[StoredRow]:
        config = self._config
        expected_columns = [LOSS_MASK, *config.keep_columns] if config.loss_mask else list(config.keep_columns)
        for row in read_shard(config.output_format, self.path, config.column):
            self.row += 1
            if not isinstance(row.content, memoryview if self._builder else str):
                raise BadRow(f"its {config.column} is {short_repr(row.content)}")
            if config.context_length and len(row.content) != config.context_length:
                raise BadRow(f"it has {len(row.content)} tokens in place of {config.context_length}")
            if row.kept.keys() != set(expected_columns):
                raise BadRow(f"its other columns are {list(row.kept)}, in place of {expected_columns}")
            if config.loss_mask and not _is_a_mask(row.kept[LOSS_MASK], len(row.content)):
                raise BadRow(f"its {LOSS_MASK} is {short_repr(row.kept[LOSS_MASK])}, in place of a 0 or 1 per token")
            yield row

    def _equal_to(self, expected_rows: Iterator[OutputRow], rows: Iterator[StoredRow]) -> Iterator[OutputRow]:
        """Passes on each row once the stored one is seen to equal it."""
        for row in rows:
            expected = next(expected_rows, None)
            if expected is None:
                raise BadRow("it holds more than the inputs do")
            if row.content != expected.content:
                raise BadRow("it differs from what the inputs give")
            if self._config.loss_mask and row.kept[LOSS_MASK] != expected.loss_mask().tolist():
                raise BadRow(f"its {LOSS_MASK} differs from what the inputs give")
            for name, value in expected.kept.items():
                if not self._config.output_format.gives_back(value, row.kept[name]):
                    raise BadRow(f"its {name!r} is {short_repr(row.kept[name])}, which differs from the input's")
            yield expected
        if next(expected_rows, None) is not None:
            raise BadRow("the inputs give more rows after it")

    def _id_fragments(self, contents: Iterator[Content]) -> Iterator[Fragment]:
        rows = (_without_padding(self._parts(content)) for content in contents)
        if self._config.level == "document" and self._config.context_length:  # chunked, so rows run on
            return self._parser.fragments(itertools.chain.from_iterable(rows))
        return itertools.chain.from_iterable(map(self._parser.fragments, rows))

    def _check_texts(self, texts: Iterator[Content], documents: Inputs) -> None:
        """Checks rows of text, each of which is one document."""
        for text in texts:
            own = None if documents is None else list(itertools.islice(documents, 1))
            try:
                self._match(self._parser.fragments([*self._parts(text), "end"]), own)
            except BadRow:
                self._excused += 1
                if self._excused > self._scope.with_token_text:
                    raise
        self._match([], documents)  # no document may be left

    def _parts(self, content: Content) -> list[Part]:
        """Returns a row's parts. A row that is one document must open and close as one."""
        parts = self._parser.parts(content)
        config, preset = self._config, self._config.transform.preset
        if config.context_length:
            return parts
        opening = []
        if self._builder and preset.bos:
            opening.append("end" if preset.bos == preset.end else "bos")
        if config.repo_field and preset.repo and config.metadata_rate == 1:
            opening.append("repo")
        if parts[: len(opening)] != opening:
            raise BadRow(f"it does not open with the tokens {opening}")
        if self._builder and parts[-1:] != ["end"]:
            raise BadRow("it does not close with the EOS token")
        return parts

    def _match(self, fragments: Iterable[Fragment], documents: Iterable[Document | RepositoryDocument] | None) -> None:
        matcher = Matcher(
            self._blocks(documents or ()),
            self._parser.is_spaced,
            may_carry=self._config.level == "context",
            may_repeat=self._config.overflow == "spread",
        )
        for fragment in fragments:
            if fragment.is_example:
                self._examples += 1
            if documents is not None:
                matcher.take(fragment)
        matcher.finish()

    def _blocks(self, documents: Iterable[Document | RepositoryDocument]) -> Iterator[Block]:
        for document in documents:
            for block in self._splitter.blocks(document):
                yield self._builder.normalised(block) if self._builder else block


class _ContextFile(msgspec.Struct, forbid_unknown_fields=True):
    path: str
    text: str


class _Pair(msgspec.Struct):
    prompt: str
    completion: str
    prefix: str
    middle: str
    suffix: str
    files: list[_ContextFile]
    repo: str
    path: str
    language: str
    kind: str
    input_ids: list[int] = []
    completion_mask: list[int] = []


class PairCheck:
    """Checks a shard of pairs: each row against its own pieces, and against its file where that is at hand."""

    def __init__(self, worker: Worker, shard: ShardEntry, scope: Scope) -> None:
        assert isinstance(worker.config, PairsConfig)
        self.path = worker.folder.path / shard.file
        self.row = 0  # the number of the last one read
        self._worker = worker
        self._config = worker.config
        self._shard = shard
        self._scope = scope
        self._builder = worker.builder()
        self._preset = worker.config.transform.preset
        self._formatter = Formatter(self._preset)
        self._document = Document("")  # the one that the row maker is at

    def run(self, documents: Inputs) -> None:
        """Raises BadRow for the first thing that is wrong."""
        expected = None
        if documents is not None and self._scope.can_replay:
            expected = self._worker.rows(self._followed(documents), Counter())
        for prompt, others in read_shard(self._config.output_format, self.path, PROMPT):
            self.row += 1
            row: Record = {PROMPT: prompt, **others}
            self._check_alone(row)
            if expected is not None:
                again = next(expected, None)
                if again is None or row != {PROMPT: again.content, **again.plain_columns()}:
                    raise BadRow("it differs from what the inputs give")
                if row["prefix"] + row["middle"] + row["suffix"] not in self._document.text:
                    raise BadRow(f"its pieces are not adjacent in {self._document.origin}")
            elif documents is not None:
                self._find_in(documents, row)
        if expected is not None and next(expected, None):
            raise BadRow("the inputs give more rows after it")
        if self.row != self._shard.rows:
            raise BadRow(f"the shard ends here, and the manifest gives it {self._shard.rows} rows")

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
                raise BadRow("its pieces are not adjacent in any input of its split")
            self._document = document

    def _check_alone(self, row: Record) -> None:
        columns = [PROMPT, *other_columns(has_ids=bool(self._builder)).names]
        if list(row) != columns:
            raise BadRow(f"its columns are {list(row)}, in place of {columns}")
        cause = type_error_in(row, _Pair)
        if cause:
            raise BadRow(f"it is no pair ({cause})")
        files = files_from((file["path"], file["text"]) for file in row["files"])
        own_names: dict[str, Any] = {"path": row["path"], "repo": row["repo"], "files": files} if files else {}
        servers_names: dict[str, Any] = {**LLAMA_SERVER_NAMES, "files": files}
        prefix, suffix = row["prefix"], row["suffix"]
        layouts = [
            (order, names | encoding)
            for order in self._formatter.layouts
            for names, encoding in [(own_names, {}), (servers_names, {"splits_last_line": True})]
            if self._preset.prompt(prefix, suffix, order, **names) == row[PROMPT]
        ]
        if not layouts:
            raise BadRow("its prompt is not its prefix, suffix and files in the preset's layout")
        end_role = "middle_end" if self._preset.middle_end else "end"
        if row["completion"] != row["middle"] + self._formatter.as_text(getattr(self._preset, end_role)):
            raise BadRow("its completion is not its middle and the EOS token")
        if self._builder:
            pairs = [self._builder.pair(prefix, row["middle"], suffix, order, **names) for order, names in layouts]
            _check_ids(row, pairs, self._builder.special[end_role])
        size = len(row.get("input_ids", ()))  # format version 1 had pairs without ids
        if size > self._config.max_tokens:
            raise BadRow(f"it has {size} tokens, and --max-tokens was {self._config.max_tokens}")


def _is_a_mask(mask: object, size: int) -> bool:
    if not isinstance(mask, list) or len(mask) != size:
        return False
    return set(map(type, mask)) <= {int} and set(mask) <= {0, 1}


def _without_padding(parts: list[Part]) -> list[Part]:
    while parts and parts[-1] == "pad":
        parts.pop()
    return parts


def _check_ids(row: Record, pairs: list[tuple[Ids, Ids]], end: int) -> None:
    """Checks a pair's token ids and mask against `pairs`: the prompt's and the middle's, in each possible order."""
    masks = [
        [0] * len(prompt) + [1] * (len(middle) + 1)
        for prompt, middle in pairs
        if row["input_ids"] == [*prompt, *middle, end]
    ]
    if not masks:
        raise BadRow("its input_ids are not those of its prompt, its middle and the EOS token")
    if row["completion_mask"] not in masks:
        raise BadRow("its completion_mask does not mark exactly the middle and the EOS token")
