"""The output folder: what lies where in it, whose it is, and whether its run is complete."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from fim._base.errors import FimError, brief
from fim._base.shapes import Count, misfit
from fim._base.stored import StoredFormat
from fim._inputs.filters import FILTERS
from fim._inputs.reader import SKIPPED
from fim._inputs.trees import STATE_FOLDER
from fim._outputs.formats import OUTPUT_FORMATS
from fim._outputs.formats.base import OutputFormat
from fim._outputs.receipts import Receipts, are_present
from fim._outputs.shapes import Manifest, ShardReceipt, StagedReceipt, other_counts

MANIFEST = StoredFormat()
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
START_OVER = "Choose another -o, or delete the folder to start over."


def list_names() -> list[str]:
    """The lists of left-out records that a run may write."""
    return [SKIPPED, *(kind.listing for kind in FILTERS)]


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def data(self) -> Path:
        return self.path / "data"

    @property
    def manifest_path(self) -> Path:
        return self.path / "manifest.json"

    @property
    def state(self) -> Path:
        return self.path / STATE_FOLDER

    @property
    def record_path(self) -> Path:
        return self.state / "run.json"

    @property
    def scratch(self) -> Path:
        return self.state / "tmp"

    @property
    def engine_differed(self) -> Path:
        """Exists once any worker has seen the fast tokenizer differ from the reference."""
        return self.state / "engine-differed"

    @property
    def receipts(self) -> Receipts:
        return Receipts(self.path, self.state / "receipts", self.scratch, ShardReceipt)

    @property
    def staged(self) -> Receipts:
        """For the first pass of a repository-level run."""
        return Receipts(self.path, self.state / "staged", self.scratch, StagedReceipt)

    def lock(self) -> FileLock:
        return FileLock(self.state / "lock")

    def refuse_foreign_files(self, output_format: OutputFormat) -> None:
        if self.path.is_symlink() and not self.path.exists():
            raise FimError(f"The output {self.path} is a link to nothing. Make the folder that it names, or remove it.")
        if self.path.exists() and not self.path.is_dir():
            raise FimError(f"The output {self.path} is a file. Give -o a folder.")
        taken = [name for name in _top_level_files(output_format) if os.path.lexists(self.path / name)]
        if os.path.lexists(self.data) and not _is_empty_folder(self.data):
            taken.append("data")
        if taken and not self.record_path.exists():
            raise FimError(
                f"{self.path} already holds {taken[0]}, and no record of a run that wrote it. Nothing was "
                "overwritten. Choose a new or empty folder."
            )

    def release(self, output_format: OutputFormat, was_there: bool) -> None:
        """Undo a claim under which nothing was finished, so that a corrected command can have the folder.

        The folder itself stays if it `was_there` before the run.
        """
        for name in _top_level_files(output_format):
            (self.path / name).unlink(missing_ok=True)
        for shard in self.data.glob("part-*"):
            shard.unlink()
        shutil.rmtree(self.state)
        for folder in [self.data] if was_there else [self.data, self.path]:
            if _is_empty_folder(folder) and not folder.is_symlink():
                folder.rmdir()

    def manifest(self) -> dict[str, Any]:
        if self.manifest_path.exists():
            return _read_manifest(self.manifest_path)
        if self.state.is_dir():
            raise FimError(f"The run in {self.path} is unfinished. Run the same command again to resume it.")
        raise FimError(f"{self.path} has no manifest.json. Give a folder that `fim transform` wrote.")

    def is_complete(self) -> bool:
        return self.manifest_path.exists() and are_present(self.path, shard_files(self.manifest()["shards"]))


def shard_files(shards: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """The files of a manifest's shards, indexes included."""
    files = []
    for shard in shards:
        files.append(shard)
        if "index" in shard:
            files.append(shard["index"])
    return files


def read_stored(path: Path, stored_format: StoredFormat) -> dict[str, Any]:
    """One of the folder's records, in today's version."""
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    if not isinstance(record, dict) or "format_version" not in record:
        raise _damaged(path, "it has no format version")
    return stored_format.upgrade(record, path)


def _read_manifest(path: Path) -> dict[str, Any]:
    manifest = read_stored(path, MANIFEST)
    cause = misfit(manifest, Manifest) or misfit(other_counts(manifest["stats"]), dict[str, Count])
    if cause:
        raise _damaged(path, cause)
    if any(example["shard"] >= len(manifest["shards"]) for example in manifest["examples"]):
        raise _damaged(path, "an example lies in a shard that it does not list")
    output_format = manifest["settings"]["to"]
    if output_format not in OUTPUT_FORMATS:
        raise FimError(f"{path} has the format {brief(output_format)}, which this release lacks. Upgrade fim-toolkit.")
    return manifest


def _damaged(path: Path, cause: str) -> FimError:
    return FimError(f"{path} is damaged, or not from `fim transform` ({cause}). {START_OVER}")


def _top_level_files(output_format: OutputFormat) -> list[str]:
    names = ["README.md", "manifest.json", *TOKENIZER_FILES, *(f"{name}.jsonl" for name in list_names())]
    if output_format.blend:
        names.append(output_format.blend.name)
    return names


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())
