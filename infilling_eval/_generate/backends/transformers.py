"""Completions from a transformers model in this process."""

import itertools
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import fim
from fim._base.errors import FimError
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT
from infilling_eval._generate.backends.base import USED_FOR_COMPLETION, USED_FOR_LOADING, Backend, Failure
from infilling_eval._generate.backends.decoding import Batch, Prefill, Row, Sampler, begin_alike, can_prefill
from infilling_eval._generate.config import Job
from infilling_eval._generate.diagnostics import missed_stop_warning
from infilling_eval._generate.healing import Healer, TokenIds
from infilling_eval._generate.models import ModelSource, context_length, eval_mode
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.stopping import Reply
from infilling_eval._records import Problem


class _Prompt(NamedTuple):
    job: Job
    ids: list[int]
    max_tokens: int
    held: TokenIds = ()  # the token ids that healing took off the end
    restoring: int = 0  # the most tokens that it can take to write those again


class LocalModel:
    address = None

    def __init__(self, prompter: Prompter, source: ModelSource) -> None:
        assert prompter.tokens
        self._prompter = prompter
        self._config = prompter.config
        self._tokens = prompter.tokens
        self._batch_size = prompter.config.concurrency
        self._source = source
        vocabulary = prompter.tokenizer.get_vocab()
        self._pad_id = vocabulary.get(self._config.preset.end, prompter.tokenizer.eos_token_id or 0)
        self._seen_as_ids = frozenset(
            token for token in self._config.preset.stop_tokens if vocabulary.get(token) in self._tokens.stop_ids
        )
        known = {token for preset in fim.PRESETS.values() for token in preset.stop_tokens if token in vocabulary}
        self._control_tokens = {vocabulary[each]: each for each in known if not self._tokens.decode([vocabulary[each]])}

    def checkpoint(self) -> dict[str, str]:
        return dict(self._source.digests)

    def require_room(self, problems: Iterable[Problem]) -> None:
        prompts = [self._prompt(Job(problem, 0)) for problem in problems]
        _require_room(context_length(self._source.load_config()), prompts)

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failure]]:
        prompts = [self._prompt(job) for job in jobs]
        if not prompts:
            return
        model = self._source.load_model()
        _require_room(context_length(model.config), prompts)
        stop_ids = self._stop_ids(model)
        healer = Healer(self._tokens, stop_ids) if self._config.heal else None
        if healer:
            prompts = [self._healed(prompt, healer) for prompt in prompts]
        # A caller's own model may have hooks or adapters of any kind, so it only ever gets `generate`.
        all_ids = [prompt.ids for prompt in prompts]
        prefills = self._source.loaded is None and can_prefill(model) and min(map(len, all_ids)) > 1
        alike_together = prefills and begin_alike(all_ids)
        prefill = Prefill(model) if prefills else None
        for batch in self._batches(prompts, context_length(model.config), alike_together=alike_together):
            started = time.perf_counter()
            rows = self._generate(model, batch, stop_ids, healer, prefill)
            seconds = time.perf_counter() - started
            for prompt, row in zip(batch, rows, strict=True):
                yield prompt.job, self._reply(row)._replace(prompt_tokens=len(prompt.ids), seconds=seconds)

    def _prompt(self, job: Job) -> _Prompt:
        return _Prompt(job, self._prompter.ids(job.problem), self._config.max_tokens_for(job.problem))

    def _healed(self, prompt: _Prompt, healer: Healer) -> _Prompt:
        ids = prompt.ids
        held = tuple(self._tokens.of(self._prompter.moved_newlines(prompt.job.problem)))
        if self._prompter.holds_last_tokens(prompt.job.problem) and (size := healer.held(ids).size):
            ids, held = ids[:-size], tuple(ids[-size:])
        if not held:
            return prompt
        return prompt._replace(ids=ids, held=held, restoring=max(map(len, healer.paths(held))) + 1)

    def _batches(self, prompts: list[_Prompt], max_length: int, *, alike_together: bool) -> Iterator[list[_Prompt]]:
        """Yields batches, the longest prompts first, so that padding is small and too little memory shows at once.

        `alike_together` gives that up, so that prompts which begin alike follow each other.
        """
        prompts = sorted(prompts, key=lambda prompt: (prompt.max_tokens, len(prompt.ids)), reverse=True)
        most_restoring = max(prompt.restoring for prompt in prompts)
        for max_tokens, group in itertools.groupby(prompts, key=lambda prompt: prompt.max_tokens):
            roomy = []
            for prompt in group:
                # A row goes on until its batch ends, and one that fills the context cannot wait for others to heal.
                if len(prompt.ids) + most_restoring + max_tokens > max_length:
                    yield [prompt]
                else:
                    roomy.append(prompt)
            if alike_together:
                roomy.sort(key=lambda prompt: prompt.ids, reverse=True)  # a prompt comes before its own beginnings
            for start in range(0, len(roomy), self._batch_size):
                yield roomy[start : start + self._batch_size]

    def _stop_ids(self, model: Any) -> list[int]:
        """Returns the preset's stop tokens, and the checkpoint's own EOS tokens."""
        stop_ids = set(self._tokens.stop_ids)
        own = model.generation_config.eos_token_id
        if self._config.order == LEFT_TO_RIGHT and self._prompter.tokenizer.eos_token_id is not None:
            stop_ids.add(self._prompter.tokenizer.eos_token_id)
        if isinstance(own, list):
            stop_ids.update(own)
        elif own is not None:
            stop_ids.add(own)
        return sorted(stop_ids)

    def _generation_config(self, stop_ids: list[int], max_tokens: int) -> Any:
        """Returns a config with none of the checkpoint's own sampling defaults. `Sampler` does the sampling."""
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
        """Completes one batch, whose prompts are padded on the left."""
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
        if self._config.temperature > 0:
            processors.append(Sampler(self._config, [prompt.job for prompt in prompts], model.device))
        most_needed = max(prompt.restoring + prompt.max_tokens for prompt in prompts)
        steps = min(most_needed, context_length(model.config) - width)
        with eval_mode(model, self._generation_config(stop_ids, steps)):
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
            warnings=tuple(
                missed_stop_warning(self._control_tokens[token_id], self._config.preset)
                for token_id in row.ids[:-1]
                if token_id in self._control_tokens
            ),
        )


def _require_room(max_length: int, prompts: list[_Prompt]) -> None:
    longest = max(prompts, key=lambda prompt: len(prompt.ids) + prompt.max_tokens)
    if len(longest.ids) + longest.max_tokens <= max_length:
        return
    rooms = {
        "--max-prompt-tokens": max_length - max(prompt.max_tokens for prompt in prompts),
        "--max-tokens": max_length - max(len(prompt.ids) for prompt in prompts),
    }
    remedies = [f"{flag} {room} or less" for flag, room in rooms.items() if room > 0]
    both = f"--max-prompt-tokens and --max-tokens that add up to {max_length} or less"
    raise FimError(
        f"The prompt of {longest.job.problem.task_id} has {len(longest.ids)} tokens, its completion may have "
        f"{longest.max_tokens}, and the model holds {max_length}. Give {', or '.join(remedies) or both}."
    )


BACKEND = Backend(LocalModel, USED_FOR_COMPLETION | USED_FOR_LOADING)
