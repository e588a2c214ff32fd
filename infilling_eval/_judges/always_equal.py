"""Inside a sample's process: failing an answer that compares equal to everything.

Its source is compiled apart from the program, so it may use nothing of ours.
"""

import functools

_COLLECTIONS = (list, tuple, set, frozenset, dict)
# Types go by their ids, since a metaclass can make one equal to any other.
_PLAIN_IDS = set(map(id, (type(None), bool, int, float, complex, str, bytes)))
_COLLECTION_IDS = set(map(id, _COLLECTIONS))
# No honest value equals both of a pair. There is a pair for each kind that a test may expect.
_PAIRS: list[tuple[object, object]] = [
    (True, False),
    (48271, -16807),
    (0.48271, -168.07),
    ("kq", "zvj"),
    (b"kq", b"zvj"),
    ([48271], [-16807]),
    ((48271,), (-16807,)),
    ({48271}, {-16807}),
    ({"kq": 1}, {"zvj": 2}),
    (None, object()),
]


def guarded(candidate: object) -> object:
    assert callable(candidate), "the entry point cannot be called"

    @functools.wraps(candidate)
    def answer(*arguments: object, **keywords: object) -> object:
        value = candidate(*arguments, **keywords)
        if _holds_an_always_equal(value):
            raise AssertionError("the answer compares equal to everything")
        return value

    return answer


def _holds_an_always_equal(answer: object) -> bool:
    unseen = [answer]
    seen = {}  # by id; holding them keeps the ids their own
    while unseen:
        value = unseen.pop()
        if id(type(value)) in _PLAIN_IDS or id(value) in seen:
            continue
        seen[id(value)] = value
        if id(type(value)) not in _COLLECTION_IDS and _equals_a_pair(value):
            return True
        if isinstance(value, _COLLECTIONS):
            members = [*value, *value.values()] if isinstance(value, dict) else value
            unseen += [member for member in members if id(type(member)) not in _PLAIN_IDS]
    return False


def _equals_a_pair(value: object) -> bool:
    for first, second in _PAIRS:
        try:
            if value == first and value == second:
                return True
        except Exception:  # a NumPy array is neither true nor false
            continue
    return False
