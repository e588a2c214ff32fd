"""The figures that a callback takes of a model, again and again, on the same tasks."""

import inspect
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import fim
from fim._base.errors import FimError
from fim._base.validation import check_int, choose
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.prompting import ORDERS
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._generate.models import eval_mode
from infilling_eval._generate.plan import (
    Arguments,
    SettingsWarning,
    check_sampling,
    planned,
    stop_texts,
    wanted_problems,
)
from infilling_eval._generate.run import generate, preflight
from infilling_eval._loss import loss, prompter_for, require_middles
from infilling_eval._records import by_label
from infilling_eval._run import GENERATING, SCORING, among, name_of, refuse_unknown, require_scorable, scoring_options
from infilling_eval._score.evaluate import score

BITS_PER_BYTE = "bits_per_byte"
END_BITS = "end_bits"

# These say how to reach or to load a model, and the trainer has one.
_FOR_ANOTHER_MODEL = (
    *("backend", "base_url", "send_suffix", "retries", "api_key_env", "chat_prompt"),
    *("revision", "dtype", "device", "trust_remote_code", "tokenizer"),
)
_FOR_GENERATING = GENERATING.keys() - _FOR_ANOTHER_MODEL
_FOR_LOSS = inspect.signature(loss).parameters.keys() & _FOR_GENERATING


class Probe:
    """Making it checks all that needs no tokenizer, and `check` the rest."""

    def __init__(
        self,
        benchmark: Source | None,
        problems: Source | None,
        options: Mapping[str, Any],
        *,
        with_scores: bool,
        with_loss: bool,
    ) -> None:
        if not with_scores and not with_loss:
            raise FimError("With score=False and loss=False there is nothing to log. Turn one on.")
        if with_scores:
            refuse_unknown(options, _FOR_GENERATING | SCORING.keys(), "InfillingCallback")
        else:
            refuse_unknown(options, _FOR_LOSS, "With score=False, InfillingCallback")
        tasks = chosen_benchmark(benchmark, problems)
        if tasks is None:
            raise FimError("There are no tasks to score. Give a benchmark's name, or problems=.")
        self.name = name_of(Path(tasks.file)) if tasks.file else tasks.name
        self._tasks = tasks
        # As they are now, whatever becomes of their file.
        shown = tasks.problems | {problem.task_id: problem for problem in tasks.with_files}
        self._problems = [problem.to_dict() for problem in shown.values()]
        self._with_scores = with_scores
        self._with_loss = with_loss
        self._scoring = scoring_options(options)
        self._generating = among(options, _FOR_GENERATING)
        if isinstance(options.get("preset"), str | os.PathLike):
            self._generating["preset"] = fim.Transform(options["preset"]).preset
        self._settings = GENERATING | self._generating
        wanted = wanted_problems(tasks, self._settings["limit"], self._settings["sample"], self._settings["seed"])
        _check_values(self._settings)
        if with_loss:
            require_middles(wanted)
        if with_scores:
            require_scorable(tasks, wanted, self._scoring)

    def check(self, tokenizer: Any, model: Any = None) -> None:
        """Without the model, only whether the tokenizer suits the prompts."""
        prompting = [self._settings[name] for name in ("preset", "order", "protocol", "max_prompt_tokens")]
        if model is None or not self._with_scores:
            prompter_for(self._tasks, tokenizer, *prompting)
        else:
            settings = self._settings | {"tokenizer": tokenizer}
            preflight(planned(Arguments(model, self._problems, output=None, problems=None, **settings)))

    def figures(self, model: Any, tokenizer: Any) -> dict[str, float]:
        figures: dict[str, float | None] = {}
        # The doubts about settings came with `check`.
        with eval_mode(model), warnings.catch_warnings(action="ignore", category=SettingsWarning):
            if self._with_loss:
                found = loss(model, self._problems, tokenizer=tokenizer, **among(self._generating, _FOR_LOSS))
                figures |= {BITS_PER_BYTE: found.bits_per_byte, END_BITS: found.end_bits}
            if self._with_scores:
                samples = generate(model, self._problems, tokenizer=tokenizer, **self._generating)
                report = score(samples, self._tasks, self._scoring, output=None, collect=None)
                figures |= by_label(report.pass_at_k)
                figures |= {"exact_match": report.exact_match, "edit_similarity": report.edit_similarity}
                figures |= report.figures or {}
                figures |= report.editor_figures or {}
                for name, interval in (report.editor_intervals or {}).items():
                    if interval:
                        figures[f"{name}_low"], figures[f"{name}_high"] = interval
        return {name: value for name, value in figures.items() if value is not None}


def _check_values(settings: Mapping[str, Any]) -> None:
    """Those that are wrong for any model. `generate` checks them again, with the rest, once there is one."""
    check_sampling(settings["temperature"], settings["top_p"])
    stop_texts(settings["stop"])
    for name in ("samples_per_task", "max_tokens", "max_prompt_tokens", "concurrency"):
        if settings[name] is not None:
            check_int(name, settings[name], 1)
    if settings["order"] is not None:
        choose("order", settings["order"], ORDERS)
