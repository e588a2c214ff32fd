"""Verdicts by program. They are written down as they arrive, so that an interrupted run resumes."""

import contextlib
import hashlib
import json
import sys
from pathlib import Path

from fim._base.errors import FimError


class Journal:
    """`context` is everything besides a program that could change a verdict."""

    def __init__(self, path: Path | None, context: object) -> None:
        self._path = path
        self._base = hashlib.sha256(repr(context).encode())
        self.verdicts: dict[bytes, str] = {}
        self._file = None
        if not path:
            return
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._file = path.open("a+b")
        except OSError as error:
            raise FimError(f"Cannot write in {path.parent}: {error.strerror}. Choose another place with -o.") from None
        self._file.seek(0)
        for line in self._file:
            with contextlib.suppress(ValueError, TypeError):  # a line that a kill cut off
                key, verdict = json.loads(line)
                self.verdicts[bytes.fromhex(key)] = sys.intern(verdict)

    def key(self, source: str) -> bytes:
        digest = self._base.copy()
        digest.update(source.encode(errors="surrogatepass"))
        return digest.digest()[:16]

    def add(self, key: bytes, verdict: str) -> None:
        self.verdicts[key] = sys.intern(verdict)
        if self._file:
            self._file.write(b"\n" + json.dumps([key.hex(), verdict]).encode())
            self._file.flush()

    def close(self, *, keep: bool) -> None:
        if self._file and self._path:
            self._file.close()
            if not (keep and self.verdicts):
                self._path.unlink(missing_ok=True)
