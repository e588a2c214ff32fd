"""Servers with OpenAI's API or one like it. docs/generating.md gives the reasons for what each is sent.

In order: any /v1/completions server (vLLM, SGLang, llama.cpp or OpenAI's), any /v1/chat/completions server, and the
hosted FIM services of DeepSeek and Mistral.
"""

from functools import partial
from typing import Any

import httpx

from fim._base.errors import FimError
from infilling_eval._generate.backends.api import (
    Answer,
    Api,
    Body,
    Description,
    Get,
    Request,
    grammar_for,
    hosted_body,
    prompt_fields,
    read_first_choice,
    sampling_fields,
)
from infilling_eval._generate.backends.base import USED_FOR_SAMPLING, Backend, Failure
from infilling_eval._generate.backends.server import SERVER_OPTIONS, Attempt, Server
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.diagnostics import refuse_hidden_stops
from infilling_eval._generate.models import ModelSource
from infilling_eval._generate.prompts import Prompter
from infilling_eval._postprocess.chat import has_unfinished_reasoning

_OPENAI = "api.openai.com"  # it is known to refuse every field but its own
_NEWER_LIMIT = "max_completion_tokens"
_HOSTED_OPTIONS = SERVER_OPTIONS - {"order"}


def _openai_body(request: Request) -> Body:
    config = request.prompter.config
    body = {
        "model": config.model,
        **prompt_fields(request, takes_ids=True),
        "max_tokens": request.max_tokens,
        **sampling_fields(request, most_stops=4),
        "seed": config.seed_for(request.job),
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
    }
    if request.host == _OPENAI:
        return body
    if request.prompter.tokens and not config.send_suffix:
        body["stop_token_ids"] = list(request.prompter.tokens.stop_ids)
    neutral_sampling = {"top_k": -1, "min_p": 0.0}
    vllm_and_sglang = {"repetition_penalty": 1.0, "skip_special_tokens": False, "spaces_between_special_tokens": False}
    llama_cpp = {
        "repeat_penalty": 1.0,
        "dry_multiplier": 0.0,
        "xtc_probability": 0.0,
        "typical_p": 1.0,
        "cache_prompt": False,
        "preserved_tokens": list(config.preset.stop_tokens),
    }
    return body | neutral_sampling | vllm_and_sglang | llama_cpp


def _guide(request: Request) -> Body:
    """Returns the fields that constrain a completion to begin with the held-back text.

    They are for llama.cpp, SGLang, vLLM, and vLLM before 0.12. Each ignores the others' fields.
    """
    if request.host == _OPENAI:
        return {}
    regex = "".join(map(_in_a_regex, request.held.text)) + r"[\s\S]*"
    return {
        "grammar": grammar_for(request.held.text),
        "regex": regex,
        "structured_outputs": {"regex": regex},
        "guided_regex": regex,
    }


def _in_a_regex(character: str) -> str:
    """Escapes punctuation by its code, since engines differ over which marks may follow a backslash."""
    return f"\\x{ord(character):02x}" if character.isascii() and not character.isalnum() else character


def _listed_model(get: Get, config: GenerationConfig) -> dict[str, Any]:
    """Returns the model's entry in the server's list, or an empty one."""
    models = (get("/models") or {}).get("data") or []
    if len(models) > 1:  # a server with one model may answer to any name
        models = [model for model in models if model["id"] == config.model]
    return dict(models[0]) if models else {}


def _checkpoint_of(model: dict[str, Any]) -> dict[str, str]:
    sizes = model.get("meta") or {}
    facts = {
        "name": model.get("id"),
        "path": model.get("root"),
        "digest": model.get("digest"),
        "parameter count": sizes.get("n_params"),
        "size": sizes.get("size"),
        "vocabulary size": sizes.get("n_vocab"),
    }
    return {name: str(value) for name, value in facts.items() if value}


def _openai_describe(get: Get, config: GenerationConfig) -> Description:
    model = _listed_model(get, config)
    checkpoint = _checkpoint_of(model)
    if model.get("owned_by") == "me":  # how llama-cpp-python signs its list
        if config.send_suffix:
            raise FimError(
                "llama-cpp-python's server may put a suffix between tokens that are not the model's sentinels. "
                "Give the model's --preset, and leave out --send-suffix."
            )
        refuse_hidden_stops("llama-cpp-python's server", config.preset)
    if model.get("owned_by") != "sglang":
        return Description(checkpoint)
    if config.send_suffix:
        warning = "SGLang ignores the suffix unless it has a completion template. If so, leave out --send-suffix."
        return Description(checkpoint, warnings=(warning,))
    return Description(checkpoint, fields={"suffix": ""})  # or its completion template would wrap our prompt


def _examine(response: httpx.Response, config: GenerationConfig) -> None:
    if config.send_suffix and response.headers.get("Server", "").startswith("llama.cpp"):
        raise FimError(
            "The server is llama.cpp's, which ignores a suffix, so the model would see the prefix alone. "
            "Give the model's --preset, and leave out --send-suffix."
        )
    if not config.send_suffix and response.json().get("system_fingerprint") == "fp_ollama":
        raise FimError(
            "The server is Ollama, whose /v1/completions wraps the prompt in the model's chat template. "
            "Use --backend ollama."
        )


_OPENAI_API = Api(
    url_variable="OPENAI_BASE_URL",
    root="/v1",
    path="/completions",
    key_variable="OPENAI_API_KEY",
    vendor_host=_OPENAI,
    body=_openai_body,
    read=read_first_choice,
    describe=_openai_describe,
    examine=_examine,
    guide=_guide,
)

OPENAI_BACKEND = Backend(partial(Server, _OPENAI_API), SERVER_OPTIONS)


def _chat_body(request: Request) -> Body:
    """Returns the request in the fields of /v1/completions, as `Server` expects. `_ChatServer` renames them."""
    config = request.prompter.config
    body = {
        "model": config.model,
        "prompt": request.prompter.text(request.job.problem),
        "max_tokens": config.max_tokens_for(request.job.problem),
        "temperature": config.temperature,
        "top_p": config.top_p,
        "seed": config.seed_for(request.job),
    }
    if request.host == _OPENAI:  # it refuses the rest, or has them as its defaults
        return body
    no_penalties = {"presence_penalty": 0.0, "frequency_penalty": 0.0, "repetition_penalty": 1.0, "repeat_penalty": 1.0}
    return body | no_penalties | {"top_k": -1, "min_p": 0.0, "cache_prompt": False}


def _chat_read(response: Any) -> Answer:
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


def _chat_describe(get: Get, config: GenerationConfig) -> Description:
    return Description(_checkpoint_of(_listed_model(get, config)))


_CHAT_API = Api(
    url_variable="OPENAI_BASE_URL",
    root="/v1",
    path="/chat/completions",
    key_variable="OPENAI_API_KEY",
    vendor_host=_OPENAI,
    body=_chat_body,
    read=_chat_read,
    describe=_chat_describe,
)


class _ChatServer(Server):
    def __init__(self, prompter: Prompter, source: ModelSource) -> None:
        super().__init__(_CHAT_API, prompter, source)
        # An older server ignores the newer name and has no limit at all, so that is sent only where it is wanted.
        self._limit_field = _NEWER_LIMIT if self._url.host == _OPENAI else "max_tokens"

    def _post(self, client: httpx.Client, body: Body) -> Attempt:
        limit_field = self._limit_field
        sent = {name: value for name, value in body.items() if name not in ("prompt", "max_tokens")}
        sent |= {"messages": [{"role": "user", "content": body["prompt"]}], limit_field: body["max_tokens"]}
        attempt = super()._post(client, sent)
        if limit_field != _NEWER_LIMIT and _asks_for_the_newer_limit(attempt):
            self._limit_field = _NEWER_LIMIT
            return self._post(client, body)
        return attempt

    def _failed_attempt(self, response: httpx.Response) -> Attempt:
        attempt = super()._failed_attempt(response)
        assert isinstance(attempt.outcome, Failure)
        remedy = _remedy_for_no_answer(response)
        return Attempt(attempt.outcome._replace(remedy=remedy), may_retry=False) if remedy else attempt


def _asks_for_the_newer_limit(attempt: Attempt) -> bool:
    """Returns whether the server wants that field. vLLM names both where the limit is merely too high."""
    message = attempt.outcome.message.lower() if isinstance(attempt.outcome, Failure) else ""
    return attempt.status == 400 and _NEWER_LIMIT in message and "support" in message


def _remedy_for_no_answer(response: httpx.Response) -> str | None:
    """Returns the remedy for a refused or cut-off reply, which a retry would only pay for again."""
    try:
        choice = response.json()["choices"][0]
        if choice["finish_reason"] == "content_filter" or choice["message"].get("refusal"):
            return "give a --chat-prompt that the model does not refuse, with another -o,"
        if choice["finish_reason"] == "length":
            return "give a --max-tokens that leaves room after the model's reasoning, with another -o,"
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    return None


CHAT_BACKEND = Backend(_ChatServer, USED_FOR_SAMPLING | {"base_url", "chat_prompt"})


_DEEPSEEK_API = Api(
    default_url="https://api.deepseek.com",
    root="/beta",
    path="/completions",
    key_variable="DEEPSEEK_API_KEY",
    vendor_host="api.deepseek.com",
    is_hosted=True,
    body=partial(hosted_body, most_stops=16),  # it takes no seed
    read=read_first_choice,
)

DEEPSEEK_BACKEND = Backend(partial(Server, _DEEPSEEK_API), _HOSTED_OPTIONS, builds_prompt=True, own_preset="deepseek")


def _mistral_body(request: Request) -> Body:
    return hosted_body(request, most_stops=4) | {"random_seed": request.prompter.config.seed_for(request.job)}


def _mistral_read(response: Any) -> Answer:
    choice = response["choices"][0]
    content = choice["message"]["content"]
    if isinstance(content, list):
        content = "".join(chunk["text"] for chunk in content)
    return Answer(content, choice.get("finish_reason"))


_MISTRAL_API = Api(
    default_url="https://api.mistral.ai",
    root="/v1",
    path="/fim/completions",
    key_variable="MISTRAL_API_KEY",
    vendor_host="api.mistral.ai",
    is_hosted=True,
    body=_mistral_body,
    read=_mistral_read,
)

MISTRAL_BACKEND = Backend(partial(Server, _MISTRAL_API), _HOSTED_OPTIONS, builds_prompt=True, own_preset="codestral")
