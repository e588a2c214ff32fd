"""The output folder: what lies where in it, which run owns it, and which of that run's units are finished."""

import json
import os
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec
from filelock import FileLock, Timeout

from fim._base.errors import FimError, short_repr
from fim._base.files import checksum, write_json
from fim._base.stored import StoredFormat
from fim._core.input_options import DUPLICATES, InputOptions
from fim._filters import FILTERS
from fim._filters.base import FILTERED
from fim._pairs.columns import UNUSED
from fim._readers.reader import IGNORED, SKIPPED
from fim._readers.trees import STATE_FOLDER
from fim._writers.formats import OUTPUT_FORMATS, OutputFormat
from fim._writers.records import SHARD_FOLDERS, DedupReceipt, Manifest, ReadReceipt, Receipt, ShardReceipt, StoredFile

R = TypeVar("R", bound=Receipt)


def _to_version_2(manifest: dict[str, Any]) -> dict[str, Any]:
    """Marks a manifest whose rules for reading and cutting were corrected since, and may give other rows today."""
    if not isinstance(manifest.get("settings"), dict):
        return manifest  # `_read_manifest` refuses it
    settings = {name: value for name, value in manifest["settings"].items() if name not in ("algorithm", "reading")}
    return manifest | {"settings": settings, "has_earlier_rules": True}


MANIFEST = StoredFormat([_to_version_2])
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json")
PROBLEMS = "problems.jsonl"
START_OVER = "Choose another -o, or delete the folder to start over."


class Outline(NamedTuple):
    """What a run may write. Files of other names in its folder are not its concern."""

    splits: tuple[str, ...]
    files: list[str]  # beside the manifest


def list_names() -> list[str]:
    """Returns the lists of left-out records that there are."""
    return list(dict.fromkeys([SKIPPED, IGNORED, DUPLICATES, UNUSED, *(kind.listing for kind in FILTERS)]))


def outline_of(options: InputOptions, output_format: OutputFormat, has_pairs: bool) -> Outline:
    lists = set(list_names())
    if not (options.filter or options.include or options.exclude):
        lists.remove(FILTERED)
    if not options.needs_dedup:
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
class Receipts(Generic[R]):
    """The receipts of one pass, by the index of the unit."""

    root: Path  # what the files' names are relative to
    folder: Path
    scratch: Path
    record_type: type[R]

    def write(self, index: int, receipt: R) -> None:
        write_json(self._path(index), msgspec.to_builtins(receipt), self.scratch)

    def read(self, index: int) -> R | None:
        """Returns the receipt, if there is a sound one and its files are still there at their sizes."""
        try:
            receipt = msgspec.convert(json.loads(self._path(index).read_bytes()), self.record_type)
        except (FileNotFoundError, ValueError, RecursionError, msgspec.ValidationError):
            return None
        return receipt if _are_present(self.root, receipt.files) else None

    def read_all(self, count: int) -> list[R]:
        """Returns those that there are among the first `count`, in order."""
        receipts = (self.read(index) for index in range(count))
        return [receipt for receipt in receipts if receipt]

    def discard(self, index: int) -> None:
        self._path(index).unlink(missing_ok=True)

    def _path(self, index: int) -> Path:
        return self.folder / f"{index}.json"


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
    def receipts(self) -> Receipts[ShardReceipt]:
        return Receipts(self.path, self.state / "receipts", self.scratch, ShardReceipt)

    @property
    def mixed(self) -> Receipts[Receipt]:
        """For the shards of `fim mix`."""
        return Receipts(self.path, self.receipts.folder, self.scratch, Receipt)

    @property
    def staged(self) -> Receipts[ReadReceipt]:
        """For the pass that groups files."""
        return Receipts(self.path, self.state / "staged", self.scratch, ReadReceipt)

    @property
    def hashed(self) -> Receipts[ReadReceipt]:
        """For the pass that hashes documents."""
        return Receipts(self.path, self.state / "sifted", self.scratch, ReadReceipt)

    @property
    def deduplicated(self) -> Receipts[DedupReceipt]:
        """One, for comparing those hashes."""
        return Receipts(self.path, self.hashed.folder / "selection", self.scratch, DedupReceipt)

    def describe(self, paths: Iterable[Path]) -> list[StoredFile]:
        """Returns the entries by which a receipt or the manifest vouches for these files."""
        return [
            StoredFile(path.relative_to(self.path).as_posix(), path.stat().st_size, checksum(path)) for path in paths
        ]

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
        """Undoes a claim under which nothing was finished, so that a corrected command can have the folder.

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
        for work in (self.receipts.folder, self.staged.folder, self.hashed.folder):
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

    def manifest(self) -> Manifest:
        if self.manifest_path.exists():
            return _read_manifest(self.manifest_path)
        if self.state.is_dir():
            raise FimError(f"The run in {self.path} is unfinished. Run the same command again to resume it.")
        raise FimError(f"{self.path} has no manifest.json. Give a folder that `fim transform` or `fim pairs` wrote.")

    def is_complete(self) -> bool:
        if not self.manifest_path.exists():
            return False
        manifest = self.manifest()
        if not all((self.path / name).exists() for name in manifest.lists or ()):
            return False
        problems = [manifest.problems] if manifest.problems else []
        return _are_present(self.path, [*manifest.shard_files, *problems])


class RunLocks:
    """Tells which runs are at work in an output folder. Use it only under the folder's own lock.

    Each holds a lock file of its part for as long as it lives, so a paused run counts and a killed one does not.
    """

    def __init__(self, folder: Folder, part: int, parts: int) -> None:
        self._folder = folder
        self._parts = parts
        self._path = folder.state / "running" / f"{part}-of-{parts}"
        self._lock = FileLock(self._path, timeout=0)

    def enter(self) -> None:
        """Takes this part's lock. Runs may share the folder only as different parts of one division."""
        for name in self._others():
            if name == self._path.name or not name.endswith(f"-of-{self._parts}"):
                raise FimError(
                    f"Another run is writing {self._folder.path}. Wait for it, or stop it and run this command "
                    "again to resume. To share the work, give each run its own --part I/N, with one N."
                )
        self._path.parent.mkdir(exist_ok=True)
        self._lock.acquire()

    def _others(self) -> list[str]:
        """Returns the parts that other runs hold."""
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


def read_stored(path: Path, stored_format: StoredFormat) -> dict[str, Any]:
    """Returns one of the folder's records, in today's version."""
    try:
        record = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    if not isinstance(record, dict) or "format_version" not in record:
        raise _damaged(path, "it has no format version")
    return stored_format.upgrade(record, path)


def _read_manifest(path: Path) -> Manifest:
    try:
        manifest = msgspec.convert(read_stored(path, MANIFEST), Manifest)
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _damaged(path, str(error)) from None
    if manifest.sources and not (manifest.shards and manifest.settings.context_length):
        raise _damaged(path, "it has a mix with no shards or no row length")
    output_format = manifest.settings.to
    if output_format not in OUTPUT_FORMATS:
        raise FimError(
            f"{path} has the format {short_repr(output_format)}, which this release lacks. Upgrade fim-toolkit."
        )
    return manifest


def _damaged(path: Path, cause: str) -> FimError:
    return FimError(f"{path} is damaged, or not from `fim transform` ({cause}). {START_OVER}")


def _is_empty_folder(path: Path) -> bool:
    return path.is_dir() and not any(path.iterdir())


def _are_present(root: Path, files: Iterable[StoredFile]) -> bool:
    """Returns whether the files are there at their sizes."""
    try:
        return all((root / file.file).stat().st_size == file.bytes for file in files)
    except FileNotFoundError:
        return False
