"""The options of `fim mix`."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated, NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.options import Option
from fim._base.validation import check_int, check_path, check_positive, check_size
from fim._core.input_options import PathLike
from fim._pairs.options import check_count
from fim._pipeline.config import OUTPUT, RUNNING
from fim._pipeline.options import check_address, check_inputs, check_output
from fim._writers.formats import OUTPUT_FORMATS

_MIX = "The mix"  # a heading in `--help`

_TOKENS = re.compile(r"(?P<number>\d{1,20}(?:\.\d{1,20})?(?:e\+?\d\d?)?) *(?P<unit>[kmbt]?)")
_POWERS = {"": 0, "k": 3, "m": 6, "b": 9, "t": 12}
_MOST_TOKENS = 10**15


class WeightedFolder(NamedTuple):
    path: Path
    weight: float | None


def weighted_folders(inputs: object) -> list[WeightedFolder]:
    """Returns the folders of a mapping to weights, or of names that are each `DIR` or `DIR=WEIGHT`."""
    if isinstance(inputs, Mapping) and inputs:
        return [
            WeightedFolder(check_path("A folder", name), _check_weight(name, each)) for name, each in inputs.items()
        ]
    folders = [_parse_folder(name) for name in check_inputs("inputs", inputs or [])]
    unweighted = [each.path for each in folders if each.weight is None]
    if 0 < len(unweighted) < len(folders):
        raise FimError(f"{unweighted[0]} has no weight, and others have one. Write DIR=WEIGHT for all, or for none.")
    return folders


def _parse_folder(name: str) -> WeightedFolder:
    if "=" not in name or os.path.isdir(name):  # a folder may be called length=2048
        return WeightedFolder(check_path("A folder", name), None)
    path, _, text = name.rpartition("=")
    try:
        weight: object = float(text)
    except ValueError:
        weight = text
    return WeightedFolder(check_path("A folder", path), _check_weight(path, weight))


def _check_weight(folder: object, value: object) -> float:
    return check_positive(f"The weight of {folder}", value, ", such as 0.6, or leave the folder out")


def _check_tokens(flag: str, value: object) -> int:
    match = _TOKENS.fullmatch(str(value).strip().lower().replace("_", ""))
    count = Decimal(match["number"]).scaleb(_POWERS[match["unit"]]) if match else Decimal(0)
    if not 1 <= count <= _MOST_TOKENS or count % 1:
        raise FimError(f"{flag} is {short_repr(value)}; give a count up to 1000T, such as 2000000, 500M or 10B.")
    return int(count)


@dataclass(frozen=True)
class MixConfig:
    inputs: Annotated[
        PathLike | Iterable[PathLike] | Mapping[PathLike, float],
        Option(_MIX, "DIR[=WEIGHT]...", "Folders of packed rows, each as DIR or DIR=WEIGHT, or a mapping to weights."),
    ]
    output: Annotated[PathLike, Option(OUTPUT, "DIR", "The output folder.", check_output, flags=("--output", "-o"))]
    _: KW_ONLY
    tokens: Annotated[
        int | str | None,
        Option(
            _MIX, "N", "The budget, such as 2000000 or 10B.", _check_tokens, derived_default="as many as repeats no row"
        ),
    ] = None
    seed: Annotated[int, Option(_MIX, "N", "The seed for the shuffle.", check_int)] = 0
    to: Annotated[
        str | None,
        Option(
            OUTPUT,
            None,
            "The shards' format.",
            choices=OUTPUT_FORMATS,
            derived_default="that of the folders, or parquet where they differ",
        ),
    ] = None
    shard_size: Annotated[
        int | str | None,
        Option(
            OUTPUT,
            "SIZE",
            "Token ids per shard, at 4 bytes each, as in 64MiB.",
            check_size,
            derived_default="4 to 256 MiB, by the budget",
        ),
    ] = None
    workers: Annotated[int | None, Option(RUNNING, "N", "Processes to use. Default: one per core.", check_count)] = None
    scheduler: Annotated[str | None, Option(RUNNING, "ADDRESS", "Run on this Dask cluster.", check_address)] = None
