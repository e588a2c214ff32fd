"""The options of `fim tune`."""

from dataclasses import KW_ONLY, dataclass
from typing import Annotated

from fim._base.options import Option
from fim._base.validation import check_int, check_path, check_positive, check_probability
from fim._core.input_options import PathLike, check_name_or_path
from fim._pairs.options import check_count
from fim._pipeline.options import check_output

LEARNING_RATES = {"lora": 2e-4, "full": 2e-5}

_TRAINING = "Training"  # a heading in `--help`


def _check_seed(flag: str, value: object) -> int:
    return check_int(flag, value, least=0) % 2**32  # NumPy takes no larger one


@dataclass(frozen=True)
class TuneConfig:
    pairs: Annotated[
        PathLike, Option(_TRAINING, "PAIRS", "The folder that `fim pairs` wrote.", check_path, affects_output=False)
    ]
    _: KW_ONLY
    model: Annotated[
        PathLike, Option(_TRAINING, "NAME", "The base model: a name on the Hub, or a folder.", check_name_or_path)
    ]
    output: Annotated[
        PathLike,
        Option(
            _TRAINING,
            "DIR",
            "The folder for the tuned model.",
            check_output,
            flags=("--output", "-o"),
            affects_output=False,
        ),
    ]
    method: Annotated[
        str, Option(_TRAINING, None, "Train LoRA adapters, or every weight.", choices=tuple(LEARNING_RATES))
    ] = "lora"
    epochs: Annotated[float, Option(_TRAINING, "N", "Passes over the pairs.", check_positive)] = 1.0
    steps: Annotated[int | None, Option(_TRAINING, "N", "Optimizer steps, in place of --epochs.", check_count)] = None
    learning_rate: Annotated[
        float | None,
        Option(_TRAINING, "R", "The peak rate.", check_positive, derived_default="2e-4 for lora, and 2e-5 for full"),
    ] = None
    batch_size: Annotated[int, Option(_TRAINING, "N", "Pairs in a step, over all GPUs.", check_count)] = 16
    prompt_loss_weight: Annotated[
        float,
        Option(_TRAINING, "W", "The weight of the prompt's loss, where the completion's is 1.", check_probability),
    ] = 0.0
    seed: Annotated[int, Option(_TRAINING, "N", "Seeds the adapters and the order of the pairs.", _check_seed)] = 0
