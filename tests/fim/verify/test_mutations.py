"""`fim verify` fails every changed shard while the inputs are at hand, though its checksum has been made to agree."""

import copy
import hashlib
import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import code_documents, fim_cli, manifest, read_lines, slow_except, write_corpus, write_lines

import fim

PACKED = {"tokenizer": "bytes", "context_length": 60}
RUNS = {
    "text": {"keep_columns": "path,stars,meta"},
    "text of repositories": {"preset": "qwen", "repo_field": "repo", "keep_columns": "repo"},
    "ids": {"preset": "deepseek", "tokenizer": "bytes", "keep_columns": "path"},
    "ids whose BOS is the end token": {"preset": "incoder", "tokenizer": "bytes"},
    "chunked": {"preset": "codellama", **PACKED},
    "context": {"level": "context", **PACKED},
    "context of repositories": {"level": "context", "preset": "starcoder2", "repo_field": "repo", **PACKED},
    "trimmed": {"level": "context", "overflow": "trim", **PACKED},
    "carried": {"level": "context", "overflow": "carry", **PACKED},
    "best-fit": {"level": "context", "packing": "best-fit", "loss_mask": True, **PACKED},
    "best-fit, chunked": {"packing": "best-fit", **PACKED},
}


def shard_of(out):
    return out / manifest(out)["shards"][0]["file"]


def read_rows(out):
    path = shard_of(out)
    return pq.read_table(path).to_pylist() if path.suffix == ".parquet" else read_lines(path)


def replace_rows(out, rows):
    """Also makes the manifest's sizes, checksum and row counts agree."""
    path, record = shard_of(out), manifest(out)
    if path.suffix == ".parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        write_lines(path, rows)
    data = path.read_bytes()
    record["shards"][0].update(sha256=hashlib.sha256(data).hexdigest(), bytes=len(data), rows=len(rows))
    record["stats"]["rows"] = sum(shard["rows"] for shard in record["shards"])
    (out / "manifest.json").write_text(json.dumps(record))


def mutate(items, other, draw):
    """Changes, drops, repeats or swaps one item. Half the time it is at an end, where control tokens are."""
    first = draw.choice([0, len(items) - 1, draw.randrange(len(items)), draw.randrange(len(items))])
    second = draw.choice([first - 1, draw.randrange(len(items))])
    match draw.choice(["change", "drop", "repeat", "swap"]):
        case "change":
            items[first] = other
        case "drop":
            del items[first]
        case "repeat":
            items.insert(first, items[first])
        case "swap":
            items[first], items[second] = items[second], items[first]


def mutated(rows, draw):
    rows = copy.deepcopy(rows)
    row = draw.choice(rows)
    content, *kept = row
    target = draw.choice(["token", "token", "token", "row", *kept])
    if target == "row":
        mutate(rows, draw.choice(rows), draw)
    elif target == "loss_mask":
        row[target][draw.randrange(len(row[target]))] ^= 1
    elif target != "token":
        row[target] = draw.choice([None, draw.choice(rows)[target]])
    elif content == "text":
        characters = list(row["text"])
        mutate(characters, draw.choice("a \n<"), draw)
        row["text"] = "".join(characters)
    else:
        mutate(row["input_ids"], draw.choice([32, 97, 256, 257, 258, 259]), draw)
    return rows


@pytest.mark.parametrize("to", slow_except(["jsonl", "parquet"], "jsonl"))
@pytest.mark.parametrize("run", slow_except(RUNS, "text", "context"))
def test_every_mutation_is_caught(tmp_path, out, run, to):
    texts = [*(text[:90] for text in code_documents(7)), "x = '<|endoftext|>'\n", "漢字" * 20]
    records = [
        {"text": text, "path": f"{n}.py", "repo": f"r{n % 3}", "stars": n, "meta": {"tags": [n, 0.5]}}
        for n, text in enumerate(texts)
    ]
    fim.transform_corpus(write_lines(tmp_path / "c.jsonl", records), out, to=to, rate=0.7, **RUNS[run])
    rows = read_rows(out)
    replace_rows(out, rows)
    assert fim.verify(out)["inputs_compared"]
    draw = random.Random(0)
    changed = [new for new in (mutated(rows, draw) for _ in range(80)) if new != rows]
    assert len(changed) > 55
    for new in changed:
        replace_rows(out, new)
        with pytest.raises(fim.FimError, match="part-00000"):
            fim.verify(out)


@pytest.mark.parametrize("wrong", [120.5, 120 + 2**32, "120", None, [120]])
def test_a_value_that_would_convert_to_the_right_id_is_caught(tmp_path, out, wrong):
    fim.transform_corpus(write_corpus(tmp_path / "c.jsonl", ["x"]), out, rate=0, tokenizer="bytes", to="jsonl")
    replace_rows(out, [{"input_ids": [wrong, 259]}])
    with pytest.raises(fim.FimError, match="damaged"):
        fim.verify(out)


@pytest.mark.parametrize("wrong", [{"n": 1.0, "m": None}, {"n": 1}, {"n": 1, "m": None, "o": None}])
def test_a_kept_value_in_json_lines_must_come_back_as_it_was(tmp_path, out, wrong):
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": "x", "meta": {"n": 1, "m": None}}])
    fim.transform_corpus(corpus, out, rate=0, keep_columns="meta", to="jsonl")
    assert fim.verify(out)["not_checked"] == []
    replace_rows(out, [{"text": "x", "meta": wrong}])
    with pytest.raises(fim.FimError, match="its 'meta'"):
        fim.verify(out)


def test_the_shards_whose_inputs_remain_are_still_compared(tmp_path, out):
    corpora = [write_corpus(tmp_path / f"{name}.jsonl", [f"{name} = 1\n"]) for name in "ab"]
    fim.transform_corpus(corpora, out, rate=0, to="jsonl", shard_size=18, workers=1)
    corpora[1].unlink()
    result = fim.verify(out, workers=1)
    assert not result["inputs_compared"]
    assert "b.jsonl is no longer there (the 1 shard(s) whose inputs remain were compared)" in result["reason"]
    replace_rows(out, [{"text": "a = 2\n"}])
    with pytest.raises(fim.FimError, match="row 1: it differs"):
        fim.verify(out, workers=1)


def test_a_middle_moved_into_the_prefix_is_caught(tmp_path, out):
    fim.transform_corpus(write_corpus(tmp_path / "c.jsonl", ["x = 1\n"]), out, rate=1, to="jsonl")
    replace_rows(out, [{"text": "<|fim_prefix|>x = 1\n<|fim_suffix|><|fim_middle|>"}])
    with pytest.raises(fim.FimError, match="row 1: it differs"):
        fim.verify(out)


@pytest.mark.parametrize(
    ("options", "column", "change"),
    [
        ({"preset": "deepseek", "tokenizer": "bytes"}, "input_ids", lambda ids: ids[1:]),
        ({"tokenizer": "bytes", "rate": 0}, "input_ids", lambda ids: ids[:-1]),
        ({"preset": "qwen", "repo_field": "repo"}, "text", lambda text: text.removeprefix("<|repo_name|>")),
    ],
)
def test_a_lost_opening_or_closing_token_is_caught_without_the_inputs(tmp_path, out, options, column, change):
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": "x = 1\n", "repo": "r", "path": "a.py"}])
    fim.transform_corpus(corpus, out, to="jsonl", **options)
    corpus.unlink()
    replace_rows(out, [{column: change(row[column])} for row in read_rows(out)])
    with pytest.raises(fim.FimError, match="does not (open|close)"):
        fim.verify(out)


@pytest.mark.parametrize("damaged", [1, 5])
def test_one_spelled_document_excuses_no_damaged_example_and_verify_says_what_it_left(tmp_path, out, damaged):
    corpus = write_corpus(tmp_path / "c.jsonl", [*(f"x = {n}\n" for n in range(5)), "end = '<|endoftext|>'"])
    fim.transform_corpus(corpus, out, rate=1, to="jsonl")
    assert fim.verify(out)["not_checked"] == []
    corpus.unlink()
    assert "Not checked  that the rows have the inputs' text" in fim_cli("verify", out).out
    rows = read_rows(out)
    replace_rows(out, [{"text": row["text"].replace("<|fim_middle|>", "")} for row in rows[:damaged]] + rows[damaged:])
    assert fim_cli("verify", out).refused("part-00000")


def test_other_grammars_leave_undoing_and_are_named(tmp_path, out):
    corpus = write_corpus(tmp_path / "c.jsonl", ["x = 1\n"])
    fim.transform_corpus(corpus, out, rate=1, span="syntax", language="python")
    record = manifest(out)
    record["grammars"]["tree-sitter"] = "0.1"
    (out / "manifest.json").write_text(json.dumps(record))
    result = fim.verify(out)
    assert result["inputs_compared"]
    assert "other versions of the grammars" in result["not_checked"][0]
