"""Which failures in a journal of the first release still hold.

That release took a signal from outside, or a full disk, for the program's own failure. It also denied locks, modes
and times. Where the program caught the error, only its source shows that this may have happened.
"""

import re

from infilling_eval._judges.python import imported_packages
from infilling_eval._judges.verdict import Verdict

_TELLING_WORDS = re.compile(
    r"the program (was ended|exited)|KeyboardInterrupt|\[Errno \d+\]|No space left|quota|disk is full|disk I/O"
)
_TELLING_SOURCE = re.compile(r"\b(open|except|finally|exec|eval|__import__)\b")
# These write no file, and hide no error.
_PLAIN_MODULES = frozenset(
    {"bisect", "cmath", "collections", "copy", "dataclasses", "datetime", "decimal", "enum", "fractions", "functools"}
    | {"hashlib", "heapq", "itertools", "json", "math", "operator", "random", "re", "statistics", "string", "time"}
    | {"typing"}
)


def still_holds(verdict: Verdict, program: str) -> bool:
    if verdict.passed:
        return True
    if _TELLING_WORDS.search(verdict.detail) or _TELLING_SOURCE.search(program):
        return False
    return _PLAIN_MODULES.issuperset(imported_packages(program))
