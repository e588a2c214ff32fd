"""Inside a sample's process: failing an answer that compares equal to everything.

Its source is compiled apart from the program, so it may use nothing of ours. It imports nothing, since the program
starts with its names, and a sample that lacks an import must still fail.
"""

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
    """Stands in for the entry point, whose attributes the tests can still read and set."""
    if not callable(candidate):
        return _checked(candidate)
    function = candidate

    class Guarded:
        __doc__ = candidate.__doc__
        __wrapped__ = staticmethod(function)  # for `inspect`

        def __call__(self, /, *arguments: object, **keywords: object) -> object:
            return _checked(function(*arguments, **keywords))

        def __getattr__(self, name: str) -> object:
            return getattr(candidate, name)

        def __setattr__(self, name: str, value: object) -> None:
            setattr(candidate, name, value)

        def __instancecheck__(self, value: object) -> bool:
            return isinstance(candidate, type) and isinstance(value, candidate)

    return Guarded()


def _checked(answer: object) -> object:
    if _holds_an_always_equal(answer):
        raise AssertionError("the answer compares equal to everything")
    return answer


def _holds_an_always_equal(answer: object) -> bool:
    unseen = [answer]
    seen = {}  # by id; holding them keeps the ids their own
    while unseen:
        value = unseen.pop()
        if id(type(value)) in _PLAIN_IDS or id(value) in seen:
            continue
        seen[id(value)] = value
        if id(type(value)) not in _COLLECTION_IDS and (_equals_a_pair(value) or _is_close_to_a_pair(value)):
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


def _is_close_to_a_pair(value: object) -> bool:
    """Tests of floats compare with a tolerance."""
    try:
        return all(abs(value - number) < 1e-6 for number in (48271, -16807))  # type: ignore[operator]
    except Exception:  # most values are no numbers
        return False
