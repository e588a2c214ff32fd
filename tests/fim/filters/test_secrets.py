"""What the secrets filter drops and what it keeps. The secrets are drawn at run time, so that this file holds none."""

import base64
import json
import random
import string
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from secret_forms import BASE62, FORMS, HEX, KEY_NAMES, PASSWORD_NAMES, VALUES, cases, written

from fim._core.documents import Document
from fim._core.input_options import InputOptions
from fim._filters import secrets
from fim._filters.secrets import SecretFilter


def reason_for(text):
    return SecretFilter(InputOptions()).reason_by_text(Document(text))


def as_on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


def drawn(length, alphabet=BASE62, seed=0):
    return "".join(random.Random(seed).choices(alphabet, k=length))


def pem(kind, fields=""):
    body = "\n".join(drawn(64, seed=line) for line in range(4))
    return f"-----BEGIN {kind}-----\n{fields}{body}\n-----END {kind}-----\n"


def web_token():
    parts = [
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode() for part in ({"alg": "HS256"}, {"sub": "ann"})
    ]
    return ".".join([*parts, drawn(43)]).replace("=", "")


TOKENS = [
    ("Artifactory", "AKC" + drawn(70)),
    ("AWS", "AKIA" + drawn(16, string.ascii_uppercase + "234567")),
    ("Azure", "AccountKey=" + drawn(86) + "=="),
    ("Discord", "MTA" + drawn(21) + "." + drawn(6) + "." + drawn(27)),
    ("GitHub", "ghp_" + drawn(36)),
    ("GitHub", "github_pat_" + drawn(22) + "_" + drawn(59)),
    ("GitLab", "glpat-" + drawn(20)),
    ("JSON web", web_token()),
    ("Mailchimp", drawn(32, HEX) + "-us12"),
    ("OpenAI", "sk-" + drawn(20) + "T3BlbkFJ" + drawn(20)),
    ("OpenAI", "sk-proj-" + drawn(120)),
    ("PyPI", "pypi-" + base64.b64encode(b"\x02\x01\x08pypi" + b".org").decode().rstrip("=") + drawn(80)),
    ("SendGrid", "SG." + drawn(22) + "." + drawn(43)),
    ("Slack", "xoxb-" + drawn(12, string.digits) + "-" + drawn(24)),
    ("Slack", "https://hooks.slack.com/services/T" + drawn(8) + "/B" + drawn(8) + "/" + drawn(24)),
    ("SoftLayer", "https://api.softlayer.com/soap/v3/" + drawn(64, HEX)),
    ("Square", "sq0csp-" + drawn(43)),
    ("Stripe", "sk_live_" + drawn(24)),
    ("Telegram", drawn(10, string.digits) + ":AA" + drawn(33)),
    ("Twilio", "SK" + drawn(32, HEX)),
    ("Anthropic", "sk-ant-api03-" + drawn(95)),
    ("Google", "AIza" + drawn(35)),
    ("Google", "GOCSPX-" + drawn(28)),
    ("Hugging Face", "hf_" + drawn(34, string.ascii_letters)),
    ("npm", "npm_" + drawn(36)),
    ("service", "dop_v1_" + drawn(64, HEX)),
    ("service", "shpat_" + drawn(32, HEX)),
    ("service", "gsk_" + drawn(52)),
    ("service", "hvs." + drawn(90)),
]


@pytest.mark.parametrize(("service", "token"), TOKENS, ids=[service for service, _ in TOKENS])
def test_a_token_is_named_by_its_kind_and_line(service, token):
    reason = reason_for(as_on_windows(f'# é😀\ud800\n\nconnect("{token}")\n'))
    assert reason.startswith("line 3 ")
    assert service in reason
    assert token[-8:] not in reason


@pytest.mark.parametrize("wrap", [str, as_on_windows, json.dumps, lambda key: " +\n".join(map(repr, key.split("\n")))])
@pytest.mark.parametrize("kind", ["", "RSA ", "EC ", "OPENSSH ", "ENCRYPTED "])
def test_private_keys(kind, wrap):
    assert "a private key" in reason_for(wrap(pem(kind + "PRIVATE KEY")))
    fields = f"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,{drawn(32, HEX)}\n\n"
    assert "a private key" in reason_for(wrap(pem(kind + "PRIVATE KEY", fields)))


def test_other_pem_stays():
    assert reason_for(pem("CERTIFICATE") + pem("PUBLIC KEY")) is None


@pytest.mark.parametrize("value", [drawn(32), drawn(40, HEX)], ids=["letters", "hex"])
@pytest.mark.parametrize(
    "line",
    [
        'API_KEY = "<value>"',
        "export AWS_SECRET_ACCESS_KEY=<value>",
        "password: <value>",
        '{"clientSecret":"<value>"}',
        r'"{\"access_token\": \"<value>\"}"',
        "token: str = '<value>'",
        'const TOKEN: &str = "<value>";',
        '#define WIFI_PASS "<value>"',
        'os.environ["STRIPE_KEY"] = "<value>"',
        'os.getenv("SECRET_KEY", "<value>")',
        'client.setApiKey("<value>")',
        "<password><value></password>",
        '<password id="db"><value></password>',
        "//registry.npmjs.org/:_authToken=<value>",
        "Authorization: Bearer <value>",
        'header = "Basic <value>"',
        "postgres://app:<value>@db.internal/app",
        "redis://:<value>@localhost",
        'api_key = os.getenv("API_KEY_ID", "<value>")',
        'API_KEY: Annotated[str, Field(description="The id")] = "<value>"',
        "VAULT_SECRET_ID=<value>",
        'HMAC_SECRET_SHA256="<value>"',
        "define('AUTH_SALT', '<value>');",
        'DB_PW = "<value>"',
        "requirepass <value>",
        '#define WIFI_PSK "<value>"',
        "CREATE USER app IDENTIFIED BY '<value>';",
        "curl -u bob:<value> localhost",
        "git clone https://<value>@git.internal/a/b",
        'TOKENS = [\n    "<value>",\n]',
        'KEY = b"<value>"',
        "https://maps.internal/v1?key=<value>",
    ],
)
def test_a_random_value_in_a_secret_s_place(line, value):
    reason = reason_for(as_on_windows(line.replace("<value>", value) + "\n"))
    assert reason
    assert value[:6] not in reason


@pytest.mark.parametrize(
    "line",
    [
        'password = "<value>"',
        "DB_PASSWORD=<value>",
        "password = <value>",
        "mysql://app:<value>@db.internal",
        "define( 'DB_PASSWORD', '<value>' );",
        'password: Optional[str] = "<value>"',
        'process.env.DB_PASSWORD || "<value>"',
        "${DB_PASSWORD:-<value>}",
        "- name: DB_PASSWORD\n  value: <value>",
    ],
)
def test_a_password_that_a_person_chose(line):
    assert reason_for(line.replace("<value>", "Winter" + "2031!"))


@pytest.mark.parametrize(
    "line",
    [
        'if text.startswith("-----BEGIN RSA PRIVATE KEY-----"):\n    return load(text)',
        'password = os.environ["DB_PASSWORD"]',
        'password = "${DB_PASSWORD_2}"',
        'password = "password123"',
        "password = password2",
        "login(password=form.password1)",
        'api_key = "your-api-key-goes-here-1"',
        'image_token = "<|unused_200054|>"',
        'weight_key = "model.layers.0.ln_1.weight"',
        "RegEnumKey = win32api.RegEnumKey",
        '["PyMapping_HasKey", "PyMapping_HasKeyString", "PyMapping_Items"]',
        "postgres://user:password@localhost https://{user}:{word}@a.org",
        "AKIA" + "IOSFODNN7EXAMPLE",
        "ghp_" + "x" * 36,
        f'sha256 = "{drawn(64, HEX)}"',
        f'password_hash = "{drawn(64, HEX)}"',
        f'password = "$2b$12${drawn(53)}"',
        f'public_key = "{drawn(44)}"',
        f"PublicKeyToken={drawn(16, HEX)}",
        f'cache_key = "{drawn(32)}"',
        f'next_page_token = "{drawn(32)}"',
        f'api_key_id = "{drawn(32)}"',
        f'{{"key": "{drawn(32, HEX)}"}}',
        f'api_key = os.environ["API_KEY"]\nsha256 = "{drawn(64, HEX)}"',
        f"- name: DB_PASSWORD\n  valueFrom: vault\n- name: PASSWORD_HASH\n  value: {drawn(64, HEX)}",
        f"token: ${{{{ secrets.TOKEN }}}}\nuses: actions/checkout@{drawn(40, HEX)}",
        f"# On the API_KEY, see https://a.org/b/commit/{drawn(40, HEX)}",
        f'"js-tokens": {{\n  "integrity": "sha512-{drawn(86)}=="',
        f'# Splits each token in two.\nseed = "{drawn(32)}"',
        "API_KEY = load()\n" + "pass\n" * 10 + f'seed = "{drawn(32)}"',
        'secret_key = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"',
        'token = "Wav2Vec2ForAudioFrameClassification"',
        'api_key = "internationalizationsettings"',
        "int i2d_PKCS8PrivateKey_bio(BIO *bp, const EVP_PKEY *x, pem_password_cb *cb);",
        "hash_key = 0x9E3779B97F4A7C15",
        'options = ["password", "utf8mb4bin", "host"]',
        "Base64" + "AKIA" + drawn(16, string.ascii_uppercase),
    ],
)
def test_what_is_no_secret(line):
    assert reason_for(line + "\n") is None


@pytest.mark.parametrize("form", FORMS)
def test_every_name_in_every_form(form):
    for name in PASSWORD_NAMES + KEY_NAMES:
        text = written(FORMS[form], name, drawn(32))
        assert reason_for(text), name
        assert reason_for(as_on_windows(text)), name


@pytest.mark.parametrize("form", FORMS)
def test_no_form_is_dropped_without_both_a_name_and_a_value(form):
    for value in ["your-key-goes-here", "settings.DEFAULT_VALUE", "x" * 32]:
        assert reason_for(written(FORMS[form], "API_KEY", value)) is None, value
    for name in ["PASSWORD_HASH", "PUBLIC_KEY", "BUILD_NUMBER"]:
        assert reason_for(written(FORMS[form], name, drawn(32, HEX))) is None, name


@pytest.mark.parametrize("kind", VALUES)
def test_nearly_every_random_value_is_found(kind):
    reasons = {case: reason_for(case.text) for case in cases(3) if case.kind == kind}
    assert sum(reason is not None for reason in reasons.values()) >= 0.99 * len(reasons)
    assert not any(case.value[:6] in reason for case, reason in reasons.items() if reason)


@pytest.mark.parametrize(
    "line",
    ["API_KEY_STRIPE=<value>", "api.key=<value>", "API key: <value>", "key = '<value>'", "use('<value>')  # API key"],
)
def test_other_names(line):
    assert reason_for(line.replace("<value>", drawn(32)))


def test_a_password_of_any_signs():
    alphabet = string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)"  # as Django draws its secret key
    form = FORMS["Terraform, in full"]
    reasons = [reason_for(written(form, "SECRET_KEY", drawn(50, alphabet, seed))) for seed in range(100)]
    assert reasons.count(None) <= 3


@pytest.mark.parametrize("before", range(0, 100, 7))
def test_a_named_value_across_the_end_of_a_block(before):
    assert reason_for(" " * (secrets._BLOCK - before) + written(FORMS["Terraform"], "API_KEY", drawn(32)))


@pytest.mark.parametrize(
    "piece", ["password=", "key='", "-eyJ", "eyJa.a ", "://a:", "a", "token a1b2c3d4 ", drawn(999)]
)
def test_the_patterns_read_a_long_line_in_bounded_stretches(piece):
    text = piece * (200_000 // len(piece))
    spans = list(secrets._candidate_spans(text))
    assert all(end - start < 2 * secrets._LONGEST for _rule, start, end in spans)
    for rule in secrets._rules():
        assert sum(end - start for each, start, end in spans if each is rule) <= 4 * len(text)


def test_threads_scan_at_once():
    text = "total = 1\n" * 100_000 + "ghp_" + drawn(36)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(reason_for, [text] * 16))


@pytest.mark.parametrize("before", range(1, 6))
def test_a_token_across_the_end_of_a_block(before):
    assert reason_for(" " * (secrets._BLOCK - before) + "ghp_" + drawn(36))


@pytest.mark.parametrize("piece", ["eyJ", "sk-", "token", "://a:", "key='"])
def test_a_token_at_the_end_of_a_line_full_of_marks(piece):
    assert "GitHub" in reason_for(piece * 2000 + " ghp_" + drawn(36))


def test_the_settings_of_detect_secrets_are_left_alone():
    from detect_secrets.settings import get_settings

    before = get_settings().json()
    reason_for("ghp_" + drawn(36))
    assert get_settings().json() == before


def test_the_rules_version_is_in_the_identity():
    from detect_secrets.__version__ import VERSION

    assert SecretFilter(InputOptions()).identity() == {"secret_rules": VERSION}


def test_this_file_holds_no_secret():
    assert reason_for(Path(__file__).read_text(encoding="utf-8")) is None
