"""Finding a secret in a text.

One pass finds the literal marks of all rules. A rule then reads only a bounded stretch around each of its marks, so
the time is linear however long the lines are.
"""

import functools
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from ahocorasick_rs import BytesAhoCorasick, Implementation

from fim._inputs.filters.secret_formats import Format, formats
from fim._inputs.filters.secret_values import is_password, is_placeholder, is_random, is_token, is_url_password

Rule: TypeAlias = Callable[[str, int], str | None]  # from a text and a mark's place to the kind of secret there

_REACH = 4000  # characters after a mark
_BLOCK = 2**18  # characters searched for marks at a time, which bounds the list of them
_LONGEST_MARK = 32

_WITHIN_WORD = re.compile(r"(?<=[A-Za-z0-9])(?<!\\[nrt])(?<!%[0-9A-F]{2})")
_SHORT_MARK = 4  # a mark up to this long turns up by chance inside words and base64
_KEY_HEADER = re.compile(r"BEGIN (?:[A-Z0-9]+ ){0,2}PRIVATE KEY(?: BLOCK)?|PuTTY-User-Key-File-\d")
_KEY_BODY = re.compile(r"(?:[A-Za-z0-9+/]|\\/){40,}")
_KEY_BODY_WITHIN = 500  # characters, with room for the fields of an encrypted key
_URL = re.compile(
    r"://(?P<user>[^\s:/?#@\"'`]{0,100}):(?P<password>[^\s/@\"'`\\]{1,200})@(?P<host>[\w.\[${%<-]{1,200})"
)
_STOCK_HOST = re.compile(r"(?:^|\.)(?:example(?:\.\w+)?|invalid|test|host|hostname)$")
_AUTHORIZATION = re.compile(r"(?:bearer|basic|token) +(?P<value>[\w+/.=-]{20,400})", re.IGNORECASE | re.ASCII)

_NAME_MARKS = ("pass", "pwd", "secret", "token", "key", "credential", "auth", "contrasena")
_ASSIGNMENT = re.compile(
    r"""
    (?P<name>[\w-]{1,40}+)
    (?:
        (?:\\?["'])?\]?                           # the end of a quoted name
        (?:\[\d*\]|:\ ?[&\w]{1,12}(?=\ ?=)|\ string)?  # a type
        (?:[ \t]{0,40}(?::=|=>|={1,3}|:|(?P<call>\()|\ value=)|(?P<comma>(?<=["']),)|(?=\ +"))
        \s{0,40}[bru@]?\\?(?P<quote>["'`])(?P<quoted>[!#-&(-\[\]-~]{8,400}+)\\?(?P=quote)
    |
        (?:[ \t]{0,40}[=:][ \t]{0,40}|>)
        (?P<bare>[\w+/=.~!@#$%^*-]{8,400}+)(?=[\s"'`;&<]|\Z)
    )
    """,
    re.VERBOSE | re.ASCII,
)
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_PASSWORD_NAME = re.compile(r"(?:password|passwd|passphrase|(?:db|key|_)pass|^pass|pwd|secret|secret_key|contrasena)$")
_TOKEN_NAME = re.compile(r"(?:password|secret|token|(?:key|credential)s?|(?:^|_)auth)(?:_(?:base|value|prod|live))?$")
_HARMLESS_NAME = re.compile(r"hash|digest|sha_|md_|pub|cache|checksum|web_?socket|page|next|^keys?$|^pwd$")
_SETTER_NAME = re.compile(r"password|secret|token|\w+_(?:secret|token)|(?:api|access|secret)_key")  # as in builders
_CODE = re.compile(r"[A-Za-z_*!][A-Za-z_]*\d*(?:[._*+/-]\w+)*|0x\w+")


class Finding(NamedTuple):
    kind: str
    line: int


def find_secret(text: str) -> Finding | None:
    for place, rule in _marked_places(text):
        kind = rule(text, place)
        if kind:
            return Finding(kind=kind, line=text.count("\n", 0, place) + 1)
    return None


class _Marks:
    def __init__(self, rules: list[tuple[str, Rule]]) -> None:
        self._rules = [rule for _, rule in rules]
        self._automaton = BytesAhoCorasick([mark.encode() for mark, _ in rules], implementation=Implementation.DFA)

    def places(self, block: bytes, offset: int) -> Iterator[tuple[int, Rule]]:
        for index, start, _ in self._automaton.find_matches_as_indexes(block, overlapping=True):
            yield offset + start, self._rules[index]


def _marked_places(text: str) -> Iterator[tuple[int, Rule]]:
    for offset in range(0, len(text), _BLOCK):
        block = text[offset : offset + _BLOCK + _LONGEST_MARK].encode("ascii", "replace")  # one byte a character
        yield from _exact_marks().places(block, offset)
        yield from _lower_case_marks().places(block.lower(), offset)


@functools.cache
def _exact_marks() -> _Marks:
    rules: list[tuple[str, Rule]] = [("BEGIN ", _private_key), ("PuTTY-", _private_key), ("://", _url_password)]
    for each in formats():
        for mark in each.marks:
            starts_word = each.lead == 0 and len(mark) <= _SHORT_MARK
            rules.append((mark, functools.partial(_token, each, starts_word)))
    return _Marks(rules)


@functools.cache
def _lower_case_marks() -> _Marks:
    rules: list[tuple[str, Rule]] = [(mark, _assignment) for mark in _NAME_MARKS]
    rules += [(mark, _authorization) for mark in ("bearer ", "basic ", "token ")]
    return _Marks(rules)


def _token(form: Format, starts_word: bool, text: str, place: int) -> str | None:
    if starts_word and _WITHIN_WORD.match(text, place):
        return None
    for pattern in form.patterns:
        if form.lead:
            found = pattern.search(text, max(0, place - form.lead), place + 200)
        else:
            found = pattern.match(text, place, place + _REACH)
        if found and _is_real_token(found[0]):
            return form.kind
    return None


def _is_real_token(token: str) -> bool:
    return len(set(token)) >= 8 and not is_placeholder(token[-40:])


def _private_key(text: str, place: int) -> str | None:
    header = _KEY_HEADER.match(text, place, place + _REACH)
    if header is None:
        return None
    for body in _KEY_BODY.findall(text, header.end(), header.end() + _KEY_BODY_WITHIN):
        if len(set(body)) >= 12 and any(map(str.isdigit, body)):
            return "a private key"
    return None


def _url_password(text: str, place: int) -> str | None:
    found = _URL.match(text, place)
    if found is None or not is_url_password(found["password"]):
        return None
    if _STOCK_HOST.search(found["host"]) and not is_random(found["password"]):
        return None
    return "a password in a URL"


def _authorization(text: str, place: int) -> str | None:
    found = _AUTHORIZATION.match(text, place)
    if found and is_random(found["value"]):
        return "an authorization header"
    return None


def _assignment(text: str, place: int) -> str | None:
    found = _ASSIGNMENT.match(text, place)
    if found is None:
        return None
    value = found["quoted"] or found["bare"]
    name = _name_in_words(text, place, found.end("name"))
    if _HARMLESS_NAME.search(name):
        return None
    if found["comma"] and not text.startswith(")", found.end()):  # neighbours in a list, not a name and its default
        return None
    if found["call"] and not name.startswith(("set_", "with_")) and not _SETTER_NAME.fullmatch(name):
        return None
    if found["bare"] and _CODE.fullmatch(value) and not is_random(value) and not _is_setting(found):
        return None
    if _PASSWORD_NAME.search(name) and is_password(value):
        return "a password or secret assigned to a name"
    if _TOKEN_NAME.search(name) and is_token(value):
        return "a key or token assigned to a name"
    return None


def _is_setting(found: re.Match[str]) -> bool:
    """As in `DB_PASSWORD=...` or `password: ...` to the end of the line, where an unquoted word is no variable."""
    between = found.string[found.end("name") : found.start("bare")]
    following = found.string[found.end() : found.end() + 1]
    return between in ("=", ": ", ">") and following != " "


def _name_in_words(text: str, place: int, end: int) -> str:
    """The whole name that holds a mark, with `apiKey` and `API-KEY` both as `api_key`."""
    start = place
    while start > max(0, place - 40) and (text[start - 1].isalnum() or text[start - 1] in "_-"):
        start -= 1
    return "_".join(_NAME_WORD.findall(text, start, end)).lower()
