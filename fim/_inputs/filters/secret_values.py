"""Telling a real secret from a placeholder, a name or a hash."""

import re

_PLACEHOLDER = re.compile(
    r"example|sample|dummy|fake|placeholder|redacted|change[-_]?(?:me|this)|replace|insert|your|xxxx|\*\*\*|\.\.\."
    r"|abcdef|123456|012345|543210|000000|deadbeef|(.)\1{7}",
    re.IGNORECASE,
)
_STOCK_WORD = re.compile(r"pass|pwd|secret|token|test|mock|foo|hunter2|s3cr[e3]t|p[@4a]ssw[0o]rd", re.IGNORECASE)
_TEMPLATE = re.compile(
    r"^[$%@][A-Za-z_]+\d?$|^\$[A-Z_\d]+$|[$#]\{|\$\(\w+\)|\{\{|\{[\w.\[\]]*\}|<[\w -]+>|%\(\w+\)|%[sdv]$|^%\w+%$"
)
_HASH = re.compile(r"\$\w{1,10}\$|(?:pbkdf2|argon2|bcrypt|scrypt|sha\d|md5)\w*[$:-]|\{[A-Z0-9]+\}|ENC[(\[]")
_HEX = re.compile(r"[0-9a-f-]{16,}|[0-9A-F-]{16,}")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}")
_TOKEN = re.compile(r"[\w+/=.~:-]+")
_PROGRAM_TEXT = re.compile(r"\\|\(\?:|\[\^|a-z|0-9|<\||\w\(\)")  # an escape, a pattern, a sentinel or a call
_NAME = re.compile(r"[\w.:/-]+")
_NAME_PART = re.compile(r"[^\W_]+")
_PLAIN_PART = re.compile(r"[a-z]*\d{1,2}[a-z]*|\d*[A-Z]*\d*[a-z]?|[a-z]*(?:[A-Z][a-z]{2,})*\d*")
_STOCK_PASSWORDS = frozenset(
    {"admin", "bar", "baz", "guest", "mysql", "postgres", "pw", "rabbitmq", "redis", "root", "user", "username"}
)

_SHORTEST_PASSWORD = 8
_SHORTEST_TOKEN = 16
_SHORTEST_URL_PASSWORD = 5
_MOST_WORDS_IN_RANDOM = 0.7  # the share of its characters that may lie in what look like words


def is_placeholder(value: str) -> bool:
    return _PLACEHOLDER.search(value) is not None


def is_token(value: str) -> bool:
    """Whether it is random, and free of the signs that services keep out of their tokens."""
    return _TOKEN.fullmatch(value) is not None and is_random(value)


def is_random(value: str) -> bool:
    """Whether it looks drawn by a machine."""
    if len(value) < _SHORTEST_TOKEN or _stands_for_another(value):
        return False
    if _HEX.fullmatch(value):
        return len(set(value)) >= 8 and not value.isdigit()
    if _is_name(value) or len(set(value)) < 10:
        return False
    words = [word for word in _WORD.findall(value) if re.search("[aeiouy]", word, re.IGNORECASE)]
    return sum(map(len, words)) < _MOST_WORDS_IN_RANDOM * len(value) or _mixes_digits_in(value)


def is_password(value: str) -> bool:
    """Whether it is random, or what a person chooses under a rule that asks for letters with digits or signs."""
    if is_random(value):
        return True
    if len(value) < _SHORTEST_PASSWORD or _stands_for_another(value) or _STOCK_WORD.search(value):
        return False
    if _is_name(value) and not value.isalnum():
        return False
    if re.search("[!@#$%^&*]", value) and value not in (value.lower(), value.upper()):
        return True
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def is_url_password(value: str) -> bool:
    """Its place in a URL shows that it is a password, so it need not look like one."""
    if is_random(value):
        return True
    if len(value) < _SHORTEST_URL_PASSWORD or value.lower() in _STOCK_PASSWORDS:
        return False
    return not _stands_for_another(value) and not _STOCK_WORD.search(value)


def _stands_for_another(value: str) -> bool:
    if is_placeholder(value) or _HASH.match(value) or "://" in value:
        return True
    return bool(_TEMPLATE.search(value) or _PROGRAM_TEXT.search(value))


def _is_name(value: str) -> bool:
    """An identifier or a path, such as `layers.0.ln_1`."""
    return bool(_NAME.fullmatch(value)) and all(map(_PLAIN_PART.fullmatch, _NAME_PART.findall(value)))


def _mixes_digits_in(value: str) -> bool:
    return len(re.findall(r"[A-Za-z]\d+(?=[A-Za-z])", value)) >= 3
