"""The table of languages, and the table of judges.

A new language is a file that defines a `Language`, and a line in LANGUAGES. A new kind of tests is a file that defines
a `JudgeKind`, and a line in JUDGES.
"""

import contextlib
from collections.abc import Sequence

from fim._base.errors import FimError
from infilling_eval._judges import python_check, toolchain
from infilling_eval._judges.cpp import CPP
from infilling_eval._judges.csharp import CSHARP
from infilling_eval._judges.go import GO
from infilling_eval._judges.java import JAVA
from infilling_eval._judges.javascript import JAVASCRIPT
from infilling_eval._judges.judge import Judge, JudgeConfig, JudgeKind, LeftOut
from infilling_eval._judges.own_tests.judge import OWN_TESTS
from infilling_eval._judges.python_stdio import PYTHON
from infilling_eval._judges.rust import RUST
from infilling_eval._judges.toolchain import Language
from infilling_eval._records import REPOSITORY, STDIO, Problem, calls_check

LANGUAGES: dict[str, Language] = {
    "cpp": CPP,
    "csharp": CSHARP,
    "go": GO,
    "java": JAVA,
    "javascript": JAVASCRIPT,
    "python": PYTHON,  # for tests by standard input; HumanEval's go to `python_check`
    "rust": RUST,
}


def _start_language(
    problems: Sequence[Problem], config: JudgeConfig, stack: contextlib.ExitStack
) -> tuple[Judge | None, LeftOut]:
    first = problems[0]
    if first.language not in LANGUAGES:
        raise FimError(
            f"Task {first.task_id!r} has tests in {first.language!r}, and only these can be run: "
            f"{', '.join(LANGUAGES)}. Remove `test` to score it by text."
        )
    return toolchain.start(LANGUAGES[first.language], problems, config, stack)


_BY_TOOLCHAIN = JudgeKind(_start_language, toolchain.fingerprint)

# By a problem's `test_kind`. Without one its tests are code, which in Python defines `check`.
JUDGES: dict[str, JudgeKind] = {
    "check": python_check.CHECK,
    "code": _BY_TOOLCHAIN,
    STDIO: _BY_TOOLCHAIN,
    REPOSITORY: OWN_TESTS,
}


def judge_kind(problem: Problem) -> JudgeKind:
    """Returns the kind of judge that runs a problem's tests."""
    return JUDGES["check" if calls_check(problem) else problem.test_kind or "code"]
