"""Walks folders: which files belong to a source tree or a data folder, and to which repository each belongs."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pathspec import GitIgnoreSpec

from fim._base.errors import FimError
from fim._base.git import git_entries, git_reason, run_git
from fim._base.overwriting import is_eval_file
from fim._base.text import marked_encoding
from fim._filters.paths import vendored_folder
from fim._readers.sources import LeftOutPath
from fim._syntax.languages import language_of_path

STATE_FOLDER = ".fim"  # marks an output folder
PROJECT_FILES = {
    *("package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "build.gradle"),
    *("CMakeLists.txt", "composer.json", "Gemfile", "package-lock.json"),
}


class TreeFile(NamedTuple):
    path: str
    repository: str  # its folder


class _IgnoreFile(NamedTuple):
    folder: str  # that its patterns are relative to, with a final slash
    patterns: GitIgnoreSpec


class _IgnoreRules(NamedTuple):
    """What is ignored within a folder. In a work tree git decides, and elsewhere the .gitignore files."""

    counted: set[str] | None = None  # the paths that git counts
    ignore_files: tuple[_IgnoreFile, ...] = ()

    def ignores(self, path: str) -> bool:
        if self.counted is not None:
            return path not in self.counted
        if self.ignore_files and os.path.isdir(path):
            path += "/"
        for file in reversed(self.ignore_files):  # the deepest with a matching pattern decides
            verdict = file.patterns.check_file(path[len(file.folder) :]).include
            if verdict is not None:
                return verdict
        return False


class Walk:
    """Yields a folder's files in name order, and notes the rest in `left_out`. It never enters the output folder."""

    def __init__(self, output: str | None = None) -> None:
        self._output = _identity(output) if output and os.path.isdir(output) else None
        self._counted_by_git = functools.cache(_counted_by_git)
        self._ignore_files = functools.cache(_ignore_files)
        self.left_out: list[LeftOutPath] = []

    def data_files(self, root: str) -> Iterator[str]:
        """Yields the files that are not hidden. Links are followed."""
        folders = [(_identity(root), _entries(root))]
        while folders:
            entry = next(folders[-1][1], None)
            if entry is None:
                folders.pop()
            elif entry.name.startswith("."):
                self.left_out.append(LeftOutPath(entry.path, "hidden"))
            elif not entry.is_dir():
                if entry.is_file() or entry.is_symlink():  # a broken link is reported later
                    yield entry.path
            elif self._is_output(entry.path):
                continue
            elif _is_another_output(entry.path):
                self.left_out.append(LeftOutPath(entry.path, "output_folders"))
            elif not (entry.is_symlink() and _identity(entry.path) in dict(folders)):  # that would be a loop
                folders.append((_identity(entry.path), _entries(entry.path)))

    def source_files(self, root: str) -> Iterator[TreeFile]:
        """Yields the files of a source tree. Unless the tree is a project, each clone in it is a repository."""
        folders = [(root, self._rules_at(root), _entries(root))]
        while folders:
            repository, rules, entries = folders[-1]
            entry = next(entries, None)
            if entry is None:
                folders.pop()
                continue
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder and (self._is_output(entry.path) or _is_empty(entry.path)):
                continue
            reason = _reason_to_leave_out(entry.path, rules)
            if reason:
                self.left_out.append(LeftOutPath(entry.path, reason))
            elif is_folder:
                repository = _repository_within(repository, entry.path)
                folders.append((repository, self._rules_within(entry.path, rules), _entries(entry.path)))
            elif entry.is_file():
                yield TreeFile(entry.path, repository)

    def find(self, root: str, path: str) -> TreeFile | LeftOutPath:
        """Returns what `source_files(root)` would make of one path below `root`."""
        repository = current = root
        rules = self._rules_at(root)
        for name in Path(path).relative_to(root).parts:
            current = os.path.join(current, name)
            reason = _reason_to_leave_out(current, rules)
            if reason:
                return LeftOutPath(path, reason)
            if current != path:
                repository = _repository_within(repository, current)
                rules = self._rules_within(current, rules)
        return TreeFile(path, repository)

    def enclosing_repository(self, folder: str) -> str | None:
        """Returns the work tree that a folder is part of. One that ignores the folder merely surrounds it."""
        top = work_tree(folder)
        if top is None or self._counted_by_git(folder) is None:
            return None
        return top if self._counted_by_git(folder) or not _is_ignored_whole(folder) else None

    def _rules_at(self, root: str) -> _IgnoreRules:
        if self.enclosing_repository(os.path.realpath(root)):
            return _IgnoreRules(self._counted_by_git(root))
        return self._rules_within(root, _IgnoreRules())

    def _rules_within(self, folder: str, above: _IgnoreRules) -> _IgnoreRules:
        if is_clone(folder) and self._counted_by_git(folder) is not None:
            return _IgnoreRules(self._counted_by_git(folder))
        if above.counted is not None:
            return above
        return _IgnoreRules(ignore_files=above.ignore_files + self._ignore_files(folder))

    def _is_output(self, folder: str) -> bool:
        return self._output is not None and _identity(folder) == self._output


def is_clone(folder: str) -> bool:
    return os.path.exists(os.path.join(folder, ".git"))


def is_project(folder: str) -> bool:
    """Returns whether a folder is a git clone, or has a file such as pyproject.toml."""
    return is_clone(folder) or any(os.path.isfile(os.path.join(folder, name)) for name in PROJECT_FILES)


def work_tree(folder: str) -> str | None:
    """Returns the nearest clone at or above a folder."""
    return next(filter(is_clone, map(str, [folder, *Path(folder).parents])), None)


def _repository_within(repository: str, folder: str) -> str:
    """Returns the repository that a subfolder's files belong to.

    A vendored clone stays in the outer repository, where its path shows the filter what it is.
    """
    if is_clone(folder) and not is_project(repository) and not vendored_folder(folder[len(repository) :] + "/"):
        return folder
    return repository


def _reason_to_leave_out(path: str, rules: _IgnoreRules) -> str | None:
    if os.path.basename(path).startswith("."):
        return "hidden"
    if rules.ignores(path):
        return "ignored"
    if os.path.islink(path):
        return "links"
    if os.path.isdir(path):
        return "output_folders" if _is_another_output(path) else None
    return "eval_files" if not language_of_path(path) and is_eval_file(path) else None


def _counted_by_git(folder: str) -> set[str] | None:
    """Returns the paths below a folder that are tracked or not ignored, and their folders. None outside a work tree."""
    if not shutil.which("git"):
        raise FimError(f"{folder} lies in a git repository, and only git knows which files that ignores. Install git.")
    done = run_git(folder, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    if done.returncode and b"not a git repository" in done.stderr:
        return None
    if done.returncode:
        raise FimError(
            f"git cannot say which files of {folder} are ignored, so none is read: {git_reason(done.stderr)}"
        )
    counted: set[str] = set()
    for name in git_entries(done.stdout):
        path = os.path.normpath(os.path.join(folder, name))
        while path != folder and path not in counted:
            counted.add(path)
            path = os.path.dirname(path)
    return counted


def _is_ignored_whole(folder: str) -> bool:
    """Returns whether git would ignore a file of any name in the folder."""
    return run_git(folder, "check-ignore", "--quiet", "any-name").returncode == 0


def _ignore_files(folder: str) -> tuple[_IgnoreFile, ...]:
    path = Path(folder, ".gitignore")
    if not path.is_file():
        return ()
    data = path.read_bytes()
    patterns: list[Any] = []
    for line in data.decode(marked_encoding(data) or "utf-8", "replace").splitlines():
        with contextlib.suppress(ValueError, re.error):  # git passes over a malformed pattern too
            patterns += GitIgnoreSpec.from_lines([line]).patterns
    return (_IgnoreFile(os.path.join(folder, ""), GitIgnoreSpec(patterns)),)


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        return iter(sorted(os.scandir(folder), key=lambda entry: entry.name))
    except OSError as error:
        raise FimError(f"Cannot list {folder}: {error.strerror}. Check its permissions.") from None


def _is_empty(folder: str) -> bool:
    """Returns whether a folder is empty. git counts no such folder, which is no reason to call it ignored."""
    return os.access(folder, os.R_OK) and not os.listdir(folder)


def _is_another_output(folder: str) -> bool:
    return os.path.isdir(os.path.join(folder, STATE_FOLDER))


def _identity(folder: str) -> tuple[int, int]:
    status = os.stat(folder)
    return status.st_dev, status.st_ino
