"""What follows from a preset: the tokens that it needs, and how an example or a prompt is written as text."""

import re
from typing import TYPE_CHECKING

from fim._base.errors import FimError
from fim._base.text import as_text, bare
from fim._base.values import choose
from fim._core.layout import LAYOUTS, ORDERS, SENTINELS, arrange
from fim._core.repository import File

if TYPE_CHECKING:
    from fim._core.preset import Preset


class Formatter:
    def __init__(self, preset: "Preset") -> None:
        self._preset = preset
        # The name of each layout that the preset has, by order.
        self.layouts = {order: getattr(preset, order) for order in ORDERS if getattr(preset, order)}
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
        return token if self._preset.literal_marks else as_text(token)

    def order(self, wanted: str | None) -> str:
        """The order that a user named, or else the preset's own."""
        if wanted is not None:
            return choose("order", wanted, ORDERS)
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
        """A tokenizer puts a space before a text, so a token that opens one is written without its own."""
        for token in self.controls:
            if self.as_text(token) != token and text.startswith(self.as_text(token)):
                return text.removeprefix(" ")
        return text

    def spelled_in(self, text: str) -> str | None:
        """A control token that `text` spells. Nearly every tokenizer has <|endoftext|>, so it always counts."""
        for token in (*self.controls, "<|endoftext|>"):
            if bare(token) in text:
                return bare(token)
        return None

    def example(self, prefix: str, middle: str, suffix: str, order: str, path_line: str = "") -> str:
        """The pieces laid out, up to the end of the middle."""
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
        """`target` as the last file of a repository."""
        preset = self._preset
        parts = [self.path_line(file.path) + file.text for file in context]
        if preset.repo and repository:
            parts.insert(0, self.as_text(preset.repo) + self.name_line(repository))
        elif self.leads_with_file:
            parts.insert(0, "")
        return self.as_text(preset.file or "").join([*parts, target])


def _distinct(*tokens: str | None) -> tuple[str, ...]:
    return tuple(dict.fromkeys(token for token in tokens if token))
