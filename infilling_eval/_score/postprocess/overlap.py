"""Steps for a completion that repeats the code before it or after it."""

import itertools
import re
from collections.abc import Iterator

from infilling_eval._records import Problem
from infilling_eval._score.postprocess.edges import middle_ends_a_line
from infilling_eval._score.postprocess.markers import marker_pattern

_THROUGH_FIRST_WORDS_LINE = re.compile(r"\W*[^\n]+")
_TOP_LEVEL_CODE = re.compile(r"\s*\n\S")
_WORD = re.compile(r"\w")
_FILLED_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_LINE_START = re.compile(r"^(?=[^\n])", re.MULTILINE)
_MOST_LOOPS_TRIED = 100  # each try reads the rest of the completion


def strip_echo(completion: str, problem: Problem) -> str:
    after_layout = _after_laid_out_prompt(completion, problem)
    if after_layout is not None:
        return after_layout
    reference = problem.canonical_solution or ""
    for tail in _tails(problem.prompt):
        # A right middle may well begin with the line before it.
        is_the_middles_own = reference.startswith(tail) and not completion.startswith(tail * 2)
        if completion.startswith(tail) and not is_the_middles_own:
            return completion[len(tail) :]
    return completion


def _tails(prompt: str) -> Iterator[str]:
    """The whole prompt, then what is left from each later line on, while that is not blank."""
    yield from filter(None, [prompt])
    for line in _LINE_START.finditer(prompt):
        if prompt[line.start() :].isspace():
            return
        yield prompt[line.start() :]


def _after_laid_out_prompt(completion: str, problem: Problem) -> str | None:
    """What follows a copy of the prompt and the suffix in either order, with or without the sentinels."""
    if not problem.prompt.strip() or problem.prompt not in completion:
        return None
    sentinels = re.compile(rf"(?: ?(?:{marker_pattern().pattern}))*+")
    for pieces in ((problem.prompt, problem.suffix), (problem.suffix, problem.prompt)):
        place = 0
        has_sentinels = False
        for piece in pieces:
            end = _end_of(sentinels, completion, place)
            has_sentinels = has_sentinels or end > place
            place = end + 1 if end > place and not completion.startswith(piece, end) else end  # Code Llama's space
            if not completion.startswith(piece, place):
                break
            place += len(piece)
        else:
            # Without sentinels, a prompt and then the suffix is also how an echo of the whole file may look.
            if has_sentinels or _is_followed_by_a_middle(completion, place, problem):
                return completion[_end_of(sentinels, completion, place) :]
    return None


def _is_followed_by_a_middle(completion: str, place: int, problem: Problem) -> bool:
    reference = problem.canonical_solution or ""
    return bool(_WORD.search(problem.suffix)) and not reference.startswith(problem.suffix) and place < len(completion)


def _end_of(pattern: re.Pattern[str], text: str, start: int) -> int:
    found = pattern.match(text, start)
    return found.end() if found else start


def strip_context(completion: str, problem: Problem) -> str:
    """Drops a copy of the lines before the middle together with one of the lines after it.

    Each copy vouches for the other, so a bracket alone will do, as it would not on one side.
    """
    before = next((tail for tail in _tails(problem.prompt) if completion.startswith(tail)), "")
    rest = completion[len(before) :]
    if not before.strip():
        return completion
    after = _copy_of_suffix_lines(rest, problem.suffix)
    if after:
        return rest.rstrip().removesuffix(after)
    is_the_indented_cursor_line = before[0] in " \t" and "\n" not in before
    return rest if is_the_indented_cursor_line else completion


def _copy_of_suffix_lines(text: str, suffix: str) -> str:
    """Returns the most lines from the suffix's start that the text ends with, less their last whitespace."""
    text = text.rstrip()
    for line in reversed(list(_FILLED_LINE.finditer(suffix))):
        if text.endswith(suffix[: line.end()]):
            return suffix[: line.end()]
    return ""


def trim_suffix_overlap(completion: str, problem: Problem) -> str:
    """Cut where the completion starts to repeat the suffix, if only a loop or new top-level code follows that."""
    return before_suffix(completion, problem, at_line_start=middle_ends_a_line(problem))


def before_suffix(completion: str, problem: Problem, *, at_line_start: bool) -> str:
    suffix = problem.suffix.rstrip()
    opening = _THROUGH_FIRST_WORDS_LINE.match(suffix)
    if not opening:
        return completion
    if not _WORD.search(suffix):
        return _trim_brackets(completion, problem)
    text = completion.rstrip()
    for count, start in enumerate(_places(opening.group(), text)):
        starts_a_line = start == 0 or text[start - 1] == "\n"
        if at_line_start and not starts_a_line:
            continue
        if _repeats_suffix(text, start, suffix):
            return completion[:start]
        if count < _MOST_LOOPS_TRIED and _loops(text, start, opening.group(), problem):
            return completion[:start]
    return completion


def _places(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


def _repeats_suffix(text: str, start: int, suffix: str) -> bool:
    end = start + len(suffix)
    if not suffix.startswith(text[start:end]):
        return False
    return end >= len(text) or _TOP_LEVEL_CODE.match(text, end) is not None


def _loops(text: str, start: int, opening: str, problem: Problem) -> bool:
    """Whether all from `start` on is one stretch again and again: the suffix's first lines, or all of it and more."""
    if (problem.canonical_solution or "").startswith(text[: start + len(opening)]):
        return False  # this copy is the middle's own
    for again in itertools.islice(_places(opening, text[start + 1 :]), _MOST_LOOPS_TRIED):
        period = text[start : start + 1 + again]
        is_the_suffix = problem.suffix.startswith(period) or period.startswith(problem.suffix.rstrip())
        if is_the_suffix and "\n" in period and text.startswith(text[start + len(period) :], start):
            return True
    return False


def _trim_brackets(completion: str, problem: Problem) -> str:
    """A right middle may well end in the same bracket as the suffix, so cut only copies that close too much."""
    suffix = problem.suffix
    for start in itertools.islice(_places(suffix, completion), _MOST_LOOPS_TRIED):
        rest = completion[start:]
        is_only_copies = rest.startswith(rest[len(suffix) :])
        before = problem.prompt + completion[:start] + suffix
        if is_only_copies and _open_brackets(before) == 0 and _open_brackets(suffix) < 0:
            return completion[:start]
    return completion


def _open_brackets(code: str) -> int:
    return sum(map(code.count, "([{")) - sum(map(code.count, ")]}"))
