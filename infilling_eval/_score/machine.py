"""What a verdict depends on, of the machine that reaches it."""

import hashlib
import os
import platform
from pathlib import Path
from typing import NamedTuple

from infilling_eval._sandbox.client import package_paths

_PACKAGE = Path(__file__).parent.parent
_PROCESSORS = Path("/proc/cpuinfo")


class Machine(NamedTuple):
    system: str
    python: str
    scorer: str  # a hash of this package's files, since they change between releases too
    packages: tuple[str, ...]  # the names in site-packages, which carry the versions; a sample may import any
    processors: tuple[str, ...]  # their speed decides what times out; a cluster may have several kinds


def this_machine() -> Machine:
    library, library_version = platform.libc_ver()
    names = {name for folder in package_paths() if os.path.isdir(folder) for name in os.listdir(folder)}
    return Machine(
        system=f"{platform.system()} {platform.machine()} {library} {library_version}".strip(),
        python=f"{platform.python_implementation()} {platform.python_version()}",
        scorer=_scorer_hash(),
        packages=tuple(sorted(names - {"__pycache__"})),
        processors=(_processor(),),
    )


def _scorer_hash() -> str:
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE.rglob("*")):
        if path.is_file() and "__pycache__" not in path.parts:
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _processor() -> str:
    """On Linux, `platform.processor` gives no more than the architecture."""
    if not _PROCESSORS.exists():
        return platform.processor()
    lines = _PROCESSORS.read_text().splitlines()
    return " ".join(sorted({line for line in lines if line.startswith(("model", "cpu family", "CPU part"))}))
