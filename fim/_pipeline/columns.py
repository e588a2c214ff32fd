"""The columns of a run: are the named fields there, and what types do kept ones have?"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from fim._base.errors import FimError, short_repr, suggestion
from fim._base.records import TOO_LONG, BadRecord, Record
from fim._base.tables import open_parquet
from fim._core.documents import Document, Group
from fim._core.input_options import SENTINELS
from fim._filters import PATH_FILTERS
from fim._filters.content import is_fim_example
from fim._pipeline.config import TransformConfig
from fim._readers.fields import Fields
from fim._readers.formats import INPUT_FORMATS
from fim._readers.reader import Place
from fim._readers.sources import Piece, Source

# --- Widening a kept column's Arrow type.

REMEDY = "Give the field one type, leave it out of --keep-columns, or use --to jsonl."


def holding_type(origin: object, name: str, known: pa.DataType, other: pa.DataType) -> pa.DataType:
    """A type that holds the values of both. `origin` is where the other one was found."""
    try:
        return _unified(known, _decoded(other))
    except pa.ArrowException:
        raise FimError(f"{origin}: {name!r} has type {other}, and elsewhere {known}. {REMEDY}") from None


def holding_value(origin: object, name: str, known: pa.DataType, value: Any) -> pa.DataType:
    """A type that holds both what the known one does and this value."""
    if value is None or (type(value) is str and known == pa.string()):
        return known
    try:
        return _unified(known, pa.array([value]).type)
    except (pa.ArrowException, OverflowError, UnicodeError):
        shown = "a string" if isinstance(value, str) else short_repr(value, 40)
        raise FimError(
            f"{origin}: {name!r} is {shown}, which does not fit a column of type {known}. {REMEDY}"
        ) from None


def _unified(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    schemas = [pa.schema([("column", each)]) for each in (one, other)]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _decoded(declared: pa.DataType) -> pa.DataType:
    """The type of the values themselves. Each file has categories of its own, so their encoding is not kept."""
    if pa.types.is_dictionary(declared) or pa.types.is_run_end_encoded(declared):
        return _decoded(declared.value_type)
    if pa.types.is_string_view(declared):
        return pa.string()
    if pa.types.is_struct(declared):
        return pa.struct([field.with_type(_decoded(field.type)) for field in declared])
    if pa.types.is_list(declared):
        return pa.list_(declared.value_field.with_type(_decoded(declared.value_type)))
    if pa.types.is_large_list(declared):
        return pa.large_list(declared.value_field.with_type(_decoded(declared.value_type)))
    return declared


# --- The columns of a run: are the named fields there, and what types do kept ones have?
# ---
# --- A look at the first records gives the types to begin with. A unit that meets a value which needs a wider type
# --- starts
# --- again with it, and at the end the shards with narrower ones are written again. So no run reads its input twice to
# --- learn types that it could guess.

_FILES = 32  # that are looked at, spread over the inputs
_RECORDS_FOR_TYPES = 1000
_RECORDS_FOR_NAMES = 20
_MOST_LINES = 10_000  # that are read in search of those


class Misfit(FimError):
    """A value that its column's type does not hold."""


class _Sampled(NamedTuple):
    place: Place
    record: Record
    is_example: bool = False


def survey(settings: TransformConfig, sources: Sequence[Source], named_filters: Sequence[str]) -> pa.Schema:
    """Refuses records that do not suit the settings, and returns the types of the kept columns.

    Both go by the first records. A column with no value yet has the null type.
    """
    fields = Fields(settings)
    types = dict.fromkeys(settings.keep_columns, pa.null())
    seen: set[str] = set()
    step = math.ceil(len(sources) / _FILES)
    for source in sources[::step]:
        input_format = INPUT_FORMATS[source.kind]
        schema = input_format.schema(source)
        if schema is None or fields.is_nested(schema.names):
            sample = _first_records(source, fields, _RECORDS_FOR_TYPES if settings.keep_columns else _RECORDS_FOR_NAMES)
        else:
            sample = [_Sampled(Place(Piece(source), 1), dict.fromkeys(schema.names))]
            for field in schema:
                if field.name in types and settings.output_format.has_column_types:
                    types[field.name] = holding_type(source.path, field.name, types[field.name], field.type)
                elif field.name in types:
                    _check_storable(settings, field)
        if input_format.has_fields:
            _check_fields(settings, fields, sample, named_filters)
        for place, record, _ in sample:
            seen.update(record)
            if settings.output_format.has_column_types:
                for name in types:
                    types[name] = holding_value(place, name, types[name], record.get(name))
    _refuse_examples(settings, fields, sources[0])
    kept = pa.schema(types.items())
    for field in kept:
        _check_present(field.name, seen)
        _check_storable(settings, field)
    return kept


def _first_records(source: Source, fields: Fields, count: int) -> list[_Sampled]:
    """Their strings are emptied, since only names and types matter."""
    piece = Piece(source)
    sample = []
    input_format = INPUT_FORMATS[source.kind]
    found = input_format.read(piece, fields.wanted(input_format.schema(source)))
    for number, record in itertools.islice(found, _MOST_LINES):
        if isinstance(record, BadRecord) and str(record) == TOO_LONG:
            break  # to find the next record would be to read all of this one
        if isinstance(record, dict):
            for flat in fields.flattened(record)[:count]:
                emptied = {name: "" if isinstance(value, str) else value for name, value in flat.items()}
                is_example = is_fim_example(fields.text_if_any(flat))
                sample.append(_Sampled(Place(piece, number), emptied, is_example))
        if len(sample) >= count:
            break
    return sample


def _check_fields(
    settings: TransformConfig, fields: Fields, sample: list[_Sampled], named_filters: Sequence[str]
) -> None:
    """One odd record is a bad record. A file that opens with nothing else calls for other options."""
    errors = []
    needs_language = settings.splitter().needs_language
    for place, record, _ in sample:
        try:
            fields.check(record)
            for name in named_filters:
                if name in PATH_FILTERS:
                    fields.require_path(record, f"--filter {name} goes by a document's path")
            if needs_language and not fields.can_tell_language(record):
                raise FimError(
                    "syntax spans need a language, and no field tells one. Give --language, --language-field or "
                    "--path-field."
                )
        except FimError as error:
            errors.append(f"{place}: {error}")
        else:
            return
    if errors:
        raise FimError(errors[0])


def _refuse_examples(settings: TransformConfig, fields: Fields, source: Source) -> None:
    """Refuses a corpus that is FIM data already. A stray example further on is dropped by the filter."""
    if SENTINELS not in settings.filter or not INPUT_FORMATS[source.kind].has_fields:
        return
    for sampled in _first_records(source, fields, _RECORDS_FOR_NAMES):
        if sampled.is_example:
            raise FimError(
                f"{sampled.place} is a FIM example already, and a second transform would nest one in another. Give "
                "the plain documents, or the output of a run with --rate 0."
            )


def _check_present(name: str, seen: set[str]) -> None:
    if seen and name not in seen:
        raise FimError(
            f"--keep-columns names {name!r}, which the input lacks.{suggestion(name, seen)} "
            f"It has: {short_repr(sorted(seen), 200)}."
        )


def _check_storable(settings: TransformConfig, field: pa.Field) -> None:
    if not settings.output_format.can_hold(field.type):
        raise FimError(
            f"--keep-columns names {field.name!r}, of type {field.type}, which {settings.to} cannot hold. Leave it "
            "out, or use the other of --to parquet and --to jsonl."
        )


def storable(kept: pa.Schema) -> pa.Schema:
    """The types to write. A column with no value is one of strings."""
    return pa.schema([field.with_type(pa.string()) if field.type == pa.null() else field for field in kept])


def with_declared(kept: pa.Schema, sources: Iterable[Source]) -> pa.Schema:
    """Types that also hold those that these files declare."""
    types = {field.name: field.type for field in kept}
    for source in sources:
        for field in INPUT_FORMATS[source.kind].schema(source) or ():
            if field.name in types:
                types[field.name] = holding_type(source.path, field.name, types[field.name], field.type)
    return pa.schema(types.items())


def widened(settings: TransformConfig, kept: pa.Schema, documents: Iterable[Document | Group]) -> pa.Schema:
    """Types that also hold the kept values of these documents."""
    types = {field.name: field.type for field in kept}
    for document in documents:
        for name in types:
            if not _holds(types[name], document.kept[name]):
                types[name] = holding_value(document.origin, name, types[name], document.kept[name])
    wider = pa.schema(types.items())
    for field in wider:
        _check_storable(settings, field)
    return wider


class Agreement(NamedTuple):
    kept: pa.Schema  # the types that hold the values of every shard
    to_rewrite: list[int]  # the units whose shards have others


def agree(kept: pa.Schema, shards: Mapping[int, Path]) -> Agreement:
    """Settles the types of a run's Parquet shards, which are given by unit. Each unit widened them on its own."""
    written = {unit: _written_types(path, kept.names) for unit, path in shards.items()}
    if all(one == other for one, other in itertools.pairwise(written.values())):
        return Agreement(kept, [])
    types = {field.name: field.type for field in kept}
    for unit, path in shards.items():
        for field in written[unit]:
            if field.type != pa.string() or _has_value(path, field.name):
                types[field.name] = holding_type(path, field.name, types[field.name], field.type)
    agreed = storable(pa.schema(types.items()))
    return Agreement(agreed, [unit for unit, schema in written.items() if schema != agreed])


def _written_types(shard: Path, names: list[str]) -> pa.Schema:
    with open_parquet(str(shard)) as file:
        return pa.schema([file.schema_arrow.field(name) for name in names])


def _has_value(shard: Path, name: str) -> bool:
    with open_parquet(str(shard)) as file:
        batches = file.iter_batches(_RECORDS_FOR_TYPES, columns=[name], use_threads=False)
        return any(batch.column(0).null_count < batch.num_rows for batch in batches)


def check_value(field: pa.Field, value: Any, origin: object) -> None:
    """Refuse a value that the column would not give back as it is."""
    if not _holds(field.type, value):
        raise Misfit(
            f"{origin}: {field.name!r} is {short_repr(value, 40)}, but its column has type {field.type}. {REMEDY}"
        )


def _holds(column_type: pa.DataType, value: Any) -> bool:
    is_plain_string = type(value) is str and value.isascii() and column_type == pa.string()
    if value is None or is_plain_string:
        return True
    try:
        return _is_same(value, pa.scalar(value, column_type).as_py())
    except (pa.ArrowException, ValueError, TypeError, OverflowError, KeyError):
        return False


def _is_same(value: Any, stored: Any) -> bool:
    if isinstance(value, dict) and isinstance(stored, dict):
        return all(_is_same(item, stored.get(name)) for name, item in value.items())
    if isinstance(value, list) and isinstance(stored, list):
        return all(map(_is_same, value, stored))
    if isinstance(value, bool) != isinstance(stored, bool):  # Python holds True equal to 1
        return False
    is_nan = value != value
    return bool(value == stored or is_nan)
