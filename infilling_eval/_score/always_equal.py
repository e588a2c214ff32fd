"""Inside a sample's process: failing an answer that compares equal to everything.

Its source is compiled apart from the program, so it may use nothing of ours.
"""

_PLAIN = (type(None), bool, int, float, complex, str, bytes)
_COLLECTIONS = (list, tuple, set, frozenset)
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
        if type(value) in _PLAIN or id(value) in seen:
            continue
        seen[id(value)] = value
        if isinstance(value, dict):
            unseen += [*value.keys(), *value.values()]
        elif isinstance(value, _COLLECTIONS):
            unseen += value
        if type(value) not in (dict, *_COLLECTIONS) and _equals_a_pair(value):
            return True
    return False


def _equals_a_pair(value: object) -> bool:
    for first, second in _PAIRS:
        try:
            if value == first and value == second:
                return True
        except Exception:  # a NumPy array is neither true nor false
            continue
    return False
