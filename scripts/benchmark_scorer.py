"""Time `fim-eval` beside the reference executor and evalplus, each as a whole command with 2 workers."""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from measuring import BIN, command, local_cluster, row, timed, write_lines

from infilling_eval import Scorer, load_benchmark

# Each peer reads jobs from its first argument and writes a list of verdicts to its second.
REFERENCE = """
import json, sys
from concurrent.futures import ThreadPoolExecutor
from human_eval.execution import check_correctness
def check(job):
    return check_correctness(job, job["completion"] + job["suffix"], 3.0)["passed"]
verdicts = list(ThreadPoolExecutor(2).map(check, map(json.loads, open(sys.argv[1]))))
with open(sys.argv[2], "w") as file:
    json.dump(verdicts, file)
"""
# evalplus calls a function on inputs, so the tests run as the program loads, and the function does nothing.
EVALPLUS = """
import json, sys
from concurrent.futures import ProcessPoolExecutor
from evalplus.eval import untrusted_check
def check(job):
    code = job["program"] + "\\ndef done(): return True"
    return untrusted_check("humaneval", code, [[]], "done", [True], 0, [0.5], True)[0] == "pass"
verdicts = list(ProcessPoolExecutor(2).map(check, map(json.loads, open(sys.argv[1]))))
with open(sys.argv[2], "w") as file:
    json.dump(verdicts, file)
"""
# No harness: each program runs in a bare fork, with no isolation, and an alarm ends a hang.
BARE_FORKS = """
import json, os, signal, sys, typing
from concurrent.futures import ProcessPoolExecutor
def check(job):
    pid = os.fork()
    if not pid:
        signal.setitimer(signal.ITIMER_REAL, 3.0)
        try:
            exec(job["program"], {})
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0
verdicts = list(ProcessPoolExecutor(2).map(check, map(json.loads, open(sys.argv[1])), chunksize=8))
with open(sys.argv[2], "w") as file:
    json.dump(verdicts, file)
"""
ONE_AT_A_TIME = """
import json, sys, time
from human_eval.execution import check_correctness
times = []
for job in json.load(sys.stdin):
    started = time.perf_counter()
    assert check_correctness(job, job["completion"] + job["suffix"], 3.0)["passed"]
    times.append(time.perf_counter() - started)
print(json.dumps(times))
"""


class Comparison:
    """Rows for one set of samples. Making it runs the reference executor."""

    def __init__(self, title: str, samples: list[dict[str, Any]], folder: Path) -> None:
        problems = {problem.task_id: problem for problem in load_benchmark("single_line")}
        jobs = []
        for sample in samples:
            problem = problems[sample["task_id"]]
            jobs.append(sample | problem.to_dict() | {"program": problem.program(sample["completion"])})
        self._title = title
        self._folder = folder
        self._jobs = write_lines(folder / "jobs.jsonl", jobs)
        self._samples = write_lines(folder / "samples.jsonl", samples)
        self._reference_seconds, self._expected = self._run_peer(sys.executable, REFERENCE)
        self._report("reference executor", self._reference_seconds, self._expected)

    def add_peer(self, name: str, python: str, code: str) -> None:
        self._report(name, *self._run_peer(python, code))

    def add(self, name: str, *options: object, rounds: int = 3) -> None:
        results = self._folder / "results.jsonl"
        words = BIN / "fim-eval", self._samples, "--partial", "--workers", 2, "-o", results, *options
        seconds = statistics.median(command(*words).seconds for _ in range(rounds))
        self._report(name, seconds, [json.loads(line)["passed"] for line in results.open()])

    def _run_peer(self, python: str, code: str) -> tuple[float, list[bool]]:
        verdicts = self._folder / "verdicts.json"
        seconds = command(python, "-c", code, self._jobs, verdicts).seconds
        return seconds, json.loads(verdicts.read_text())

    def _report(self, name: str, seconds: float, found: list[bool]) -> None:
        changed = sum(ours != theirs for ours, theirs in zip(found, self._expected, strict=True))
        row(self._title, name, f"{len(found) / seconds:,.0f}", f"{self._reference_seconds / seconds:.1f}", changed)


def warm_checks() -> None:
    """One sample a call. The reference runs in a small process of its own, since it pays for forking that."""
    problems = load_benchmark("single_line")
    jobs = [problem.to_dict() | {"completion": problem.canonical_solution} for problem in problems]
    printed = subprocess.check_output([sys.executable, "-c", ONE_AT_A_TIME], input=json.dumps(jobs).encode())
    theirs = json.loads(printed)
    with Scorer("single_line", workers=1) as scorer:
        ours = [timed(scorer.score, [[(job["task_id"], job["completion"])]]) for job in jobs]
    print()
    row("One call", "A warm `Scorer`", "`check_correctness`", "Ratio")
    row(*["---"] * 4)
    for name, average in ("Median", statistics.median), ("Mean", statistics.mean):
        milliseconds = [f"{average(times) * 1000:.1f} ms" for times in (ours, theirs)]
        row(name, *milliseconds, f"{average(ours) / average(theirs):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter that has evalplus")
    parser.add_argument("--mixed", type=Path, metavar="SAMPLES", help="single-line samples, some of them wrong")
    options = parser.parse_args()
    right: list[dict[str, Any]] = []
    for problem in load_benchmark("single_line") * 2:
        right.append({"task_id": problem.task_id, "completion": f"{problem.canonical_solution}# {len(right)}\n"})
    row("Samples", "Scorer", "Samples/s", "Times the reference", "Verdicts changed")
    row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = Comparison(f"{len(right):,} right", right, folder)
        rows.add("`fim-eval`")
        rows.add_peer("bare forks, which are the limit", sys.executable, BARE_FORKS)
        if options.peers:
            rows.add_peer("evalplus", options.peers, EVALPLUS)
        if shutil.which("runsc"):
            rows.add("`--isolation gvisor`", "--isolation", "gvisor", rounds=1)
        with local_cluster() as client:
            rows.add("`--scheduler`, two local workers", "--scheduler", client.scheduler.address)
        rows.add("`--cache`, empty", "--cache", folder / "cache", rounds=1)
        rows.add("`--cache`, filled", "--cache", folder / "cache")

        rows = Comparison("Without problem 75", [each for each in right if "/75/" not in each["task_id"]], folder)
        rows.add("`fim-eval`")
        rows.add_peer("bare forks", sys.executable, BARE_FORKS)

        if options.mixed:
            mixed = [json.loads(line) for line in options.mixed.open()]
            rows = Comparison(f"{len(mixed):,} mixed", mixed, folder)
            rows.add("`fim-eval`", rounds=1)
            rows.add("`--timeout auto`", "--timeout", "auto")
    warm_checks()


if __name__ == "__main__":
    main()
