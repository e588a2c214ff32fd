"""Time `fim-eval` beside the reference executor and evalplus, each as a whole command with 2 workers."""

import argparse
import json
import sys
import tempfile
from pathlib import Path
from typing import Any

from measuring import BIN, command, row, write_lines

from infilling_eval import load_benchmark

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


def compare(title: str, samples: list[dict[str, Any]], folder: Path, peers: str | None, timeouts: list[str]) -> None:
    problems = {problem.task_id: problem for problem in load_benchmark("single_line")}
    jobs = (
        s | p.to_dict() | {"program": p.program(s["completion"])} for s in samples for p in [problems[s["task_id"]]]
    )
    jobs_file, verdicts = write_lines(folder / "jobs.jsonl", jobs), folder / "verdicts.json"
    reference = command(sys.executable, "-c", REFERENCE, jobs_file, verdicts).seconds
    expected = json.loads(verdicts.read_text())

    def report(name: str, seconds: float, found: list[bool]) -> None:
        changed = sum(ours != theirs for ours, theirs in zip(found, expected, strict=True))
        row(title, name, f"{len(samples) / seconds:.0f}", f"{reference / seconds:.1f}", changed)

    report("reference executor", reference, expected)
    if peers:
        report(
            "evalplus", command(peers, "-c", EVALPLUS, jobs_file, verdicts).seconds, json.loads(verdicts.read_text())
        )
    for timeout in timeouts:
        options = "--partial", "--workers", 2, "--timeout", timeout, "-o", verdicts
        seconds = command(BIN / "fim-eval", write_lines(folder / "samples.jsonl", samples), *options).seconds
        report(f"`fim-eval --timeout {timeout}`", seconds, [json.loads(line)["passed"] for line in verdicts.open()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter that has evalplus")
    parser.add_argument("--mixed", type=Path, metavar="SAMPLES", help="single-line samples, some of them wrong")
    parser.add_argument("--distinct", action="store_true", help="make all 581,500 samples distinct programs (slow)")
    options = parser.parse_args()
    row("Samples", "Scorer", "Samples/s", "Times the reference", "Verdicts changed")
    row(*["---"] * 5)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tasks = enumerate(load_benchmark("single_line"))
        right = [{"task_id": p.task_id, "completion": f"{p.canonical_solution}# {n}\n"} for n, p in tasks]
        compare("1,033 right, all distinct", right, folder, options.peers, ["3"])
        quick = [sample for sample in right if "/75/" not in sample["task_id"]]
        compare("The same without problem 75", quick, folder, None, ["3"])
        if options.mixed:
            mixed = [json.loads(line) for line in options.mixed.open()]
            compare(f"{len(mixed):,} mixed", mixed, folder, None, ["3", "auto"])
        many = (
            {"task_id": p.task_id, "completion": f"{p.canonical_solution}" + f"# {p.task_id} {n}\n" * options.distinct}
            for p in load_benchmark("multi_line")
            for n in range(100)
        )
        usage = command(BIN / "fim-eval", write_lines(folder / "many.jsonl", many), "--workers", 2)
        print(f"\n581,500 multi-line samples: {usage.seconds:.0f} s, {usage.total:.0f} MB in all processes together.")


if __name__ == "__main__":
    main()
