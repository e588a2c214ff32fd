"""From a record's fields to a document."""

from typing import Any

from fim._base.errors import FimError, brief, suggestion
from fim._base.records import Record
from fim._base.text import without_surrogates
from fim._base.values import one_line
from fim._core.documents import (
    DOCUMENT_LIMIT,
    DOCUMENT_TOO_LONG,
    LANGUAGE_FIELDS,
    TEXT_FIELDS,
    Document,
    find_language,
    find_text_field,
)
from fim._inputs.options import InputOptions


class Fields:
    """Each method raises FimError for a record that does not suit the options."""

    def __init__(self, options: InputOptions) -> None:
        self._options = options
        self._path_field = options.path_field or "path"
        self._language_fields = (options.language_field,) if options.language_field else LANGUAGE_FIELDS
        self._named = [name for name in (options.language_field, options.path_field, options.repo_field) if name]
        text_fields = (options.text_field,) if options.text_field else TEXT_FIELDS
        self.wanted = {*text_fields, *self._named, *self._language_fields, self._path_field, *options.keep_columns}

    def check(self, record: Record) -> None:
        """Every field that an option names must be there: a misspelt option would otherwise pass unnoticed."""
        self._text_field(record)
        for name in self._named:
            _require(record, name, "the field options")

    def text(self, record: Record) -> str:
        """Empty for a null."""
        field = self._text_field(record)
        text = record[field]
        if text is None:
            return ""
        if isinstance(text, bytes):
            try:
                text = text.decode()
            except UnicodeDecodeError:
                raise FimError(f"{field!r} holds bytes that are not valid UTF-8. Repair or remove it.") from None
        if not isinstance(text, str):
            raise FimError(f"{field!r} is {brief(text, 40)}, not a string. Repair it, or check --text-field.")
        if len(text) > DOCUMENT_LIMIT:
            raise FimError(DOCUMENT_TOO_LONG)
        return text

    def document(self, record: Record, text: str, tree: str, origin: object) -> Document:
        options = self._options
        repo = ""
        path = record.get(self._path_field)
        if options.repo_field:
            repo = _name(record, options.repo_field, "--repo-field")
            path = _name(record, self._path_field, "--path-field")
        return Document(
            text=text,
            language=find_language(record, self._language_fields, self._path_field),
            path=path if isinstance(path, str) else "",
            repo=repo,
            tree=tree,
            kept={name: record.get(name) for name in options.keep_columns},
            origin=origin,
        )

    def _text_field(self, record: Record) -> str:
        if self._options.text_field:
            _require(record, self._options.text_field, "--text-field")
            return self._options.text_field
        return find_text_field(record, "Name the right one with --text-field.")


def _require(record: Record, field: str, option: str) -> Any:
    if field not in record:
        raise FimError(
            f"there is no field {field!r} among {brief(list(record), 200)}.{suggestion(field, record)} Check {option}."
        )
    return record[field]


def _name(record: Record, field: str, option: str) -> str:
    value = _require(record, field, option)
    if type(value) is int:
        value = str(value)
    return without_surrogates(one_line(repr(field), value))
