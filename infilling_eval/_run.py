"""Generating, scoring and reporting into one folder: the function behind `fim-eval run`."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.options import Option, check_options, takes_options
from fim._base.overwriting import FileKind, is_report_page, refuse_to_replace
from fim._base.validation import check_path, choose
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.registry import BENCHMARKS, find_benchmark
from infilling_eval._generate.backends import TRANSFORMERS
from infilling_eval._generate.config import GenerationOptions
from infilling_eval._generate.models import ModelSource
from infilling_eval._generate.plan import choose_backend, make_plan
from infilling_eval._generate.run import Generation, fill, preflight
from infilling_eval._generate.tasks import NO_TASKS
from infilling_eval._records import Report
from infilling_eval._report.report import report
from infilling_eval._report.runs import ResultsFile, read_runs
from infilling_eval._score.config import ScoringConfig, ScoringOptions
from infilling_eval._score.evaluate import evaluate, require_scorable
from infilling_eval._score.outputs import check_outputs
from infilling_eval._score.sample_settings import (
    SERVED_NAME,
    TOKENIZER_HASH,
    SampleSettings,
    read_settings,
    settings_path,
)

# What `all` stands for, on every machine: these need no download and no toolchain.
_ALL = ("single_line", "multi_line", "random_span")

_PAGE = "report.html"
# These are in each benchmark's own folder.
_SAMPLES = "samples.jsonl"
RESULTS = "results.jsonl"


@dataclass(frozen=True)
class RunArguments(ScoringOptions, GenerationOptions):
    """The arguments of `run`."""

    model: Annotated[
        str | os.PathLike[str], Option("Model", "NAME", "The model's name on the server or the Hub, or its folder.")
    ]
    benchmark: Annotated[
        str | Iterable[str] | None,
        Option(
            "Tasks",
            "NAME",
            f"Such as single_line; `fim-eval benchmarks` lists them. all stands for {', '.join(_ALL)}.",
            flags=("--benchmark", "--benchmark-name"),
            repeatable=True,
        ),
    ] = None
    _: KW_ONLY
    output: Annotated[
        str | os.PathLike[str],
        Option(
            "Output",
            "DIR",
            "The folder to write or resume. It gets a folder for each benchmark, and report.html.",
            check_path,
            flags=("--output", "-o"),
        ),
    ]
    problems: Annotated[
        str | os.PathLike[str] | Iterable[str | os.PathLike[str]] | None,
        Option(
            "Tasks",
            "FILE",
            "Your own problems or a benchmark's published records, with or without named benchmarks.",
            flags=("--problems", "--problem-file"),
            repeatable=True,
        ),
    ] = None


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


class _Part(NamedTuple):
    """One benchmark of a run, with the name of its folder."""

    name: str
    source: str | Path  # a benchmark's name, or a problems file
    tasks: Benchmark


@takes_options(RunArguments)
def run(**given: Any) -> RunFolder:
    """Generate, score and report, for one benchmark or several. Calling it again resumes. This is `fim-eval run`.

    With `limit` or `sample`, scores are marked partial.

    Returns:
        The scores, and where everything is.

    Raises:
        FimError: As `generate` and `evaluate` do, but before any sample is asked for wherever that can be known;
            or the folder holds another model's samples.
    """
    checked = check_options(RunArguments, given)
    arguments = RunArguments(**checked)
    scoring = check_options(ScoringOptions, checked)
    if not isinstance(arguments.model, str | os.PathLike):
        raise FimError(
            f"--model is {short_repr(arguments.model)}; give a name or a folder. For a loaded model, use `generate`."
        )
    model = ModelSource(arguments.model, arguments)
    root = Path(arguments.output)
    parts = _parts_of(arguments.benchmark, arguments.problems)

    _check_folder(root, parts, model, arguments)
    plans, wanted = {}, {}
    for name, _source, tasks in parts:
        plans[name] = make_plan(model, tasks, arguments, root / name / _SAMPLES)
        preflight(plans[name])
        # As they are scored, which is without the files that only a model is shown.
        wanted[name] = [tasks.problems[problem.task_id] for problem in plans[name].wanted]
    for part in parts:
        require_scorable(part.tasks, wanted[part.name], ScoringConfig(**scoring, partial=True))

    generations, scores = {}, {}
    warnings = []
    for name, source, tasks in parts:
        generations[name] = generation = fill(plans[name])
        _require_one_model(root)
        scores[name] = evaluate(
            root / name / _SAMPLES,
            source,
            output=root / name / RESULTS,
            partial=len(wanted[name]) < len(tasks.problems),
            keep_results=False,
            **scoring,
        )
        found = [*generation.warnings, *scores[name].warnings, *_extra_tasks_warning(generation, len(wanted[name]))]
        warnings += [f"{name}: {warning}" for warning in dict.fromkeys(found)]
    report(sorted(root.glob(f"*/{RESULTS}")), root / _PAGE)
    return RunFolder(output=root, page=root / _PAGE, scores=scores, generations=generations, warnings=tuple(warnings))


def _parts_of(benchmarks: object, problems: object) -> list[_Part]:
    """Loads the run's benchmarks, once every name has been checked. One that is given twice counts once."""
    sources: dict[str, str | Path] = {}
    for spelling in _listed(benchmarks):
        chosen = choose("benchmark", spelling, [*BENCHMARKS, "all"])
        sources |= {name: name for name in (_ALL if chosen == "all" else [chosen])}
    for given in _listed(problems):
        path = Path(os.path.abspath(check_path("A problems file", given)))
        name = name_of(path)
        for other_name, other in sources.items():
            if other_name.casefold() == name.casefold() and other != path:
                raise FimError(f"{other} and {path} would share the folder {name}. Rename the file.")
        sources[name] = path
    if not sources:
        raise FimError(NO_TASKS)
    return [_Part(name, source, find_benchmark(source)) for name, source in sources.items()]


def name_of(problems: Path) -> str:
    return Path(problems.name.removesuffix(".gz")).stem


def _listed(given: object) -> list[object]:
    if given is None:
        return []
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _check_folder(root: Path, parts: Sequence[_Part], source: ModelSource, options: GenerationOptions) -> None:
    """Refuses a folder that cannot be written, or whose other benchmarks could not share a page with these.

    `preflight` checks the samples that are resumed.
    """
    folders = [root / part.name for part in parts]
    for folder in (root, *folders):
        _require_writable(folder)
    refuse_to_replace(root / _PAGE, FileKind("a page of `fim-eval report`", is_report_page))
    for part, folder in zip(parts, folders, strict=True):
        check_outputs(folder / RESULTS, folder / _SAMPLES, part.tasks.file)
    # Results go on the page even where their samples have been deleted.
    for samples in sorted(
        {file.with_name(_SAMPLES) for name in (_SAMPLES, RESULTS) for file in root.glob(f"*/{name}")}
    ):
        saved = read_settings(settings_path(samples))
        if saved and samples.parent not in folders:
            _require_same_model(samples, saved, source, options)
    for results in sorted(root.glob(f"*/{RESULTS}")):
        if results.parent not in folders:
            _require_reportable(results)


def _require_one_model(root: Path) -> None:
    """Refuses benchmarks whose samples a server gave from different models."""
    first_seen: dict[str, tuple[str, Path]] = {}
    for samples in sorted(root.glob(f"*/{_SAMPLES}")):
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
                    f"The model's {name} was {short_repr(first_value, 200)} for {first_samples}, and "
                    f"{short_repr(value, 200)} for {samples}. A folder holds one model's samples: choose another -o."
                )


def _require_writable(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.absolute().parents) if each.exists())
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
            f"{_PAGE} would have to show {results}, which cannot be read, perhaps because its problems file has moved "
            f"or changed. Move {results.parent} away, or choose another -o. The fault was: {error}"
        ) from None


def _require_same_model(samples: Path, saved: SampleSettings, source: ModelSource, options: GenerationOptions) -> None:
    backend_name, _backend = choose_backend(source, options)
    now = {"model": source.name, "backend": backend_name, "revision": options.revision}
    remedy = "A folder holds one model's samples: choose another -o."
    for name, value in now.items():
        if saved.identity.get(name) != value:
            raise FimError(
                f"{samples} was made with {name} {saved.identity.get(name)!r}, and this run has {value!r}. {remedy}"
            )
    if backend_name == TRANSFORMERS:
        for name, digest in source.digests.items():
            if saved.checkpoint.get(name, digest) != digest:
                raise FimError(f"The model has changed since {samples} was made: its {name} is different. {remedy}")


def _extra_tasks_warning(generation: Generation, wanted: int) -> list[str]:
    held = len({sample["task_id"] for sample in generation})
    if held <= wanted:
        return []
    return [
        f"The score covers all {held:,} tasks that have samples, and not only the {wanted:,} asked for. "
        "For those alone, choose another -o."
    ]
