"""llama-server's /infill, with the request that llama.vim makes. The server builds the prompt."""

import json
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
    sampling_fields,
)
from infilling_eval._generate.backends.base import Backend
from infilling_eval._generate.backends.server import SERVER_OPTIONS, Server
from infilling_eval._generate.config import GenerationConfig

_FINISH_REASONS = {"eos": "stop", "word": "stop", "limit": "length"}


def _body(request: Request) -> Body:
    config = request.prompter.config
    prefix, suffix, repository = request.prompter.pieces(request.job.problem)
    above, newline, cursors_line = prefix.rpartition("\n")
    return {
        "input_prefix": above + newline,
        "prompt": cursors_line,
        "input_suffix": suffix,
        "input_extra": [{"filename": file.path, "text": file.text} for file in repository.get("files", ())],
        "n_predict": request.max_tokens,
        **sampling_fields(request, most_stops=None),
        "seed": config.seed_for(request.job),
        "samplers": ["top_p", "temperature"],  # and so no penalty that the server was started with
        "cache_prompt": False,
    }


def _read(response: Any) -> Answer:
    return Answer(response["content"], _FINISH_REASONS.get(response.get("stop_type")))


def _describe(get: Get, _config: GenerationConfig) -> Description:
    path = (get("/props") or {}).get("model_path")
    return Description({"path": str(path)} if path else {})


def _examine(response: httpx.Response, _config: GenerationConfig) -> None:
    """Refuses a prompt that the server has shortened, which it does in silence."""
    sent = json.loads(response.request.content)
    served = "".join(str(response.json().get("prompt")).split())
    texts = [sent["input_prefix"], sent["input_suffix"], *(file["text"] for file in sent["input_extra"])]
    if not all("".join(text.split()) in served for text in texts):
        raise FimError(
            "llama-server left out a part of a prompt. It keeps three quarters of a batch for the prefix, a quarter "
            "for the suffix, and what is left of the context for other files. Start it with a larger --batch-size and "
            "--ctx-size, or give a lower --max-prompt-tokens."
        )


_API = Api(
    default_url="http://127.0.0.1:8012",
    root="",
    path="/infill",
    body=_body,
    read=_read,
    describe=_describe,
    examine=_examine,
    guide=lambda request: {"grammar": grammar_for(request.held.text)},
)

BACKEND = Backend(partial(Server, _API), SERVER_OPTIONS - {"order"}, builds_prompt=True, takes_files=True)
