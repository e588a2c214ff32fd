"""The options of scoring."""

import contextlib
import math
import numbers
import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, ClassVar

from fim._base.errors import FimError, short_repr
from fim._base.options import Option, options_of
from fim._base.parallel import worker_count
from fim._base.validation import check_bool, check_int, check_line, check_path, check_size, choose
from infilling_eval._benchmarks.catalog import PROTOCOLS, protocol_named
from infilling_eval._benchmarks.problems import Source
from infilling_eval._judges.judge import DEFAULT_TIMEOUT, JudgeConfig
from infilling_eval._judges.plus import Suite
from infilling_eval._judges.python import Rules
from infilling_eval._postprocess import STEPS
from infilling_eval._sandbox.client import ISOLATIONS

DEFAULT_KS = (1, 10, 100)
DEFAULT_MEMORY = "1GiB"
NO_STEPS = "none"

_LARGEST_MEMORY = 2**62  # a resource limit must fit in a signed 64-bit number
# The options that a summary has in a form of their own, or never has. This list never grows.
_FIRST_OPTIONS = (
    *("postprocess", "tests", "reject_always_equal", "workers", "timeout", "memory", "isolation", "k", "protocol"),
    *("cache", "scheduler", "partial", "samples", "benchmark", "problems", "output", "keep_results"),
)

BenchmarkOption = Annotated[
    Source | None,
    Option(
        "Tasks",
        "NAME",
        "Such as single_line; `fim-eval benchmarks` lists them.",
        flags=("--benchmark", "--benchmark-name"),
    ),
]
ProblemsOption = Annotated[
    Source | None,
    Option(
        "Tasks",
        "FILE",
        "Your own problems or a benchmark's published records, in place of a benchmark's name: a file or a folder.",
        flags=("--problems", "--problem-file"),
    ),
]


def seconds(timeout: float | str) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if 0 < float(timeout) < math.inf:
            return float(timeout)
    raise FimError(f"--timeout is {short_repr(timeout)}; give a number of seconds above 0, or auto.")


def _check_timeout(_flag: str, value: float | str) -> float | str:
    return "auto" if str(value).lower() == "auto" else seconds(value)


def _check_steps(flag: str, value: str | Iterable[str]) -> tuple[str, ...]:
    names = [value] if isinstance(value, str) else value
    return tuple(choose(f"{flag} step", name, [NO_STEPS, *STEPS]) for name in names)


def _check_ks(flag: str, k: int | Iterable[int] | str) -> tuple[int, ...]:
    try:
        if isinstance(k, str):  # the reference's command also takes "[1, 10]"
            values = [int(part) for part in k.strip("[]() ,").split(",")]
        elif isinstance(k, int | numbers.Integral):
            values = [k]
        else:
            values = list(k)
    except (TypeError, ValueError):
        values = []
    if not values:
        raise FimError(f"{flag} is {short_repr(k)}; give whole numbers, such as 1,10,100.")
    return tuple(sorted({check_int(flag, value, 1) for value in values}))


@dataclass(frozen=True, kw_only=True)
class JudgeOptions:
    """How a completion becomes a verdict, in `evaluate`, `run` and `Scorer` alike.

    A new option goes into the summary's settings and the key of stored verdicts, unless it has `affects_output=False`.
    """

    # The stand-in for OpenAI's harness adds no imports, and keeps a task whose reference fails.
    is_reference_harness: ClassVar[bool] = False

    postprocess: Annotated[
        str | Iterable[str],
        Option(
            "Scoring",
            "NAME",
            f"Steps that fix each completion, in order: {', '.join(STEPS)}. By default, samples from a chat model or "
            "a left-to-right prompt get default steps; give none to turn those off.",
            _check_steps,
            repeatable=True,
        ),
    ] = ()
    tests: Annotated[str, Option("Scoring", None, "plus adds the tests of HumanEval+.", choices=("base", "plus"))] = (
        "base"
    )
    reject_always_equal: Annotated[
        bool,
        Option(
            "Scoring",
            None,
            "Fail a Python answer that compares equal to everything, which the reference harness passes. "
            "On by default.",
            check_bool,
            flags=("--reject-always-equal/--no-reject-always-equal",),
        ),
    ] = True
    workers: Annotated[
        int | None,
        Option(
            "Running",
            "N",
            "Samples to run at once. Default: one per core.",
            lambda _flag, value: worker_count(value),
            flags=("--workers", "--n-workers"),
        ),
    ] = None
    timeout: Annotated[
        float | str,
        Option(
            "Running",
            "SECONDS|auto",
            "The time limit per sample. auto scales it from the reference solution's time.",
            _check_timeout,
        ),
    ] = DEFAULT_TIMEOUT
    memory: Annotated[
        int | str, Option("Running", "SIZE", "The memory limit per sample, such as 512MiB.", check_size)
    ] = DEFAULT_MEMORY
    isolation: Annotated[
        str, Option("Running", None, "The sandbox. strict needs Linux, and gvisor also runsc.", choices=ISOLATIONS)
    ] = "strict"

    @property
    def steps(self) -> tuple[str, ...]:
        return tuple(step for step in self.postprocess if step != NO_STEPS)

    @property
    def worker_count(self) -> int:
        return worker_count(self.workers)

    @property
    def time_limit(self) -> float | None:
        """In seconds, or None to scale it from each reference solution's time."""
        return None if self.timeout == "auto" else float(self.timeout)

    @property
    def memory_limit(self) -> int:
        return min(check_size("--memory", self.memory), _LARGEST_MEMORY)

    @property
    def rules(self) -> Rules:
        return Rules(self.reject_always_equal, usual_imports=not self.is_reference_harness)

    def added_settings(self) -> dict[str, Any]:
        """Returns the later options that affect the output and are not at their defaults."""
        config: type = type(self)
        return {
            name: getattr(self, name)
            for name, field in options_of(config).items()
            if name not in _FIRST_OPTIONS and field.option.affects_output and getattr(self, name) != field.default
        }

    def judge_config(self, suite: Suite | None) -> JudgeConfig:
        return JudgeConfig(self.isolation, self.memory_limit, self.time_limit, self.worker_count, self.rules, suite)


@dataclass(frozen=True, kw_only=True)
class ScoringOptions(JudgeOptions):
    """What `evaluate`, `run` and the trainer's callback share."""

    k: Annotated[
        int | Iterable[int] | str,
        Option("Scoring", "1,10,100", "Which pass@k to report. Default: 1, 10 and 100.", _check_ks),
    ] = DEFAULT_KS
    protocol: Annotated[
        str | None,
        Option(
            "Scoring",
            "NAME",
            f"A benchmark's way of prompting, cutting and comparing: {', '.join(PROTOCOLS)}. Default: the samples' or "
            "the problems' own, else plain.",
            lambda _flag, name: protocol_named(name).name,
        ),
    ] = None
    cache: Annotated[
        str | os.PathLike[str] | None,
        Option("Running", "DIR", "A folder that keeps verdicts across runs. Several scorers can share it.", check_path),
    ] = None
    scheduler: Annotated[
        str | None,
        Option(
            "Running", "ADDRESS", "Run the samples on this Dask cluster, one per thread of its workers.", check_line
        ),
    ] = None

    @property
    def ks(self) -> tuple[int, ...]:
        return _check_ks("--k", self.k)


@dataclass(frozen=True, kw_only=True)
class ScoringConfig(ScoringOptions):
    """Everything that the scoring of some samples goes by."""

    partial: Annotated[bool, Option("Tasks", None, "Accept samples that cover only some tasks.", check_bool)] = False


@dataclass(frozen=True)
class EvaluateConfig(ScoringConfig):
    """The arguments of `evaluate`."""

    samples: Annotated[
        Source,
        Option(
            "Tasks",
            None,
            "A path, an iterable of dicts with `task_id` and `completion`, or what `generate` returns. Samples from "
            "bigcode-evaluation-harness, lm-evaluation-harness, evalplus or a batch API serve as they are.",
            python_only=True,  # it is the command's argument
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
            "A file for the results, with their summary beside it. The command's default is SAMPLES_results.jsonl.",
            check_path,
            flags=("--output", "-o"),
        ),
    ] = None
    keep_results: Annotated[
        bool,
        Option(
            "Output",
            None,
            "Hold each sample's verdict in `Report.results`. Without that, memory grows only with the number of "
            "distinct programs.",
            check_bool,
            python_only=True,
        ),
    ] = True


@dataclass(frozen=True)
class ScorerConfig(JudgeOptions):
    """The arguments of `Scorer`."""

    benchmark: BenchmarkOption = None
    _: KW_ONLY
    problems: ProblemsOption = None
