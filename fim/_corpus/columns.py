"""A look at the first records before a run: are the named fields there, and what types do kept ones have?"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from fim._base.errors import FimError, brief, suggestion
from fim._base.records import Record
from fim._corpus.settings import Settings
from fim._inputs.fields import Fields
from fim._inputs.formats import INPUT_FORMATS
from fim._inputs.reader import Place
from fim._inputs.sources import Piece, Source

_FILES = 32  # that are looked at, spread over the inputs
_RECORDS_FOR_TYPES = 1000
_RECORDS_FOR_NAMES = 20
_REMEDY = "Give the field one type, leave it out of --keep-columns, or use --to jsonl."


class _Sampled(NamedTuple):
    place: Place
    record: Record


def survey(settings: Settings, sources: Sequence[Source]) -> pa.Schema:
    """The types of the kept columns. The first type that a file declares for a column holds."""
    fields = Fields(settings)
    types: dict[str, pa.DataType] = {}
    seen: set[str] = set()
    step = math.ceil(len(sources) / _FILES)
    for source in sources[::step]:
        input_format = INPUT_FORMATS[source.kind]
        schema = input_format.schema(source)
        if schema is None:
            sample = _first_records(source, fields, _RECORDS_FOR_TYPES if settings.keep_columns else _RECORDS_FOR_NAMES)
        else:
            sample = [_Sampled(Place(Piece(source), 1), dict.fromkeys(schema.names))]
            types = {field.name: field.type for field in schema if field.type != pa.null()} | types
        if input_format.has_fields:
            _check_fields(fields, sample)
        for place, record in sample:
            seen.update(record)
            if settings.output_format.has_column_types:
                for name in settings.keep_columns:
                    types[name] = _widen(place, name, types.get(name), record.get(name))
    return pa.schema([_kept_column(settings, name, types.get(name), seen) for name in settings.keep_columns])


def _first_records(source: Source, fields: Fields, count: int) -> list[_Sampled]:
    """Their strings are emptied, since only names and types matter."""
    piece = Piece(source)
    found = INPUT_FORMATS[source.kind].read(piece, fields.wanted)
    records = ((number, record) for number, record in found if isinstance(record, dict))
    sample = []
    for number, record in itertools.islice(records, count):
        emptied = {name: "" if isinstance(value, str) else value for name, value in record.items()}
        sample.append(_Sampled(Place(piece, number), emptied))
    return sample


def _check_fields(fields: Fields, sample: list[_Sampled]) -> None:
    """One odd record is a bad record. A file that opens with nothing else calls for other options."""
    errors = []
    for place, record in sample:
        try:
            fields.check(record)
        except FimError as error:
            errors.append(f"{place}: {error}")
        else:
            return
    if errors:
        raise FimError(errors[0])


def _kept_column(settings: Settings, name: str, column_type: pa.DataType | None, seen: set[str]) -> pa.Field:
    if seen and name not in seen:
        raise FimError(
            f"--keep-columns names {name!r}, which the input lacks.{suggestion(name, seen)} "
            f"It has: {brief(sorted(seen), 200)}."
        )
    if column_type is None or column_type == pa.null():
        return pa.field(name, pa.string())
    if not settings.output_format.can_hold(column_type):
        raise FimError(
            f"--keep-columns names {name!r}, of type {column_type}, which {settings.to} cannot hold. Leave it "
            "out, or use the other of --to parquet and --to jsonl."
        )
    return pa.field(name, column_type)


def _widen(place: Place, name: str, known: pa.DataType | None, value: Any) -> pa.DataType:
    """A type that holds both what the known one does and this value."""
    try:
        schemas = [pa.schema([(name, known or pa.null())]), pa.schema([(name, pa.array([value]).type)])]
        return pa.unify_schemas(schemas, promote_options="permissive").field(name).type
    except (pa.ArrowException, OverflowError, UnicodeError):
        shown = "a string" if isinstance(value, str) else brief(value, 40)
        raise FimError(
            f"{place}: {name!r} is {shown}, which does not fit a column of type {known}. {_REMEDY}"
        ) from None


def check_value(field: pa.Field, value: Any, origin: object) -> None:
    """Refuse a value that the column would not give back as it is."""
    is_plain_string = type(value) is str and value.isascii() and field.type == pa.string()
    if value is None or is_plain_string:
        return
    try:
        survives = _is_same(value, pa.scalar(value, field.type).as_py())
    except (pa.ArrowException, ValueError, TypeError, OverflowError):
        survives = False
    if not survives:
        raise FimError(
            f"{origin}: {field.name!r} is {brief(value, 40)}, but its column has type {field.type}. {_REMEDY}"
        )


def _is_same(value: Any, stored: Any) -> bool:
    if isinstance(value, dict) and isinstance(stored, dict):
        return all(_is_same(item, stored.get(name)) for name, item in value.items())
    if isinstance(value, list) and isinstance(stored, list):
        return all(map(_is_same, value, stored))
    if isinstance(value, bool) != isinstance(stored, bool):  # Python holds True equal to 1
        return False
    is_nan = value != value
    return bool(value == stored or is_nan)
