"""A folder of pairs as `fim tune` uses it: the rows to train on, and the slice that chooses a checkpoint."""

import dataclasses
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError
from fim._core.draws import fingerprint
from fim._packing.examples import ExampleBuilder
from fim._pipeline.config import config_from_json
from fim._pipeline.worker import Worker
from fim._writers.folder import Folder

_SLICE_SHARE = 0.1  # of the pairs that are trained on
_FEWEST_IN_A_SLICE = 100  # where there are ten times as many pairs
_MOST_IN_A_SLICE = 500
_COLUMNS = ["input_ids", "completion_mask"]


class Rows(NamedTuple):
    """Each is a `datasets.Dataset` of token ids and masks."""

    train: Any
    slice: Any


class Pairs:
    def __init__(self, path: Path) -> None:
        self.path = path
        folder = Folder(path.absolute())
        manifest = folder.manifest()
        if not manifest.settings.makes_pairs:
            raise FimError(
                f"{path} holds the rows of `fim {manifest.settings.command}`. Give a folder that `fim pairs` wrote."
            )
        if not folder.is_complete():
            raise FimError(f"{path} lacks some of its files. Run the same `fim pairs` command again.")
        config = config_from_json(manifest.all_settings)
        builder = Worker(folder, config, str(folder.path) + str(manifest.tokenizer_files)).builder()
        if builder is None:
            raise FimError(f"{path} has no token ids. Run `fim pairs` again, with the model as --tokenizer.")
        self.builder: ExampleBuilder = builder
        self.max_tokens = manifest.settings.max_tokens
        self.digest = manifest.shards_digest
        preset = config.transform.preset
        trained = {"psm": manifest.stats.psm, "spm": manifest.stats.spm}
        order = preset.prompt_order
        if trained[order] < sum(trained.values()) / 4:
            order = max(trained, key=trained.__getitem__)
        self.preset = dataclasses.replace(preset, default_order=order)  # as the tuned model is to be prompted

    def rows(self, most_trained: int | None) -> Rows:
        """Sets whole files aside for the slice. `most_trained` is how many pairs a run of few steps will see."""
        import datasets

        dataset = datasets.load_dataset(str(self.path), split="train")
        by_file = defaultdict(list)
        with_a_middle = set()
        for number, row in enumerate(dataset.select_columns(["repo", "path", "middle"])):
            by_file[row["repo"], row["path"] or str(number)].append(number)
            if row["middle"].strip():  # a model that writes nothing would match the others
                with_a_middle.add(number)

        wanted = _slice_size(len(dataset), most_trained or len(dataset))
        set_aside: set[int] = set()
        for file in sorted(by_file, key=lambda file: fingerprint(0, "slice", "/".join(file))):
            if len(set_aside & with_a_middle) >= wanted:
                break
            if len(set_aside) + len(by_file[file]) <= len(dataset) / 2:
                set_aside.update(by_file[file])
        scored = sorted(set_aside & with_a_middle)[:_MOST_IN_A_SLICE]
        if not scored:
            raise FimError(
                f"{self.path} has too few files to set some aside, by which to choose a checkpoint. Make pairs from "
                "more code."
            )
        ids = dataset.select_columns(_COLUMNS)
        return Rows(ids.select([number for number in range(len(ids)) if number not in set_aside]), ids.select(scored))


def _slice_size(pairs: int, trained: int) -> int:
    """Returns how many pairs to score. A run of few steps gets fewer, or scoring would take longer than training."""
    for_this_run = max(round(trained * _SLICE_SHARE), _FEWEST_IN_A_SLICE)
    return min(max(round(pairs * _SLICE_SHARE), 1), for_this_run, _MOST_IN_A_SLICE)
