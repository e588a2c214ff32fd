"""Running git on a user's folder."""

import os
import subprocess

# A hook has these set, and they would name another repository than the folder's.
_OF_A_HOOK = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# A partial clone would fetch each file that it lacks, one request at a time.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


def git_command(folder: str, *arguments: str) -> list[str]:
    """Returns the command line. A repository's config may name a program as its monitor, which is not run."""
    return ["git", "-c", "core.fsmonitor=false", "-C", folder, *arguments]


def git_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in _OF_A_HOOK} | _OFFLINE | {"LC_ALL": "C"}


def run_git(folder: str, *arguments: str, given: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    return subprocess.run(git_command(folder, *arguments), input=given, capture_output=True, env=git_environment())


def git_entries(output: bytes) -> list[str]:
    """Returns the entries that a command printed under -z."""
    return os.fsdecode(output).split("\0")[:-1]


def git_reason(errors: bytes) -> str:
    return " ".join(errors.decode(errors="replace").split())[:400] or "it gives no reason"
