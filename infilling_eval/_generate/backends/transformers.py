"""Completions from a transformers model in this process."""

import itertools
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import fim
from fim._base.errors import FimError
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT
from infilling_eval._generate.backends.base import Backend, ClientConfig, Failure
from infilling_eval._generate.backends.decoding import Batch, Prefill, Row, Sampler, begin_alike, can_prefill
from infilling_eval._generate.config import GenerationConfig, Job
from infilling_eval._generate.diagnostics import unseen_marker_caution
from infilling_eval._generate.healing import Healer, Path
from infilling_eval._generate.models import (
    borrowed,
    checkpoint_digests,
    load_config,
    load_model,
    load_tokenizer,
    unwrapped,
    weights_digest,
)
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.stopping import Reply
from infilling_eval._records import Problem


class _Prompt(NamedTuple):
    job: Job
    ids: list[int]
    max_tokens: int
    held: Path = ()  # the ids that healing took off the end
    restoring: int = 0  # the most tokens that it can take to write those again


class LocalModel:
    address = None

    def __init__(self, prompter: Prompter, transport: ClientConfig) -> None:
        assert prompter.tokens
        self._prompter = prompter
        self._recipe = prompter.recipe
        self._tokens = prompter.tokens
        self._batch_size = transport.concurrency
        self._transport = transport
        self._loaded = None if transport.loaded is None else unwrapped(transport.loaded)
        vocabulary = prompter.tokenizer.get_vocab()
        self._pad_id = vocabulary.get(self._recipe.preset.end, prompter.tokenizer.eos_token_id or 0)
        self._seen_as_ids = frozenset(
            token for token in self._recipe.preset.stop_tokens if vocabulary.get(token) in self._tokens.stop_ids
        )
        familiar = {token for preset in fim.PRESETS.values() for token in preset.stop_tokens if token in vocabulary}
        self._markers = {vocabulary[token]: token for token in familiar if not self._tokens.decode([vocabulary[token]])}

    def checkpoint(self) -> dict[str, str]:
        if self._loaded is not None:
            return {"loaded weights' hash": weights_digest(self._loaded)}
        return checkpoint_digests(self._recipe.model, self._recipe.revision)

    def require_room(self, problems: Iterable[Problem]) -> None:
        """Without loading the weights."""
        if self._loaded is None:
            config = load_config(self._recipe.model, self._recipe.revision, self._transport.trust_remote_code)
        else:
            config = self._loaded.config
        _require_room(_context_length(config), [self._prompt(Job(problem, 0)) for problem in problems])

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failure]]:
        prompts = [self._prompt(job) for job in jobs]
        if not prompts:
            return
        model = self._load() if self._loaded is None else self._loaded
        _require_room(_context_length(model.config), prompts)
        stop_ids = self._stop_ids(model)
        healer = Healer(self._tokens, stop_ids) if self._prompter.heals else None
        if healer:
            prompts = [_healed(prompt, healer) for prompt in prompts]
        # A caller's own model may have hooks or adapters of any kind, so it only ever gets `generate`.
        all_ids = [prompt.ids for prompt in prompts]
        prefills = self._loaded is None and can_prefill(model) and min(map(len, all_ids)) > 1
        alike_together = prefills and begin_alike(all_ids)
        prefill = Prefill(model) if prefills else None
        for batch in self._batches(prompts, _context_length(model.config), alike_together=alike_together):
            started = time.perf_counter()
            rows = self._generate(model, batch, stop_ids, healer, prefill)
            seconds = time.perf_counter() - started
            for prompt, row in zip(batch, rows, strict=True):
                yield prompt.job, self._reply(row)._replace(prompt_tokens=len(prompt.ids), seconds=seconds)

    def _prompt(self, job: Job) -> _Prompt:
        return _Prompt(job, self._prompter.ids(job.problem), self._recipe.max_tokens_for(job.problem))

    def _batches(self, prompts: list[_Prompt], context_length: int, *, alike_together: bool) -> Iterator[list[_Prompt]]:
        """The longest first: batches need little padding, and too little memory shows at once.

        `alike_together` gives that up, so that prompts which begin alike follow each other.
        """
        prompts = sorted(prompts, key=lambda prompt: (prompt.max_tokens, len(prompt.ids)), reverse=True)
        most_restoring = max(prompt.restoring for prompt in prompts)
        for max_tokens, group in itertools.groupby(prompts, key=lambda prompt: prompt.max_tokens):
            roomy = []
            for prompt in group:
                # A row goes on until its batch ends, and one that fills the context cannot wait for others to heal.
                if len(prompt.ids) + most_restoring + max_tokens > context_length:
                    yield [prompt]
                else:
                    roomy.append(prompt)
            if alike_together:
                roomy.sort(key=lambda prompt: prompt.ids, reverse=True)  # a prompt comes before its own beginnings
            for start in range(0, len(roomy), self._batch_size):
                yield roomy[start : start + self._batch_size]

    def _load(self) -> Any:
        return load_model(
            self._recipe.model,
            revision=self._recipe.revision,
            dtype=self._recipe.dtype,
            device=self._transport.device,
            trust_remote_code=self._transport.trust_remote_code,
        )

    def _stop_ids(self, model: Any) -> list[int]:
        """The preset's, and the checkpoint's own."""
        stop_ids = set(self._tokens.stop_ids)
        own = model.generation_config.eos_token_id
        if self._recipe.order == LEFT_TO_RIGHT and self._prompter.tokenizer.eos_token_id is not None:
            stop_ids.add(self._prompter.tokenizer.eos_token_id)
        if isinstance(own, list):
            stop_ids.update(own)
        elif own is not None:
            stop_ids.add(own)
        return sorted(stop_ids)

    def _generation_config(self, stop_ids: list[int], max_tokens: int) -> Any:
        """A fresh one, so that none of the checkpoint's own sampling defaults apply. `Sampler` does the sampling."""
        import transformers

        return transformers.GenerationConfig(
            max_new_tokens=max_tokens,
            eos_token_id=stop_ids or None,
            pad_token_id=self._pad_id,
            do_sample=False,
            use_cache=True,
        )

    def _generate(
        self, model: Any, prompts: list[_Prompt], stop_ids: list[int], healer: Healer | None, prefill: Prefill | None
    ) -> list[Row]:
        """Prompts are padded on the left."""
        import torch

        width = max(len(prompt.ids) for prompt in prompts)
        padded = []
        masks = []
        for prompt in prompts:
            padding = width - len(prompt.ids)
            padded.append([self._pad_id] * padding + prompt.ids)
            masks.append([0] * padding + [1] * len(prompt.ids))
        rows = [Row(self._tokens, each.held, each.max_tokens, stop_ids, self._prompter.own_stops) for each in prompts]
        batch = Batch(rows, width, healer)
        processors: list[Any] = [batch.constrain]  # first, so that top-p chooses among what is allowed
        if self._recipe.temperature > 0:
            processors.append(Sampler(self._recipe, [prompt.job for prompt in prompts], model.device))
        most_needed = max(prompt.restoring + prompt.max_tokens for prompt in prompts)
        steps = min(most_needed, _context_length(model.config) - width)
        with borrowed(model, self._generation_config(stop_ids, steps)):
            cached = {"cache": prefill.cache_for([prompt.ids for prompt in prompts])} if prefill else {}
            outputs = model.generate(
                input_ids=torch.tensor(padded, device=model.device),
                attention_mask=torch.tensor(masks, device=model.device),
                logits_processor=processors,
                stopping_criteria=[batch.have_ended],
                **cached,
            )
        batch.read(outputs)
        return rows

    def _reply(self, row: Row) -> Reply:
        return Reply(
            text=row.completion.decode(errors="replace"),
            finish_reason=row.finish_reason or "length",
            completion_tokens=row.used,
            seen_as_ids=self._seen_as_ids,
            cautions=tuple(
                unseen_marker_caution(self._markers[token_id], self._recipe.preset)
                for token_id in row.ids[:-1]
                if token_id in self._markers
            ),
        )


def _context_length(config: Any) -> int:
    return getattr(config, "max_position_embeddings", None) or sys.maxsize


def _require_room(context_length: int, prompts: list[_Prompt]) -> None:
    longest = max(prompts, key=lambda prompt: len(prompt.ids) + prompt.max_tokens)
    if len(longest.ids) + longest.max_tokens <= context_length:
        return
    rooms = {
        "--max-prompt-tokens": context_length - max(prompt.max_tokens for prompt in prompts),
        "--max-tokens": context_length - max(len(prompt.ids) for prompt in prompts),
    }
    remedies = [f"{flag} {room} or less" for flag, room in rooms.items() if room > 0]
    both = f"--max-prompt-tokens and --max-tokens that add up to {context_length} or less"
    raise FimError(
        f"The prompt of {longest.job.problem.task_id} has {len(longest.ids)} tokens, its completion may have "
        f"{longest.max_tokens}, and the model holds {context_length}. Give {', or '.join(remedies) or both}."
    )


def _healed(prompt: _Prompt, healer: Healer) -> _Prompt:
    size = healer.held(prompt.ids).size
    if not size:
        return prompt
    held = tuple(prompt.ids[-size:])
    return prompt._replace(ids=prompt.ids[:-size], held=held, restoring=max(map(len, healer.paths(held))) + 1)


def _tokenizer(recipe: GenerationConfig, transport: ClientConfig) -> Any:
    """The revision is the model's, and says nothing of a tokenizer from elsewhere."""
    name = recipe.tokenizer or recipe.model
    revision = recipe.revision if name == recipe.model else None
    return load_tokenizer(name, revision=revision, trust_remote_code=transport.trust_remote_code)


BACKEND = Backend(LocalModel, flags=("--device",), tokenizer=_tokenizer)
