"""The settings that decide which documents are read."""

from dataclasses import dataclass

READ_AS = ("data", "source")


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    text_field: str | None = None
    language_field: str | None = None
    path_field: str | None = None
    repo_field: str | None = None
    keep_columns: tuple[str, ...] = ()
    decontaminate: str | None = None
    read_as: str | None = None
    dataset_config: str | None = None
    split: str | None = None
