"""Everything that decides a run's output, checked before any data is read."""

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

import pyarrow as pa

from fim._base.errors import FimError, brief
from fim._base.shapes import misfit
from fim._base.stored import identity_of
from fim._base.values import choose
from fim._core.formatter import Formatter
from fim._core.preset import preset_from
from fim._core.splitter import Splitter
from fim._core.transform import Transform, transform_identity
from fim._corpus.options import (
    CHOICES,
    Additions,
    checked_option,
    filters_with,
    flag_of,
    problem_sets_with,
    transform_from,
)
from fim._inputs.filters import RECORD_FILTERS
from fim._inputs.options import InputOptions
from fim._inputs.reader import Listener
from fim._outputs.formats import OUTPUT_FORMATS
from fim._outputs.formats.base import LOSS_MASK, OutputFormat
from fim._packing.examples import ExampleBuilder
from fim._packing.makers import IdRows, PackedRows, RowMaker, TextRows
from fim._packing.rules import DEFAULT_OVERFLOW, Packing, overflow_at
from fim._syntax.languages import grammar_versions
from fim._vocab.presets import needs_added_sentinels, tokenizer_for

DEFAULT_LENGTH = 2048
DEFAULT_PROBLEM_SETS = ("humaneval",)

_VERSION_1 = (
    *("transform", "level", "tokenizer", "add_sentinels", "context_length", "overflow", "text_field"),
    *("language_field", "path_field", "keep_columns", "repo_field", "file_order", "metadata_rate", "decontaminate"),
    *("to", "shard_size", "read_as", "dataset_config", "split"),
)
_TRANSFORM_OPTIONS = tuple(field.name for field in dataclasses.fields(Transform))
INPUT_OPTIONS = tuple(field.name for field in dataclasses.fields(InputOptions))


@dataclass(frozen=True, kw_only=True)
class Settings(InputOptions):
    """A new field needs a default that behaves as its absence did; see `fim._base.stored`."""

    command: ClassVar[str] = "transform"
    options: ClassVar[tuple[str, ...]]  # that its users may give

    transform: Transform
    level: str = "document"
    tokenizer: str | None = None  # None for text output
    add_sentinels: bool = False
    context_length: int | None = None  # None for one row a document
    overflow: str = "carry"
    file_order: str = "random"
    metadata_rate: float = 1.0
    to: str = "parquet"
    shard_size: int | None = None  # None to follow the corpus's size
    packing: str = "stream"
    loss_mask: bool = False
    fim_files: str = "each"

    @property
    def column(self) -> str:
        return "input_ids" if self.tokenizer else "text"

    @property
    def output_format(self) -> OutputFormat:
        return OUTPUT_FORMATS[self.to]

    @property
    def has_context(self) -> bool:
        """Whether each document comes on its own, with the other files of its repository at hand."""
        return False

    @property
    def lays_out_repositories(self) -> bool:
        return self.is_grouped and not self.has_context

    @property
    def text_formatter(self) -> Formatter | None:
        return None if self.tokenizer else Formatter(self.transform.preset)

    def own_columns(self) -> pa.Schema:
        """Those that the row maker adds to `column`."""
        return pa.schema([])

    def library_versions(self) -> dict[str, str]:
        """Of the libraries that decide the rows."""
        if self.file_order == "imports":
            return grammar_versions()
        return Splitter(self.transform).versions

    def splitter(self) -> Splitter:
        return Splitter(self.transform, self.keeps_headers)

    def builder(self, tokenizer: object) -> ExampleBuilder:
        return ExampleBuilder(self.transform, tokenizer, self.add_sentinels, self.keeps_headers)

    def row_maker(self, builder: ExampleBuilder | None, listener: Listener | None = None) -> RowMaker:
        if builder is None:
            return TextRows(self.splitter())
        if self.context_length is None:
            return IdRows(builder)
        return PackedRows(builder, Packing(self.context_length, self.level, self.overflow, self.packing))

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> "Settings":
        """From the options that a user gave, by the names in `options`."""
        checked = {
            name: checked_option(name, value) for name, value in options.items() if name not in _TRANSFORM_OPTIONS
        }
        own_options = {name: options[name] for name in _TRANSFORM_OPTIONS if name in options}
        transform = transform_from(own_options, checked.get("tokenizer"))
        checked["filter"] = filters_with(RECORD_FILTERS, checked.get("filter", Additions()))
        checked["decontaminate"] = problem_sets_with(DEFAULT_PROBLEM_SETS, checked.get("decontaminate", Additions()))
        checked.setdefault("overflow", DEFAULT_OVERFLOW)
        trainer_cuts_rows = OUTPUT_FORMATS[checked.get("to", cls.to)].trainer_cuts
        if "context_length" in checked or trainer_cuts_rows:  # at document level, most examples would be cut apart
            checked.setdefault("level", "context")
        settings = _with_implied_values(cls(transform=transform, **checked))
        _refuse_conflicts(settings, checked)
        return settings

    def to_json(self) -> dict[str, Any]:
        own = identity_of(self, _VERSION_1)
        del own["transform"]
        return {**transform_identity(self.transform), **own, "preset_definition": self.transform.preset.to_dict()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        values = dict(stored)
        values.pop("command", None)
        values["preset"] = preset_from(values.pop("preset_definition"), "The run's preset")
        unknown = sorted(values.keys() - {*Settings.options, *cls.options})
        if unknown:
            raise FimError(f"The run has the setting {unknown[0]!r}, which this release lacks. Upgrade fim-toolkit.")
        transform = Transform(**{name: values.pop(name) for name in _TRANSFORM_OPTIONS if name in values})
        return cls(transform=transform, **_own_values(cls, values))


_AnySettings = TypeVar("_AnySettings", bound=Settings)
_OWN_FIELDS = [field.name for field in dataclasses.fields(Settings)]
Settings.options = (*_TRANSFORM_OPTIONS, *(name for name in _OWN_FIELDS if name != "transform"))


def _own_values(kind: type[Settings], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Stored values in the types of their fields."""
    types = {field.name: field.type for field in dataclasses.fields(kind)}
    values = {}
    for name, value in stored.items():
        if misfit(value, types[name]):
            raise FimError(f"The run's setting {name!r} is {brief(value)}, so its manifest was edited. Restore it.")
        if name in CHOICES and value is not None:
            choose(f"{name} setting", value, CHOICES[name])
        values[name] = tuple(value) if isinstance(value, list) else value
    return values


def with_tokenizer(settings: _AnySettings) -> _AnySettings:
    """Returns the settings with the preset's own tokenizer, unless they name one."""
    if settings.tokenizer:
        return settings
    preset = settings.transform.preset
    add_sentinels = settings.add_sentinels or needs_added_sentinels(preset)
    return dataclasses.replace(settings, tokenizer=tokenizer_for(preset), add_sentinels=add_sentinels)


def refuse_idle_holdout(settings: Settings) -> None:
    if settings.holdout_by and not settings.holdout:
        raise FimError("--holdout-by applies to a validation split. Give --holdout a share, or leave it out.")


def _with_implied_values(settings: Settings) -> Settings:
    settings = dataclasses.replace(settings, overflow=overflow_at(settings.level, settings.overflow))
    if settings.level == "context" and not settings.context_length:
        settings = dataclasses.replace(settings, context_length=DEFAULT_LENGTH)
    needs_ids = (
        settings.context_length
        or settings.output_format.ids_only
        or settings.add_sentinels
        or settings.loss_mask
        or Splitter(settings.transform).needs_tokens
    )
    return with_tokenizer(settings) if needs_ids else settings


def _refuse_conflicts(settings: Settings, given: Collection[str]) -> None:
    refuse_idle_holdout(settings)
    if settings.overflow == "trim" and settings.level != "context":
        raise FimError("--overflow trim applies at context level only. Add --level context, or leave it out.")
    if settings.packing == "best-fit" and not settings.context_length:
        raise FimError("--packing best-fit fills rows of one length. Add --level context or --context-length.")
    if settings.packing == "best-fit" and settings.overflow == "trim":
        raise FimError("--overflow trim cuts the ends off documents, and --packing best-fit keeps them. Leave one out.")
    if settings.loss_mask and settings.output_format.ids_only:
        raise FimError(f"--to {settings.to} holds ids alone, so it has no place for --loss-mask. Use parquet or jsonl.")
    if settings.loss_mask and LOSS_MASK in settings.keep_columns:
        raise FimError(f"--keep-columns names {LOSS_MASK!r}, which --loss-mask writes. Remove it.")
    if settings.keep_columns and (settings.context_length or settings.output_format.ids_only):
        raise FimError(
            "--keep-columns needs one row a document, in Parquet or JSONL; a packed row mixes documents. "
            "Leave it out, or use --level document without --context-length."
        )
    if settings.column in settings.keep_columns:
        raise FimError(f"--keep-columns names {settings.column!r}, which is the output column. Remove it.")
    if not settings.repo_field:
        for name in ("file_order", "metadata_rate", "fim_files"):
            if name in given:
                raise FimError(f"{flag_of(name)} applies to repositories. Add --repo-field, or leave it out.")
        return
    Formatter(settings.transform.preset).require_files()
    of_single_files = set(settings.keep_columns) - {settings.repo_field}
    if of_single_files:
        raise FimError(
            f"--keep-columns names {min(of_single_files)!r}, but a row holds a whole repository. "
            f"Keep only {settings.repo_field!r}."
        )
