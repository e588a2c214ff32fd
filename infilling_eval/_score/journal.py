"""The journal, which stores each program's verdict as it arrives, so that an interrupted run resumes.

A line of it is the JSON of `[key, cause, detail]`.
"""

import contextlib
import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Self

from fim._base.errors import FimError
from infilling_eval._judges.verdict import Verdict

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
    added_settings: dict[str, Any]


class Journal:
    """Verdicts by key, in a file beside `results` that is removed on success. Without `results`, in memory alone.

    The repr of `conditions` has all besides a program that could change its verdict.
    """

    def __init__(self, results: Path | None, conditions: object) -> None:
        self.verdicts: dict[bytes, Verdict] = {}
        self._distinct: dict[Verdict, Verdict] = {}  # many programs share a verdict, which is held once
        self._conditions_hash = hashlib.sha256(repr(conditions).encode())
        self._file: IO[bytes] | None = None
        if results:
            self._file = _open(journal_path(results))
            self._load(self._file)

    def key(self, fingerprint: str) -> bytes:
        """Returns a job's key. It covers the conditions, so a verdict reached under others is never reused."""
        digest = self._conditions_hash.copy()
        digest.update(fingerprint.encode(errors="surrogatepass"))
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
