"""Bits a byte of the true middles: the function behind `fim-eval loss`."""

import bisect
import dataclasses
import inspect
import math
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import fim
from fim._base.errors import FimError
from fim._base.terminal import start_stage
from fim._base.validation import check_bool, check_int, check_line, choose
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.prompting import LEFT_TO_RIGHT, NO_PRESET, PROMPTING, with_newlines_round_middle
from infilling_eval._benchmarks.protocol_registry import chosen_protocol
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.models import eval_mode, load_model, load_tokenizer, unwrapped
from infilling_eval._generate.plan import DTYPES, SettingsWarning, about_tasks, own_format, shown_tasks, wanted_problems
from infilling_eval._generate.prompts import Prompter
from infilling_eval._records import Problem
from infilling_eval._score.metrics import Clusters, Interval, Z, clustered_variance, clusters_of

# --- A true middle as the tokens that a model would write, where tokens may reach across its two ends.

_PART_OF_A_CHARACTER = "\ufffd"


class Spelled(NamedTuple):
    context: list[int]  # the prompt, less any tokens that were taken back
    target: list[int]  # the text of those, and then the middle
    allowed: dict[int, list[int]]  # by place in the target: the tokens that agree with the rest of the prefix
    finishing: dict[int, list[int]] | None  # by place: the tokens that start with all the rest. None where it ends.


class Speller:
    def __init__(self, prompter: Prompter, heal: bool) -> None:
        assert prompter.tokens
        self._prompter = prompter
        self._tokens = prompter.tokens
        self._runs_on = prompter.recipe.order == LEFT_TO_RIGHT  # nothing tells the model where the middle ends
        # A preset that is not joint was trained with a token boundary at the cursor.
        self._is_joint = self._runs_on or heal or prompter.recipe.preset.joint
        numbers = range(self._tokens.vocab_size if self._is_joint else 0)
        table = sorted((text, number) for number in numbers if (text := self._tokens.decode([number])))
        self._texts = [text for text, _number in table]
        self._numbers = [number for _text, number in table]
        self._longest = max(map(len, self._texts), default=0)

    def spell(self, problem: Problem) -> Spelled:
        assert problem.canonical_solution is not None
        prompt = self._prompter.ids(problem)
        kept = self._kept(prompt, self._prompter.pieces(problem).prefix)
        tail = self._tokens.decode(prompt[kept:])
        text = tail + problem.canonical_solution
        target = self._tokens.of(text)
        allowed = {}
        for place, number in enumerate(target):
            written = self._tokens.decode(target[:place])
            if len(written) >= len(tail):
                break
            if tail.startswith(written):
                allowed[place] = sorted({number, *self._agreeing(tail.removeprefix(written))})
        return Spelled(prompt[:kept], target, allowed, self._finishing(target) if self._runs_on else None)

    def _kept(self, prompt: Sequence[int], prefix: str) -> int:
        """Up to the first place from which one token could reach past the cursor. The middle has no say in it."""
        kept = len(prompt)
        for start in range(len(prompt) - 1, 0, -1):
            tail = self._tokens.decode(prompt[start:])
            if len(tail) >= self._longest or not self._tokens.decode([prompt[start]]):
                break
            if prefix.endswith(tail) and len(self._starting_with(tail)) > len(self._equal_to(tail)):
                kept = start
        return kept

    def _finishing(self, target: list[int]) -> dict[int, list[int]]:
        finishing = {}
        for place in reversed(range(len(target))):
            rest = self._tokens.decode(target[place:])
            numbers = [] if _PART_OF_A_CHARACTER in rest else self._starting_with(rest)
            if place == len(target) - 1:
                numbers = sorted({target[place], *numbers})
            if numbers:
                finishing[place] = numbers
            if len(rest) > self._longest:
                break
        return finishing

    def _agreeing(self, text: str) -> list[int]:
        shorter = [number for size in range(1, len(text)) for number in self._equal_to(text[:size])]
        return shorter + self._starting_with(text)

    def _equal_to(self, text: str) -> list[int]:
        return self._numbers[bisect.bisect_left(self._texts, text) : bisect.bisect_right(self._texts, text)]

    def _starting_with(self, text: str) -> list[int]:
        stop = bisect.bisect_right(self._texts, text, key=lambda each: each[: len(text)])
        return self._numbers[bisect.bisect_left(self._texts, text) : stop]


# --- How many bits a model needs for each middle.


class Bits(NamedTuple):
    middle: float
    end: float | None  # for stopping after it; None left to right


def require_room(model: Any, spelled: Mapping[str, Spelled]) -> None:
    rows = model.get_input_embeddings().weight.shape[0]
    for task_id, each in spelled.items():
        highest = max(each.context + each.target)
        if highest >= rows:
            raise FimError(
                f"Task {task_id!r} has token {highest}, and the model has only {rows}. Give the model's own tokenizer, "
                "or resize its embeddings."
            )
    context_length = getattr(model.config, "max_position_embeddings", None) or sys.maxsize
    task_id = max(spelled, key=lambda task_id: _length(spelled[task_id]))
    if _length(spelled[task_id]) <= context_length:
        return
    room = context_length - max(len(each.target) for each in spelled.values())
    remedy = f"Give --max-prompt-tokens {room} or less." if room > 0 else "Leave out tasks whose middles are that long."
    raise FimError(
        f"The prompt and the middle of {task_id} have {_length(spelled[task_id])} tokens, and the model holds "
        f"{context_length}. {remedy}"
    )


def bits_of(model: Any, spelled: Mapping[str, Spelled], stop_ids: Sequence[int], batch_size: int) -> dict[str, Bits]:
    """By task id. Like prompts go together, the longest first, so that too little memory shows at once."""
    task_ids = sorted(spelled, key=lambda task_id: len(spelled[task_id].context), reverse=True)
    advance = start_stage("middles", len(task_ids))
    found = {}
    for start in range(0, len(task_ids), batch_size):
        batch = {task_id: spelled[task_id] for task_id in task_ids[start : start + batch_size]}
        for task_id, logits in zip(batch, _logits(model, list(batch.values())), strict=True):
            found[task_id] = _bits(logits, batch[task_id], stop_ids)
            if not all(math.isfinite(bits or 0) for bits in found[task_id]):
                raise FimError(f"The model's logits for {task_id} are not finite. Check its weights and its --dtype.")
            advance()
    return found


def _length(spelled: Spelled) -> int:
    return len(spelled.context) + len(spelled.target)


def _logits(model: Any, batch: list[Spelled]) -> list[Any]:
    """For each, those that predict its target and the token after. Padding is on the right, where nothing sees it."""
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


def _bits(logits: Any, spelled: Spelled, stop_ids: Sequence[int]) -> Bits:
    import torch

    chances = logits.float().log_softmax(-1)  # these and what follows are logarithms
    for place, numbers in spelled.allowed.items():
        chances[place] -= chances[place, numbers].logsumexp(0)
    steps = chances[list(range(len(spelled.target))), spelled.target].cpu().double()
    if spelled.finishing is None:
        end = chances[-1, list(stop_ids)].logsumexp(0)
        return Bits(_in_bits(steps.sum()), _in_bits(end))
    ways = [
        steps[:place].sum() + chances[place, numbers].logsumexp(0).item()
        for place, numbers in spelled.finishing.items()
    ]
    return Bits(_in_bits(torch.stack(ways).logsumexp(0)) if ways else 0.0, None)


def _in_bits(log_chance: Any) -> float:
    return -float(log_chance) / math.log(2)


# --- From each middle's bits to bits a byte, with its interval.


def task_row(problem: Problem, bits: Bits) -> dict[str, Any]:
    """All that an empty middle costs is the cost of stopping."""
    size = len((problem.canonical_solution or "").encode(errors="surrogatepass"))
    if size == 0:
        bits = Bits(0.0, None if bits.end is None else bits.middle + bits.end)
    return {"task_id": problem.task_id, "bytes": size, "bits": bits.middle, "end_bits": bits.end}


def figures_of(rows: Sequence[Mapping[str, Any]], clusters: Clusters) -> dict[str, Any]:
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


def groups_of(
    problems: Sequence[Problem], rows: Sequence[Mapping[str, Any]], clusters: Clusters
) -> dict[str, dict[str, dict[str, Any]]]:
    groups = {}
    for name in ("language", "kind"):
        members = defaultdict(list)
        for problem, row in zip(problems, rows, strict=True):
            members[getattr(problem, name) or "unknown"].append(row)
        if len(members) > 1:
            groups[name] = {value: figures_of(members[value], clusters) for value in sorted(members)}
    return groups


def _interval(rows: Sequence[Mapping[str, Any]], clusters: Clusters, bits: float, size: int) -> Interval | None:
    """For a ratio of two sums, by the delta method."""
    ratio = bits / size
    filled = [row for row in rows if row["bytes"]]
    residuals = [(row["bits"] - ratio * row["bytes"]) * len(filled) / size for row in filled]
    variance = clustered_variance(residuals, [clusters.by_task[row["task_id"]] for row in filled])
    if variance is None:
        return None
    half = Z * math.sqrt(variance)
    return max(0.0, ratio - half), ratio + half


# --- The prompts that a loss is measured after. They are made by the parts that make `generate`'s.


def require_middles(problems: Iterable[Problem]) -> None:
    for problem in problems:
        if problem.canonical_solution is None:
            raise FimError(
                f"Task {problem.task_id!r} has no `canonical_solution`, so there is no true middle to measure. "
                "Add it, or remove the task."
            )


def prompter_for(
    tasks: Benchmark,
    tokenizer: Any,
    preset: Any,
    order: str | None,
    protocol: str | None,
    max_prompt_tokens: int | None,
) -> tuple[Prompter, Benchmark]:
    """With the tasks as a model is shown them."""
    protocol_name = chosen_protocol(protocol, tasks.problems.values()).name
    prompting = PROMPTING[protocol_name]
    recipe = GenerationConfig(
        backend="transformers",
        model="",
        preset=NO_PRESET,
        order=LEFT_TO_RIGHT,
        send_suffix=False,
        tokenizer=None,
        samples_per_task=1,
        temperature=0.0,
        top_p=1.0,
        max_tokens=prompting.usual_limit(),
        seed=0,
        protocol=protocol_name,
        max_prompt_tokens=None if max_prompt_tokens is None else check_int("--max-prompt-tokens", max_prompt_tokens, 1),
    )
    chosen = own_format(preset, order, prompting, tokenizer, None)
    recipe = replace(recipe, preset=chosen.preset, order=chosen.order)
    for doubt in (*about_tasks(tasks), *chosen.doubts):
        warnings.warn(doubt, SettingsWarning, stacklevel=3)
    return Prompter(recipe, tokenizer), shown_tasks(tasks, recipe, None).tasks


# --- Bits a byte of the true middles: the function behind `fim-eval loss`.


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


def loss(
    model: Any,
    benchmark: Source | None = None,
    *,
    problems: Source | None = None,
    preset: str | os.PathLike[str] | fim.Preset | None = None,
    order: str | None = None,
    protocol: str | None = None,
    max_prompt_tokens: int | None = None,
    heal: bool = False,
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    tokenizer: Any = None,
    revision: str | None = None,
    dtype: str | None = None,
    device: str | None = None,
    trust_remote_code: bool = False,
    concurrency: int = 8,
) -> Loss:
    """Bits a byte of the true middles, after the prompts that `generate` would send. This is `fim-eval loss`.

    Args:
        model: A transformers model: its name on the Hub, its folder, or the loaded model.
        benchmark: A name, the path of a problems file, or an iterable of problems.
        problems: Your own problems in place of `benchmark`. Each needs a `canonical_solution`.
        preset: The model's FIM format, as for `generate`.
        order: "psm", "spm", or "prefix" for left to right. The default is the protocol's, else the preset's own.
        protocol: The benchmark's way of prompting. The default is the problems' own, else plain.
        max_prompt_tokens: The longest prompt, with its sentinels. The default is the protocol's limits, if any.
        heal: Let a token span the cursor in an SPM prompt. Left to right, or with a `joint` preset, one always may.
        limit: Only this many tasks, from the first.
        sample: Only this many tasks, drawn by `seed` as `generate` draws them.
        seed: For `sample`.
        tokenizer: A name, a path or a loaded tokenizer, in place of the model's own. A loaded model needs one.
        revision: The model's branch, tag or commit on the Hub.
        dtype: Such as bfloat16. The default is float32 on a CPU, else the checkpoint's own.
        device: The default is cuda if there is one, else cpu.
        trust_remote_code: Run the code that comes with the model.
        concurrency: The batch size.

    Returns:
        The figures.

    Raises:
        FimError: A setting is wrong, a task has no true middle, or one is too long for the model.
    """
    tasks = chosen_benchmark(benchmark, problems)
    if tasks is None:
        raise FimError("There are no tasks to measure. Add --benchmark NAME or --problems FILE.")
    wanted = wanted_problems(tasks, limit, sample, check_int("--seed", seed))
    require_middles(wanted)
    batch_size = check_int("--concurrency", concurrency, 1)
    trusts = check_bool("--trust-remote-code", trust_remote_code)
    dtype = None if dtype is None else choose("--dtype", dtype, DTYPES)
    revision = None if revision is None else check_line("--revision", revision)
    is_named = isinstance(model, str | os.PathLike)
    if not is_named:
        _check_loaded(model, tokenizer, {"revision": revision, "dtype": dtype, "device": device})
        model = unwrapped(model)
    if tokenizer is None or (is_named and tokenizer == model):
        tokenizer = load_tokenizer(os.fspath(model), revision=revision, trust_remote_code=trusts)
    elif isinstance(tokenizer, str | os.PathLike):
        tokenizer = load_tokenizer(os.fspath(tokenizer), trust_remote_code=trusts)

    prompter, shown = prompter_for(tasks, tokenizer, preset, order, protocol, max_prompt_tokens)
    assert prompter.tokens
    speller = Speller(prompter, check_bool("--heal", heal))
    prompted = [with_newlines_round_middle(shown.problems[problem.task_id]) for problem in wanted]
    spelled = {problem.task_id: speller.spell(problem) for problem in prompted}
    if is_named:
        model = load_model(os.fspath(model), revision=revision, dtype=dtype, device=device, trust_remote_code=trusts)
    require_room(model, spelled)
    with eval_mode(model):
        bits = bits_of(model, spelled, prompter.tokens.stop_ids, batch_size)

    rows = [task_row(problem, bits[problem.task_id]) for problem in wanted]
    clusters = clusters_of(wanted)
    return Loss(
        **figures_of(rows, clusters),
        benchmark=tasks.name,
        benchmark_sha256=tasks.sha256(),
        benchmark_tasks=len(tasks.problems),
        partial=len(wanted) < len(tasks.problems),
        preset=prompter.recipe.preset.name,
        order=prompter.recipe.order,
        protocol=prompter.recipe.protocol,
        shortened=sum(map(prompter.composer.is_shortened, prompted)),
        clustered_by=clusters.unit,
        groups=groups_of(wanted, rows, clusters),
        warnings=tasks.warnings,
        results=tuple(rows),
    )


def _check_loaded(model: Any, tokenizer: Any, for_loading: dict[str, str | None]) -> None:
    if not hasattr(model, "named_parameters"):
        raise FimError(f"The model is a {type(model).__name__}, and a loss needs logits. Give a transformers model.")
    if tokenizer is None:
        raise FimError("A loaded model needs its tokenizer. Add tokenizer=.")
    for name, value in for_loading.items():
        if value is not None:
            raise FimError(f"{name}={value!r} would have no effect on a model that is already loaded. Leave it out.")
