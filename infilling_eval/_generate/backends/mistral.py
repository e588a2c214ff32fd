"""Mistral's hosted FIM service."""

from functools import partial
from typing import Any

from infilling_eval._generate.api import Answer, Api, Body, Request, hosted_body
from infilling_eval._generate.backend import Backend
from infilling_eval._generate.server import Server


def _body(request: Request) -> Body:
    return hosted_body(request, most_stops=4) | {"random_seed": request.prompter.recipe.seed_for(request.job)}


def _read(response: Any) -> Answer:
    choice = response["choices"][0]
    content = choice["message"]["content"]
    if isinstance(content, list):
        content = "".join(chunk["text"] for chunk in content)
    return Answer(content, choice.get("finish_reason"))


_API = Api(
    default_url="https://api.mistral.ai",
    root="/v1",
    path="/fim/completions",
    key_variable="MISTRAL_API_KEY",
    vendor_host="api.mistral.ai",
    is_hosted=True,
    body=_body,
    read=_read,
)

BACKEND = Backend(partial(Server, _API), flags=("--send-suffix", "--base-url"), own_preset="codestral")
