"""A user's repository as its tests need it: the files to copy, and the environment to read."""

import hashlib
import os
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from fim._base.errors import FimError
from fim._base.git import git_entries, run_git
from fim._base.overwriting import is_eval_file

_MOST_FILES = 10_000
_MOST_BYTES = 64 * 2**20
_CODE = (".py", ".so")  # these are copied even where git does not track them, as it does not a generated _version.py
_NOT_SOURCE = ("__pycache__", "node_modules", "build", "dist")
_SYSTEM_PROGRAMS = ("/usr/bin", "/bin")


def read_tree(folder: str) -> dict[str, bytes]:
    """Returns the files that a sample's copy has, by their paths from the folder.

    Samples can read the copy, so it has no untracked settings or data, which may be secret.
    """
    tracked = []
    if shutil.which("git"):
        tracked = git_entries(run_git(folder, "ls-files", "-z", "--recurse-submodules").stdout)
    others = [name for name in _visible_files(folder) if name.endswith(_CODE) or not tracked]
    paths = {name: Path(folder, name) for name in sorted({*tracked, *others})}
    paths = {
        name: path
        for name, path in paths.items()
        if path.is_file() and path.resolve().is_relative_to(folder) and not is_eval_file(str(path))
    }
    size = sum(path.stat().st_size for path in paths.values())
    if len(paths) > _MOST_FILES or size > _MOST_BYTES:
        raise FimError(
            f"{folder} has {len(paths):,} files of {size / 2**20:,.0f} MiB in all. Each sample gets a copy, so the "
            f"limit is {_MOST_FILES:,} files and {_MOST_BYTES >> 20} MiB. Give the folder of one package and its tests."
        )
    return {name: path.read_bytes() for name, path in paths.items()}


def tree_hash(files: dict[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, content in files.items():
        digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(content).digest())
    return digest.hexdigest()


def pytest_command(command: str, folder: str) -> list[str]:
    """Returns a command's words, with its program's whole path. A relative one is from the folder."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise FimError(f"--test-command {command!r} cannot be split into words: {error}. Check its quotes.") from None
    if not words or (os.path.basename(words[0]) != "pytest" and words[1:3] != ["-m", "pytest"]):
        raise FimError(
            f"--test-command is {command!r}, and only pytest can be run. Give a command that starts with pytest or "
            "python -m pytest, such as '.venv/bin/pytest tests'."
        )
    program = shutil.which(os.path.join(folder, words[0]) if os.sep in words[0] else words[0])
    if program is None:
        raise FimError(
            f"--test-command names {words[0]}, which is not found. Activate its environment, or give its path."
        )
    return [os.path.abspath(program), *words[1:]]


class Environment:
    """The Python environment of a program, found without running it."""

    def __init__(self, program: str) -> None:
        self.search_path = os.pathsep.join([os.path.dirname(program), *_SYSTEM_PROGRAMS])
        own = Path(program).parent.parent
        prefixes = [own, (own / "bin/python").resolve().parent.parent]  # a virtual environment, and its base
        self._site_packages = [folder for prefix in prefixes for folder in prefix.glob("lib/python*/site-packages")]
        parts = [prefix / name for prefix in prefixes for name in ("bin", "lib", "lib64", "pyvenv.cfg")]
        self.readable = [*_SYSTEM_PROGRAMS, *(str(part) for part in parts if part.exists())]

    def packages_hash(self) -> str:
        """Returns a hash of the names in site-packages, which carry the versions."""
        names = sorted({name for folder in self._site_packages for name in os.listdir(folder)} - {"__pycache__"})
        return hashlib.sha256(ascii(names).encode()).hexdigest()[:12]

    def import_roots(self, folder: str) -> list[str]:
        """Returns where the repository's packages are imported from, as paths from its folder.

        The copy's go first on the import path, so that no install, editable or not, answers in their place.
        """
        editable = [
            os.path.relpath(line, folder)
            for site_packages in self._site_packages
            for file in sorted(site_packages.glob("*.pth"))
            for line in file.read_text(errors="replace").splitlines()
            if os.path.isabs(line) and Path(line).resolve().is_relative_to(folder)
        ]
        is_src_layout = Path(folder, "src").is_dir() and not Path(folder, "src/__init__.py").exists()
        return list(dict.fromkeys([*editable, *(["src"] if is_src_layout else []), "."]))


def _visible_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if _may_hold_source(Path(parent, name))]
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in names if not name.startswith("."))


def _may_hold_source(folder: Path) -> bool:
    is_environment = (folder / "pyvenv.cfg").exists() or (folder / "conda-meta").exists()
    return not (folder.name.startswith(".") or folder.name in _NOT_SOURCE or is_environment)
