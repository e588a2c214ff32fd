"""Steps for a completion that repeats the code before it, the code after it, or itself.

`trim_prefix_overlap` and `cut_loop` do not look at the reference.
"""

import itertools
import re
from collections.abc import Iterator

from infilling_eval._postprocess.boundaries import (
    marker_pattern,
    middle_ends_a_line,
    sides,
)
from infilling_eval._records import Problem

_THROUGH_FIRST_WORDS_LINE = re.compile(r"\W*[^\n]+")
_TOP_LEVEL_CODE = re.compile(r"\s*\n\S")
_WORD = re.compile(r"\w")
_FILLED_LINE = re.compile(r"\S(?:[^\n]*\S)?")
_LINE_START = re.compile(r"^(?=[^\n])", re.MULTILINE)
_MOST_LOOPS_TRIED = 100  # each try reads the rest of the completion

_VISIBLE = re.compile(r"\S")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_REST_OF_A_BLANK_LINE = re.compile(r"[ \t\r]*+\n")
_INDENT = re.compile(r"[ \t]*+")
_FUNCTION_HEAD = re.compile(r"(?!(?:if|elif|else|for|while|with|switch|except)\b)\w[^(]*+\(.*[:{]")

_SHORTEST_UNFINISHED_LINE = 3  # visible characters. Fewer may be repeated by chance, as "ab" is in "abab".
_FEWEST_COPIES = 4
_SHORTEST_LOOP = 100  # characters, of all its copies
_SHORTEST_LOOP_WITHIN_A_LINE = 200  # rules and rows of zeros are shorter


def strip_echo(completion: str, problem: Problem) -> str:
    """Drops a leading copy of the prompt, or of its last lines."""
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


def trim_prefix_overlap(completion: str, problem: Problem) -> str:
    """Drop a leading copy of the prefix from the start of any of its lines, whatever the copy's whitespace."""
    prefix, _suffix = sides(problem)
    end = _end_of_copy(completion, prefix) or _end_of_abridged_function(completion, prefix)
    if not end:
        return completion
    # The whitespace that the prefix ends with is written already.
    *ended_lines, last_spaces = prefix[len(prefix.rstrip()) :].split("\n")
    for _ in ended_lines:
        if blank := _REST_OF_A_BLANK_LINE.match(completion, end):
            end = blank.end()
    spaces = _INDENT.match(completion, end, end + len(last_spaces))
    assert spaces
    return completion[spaces.end() :]


def trim_suffix_overlap(completion: str, problem: Problem) -> str:
    """Cut where the completion starts to repeat the suffix, if only a loop or new top-level code follows that."""
    return before_suffix(completion, problem, at_line_start=middle_ends_a_line(problem))


def before_suffix(completion: str, problem: Problem, *, at_line_start: bool) -> str:
    """Returns the completion up to where it starts to repeat the suffix, or all of it."""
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


def cut_loop(completion: str, problem: Problem) -> str:
    """Where a completion ends in one span again and again, keep the first copy."""
    text = completion.rstrip()
    length = period = 0
    for size, border in enumerate(_borders(text[::-1]), start=1):
        if size >= (size - border) * _FEWEST_COPIES:
            length, period = size, size - border
    start = len(text) - length
    line_end = text.find("\n", start, start + period)
    if length < (_SHORTEST_LOOP if line_end >= 0 else _SHORTEST_LOOP_WITHIN_A_LINE):
        return completion
    if line_end < 0:
        return text[: start + period]
    if start == 0:  # the first copy may have begun before the cursor
        return text[: text.rfind("\n", 0, period) + 1]
    first_line = start if text[start - 1] == "\n" else line_end + 1
    return text[: first_line + period]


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


def _copy_of_suffix_lines(text: str, suffix: str) -> str:
    """Returns the most lines from the suffix's start that the text ends with, less their last whitespace."""
    text = text.rstrip()
    for line in reversed(list(_FILLED_LINE.finditer(suffix))):
        if text.endswith(suffix[: line.end()]):
            return suffix[: line.end()]
    return ""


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
    """Whether all from `start` on is one span again and again: the suffix's first lines, or all of it and more."""
    if (problem.canonical_solution or "").startswith(text[: start + len(opening)]):
        return False  # this copy is the middle's own
    for again in itertools.islice(_places(opening, text[start + 1 :]), _MOST_LOOPS_TRIED):
        period = text[start : start + 1 + again]
        is_the_suffix = problem.suffix.startswith(period) or period.startswith(problem.suffix.rstrip())
        if is_the_suffix and "\n" in period and text.startswith(text[start + len(period) :], start):
            return True
    return False


def _trim_brackets(completion: str, problem: Problem) -> str:
    """Cuts copies of a suffix of brackets, but only those that close too much: a right middle may end in one."""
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


def _end_of_copy(completion: str, prefix: str) -> int:
    """Where the longest such copy ends in the completion, or 0."""
    lines = ["".join(line.split()) for line in prefix.split("\n")]
    before = "".join(lines)
    given = "".join(completion.split())[: len(before)]
    tail_lengths = set(itertools.accumulate(map(len, reversed(lines))))
    borders = _borders(f"{given} {before[len(before) - len(given) :]}")
    length = borders[-1]
    while length and length not in tail_lengths:
        length = borders[length - 1]
    if not _WORD.search(given, 0, length):  # closing brackets follow each other
        return 0
    end = next(itertools.islice(_VISIBLE.finditer(completion), length - 1, None)).end()
    if lines[-1]:
        has_the_indent = completion.startswith(prefix[prefix.rfind("\n") + 1 :]) and completion[0].isspace()
        return end if length >= _SHORTEST_UNFINISHED_LINE or has_the_indent else 0
    # The copy of a whole line ends its line, and a right middle may well be the line before it once more.
    is_followed_by_more = _REST_OF_A_BLANK_LINE.match(completion, end) and _VISIBLE.search(completion, end)
    return end if is_followed_by_more and not _is_at_another_depth(completion, prefix, length) else 0


def _is_at_another_depth(completion: str, prefix: str, length: int) -> bool:
    """Whether the copy is of one line, and is indented otherwise: nested loops and their ends repeat lines so."""
    line = prefix.rstrip().rpartition("\n")[2]
    if length > len("".join(line.split())):
        return False
    opening = completion[: len(completion) - len(completion.lstrip())]
    indent = (prefix[prefix.rfind("\n") + 1 :] + opening).rpartition("\n")[2]
    return opening != "" and line.removesuffix(line.lstrip()) not in (opening, indent)


def _end_of_abridged_function(completion: str, prefix: str) -> int:
    """Returns where a leading copy of the function around the cursor ends, or 0.

    The copy may leave out lines, such as the docstring's.
    """
    lines = prefix.split("\n")
    head = max((place for place, line in enumerate(lines) if line[:1].strip()), default=None)
    if head is None or not _FUNCTION_HEAD.fullmatch(lines[head].rstrip()):
        return 0
    unfinished = lines.pop().strip()
    remaining = ((place, line.strip()) for place, line in enumerate(lines))
    end, reached = 0, -1
    for line in _LINE.finditer(completion):
        text = line[0].strip()
        if not text:
            continue
        place = next((place for place, other in remaining if other == text), None)
        if place is None and unfinished:
            has_the_cursor = reached >= head and text.startswith(unfinished)
            return line.start() + line[0].index(unfinished) + len(unfinished) if has_the_cursor else 0
        if place is None:
            return end if reached >= head else 0
        if reached < head < place:
            return 0
        end, reached = line.start() + len(line[0].rstrip()), place
    return 0


def _borders(text: str) -> list[int]:
    """Knuth, Morris and Pratt's table: for each start of the text, the longest shorter start that also ends it."""
    borders = [0] * len(text)
    length = 0
    for place in range(1, len(text)):
        while length and text[place] != text[length]:
            length = borders[length - 1]
        if text[place] == text[length]:
            length += 1
        borders[place] = length
    return borders
