"""Optional trimming of completions before they run. None is on by default."""

import re
from collections.abc import Callable, Iterable

from infilling_eval._records import Problem

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_THROUGH_FIRST_WORDS_LINE = re.compile(r"\W*[^\n]+")
_TOP_LEVEL_CODE = re.compile(r"\s*\n\S")
_FENCE = re.compile(r"^[ \t]*```+[ \t]*(?P<language>[\w+#.-]*)[ \t]*\r?(?:\n|\Z)", re.MULTILINE)


def first_line(completion: str, problem: Problem) -> str:
    line, newline, _rest = completion.partition("\n")
    return line + newline


def match_lines(completion: str, problem: Problem) -> str:
    wanted = _count_lines(problem.canonical_solution or "")
    if completion.count("\n") < wanted:
        return completion
    kept = "".join(_LINE.findall(completion)[:wanted])
    return _ending_as_reference(kept, problem)


def strip_fences(completion: str, problem: Problem) -> str:
    opening = _FENCE.search(completion)
    if not opening:
        return completion
    closing = _FENCE.search(completion, opening.end())
    if closing:
        return _ending_as_reference(completion[opening.end() : closing.start()], problem)
    before = completion[: opening.start()]
    if before.strip() and not opening["language"]:  # the prompt had opened the block, and this fence closes it
        return _ending_as_reference(before, problem)
    return completion[opening.end() :]


def trim_suffix_overlap(completion: str, problem: Problem) -> str:
    """Cut where the completion starts to repeat the suffix, if nothing but new top-level code follows that."""
    suffix = problem.suffix.rstrip()
    opening = _THROUGH_FIRST_WORDS_LINE.match(suffix)
    if not opening or not re.search(r"\w", suffix):  # a right middle may well end in the same bracket
        return completion
    text = completion.rstrip()
    start = text.find(opening.group())
    while start >= 0:
        starts_a_line = start == 0 or text[start - 1] == "\n"
        middle_can_end_here = starts_a_line or not _middle_ends_a_line(problem)
        if middle_can_end_here and _repeats_suffix(text, start, suffix):
            return completion[:start]
        start = text.find(opening.group(), start + 1)
    return completion


STEPS: dict[str, Callable[[str, Problem], str]] = {
    "first-line": first_line,
    "match-lines": match_lines,
    "strip-fences": strip_fences,
    "trim-suffix-overlap": trim_suffix_overlap,
}


def apply(steps: Iterable[str], completion: str, problem: Problem) -> str:
    for step in steps:
        completion = STEPS[step](completion, problem)
    return completion


def remedy_for(completion: str, problem: Problem) -> str | None:
    """The step that would address what a failed completion looks like."""
    if _FENCE.search(completion):
        return "strip-fences"
    if trim_suffix_overlap(completion, problem) != completion:
        return "trim-suffix-overlap"
    reference_lines = _count_lines(problem.canonical_solution or "")
    if problem.suffix and 0 < reference_lines < _count_lines(completion.rstrip()):
        return "first-line" if "SingleLine" in problem.task_id else "match-lines"
    return None


def _repeats_suffix(text: str, start: int, suffix: str) -> bool:
    end = start + len(suffix)
    if not suffix.startswith(text[start:end]):
        return False
    return end >= len(text) or _TOP_LEVEL_CODE.match(text, end) is not None


def _count_lines(text: str) -> int:
    return len(_LINE.findall(text))


def _middle_ends_a_line(problem: Problem) -> bool:
    return problem.canonical_solution is None or problem.canonical_solution.endswith("\n")


def _ending_as_reference(cut_text: str, problem: Problem) -> str:
    """Where the suffix carries on the middle's last line, the line end at a cut is not the middle's."""
    if _middle_ends_a_line(problem):
        return cut_text
    return cut_text.removesuffix("\n").removesuffix("\r")
