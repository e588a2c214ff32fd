"""`fim-eval loss`."""

import inspect
from collections.abc import Iterator
from typing import Annotated, Any

import infilling_eval
from fim._base.cli import Json, flag
from fim._base.terminal import print_json, print_table, progress_bars, warn
from infilling_eval._cli.common import (
    TASKS,
    BenchmarkName,
    counted,
    coverage,
    describe_interval,
    given,
    name_only,
    settings_warnings_once,
    with_flags_of,
)
from infilling_eval._cli.generate import generate
from infilling_eval._loss import Loss

_GROUP_TITLES = {"language": "Language", "kind": "Kind of middle"}


@with_flags_of(generate, names=inspect.signature(infilling_eval.loss).parameters)
def loss(
    model: Annotated[str, flag("Model", "NAME", "A transformers model's name on the Hub, or its folder.")],
    benchmark: BenchmarkName = None,
    seed: Annotated[int, flag(TASKS, "N", "Draws the tasks of --sample.")] = 0,
    tokenizer: Annotated[str | None, flag("Prompt", "NAME|PATH", "In place of the model's own.")] = None,
    heal: Annotated[bool, flag("Prompt", None, "Let a token span the cursor in an SPM prompt too.", "--heal")] = False,
    concurrency: Annotated[int, flag("Running", "N", "The batch size.")] = 8,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Measure the bits a byte of the true middles, after the prompts that generate would send. Lower is better.

    Example: fim-eval loss --benchmark single_line --model Qwen/Qwen2.5-Coder-0.5B
    """
    with progress_bars(), settings_warnings_once():
        found = infilling_eval.loss(
            model,
            name_only(benchmark),
            seed=seed,
            tokenizer=tokenizer,
            heal=heal,
            concurrency=concurrency,
            **given(options),
        )
    for warning in found.warnings:
        warn(warning)
    if as_json:
        print_json(found.to_dict())
        return
    print_table(list(_rows(found, str(options["problems"] or found.benchmark))))
    for field, groups in found.groups.items():
        print()
        rows = [[value, f"{each['tasks']:,}", _with_bounds(each), _end(each)] for value, each in groups.items()]
        print_table([[_GROUP_TITLES[field], "Tasks", "Bits a byte", "Bits to stop"], *rows])


def _rows(found: Loss, name: str) -> Iterator[tuple[str, str]]:
    covered = coverage(found.tasks, found.benchmark_tasks, found.partial)
    yield "Benchmark", f"{name} ({covered}, {counted(found.bytes, 'byte')})"
    if found.bits_per_byte is None:
        yield "Bits a byte", "none, since every middle is empty"
    else:
        yield (
            "Bits a byte",
            f"{found.bits_per_byte:.4f} ({describe_interval(found.interval, '.4f', found.clustered_by)})",
        )
    if found.end_bits is not None:
        yield "Bits to stop", f"{found.end_bits:.4f} a task, counted apart"
    if found.empty_middles:
        yield "Empty middles", f"{found.empty_middles:,}, which add nothing to the bits a byte"
    yield "Prompts", f"preset {found.preset}, order {found.order}, protocol {found.protocol}"
    if found.shortened:
        yield "Shortened", counted(found.shortened, "prompt")


def _with_bounds(figures: dict[str, Any]) -> str:
    if figures["bits_per_byte"] is None:
        return "-"
    bounds = " ({:.3f} to {:.3f})".format(*figures["interval"]) if figures["interval"] else ""
    return f"{figures['bits_per_byte']:.4f}{bounds}"


def _end(figures: dict[str, Any]) -> str:
    return "-" if figures["end_bits"] is None else f"{figures['end_bits']:.4f}"
