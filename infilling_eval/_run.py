"""Generating, scoring and reporting into one folder: the function behind `fim-eval run`."""

import contextlib
import dataclasses
import inspect
import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError, short_repr, suggestion
from fim._base.options import check_options
from fim._base.overwriting import FileKind, is_page, refuse_to_replace
from fim._base.validation import check_path, choose, normalize_name
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.protocol_registry import chosen_protocol
from infilling_eval._benchmarks.registry import BENCHMARKS, find_benchmark
from infilling_eval._generate.models import checkpoint_digests
from infilling_eval._generate.plan import Arguments, planned
from infilling_eval._generate.run import Generation, fill, generate, preflight
from infilling_eval._judges.plus import Suite
from infilling_eval._records import Problem, Report
from infilling_eval._report.report import report
from infilling_eval._report.runs import ResultsFile, read_runs
from infilling_eval._score.config import ScoringConfig, ScoringOptions
from infilling_eval._score.evaluate import evaluate, score
from infilling_eval._score.executor import Executor, kept_tasks, open_cache, start_executor
from infilling_eval._score.jobs import broken_tasks, must_pass, reference_jobs
from infilling_eval._score.outputs import check_outputs
from infilling_eval._score.sample_settings import (
    SERVED_NAME,
    TOKENIZER_HASH,
    SampleSettings,
    read_settings,
    settings_path,
)

# --- The benchmarks of one run, each with the name of its folder.

# What `all` stands for, on every machine: these need no download and no toolchain.
ALL = ("single_line", "multi_line", "random_span")


class Part(NamedTuple):
    name: str
    source: str | Path  # a benchmark's name, or a problems file
    tasks: Benchmark


def parts_of(benchmarks: object, problems: object) -> list[Part]:
    """Every name is checked before anything is loaded. One that is given twice counts once."""
    sources: dict[str, str | Path] = {}
    for spelling in _listed(benchmarks):
        chosen = choose("benchmark", spelling, [*BENCHMARKS, "all"])
        sources |= {name: name for name in (ALL if chosen == "all" else [chosen])}
    for given in _listed(problems):
        path = Path(os.path.abspath(check_path("A problems file", given)))
        name = name_of(path)
        for other_name, other in sources.items():
            if other_name.casefold() == name.casefold() and other != path:
                raise FimError(f"{other} and {path} would share the folder {name}. Rename the file.")
        sources[name] = path
    if not sources:
        raise FimError("There are no tasks to complete. Add --benchmark NAME or --problems FILE.")
    return [Part(name, source, find_benchmark(source)) for name, source in sources.items()]


def name_of(problems: Path) -> str:
    return Path(problems.name.removesuffix(".gz")).stem


def _listed(given: object) -> list[object]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


# --- The layout of a run's folder, and what may already be in it.

PAGE = "report.html"
# These are in each benchmark's own folder.
SAMPLES = "samples.jsonl"
RESULTS = "results.jsonl"


def check(root: Path, parts: Sequence[Part], model: str, generating: Mapping[str, Any]) -> None:
    """`generate` checks the samples that it resumes. Those of the folder's other benchmarks are checked here."""
    places = [root / part.name for part in parts]
    for place in (root, *places):
        _require_writable(place)
    refuse_to_replace(root / PAGE, FileKind("a page of `fim-eval report`", is_page))
    for part, place in zip(parts, places, strict=True):
        check_outputs(place / RESULTS, place / SAMPLES, part.tasks.file)
    # Results go on the page even where their samples have been deleted.
    for samples in sorted({file.with_name(SAMPLES) for name in (SAMPLES, RESULTS) for file in root.glob(f"*/{name}")}):
        saved = read_settings(settings_path(samples))
        if saved and samples.parent not in places:
            _require_same_model(samples, saved, model, generating)
    for results in sorted(root.glob(f"*/{RESULTS}")):
        if results.parent not in places:
            _require_reportable(results)


def require_one_model(root: Path) -> None:
    """Refuses benchmarks whose samples a server gave from different models."""
    first_seen: dict[str, tuple[str, Path]] = {}
    for samples in sorted(root.glob(f"*/{SAMPLES}")):
        saved = read_settings(settings_path(samples))
        if saved is None:
            continue
        facts = dict(saved.checkpoint)
        facts.pop(TOKENIZER_HASH, None)  # it covers the benchmark's prompts
        if saved.served_as:
            facts[SERVED_NAME] = saved.served_as
        for name, value in facts.items():
            first_value, first_samples = first_seen.setdefault(name, (value, samples))
            if value != first_value:
                raise FimError(
                    f"The model's {name} was {short_repr(first_value, 200)} for {first_samples}, "
                    f"and {short_repr(value, 200)} "
                    f"for {samples}. A folder holds one model's samples: choose another -o."
                )


def _require_writable(place: Path) -> None:
    nearest = next(each for each in (place, *place.absolute().parents) if each.exists())
    if not nearest.is_dir():
        raise FimError(f"{nearest} is a file, and would have to be a folder. Choose another -o.")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise FimError(f"Cannot write in {nearest}: {error.strerror}. Choose another -o.") from None


def _require_reportable(results: Path) -> None:
    try:
        read_runs([ResultsFile(results)], None)
    except FimError as error:
        raise FimError(
            f"{PAGE} would have to show {results}, which cannot be read, perhaps because its problems file has moved "
            f"or changed. Move {results.parent} away, or choose another -o. The fault was: {error}"
        ) from None


def _require_same_model(samples: Path, saved: SampleSettings, model: str, generating: Mapping[str, Any]) -> None:
    backend = normalize_name(str(generating["backend"] or "transformers"))
    now = {"model": model, "backend": backend, "revision": generating["revision"]}
    remedy = "A folder holds one model's samples: choose another -o."
    for name, value in now.items():
        if saved.identity.get(name) != value:
            raise FimError(
                f"{samples} was made with {name} {saved.identity.get(name)!r}, and this run has {value!r}. {remedy}"
            )
    if backend == "transformers":
        for name, digest in checkpoint_digests(model, generating["revision"]).items():
            if saved.checkpoint.get(name, digest) != digest:
                raise FimError(f"The model has changed since {samples} was made: its {name} is different. {remedy}")


# --- Finding out, before the first token, whether samples can be scored here.


def require_scorable(benchmark: Benchmark, wanted: Sequence[Problem], options: ScoringConfig) -> None:
    """Raises what scoring would, of the problems, the options, the sandbox, the toolchains and the cluster."""
    if not benchmark.has_tests():
        score([_reference(problem) for problem in wanted], benchmark, options, output=None, collect=None)
        return
    chosen_protocol(options.protocol, benchmark.problems.values()).check(wanted)
    suite = Suite(benchmark) if options.tests == "plus" else None
    with contextlib.ExitStack() as stack:
        panel = start_executor(wanted, dataclasses.replace(options, workers=1), suite, stack)
        left_out = panel.left_out | (suite.left_out if suite else {})
        kept = [benchmark.problems[task] for task in kept_tasks([each.task_id for each in wanted], left_out)]
        open_cache(options, panel)
        _require_a_sound_task(benchmark, kept, panel)
    without_reference = [_reference(problem) for problem in kept if problem.canonical_solution is None]
    if without_reference and options.steps:  # some steps need one
        score(without_reference[:1], benchmark, options, output=None, collect=None)


def _require_a_sound_task(benchmark: Benchmark, problems: Sequence[Problem], panel: Executor) -> None:
    """Refuses problems whose references all fail. It stops at the first that passes."""
    if not all(must_pass(problem, benchmark) and problem.canonical_solution is not None for problem in problems):
        return
    verdicts = {}
    for job in reference_jobs(problems):
        [(_job, verdict)] = panel.verdicts([job], 1)
        if verdict.passed:
            return
        verdicts[job.problem.task_id] = verdict
    kept_tasks(verdicts, broken_tasks(verdicts, benchmark))


def _reference(problem: Problem) -> dict[str, str]:
    return {"task_id": problem.task_id, "completion": problem.canonical_solution or ""}


# --- Sharing out keywords among the functions that they belong to, so that each is declared once.


def _keywords_of(function: Callable[..., Any], *, without: Collection[str]) -> dict[str, Any]:
    """With their defaults."""
    parameters = inspect.signature(function).parameters
    return {name: parameter.default for name, parameter in parameters.items() if name not in without}


GENERATING = _keywords_of(generate, without=("model", "benchmark", "problems", "output"))
SCORING = _keywords_of(evaluate, without=("samples", "benchmark", "problems", "output", "partial", "keep_results"))


def refuse_unknown(given: Mapping[str, Any], known: Collection[str], taker: str) -> None:
    for name in given:
        if name not in known:
            raise FimError(f"{taker} takes no {name!r}.{suggestion(name, known)} It takes {', '.join(sorted(known))}.")


def among(given: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """An iterator becomes a tuple, since the keywords are used more than once."""
    chosen = {name: value for name, value in given.items() if name in known}
    return {name: tuple(value) if isinstance(value, Iterator) else value for name, value in chosen.items()}


def scoring_options(given: Mapping[str, Any]) -> ScoringConfig:
    """Checked, for samples that may cover only some tasks."""
    chosen = {name: value for name, value in among(given, SCORING).items() if value is not None}
    return ScoringConfig(**check_options(ScoringOptions, chosen), partial=True)


# --- Generating, scoring and reporting into one folder: the function behind `fim-eval run`.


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
                "results": str(self.output / name / RESULTS),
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
    refuse_unknown(options, GENERATING | SCORING, "run")
    if not isinstance(model, str | os.PathLike):
        raise FimError(f"--model is {short_repr(model)}; give a name or a folder. For a loaded model, use `generate`.")
    root = check_path("The output", output)
    generating = GENERATING | among(options, GENERATING)
    checked = scoring_options(options)
    scoring: dict[str, Any] = among(options, SCORING) | {"k": checked.k}
    scoring["postprocess"] = checked.postprocess
    parts = parts_of(benchmark, problems)
    check(root, parts, os.fspath(model), generating)
    plans, wanted = {}, {}
    for name, source, tasks in parts:
        samples = root / name / SAMPLES
        plans[name] = planned(Arguments(model, source, output=samples, problems=None, **generating))
        preflight(plans[name])
        # As they are scored, which is without the files that only a model is shown.
        wanted[name] = [tasks.problems[problem.task_id] for problem in plans[name].wanted]
    for part in parts:
        require_scorable(part.tasks, wanted[part.name], checked)

    generations, scores = {}, {}
    advice = []
    for name, source, tasks in parts:
        generation = fill(plans[name])
        require_one_model(root)
        generations[name] = generation
        scores[name] = evaluate(
            root / name / SAMPLES,
            source,
            output=root / name / RESULTS,
            partial=len(wanted[name]) < len(tasks.problems),
            keep_results=False,
            **scoring,
        )
        notes = [*generation.warnings, *scores[name].warnings, *_about_extra_tasks(generation, len(wanted[name]))]
        advice += [f"{name}: {note}" for note in dict.fromkeys(notes)]
    report(sorted(root.glob(f"*/{RESULTS}")), root / PAGE)
    return RunFolder(
        output=root,
        page=root / PAGE,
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
