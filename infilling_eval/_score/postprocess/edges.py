"""How a middle begins and ends, for the steps that cut one out of a longer text. These look at the reference."""

import re

from infilling_eval._records import Problem

_BLANK_LINES = re.compile(r"\s*\n")


def without_leading_blank_lines(text: str, problem: Problem) -> str:
    """They stay where the reference opens with one, and without a reference where the prompt's line is unfinished."""
    if problem.canonical_solution is None:
        are_needed = not prompt_ends_a_line(problem)
    else:
        are_needed = _BLANK_LINES.match(problem.canonical_solution) is not None
    blank_lines = _BLANK_LINES.match(text)
    if are_needed or not blank_lines:
        return text
    return text[blank_lines.end() :]


def prompt_ends_a_line(problem: Problem) -> bool:
    return problem.prompt == "" or problem.prompt.endswith("\n")


def middle_ends_a_line(problem: Problem) -> bool:
    return problem.canonical_solution is None or problem.canonical_solution.endswith("\n")


def ending_as_reference(cut_text: str, problem: Problem) -> str:
    """Where the suffix carries on the middle's last line, the line end at a cut is not the middle's."""
    if middle_ends_a_line(problem):
        return cut_text
    return cut_text.removesuffix("\n").removesuffix("\r")
