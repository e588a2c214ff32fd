"""A user's repository and its test command, which runs in the sandbox, each time on a new copy of the files."""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.git import git_entries, run_git
from fim._base.overwriting import is_eval_file
from fim._base.terminal import announce, one_cell
from infilling_eval._judges.judge import DEFAULT_TIMEOUT, JudgeConfig
from infilling_eval._judges.own_tests.environment import (
    CACHE,
    COPY,
    HELPERS,
    Environment,
    find_program,
    is_python_environment,
)
from infilling_eval._judges.verdict import does_not_work, no_score
from infilling_eval._sandbox.client import CommandSandbox, SandboxError
from infilling_eval._sandbox.protocol import Command, Finished

CODE = (
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cs", ".go", ".rs", ".swift", ".java", ".kt", ".scala"),
    *(".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx", ".lua", ".php", ".pl", ".pm", ".py", ".rb"),
)
_GENERATED = (".py", ".so", "Cargo.lock")  # these are copied even where git ignores them, as it does a _version.py
_NOT_SOURCE = ("__pycache__", "node_modules", "build", "dist", "target")
_MOST_FILES = 10_000
_MOST_BYTES = 64 * 2**20

_SHELL_WORD = re.compile(r"&&?|\|\|?|;|<|\d?>\S*")
_ASSIGNMENT = re.compile(r"\w+=")

_PROCESSES = 64
_ENTRIES = 40_000  # for the copy, what is built from it, and the tests' temporary files
_COPY_TIME = 10**9  # of the unchanged files, so that only what depends on a changed one is built again
_DISK = 4 * 2**30


class Repository:
    """A folder's files, and its command. A worker's sandbox starts when first needed."""

    def __init__(self, folder: str, command: Sequence[str], config: JudgeConfig) -> None:
        self.folder = folder
        self.command = tuple(command)
        self.files = _read_tree(folder)
        self.environment = Environment(folder, command[0], self.files)
        self.timeout = config.timeout or DEFAULT_TIMEOUT
        self._executables = [f"{COPY}/{name}" for name in self.files if os.access(Path(folder, name), os.X_OK)]
        self._config = config
        self._sandboxes: dict[int, CommandSandbox] = {}  # by worker
        self._is_closed = False

    def announce(self) -> None:
        announce(one_cell(f"Running `{shlex.join(self.command)}` in the sandbox, on copies of {self.folder}"))

    def tree_hash(self) -> str:
        digest = hashlib.sha256()
        for name, content in self.files.items():
            digest.update(os.fsencode(name) + b"\0" + hashlib.sha256(content).digest())
        return digest.hexdigest()

    def source(self, path: str) -> str:
        """Returns a file's text as tasks have it."""
        return self.files.get(path, b"").decode("utf-8-sig", errors="replace").replace("\r\n", "\n")

    def details(self) -> dict[str, Any]:
        """Returns the confinement in force."""
        try:
            return {"memory": self._config.memory} | self._sandbox_of(0).details()
        except SandboxError as error:
            raise does_not_work(self._config.isolation, error) from None

    def scratch(self, worker: int) -> str:
        """Returns the folder that holds a worker's copy."""
        with _no_verdict_from_a_broken_sandbox():
            return self._sandbox_of(worker).folder

    def run(
        self,
        worker: int,
        seconds: float,
        files: Mapping[str, bytes],
        variables: Mapping[str, str] = {},
    ) -> Finished:
        """Runs the command on a new copy. `files` are added or replaced, by their paths from the scratch folder."""
        scratch = self.scratch(worker)
        sandbox = self._sandboxes[worker]
        copy = os.path.join(scratch, COPY)
        unchanged = {f"{COPY}/{name}": content for name, content in self.files.items()}
        command = Command(
            arguments=[os.path.join(copy, self.command[0]), *self.command[1:]],
            seconds=seconds,
            memory=self._config.memory,
            environment={**self.environment.variables(scratch), **variables},
            processes=_PROCESSES,
            entries=_ENTRIES,
            disk=_DISK,
            folder=copy,
        )
        with _no_verdict_from_a_broken_sandbox():
            sandbox.begin(
                unchanged | HELPERS | dict(files),
                executables=[*self._executables, *HELPERS],
                links=self.environment.links(scratch),
                modified=dict.fromkeys(unchanged.keys() - files.keys(), _COPY_TIME),
            )
            return sandbox.run(command)

    def keep_cache(self, worker: int) -> None:
        """Has each of this worker's later runs start with a copy of the build cache that its last one left."""
        with _no_verdict_from_a_broken_sandbox():
            self._sandboxes[worker].keep(CACHE)

    def close(self) -> None:
        self._is_closed = True
        for sandbox in list(self._sandboxes.values()):
            sandbox.close()

    def _sandbox_of(self, worker: int) -> CommandSandbox:
        if worker not in self._sandboxes:
            # A test runner starts a process for each core that it sees, and each takes memory.
            self._sandboxes[worker] = CommandSandbox(
                self._config.isolation, self.environment.readable, one_core=not is_pytest(self.command)
            )
            if self._is_closed:  # by another thread, which did not see this sandbox
                self._sandboxes[worker].close()
                raise SandboxError("it was closed")
        return self._sandboxes[worker]


def is_pytest(command: Sequence[str]) -> bool:
    return os.path.basename(command[0]) == "pytest" or list(command[1:3]) == ["-m", "pytest"]


def command_words(command: str, folder: str) -> list[str]:
    """Returns a command's words. The first is its program's whole path, or a script's path from the folder."""
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise FimError(f"--test-command {command!r} cannot be split into words: {error}. Check its quotes.") from None
    if not words:
        raise FimError("--test-command is empty. Give the command that runs your tests, such as 'pytest -q'.")
    if _ASSIGNMENT.match(words[0]) or any(map(_SHELL_WORD.fullmatch, words)):
        raise FimError(
            f"--test-command {command!r} needs a shell. Give it as {shlex.join(['sh', '-c', command])!r}, or put it in "
            "a script."
        )
    name = os.path.join(folder, words[0]) if os.sep in words[0] else words[0]
    program = find_program(Path(folder), name)
    if program is None:
        raise FimError(
            f"--test-command names {words[0]}, which is not found or may not be run. Activate its environment, or give "
            "its path."
        )
    program = os.path.abspath(program)
    copied = _file_names(folder)
    not_copied = set(_visible_files(folder)) - copied
    for word in words:
        if os.path.relpath(os.path.join(folder, word), folder) in not_copied:
            raise FimError(f"--test-command names {word}, which git does not track, so no copy has it. `git add` it.")
    if os.path.relpath(program, folder) in copied:  # it has to run from the copy
        program = os.path.join(os.curdir, os.path.relpath(program, folder))
    return [program, *words[1:]]


@contextlib.contextmanager
def _no_verdict_from_a_broken_sandbox() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        raise no_score(error) from None


def _read_tree(folder: str) -> dict[str, bytes]:
    """Returns the files that a sample's copy has, by their paths from the folder."""
    paths = {name: Path(folder, name) for name in sorted(_file_names(folder))}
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


def _file_names(folder: str) -> set[str]:
    """Returns the paths to copy. Samples can read them, so there are no untracked settings or data."""
    visible = set(_visible_files(folder))
    tracked = _listed_by_git(folder, "--recurse-submodules")
    if not tracked:
        return visible
    new = _listed_by_git(folder, "--others", "--exclude-standard")
    return tracked | {name for name in visible if name.endswith(_GENERATED) or (name in new and name.endswith(CODE))}


def _listed_by_git(folder: str, *options: str) -> set[str]:
    if not shutil.which("git"):
        return set()
    return set(git_entries(run_git(folder, "ls-files", "-z", *options).stdout))


def _visible_files(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if _may_hold_source(Path(parent, name))]
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in names if not name.startswith("."))


def _may_hold_source(folder: Path) -> bool:
    return not (folder.name.startswith(".") or folder.name in _NOT_SOURCE or is_python_environment(folder))
