"""`fim-eval build`."""

from pathlib import Path
from typing import Annotated

import infilling_eval
from fim._cli.app import Json, flag
from fim._cli.terminal import inert, print_json
from infilling_eval._benchmarks.benchmark import digest
from infilling_eval._benchmarks.registry import benchmark_of
from infilling_eval._cli.common import BENCHMARK_HELP, OUTPUT, TASKS

_NEW_SET = "A new set"


def build(
    benchmark: Annotated[str, flag(TASKS, "NAME", BENCHMARK_HELP)],
    output: Annotated[Path, flag(OUTPUT, "FILE", "JSON Lines; compressed if it ends in .gz.", "--output", "-o")],
    source: Annotated[Path | None, flag(_NEW_SET, "PROBLEMS", "Cut these in place of HumanEval.", "--from")] = None,
    seed: Annotated[int | None, flag(_NEW_SET, "N", "For random_span. The published set has 42.")] = None,
    spans_per_problem: Annotated[int | None, flag(_NEW_SET, "N", "For random_span. The published set has 10.")] = None,
    as_json: Json = False,
) -> None:
    """Write a published benchmark, or build a new one by the same rules.

    Example: fim-eval build --benchmark random_span -o tasks.jsonl --seed 7
    """
    tasks = infilling_eval.build(benchmark, output, source=source, seed=seed, spans_per_problem=spans_per_problem)
    is_published = benchmark_of(tasks[0].task_id) is not None
    if as_json:
        print_json({"output": str(output), "tasks": len(tasks), "sha256": digest(tasks), "published": is_published})
        return
    message = f"Wrote {len(tasks):,} tasks to {output}."
    if not is_published:
        message += f" It is a new set: score it with --problems {output}"
    print(inert(message))
