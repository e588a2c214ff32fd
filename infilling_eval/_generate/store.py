"""The samples file and the settings beside it, which together let a run resume."""

import contextlib
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from fim._base.errors import FimError, short_repr
from fim._base.jsonl import dump_record, read_records
from fim._base.overwriting import FileKind, refuse_to_replace
from fim._base.stored import describe_setting, first_difference
from fim._base.validation import normalize_name
from infilling_eval._generate.backends import function
from infilling_eval._generate.config import GenerationConfig, Job
from infilling_eval._generate.stopping import Reply
from infilling_eval._score.sample_settings import (
    SERVED_NAME,
    START_OVER,
    SampleSettings,
    read_settings,
    settings_path,
    write_settings,
)

_USAGE_FIELDS = ("prompt_tokens", "completion_tokens", "seconds")
_DIGITS = 6

_SAMPLE_FIELDS = {"task_id": str, "completion": str, "finish_reason": str, "sample": int}
_SETTINGS_FILE = FileKind("a record of samples' settings", lambda path: read_settings(path) is not None)


class Store:
    """Opens a new samples file, or one that was begun with the same identity and the same checkpoint."""

    def __init__(self, path: Path, config: GenerationConfig, settings: SampleSettings, address: str | None) -> None:
        self.path = path
        self.settings_path = settings_path(path)
        self.settings = settings._replace(identity=json.loads(json.dumps(settings.identity)))
        self._written: SampleSettings | None = None
        self._address = address
        self._protocol = config.protocol
        self._prompt_kind = config.prompt_kind
        self._done: set[tuple[str, int]] = set()
        if path.exists() and path.stat().st_size > 0:
            self._resume(config, settings.checkpoint)
        else:
            refuse_to_replace(self.settings_path, _SETTINGS_FILE)

    @property
    def sample_count(self) -> int:
        return len(self._done)

    @property
    def task_count(self) -> int:
        return len({task_id for task_id, _sample in self._done})

    def has(self, job: Job) -> bool:
        return (job.problem.task_id, job.sample) in self._done

    def add(self, job: Job, middle: Reply) -> None:
        if middle.served_as:
            first_name = self.settings.served_as or middle.served_as
            self._require_same_model({SERVED_NAME: first_name}, {SERVED_NAME: middle.served_as})
            self.settings = self.settings._replace(served_as=middle.served_as)
        servers = [self._address] if self._address else []
        self.settings = self.settings.including(servers=servers, refused=middle.refused, cautions=middle.warnings)
        if self.settings != self._written:  # they are on disk before any sample that they describe
            write_settings(self.settings_path, self.settings)
            self._written = self.settings
        record = {
            "task_id": job.problem.task_id,
            "completion": middle.text,
            "finish_reason": middle.finish_reason,
            "sample": job.sample,
            **_usage_of(middle),
        }
        # Without the field, scoring would take a plain prompt for that of the problem's own protocol.
        if {self._protocol, job.problem.protocol or "plain"} != {"plain"}:
            record["prompted_as"] = self._protocol
        if self._prompt_kind:
            record["prompt_kind"] = self._prompt_kind
        if middle.doubtful_token:
            record["doubtful_token"] = middle.doubtful_token
        with self.path.open("ab") as file:
            file.write(dump_record(record))
        self._done.add((job.problem.task_id, job.sample))

    def note_model_change(self, change: str) -> None:
        """Keeps the samples from being resumed or scored."""
        write_settings(self.settings_path, self.settings._replace(model_change=change))

    def _resume(self, config: GenerationConfig, checkpoint: dict[str, str]) -> None:
        saved = read_settings(self.settings_path)
        if saved is None:
            raise FimError(f"{self.path} exists, without readable settings in {self.settings_path}. {START_OVER}")
        saved.require_one_model(self.path)
        if config.backend == function.NAME:
            raise FimError(
                f"{self.path} has samples already, and nothing can show that a function is the model that made them. "
                f"{START_OVER}"
            )
        difference = first_difference(saved.identity, self.settings.identity)
        if difference:
            raise FimError(
                f"{self.path} was made with {normalize_name(difference.name)} {describe_setting(difference.saved)}, "
                f"and this run has {describe_setting(difference.now)}. {START_OVER}"
            )
        self._require_same_model(saved.checkpoint, checkpoint)
        self._read_samples()
        warnings = []
        if saved.checkpoint.keys() != checkpoint.keys():
            unconfirmed = ", ".join(sorted(saved.checkpoint.keys() ^ checkpoint.keys()))
            warnings.append(
                f"Cannot check that the first {self.sample_count} samples came from this model: only one of the runs "
                f"recorded its {unconfirmed}. If it has changed, choose another -o."
            )
        if self._done:
            saved = saved._replace(checkpoint=saved.checkpoint | checkpoint, task_hashes=self.settings.task_hashes)
            self.settings = saved.including(cautions=warnings, setup_warnings=self.settings.setup_warnings)

    def _require_same_model(self, saved: dict[str, str], now: dict[str, str]) -> None:
        for name in saved:
            if name in now and saved[name] != now[name]:
                raise FimError(
                    f"The model has changed since {self.path} was made: its {name} was {short_repr(saved[name], 200)}, "
                    f"and is now {short_repr(now[name], 200)}. {START_OVER}"
                )

    def _read_samples(self) -> None:
        _fix_last_line(self.path)
        for line, record in read_records(self.path):
            if not all(isinstance(record.get(name), kind) for name, kind in _SAMPLE_FIELDS.items()):
                raise FimError(f"{self.path}, line {line}: this command did not write that sample. Choose another -o.")
            self._done.add((record["task_id"], record["sample"]))


class Usage:
    """What the samples cost, in tokens and in time."""

    def __init__(self) -> None:
        self._values: dict[str, list[float]] = {name: [] for name in _USAGE_FIELDS}

    def count(self, sample: Mapping[str, Any]) -> None:
        for name, values in self._values.items():
            if _is_amount(sample.get(name)):
                values.append(sample[name])

    def spread(self, name: str) -> dict[str, float] | None:
        """Returns the median and the 95th percentile over the samples that have the field, or None if none has."""
        values = self._values[name]
        if not values:
            return None
        median, p95 = np.percentile(np.array(values, float), [50, 95]).round(_DIGITS).tolist()
        return {"median": median, "p95": p95, "samples": len(values)}


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
    """Locks a samples file against other runs."""
    if path.suffix.lower() == ".gz" or (path.exists() and not path.is_file()):
        raise FimError(f"Samples are appended as they arrive, which {path} does not allow. Give a plain .jsonl file.")
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise FimError(f"Another run is writing {path}. Wait for it, or choose another -o.") from None
    try:
        yield
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def _usage_of(reply: Reply) -> dict[str, float]:
    """Returns a sample's token counts and seconds, without those that the backend did not give."""
    return {name: round(value, _DIGITS) for name in _USAGE_FIELDS if _is_amount(value := getattr(reply, name))}


def _is_amount(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


def _fix_last_line(path: Path) -> None:
    """Removes half a line, as a kill can leave. That sample is asked for again."""
    with path.open("r+b") as file:
        last_line = b""
        for line in file:
            last_line = line
        if last_line.endswith(b"\n"):
            return
        try:
            json.loads(last_line)
        except (ValueError, RecursionError):
            file.truncate(file.tell() - len(last_line))
        else:
            file.write(b"\n")
