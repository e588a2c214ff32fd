"""A look at the first records before a run: are the named fields there, and what types do kept ones have?"""

import itertools
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from fim._base.errors import FimError, brief, suggestion
from fim._base.records import Record
from fim._corpus.plan import Piece
from fim._corpus.reader import Place, Reader
from fim._corpus.settings import Settings
from fim._corpus.sources import Source
from fim._corpus.tables import schema_of

Sample = list[tuple[Place, Record]]

_FILES, _RECORDS, _FIRST_RECORDS = 32, 1000, 20
_REMEDY = "Give the field one type, leave it out of --keep-columns, or use --to jsonl."


def survey(settings: Settings, sources: Sequence[Source]) -> pa.Schema:
    """The Parquet types of the kept columns."""
    reader = Reader(settings, skip=True)
    types: dict[str, pa.DataType] = {}
    seen: set[str] = set()
    for source in sources[:: -(-len(sources) // _FILES)]:
        if source.kind in ("parquet", "arrow"):
            schema = schema_of(source.path, source.kind)
            sample: Sample = [(Place(Piece(source), 1), dict.fromkeys(schema.names))]
            types = {field.name: field.type for field in schema if field.type != pa.null()} | types
        else:
            records = (
                (Place(Piece(source), n), _slim(r)) for n, r in reader.records(Piece(source)) if isinstance(r, dict)
            )
            sample = list(itertools.islice(records, _RECORDS if settings.keep_columns else _FIRST_RECORDS))
        if source.kind != "source":
            _check_fields(reader, sample)
        for place, record in sample:
            seen.update(record)
            if settings.to == "parquet":
                types |= {
                    name: _widen(place, name, types.get(name), record.get(name)) for name in settings.keep_columns
                }
    for name in settings.keep_columns:
        if seen and name not in seen:
            raise FimError(
                f"--keep-columns names {name!r}, which the input lacks.{suggestion(name, seen)} "
                f"It has: {brief(sorted(seen), 200)}."
            )
        if ("binary" if settings.to == "jsonl" else "struct<>") in str(types.get(name)):
            raise FimError(
                f"--keep-columns names {name!r}, of type {types[name]}, which {settings.to} cannot hold. Leave it "
                "out, or use the other of --to parquet and --to jsonl."
            )
    kept = ((name, types.get(name, pa.null())) for name in settings.keep_columns)
    return pa.schema([(name, pa.string() if kind == pa.null() else kind) for name, kind in kept])


def _check_fields(reader: Reader, sample: Sample) -> None:
    """One odd record is a bad record. A file that opens with nothing else calls for other options."""
    errors = []
    for place, record in sample:
        try:
            return reader.check_fields(record)
        except FimError as error:
            errors.append(f"{place}: {error}")
    if errors:
        raise FimError(errors[0])


def check_value(field: pa.Field, value: Any) -> None:
    """Refuse a value that the column would not give back as it is."""
    if value is None or (type(value) is str and value.isascii() and field.type == pa.string()):
        return
    try:
        if _same(value, pa.scalar(value, field.type).as_py()):
            return
    except (pa.ArrowException, ValueError, TypeError, OverflowError):
        pass
    raise FimError(f"{field.name!r} is {brief(value, 40)}, but its column has type {field.type}. {_REMEDY}")


def _slim(record: Record) -> Record:
    return {name: "" if isinstance(value, str) else value for name, value in record.items()}


def _widen(place: Place, name: str, known: pa.DataType | None, value: Any) -> pa.DataType:
    try:
        schemas = [pa.schema([(name, kind)]) for kind in (known or pa.null(), pa.array([value]).type)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(name).type
    except (pa.ArrowException, OverflowError, UnicodeError):
        shown = "a string" if isinstance(value, str) else brief(value, 40)
        raise FimError(
            f"{place}: {name!r} is {shown}, which does not fit a column of type {known}. {_REMEDY}"
        ) from None


def _same(value: Any, stored: Any) -> bool:
    if isinstance(value, dict) and isinstance(stored, dict):
        return all(_same(item, stored.get(name)) for name, item in value.items())
    if isinstance(value, list) and isinstance(stored, list):
        return all(map(_same, value, stored))
    return bool(value == stored or value != value) and isinstance(value, bool) == isinstance(stored, bool)
