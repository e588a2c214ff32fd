"""The function behind `fim-eval loss`: bits per byte of the true middles, after the prompts that `generate` sends."""

import dataclasses
import inspect
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, NamedTuple

from fim._base.errors import FimError
from fim._base.options import Option, check_options, takes_options
from fim._base.terminal import start_stage
from fim._base.validation import check_bool
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.catalog import PROMPTING, chosen_protocol
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT
from infilling_eval._benchmarks.santacoder import with_newlines_round_middle
from infilling_eval._generate.config import GenerationConfig, LoadingOptions, PromptOptions
from infilling_eval._generate.diagnostics import check_tasks, warn_of_settings
from infilling_eval._generate.models import ModelSource, context_length, eval_mode
from infilling_eval._generate.plan import choose_format
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.tasks import load_tasks, shown_tasks, wanted_problems
from infilling_eval._generate.tokens import PrefixIndex
from infilling_eval._records import Problem
from infilling_eval._score.config import BenchmarkOption, ProblemsOption
from infilling_eval._score.metrics import Clusters, Interval, Z, clustered_variance, clusters_of

_PART_OF_A_CHARACTER = "\ufffd"


@dataclass(frozen=True)
class LossArguments(LoadingOptions):
    """The arguments of `loss`."""

    model: Annotated[
        Any,
        Option(
            "Model", "NAME", "A transformers model's name on the Hub, or its folder. In Python, also the loaded model."
        ),
    ]
    benchmark: BenchmarkOption = None
    _: KW_ONLY
    problems: ProblemsOption = None
    tokenizer: Annotated[
        Any,
        Option(
            "Prompt",
            "NAME|PATH",
            "In place of the model's own. In Python, also a loaded one; a loaded model needs it.",
        ),
    ] = None
    heal: Annotated[
        bool,
        Option(
            "Prompt",
            None,
            "Let a token span the cursor in an SPM prompt. Left to right, or with a `joint` preset, one always may.",
            check_bool,
        ),
    ] = False


@dataclass(frozen=True, kw_only=True)
class Loss:
    """How well a model predicts the true middles. Lower is better.

    Attributes:
        bits_per_byte: `bits` over `bytes`; None if every middle is empty.
        interval: Its 95% interval; None for a single cluster.
        end_bits: The mean bits for stopping right after a middle, which `bits` leaves out; None left to right.
        tasks: How many tasks were measured.
        empty_middles: How many of them have an empty middle. Those count only in `end_bits`.
        bits: The sum over the middles.
        bytes: Their size in UTF-8.
        benchmark: The benchmark's name, or `custom` for your own problems.
        benchmark_sha256: The hash of its problems.
        benchmark_tasks: How many tasks it has.
        partial: Whether only some were measured.
        preset: The preset that laid out the prompts, or `none`.
        order: The prompts' order.
        protocol: The benchmark's way of prompting.
        shortened: How many prompts were shortened to fit.
        clustered_by: What the interval takes as independent: `function`, `repository` or `file`.
        groups: Where problems differ in `language` or `kind`, the figures up to `bytes` for each value of that field.
        warnings: Advice about the benchmark's data.
        results: Each task's `task_id`, `bytes`, `bits` and `end_bits`.
    """

    bits_per_byte: float | None
    interval: tuple[float, float] | None
    end_bits: float | None
    tasks: int
    empty_middles: int
    bits: float
    bytes: int
    benchmark: str
    benchmark_sha256: str
    benchmark_tasks: int
    partial: bool
    preset: str
    order: str
    protocol: str
    shortened: int
    clustered_by: str
    groups: dict[str, dict[str, dict[str, Any]]]
    warnings: tuple[str, ...]
    results: tuple[dict[str, Any], ...] = field(repr=False)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints: all but `results`."""
        return {each.name: getattr(self, each.name) for each in dataclasses.fields(self) if each.name != "results"}


@takes_options(LossArguments)
def loss(**given: Any) -> Loss:
    """Measure bits per byte of the true middles, after the prompts that `generate` sends. This is `fim-eval loss`.

    Returns:
        The figures.

    Raises:
        FimError: A setting is wrong, a task has no `canonical_solution`, or one is too long for the model.
    """
    arguments = LossArguments(**check_options(LossArguments, given))
    tasks = load_tasks(arguments.benchmark, arguments.problems)
    wanted = wanted_problems(tasks, arguments)
    require_middles(wanted)
    if not isinstance(arguments.model, str | os.PathLike):
        _check_loaded(arguments)
    source = ModelSource(arguments.model, arguments)

    prompter = prompter_for(tasks, source.load_tokenizer(), arguments)
    assert prompter.tokens
    shown = shown_tasks(tasks, prompter.config, None).tasks
    prompted = [with_newlines_round_middle(shown.problems[problem.task_id]) for problem in wanted]
    encoder = _ExampleEncoder(prompter, arguments.heal)
    examples = {problem.task_id: encoder.encode(problem) for problem in prompted}
    model = source.load_model()
    _require_room(model, examples)
    with eval_mode(model):
        bits = _measure(model, examples, prompter.tokens.stop_ids, arguments.concurrency)

    rows = [_task_row(problem, bits[problem.task_id]) for problem in wanted]
    clusters = clusters_of(wanted)
    return Loss(
        **_figures(rows, clusters),
        benchmark=tasks.name,
        benchmark_sha256=tasks.sha256(),
        benchmark_tasks=len(tasks.problems),
        partial=len(wanted) < len(tasks.problems),
        preset=prompter.config.preset.name,
        order=prompter.config.order,
        protocol=prompter.config.protocol,
        shortened=sum(map(prompter.composer.is_shortened, prompted)),
        clustered_by=clusters.unit,
        groups=_groups(wanted, rows, clusters),
        warnings=tasks.warnings,
        results=tuple(rows),
    )


def require_middles(problems: Iterable[Problem]) -> None:
    for problem in problems:
        if problem.canonical_solution is None:
            raise FimError(
                f"Task {problem.task_id!r} has no `canonical_solution`, so there is no true middle to measure. "
                "Add it, or remove the task."
            )


def prompter_for(tasks: Benchmark, tokenizer: Any, options: PromptOptions) -> Prompter:
    """Returns the prompter that `generate` would use for a transformers model."""
    protocol = chosen_protocol(options.protocol, tasks.problems.values()).name
    chosen = choose_format(options, PROMPTING[protocol], tokenizer, None)
    warn_of_settings(*check_tasks(tasks))
    config = GenerationConfig(
        preset=chosen.preset, order=chosen.order, protocol=protocol, max_prompt_tokens=options.max_prompt_tokens
    )
    return Prompter(config, tokenizer)


def _check_loaded(arguments: LossArguments) -> None:
    model = arguments.model
    if not hasattr(model, "named_parameters"):
        raise FimError(f"The model is a {type(model).__name__}, and a loss needs logits. Give a transformers model.")
    if arguments.tokenizer is None:
        raise FimError("A loaded model needs its tokenizer. Add tokenizer=.")
    for name in ("revision", "dtype", "device"):  # trust_remote_code may be for the tokenizer
        if (value := getattr(arguments, name)) is not None:
            raise FimError(f"{name}={value!r} would have no effect on a model that is already loaded. Leave it out.")


class _Example(NamedTuple):
    """A prompt and its true middle, as token ids."""

    context: list[int]  # the prompt, less any tokens that were taken back
    target: list[int]  # the text of those, and then the middle
    allowed: dict[int, list[int]]  # by position in the target: the tokens that agree with the rest of the prefix
    finishing: dict[int, list[int]] | None  # by position: the tokens that start with all the rest. None where it ends.


class _ExampleEncoder:
    """Encodes a true middle as a model would write it, with tokens that may reach across its two ends.

    This is not `Healer`'s rule. That one allows only the tokenizations that the tokenizer itself makes, to steer a
    completion. A probability must count every token that agrees with the prefix.
    """

    def __init__(self, prompter: Prompter, heal: bool) -> None:
        assert prompter.tokens
        self._prompter = prompter
        self._tokens = prompter.tokens
        self._runs_on = prompter.config.order == LEFT_TO_RIGHT  # nothing tells the model where the middle ends
        # A preset that is not joint was trained with a token boundary at the cursor, so no token is looked up.
        is_joint = self._runs_on or heal or prompter.config.preset.joint
        token_ids = range(self._tokens.vocab_size if is_joint else 0)
        self._index = PrefixIndex([self._tokens.decode([token_id]) for token_id in token_ids])

    def encode(self, problem: Problem) -> _Example:
        assert problem.canonical_solution is not None
        prompt = self._prompter.ids(problem)
        kept = self._kept(prompt, self._prompter.pieces(problem).prefix)
        tail = self._tokens.decode(prompt[kept:])
        target = self._tokens.of(tail + problem.canonical_solution)
        allowed = {}
        for position, token_id in enumerate(target):
            written = self._tokens.decode(target[:position])
            if len(written) >= len(tail):
                break
            if tail.startswith(written):
                allowed[position] = sorted({token_id, *self._agreeing(tail.removeprefix(written))})
        return _Example(prompt[:kept], target, allowed, self._finishing(target) if self._runs_on else None)

    def _kept(self, prompt: Sequence[int], prefix: str) -> int:
        """Returns how many prompt tokens to keep: up to the first from which a token could reach past the cursor.

        It does not look at the middle, which would give a part of that away.
        """
        kept = len(prompt)
        for start in range(len(prompt) - 1, 0, -1):
            tail = self._tokens.decode(prompt[start:])
            if len(tail) >= self._index.longest or not self._tokens.decode([prompt[start]]):
                break
            if prefix.endswith(tail) and self._index.can_grow(tail):
                kept = start
        return kept

    def _finishing(self, target: list[int]) -> dict[int, list[int]]:
        finishing = {}
        for position in reversed(range(len(target))):
            rest = self._tokens.decode(target[position:])
            token_ids = [] if _PART_OF_A_CHARACTER in rest else self._index.starting_with(rest)
            if position == len(target) - 1:
                token_ids = sorted({target[position], *token_ids})
            if token_ids:
                finishing[position] = token_ids
            if len(rest) > self._index.longest:
                break
        return finishing

    def _agreeing(self, text: str) -> list[int]:
        shorter = [token_id for size in range(1, len(text)) for token_id in self._index.equal_to(text[:size])]
        return shorter + self._index.starting_with(text)


class _Bits(NamedTuple):
    middle: float
    end: float | None  # for stopping after it; None left to right


def _require_room(model: Any, examples: Mapping[str, _Example]) -> None:
    rows = model.get_input_embeddings().weight.shape[0]
    for task_id, each in examples.items():
        highest = max(each.context + each.target)
        if highest >= rows:
            raise FimError(
                f"Task {task_id!r} has token {highest}, and the model has only {rows}. Give the model's own tokenizer, "
                "or resize its embeddings."
            )
    max_length = context_length(model.config)
    task_id = max(examples, key=lambda task_id: _length(examples[task_id]))
    if _length(examples[task_id]) <= max_length:
        return
    room = max_length - max(len(each.target) for each in examples.values())
    remedy = f"Give --max-prompt-tokens {room} or less." if room > 0 else "Leave out tasks whose middles are that long."
    raise FimError(
        f"The prompt and the middle of {task_id} have {_length(examples[task_id])} tokens, and the model holds "
        f"{max_length}. {remedy}"
    )


def _measure(
    model: Any, examples: Mapping[str, _Example], stop_ids: Sequence[int], batch_size: int
) -> dict[str, _Bits]:
    """Returns each task's bits. The longest prompts go first, so that too little memory shows at once."""
    task_ids = sorted(examples, key=lambda task_id: len(examples[task_id].context), reverse=True)
    advance = start_stage("middles", len(task_ids))
    found = {}
    for start in range(0, len(task_ids), batch_size):
        batch = {task_id: examples[task_id] for task_id in task_ids[start : start + batch_size]}
        for task_id, logits in zip(batch, _logits(model, list(batch.values())), strict=True):
            found[task_id] = _bits(logits, batch[task_id], stop_ids)
            if not all(math.isfinite(bits or 0) for bits in found[task_id]):
                raise FimError(f"The model's logits for {task_id} are not finite. Check its weights and its --dtype.")
            advance()
    return found


def _length(example: _Example) -> int:
    return len(example.context) + len(example.target)


def _logits(model: Any, batch: list[_Example]) -> list[Any]:
    """Returns the logits that predict each target and the token after. Padding on the right changes none."""
    import torch

    width = max(map(_length, batch))
    first = min(len(each.context) for each in batch) - 1
    rows = [each.context + each.target + [0] * (width - _length(each)) for each in batch]
    masks = [[1] * _length(each) + [0] * (width - _length(each)) for each in batch]
    parameters = inspect.signature(model.forward).parameters.values()
    can_skip = any(each.name == "logits_to_keep" or each.kind is each.VAR_KEYWORD for each in parameters)
    logits = model(
        input_ids=torch.tensor(rows, device=model.device),
        attention_mask=torch.tensor(masks, device=model.device),
        use_cache=False,
        **({"logits_to_keep": width - first} if can_skip else {}),
    ).logits[:, first - width :]
    return [row[len(each.context) - 1 - first : _length(each) - first] for row, each in zip(logits, batch, strict=True)]


def _bits(logits: Any, example: _Example, stop_ids: Sequence[int]) -> _Bits:
    import torch

    log_probs = logits.float().log_softmax(-1)
    for position, token_ids in example.allowed.items():
        log_probs[position] -= log_probs[position, token_ids].logsumexp(0)
    steps = log_probs[list(range(len(example.target))), example.target].cpu().double()
    if example.finishing is None:
        end = log_probs[-1, list(stop_ids)].logsumexp(0)
        return _Bits(_in_bits(steps.sum()), _in_bits(end))
    ways = [
        steps[:position].sum() + log_probs[position, token_ids].logsumexp(0).item()
        for position, token_ids in example.finishing.items()
    ]
    return _Bits(_in_bits(torch.stack(ways).logsumexp(0)) if ways else 0.0, None)


def _in_bits(log_prob: Any) -> float:
    return -float(log_prob) / math.log(2)


def _task_row(problem: Problem, bits: _Bits) -> dict[str, Any]:
    """Returns a task's entry in `Loss.results`. All that an empty middle costs is the cost of stopping."""
    size = len((problem.canonical_solution or "").encode(errors="surrogatepass"))
    if size == 0:
        bits = _Bits(0.0, None if bits.end is None else bits.middle + bits.end)
    return {"task_id": problem.task_id, "bytes": size, "bits": bits.middle, "end_bits": bits.end}


def _figures(rows: Sequence[Mapping[str, Any]], clusters: Clusters) -> dict[str, Any]:
    size = sum(row["bytes"] for row in rows)
    bits = math.fsum(row["bits"] for row in rows)
    ends = [row["end_bits"] for row in rows if row["end_bits"] is not None]
    return {
        "bits_per_byte": bits / size if size else None,
        "interval": _interval(rows, clusters, bits, size) if size else None,
        "end_bits": math.fsum(ends) / len(ends) if ends else None,
        "tasks": len(rows),
        "empty_middles": sum(row["bytes"] == 0 for row in rows),
        "bits": bits,
        "bytes": size,
    }


def _groups(
    problems: Sequence[Problem], rows: Sequence[Mapping[str, Any]], clusters: Clusters
) -> dict[str, dict[str, dict[str, Any]]]:
    groups = {}
    for name in ("language", "kind"):
        members = defaultdict(list)
        for problem, row in zip(problems, rows, strict=True):
            members[getattr(problem, name) or "unknown"].append(row)
        if len(members) > 1:
            groups[name] = {value: _figures(members[value], clusters) for value in sorted(members)}
    return groups


def _interval(rows: Sequence[Mapping[str, Any]], clusters: Clusters, bits: float, size: int) -> Interval | None:
    """Returns the 95% interval of bits per byte, a ratio of two sums, by the delta method."""
    ratio = bits / size
    filled = [row for row in rows if row["bytes"]]
    residuals = [(row["bits"] - ratio * row["bytes"]) * len(filled) / size for row in filled]
    variance = clustered_variance(residuals, [clusters.by_task[row["task_id"]] for row in filled])
    if variance is None:
        return None
    half = Z * math.sqrt(variance)
    return max(0.0, ratio - half), ratio + half
