"""The public class that finds benchmark problems in a text."""

import os
from collections.abc import Sequence
from typing import Any

from fim._base.errors import FimError, brief
from fim._inputs.problems.search import ProblemSearch


class Decontaminator:
    """Finds a problem's description, or its solution if that is distinctive, in a text.

    It sees through whitespace, punctuation, comment marks, and the escapes of strings and HTML.

    Args:
        problems: "humaneval", a file of problems such as HumanEval's or MBPP's, or a list of those.

    >>> Decontaminator("humaneval").match("def add(x, y):\\n    return x + y\\n") is None
    True
    """

    def __init__(self, problems: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = "humaneval") -> None:
        given = list(problems) if isinstance(problems, list | tuple) else [problems]
        names = [os.fspath(each) for each in given if isinstance(each, str | os.PathLike)]
        if not names or len(names) < len(given):
            raise FimError(f"problems is {brief(problems)}; give 'humaneval', a file of problems, or a list of those.")
        self._problems = problems
        self._search = ProblemSearch(names)

    def match(self, text: str) -> str | None:
        """The id of a problem that the text contains, or None.

        Args:
            text: A document.
        """
        found = self._search.match(text)
        return found.task_id if found else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Decontaminator, (self._problems,)
