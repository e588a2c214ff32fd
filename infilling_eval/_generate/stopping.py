"""Where a middle ends in a model's reply. docs/generating.md has the rules as a table.

In a server's text, a stop token looks the same as code that merely contains that token's text.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from fim import Preset
from infilling_eval._benchmarks.literals import code_before, has_open_string, is_python, literal_at
from infilling_eval._records import Problem

_TOKEN = re.compile(r"▁?(<\S+>|\[\S+\])")  # a preset's other stops, such as "\ndef ", are meant as text
_WORD_IN_BRACKETS = re.compile(r"▁?(</?[A-Za-z]+>|\[[A-Za-z]+\])")  # such as <s>, which ordinary code has too


class Reply(NamedTuple):
    """What a model gave for one job."""

    text: str
    finish_reason: str  # "stop", "length", "loop", or the server's own word
    seen_as_ids: frozenset[str] = frozenset()  # tokens whose ids the backend watched for, so that their text is no stop
    doubtful_token: str | None = None  # one that may have been the token, or only its text
    served_as: str | None = None  # the model's name in the server's answer
    refused: tuple[str, ...] = ()  # what the server would not take, so that the request went without it
    warnings: tuple[str, ...] = ()  # about the server that gave it
    prompt_tokens: int | None = None  # as the backend counted them, if it did
    completion_tokens: int | None = None
    seconds: float | None = None  # of the request that gave it, or of its batch


class _Reading(NamedTuple):
    is_end: bool
    is_sure: bool


class StopTokens:
    """Finds a preset's stop tokens in a reply."""

    def __init__(self, preset: Preset) -> None:
        self._preset = preset
        self._tokens: dict[str, str] = {}  # by their text
        for token, string in zip(preset.stop_tokens, preset.stop_strings, strict=True):
            self._tokens[token] = token
            self._tokens[string] = token  # the space in " <EOT>" belongs to the token
            if token != string:
                self._tokens.setdefault(string.removeprefix(" "), token)
        longest_first = sorted(filter(None, self._tokens), key=len, reverse=True)
        self._token_text = re.compile("|".join(map(re.escape, longest_first)))

    def cut(self, problem: Problem, reply: Reply) -> Reply:
        """Returns the reply up to the first of the preset's tokens that is more than text."""
        for match in self._token_text.finditer(reply.text):
            token = self._tokens[match.group()]
            if token in reply.seen_as_ids and _TOKEN.fullmatch(token):
                continue
            before = reply.text[: match.start()]
            reading = self._read(problem, token, before, reply.text[match.start() :])
            if not reading.is_sure:
                reply = reply._replace(doubtful_token=match.group().strip())
            if reading.is_end:
                return reply._replace(text=before, finish_reason="stop")
        return reply

    def stop_strings(self, problem: Problem) -> list[str]:
        """Returns the stop strings that a server may cut at.

        Where a middle may end within a line, a stop at the `[MIDDLE]` of `a[MIDDLE]` looks like any other end. So such
        a token is left for `cut` to find, unless it is the EOS token.
        """
        strings = self._preset.stop_strings
        if _lacks_whole_lines(problem):
            return list(strings)
        tokens = zip(strings, self._preset.stop_tokens, strict=True)
        return [string for string, token in tokens if token == self._preset.end or not self._is_ordinary(token)]

    def suspects(self, problem: Problem, reply: Reply, stop_strings: Collection[str]) -> list[str]:
        """Returns those of a server's stop strings that could have been mere text where it ended this reply."""
        if reply.finish_reason != "stop" or self.cut(problem, reply).text != reply.text:
            return []
        tokens = [string for string in stop_strings if _TOKEN.fullmatch(self._tokens.get(string, ""))]
        head = code_before(problem) + reply.text
        breaks_line = _breaks_line(problem, head)
        is_in_literal = literal_at(problem, head, len(head)) is not None
        if is_in_literal and (breaks_line or has_open_string(problem, head + problem.suffix, len(head))):
            return tokens
        if is_in_literal or breaks_line:
            return [string for string in tokens if self._is_ordinary(self._tokens[string])]
        return []

    def _read(self, problem: Problem, token: str, before: str, rest: str) -> _Reading:
        """Decides whether the token's text, which `rest` opens with, ends the middle, and whether that is sure."""
        is_ordinary = self._is_ordinary(token)
        closes_reply = not self._token_text.sub("", rest) and (token == self._preset.end or not is_ordinary)
        if closes_reply or not _TOKEN.fullmatch(token):
            return _Reading(is_end=True, is_sure=True)
        head = code_before(problem) + before
        literal = literal_at(problem, head + rest, len(head))
        if literal is None:
            is_never_code = "</" in token and is_python(problem)
            could_be_code = is_ordinary and not is_never_code and _is_within_a_line(head)
            return _Reading(is_end=True, is_sure=not could_be_code)
        if literal.is_closed and has_open_string(problem, head + problem.suffix, len(head)):
            return _Reading(is_end=False, is_sure=True)
        if _breaks_line(problem, head):
            return _Reading(is_end=False, is_sure=False)
        return _Reading(is_end=True, is_sure=not (is_ordinary or literal.is_closed))

    def _is_ordinary(self, token: str) -> bool:
        return token != self._preset.middle_end and _WORD_IN_BRACKETS.fullmatch(token) is not None


class Stops:
    """The user's own texts that end a completion."""

    def __init__(self, texts: Collection[str]) -> None:
        # One that opens with another adds nothing.
        self.texts = [text for text in texts if not any(text != other and text.startswith(other) for other in texts)]
        self._longest = max(map(len, self.texts), default=0)

    def first_in(self, text: str) -> int | None:
        """Returns where the earliest stop begins, or None."""
        return min((text.index(stop) for stop in self.texts if stop in text), default=None)

    def have_ended(self, text: str) -> bool:
        """Whether `text` has a stop, and no more text could complete one that begins earlier."""
        first = self.first_in(text)
        if first is None:
            return False
        tails = (text[start:] for start in range(max(0, len(text) - self._longest), first))
        return not any(stop.startswith(tail) for tail in tails for stop in self.texts)

    def for_a_server(self, ends: Collection[str]) -> list[str]:
        """Returns the stops at which a server's cut cannot hide the start of another, or of one of `ends`."""
        others = [*self.texts, *ends]
        return [
            stop for stop in self.texts if not any(may_begin_in(other[1:], stop) for other in others if other != stop)
        ]


def may_begin_in(text: str, stop: str) -> bool:
    """Whether `stop` is in `text`, or could be completed by what follows it."""
    return stop in text or any(text.endswith(stop[:size]) for size in range(1, len(stop)))


def _breaks_line(problem: Problem, head: str) -> bool:
    """Whether an end after `head` is within a line, in a task that lacks whole lines."""
    return _is_within_a_line(head) and _lacks_whole_lines(problem)


def _is_within_a_line(head: str) -> bool:
    return head != "" and not head.endswith("\n")


def _lacks_whole_lines(problem: Problem) -> bool:
    return (problem.canonical_solution or problem.prompt).endswith("\n")
