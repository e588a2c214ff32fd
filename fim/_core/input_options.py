"""The options that decide which documents are read."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fim._base.errors import FimError, short_repr
from fim._base.options import Option
from fim._base.validation import check_probability, normalize_name
from fim._core.documents import TRAIN, VALIDATION
from fim._core.presets import Formatter

PathLike = str | os.PathLike[str]

DUPLICATES = "duplicates"  # the name of that filter, and of its list
SENTINELS = "sentinels"  # the name of that filter
ALL_SPLITS = "all"  # as a value of --split
NONE = "none"  # as a value of an option that adds to its default, clears that default

# Headings in `--help`.
INPUT = "Input"
FILTERING = "Filtering"


def check_name(flag: str, value: object) -> str:
    if not isinstance(value, str) or not value:
        raise FimError(f"{flag} is {short_repr(value)}; give a name.")
    return value


def check_name_or_path(flag: str, value: object) -> str:
    """Returns a name, or a path made absolute so that workers and later commands find it."""
    name = check_name(flag, os.fspath(value) if isinstance(value, os.PathLike) else value)
    if normalize_name(name) in ("bytes", "humaneval", NONE):
        return normalize_name(name)
    return os.path.abspath(name) if os.path.exists(name) else name


def check_problem_sets(flag: str, value: object) -> tuple[str, ...]:
    given = value if isinstance(value, list | tuple) else [value]
    return tuple(check_name_or_path(flag, each) for each in given)


def check_holdout(flag: str, value: object) -> float:
    share = check_probability(flag, value)
    if share == 1:
        raise FimError(f"{flag} is 1, which leaves nothing to train on. Give a share below 1, such as 0.05.")
    return share


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    """What readers and filters go by. A field without an `Option` gets it from the commands that offer it."""

    text_field: Annotated[
        str | None,
        Option(INPUT, "NAME", "The text's field, such as meta.content. Default: text, content or code.", check_name),
    ] = None
    language_field: Annotated[
        str | None, Option(INPUT, "NAME", "The field that names the language. Default: language or lang.", check_name)
    ] = None
    path_field: Annotated[
        str | None,
        Option(
            INPUT, "NAME", "The path's field. Default: path, file_path, max_stars_repo_path and the like.", check_name
        ),
    ] = None
    repo_field: str | None = None
    keep_columns: Sequence[str] = ()
    decontaminate: Annotated[
        PathLike | Sequence[PathLike] | None,
        Option(
            FILTERING,
            "NAME|FILE",
            "Drop documents that hold these problems. They add to humaneval; give none to clear that.",
            check_problem_sets,
            repeatable=True,
        ),
    ] = None
    read_as: Annotated[
        str | None,
        Option(INPUT, None, "How to read a folder with both data files and source code.", choices=("data", "source")),
    ] = None
    dataset_config: Annotated[str | None, Option(INPUT, "NAME", "A dataset's configuration.", check_name)] = None
    split: Annotated[
        str | None,
        Option(INPUT, "NAME", "A dataset's split, or all of a folder's. Default: its only one, or train.", check_name),
    ] = None
    revision: Annotated[str | None, Option(INPUT, "REV", "A Hub dataset's branch, tag or commit.", check_name)] = None
    data_dir: Annotated[str | None, Option(INPUT, "DIR", "Read only this folder of a dataset.", check_name)] = None
    include: Sequence[str] = ()
    exclude: Sequence[str] = ()
    filter: Sequence[str] = ()
    holdout: Annotated[float, Option(FILTERING, "SHARE", "The share for a validation split.", check_holdout)] = 0.0
    holdout_by: Annotated[
        str | None, Option(FILTERING, None, "What is held out whole. Default: file.", choices=("file", "repository"))
    ] = None
    holdout_files: int = 0
    until: str | None = None

    @property
    def splits(self) -> tuple[str, ...]:
        return (TRAIN, VALIDATION) if self.holdout else (TRAIN,)

    @property
    def needs_dedup(self) -> bool:
        """Whether a document's fate depends on others, so that a first pass must see them all."""
        return bool(self.holdout) or DUPLICATES in self.filter

    @property
    def hides_secrets(self) -> bool:
        """Whether no message may quote a record."""
        return "secrets" in self.filter

    @property
    def keeps_headers(self) -> bool:
        """Whether StarCoder's header stays in a document under a preset that has no place for it."""
        return SENTINELS not in self.filter

    @property
    def wants_only_code(self) -> bool:
        """Whether documentation and data files are left out."""
        return False

    @property
    def converts_line_ends(self) -> bool:
        """Whether every line end is read as LF."""
        return False

    @property
    def text_formatter(self) -> Formatter | None:
        """The preset's formatter, where whole documents are written as text."""
        return None

    @property
    def is_grouped(self) -> bool:
        """Whether each repository's files are brought together. Every document then needs a repository and a path."""
        return bool(self.repo_field)

    @property
    def problem_sets(self) -> tuple[str, ...]:
        if isinstance(self.decontaminate, str | os.PathLike):
            return (os.fspath(self.decontaminate),)
        return tuple(os.fspath(each) for each in self.decontaminate or ())
