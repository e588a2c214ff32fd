"""Comparing a program's output with those that a test accepts, as ExecEval does for SAFIM.

Only the words count, and not the spaces or lines between them.
"""

import decimal
import re
from fractions import Fraction

from infilling_eval._records import Case

_IN_ANY_CASE = ("yes", "no", "true", "false")
_TOLERANCE = 1e-12

# ExecEval reads numbers with gmpy2, to this precision.
_BITS = 129
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?")
_WITH_BASE = re.compile(r"[+-]?0(?:x[0-9a-f]+|b[01]+)")
_NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)")
_LARGEST_EXPONENT = 10_000  # beyond it a word is compared as text, since its exact value would take too long


def is_accepted(output: str, case: Case) -> bool:
    words = output.split()
    return any(_are_alike(words, accepted.split()) for accepted in case.outputs)


def _are_alike(given: list[str], accepted: list[str]) -> bool:
    return len(given) == len(accepted) and all(map(_is_alike, given, accepted))


def _is_alike(given: str, accepted: str) -> bool:
    if given == accepted:
        return True
    first, second = _number(given), _number(accepted)
    if first is None or second is None:
        return given.lower() == accepted.lower() and given.lower() in _IN_ANY_CASE
    if isinstance(first, Fraction) and isinstance(second, Fraction):
        return float(min(abs(first - second), Fraction(1))) <= _TOLERANCE
    return first == second  # ExecEval lets `nan` pass for any number, and we do not


def _number(word: str) -> Fraction | float | None:
    """Returns a word's value, or None if it is no number. The value is a float only if it is not finite."""
    if not word.isascii():
        return None
    spelling = word.lower().replace("_", "") or "0"
    if _NOT_FINITE.fullmatch(spelling):
        return float(spelling)
    if _WITH_BASE.fullmatch(spelling) and len(spelling) <= _LARGEST_EXPONENT:
        return _rounded(Fraction(int(spelling, 0)))
    if not _DECIMAL.fullmatch(spelling):
        return None
    # These digits are far more than those bits, and a number too small for the range becomes 0.
    value = decimal.Context(prec=200, Emin=-200, Emax=_LARGEST_EXPONENT, traps=[]).create_decimal(spelling)
    return _rounded(Fraction(value)) if value.is_finite() else None


def _rounded(value: Fraction) -> Fraction:
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    if abs(value) >= Fraction(2) ** exponent:
        exponent += 1
    unit = Fraction(2) ** (exponent - _BITS)
    return round(value / unit) * unit
