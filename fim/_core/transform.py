"""The FIM transform on text."""

import functools
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from fim._base.errors import FimError, missing_extra
from fim._base.toml import read_toml
from fim._base.values import choose, share, whole
from fim._core.documents import Block, Document, blocks_of, find_text_field, without_surrogates
from fim._core.draws import Draws, Key, draw, happens
from fim._core.families import PRESETS
from fim._core.preset import Preset, as_text, preset_from
from fim._core.repository import Repository
from fim._core.spans import Cut, Mix, cut_among, line_starts, parse_mix, pick_kind, spell_mix
from fim._syntax.languages import LANGUAGES, grammar_versions, language_named

PresetLike = str | os.PathLike[str] | Preset


class Split(NamedTuple):
    """`prefix + middle + suffix` is the source; `order` is "psm" or "spm"."""

    prefix: str
    middle: str
    suffix: str
    order: str


class Written(NamedTuple):
    """One block as text, and what was done to it."""

    text: str
    split: Split | None
    span: str
    tail: int  # the characters after the middle
    spelled: str | None  # a control token that the block spells, for which it was left alone


@dataclass(frozen=True, init=False)
class Transform:
    """Splits a share of documents into prefix, middle and suffix, and lays them out.

    A document is a string, a record with a text, content or code field, or a `Repository`. The result
    depends only on these settings, the document and `key`. `language` serves syntax spans where a
    document does not tell its own.

    >>> Transform("starcoder", rate=0.0)("x = 1")
    'x = 1'
    """

    preset: Preset
    rate: float
    spm_rate: float
    span: str
    seed: int
    language: str | None

    def __init__(
        self,
        preset: PresetLike = "openai",
        *,
        rate: float = 0.5,
        spm_rate: float | None = None,
        span: str | Mapping[str, float] = "char",
        seed: int = 0,
        language: str | None = None,
    ) -> None:
        preset = find_preset(preset)
        spm_rate = preset.spm_rate if spm_rate is None else share("spm_rate", spm_rate)
        for order in ["spm"] * (spm_rate > 0) + ["psm"] * (spm_rate < 1):
            preset._layout(order)
        if language is not None:
            language = language_named(language) or choose("language", language, LANGUAGES)
        vars(self).update(
            preset=preset,
            rate=share("rate", rate),
            spm_rate=spm_rate,
            span=spell_mix(parse_mix(span)),
            seed=whole("seed", seed),
            language=language,
        )
        self._grammars()

    def __call__(self, text: Document, key: Key = None) -> str:
        """The laid-out example, or the text where it is left alone. BOS and the end token are not added.

        A text that spells one of the preset's tokens is left alone with a warning, because a tokenizer
        could not tell that spelling from the real thing. `Encoder` has no such limit.
        """
        written = [self._write(block) for block in self._text_blocks(text, key)]
        if token := next((part.spelled for part in written if part.spelled), None):
            warnings.warn(
                f"A document that spells {token} was left untransformed; fim.Encoder keeps such text apart "
                "from real tokens.",
                stacklevel=2,
            )
        return "".join(part.text for part in written)

    def split(self, text: str | Mapping[str, Any], key: Key = None) -> Split | None:
        """The three pieces and their order, or None where the text is left alone."""
        if isinstance(text, Repository):
            raise FimError(f"Repository {text.name!r} has one split a file. Call split on each file's text.")
        blocks = self._text_blocks(text, key)
        return self._split(blocks[0])[0] if blocks else None

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, tuple(getattr(self, field.name) for field in fields(self))

    @functools.cached_property
    def _mix(self) -> Mix:
        return parse_mix(self.span)

    @property
    def _kinds(self) -> list[str]:
        return [kind for kind, _ in self._mix]

    def _grammars(self) -> dict[str, str]:
        """The versions of the parsers that decide the cuts."""
        try:
            return grammar_versions() if "syntax" in self._kinds else {}
        except ImportError:
            raise missing_extra("A syntax span", "syntax") from None

    def _blocks(self, document: object, key: Key) -> list[Block]:
        """The blocks of a document that is to be encoded."""
        blocks = blocks_of(document, self.preset, self.seed, key)
        return [b if b.text.isascii() else b._replace(text=without_surrogates(b.text)) for b in blocks]

    def _text_blocks(self, document: object, key: Key) -> list[Block]:
        if (document[find_text_field(document)] if isinstance(document, Mapping) else document) is None:
            raise FimError("A document is None; give a string. Filter out null rows first.")
        if "token" in self._kinds:
            raise FimError("Token spans need a tokenizer. Use fim.Encoder(transform, tokenizer).")
        return blocks_of(document, self.preset, self.seed, key)

    def _split(self, block: Block) -> tuple[Split | None, str]:
        draws = draw(block.seed)
        if block.fixed or not happens(draws.apply, self.rate):
            return None, ""
        (a, b), span = self._cut(block, block.pinned, len(block.text), draws)
        return Split(block.text[block.pinned : a], block.text[a:b], block.text[b:], self._order(draws)), span

    def _write(self, block: Block) -> Written:
        preset, text = self.preset, block.text
        spelled = next((token for token in (*preset._spellings, "<|endoftext|>") if token in text), None)
        split, span = (None, "") if spelled else self._split(block)
        before = as_text(preset.repo or "") if "repo" in block.opens else ""
        after = as_text(preset.file or "") if block.closes == "file" else ""
        if split:
            text, after = preset._text(*split, text[: block.pinned]), as_text(preset.middle_end or "") + after
        return Written(before + text + after, split, span, len(after), spelled)

    def _order(self, draws: Draws) -> str:
        return "spm" if happens(draws.order, self.spm_rate) else "psm"

    def _cut(
        self,
        block: Block,
        start: int,
        stop: int,
        draws: Draws,
        token_starts: Callable[[int, int], Sequence[int]] | None = None,
    ) -> tuple[Cut, str]:
        """The middle within block.text[start:stop], and its kind or why it fell back to characters."""
        kind = pick_kind(self._mix, draws)
        cut, reason = None, "no_fit"
        if kind == "line":
            cut = cut_among(line_starts(block.text, start, stop), draws)
        elif kind == "token" and token_starts:
            cut = cut_among(token_starts(start, stop), draws)
        elif kind == "syntax":
            cut, reason = self._syntax_cut(block, start, stop, draws)
        if cut:
            return cut, kind
        cut = cut_among(range(start, stop + 1), draws) or (start, stop)
        return cut, "char" if kind == "char" else reason

    def _syntax_cut(self, block: Block, start: int, stop: int, draws: Draws) -> tuple[Cut | None, str]:
        from fim._syntax.spans import parse

        language = block.language or self.language
        if not language:
            return None, "no_language"
        parsed = parse(block.text, block.pinned, language)
        if not parsed:
            return None, "no_parse"
        return parsed.cut(start, stop, happens(draws.shape, 0.5), draws.node), "no_fit"


def find_preset(preset: PresetLike) -> Preset:
    """A built-in preset by name, or one defined in a TOML file."""
    if isinstance(preset, Preset):
        return preset
    if isinstance(preset, os.PathLike) or str(preset).lower().endswith(".toml"):
        return preset_from(read_toml(preset), os.fspath(preset))
    return PRESETS[choose("preset", preset, PRESETS)]


def _rebuild(preset: Preset, rate: float, spm_rate: float, span: str, seed: int, language: str) -> Transform:
    return Transform(preset, rate=rate, spm_rate=spm_rate, span=span, seed=seed, language=language)
