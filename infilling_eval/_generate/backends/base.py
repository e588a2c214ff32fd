"""What a generation run needs from a way of reaching a model."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol, runtime_checkable

from fim._base.errors import FimError
from infilling_eval._generate.config import Job
from infilling_eval._generate.models import ModelSource
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.stopping import Reply
from infilling_eval._records import Problem

# Groups of the options that only some backends use.
USED_FOR_PROMPTS = frozenset({"preset", "order"})
USED_FOR_SAMPLING = frozenset({"temperature", "top_p", "max_tokens"})
USED_FOR_COMPLETION = USED_FOR_PROMPTS | USED_FOR_SAMPLING | {"heal"}
USED_FOR_LOADING = frozenset({"revision", "dtype", "device", "trust_remote_code"})


class Failure(NamedTuple):
    """One request gave no completion. Others may still."""

    message: str
    is_refusal: bool = False  # the server works, and will not take this request
    remedy: str = "fix the cause"


class ModelChanged(FimError):
    """The server has another checkpoint than it had when the run began."""


class Model(Protocol):
    """What `Backend.connect` returns. It may also be `Identified` or `Bounded`."""

    @property
    def address(self) -> str | None:
        """The server's address, without any secret. It is recorded beside the samples."""

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failure]]:
        """Yields each job with its outcome, in any order. It raises FimError where no job could succeed."""


@runtime_checkable
class Identified(Protocol):
    """A model that can say more of itself than its name."""

    def checkpoint(self) -> dict[str, str]:
        """Returns named facts that change when the model does, or none where none can be had."""


@runtime_checkable
class Bounded(Protocol):
    """A model whose context length is known beforehand."""

    def require_room(self, problems: Iterable[Problem]) -> None:
        """Raises FimError unless it holds each prompt with its longest completion."""


class Backend(NamedTuple):
    """An entry of `BACKENDS`.

    An option that some backend lists in `options` is refused with any backend that does not.
    """

    connect: Callable[[Prompter, ModelSource], Model]
    options: frozenset[str] = USED_FOR_COMPLETION
    builds_prompt: bool = False  # its server always does, from the prefix and the suffix
    own_preset: str | None = None  # the format that such a server uses, where all its models have one
    takes_files: bool = False  # such a server has a place for other files
