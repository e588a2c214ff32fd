"""Runs git on a user's folder. Only plumbing commands are run, whose output no configuration changes."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from typing import IO, NamedTuple

from fim._base.errors import FimError, short_repr

# A hook has these set, and they would name another repository than the folder's.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# A partial clone would fetch each file that it lacks, one request at a time.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


_OBJECT_ID = re.compile(r"[0-9a-f]{40,64}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_BLOCK = 2**20


class GitTree(NamedTuple):
    """Object ids, by path from the top of the repository."""

    files: dict[str, str]
    submodules: dict[str, str]


class GitBlob(NamedTuple):
    path: str
    object_id: str
    size: int
    is_link: bool


def run_git(folder: str, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(_command(folder, *arguments), input=stdin, capture_output=True, env=_environment())


def git_entries(output: bytes) -> list[str]:
    """Returns the entries that a command printed under -z."""
    return os.fsdecode(output).split("\0")[:-1]


def git_reason(errors: bytes) -> str:
    return " ".join(errors.decode(errors="replace").split())[:400] or "it gives no reason"


class Git:
    """The history of the repository around a folder. `flag` is the option that needs it, for messages."""

    def __init__(self, folder: str, flag: str = "--since") -> None:
        if not shutil.which("git"):
            raise FimError(f"{flag} needs the git command, which is not on PATH. Install git, or leave out {flag}.")
        self._flag = flag
        self.folder = folder

    def top(self) -> str:
        done = run_git(self.folder, "rev-parse", "--show-toplevel")
        if done.returncode:
            raise FimError(
                f"{self._flag} needs a git repository, and git finds none at {self.folder} "
                f"({git_reason(done.stderr)}). Give a folder of a clone, or leave out {self._flag}."
            )
        return os.fsdecode(done.stdout).removesuffix("\n")

    def prefix(self) -> str:
        """Returns the folder's path from the top, with a final slash unless it is the top."""
        return os.fsdecode(self._output("rev-parse", "--show-prefix")).removesuffix("\n")

    def commit(self, revision: str) -> str | None:
        """Returns the commit that a revision names, or None if this clone has no such commit."""
        if not revision or revision.startswith("-") or "\0" in revision:
            return None
        found = self._object(revision)
        return found and self._object(found + "^{commit}")  # in two steps, as `:/words` takes no suffix

    def ancestor(self, revision: str) -> str:
        """Returns the commit that a revision or a date names. Raises FimError unless HEAD descends from it."""
        commit = self.commit(revision) or self._last_before(revision)
        if commit and run_git(self.folder, "merge-base", "--is-ancestor", commit, "HEAD").returncode == 0:
            return commit
        if commit:
            problem = "is not an ancestor of HEAD, so a line that it lacks may well be older than it"
            remedy = "Give an ancestor, such as the one that `git merge-base REV HEAD` prints."
        else:
            problem = f"names no commit in {self.folder}"
            remedy = "Give a commit, a tag, a branch, or a date after the first commit, as in 2025-06-30."
        if self._is_shallow():
            remedy = f"This clone is shallow, and `git fetch --unshallow` gets the rest of its history. {remedy}"
        raise FimError(f"{self._flag} {short_repr(revision)} {problem}. {remedy}")

    def began_after(self, date: str) -> bool:
        """Returns whether this is a date before the first commit. A shallow clone cannot tell."""
        is_a_date = _moment(date) is not None and not self.commit(date)
        return is_a_date and not self._is_shallow() and not self._last_before(date)

    def tree(self, commit: str) -> GitTree:
        tree = GitTree({}, {})
        for entry in git_entries(self._output("ls-tree", "-r", "-z", "--full-tree", commit)):
            about, _, path = entry.partition("\t")
            _mode, kind, object_id = about.split()
            (tree.files if kind == "blob" else tree.submodules)[path] = object_id
        return tree

    def blobs(self, commit: str) -> Iterator[GitBlob]:
        """Yields the commit's files within the folder, by path from it."""
        for entry in git_entries(self._output("ls-tree", "-r", "-z", "--long", commit)):
            about, _, path = entry.partition("\t")
            mode, kind, object_id, size = about.split()
            if kind == "blob":
                yield GitBlob(path, object_id, int(size) if size.isdigit() else 0, is_link=mode == "120000")

    def own_files(self) -> set[str]:
        """Returns the files that are tracked or not ignored, by path from the folder, less those of inner clones."""
        return set(git_entries(self._output("ls-files", "-z", "--cached", "--others", "--exclude-standard")))

    def filtered(self, paths: Collection[str]) -> set[str]:
        """Returns the paths that a git filter, such as Git LFS or git-crypt, stores as something else than text."""
        stdin = b"".join(os.fsencode(path) + b"\0" for path in paths)
        fields = git_entries(self._output("check-attr", "-z", "--stdin", "filter", stdin=stdin))
        values = zip(fields[::3], fields[2::3], strict=True)
        return {path for path, value in values if value not in ("unspecified", "unset")}

    def contents(self, object_ids: Collection[str], max_bytes: int) -> Iterator[bytes]:
        """Yields the first `max_bytes` bytes of each object, in order."""
        with tempfile.TemporaryFile() as wanted, tempfile.TemporaryFile() as errors:
            wanted.write("".join(f"{object_id}\n" for object_id in object_ids).encode())
            wanted.seek(0)
            command = _command(self.folder, "cat-file", "--batch", "--buffer")
            pipe = subprocess.PIPE
            with subprocess.Popen(command, stdin=wanted, stdout=pipe, stderr=errors, env=_environment()) as process:
                assert process.stdout
                for object_id in object_ids:
                    data = _next_object(process.stdout, max_bytes)
                    if data is None:
                        errors.seek(0)
                        raise FimError(
                            f"git cannot read the object {object_id} in {self.folder} ({git_reason(errors.read())}). A "
                            "partial clone lacks earlier files: check that commit out once, or use a full clone."
                        )
                    yield data

    def _is_shallow(self) -> bool:
        return self._output("rev-parse", "--is-shallow-repository").strip() == b"true"

    def _last_before(self, date: str) -> str | None:
        """Returns the commit that HEAD's branch was at then."""
        moment = _moment(date)
        if moment is None:
            return None
        return self._output("rev-list", "-1", "--first-parent", f"--min-age={moment}", "HEAD").decode().strip() or None

    def _object(self, name: str) -> str | None:
        found = run_git(self.folder, "rev-parse", "--verify", "--quiet", name).stdout.decode(errors="replace").strip()
        return found if _OBJECT_ID.fullmatch(found) else None

    def _output(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = run_git(self.folder, *arguments, stdin=stdin)
        if done.returncode:
            raise FimError(
                f"git {arguments[0]} failed in {self.folder} ({git_reason(done.stderr)}). Use a full clone, or leave "
                f"out {self._flag}."
            )
        return done.stdout


def _moment(date: str) -> int | None:
    """Returns an ISO date in seconds, or None for other text. A day means its start, and a time without a zone UTC."""
    if not _DATE.match(date):
        return None
    try:
        moment = datetime.fromisoformat(date)
    except ValueError:
        return None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp())


def _next_object(stream: IO[bytes], max_bytes: int) -> bytes | None:
    """Reads one object from `git cat-file --batch`. Returns None if git lacks it or has stopped."""
    header = stream.readline().split()
    if header[1:2] != [b"blob"]:
        return None
    size = int(header[2])
    data = stream.read(min(size, max_bytes))
    left = size + 1 - len(data)  # a newline follows it
    while left and (block := stream.read(min(left, _BLOCK))):
        left -= len(block)
    return None if left else data


def _command(folder: str, *arguments: str) -> list[str]:
    """Returns the command line, which turns off any monitor program that the repository's config names."""
    return ["git", "-c", "core.fsmonitor=false", "-C", folder, *arguments]


def _environment() -> dict[str, str]:
    return (
        {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES} | _OFFLINE | {"LC_ALL": "C"}
    )
