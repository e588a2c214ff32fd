"""Every key of a config file, and the same keyword of the command's function, has its type checked."""

import inspect
import re

import pytest
from support import write_corpus, write_lines

import fim

KEYS = [
    pytest.param(function, name, id=f"{function.__name__}-{name}")
    for function in (fim.transform_corpus, fim.make_pairs)
    for name in inspect.signature(function).parameters
    if name not in ("inputs", "config")
]
NUMBERS = ("rate", "spm_rate", "metadata_rate", "seed", "context_length", "shard_size", "workers", "holdout")
COUNTS = ("per_file", "max_tokens", "max_middle_tokens", "context_tokens", "holdout_files")


def wrong_values(key):
    """Each as Python has it and as TOML writes it."""
    values = [(8786.5, "8786.5"), ([[1]], "[[1]]"), ([1], "[1]"), ({"a": [1]}, "{a = [1]}")]
    if key not in (*NUMBERS, *COUNTS):
        values += [(8786, "8786"), (0, "0")]
    if key not in ("add_sentinels", "loss_mask"):
        values += [(True, "true"), (False, "false")]
    return values


@pytest.mark.parametrize(("function", "key"), KEYS)
def test_a_value_of_the_wrong_type_is_refused_by_its_key(tmp_path, out, function, key):
    corpus = write_corpus(tmp_path / "c.jsonl", ["a"])
    config = tmp_path / "c.toml"
    output = {} if key == "output" else {"output": out}
    name = re.compile(key.replace("_", "[-_]"), re.IGNORECASE)
    for value, written in wrong_values(key):
        config.write_text(f"{key} = {written}")
        for keywords in ({key: value}, {"config": config}):
            with pytest.raises(fim.FimError, match=name):
                function(corpus, **output, **keywords)
    assert not out.exists()


def test_each_set_of_problems_is_looked_for_beside_the_config(tmp_path, out):
    solution = "    return sorted(set(first_values) | set(second_values), key=lambda value: -abs(value))\n"
    problem = {"task_id": "p", "prompt": "def f():\n", "suffix": "", "canonical_solution": solution}
    beside = [str(write_lines(tmp_path / f"recipe/{name}.jsonl", [problem])) for name in "ab"]
    (tmp_path / "recipe/c.toml").write_text('decontaminate = ["a.jsonl", "humaneval", "b.jsonl"]')
    corpus = write_corpus(tmp_path / "c.jsonl", ["a"])
    settings = fim.transform_corpus(corpus, out, config=tmp_path / "recipe/c.toml")["settings"]
    assert settings["decontaminate"] == ["humaneval", *beside]
