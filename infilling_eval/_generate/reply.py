"""What a model gave for one job."""

from typing import NamedTuple


class Reply(NamedTuple):
    text: str
    finish_reason: str  # "stop", "length", "loop", or the server's own word
    seen_as_ids: frozenset[str] = frozenset()  # tokens whose ids the backend watched for, so a spelling is only text
    doubtful_token: str | None = None  # one that may have been the token, or only its spelling
    served_as: str | None = None  # the model's name in the server's answer
    refused: tuple[str, ...] = ()  # what the server would not take, so that the request went without it
    cautions: tuple[str, ...] = ()  # about the server that gave it
    prompt_tokens: int | None = None  # as the backend counted them, if it did
    completion_tokens: int | None = None
    seconds: float | None = None  # of the request that gave it, or of its batch
