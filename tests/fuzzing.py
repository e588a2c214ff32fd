"""Hypothesis strategies that damage a sound file, and the settings to run them with."""

import contextlib
import copy
import json
import os

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from fim import FimError

# scripts/fuzz sets it. Without it, a few seeded examples run.
_EXAMPLES = int(os.environ.get("FIM_FUZZ_EXAMPLES", "0"))

_PIECES = [b"{", b"}", b"[", b"]", b'"', b"\\", b"\\ud800", b",", b"=", b"\n", b"\r", b"\0", b"\xff", b"\xef\xbb\xbf"]
_PIECES += [b"\xff\xfe", b"null", b"NaN", b"1e999", b"9" * 5000, b"[" * 2000]
ODD_VALUES = [None, True, 0, -1, 2**70, 10**400, 0.5, float("nan"), float("inf"), "", "x", "\0", "\ud800", "x" * 5000]
ODD_VALUES += [[], [None], [[]], ["x"], {}, {"x": None}]
REMOVED = object()

_insertions = st.sampled_from(_PIECES) | st.binary(max_size=4)
json_values = st.recursive(
    st.sampled_from(ODD_VALUES) | st.integers() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=4), inner, max_size=3),
    max_leaves=4,
)


def fuzzed(quick, cost=1):
    """`cost` is about how many times longer an example takes than one of the cheapest test."""
    return settings(
        max_examples=max(_EXAMPLES // cost, quick),
        derandomize=not _EXAMPLES,
        suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
    )


def result_or_refusal(function, *arguments, **keywords):
    """None for a FimError. Any other exception fails the test."""
    with contextlib.suppress(FimError):
        return function(*arguments, **keywords)
    return None


@st.composite
def damaged(draw, data):
    """The bytes, with a few stretches replaced."""
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(data)))
        stop = start + draw(st.sampled_from([0, 1, 4, len(data)]))
        data = data[:start] + draw(_insertions) + data[stop:]
    return data


def places(value, above=()):
    """The path to each value within a JSON value. Of a list, only the first few count."""
    children = value.items() if isinstance(value, dict) else enumerate(value[:5]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*above, key)
        yield from places(child, (*above, key))


def with_value(record, place, value):
    changed = parent = copy.deepcopy(record)
    for key in place[:-1]:
        parent = parent[key]
    if value is REMOVED:
        del parent[place[-1]]
    else:
        parent[place[-1]] = value
    return changed


def reshaped(record):
    """The record, with one value at any depth replaced or removed."""
    return st.builds(with_value, st.just(record), st.sampled_from(list(places(record))), json_values | st.just(REMOVED))


def damaged_json(record):
    return reshaped(record).map(lambda changed: json.dumps(changed).encode()) | damaged(json.dumps(record).encode())
