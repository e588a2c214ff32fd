"""The FIM transform on text."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from fim._core.draws import Draws, Key, draw, fingerprint, happens
from fim._core.errors import FimError, brief, choose, share, whole
from fim._core.families import PRESETS
from fim._core.preset import Preset, as_text, preset_from
from fim._core.spans import Cut, Mix, cut_among, line_starts, parse_mix, pick_kind, spell_mix
from fim._core.toml import read_toml

PresetLike = str | os.PathLike[str] | Preset


class Split(NamedTuple):
    """`prefix + middle + suffix` is the source; `order` is "psm" or "spm"."""

    prefix: str
    middle: str
    suffix: str
    order: str


@dataclass(frozen=True, init=False)
class Transform:
    """Splits a share of documents into prefix, middle and suffix, and lays them out.

    The result depends only on these settings, the text and `key`.

    >>> Transform("starcoder", rate=0.0)("x = 1")
    'x = 1'
    """

    preset: Preset
    rate: float
    spm_rate: float
    span: str
    seed: int

    def __init__(
        self,
        preset: PresetLike = "openai",
        *,
        rate: float = 0.5,
        spm_rate: float | None = None,
        span: str | Mapping[str, float] = "char",
        seed: int = 0,
    ) -> None:
        preset = find_preset(preset)
        spm_rate = preset.spm_rate if spm_rate is None else share("spm_rate", spm_rate)
        for order in ["spm"] * (spm_rate > 0) + ["psm"] * (spm_rate < 1):
            preset._layout(order)
        mix = parse_mix(span)
        vars(self).update(
            preset=preset,
            rate=share("rate", rate),
            spm_rate=spm_rate,
            span=spell_mix(mix),
            seed=whole("seed", seed),
            _mix=mix,
        )

    def __call__(self, text: str, key: Key = None) -> str:
        """The laid-out example, or `text` where it is left alone. BOS and the end token are not added.

        A text that spells one of the preset's tokens is left alone with a warning, because a tokenizer
        could not tell that spelling from the real thing. `Encoder` has no such limit.
        """
        split = self.split(text, key)
        if split is None:
            return text
        if token := self._spelled(text):
            warnings.warn(
                f"A document that spells {token} was left untransformed; fim.Encoder keeps such text apart "
                "from real tokens.",
                stacklevel=2,
            )
            return text
        return self._text(split)

    def split(self, text: str, key: Key = None) -> Split | None:
        """The three pieces and their order, or None where the text is left alone."""
        require_text(text)
        if "token" in self._kinds:
            raise FimError("Token spans need a tokenizer. Use fim.Encoder(transform, tokenizer).")
        draws = draw(fingerprint(self.seed, key, text))
        if not text or not happens(draws.apply, self.rate):
            return None
        (a, b), _ = self._cut(text, 0, len(text), draws)
        return Split(text[:a], text[a:b], text[b:], self._order(draws))

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (self.preset, self.rate, self.spm_rate, self.span, self.seed)

    @property
    def _kinds(self) -> list[str]:
        mix: Mix = vars(self)["_mix"]
        return [kind for kind, _ in mix]

    def _order(self, draws: Draws) -> str:
        return "spm" if happens(draws.order, self.spm_rate) else "psm"

    def _cut(
        self,
        text: str,
        start: int,
        stop: int,
        draws: Draws,
        token_starts: Callable[[int, int], Sequence[int]] | None = None,
    ) -> tuple[Cut, str]:
        """The middle within text[start:stop], and the kind of span that it is."""
        kind = pick_kind(vars(self)["_mix"], draws)
        cut = None
        if kind == "line":
            cut = cut_among(line_starts(text, start, stop), draws)
        elif kind == "token" and token_starts:
            cut = cut_among(token_starts(start, stop), draws)
        if cut:
            return cut, kind
        cut = cut_among(range(start, stop + 1), draws) or (start, stop)
        return cut, "char" if kind == "char" else "fallback"

    def _spelled(self, text: str) -> str | None:
        return next((token for token in (*self.preset._spellings, "<|endoftext|>") if token in text), None)

    def _text(self, split: Split) -> str:
        return self.preset._text(*split) + as_text(self.preset.middle_end or "")


def find_preset(preset: PresetLike) -> Preset:
    """A built-in preset by name, or one defined in a TOML file."""
    if isinstance(preset, Preset):
        return preset
    if isinstance(preset, os.PathLike) or str(preset).lower().endswith(".toml"):
        return preset_from(read_toml(preset), os.fspath(preset))
    return PRESETS[choose("preset", preset, PRESETS)]


def require_text(text: object) -> None:
    if not isinstance(text, str):
        raise FimError(f"A document is {brief(text)}, of type {type(text).__name__}; give a string.")


def _rebuild(preset: Preset, rate: float, spm_rate: float, span: str, seed: int) -> Transform:
    return Transform(preset, rate=rate, spm_rate=spm_rate, span=span, seed=seed)
