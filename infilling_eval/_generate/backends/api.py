"""What sets one kind of server apart: where it is, what it is sent, and how its answer is read."""

from collections.abc import Callable
from typing import Any, NamedTuple

import httpx

from infilling_eval._generate.config import GenerationConfig, Job
from infilling_eval._generate.healing import Held
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.stopping import Reply

Body = dict[str, Any]
Get = Callable[[str], Any]  # the JSON at a path beside the API's own, or None
Post = Callable[[Body], httpx.Response]

NO_REASON = "unknown"  # the finish reason of a reply that gives none
# These arrive with status 200, and are not completions.
_UNFINISHED = ("error", "abort", "aborted", "content_filter", "insufficient_system_resource", "load", "unload")


class Request(NamedTuple):
    """One job, as an `Api` builds its request body from it."""

    prompter: Prompter
    job: Job
    host: str
    held: Held = Held()

    @property
    def text(self) -> str:
        return self.prompter.text(self.job.problem).removesuffix(self.held.text)

    @property
    def max_tokens(self) -> int:
        """The completion's limit, with room to write again what healing holds back."""
        return self.prompter.config.max_tokens_for(self.job.problem) + self.held.size


class Answer(NamedTuple):
    """The text and the finish reason as the server gave them, unchecked."""

    text: Any
    finish_reason: Any


class Description(NamedTuple):
    """What a server says of itself before the first request."""

    checkpoint: dict[str, str]
    warnings: tuple[str, ...] = ()
    fields: Body = {}  # that this server alone must be sent  # noqa: RUF012


class Api(NamedTuple):
    """One kind of server. `Server` does the rest for all of them."""

    root: str  # the path that a bare host gets
    path: str
    body: Callable[[Request], Body]
    read: Callable[[Any], Answer]
    key_variable: str | None = None
    vendor_host: str | None = None  # where the key in that variable may go
    default_url: str | None = None
    url_variable: str | None = None  # an environment variable that stands in for --base-url
    is_hosted: bool = False  # at its default address, it needs a key
    # It raises FimError for a server that would spoil the samples.
    describe: Callable[[Get, GenerationConfig], Description] = lambda get, config: Description({})
    # Given a successful response, it raises FimError where the completion must not be kept.
    examine: Callable[[httpx.Response, GenerationConfig], None] = lambda response, config: None
    # The completion behind a response that holds no finished one, where the server has such a quirk.
    recover: Callable[[httpx.Response, Post, Body], Reply | None] = lambda response, post, body: None
    # The fields that make a completion open with the request's held-back text, where the server may have such.
    guide: Callable[[Request], Body] = lambda request: {}


def prompt_fields(request: Request, *, takes_ids: bool) -> Body:
    """Returns the prompt for a self-hosted server: its prefix and suffix, its token ids, or its text."""
    prompter = request.prompter
    problem = request.job.problem
    if prompter.config.send_suffix:
        pieces = prompter.pieces(problem)
        # Ollama and SGLang take an empty suffix to mean no FIM. A newline is what follows in the program.
        return {"prompt": pieces.prefix, "suffix": pieces.suffix or "\n"}
    if prompter.tokens and takes_ids:
        return {"prompt": prompter.ids(problem)[: -request.held.size or None]}
    return {"prompt": request.text}


def sampling_fields(request: Request, most_stops: int | None) -> Body:
    config = request.prompter.config
    stops = request.prompter.stops(request.job.problem, most_stops, request.held.text)
    return {"temperature": config.temperature, "top_p": config.top_p, "stop": stops}


def hosted_body(request: Request, most_stops: int) -> Body:
    """Returns the request for a service that always builds the prompt itself."""
    config = request.prompter.config
    pieces = request.prompter.pieces(request.job.problem)
    prefix = pieces.prefix.removesuffix(request.held.text)
    body = {"model": config.model, "prompt": prefix, "suffix": pieces.suffix, "max_tokens": request.max_tokens}
    return body | sampling_fields(request, most_stops)


def grammar_for(opening: str) -> str:
    """Returns llama.cpp's grammar for any text with this opening."""
    literal = "".join(f"\\U{ord(character):08X}" for character in opening)
    return f'root ::= "{literal}" [^\\x00]*'


def stop_strings_in(body: Body) -> list[str]:
    strings: list[str] = body.get("options", body).get("stop", [])
    return strings


def without_stop_strings(body: Body) -> Body:
    if "options" in body:
        return body | {"options": without_stop_strings(body["options"])}
    return body | {"stop": []}


def read_first_choice(response: Any) -> Answer:
    choice = response["choices"][0]
    return Answer(choice["text"], choice.get("finish_reason"))


def read_reply(api: Api, response: Any) -> Reply | None:
    """Returns the completion in a response's JSON, or None where it holds no finished one."""
    try:
        text, reason = api.read(response)
    except (KeyError, IndexError, TypeError, AttributeError):
        return None
    if not isinstance(text, str) or reason in _UNFINISHED or response.get("error"):
        return None
    if not text and not reason:  # an empty middle counts only if the server says why it stopped
        return None
    return Reply(
        text,
        "length" if reason == "model_length" else str(reason or NO_REASON),
        prompt_tokens=_count(response, "prompt_tokens", "prompt_eval_count", "tokens_evaluated"),
        completion_tokens=_count(response, "completion_tokens", "eval_count", "tokens_predicted"),
    )


def _count(response: Any, name: str, ollamas_name: str, infills_name: str) -> int | None:
    usage = response.get("usage")
    count = usage.get(name) if isinstance(usage, dict) else response.get(ollamas_name, response.get(infills_name))
    return count if type(count) is int and count >= 0 else None
