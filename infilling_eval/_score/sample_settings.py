"""The record beside a samples file: what made the samples, and what a reader of their score should know."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import fim
from fim._base.errors import FimError
from fim._base.files import write_json
from fim._base.stored import StoredFormat
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.registry import BENCHMARKS

START_OVER = "Choose another -o, or delete the samples to start over."
# Among the facts that tell one model from another.
TOKENIZER_HASH = "tokenizer's hash"
SERVED_NAME = "name in the server's answers"

_LISTS = ("servers", "refused", "cautions", "setup_warnings")
_NOT_IDENTITY = ("format_version", "fim_version", "checkpoint", "task_hashes", "served_as", "model_change", *_LISTS)
_NO_CHECKPOINT = (
    "The first samples are from a release that recorded only the model's name, so it cannot be confirmed that they "
    "came from this checkpoint. Its stop rules, penalties, seeds and Code Llama prompts also differ from today's. "
    "For samples that are all made alike, choose another -o."
)


def _add_checkpoint(record: dict[str, Any]) -> dict[str, Any]:
    """Migrates version 1, in which the checkpoint may be missing, to version 2."""
    if "checkpoint" in record:
        return record
    return record | {"checkpoint": {}, "cautions": [_NO_CHECKPOINT]}


_FORMAT = StoredFormat(migrations=[_add_checkpoint])


class SampleSettings(NamedTuple):
    """The contents of a settings file. The fields' names are its keys."""

    identity: dict[str, Any]
    checkpoint: dict[str, str]
    task_hashes: dict[str, str]
    served_as: str | None = None  # the model's name in the server's answers
    servers: tuple[str, ...] = ()  # that gave samples. One may move between runs, so a change only warns.
    refused: tuple[str, ...] = ()  # request fields that a server would not take
    cautions: tuple[str, ...] = ()  # warnings that arose while the samples were made
    setup_warnings: tuple[str, ...] = ()  # given before the first request
    model_change: str | None = None  # the error of a run whose server changed its model, if one did

    def including(
        self,
        *,
        servers: Iterable[str] = (),
        refused: Iterable[str] = (),
        cautions: Iterable[str] = (),
        setup_warnings: Iterable[str] = (),
    ) -> "SampleSettings":
        return self._replace(
            servers=_joined(self.servers, servers),
            refused=_joined(self.refused, refused),
            cautions=_joined(self.cautions, cautions),
            setup_warnings=_joined(self.setup_warnings, setup_warnings),
        )

    def require_one_model(self, samples: Path) -> None:
        if self.model_change:
            raise FimError(f"{samples} may hold two models' samples. {self.model_change} {START_OVER}")

    def warnings(self) -> Iterator[str]:
        if len(self.servers) > 1:
            yield (  # it reaches the report page, which shows no address
                f"The samples come from {len(self.servers)} addresses, listed under `servers` in their settings. "
                "Check that each served the same model."
            )
        if self.refused:
            yield (
                f"The server refused {', '.join(self.refused)}, so the run went on without. The server's own "
                "default applies to a field that is left out. This is recorded with the settings."
            )
        yield from self.cautions


def settings_path(samples: Path) -> Path:
    return samples.with_name(samples.name.removesuffix(".jsonl") + ".settings.json")


def write_settings(path: Path, settings: SampleSettings) -> None:
    fields = settings._asdict()
    identity = fields.pop("identity")
    write_json(path, _FORMAT.stamp(identity | {"fim_version": fim.__version__} | fields))


def read_settings(path: Path) -> SampleSettings | None:
    """Returns the settings, or None where the file is missing or is not such a record."""
    try:
        stored = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        return None
    if not isinstance(stored, dict) or "format_version" not in stored:
        return None
    stored = _FORMAT.upgrade(stored, path)
    lists = {name: stored.get(name, []) for name in _LISTS}
    checkpoint = stored.get("checkpoint")
    task_hashes = stored.get("task_hashes", {})
    if (
        not all(map(_is_strings, lists.values()))
        or not isinstance(checkpoint, dict)
        or not isinstance(task_hashes, dict)
    ):
        return None
    identity = {name: value for name, value in stored.items() if name not in _NOT_IDENTITY}
    return SampleSettings(
        identity=identity,
        checkpoint=checkpoint,
        task_hashes=task_hashes,
        served_as=stored.get("served_as"),
        model_change=stored.get("model_change"),
    ).including(**lists)


def saved_identity(samples: Path | None) -> dict[str, Any]:
    """Returns the identity that a samples file was begun with, or an empty one if there are no samples to resume."""
    if samples is None or not samples.is_file() or samples.stat().st_size == 0:
        return {}
    saved = read_settings(settings_path(samples))
    return saved.identity if saved else {}


def check_origin(samples: Path, benchmark: Benchmark) -> list[str]:
    """Refuses samples that were made for other tasks, or by two models. Returns the warnings saved with them."""
    saved = read_settings(settings_path(samples))
    if saved is None:
        return []
    saved.require_one_model(samples)
    if not _is_made_for(saved, benchmark):
        raise FimError(
            f"{samples} was generated for other problems than {benchmark.file or benchmark.name}, by the hash in "
            f"{settings_path(samples)}. Give the problems that it was generated for, or generate again. If each "
            "sampled task is the same in both, move that file away."
        )
    return [*saved.setup_warnings, *saved.warnings()]


def _is_made_for(saved: SampleSettings, benchmark: Benchmark) -> bool:
    """Returns whether the samples answer these tasks.

    A task stays the same when its tests or its reference are corrected, or when a prompt withholds some context.
    """
    if saved.identity.get("benchmark_sha256") == benchmark.sha256():
        return True
    if saved.task_hashes:
        return any(saved.task_hashes.get(name) == value for name, value in benchmark.task_hashes().items())
    # Format version 1 has only the one hash, and a later release may have corrected a published set's tests.
    return benchmark.name in BENCHMARKS and saved.identity.get("benchmark") == benchmark.name and not benchmark.file


def _is_strings(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _joined(first: Iterable[str], second: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*first, *second]))
