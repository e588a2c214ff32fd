"""Steps for a completion that runs on past the middle."""

import dataclasses
import re

from infilling_eval._postprocess.boundaries import (
    ending_as_reference,
    prompt_ends_a_line,
    without_leading_blank_lines,
)
from infilling_eval._postprocess.repeats import before_suffix
from infilling_eval._records import Problem

# The parts of Python that decide whether a line begins a statement.
_PART = re.compile(
    r"""
    (?P<top_level>^[^\s\#)\]}])
    | (?P<opening>[(\[{])
    | (?P<closing>[)\]}])
    | \#[^\n]*
    | \\\r?\n.
    | (?P<long>\"\"\"|''')(?:\\.|(?!(?P=long)).)*+(?:(?P=long)|\Z)
    | "(?:\\.|[^"\\\n])*+"
    | '(?:\\.|[^'\\\n])*+'
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
# The same for the languages with braces. A quote that does not close, as in Rust's lifetimes, is passed over.
_PART_WITH_BRACES = re.compile(
    r"""
    (?P<top_level>^(?=[^\s)\]}]))
    | (?P<opening>\{)
    | (?P<closing>\})
    | //[^\n]*
    | /\*.*?(?:\*/|\Z)
    | `[^`]*+`
    | "(?:\\.|[^"\\\n])*+"
    | (?<![&<])'(?:\\.|[^'\\\n])*+'
    """,
    re.VERBOSE | re.MULTILINE | re.DOTALL,
)
_INDENTED_CODE = re.compile(r"^[ \t]+[^\s#]", re.MULTILINE)


def cut_to_shape(completion: str, problem: Problem) -> str:
    """Cuts the text of a model that saw no suffix. It knows the kind of task, and nothing of the reference."""
    unseen = dataclasses.replace(problem, canonical_solution=None)
    if "SingleLine" in problem.task_id or problem.kind in ("line", "cursor"):
        line = first_line(completion, unseen)
        is_ended_by_suffix = not prompt_ends_a_line(problem) and problem.suffix.startswith(("\n", "\r\n"))
        return line.rstrip("\r\n") if is_ended_by_suffix else line
    for at_line_start in (True, False):
        middle = before_suffix(completion, unseen, at_line_start=at_line_start)
        if middle != completion:
            return middle
    suffix = problem.suffix.rstrip()
    if count_lines(suffix.strip()) > 1 and suffix in completion:  # the file goes on past a suffix that was shortened
        return completion[: completion.index(suffix)]
    if problem.test or problem.language == "python":
        middle = trim_top_level(completion, unseen)
    # The model saw no suffix, so even a closing bracket that the suffix has too is a copy.
    return middle.rstrip().removesuffix(suffix) if suffix and middle.rstrip().endswith(suffix) else middle


def first_line(completion: str, problem: Problem) -> str:
    """Keeps the first line that is not blank, and the blank ones before it where the middle needs them."""
    text = without_leading_blank_lines(completion, problem)
    start = len(text) - len(text.lstrip()) if (problem.canonical_solution or "").strip() else 0
    line, newline, _rest = text[start:].partition("\n")
    return text[:start] + line + newline


def match_lines(completion: str, problem: Problem) -> str:
    """Keeps as many lines as the reference has."""
    text = without_leading_blank_lines(completion, problem)
    end = 0
    for _ in range(count_lines(problem.canonical_solution or "")):
        end = text.find("\n", end) + 1
        if end == 0:
            return text
    return ending_as_reference(text[:end], problem)


def trim_top_level(completion: str, problem: Problem) -> str:
    """Cut at the first unindented statement that follows an indented line."""
    if problem.test and problem.language != "python":
        return _trim_after_braces(completion, problem.prompt)
    line_so_far = problem.prompt[problem.prompt.rfind("\n") + 1 :]
    text = line_so_far + completion
    body = _INDENTED_CODE.search(text)
    if not body or text[: body.start()].strip():  # it starts at the top level, so it is no function's body
        return completion
    depth = 0
    for part in _PART.finditer(text):
        if part["top_level"] and depth <= 0:
            return completion[: part.start() - len(line_so_far)]
        if part["opening"] or part["top_level"] in ("(", "[", "{"):
            depth += 1
        if part["closing"]:
            depth -= 1
    return completion


def _trim_after_braces(completion: str, prompt: str) -> str:
    """Cuts at the first unindented line after the braces that the prompt opened have closed."""
    depth = 0
    has_closed = False
    for part in _PART_WITH_BRACES.finditer(prompt + completion):
        if part.lastgroup == "top_level" and has_closed:
            return completion[: part.start() - len(prompt)]
        if part.lastgroup == "opening":
            depth += 1
        if part.lastgroup == "closing":
            depth -= 1
        if part.lastgroup in ("opening", "closing"):
            has_closed = depth <= 0 and part.start() >= len(prompt)
    return completion


def count_lines(text: str) -> int:
    has_unfinished_line = text != "" and not text.endswith("\n")
    return text.count("\n") + has_unfinished_line
