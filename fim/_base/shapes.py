"""Checking that a stored record has the fields and types that its readers rely on."""

from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


def misfit(record: object, shape: object) -> str | None:
    """How the record fails to have the shape, which is a msgspec type. A record may have further fields."""
    try:
        msgspec.convert(record, shape)
    except (msgspec.ValidationError, UnicodeError) as error:
        return str(error)
    return None
