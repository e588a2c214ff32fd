"""Completions from the caller's own function, which takes a list of prompts and returns a list of texts."""

import itertools
import time
from collections.abc import Iterable, Iterator

from fim._base.errors import FimError, short_repr
from infilling_eval._generate.backends.base import USED_FOR_PROMPTS, Backend, Failure
from infilling_eval._generate.config import Job
from infilling_eval._generate.models import ModelSource
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.stopping import Reply

NAME = "function"

_REMEDY = "It must return a list with one string for each prompt, in their order."


class FunctionModel:
    address = None

    def __init__(self, prompter: Prompter, source: ModelSource) -> None:
        self._prompter = prompter
        self._function = source.loaded
        self._batch_size = prompter.config.concurrency

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failure]]:
        waiting = iter(jobs)
        while batch := list(itertools.islice(waiting, self._batch_size)):
            prompts = [self._prompter.text(job.problem) for job in batch]
            start = time.perf_counter()
            texts = _checked(self._function(prompts), batch)
            seconds = time.perf_counter() - start
            for job, text in zip(batch, texts, strict=True):
                yield job, Reply(self._prompter.without_echo(job.problem, text), "stop", seconds=seconds)


def _checked(returned: object, batch: list[Job]) -> list[str]:
    # A string, a dict or a set can have the right length, and still not be the texts in order.
    is_ordered = isinstance(returned, list | tuple | Iterator) or hasattr(returned, "tolist")
    if not is_ordered or not isinstance(returned, Iterable):
        raise FimError(f"The function returned {short_repr(returned)}, of type {type(returned).__name__}. {_REMEDY}")
    texts = list(returned)
    if len(texts) != len(batch):
        raise FimError(
            f"The function returned {len(texts)} results for {len(batch)} prompts, the first of them for task "
            f"{batch[0].problem.task_id!r}. {_REMEDY}"
        )
    for job, text in zip(batch, texts, strict=True):
        if not isinstance(text, str):
            raise FimError(
                f"The function returned {short_repr(text)}, of type {type(text).__name__}, for task "
                f"{job.problem.task_id!r}. {_REMEDY}"
            )
    return list(map(str, texts))


BACKEND = Backend(FunctionModel, USED_FOR_PROMPTS)  # it is given the prompts and nothing else
