"""Reading what an earlier release stored, and resuming its work.

An *identity* is the settings that decide some output. It always holds the settings that there were at format
version 1. A later setting is in it only where it differs from its field's default, so adding one changes no stored
identity. That default must therefore stay the behaviour of version 1. To give users another default, choose it where
their options are read.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from fim._base.errors import FimError, short_repr

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Migration = Callable[[dict[str, Any]], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class StoredFormat:
    """One kind of stored record. A new version is one more migration, from the version before it."""

    migrations: Sequence[Migration] = ()

    @property
    def version(self) -> int:
        return 1 + len(self.migrations)

    def stamp(self, record: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the record as it is to be stored."""
        return {"format_version": self.version, **record}

    def upgrade(self, record: Mapping[str, Any], where: object) -> dict[str, Any]:
        """Returns a stored record in today's version. `where` names it in the error for an unknown version."""
        version = record.get("format_version")
        if version not in range(1, self.version + 1):
            raise FimError(
                f"{where} has format version {version!r}, and this release reads up to version {self.version}. "
                "Upgrade fim-toolkit."
            )
        upgraded = dict(record)
        for migrate in self.migrations[int(record["format_version"]) - 1 :]:
            upgraded = migrate(upgraded)
        return upgraded | {"format_version": self.version}


def identity_of(settings: Any, version_1: Sequence[str]) -> dict[str, Any]:
    """Returns the identity of a dataclass whose fields at format version 1 were those named. Tuples become lists."""
    values = {name: getattr(settings, name) for name in version_1} | later_settings(settings, version_1)
    return {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}


def later_settings(settings: Any, version_1: Sequence[str]) -> dict[str, Any]:
    """Returns the fields of a dataclass that came after format version 1, where they differ from their defaults."""
    changed = {}
    for field in dataclasses.fields(settings):
        value = getattr(settings, field.name)
        if field.name not in version_1 and value != field.default:
            changed[field.name] = value
    return changed


class Difference(NamedTuple):
    """A setting, and its value in each of two identities. None stands for one that is left out."""

    name: str
    saved: Any
    now: Any


def describe_setting(value: Any) -> str:
    return "(not set)" if value is None else short_repr(value, 200)


def first_difference(saved: Mapping[str, Any], now: Mapping[str, Any]) -> Difference | None:
    """Returns the first setting that differs. One that only one side has counts: the other has it at its default."""
    for name in {**now, **saved}:
        if (name in saved) != (name in now) or saved[name] != now[name]:
            return Difference(name, saved.get(name), now.get(name))
    return None


def type_error_in(record: object, shape: object) -> str | None:
    """Returns how the record fails to have the shape, which is a msgspec type. A record may have further fields."""
    try:
        msgspec.convert(record, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        return str(error)
    return None
