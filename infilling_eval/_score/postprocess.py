"""Optional trimming of completions before they run. None is on by default."""

import re
from collections.abc import Callable, Iterable

from infilling_eval._records import Problem

_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_TOP_LEVEL = re.compile(r"\s*\n\S")
_FENCE = re.compile(r"^[ \t]*```+[ \t]*([\w+#.-]*)[ \t]*\r?(?:\n|\Z)", re.MULTILINE)


def first_line(completion: str, problem: Problem) -> str:
    return "".join(completion.partition("\n")[:2])


def match_lines(completion: str, problem: Problem) -> str:
    count = len(_LINE.findall(problem.canonical_solution or ""))
    return _ending_as_reference("".join(_LINE.findall(completion)[:count]), problem, completion.count("\n") >= count)


def strip_fences(completion: str, problem: Problem) -> str:
    if not (opening := _FENCE.search(completion)):
        return completion
    closing = _FENCE.search(completion, opening.end())
    before, inside = completion[: opening.start()], completion[opening.end() : closing.start() if closing else None]
    if not closing and not opening[1] and before.strip():  # the prompt had opened the block
        return _ending_as_reference(before, problem, True)
    return _ending_as_reference(inside, problem, bool(closing))


def trim_suffix_overlap(completion: str, problem: Problem) -> str:
    """Cut where the completion starts to repeat the suffix, if nothing but new top-level code follows that."""
    suffix = problem.suffix.rstrip()
    opening = re.match(r"\W*[^\n]+", suffix)
    if not opening or not re.search(r"\w", suffix):  # a right middle may well end in the same bracket
        return completion
    text, at = completion.rstrip(), -1
    while (at := text.find(opening[0], at + 1)) >= 0:
        aligned = not _ends_a_line(problem) or at == 0 or text[at - 1] == "\n"
        end = at + len(suffix)
        if aligned and suffix.startswith(text[at:end]) and (end >= len(text) or _TOP_LEVEL.match(text, end)):
            return completion[:at]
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
    lines = len(_LINE.findall(problem.canonical_solution or ""))
    if problem.suffix and 0 < lines < len(_LINE.findall(completion.rstrip())):
        return "first-line" if "SingleLine" in problem.task_id else "match-lines"
    return None


def _ends_a_line(problem: Problem) -> bool:
    return problem.canonical_solution is None or problem.canonical_solution.endswith("\n")


def _ending_as_reference(text: str, problem: Problem, was_cut: bool) -> str:
    """Where the suffix carries on the middle's last line, the line end at a cut is not the middle's."""
    return text.removesuffix("\n").removesuffix("\r") if was_cut and not _ends_a_line(problem) else text
