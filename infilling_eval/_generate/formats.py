"""Choosing a run's preset and order, from the flags, the protocol, the tokenizer and the samples so far."""

from pathlib import Path
from typing import Any, NamedTuple

import fim
from fim._base.errors import FimError
from fim._base.values import choose
from fim._vocab.presets import load_vocabulary, preset_for
from infilling_eval._generate.left_to_right import LEFT_TO_RIGHT, NO_PRESET
from infilling_eval._generate.prompting import ORDERS, Prompting
from infilling_eval._score.sample_settings import saved_identity

_DEFAULT = fim.PRESETS["openai"]


class Format(NamedTuple):
    preset: fim.Preset
    order: str
    doubts: tuple[str, ...] = ()


def chat_format(prompting: Prompting) -> Format:
    return Format(NO_PRESET, _chosen_order(_DEFAULT, None, prompting))


def server_format(preset: Any, samples: Path | None) -> Format:
    """Where the server builds the prompt, the preset gives only the stop tokens."""
    model_format, doubts = _as_begun(fim.Transform(preset or _DEFAULT).preset, samples)
    return Format(model_format, model_format.prompt_order, doubts)


def own_format(preset: Any, order: str | None, prompting: Prompting, tokenizer: Any, samples: Path | None) -> Format:
    """For a prompt that is built here. `tokenizer` may be None."""
    if not preset:
        usual_order = _chosen_order(_DEFAULT, order, prompting)
        if usual_order == LEFT_TO_RIGHT:
            return Format(NO_PRESET, LEFT_TO_RIGHT)
        preset = _unnamed_preset(tokenizer, samples)
    model_format, doubts = _as_begun(fim.Transform(preset).preset, samples)
    return Format(model_format, _chosen_order(model_format, order, prompting), doubts)


def _unnamed_preset(tokenizer: Any, samples: Path | None) -> fim.Preset:
    """Returns the preset for a run that names none. Samples that were begun with openai keep it."""
    if saved_identity(samples).get("preset") == _DEFAULT.name:
        return _DEFAULT
    if tokenizer is None:
        raise FimError(
            "The model's FIM format is not known, and with another's sentinels it would score nothing. Give its "
            "--preset (see `fim presets`) or its --tokenizer, or --order prefix if it has no such format."
        )
    preset = preset_for(load_vocabulary(tokenizer))
    if preset is None:
        raise FimError(
            "No built-in preset fits the tokenizer, which lacks their sentinels. Give the model's own format with "
            "--preset FILE.toml, or --order prefix if it has none."
        )
    return preset


def _as_begun(named: fim.Preset, samples: Path | None) -> tuple[fim.Preset, tuple[str, ...]]:
    """Returns the definition of a built-in preset that the samples were begun with, so that their prompts are alike.

    A release may correct a built-in preset. Any other change of preset is left for the store to refuse.
    """
    saved = saved_identity(samples)
    if named != fim.PRESETS.get(named.name) or saved.get("preset") != named.name:
        return named, ()
    try:
        preset = fim.Preset(**saved["preset_definition"])
    except (KeyError, TypeError, fim.FimError):
        return named, ()
    if preset == named:
        return named, ()
    doubt = (
        f"{samples} was begun with another definition of preset {named.name}, and keeps it. "
        "For the built-in one, choose another -o."
    )
    return preset, (doubt,)


def _chosen_order(preset: fim.Preset, order: str | None, prompting: Prompting) -> str:
    if order is None:
        possible = [preset.prompt_order, *(["psm"] if preset.psm else []), LEFT_TO_RIGHT]
        return next((each for each in possible if each in prompting.orders), preset.prompt_order)
    order = choose("order", order, ORDERS)
    if order != LEFT_TO_RIGHT:
        preset.prompt("", "", order)  # refuses an order that the preset lacks
    return order
