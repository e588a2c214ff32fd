"""The options of generating, and the config that they resolve to.

Each option is declared here once. Put a new one in the first class whose users can all take it, and read it from
`GenerationConfig`. Its default must behave as before, so that older samples files still resume.
"""

import hashlib
import math
import numbers
import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any, NamedTuple

from fim import Preset
from fim._base.errors import FimError, short_repr
from fim._base.options import Option, options_of
from fim._base.stored import identity_of
from fim._base.validation import check_bool, check_int, check_line, check_path, check_probability
from infilling_eval._benchmarks.catalog import PROMPTING, protocol_named
from infilling_eval._benchmarks.prompting import FUNCTION, LEFT_TO_RIGHT, NO_PRESET, ORDERS
from infilling_eval._records import Problem
from infilling_eval._score.config import BenchmarkOption, ProblemsOption

_DTYPES = ("auto", "float32", "bfloat16", "float16", "float64")

# Every identity has these keys. Any other is stored only where it differs from its default.
_VERSION_1 = (
    *("backend", "model", "preset", "order", "send_suffix", "tokenizer"),
    *("samples_per_task", "temperature", "top_p", "max_tokens", "seed"),
)
# The order of the keys in a settings file. A new option needs no entry, and comes last.
_KEY_ORDER = (
    *_VERSION_1,
    *("protocol", "max_prompt_tokens", "function_max_tokens", "stop", "heal", "revision", "dtype", "chat_prompt"),
)

_check_positive = partial(check_int, least=1)


def _check_temperature(flag: str, value: object) -> float:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise FimError(f"{flag} is {short_repr(value)}; give a number that is 0 or more.")
    return float(value)


def _check_top_p(flag: str, value: object) -> float:
    top_p = check_probability(flag, value)
    if top_p == 0:
        raise FimError(f"{flag} is 0; give a number above 0, up to 1.")
    return top_p


def _check_stops(flag: str, value: object) -> tuple[str, ...]:
    """Returns them sorted, since their order decides nothing and must not keep a file from resuming."""
    texts: list[Any] = list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    for text in texts:
        if not isinstance(text, str) or not text:
            raise FimError(f"{flag} is {short_repr(text)}; give a text that is not empty.")
    return tuple(sorted(set(texts)))


@dataclass(frozen=True, kw_only=True)
class PromptOptions:
    """Which tasks a model gets, and how. `generate`, `run`, `loss` and the trainer's callback all take these."""

    limit: Annotated[
        int | None, Option("Tasks", "N", "Only the first N tasks, for a trial.", _check_positive, affects_output=False)
    ] = None
    sample: Annotated[
        int | None,
        Option(
            "Tasks",
            "N",
            "Only N tasks, drawn by the seed. They are the same for every model.",
            _check_positive,
            affects_output=False,
        ),
    ] = None
    seed: Annotated[
        int, Option("Tasks", "N", "Seeds the draw of tasks, and each completion that is sampled.", check_int)
    ] = 0
    preset: Annotated[
        str | os.PathLike[str] | Preset | None,
        Option(
            "Prompt",
            "NAME|FILE.toml",
            "The model's FIM format; `fim presets` lists them. A left-to-right prompt needs none, and takes only its "
            "stop tokens. Default: a hosted service's own, else the one that fits the tokenizer.",
        ),
    ] = None
    order: Annotated[
        str | None,
        Option(
            "Prompt",
            None,
            "prefix is left to right, with no suffix. Default: the protocol's, else the preset's.",
            choices=ORDERS,
        ),
    ] = None
    protocol: Annotated[
        str | None,
        Option(
            "Prompt",
            "NAME",
            f"A benchmark's way of prompting: {', '.join(PROMPTING)}. Default: the problems' own, else plain.",
            lambda _flag, name: protocol_named(name).name,
        ),
    ] = None
    max_prompt_tokens: Annotated[
        int | None,
        Option(
            "Prompt",
            "N",
            "Shorten a prompt that is longer than this, sentinels included. Default: the protocol's limits, if any.",
            _check_positive,
        ),
    ] = None
    tokenizer: Annotated[
        Any,
        Option(
            "Prompt",
            "NAME|PATH",
            "Counts a prompt's tokens. With openai the prompt is sent as its token ids, and with transformers it "
            "replaces the model's own. In Python, also a loaded transformers tokenizer.",
        ),
    ] = None
    heal: Annotated[
        bool | None,
        Option(
            "Prompt",
            None,
            "Token healing: take back the prompt's last token, and have the completion begin with its text. "
            "Default: on where the cursor is often inside a token.",
            check_bool,
            flags=("--heal/--no-heal",),
        ),
    ] = None
    concurrency: Annotated[
        int,
        Option(
            "Running",
            "N",
            "Requests at once, or the batch size for a model in this process.",
            _check_positive,
            affects_output=False,
        ),
    ] = 8


@dataclass(frozen=True, kw_only=True)
class LoadingOptions(PromptOptions):
    """Adds how a transformers model is loaded. `loss` takes these."""

    revision: Annotated[
        str | None, Option("Model", "REV", "For transformers: a branch, tag or commit on the Hub.", check_line)
    ] = None
    dtype: Annotated[
        str | None,
        Option(
            "Model",
            "NAME",
            "For transformers, such as bfloat16. Default: float32 on a CPU, else the checkpoint's own.",
            choices=_DTYPES,
        ),
    ] = None
    device: Annotated[
        str | None,
        Option("Model", "NAME", "For transformers. Default: cuda if there is one, else cpu.", affects_output=False),
    ] = None
    trust_remote_code: Annotated[
        bool,
        Option(
            "Model", None, "For transformers: run the code that comes with the model.", check_bool, affects_output=False
        ),
    ] = False


@dataclass(frozen=True, kw_only=True)
class SamplingOptions(PromptOptions):
    """Adds how completions are sampled. The trainer's callback takes these."""

    samples_per_task: Annotated[
        int, Option("Sampling", "N", "How many completions each task gets.", _check_positive)
    ] = 1
    temperature: Annotated[float, Option("Sampling", "T", "0 is greedy.", _check_temperature)] = 0.0
    top_p: Annotated[float, Option("Sampling", "P", "Nucleus sampling.", _check_top_p)] = 1.0
    max_tokens: Annotated[
        int | None,
        Option("Sampling", "N", "The longest completion. Default: the protocol's, else 512.", _check_positive),
    ] = None
    stop: Annotated[
        str | Iterable[str] | None,
        Option(
            "Sampling",
            "TEXT",
            "End a completion before this text. The flag reads \\n, \\t and \\\\ as escapes.",
            _check_stops,
            repeatable=True,
        ),
    ] = None


@dataclass(frozen=True, kw_only=True)
class GenerationOptions(SamplingOptions, LoadingOptions):
    """Adds how a server is reached. `generate` and `run` take these."""

    backend: Annotated[
        str | None,
        Option(
            "Model",
            "NAME",
            "openai (any /v1/completions server), chat (any /v1/chat/completions server), ollama, llamacpp "
            "(llama-server's /infill), mistral, deepseek or transformers. Default: transformers.",
        ),
    ] = None
    base_url: Annotated[
        str | None,
        Option("Model", "URL", "The server. Default, for openai and chat: OPENAI_BASE_URL.", affects_output=False),
    ] = None
    api_key_env: Annotated[
        str | None,
        Option(
            "Model",
            "NAME",
            "The environment variable that holds the API key. The default, `<BACKEND>_API_KEY`, goes only to its "
            "vendor, or to OPENAI_BASE_URL.",
            affects_output=False,
        ),
    ] = None
    send_suffix: Annotated[
        bool, Option("Prompt", None, "Let an openai or ollama server build the prompt.", check_bool)
    ] = False
    chat_prompt: Annotated[
        str | os.PathLike[str] | None,
        Option("Prompt", "FILE", "For chat: a prompt template in place of the default one.", check_path),
    ] = None
    retries: Annotated[
        int, Option("Running", "N", "Retries per request.", partial(check_int, least=0), affects_output=False)
    ] = 6


@dataclass(frozen=True)
class GenerateArguments(GenerationOptions):
    """The arguments of `generate`."""

    model: Annotated[
        Any,
        Option(
            "Model",
            "NAME",
            "The model's name on the server or the Hub, or its folder. In Python, also a loaded transformers model, "
            "or any function from a list of prompts to a list of texts.",
        ),
    ]
    benchmark: BenchmarkOption = None
    _: KW_ONLY
    problems: ProblemsOption = None
    output: Annotated[
        str | os.PathLike[str] | None,
        Option(
            "Output",
            "FILE",
            "The samples file to write or resume. Its settings are saved beside it. Without it, the samples are kept "
            "in memory.",
            check_path,
        ),
    ] = None


class Job(NamedTuple):
    """One completion to ask for."""

    problem: Problem
    sample: int  # which of the task's samples, from 0


@dataclass(frozen=True, kw_only=True)
class GenerationConfig(GenerationOptions):
    """The options as a run uses them. Those that are declared again here were resolved by `make_plan`."""

    backend: str = "transformers"
    model: str = ""
    preset: Preset = NO_PRESET
    order: str = LEFT_TO_RIGHT
    protocol: str = "plain"
    tokenizer: str | None = None  # its name
    heal: bool = False
    max_tokens: int = PROMPTING["plain"].usual_limit()
    function_max_tokens: int | None = None  # in place of `max_tokens`, where the middle is a function's body
    stop: tuple[str, ...] = ()
    chat_prompt: str | None = None  # the template's text
    loaded_model: bool = False  # whether the model was given as an object, and not by its name
    is_hosted: bool = False  # whether the backend always builds the prompt, which sets `send_suffix`
    takes_files: bool = False  # whether such a backend has a place for other files

    @property
    def prompt_kind(self) -> str | None:
        """What scoring needs to know of the samples: "chat", "prefix", or None for a FIM prompt."""
        if self.chat_prompt is not None:
            return "chat"
        return "prefix" if self.order == LEFT_TO_RIGHT else None

    def why_server_builds_prompt(self) -> tuple[str, str]:
        """Returns, for a message, the flag that makes the server build the prompt, and how to build it here."""
        if self.is_hosted:
            return f"--backend {self.backend}", "Use --backend openai, ollama or transformers"
        return "--send-suffix", "Give the model's --preset and leave out --send-suffix"

    def max_tokens_for(self, problem: Problem) -> int:
        if problem.kind == FUNCTION and self.function_max_tokens:
            return self.function_max_tokens
        return self.max_tokens

    def seed_for(self, job: Job) -> int:
        """Returns the sample's own seed. With one for all, a server would give a task's samples all alike."""
        text = f"{self.seed} {job.sample} {job.problem.task_id}"
        digest = hashlib.sha256(text.encode(errors="replace")).digest()
        return int.from_bytes(digest[:4]) >> 1  # 31 bits, which every server takes

    def identity(self) -> dict[str, Any]:
        """Returns what must be the same for a samples file to be resumed, as JSON values."""
        values = identity_of(self, _VERSION_1) | {"preset": self.preset.name}
        may_change = {name for name, field in options_of(GenerationOptions).items() if not field.option.affects_output}
        kept = values.keys() - may_change - {"is_hosted", "takes_files"}  # those follow from the backend
        identity = {name: values[name] for name in [*_KEY_ORDER, *values] if name in kept}
        return identity | {"preset_definition": self.preset.to_dict()}
