"""`fim-eval loss`."""

from collections.abc import Iterator
from typing import Any

import infilling_eval
from fim._base.cli import Json, with_flags
from fim._base.terminal import counted, print_json, print_table, progress_bars, warn
from infilling_eval._cli.common import coverage, describe_interval, name_only
from infilling_eval._cli.generate import settings_warnings_once
from infilling_eval._loss import Loss, LossArguments

_GROUP_TITLES = {"language": "Language", "kind": "Kind of middle"}


@with_flags(LossArguments, main=("model", "benchmark", "problems", "preset", "sample"))
def loss(as_json: Json = False, **given: Any) -> None:
    """Measure the bits per byte of the true middles, after the prompts that generate would send. Lower is better.

    \b
    Example: fim-eval loss --benchmark single_line --model Qwen/Qwen2.5-Coder-0.5B
    """
    benchmark = name_only(given.pop("benchmark", None))
    with progress_bars(), settings_warnings_once():
        found = infilling_eval.loss(benchmark=benchmark, **given)
    for warning in found.warnings:
        warn(warning)
    if as_json:
        print_json(found.to_dict())
        return
    print_table(list(_rows(found, given.get("problems", found.benchmark))))
    for field, groups in found.groups.items():
        print()
        rows = [[value, f"{each['tasks']:,}", _with_bounds(each), _end(each)] for value, each in groups.items()]
        print_table([[_GROUP_TITLES[field], "Tasks", "Bits per byte", "Bits to stop"], *rows])


def _rows(found: Loss, name: str) -> Iterator[tuple[str, str]]:
    covered = coverage(found.tasks, found.benchmark_tasks, found.partial)
    yield "Benchmark", f"{name} ({covered}, {counted(found.bytes, 'byte')})"
    if found.bits_per_byte is None:
        yield "Bits per byte", "none, since every middle is empty"
    else:
        yield (
            "Bits per byte",
            f"{found.bits_per_byte:.4f} ({describe_interval(found.interval, '.4f', found.clustered_by)})",
        )
    if found.end_bits is not None:
        yield "Bits to stop", f"{found.end_bits:.4f} per task, counted apart"
    if found.empty_middles:
        yield "Empty middles", f"{found.empty_middles:,}, which add nothing to the bits per byte"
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
