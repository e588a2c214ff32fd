"""Dropping documents by `--include` and `--exclude`."""

import functools
import re
from collections.abc import Sequence

from pathspec import GitIgnoreSpec

from fim._base.errors import FimError, brief
from fim._base.records import Record
from fim._core.documents import Document
from fim._inputs.filters.base import Filter
from fim._inputs.filters.named import FILTERED


class Paths(Filter):
    listing = FILTERED
    statistic = "excluded_files"
    description = "files by --include or --exclude"

    def is_on(self) -> bool:
        return bool(self.options.include or self.options.exclude)

    def objection_to_path(self, path: str) -> Record | None:
        if self.options.include and not self._included.match_file(path):
            return {"path": path, "filter": "include", "reason": "no --include matches it"}
        verdict = self._excluded.check_file(path)
        if verdict.include and verdict.index is not None:
            pattern = self.options.exclude[verdict.index]
            return {"path": path, "filter": "exclude", "reason": f"--exclude {pattern} matches it"}
        return None

    def objection(self, document: Document) -> Record | None:
        return None

    @functools.cached_property
    def _included(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.options.include)

    @functools.cached_property
    def _excluded(self) -> GitIgnoreSpec:
        return GitIgnoreSpec.from_lines(self.options.exclude)


def checked_globs(flag: str, value: object) -> tuple[str, ...]:
    """One glob or several. Their order counts, as in .gitignore."""
    globs = [value] if isinstance(value, str) else value
    if not isinstance(globs, Sequence) or not all(isinstance(glob, str) for glob in globs):
        raise FimError(f"{flag} is {brief(value)}; give a glob such as '*.py', or a list of them.")
    for glob in globs:
        if not _is_glob(glob):
            raise FimError(
                f"{flag} {brief(glob)} can match nothing. Write it as a line of .gitignore, from the top of the "
                "repository, such as '*.py', 'tests/' or '/src/**/*.c'."
            )
    return tuple(globs)


def _is_glob(glob: str) -> bool:
    if glob.startswith(("./", "../")):
        return False
    try:
        patterns = GitIgnoreSpec.from_lines([glob]).patterns
    except (ValueError, re.error):
        return False
    return any(pattern.include is not None for pattern in patterns)
