"""Time scoring by text: `plain` as a whole command, and `cceval` beside its rule done naively."""

import argparse
import gzip
import json
import os
import random
import re
import resource
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import tree_sitter
import tree_sitter_python
from measuring import command, row, write_lines

from infilling_eval import Problem
from infilling_eval._benchmarks.catalog import PROTOCOLS

Case = tuple[Problem, str]  # with a completion

TASKS = 10_000
COMPLETION_LENGTH = 200  # characters; about the 50 tokens that CrossCodeEval generates
PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_python.language()))


def library_cases(count: int) -> list[Case]:
    """Like CrossCodeEval's: a file up to a place in a line, the rest of that line, and a completion that runs on."""
    draw = random.Random(0)
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    texts = [path.read_text(encoding="utf-8") for path in paths]
    # After a dot, in the first 8,000 characters of the file.
    places = [
        (number, dot.end()) for number, text in enumerate(texts) for dot in re.finditer(r"\w\.(?=\w)", text[:8000])
    ]
    cases = []
    for task, (number, at) in enumerate(draw.choices(places, k=count)):
        text = texts[number]
        reference = text[at:].partition("\n")[0]
        problem = Problem(task_id=str(task), prompt=text[:at], canonical_solution=reference, path=paths[number].name)
        cases.append((problem, text[at : at + COMPLETION_LENGTH]))
    return cases


def repoeval_cases(path: Path) -> list[Case]:
    cases = []
    with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
        for task, record in enumerate(map(json.loads, file)):
            body = record["metadata"]["ground_truth"]
            cases.append((Problem(task_id=str(task), prompt=record["prompt"] + "\n", canonical_solution=body), body))
    return cases


def samples(cases: list[Case], count: int) -> Iterator[dict[str, Any]]:
    """A third are right, and the others are the reference of another task."""
    draw = random.Random(0)
    for number in range(count):
        problem, _ = cases[number % len(cases)]
        source = problem if draw.random() < 1 / 3 else draw.choice(cases)[0]
        yield {"task_id": problem.task_id, "completion": source.canonical_solution}


def time_plain(counts: list[int], folder: Path) -> None:
    cases = library_cases(TASKS)
    problems = write_lines(folder / "problems.jsonl", (problem.to_dict() for problem, _ in cases))
    row(f"Samples of {TASKS:,} tasks, by `plain`", "Seconds", "CPU seconds", "Peak MB")
    row(*["---"] * 4)
    for count in counts:
        file = write_lines(folder / f"samples-{count}.jsonl", samples(cases, count))
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        usage = command(sys.executable, "-m", "infilling_eval", file, "--problems", problems)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        row(f"{count:,}", f"{usage.seconds:.1f}", f"{cpu:.1f}", f"{usage.largest:.0f}")


def has_error_node(node: tree_sitter.Node) -> bool:
    return node.type == "ERROR" or any(map(has_error_node, node.children))


def parses(code: str) -> bool:
    return not has_error_node(PARSER.parse(code.encode()).root_node)


def at_each_character(problem: Problem, completion: str) -> str:
    """As CrossCodeEval's own scorer searches."""
    for end in range(1, len(completion)):
        if parses(problem.prompt + completion[:end]) and completion[end] == "\n":
            return completion[:end].rstrip()
    return completion


def at_each_line_end(problem: Problem, completion: str) -> str:
    for end in range(1, len(completion)):
        if completion[end] == "\n" and parses(problem.prompt + completion[:end]):
            return completion[:end].rstrip()
    return completion


def time_cceval(title: str, cases: list[Case], naive_cut: Callable[[Problem, str], str], peer: str) -> None:
    """We cut and compare, and the peer only cuts. They take turns, so that a drift in speed falls on both."""
    ours = theirs = 0.0
    differences = 0
    for problem, completion in cases:
        started = time.process_time()
        match = PROTOCOLS["cceval"].compare(completion, problem)
        between = time.process_time()
        cut = naive_cut(problem, completion)
        ours += between - started
        theirs += time.process_time() - between
        differences += match.scored != re.sub(r"(#|//).*", "", cut)
    each = 1000 / len(cases)
    row(
        f"{len(cases):,} {title}",
        peer,
        f"{theirs * each:.1f}",
        f"{ours * each:.2f}",
        f"{theirs / ours:.1f}",
        differences,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, nargs="+", default=[100_000, 500_000], metavar="N")
    parser.add_argument("--repoeval", type=Path, metavar="FILE", help="RepoEval's function-level records")
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # one core, for the command too
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as name:
        time_plain(options.samples, Path(name))

    print()
    row("Samples, by `cceval`", "The peer parses at", "Its CPU ms per sample", "Ours", "Times the peer", "Cuts changed")
    row(*["---"] * 6)
    sets = {"lines of Python's library": library_cases(1000)}
    if options.repoeval:
        sets["functions of RepoEval"] = repoeval_cases(options.repoeval)
    for title, cases in sets.items():
        problem, completion = cases[0]
        PROTOCOLS["cceval"].compare(completion, problem)  # loads the grammar
        time_cceval(title, cases[::4], at_each_character, "each character")
        time_cceval(title, cases, at_each_line_end, "each line end")


if __name__ == "__main__":
    main()
