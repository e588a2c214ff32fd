"""Any /v1/completions server: vLLM, SGLang, llama.cpp or OpenAI's. docs/generating.md gives the reasons."""

from functools import partial

from infilling_eval._generate.api import Api, Body, Request, prompt_fields, read_first_choice, sampling_fields
from infilling_eval._generate.backend import Backend
from infilling_eval._generate.server import Server


def _body(request: Request) -> Body:
    recipe = request.prompter.recipe
    body = {
        "model": recipe.model,
        **prompt_fields(request),
        "max_tokens": recipe.max_tokens,
        **sampling_fields(request, most_stops=4),
        "seed": recipe.seed_for(request.job),
    }
    if request.host == "api.openai.com":  # it rejects fields that it does not know; the others ignore them
        return body
    if request.prompter.encoder:
        body["stop_token_ids"] = list(request.prompter.encoder.stop_ids)
    neutral_sampling = {"top_k": -1, "min_p": 0.0}
    vllm_and_sglang = {"repetition_penalty": 1.0, "skip_special_tokens": False, "spaces_between_special_tokens": False}
    llama_cpp = {"repeat_penalty": 1.0, "cache_prompt": False, "preserved_tokens": list(recipe.preset.stop_tokens)}
    return body | neutral_sampling | vllm_and_sglang | llama_cpp


_API = Api(
    url_variable="OPENAI_BASE_URL",
    root="/v1",
    path="/completions",
    key_variable="OPENAI_API_KEY",
    body=_body,
    read=read_first_choice,
)

BACKEND = Backend(partial(Server, _API), flags=("--send-suffix", "--base-url", "--tokenizer"))
