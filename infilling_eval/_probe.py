"""What the trainer's callback measures of a model, again and again on the same tasks. It needs no trainer."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any

import fim
from fim._base.errors import FimError
from fim._base.options import Option, check_options, options_of, refuse_unknown
from fim._base.validation import check_bool, check_line
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._generate.config import GenerationOptions, PromptOptions, SamplingOptions
from infilling_eval._generate.diagnostics import SettingsWarning
from infilling_eval._generate.models import ModelSource, eval_mode
from infilling_eval._generate.plan import make_plan
from infilling_eval._generate.run import generate, preflight
from infilling_eval._generate.tasks import load_tasks, wanted_problems
from infilling_eval._loss import loss, prompter_for, require_middles
from infilling_eval._records import by_label
from infilling_eval._run import name_of
from infilling_eval._score.config import BenchmarkOption, ProblemsOption, ScoringConfig, ScoringOptions
from infilling_eval._score.evaluate import require_scorable, score

BITS_PER_BYTE = "bits_per_byte"
END_BITS = "end_bits"


@dataclass(frozen=True)
class _MeasureOptions(PromptOptions):
    """What the callback takes even with score=False."""

    benchmark: BenchmarkOption = None
    _: KW_ONLY
    problems: ProblemsOption = None
    tokenizer: Annotated[
        Any, Option("Prompt", None, "The model's loaded tokenizer. Default: the trainer's `processing_class`.")
    ] = None
    score: Annotated[
        bool,
        Option(
            "Figures",
            None,
            "Generate and score, for `pass@k`, `exact_match` and `edit_similarity`, and with their intervals "
            "`first_line_match`, `correct_prefix`, `runs_on` and `quiet`.",
            lambda _flag, value: check_bool("score", value),
        ),
    ] = True
    loss: Annotated[
        bool,
        Option(
            "Figures",
            None,
            "Measure the true middles, for `bits_per_byte` and `end_bits`.",
            lambda _flag, value: check_bool("loss", value),
        ),
    ] = False
    name: Annotated[
        str | None,
        Option(
            "Figures",
            None,
            "What follows `eval_` in each key. Default: the benchmark's name, or the problems file's stem.",
            lambda _flag, value: check_line("name", value),
        ),
    ] = None


@dataclass(frozen=True)
class CallbackArguments(_MeasureOptions, ScoringOptions, SamplingOptions):
    """The arguments of `InfillingCallback`."""


class Probe:
    """Takes the figures. Making it checks all that needs no tokenizer, and `check` does the rest."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        checked = check_options(CallbackArguments, given)
        if isinstance(checked.get("preset"), str | os.PathLike):  # as it is now, whatever becomes of its file
            checked["preset"] = fim.Transform(checked["preset"]).preset
        self.arguments = arguments = CallbackArguments(**checked)
        if not arguments.score and not arguments.loss:
            raise FimError("With score=False and loss=False there is nothing to log. Turn one on.")
        if not arguments.score:
            refuse_unknown(given, options_of(_MeasureOptions), "With score=False, InfillingCallback")
        tasks = chosen_benchmark(arguments.benchmark, arguments.problems)
        if tasks is None:
            raise FimError("There are no tasks to score. Give a benchmark's name, or problems=.")
        self.name = arguments.name or (name_of(Path(tasks.file)) if tasks.file else tasks.name)
        self._tasks = tasks
        # As they are now, whatever becomes of their file.
        shown = tasks.problems | {problem.task_id: problem for problem in tasks.with_files}
        self._problems = [problem.to_dict() for problem in shown.values()]

        checked.pop("tokenizer", None)  # it comes with each call, since it may be the trainer's
        self._for_loss = check_options(PromptOptions, checked)
        self._for_generate = check_options(SamplingOptions, checked)
        self._scoring = ScoringConfig(**check_options(ScoringOptions, checked), partial=True)
        wanted = wanted_problems(tasks, arguments)
        if arguments.loss:
            require_middles(wanted)
        if arguments.score:
            require_scorable(tasks, wanted, self._scoring)

    def check(self, tokenizer: Any, model: Any = None) -> None:
        """Raises FimError unless the tokenizer suits the prompts, and the model, if given, has room for them."""
        if model is None or not self.arguments.score:
            prompter_for(self._tasks, tokenizer, self.arguments)
        else:
            options = GenerationOptions(tokenizer=tokenizer, **self._for_generate)
            preflight(make_plan(ModelSource(model, options), load_tasks(self._problems, None), options, None))

    def figures(self, model: Any, tokenizer: Any) -> dict[str, float]:
        figures: dict[str, float | None] = {}
        # The warnings about settings came with `check`.
        with eval_mode(model), warnings.catch_warnings(action="ignore", category=SettingsWarning):
            if self.arguments.loss:
                found = loss(model, self._problems, tokenizer=tokenizer, **self._for_loss)
                figures |= {BITS_PER_BYTE: found.bits_per_byte, END_BITS: found.end_bits}
            if self.arguments.score:
                samples = generate(model, self._problems, tokenizer=tokenizer, **self._for_generate)
                report = score(samples, self._tasks, self._scoring, output=None, collect=None)
                figures |= by_label(report.pass_at_k)
                figures |= {"exact_match": report.exact_match, "edit_similarity": report.edit_similarity}
                figures |= report.figures or {}
                figures |= report.editor_figures or {}
                for name, interval in (report.editor_intervals or {}).items():
                    if interval:
                        figures[f"{name}_low"], figures[f"{name}_high"] = interval
        return {name: value for name, value in figures.items() if value is not None}
