"""Ollama's /api/generate."""

import json
import re
from functools import partial
from typing import Any

import httpx

from infilling_eval._generate.backends.api import (
    Answer,
    Api,
    Body,
    Description,
    Get,
    Post,
    Request,
    prompt_fields,
    sampling_fields,
)
from infilling_eval._generate.backends.base import Backend
from infilling_eval._generate.backends.server import SERVER_OPTIONS, Server
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.diagnostics import refuse_hidden_stops
from infilling_eval._generate.stopping import Reply

_DROPS_CONTROL_TOKENS_FROM = (0, 30)
_LOOP_ERROR = "token repeat limit"
_LOOP_BACKWARDS = re.compile(r"\s{25}|\s*(\S.{0,40}?)(?:\s*\1){24}")  # Ollama waits for 30 pieces, or more


def _body(request: Request) -> Body:
    config = request.prompter.config
    neutral_sampling = {
        "top_k": 0,
        "min_p": 0.0,
        "repeat_penalty": 1.0,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
    }
    return {
        "model": config.model,
        **prompt_fields(request, takes_ids=False),
        "raw": not config.send_suffix,  # without it, the model's template is wrapped round the prompt
        "stream": False,
        "truncate": False,
        "options": {
            "num_predict": request.max_tokens,
            **sampling_fields(request, most_stops=None),
            "seed": config.seed_for(request.job),
            **neutral_sampling,
        },
    }


def _read(response: Any) -> Answer:
    if not response.get("done", True):
        return Answer(response["response"], "error")
    return Answer(response["response"], response.get("done_reason"))


def _recover_loop(response: httpx.Response, post: Post, body: Body) -> Reply | None:
    """Returns the text so far where Ollama broke off a run of equal tokens, since that is the model's answer."""
    if _LOOP_ERROR in response.text and response.is_error:  # later releases give that text only in a stream
        streamed = post(body | {"stream": True})
        parts = [json.loads(line) for line in streamed.content.splitlines()]
        if streamed.is_success and _LOOP_ERROR in parts[-1].get("error", ""):
            return Reply("".join(part.get("response", "") for part in parts), "loop")
        return None
    text = _text_broken_off(response)
    if text is None:
        return None
    # A crash breaks off in the same way, but shows no loop and does not recur at the same place.
    if _LOOP_BACKWARDS.match(text[::-1]) or _text_broken_off(post(body)) == text:
        return Reply(text, "loop")
    return None


def _text_broken_off(response: httpx.Response) -> str | None:
    if not response.is_success:
        return None
    answer = response.json()
    is_broken_off = answer["done"] is False and not answer.get("done_reason") and not answer.get("error")
    text = answer["response"]
    return text if is_broken_off and isinstance(text, str) else None


def _describe(get: Get, config: GenerationConfig) -> Description:
    version = re.match(r"(\d{1,9})\.(\d{1,9})", str((get("/version") or {}).get("version")))
    if version and (int(version[1]), int(version[2])) >= _DROPS_CONTROL_TOKENS_FROM:
        refuse_hidden_stops("Ollama 0.30 or later", config.preset)
    names = (config.model.lower(), f"{config.model.lower()}:latest")
    for model in (get("/tags") or {}).get("models") or []:
        if model["name"].lower() in names:
            return Description({"digest": str(model["digest"])})
    return Description({})


_API = Api(
    default_url="http://localhost:11434",
    root="/api",
    path="/generate",
    key_variable="OLLAMA_API_KEY",
    vendor_host="ollama.com",
    body=_body,
    read=_read,
    describe=_describe,
    recover=_recover_loop,
)

BACKEND = Backend(partial(Server, _API), SERVER_OPTIONS)
