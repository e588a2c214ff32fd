"""The programs that hand a function to checker.py. Each starts with that function's source, so its lines stay."""

import functools
import inspect

from infilling_eval._judges import always_equal
from infilling_eval._plus import checker
from infilling_eval._plus.data import Function

# The source before it may have given any other name a meaning of its own.
_CALL = """

import builtins as _plus_builtins
_plus_checker = {{}}
_plus_builtins.exec(_plus_builtins.compile({checker!r}, "<checker>", "exec"), _plus_checker)
_plus_checker[{action!r}]({candidate}, *{arguments!r})
"""


@functools.cache
def checker_source() -> str:
    return inspect.getsource(checker)


@functools.cache
def _guard_source() -> str:
    return inspect.getsource(always_equal)


def writing_expected(function: Function, list_name: str) -> str:
    arguments = (function.inputs[list_name],)
    return function.solution + _call(checker_source(), "write_expected", function.entry_point, arguments)


def checking(source: str, function: Function, cases: bytes, input_limit: float, is_guarded: bool) -> str:
    """With `is_guarded`, an answer that compares equal to everything fails."""
    arguments = (cases.hex(), function.entry_point, function.solution, function.atol, input_limit)
    if is_guarded:
        candidate = f"_plus_checker['guarded']({function.entry_point})"
        return source + _call(checker_source() + _guard_source(), "check", candidate, arguments)
    return source + _call(checker_source(), "check", function.entry_point, arguments)


def _call(helpers: str, action: str, candidate: str, arguments: tuple[str | float, ...]) -> str:
    return _CALL.format(checker=helpers, action=action, candidate=candidate, arguments=arguments)
