"""The FIM transform on text: `Transform` holds the settings, and `Splitter` applies them to each block."""

import functools
import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fim._base.errors import FimError
from fim._base.files import read_toml
from fim._base.stored import identity_of
from fim._base.validation import check_int, check_probability, choose
from fim._core.blocks import Block, blocks_of, pick_section, section_region
from fim._core.documents import Document, DocumentLike, RepositoryDocument, document_from, has_language_field
from fim._core.draws import Draws, Key, draw, happens
from fim._core.families import PRESETS
from fim._core.presets import Formatter, Preset, preset_from
from fim._core.repositories import Repository
from fim._core.spans import CUTTERS, Cut, NoCut, Region, TokenStarts, cut_characters, format_mix, parse_mix, pick_kind
from fim._syntax.languages import SYNTAXES, language_named

PresetLike = str | os.PathLike[str] | Preset

_VERSION_1 = ("preset", "rate", "spm_rate", "span", "seed", "language")


class Split(NamedTuple):
    """A text in three pieces: `prefix + middle + suffix` is the source.

    Attributes:
        prefix: The text before the middle.
        middle: What the model learns to write.
        suffix: The text after the middle.
        order: "psm" or "spm".
    """

    prefix: str
    middle: str
    suffix: str
    order: str


@dataclass(frozen=True, init=False)
class Transform:
    """Splits a share of documents into prefix, middle and suffix, and lays them out.

    The result depends only on these settings, the document and `key`.

    Args:
        preset: The model family's format: a name from `PRESETS`, a TOML file, or a `Preset`. Without one it is
            "openai", and in an `Encoder` the one that fits the tokenizer.
        rate: The share of documents to transform, from 0 to 1.
        spm_rate: The share of examples in SPM order. Without it, the preset's.
        span: Where cuts may fall: "char", "line", "token" or "syntax", or a mix such as "line=0.7,char=0.3" or
            {"line": 0.7, "char": 0.3}. Token spans need an `Encoder`.
        seed: Another seed gives other cuts.
        language: For syntax spans, where a document does not tell its own. A plain string needs it.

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
        preset: PresetLike | None = None,
        *,
        rate: float = 0.5,
        spm_rate: float | None = None,
        span: str | Mapping[str, float] = "char",
        seed: int = 0,
        language: str | None = None,
    ) -> None:
        # The settings that were not given, and so follow the tokenizer in an Encoder.
        defaults = {name: None for name, value in [("preset", preset), ("spm_rate", spm_rate)] if value is None}
        preset = find_preset("openai" if preset is None else preset)
        spm_rate = preset.spm_rate if spm_rate is None else check_probability("spm_rate", spm_rate)
        _require_layouts(preset, spm_rate)
        if language is not None:
            language = language_named(language) or choose("language", language, SYNTAXES)
        vars(self).update(  # the class is frozen
            preset=preset,
            rate=check_probability("rate", rate),
            spm_rate=spm_rate,
            span=format_mix(parse_mix(span)),
            seed=check_int("seed", seed),
            language=language,
        )
        self._splitter: Splitter
        self._arguments: dict[str, Any]
        vars(self).update(_arguments=vars(self) | defaults, _splitter=Splitter(self))

    def __call__(self, text: DocumentLike, key: Key = None) -> str:
        """The laid-out example, or the text where it is left alone. BOS and EOS are not added.

        A document that contains the text of one of the preset's tokens is left alone with a warning, because a
        tokenizer could not tell that text from the real token. `Encoder` has no such limit.

        Args:
            text: A string, a record with a text, content or code field, or a `Repository`.
            key: Another key, such as the epoch, gives other cuts. An integer, a string, bytes or a tuple of those.
        """
        written = [self._splitter.write(block) for block in self._blocks(text, key)]
        found = [part.control_token for part in written if part.control_token]
        if found:
            warnings.warn(
                f"A document that contains the text {found[0]} was left untransformed; fim.Encoder keeps such text "
                "apart from real tokens.",
                stacklevel=2,
            )
        return "".join(part.text for part in written)

    def split(self, text: str | Mapping[str, Any], key: Key = None) -> Split | None:
        """The three pieces and their order, or None where the text is left alone.

        Args:
            text: A string, or a record with a text, content or code field.
            key: Another key, such as the epoch, gives other cuts.
        """
        if isinstance(text, Repository):
            raise FimError(f"Repository {text.name!r} has one split per file. Call split on each file's text.")
        blocks = self._blocks(text, key)
        if not blocks:
            return None
        split, _ = self._splitter.split(blocks[0])
        return split

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Transform, **self._arguments), ()

    def _blocks(self, given: object, key: Key) -> list[Block]:
        document = document_from(given)
        if document is None:
            raise FimError("A document is None; give a string. Filter out null rows first.")
        if self._splitter.needs_tokens:
            raise FimError("Token spans need a tokenizer. Use fim.Encoder(transform, tokenizer).")
        if given and not has_language_field(given):
            self._splitter.require_language()
        return self._splitter.blocks(document, key)


class _BlockText(NamedTuple):
    """One block as text, and what was done to it."""

    text: str
    split: Split | None = None
    span: str = ""  # the kind of span, or why it fell back to characters
    middle_stop: int = 0  # where the middle ends in `text`
    control_token: str | None = None  # one whose text the block contains, for which it was left alone


class Splitter:
    """Decides for each block whether it becomes an example, where it is cut, and in which order."""

    def __init__(self, transform: Transform, keeps_headers: bool = False) -> None:
        self.transform = transform
        self._keeps_headers = keeps_headers
        self.formatter = Formatter(transform.preset)
        self._mix = parse_mix(transform.span)
        self.needs_tokens = any(CUTTERS[kind].needs_tokens for kind in self._mix)
        self.needs_room = any(CUTTERS[kind].needs_room for kind in self._mix)
        self.needs_language = "syntax" in self._mix and transform.language is None
        self.versions: dict[str, str] = {}  # of the libraries that decide the cuts
        for kind in self._mix:
            self.versions |= CUTTERS[kind].versions()

    def blocks(self, document: Document | RepositoryDocument, key: Key = None) -> list[Block]:
        return blocks_of(document, self.formatter, self.transform.seed, key, self._keeps_headers)

    def require_language(self) -> None:
        """Refuses syntax spans for a text that cannot tell its language, as they would all be cut at characters."""
        if self.needs_language:
            raise FimError(
                "Syntax spans need a language, and this text has none. Give the Transform one, as in "
                "language='python', or give records with a language or a path field."
            )

    def is_chosen(self, block: Block, draws: Draws) -> bool:
        """Returns whether to transform a block, or a fragment of it. Every level and every packing asks here."""
        return not block.fixed and self.wants_example(draws)

    def wants_example(self, draws: Draws) -> bool:
        """Returns the draw against the FIM rate alone, for ready-made token ids, which have no block."""
        return happens(draws.apply, self.transform.rate)

    def order(self, draws: Draws) -> str:
        return "spm" if happens(draws.order, self.transform.spm_rate) else "psm"

    def cut(
        self, block: Block, start: int, stop: int, draws: Draws, token_starts: TokenStarts | None = None
    ) -> tuple[Cut, str]:
        """Returns a middle within block.text[start:stop], and its kind or why it fell back to characters."""
        language = block.language or self.transform.language
        region = Region(block.text, start, stop, block.pinned, language, token_starts)
        if not block.sections:
            return self._cut(region, draws)
        section = pick_section(block.sections, start, stop, draws)
        cut, span = self._cut(section_region(region, section), draws)
        return Cut(section.start + cut.start, section.start + cut.stop), span

    def _cut(self, region: Region, draws: Draws) -> tuple[Cut, str]:
        kind = pick_kind(self._mix, draws)
        found = CUTTERS[kind].cut(region, draws)
        if isinstance(found, NoCut):
            return cut_characters(region, draws), found.reason
        return found, kind

    def split(self, block: Block) -> tuple[Split | None, str]:
        """Returns a whole block's pieces and their kind of span. The pieces are None where it stays plain."""
        draws = draw(block.seed)
        if not self.is_chosen(block, draws):
            return None, ""
        text = block.text
        cut, span = self.cut(block, block.pinned, len(text), draws)
        prefix_start = 0 if block.has_header else block.pinned
        split = Split(text[prefix_start : cut.start], text[cut.start : cut.stop], text[cut.stop :], self.order(draws))
        return split, span

    def write(self, block: Block) -> _BlockText:
        """Returns a block as text, with the tokens around it apart from BOS and EOS."""
        preset = self.transform.preset
        opener = self.formatter.as_text(preset.repo or "") if "repo" in block.opens else ""
        closer = self.formatter.as_text(preset.file or "") if block.closes == "file" else ""
        control_token = self.formatter.control_token_in(block.text[block.header_size :])
        if control_token:
            return _BlockText(opener + block.text + closer, control_token=control_token)
        split, span = self.split(block)
        if split is None:
            return _BlockText(opener + block.text + closer)
        path_line = "" if block.has_header else block.text[: block.pinned]
        example = opener + self.formatter.example(split.prefix, split.middle, split.suffix, split.order, path_line)
        if "bos" in block.opens:
            example = self.formatter.without_opening_space(example)
        return _BlockText(example + self.formatter.as_text(preset.middle_end or "") + closer, split, span, len(example))


def with_default_preset(transform: Transform, choose_preset: Callable[[], Preset]) -> Transform:
    """Returns the transform itself if it was given a preset, and otherwise a copy with the chosen one."""
    arguments = transform._arguments  # noqa: SLF001
    if arguments["preset"] is not None:
        return transform
    others = {name: value for name, value in arguments.items() if name != "preset"}
    return Transform(choose_preset(), **others)


def transform_identity(transform: Transform) -> dict[str, Any]:
    """The settings as plain JSON values, with the preset by its name."""
    return identity_of(transform, _VERSION_1) | {"preset": transform.preset.name}


def find_preset(preset: PresetLike) -> Preset:
    """A built-in preset by name, or one defined in a TOML file."""
    if isinstance(preset, Preset):
        return preset
    if isinstance(preset, os.PathLike) or str(preset).lower().endswith(".toml"):
        return preset_from(read_toml(preset), os.fspath(preset))
    return PRESETS[choose("preset", preset, PRESETS)]


def _require_layouts(preset: Preset, spm_rate: float) -> None:
    formatter = Formatter(preset)
    if spm_rate > 0:
        formatter.layout("spm")
    if spm_rate < 1:
        formatter.layout("psm")
