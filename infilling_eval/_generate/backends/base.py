"""What a generation run needs from a way of reaching a model."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

from fim._base.errors import FimError, short_repr
from infilling_eval._generate.config import GenerationConfig, Job
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.stopping import Reply
from infilling_eval._records import Problem

# --- What a generation run needs from a way of reaching a model.


class ClientConfig(NamedTuple):
    """How the model is reached. Unlike a `Recipe`, this may change between the runs that fill one file."""

    base_url: str | None
    api_key_env: str | None
    concurrency: int
    retries: int
    device: str | None
    trust_remote_code: bool = False
    loaded: Any = None  # a transformers model, or a function from prompts to texts, in place of a name


class Failure(NamedTuple):
    """One request gave no completion. Others may still."""

    message: str
    is_refusal: bool = False  # the server works, and will not take this request
    remedy: str = "mend the cause"


class ModelChanged(FimError):
    """The server has another checkpoint than it had when the run began."""


class Model(Protocol):
    @property
    def address(self) -> str | None:
        """The server's, without any secret. It is recorded beside the samples."""

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failure]]:
        """Each job with its outcome, in any order. It raises FimError where no job could succeed."""


@runtime_checkable
class Identified(Protocol):
    """A model that can say more of itself than its name."""

    def checkpoint(self) -> dict[str, str]:
        """Facts that change when the model does, each under its name. It is empty where none can be had."""


@runtime_checkable
class Bounded(Protocol):
    """A model whose context length is known beforehand."""

    def require_room(self, problems: Iterable[Problem]) -> None:
        """Raises FimError unless it holds each prompt with its longest completion."""


class Backend(NamedTuple):
    connect: Callable[[Prompter, ClientConfig], Model]
    flags: tuple[str, ...] = ()  # those that it can use of --send-suffix, --base-url and --device
    own_preset: str | None = None  # a hosted service builds the prompt itself, in this format
    tokenizer: Callable[[GenerationConfig, ClientConfig], Any] = lambda recipe, _: (
        recipe.tokenizer
    )  # the prompter's, or None


# --- Completions from the caller's own function, which takes a list of prompts and gives a list of texts.

NAME = "function"

_REMEDY = "It must return a list with one string for each prompt, in their order."


class FunctionModel:
    address = None

    def __init__(self, prompter: Prompter, transport: ClientConfig) -> None:
        self._prompter = prompter
        self._function = transport.loaded
        self._batch_size = transport.concurrency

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


BACKEND = Backend(FunctionModel)
