"""The samples file and the settings beside it, which together let a run resume."""

import contextlib
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

import fim
from fim._base.errors import FimError, brief
from fim._base.files import write_json
from fim._base.jsonl import dump_record, read_records
from fim._base.records import Record
from fim._base.stored import StoredFormat, first_difference
from fim._base.text import bare
from fim._base.values import fold
from infilling_eval._generate.prompter import Reply
from infilling_eval._generate.recipe import Job

_SETTINGS_FORMAT = StoredFormat()
_NOT_IDENTITY = ("format_version", "fim_version", "servers")  # stored with it, and free to change
_SAMPLE_FIELDS = {"task_id", "completion", "finish_reason", "sample"}
_START_OVER = "Choose another -o, or delete the samples to start over."


def _any_familys_token() -> re.Pattern[str]:
    tokens = [bare(token) for preset in fim.PRESETS.values() for token in preset.stop_tokens]
    telling = [token for token in tokens if len(token) > 4]  # short ones such as <s> also turn up in ordinary code
    return re.compile("|".join(map(re.escape, telling)))


_SENTINEL = _any_familys_token()


@contextlib.contextmanager
def sole_writer(path: Path) -> Iterator[None]:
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


class Store:
    """Opens a new samples file, or one that was begun with the same identity."""

    def __init__(self, path: Path, identity: dict[str, Any], address: str | None) -> None:
        self.path = path
        self.settings_path = path.with_name(path.name.removesuffix(".jsonl") + ".settings.json")
        self.servers: list[str] = []  # that gave samples. One may move between runs, so a change only warns.
        self.at_token_limit = 0
        self.with_sentinel_text = 0
        self._identity = json.loads(json.dumps(identity))  # as it will read once stored
        self._address = address
        self._done: set[tuple[str, int]] = set()
        if path.exists() and path.stat().st_size > 0:
            self._resume()

    @property
    def sample_count(self) -> int:
        return len(self._done)

    @property
    def task_count(self) -> int:
        return len({task_id for task_id, _sample in self._done})

    def has(self, job: Job) -> bool:
        return (job.problem.task_id, job.sample) in self._done

    def add(self, job: Job, middle: Reply) -> None:
        # The settings are on disk before any sample that they describe.
        if self._address and self._address not in self.servers:
            self.servers.append(self._address)
            self._write_settings()
        elif not self._done:
            self._write_settings()
        record = {
            "task_id": job.problem.task_id,
            "completion": middle.text,
            "finish_reason": middle.finish_reason,
            "sample": job.sample,
        }
        with self.path.open("ab") as file:
            file.write(dump_record(record))
        self._count(record)

    def _write_settings(self) -> None:
        settings = self._identity | {"fim_version": fim.__version__, "servers": self.servers}
        write_json(self.settings_path, _SETTINGS_FORMAT.stamp(settings))

    def _count(self, record: Record) -> None:
        self._done.add((record["task_id"], record["sample"]))
        if record["finish_reason"] == "length":
            self.at_token_limit += 1
        if _SENTINEL.search(str(record["completion"])):
            self.with_sentinel_text += 1

    def _resume(self) -> None:
        settings = self._read_settings()
        saved_identity = {name: value for name, value in settings.items() if name not in _NOT_IDENTITY}
        difference = first_difference(saved_identity, self._identity)
        if difference:
            raise FimError(
                f"{self.path} was made with {fold(difference.name)} {brief(difference.saved)}, "
                f"and this run has {brief(difference.now)}. {_START_OVER}"
            )
        self.servers = settings.get("servers", [])
        _mend_last_line(self.path)
        for line, record in read_records(self.path):
            if not _SAMPLE_FIELDS.issubset(record):
                raise FimError(f"{self.path}, line {line}: this command did not write that sample. Choose another -o.")
            self._count(record)

    def _read_settings(self) -> dict[str, Any]:
        try:
            stored = dict(json.loads(self.settings_path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            stored = {}
        if "format_version" not in stored:
            raise FimError(f"{self.path} exists, without readable settings in {self.settings_path}. {_START_OVER}")
        return _SETTINGS_FORMAT.upgrade(stored, self.settings_path)


def _mend_last_line(path: Path) -> None:
    """A kill can leave half a line. That sample is asked for again."""
    with path.open("r+b") as file:
        last_line = b""
        for line in file:
            last_line = line
        if last_line.endswith(b"\n"):
            return
        try:
            json.loads(last_line)
        except ValueError:
            file.truncate(file.tell() - len(last_line))
        else:
            file.write(b"\n")
