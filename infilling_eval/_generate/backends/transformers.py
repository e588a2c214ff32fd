"""Completions from a transformers model in this process."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from fim._base.errors import FimError, missing_extra
from infilling_eval._generate.backend import Backend, Failure, Transport
from infilling_eval._generate.prompter import Prompter, Reply
from infilling_eval._generate.recipe import Job, Recipe


class _Prompt(NamedTuple):
    job: Job
    ids: list[int]


class LocalModel:
    address = None

    def __init__(self, prompter: Prompter, transport: Transport) -> None:
        assert prompter.encoder
        self._prompter = prompter
        self._recipe = prompter.recipe
        self._encoder = prompter.encoder
        self._pad_id = prompter.encoder.special_ids["end"]
        self._batch_size = transport.concurrency
        self._device = transport.device

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failure]]:
        prompts = [_Prompt(job, self._prompter.ids(job.problem)) for job in jobs]
        if not prompts:
            return
        # The longest first: batches need little padding, and too little memory shows at once.
        prompts.sort(key=lambda prompt: len(prompt.ids), reverse=True)
        model = self._load()
        self._require_room(model, longest=prompts[0])
        stop_ids = self._stop_ids(model)
        model.generation_config = self._generation_config(stop_ids)
        for start in range(0, len(prompts), self._batch_size):
            batch = prompts[start : start + self._batch_size]
            for prompt, new_ids in zip(batch, self._generate(model, batch), strict=True):
                yield prompt.job, self._reply(new_ids, stop_ids)

    def _load(self) -> Any:
        import torch
        import transformers

        device = self._device or ("cuda" if torch.cuda.is_available() else "cpu")
        dtype = torch.float32 if device == "cpu" else "auto"
        model = _from_pretrained(transformers.AutoModelForCausalLM, self._recipe.model, dtype=dtype)
        try:
            model.to(device).eval()
        except (RuntimeError, AssertionError) as error:
            raise FimError(f"The model cannot go on device {device!r} ({str(error)[:200]}). Check --device.") from None
        return model

    def _require_room(self, model: Any, longest: _Prompt) -> None:
        context_length = getattr(model.config, "max_position_embeddings", None) or sys.maxsize
        free_tokens = context_length - len(longest.ids)
        if self._recipe.max_tokens > free_tokens:
            raise FimError(
                f"The prompt of {longest.job.problem.task_id} has {len(longest.ids)} tokens, and the model holds "
                f"{context_length}. Give --max-tokens {max(free_tokens, 1)} or less."
            )

    def _stop_ids(self, model: Any) -> list[int]:
        """The preset's, and the checkpoint's own."""
        stop_ids = set(self._encoder.stop_ids)
        own = model.generation_config.eos_token_id
        if isinstance(own, list):
            stop_ids.update(own)
        elif own is not None:
            stop_ids.add(own)
        return sorted(stop_ids)

    def _generation_config(self, stop_ids: list[int]) -> Any:
        """A fresh one, so that none of the checkpoint's own sampling defaults apply."""
        import transformers

        recipe = self._recipe
        sampling: dict[str, Any] = {"do_sample": False}
        if recipe.temperature > 0:
            sampling = {"do_sample": True, "temperature": recipe.temperature, "top_p": recipe.top_p, "top_k": 0}
        return transformers.GenerationConfig(
            max_new_tokens=recipe.max_tokens, eos_token_id=stop_ids, pad_token_id=self._pad_id, **sampling
        )

    def _generate(self, model: Any, batch: list[_Prompt]) -> list[list[int]]:
        """The new ids after each prompt. Prompts are padded on the left."""
        import torch

        width = max(len(prompt.ids) for prompt in batch)
        rows = []
        masks = []
        for prompt in batch:
            padding = width - len(prompt.ids)
            rows.append([self._pad_id] * padding + prompt.ids)
            masks.append([0] * padding + [1] * len(prompt.ids))
        torch.manual_seed(self._recipe.seed_for(batch[0].job))
        outputs = model.generate(
            input_ids=torch.tensor(rows, device=model.device), attention_mask=torch.tensor(masks, device=model.device)
        )
        new_ids: list[list[int]] = outputs[:, width:].tolist()
        return new_ids

    def _reply(self, ids: list[int], stop_ids: list[int]) -> Reply:
        """Decoded from the tokens' own bytes, so that no space is added or cleaned away."""
        vocab_size = self._encoder.vocab_size  # a model's embedding can have more rows than there are tokens
        for position, token_id in enumerate(ids):
            if token_id in stop_ids or token_id >= vocab_size:
                return Reply(self._encoder.decode(ids[:position]), "stop")
        return Reply(self._encoder.decode(ids), "length")


def _tokenizer(recipe: Recipe) -> Any:
    try:
        import transformers
    except ImportError:
        raise missing_extra("The transformers backend", "transformers") from None
    if not sys.stderr.isatty():
        transformers.logging.disable_progress_bar()
    return _from_pretrained(transformers.AutoTokenizer, recipe.tokenizer or recipe.model)


def _from_pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    try:
        return auto_class.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise FimError(
            f"transformers cannot load {name} ({str(error)[:300]}). Check the name and the network."
        ) from None


BACKEND = Backend(LocalModel, flags=("--tokenizer", "--device"), tokenizer=_tokenizer)
