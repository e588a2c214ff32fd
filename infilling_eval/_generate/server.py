"""Asking a server for completions: concurrently, patiently, and without showing the key."""

import contextlib
import email.utils
import json
import os
import random
import time
import urllib.parse
from collections.abc import Iterable, Iterator

import httpx

from fim._base.errors import FimError
from fim._base.threads import in_threads
from infilling_eval._generate.protocols import PROTOCOLS, Body, Request, read_reply
from infilling_eval._generate.recipe import Failed, Job, Recipe, Reply

FIRST_WAIT = 0.5
_LONGEST_BACKOFF = 30
_LONGEST_WAIT = 900
_TIMEOUT = httpx.Timeout(600, connect=10)


class Server:
    def __init__(
        self, recipe: Recipe, base_url: str | None, key_variable: str | None, concurrency: int, retries: int
    ) -> None:
        self._recipe = recipe
        self._protocol = protocol = PROTOCOLS[recipe.backend]
        self._concurrency = concurrency
        self._retries = retries
        self._url = _endpoint(base_url or protocol.default_url, protocol.root, protocol.path)
        self.address = str(self._url.copy_with(userinfo=b"", query=None))
        self._variable = key_variable or protocol.key_variable
        self._key = os.environ.get(self._variable, "").strip()
        if not self._key and (key_variable or (protocol.own_preset and not base_url)):
            raise FimError(f"The environment variable {self._variable} is not set. Put the API key in it.")
        if not (self._key.isascii() and self._key.isprintable()):
            raise FimError(f"{self._variable} holds a character that no API key has. Set it again.")
        self._encoder = recipe.encoder(recipe.tokenizer) if recipe.tokenizer else None
        self._not_before = 0.0  # a server's Retry-After holds for every thread
        self._has_answered = False

    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failed]]:
        with httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=_TIMEOUT,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=self._concurrency),
            trust_env=self._url.host not in ("localhost", "127.0.0.1", "::1"),  # no proxy for this machine
        ) as client:
            yield from in_threads(lambda job, _: (job, self._ask(client, job)), jobs, self._concurrency)

    def _ask(self, client: httpx.Client, job: Job) -> Reply | Failed:
        body = self._protocol.build(Request(self._recipe, job, self._encoder, self._url.host))
        for attempt in range(self._retries + 1):
            if attempt:
                time.sleep(min(FIRST_WAIT * 2 ** min(attempt - 1, 16), _LONGEST_BACKOFF) * random.uniform(0.5, 1))
            while (wait := self._not_before - time.monotonic()) > 0:
                time.sleep(wait)
            outcome, may_retry = self._post(client, body)
            if not may_retry:
                break
        return outcome

    def _post(self, client: httpx.Client, body: Body) -> tuple[Reply | Failed, bool]:
        try:
            response = client.post(self._url, json=body)
        except httpx.HTTPError as error:
            said = self._scrubbed(f"{type(error).__name__}: {error}")
            if isinstance(error, httpx.ConnectError | httpx.ConnectTimeout) and not self._has_answered:
                raise FimError(
                    f"Nothing answers at {self.address} ({said}). Start the server, or check --base-url."
                ) from None
            return Failed(said), True
        self._has_answered = True
        status = response.status_code
        if status == 200:
            with contextlib.suppress(ValueError):
                if reply := read_reply(self._protocol, response.json()):
                    return reply, False
        said = f"status {status}{' without a finished completion' * (status == 200)}: {self._scrubbed(response.text)}"
        if status in (401, 402, 403):
            raise FimError(f"{self.address} answered {said}. Check the key in {self._variable}, and its account.")
        if status in (404, 405) or response.is_redirect:
            raise FimError(f"{self.address} answered {said}. Check --base-url, --backend and --model.")
        if (wait := _retry_after(response)) > _LONGEST_WAIT:
            raise FimError(f"{self.address} asks for a wait of {wait:.0f} s. Run the same command again after that.")
        self._not_before = max(self._not_before, time.monotonic() + wait)
        may_retry = status in (200, 408, 409, 425, 429) or (status >= 500 and status != 501)
        return Failed(said, is_refusal=status == 200 or not may_retry), may_retry

    def _scrubbed(self, text: str) -> str:
        with contextlib.suppress(ValueError, RecursionError):  # servers escape JSON in different ways
            text = json.dumps(json.loads(text), ensure_ascii=False)
        for secret in filter(None, (self._key, self._url.password, *self._url.params.values())):
            for form in (secret, json.dumps(secret)[1:-1], urllib.parse.quote(secret, safe="")):
                text = text.replace(form, "[hidden]")
        return " ".join(text.split())[:300]


def _endpoint(base_url: str | None, root: str, path: str) -> httpx.URL:
    try:
        url = httpx.URL(base_url or "")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise FimError("--base-url must be the server's http or https address, such as http://localhost:8000/v1.")
    return url.copy_with(path=(url.path.rstrip("/").removesuffix(path) or root) + path)


def _retry_after(response: httpx.Response) -> float:
    """In seconds. The header gives those, or a date."""
    value = response.headers.get("Retry-After", "0")
    with contextlib.suppress(ValueError):
        return max(0.0, float(value))
    with contextlib.suppress(ValueError):
        return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    return 0.0
