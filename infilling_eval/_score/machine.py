"""The facts about a machine that a verdict depends on. Cache keys cover them, and a cluster must agree on them."""

import hashlib
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from infilling_eval._sandbox.client import package_paths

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


def _scorer_hash() -> str:
    digest = hashlib.sha256()
    for path in _own_files():
        digest.update(hashlib.sha256(Path(path).read_bytes()).digest())
    if _file_times() != _TIMES_AT_IMPORT:  # this process runs the earlier files, and its sandboxes the later ones
        digest.update(repr(_TIMES_AT_IMPORT).encode())
    return digest.hexdigest()[:16]


def _own_files() -> Iterator[str]:
    for folder, subfolders, names in os.walk(_PACKAGE):
        subfolders[:] = sorted(name for name in subfolders if not _is_stray(name))
        paths = (os.path.join(folder, name) for name in sorted(names) if not _is_stray(name))
        yield from filter(os.path.isfile, paths)


def _is_stray(name: str) -> bool:
    return name == "__pycache__" or name.startswith(".") or name.endswith("~")


def _file_times() -> list[int]:
    return [os.stat(path).st_mtime_ns for path in _own_files()]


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
    """Returns the processor's model. On Linux, `platform.processor` gives no more than the architecture."""
    if not _PROCESSORS.exists():
        return platform.processor()
    lines = _PROCESSORS.read_text().splitlines()
    return " ".join(sorted({line for line in lines if line.startswith(("model", "cpu family", "CPU part"))}))


_TIMES_AT_IMPORT = _file_times()
