"""Presets: a model family's FIM format as data, and how an example or a prompt in that format is written.

`LAYOUTS` says where sentinels and pieces go. Training examples and prompts, as text and as token ids, all come from
it.
"""

import dataclasses
import functools
import operator
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeVar

from fim._base.errors import FimError, short_repr
from fim._base.stored import identity_of
from fim._base.text import strip_space_mark, token_text
from fim._base.validation import check_bool, check_probability, check_string, choose
from fim._core.repositories import File, Files, files_from, prefix_with_files

T = TypeVar("T")

# PRE, SUF and MID are sentinels; P, S and M are the prefix, suffix and middle. The middle is always last.
LAYOUTS = {
    "psm": ("PRE", "P", "SUF", "S", "MID", "M"),
    "spm-v1": ("SUF", "S", "PRE", "P", "MID", "M"),
    "spm-v2": ("PRE", "SUF", "S", "MID", "P", "M"),
    "codestral": ("SUF", "S", "PRE", "P", "M"),
    "incoder": ("P", "SUF", "S", "MID", "SUF", "M"),
}
_ORDERS = ("psm", "spm")
_PSM_LAYOUTS = ("psm", "incoder")
_SPM_LAYOUTS = ("spm-v1", "spm-v2", "codestral")
PIECES = {"P": "prefix", "M": "middle", "S": "suffix"}
SENTINELS = {"PRE": "prefix", "SUF": "suffix", "MID": "middle"}

_PICK = {name: operator.itemgetter(*slots) for name, slots in LAYOUTS.items()}

# The fields that are always stored. A later one is stored only where it is not at its default.
_VERSION_1 = (
    *("name", "prefix", "suffix", "middle", "end", "middle_end", "bos", "pad", "stop", "psm", "spm", "spm_rate"),
    *("leading_space", "joint", "repo", "repo_newline", "file", "path", "unconfirmed"),
)
_TOKENS = ("prefix", "suffix", "middle", "end", "middle_end", "bos", "pad", "repo", "file")
_LISTS = ("stop", "unconfirmed", "header")
_CHOICES = {
    "psm": _PSM_LAYOUTS,
    "spm": _SPM_LAYOUTS,
    "path": ("inside", "outside", "comment"),
    "default_order": _ORDERS,
}


@dataclass(frozen=True)
class Preset:
    """A model family's format: its sentinels, layouts and token rules.

    Tokens are written as they are in the vocabulary.

    Args:
        name: What messages and stored runs call it.
        prefix: The sentinel before the prefix.
        suffix: The sentinel before the suffix.
        middle: The sentinel before the middle.
        end: The EOS token, which closes every document, plain or not.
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
        check_string("prefix", prefix)
        check_string("suffix", suffix)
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


def preset_from(table: dict[str, Any], where: str) -> Preset:
    """A preset from a TOML or JSON table."""
    fields = [field.name for field in dataclasses.fields(Preset)]
    try:
        values = {choose("preset key", key, fields): value for key, value in table.items()}
        values.setdefault("name", "custom")
        return Preset(**values)
    except FimError as error:
        raise FimError(f"{where}: {error}") from None


class Formatter:
    """What follows from a preset: the tokens that it needs, and how an example or a prompt is written as text."""

    def __init__(self, preset: Preset) -> None:
        self._preset = preset
        # The name of each layout that the preset has, by order.
        self.layouts = {order: getattr(preset, order) for order in _ORDERS if getattr(preset, order)}
        slots = {slot for layout in self.layouts.values() for slot in LAYOUTS[layout]}
        # The sentinels that those layouts use, by slot.
        self.sentinels: dict[str, str] = {
            slot: getattr(preset, role) for slot, role in SENTINELS.items() if slot in slots
        }
        # The tokens that a tokenizer must have.
        self.required = _distinct(preset.end, *self.sentinels.values(), preset.middle_end, preset.bos)
        # Every token that is never part of a document, the likeliest ends of a middle first.
        self.controls = _distinct(
            preset.middle_end,
            preset.end,
            preset.file,
            *preset.stop,
            preset.repo,
            preset.pad,
            *self.required,
            *preset.header,
        )
        self.names_repositories = bool(preset.repo)
        # Whether a repository is one text, in which each file opens with a comment.
        self.joins_files = preset.path == "comment"
        # Whether the file token opens each file, or only stands between files.
        self.leads_with_file = bool(preset.repo or preset.path) and preset.file_opens_first
        # Sentinels such as ▁<PRE> mark a format whose text form shows SentencePiece's implicit space.
        self.is_spaced = preset.leading_space and self.as_text(preset.prefix or "") != (preset.prefix or "")
        # Any of the markers in their order, each with its value, on a line of their own.
        fields = "".join(f"(?:{re.escape(marker)}[^<\n]*)?" for marker in preset.header)
        self._header = re.compile(fields + "\n")

    def as_text(self, token: str) -> str:
        """How a token is written in text."""
        return token if self._preset.literal_marks else token_text(token)

    def order(self, wanted: str | None) -> str:
        """The order that a user named, or else the preset's own."""
        if wanted is not None:
            return choose("order", wanted, _ORDERS)
        if self._preset.default_order:
            return self._preset.default_order
        return "psm" if "psm" in self.layouts else "spm"

    def layout(self, order: str) -> str:
        if order not in self.layouts:
            other, rate = ("spm", 1) if order == "psm" else ("psm", 0)
            raise FimError(
                f"Preset {self._preset.name!r} has no {order.upper()} layout. Use order {other!r} "
                f"(an SPM rate of {rate}), or define a preset that has one."
            )
        layout: str = self.layouts[order]
        return layout

    def require_files(self) -> None:
        if not self._preset.file and not self.joins_files:
            raise FimError(
                f"Preset {self._preset.name!r} has no file separator, so it cannot lay out a repository. Use one that "
                "has, such as starcoder2 or qwen, or define a preset with a `file` token, or with "
                '`path = "comment"` to open each file with a comment, as deepseek does.'
            )

    def path_line(self, path: str | None) -> str:
        return f"{path}\n" if path and self._preset.path else ""

    def name_line(self, repository: str) -> str:
        return f"{repository}\n" if self._preset.repo_newline else repository

    def header_size(self, text: str) -> int:
        """How many characters of the text are the preset's header."""
        header = self._header.match(text) if text.startswith(self._preset.header) else None
        return header.end() if header else 0

    def without_opening_space(self, text: str) -> str:
        """Removes the space of a control token that opens the text, since a tokenizer puts one there itself."""
        for token in self.controls:
            if self.as_text(token) != token and text.startswith(self.as_text(token)):
                return text.removeprefix(" ")
        return text

    def control_token_in(self, text: str) -> str | None:
        """Returns a control token whose text `text` contains, or None.

        Nearly every tokenizer has <|endoftext|>, so it always counts.
        """
        for token in (*self.controls, "<|endoftext|>"):
            if strip_space_mark(token) in text:
                return strip_space_mark(token)
        return None

    def example(self, prefix: str, middle: str, suffix: str, order: str, path_line: str = "") -> str:
        """Lays the pieces out, up to the end of the middle."""
        lead = ""
        if self._preset.path == "outside":
            lead = path_line
        else:
            prefix = path_line + prefix
        if prefix and self.is_spaced:
            prefix = " " + prefix
        sentinels = {slot: self.as_text(token) for slot, token in self.sentinels.items()}
        return lead + "".join(arrange(self.layout(order), sentinels, prefix, middle, suffix))

    def in_repository(self, target: str, repository: str | None, context: tuple[File, ...]) -> str:
        """Lays `target` out as the last file of a repository."""
        preset = self._preset
        parts = [self.path_line(file.path) + file.text for file in context]
        if preset.repo and repository:
            parts.insert(0, self.as_text(preset.repo) + self.name_line(repository))
        elif self.leads_with_file:
            parts.insert(0, "")
        return self.as_text(preset.file or "").join([*parts, target])


def arrange(layout: str, sentinels: Mapping[str, T], prefix: T, middle: T, suffix: T) -> tuple[T, ...]:
    """Returns the parts of one example, in the layout's order. A prompt is the same with an empty middle."""
    parts: tuple[T, ...] = _PICK[layout](dict(sentinels, P=prefix, M=middle, S=suffix))
    return parts


def adjoins(layout: str) -> bool:
    """Whether the middle follows the prefix with no sentinel between them."""
    return LAYOUTS[layout][-2] == "P"


@functools.lru_cache(maxsize=8)
def _formatter_of(preset: Preset) -> Formatter:
    return Formatter(preset)


def _distinct(*tokens: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(token for token in tokens if token))


def _check_types(preset: Preset) -> None:
    where = f"preset {preset.name!r}"
    for field in _TOKENS:
        token = getattr(preset, field)
        is_left_out = token is None and field != "end"
        if not is_left_out and not _is_token_text(token):
            raise FimError(f"{field} of {where} is {short_repr(token)}; give the token's text.")
    for field in ("leading_space", "joint", "repo_newline", "literal_marks", "file_opens_first", "file_may_be_text"):
        check_bool(f"{field} of {where}", getattr(preset, field))
    for field in _LISTS:
        items = getattr(preset, field)
        if not isinstance(items, list | tuple) or not all(map(_is_token_text, items)):
            raise FimError(f"{field} of {where} is {short_repr(items)}; give a list of strings.")


def _is_token_text(value: object) -> bool:
    return isinstance(value, str) and value != ""


def _standard_values(preset: Preset) -> dict[str, Any]:
    values: dict[str, Any] = {field: tuple(getattr(preset, field)) for field in _LISTS}
    for field, options in _CHOICES.items():
        name = getattr(preset, field)
        values[field] = choose(f"{field} value", name, options) if name else None
    values["spm_rate"] = check_probability(f"spm_rate of preset {preset.name!r}", preset.spm_rate)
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
