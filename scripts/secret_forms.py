"""The ways in which a secret is written down, for the tests and the benchmark of the secrets filter.

Values are drawn at run time, so that no file holds one.
"""

import base64
import random
import string
import uuid
from collections.abc import Callable, Iterator
from typing import NamedTuple

BASE62 = string.ascii_letters + string.digits
HEX = "0123456789abcdef"

# <N> is a name such as API_KEY, <n> the same as api_key, <c> as apiKey, <C> as ApiKey and <d> as api-key.
FORMS = {
    "Python": '<N> = "<V>"',
    "Python, with a type": '<n>: Optional[str] = "<V>"',
    "Python, with a union": "<n>: str | None = '<V>'",
    "Python, with a long type": '<n>: Annotated[str, Field(min_length=8)] = "<V>"',
    "Python, in brackets": '<N> = (\n    "<V>"\n)',
    "Python, after a backslash": '<N> = \\\n    "<V>"',
    "Python, in three quotes": '<N> = """\n<V>\n"""',
    "Python, bytes": "<N> = b'<V>'",
    "Python, an argument": 'connect(host="db", <n>="<V>", port=5432)',
    "Python, an item": 'app.config["<N>"] = "<V>"',
    "Python, getenv": 'os.getenv("<N>", "<V>")',
    "Python, getenv over lines": 'value = os.environ.get(\n    "<N>",\n    "<V>",\n)',
    "Python, or": 'value = os.environ.get("<N>") or "<V>"',
    "Python, or after a setting": '<N> = config.get("version") or "<V>"',
    "Python, a default": 'env.str("<N>", default="<V>")',
    "Python, pydantic": '<n>: SecretStr = Field(default=SecretStr("<V>"))',
    "Python, argparse": 'parser.add_argument("--<d>", type=str, default="<V>")',
    "Python, a list": '<N>S = [\n    "<V>",\n]',
    "Python, a comparison": 'if request.args["<n>"] != "<V>":',
    "Python, a function": 'def get_<n>():\n    return "<V>"',
    "Python, under a comment": '<N> = (\n    # from the dashboard\n    "<V>"\n)',
    "JavaScript": "const <c> = `<V>`;",
    "JavaScript, or": 'const value = process.env.<N> || "<V>";',
    "JavaScript, nullish": "const value =\n  process.env.<N> ??\n  '<V>';",
    "JavaScript, a condition": "const <c> = isProduction ? '<V>' : '';",
    "JavaScript, minified": 'var a={<c>:"<V>",b:1};',
    "JSX": '<Client <c>={"<V>"} />',
    "TypeScript": 'private readonly <c>: string | undefined = "<V>";',
    "PHP, define": "define( '<N>', '<V>' );",
    "PHP, aligned": "define('<N>',                    '<V>');",
    "PHP, an array": "'<n>' => env('<N>', '<V>'),",
    "PHP, elvis": "$value = getenv('<N>') ?: '<V>';",
    "Ruby, fetch": 'ENV.fetch("<N>") { "<V>" }',
    "Ruby, a default": "@<n> ||= '<V>'",
    "Perl": "my $<n> = q{<V>};",
    "Go": '<c> := "<V>"',
    "Go, bytes": 'var <c> = []byte("<V>")',
    "Go, a flag": 'flag.String("<d>", "<V>", "for the service")',
    "Go, a tag": '<C> string `env:"<N>" envDefault:"<V>"`',
    "Rust": 'const <N>: &\'static str = r#"<V>"#;',
    "Rust, a default": 'env::var("<N>").unwrap_or_else(|_| "<V>".to_string())',
    "Java": 'private static final String <N> =\n        "<V>";',
    "Java, a setter": 'client.set<C>("<V>");',
    "Java, Spring": '@Value("${app.<d>:<V>}")',
    "Kotlin": 'val <c>: String by lazy { "<V>" }',
    "Gradle": 'buildConfigField "String", "<N>", "\\"<V>\\""',
    "C#": 'public string <C> { get; set; } = "<V>";',
    "C, a macro": '#define <N> "<V>"',
    "C, an array": 'static const char <n>[64] = "<V>";',
    "C++": 'const std::string k<C>{R"(<V>)"};',
    "Objective-C": 'static NSString *const k<C> = @"<V>";',
    "Swift": 'let <c>: String? = "<V>"',
    "Dart": "const String.fromEnvironment('<N>', defaultValue: '<V>');",
    "Elixir": 'System.get_env("<N>") || "<V>"',
    "Erlang": '{<n>, <<"<V>">>}',
    "Clojure": '(def <d> "<V>")',
    "Haskell": '<c> :: Text\n<c> = "<V>"',
    "Lua": "local <n> = [[<V>]]",
    "R": '<n> <- "<V>"',
    "Visual Basic": 'Dim <C> As String = "<V>"',
    "PowerShell": '$<C> = ConvertTo-SecureString "<V>" -AsPlainText',
    "SQL": "INSERT INTO settings VALUES ('<n>', '<V>');",
    "Shell": "export <N>=<V>",
    "Shell, a default": 'value="${<N>:-<V>}"',
    "Shell, an option": "deploy --<d> <V> --force",
    "Shell, a header": "curl -H 'X-<d>: <V>' localhost",
    "Batch": 'set "<N>=<V>"',
    "Dockerfile": "ENV <N> <V>",
    "Makefile": "<N> ?= <V>",
    "CMake": 'set(<N> "<V>" CACHE STRING "")',
    "nginx": "fastcgi_param <N> <V>;",
    "INI": "[service]\n<n> = <V>",
    "Properties": "app.<d>=<V>",
    "JSON": '{"<c>":"<V>"}',
    "JSON, in a string": '"{\\"<n>\\": \\"<V>\\"}"',
    "JSON, name and value": '{\n  "name": "<N>",\n  "value": "<V>"\n}',
    "JSON, value first": '{"value": "<V>", "name": "<N>"}',
    "JSON, after an id": '{"<n>": {"id": 1, "value": "<V>"}}',
    "JSON, ARM": '"<c>": {\n  "type": "securestring",\n  "defaultValue": "<V>"\n}',
    "Notebook": '"<N> = \\"<V>\\"\\n",',
    "YAML": "<n>: <V>",
    "YAML, a block": "<n>: >-\n  <V>",
    "YAML, an anchor": "<n>: &shared <V>",
    "Compose": "environment:\n  - <N>=<V>",
    "Kubernetes": "env:\n            - name: <N>\n              value: <V>",
    "Kubernetes, value first": 'env:\n  - value: "<V>"\n    name: <N>',
    "Helm": '{{ .Values.<c> | default "<V>" }}',
    "Terraform": 'variable "<n>" {\n  default = "<V>"\n}',
    "Terraform, in full": (
        'variable "<n>" {\n  description = "What the service signs in with, in every region"\n'
        '  type        = string\n  sensitive   = true\n  default     = "<V>"\n}'
    ),
    "XML": "<<c>><V></<c>>",
    "XML, over lines": "<<c>>\n    <V>\n</<c>>",
    "XML, attributes": '<add key="<C>" value="<V>" />',
    "XML, value first": '<input value="<V>" name="<n>">',
    "XML, value before key": '<add value="<V>" key="<C>"/>',
    "XML, CDATA": "<<c>><![CDATA[<V>]]></<c>>",
    "XML, Android": '<string name="<n>" translatable="false"><V></string>',
    "XML, Hadoop": "<property>\n  <name>fs.<d></name>\n  <value><V></value>\n</property>",
    "Property list": "<key><N></key>\n\t<string><V></string>",
    "Query string": "https://service.internal/v1?<n>=<V>&format=json",
    "Connection string": "Server=db;<C>=<V>;Encrypt=true",
    "Markdown": "| `<N>` | `<V>` |",
    "CSV": "<N>,<V>",
    "Comment": "# the <N> is <V>",
}

PASSWORD_NAMES = (
    "CACHE_PASSWORD",
    "DB_PASSWORD",
    "SMTP_PASS",
    "MYSQL_PWD",
    "PUBLIC_DB_PASSWD",
    "GPG_PASSPHRASE",
    "NEXTAUTH_SECRET",
    "HASH_SECRET",
    "SECRET_KEY",
)
KEY_NAMES = (
    "API_KEY",
    "PAGERDUTY_API_KEY",
    "NPM_PUBLISH_TOKEN",
    "WEBSOCKET_TOKEN",
    "PAGE_ACCESS_TOKEN",
    "DIGEST_AUTH_KEY",
    "PUBNUB_KEY",
    "ENCRYPTION_KEY",
    "SERVICE_CREDENTIAL",
)


def drawn(draw: random.Random, length: int, alphabet: str = BASE62) -> str:
    return "".join(draw.choices(alphabet, k=length))


VALUES: dict[str, Callable[[random.Random], str]] = {
    "base62": lambda draw: drawn(draw, draw.choice([20, 24, 32, 40, 64])),
    "hex": lambda draw: drawn(draw, draw.choice([32, 40, 64]), HEX),
    "base64": lambda draw: base64.b64encode(draw.randbytes(draw.choice([16, 24, 32, 64]))).decode(),
    "URL-safe base64": lambda draw: drawn(draw, 43, BASE62 + "-_"),
    "letters": lambda draw: drawn(draw, 32, string.ascii_letters),
    "lower case": lambda draw: drawn(draw, 32, string.ascii_lowercase),
    "lower case and digits": lambda draw: drawn(draw, 32, string.ascii_lowercase + string.digits),
    "upper case and digits": lambda draw: drawn(draw, 32, string.ascii_uppercase + string.digits),
    "UUID": lambda draw: str(uuid.UUID(bytes=draw.randbytes(16), version=4)),
    "with signs": lambda draw: drawn(draw, draw.choice([20, 32]), BASE62 + "!@#$%^&*"),
}


class Case(NamedTuple):
    form: str
    kind: str  # of value
    value: str
    text: str


def written(form: str, name: str, value: str) -> str:
    """Fill a form with a name, in the form's spelling, and a value."""
    words = name.lower().split("_")
    capitalized = "".join(word.capitalize() for word in words)
    fillings = {
        "<N>": name,
        "<n>": name.lower(),
        "<c>": words[0] + capitalized[len(words[0]) :],
        "<C>": capitalized,
        "<d>": "-".join(words),
        "<V>": value,
    }
    for mark, filling in fillings.items():
        form = form.replace(mark, filling)
    return form + "\n"


def cases(rounds: int) -> Iterator[Case]:
    """Give every form with every kind of value, `rounds` times, under names drawn from the lists."""
    draw = random.Random(0)
    for _ in range(rounds):
        for title, form in FORMS.items():
            for kind, make in VALUES.items():
                value = make(draw)
                name = draw.choice(PASSWORD_NAMES + KEY_NAMES)
                yield Case(form=title, kind=kind, value=value, text=written(form, name, value))
