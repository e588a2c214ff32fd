"""Steps for a chat model's reply: its reasoning, its Markdown and its sentences."""

import itertools
import keyword
import re

from infilling_eval._postprocess.boundaries import ending_as_reference, without_leading_blank_lines
from infilling_eval._records import Problem

_FENCE = re.compile(
    r"^(?P<indent>[ \t]*+)(?P<mark>```+|~~~+)[ \t]*+(?P<language>[\w+#.-]*+)[ \t]*+\r?(?:\n|\Z)", re.MULTILINE
)
_FENCE_AFTER_CODE = re.compile(r"```[ \t]*\r?$", re.MULTILINE)
# What a reply says between two blocks.
_EXAMPLE = re.compile(
    r"\b(?:examples?|usage|use|call|calling|tests?|output|prints?|gives|results?|full|whole|complete[d]?|entire"
    r"|alternative(?:ly)?|also|becomes)\b",
    re.IGNORECASE,
)
_CORRECTION = re.compile(r"\b(?:wait|actually|wrong|mistake|corrected|revised|final answer)\b", re.IGNORECASE)

_TAGS = "think|thinking|thought|reasoning|seed:think"
_REASONING_START = re.compile(rf"\s*+(?:<(?:{_TAGS})>|\[THINK\]|◁think▷)")
_END = rf"(?:</(?:{_TAGS})>|\[/THINK\]|◁/think▷)"
_REASONING_END = re.compile(_END)
_REASONING_END_AT_AN_EDGE = re.compile(rf"^{_END}|{_END}(?=[ \t]*(?:\r?$|```))", re.MULTILINE)

# An unindented line that starts with a capital and ends as a sentence does. No statement has three words in a row
# that are not keywords, and few begin with a capital.
_SENTENCE = re.compile(
    r"""^(?:\*\*|\#{2,4}[ ])?
    (?:(?:Sure|Certainly|Okay|OK|Of[ ]course|Explanation|Note|Answer|Solution|Output)(?:\*\*)?[!,.:][^\n=]*
    | (?!(?:True|False|None)\b)[A-Z][a-z'’]*+,?(?:[ ][A-Za-z'’-]++,?){2}[^\n]*[.:!?])
    (?:\*\*)?[ \t]*\r?(?:\n|\Z)""",
    re.VERBOSE | re.MULTILINE,
)
# A sentence that the code follows on the same line.
_INTRODUCTION = re.compile(
    r"(?:Sure|Certainly|Here|The)\b[A-Za-z ,!'’-]+: (?=[^\n]*\S)(?![^\n]*[a-z][.!?]$)", re.MULTILINE
)

_HEADING = re.compile(r"#{2,6} \w.*")
# Lines that are no Python: a bold label, and Chinese or Japanese with its punctuation or too long for a name.
_LABEL_OR_CJK = re.compile(r"\*\*\w[\w ]*+(?::\*\*|\*\*:)|[^\"'#]*?[，。：！？]|[\u3040-\u30ff\u4e00-\u9fff]{8,}+$")
_OPENING_WORDS = re.compile(r"(?:\*\*)?((?:[AI]|[^\W\d_a-z][^\W\d_A-Z]++)(?:['’][a-z]++)?(?:,? [^\W\d_]++)++)")

# With a line end after its opening, three backticks are a fence.
_SPAN = re.compile(
    r"\s*+(?:(?P<fence>```)(?![\w+#.-]*+[ \t]*+\r?\n)(?:(?:python3?|py) )?|(?P<ticks>``?))"
    r"(?P<code>[^`]++)(?(fence)```|(?P=ticks))\s*+"
)


def strip_fences(completion: str, problem: Problem) -> str:
    """Keeps the code in a reply's fenced block, and drops any reasoning before it."""
    answer = _after_reasoning(completion, problem)
    if answer is None:
        return completion
    opening = _opening_of_the_answer(answer)
    if not opening:
        return answer
    closing = _closing_fence(answer, opening)
    if closing:
        code = answer[opening.end() : closing.start()]
        return _with_last_line(code, closing["indent"].removeprefix(opening["indent"]), problem)
    closing = _FENCE_AFTER_CODE.search(answer, opening.end())
    if closing:
        return answer[opening.end() : closing.start()]
    before = answer[: opening.start()]
    if before.strip() and not opening["language"]:  # the prompt had opened the block, and this fence closes it
        return ending_as_reference(before, problem)
    return answer[opening.end() :]


def strip_prose(completion: str, problem: Problem) -> str:
    """Drop the sentences before the code, and everything from the first one after it."""
    introduction = _INTRODUCTION.match(completion)
    start = introduction.end() if introduction and not _is_in_the_task(introduction[0], problem) else 0
    for sentence in _SENTENCE.finditer(completion, start):
        if _is_in_the_task(sentence[0].strip(), problem) or _is_in_a_docstring(completion[start : sentence.start()]):
            break
        if completion[start : sentence.start()].strip():
            return _code_between(
                completion[start : sentence.start()], problem, after_prose=start > 0, before_prose=True
            )
        start = sentence.end()
    if start == 0 or not completion[start:].strip():  # a reply with no code stays wrong: an empty middle can pass
        return completion
    return _code_between(completion[start:], problem, after_prose=True, before_prose=False)


def strip_backticks(completion: str, problem: Problem) -> str:
    """Unwraps a reply that is one span of Markdown's inline code.

    A middle within a comment or a docstring may be such a span itself.
    """
    span = _SPAN.fullmatch(completion)
    if not span or (problem.canonical_solution or "").lstrip().startswith("`"):
        return completion
    return span["code"]


def is_only_prose(completion: str) -> bool:
    lines = _filled_lines(completion)
    if lines and all(_HEADING.match(line) or _is_prose(line) for line in lines):
        return True
    return _SENTENCE.match(completion.strip()) is not None


def opens_with_prose(completion: str) -> bool:
    """Returns whether the first line is prose. Markdown's headings are passed over, since they are comments too."""
    return _is_prose(next((line for line in _filled_lines(completion) if not _HEADING.match(line)), ""))


def has_unfinished_reasoning(completion: str) -> bool:
    return _REASONING_START.match(completion) is not None and not _REASONING_END.search(completion)


def _opening_of_the_answer(reply: str) -> re.Match[str] | None:
    """Returns the fence of the last closed block that is not brought in as an example, or else the first fence."""
    chosen = _FENCE.search(reply)
    if chosen is None:
        return None
    closing = _closing_fence(reply, chosen)
    while closing and (opening := _FENCE.search(reply, closing.end())):
        introduction = reply[closing.end() : opening.start()]
        closing = _closing_fence(reply, opening)
        is_same_language = opening["language"] == chosen["language"] or not chosen["language"]
        is_example = _EXAMPLE.search(introduction) and not _CORRECTION.search(introduction)
        if closing and is_same_language and introduction.strip() and not is_example:
            chosen = opening
    return chosen


def _closing_fence(reply: str, opening: re.Match[str]) -> re.Match[str] | None:
    """Returns the fence that closes a block. A shorter one, or one of the other character, is part of the code."""
    fences = _FENCE.finditer(reply, opening.end())
    return next((fence for fence in fences if fence["mark"].startswith(opening["mark"])), None)


def _with_last_line(code: str, indent: str, problem: Problem) -> str:
    """Ends the code as the reference ends.

    A middle that ends within a line's indentation leaves that before the closing fence.
    """
    _lines, _newline, last_line = (problem.canonical_solution or "").rpartition("\n")
    if indent and last_line.isspace():
        return code + indent
    return ending_as_reference(code, problem)


def _filled_lines(text: str) -> list[str]:
    return [line.strip() for line in text.split("\n") if line.strip()]


def _is_prose(line: str) -> bool:
    """Returns whether a line is prose. Python never has two words in a row unless one is a keyword."""
    if _LABEL_OR_CJK.match(line):
        return True
    opening = _OPENING_WORDS.match(line)
    words = opening[1].split() if opening else []
    return any(
        not (first.endswith(",") or keyword.iskeyword(first) or keyword.iskeyword(second.rstrip(",")))
        for first, second in itertools.pairwise(words)
    )


def _is_in_the_task(text: str, problem: Problem) -> bool:
    return text in problem.prompt or text in (problem.canonical_solution or "")


def _is_in_a_docstring(code_before: str) -> bool:
    return code_before.count('"""') % 2 == 1 or code_before.count("'''") % 2 == 1


def _code_between(code: str, problem: Problem, *, after_prose: bool, before_prose: bool) -> str:
    if after_prose:
        code = without_leading_blank_lines(code, problem)
    if before_prose:
        code = ending_as_reference(code.rstrip("\r\n") + "\n", problem)
    return code


def _after_reasoning(completion: str, problem: Problem) -> str | None:
    """Returns the reply after its reasoning, or None if the reasoning never ends."""
    if _REASONING_START.match(completion):
        end = _REASONING_END_AT_AN_EDGE.search(completion) or _REASONING_END.search(completion)
        if not end:
            return None
    else:  # the prompt may have opened it
        end = _REASONING_END_AT_AN_EDGE.search(completion)
        if not end or _is_part_of_the_code(end, completion, problem):
            return completion
    return without_leading_blank_lines(completion[end.end() :], problem)


def _is_part_of_the_code(tag: re.Match[str], completion: str, problem: Problem) -> bool:
    fences_before = sum(1 for _ in _FENCE.finditer(completion, 0, tag.start()))
    fences_after = sum(1 for _ in _FENCE.finditer(completion, tag.end()))
    if fences_before % 2 == 1 and fences_after == 1:
        return True
    return fences_after == 0 and _is_in_the_task(tag[0], problem)
