import json
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import (
    ROOT,
    column,
    fim_cli,
    manifest,
    pieces_of,
    read_lines,
    run,
    slow_except,
    undo,
    write_corpus,
    write_lines,
)
from vocabularies import WITHOUT_SENTINELS

import fim


def test_context_level_needs_no_other_option(gpt2, corpus, out, documents):
    ran = fim_cli("transform", corpus, "-o", out, "--level", "context")
    for label in ("Documents", "Rows", "Tokens", "FIM rate", "PSM", "SPM", "Padding", "Dropped", "Speed"):
        assert label in ran.out
    from transformers import AutoTokenizer

    saved, ids, rows = AutoTokenizer.from_pretrained(out), manifest(out)["special_ids"], column(out, "input_ids")
    assert saved.convert_tokens_to_ids(["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]) == [
        ids["prefix"],
        ids["suffix"],
        ids["middle"],
    ]
    assert saved.eos_token_id == saved.pad_token_id == ids["end"] == ids["pad"] == 50256
    assert {len(row) for row in rows} == {2048}
    assert gpt2.decode([n for row in rows for piece in pieces_of(row, ids) for n in piece.ids]) == "".join(documents)


def test_the_statistics_are_those_of_the_rows(corpus, out, documents):
    options = "--level context --tokenizer bytes --context-length 200 --spm-rate 0 --json".split()
    stats = fim_cli("transform", corpus, "-o", out, *options).json["stats"]
    ids, rows = manifest(out)["special_ids"], column(out, "input_ids")
    pieces = [piece for row in rows for piece in pieces_of(row, ids)]
    middles = [len(piece.parts[2]) for piece in pieces if len(piece.parts) > 1]
    assert undo(rows, ids) == "".join(documents).encode()
    assert (stats["documents"], stats["rows"], stats["tokens"]) == (len(documents), len(rows), 200 * len(rows))
    assert (stats["fragments"] + stats["further_examples"], stats["psm"], stats["spm"]) == (
        len(pieces),
        len(middles),
        0,
    )
    assert stats["lengths"]["middle"] == np.bincount([size.bit_length() for size in middles]).tolist()
    assert (stats["cut_examples"], stats["dropped_tokens"]) == (0, 0)
    assert rows == [row.tolist() for row in fim.Packer(documents, fim.Encoder(fim.Transform(spm_rate=0), "bytes"), 200)]


def test_text_output_equals_the_python_api_and_lists_a_document_that_spells_a_token(corpus, out, documents):
    ran = fim_cli("transform", corpus, "-o", out, "--rate", 1, "--seed", 5)
    plain = [text for text in documents if "<|endoftext|>" not in text]
    assert column(out, "text") == list(map(fim.Transform(rate=1, seed=5), plain))
    [entry] = read_lines(out / "filtered.jsonl")
    assert (documents[entry["line"] - 1] in plain, entry["filter"], ran.err) == (False, "sentinels", "")


def test_without_filters_a_document_that_spells_a_token_is_written_as_it_is(corpus, out, documents):
    ran = fim_cli("transform", corpus, "-o", out, "--rate", 1, "--filter", "none")
    with pytest.warns(UserWarning, match="untransformed"):
        assert column(out, "text") == list(map(fim.Transform(rate=1), documents))
    assert "left untransformed" in ran.err


def test_ids_for_each_document(corpus, out, documents):
    fim_cli("transform", corpus, "-o", out, "--tokenizer", "bytes")
    encoder = fim.Encoder(fim.Transform(), "bytes")
    assert column(out, "input_ids") == [encoder.document(text).tolist() for text in documents]


def test_chunking_and_trimming_report_what_they_cut(tmp_path):
    corpus = write_corpus(tmp_path / "c.jsonl", ["x" * 100, "ab"])
    common = "transform", corpus, "--tokenizer", "bytes", "--context-length", 16, "--rate", 1, "--json"
    assert fim_cli(*common, "-o", tmp_path / "a", "--level", "document").json["stats"]["cut_examples"] == 1
    assert fim_cli(*common, "-o", tmp_path / "b").json["stats"]["cut_examples"] == 0
    stats = fim_cli(*common, "-o", tmp_path / "c", "--level", "context", "--overflow", "trim").json["stats"]
    assert stats["dropped_tokens"] == 104 + 3 * stats["examples"] - (stats["tokens"] - stats["padding"]) == 18
    assert stats["cut_examples"] == 6


@pytest.mark.parametrize("to", ["parquet", "jsonl"])
@pytest.mark.parametrize("options", [(), ("--level", "context", "--tokenizer", "bytes")], ids=["text", "ids"])
def test_load_dataset_opens_the_folder(corpus, out, to, options):
    import datasets

    with corpus.open("a") as file:
        file.write("not json\n")
    in_shards = "--shard-size 30K --workers 1 --on-error skip".split()
    fim_cli("transform", corpus, "-o", out, "--to", to, *in_shards, *options)
    name = "input_ids" if options else "text"
    rows = (
        column(out, name)
        if to == "parquet"
        else [r[name] for path in sorted(out.glob("data/*")) for r in read_lines(path)]
    )
    loaded = datasets.load_dataset(str(out))
    assert (list(loaded), loaded["train"].column_names) == (["train"], [name])
    assert list(loaded["train"][name]) == rows
    assert len(manifest(out)["shards"]) > 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("encoding", "dtype"),
    [("trained_edit", "uint16"), ("trained_large", "int32"), ("p50k_edit", "uint16"), ("cl100k_base", "int32")],
    indirect=["encoding"],
)
def test_megatrons_own_reader_gets_the_rows(encoding, corpus, tmp_path, dtype):
    pytest.importorskip("megatron", reason="megatron-core is installed only on Python 3.13 and earlier")
    common = "transform", corpus, "--level", "context", "--context-length", 512, "--tokenizer", encoding.name
    fim_cli(*common, "-o", tmp_path / "table")
    fim_cli(*common, "-o", tmp_path / "out", "--to", "megatron")
    code = (
        "import json, sys; from megatron.core.datasets.indexed_dataset import IndexedDataset; d = IndexedDataset(sys.argv[1]);"
        "print(json.dumps([str(d[0].dtype), d.document_indices.tolist(), [d[i].tolist() for i in range(len(d))]]))"
    )
    rows = column(tmp_path / "table", "input_ids")
    assert (max(map(max, rows)) >= 2**16) == (dtype == "int32")
    read = run(sys.executable, "-c", code, tmp_path / "out/data/part-00000")
    assert json.loads(read.out.splitlines()[-1]) == [dtype, list(range(len(rows) + 1)), rows]


@pytest.mark.slow
@pytest.mark.parametrize("encoding", WITHOUT_SENTINELS, indirect=True)
def test_an_extended_tiktoken_encoding_is_saved_with_the_same_ids(encoding, corpus, out, documents):
    from transformers import AutoTokenizer

    fim_cli("transform", corpus, "-o", out, "--tokenizer", encoding.name, "--add-sentinels", "--preset", "starcoder")
    saved = AutoTokenizer.from_pretrained(out)
    assert saved.convert_tokens_to_ids("<fim_prefix>") == manifest(out)["special_ids"]["prefix"] == encoding.n_vocab
    assert all(saved.encode(text) == encoding.encode_ordinary(text) for text in documents[:20])
    assert fim_cli("verify", out).code == 0


def test_kept_columns_keep_their_values_and_types(tmp_path):
    records = [{"text": "a", "n": 1, "m": None}, {"text": "b", "n": 2.5, "m": {"k": ["v"]}, "other": 1}]
    fim_cli("transform", write_lines(tmp_path / "c.jsonl", records), "-o", tmp_path / "a", "--keep-columns", "n,m")
    assert (column(tmp_path / "a", "n"), column(tmp_path / "a", "m")) == ([1, 2.5], [None, {"k": ["v"]}])
    pq.write_table(pa.table({"code": ["a"], "n": pa.array([7], pa.int8())}), tmp_path / "c.parquet")
    fim_cli("transform", tmp_path / "c.parquet", "-o", tmp_path / "b", "--keep-columns", "n")
    assert pq.read_table(tmp_path / "b/data/part-00000.parquet").schema.field("n").type == pa.int8()


@pytest.mark.parametrize("late", slow_except(["one", True, 2**70], "one"))
def test_a_kept_value_that_would_change_is_refused(tmp_path, out, late):
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": "a", "n": 1}] * 1500 + [{"text": "b", "n": late}])
    assert fim_cli("transform", corpus, "-o", out, "--keep-columns", "n").refused("line 1501", "--to jsonl")
    assert fim_cli("transform", corpus, "-o", out, "--keep-columns", "n", "--to", "jsonl").code == 0
    assert read_lines(out / "data/part-00000.jsonl")[-1]["n"] == late


@pytest.mark.parametrize("config", sorted(ROOT.glob("configs/*.toml")), ids=lambda path: path.stem)
def test_each_recipe_runs_and_flags_win(tmp_path, out, config):
    import tomllib

    corpus = write_lines(tmp_path / "c.jsonl", [{"text": "x = 1\n" * 50, "repo": "r", "path": "a.py"}])
    settings = fim_cli(
        "transform", corpus, "-o", out, "--config", config, "--tokenizer", "bytes", "--rate", 0.75, "--json"
    ).json["settings"]
    expected = {key.replace("-", "_"): value for key, value in tomllib.loads(config.read_text()).items()} | {
        "rate": 0.75
    }
    assert {key: settings[key] for key in expected} == expected


def test_a_config_may_define_a_preset(tmp_path, out):
    (tmp_path / "c.toml").write_text('rate = 1\n[preset]\nprefix = "<p>"\nsuffix = "<s>"\nmiddle = "<m>"\n')
    fim_cli("transform", write_corpus(tmp_path / "c.jsonl", ["abc"]), "-o", out, "--config", tmp_path / "c.toml")
    assert column(out, "text")[0].startswith("<p>")
    assert fim_cli("verify", out).code == 0


def test_bytes_are_not_kept_in_json(tmp_path, out):
    pq.write_table(pa.table({"text": ["a"], "blob": [b"\xff"]}), tmp_path / "c.parquet")
    assert fim_cli("transform", tmp_path / "c.parquet", "-o", out, "--keep-columns", "blob", "--to", "jsonl").refused(
        "binary"
    )
