"""Verdicts by program. They are written down as they arrive, so that an interrupted run resumes."""

import contextlib
import hashlib
import json
import os
import platform
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

from fim._base.errors import FimError
from infilling_eval._judges.verdict import Verdict
from infilling_eval._sandbox.client import package_paths

# --- Verdicts by program. They are written down as they arrive, so that an interrupted run resumes.
# ---
# --- A line of the journal is `[key, cause, detail]`.

_KEY_BYTES = 16


@dataclass(frozen=True)
class Conditions:
    """Everything besides a program that could change its verdict."""

    time_limit: float | str  # seconds; for `auto`, which follows the references, the benchmark's hash
    isolation: str
    confinement: dict[str, Any]
    python: str
    fim_version: str
    reject_always_equal: bool
    tests: str  # "base", or what identifies the added tests and their rules


class Journal:
    """Kept beside `results`, or without them in memory alone. It is removed once the run has succeeded."""

    def __init__(self, results: Path | None, conditions: Conditions) -> None:
        self.verdicts: dict[bytes, Verdict] = {}
        self._distinct: dict[Verdict, Verdict] = {}  # many programs share a verdict, which is held once
        self._conditions_hash = hashlib.sha256(repr(conditions).encode())
        self._file: IO[bytes] | None = None
        if results:
            self._file = _open(journal_path(results))
            self._load(self._file)

    def key(self, program: str) -> bytes:
        """A verdict that was reached under other conditions has another key, and so is never reused."""
        digest = self._conditions_hash.copy()
        digest.update(program.encode(errors="surrogatepass"))
        return digest.digest()[:_KEY_BYTES]

    def add(self, key: bytes, verdict: Verdict) -> None:
        self._remember(key, verdict)
        if self._file:
            # The newline comes first, so that a line that a kill cut off spoils no other.
            self._file.write(b"\n" + json.dumps([key.hex(), verdict.cause, verdict.detail]).encode())
            self._file.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if not self._file:
            return
        self._file.close()
        if error_type is None or not self.verdicts:
            Path(self._file.name).unlink(missing_ok=True)

    def _load(self, file: IO[bytes]) -> None:
        file.seek(0)
        for line in file:
            with contextlib.suppress(ValueError, TypeError):  # a line that a kill cut off
                key, cause, detail = json.loads(line)
                self._remember(bytes.fromhex(key), Verdict(cause, detail))

    def _remember(self, key: bytes, verdict: Verdict) -> None:
        self.verdicts[key] = self._distinct.setdefault(verdict, verdict)


def journal_path(results: Path) -> Path:
    return results.with_name(f".{results.name}.journal")


def _open(path: Path) -> IO[bytes]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        return path.open("a+b")
    except OSError as error:
        raise FimError(f"Cannot write in {path.parent}: {error.strerror}. Choose another place with -o.") from None


# --- What a verdict depends on, of the machine that reaches it.

_PACKAGE = Path(__file__).parent.parent
_PROCESSORS = Path("/proc/cpuinfo")
# A sandbox sets these for its samples, but cannot pass the hard limit. None asks for more than this.
_AMPLE = {"RLIMIT_STACK": 2**23, "RLIMIT_NOFILE": 2**10, "RLIMIT_FSIZE": 2**32}
_INHERITED = ("RLIMIT_AS", "RLIMIT_DATA", "RLIMIT_CPU")


class Machine(NamedTuple):
    system: str
    python: str
    scorer: str  # a hash of this package's files, since they change between releases too
    packages: tuple[str, ...]  # the names in site-packages, which carry the versions; a sample may import any
    limits: tuple[str, ...]  # those of `ulimit` that could bind a sample
    processors: tuple[str, ...]  # their speed decides what times out; a cluster may have several kinds


def this_machine() -> Machine:
    library, library_version = platform.libc_ver()
    names = {name for folder in package_paths() if os.path.isdir(folder) for name in os.listdir(folder)}
    return Machine(
        system=f"{platform.system()} {platform.machine()} {library} {library_version}".strip(),
        python=f"{platform.python_implementation()} {platform.python_version()}",
        scorer=_scorer_hash(),
        packages=tuple(sorted(names - {"__pycache__"})),
        limits=_binding_limits(),
        processors=(_processor(),),
    )


def _own_files() -> Iterator[str]:
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = sorted(name for name in subfolders if not _is_stray(name))
        paths = (os.path.join(folder, name) for name in sorted(names) if not _is_stray(name))
        yield from filter(os.path.isfile, paths)


def _is_stray(name: str) -> bool:
    return name == "__pycache__" or name.startswith(".") or name.endswith("~")


def _file_times() -> list[int]:
    return [os.stat(path).st_mtime_ns for path in _own_files()]


_TIMES_AT_IMPORT = _file_times()


def _scorer_hash() -> str:
    digest = hashlib.sha256()
    for path in _own_files():
        digest.update(hashlib.sha256(Path(path).read_bytes()).digest())
    if _file_times() != _TIMES_AT_IMPORT:  # this process runs the earlier files, and its sandboxes the later ones
        digest.update(repr(_TIMES_AT_IMPORT).encode())
    return digest.hexdigest()[:16]


def _binding_limits() -> tuple[str, ...]:
    try:
        import resource
    except ImportError:
        return ()
    found = []
    for name, ample in _AMPLE.items():
        _soft, hard = resource.getrlimit(getattr(resource, name))
        if hard != resource.RLIM_INFINITY and hard < ample:
            found.append(f"{name}={hard}")
    for name in _INHERITED:
        soft, _hard = resource.getrlimit(getattr(resource, name))
        if soft != resource.RLIM_INFINITY:
            found.append(f"{name}={soft}")
    return tuple(found)


def _processor() -> str:
    """On Linux, `platform.processor` gives no more than the architecture."""
    if not _PROCESSORS.exists():
        return platform.processor()
    lines = _PROCESSORS.read_text().splitlines()
    return " ".join(sorted({line for line in lines if line.startswith(("model", "cpu family", "CPU part"))}))
