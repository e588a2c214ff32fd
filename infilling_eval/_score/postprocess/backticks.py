"""The step for a reply that is one span of Markdown's inline code."""

import re

from infilling_eval._records import Problem

# With a line end after its opening, three backticks are a fence.
_SPAN = re.compile(
    r"\s*+(?:(?P<fence>```)(?![\w+#.-]*+[ \t]*+\r?\n)(?:(?:python3?|py) )?|(?P<ticks>``?))"
    r"(?P<code>[^`]++)(?(fence)```|(?P=ticks))\s*+"
)


def strip_backticks(completion: str, problem: Problem) -> str:
    """A middle within a comment or a docstring may be such a span itself."""
    span = _SPAN.fullmatch(completion)
    if not span or (problem.canonical_solution or "").lstrip().startswith("`"):
        return completion
    return span["code"]
