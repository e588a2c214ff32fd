"""Everything that decides a run's output, checked before any data is read."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fim._base.errors import FimError, brief
from fim._base.values import byte_size, choose, fold, share, whole
from fim._core.preset import Preset, preset_from
from fim._core.repository import FILE_ORDERS
from fim._core.transform import Transform
from fim._tokens.load import DEFAULT_TOKENIZER
from fim._tokens.rows import LEVELS, OVERFLOWS

FORMATS = ("parquet", "jsonl", "megatron")
DEFAULT_LENGTH = 2048

_TRANSFORM = ("preset", "rate", "spm_rate", "span", "seed", "language")
_CHOICES = {
    "level": LEVELS,
    "overflow": OVERFLOWS,
    "to": FORMATS,
    "file_order": FILE_ORDERS,
    "read_as": ("data", "source"),
}


@dataclass(frozen=True)
class Settings:
    transform: Transform
    level: str = "document"
    tokenizer: str | None = None  # None for text output
    add_sentinels: bool = False
    context_length: int | None = None  # None for one row a document
    overflow: str = "carry"
    text_field: str | None = None
    language_field: str | None = None
    path_field: str | None = None
    keep_columns: tuple[str, ...] = ()
    repo_field: str | None = None
    file_order: str = "random"
    metadata_rate: float = 1.0
    decontaminate: str | None = None
    to: str = "parquet"
    shard_size: int | None = None  # None to follow the corpus's size
    read_as: str | None = None
    dataset_config: str | None = None
    split: str | None = None

    @property
    def column(self) -> str:
        return "input_ids" if self.tokenizer else "text"

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Settings":
        """From flags or a config file. None stands for an option that was not given."""
        given = {name: value for name, value in options.items() if value is not None}
        if isinstance(given.get("preset"), dict):
            given["preset"] = preset_from(given["preset"], "The preset table")
        if "rate" in given:
            share("--rate", given["rate"])
        transform = Transform(**{name: given.pop(name) for name in _TRANSFORM if name in given})
        settings = cls(transform, **{name: _checked(name, value) for name, value in given.items()})
        settings = dataclasses.replace(settings, **settings._implied())
        settings._refuse_conflicts(given)
        return settings

    def to_json(self) -> dict[str, Any]:
        values = dataclasses.asdict(self)
        transform = values.pop("transform")
        preset = {k: list(v) if isinstance(v, tuple) else v for k, v in transform["preset"].items()}
        lists = {"keep_columns": list(self.keep_columns), "preset_definition": preset}
        return {**transform, "preset": preset["name"], **values, **lists}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Settings":
        values: dict[str, Any] = dict(stored, keep_columns=tuple(stored["keep_columns"]))
        values["preset"] = Preset(**values.pop("preset_definition"))
        return cls(Transform(**{name: values.pop(name) for name in _TRANSFORM}), **values)

    def _implied(self) -> dict[str, Any]:
        implied: dict[str, Any] = {}
        if self.level == "context" and not self.context_length:
            implied["context_length"] = DEFAULT_LENGTH
        needs_ids = self.level == "context" or self.context_length or self.to == "megatron"
        if not self.tokenizer and (needs_ids or self.add_sentinels or "token" in self.transform._kinds):
            implied |= {"tokenizer": DEFAULT_TOKENIZER, "add_sentinels": True}
        return implied

    def _refuse_conflicts(self, given: Mapping[str, Any]) -> None:
        if self.overflow == "trim" and self.level != "context":
            raise FimError("--overflow trim applies at context level only. Add --level context, or leave it out.")
        if self.keep_columns and (self.context_length or self.to == "megatron"):
            raise FimError(
                "--keep-columns needs one row a document, in Parquet or JSONL; a packed row mixes documents. "
                "Leave it out, or use --level document without --context-length."
            )
        if self.column in self.keep_columns:
            raise FimError(f"--keep-columns names {self.column!r}, which is the output column. Remove it.")
        if self.repo_field:
            self.transform.preset._require_files()
            if others := set(self.keep_columns) - {self.repo_field}:
                raise FimError(
                    f"--keep-columns names {min(others)!r}, but a row holds a whole repository. "
                    f"Keep only {self.repo_field!r}."
                )
        elif name := next((name for name in ("file_order", "metadata_rate") if name in given), None):
            raise FimError(f"--{fold(name)} applies to repositories. Add --repo-field, or leave it out.")


OPTIONS = (*_TRANSFORM, *(field.name for field in dataclasses.fields(Settings)[1:]))


def _checked(name: str, value: Any) -> Any:
    flag = f"--{fold(name)}"
    if name in _CHOICES:
        return choose(f"{flag} value", value, _CHOICES[name])
    if name == "context_length":
        return whole(flag, value, 1)
    if name == "metadata_rate":
        return share(flag, value)
    if name == "shard_size":
        return byte_size(flag, value)
    if name == "keep_columns" and isinstance(value, str | list):
        columns = value.split(",") if isinstance(value, str) else map(str, value)
        return tuple(dict.fromkeys(filter(None, map(str.strip, columns))))
    if name == "add_sentinels":
        if not isinstance(value, bool):
            raise FimError(f"{flag} is {brief(value)}; give true or false.")
        return value
    if not isinstance(value, str) or not value:
        raise FimError(f"{flag} is {brief(value)}; give a name.")
    if name in ("tokenizer", "decontaminate"):
        if fold(value) in ("bytes", "humaneval"):
            return fold(value)
        return os.path.abspath(value) if os.path.exists(value) else value
    return value
