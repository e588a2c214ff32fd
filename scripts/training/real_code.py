"""Training on real code, and the losses on files that were held out."""

import random
import statistics
from collections.abc import Sequence
from typing import Any, NamedTuple

import fim
from training import pairs
from training.loop import Plan, train
from training.model import Decoder, Question, Shape, score

PLAN = Plan(Shape(layers=3, width=96), length=96, batch=16, steps=2800)
RESAMPLES = 2000


class Recipe(NamedTuple):
    rate: float
    overflow: str


class Estimate(NamedTuple):
    """A mean over files, with its 95% interval."""

    mean: float
    low: float
    high: float


class Losses(NamedTuple):
    """In nats a token. Every file has the same weight."""

    left_to_right: float
    middle: float
    end: float
    # By how much a wrong suffix raises the end token's loss, for each way of choosing it.
    gain_any_cut: Estimate
    gain_same_kinds: Estimate
    gain_same_characters: Estimate


class _FileLosses(NamedTuple):
    middle: float
    end: float
    gain: float


def trained(texts: list[str], tokenizer: Any, recipe: Recipe, plan: Plan, seed: int) -> Decoder:
    transform = fim.Transform(rate=recipe.rate, spm_rate=0.5, seed=seed)
    return train(texts, fim.Encoder(transform, tokenizer, add_sentinels=True), recipe.overflow, plan, seed)


def measure(model: Decoder, files: list[str], tokenizer: Any, length: int, count: int) -> Losses:
    """Every model gets the same `count` rows, and the same `count` pairs of each sort, from each file."""
    encoder = fim.Encoder(fim.Transform(rate=0), tokenizer, add_sentinels=True)

    def by_file(match: pairs.Match) -> list[_FileLosses]:
        drawn = [pairs.pairs_in(text, encoder, length, match, count) for text in files]
        return [_file_losses(model, found) for found in drawn if found]

    any_cut = by_file(pairs.any_cut)
    return Losses(
        left_to_right=statistics.fmean(_left_to_right(model, text, encoder, length, count) for text in files),
        middle=statistics.fmean(file.middle for file in any_cut),
        end=statistics.fmean(file.end for file in any_cut),
        gain_any_cut=estimate([file.gain for file in any_cut]),
        gain_same_kinds=estimate([file.gain for file in by_file(pairs.same_kinds)]),
        gain_same_characters=estimate([file.gain for file in by_file(pairs.same_characters)]),
    )


def estimate(by_file: Sequence[float]) -> Estimate:
    """A percentile bootstrap that draws whole files, since the examples of one file are not independent."""
    draw = random.Random(0)
    means = [statistics.fmean(draw.choices(by_file, k=len(by_file))) for _ in range(RESAMPLES)]
    fortieths = statistics.quantiles(means, n=40)
    return Estimate(statistics.fmean(by_file), low=fortieths[0], high=fortieths[-1])


def _left_to_right(model: Decoder, text: str, encoder: fim.Encoder, length: int, count: int) -> float:
    draw = random.Random(text)
    ids = pairs.plain_ids(encoder, text)
    questions = []
    for _ in range(count):
        start = draw.randrange(max(len(ids) - length, 1))
        questions.append(Question(prompt=[ids[start]], answer=ids[start + 1 : start + length]))
    return statistics.fmean(loss for result in score(model, questions) for loss in result.losses)


def _file_losses(model: Decoder, found: list[pairs.Pair]) -> _FileLosses:
    true = score(model, [question for pair in found for question in pair.true])
    wrong = score(model, [question for pair in found for question in pair.wrong])
    end = statistics.fmean(result.losses[-1] for result in true)
    return _FileLosses(
        middle=statistics.fmean(loss for result in true for loss in result.losses[:-1]),
        end=end,
        gain=statistics.fmean(result.losses[-1] for result in wrong) - end,
    )
