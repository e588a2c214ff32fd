"""A task with one right answer: every text is a run of a ring of 64 characters.

The prefix's last character and the suffix's first then fix the middle, as long as neither is empty. A middle that
went round once more would also join them, but no row has room for it.
"""

import random
import statistics
import string
from collections.abc import Iterable
from typing import NamedTuple

import fim
from training.loop import Plan, train
from training.model import Decoder, Question, Shape, score

RING = string.ascii_letters + string.digits + "+/"
PLAN = Plan(Shape(layers=3, width=64), length=48, batch=32, steps=2800)
RATE = 0.9
ORDERS = ("psm", "spm")
OVERHEAD = 4  # three sentinels and the end token
DOCUMENT_ROWS = (20, 40)  # the shortest and the longest document
PROMPTS = 200  # for each order and length
EMPTY_PROMPTS = 20  # further ones, whose middle is empty


class Result(NamedTuple):
    overflow: str
    seed: int
    order: str
    length: int  # characters in prefix, middle and suffix together
    solved: float  # the share of middles that are written exactly, and then ended
    solved_empty: float  # the share of empty middles that are ended at once


class _Case(NamedTuple):
    prefix: str
    middle: str
    suffix: str


def run(overflow: str, seed: int, plan: Plan, lengths: Iterable[int]) -> list[Result]:
    """Trains one model, and prompts it in both orders with texts of each length."""
    encoder = fim.Encoder(fim.Transform(rate=RATE, spm_rate=0.5, seed=seed), "bytes")
    model = train(_documents(plan, seed), encoder, overflow, plan, seed)
    results = []
    for length in lengths:
        draw = random.Random(length)  # every model gets the same texts and cuts
        cases = [_case(draw, length) for _ in range(PROMPTS)]
        empty_cases = [_empty_case(draw, length) for _ in range(EMPTY_PROMPTS)]
        for order in ORDERS:
            solved = _solved(model, encoder, order, cases)
            solved_empty = _solved(model, encoder, order, empty_cases)
            results.append(Result(overflow, seed, order, length, solved, solved_empty))
    return results


def every_length(plan: Plan) -> range:
    """From the shortest text that has all three pieces, to the one whose example fills a row."""
    return range(3, plan.length - OVERHEAD + 1)


def _text(draw: random.Random, length: int) -> str:
    start = draw.randrange(len(RING))
    return "".join(RING[(start + offset) % len(RING)] for offset in range(length))


def _documents(plan: Plan, seed: int) -> list[str]:
    """About as many as the plan's steps use up."""
    draw = random.Random(seed)
    shortest, longest = (rows * plan.length for rows in DOCUMENT_ROWS)
    count = 1 + 2 * plan.tokens() // (shortest + longest)
    return [_text(draw, draw.randint(shortest, longest)) for _ in range(count)]


def _case(draw: random.Random, length: int) -> _Case:
    text = _text(draw, length)
    start, stop = sorted(draw.sample(range(1, length), 2))
    return _Case(text[:start], text[start:stop], text[stop:])


def _empty_case(draw: random.Random, length: int) -> _Case:
    text = _text(draw, length)
    cut = draw.randrange(1, length)
    return _Case(text[:cut], "", text[cut:])


def _solved(model: Decoder, encoder: fim.Encoder, order: str, cases: list[_Case]) -> float:
    questions = []
    for case in cases:
        prompt = encoder.prompt(case.prefix, case.suffix, order).tolist()
        answer = [*case.middle.encode(), encoder.special_ids["end"]]  # a character's id is its byte
        questions.append(Question(prompt, answer))
    return statistics.fmean(result.is_greedy for result in score(model, questions))
