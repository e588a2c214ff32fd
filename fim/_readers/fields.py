"""Turns a record into a document: finds its text, path, language and repository among its fields.

A field may lie within another, as `meta.content` does, and a record may hold a list of files.
"""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import pyarrow as pa

from fim._base.errors import FimError, short_repr, suggestion
from fim._base.records import Record
from fim._base.text import with_lf, without_surrogates
from fim._base.validation import check_line
from fim._core.documents import (
    DOCUMENT_LIMIT,
    DOCUMENT_TOO_LONG,
    LANGUAGE_FIELDS,
    METADATA,
    PATH_FIELDS,
    TEXT_FIELDS,
    Document,
    find_language,
    find_path,
    find_text_field,
)
from fim._core.input_options import InputOptions
from fim._syntax.languages import any_language_of_path

_ABSENT = object()


_REPO_FIELDS = ("repo", "repo_name", "max_stars_repo_name")
_LIST_OF_FILES = "files"  # where a record that has no text of its own may hold a repository's files
_LONGEST_LABEL = 40


class Fields:
    """Reads the fields that the options name. Its methods raise FimError for a record that does not suit them."""

    def __init__(self, options: InputOptions) -> None:
        self._options = options
        self._path_fields = (options.path_field,) if options.path_field else PATH_FIELDS
        self._language_fields = (options.language_field,) if options.language_field else LANGUAGE_FIELDS
        self._named = [name for name in (options.language_field, options.path_field, options.repo_field) if name]
        text_fields = (options.text_field,) if options.text_field else TEXT_FIELDS
        self._given = [*filter(None, [options.text_field]), *self._named, *options.keep_columns]
        self._dotted = [name for name in self._given if "." in name]
        self._needed = {*text_fields, *self._given, *self._language_fields, *self._path_fields, METADATA}
        self._needed.update(name.partition(".")[0] for name in self._dotted)

    def wanted(self, schema: pa.Schema | None) -> set[str]:
        """Returns the fields to read. Where their types are declared, none is decoded in vain."""
        if schema is None:
            return {*self._needed, *_REPO_FIELDS, _LIST_OF_FILES}
        repo_fields = [field.name for field in schema if field.name in _REPO_FIELDS and _may_be_a_name(field.type)]
        return {*self._needed, *repo_fields, self._text_parent(schema.names).partition(".")[0]}

    def is_nested(self, names: Collection[str]) -> bool:
        """Returns whether a record with these fields must be flattened."""
        return any(name not in names for name in self._dotted) or bool(self._text_parent(names))

    def flattened(self, record: Record) -> list[Record]:
        """Returns one record per file that this one holds, with the fields that the options name at its top.

        The fields beside the text, such as a file's path and language, come to the top too.
        """
        if not self.is_nested(record):
            return [record]
        parent = self._text_parent(record)
        records = []
        for each in _explode(record, parent.split(".") if parent else []):
            neighbours = _look_up(each, parent)
            if parent and neighbours is None:
                continue
            flat = each | neighbours if parent and isinstance(neighbours, dict) else dict(each)
            for name in self._given:
                value = each[name] if name in each else _look_up(each, name)
                if value is not _ABSENT:
                    flat[name] = value
            records.append(flat)
        return records

    def check(self, record: Record) -> None:
        """Raises FimError unless every field that an option names is there, so a misspelt one is noticed."""
        self._text_field(record)
        for name in self._named:
            _require(record, name, "the field options")
        if self._options.include or self._options.exclude:
            self.require_path(record, "--include and --exclude go by a document's path")
        if self._options.is_grouped:
            _require(record, self._repo_field(record), "--repo-field")
            self.require_path(record, "each file of a repository needs a path")

    def require_path(self, record: Record, reason: str) -> None:
        _require(record, self._path_field(record), f"--path-field, since {reason}")

    def can_tell_language(self, record: Record) -> bool:
        return any(name in record for name in (*self._language_fields, *self._path_fields))

    def path(self, record: Record) -> str:
        """Returns the record's path, or an empty string if it has none."""
        return without_surrogates(find_path(record, self._path_fields))

    def text(self, record: Record) -> str:
        """Returns the record's text, or an empty string for a null."""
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
            shown = f"of type {type(text).__name__}" if self._options.hides_secrets else short_repr(text, 40)
            raise FimError(f"{field!r} is {shown}, not a string. Repair it, or check --text-field.")
        if len(text) > DOCUMENT_LIMIT:
            raise FimError(DOCUMENT_TOO_LONG)
        return with_lf(text) if self._options.converts_line_ends else text

    def text_if_any(self, record: Record) -> str:
        """Returns the record's text, or an empty string for a null or a bad record."""
        try:
            return self.text(record)
        except FimError:
            return ""

    def document(self, record: Record, text: str, tree: str, origin: object) -> Document:
        options = self._options
        repo_field = self._repo_field(record)
        if options.is_grouped or options.repo_field:
            repo = _name(record, repo_field, "--repo-field")
        else:
            repo = _name_if_any(record.get(repo_field))
        path = _name(record, self._path_field(record), "--path-field") if options.is_grouped else self.path(record)
        language = find_language(record, self._language_fields, path)
        return Document(
            text=text,
            language=language,
            label=language or self._label(record) or any_language_of_path(path),
            path=path,
            repo=repo,
            tree=tree,
            kept={name: record.get(name) for name in options.keep_columns},
            origin=origin,
        )

    def _text_parent(self, names: Collection[str]) -> str:
        """Returns the dotted name of the field that holds the text field. It is empty if the record itself does."""
        text_field = self._options.text_field
        if text_field:
            return "" if text_field in names else text_field.rpartition(".")[0]
        is_a_repository = _LIST_OF_FILES in names and not any(name in names for name in TEXT_FIELDS)
        return _LIST_OF_FILES if is_a_repository else ""

    def _repo_field(self, record: Record) -> str:
        return self._options.repo_field or _first_field(record, _REPO_FIELDS)

    def _path_field(self, record: Record) -> str:
        return _first_field(record, self._path_fields)

    def _label(self, record: Record) -> str:
        for name in self._language_fields:
            label = record.get(name)
            if isinstance(label, str) and 0 < len(label) <= _LONGEST_LABEL:
                return without_surrogates(label.strip().lower())
        return ""

    def _text_field(self, record: Record) -> str:
        if self._options.text_field:
            _require(record, self._options.text_field, "--text-field")
            return self._options.text_field
        return find_text_field(record, "Name the right one with --text-field.")


def _first_field(record: Record, names: Sequence[str]) -> str:
    """Returns the first of the names that has a value, or else that is there, or else the first."""
    present = [name for name in names if name in record]
    filled = [name for name in present if record[name] is not None]
    return (filled or present or names)[0]


def _require(record: Record, field: str, option: str) -> Any:
    if field not in record:
        raise FimError(
            f"there is no field {field!r} among {short_repr(list(record), 1000)}.{suggestion(field, record)} Check "
            f"{option}."
        )
    return record[field]


def _may_be_a_name(column_type: pa.DataType) -> bool:
    return not (pa.types.is_nested(column_type) or pa.types.is_temporal(column_type))


def _name_if_any(value: object) -> str:
    return without_surrogates(str(value)) if type(value) in (str, int) else ""


def _name(record: Record, field: str, option: str) -> str:
    value = _require(record, field, option)
    if type(value) is int:
        value = str(value)
    return without_surrogates(check_line(repr(field), value))


def _look_up(value: object, name: str) -> Any:
    """Returns the field with this dotted name, or _ABSENT. Whatever lies within a null is null."""
    for step in name.split("."):
        if value is None:
            return None
        if not isinstance(value, dict) or step not in value:
            return _ABSENT
        value = value[step]
    return value


def _explode(record: Record, steps: Sequence[str]) -> Iterator[Record]:
    """Yields a copy of the record for each member of the lists that lie along these nested fields."""
    if not steps or steps[0] not in record:
        yield record
        return
    name = steps[0]
    for member in _members(record[name]):
        if isinstance(member, dict):
            for inner in _explode(member, steps[1:]):
                yield record | {name: inner}
        else:
            yield record | {name: member}


def _members(value: object) -> list[Any]:
    if isinstance(value, list):
        return value
    if isinstance(value, dict) and _is_columns(value):
        return [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)]
    return [value]


def _is_columns(value: Record) -> bool:
    """Returns whether a value is a list of records as `datasets` stores one, with a list per field."""
    columns = list(value.values())
    return all(isinstance(column, list) for column in columns) and len(set(map(len, columns))) == 1
