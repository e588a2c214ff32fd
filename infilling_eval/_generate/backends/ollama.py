"""Ollama's /api/generate."""

from functools import partial
from typing import Any

from infilling_eval._generate.api import Answer, Api, Body, Request, prompt_fields, sampling_fields
from infilling_eval._generate.backend import Backend
from infilling_eval._generate.server import Server


def _body(request: Request) -> Body:
    recipe = request.prompter.recipe
    neutral_sampling = {"top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0}
    return {
        "model": recipe.model,
        **prompt_fields(request),
        "raw": not recipe.send_suffix,  # without it, the model's template is wrapped round the prompt
        "stream": False,
        "truncate": False,
        "options": {
            "num_predict": recipe.max_tokens,
            **sampling_fields(request, most_stops=None),
            "seed": recipe.seed_for(request.job),
            **neutral_sampling,
        },
    }


def _read(response: Any) -> Answer:
    if not response.get("done", True):
        return Answer(response["response"], "error")
    return Answer(response["response"], response.get("done_reason"))


_API = Api(
    default_url="http://localhost:11434",
    root="/api",
    path="/generate",
    key_variable="OLLAMA_API_KEY",
    body=_body,
    read=_read,
)

BACKEND = Backend(partial(Server, _API), flags=("--send-suffix", "--base-url"))
