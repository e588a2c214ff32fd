"""Bits a byte of the true middles: the function behind `fim-eval loss`."""

import dataclasses
import os
from dataclasses import dataclass, field
from typing import Any

import fim
from fim._base.errors import FimError
from fim._base.values import choose, one_line, truth, whole
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._generate.borrowing import unwrapped
from infilling_eval._generate.checks import DTYPES
from infilling_eval._generate.layouts import with_newlines_round_middle
from infilling_eval._generate.loading import load_model, load_tokenizer
from infilling_eval._generate.subset import wanted_problems
from infilling_eval._joined.bits import bits_of, require_room
from infilling_eval._joined.loss_figures import figures_of, groups_of, task_row
from infilling_eval._joined.loss_prompts import prompter_for, require_middles
from infilling_eval._joined.spelling import Speller
from infilling_eval._joined.undisturbed import undisturbed
from infilling_eval._score.clusters import clusters_of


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
    wanted = wanted_problems(tasks, limit, sample, whole("--seed", seed))
    require_middles(wanted)
    batch_size = whole("--concurrency", concurrency, 1)
    trusts = truth("--trust-remote-code", trust_remote_code)
    dtype = None if dtype is None else choose("--dtype", dtype, DTYPES)
    revision = None if revision is None else one_line("--revision", revision)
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
    speller = Speller(prompter, truth("--heal", heal))
    prompted = [with_newlines_round_middle(shown.problems[problem.task_id]) for problem in wanted]
    spelled = {problem.task_id: speller.spell(problem) for problem in prompted}
    if is_named:
        model = load_model(os.fspath(model), revision=revision, dtype=dtype, device=device, trust_remote_code=trusts)
    require_room(model, spelled)
    with undisturbed(model):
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
