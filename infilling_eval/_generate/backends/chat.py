"""Any /v1/chat/completions server, for an instruction-tuned model. docs/chat.md describes it."""

from typing import Any

import httpx

from infilling_eval._generate.api import Answer, Api, Body, Description, Get, Request
from infilling_eval._generate.backend import Backend, Failure, Transport
from infilling_eval._generate.backends.openai import checkpoint_of, listed_model
from infilling_eval._generate.prompter import Prompter
from infilling_eval._generate.recipe import Recipe
from infilling_eval._generate.server import Server, _Attempt
from infilling_eval._score.postprocess.chat import has_unfinished_reasoning

_OPENAI = "api.openai.com"
_NEWER_LIMIT = "max_completion_tokens"


def _body(request: Request) -> Body:
    """In the fields of /v1/completions, which `Server` knows how to negotiate. `_ChatServer` renames them."""
    recipe = request.prompter.recipe
    body = {
        "model": recipe.model,
        "prompt": request.prompter.text(request.job.problem),
        "max_tokens": recipe.max_tokens_for(request.job.problem),
        "temperature": recipe.temperature,
        "top_p": recipe.top_p,
        "seed": recipe.seed_for(request.job),
    }
    if request.host == _OPENAI:  # it refuses the rest, or has them as its defaults
        return body
    no_penalties = {"presence_penalty": 0.0, "frequency_penalty": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
    return body | no_penalties | {"top_k": -1, "min_p": 0.0, "cache_prompt": False}


def _read(response: Any) -> Answer:
    choice = response["choices"][0]
    message = choice["message"]
    content = message["content"]
    if isinstance(content, list):  # of which reasoning is one part
        texts = [part["text"] for part in content if part["type"] == "text"]
        content = "".join(texts) if texts else None
    spent_its_tokens_elsewhere = message.get("tool_calls") or choice.get("finish_reason") == "length"
    has_an_answer = content and not has_unfinished_reasoning(content)
    is_no_answer = message.get("refusal") or (spent_its_tokens_elsewhere and not has_an_answer)
    return Answer(None if is_no_answer else content, choice.get("finish_reason"))


def _describe(get: Get, recipe: Recipe) -> Description:
    return Description(checkpoint_of(listed_model(get, recipe)))


_API = Api(
    url_variable="OPENAI_BASE_URL",
    root="/v1",
    path="/chat/completions",
    key_variable="OPENAI_API_KEY",
    vendor_host=_OPENAI,
    body=_body,
    read=_read,
    describe=_describe,
)


class _ChatServer(Server):
    def __init__(self, prompter: Prompter, transport: Transport) -> None:
        super().__init__(_API, prompter, transport)
        # An older server ignores the newer name and has no limit at all, so that is sent only where it is wanted.
        self._limit_field = _NEWER_LIMIT if self._url.host == _OPENAI else "max_tokens"

    def _post(self, client: httpx.Client, body: Body) -> _Attempt:
        limit_field = self._limit_field
        sent = {name: value for name, value in body.items() if name not in ("prompt", "max_tokens")}
        sent |= {"messages": [{"role": "user", "content": body["prompt"]}], limit_field: body["max_tokens"]}
        attempt = super()._post(client, sent)
        if limit_field != _NEWER_LIMIT and _asks_for_the_newer_limit(attempt):
            self._limit_field = _NEWER_LIMIT
            return self._post(client, body)
        return attempt

    def _failed_attempt(self, response: httpx.Response) -> _Attempt:
        attempt = super()._failed_attempt(response)
        assert isinstance(attempt.outcome, Failure)
        remedy = _remedy_for_no_answer(response)
        return _Attempt(attempt.outcome._replace(remedy=remedy), may_retry=False) if remedy else attempt


def _asks_for_the_newer_limit(attempt: _Attempt) -> bool:
    """vLLM names both fields where the limit is merely too high."""
    message = attempt.outcome.message.lower() if isinstance(attempt.outcome, Failure) else ""
    return attempt.status == 400 and _NEWER_LIMIT in message and "support" in message


def _remedy_for_no_answer(response: httpx.Response) -> str | None:
    """For a reply that would only be paid for again."""
    try:
        choice = response.json()["choices"][0]
        if choice["finish_reason"] == "content_filter" or choice["message"].get("refusal"):
            return "give a --chat-prompt that the model does not refuse, with another -o,"
        if choice["finish_reason"] == "length":
            return "give a --max-tokens that leaves room after the model's reasoning, with another -o,"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return None


BACKEND = Backend(_ChatServer, flags=("--base-url",))
