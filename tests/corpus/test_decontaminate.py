import pickle
import textwrap

import pytest
from support import STDLIB, column, fim_cli, read_lines, write_corpus, write_lines

import fim
from infilling_eval import load_benchmark

PROBLEMS = load_benchmark("humaneval")
REWRITES = {
    "as it is": lambda text: text,
    "indented": lambda text: textwrap.indent(text, "        "),
    "tabs and CRLF": lambda text: text.replace("    ", "\t").replace("\n", "\r\n"),
    "one line": lambda text: "\u00a0".join(text.split()),
}


@pytest.mark.parametrize("rewrite", REWRITES)
def test_every_planted_problem_is_found(rewrite):
    match = pickle.loads(pickle.dumps(fim.Decontaminator())).match
    for problem in PROBLEMS:
        for planted in (problem.prompt + problem.canonical_solution, problem.prompt):
            assert match(f"import os\n{REWRITES[rewrite](planted)}\nmain()") == problem.task_id


def test_a_distinctive_solution_is_enough_and_a_trivial_one_is_not():
    match = fim.Decontaminator("HumanEval").match
    assert match("def other(numbers, threshold):\n" + PROBLEMS[0].canonical_solution) == "HumanEval/0"
    assert [match(PROBLEMS[number].canonical_solution) for number in (2, 13, 23, 53, 55)] == [None] * 5


@pytest.mark.slow
def test_nothing_in_the_standard_library_matches():
    match = fim.Decontaminator().match
    paths = [path for path in STDLIB.rglob("*.py") if "site-packages" not in path.parts]
    assert len(paths) > 500
    assert [path for path in paths if match(path.read_text(errors="replace"))] == []


@pytest.mark.parametrize("options", [(), ("--level", "context", "--tokenizer", "bytes")])
def test_dropped_documents_are_listed_with_their_problems(tmp_path, out, options):
    corpus = write_corpus(tmp_path / "c.jsonl", ["a", PROBLEMS[7].prompt, "b", PROBLEMS[99].prompt])
    in_shards = "--decontaminate humaneval --shard-size 200 --workers 1 --json".split()
    stats = fim_cli("transform", corpus, "-o", out, *in_shards, *options).json["stats"]
    assert (stats["documents"], stats["contaminated_documents"]) == (2, 2)
    assert [(r["line"], r["task_id"]) for r in read_lines(out / "contaminated.jsonl")] == [
        (2, "HumanEval/7"),
        (4, "HumanEval/99"),
    ]
    assert fim_cli("verify", out, "--workers", 1, "--json").json["inputs_compared"]


def test_a_file_of_ones_own_problems(tmp_path, out):
    problems = write_lines(
        tmp_path / "p.jsonl", [{"task_id": 11, "prompt": "Write a function that sorts wombats by their weight."}]
    )
    corpus = write_corpus(tmp_path / "c.jsonl", ["# Write a function that\n  sorts wombats by their weight.", "kept"])
    command = "transform", corpus, "-o", out, "--rate", 0, "--decontaminate", problems
    fim_cli(*command)
    assert column(out, "text") == ["kept"]
    write_lines(problems, [{"task_id": 11}])
    assert fim_cli(*command).refused("p.jsonl, line 1", "prompt")
