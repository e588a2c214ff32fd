"""The formats of services' tokens: detect-secrets' patterns, and some that it lacks.

Only the patterns are read from it. Its scanner, its settings and its checks over the network are never used.
"""

import functools
import importlib
import re
from dataclasses import dataclass
from itertools import product


@dataclass(frozen=True, kw_only=True)
class Format:
    kind: str
    marks: tuple[str, ...]  # every token holds one of these, so the patterns are tried only there
    patterns: tuple[re.Pattern[str], ...]
    lead: int = 0  # the most characters of a match that may come before the mark


@functools.cache
def formats() -> tuple[Format, ...]:
    """The detectors that go by a name alone (IBM, Cloudant, SoftLayer) are covered by the rule for assignments."""
    gitlab = ("glpat-", "gldt-", "glft-", "glsoat-", "glrt-", "GR1348941", "glcbt-", "glimt-", "glptt-", "glagent-")
    discord = tuple(map("".join, product("MNO", "DTjz", "AEIMQUYcgk")))  # how digits begin in base64
    twilio = tuple("SK" + digit for digit in "0123456789abcdef")
    return (
        _known("artifactory.ArtifactoryDetector", "an Artifactory token", ("AKC",), lead=1),
        _known("aws.AWSKeyDetector", "an AWS access key", ("A3T", "ABIA", "ACCA", "AKIA", "ASIA")),
        _known("azure_storage_key.AzureStorageKeyDetector", "an Azure storage key", ("AccountKey=",)),
        _known("discord.DiscordBotTokenDetector", "a Discord token", discord),
        _known("github_token.GitHubTokenDetector", "a GitHub token", ("ghp_", "gho_", "ghu_", "ghs_", "ghr_")),
        _known("gitlab_token.GitLabTokenDetector", "a GitLab token", (*gitlab, "gloas-")),
        _known("jwt.JwtTokenDetector", "a JSON web token", ("eyJ",)),
        _known("mailchimp.MailchimpDetector", "a Mailchimp key", tuple(f"-us{n}" for n in range(10)), lead=32),
        _known("openai.OpenAIDetector", "an OpenAI key", ("T3BlbkFJ",), lead=100),
        _known("pypi_token.PypiTokenDetector", "a PyPI token", ("pypi-AgE",)),
        _known("sendgrid.SendGridDetector", "a SendGrid key", ("SG.",)),
        _known("slack.SlackDetector", "a Slack token", ("xox", "https://hooks.slack.com/")),
        _known("softlayer.SoftlayerDetector", "a SoftLayer key", ("://api.softlayer.com",), lead=5),
        _known("square_oauth.SquareOAuthDetector", "a Square secret", ("sq0csp-",)),
        _known("stripe.StripeDetector", "a Stripe key", ("sk_live_", "rk_live_")),
        _known("telegram_token.TelegramBotTokenDetector", "a Telegram token", (":AA",), lead=10),
        _known("twilio.TwilioKeyDetector", "a Twilio key", twilio),
        _added("an Anthropic key", ("sk-ant-",), r"[a-z]+\d\d-[\w-]{40,}"),
        _added("a GitHub token", ("github_pat_",), r"\w{60,}"),
        _added("a Google API key", ("AIza",), r"[\w-]{35}"),
        _added("a Google OAuth secret", ("GOCSPX-",), r"[\w-]{28}"),
        _added("a Hugging Face token", ("hf_", "api_org_"), r"(?=[a-z0-9]*[A-Z])[A-Za-z0-9]{34}\b"),
        _added("an npm token", ("npm_",), r"[A-Za-z0-9]{36}\b"),
        _added("an OpenAI key", ("sk-proj-", "sk-svcacct-", "sk-admin-"), r"[\w-]{40,}"),
    )


def _known(detector: str, kind: str, marks: tuple[str, ...], lead: int = 0) -> Format:
    module_name, class_name = detector.split(".")
    module = importlib.import_module(f"detect_secrets.plugins.{module_name}")
    return Format(kind=kind, marks=marks, patterns=tuple(getattr(module, class_name).denylist), lead=lead)


def _added(kind: str, marks: tuple[str, ...], rest: str) -> Format:
    start = "|".join(map(re.escape, marks))
    return Format(kind=kind, marks=marks, patterns=(re.compile(f"(?:{start}){rest}", re.ASCII),))
