"""`fim tune`, as a function: from a folder of pairs to a folder with a better model."""

import contextlib
import importlib.util
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from filelock import FileLock, Timeout

from fim._base.errors import FimError, missing_extra
from fim._base.files import write_json
from fim._base.options import check_options, options_of, takes_options
from fim._base.stored import StoredFormat, describe_setting, first_difference
from fim._tuning.base_model import BaseModel
from fim._tuning.editors import editor_files
from fim._tuning.options import TuneConfig
from fim._tuning.pairs import Pairs
from fim._writers.folder import START_OVER

if TYPE_CHECKING:
    from fim._tuning.training import Training

_RECORD = "tuning.json"
_FORMAT = StoredFormat()
_CHECKPOINTS = "checkpoints"


class _Record(msgspec.Struct):
    """What tuning.json holds."""

    settings: dict[str, Any]
    has_new_format: bool = False  # whether the base lacked the pairs' FIM format
    untuned: float | None = None  # its exact match on the slice
    summary: dict[str, Any] | None = None  # once the run has ended


@takes_options(TuneConfig)
def tune(**given: Any) -> dict[str, Any]:
    """Fine-tune a model on pairs, and write its best checkpoint with editors' settings. Calling it again resumes.

    Returns:
        What `fim tune --json` prints: `output`, `steps`, the numbers of `pairs` and of `slice_pairs`, the exact match
        on that slice of the `untuned` model and of the `checkpoints`, and the `best_step`.

    Raises:
        FimError: A setting is wrong, the pairs have another model's token ids, the folder holds something else, or no
            checkpoint beats the untuned model.
    """
    config = TuneConfig(**check_options(TuneConfig, given))
    if "epochs" in given and config.steps:
        raise FimError("--epochs and --steps both say how long to train. Leave one out.")
    if not all(map(importlib.util.find_spec, ("torch", "transformers", "accelerate", "peft"))):
        raise missing_extra("fim tune", "tune")
    pairs = Pairs(Path(config.pairs))
    base = BaseModel(os.fspath(config.model), pairs)
    folder = Path(config.output)
    settings = {
        name: getattr(config, name) for name, field in options_of(TuneConfig).items() if field.option.affects_output
    }
    settings |= {"pairs": pairs.digest, "model_files": base.identity()}
    with _sole_writer(folder):
        record = _begun_record(folder, settings) or _Record(settings, has_new_format=not base.knows_format)
        summary = record.summary or _train(config, pairs, base, record)
    if summary["best_step"] is None:
        best = max(each["exact_match"] for each in summary["checkpoints"])
        raise FimError(
            f"No checkpoint beats the untuned model, so none was written. On {summary['slice_pairs']:,} pairs of "
            f"files that were set aside, its exact match is {summary['untuned']:.1%}, and their best {best:.1%}. Keep "
            "the base model, or try more code, more --epochs or another --learning-rate."
        )
    return summary | {"output": str(folder)}


def is_first_process() -> bool:
    """Returns whether this process writes and prints: the only one, or the first that accelerate launched."""
    return os.environ.get("RANK", "0") == "0"


def _train(config: TuneConfig, pairs: Pairs, base: BaseModel, record: _Record) -> dict[str, Any]:
    from fim._tuning.training import Training, explaining_a_full_gpu  # here, since torch is slow to load

    folder = Path(config.output)
    rows = pairs.rows(config.steps and config.steps * config.batch_size)
    with explaining_a_full_gpu():
        training = Training(config, base, rows, pairs.max_tokens, folder / _CHECKPOINTS)
        if record.untuned is None:
            record.untuned = training.exact_match()
            _write_record(folder, record)
        checkpoints = training.train()
    best = max(checkpoints, key=lambda checkpoint: checkpoint.exact_match)  # the earliest, among equals
    is_better = best.exact_match > record.untuned
    record.summary = {
        "steps": training.steps,
        "pairs": len(rows.train),
        "slice_pairs": len(rows.slice),
        "untuned": record.untuned,
        "checkpoints": [checkpoint._asdict() for checkpoint in checkpoints],
        "best_step": best.step if is_better else None,
    }
    if is_first_process():
        if is_better:
            _write_model(training, pairs, folder)
        _write_record(folder, record)
        shutil.rmtree(folder / _CHECKPOINTS)
    return record.summary


def _write_model(training: "Training", pairs: Pairs, folder: Path) -> None:
    """Writes the model aside and then moves it in, with config.json last, so that nothing loads half of one."""
    staged = folder / _CHECKPOINTS / "model"
    shutil.rmtree(staged, ignore_errors=True)
    training.save(staged)
    for name, text in editor_files(pairs.preset, pairs.builder.special, pairs.max_tokens).items():
        (staged / name).parent.mkdir(exist_ok=True)
        (staged / name).write_text(text, encoding="utf-8")
    files = [file for file in staged.rglob("*") if file.is_file()]
    for file in sorted(files, key=lambda file: file == staged / "config.json"):
        target = folder / file.relative_to(staged)
        target.parent.mkdir(exist_ok=True)
        file.replace(target)


@contextlib.contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    ours = {_CHECKPOINTS, ".lock"}  # all that a run has made before its record
    if (
        folder.exists()
        and not (folder / _RECORD).exists()
        and not (folder.is_dir() and set(os.listdir(folder)) <= ours)
    ):
        raise FimError(
            f"{folder} holds files that `fim tune` did not write. Nothing was overwritten. Choose another -o."
        )
    if not (folder / _RECORD).exists() and any(folder.glob(f"{_CHECKPOINTS}/*")):
        raise FimError(f"{folder / _CHECKPOINTS} is not from `fim tune`. Nothing was overwritten. Choose another -o.")
    try:
        with FileLock(folder / ".lock", timeout=0) if is_first_process() else contextlib.nullcontext():
            yield
    except Timeout:
        raise FimError(f"Another run is writing {folder}. Wait for it, or choose another -o.") from None


def _begun_record(folder: Path, settings: dict[str, Any]) -> _Record | None:
    """Returns the record of this same run, or None where the folder has no work to lose."""
    path = folder / _RECORD
    if not path.exists():
        return None
    try:
        record = msgspec.convert(_FORMAT.upgrade(dict(json.loads(path.read_bytes())), path), _Record)
    except (ValueError, TypeError, msgspec.ValidationError) as error:
        raise FimError(f"{path} cannot be read ({error}). {START_OVER}") from None
    difference = first_difference(record.settings, settings)
    if record.summary and record.summary["best_step"] and not any(folder.glob("model*.safetensors")):
        raise FimError(f"The tuned weights are gone from {folder}. {START_OVER}")
    if difference is None:
        return record
    if not (folder / "config.json").exists() and not any(folder.glob(f"{_CHECKPOINTS}/*")):
        return None
    name, saved, now = difference
    if name in ("pairs", "model_files"):
        raise FimError(f"{folder} holds a run with other {name.replace('_', ' ')}. {START_OVER}")
    raise FimError(
        f"{folder} holds a run with {options_of(TuneConfig)[name].flag} {describe_setting(saved)}, and this one has "
        f"{describe_setting(now)}. {START_OVER}"
    )


def _write_record(folder: Path, record: _Record) -> None:
    if is_first_process():
        write_json(folder / _RECORD, _FORMAT.stamp(msgspec.to_builtins(record)))
