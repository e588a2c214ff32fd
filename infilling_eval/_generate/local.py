"""Completions from a transformers model in this process."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any

from fim._base.errors import FimError, missing_extra
from fim._tokens.ids import ids_of
from infilling_eval._generate.recipe import Failed, Job, Recipe, Reply


class LocalModel:
    address = None

    def __init__(self, recipe: Recipe, batch_size: int, device: str | None) -> None:
        try:
            import transformers
        except ImportError:
            raise missing_extra("The transformers backend", "transformers") from None
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        self._recipe = recipe
        self._batch_size = batch_size
        self._device = device
        self._stops: list[int] = []
        self._encoder = recipe.encoder(_loaded(transformers.AutoTokenizer, recipe.tokenizer or recipe.model))

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failed]]:
        builder, recipe = self._encoder._builder, self._recipe
        prompts = [(job, builder.prompt(job.problem.prompt, job.problem.suffix, recipe.order)) for job in jobs]
        if not prompts:
            return
        prompts.sort(key=lambda pair: -len(pair[1]))  # little padding, and too little memory shows at once
        model = self._load()
        room = getattr(model.config, "max_position_embeddings", None) or sys.maxsize
        if len(prompts[0][1]) + recipe.max_tokens > room:
            raise FimError(
                f"The prompt of {prompts[0][0].problem.task_id} has {len(prompts[0][1])} tokens, and the model holds "
                f"{room}. Give --max-tokens {max(room - len(prompts[0][1]), 1)} or less."
            )
        for start in range(0, len(prompts), self._batch_size):
            batch = prompts[start : start + self._batch_size]
            outputs = self._generate(model, [ids.tolist() for _, ids in batch], recipe.seed_for(batch[0][0]))
            yield from ((job, self._reply(ids)) for (job, _), ids in zip(batch, outputs, strict=True))

    def _load(self) -> Any:
        import torch
        import transformers

        recipe = self._recipe
        device = self._device or ("cuda" if torch.cuda.is_available() else "cpu")
        dtype = torch.float32 if device == "cpu" else "auto"
        model = _loaded(transformers.AutoModelForCausalLM, recipe.model, dtype=dtype)
        try:
            model.to(device).eval()
        except (RuntimeError, AssertionError) as error:
            raise FimError(f"The model cannot go on device {device!r} ({str(error)[:200]}). Check --device.") from None
        # A fresh configuration, so that none of the checkpoint's own sampling defaults apply.
        own = model.generation_config.eos_token_id
        self._stops = sorted({*self._encoder.stop_ids, *(own if isinstance(own, list) else [own])} - {None})
        sampling = {"temperature": recipe.temperature, "top_p": recipe.top_p, "top_k": 0} if recipe.temperature else {}
        model.generation_config = transformers.GenerationConfig(
            max_new_tokens=recipe.max_tokens,
            do_sample=bool(sampling),
            eos_token_id=self._stops,
            pad_token_id=self._encoder.special_ids["end"],
            **sampling,
        )
        return model

    def _generate(self, model: Any, prompts: list[list[int]], seed: int) -> list[list[int]]:
        import torch

        width, pad = len(prompts[0]), self._encoder.special_ids["end"]
        ids = torch.tensor([[pad] * (width - len(prompt)) + prompt for prompt in prompts], device=model.device)
        mask = torch.tensor(
            [[0] * (width - len(prompt)) + [1] * len(prompt) for prompt in prompts], device=model.device
        )
        torch.manual_seed(seed)
        outputs: list[list[int]] = model.generate(input_ids=ids, attention_mask=mask)[:, width:].tolist()
        return outputs

    def _reply(self, ids: list[int]) -> Reply:
        """Decoded from the tokens' own bytes, so that no space is added or cleaned away."""
        size = self._encoder.vocab_size
        end = next((at for at, number in enumerate(ids) if number in self._stops or number >= size), None)
        text = self._encoder._builder.tokenizer.decode(ids_of(ids[:end])).decode(errors="replace")
        return Reply(text, "length" if end is None else "stop")


def _loaded(kind: Any, name: str, **options: Any) -> Any:
    try:
        return kind.from_pretrained(name, trust_remote_code=False, **options)
    except (OSError, ValueError) as error:
        raise FimError(
            f"transformers cannot load {name} ({str(error)[:300]}). Check the name and the network."
        ) from None
