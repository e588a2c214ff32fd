"""A folder of pairs: its columns, its problems, and running, inspecting and verifying it."""

import dataclasses
import gzip
import hashlib
import json
import random
import shutil
import subprocess
from pathlib import Path

import datasets
import pytest
from mock_server import serving
from support import (
    BIN,
    STDLIB,
    eval_cli,
    fim_cli,
    manifest,
    read_lines,
    rows_of,
    shared,
    slow_except,
    wait_for,
    write_lines,
    write_tree,
)
from support import written_bytes as written

import fim

COLUMNS = "prompt completion prefix middle suffix files repo path language kind input_ids completion_mask".split()
SMALL = {f"m{n}.py": f"import m{n + 1}\nshared_name = 'é{n}'\nprint(shared_name, m{n + 1})\n" for n in range(6)}
DIGITS = "".join(f"{n * 7919 % 10**4}, {n * 104729 % 10**6}, {n**3 % 10**5},\n" for n in range(400))
LAYOUTS = [
    f"{name} {order}" for name, preset in fim.PRESETS.items() for order in ("psm", "spm") if getattr(preset, order)
]


def prompts_sent(out, samples, *options):
    with serving("test", says=lambda body: "x") as server:
        model = "--backend", "openai", "--model", "m", "--base-url", server.url, "--concurrency", 1
        ran = eval_cli("generate", "--problems", out / "problems.jsonl", "-o", samples, *model, *options)
    assert ran.code == 0, ran.err
    requests = {(body["seed"], str(body["prompt"])): body["prompt"] for _time, _path, body, _key in server.requests}
    return list(requests.values())  # a reply that a stop string may have cut is asked for again


@pytest.mark.parametrize("layout", slow_except(LAYOUTS, "qwen psm", "codellama spm"))
def test_a_pairs_prompt_is_what_generate_sends(pairs_of, tmp_path, out, layout):
    preset, order = layout.split()
    spm_rate = 1 if order == "spm" else 0
    options = {"preset": preset, "spm_rate": spm_rate, "tokenizer": "bytes", "context": "similar", "holdout": 0.6}
    pairs_of(SMALL | {f"alone{n}.sh": f"word{n}\n" for n in range(6)}, per_file=2, **options)
    rows = rows_of(out, "validation")
    assert {bool(row["files"]) for row in rows} == {True, False}
    flags = "--preset", preset, "--order", order, "--no-heal"
    assert prompts_sent(out, tmp_path / "texts.jsonl", *flags) == [row["prompt"] for row in rows]
    ids = [row["input_ids"][: row["completion_mask"].index(1)] for row in rows]
    assert prompts_sent(out, tmp_path / "ids.jsonl", *flags, "--tokenizer", "bytes") == ids

    special = manifest(out)["special_ids"]
    for row, prompt in zip(rows, ids, strict=True):
        completion = [*row["middle"].encode(), special.get("middle_end", special["end"])]
        assert row["input_ids"] == prompt + completion
        assert row["completion_mask"] == [0] * len(prompt) + [1] * len(completion)
    assert fim.verify(out, workers=1)["inputs_compared"]
    assert "[middle:]" in fim_cli("inspect", out).out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("preset", "file"), [("qwen", "qwen3/tokenizer.json.gz"), ("deepseek", "deepseek-v3/tokenizer.json")]
)
def test_the_ids_are_those_that_the_real_tokenizer_gives_the_text(pairs_of, sources, tmp_path, out, preset, file):
    from tokenizers import Tokenizer

    content = shared(f"tokenizers/{file}").read_bytes()
    (tmp_path / "tokenizer.json").write_bytes(gzip.decompress(content) if file.endswith(".gz") else content)
    reference = Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    files = sources | {"accents.py": "".join(f"cafe\u0301_{n} = '漢字'\n" for n in range(40))}
    rows = pairs_of(
        files, preset=preset, tokenizer=tmp_path / "tokenizer.json", context="similar", per_file=6, holdout=0.3
    )
    for row in rows:
        text = (fim.PRESETS[preset].bos or "") + row["prompt"] + row["completion"]
        assert row["input_ids"] == reference.encode(text, add_special_tokens=False).ids
    sent = prompts_sent(out, tmp_path / "ids.jsonl", "--preset", preset, "--tokenizer", tmp_path / "tokenizer.json")
    assert sent == [row["input_ids"][: row["completion_mask"].index(1)] for row in rows_of(out, "validation")]


@pytest.mark.slow
def test_a_joint_preset_encodes_prefix_and_middle_together_in_spm(pairs_of, sources, tmp_path, out):
    from tokenizers import Tokenizer

    path = shared("tokenizers/deepseek-v3/tokenizer.json")
    reference = Tokenizer.from_file(str(path))
    preset = dataclasses.replace(fim.PRESETS["deepseek"], name="joined", spm="spm-v2", joint=True)
    files = sources | {"wide.py": "".join(f"name_{n} = '漢字𠀀{n}'\n" for n in range(40))}
    rows = pairs_of(files, preset=preset, spm_rate=1, tokenizer=path, per_file=20, holdout=0, context="similar")
    spanning = 0
    for row in rows:
        encoded = reference.encode(preset.bos + row["prompt"] + row["completion"], add_special_tokens=False)
        cursor = len(preset.bos + row["prompt"])
        assert row["input_ids"] == encoded.ids
        assert row["completion_mask"] == [int(stop > cursor) for _start, stop in encoded.offsets]
        spanning += any(start < cursor < stop for start, stop in encoded.offsets)
    assert spanning > 10
    assert fim.verify(out, workers=1)["inputs_compared"]


@pytest.mark.slow
@pytest.mark.parametrize("to", ["parquet", "jsonl"])
@pytest.mark.parametrize("context", ["none", "imports"])
def test_datasets_loads_both_splits(pairs_of, out, to, context):
    pairs_of({"a.txt": "2020-01-01\n"} | SMALL, to=to, holdout=0.5, shard_size=1, context=context)
    loaded = datasets.load_dataset(str(out))
    assert list(loaded) == ["train", "validation"]
    assert loaded["train"].column_names == COLUMNS
    assert loaded["train"].to_list() == rows_of(out, "data")
    problems = read_lines(out / "problems.jsonl")
    assert len({problem["task_id"] for problem in problems}) == len(problems)
    for problem, row in zip(problems, loaded["validation"], strict=True):
        assert [problem[name] for name in ("prompt", "canonical_solution")] == [row["prefix"], row["middle"]]
        assert all(problem[name] == row[name] for name in ("suffix", "files", "repo", "path", "language", "kind"))


@pytest.mark.slow
@pytest.mark.parametrize("context", ["none", "similar"])
def test_workers_parts_a_cluster_and_a_kill_give_the_same_bytes(repository, tmp_path, context):
    from distributed import LocalCluster

    command = [
        "pairs",
        repository,
        "--context",
        context,
        "--holdout",
        "0.3",
        "--shard-size",
        "8K",
        "--tokenizer",
        "bytes",
    ]
    assert fim_cli(*command, "-o", tmp_path / "one", "--workers", 1).code == 0
    fim_cli(*command, "-o", tmp_path / "two", "--workers", 2)
    for part in ("1/2", "2/2"):
        fim_cli(*command, "-o", tmp_path / "parts", "--workers", 1, "--part", part)
    places = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, scheduler_port=0, **places) as cluster:
        fim_cli(*command, "-o", tmp_path / "cluster", "--scheduler", cluster.scheduler_address)
    with subprocess.Popen([BIN / "fim", *command, "-o", tmp_path / "killed", "--workers", "1"]) as process:
        wait_for((tmp_path / "killed/.fim/receipts/0.json").exists)
        process.kill()
    assert fim_cli(*command, "-o", tmp_path / "killed", "--workers", 1, "--json").json["resumed"]
    shutil.copytree(tmp_path / "one", tmp_path / "mended")
    for lost in (tmp_path / "mended/problems.jsonl", next((tmp_path / "mended/validation").iterdir())):
        lost.unlink()
        fim_cli(*command, "-o", tmp_path / "mended", "--workers", 1)
    for name in ("two", "parts", "cluster", "killed", "mended"):
        assert written(tmp_path / name) == written(tmp_path / "one"), name


@pytest.mark.slow
def test_a_folder_is_refused_to_other_settings_and_to_the_other_command(tmp_path, out):
    tree = write_tree(tmp_path / "shop", SMALL)
    (tmp_path / "c.toml").write_text(
        'tokenizer = "bytes"\nmax-tokens = 512\nmiddle = {line = 3, cursor = 1}\nfilter = ["none", "secrets"]\n'
    )
    settings = fim_cli("pairs", tree, "-o", out, "--config", tmp_path / "c.toml", "--json").json["settings"]
    assert (settings["middle"], settings["filter"]) == ("cursor=0.25,line=0.75", ["secrets"])
    assert fim_cli("pairs", tree, "-o", out, "--config", tmp_path / "c.toml", "--max-tokens", 600).refused(
        "--max-tokens 512"
    )
    assert fim_cli("transform", tree, "-o", out).refused("a run of `fim pairs`")


def rewrite(out, rows):
    """The one training shard, with the manifest's checksum made to fit."""
    content = "".join(json.dumps(row) + "\n" for row in rows).encode()
    (out / "data/part-00000.jsonl").write_bytes(content)
    stored = manifest(out)
    stored["shards"][0] |= {"sha256": hashlib.sha256(content).hexdigest(), "bytes": len(content)}
    (out / "manifest.json").write_text(json.dumps(stored))


def changed(value):
    if isinstance(value, str):
        return value + " "
    return [*value[:-1], value[-1] ^ 1] if value and isinstance(value[0], int) else [*value, {"path": "p", "text": "t"}]


@pytest.mark.slow
@pytest.mark.parametrize("has_inputs", [True, False])
def test_verify_finds_any_changed_cell_or_row(pairs_of, tmp_path, out, has_inputs):
    pairs_of(SMALL, to="jsonl", tokenizer="bytes", context="similar", per_file=2, holdout=0.3)
    rows = rows_of(out, "data")
    if not has_inputs:
        shutil.rmtree(tmp_path / "shop")
    rewrite(out, rows)
    assert fim.verify(out, workers=1)["inputs_compared"] == has_inputs
    damaged = [rows[:-1], [*rows, rows[0]], [rows[0] | {"files": None}, *rows[1:]]]
    for name in rows[0].keys() - (set() if has_inputs else {"repo", "path", "language", "kind"}):
        at = random.Random(name).randrange(len(rows))
        damaged.append([*rows[:at], rows[at] | {name: changed(rows[at][name])}, *rows[at + 1 :]])
    if has_inputs:
        damaged.append(rows[::-1])
    for each in damaged:
        rewrite(out, each)
        with pytest.raises(fim.FimError, match=r"part-00000\.jsonl, row"):
            fim.verify(out, workers=1)


def test_verify_holds_the_problems_to_the_validation_split(pairs_of, out):
    pairs_of(SMALL, holdout=0.5)
    (out / "problems.jsonl").write_text((out / "problems.jsonl").read_text().replace("shared", "sharer"))
    assert fim_cli("verify", out, "--workers", 1).refused("problems.jsonl", "not the validation split")


@pytest.mark.slow
def test_the_summary_says_what_the_pairs_are_like(tmp_path, out):
    ran = fim_cli("pairs", write_tree(tmp_path / "shop", SMALL), "-o", out, "--tokenizer", "bytes", "--holdout", 0.5)
    assert ran.err == ""
    for words in ("at most 1024 tokens", "median 1 line", "by whole files", "python", "shop/m5.py"):
        assert words in ran.out


def test_by_default_no_token_spans_the_cursor_and_no_pair_is_too_long(gpt2, tmp_path, out):
    files = {"digits.py": DIGITS, "bisect.py": (STDLIB / "bisect.py").read_text()}
    ran = fim_cli("pairs", write_tree(tmp_path / "shop", files), "-o", out, "--per-file", 30, "--workers", 1)
    assert (ran.code, ran.err) == (0, "")
    rows = rows_of(out)
    would_span = 0
    for row in rows:
        cursor = row["completion_mask"].index(1)
        assert row["input_ids"][cursor:] == [*gpt2.encode(row["middle"]).ids, 50256]
        if row["prompt"].endswith("<|fim_middle|>" + row["prefix"]):  # SPM
            prefix = gpt2.encode(row["prefix"]).ids
            assert row["input_ids"][cursor - len(prefix) : cursor] == prefix
            would_span += gpt2.encode(row["prefix"] + row["middle"]).ids[: len(prefix)] != prefix
    assert would_span > 3
    assert 1000 < max(len(row["input_ids"]) for row in rows) <= 1024


@pytest.mark.usefixtures("real_names")
def test_a_tokenizer_alone_gives_its_preset_and_a_table_of_digits_fits(qwen_like, tmp_path, out):
    from tokenizers import Tokenizer

    tree = write_tree(tmp_path / "shop", {"digits.py": DIGITS})
    ran = fim_cli("pairs", tree, "-o", out, "--tokenizer", qwen_like, "--per-file", 20, "--workers", 1)
    assert (ran.code, ran.err) == (0, "")
    assert manifest(out)["settings"]["preset"] == "qwen"
    reference, rows = Tokenizer.from_file(str(qwen_like)), rows_of(out)
    for row in rows:
        assert row["prompt"] == f"<|fim_prefix|>{row['prefix']}<|fim_suffix|>{row['suffix']}<|fim_middle|>"
        assert row["input_ids"] == reference.encode(row["prompt"] + row["completion"]).ids
    assert 980 < max(len(row["input_ids"]) for row in rows) <= 1024


@pytest.mark.parametrize(
    "command", [("pairs", "--per-file", 1), ("transform", "--keep-columns", "path")], ids=["pairs", "transform"]
)
@pytest.mark.slow
def test_no_near_copy_of_a_held_out_file_is_trained_on(near_copies, tmp_path, out, command):
    tree = write_tree(tmp_path / "shop", near_copies)
    options = tree, "--tokenizer", "bytes", "--holdout", 0.15, "--shard-size", "8K"
    assert fim_cli(*command, *options, "-o", out, "--workers", 1).code == 0
    trained, held_out = ({row["path"] for row in rows_of(out, split)} for split in ("data", "validation"))
    modules = {Path(path).name for path in held_out}
    assert 3 <= len(modules) <= 9
    assert trained == {path for path in near_copies if Path(path).name not in modules}
    assert {entry["path"] for entry in read_lines(out / "duplicates.jsonl")} == near_copies.keys() - trained - held_out
    assert fim_cli(*command, *options, "-o", tmp_path / "two", "--workers", 2).code == 0
    assert written(tmp_path / "two") == written(out)


def test_a_notebooks_json_gives_no_pair_and_is_no_context(pairs_of, out):
    cells = [{"cell_type": "code", "source": [f"shared_name = {n}\n"], "outputs": []} for n in range(9)]
    rows = pairs_of(SMALL | {"a.ipynb": json.dumps({"cells": cells, "nbformat": 4}, indent=1)}, context="similar")
    assert {each["path"] for row in rows for each in [row, *row["files"]]} == set(SMALL)
    assert [entry["path"] for entry in read_lines(out / "filtered.jsonl")] == ["a.ipynb"]


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
@pytest.mark.slow
def test_pairs_and_tasks_are_the_same_whatever_the_line_ends(tmp_path, sources, newline):
    made = []
    for name, end in [("lf", "\n"), ("other", newline)]:
        tree = write_tree(tmp_path / name / "shop", {path: text.replace("\n", end) for path, text in sources.items()})
        pairs, tasks = tmp_path / name / "pairs", tmp_path / name / "tasks.jsonl"
        fim.make_pairs(tree, pairs, preset="qwen", tokenizer="bytes", context="similar", holdout=0.3, workers=1)
        assert fim.verify(pairs, workers=1)["inputs_compared"]
        assert eval_cli("build", "--from", tree, "--context", "similar", "--count", 20, "-o", tasks).code == 0
        made.append((rows_of(pairs), read_lines(pairs / "problems.jsonl"), read_lines(tasks)))
    assert made[0] == made[1]


def test_an_id_names_one_task_whatever_the_seed(tmp_path, repository):
    tasks = {}
    for seed in (0, 1):
        fim.make_pairs(
            repository, tmp_path / str(seed), preset="qwen", tokenizer="bytes", holdout=0.3, seed=seed, workers=1
        )
        for task in read_lines(tmp_path / str(seed) / "problems.jsonl"):
            text = task["prompt"], task["canonical_solution"], task["suffix"]
            assert tasks.setdefault(task["task_id"], text) == text
    answers = [{"task_id": task["task_id"], "completion": ""} for task in read_lines(tmp_path / "0/problems.jsonl")]
    samples = write_lines(tmp_path / "samples.jsonl", answers)
    assert eval_cli(samples, "--problems", tmp_path / "1/problems.jsonl").refused("for other problems")
