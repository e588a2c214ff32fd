"""The record of finished units. A receipt is written last, so it vouches for the unit's files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fim._base.files import checksum, write_json


@dataclass(frozen=True)
class Receipts:
    root: Path  # what the files' names are relative to
    folder: Path
    scratch: Path

    def write(self, index: int, files: list[Path], **details: Any) -> None:
        listed = [
            {
                "file": path.relative_to(self.root).as_posix(),
                "bytes": path.stat().st_size,
                "sha256": checksum(path),
            }
            for path in files
        ]
        write_json(self._path(index), {"files": listed, **details}, self.scratch)

    def read(self, index: int) -> dict[str, Any] | None:
        """The receipt, if there is one and its files are still there at their sizes."""
        try:
            receipt: dict[str, Any] = json.loads(self._path(index).read_bytes())
            intact = all((self.root / f["file"]).stat().st_size == f["bytes"] for f in receipt["files"])
        except (FileNotFoundError, ValueError):
            return None
        return receipt if intact else None

    def discard(self, index: int) -> None:
        self._path(index).unlink(missing_ok=True)

    def _path(self, index: int) -> Path:
        return self.folder / f"{index}.json"
