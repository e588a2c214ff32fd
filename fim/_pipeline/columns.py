"""The columns of a run: whether the named fields are there, and which types the kept ones have.

The first records give the types to begin with (`survey`). A task that meets a value which needs a wider type starts
over with it (`widened`), and at the end the shards with narrower ones are written again (`agree`). So no run reads
its input twice to learn types that it could guess.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from fim._base.errors import FimError, short_repr, suggestion
from fim._base.records import TOO_LONG, BadRecord, Record
from fim._base.tables import open_parquet
from fim._core.documents import Document, RepositoryDocument
from fim._core.input_options import SENTINELS
from fim._filters import PATH_FILTERS
from fim._filters.content import is_fim_example
from fim._pipeline.config import RunConfig
from fim._readers.fields import Fields
from fim._readers.formats import INPUT_FORMATS
from fim._readers.reader import RecordLocation
from fim._readers.sources import Source, SourceRange
from fim._writers.formats import is_same_value

_REMEDY = "Give the field one type, leave it out of --keep-columns, or use --to jsonl."
_FILES = 32  # that are looked at, spread over the inputs
_RECORDS_FOR_TYPES = 1000
_RECORDS_FOR_NAMES = 20
_MOST_LINES = 10_000  # that are read in search of those


class ColumnTypeError(FimError):
    """A value that its column's type does not hold."""


class _Sampled(NamedTuple):
    place: RecordLocation
    record: Record
    is_example: bool = False


def survey(config: RunConfig, sources: Sequence[Source], named_filters: Sequence[str]) -> pa.Schema:
    """Refuses records that do not suit the settings, and returns the types of the kept columns.

    Both go by the first records. A column with no value yet has the null type.
    """
    fields = Fields(config)
    types = dict.fromkeys(config.keep_columns, pa.null())
    seen: set[str] = set()
    step = math.ceil(len(sources) / _FILES)
    for source in sources[::step]:
        input_format = INPUT_FORMATS[source.kind]
        schema = input_format.schema(source)
        if schema is None or fields.is_nested(schema.names):
            sample = _first_records(source, fields, _RECORDS_FOR_TYPES if config.keep_columns else _RECORDS_FOR_NAMES)
        else:
            sample = [_Sampled(RecordLocation(SourceRange(source), 1), dict.fromkeys(schema.names))]
            for field in schema:
                if field.name in types and config.output_format.has_column_types:
                    types[field.name] = _holding_type(source.path, field.name, types[field.name], field.type)
                elif field.name in types:
                    _check_storable(config, field)
        if input_format.has_fields:
            _check_fields(config, fields, sample, named_filters)
        for place, record, _ in sample:
            seen.update(record)
            if config.output_format.has_column_types:
                for name in types:
                    types[name] = _holding_value(place, name, types[name], record.get(name))
    _refuse_examples(config, fields, sources[0])
    kept = pa.schema(types.items())
    for field in kept:
        _check_present(field.name, seen)
        _check_storable(config, field)
    return kept


def check_value(field: pa.Field, value: Any, origin: object) -> None:
    """Refuses a value that the column would not give back as it is."""
    if not _holds(field.type, value):
        raise ColumnTypeError(
            f"{origin}: {field.name!r} is {short_repr(value, 40)}, but its column has type {field.type}. {_REMEDY}"
        )


def storable(kept: pa.Schema) -> pa.Schema:
    """Returns the types to write. A column with no value is one of strings."""
    return pa.schema([field.with_type(pa.string()) if field.type == pa.null() else field for field in kept])


def with_declared(kept: pa.Schema, sources: Iterable[Source]) -> pa.Schema:
    """Returns types that also hold those that these files declare."""
    types = {field.name: field.type for field in kept}
    for source in sources:
        for field in INPUT_FORMATS[source.kind].schema(source) or ():
            if field.name in types:
                types[field.name] = _holding_type(source.path, field.name, types[field.name], field.type)
    return pa.schema(types.items())


def widened(config: RunConfig, kept: pa.Schema, documents: Iterable[Document | RepositoryDocument]) -> pa.Schema:
    """Returns types that also hold the kept values of these documents."""
    types = {field.name: field.type for field in kept}
    for document in documents:
        for name in types:
            if not _holds(types[name], document.kept[name]):
                types[name] = _holding_value(document.origin, name, types[name], document.kept[name])
    wider = pa.schema(types.items())
    for field in wider:
        _check_storable(config, field)
    return wider


def agree(kept: pa.Schema, shards: Mapping[int, Path]) -> tuple[pa.Schema, list[int]]:
    """Returns the types that hold the values of every Parquet shard, and the units whose shards have others."""
    written = {unit: _written_types(path, kept.names) for unit, path in shards.items()}
    if all(one == other for one, other in itertools.pairwise(written.values())):
        return kept, []
    types = {field.name: field.type for field in kept}
    for unit, path in shards.items():
        for field in written[unit]:
            if field.type != pa.string() or _has_value(path, field.name):
                types[field.name] = _holding_type(path, field.name, types[field.name], field.type)
    agreed = storable(pa.schema(types.items()))
    return agreed, [unit for unit, schema in written.items() if schema != agreed]


def _first_records(source: Source, fields: Fields, count: int) -> list[_Sampled]:
    """Returns the first records with their strings emptied, since only names and types matter."""
    piece = SourceRange(source)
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
                sample.append(_Sampled(RecordLocation(piece, number), emptied, is_example))
        if len(sample) >= count:
            break
    return sample


def _check_fields(config: RunConfig, fields: Fields, sample: list[_Sampled], named_filters: Sequence[str]) -> None:
    """Refuses a file none of whose first records suits the options. One odd record is only a bad record."""
    errors = []
    needs_language = config.splitter().needs_language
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


def _refuse_examples(config: RunConfig, fields: Fields, source: Source) -> None:
    """Refuses a corpus that is FIM data already. A stray example further on is dropped by the filter."""
    if SENTINELS not in config.filter or not INPUT_FORMATS[source.kind].has_fields:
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


def _check_storable(config: RunConfig, field: pa.Field) -> None:
    if not config.output_format.can_hold(field.type):
        raise FimError(
            f"--keep-columns names {field.name!r}, of type {field.type}, which {config.to} cannot hold. Leave it "
            "out, or use the other of --to parquet and --to jsonl."
        )


def _written_types(shard: Path, names: list[str]) -> pa.Schema:
    with open_parquet(str(shard)) as file:
        return pa.schema([file.schema_arrow.field(name) for name in names])


def _has_value(shard: Path, name: str) -> bool:
    with open_parquet(str(shard)) as file:
        batches = file.iter_batches(_RECORDS_FOR_TYPES, columns=[name], use_threads=False)
        return any(batch.column(0).null_count < batch.num_rows for batch in batches)


def _holds(column_type: pa.DataType, value: Any) -> bool:
    is_plain_string = type(value) is str and value.isascii() and column_type == pa.string()
    if value is None or is_plain_string:
        return True
    try:
        return is_same_value(value, pa.scalar(value, column_type).as_py())
    except (pa.ArrowException, ValueError, TypeError, OverflowError, KeyError):
        return False


def _holding_type(origin: object, name: str, known: pa.DataType, other: pa.DataType) -> pa.DataType:
    """Returns a type that holds the values of both. `origin` is where the other one was found."""
    try:
        return _unified(known, _decoded(other))
    except pa.ArrowException:
        raise FimError(f"{origin}: {name!r} has type {other}, and elsewhere {known}. {_REMEDY}") from None


def _holding_value(origin: object, name: str, known: pa.DataType, value: Any) -> pa.DataType:
    """Returns a type that holds both what the known one does and this value."""
    if value is None or (type(value) is str and known == pa.string()):
        return known
    try:
        return _unified(known, pa.array([value]).type)
    except (pa.ArrowException, OverflowError, UnicodeError):
        shown = "a string" if isinstance(value, str) else short_repr(value, 40)
        raise FimError(
            f"{origin}: {name!r} is {shown}, which does not fit a column of type {known}. {_REMEDY}"
        ) from None


def _unified(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    schemas = [pa.schema([("column", each)]) for each in (one, other)]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0).type


def _decoded(declared: pa.DataType) -> pa.DataType:
    """Returns the type of the values themselves. Each file has categories of its own, so their encoding is not kept."""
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
