"""Asking a server for completions: concurrently, patiently, and without showing the key."""

import contextlib
import email.utils
import json
import os
import random
import time
import urllib.parse
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import httpx

from fim._base.errors import FimError
from fim._base.threads import in_threads
from infilling_eval._generate.api import Api, Body, Request, read_reply
from infilling_eval._generate.backend import Failure, Transport
from infilling_eval._generate.prompter import Prompter, Reply
from infilling_eval._generate.recipe import Job

# In seconds.
FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 30
_LONGEST_RETRY_AFTER = 900
_TIMEOUT = httpx.Timeout(600, connect=10)

_THIS_MACHINE = ("localhost", "127.0.0.1", "::1")
_BAD_KEY = (401, 402, 403)
_BAD_ADDRESS = (404, 405)
_TRY_LATER = (408, 409, 425, 429)


class _Attempt(NamedTuple):
    outcome: Reply | Failure
    may_retry: bool


class Server:
    def __init__(self, api: Api, prompter: Prompter, transport: Transport) -> None:
        self._api = api
        self._prompter = prompter
        self._transport = transport
        self._url = _endpoint(api, transport.base_url)
        self.address = str(self._url.copy_with(userinfo=b"", query=None))
        self._key_variable = transport.api_key_env or api.key_variable
        needs_key = bool(transport.api_key_env) or (api.is_hosted and not transport.base_url)
        self._key = _read_key(self._key_variable, is_required=needs_key)
        self._not_before = 0.0  # a server's Retry-After holds for every thread
        self._has_answered = False

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failure]]:
        concurrency = self._transport.concurrency
        with httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=concurrency),
            trust_env=self._url.host not in _THIS_MACHINE,  # no proxy for those
        ) as client:
            yield from in_threads(lambda job, _thread: (job, self._ask(client, job)), jobs, concurrency)

    def _ask(self, client: httpx.Client, job: Job) -> Reply | Failure:
        body = self._api.body(Request(self._prompter, job, self._url.host))
        attempt = self._post(client, body)
        backoff = FIRST_WAIT
        for _ in range(self._transport.retries):
            if not attempt.may_retry:
                break
            time.sleep(backoff * random.uniform(0.5, 1))
            backoff = min(backoff * 2, _LONGEST_BACKOFF)
            attempt = self._post(client, body)
        return attempt.outcome

    def _post(self, client: httpx.Client, body: Body) -> _Attempt:
        self._wait_until_allowed()
        try:
            response = client.post(self._url, json=body)
        except httpx.HTTPError as error:
            message = self._scrubbed(f"{type(error).__name__}: {error}")
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) and not self._has_answered:
                raise FimError(
                    f"Nothing answers at {self.address} ({message}). Start the server, or check --base-url."
                ) from None
            return _Attempt(Failure(message), may_retry=True)
        self._has_answered = True
        reply = self._reply_in(response)
        if reply:
            return _Attempt(reply, may_retry=False)
        return self._failed_attempt(response)

    def _wait_until_allowed(self) -> None:
        while time.monotonic() < self._not_before:  # another thread may put it later meanwhile
            time.sleep(max(0.0, self._not_before - time.monotonic()))

    def _reply_in(self, response: httpx.Response) -> Reply | None:
        if response.status_code != 200:
            return None
        try:
            return read_reply(self._api, response.json())
        except ValueError:
            return None

    def _failed_attempt(self, response: httpx.Response) -> _Attempt:
        """Raises FimError where every other request would fail too."""
        status = response.status_code
        text = self._scrubbed(response.text)
        message = f"status {status}: {text}"
        if status in _BAD_KEY:
            raise FimError(
                f"{self.address} answered {message}. Check the key in {self._key_variable}, and its account."
            )
        if status in _BAD_ADDRESS or response.is_redirect:
            raise FimError(f"{self.address} answered {message}. Check --base-url, --backend and --model.")
        wait = _retry_after(response)
        if wait > _LONGEST_RETRY_AFTER:
            raise FimError(f"{self.address} asks for a wait of {wait:.0f} s. Run the same command again after that.")
        self._not_before = max(self._not_before, time.monotonic() + wait)

        if status == 200:
            unfinished = Failure(f"status 200 without a finished completion: {text}", is_refusal=True)
            return _Attempt(unfinished, may_retry=True)
        is_server_error = status >= 500 and status != 501  # 501 is "not implemented"
        if status in _TRY_LATER or is_server_error:
            return _Attempt(Failure(message), may_retry=True)
        return _Attempt(Failure(message, is_refusal=True), may_retry=False)

    def _scrubbed(self, text: str) -> str:
        """One short line with no secret in it. Everything that a server says passes through here."""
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


def _read_key(variable: str, *, is_required: bool) -> str:
    key = os.environ.get(variable, "").strip()
    if is_required and not key:
        raise FimError(f"The environment variable {variable} is not set. Put the API key in it.")
    if not (key.isascii() and key.isprintable()):
        raise FimError(f"{variable} holds a character that no API key has. Set it again.")
    return key


def _retry_after(response: httpx.Response) -> float:
    """In seconds. The header gives those, or a date."""
    value = response.headers.get("Retry-After", "0")
    with contextlib.suppress(ValueError):
        return max(0.0, float(value))
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    return 0.0
