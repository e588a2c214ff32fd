"""Any /v1/completions server: vLLM, SGLang, llama.cpp or OpenAI's. docs/generating.md gives the reasons."""

from functools import partial
from typing import Any

import httpx

from fim._base.errors import FimError
from infilling_eval._generate.api import (
    Api,
    Body,
    Description,
    Get,
    Request,
    prompt_fields,
    read_first_choice,
    sampling_fields,
)
from infilling_eval._generate.backend import Backend
from infilling_eval._generate.hidden_ends import refuse_hidden_ends
from infilling_eval._generate.recipe import Recipe
from infilling_eval._generate.server import Server

_OPENAI = "api.openai.com"  # it is known to refuse every field but its own


def _body(request: Request) -> Body:
    recipe = request.prompter.recipe
    body = {
        "model": recipe.model,
        **prompt_fields(request, takes_ids=True),
        "max_tokens": request.max_tokens,
        **sampling_fields(request, most_stops=4),
        "seed": recipe.seed_for(request.job),
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
    }
    if request.host == _OPENAI:
        return body
    if request.prompter.tokens and not recipe.send_suffix:
        body["stop_token_ids"] = list(request.prompter.tokens.stop_ids)
    neutral_sampling = {"top_k": -1, "min_p": 0.0}
    vllm_and_sglang = {"repetition_penalty": 1.0, "skip_special_tokens": False, "spaces_between_special_tokens": False}
    llama_cpp = {
        "repeat_penalty": 1.0,
        "dry_multiplier": 0.0,
        "xtc_probability": 0.0,
        "typical_p": 1.0,
        "cache_prompt": False,
        "preserved_tokens": list(recipe.preset.stop_tokens),
    }
    return body | neutral_sampling | vllm_and_sglang | llama_cpp


def _guide(request: Request) -> Body:
    """For llama.cpp, SGLang, vLLM, and vLLM before 0.12. Each ignores the others' fields."""
    if request.host == _OPENAI:
        return {}
    literal = "".join(f"\\U{ord(character):08X}" for character in request.held.text)
    regex = "".join(map(_in_a_regex, request.held.text)) + r"[\s\S]*"
    return {
        "grammar": f'root ::= "{literal}" [^\\x00]*',
        "regex": regex,
        "structured_outputs": {"regex": regex},
        "guided_regex": regex,
    }


def _in_a_regex(character: str) -> str:
    """Engines differ over which marks may follow a backslash, and all take a code."""
    return f"\\x{ord(character):02x}" if character.isascii() and not character.isalnum() else character


def listed_model(get: Get, recipe: Recipe) -> dict[str, Any]:
    """Returns the model's entry in the server's list, or an empty one."""
    models = (get("/models") or {}).get("data") or []
    if len(models) > 1:  # a server with one model may answer to any name
        models = [model for model in models if model["id"] == recipe.model]
    return dict(models[0]) if models else {}


def checkpoint_of(model: dict[str, Any]) -> dict[str, str]:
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


def _describe(get: Get, recipe: Recipe) -> Description:
    model = listed_model(get, recipe)
    checkpoint = checkpoint_of(model)
    if model.get("owned_by") == "me":  # how llama-cpp-python signs its list
        if recipe.send_suffix:
            raise FimError(
                "llama-cpp-python's server may put a suffix between tokens that are not the model's sentinels. "
                "Give the model's --preset, and leave out --send-suffix."
            )
        refuse_hidden_ends("llama-cpp-python's server", recipe.preset)
    if model.get("owned_by") != "sglang":
        return Description(checkpoint)
    if recipe.send_suffix:
        caution = "SGLang ignores the suffix unless it has a completion template. If so, leave out --send-suffix."
        return Description(checkpoint, cautions=(caution,))
    return Description(checkpoint, fields={"suffix": ""})  # or its completion template would wrap our prompt


def _examine(response: httpx.Response, recipe: Recipe) -> None:
    if recipe.send_suffix and response.headers.get("Server", "").startswith("llama.cpp"):
        raise FimError(
            "The server is llama.cpp's, which ignores a suffix, so the model would see the prefix alone. "
            "Give the model's --preset, and leave out --send-suffix."
        )
    if not recipe.send_suffix and response.json().get("system_fingerprint") == "fp_ollama":
        raise FimError(
            "The server is Ollama, whose /v1/completions wraps the prompt in the model's chat template. "
            "Use --backend ollama."
        )


_API = Api(
    url_variable="OPENAI_BASE_URL",
    root="/v1",
    path="/completions",
    key_variable="OPENAI_API_KEY",
    vendor_host=_OPENAI,
    body=_body,
    read=read_first_choice,
    describe=_describe,
    examine=_examine,
    guide=_guide,
)

BACKEND = Backend(partial(Server, _API), flags=("--send-suffix", "--base-url"))
