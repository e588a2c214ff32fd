"""The settings that decide which documents are read."""

from dataclasses import dataclass

from fim._core.documents import TRAIN, VALIDATION

READ_AS = ("data", "source")
DUPLICATES = "duplicates"  # the name of that filter, and of its list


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
    holdout_by: str | None = None  # None to follow the number of repositories
    # The version of the rules for what is read. It is no option: a run has 2 where the versions differ for its
    # inputs and settings, and a stored run keeps the one that it began with.
    reading: int = 1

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
    def is_grouped(self) -> bool:
        """Whether each repository's files are brought together. Every document then needs a repository and a path."""
        return bool(self.repo_field)

    @property
    def problem_sets(self) -> tuple[str, ...]:
        if isinstance(self.decontaminate, str):
            return (self.decontaminate,)
        return self.decontaminate or ()
