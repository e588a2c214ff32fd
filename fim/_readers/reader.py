"""Reads a unit's documents, runs the filters on them, and counts and lists whatever is left out."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.records import BadRecord, Record
from fim._base.text import without_surrogates
from fim._core.documents import Document
from fim._core.input_options import InputOptions
from fim._filters import filters_for
from fim._filters.base import Filter
from fim._readers.fields import Fields
from fim._readers.formats import INPUT_FORMATS, LeftOutRecord
from fim._readers.sources import REASONS, SourceRange, Unit

SKIPPED = "skipped"  # the list of records that could not be read
IGNORED = "ignored"  # the list of paths and records that are no documents


class RecordLocation(NamedTuple):
    """Where a record lies in the inputs, for messages and for the lists of what was left out."""

    piece: SourceRange
    number: int  # the line or row, counted from the start of the piece
    path: str = ""  # of the file within a nested record

    def __str__(self) -> str:
        record = INPUT_FORMATS[self.piece.source.kind].describe(self.piece, self.number)
        return f"{record}, file {self.path!r}" if self.path else record

    def to_json(self) -> Record:
        source = self.piece.source
        record = {"file": source.path, **INPUT_FORMATS[source.kind].position(self.piece, self.number)}
        return record | {"path": self.path} if self.path else record


class DocumentKey(NamedTuple):
    """A document's position within its unit, by which a later pass finds it again."""

    piece: int
    ordinal: int
    is_context: bool = False  # as a Document's


class LocatedDocument(NamedTuple):
    """A document that passed the filters, with where it came from."""

    key: DocumentKey
    place: RecordLocation
    document: Document


_Item = Record | BadRecord | LeftOutRecord | None

# Is called for each record that is left out, with the name of its list and its entry there.
Listener = Callable[[str, Record], None]


class DocumentReader:
    """Turns units into documents, and keeps the counts in `stats`.

    With `skip`, a bad record is counted and listed, and otherwise it is an error.
    `check_text` may raise FimError to make a text a bad record.
    """

    def __init__(
        self,
        options: InputOptions,
        skip: bool,
        listener: Listener | None = None,
        check_text: Callable[[str], None] | None = None,
    ) -> None:
        self._skip = skip
        self._hides_secrets = options.hides_secrets
        self._listener = listener
        self._check_text = check_text
        self._filters = filters_for(options)
        self._record_fields = Fields(options)
        # A file that is one document has these fields, whatever those of records are called.
        repo_field = "repo" if options.repo_field else None
        self._file_fields = Fields(
            dataclasses.replace(options, text_field="text", path_field="path", repo_field=repo_field)
        )
        self.stats: Counter[str] = Counter()
        self.lines = 0  # in the last piece that was read

    def documents(self, unit: Unit) -> Iterator[Document]:
        """Yields the documents that pass the filters, and counts them."""
        for found in self.located_documents(unit):
            yield self._count(found.document)

    def located_documents(self, unit: Unit) -> Iterator[LocatedDocument]:
        """Yields the documents that pass the filters, each with its position. They are not yet counted."""
        for index, piece in enumerate(unit):
            self.lines = 0
            path = INPUT_FORMATS[piece.source.kind].path_within(piece.source)
            if path is not None and not self._path_passes(path, RecordLocation(piece, 1)):
                continue
            fields = self._fields(piece)
            for ordinal, (place, item) in enumerate(self._items(piece)):
                self.lines = place.number
                if path is None and isinstance(item, dict) and not self._path_passes(fields.path(item), place):
                    continue
                document = self._document(item, fields, place)
                if document and self._text_passes(document, place):
                    yield LocatedDocument(DocumentKey(index, ordinal), place, document)

    def selected(self, unit: Unit, keys: Iterable[DocumentKey]) -> Iterator[Document]:
        """Yields again some of the documents that `located_documents` gave in an earlier pass, in the same order."""
        for index, own_keys in itertools.groupby(keys, lambda key: key.piece):
            piece = unit[index]
            fields = self._fields(piece)
            items = self._items(piece)
            passed = 0
            for key in own_keys:
                place, item = next(itertools.islice(items, key.ordinal - passed, None), (None, None))
                passed = key.ordinal + 1
                if not isinstance(item, dict):
                    raise FimError(f"{piece.source.path} changed during the run. Run again, into a new folder.")
                text = without_surrogates(fields.text(item))
                document = fields.document(item, text, piece.source.root, place)
                document.is_context = key.is_context
                yield document if key.is_context else self._count(document)

    def _fields(self, piece: SourceRange) -> Fields:
        return self._record_fields if INPUT_FORMATS[piece.source.kind].has_fields else self._file_fields

    def _items(self, piece: SourceRange) -> Iterator[tuple[RecordLocation, _Item]]:
        """Yields what the input format reads, with an item per file for a record that holds several."""
        fields = self._fields(piece)
        input_format = INPUT_FORMATS[piece.source.kind]
        for number, item in input_format.read(piece, fields.wanted(input_format.schema(piece.source))):
            place = RecordLocation(piece, number)
            if not isinstance(item, dict) or not fields.is_nested(item):
                yield place, item
                continue
            records = fields.flattened(item)
            if not records:
                yield place, LeftOutRecord("empty_documents")
            for record in records:
                yield RecordLocation(piece, number, fields.path(record)), record

    def _count(self, document: Document) -> Document:
        self.stats["documents"] += 1
        self.stats["characters"] += len(document.text)
        return document

    def _document(self, item: _Item, fields: Fields, place: RecordLocation) -> Document | None:
        if isinstance(item, dict):
            try:
                return self._from_record(item, fields, place)
            except FimError as error:
                self._reject(place, str(error))
        elif isinstance(item, BadRecord):
            self._reject(place, item.without_excerpt() if self._hides_secrets else str(item))
        elif isinstance(item, LeftOutRecord):
            self._leave_out(item, place)
        return None

    def _from_record(self, record: Record, fields: Fields, place: RecordLocation) -> Document | None:
        given = fields.text(record)
        if not given:
            self._leave_out(LeftOutRecord("empty_documents"), place)
            return None
        text = without_surrogates(given)
        if text is not given:
            self.stats["surrogate_documents"] += 1
        if self._check_text:
            self._check_text(text)
        return fields.document(record, text, place.piece.source.root, place)

    def _path_passes(self, path: str, place: RecordLocation) -> bool:
        return self._passes(lambda each: each.check_path(path), place)

    def _text_passes(self, document: Document, place: RecordLocation) -> bool:
        return self._passes(lambda each: each.check_document(document), place)

    def _passes(self, check: Callable[[Filter], Record | None], place: RecordLocation) -> bool:
        for each in self._filters:
            entry = check(each)
            if entry is not None:
                self.stats[each.statistic] += 1
                self._list(each.listing, place, entry)
                return False
        return True

    def _leave_out(self, left_out: LeftOutRecord, place: RecordLocation) -> None:
        self.stats[left_out.statistic] += 1
        if left_out.reason:
            self._list(SKIPPED, place, {"reason": left_out.reason})
        else:
            self._list(IGNORED, place, {"reason": REASONS[left_out.statistic]})

    def _reject(self, place: RecordLocation, reason: str) -> None:
        if not self._skip:
            raise FimError(f"{place}: {reason} With --on-error skip, such records are counted and listed.")
        self.stats["bad_records"] += 1
        self._list(SKIPPED, place, {"reason": reason})

    def _list(self, name: str, place: RecordLocation, details: Record) -> None:
        if self._listener:
            self._listener(name, place.to_json() | details)
