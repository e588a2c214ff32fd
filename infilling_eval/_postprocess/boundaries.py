"""Where a middle begins and ends within a longer text: at a control token, a blank line or a line end.

All but `sides` and the lists of tokens look at the reference, if there is one.
"""

import functools
import re

import fim
from fim._base.text import SPACE_MARK, strip_space_mark
from infilling_eval._records import Problem

_BLANK_LINES = re.compile(r"\s*\n")

# Spellings that no code has, whatever the name within: Qwen's, GLM's, Falcon's, PLaMo's, DeepSeek's and so on.
_SHAPES = (
    r"<\|[\w:./-]{1,40}\|>",
    r"<｜[\w▁ :-]{1,40}｜>",
    r"<\[[\w▁-]{1,40}\]>",
    r"▁?<AIX-SPAN-[A-Z]{1,10}>",
    r"<(?:start|end)_of_[a-z]{1,10}>",
    r"<seed:[be]os>",
)
_WITHOUT_A_PRESET = ("[INST]", "[/INST]", "<EOS>", "<eot>", "<eom>", "<eop>", "<turn|>", "<|turn>")
_MOST_OPENERS = 3  # a start token, which may be doubled, and the middle's sentinel
_OPENERS_WITHOUT_A_PRESET = (
    "<|begin_of_text|>",
    "<|startoftext|>",
    "<[begin▁of▁sentence]>",
    "<seed:bos>",
    "<|code_middle|>",
    "[MIDDLE]",
)
_STRING = re.compile(
    r"""(?P<long>"{3}|'{3})(?:\\.|(?!(?P=long)).)*+(?P=long)|"(?:\\.|[^"\\\n])*+"|'(?:\\.|[^'\\\n])*+'|#[^\n]*""",
    re.DOTALL,
)
_NEVER_AFTER_A_STRING = re.compile(r"""(?!(?:if|else|for|in|is|not|and|or)\b)[\w"'\\]""")


def cut_at_marker(completion: str, problem: Problem) -> str:
    """Ends a completion at its first control token, after dropping any leading ones that only open it."""
    marker = _first_marker(completion, problem)
    for _ in range(_MOST_OPENERS):
        if not marker or not _is_a_leading_opener(marker):
            break
        completion = completion[marker.end() :]
        marker = _first_marker(completion, problem)
    if not marker:
        return completion
    kept = completion[: marker.start()]
    if _opens_with_a_space(marker[0]) and _spaces_at_end(kept) != _spaces_at_end(problem.canonical_solution or ""):
        return kept.removesuffix(" ")
    return kept


def _first_marker(completion: str, problem: Problem) -> re.Match[str] | None:
    """Returns the first control token in a completion.

    One within a string that the middle goes on to close is only text, and so is a name that the task uses.
    """
    markers = marker_pattern()
    if not markers.search(completion):
        return None
    line_so_far = problem.prompt[problem.prompt.rfind("\n") + 1 :]
    text = line_so_far + completion
    strings = (found for found in _STRING.finditer(text) if not found[0].startswith("#"))
    string_start = string_end = 0
    for marker in markers.finditer(completion):
        place = len(line_so_far) + marker.start()
        while string_end <= place and (string := next(strings, None)):
            string_start, string_end = string.span()
            if string_start <= place < string_end and _ends_the_middle(marker[0], place, string, problem):
                return marker
        is_an_index = marker[0].startswith("[") and marker[0].strip("[]") in problem.prompt
        if not string_start <= place < string_end and not is_an_index:
            return marker
    return None


@functools.cache
def marker_pattern() -> re.Pattern[str]:
    """Returns a pattern for the text of any model's control token: a marker."""
    tokens = set(_WITHOUT_A_PRESET)
    for preset in fim.PRESETS.values():
        named = (preset.prefix, preset.suffix, preset.middle, preset.middle_end, preset.bos, preset.end, preset.pad)
        tokens.update(token for token in (*named, preset.repo, preset.file, *preset.stop) if token)
    spellings = {spelling for token in tokens for spelling in (token, strip_space_mark(token))}
    return re.compile("|".join([*_SHAPES, *map(re.escape, sorted(spellings))]))


@functools.cache
def _openers() -> frozenset[str]:
    """The tokens that begin a text or a middle. One that also ends a text, as <|endoftext|> does, is not among them."""
    presets = fim.PRESETS.values()
    tokens = {token for preset in presets for token in (preset.bos, preset.middle) if token}
    tokens -= {token for preset in presets for token in (preset.end, preset.middle_end)}
    return frozenset({*_OPENERS_WITHOUT_A_PRESET, *tokens, *map(strip_space_mark, tokens)})


def _ends_the_middle(spelling: str, place: int, string: re.Match[str], problem: Problem) -> bool:
    """Whether the suffix is what closes this string, and the quote that seems to is part of the text that runs on."""
    is_closed_as_in_code = "\n" not in string[0] and not _NEVER_AFTER_A_STRING.match(string.string, string.end())
    if is_closed_as_in_code or spelling in (problem.canonical_solution or ""):
        return False
    outside_strings = _STRING.sub("", string.string[string.start() : place] + problem.suffix)
    return '"' not in outside_strings and "'" not in outside_strings


def _is_a_leading_opener(marker: re.Match[str]) -> bool:
    before = marker.string[: marker.start()]
    return marker[0] in _openers() and (not before or (before == " " and _opens_with_a_space(marker[0])))


def _opens_with_a_space(spelling: str) -> bool:
    """Returns whether a token has a leading space, which a decoder may or may not show. Code Llama's do."""
    return marker_pattern().fullmatch(SPACE_MARK + spelling) is not None


def _spaces_at_end(text: str) -> int:
    return len(text) - len(text.rstrip(" "))


def without_leading_blank_lines(text: str, problem: Problem) -> str:
    """Drops the blank lines that a text opens with, unless the middle needs them.

    They stay where the reference opens with one, and without a reference where the prompt's line is unfinished.
    """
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
    """Drops a cut text's last line end, where the reference shows that the suffix carries on that line."""
    if middle_ends_a_line(problem):
        return cut_text
    return cut_text.removesuffix("\n").removesuffix("\r")


def sides(problem: Problem) -> tuple[str, str]:
    """Returns the prefix and the suffix, with the newlines that DevBench's and RepoEval's records leave out."""
    prefix, suffix = problem.prompt, problem.suffix
    if problem.protocol == "repoeval":
        return prefix + "\n", suffix
    if problem.protocol == "devbench":
        return prefix.removesuffix("\n") + "\n", "\n" + suffix.removeprefix("\n")
    return prefix, suffix
