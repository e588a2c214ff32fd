"""From a unit's pieces to documents, under the policies for null, odd and bad records."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from fim._base.errors import FimError, brief, suggestion
from fim._base.jsonl import lines_before, scan, scan_range
from fim._base.records import BadRecord, Record
from fim._base.streams import open_raw
from fim._core.documents import (
    LANGUAGE_FIELDS,
    TEXT_FIELDS,
    find_language,
    find_text_field,
    without_surrogates,
)
from fim._core.repository import one_line
from fim._corpus import hub, tables
from fim._corpus.decontaminate import decontaminator_for
from fim._corpus.plan import Piece
from fim._corpus.settings import Settings
from fim._corpus.sources import Source
from fim._corpus.trees import decode_source, is_binary

DOCUMENT_LIMIT = 32 * 2**20  # characters

_TOO_LONG = f"the document is over the limit of {DOCUMENT_LIMIT:,} characters. Split it or remove it."


class Place(NamedTuple):
    piece: Piece
    number: int  # the line or row, counted from the start of the piece

    def __str__(self) -> str:
        source, start, _ = self.piece
        if source.kind == "jsonl":
            return f"{source.path}, line {lines_before(source.path, start) + self.number}"
        return source.path if source.kind == "source" else f"{source.path}, row {start + self.number}"


class Entry(NamedTuple):
    """A document and what is known about it."""

    text: str
    place: Place
    language: str | None
    kept: Record
    repo: str
    path: str

    @property
    def group(self) -> str:
        """Two source trees of one name are still two repositories. A name has no newline."""
        return f"{self.repo}\n{self.place.piece.source.root}"


Listener = Callable[[str, Place, Record], None]


class Reader:
    """`listener` hears of each record that is left out. `vet` may raise FimError to refuse a text."""

    def __init__(
        self,
        settings: Settings,
        skip: bool,
        listener: Listener = lambda *_: None,
        vet: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._settings = settings
        self._skip = skip
        self._listener = listener
        self._vet = vet
        self._path_field = settings.path_field or "path"
        self._language_fields = (settings.language_field,) if settings.language_field else LANGUAGE_FIELDS
        # Columns that must be there: a misspelt option would otherwise pass unnoticed.
        self._named = [*filter(None, (settings.language_field, settings.path_field, settings.repo_field))]
        self._decontaminator = decontaminator_for(settings.decontaminate) if settings.decontaminate else None
        self.stats: Counter[str] = Counter()
        self.lines = 0  # in the last piece that was read

    def entries(self, unit: Iterable[Piece]) -> Iterator[Entry]:
        for piece in unit:
            self.lines = 0
            for number, record in self.records(piece):
                self.lines = number
                place = Place(piece, number)
                try:
                    if isinstance(record, BadRecord):
                        raise record
                    entry = None if record is None else self._entry(record, place)
                except (BadRecord, FimError) as error:
                    self._reject(place, str(error))
                else:
                    if entry and not self._is_contaminated(entry):
                        self.stats["documents"] += 1
                        self.stats["characters"] += len(entry.text)
                        yield entry

    def _reject(self, place: Place, reason: str) -> None:
        if not self._skip:
            raise FimError(f"{place}: {reason} With --on-error skip, such records are counted and listed.")
        self.stats["bad_records"] += 1
        self._listener("skipped", place, {"reason": reason})

    def records(self, piece: Piece) -> Iterator[tuple[int, Record | BadRecord | None]]:
        (path, kind, *_), start, stop = piece
        if kind == "jsonl":
            return scan(path) if stop is None else scan_range(path, start, stop)
        if kind == "source":
            return iter([(1, self._source_file(piece))])
        if kind == "stream":
            return enumerate(hub.stream(path), 1)
        settings = self._settings
        texts = [settings.text_field] if settings.text_field else TEXT_FIELDS
        wanted = {*texts, *self._named, *self._language_fields, self._path_field, *settings.keep_columns}
        rows = (
            tables.arrow_records(path, wanted) if kind == "arrow" else tables.parquet_records(path, start, stop, wanted)
        )
        return enumerate(rows, 1)

    def check_fields(self, record: Record) -> None:
        """Refuse options that name fields which the record lacks."""
        self._text_field(record)
        for name in self._named:
            _require(record, name, "the field options")

    def _entry(self, record: Record, place: Place) -> Entry | None:
        settings, is_file = self._settings, place.piece.source.kind == "source"
        field = "text" if is_file else self._text_field(record)
        text = self._text(record[field], field)
        if not text:
            self.stats["empty_documents"] += 1
            return None
        self._vet(text)
        path_field, repo = "path" if is_file else self._path_field, ""
        if settings.repo_field:
            repo = _name(record, "repo" if is_file else settings.repo_field, "--repo-field")
        path = _name(record, path_field, "--path-field") if repo else ""
        language = find_language(record, self._language_fields, path_field)
        return Entry(text, place, language, {name: record.get(name) for name in settings.keep_columns}, repo, path)

    def _text_field(self, record: Record) -> str:
        if self._settings.text_field:
            return _require(record, self._settings.text_field, "--text-field")
        return find_text_field(record, "Name the right one with --text-field.")

    def _text(self, text: Any, field: str) -> str | None:
        if text is None:
            return None
        if isinstance(text, bytes):
            try:
                text = text.decode()
            except UnicodeDecodeError:
                raise BadRecord(f"{field!r} holds bytes that are not valid UTF-8. Repair or remove it.") from None
        if not isinstance(text, str):
            raise BadRecord(f"{field!r} is {brief(text, 40)}, not a string. Repair it, or check --text-field.")
        if len(text) > DOCUMENT_LIMIT:
            raise BadRecord(_TOO_LONG)
        whole = without_surrogates(text)
        self.stats["surrogate_documents"] += whole is not text
        return whole

    def _source_file(self, piece: Piece) -> Record | BadRecord | None:
        source = piece.source
        try:
            with open_raw(source.path) as raw:
                if is_binary(raw.peek(8192)):
                    self.stats["binary_files"] += 1
                    return None
                if source.size > DOCUMENT_LIMIT:
                    return BadRecord(_TOO_LONG)
                return {"text": decode_source(raw.read()), **_file_fields(source)}
        except FimError as error:
            return BadRecord(str(error))
        except UnicodeDecodeError as error:
            line = error.object.count(b"\n", 0, error.start) + 1
            reason = f"line {line} is not valid UTF-8, and no declared encoding fits. Convert the file."
            self.stats["undecodable_files"] += 1
            self._listener("skipped", Place(piece, 1), {"reason": reason})
            return None

    def _is_contaminated(self, entry: Entry) -> bool:
        problem = self._decontaminator and self._decontaminator.match(entry.text)
        if problem:
            self.stats["contaminated_documents"] += 1
            self._listener("contaminated", entry.place, {"task_id": problem})
        return bool(problem)


def _file_fields(source: Source) -> Record:
    path = source.path[len(source.root) :].replace(os.sep, "/").lstrip("/")
    return {"path": without_surrogates(path), "repo": without_surrogates(os.path.basename(source.root))}


def _require(record: Record, field: str, option: str) -> str:
    if field not in record:
        raise FimError(
            f"there is no field {field!r} among {brief(list(record), 200)}.{suggestion(field, record)} Check {option}."
        )
    return field


def _name(record: Record, field: str, option: str) -> str:
    value = record[_require(record, field, option)]
    return without_surrogates(one_line(repr(field), str(value) if type(value) is int else value))
