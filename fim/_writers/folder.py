"""The output folder: what lies where in it, whose it is, and whether its run is complete."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from fim._base.errors import FimError, short_repr
from fim._base.files import checksum, write_json
from fim._base.stored import Count, StoredFormat, type_error_in
from fim._core.documents import TRAIN, VALIDATION
from fim._core.input_options import DUPLICATES, InputOptions
from fim._filters import FILTERS
from fim._filters.base import FILTERED
from fim._pairs.columns import UNUSED
from fim._readers.reader import IGNORED, SKIPPED
from fim._readers.trees import STATE_FOLDER
from fim._writers.formats import OUTPUT_FORMATS, OutputFormat
from fim._writers.shapes import Manifest, SelectionReceipt, ShardReceipt, StagedReceipt, other_counts

# --- The record of finished units. A receipt is written last, so it vouches for the unit's files.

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
        if type_error_in(receipt, self.shape):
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


# --- The output folder: what lies where in it, whose it is, and whether its run is complete.


def _to_version_2(manifest: dict[str, Any]) -> dict[str, Any]:
    """The rules for what is read and cut have been corrected, so today's code may not give the same rows."""
    if not isinstance(manifest.get("settings"), dict):
        return manifest  # `_read_manifest` refuses it
    settings = {name: value for name, value in manifest["settings"].items() if name not in ("algorithm", "reading")}
    return manifest | {"settings": settings, "has_earlier_rules": True}


MANIFEST = StoredFormat([_to_version_2])
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
PROBLEMS = "problems.jsonl"
SHARD_FOLDERS = {TRAIN: "data", VALIDATION: "validation"}  # apart, so that no glob for training takes both
START_OVER = "Choose another -o, or delete the folder to start over."


class Outline(NamedTuple):
    """What a run may write. Files of other names in its folder are not its concern."""

    splits: tuple[str, ...]
    files: list[str]  # beside the manifest


def list_names() -> list[str]:
    """The lists of left-out records that there are."""
    return list(dict.fromkeys([SKIPPED, IGNORED, DUPLICATES, UNUSED, *(kind.listing for kind in FILTERS)]))


def outline_of(options: InputOptions, output_format: OutputFormat, has_pairs: bool) -> Outline:
    lists = set(list_names())
    if not (options.filter or options.include or options.exclude):
        lists.remove(FILTERED)
    if not options.is_sifted:
        lists.remove(DUPLICATES)
    if not has_pairs:
        lists.remove(UNUSED)
    files = ["README.md", "manifest.json", *TOKENIZER_FILES, *(f"{name}.jsonl" for name in sorted(lists))]
    if has_pairs:
        files.append(PROBLEMS)
    if output_format.blend:
        files += map(output_format.blend.name_for, options.splits)
    return Outline(options.splits, files)


@dataclass(frozen=True)
class Folder:
    path: Path

    def shards(self, split: str) -> Path:
        return self.path / SHARD_FOLDERS[split]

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
        """For the pass that groups files."""
        return Receipts(self.path, self.state / "staged", self.scratch, StagedReceipt)

    @property
    def sifted(self) -> Receipts:
        """For the pass that hashes documents."""
        return Receipts(self.path, self.state / "sifted", self.scratch, StagedReceipt)

    @property
    def selection(self) -> Receipts:
        """One, for comparing those hashes."""
        return Receipts(self.path, self.sifted.folder / "selection", self.scratch, SelectionReceipt)

    def lock(self) -> FileLock:
        return FileLock(self.state / "lock")

    def refuse_foreign_files(self, outline: Outline) -> None:
        if self.path.is_symlink() and not self.path.exists():
            raise FimError(f"The output {self.path} is a link to nothing. Make the folder that it names, or remove it.")
        if self.path.exists() and not self.path.is_dir():
            raise FimError(f"The output {self.path} is a file. Give -o a folder.")
        taken = [name for name in outline.files if os.path.lexists(self.path / name)]
        for shards in map(self.shards, outline.splits):
            if os.path.lexists(shards) and not _is_empty_folder(shards):
                taken.append(shards.name)
        if taken and not self.record_path.exists():
            raise FimError(
                f"{self.path} already holds {taken[0]}, and no record of a run that wrote it. Nothing was "
                "overwritten. Choose a new or empty folder."
            )

    def release(self, outline: Outline, was_there: bool) -> None:
        """Undo a claim under which nothing was finished, so that a corrected command can have the folder.

        The folder itself stays if it `was_there` before the run.
        """
        for name in outline.files:
            (self.path / name).unlink(missing_ok=True)
        self._remove_shards(outline)
        shutil.rmtree(self.state)
        folders = list(map(self.shards, outline.splits))
        for folder in folders if was_there else [*folders, self.path]:
            if _is_empty_folder(folder) and not folder.is_symlink():
                folder.rmdir()

    def discard_work(self, outline: Outline) -> None:
        """Removes what a run has made so far. Its record, its card and its locks stay."""
        self.manifest_path.unlink(missing_ok=True)
        for work in (self.receipts.folder, self.staged.folder, self.sifted.folder):
            shutil.rmtree(work, ignore_errors=True)
        for name in list_names():
            shutil.rmtree(self.state / name, ignore_errors=True)
        for name in outline.files:
            if name in TOKENIZER_FILES or name.endswith(".jsonl"):
                (self.path / name).unlink(missing_ok=True)
        self._remove_shards(outline)

    def _remove_shards(self, outline: Outline) -> None:
        for split in outline.splits:
            for shard in list(self.shards(split).glob("part-*")):
                shard.unlink()

    def manifest(self) -> dict[str, Any]:
        if self.manifest_path.exists():
            return _read_manifest(self.manifest_path)
        if self.state.is_dir():
            raise FimError(f"The run in {self.path} is unfinished. Run the same command again to resume it.")
        raise FimError(f"{self.path} has no manifest.json. Give a folder that `fim transform` or `fim pairs` wrote.")

    def is_complete(self) -> bool:
        if not self.manifest_path.exists():
            return False
        manifest = self.manifest()
        if not all((self.path / name).exists() for name in manifest.get("lists", [])):
            return False
        problems = [manifest["problems"]] if "problems" in manifest else []
        return are_present(self.path, [*shard_files(manifest["shards"]), *problems])


def split_of(shard: dict[str, Any]) -> str:
    """Of a shard in the manifest."""
    return VALIDATION if shard["file"].startswith(f"{SHARD_FOLDERS[VALIDATION]}/") else TRAIN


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
    cause = type_error_in(manifest, Manifest) or type_error_in(other_counts(manifest["stats"]), dict[str, Count])
    if cause:
        raise _damaged(path, cause)
    if any(example["shard"] >= len(manifest["shards"]) for example in manifest["examples"]):
        raise _damaged(path, "an example lies in a shard that it does not list")
    output_format = manifest["settings"]["to"]
    if output_format not in OUTPUT_FORMATS:
        raise FimError(
            f"{path} has the format {short_repr(output_format)}, which this release lacks. Upgrade fim-toolkit."
        )
    return manifest


def _damaged(path: Path, cause: str) -> FimError:
    return FimError(f"{path} is damaged, or not from `fim transform` ({cause}). {START_OVER}")


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


# --- Which runs are at work in an output folder.
# ---
# --- Each holds a lock file of its part for as long as it lives, so a paused run counts and a killed one does not.
# --- Call everything here under the folder's own lock.


class RunLocks:
    def __init__(self, folder: Folder, part: int, parts: int) -> None:
        self._folder = folder
        self._parts = parts
        self._path = folder.state / "running" / f"{part}-of-{parts}"
        self._lock = FileLock(self._path, timeout=0)

    def enter(self) -> None:
        """Runs may share the folder only as different parts of one division, whose units never meet."""
        for name in self.others():
            if name == self._path.name or not name.endswith(f"-of-{self._parts}"):
                raise FimError(
                    f"Another run is writing {self._folder.path}. Wait for it, or stop it and run this command "
                    "again to resume. To share the work, give each run its own --part I/N, with one N."
                )
        self._path.parent.mkdir(exist_ok=True)
        self._lock.acquire()

    def others(self) -> list[str]:
        """The parts that other runs hold."""
        held = []
        for path in sorted(self._path.parent.glob("*")):
            if path == self._path and self._lock.is_locked:
                continue
            try:
                with FileLock(path, timeout=0):
                    pass
            except Timeout:
                held.append(path.name)
        return held

    def leave(self) -> None:
        self._lock.release()
