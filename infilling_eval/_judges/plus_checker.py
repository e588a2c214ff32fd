"""Inside the sandbox: working out expected values, and holding a function to them by the rules of evalplus.

This file's text is sent with each program, so it imports nothing of ours, and little else until it has to.
"""

import _signal  # type: ignore[import-not-found]  # `signal` takes longer to import than most lists take to check
import marshal
import math
from collections.abc import Callable
from typing import Any

OUTPUT_FILE = "expected"
SLOW = "<slow>"  # in a report, in place of an exception's name

# Some problems expect over 100 MB in all. A value above this many bytes is kept as its hash.
_LARGEST_KEPT = 4096
_FLOAT_ATOL = 1e-6
_RTOL = 1e-7
_FINDS_A_ROOT = "find_zero"
_RESERVE_BYTES = 2**20
_LONGEST_SHOWN = 100
_LARGEST_SHOWN_BITS = 2000  # Python may refuse to spell an integer of over 640 digits


class FailedInput(Exception):
    """Its message is the input's index, an exception's name or SLOW, and a message, with NUL between them."""


class _OutOfTime(BaseException):
    pass


class _Timer:
    """Counts processor time, which waiting for a core does not use. Windows has no such timer."""

    def __init__(self) -> None:
        self.has_rung = False
        self._set = getattr(_signal, "setitimer", None)
        if self._set:
            _signal.signal(_signal.SIGPROF, self._ring)

    def set(self, seconds: float) -> None:
        if self._set:
            self._set(_signal.ITIMER_PROF, seconds)

    def _ring(self, _number: int, _frame: object) -> None:
        self.has_rung = True  # the function may catch the exception
        raise _OutOfTime


def write_expected(function: Callable[..., Any], inputs: str) -> None:
    """Writes the arguments, and for each call whether its value is kept whole, and that value or its hash."""
    import json

    outcomes = []
    for arguments in json.loads(inputs):
        value = function(*arguments)
        is_whole = len(_spelled(value)) <= _LARGEST_KEPT
        outcomes.append((is_whole, value if is_whole else _hash(value)))
    with open(OUTPUT_FILE, "wb") as file:
        marshal.dump((json.loads(inputs), outcomes), file)


def check(function: Callable[..., Any], cases: str, name: str, solution: str, atol: float, limit: float) -> None:
    """Raises FailedInput at the first input that fails. `cases` is what `write_expected` wrote, in hexadecimal."""
    inputs, outcomes = marshal.loads(bytes.fromhex(cases))
    copies, _outcomes = marshal.loads(bytes.fromhex(cases))  # the function may change its arguments
    reserve = [bytes(_RESERVE_BYTES)]  # given back to report a function that used up the memory
    timer = _Timer()
    for index, (is_whole, expected) in enumerate(outcomes):
        try:
            try:
                timer.set(limit)
                value = function(*copies[index])
            finally:
                timer.set(0)
        except BaseException as error:
            reserve.clear()
            if not timer.has_rung:
                report = f"{index}\0{type(error).__name__[:100]}\0{_message_of(error)}"
                raise FailedInput(report).with_traceback(error.__traceback__) from None
        if timer.has_rung:
            raise FailedInput(f"{index}\0{SLOW}\0")

        if name == _FINDS_A_ROOT:
            if not _is_a_root(inputs[index][0], value, atol):
                raise FailedInput(f"{index}\0AssertionError\0expected a root to within {atol}, got {shown(value)}")
            continue
        if not is_whole:
            expected = value if _has_hash(value, expected) else _computed(solution, name, inputs[index])
        if atol == 0 and _is_floats(expected):
            atol = _FLOAT_ATOL  # as in evalplus, it stays for the rest of the list
        if not matches(value, expected, atol):
            raise FailedInput(f"{index}\0AssertionError\0{_difference(value, expected)}")
        value = expected = None  # so that the next call has the memory


def matches(value: Any, expected: Any, atol: float) -> bool:
    try:
        if value == expected:
            return True
        return atol != 0 and type(value) is type(expected) and _is_close(value, expected, atol)
    except Exception:  # such as text where a number belongs, or an array, whose == is no single truth
        return False


def _is_close(value: Any, expected: Any, atol: float) -> bool:
    """The rule of NumPy's `allclose`. Importing NumPy would cost a sample more time and memory than its tests."""
    if isinstance(expected, list | tuple):
        return len(value) == len(expected) and all(
            _is_close(item, expected_item, atol) for item, expected_item in zip(value, expected, strict=True)
        )
    if not math.isfinite(expected):
        return bool(value == expected)
    return bool(abs(value - expected) <= atol + _RTOL * abs(expected))


def _is_floats(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return len(value) > 0 and all(isinstance(item, float) for item in value)
    return isinstance(value, float)


def _is_a_root(coefficients: list[float], x: Any, atol: float) -> bool:
    try:
        return abs(sum(coefficient * math.pow(x, power) for power, coefficient in enumerate(coefficients))) <= atol
    except Exception:
        return False


def _spelled(value: Any) -> bytes:
    """Unlike later versions, this one does not depend on which objects are shared or interned."""
    return marshal.dumps(value, 2)


def _hash(value: Any) -> bytes:
    import hashlib

    return hashlib.sha256(_spelled(value)).digest()


def _has_hash(value: Any, expected: bytes) -> bool:
    """Equal hashes show equal values, but others show nothing: 2 equals 2.0."""
    try:
        return _hash(value) == expected
    except (ValueError, MemoryError):  # no built-in type, or far too large
        return False


def _computed(solution: str, name: str, arguments: list[Any]) -> Any:
    namespace: dict[str, Any] = {}
    exec(compile(solution, "<solution>", "exec"), namespace)
    return namespace[name](*arguments)


def _message_of(error: BaseException) -> str:
    try:
        return str(error)[:300]
    except BaseException:
        return ""


def _difference(value: Any, expected: Any) -> str:
    """Where the two would look alike, they are shown from the first place at which they differ."""
    if shown(value) != shown(expected) or not isinstance(expected, list | tuple | str):
        return f"expected {shown(expected)}, got {shown(value)}"
    pairs = enumerate(zip(value, expected, strict=False))
    start = next((at for at, pair in pairs if not matches(*pair, atol=0)), min(len(value), len(expected)))
    return f"from index {start} on, expected {shown(expected[start:])}, got {shown(value[start:])}"


def shown(value: Any) -> str:
    """A short repr, however large the value."""
    import reprlib

    class Brief(reprlib.Repr):
        def repr_int(self, number: int, level: int) -> str:
            if number.bit_length() > _LARGEST_SHOWN_BITS:
                return f"<an integer of {number.bit_length():,} bits that ends in {abs(number) % 10**6:06}>"
            return super().repr_int(number, level)

    brief = Brief()
    brief.maxlist = brief.maxtuple = 12
    brief.maxstring = brief.maxother = _LONGEST_SHOWN
    text = brief.repr(value)
    return text if len(text) <= _LONGEST_SHOWN else text[: _LONGEST_SHOWN - 3] + "..."
