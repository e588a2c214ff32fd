"""A model family's FIM format, as data."""

import dataclasses
import functools
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fim._base.errors import FimError, brief
from fim._base.stored import identity_of
from fim._base.values import choose, share, string, truth
from fim._core.comments import prefix_with_files
from fim._core.formatter import Formatter
from fim._core.layout import LAYOUTS, ORDERS, PSM_LAYOUTS, SENTINELS, SPM_LAYOUTS
from fim._core.repository import Files, files_from

_VERSION_1 = (
    *("name", "prefix", "suffix", "middle", "end", "middle_end", "bos", "pad", "stop", "psm", "spm", "spm_rate"),
    *("leading_space", "joint", "repo", "repo_newline", "file", "path", "unconfirmed"),
)
_TOKENS = ("prefix", "suffix", "middle", "end", "middle_end", "bos", "pad", "repo", "file")
_LISTS = ("stop", "unconfirmed", "header")
_CHOICES = {"psm": PSM_LAYOUTS, "spm": SPM_LAYOUTS, "path": ("inside", "outside", "comment"), "default_order": ORDERS}


@dataclass(frozen=True)
class Preset:
    """A model family's format: its sentinels, layouts and token rules.

    Tokens are spelled as the vocabulary spells them.

    Args:
        name: What messages and stored runs call it.
        prefix: The sentinel before the prefix.
        suffix: The sentinel before the suffix.
        middle: The sentinel before the middle.
        end: Closes every document, plain or not.
        middle_end: Closes a middle, before `end`. Text output has it too.
        bos: Opens every document.
        pad: Fills rows, unless the tokenizer names its own.
        stop: More tokens that end generation. Every other token here does too.
        psm: The layout for prefix-suffix-middle order, "psm" or "incoder". None removes it.
        spm: The layout for suffix-prefix-middle order: "spm-v1", "spm-v2" or "codestral". None removes it.
        spm_rate: The default share of examples in SPM order.
        leading_space: Whether a SentencePiece tokenizer's implicit space goes before a document and a
            non-empty prefix. A middle or a suffix never gets one.
        joint: Encode prefix and middle together where they adjoin, as Code Llama does.
        repo: The token before a repository's name.
        repo_newline: Whether a newline follows that name.
        file: The token between a repository's files.
        path: Whether a file's path goes "inside" or "outside" the prefix. None writes no paths. With
            "comment", for a family with no `file` or `repo` token, a repository is one text in which each file
            opens with its path as a comment.
        unconfirmed: Notes for `fim presets` on what the model's makers have not confirmed.
        default_order: The order of a prompt that names none. Without it, PSM where there is that layout.
        literal_marks: Whether a token that opens with U+2581 has that very character in text, and not a space.
        file_opens_first: Where paths are written, whether the file token also stands before the first file.
        file_may_be_text: Whether `file` is encoded as ordinary text where the vocabulary has no such token.
        header: The markers of a line of metadata that may open a document, in their order. No middle or suffix
            takes from that line.

    >>> Preset("mine", prefix="<p>", suffix="<s>", middle="<m>").prompt("a", "z")
    '<p>a<s>z<m>'
    """

    name: str
    _: KW_ONLY
    prefix: str | None = None
    suffix: str | None = None
    middle: str | None = None
    end: str = "<|endoftext|>"
    middle_end: str | None = None
    bos: str | None = None
    pad: str | None = None
    stop: tuple[str, ...] = ()
    psm: str | None = "psm"
    spm: str | None = "spm-v2"
    spm_rate: float = 0.5
    leading_space: bool = True
    joint: bool = False
    repo: str | None = None
    repo_newline: bool = False
    file: str | None = None
    path: str | None = None
    unconfirmed: tuple[str, ...] = ()
    default_order: str | None = None
    literal_marks: bool = False
    file_opens_first: bool = True
    file_may_be_text: bool = False
    header: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        _check_types(self)
        vars(self).update(_standard_values(self))  # the class is frozen
        _check_layouts(self)
        _check_comments(self)

    def prompt(
        self,
        prefix: str,
        suffix: str,
        order: str | None = None,
        *,
        path: str | None = None,
        repo: str | None = None,
        files: Files = (),
    ) -> str:
        """The text after which a model writes the middle. BOS is left to the tokenizer or server.

        With `path`, `repo` or `files`, it is a repository-level prompt. What the family does not write is left out.
        Where it has no file token, the files go inside the prefix, each after a comment with its path.

        Args:
            prefix: The text before the cursor.
            suffix: The text after it.
            order: "psm" or "spm". Without it, `prompt_order`.
            path: This file's path.
            repo: The repository's name.
            files: Other files to show first, as (path, text) pairs or a mapping.
        """
        string("prefix", prefix)
        string("suffix", suffix)
        context = files_from(files)
        formatter = _formatter_of(self)
        order = formatter.order(order)
        if self.file and (context or path or repo):
            example = formatter.example(prefix, "", suffix, order, formatter.path_line(path))
            target = formatter.in_repository(example, repo, context)
        else:
            target = formatter.example(prefix_with_files(prefix, path, context), "", suffix, order)
        return formatter.without_opening_space(target)

    @property
    def stop_tokens(self) -> tuple[str, ...]:
        """Every token that is never part of a document, and so ends a middle; the likeliest first."""
        return Formatter(self).controls

    @property
    def stop_strings(self) -> tuple[str, ...]:
        """The same tokens as they are written in text, for a server that takes strings."""
        formatter = Formatter(self)
        return tuple(map(formatter.as_text, formatter.controls))

    @property
    def prompt_order(self) -> str:
        """The order of a prompt that names none: "psm" or "spm"."""
        return Formatter(self).order(None)

    def to_dict(self) -> dict[str, Any]:
        """The definition as plain JSON values. `Preset(**values)` gives the preset back."""
        return identity_of(self, _VERSION_1)


@functools.lru_cache(maxsize=8)
def _formatter_of(preset: Preset) -> Formatter:
    return Formatter(preset)


def preset_from(table: dict[str, Any], where: str) -> Preset:
    """A preset from a TOML or JSON table."""
    fields = [field.name for field in dataclasses.fields(Preset)]
    try:
        values = {choose("preset key", key, fields): value for key, value in table.items()}
        values.setdefault("name", "custom")
        return Preset(**values)
    except FimError as error:
        raise FimError(f"{where}: {error}") from None


def _check_types(preset: Preset) -> None:
    where = f"preset {preset.name!r}"
    for field in _TOKENS:
        token = getattr(preset, field)
        is_left_out = token is None and field != "end"
        if not is_left_out and not _is_spelling(token):
            raise FimError(f"{field} of {where} is {brief(token)}; give the token's spelling.")
    for field in ("leading_space", "joint", "repo_newline", "literal_marks", "file_opens_first", "file_may_be_text"):
        truth(f"{field} of {where}", getattr(preset, field))
    for field in _LISTS:
        items = getattr(preset, field)
        if not isinstance(items, list | tuple) or not all(map(_is_spelling, items)):
            raise FimError(f"{field} of {where} is {brief(items)}; give a list of strings.")


def _is_spelling(value: object) -> bool:
    return isinstance(value, str) and value != ""


def _standard_values(preset: Preset) -> dict[str, Any]:
    values: dict[str, Any] = {field: tuple(getattr(preset, field)) for field in _LISTS}
    for field, options in _CHOICES.items():
        name = getattr(preset, field)
        values[field] = choose(f"{field} value", name, options) if name else None
    values["spm_rate"] = share(f"spm_rate of preset {preset.name!r}", preset.spm_rate)
    if not preset.spm:
        values["spm_rate"] = 0.0
    elif not preset.psm:
        values["spm_rate"] = 1.0
    return values


def _check_layouts(preset: Preset) -> None:
    formatter = Formatter(preset)
    if not formatter.layouts:
        raise FimError(f"Preset {preset.name!r} has no layout; set psm, spm or both.")
    formatter.layout(formatter.order(None))
    for layout in formatter.layouts.values():
        for slot, field in SENTINELS.items():
            if slot in LAYOUTS[layout] and not getattr(preset, field):
                raise FimError(f"Preset {preset.name!r} needs a {field} sentinel for the {layout} layout.")
    used = [token for token in (*formatter.sentinels.values(), preset.middle_end, preset.end, preset.file) if token]
    if len(set(used)) < len(used):
        raise FimError(f"Preset {preset.name!r} gives one token two roles in {used}; each needs its own.")


def _check_comments(preset: Preset) -> None:
    if preset.path == "comment" and (preset.file or preset.repo):
        raise FimError(
            f"Preset {preset.name!r} has path 'comment', which takes the place of the file and repo tokens. "
            "Remove those, or set path to 'inside' or 'outside'."
        )
