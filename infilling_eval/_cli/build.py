"""`fim-eval build`."""

from pathlib import Path
from typing import Annotated

import typer

from fim._base.errors import FimError
from fim._base.jsonl import write_records
from fim._cli.app import Json
from fim._cli.terminal import inert, print_json
from infilling_eval._benchmarks import catalog


def build(
    benchmark: Annotated[
        str, typer.Option(metavar="NAME", help="single_line, multi_line, random_span, random_span_light or humaneval.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="JSON Lines; compressed if it ends in .gz.")
    ],
    source: Annotated[
        Path | None, typer.Option("--from", metavar="PROBLEMS", help="Cut these in place of HumanEval.")
    ] = None,
    seed: Annotated[int | None, typer.Option(metavar="N", help="For random_span. The published set has 42.")] = None,
    spans_per_problem: Annotated[
        int | None, typer.Option(metavar="N", help="For random_span. The published set has 10.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a published benchmark, or build a new one by the same rules.

    Example: fim-eval build --benchmark random_span -o tasks.jsonl --seed 7
    """
    if source and output.resolve() == source.resolve():
        raise FimError(f"The output {output} would replace the problems that it is built from. Choose another -o.")
    problems = catalog.build(benchmark, source, seed, spans_per_problem)
    write_records(output, (problem.to_dict() for problem in problems))
    published = bool(catalog.benchmark_of(problems[0].task_id))
    if as_json:
        print_json(
            {"output": str(output), "tasks": len(problems), "sha256": catalog.digest(problems), "published": published}
        )
    else:
        advice = "" if published else f" It is a new set: score it with --problems {output}"
        print(inert(f"Wrote {len(problems):,} tasks to {output}.{advice}"))
