"""Writes scoring_7c48ed8/ with the `fim-eval` that Python finds. It was run on commit 7c48ed8:

    PYTHONPATH=RELEASE:tests python tests/release/pin_scoring.py

Never run it to make a test pass. A later release gets its own fixtures, beside these.
"""

import contextlib
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from mock_server import serving
from support import eval_cli, wait_for, write_lines, write_tree

import fim
import infilling_eval

STORED = Path(__file__).with_name("scoring_7c48ed8")
PLACEHOLDER = "/example"  # stands in the stored files for the folder that they were made in

# The model's answer for each function. The one that hangs is last, so that scoring can be interrupted there.
ANSWERS = {
    "right": "    return 1\n",
    "wrong": "    return 2\n",
    "unclosed": "    return (\n",
    "divides": "    return 1 / 0\n",
    "exits": "    raise SystemExit\n",
    "hangs": "    while True: pass\n",
}
OTHER_ANSWER = "    total = price * count\n"
SOURCES = {
    "cart.py": "def cost(price, count):\n    total = price * count\n    return round(total, 2)\n",
    "tax.py": "def tax(price, rate):\n    total = price * rate\n    return round(total, 2)\n",
}

MODEL = "--backend openai --model m --concurrency 1 --retries 0 --base-url URL"
SCORING = "--timeout 0.5 --workers 1"
GENERATE = f"generate {MODEL} --preset qwen --problems tested.jsonl"
RUN = f"run {MODEL} {SCORING} --preset qwen --problems tested.jsonl --problems built.jsonl"

# Each command is run on its own copy of the stored files. expected.json has the figures that the release gave.
COMMANDS = {
    "finished samples": f"{GENERATE} -o finished.jsonl",
    "unfinished samples": f"{GENERATE} -o unfinished.jsonl",
    "samples cut off in a line": f"{GENERATE} -o cut.jsonl",
    "samples of a corrected preset": f"generate {MODEL} --preset codegemma --problems built.jsonl -o codegemma.jsonl",
    "report by tests": "report by_tests.jsonl -o page.html",
    "report by text": "report by_text.jsonl -o page.html",
    "results by tests scored again": f"score by_tests.jsonl --problems tested.jsonl {SCORING} -o by_tests.jsonl",
    "results by text scored again": "score by_text.jsonl --problems built.jsonl -o by_text.jsonl",
    "interrupted scoring": f"score finished.jsonl --problems tested.jsonl {SCORING} -o interrupted.jsonl",
    "cached scoring": f"score finished.jsonl --problems tested.jsonl {SCORING} --cache cache",
    "report of a run": "report finished_run -o page.html",
    "finished run": f"{RUN} -o finished_run",
    "unfinished run": f"{RUN} -o unfinished_run",
}
FIGURES = ("samples", "new", "pass@1", "causes", "exact_match", "edit_similarity", "benchmark_sha256")


def answer(body):
    return next((text for name, text in ANSWERS.items() if f"def {name}(" in body["prompt"]), OTHER_ANSWER)


def fim_eval(command, server):
    return eval_cli(*command.replace("URL", server.url).split(), "--json")


def copy_of_stored(scratch):
    folder = Path(shutil.copytree(STORED, scratch / "stored"))
    replace_in_records(folder, PLACEHOLDER, str(folder))
    return folder


def replace_in_records(folder, old, new):
    for path in [*folder.rglob("*.summary.json"), *folder.rglob("report.html")]:
        path.write_text(path.read_text().replace(old, new))


def outcome(command, folder):
    """Runs a command in a folder, and returns its figures and the prompts that it sent."""
    with contextlib.chdir(folder), serving("test", says=answer) as server:
        printed = fim_eval(command, server).json
    if "benchmarks" in printed:
        summaries = list(printed["benchmarks"].values())
    else:
        summaries = printed.get("runs", [printed])
    return {
        "figures": [{name: summary[name] for name in FIGURES if name in summary} for summary in summaries],
        "prompts": [body["prompt"] for _time, _path, body, _key in server.requests],
    }


def store_problems(server):
    test = "def check(f): assert f() == 1"
    fields = {"suffix": "", "canonical_solution": ANSWERS["right"], "test": test}
    tasks = ({"task_id": name, "entry_point": name, "prompt": f"def {name}():\n"} | fields for name in ANSWERS)
    write_lines(Path("tested.jsonl"), tasks)
    write_tree(Path("shop"), SOURCES)
    assert fim_eval("build --from shop --middle line --context similar --count 6 -o built.jsonl", server).code == 0
    shutil.rmtree("shop")


def store_samples(server):
    assert fim_eval(COMMANDS["finished samples"], server).code == 0
    assert fim_eval(COMMANDS["unfinished samples"] + " --limit 4", server).code == 0
    assert fim_eval(COMMANDS["samples cut off in a line"] + " --limit 5", server).code == 0
    Path("cut.jsonl").write_bytes(Path("cut.jsonl").read_bytes()[:-20])  # as a kill leaves it
    # The release writes this for a file that 311ee59 began, whose codegemma preset was another.
    preset = fim.Preset(**fim.PRESETS["codegemma"].earlier_definitions()[0])
    options = {"backend": "openai", "base_url": server.url, "concurrency": 1, "limit": 5}
    infilling_eval.generate("m", problems="built.jsonl", preset=preset, output="codegemma.jsonl", **options)


def store_runs(server):
    assert fim_eval(COMMANDS["finished run"], server).code == 0
    last_prompt = server.requests[-1][2]["prompt"]
    server.trouble = lambda number, body: (500, "down", {}) if body["prompt"] == last_prompt else None
    assert fim_eval(COMMANDS["unfinished run"], server).refused("still missing")


def store_results(server):
    assert fim_eval(f"{COMMANDS['cached scoring']} -o by_tests.jsonl", server).code == 0
    assert fim_eval("score finished_run/built/samples.jsonl --problems built.jsonl -o by_text.jsonl", server).code == 0
    journal = Path(".interrupted.jsonl.journal")
    with subprocess.Popen([sys.executable, "-m", "infilling_eval", *COMMANDS["interrupted scoring"].split()]) as scorer:
        wait_for(lambda: journal.exists() and journal.read_text().count("\n") == len(ANSWERS) - 1)
        scorer.send_signal(signal.SIGINT)
    assert journal.exists()


def main():
    STORED.mkdir()
    with contextlib.chdir(STORED), serving("test", says=answer) as server:
        store_problems(server)
        store_samples(server)
        store_runs(server)
        store_results(server)
    replace_in_records(STORED, str(STORED), PLACEHOLDER)
    expected = {}
    for name, command in COMMANDS.items():
        with tempfile.TemporaryDirectory() as scratch:
            expected[name] = outcome(command, copy_of_stored(Path(scratch)))
    (STORED / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
