"""Asking a server for completions: concurrently, with retries, and without showing the API key."""

import contextlib
import email.utils
import json
import os
import random
import re
import threading
import time
import urllib.parse
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import httpx

from fim._base.errors import FimError
from fim._base.parallel import in_threads
from infilling_eval._generate.backends.api import (
    NO_REASON,
    Api,
    Body,
    Description,
    Request,
    read_reply,
    stop_strings_in,
    without_stop_strings,
)
from infilling_eval._generate.backends.base import USED_FOR_COMPLETION, Failure, ModelChanged
from infilling_eval._generate.backends.unsupported_params import UnsupportedParams
from infilling_eval._generate.config import Job
from infilling_eval._generate.models import ModelSource
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.stopping import Reply

SERVER_OPTIONS = USED_FOR_COMPLETION | {"base_url", "send_suffix"}

# In seconds.
FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 30
RATE_LIMIT_WINDOW = 70  # most limits are for a minute
_LONGEST_RETRY_AFTER = 900
_TIMEOUT = httpx.Timeout(600, connect=10)
_DESCRIPTION_TIMEOUT = 10

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_BAD_KEY = (401, 402, 403)
_BAD_ADDRESS = (404, 405)
_TRY_LATER = (408, 409, 425, 429)
_NOT_READY = (429, 502, 503)
_MAY_REFUSE_A_FIELD = (400, 422, 500)
_RECHECKS = 2  # of a refusal, which may have been a passing fault

_OTHER_SHAPE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)  # from reading unexpected JSON
_TOO_LONG = re.compile(r"context (length|size|window)", re.IGNORECASE)
_FLAGS = {"temperature": "--temperature", "top_p": "--top-p", "max_tokens": "--max-tokens"}

_CANNOT_HEAL = Failure(
    "the model did not write the held-back end of the prompt again, and the server cannot make it",
    is_refusal=True,
    remedy="use llama-server, vLLM or --backend transformers, or else --no-heal, with another -o,",
)


class Attempt(NamedTuple):
    """The outcome of one request."""

    outcome: Reply | Failure
    may_retry: bool
    status: int | None = None
    error: str = ""  # the response's whole text, which may hold secrets and is never shown


class Server:
    """A `Model` behind HTTP. A job passes `_complete`, `_ask` (retries), `_attempt` (refused fields) and `_post`."""

    def __init__(self, api: Api, prompter: Prompter, _source: ModelSource) -> None:
        self._api = api
        self._prompter = prompter
        self._config = config = prompter.config
        self._url = _endpoint(api, config.base_url)
        self.address = str(self._url.copy_with(userinfo=b"", query=None))
        may_get_vendors_key = _may_get_vendors_key(api, self._url)
        self._key_variable = config.api_key_env or (api.key_variable if may_get_vendors_key else None)
        needs_key = bool(config.api_key_env) or (api.is_hosted and not config.base_url)
        self._key = _read_key(self._key_variable, is_required=needs_key) if self._key_variable else ""
        self._limited_since: float | None = None  # when the server began to answer 429, if it has not let up
        self._gives_finish_reasons: bool | None = None  # None until it has shown
        self._not_before = 0.0  # a server's Retry-After holds for every thread
        self._has_answered = False
        self._unsupported = UnsupportedParams()
        self._accepted: set[str] = set()  # the fields of the requests that have succeeded
        self._dropping_fields = threading.Lock()
        self._description: Description | None = None  # as the server gave it before the first request

    def checkpoint(self) -> dict[str, str]:
        self._description = self._describe()
        return dict(self._description.checkpoint)

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failure]]:
        if self._description is None:
            self._description = self._describe()
        with self._client() as client:
            yield from in_threads(
                lambda job, _thread: (job, self._complete(client, job)), jobs, self._config.concurrency
            )
        self._require_same_checkpoint(self._description.checkpoint, self._describe().checkpoint)

    def _describe(self) -> Description:
        with self._client() as client:
            try:
                description = self._api.describe(partial(self._get, client), self._config)
            except FimError:
                raise
            except _OTHER_SHAPE:
                return Description({})
        checkpoint = {name: self._redacted(value) for name, value in description.checkpoint.items()}
        return description._replace(checkpoint=checkpoint)

    def _require_same_checkpoint(self, before: dict[str, str], now: dict[str, str]) -> None:
        for name, value in before.items():
            if now.get(name, value) != value:
                raise ModelChanged(
                    f"The model at {self.address} changed during the run: its {name} was {value!r}, and is now "
                    f"{now[name]!r}."
                )

    def _body(self, request: Request) -> Body:
        assert self._description is not None
        return self._api.body(request) | self._description.fields

    def _client(self) -> httpx.Client:
        return httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=self._config.concurrency),
            trust_env=self._url.host not in _THIS_MACHINE,  # no proxy for those
        )

    def _get(self, client: httpx.Client, path: str) -> Any:
        """Returns the JSON at a path, or None. A fault is left for the request for a completion to report."""
        url = self._url.copy_with(path=self._url.path.removesuffix(self._api.path) + path)
        for _ in self._tries():
            try:
                response = client.get(url, timeout=_DESCRIPTION_TIMEOUT)
                if response.status_code not in _NOT_READY:
                    return response.json() if response.is_success else None
            except (httpx.HTTPError, ValueError):
                break
        return None

    def _complete(self, client: httpx.Client, job: Job) -> Reply | Failure:
        request = Request(self._prompter, job, self._url.host)
        held = self._prompter.held(job.problem)
        if held.text:
            return self._healed(client, request._replace(held=held)) or _CANNOT_HEAL
        body = self._body(request)
        reply = self._ask(client, request, body)
        if isinstance(reply, Failure):
            return reply
        return self._past_stop_strings(client, request, body, reply)

    def _healed(self, client: httpx.Client, request: Request) -> Reply | Failure | None:
        """Returns the healed completion, or None where the model does not write the held-back text again.

        It is guided only if it must be, since a guide can also keep it from a control token that would end the middle.
        """
        held = request.held.text
        prefix = self._prompter.pieces(request.job.problem).prefix
        if request.held.size and not prefix.endswith(held):  # the tokenizer has altered it
            return None
        body = self._body(request)
        reply = self._ask(client, request, body)
        if isinstance(reply, Failure):
            return reply
        if not reply.text.startswith(held):
            guide = self._api.guide(request)
            body |= guide
            if guide.keys().isdisjoint(self._unsupported.apply(body, request.text)):
                return None
            reply = self._ask(client, request, body)
            if isinstance(reply, Failure) or not reply.text.startswith(held):
                return None
        return self._past_stop_strings(client, request, body, reply._replace(text=reply.text.removeprefix(held)))

    def _past_stop_strings(self, client: httpx.Client, request: Request, body: Body, reply: Reply) -> Reply:
        """Asks again with no stop strings, where one may have matched a token's text and not the token."""
        stop_strings = stop_strings_in(self._unsupported.apply(body, request.text))
        suspects = self._prompter.stop_tokens.suspects(request.job.problem, reply, stop_strings)
        if not suspects:
            return reply
        whole = self._ask(client, request, without_stop_strings(body))
        if isinstance(whole, Failure) or not whole.text.startswith(request.held.text + reply.text):
            return reply._replace(doubtful_token=" or ".join(string.strip() for string in suspects))
        whole = whole._replace(text=whole.text.removeprefix(request.held.text))
        if whole.text.removeprefix(reply.text).startswith(tuple(suspects)):
            return whole
        return reply

    def _ask(self, client: httpx.Client, request: Request, body: Body) -> Reply | Failure:
        for _ in self._tries():
            attempt = self._attempt(client, request.text, body)
            while self._is_within_a_rate_limit(attempt):
                attempt = self._attempt(client, request.text, body)
            attempt = self._unless_cut_off(client, request.text, body, attempt)
            if not attempt.may_retry:
                break
        reply = attempt.outcome
        if isinstance(reply, Failure):
            return reply
        text = self._prompter.without_echo(request.job.problem, reply.text, request.held.text)
        return reply._replace(text=text, refused=self._unsupported.descriptions())

    def _is_within_a_rate_limit(self, attempt: Attempt) -> bool:
        """Returns whether the request met a rate limit whose window is still open. That uses up no retry."""
        since = self._limited_since
        if attempt.status != 429 or since is None or self._config.retries == 0:
            return False
        return time.monotonic() - since < RATE_LIMIT_WINDOW

    def _unless_cut_off(self, client: httpx.Client, text_prompt: str, body: Body, attempt: Attempt) -> Attempt:
        """Fails a reply with no finish reason, unless a second request shows that the server never gives one."""
        if _lacks_finish_reason(attempt) and self._gives_finish_reasons is None:
            attempt = self._attempt(client, text_prompt, body)
            if _lacks_finish_reason(attempt) and self._gives_finish_reasons is None:
                self._gives_finish_reasons = False
        if _lacks_finish_reason(attempt) and self._gives_finish_reasons:
            return Attempt(Failure("status 200 with a reply that was cut off", is_refusal=True), may_retry=True)
        return attempt

    def _tries(self) -> Iterator[None]:
        """Yields once, and again after an exponential backoff for each retry."""
        yield
        backoff = FIRST_WAIT
        for _ in range(self._config.retries):
            time.sleep(backoff * random.uniform(0.5, 1))
            backoff = min(backoff * 2, _LONGEST_BACKOFF)
            yield

    def _attempt(self, client: httpx.Client, text_prompt: str, body: Body) -> Attempt:
        """Makes the request, and makes it again with fewer optional fields if the server refuses it."""
        unsupported = self._unsupported
        sent = unsupported.apply(body, text_prompt)
        attempt = self._post(client, sent)
        if isinstance(attempt.outcome, Reply):
            self._accepted.update(sent)
        if attempt.status not in _MAY_REFUSE_A_FIELD:
            return attempt
        with self._dropping_fields:
            if self._unsupported == unsupported:
                return self._with_fewer_fields(client, text_prompt, body, attempt)
        return self._attempt(client, text_prompt, body)  # another thread has dropped some meanwhile

    def _with_fewer_fields(self, client: httpx.Client, text_prompt: str, body: Body, refusal: Attempt) -> Attempt:
        """Drops fields until the request succeeds. They stay dropped only if the server goes on refusing them."""
        trial, attempt = self._unsupported, refusal
        while attempt.status in _MAY_REFUSE_A_FIELD:
            fewer = trial.after_refusal(trial.apply(body, text_prompt), attempt.error, self._accepted)
            if fewer is None:
                return refusal
            trial = fewer
            attempt = self._post(client, trial.apply(body, text_prompt))
        if isinstance(attempt.outcome, Failure):
            return attempt
        for _ in range(_RECHECKS):
            again = self._post(client, self._unsupported.apply(body, text_prompt))
            if again.status not in _MAY_REFUSE_A_FIELD:
                return again
        self._unsupported = trial
        return attempt

    def _post(self, client: httpx.Client, body: Body) -> Attempt:
        self._wait_until_allowed()
        started = time.perf_counter()
        try:
            response = client.post(self._url, json=body)
        except httpx.HTTPError as error:
            message = self._redacted(f"{type(error).__name__}: {error}")
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) and not self._has_answered:
                raise FimError(
                    f"Nothing answers at {self.address} ({message}). Start the server, or check --base-url."
                ) from None
            return Attempt(Failure(message), may_retry=True)
        seconds = time.perf_counter() - started
        self._has_answered = True
        reply = self._reply_in(response) or self._recovered(client, body, response)
        if reply:
            assert self._description is not None
            self._limited_since = None
            if reply.finish_reason != NO_REASON:
                self._gives_finish_reasons = True
            reply = reply._replace(warnings=self._description.warnings, seconds=seconds)
            return Attempt(reply, may_retry=False, status=200)
        return self._failed_attempt(response)._replace(status=response.status_code, error=response.text)

    def _wait_until_allowed(self) -> None:
        while time.monotonic() < self._not_before:  # another thread may put it later meanwhile
            time.sleep(max(0.0, self._not_before - time.monotonic()))

    def _reply_in(self, response: httpx.Response) -> Reply | None:
        if response.status_code != 200:
            return None
        try:
            answer = response.json()
        except (ValueError, RecursionError):
            return None
        reply = read_reply(self._api, answer)
        if reply is None:
            return None
        self._api.examine(response, self._config)
        name = answer.get("model")
        served_as = self._redacted(name) if isinstance(name, str) else None
        return reply._replace(served_as=served_as)

    def _recovered(self, client: httpx.Client, body: Body, response: httpx.Response) -> Reply | None:
        try:
            return self._api.recover(response, lambda again: client.post(self._url, json=again), body)
        except (httpx.HTTPError, *_OTHER_SHAPE):
            return None

    def _failed_attempt(self, response: httpx.Response) -> Attempt:
        """Returns the failure that a response stands for. It raises FimError where every request would fail."""
        status = response.status_code
        text = self._redacted(response.text)
        message = f"status {status}: {text}"
        if status in _BAD_KEY and self._key_variable is None:
            api = self._api
            reason = f", since {api.key_variable} is for {api.vendor_host}" if api.key_variable else ""
            raise FimError(
                f"{self.address} answered {message}. It was sent no key{reason}. Name the variable that holds this "
                "server's key with --api-key-env."
            )
        if status in _BAD_KEY or (status == 429 and "insufficient_quota" in response.text):
            key = f"the key in {self._key_variable}" if self._key_variable else "the key"
            raise FimError(f"{self.address} answered {message}. Check {key}, and its account.")
        if status in _BAD_ADDRESS or response.is_redirect:
            raise FimError(f"{self.address} answered {message}. Check --base-url, --backend and --model.")
        wait = _retry_after(response)
        if status == 429 and "Retry-After" not in response.headers:
            wait = self._rate_limit_wait()
        if wait > _LONGEST_RETRY_AFTER:
            raise FimError(f"{self.address} asks for a wait of {wait:.0f} s. Run the same command again after that.")
        self._not_before = max(self._not_before, time.monotonic() + wait)

        if status == 200:
            unfinished = Failure(f"status 200 without a finished completion: {text}", is_refusal=True)
            return Attempt(unfinished, may_retry=True)
        remedy = self._remedy(response)
        is_server_error = status >= 500 and status != 501  # 501 is "not implemented"
        if status in _TRY_LATER or is_server_error:
            return Attempt(Failure(message, remedy=remedy), may_retry=True)
        return Attempt(Failure(message, is_refusal=True, remedy=remedy), may_retry=False)

    def _rate_limit_wait(self) -> float:
        """Returns the seconds to wait, which grow with the time for which the server has been refusing."""
        now = time.monotonic()
        since = self._limited_since = self._limited_since or now
        return min(FIRST_WAIT + (now - since) / 2, RATE_LIMIT_WINDOW / 7)

    def _remedy(self, response: httpx.Response) -> str:
        """Returns the advice for a refusal of what the user asked for, which is never left out."""
        words = set(re.findall(r"\w+", response.text.lower()))
        if "infill" in words and response.status_code == 501:
            return "start llama-server with the ids of the model's sentinels, as a tuned model's llama-server.sh does,"
        may_leave_out_suffix = self._config.send_suffix and not self._config.is_hosted
        if may_leave_out_suffix and words & {"suffix", "insert"}:
            return "give the model's --preset, leave out --send-suffix"
        if _TOO_LONG.search(response.text):
            return "give --max-prompt-tokens and --max-tokens that fit the model's context, with another -o,"
        flags = [flag for field, flag in _FLAGS.items() if field in words]
        if len(flags) == 1:  # an error that quotes the whole request names them all
            return f"give a {flags[0]} that the server takes"
        if may_leave_out_suffix and response.status_code in _MAY_REFUSE_A_FIELD:
            return "fix the cause, or leave out --send-suffix in case the server takes no suffix,"
        return "fix the cause"

    def _redacted(self, text: str) -> str:
        """Returns one short line with no secret in it. All that is shown of a server's text passes through here."""
        with contextlib.suppress(ValueError, RecursionError):  # servers escape JSON in different ways
            text = json.dumps(json.loads(text), ensure_ascii=False)
        for secret in (self._key, self._url.password, *self._url.params.values()):
            if not secret:
                continue
            as_in_json = json.dumps(secret).removeprefix('"').removesuffix('"')
            as_in_a_url = urllib.parse.quote(secret, safe="")
            for spelling in (secret, as_in_json, as_in_a_url):
                text = text.replace(spelling, "[hidden]")
        return " ".join(text.split())[:300]


def _endpoint(api: Api, base_url: str | None) -> httpx.URL:
    if not base_url and api.url_variable:
        base_url = os.environ.get(api.url_variable)
    try:
        url = httpx.URL(base_url or api.default_url or "")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise FimError("--base-url must be the server's http or https address, such as http://localhost:8000/v1.")
    root = url.path.rstrip("/").removesuffix(api.path) or api.root
    return url.copy_with(path=root + api.path)


def _may_get_vendors_key(api: Api, url: httpx.URL) -> bool:
    """Returns whether the address is the vendor's, or the one that the environment has beside the key."""
    if (url.scheme, url.host) == ("https", api.vendor_host):
        return True
    try:
        usual = httpx.URL(os.environ.get(api.url_variable or "", ""))
    except httpx.InvalidURL:
        return False
    return (usual.scheme, usual.host, usual.port) == (url.scheme, url.host, url.port)


def _lacks_finish_reason(attempt: Attempt) -> bool:
    return isinstance(attempt.outcome, Reply) and attempt.outcome.finish_reason == NO_REASON


def _read_key(variable: str, *, is_required: bool) -> str:
    key = os.environ.get(variable, "").strip()
    if is_required and not key:
        raise FimError(f"The environment variable {variable} is not set. Put the API key in it.")
    if not (key.isascii() and key.isprintable()):
        raise FimError(f"{variable} holds a character that no API key has. Set it again.")
    return key


def _retry_after(response: httpx.Response) -> float:
    """Returns the seconds that the Retry-After header asks for. It gives those, or a date."""
    value = response.headers.get("Retry-After", "0")
    with contextlib.suppress(ValueError):
        return max(0.0, float(value))
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    return 0.0
