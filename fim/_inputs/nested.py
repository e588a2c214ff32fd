"""Records whose fields lie within others, as `meta.content` does, and records that hold a list of files."""

from collections.abc import Iterator, Sequence
from typing import Any

from fim._base.records import Record

ABSENT = object()


def look_up(value: object, name: str) -> Any:
    """The field with this dotted name, or ABSENT. Whatever lies within a null is null."""
    for step in name.split("."):
        if value is None:
            return None
        if not isinstance(value, dict) or step not in value:
            return ABSENT
        value = value[step]
    return value


def one_for_each_file(record: Record, steps: Sequence[str]) -> Iterator[Record]:
    """Copies of the record in which each list on the way through these fields has given way to one of its members."""
    if not steps or steps[0] not in record:
        yield record
        return
    name = steps[0]
    for member in _members(record[name]):
        if isinstance(member, dict):
            for inner in one_for_each_file(member, steps[1:]):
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
    """`datasets` stores a sequence of records as one list for each field."""
    columns = list(value.values())
    return all(isinstance(column, list) for column in columns) and len(set(map(len, columns))) == 1
