"""Everything that decides a run's output, checked before any data is read."""

import dataclasses
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import pyarrow as pa

from fim._base.errors import FimError, short_repr
from fim._base.stored import identity_of, type_error_in
from fim._base.validation import check_bool, check_int, check_probability, check_size, choose, normalize_name
from fim._core.input_options import HOLDOUT_BY, READ_AS, InputOptions
from fim._core.presets import Formatter, preset_from
from fim._core.repositories import FILE_ORDERS, FIM_FILES
from fim._core.spans import Mix
from fim._core.transform import Splitter, Transform, transform_identity
from fim._filters import FILTER_NAMES, RECORD_FILTERS
from fim._filters.paths import checked_globs
from fim._packing.examples import ExampleBuilder
from fim._packing.makers import IdRows, PackedRows, RowMaker, TextRows
from fim._packing.packer import DEFAULT_OVERFLOW, LEVELS, OVERFLOWS, PACKINGS, Packing, overflow_at
from fim._pairs.columns import PROMPT, other_columns
from fim._pairs.options import CONTEXTS, DEFAULT_MIX, PairOptions, spelled_mix
from fim._readers.reader import Listener
from fim._syntax.languages import grammar_versions
from fim._tokenizers.loading import load_vocabulary, needs_added_sentinels, preset_for, tokenizer_for
from fim._writers.formats import LOSS_MASK, OUTPUT_FORMATS, OutputFormat

# --- Checking each option that a user gives a run, on its own.

NONE = "none"


class Additions(NamedTuple):
    """The values of an option that adds to its default, which `none` clears."""

    names: tuple[str, ...] = ()
    clears_default: bool = False

    def added_to(self, default: tuple[str, ...]) -> tuple[str, ...]:
        return self.names if self.clears_default else tuple(dict.fromkeys([*default, *self.names]))


def filters_with(default: tuple[str, ...], given: Additions) -> tuple[str, ...]:
    """Returns the filters in force, in the table's order."""
    names = given.added_to(default)
    return tuple(name for name in FILTER_NAMES if name in names or "all" in names)


def problem_sets_with(default: tuple[str, ...], given: Additions) -> str | tuple[str, ...] | None:
    """Returns the sets of problems in force, in their stored form."""
    names = given.added_to(default)
    if len(names) > 1:
        return names
    return names[0] if names else None


def flag_of(option: str) -> str:
    return f"--{normalize_name(option)}"


def transform_from(options: dict[str, Any], tokenizer: str | None) -> Transform:
    """Returns the transform. Where no preset is named, it has the one that fits the tokenizer."""
    if "preset" not in options and tokenizer:
        options["preset"] = preset_for(load_vocabulary(tokenizer))
    if isinstance(options.get("preset"), dict):
        options["preset"] = preset_from(options["preset"], "The preset table")
    if "rate" in options:
        check_probability("--rate", options["rate"])  # so that the message names the flag
    return Transform(**options)


def _name(flag: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise FimError(f"{flag} is {short_repr(value)}; give a name.")
    return value


def _name_or_path(flag: str, value: object) -> str:
    """A path is made absolute, so that workers and later commands find it."""
    name = _name(flag, os.fspath(value) if isinstance(value, os.PathLike) else value)
    if normalize_name(name) in ("bytes", "humaneval", NONE):
        return normalize_name(name)
    return os.path.abspath(name) if os.path.exists(name) else name


def _problem_sets(flag: str, value: object) -> Additions:
    given = value if isinstance(value, list | tuple) else [value]
    return _additions([_name_or_path(flag, each) for each in given])


def _additions(names: list[str]) -> Additions:
    return Additions(tuple(name for name in dict.fromkeys(names) if name != NONE), clears_default=NONE in names)


def _columns(flag: str, value: object) -> tuple[str, ...]:
    """One string may name several, with commas between them."""
    given = [value] if isinstance(value, str) else value
    if not isinstance(given, list | tuple):
        raise FimError(f"{flag} is {short_repr(value)}; give a list of names.")
    names = (name.strip() for each in given for name in str(each).split(","))
    return tuple(dict.fromkeys(name for name in names if name))


def _filters(flag: str, value: object) -> Additions:
    return _additions([choose(f"{flag} value", name, (*FILTER_NAMES, "all", NONE)) for name in _columns(flag, value)])


def _holdout(flag: str, value: object) -> float:
    if check_probability(flag, value) == 1:
        raise FimError(f"{flag} is 1, which leaves nothing to train on. Give a share below 1, such as 0.05.")
    return check_probability(flag, value)


CHOICES: dict[str, Collection[str]] = {
    "level": LEVELS,
    "overflow": OVERFLOWS,
    "packing": PACKINGS,
    "to": OUTPUT_FORMATS,
    "file_order": FILE_ORDERS,
    "fim_files": FIM_FILES,
    "read_as": READ_AS,
    "holdout_by": HOLDOUT_BY,
}
# Any option that is in neither table is a name.
_CHECKS: dict[str, Callable[[str, Any], object]] = {
    "tokenizer": _name_or_path,
    "decontaminate": _problem_sets,
    "add_sentinels": check_bool,
    "loss_mask": check_bool,
    "context_length": lambda flag, value: check_int(flag, value, 1),
    "keep_columns": _columns,
    "metadata_rate": check_probability,
    "shard_size": check_size,
    "include": checked_globs,
    "exclude": checked_globs,
    "filter": _filters,
    "holdout": _holdout,
}


def checked_option(name: str, value: object) -> Any:
    if name in CHOICES:
        return choose(f"{flag_of(name)} value", value, CHOICES[name])
    return _CHECKS.get(name, _name)(flag_of(name), value)


# --- Everything that decides a run's output, checked before any data is read.

DEFAULT_LENGTH = 2048
DEFAULT_PROBLEM_SETS = ("humaneval",)

_VERSION_1 = (
    *("transform", "level", "tokenizer", "add_sentinels", "context_length", "overflow", "text_field"),
    *("language_field", "path_field", "keep_columns", "repo_field", "file_order", "metadata_rate", "decontaminate"),
    *("to", "shard_size", "read_as", "dataset_config", "split"),
)
_SETTINGS_TRANSFORM_OPTIONS = tuple(field.name for field in dataclasses.fields(Transform))
INPUT_OPTIONS = tuple(field.name for field in dataclasses.fields(InputOptions))


@dataclass(frozen=True, kw_only=True)
class TransformConfig(InputOptions):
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
    def from_options(cls, options: Mapping[str, Any]) -> "TransformConfig":
        """From the options that a user gave, by the names in `options`."""
        checked = {
            name: checked_option(name, value)
            for name, value in options.items()
            if name not in _SETTINGS_TRANSFORM_OPTIONS
        }
        own_options = {name: options[name] for name in _SETTINGS_TRANSFORM_OPTIONS if name in options}
        transform = transform_from(own_options, checked.get("tokenizer"))
        checked["filter"] = filters_with(RECORD_FILTERS, checked.get("filter", Additions()))
        checked["decontaminate"] = problem_sets_with(DEFAULT_PROBLEM_SETS, checked.get("decontaminate", Additions()))
        checked.setdefault("overflow", DEFAULT_OVERFLOW)
        trainer_cuts_rows = OUTPUT_FORMATS[checked.get("to", cls.to)].trainer_cuts
        if "context_length" in checked or trainer_cuts_rows:  # at document level, most examples would be cut apart
            checked.setdefault("level", "context")
        settings = _with_implied_values(cls(transform=transform, **checked))
        _settings_refuse_conflicts(settings, checked)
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
        unknown = sorted(values.keys() - {*TransformConfig.options, *cls.options})
        if unknown:
            raise FimError(f"The run has the setting {unknown[0]!r}, which this release lacks. Upgrade fim-toolkit.")
        transform = Transform(**{name: values.pop(name) for name in _SETTINGS_TRANSFORM_OPTIONS if name in values})
        return cls(transform=transform, **_own_values(cls, values))


_AnySettings = TypeVar("_AnySettings", bound=TransformConfig)
_OWN_FIELDS = [field.name for field in dataclasses.fields(TransformConfig)]
TransformConfig.options = (*_SETTINGS_TRANSFORM_OPTIONS, *(name for name in _OWN_FIELDS if name != "transform"))


def _own_values(kind: type[TransformConfig], stored: Mapping[str, Any]) -> dict[str, Any]:
    """Stored values in the types of their fields."""
    types = {field.name: field.type for field in dataclasses.fields(kind)}
    values = {}
    for name, value in stored.items():
        if type_error_in(value, types[name]):
            raise FimError(
                f"The run's setting {name!r} is {short_repr(value)}, so its manifest was edited. Restore it."
            )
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


def refuse_idle_holdout(settings: TransformConfig) -> None:
    if settings.holdout_by and not settings.holdout:
        raise FimError("--holdout-by applies to a validation split. Give --holdout a share, or leave it out.")


def _with_implied_values(settings: TransformConfig) -> TransformConfig:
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


def _settings_refuse_conflicts(settings: TransformConfig, given: Collection[str]) -> None:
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


# --- Everything that decides the output of `fim pairs`.

_PAIR_SETTINGS_TRANSFORM_OPTIONS = ("preset", "spm_rate", "seed", "language")
_PAIR_OPTIONS = tuple(field.name for field in dataclasses.fields(PairOptions))
_HOLDOUT = 0.05
_MAX_MIDDLE_TOKENS = 128
_FEWEST_TOKENS = 32


@dataclass(frozen=True, kw_only=True)
class PairsConfig(TransformConfig, PairOptions):
    """The fields that only `fim transform` has stay at their defaults."""

    command = "pairs"
    default_mix: ClassVar[Mix] = DEFAULT_MIX
    default_max_tokens: ClassVar[int] = 1024  # about what editors send, and TRL's default length
    default_problem_sets: ClassVar[tuple[str, ...]] = DEFAULT_PROBLEM_SETS
    options = (
        *_PAIR_SETTINGS_TRANSFORM_OPTIONS,
        *_PAIR_OPTIONS,
        *(name for name in INPUT_OPTIONS if name != "keep_columns"),
        *("tokenizer", "add_sentinels", "to", "shard_size"),
    )

    @property
    def column(self) -> str:
        return PROMPT

    @property
    def has_context(self) -> bool:
        return self.context != "none"

    @property
    def is_grouped(self) -> bool:
        return self.has_context

    @property
    def converts_line_ends(self) -> bool:
        """The line ends of a checkout depend on the machine, and a model should learn one kind."""
        return True

    @property
    def text_formatter(self) -> Formatter | None:
        """A pair that contains a token's text is dropped on its own."""
        return None

    def own_columns(self) -> pa.Schema:
        return other_columns(has_ids=bool(self.tokenizer))

    def row_maker(self, builder: ExampleBuilder | None, listener: Listener | None = None) -> RowMaker:
        from fim._pairs.maker import PairRows  # here, so that `fim transform` does not load the search engine

        assert builder
        return PairRows(self.transform, self, builder, listener)

    def library_versions(self) -> dict[str, str]:
        versions: dict[str, str] = {}
        if "syntax" in self.mix or self.context == "imports":
            versions |= grammar_versions()
        if self.has_context:
            versions["tantivy"] = metadata.version("tantivy")
        return versions

    def to_json(self) -> dict[str, Any]:
        return {"command": self.command, **super().to_json(), **{name: getattr(self, name) for name in _PAIR_OPTIONS}}

    @classmethod
    def from_options(cls, options: Mapping[str, Any]) -> Self:
        return with_tokenizer(cls._as_given(options))

    @classmethod
    def _as_given(cls, options: Mapping[str, Any]) -> Self:
        values: dict[str, Any] = {
            "middle": spelled_mix("--middle", cls.default_mix),
            "max_tokens": cls.default_max_tokens,
            "holdout": _HOLDOUT,
        }
        values |= {
            name: _checked(name, value)
            for name, value in options.items()
            if name not in _PAIR_SETTINGS_TRANSFORM_OPTIONS
        }
        own_options = {name: options[name] for name in _PAIR_SETTINGS_TRANSFORM_OPTIONS if name in options}
        transform = transform_from(own_options | {"rate": 1}, values.get("tokenizer"))
        values["filter"] = filters_with(FILTER_NAMES, values.get("filter", Additions()))
        values["decontaminate"] = problem_sets_with(cls.default_problem_sets, values.get("decontaminate", Additions()))
        values.setdefault("max_middle_tokens", min(_MAX_MIDDLE_TOKENS, values["max_tokens"] // 2))
        if values.get("context", "none") != "none":
            values.setdefault("context_tokens", values["max_tokens"] // 4)
        settings = cls(transform=transform, **values)
        _pair_settings_refuse_conflicts(settings)
        return settings


def _checked(name: str, value: object) -> Any:
    if name == "middle":
        return spelled_mix("--middle", value)
    if name == "context":
        return choose("--context value", value, CONTEXTS)
    if name == "to":
        return choose("--to value", value, ("parquet", "jsonl"))
    if name == "max_tokens":
        return check_int("--max-tokens", value, _FEWEST_TOKENS)
    if name in _PAIR_OPTIONS:
        return check_int(flag_of(name), value, 1)
    return checked_option(name, value)


def _pair_settings_refuse_conflicts(settings: PairsConfig) -> None:
    refuse_idle_holdout(settings)
    if settings.context_tokens and not settings.has_context:
        raise FimError("--context-tokens applies to other files. Add --context imports or similar, or leave it out.")
    for flag, tokens in [
        ("--max-middle-tokens", settings.max_middle_tokens),
        ("--context-tokens", settings.context_tokens),
    ]:
        if tokens >= settings.max_tokens:
            raise FimError(
                f"{flag} is {tokens}, which leaves no room for a prefix within --max-tokens {settings.max_tokens}. "
                "Lower the one, or raise the other."
            )


# --- The commands that write a folder, each by its settings.

COMMANDS: dict[str, type[TransformConfig]] = {kind.command: kind for kind in (TransformConfig, PairsConfig)}


def command_of(stored: Mapping[str, Any]) -> str:
    """Of stored settings, or an identity."""
    return choose("command setting", stored.get("command", TransformConfig.command), COMMANDS)


def config_from_json(stored: Mapping[str, Any]) -> TransformConfig:
    return COMMANDS[command_of(stored)].from_json(stored)
