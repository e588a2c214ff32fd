"""Records, each one JSON object or table row: their limits, and the error for a bad one."""

from typing import Any

from fim._base.errors import short_repr

RECORD_LIMIT = 64 * 2**20
_DEPTH_LIMIT = 100

TOO_LONG = f"the record is over the limit of {RECORD_LIMIT >> 20} MiB. Split it or remove it."
TOO_DEEP = f"the record is nested over {_DEPTH_LIMIT} levels deep. Flatten it or remove it."
NOT_UTF8 = "the text is not valid UTF-8. Convert the file, for example with iconv."

Record = dict[str, Any]

FEWEST_CLUSTERS = 10  # of tasks, for a clustered interval; a variance from fewer is too rough


class BadRecord(Exception):
    """Why one record cannot be used, and the remedy. Whoever knows the file and line adds them."""

    def without_excerpt(self) -> str:
        """Returns the reason, or a general one if it quotes the record."""
        if "'" in str(self) or '"' in str(self):
            return "the record is malformed, and is not quoted since it may hold a secret. Repair or remove it."
        return str(self)


def as_record(value: object) -> Record | BadRecord:
    """Returns a parsed JSON value if it is an object within the depth limit, and otherwise a BadRecord."""
    if not isinstance(value, dict):
        return BadRecord(f"{short_repr(value, 50)} is not a JSON object. Write one object per line.")
    containers: list[Any] = [value]
    for _ in range(_DEPTH_LIMIT):
        deeper = []
        for container in containers:
            children = container.values() if isinstance(container, dict) else container
            deeper += [child for child in children if isinstance(child, dict | list)]
        if not deeper:
            return value
        containers = deeper
    return BadRecord(TOO_DEEP)
