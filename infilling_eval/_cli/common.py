"""Flags and wording that several commands share."""

from pathlib import Path
from typing import Annotated

from fim._base.cli import flag
from fim._base.terminal import counted
from infilling_eval._benchmarks.registry import BENCHMARKS, benchmark_name

TASKS = "Tasks"
OUTPUT = "Output"

BENCHMARK_HELP = f"One of {', '.join(BENCHMARKS)}."
_PROBLEMS_HELP = "Your own problems or a benchmark's published records, as a file or a folder."

BenchmarkName = Annotated[str | None, flag(TASKS, "NAME", BENCHMARK_HELP, "--benchmark", "--benchmark-name")]
ProblemsFile = Annotated[Path | None, flag(TASKS, "FILE", _PROBLEMS_HELP, "--problems", "--problem-file")]


def name_only(benchmark: str | None) -> str | None:
    """Checks that a --benchmark is a name. In Python it may also be a path, but here that is for --problems."""
    return benchmark_name(benchmark) if benchmark else None


def describe_interval(bounds: tuple[float, float] | None, style: str = ".2%", unit: str = "function") -> str:
    if bounds is None:
        return f"no interval from one {unit}"
    low, high = bounds
    return f"95% interval {low:{style}} to {high:{style}}"


def coverage(tasks: int, benchmark_tasks: int, partial: bool) -> str:
    return f"PARTIAL: {tasks:,} of {counted(benchmark_tasks, 'task')}" if partial else counted(tasks, "task")
