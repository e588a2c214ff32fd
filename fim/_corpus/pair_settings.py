"""Everything that decides the output of `fim pairs`."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from typing import Any, ClassVar, Self

import pyarrow as pa

from fim._base.errors import FimError
from fim._base.values import choose, whole
from fim._core.formatter import Formatter
from fim._core.mix import Mix
from fim._corpus.options import Additions, checked_option, filters_with, flag_of, problem_sets_with, transform_from
from fim._corpus.settings import DEFAULT_PROBLEM_SETS, INPUT_OPTIONS, Settings, refuse_idle_holdout, with_tokenizer
from fim._inputs.filters import FILTER_NAMES
from fim._inputs.reader import Listener
from fim._packing.examples import ExampleBuilder
from fim._packing.makers import RowMaker
from fim._pairs.columns import PROMPT, other_columns
from fim._pairs.options import CONTEXTS, DEFAULT_MIX, PairOptions, spelled_mix
from fim._syntax.languages import grammar_versions

_TRANSFORM_OPTIONS = ("preset", "spm_rate", "seed", "language")
_PAIR_OPTIONS = tuple(field.name for field in dataclasses.fields(PairOptions))
_HOLDOUT = 0.05
_MAX_MIDDLE_TOKENS = 128
_FEWEST_TOKENS = 32


@dataclass(frozen=True, kw_only=True)
class PairSettings(Settings, PairOptions):
    """The fields that only `fim transform` has stay at their defaults."""

    command = "pairs"
    default_mix: ClassVar[Mix] = DEFAULT_MIX
    default_max_tokens: ClassVar[int] = 1024  # about what editors send, and TRL's default length
    default_problem_sets: ClassVar[tuple[str, ...]] = DEFAULT_PROBLEM_SETS
    options = (
        *_TRANSFORM_OPTIONS,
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
        values |= {name: _checked(name, value) for name, value in options.items() if name not in _TRANSFORM_OPTIONS}
        own_options = {name: options[name] for name in _TRANSFORM_OPTIONS if name in options}
        transform = transform_from(own_options | {"rate": 1}, values.get("tokenizer"))
        values["filter"] = filters_with(FILTER_NAMES, values.get("filter", Additions()))
        values["decontaminate"] = problem_sets_with(cls.default_problem_sets, values.get("decontaminate", Additions()))
        values.setdefault("max_middle_tokens", min(_MAX_MIDDLE_TOKENS, values["max_tokens"] // 2))
        if values.get("context", "none") != "none":
            values.setdefault("context_tokens", values["max_tokens"] // 4)
        settings = cls(transform=transform, **values)
        _refuse_conflicts(settings)
        return settings


def _checked(name: str, value: object) -> Any:
    if name == "middle":
        return spelled_mix("--middle", value)
    if name == "context":
        return choose("--context value", value, CONTEXTS)
    if name == "to":
        return choose("--to value", value, ("parquet", "jsonl"))
    if name == "max_tokens":
        return whole("--max-tokens", value, _FEWEST_TOKENS)
    if name in _PAIR_OPTIONS:
        return whole(flag_of(name), value, 1)
    return checked_option(name, value)


def _refuse_conflicts(settings: PairSettings) -> None:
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
