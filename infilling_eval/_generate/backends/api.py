"""What sets one kind of server apart: where it is, what it is sent, and how its answer is read."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import httpx

from fim import FimError, Preset
from infilling_eval._generate.config import GenerationConfig, Job
from infilling_eval._generate.healing import Held
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.stopping import Reply

# --- What sets one kind of server apart: where it is, what it is sent, and how its answer is read.

Body = dict[str, Any]
Get = Callable[[str], Any]  # the JSON at a path beside the API's own, or None
Post = Callable[[Body], httpx.Response]

NO_REASON = "unknown"  # the finish reason of a reply that gives none
# These arrive with status 200, and are not completions.
_UNFINISHED = ("error", "abort", "aborted", "content_filter", "insufficient_system_resource", "load", "unload")


class Request(NamedTuple):
    prompter: Prompter
    job: Job
    host: str
    held: Held = Held()

    @property
    def text(self) -> str:
        return self.prompter.text(self.job.problem).removesuffix(self.held.text)

    @property
    def max_tokens(self) -> int:
        """With room to write again what is held back."""
        return self.prompter.recipe.max_tokens_for(self.job.problem) + self.held.size


class Answer(NamedTuple):
    """As the server gave them, unchecked."""

    text: Any
    finish_reason: Any


class Description(NamedTuple):
    """What a server says of itself before the first request."""

    checkpoint: dict[str, str]
    cautions: tuple[str, ...] = ()
    fields: Body = {}  # that this server alone must be sent  # noqa: RUF012


class Api(NamedTuple):
    root: str  # the path that a bare host gets
    path: str
    key_variable: str
    vendor_host: str  # where the key in that variable may go
    body: Callable[[Request], Body]
    read: Callable[[Any], Answer]
    default_url: str | None = None
    url_variable: str | None = None  # an environment variable that stands in for --base-url
    is_hosted: bool = False  # at its default address, it needs a key
    # It raises FimError for a server that would spoil the samples.
    describe: Callable[[Get, GenerationConfig], Description] = lambda get, recipe: Description({})
    # Given a successful response, it raises FimError where the completion must not be kept.
    examine: Callable[[httpx.Response, GenerationConfig], None] = lambda response, recipe: None
    # The completion behind a response that holds no finished one, where the server has such a habit.
    recover: Callable[[httpx.Response, Post, Body], Reply | None] = lambda response, post, body: None
    # The fields that make a completion open with the request's held-back text, where the server may have such.
    guide: Callable[[Request], Body] = lambda request: {}


def prompt_fields(request: Request, *, takes_ids: bool) -> Body:
    """For a self-hosted server: the pieces, the prompt's ids, or its text."""
    prompter = request.prompter
    problem = request.job.problem
    if prompter.recipe.send_suffix:
        pieces = prompter.pieces(problem)
        # Ollama and SGLang take an empty suffix to mean no FIM. A newline is what follows in the program.
        return {"prompt": pieces.prefix, "suffix": pieces.suffix or "\n"}
    if prompter.tokens and takes_ids:
        return {"prompt": prompter.ids(problem)[: -request.held.size or None]}
    return {"prompt": request.text}


def sampling_fields(request: Request, most_stops: int | None) -> Body:
    recipe = request.prompter.recipe
    stops = request.prompter.stops(request.job.problem, most_stops, request.held.text)
    return {"temperature": recipe.temperature, "top_p": recipe.top_p, "stop": stops}


def hosted_body(request: Request, most_stops: int) -> Body:
    """For a service that always builds the prompt itself."""
    recipe = request.prompter.recipe
    pieces = request.prompter.pieces(request.job.problem)
    prefix = pieces.prefix.removesuffix(request.held.text)
    body = {"model": recipe.model, "prompt": prefix, "suffix": pieces.suffix, "max_tokens": request.max_tokens}
    return body | sampling_fields(request, most_stops)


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
    """None where the response holds no finished completion."""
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
        prompt_tokens=_count(response, "prompt_tokens", "prompt_eval_count"),
        completion_tokens=_count(response, "completion_tokens", "eval_count"),
    )


def _count(response: Any, name: str, ollamas_name: str) -> int | None:
    usage = response.get("usage")
    count = usage.get(name) if isinstance(usage, dict) else response.get(ollamas_name)
    return count if type(count) is int and count >= 0 else None


# --- Finding by experiment which of the fields that we add a server refuses, and going on without those.

# Without one of these, the samples would not be those that were asked for.
_NEEDED = ("model", "prompt", "suffix", "max_tokens", "temperature", "raw", "stream", "truncate", "options")
_SAME_MEANING = {"top_k": 0}  # servers differ over whether -1 or 0 turns it off
_LONGEST_WAIT_FOR_OTHERS = 30  # seconds


class Inconclusive(Exception):
    """The server failed for another reason, so an experiment showed nothing."""


class _Terms(NamedTuple):
    left_out: tuple[str, ...] = ()
    replaced: tuple[str, ...] = ()
    prompt_as_text: bool = False

    def applied(self, body: Body, text_prompt: str) -> Body:
        sent = {name: value for name, value in body.items() if name not in self.left_out}
        sent |= {name: _SAME_MEANING[name] for name in self.replaced}
        if self.prompt_as_text:
            sent["prompt"] = text_prompt
        return sent


class Concessions:
    """One server's terms, shared by the threads that ask it."""

    def __init__(self) -> None:
        self._terms = _Terms()
        self._have_worked = False
        self._in_flight = 0
        self._landed = threading.Condition()
        self._one_negotiator = threading.Lock()

    @property
    def refused(self) -> tuple[str, ...]:
        terms = self._terms
        words = [*terms.left_out, *(f"{name} of -1 (it took {_SAME_MEANING[name]})" for name in terms.replaced)]
        if terms.prompt_as_text:
            words.append("a prompt as --tokenizer's ids (it took text)")
        return tuple(words)

    def applied(self, body: Body, text_prompt: str) -> Body:
        return self._terms.applied(body, text_prompt)

    @contextlib.contextmanager
    def in_flight(self) -> Iterator[None]:
        with self._landed:
            self._in_flight += 1
        try:
            yield
        finally:
            with self._landed:
                self._in_flight -= 1
                self._landed.notify_all()

    def confirm(self) -> None:
        """The server gave a completion on these terms."""
        self._have_worked = True

    def negotiate(self, body: Body, text_prompt: str, sent: Body, error: str, takes: Callable[[Body], bool]) -> bool:
        """`sent`, a form of `body`, met `error`. Returns whether the request is worth making again at once."""
        with self._one_negotiator:
            if self.applied(body, text_prompt) != sent:  # another thread has found the terms meanwhile
                return True
            with self._landed:  # one success among the requests under way shows that the fields are not to blame
                self._landed.wait_for(lambda: self._have_worked or not self._in_flight, _LONGEST_WAIT_FOR_OTHERS)
            added = [name for name in _added_fields(sent) if sent[name] != []]
            is_named = not set(re.findall(r"\w+", error)).isdisjoint(added)
            if not added or (self._have_worked and not is_named):
                return False
            try:
                terms = _find_terms(self._terms, added, lambda trial: takes(trial.applied(body, text_prompt)), sent)
            except Inconclusive:
                return False
            if terms is None:
                return False
            self._terms = terms
            self._have_worked = True
            return True


def _added_fields(body: Body) -> list[str]:
    """A top-p of 1 asks for nothing, and some servers take only less."""
    is_ours = {name: name not in _NEEDED for name in body} | {"top_p": body.get("top_p") == 1}
    return [name for name in body if is_ours[name]]


def _find_terms(failed: _Terms, added: list[str], works: Callable[[_Terms], bool], sent: Body) -> _Terms | None:
    """The terms that give up least. None if the request fails without all that we added, too."""
    without_all = failed._replace(left_out=(*failed.left_out, *added), replaced=())
    fallbacks = [without_all]
    if "stop" in added:  # nearly every server takes it
        fallbacks.insert(0, _restored(without_all, "stop"))
    if not isinstance(sent["prompt"], str):
        fallbacks += [fallback._replace(prompt_as_text=True) for fallback in fallbacks]
    terms = next(filter(works, fallbacks), None)
    if terms is None:
        return None
    with_every_field = failed._replace(prompt_as_text=terms.prompt_as_text)
    if works(with_every_field):
        return with_every_field
    for name in added:
        restored = _restored(terms, name)
        replaced = restored._replace(replaced=(*terms.replaced, name))
        if restored == terms or works(restored):
            terms = restored
        elif name in _SAME_MEANING and works(replaced):
            terms = replaced
    return terms


def _restored(terms: _Terms, name: str) -> _Terms:
    return terms._replace(left_out=tuple(other for other in terms.left_out if other != name))


# --- Servers on llama.cpp that leave control tokens out of their text, where no stop string and no cut can find them.

# Besides the model's own end token, llama.cpp ends generation at these.
_STOPS_AT = ("<|endoftext|>", "<|file_sep|>", "<|repo_name|>", "<|fim_pad|>", "<fim_pad>", "<fim-pad>", "▁<EOT>")


def refuse_hidden_ends(server: str, preset: Preset) -> None:
    hidden = [token for token in (preset.middle_end, preset.file) if token and token not in _STOPS_AT]
    if hidden:
        raise FimError(
            f"{server} leaves control tokens out of its text, and does not stop at {' or '.join(hidden)}, so what the "
            "model writes after that would join the middle. Use llama-server or vLLM with --backend openai, or "
            "--backend transformers."
        )
