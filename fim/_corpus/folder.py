"""The output folder: whose it is, which run it holds, and whether that run is complete."""

import json
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from fim._base.errors import FimError, brief
from fim._base.files import write_json
from fim._base.receipts import Receipts
from fim._base.values import fold
from fim._corpus.plan import Piece, Unit
from fim._corpus.settings import OPTIONS
from fim._corpus.sources import Source
from fim._corpus.trees import STATE_FOLDER

FORMAT_VERSION = 1
LISTS = ("skipped", "contaminated")

_OURS = (
    "README.md",
    "manifest.json",
    "tokenizer.json",
    "tokenizer_config.json",
    *(f"{n}.jsonl" for n in LISTS),
)
_REMEDY = "Choose another -o, or delete the folder to start over."


@dataclass(frozen=True)
class Folder:
    path: Path

    @property
    def state(self) -> Path:
        return self.path / STATE_FOLDER

    @property
    def scratch(self) -> Path:
        return self.state / "tmp"

    @property
    def manifest_path(self) -> Path:
        return self.path / "manifest.json"

    @property
    def engine_differed(self) -> Path:
        """Exists once any worker has seen the fast tokenizer differ from the reference."""
        return self.state / "engine-differed"

    @property
    def receipts(self) -> Receipts:
        return Receipts(self.path, self.state / "receipts", self.scratch)

    @property
    def staged(self) -> Receipts:
        """For the first pass of a repository-level run."""
        return Receipts(self.path, self.state / "staged", self.scratch)

    def lock(self) -> FileLock:
        return FileLock(self.state / "lock")

    def refuse_foreign_files(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise FimError(f"The output {self.path} is a file. Give -o a folder.")
        data = self.path / "data"
        taken = [name for name in _OURS if os.path.lexists(self.path / name)]
        taken += ["data"] * (any(data.iterdir()) if data.is_dir() else os.path.lexists(data))
        if taken and not (self.state / "run.json").exists():
            raise FimError(
                f"{self.path} already holds {taken[0]}, and no record of a run that wrote it. Nothing was "
                "overwritten. Choose a new or empty folder."
            )

    def claim(self, identity: dict[str, Any], sources: Sequence[Source], units: list[Unit]) -> None:
        places = {source: index for index, source in enumerate(sources)}
        pieces = [[(places[source], start, stop) for source, start, stop in unit] for unit in units]
        record = {"format_version": FORMAT_VERSION, "identity": identity, "sources": sources, "units": pieces}
        write_json(self.state / "run.json", record, indent=None)

    def release(self) -> None:
        """Undo a claim under which nothing was finished, so that a corrected command can have the folder."""
        for name in _OURS:
            (self.path / name).unlink(missing_ok=True)
        for shard in self.path.glob("data/part-*"):
            shard.unlink()
        shutil.rmtree(self.state)
        for folder in (self.path / "data", self.path):
            if folder.is_dir() and not any(folder.iterdir()) and folder != Path.cwd():
                folder.rmdir()

    def recorded(self) -> tuple[dict[str, Any], list[Source], list[Unit]] | None:
        """The identity, the inputs and the plan of the run that has this folder."""
        if not (self.state / "run.json").exists():
            return None
        record = _read_versioned(self.state / "run.json", ("identity", "sources", "units"))
        sources = [Source(*source) for source in record["sources"]]
        units = [[Piece(sources[index], start, stop) for index, start, stop in unit] for unit in record["units"]]
        return record["identity"], sources, units

    def resume(self, identity: dict[str, Any], sources: Sequence[Source]) -> list[Unit] | None:
        """The recorded plan, if there is one. Other settings or inputs are refused."""
        if not (recorded := self.recorded()):
            return None
        for name, now in identity.items():
            if (saved := recorded[0].get(name)) != now:
                label = f"--{fold(name)}" if name in OPTIONS else name.replace("_", " ")
                raise FimError(
                    f"{self.path} holds a run with {label} {brief(saved, 200)}, and this one has "
                    f"{brief(now, 200)}. {_REMEDY}"
                )
        if change := describe_change(recorded[1], sources):
            raise FimError(f"The inputs changed since the run in {self.path} began: {change}. {_REMEDY}")
        return recorded[2]

    def manifest(self) -> dict[str, Any]:
        if self.manifest_path.exists():
            return _read_versioned(self.manifest_path, ("settings", "special_ids", "stats", "shards"))
        if self.state.is_dir():
            raise FimError(f"The run in {self.path} is unfinished. Run the same command again to resume it.")
        raise FimError(f"{self.path} has no manifest.json. Give a folder that `fim transform` wrote.")

    def is_complete(self) -> bool:
        return self.manifest_path.exists() and all(
            (path := self.path / file["file"]).exists() and path.stat().st_size == file["bytes"]
            for file in shard_files(self.manifest())
        )


def shard_files(manifest: dict[str, Any]) -> list[dict[str, Any]]:
    return [file for shard in manifest["shards"] for file in (shard, shard.get("index")) if file]


def describe_change(before: Sequence[Source], now: Sequence[Source]) -> str | None:
    old, new = ({source.path: source for source in sources} for sources in (before, now))
    changes = [f"{path} is new" for path in new if path not in old]
    changes += [f"{path} is gone" for path in old if path not in new]
    changes += [f"{path} was modified" for path in old if new.get(path, old[path]) != old[path]]
    if not changes:
        return None if list(old) == list(new) else "they are in another order"
    return ", ".join(changes[:3]) + (f" and {len(changes) - 3} more" if len(changes) > 3 else "")


def _read_versioned(path: Path, keys: Sequence[str]) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        version = record["format_version"]
        if version != FORMAT_VERSION:
            raise FimError(f"{path} has format version {version!r}, which this release cannot read. Upgrade it.")
        return {key: record[key] for key in keys} | record
    except FimError:
        raise
    except (ValueError, KeyError, TypeError) as error:
        raise FimError(f"{path} is damaged, or not from `fim transform` ({error!r}). {_REMEDY}") from None
