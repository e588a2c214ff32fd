"""The training itself, by transformers' `Trainer` and peft."""

import contextlib
import math
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import peft
import safetensors
import torch
import transformers

from fim._base.errors import FimError
from fim._base.terminal import announce, start_stage
from fim._tuning.base_model import BaseModel
from fim._tuning.options import LEARNING_RATES, TuneConfig
from fim._tuning.pairs import Rows

_RANK = 16
_ALPHA = 32
_WARM_UP = 0.05  # of the steps
_NEW_TOKEN_SPEED = 10  # the learning rate of new tokens' embeddings, over that of the adapters
_TOKENS_AT_ONCE = 4096  # on a GPU
_CHECKPOINTS = 4  # in a run, unless that would put them further apart than this:
_MOST_STEPS_UNSAVED = 250
_METRIC = "eval_exact_match"

# peft's notes on a resized or a tied embedding, neither of which a user need act on.
_HARMLESS_WARNINGS = r"Setting `save_embedding_layers`|Found unexpected adapter keys: \[[^,]*lm_head\.token_adapter"

Batch = dict[str, torch.Tensor]


class Checkpoint(NamedTuple):
    step: int
    exact_match: float


class Training:
    """A model and its trainer. Under accelerate's launcher each process has one, and calls every method."""

    def __init__(self, config: TuneConfig, base: BaseModel, rows: Rows, max_tokens: int, checkpoints: Path) -> None:
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        self.steps = config.steps or math.ceil(config.epochs * len(rows.train) / config.batch_size)
        self._base = base
        self._checkpoints = checkpoints
        arguments = _arguments(config, self.steps, max_tokens, checkpoints)
        transformers.set_seed(config.seed)
        model = _load(base, config.method, has_gpu=not arguments.use_cpu, has_bfloat16=arguments.bf16)
        self._trainer = _PairTrainer(
            model,
            arguments,
            data_collator=collate,
            train_dataset=rows.train,
            eval_dataset=rows.slice,
            compute_metrics=lambda result: {"exact_match": float(result.predictions.mean())},
            callbacks=[_Progress()],
            optimizers=(_optimizer(model, arguments.learning_rate), None),
        )
        self._trainer.prompt_loss_weight = config.prompt_loss_weight
        self._trainer.model_accepts_loss_kwargs = False  # so that it averages over the batches of a step
        self._trainer.remove_callback(transformers.PrinterCallback)

    def exact_match(self) -> float:
        """Scores the model, as it now is, on the slice."""
        return float(self._trainer.evaluate()[_METRIC])

    def train(self) -> list[Checkpoint]:
        """Trains from the last checkpoint, if there is one, and leaves the model at the best of all."""
        states = _saved_states(self._checkpoints)
        last = max(states, key=lambda folder: states[folder].global_step, default=None)
        with _without_harmless_warnings():
            if last and states[last].global_step == self.steps:  # the trainer would take one more step
                self._trainer.load_best(states[last])
            else:
                self._trainer.train(resume_from_checkpoint=last and str(last))
        self._trainer.accelerator.wait_for_everyone()  # the first process goes on to remove the checkpoints
        scores = {entry["step"]: entry[_METRIC] for entry in self._trainer.state.log_history if _METRIC in entry}
        return [Checkpoint(step, score) for step, score in scores.items() if step]

    def save(self, folder: Path) -> None:
        """Writes the merged model in the base's dtype, with the base's settings, and any adapter."""
        model = self._trainer.model
        if isinstance(model, peft.PeftModel):
            with _without_harmless_warnings():
                model.save_pretrained(folder / "adapter")
            model = model.merge_and_unload()
        model.to(getattr(torch, self._base.dtype)).save_pretrained(folder)
        self._base.write_settings(folder, model.get_input_embeddings().num_embeddings)


def collate(pairs: list[dict[str, list[int]]]) -> Batch:
    """Pads on the left, so that the model need give logits only for the rows' ends, where the completions are."""

    def padded(rows: list[list[int]]) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True, padding_side="left")

    return {
        "input_ids": padded([pair["input_ids"] for pair in pairs]),
        "attention_mask": padded([[1] * len(pair["input_ids"]) for pair in pairs]),
        "completion_mask": padded([pair["completion_mask"] for pair in pairs]),
    }


class Predictions(NamedTuple):
    """For the last positions of each row, what the model expects next and what comes."""

    logits: torch.Tensor
    targets: torch.Tensor
    is_completion: torch.Tensor
    is_prompt: torch.Tensor


def predict(model: Any, batch: Batch, *, with_prompts: bool) -> Predictions:
    ids, attention = batch["input_ids"][:, :-1], batch["attention_mask"][:, :-1]
    kept = ids.shape[1] if with_prompts else int(batch["completion_mask"].sum(dim=1).max())
    positions = (attention.cumsum(dim=1) - 1).clamp(min=0)
    output = model(
        input_ids=ids, attention_mask=attention, position_ids=positions, logits_to_keep=kept, use_cache=False
    )
    is_completion = batch["completion_mask"][:, -kept:].bool()
    is_prompt = attention[:, -kept:].bool() & ~is_completion
    return Predictions(output.logits[:, -kept:], batch["input_ids"][:, -kept:], is_completion, is_prompt)


def pair_loss(model: Any, batch: Batch, prompt_loss_weight: float) -> torch.Tensor:
    """Returns the mean over the pairs, so that each counts alike however a step is divided among batches and GPUs."""
    logits, targets, is_completion, is_prompt = predict(model, batch, with_prompts=prompt_loss_weight > 0)
    losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")

    def mean_of(is_counted: torch.Tensor) -> torch.Tensor:
        return losses.view_as(targets).where(is_counted, 0).sum(dim=1) / is_counted.sum(dim=1).clamp(min=1)

    return (mean_of(is_completion) + prompt_loss_weight * mean_of(is_prompt)).mean()


class _PairTrainer(transformers.Trainer):  # type: ignore[misc]
    prompt_loss_weight = 0.0

    def compute_loss(self, model: Any, inputs: Batch, *_arguments: Any, **_keywords: Any) -> torch.Tensor:
        return pair_loss(model, inputs, self.prompt_loss_weight)

    def load_best(self, state: Any) -> None:
        self.state = state
        self._load_best_model()

    def prediction_step(self, model: Any, inputs: Batch, *_arguments: Any, **_keywords: Any) -> tuple[Any, ...]:
        """Finds whether greedy decoding would write each completion, and stop: each token must be the likeliest."""
        with torch.no_grad(), self.accelerator.autocast():
            logits, targets, is_completion, _is_prompt = predict(
                model, self._prepare_inputs(inputs), with_prompts=False
            )
        is_right = ((logits.argmax(dim=-1) == targets) | ~is_completion).all(dim=1).float()
        return None, is_right, is_right


class _Progress(transformers.TrainerCallback):  # type: ignore[misc]
    """Shows the steps and the scores, and has the last step scored and saved."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._advance = start_stage("steps", state.max_steps - state.global_step)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._advance()
        if state.global_step == state.max_steps:
            control.should_evaluate = control.should_save = True

    def on_evaluate(self, args: Any, state: Any, control: Any, **given: Any) -> None:
        announce(f"Step {state.global_step:,}: {given['metrics'][_METRIC]:.1%} exact match on the slice")


@contextlib.contextmanager
def _without_harmless_warnings() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", _HARMLESS_WARNINGS)
        yield


@contextlib.contextmanager
def explaining_a_full_gpu() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        raise FimError(
            "The GPU ran out of memory. Use --method lora, a smaller model, or pairs with a lower --max-tokens."
        ) from None


def _saved_states(checkpoints: Path) -> dict[Path, Any]:
    """Returns the state of each whole checkpoint. It is written last, so an interrupted one lacks it, or has half."""
    states = {}
    for file in checkpoints.glob("checkpoint-*/trainer_state.json"):
        with contextlib.suppress(ValueError):
            states[file.parent] = transformers.TrainerState.load_from_json(file)
    return states


def _arguments(config: TuneConfig, steps: int, max_tokens: int, checkpoints: Path) -> Any:
    has_gpu = torch.cuda.is_available()
    interval = min(math.ceil(steps / _CHECKPOINTS), _MOST_STEPS_UNSAVED)
    arguments = transformers.TrainingArguments(
        str(checkpoints),
        max_steps=steps,
        learning_rate=config.learning_rate or LEARNING_RATES[config.method],
        lr_scheduler_type="cosine",
        warmup_steps=int(steps * _WARM_UP),
        seed=config.seed,
        data_seed=config.seed,
        use_cpu=not has_gpu,
        bf16=has_gpu and torch.cuda.is_bf16_supported(including_emulation=False),
        ddp_find_unused_parameters=False,
        eval_strategy="steps",
        eval_steps=interval,
        save_steps=interval,
        save_total_limit=2,  # the best and the last
        metric_for_best_model=_METRIC,
        load_best_model_at_end=True,
        remove_unused_columns=False,
        logging_strategy="no",
        disable_tqdm=True,
        report_to="none",
    )
    if arguments.n_gpu > 1:  # the trainer would give each GPU a whole batch
        announce(f"Using one of {arguments.n_gpu} GPUs. For all of them, run `accelerate launch -m fim tune ...`.")
        arguments._n_gpu = 1  # noqa: SLF001
    per_process, remainder = divmod(config.batch_size, arguments.world_size)
    if remainder:
        raise FimError(f"--batch-size is {config.batch_size}. Give a multiple of the {arguments.world_size} processes.")
    most = max(_TOKENS_AT_ONCE // max_tokens, 1) if has_gpu else 1  # on a CPU, padding costs more than batches save
    at_once = max(size for size in range(1, most + 1) if per_process % size == 0)
    arguments.per_device_train_batch_size = arguments.per_device_eval_batch_size = at_once
    arguments.gradient_accumulation_steps = per_process // at_once
    return arguments


def _load(base: BaseModel, method: str, *, has_gpu: bool, has_bfloat16: bool) -> Any:
    # Small updates are lost in 16-bit weights, so only frozen ones are kept in those.
    dtype = getattr(torch, base.dtype) if has_bfloat16 and method == "lora" else torch.float32
    try:
        model, found = transformers.AutoModelForCausalLM.from_pretrained(
            base.name, dtype=dtype, trust_remote_code=False, output_loading_info=True
        )
    except (OSError, ValueError, safetensors.SafetensorError) as error:
        raise FimError(f"transformers cannot load {base.name} ({str(error)[:300]}). Check --model.") from None
    if found["missing_keys"]:
        missing = min(found["missing_keys"])
        raise FimError(f"{base.name} lacks weights such as {missing}, which would be random. Give the whole model.")
    if base.vocab_size > model.get_input_embeddings().num_embeddings:
        model.resize_token_embeddings(base.vocab_size)
    if has_gpu:
        enable = getattr(model, "activation_checkpointing_enable", None) or model.gradient_checkpointing_enable
        enable({"use_reentrant": False})  # transformers 5 has renamed it
    if method == "full":
        return model
    lora = peft.LoraConfig(
        task_type="CAUSAL_LM",
        r=_RANK,
        lora_alpha=_ALPHA,
        target_modules="all-linear",
        trainable_token_indices=_token_rows(model, base.new_token_ids()),
    )
    return peft.get_peft_model(model, lora)


def _token_rows(model: Any, token_ids: list[int]) -> dict[str, list[int]] | None:
    """Returns the rows to train, by the name of each embedding. peft trains a tied one along with the first."""
    first, last = model.get_input_embeddings(), model.get_output_embeddings()
    embeddings = [first] if first.weight is last.weight else [first, last]
    return {name: token_ids for name, module in model.named_modules() if module in embeddings} if token_ids else None


def _optimizer(model: Any, learning_rate: float) -> torch.optim.Optimizer:
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    new_tokens = [parameter for name, parameter in trained.items() if "trainable_tokens" in name]
    others = [parameter for name, parameter in trained.items() if "trainable_tokens" not in name]
    groups: list[dict[str, Any]] = [{"params": others}, {"params": new_tokens, "lr": learning_rate * _NEW_TOKEN_SPEED}]
    return torch.optim.AdamW(groups, lr=learning_rate, weight_decay=0)
