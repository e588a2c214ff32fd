"""What each kind of server is sent, and how its answer is read. docs/generating.md gives the reasons."""

from collections.abc import Callable
from typing import Any, NamedTuple

from fim._tokens.encoder import Encoder
from infilling_eval._generate.recipe import Job, Recipe, Reply

Body = dict[str, Any]


class Request(NamedTuple):
    recipe: Recipe
    job: Job
    encoder: Encoder | None  # with one, the prompt is sent as ids
    host: str


class Protocol(NamedTuple):
    default_url: str | None
    root: str  # the path that a bare host gets
    path: str
    key_variable: str
    build: Callable[[Request], Body]
    read: Callable[[Any], tuple[Any, Any]]
    own_preset: str | None = None  # a hosted service builds the prompt itself, in this format


def _sampling(recipe: Recipe, stop_limit: int | None) -> Body:
    return {"temperature": recipe.temperature, "top_p": recipe.top_p, "stop": recipe.stops(stop_limit)}


def _prompt(request: Request) -> Body:
    recipe, problem = request.recipe, request.job.problem
    if recipe.send_suffix:
        # Ollama and SGLang take an empty suffix to mean no FIM. A newline is what follows in the program.
        return {"prompt": problem.prompt, "suffix": problem.suffix or "\n"}
    if request.encoder:
        return {"prompt": request.encoder._builder.prompt(problem.prompt, problem.suffix, recipe.order).tolist()}
    return {"prompt": recipe.prompt(problem)}


def _openai(request: Request) -> Body:
    recipe = request.recipe
    body = {"model": recipe.model, **_prompt(request), "max_tokens": recipe.max_tokens, **_sampling(recipe, 4)}
    body["seed"] = recipe.seed_for(request.job)
    if request.host == "api.openai.com":  # it rejects fields that it does not know; the others ignore them
        return body
    if request.encoder:
        body["stop_token_ids"] = list(request.encoder.stop_ids)
    vllm_and_sglang = {"repetition_penalty": 1.0, "skip_special_tokens": False, "spaces_between_special_tokens": False}
    llama_cpp = {"repeat_penalty": 1.0, "cache_prompt": False, "preserved_tokens": list(recipe.preset._controls)}
    return body | {"top_k": -1, "min_p": 0.0} | vllm_and_sglang | llama_cpp


def _ollama(request: Request) -> Body:
    recipe = request.recipe
    neutral = {"top_k": 0, "min_p": 0.0, "repeat_penalty": 1.0}
    options = {
        "num_predict": recipe.max_tokens,
        **_sampling(recipe, None),
        "seed": recipe.seed_for(request.job),
        **neutral,
    }
    flags = {"raw": not recipe.send_suffix, "stream": False, "truncate": False}
    return {"model": recipe.model, **_prompt(request), **flags, "options": options}


def _hosted(request: Request, stop_limit: int) -> Body:
    recipe, problem = request.recipe, request.job.problem
    body = {"model": recipe.model, "prompt": problem.prompt, "suffix": problem.suffix, "max_tokens": recipe.max_tokens}
    return body | _sampling(recipe, stop_limit)


def _mistral(request: Request) -> Body:
    return _hosted(request, 4) | {"random_seed": request.recipe.seed_for(request.job)}


def _read_choice(answer: Any) -> tuple[Any, Any]:
    return answer["choices"][0]["text"], answer["choices"][0].get("finish_reason")


def _read_message(answer: Any) -> tuple[Any, Any]:
    content = answer["choices"][0]["message"]["content"]
    text = "".join(chunk["text"] for chunk in content) if isinstance(content, list) else content
    return text, answer["choices"][0].get("finish_reason")


def _read_ollama(answer: Any) -> tuple[Any, Any]:
    return answer["response"], answer.get("done_reason") if answer.get("done", True) else "error"


PROTOCOLS = {
    "openai": Protocol(None, "/v1", "/completions", "OPENAI_API_KEY", _openai, _read_choice),
    "ollama": Protocol("http://localhost:11434", "/api", "/generate", "OLLAMA_API_KEY", _ollama, _read_ollama),
    "mistral": Protocol(
        "https://api.mistral.ai", "/v1", "/fim/completions", "MISTRAL_API_KEY", _mistral, _read_message, "codestral"
    ),
    "deepseek": Protocol(
        "https://api.deepseek.com",
        "/beta",
        "/completions",
        "DEEPSEEK_API_KEY",
        lambda r: _hosted(r, 16),
        _read_choice,
        "deepseek",
    ),
}

# These arrive with status 200, and are not completions.
_UNFINISHED = ("error", "abort", "aborted", "content_filter", "insufficient_system_resource", "load", "unload")


def read_reply(protocol: Protocol, answer: Any) -> Reply | None:
    """None where the answer holds no finished completion."""
    try:
        text, reason = protocol.read(answer)
    except (KeyError, IndexError, TypeError, AttributeError):
        return None
    if not isinstance(text, str) or reason in _UNFINISHED or answer.get("error") or not (text or reason):
        return None
    return Reply(text, "length" if reason == "model_length" else str(reason or "unknown"))
