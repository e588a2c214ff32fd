"""Generating, scoring and reporting into one folder: the function behind `fim-eval run`."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, brief
from fim._base.values import a_path
from infilling_eval._generate.plan import Arguments, planned
from infilling_eval._generate.run import Generation, fill, rehearse
from infilling_eval._joined import folder, keywords
from infilling_eval._joined.keywords import GENERATING, SCORING
from infilling_eval._joined.parts import parts_of
from infilling_eval._joined.readiness import require_scorable
from infilling_eval._records import Report
from infilling_eval._results.report import report
from infilling_eval._score.evaluate import evaluate


@dataclass(frozen=True, kw_only=True)
class RunFolder:
    """What `run` made. Each dict is by the name of a benchmark's folder.

    Attributes:
        output: The folder.
        page: Its HTML report.
        scores: Each benchmark's `Report`.
        generations: Each benchmark's `Generation`, which names its `preset`.
        warnings: Advice about the samples and the scores, each after its benchmark's name.
    """

    output: Path
    page: Path
    scores: dict[str, Report]
    generations: dict[str, Generation]
    warnings: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        benchmarks = {}
        for name, scores in self.scores.items():
            benchmarks[name] = scores.to_dict() | {
                "results": str(self.output / name / folder.RESULTS),
                "preset": self.generations[name].preset,
                "generation": self.generations[name].to_dict(),
            }
        return {
            "output": str(self.output),
            "page": str(self.page),
            "benchmarks": benchmarks,
            "warnings": list(self.warnings),
        }


def run(
    model: str | os.PathLike[str],
    benchmark: str | Iterable[str] | None = None,
    *,
    output: str | os.PathLike[str],
    problems: str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None = None,
    **options: Any,
) -> RunFolder:
    """Generate, score and report, for one benchmark or several. Calling it again resumes. This is `fim-eval run`.

    Args:
        model: The model's name on the server or the Hub, or its folder.
        benchmark: A name or several. `all` is single_line, multi_line and random_span.
        output: The folder to write or resume. It gets a folder for each benchmark, and report.html.
        problems: One problems file or several, with or without `benchmark`.
        options: The keywords of `generate`, such as `backend` and `preset`, and of `evaluate`, such as `timeout`.
            With `limit` or `sample`, scores are marked partial.

    Returns:
        The scores, and where everything is.

    Raises:
        FimError: As `generate` and `evaluate` do, but before any sample is asked for wherever that can be known;
            or the folder holds another model's samples.
    """
    keywords.refuse_unknown(options, GENERATING | SCORING, "run")
    if not isinstance(model, str | os.PathLike):
        raise FimError(f"--model is {brief(model)}; give a name or a folder. For a loaded model, use `generate`.")
    root = a_path("The output", output)
    generating = GENERATING | keywords.among(options, GENERATING)
    checked = keywords.scoring_options(options)
    scoring: dict[str, Any] = keywords.among(options, SCORING) | {"k": checked.k}
    scoring["postprocess"] = () if checked.uses_default_steps else checked.postprocess or "none"
    parts = parts_of(benchmark, problems)
    folder.check(root, parts, os.fspath(model), generating)
    plans, wanted = {}, {}
    for name, source, tasks in parts:
        samples = root / name / folder.SAMPLES
        plans[name] = planned(Arguments(model, source, output=samples, problems=None, **generating))
        rehearse(plans[name])
        # As they are scored, which is without the files that only a model is shown.
        wanted[name] = [tasks.problems[problem.task_id] for problem in plans[name].wanted]
    for part in parts:
        require_scorable(part.tasks, wanted[part.name], checked)

    generations, scores = {}, {}
    advice = []
    for name, source, tasks in parts:
        generation = fill(plans[name])
        folder.require_one_model(root)
        generations[name] = generation
        scores[name] = evaluate(
            root / name / folder.SAMPLES,
            source,
            output=root / name / folder.RESULTS,
            partial=len(wanted[name]) < len(tasks.problems),
            keep_results=False,
            **scoring,
        )
        notes = [*generation.warnings, *scores[name].warnings, *_about_extra_tasks(generation, len(wanted[name]))]
        advice += [f"{name}: {note}" for note in dict.fromkeys(notes)]
    report(sorted(root.glob(f"*/{folder.RESULTS}")), root / folder.PAGE)
    return RunFolder(
        output=root,
        page=root / folder.PAGE,
        scores=scores,
        generations=generations,
        warnings=tuple(advice),
    )


def _about_extra_tasks(generation: Generation, wanted: int) -> list[str]:
    held = len({sample["task_id"] for sample in generation})
    if held <= wanted:
        return []
    return [
        f"The score covers all {held:,} tasks that have samples, and not only the {wanted:,} asked for. "
        "For those alone, choose another -o."
    ]
