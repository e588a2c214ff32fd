"""Tells a secret from a placeholder, an identifier or a hash, by its characters and by the names around it."""

import enum
import functools
import re

from ahocorasick_rs import BytesAhoCorasick

PRIVATE_KEY = re.compile(r"BEGIN (?:[A-Z0-9]+ ){0,2}PRIVATE KEY|PuTTY-User-Key-File-\d")
_KEY_BODY = re.compile(r"(?:[A-Za-z0-9+/]|\\/){40,}")
_KEY_BODY_WITHIN = 500  # characters, with room for the fields of an encrypted key
_WITHIN_WORD = re.compile(r"(?<=[A-Za-z0-9])(?<!\\[nrt])(?<!%[0-9A-F]{2})(?<!bot)[A-Za-z0-9]")

URL = re.compile(r"://[^\s:/?#@\"'`]{0,100}:(?P<password>[^\s/@\"'`\\]{5,200})@(?P<host>[\w.\[${%<-]{1,200})")
# curl's -u, a token in place of a URL's user, and SQL's CREATE USER.
_LOGIN_OPENING = r"\s(?:-u|--user) [\"']?[\w.@-]{1,60}:|https://(?=[\w-]+@)|(?:IDENTIFIED BY|identified by) '"
LOGIN_TRIGGERS = (r"\s(?:-u|--user) \S+:", r"https://[\w-]{16,}@", r"(?i)identified by '")
LOGIN = re.compile(rf"(?:{_LOGIN_OPENING})(?P<value>[\w+/=-]{{16,200}})")
_STOCK_HOST = re.compile(r"(?:^|\.)(?:example(?:\.\w+)?|invalid|test|host|hostname)$")
_STOCK_PASSWORDS = frozenset({"admin", "guest", "mysql", "postgres", "rabbitmq", "redis", "username"})

_PASSWORD_WORD = r"pass(?:word|wd|phrase)|pwd|secret(?:[_-]?key)?|contrasena"
PASSWORD_TRIGGER = rf"(?i)(?:{_PASSWORD_WORD})\d*\b|pass\d*[\\\"'\]]*(?: *[=:,>(\[]| +\"| string| value)"
PASSWORD = re.compile(
    rf"(?:(?i:{_PASSWORD_WORD}|(?:\b|_|db|key|store)pass)|Pass)\d*\b"
    r"""(?:
        (?P<gap>  # signs, a type, or a word that introduces a value
            (?:\\?["'`])?+
            (?:[^\w"'`;]|\b(?:value|default|or|byte|[sS]tring|str|Optional|\d+)\b|:\ ?&?\w+\ ?=){1,60}?
        )
        [bru]?(?P<quote>["'`])(?P<quoted>[!#-&(-\[\]-~]{8,200}+)\\?(?P=quote)(?P<closed>[\s,]*\))?
    |
        (?P<sign>:-|>|(?:\s{1,40}value)?[ \t]{0,40}[=:][ \t]{0,40})
        (?P<bare>[\w+/=.~!@#$%^*-]{8,200}+)(?=[\s"'`;&<}]|\Z)(?P<more>\ [^\#])?
    )""",
    re.VERBOSE | re.ASCII,
)
_EXPRESSION = re.compile(r"[A-Za-z_*!][A-Za-z_]*\d*(?:[._*+/-]\w+)*|0x\w+")

# Turns from one class of character to another, which a random value has several of and an identifier has few.
_TURN = (
    r"(?:[A-Za-z]\d+[A-Za-z]|\d[A-Za-z]+\d|[a-z][A-Z][A-Z]|[A-Z][a-z][A-Z]|[a-z][A-Z]\d|\d[a-z][A-Z]"
    r"|[A-Za-z0-9][!@#$%^&~?|]+[A-Za-z0-9])"
)
_KEY_CHARACTERS = r"\w+/.~!@#$%^&*-"
# Two turns, a long run of letters of one case, a UUID, or any long value right after a name.
RANDOM_TRIGGERS = (
    rf"{_TURN}[^\s\"'.]*{_TURN}[{_KEY_CHARACTERS}]*(?:[^{_KEY_CHARACTERS}]|$)",
    r"[a-z]{16}|[A-Z]{16}",
    r"(?i)-[0-9a-f]{4}-[0-9a-f]{4}-",
    r"(?i)(?:key|token|secret|pass|password|credential|auth|bearer|basic)s?"
    r"(?:\W{1,3}(?:str|string|value|\d+))?\W{1,8}[a-z0-9+/-]{16}",
)
LONG_TEXT = re.compile(r"[^\s\"'`\\]{16,}")
_KEY_TEXT = re.compile(rf"(?<![{_KEY_CHARACTERS}])[{_KEY_CHARACTERS}]{{16,}}+=*+(?![(\[]|\s\s+\()", re.ASCII)
# A whole string or setting, which may hold any sign.
_WHOLE_VALUE = re.compile(r"(?:(?<=[\"'])|(?<=[A-Z]=)|(?<=: ))[!#-&(-\[\]-_a-~]{16,200}+(?=[\"']\B|[\r\n]|\Z)")

_PLACEHOLDER = re.compile(
    r"example|sample|dummy|fake|placeholder|redacted|change[-_]?(?:me|this)|replace|insert|your|xxxx|\*\*\*|\.\.\."
    r"|abcdef|123456|012345|543210|000000|deadbeef|(.)\1{7}",
    re.IGNORECASE,
)
_STOCK_WORD = re.compile(r"pass|pwd|secret|token|test|mock|foo|hunter2|s3cr[e3]t|p[@4a]ssw[0o]rd", re.IGNORECASE)
_TEMPLATE = re.compile(
    r"^[$%@](?:[a-z_]+|[A-Z_\d]+|[A-Za-z]{1,14})\d?$"
    r"|[$#]\{|\$\(\w+\)|\{\{|\{[\w.\[\]]*\}|<[\w -]+>|%\(\w+\)|%[sdv]$|^%\w+%$"
)
_HASH = re.compile(
    r"\$(?:\d\w?|[a-z]+\d*[a-z-]*|[PHSy])\$|(?:pbkdf2|argon2|bcrypt|scrypt|sha\d|md5)\w*[$:=-]|\{[A-Z0-9]+\}|ENC[(\[]"
)
# An escape, a pattern, a sentinel, a call or a number.
_PROGRAM_TEXT = re.compile(r"\\|\(\?:|\[\^|a-z|0-9\]|\{\d+,\d*\}|<\||[A-Za-z]{3}\(\)|^0x[0-9a-fA-F]{1,16}[uUlL]*$")
_PATH = re.compile(r"://|^%20|^[./~]*[a-z]{3,}[\w.-]{0,20}/[a-z][a-z\d_.-]{2,}[/@]|^//[a-z\d-]+\.[a-z]|\.[a-z]{2,4}$")
_IDENTIFIER_PART = (
    r"(?:[^\W_]{1,6}(?=[_.])|[a-z]{0,14}\d{1,4}[a-z]{0,14}|\d*[A-Z]{0,14}\d*[a-z]?"
    r"|[a-z]{0,14}(?:[A-Z][a-z]{2,})*\d*)"
)
_IDENTIFIER = re.compile(rf"(?:(?>{_IDENTIFIER_PART}(?:[_.:/-]|$)))+")
_HEX = re.compile(r"(?=.*[a-f])[0-9a-f]{8}(?:-?[0-9a-f]{4}){2,}[0-9a-f]*", re.IGNORECASE)  # or a UUID
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_MIXED_CASE_WORD = re.compile(r"[A-Z]{6,}(?![a-z])|[A-Z]?[a-z]+")  # short runs of capitals come by chance
_PAIR = re.compile(r"[A-Za-z](?=[A-Za-z0-9])|\d(?=[A-Za-z])")  # two digits tell nothing
# Nine in ten pairs of letters within the words of Python's library are among these, and three in ten random pairs.
_COMMON_PAIR = re.compile(
    r"(?=a[bcdgilmnprstu]|b[aeilou]|c[aehiklortu]|d[aeilosu]|e[acdefglmnprstvwx]|f[aefioru]|g[eirs]|h[aeio]"
    r"|i[abcdefglmnoprstvz]|ke|l[adeilostuy]|m[aeiop]|n[acdefgiostu]|o[bcdglmnoprstuvw]|p[aeiloprt]|qu"
    r"|r[acdegimnorstuy]|s[acehiopstuy]|t[acehilorstuy]|u[beilmnprst]|v[aei]|w[ai]|xt|yp|ze)[a-z]"
)
_MOST_COMMON_PAIRS = 0.6  # of the pairs in a random value of one case
_MOST_COMMON_PAIRS_IN_MIXED_CASE = 0.42

_NAME = re.compile(r"(?:\b(?i:api|secret|access|private|license|signing|encryption|app|public)[ .])?[A-Za-z][\w-]*")
_SECRET_WORD = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|token|credential|contrasena|key"
    r"|(?:^|_|db|key|store|require)pass|(?:^|_)(?:cred|authorization|bearer|pat|pw|psk|salt))s?"
)
_SECRET_NAME = re.compile(_SECRET_WORD + r"(?:_(?:base|value|prod|live|hex|b|v|str|string|bytes))*$")
_SECRET_WITH_HARMLESS_END = re.compile(r"secret_(?:id|sha)$")  # Vault's secret id is the secret
_SECRET_WITHIN_NAME = re.compile(rf"(?!^key){_SECRET_WORD}_|(?:^|_)(?:o?auth|pass)$|^basic$")
_COMMON_NAME = re.compile(r"keys?|tokens|pwd|pat|secret_str")
_HARMLESS_NAME = re.compile(
    r"(?:^|_)(?:(?:public|pub|cache|sort|partition|idempotency|site|sec_web_?socket|mon|hot)_?key(?:_token|_hex|_b)?"
    r"|(?:next|next_page|continuation|bos|eos|pad|unk|special)_token"
    r"|hash|hashe|hashed\w*|digest|sha|md|^h|checksum|integrity|fingerprint|thumbprint|etag|commit|rev|revision|version"
    r"|id|uuid|guid|address|ssh_rsa|ssh_ed|cert|certificate)s?$"
)
_SECRET_STEMS = BytesAhoCorasick(
    [
        *(b"key", b"token", b"pass", b"secret", b"auth", b"cred", b"pwd", b"bearer", b"basic", b"contrasena"),
        *(b"_pat", b"_pw", b"psk", b"salt"),
    ]
)
_ASSIGNMENT = re.compile(r"(?:[^\w\n,]|(?<==)\r?\n){1,40}[bru]?[\"']?")
_NAME_AFTER = re.compile(
    r"[\"']?(?:,?\s+[\"']?(?:name|key)[\"']?[:=] ?[\"']?"
    r"| ?[!=]==? ?(?:\w+\.)*|\.equals\(|[,;)]* +(?:#|//) ?)(?P<name>[\w -]{1,60})"
)
# What stands before a value, as opposed to an identifier in code.
_OPENING = re.compile(r"(?:[\"'`>\[{]|[=:\n-] *)\Z")
_OWN_VALUE = re.compile(r"[\"']?[=:] ?(?:[\"'][^\"']*[\"']|\d+\b)")
# The name that a line assigns to, where the value is a string within the expression.
_TARGET = re.compile(r"(?:^|\n)[ \t\ufeff]*(?:[a-z]+ )*(?P<name>[\w.]+)(?: ?:[^\n]*)? = [^\n;]*[\"']\Z")
_SENTENCE = re.compile(r"[,.]? +[a-z]+[ .\n]|\.\s")
_NEAR_CHARACTERS = 300
_NEAR_CHARACTERS_AFTER = 80
_NEAR_LINES = 6


class _NameKind(enum.Enum):
    SECRET = enum.auto()  # API_KEY: enough for a value some lines on
    PARTLY_SECRET = enum.auto()  # API_KEY_STRIPE: enough on the value's line
    COMMON = enum.auto()  # key: enough only where the value is assigned to it
    HARMLESS = enum.auto()  # PASSWORD_HASH
    OTHER = enum.auto()


def is_issued_token(found: re.Match[str]) -> bool:
    """Returns whether a match of a service's format is no placeholder, nor part of a word or of base64."""
    token = found[0]
    if _WITHIN_WORD.match(found.string, found.start()):
        return False
    return len(set(token)) >= 8 and not _PLACEHOLDER.search(token[-40:])


def is_private_key(header: re.Match[str]) -> bool:
    """Returns whether a key follows the header."""
    bodies = _KEY_BODY.findall(header.string, header.end(), header.end() + _KEY_BODY_WITHIN)
    return any(len(set(body)) >= 12 and re.search(r"\d", body) for body in bodies)


def is_url_password(found: re.Match[str]) -> bool:
    """Returns whether a URL's password is no sample. Its place shows what it is, so it need not look like one."""
    value = found["password"]
    if _is_random(value):
        return True
    is_stock = value.lower() in _STOCK_PASSWORDS or _STOCK_WORD.search(value) or _STOCK_HOST.search(found["host"])
    return not is_stock and not _is_stand_in(value)


def is_random_login(found: re.Match[str]) -> bool:
    return _is_random(found["value"])


def is_assigned_password(found: re.Match[str]) -> bool:
    """Returns whether the value is what a person chooses under a rule that asks for letters with digits or signs."""
    value = found["quoted"] or found["bare"]
    gap = found["gap"] or ""
    if ("," in gap and not found["closed"]) or gap.endswith(") "):  # neighbours in a list, not a name and its default
        return False
    # In code an unquoted word is a variable. In a file of settings it is the password.
    if found["bare"] and _EXPRESSION.fullmatch(value) and (found["sign"].startswith(" =") or found["more"]):
        return False
    if _is_stand_in(value) or _STOCK_WORD.search(value):
        return False
    if _IDENTIFIER.fullmatch(value) and not value.isalnum():
        return False
    if re.search("[!@#$%^&*]", value) and value not in (value.lower(), value.upper()):
        return True
    return any(map(str.isdigit, value)) and any(map(str.isalpha, value))


def is_named_random_value(found: re.Match[str]) -> bool:
    """Returns whether a text without spaces holds a random value that a secret's name is near, in whatever syntax."""
    text = found.string
    start, end = found.span()
    if not has_secret_word_near(text, start, end):
        return False
    values = list(_KEY_TEXT.finditer(text, start, end + 1))
    for value in _WHOLE_VALUE.finditer(text, start, end + 2):
        if not _KEY_TEXT.fullmatch(value[0]) and len(re.findall(_TURN, value[0])) >= 2 and re.search(r"\d", value[0]):
            values.append(value)
    return any(_is_random(value[0]) and (_follows_name(value) or _precedes_name(value)) for value in values)


def has_secret_word_near(text: str, start: int, end: int) -> bool:
    return _has_secret_word(text[max(0, start - _NEAR_CHARACTERS) : end + _NEAR_CHARACTERS_AFTER])


def _has_secret_word(text: str) -> bool:
    return bool(_SECRET_STEMS.find_matches_as_indexes(text.encode("ascii", "replace").lower()))


def _follows_name(value: re.Match[str]) -> bool:
    """Returns whether a secret's name comes before a value. The nearest name that says what it is decides."""
    before = value.string[max(0, value.start() - _NEAR_CHARACTERS) : value.start()]
    target = _TARGET.search(before)
    if target and _kind_of_name(target["name"]) is _NameKind.SECRET:
        return True
    for distance, name in enumerate(reversed(list(_NAME.finditer(before)))):
        gap = before[name.end() :]
        lines = gap.count("\n")
        if lines > _NEAR_LINES:
            break
        match _kind_of_name(name[0]):
            case _NameKind.SECRET if lines == 0 or (_OPENING.search(before) and not _SENTENCE.match(gap)):
                return True
            case _NameKind.PARTLY_SECRET if _ASSIGNMENT.fullmatch(gap) or (lines == 0 and _OPENING.search(before)):
                return True
            case _NameKind.COMMON if _ASSIGNMENT.fullmatch(gap) and not _HEX.fullmatch(value[0]):
                return True
            case _NameKind.COMMON if gap == "=" and before.endswith(("?key=", "&key=")):
                return True
            case _NameKind.HARMLESS if _OWN_VALUE.match(gap):  # as in <password id="db">
                continue
            case _NameKind.HARMLESS if lines == 0 or distance == 0 or _has_secret_word(name[0]):
                break
    return False


def _precedes_name(value: re.Match[str]) -> bool:
    """Returns whether a secret's name follows: as a field, in a comparison or as a comment."""
    found = _NAME_AFTER.match(value.string, value.end())
    return found is not None and _kind_of_name(found["name"]) is _NameKind.SECRET


@functools.lru_cache(maxsize=4096)
def _kind_of_name(name: str) -> _NameKind:
    words = "_".join(_WORD.findall(name)).lower()  # apiKey and API-KEY-2 are both api_key
    if name in ("KEY", "KEYS", "TOKENS") or _SECRET_WITH_HARMLESS_END.search(words):
        return _NameKind.SECRET
    if _HARMLESS_NAME.search(words):
        return _NameKind.HARMLESS
    if _COMMON_NAME.fullmatch(words):
        return _NameKind.COMMON
    if _SECRET_NAME.search(words) and words != "pass":  # alone, it is more often a keyword
        return _NameKind.SECRET
    if _SECRET_WITHIN_NAME.search(words):
        return _NameKind.PARTLY_SECRET
    return _NameKind.OTHER


@functools.lru_cache(maxsize=1024)  # a file repeats its identifiers
def _is_random(value: str) -> bool:
    """Returns whether a value looks random: it is long, and its letters do not pair as those of words do."""
    if len(value) < 16 or len(set(value)) < 8:
        return False
    if _IDENTIFIER.fullmatch(value) and not _HEX.fullmatch(value):
        return False
    if value in (value.lower(), value.upper()):
        common_pairs = len(_COMMON_PAIR.findall(value.lower()))
        most = _MOST_COMMON_PAIRS
    else:
        common_pairs = len(_COMMON_PAIR.findall(" ".join(_MIXED_CASE_WORD.findall(value)).lower()))
        most = _MOST_COMMON_PAIRS_IN_MIXED_CASE
    return common_pairs < most * len(_PAIR.findall(value)) and not _is_stand_in(value)


def _is_stand_in(value: str) -> bool:
    """Returns whether a value is a hash, a placeholder, a template, a piece of code or a path."""
    if _HASH.match(value):
        return True
    return any(pattern.search(value) for pattern in (_PLACEHOLDER, _TEMPLATE, _PROGRAM_TEXT, _PATH))
