"""Held-out examples in pairs that swap suffixes.

The two examples of a pair come from one file, and their suffixes have the same number of tokens. Each suffix is the
true one once and the wrong one once. So whatever a model makes of a suffix alone, or of a middle alone, cancels.
"""

import bisect
import random
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import fim
from training.model import Question

FILL = 0.6  # the share of a row that an example's text takes on average, so that nearly every example fits
ORDERS = ("psm", "spm")

# Takes the middle's last character and the suffix's first. The two examples of a pair get the same answer from it.
Match = Callable[[str], str]


def any_cut(_: str) -> str:
    return ""


def same_kinds(characters: str) -> str:
    """Neither suffix gives itself away by starting within a word, in an indent or on a new line."""
    kinds = []
    for character in characters:
        if character.isalnum() or character == "_":
            kinds.append("word")
        elif character.isspace():
            kinds.append(character)
        else:
            kinds.append("punctuation")
    return ",".join(kinds)


def same_characters(characters: str) -> str:
    return characters


class Pair(NamedTuple):
    """Each answer is a middle and the end token."""

    true: list[Question]
    wrong: list[Question]


class _Example(NamedTuple):
    prefix: str
    middle: list[int]
    following: list[int]  # the text after the middle, of which the suffix is the start


def pairs_in(text: str, encoder: fim.Encoder, length: int, match: Match, count: int) -> list[Pair]:
    """Draws `count` pairs, in alternate orders, and keeps those that fit a row of `length`."""
    draw = random.Random(text)
    characters_per_token = len(text) / len(plain_ids(encoder, text))
    window = int(FILL * length * characters_per_token)
    places = range(window, len(text) - window)  # where a middle may end
    if not places:
        return []
    alike = defaultdict(list)
    for place in places:
        alike[match(text[place - 1 : place + 1])].append(place)

    pairs = []
    for index in range(count):
        prefix_size, suffix_start = sorted(draw.sample(range(1, window), 2))
        middle_size = suffix_start - prefix_size
        place = draw.choice(places)
        others = alike[match(text[place - 1 : place + 1])]
        before = others[: bisect.bisect_right(others, place - window)]
        partners = before + others[bisect.bisect_left(others, place + window) :]
        if not partners:
            continue
        first = _example(text, encoder, place, prefix_size, middle_size, window)
        second = _example(text, encoder, draw.choice(partners), prefix_size, middle_size, window)
        suffix_tokens = len(plain_ids(encoder, text[place : place + window - suffix_start]))
        pair = _swapped(encoder, first, second, suffix_tokens, ORDERS[index % 2])
        if _is_usable(pair, length):
            pairs.append(pair)
    return pairs


def plain_ids(encoder: fim.Encoder, text: str) -> list[int]:
    """Without the end token. The encoder's rate must be 0."""
    ids: list[int] = encoder.document(text)[:-1].tolist()
    return ids


def _example(text: str, encoder: fim.Encoder, place: int, prefix_size: int, middle_size: int, window: int) -> _Example:
    start = place - middle_size
    return _Example(
        prefix=text[start - prefix_size : start],
        middle=plain_ids(encoder, text[start:place]),
        following=plain_ids(encoder, text[place : place + 4 * window]),
    )


def _swapped(encoder: fim.Encoder, first: _Example, second: _Example, suffix_tokens: int, order: str) -> Pair:
    def question(example: _Example, lender: _Example) -> Question:
        suffix = encoder.decode(lender.following[:suffix_tokens])
        prompt = encoder.prompt(example.prefix, suffix, order).tolist()
        return Question(prompt, [*example.middle, encoder.special_ids["end"]])

    return Pair(
        true=[question(first, first), question(second, second)],
        wrong=[question(first, second), question(second, first)],
    )


def _is_usable(pair: Pair, length: int) -> bool:
    for true, wrong in zip(pair.true, pair.wrong, strict=True):
        if len(true.prompt) != len(wrong.prompt) or len(true.prompt) + len(true.answer) > length:
            return False
    return True
