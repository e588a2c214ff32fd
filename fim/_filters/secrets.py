"""Drops the files that seem to hold a key, a token or a password.

Hyperscan finds in one pass the few places where a rule may match. The rule's own pattern then reads a bounded span
around each, so the time is linear however long the lines are. Of detect-secrets only the patterns are read: its
scanner, its settings and its checks over the network are never used.
"""

import functools
import importlib
import importlib.metadata
import re
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import hyperscan

from fim._core.documents import Document
from fim._filters.base import Filter
from fim._filters.secret_values import (
    LOGIN,
    LOGIN_TRIGGERS,
    LONG_TEXT,
    PASSWORD,
    PASSWORD_TRIGGER,
    PRIVATE_KEY,
    RANDOM_TRIGGERS,
    URL,
    has_secret_word_near,
    is_assigned_password,
    is_issued_token,
    is_named_random_value,
    is_private_key,
    is_random_login,
    is_url_password,
)

_BLOCK = 2**16  # characters scanned at a time, which bounds the list of matches
_LONGEST = 4000  # characters from the start of a secret to the end of its trigger

# Each with what a match must hold, where the detector also matches account numbers or dotted names.
_DETECTORS = (
    ("artifactory.ArtifactoryDetector", "an Artifactory token", "AKC"),
    ("aws.AWSKeyDetector", "an AWS access key", ""),
    ("azure_storage_key.AzureStorageKeyDetector", "an Azure storage key", ""),
    ("discord.DiscordBotTokenDetector", "a Discord token", "^[MNO][DTjz]"),
    ("github_token.GitHubTokenDetector", "a GitHub token", ""),
    ("gitlab_token.GitLabTokenDetector", "a GitLab token", ""),
    ("jwt.JwtTokenDetector", "a JSON web token", ""),
    ("mailchimp.MailchimpDetector", "a Mailchimp key", ""),
    ("openai.OpenAIDetector", "an OpenAI key", ""),
    ("pypi_token.PypiTokenDetector", "a PyPI token", ""),
    ("sendgrid.SendGridDetector", "a SendGrid key", ""),
    ("slack.SlackDetector", "a Slack token", ""),
    ("softlayer.SoftlayerDetector", "a SoftLayer key", ""),
    ("square_oauth.SquareOAuthDetector", "a Square secret", ""),
    ("stripe.StripeDetector", "a Stripe key", ""),
    ("telegram_token.TelegramBotTokenDetector", "a Telegram token", ":AA"),
    ("twilio.TwilioKeyDetector", "a Twilio key", "^SK[0-9a-f]"),
)
_TOKEN_PREFIXES = (
    *("AGE-SECRET-KEY-1", "ATATT3", "PMAK-", "dapi", "dckr_pat_", "do[opr]_v1_", r"dp\.pt\.", "glc_", "glsa_", "gsk_"),
    *(r"hv[bs]\.", "lin_api_", "lsv2_(?:pt|sk)_", "ntn_", "pplx-", "pscale_(?:pw|tkn)_", "pul-", "r8_", "rubygems_"),
    *("sbp_", "shp(?:at|ca|pa|ss)_", "sk-or-v1-", "sntry[su]_", "xai-"),
)
_NEWER_FORMATS = (
    ("a service's token", rf"(?:{'|'.join(_TOKEN_PREFIXES)})(?=[A-Za-z]*\d)[A-Za-z0-9]{{24,}}"),
    ("an Anthropic key", r"sk-ant-[a-z]+\d\d-[\w-]{40,}"),
    ("a GitHub token", r"github_pat_\w{60,}"),
    ("a Google API key", r"AIza[\w-]{35}"),
    ("a Google OAuth secret", r"GOCSPX-[\w-]{28}"),
    ("a Hugging Face token", r"(?:hf|api_org)_(?=[a-z0-9]*[A-Z])[A-Za-z0-9]{34}\b"),
    ("an npm token", r"npm_[A-Za-z0-9]{36}\b"),
    ("an OpenAI key", r"sk-(?:proj|svcacct|admin)-[\w-]{40,}"),
)


@dataclass(frozen=True, kw_only=True)
class _SecretRule:
    kind: str
    triggers: tuple[str, ...]  # for Hyperscan; one ends on the line where a match of `pattern` starts
    pattern: re.Pattern[str]
    is_secret: Callable[[re.Match[str]], bool]
    reach: int = 500  # the most characters of a match after the end of its trigger
    needs_name: bool = False  # whether it finds nothing far from a word such as "key"


class SecretFilter(Filter):
    name = "secrets"
    is_default_for_source = True
    statistic = "secret_files"
    description = "files with secrets"
    is_default_for_records = True

    def reason_by_text(self, document: Document) -> str | None:
        text = document.text
        for rule, start, end in _candidate_spans(text):
            if rule.needs_name and not has_secret_word_near(text, start, end):
                continue
            for found in rule.pattern.finditer(text, start, end):
                if rule.is_secret(found):
                    line = text.count("\n", 0, found.start()) + 1
                    return f"line {line} seems to hold {rule.kind}"
        return None

    def identity(self) -> dict[str, Any]:
        return {"secret_rules": importlib.metadata.version("detect-secrets")}


def _candidate_spans(text: str) -> Iterator[tuple[_SecretRule, int, int]]:
    """Yields each rule with the spans around its triggers. No character is in more than three spans of one rule."""
    for offset in range(0, len(text), _BLOCK):
        block = text[offset : offset + _BLOCK + _LONGEST].encode("ascii", "replace")  # one byte a character
        last_positions: dict[int, int] = {}
        for number, end in sorted(_scan(block)):
            rule = _rules()[number]
            position = offset + end
            if number in last_positions and position <= last_positions[number] + rule.reach:
                continue
            earliest = max(last_positions.get(number, 0), position - _LONGEST)
            last_positions[number] = position
            yield rule, max(earliest, text.rfind("\n", earliest, position - 1)), position + 2 * rule.reach


def _scan(block: bytes) -> list[tuple[int, int]]:
    """Returns the rule's number and the end of every match of a trigger."""
    matches: list[tuple[int, int]] = []
    scratch = _scratch(threading.get_ident())
    _database().scan(block, lambda number, _start, end, *_: matches.append((number, end)), scratch=scratch)
    return matches


@functools.cache
def _scratch(thread: int) -> hyperscan.Scratch:
    """Returns a thread's own working memory, since two scans cannot share one."""
    return hyperscan.Scratch(_database())


@functools.cache
def _database() -> hyperscan.Database:
    numbers = {trigger.encode(): number for number, rule in enumerate(_rules()) for trigger in rule.triggers}
    database = hyperscan.Database()
    # As a prefilter, Hyperscan takes patterns with lookarounds too.
    database.compile(list(numbers), ids=list(numbers.values()), flags=hyperscan.HS_FLAG_PREFILTER)
    return database


@functools.cache
def _rules() -> list[_SecretRule]:
    """Returns the rules, with those that say most about a secret first."""
    rules = [_token_rule(kind, re.compile(pattern, re.ASCII)) for kind, pattern in _NEWER_FORMATS]
    for detector, kind, required in _DETECTORS:
        module_name, class_name = detector.split(".")
        module = importlib.import_module(f"detect_secrets.plugins.{module_name}")
        rules += [_token_rule(kind, pattern, required) for pattern in getattr(module, class_name).denylist]
    return [
        *rules,
        _SecretRule(
            kind="a private key",
            triggers=(PRIVATE_KEY.pattern,),
            pattern=PRIVATE_KEY,
            is_secret=is_private_key,
        ),
        _SecretRule(
            kind="a password in a URL",
            triggers=(r"://[^\s/]*:[^\s/]+@",),
            pattern=URL,
            is_secret=is_url_password,
        ),
        _SecretRule(
            kind="a login",
            triggers=LOGIN_TRIGGERS,
            pattern=LOGIN,
            is_secret=is_random_login,
        ),
        _SecretRule(
            kind="a password",
            triggers=(PASSWORD_TRIGGER,),
            pattern=PASSWORD,
            is_secret=is_assigned_password,
            reach=200,
        ),
        _SecretRule(
            kind="a random value beside a secret's name",
            triggers=RANDOM_TRIGGERS,
            pattern=LONG_TEXT,
            is_secret=is_named_random_value,
            reach=50,
            needs_name=True,
        ),
    ]


def _token_rule(kind: str, pattern: re.Pattern[str], required: str = "") -> _SecretRule:
    def is_secret(found: re.Match[str]) -> bool:
        return re.search(required, found[0]) is not None and is_issued_token(found)

    case = "(?i)" if pattern.flags & re.IGNORECASE else ""
    return _SecretRule(kind=kind, triggers=(case + pattern.pattern,), pattern=pattern, is_secret=is_secret)
