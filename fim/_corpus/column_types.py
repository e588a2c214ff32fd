"""Widening a kept column's Arrow type."""

from typing import Any

import pyarrow as pa

from fim._base.errors import FimError, brief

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
        shown = "a string" if isinstance(value, str) else brief(value, 40)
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
