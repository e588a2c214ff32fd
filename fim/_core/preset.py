"""A model family's FIM format, as data."""

import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import Any

from fim._base.errors import FimError, brief
from fim._base.values import choose, share
from fim._core.layout import LAYOUTS, PSM_LAYOUTS, SENTINELS, SPM_LAYOUTS, arrange
from fim._core.repository import Files, files_from

SPACE_MARK = "▁"  # how SentencePiece vocabularies write a space

_TOKENS = ("prefix", "suffix", "middle", "end", "middle_end", "bos", "pad", "repo", "file")


@dataclass(frozen=True)
class Preset:
    """Sentinels, layouts and token rules. docs/presets.md explains each field.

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

    def __post_init__(self) -> None:
        for field, value in self._checked().items():
            object.__setattr__(self, field, value)
        if not self.psm and not self.spm:
            raise FimError(f"Preset {self.name!r} has no layout; set psm, spm or both.")
        for layout in filter(None, (self.psm, self.spm)):
            for slot, field in SENTINELS.items():
                if slot in LAYOUTS[layout] and not getattr(self, field):
                    raise FimError(f"Preset {self.name!r} needs a {field} sentinel for the {layout} layout.")
        used = [token for token in (*self._sentinels.values(), self.middle_end, self.end, self.file) if token]
        if len(set(used)) < len(used):
            raise FimError(f"Preset {self.name!r} gives one token two roles in {used}; each needs its own.")

    def _checked(self) -> dict[str, Any]:
        where = f"preset {self.name!r}"
        for field in _TOKENS:
            token = getattr(self, field)
            if (token is not None or field == "end") and not (isinstance(token, str) and token):
                raise FimError(f"{field} of {where} is {brief(token)}; give the token's spelling.")
        for field in ("leading_space", "joint", "repo_newline"):
            if not isinstance(getattr(self, field), bool):
                raise FimError(f"{field} of {where} is {brief(getattr(self, field))}; give true or false.")
        values: dict[str, Any] = {}
        for field in ("stop", "unconfirmed"):
            items = getattr(self, field)
            if not isinstance(items, list | tuple) or not all(isinstance(i, str) and i for i in items):
                raise FimError(f"{field} of {where} is {brief(items)}; give a list of strings.")
            values[field] = tuple(items)
        for field, options in (("psm", PSM_LAYOUTS), ("spm", SPM_LAYOUTS), ("path", ("inside", "outside"))):
            name = getattr(self, field)
            values[field] = choose(f"{field} value", name, options) if name else None
        rate = share(f"spm_rate of {where}", self.spm_rate)
        return values | {"spm_rate": 0.0 if not self.spm else 1.0 if not self.psm else rate}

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

        `order` is "psm" or "spm"; without it, PSM where the family has that layout. For a repository-level
        prompt, `path` is this file's path, `repo` the repository's name, and `files` the context files as
        (path, text) pairs or a mapping. What the family does not write is left out.
        """
        for what, value in (("prefix", prefix), ("suffix", suffix)):
            if not isinstance(value, str):
                raise FimError(f"{what} is {brief(value)}; give a string, which may be empty.")
        context = files_from(files)
        target = self._text(prefix, "", suffix, self._order(order), self._path_line(path))
        if not (context or path or repo):
            return target
        self._require_files()
        parts = [*(self._path_line(file.path) + file.text for file in context), target]
        if self._leads_with_file:
            parts.insert(0, as_text(self.repo) + self._name_line(repo) if self.repo and repo else "")
        return as_text(self.file or "").join(parts)

    def to_dict(self) -> dict[str, Any]:
        """The preset's definition, as plain JSON values."""
        from fim._base.stored import identity_of

        released = (
            "name prefix suffix middle end middle_end bos pad stop psm spm spm_rate leading_space joint "
            "repo repo_newline file path unconfirmed"
        )
        return identity_of(self, released.split())

    @property
    def stop_tokens(self) -> tuple[str, ...]:
        """Every token that is never part of a document, and so ends a middle; the likeliest first."""
        return self._controls

    def _order(self, order: str | None) -> str:
        if order is None:
            return "psm" if self.psm else "spm"
        return choose("order", order, ("psm", "spm"))

    def _layout(self, order: str) -> str:
        layout = self.psm if order == "psm" else self.spm
        if layout is None:
            other, rate = ("spm", 1) if order == "psm" else ("psm", 0)
            raise FimError(
                f"Preset {self.name!r} has no {order.upper()} layout. Use order {other!r} "
                f"(an SPM rate of {rate}), or define a preset that has one."
            )
        return layout

    def _text(self, prefix: str, middle: str, suffix: str, order: str, path_line: str = "") -> str:
        lead, prefix = (path_line, prefix) if self.path == "outside" else ("", path_line + prefix)
        # Sentinels such as ▁<PRE> mark a format whose text form shows SentencePiece's implicit space.
        if prefix and self._spaced:
            prefix = " " + prefix
        sentinels = {slot: as_text(token) for slot, token in self._sentinels.items()}
        return lead + "".join(arrange(self._layout(order), sentinels, prefix, middle, suffix))

    def _path_line(self, path: str | None) -> str:
        return f"{path}\n" if path and self.path else ""

    def _name_line(self, repository: str) -> str:
        return repository + "\n" * self.repo_newline

    def _require_files(self) -> None:
        if not self.file:
            raise FimError(
                f"Preset {self.name!r} has no file separator, so it cannot lay out a repository. Use one that "
                "has, such as starcoder2 or qwen, or define a preset with a `file` token."
            )

    @property
    def _leads_with_file(self) -> bool:
        """Whether the file token opens each file, or only stands between files."""
        return bool(self.repo or self.path)

    @property
    def _spaced(self) -> bool:
        return self.leading_space and (self.prefix or "").startswith(SPACE_MARK)

    @property
    def _sentinels(self) -> dict[str, str]:
        """The sentinels that this preset's layouts use, by slot."""
        slots = {slot for layout in (self.psm, self.spm) if layout for slot in LAYOUTS[layout]}
        return {slot: getattr(self, role) for slot, role in SENTINELS.items() if slot in slots}

    @property
    def _required(self) -> tuple[str, ...]:
        """The tokens that a tokenizer must have."""
        tokens = (self.end, *self._sentinels.values(), self.middle_end, self.bos)
        return tuple(dict.fromkeys(filter(None, tokens)))

    @property
    def _controls(self) -> tuple[str, ...]:
        """Every token that is never part of a document, the likeliest ends of a middle first."""
        tokens = (self.middle_end, self.end, self.file, *self.stop, self.repo, self.pad, *self._required)
        return tuple(dict.fromkeys(filter(None, tokens)))

    @property
    def _spellings(self) -> tuple[str, ...]:
        """What to look for in text to find any control token."""
        return tuple(token.removeprefix(SPACE_MARK) for token in self._controls)


def as_text(token: str) -> str:
    """How a token is written in text."""
    return " " + token[1:] if token.startswith(SPACE_MARK) else token


def preset_from(table: dict[str, Any], where: str) -> Preset:
    """A preset from a TOML or JSON table."""
    fields = [field.name for field in dataclasses.fields(Preset)]
    try:
        values = {choose("preset key", key, fields): value for key, value in table.items()}
        return Preset(**{"name": "custom", **values})
    except FimError as error:
        raise FimError(f"{where}: {error}") from None
