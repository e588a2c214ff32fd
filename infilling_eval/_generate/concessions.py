"""Finding by experiment which of the fields that we add a server refuses, and going on without those."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterator
from typing import NamedTuple

from infilling_eval._generate.api import Body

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
