"""The record of finished units. A receipt is written last, so it vouches for the unit's files."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fim._base.files import checksum, write_json
from fim._base.shapes import misfit

Receipt = dict[str, Any]


@dataclass(frozen=True)
class Receipts:
    root: Path  # what the files' names are relative to
    folder: Path
    scratch: Path
    shape: type

    def write(self, index: int, files: list[Path], **details: Any) -> None:
        listed = [
            {"file": path.relative_to(self.root).as_posix(), "bytes": path.stat().st_size, "sha256": checksum(path)}
            for path in files
        ]
        write_json(self._path(index), {"files": listed, **details}, self.scratch)

    def read(self, index: int) -> Receipt | None:
        """The receipt, if there is a sound one and its files are still there at their sizes."""
        try:
            receipt: Receipt = json.loads(self._path(index).read_bytes())
        except (FileNotFoundError, ValueError, RecursionError):
            return None
        if misfit(receipt, self.shape):
            return None
        return receipt if are_present(self.root, receipt["files"]) else None

    def read_all(self, count: int) -> list[Receipt]:
        """Those that there are among the first `count`, in order."""
        receipts = (self.read(index) for index in range(count))
        return [receipt for receipt in receipts if receipt]

    def discard(self, index: int) -> None:
        self._path(index).unlink(missing_ok=True)

    def _path(self, index: int) -> Path:
        return self.folder / f"{index}.json"


def are_present(root: Path, files: list[dict[str, Any]]) -> bool:
    """Whether the files that a receipt or a manifest lists are there at their sizes."""
    try:
        return all((root / file["file"]).stat().st_size == file["bytes"] for file in files)
    except FileNotFoundError:
        return False
