"""The settings that decide which documents are read."""

from dataclasses import dataclass

from fim._core.documents import TRAIN, VALIDATION
from fim._core.presets import Formatter

READ_AS = ("data", "source")
HOLDOUT_BY = ("file", "repository")
DUPLICATES = "duplicates"  # the name of that filter, and of its list
SENTINELS = "sentinels"  # the name of that filter
ALL_SPLITS = "all"  # as a value of --split


@dataclass(frozen=True, kw_only=True)
class InputOptions:
    text_field: str | None = None
    language_field: str | None = None
    path_field: str | None = None
    repo_field: str | None = None
    keep_columns: tuple[str, ...] = ()
    decontaminate: str | tuple[str, ...] | None = None  # one set of problems is stored as a string
    read_as: str | None = None
    dataset_config: str | None = None
    split: str | None = None
    revision: str | None = None
    data_dir: str | None = None
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    filter: tuple[str, ...] = ()
    holdout: float = 0.0
    holdout_by: str | None = None  # None is by file

    @property
    def splits(self) -> tuple[str, ...]:
        return (TRAIN, VALIDATION) if self.holdout else (TRAIN,)

    @property
    def is_sifted(self) -> bool:
        """Whether a document's fate depends on others, so that a first pass must see them all."""
        return bool(self.holdout) or DUPLICATES in self.filter

    @property
    def hides_secrets(self) -> bool:
        """If so, no message quotes a record."""
        return "secrets" in self.filter

    @property
    def keeps_headers(self) -> bool:
        """Whether StarCoder's header stays in a document under a preset that has no place for it."""
        return SENTINELS not in self.filter

    @property
    def converts_line_ends(self) -> bool:
        """Whether every line end is read as LF."""
        return False

    @property
    def text_formatter(self) -> Formatter | None:
        """The preset's, where whole documents are written as text."""
        return None

    @property
    def is_grouped(self) -> bool:
        """Whether each repository's files are brought together. Every document then needs a repository and a path."""
        return bool(self.repo_field)

    @property
    def problem_sets(self) -> tuple[str, ...]:
        if isinstance(self.decontaminate, str):
            return (self.decontaminate,)
        return self.decontaminate or ()
