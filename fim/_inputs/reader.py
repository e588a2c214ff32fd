"""From a unit's pieces to documents, under the policies for null, odd and bad records."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.records import BadRecord, Record
from fim._base.text import without_surrogates
from fim._core.documents import Document
from fim._inputs.fields import Fields
from fim._inputs.filters import filters_for
from fim._inputs.formats import INPUT_FORMATS
from fim._inputs.formats.base import LeftOut
from fim._inputs.options import InputOptions
from fim._inputs.sources import Piece

SKIPPED = "skipped"  # the list of records that could not be read


class Place(NamedTuple):
    piece: Piece
    number: int  # the line or row, counted from the start of the piece

    def __str__(self) -> str:
        return INPUT_FORMATS[self.piece.source.kind].describe(self.piece, self.number)

    def to_json(self) -> Record:
        source = self.piece.source
        return {"file": source.path, **INPUT_FORMATS[source.kind].position(self.piece, self.number)}


# Hears of each record that is left out: the name of its list, and its entry there.
Listener = Callable[[str, Record], None]


class Reader:
    """With `skip`, a bad record is counted and listed, and otherwise it is an error. `vet` may raise FimError to
    make a text a bad record.
    """

    def __init__(
        self,
        options: InputOptions,
        skip: bool,
        listener: Listener | None = None,
        vet: Callable[[str], None] | None = None,
    ) -> None:
        self._skip = skip
        self._listener = listener
        self._vet = vet
        self._filters = filters_for(options)
        self._formats = {kind: each.under_rules(options.reading) for kind, each in INPUT_FORMATS.items()}
        self._record_fields = Fields(options)
        # A file that is one document has these fields, whatever those of records are called.
        repo_field = "repo" if options.repo_field else None
        self._file_fields = Fields(
            dataclasses.replace(options, text_field="text", path_field="path", repo_field=repo_field)
        )
        self.stats: Counter[str] = Counter()
        self.lines = 0  # in the last piece that was read

    def documents(self, unit: Iterable[Piece]) -> Iterator[Document]:
        for piece in unit:
            input_format = self._formats[piece.source.kind]
            fields = self._record_fields if input_format.has_fields else self._file_fields
            self.lines = 0
            for number, found in input_format.read(piece, fields.wanted):
                self.lines = number
                place = Place(piece, number)
                document = self._document(found, fields, place)
                if document and self._passes_filters(document, place):
                    self.stats["documents"] += 1
                    self.stats["characters"] += len(document.text)
                    yield document

    def _document(self, found: Record | BadRecord | LeftOut | None, fields: Fields, place: Place) -> Document | None:
        if isinstance(found, dict):
            try:
                return self._from_record(found, fields, place)
            except FimError as error:
                self._reject(place, str(error))
        elif isinstance(found, BadRecord):
            self._reject(place, str(found))
        elif isinstance(found, LeftOut):
            self.stats[found.statistic] += 1
            if found.reason:
                self._list(SKIPPED, place, {"reason": found.reason})
        return None

    def _from_record(self, record: Record, fields: Fields, place: Place) -> Document | None:
        given = fields.text(record)
        if not given:
            self.stats["empty_documents"] += 1
            return None
        text = without_surrogates(given)
        if text is not given:
            self.stats["surrogate_documents"] += 1
        if self._vet:
            self._vet(text)
        return fields.document(record, text, place.piece.source.root, place)

    def _passes_filters(self, document: Document, place: Place) -> bool:
        for each in self._filters:
            objection = each.objection(document)
            if objection is not None:
                self.stats[each.statistic] += 1
                self._list(each.listing, place, objection)
                return False
        return True

    def _reject(self, place: Place, reason: str) -> None:
        if not self._skip:
            raise FimError(f"{place}: {reason} With --on-error skip, such records are counted and listed.")
        self.stats["bad_records"] += 1
        self._list(SKIPPED, place, {"reason": reason})

    def _list(self, name: str, place: Place, details: Record) -> None:
        if self._listener:
            self._listener(name, place.to_json() | details)
