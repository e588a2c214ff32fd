"""A whole corpus run: check, plan, claim the folder, run the units that are left, and finish."""

import dataclasses
import hashlib
import json
import shutil
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from fim._base.errors import FimError
from fim._base.files import write_json
from fim._base.receipts import Receipts
from fim._base.runner import Runner
from fim._base.streams import is_url
from fim._corpus import groups
from fim._corpus.columns import survey
from fim._corpus.decontaminate import decontaminator_for
from fim._corpus.folder import Folder, describe_change
from fim._corpus.job import Job
from fim._corpus.left_out import merge_lists
from fim._corpus.manifest import UNFINISHED, build_manifest, card, write_card
from fim._corpus.plan import Unit, plan
from fim._corpus.settings import Settings
from fim._corpus.sources import Finder, describe
from fim._corpus.tokenizer_files import remember, save_tokenizer, saved_checksums
from fim._tokens.encoder import ALGORITHM, Encoder
from fim._tokens.rows import RowFiller

# Called with a stage's name and its number of units; returns what to call after each unit.
Progress: TypeAlias = Callable[[str, int], Callable[[], None]]


@dataclasses.dataclass
class Outcome:
    manifest: dict[str, Any] | None = None  # None while other parts have units left
    units: int = 0
    left: int = 0
    ran: int = 0
    resumed: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)


class Run:
    """Everything that can be refused is refused on construction, before the folder is touched."""

    def __init__(self, inputs: Sequence[str], output: Path, settings: Settings, skip: bool) -> None:
        self._inputs = inputs
        self._settings = settings
        self._folder = Folder(output.absolute())
        self._folder.refuse_foreign_files()
        self._encoder = _load_encoder(settings)
        self._identity = _identity(settings, self._encoder)
        self._finder = Finder(settings, output)
        self._sources = self._finder.find(inputs)
        resumed = self._folder.resume(self._identity, self._sources)
        kept = survey(settings, self._sources)
        self._units = resumed or plan(self._sources, settings.shard_size)
        name = hashlib.sha256(json.dumps(self._identity).encode()).hexdigest()
        self._job = Job(self._folder, settings, name, skip, kept)
        self._outcome = Outcome(notes=self._finder.notes)

    def execute(self, runner: Runner, part: tuple[int, int]) -> Outcome:
        folder = self._folder
        folder.state.mkdir(parents=True, exist_ok=True)
        try:
            with folder.lock():
                units = None if self._claim() else self._prepare(runner)
            if units:
                job = dataclasses.replace(self._job, digits=max(5, len(str(len(units)))))
                mine = {index: unit for index, unit in enumerate(units) if index % part[1] == part[0]}
                self._outcome.ran = self._run(runner, job.transform, folder.receipts, mine)
                with folder.lock():
                    self._finish(runner, job, units)
        except (FimError, OSError):
            if part[1] == 1 and self._is_ours() and not self._has_results():
                folder.release()
            raise
        if folder.manifest_path.exists():
            self._outcome.manifest = folder.manifest()
        return self._outcome

    def _claim(self) -> bool:
        """Take the folder, or join the run that has it. Says whether that run is complete."""
        folder = self._folder
        self._outcome.resumed = bool(folder.resume(self._identity, self._sources))
        if not self._outcome.resumed:
            folder.claim(self._identity, self._sources, self._units)
        if self._encoder:
            save_tokenizer(self._encoder, folder.path, folder.scratch)
            remember(self._encoder, folder.path, self._job.run)
        if folder.is_complete():
            return True
        folder.manifest_path.unlink(missing_ok=True)
        write_card(folder, UNFINISHED)
        return False

    def _prepare(self, runner: Runner) -> list[Unit]:
        if not self._settings.repo_field:
            return self._units
        self._run(runner, self._job.stage, self._folder.staged, dict(enumerate(self._units)))
        return groups.group(self._folder.staged.folder, len(self._units), self._settings.shard_size)

    def _run(
        self,
        runner: Runner,
        function: Callable[[int, Unit], None],
        receipts: Receipts,
        units: dict[int, Unit],
    ) -> int:
        left = {index: unit for index, unit in units.items() if not receipts.read(index)}
        runner.run(function.__name__, function, left)
        return len(left)

    def _finish(self, runner: Runner, job: Job, units: list[Unit]) -> None:
        """Whoever finds every receipt present writes the manifest."""
        folder, outcome = self._folder, self._outcome
        receipts = _read_all(folder.receipts, len(units))
        outcome.units, outcome.left = len(units), len(units) - len(receipts)
        outcome.notes += sorted({receipt["note"] for receipt in receipts if receipt["note"]})
        if outcome.left or folder.manifest_path.exists():
            return
        if folder.engine_differed.exists():
            for index in (index for index, receipt in enumerate(receipts) if receipt["fast"]):
                folder.receipts.discard(index)
            self._run(runner, job.transform, folder.receipts, dict(enumerate(units)))
            receipts = _read_all(folder.receipts, len(units))
        staged = _read_all(folder.staged, len(self._units)) if self._settings.repo_field else []
        counts = sum((Counter(receipt["stats"]) for receipt in [*staged, *receipts]), self._finder.left_out)
        self._check_inputs(counts)
        merge_lists(folder, self._units, staged or receipts)
        manifest = build_manifest(self._settings, self._encoder, counts, receipts)
        manifest["tokenizer_files"] = saved_checksums(folder.path)
        write_card(folder, card(manifest))
        write_json(folder.manifest_path, manifest, folder.scratch)
        for leftover in (folder.scratch, folder.staged.folder):
            shutil.rmtree(leftover, ignore_errors=True)

    def _check_inputs(self, counts: Counter[str]) -> None:
        local = [source for source in self._sources if source.kind != "stream" and not is_url(source.path)]
        if change := describe_change(local, [describe(s.path, s.kind, s.root) for s in local]):
            raise FimError(f"The inputs changed during the run: {change}. Delete {self._folder.path} and run again.")
        if not counts["documents"]:
            reasons = ", ".join(f"{count} {name.replace('_', ' ')}" for name, count in counts.items() if count)
            raise FimError(
                f"{', '.join(self._inputs)} holds no documents ({reasons or 'it is empty'}). Check the path "
                "and --text-field."
            )

    def _is_ours(self) -> bool:
        recorded = self._folder.recorded()
        return bool(recorded and recorded[:2] == (self._identity, self._sources))

    def _has_results(self) -> bool:
        kinds = (self._folder.receipts, self._folder.staged)
        done = (receipt for kind in kinds for receipt in _read_all(kind, len(self._units)))
        return self._outcome.resumed or any(receipt["stats"].get("documents") for receipt in done)


def _read_all(receipts: Receipts, count: int) -> list[dict[str, Any]]:
    return list(filter(None, map(receipts.read, range(count))))


def _load_encoder(settings: Settings) -> Encoder | None:
    if not settings.tokenizer:
        return None
    encoder = Encoder(settings.transform, settings.tokenizer, add_sentinels=settings.add_sentinels)
    if settings.repo_field:
        encoder._require_files()
    if settings.context_length:
        RowFiller(encoder._builder, settings.context_length, settings.level, settings.overflow)  # checks them
    return encoder


def _identity(settings: Settings, encoder: Encoder | None) -> dict[str, Any]:
    return settings.to_json() | {
        "tokenizer_content": encoder._vocabulary.digest()[:16] if encoder else None,
        "special_ids": dict(encoder.special_ids) if encoder else None,
        "problems_content": settings.decontaminate and decontaminator_for(settings.decontaminate)._digest,
        "grammars": settings.transform._grammars(),
        "algorithm": ALGORITHM,
    }
