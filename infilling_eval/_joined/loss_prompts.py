"""The prompts that a loss is measured after. They are made by the parts that make `generate`'s."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fim._base.errors import FimError
from fim._base.values import whole
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._generate import doubts, formats
from infilling_eval._generate.doubts import SettingsWarning
from infilling_eval._generate.left_to_right import LEFT_TO_RIGHT, NO_PRESET
from infilling_eval._generate.prompter import Prompter
from infilling_eval._generate.prompting import PROMPTING
from infilling_eval._generate.recipe import Recipe
from infilling_eval._generate.shown import shown_tasks
from infilling_eval._protocols.registry import chosen_protocol
from infilling_eval._records import Problem


def require_middles(problems: Iterable[Problem]) -> None:
    for problem in problems:
        if problem.canonical_solution is None:
            raise FimError(
                f"Task {problem.task_id!r} has no `canonical_solution`, so there is no true middle to measure. "
                "Add it, or remove the task."
            )


def prompter_for(
    tasks: Benchmark,
    tokenizer: Any,
    preset: Any,
    order: str | None,
    protocol: str | None,
    max_prompt_tokens: int | None,
) -> tuple[Prompter, Benchmark]:
    """With the tasks as a model is shown them."""
    protocol_name = chosen_protocol(protocol, tasks.problems.values()).name
    prompting = PROMPTING[protocol_name]
    recipe = Recipe(
        backend="transformers",
        model="",
        preset=NO_PRESET,
        order=LEFT_TO_RIGHT,
        send_suffix=False,
        tokenizer=None,
        samples_per_task=1,
        temperature=0.0,
        top_p=1.0,
        max_tokens=prompting.usual_limit(),
        seed=0,
        protocol=protocol_name,
        max_prompt_tokens=None if max_prompt_tokens is None else whole("--max-prompt-tokens", max_prompt_tokens, 1),
    )
    chosen = formats.own_format(preset, order, prompting, tokenizer, None)
    recipe = replace(recipe, preset=chosen.preset, order=chosen.order)
    for doubt in (*doubts.about_tasks(tasks), *chosen.doubts):
        warnings.warn(doubt, SettingsWarning, stacklevel=3)
    return Prompter(recipe, tokenizer), shown_tasks(tasks, recipe, None).tasks
