"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from fim._base.errors import FimError
from fim._base.values import choose
from infilling_eval._benchmarks.catalog import PREFIXES, Benchmark, find_benchmark

BenchmarkName = Annotated[
    str | None,
    typer.Option(
        "--benchmark",
        "--benchmark-name",
        metavar="NAME",
        help="single_line, multi_line, random_span, random_span_light or humaneval.",
    ),
]
ProblemsFile = Annotated[
    Path | None,
    typer.Option("--problems", "--problem-file", metavar="FILE", help="Your own problems, in place of a benchmark."),
]


def chosen_benchmark(name: str | None, problems: Path | None) -> Benchmark | None:
    if name and problems:
        raise FimError(f"Both --benchmark {name} and --problems {problems} were given. Leave one out.")
    source = problems or (name and choose("benchmark", name, PREFIXES))
    return find_benchmark(source) if source else None


def span(bounds: tuple[float, float] | None, sign: str = "") -> str:
    return f"95% interval {bounds[0]:{sign}.2%} to {bounds[1]:{sign}.2%}" if bounds else "no interval from one function"
