"""The layout of a run's folder, and what may already be in it."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fim._base.errors import FimError, brief
from fim._base.eval_files import is_page
from fim._base.overwriting import FileKind, refuse_to_replace
from fim._base.values import fold
from infilling_eval._generate.checkpoint_files import checkpoint_digests
from infilling_eval._joined.parts import Part
from infilling_eval._results.folders import ResultsFile
from infilling_eval._results.runs import read_runs
from infilling_eval._score.outputs import check_outputs
from infilling_eval._score.sample_settings import SERVED_NAME, TOKENIZER_HASH, Settings, read_settings, settings_path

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
                    f"The model's {name} was {brief(first_value, 200)} for {first_samples}, and {brief(value, 200)} "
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


def _require_same_model(samples: Path, saved: Settings, model: str, generating: Mapping[str, Any]) -> None:
    backend = fold(str(generating["backend"] or "transformers"))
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
