"""Measure the memory of `fim-eval` on 500,000 distinct programs, with a cache, here or on a local Dask cluster."""

import argparse
import contextlib
import filecmp
import itertools
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil
from measuring import BIN, command, local_cluster, row, write_lines

from infilling_eval import load_benchmark


def distinct_samples(count: int) -> Iterator[dict[str, Any]]:
    """Every other one fails, each with a message of its own. Problem 75, whose tests are slow, is left out."""
    problems = [problem for problem in load_benchmark("multi_line") if "/75/" not in problem.task_id]
    for number, problem in zip(range(count), itertools.cycle(problems), strict=False):
        completion = f"{problem.canonical_solution}# {number}\n"
        if number % 2:
            indentation = completion[: len(completion) - len(completion.lstrip())]
            completion = f"{indentation}undefined_name_{number}\n{completion}"
        yield {"task_id": problem.task_id, "completion": completion}


def print_memory(client: Any) -> None:
    workers = client.run(lambda: psutil.Process().memory_info().rss).values()
    scheduler = psutil.Process().memory_info().rss
    print(f"\nAt the end, a worker has {max(workers) / 1e6:.0f} MB and the scheduler {scheduler / 1e6:.0f} MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=500_000)
    parser.add_argument("--cluster", action="store_true", help="score on a local cluster")
    options = parser.parse_args()
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        samples = write_lines(folder / "samples.jsonl", distinct_samples(options.count))
        where = "--workers", "2"
        if options.cluster:
            client = stack.enter_context(local_cluster())
            stack.callback(print_memory, client)
            where = "--scheduler", client.scheduler.address
        row("Run", "Programs run", "Seconds", "Peak MB of the command and its children", "Cache MB")
        row(*["---"] * 5)
        for run in "first", "second":
            flags = "--partial", "--cache", folder / "cache", "-o", folder / f"{run}.jsonl"
            usage = command(BIN / "fim-eval", samples, *flags, *where)
            misses = json.loads((folder / f"{run}.summary.json").read_text())["cache"]["misses"]
            stored = sum(path.stat().st_size for path in (folder / "cache").iterdir())
            row(run, f"{misses:,}", f"{usage.seconds:.0f}", f"{usage.total:.0f}", f"{stored / 1e6:.0f}")
        if not filecmp.cmp(folder / "first.jsonl", folder / "second.jsonl", shallow=False):
            sys.exit("The cache changed the results.")


if __name__ == "__main__":
    main()
