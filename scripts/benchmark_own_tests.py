"""Times scoring by a repository's own tests against a copy and the whole suite for each sample, and compares verdicts.

    python scripts/benchmark_own_tests.py FOLDER --command ".venv/bin/pytest -q" --tasks tasks.jsonl

It builds the tasks unless their file exists. The variants are seeded edits of the references, and run unconfined on
the slow side, so use it only on a repository that you trust.
"""

import argparse
import json
import os
import random
import re
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import infilling_eval

WORKERS = 2
SLOW_WAY_SECONDS = 60
# Each pattern's edit is made at a random place. The first keeps the meaning, and the others may.
EDITS = [
    (r"(?<=\w)\((?=\w)", "( "),
    (r"\b[a-z_]\w{2,}\b(?![.(=])", "None"),
    (r"\b(if|return|and|or) ", r"\1 not "),
    (r"\b\d\b", "7"),
    (r" (==|<|>) ", " != "),
]


def variants(tasks: list[dict[str, Any]], count: int) -> list[tuple[dict[str, Any], str]]:
    """Returns distinct edits that are not the reference and, in Python, compile, so that each has to run."""
    draws = random.Random(0)
    found: dict[tuple[str, str], dict[str, Any]] = {}
    while len(found) < count:
        task = draws.choice(tasks)
        middle = task["canonical_solution"]
        pattern, replacement = draws.choice(EDITS)
        matches = list(re.finditer(pattern, middle))
        if not matches:
            continue
        match = draws.choice(matches)
        completion = middle[: match.start()] + match.expand(replacement) + middle[match.end() :]
        try:
            if task["language"] == "python":
                compile(file_with(task, completion), task["path"], "exec")
        except SyntaxError:
            continue
        if completion != middle:
            found[task["task_id"], completion] = task
    return [(task, completion) for (_task_id, completion), task in found.items()]


def file_with(task: dict[str, Any], completion: str) -> str:
    test = json.loads(task["test"])
    text = Path(test["suite"]["folder"], task["path"]).read_text()
    return str(text[: test["start"]] + completion + text[test["start"] + len(task["canonical_solution"]) :])


def passes_the_slow_way(task: dict[str, Any], completion: str) -> bool:
    suite = json.loads(task["test"])["suite"]
    with tempfile.TemporaryDirectory() as temporary:
        copy = Path(temporary, "repo")
        shutil.copytree(suite["folder"], copy, ignore=shutil.ignore_patterns(".git", ".venv"), symlinks=True)
        (copy / task["path"]).write_text(file_with(task, completion))
        environment = os.environ | {"PYTHONPATH": f"{copy / 'src'}:{copy}"}
        environment["PYTEST_ADDOPTS"] = f"--basetemp={temporary}/tmp --tb=line"
        try:
            done = subprocess.run(
                suite["command"],
                cwd=copy,
                env=environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=SLOW_WAY_SECONDS,
            )
        except subprocess.TimeoutExpired:
            return False
        return done.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--command", default=".venv/bin/pytest -q")
    parser.add_argument("--tasks", type=Path, default=Path("tasks.jsonl"))
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--variants", type=int, default=200)
    options = parser.parse_args()

    if not options.tasks.exists():
        started = time.monotonic()
        built = infilling_eval.build(
            output=options.tasks,
            source=options.folder,
            test_command=options.command,
            count=options.count,
            workers=WORKERS,
        )
        print(f"Built {len(built)} tasks in {time.monotonic() - started:.0f} s", flush=True)
    chosen = variants([json.loads(line) for line in options.tasks.read_text().splitlines()], options.variants)

    started = time.monotonic()
    samples = [{"task_id": task["task_id"], "completion": completion} for task, completion in chosen]
    report = infilling_eval.evaluate(samples, problems=options.tasks, partial=True, workers=WORKERS)
    ours = time.monotonic() - started
    print(
        f"Scored {len(chosen)} variants in {ours:.0f} s; {sum(each.passed for each in report.results)} pass", flush=True
    )

    started = time.monotonic()
    with ThreadPoolExecutor(WORKERS) as pool:
        slow_verdicts = list(pool.map(lambda variant: passes_the_slow_way(*variant), chosen))
    slow = time.monotonic() - started
    print(f"A copy and `{options.command}` for each took {slow:.0f} s: {slow / ours:.1f} times as long")
    differences = [each for each, passed in zip(report.results, slow_verdicts, strict=True) if each.passed != passed]
    print(f"{len(differences)} verdicts differ")
    for result in differences:
        print(f"  {result.task_id} {result.completion!r}: {result.result}")


if __name__ == "__main__":
    main()
