"""What a generation run needs from a way of reaching a model."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

from fim._base.errors import FimError
from infilling_eval._generate.prompter import Prompter
from infilling_eval._generate.recipe import Job, Recipe
from infilling_eval._generate.reply import Reply
from infilling_eval._records import Problem


class Transport(NamedTuple):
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
    connect: Callable[[Prompter, Transport], Model]
    flags: tuple[str, ...] = ()  # those that it can use of --send-suffix, --base-url and --device
    own_preset: str | None = None  # a hosted service builds the prompt itself, in this format
    tokenizer: Callable[[Recipe, Transport], Any] = lambda recipe, _: recipe.tokenizer  # the prompter's, or None
