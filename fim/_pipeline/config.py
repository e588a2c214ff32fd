"""The options of `fim transform` and `fim pairs`, each declared once (see `fim._base.options`).

To add an option, add a field. Its default must behave as its absence did, since a run's identity leaves out a later
option that has its default (see `fim._base.stored`). The options for reading are in `InputOptions`, and those that cut
pairs in `PairOptions`.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

import pyarrow as pa

from fim._base.errors import FimError
from fim._base.options import Option, check_options, options_of, stored_defaults
from fim._base.validation import check_bool, check_int, check_probability, check_size, choose
from fim._core.input_options import (
    FILTERING,
    INPUT,
    InputOptions,
    PathLike,
    check_holdout,
    check_name,
    check_name_or_path,
)
from fim._core.presets import Formatter, preset_from
from fim._core.repositories import FILE_ORDERS, FIM_FILES
from fim._core.transform import PresetLike, Splitter, Transform, transform_identity
from fim._filters import RECORD_FILTERS, SOURCE_FILTERS
from fim._filters.options import Exclude, Include, added_to, check_names, filter_option, filters_with
from fim._packing.examples import ExampleBuilder
from fim._packing.makers import PackedRows, RowMaker, TextRows, TokenIdRows
from fim._packing.packer import DEFAULT_OVERFLOW, LEVELS, OVERFLOWS, PACKINGS, Packing, overflow_at
from fim._pairs.columns import PROMPT, other_columns
from fim._pairs.options import PairOptions, check_count
from fim._pipeline.options import check_address, check_inputs, check_output, check_part, check_preset
from fim._readers.reader import Listener
from fim._syntax.languages import grammar_versions
from fim._tokenizers.loading import load_vocabulary, needs_added_sentinels, preset_for, tokenizer_for
from fim._writers.formats import LOSS_MASK, OUTPUT_FORMATS, Columns, OutputFormat

# Headings in `--help`.
OUTPUT = "Output"
TRANSFORM = "The transform"
TOKENS = "Tokens and rows"
REPOSITORIES = "Repositories"
RUNNING = "Running"

_DEFAULT_LENGTH = 2048
_HOLDOUT_FILES = 30
# The settings that every stored identity has, in its order. This list never grows.
_VERSION_1 = (
    *("preset", "rate", "spm_rate", "span", "seed", "language", "level", "tokenizer", "add_sentinels"),
    *("context_length", "overflow", "text_field", "language_field", "path_field", "keep_columns", "repo_field"),
    *("file_order", "metadata_rate", "decontaminate", "to", "shard_size", "read_as", "dataset_config", "split"),
)


@dataclass(frozen=True)
class RunConfig(InputOptions, ABC):
    """The options that both commands have, and what a run asks of either."""

    command: ClassVar[str]
    default_filters: ClassVar[Sequence[str]]
    always_stored: ClassVar[Sequence[str]] = _VERSION_1

    inputs: Annotated[
        PathLike | Iterable[PathLike],
        Option(INPUT, "INPUT...", "Files, folders, globs, URLs or Hub datasets.", check_inputs, affects_output=False),
    ]
    output: Annotated[
        PathLike | None,
        Option(OUTPUT, "DIR", "The output folder.", check_output, flags=("--output", "-o"), affects_output=False),
    ] = None
    _: KW_ONLY
    to: Annotated[str, Option(OUTPUT, None, "The shards' format.", choices=OUTPUT_FORMATS)] = "parquet"
    shard_size: Annotated[
        int | str | None,
        Option(OUTPUT, "SIZE", "Input per shard, as in 64MiB. Default: 4 to 256 MiB, by the corpus.", check_size),
    ] = None
    preset: Annotated[
        PresetLike | None,
        Option(
            TRANSFORM,
            "NAME|FILE.toml",
            "The model family's format; see `fim presets`. Default: the one that fits --tokenizer, or else openai.",
            check_preset,
        ),
    ] = None
    spm_rate: Annotated[
        float | None,
        Option(
            TRANSFORM,
            "P",
            "The share of examples in SPM order (suffix first). Default: the preset's.",
            check_probability,
        ),
    ] = None
    seed: Annotated[
        int, Option(TRANSFORM, "N", "The seed for the spans. It does not change the held-out split.", check_int)
    ] = 0
    language: Annotated[
        str | None, Option(TRANSFORM, "NAME", "For syntax spans, where a document does not tell its own.", check_name)
    ] = None
    tokenizer: Annotated[
        PathLike | None,
        Option(
            TOKENS,
            "NAME|PATH",
            "A tiktoken encoding, a Hub model, a tokenizer.json or its folder, or bytes. Default: the preset's own "
            "for pairs, and where another option needs token ids; otherwise the output is text.",
            check_name_or_path,
        ),
    ] = None
    add_sentinels: Annotated[bool, Option(TOKENS, None, "Append missing sentinels to the vocabulary.", check_bool)] = (
        False
    )
    include: Include = ()
    exclude: Exclude = ()
    on_error: Annotated[
        str, Option(INPUT, None, "What a bad record does.", choices=("fail", "skip"), affects_output=False)
    ] = "fail"
    workers: Annotated[
        int | None, Option(RUNNING, "N", "Processes to use. Default: one per core.", check_count, affects_output=False)
    ] = None
    part: Annotated[
        str,
        Option(RUNNING, "I/N", "Run part I of N. I may count from 0 or from 1.", check_part, affects_output=False),
    ] = "0/1"
    scheduler: Annotated[
        str | None, Option(RUNNING, "ADDRESS", "Run on this Dask cluster.", check_address, affects_output=False)
    ] = None
    config: Annotated[
        PathLike | None,
        Option(RUNNING, "FILE", "A TOML file of options by their flags' names. Flags win.", affects_output=False),
    ] = None

    @classmethod
    def from_options(cls, given: Mapping[str, Any]) -> Self:
        """Returns the config for the options that a user gave, checked, and with the defaults that follow from them."""
        values = check_options(cls, given)
        if "preset" not in values and "tokenizer" in values:
            values["preset"] = preset_for(load_vocabulary(values["tokenizer"]))
        if values.get("holdout_by") and not values.get("holdout", cls.holdout):
            raise FimError("--holdout-by applies to a validation split. Give --holdout a share, or leave it out.")
        values["filter"] = filters_with(cls.default_filters, values.get("filter", ()))
        problem_sets = added_to(["humaneval"], values.get("decontaminate", ()))
        values["decontaminate"] = problem_sets[0] if len(problem_sets) == 1 else problem_sets or None  # as it is stored
        return cls(**values).completed(given)

    @abstractmethod
    def completed(self, given: Collection[str]) -> Self:
        """Returns the config with the values that other options imply, or refuses options that conflict."""

    def with_tokenizer(self) -> Self:
        """Returns the config with the preset's own tokenizer, unless it names one."""
        if self.tokenizer:
            return self
        preset = self.transform.preset
        add_sentinels = self.add_sentinels or needs_added_sentinels(preset)
        return replace(self, tokenizer=tokenizer_for(preset), add_sentinels=add_sentinels)

    def to_json(self) -> dict[str, Any]:
        """Returns the settings that decide the output, as the manifest and the run's identity hold them."""
        later = [name for name, default in stored_defaults(type(self)).items() if getattr(self, name) != default]
        values = {name: getattr(self, name, None) for name in [*self.always_stored, *later]}
        values = {name: list(value) if isinstance(value, tuple) else value for name, value in values.items()}
        return values | transform_identity(self.transform) | {"preset_definition": self.transform.preset.to_dict()}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        """Returns the config of a stored run. It has no inputs and no output."""
        values = stored_defaults(cls)
        unknown = sorted(stored.keys() - {*values, *cls.always_stored, "command", "preset_definition"})
        if unknown:
            raise FimError(f"The run has the setting {unknown[0]!r}, which this release lacks. Upgrade fim-toolkit.")
        for name, value in stored.items():
            if name in values and name != "preset" and value not in (None, values[name]):
                values[name] = cls._stored_value(name, value)
        values["preset"] = preset_from(stored["preset_definition"], "The run's preset")
        return cls(inputs=(), **values)

    @classmethod
    def _stored_value(cls, name: str, value: object) -> object:
        field = options_of(cls)[name]
        try:
            checked = field.checked(value)
        except FimError as error:
            raise FimError(
                f"The run's setting {name!r} is wrong, so its manifest was edited. Restore it. ({error})"
            ) from None
        # Stored text is in its standard form already. A second check could round a mix, or take a name for a path.
        return value if isinstance(value, str) and isinstance(checked, str) and not field.option.choices else checked

    @cached_property
    def transform(self) -> Transform:
        return Transform(self.preset, rate=1, spm_rate=self.spm_rate, seed=self.seed, language=self.language)

    @property
    def input_names(self) -> list[str]:
        return check_inputs("inputs", self.inputs)

    @property
    def output_path(self) -> Path:
        return check_output("--output", self.output)

    @property
    def output_format(self) -> OutputFormat:
        return OUTPUT_FORMATS[self.to]

    @property
    def shard_bytes(self) -> int | None:
        return int(self.shard_size) if self.shard_size else None

    @property
    def has_context(self) -> bool:
        """Whether each document comes on its own, with the other files of its repository at hand."""
        return False

    @property
    def lays_out_repositories(self) -> bool:
        return self.is_grouped and not self.has_context

    def splitter(self) -> Splitter:
        return Splitter(self.transform, self.keeps_headers)

    def builder(self, tokenizer: object) -> ExampleBuilder:
        return ExampleBuilder(self.transform, tokenizer, self.add_sentinels, self.keeps_headers)

    @property
    @abstractmethod
    def column(self) -> str:
        """The name of the column that holds a row's content."""

    @abstractmethod
    def columns(self, kept: pa.Schema, vocab_size: int) -> Columns:
        """Returns what every row holds, given the columns that are kept from the input."""

    @abstractmethod
    def row_maker(self, builder: ExampleBuilder | None, listener: Listener | None = None) -> RowMaker: ...

    @abstractmethod
    def library_versions(self) -> dict[str, str]:
        """Returns the versions of the libraries that decide the rows."""


@dataclass(frozen=True, kw_only=True)
class TransformConfig(RunConfig):
    command = "transform"
    default_filters = RECORD_FILTERS

    level: Annotated[
        str,
        Option(
            TRANSFORM,
            None,
            "document applies FIM before packing, and context after it.",
            choices=LEVELS,
            derived_default="context with --context-length or --to megatron, and otherwise document",
        ),
    ] = "document"
    rate: Annotated[
        float, Option(TRANSFORM, "P", "The FIM rate: the probability of applying FIM.", check_probability)
    ] = 0.5
    span: Annotated[
        str | Mapping[str, float],
        Option(TRANSFORM, "KIND", "Where cuts fall: char, line, token, syntax, or a mix such as line=0.7,char=0.3."),
    ] = "char"
    context_length: Annotated[
        int | None,
        Option(
            TOKENS,
            "N",
            f"Tokens per row. Default: {_DEFAULT_LENGTH} at context level, and otherwise one row per document.",
            check_count,
        ),
    ] = None
    overflow: Annotated[
        str,
        Option(
            TOKENS,
            None,
            "For text that runs past the sequence boundary: spread makes examples of random lengths, and carry one "
            "example; neither loses anything. trim truncates, as in Bavarian et al.",
            choices=OVERFLOWS,
        ),
    ] = DEFAULT_OVERFLOW
    packing: Annotated[
        str,
        Option(
            TOKENS, None, "stream joins documents in order; best-fit splits none that fits a row.", choices=PACKINGS
        ),
    ] = "stream"
    loss_mask: Annotated[
        bool, Option(TOKENS, None, "Add the column loss_mask: 0 on prompts and padding, and otherwise 1.", check_bool)
    ] = False
    keep_columns: Annotated[
        Sequence[str], Option(OUTPUT, "A,B", "Input fields to copy to the output.", check_names, repeatable=True)
    ] = ()
    filter: Annotated[Sequence[str], filter_option(SOURCE_FILTERS, RECORD_FILTERS)] = ()
    repo_field: Annotated[
        str | None, Option(REPOSITORIES, "NAME", "Group files by this field. For source trees, give repo.", check_name)
    ] = None
    file_order: Annotated[
        str, Option(REPOSITORIES, None, "The order of a repository's files.", choices=FILE_ORDERS)
    ] = "random"
    fim_files: Annotated[
        str, Option(REPOSITORIES, None, "Which of a repository's files may be transformed.", choices=FIM_FILES)
    ] = "each"
    metadata_rate: Annotated[
        float, Option(REPOSITORIES, "P", "The share of repositories with their name and paths.", check_probability)
    ] = 1.0

    def completed(self, given: Collection[str]) -> Self:
        level = self.level
        if "level" not in given and (self.context_length or self.output_format.trainer_cuts):
            level = "context"  # at document level, most examples would be cut apart
        length = self.context_length or (_DEFAULT_LENGTH if level == "context" else None)
        config = replace(self, level=level, context_length=length, overflow=overflow_at(level, self.overflow))
        needs_ids = self.splitter().needs_tokens or length or self.output_format.ids_only
        if needs_ids or self.add_sentinels or self.loss_mask:
            config = config.with_tokenizer()
        _refuse_conflicts(config, given)
        return config

    @cached_property
    def transform(self) -> Transform:
        return Transform(
            self.preset, rate=self.rate, spm_rate=self.spm_rate, span=self.span, seed=self.seed, language=self.language
        )

    @property
    def text_formatter(self) -> Formatter | None:
        return None if self.tokenizer else Formatter(self.transform.preset)

    @property
    def column(self) -> str:
        return "input_ids" if self.tokenizer else "text"

    def columns(self, kept: pa.Schema, vocab_size: int) -> Columns:
        return Columns(self.column, kept, vocab_size, self.loss_mask)

    def row_maker(self, builder: ExampleBuilder | None, listener: Listener | None = None) -> RowMaker:
        if builder is None:
            return TextRows(self.splitter())
        if self.context_length is None:
            return TokenIdRows(builder)
        return PackedRows(builder, Packing(self.context_length, self.level, self.overflow, self.packing))

    def library_versions(self) -> dict[str, str]:
        return grammar_versions() if self.file_order == "imports" else self.splitter().versions


@dataclass(frozen=True, kw_only=True)
class PairsConfig(RunConfig, PairOptions):
    command = "pairs"
    default_filters = SOURCE_FILTERS
    always_stored = (*_VERSION_1, "middle", "max_tokens", "max_middle_tokens")

    to: Annotated[str, Option(OUTPUT, None, "The shards' format.", choices=("parquet", "jsonl"))] = "parquet"
    repo_field: Annotated[
        str | None,
        Option(
            INPUT, "NAME", "The repository's field. Default: repo or repo_name, or a source tree's name.", check_name
        ),
    ] = None
    filter: Annotated[Sequence[str], filter_option(SOURCE_FILTERS)] = ()
    holdout: Annotated[float, Option(FILTERING, "SHARE", "The share for the validation split.", check_holdout)] = 0.05
    holdout_files: Annotated[
        int,
        Option(
            FILTERING,
            "N",
            "Hold out at least N files in each main language, or a fifth of them if that is less.",
            partial(check_int, least=0),
            derived_default=f"{_HOLDOUT_FILES}, or 0 with --holdout or --holdout-by",
        ),
    ] = 0
    until: Annotated[
        str | None,
        Option(
            FILTERING,
            "REV|DATE",
            "Train on each repository as it was then, and cut problems.jsonl from the lines added since.",
            check_name,
        ),
    ] = None

    def completed(self, given: Collection[str]) -> Self:
        config = self
        about_the_split = [name for name in ("holdout", "holdout_by", "holdout_files") if name in given]
        if self.until and about_the_split:
            flag = options_of(PairsConfig)[about_the_split[0]].flag
            raise FimError(f"--until holds out the later lines, and no file, so {flag} does not apply. Leave one out.")
        if self.holdout_files and (not self.holdout or self.holdout_by == "repository"):
            raise FimError("--holdout-files adds to a split by file. Give --holdout a share, or leave it out.")
        if self.until:
            config = replace(self, holdout=0.0)
        elif not about_the_split:
            config = replace(self, holdout_files=_HOLDOUT_FILES)
        return config.with_token_limits().with_tokenizer()

    def to_json(self) -> dict[str, Any]:
        # Format version 1 stored all of these for pairs too.
        of_transform = {"level": "document", "overflow": "carry", "file_order": "random", "metadata_rate": 1.0}
        own = {"per_file": self.per_file, "context": self.context, "context_tokens": self.context_tokens}
        return {"command": self.command} | super().to_json() | of_transform | own

    @property
    def has_context(self) -> bool:
        return self.context != "none"

    @property
    def is_grouped(self) -> bool:
        return self.has_context

    @property
    def wants_only_code(self) -> bool:
        return True

    @property
    def converts_line_ends(self) -> bool:
        """The line ends of a checkout depend on the machine, and a model should learn one kind."""
        return True

    @property
    def column(self) -> str:
        return PROMPT

    def columns(self, kept: pa.Schema, vocab_size: int) -> Columns:
        return Columns(PROMPT, other_columns(has_ids=bool(self.tokenizer)), vocab_size)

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


def config_class(stored: Mapping[str, Any]) -> type[RunConfig]:
    """Returns the config of the command that stored these settings, or this identity."""
    classes: dict[str, type[RunConfig]] = {"transform": TransformConfig, "pairs": PairsConfig}
    return classes[choose("command setting", stored.get("command", "transform"), classes)]


def config_from_json(stored: Mapping[str, Any]) -> RunConfig:
    return config_class(stored).from_json(stored)


def _refuse_conflicts(config: TransformConfig, given: Collection[str]) -> None:
    if config.overflow == "trim" and config.level != "context":
        raise FimError("--overflow trim applies at context level only. Add --level context, or leave it out.")
    if config.packing == "best-fit" and not config.context_length:
        raise FimError("--packing best-fit fills rows of one length. Add --level context or --context-length.")
    if config.packing == "best-fit" and config.overflow == "trim":
        raise FimError("--overflow trim cuts the ends off documents, and --packing best-fit keeps them. Leave one out.")
    if config.loss_mask and config.output_format.ids_only:
        raise FimError(
            f"--to {config.to} holds token ids alone, so it has no place for --loss-mask. Use parquet or jsonl."
        )
    if config.loss_mask and LOSS_MASK in config.keep_columns:
        raise FimError(f"--keep-columns names {LOSS_MASK!r}, which --loss-mask writes. Remove it.")
    if config.keep_columns and (config.context_length or config.output_format.ids_only):
        raise FimError(
            "--keep-columns needs one row per document, in Parquet or JSONL; a packed row mixes documents. "
            "Leave it out, or use --level document without --context-length."
        )
    if config.column in config.keep_columns:
        raise FimError(f"--keep-columns names {config.column!r}, which is the output column. Remove it.")
    if not config.repo_field:
        for name in ("file_order", "metadata_rate", "fim_files"):
            if name in given:
                flag = options_of(TransformConfig)[name].flag
                raise FimError(f"{flag} applies to repositories. Add --repo-field, or leave it out.")
        return
    Formatter(config.transform.preset).require_files()
    of_single_files = set(config.keep_columns) - {config.repo_field}
    if of_single_files:
        raise FimError(
            f"--keep-columns names {min(of_single_files)!r}, but a row holds a whole repository. "
            f"Keep only {config.repo_field!r}."
        )
