import hashlib
import json
import os

import pytest
from support import BIN, ROOT, fim_cli, manifest, read_lines, run, slow_except, write_corpus, write_lines

import fim

KINDS = {
    "text": (),
    "ids": ("--tokenizer", "bytes"),
    "chunked": ("--tokenizer", "bytes", "--context-length", 50),
    "context": ("--tokenizer", "bytes", "--context-length", 50, "--level", "context"),
    "trim": ("--tokenizer", "bytes", "--context-length", 50, "--level", "context", "--overflow", "trim"),
    "carry": ("--tokenizer", "bytes", "--context-length", 50, "--level", "context", "--overflow", "carry"),
    "best-fit": ("--tokenizer", "bytes", "--context-length", 50, "--level", "context", "--packing", "best-fit"),
    "best-fit, chunked": ("--tokenizer", "bytes", "--context-length", 50, "--packing", "best-fit"),
}


def tamper(out, change):
    """Edit the first shard's rows and make the manifest's checksum agree, so that only a deeper check can tell."""
    record = manifest(out)
    shard = record["shards"][0]
    name = "input_ids" if record["special_ids"] else "text"
    rows = [row[name] for row in read_lines(out / shard["file"])]
    change(rows, record["special_ids"])
    data = write_lines(out / shard["file"], ({name: row} for row in rows)).read_bytes()
    shard.update(sha256=hashlib.sha256(data).hexdigest(), bytes=len(data))
    (out / "manifest.json").write_text(json.dumps(record))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("preset", slow_except(fim.PRESETS, "openai", "codestral"))
@pytest.mark.slow
def test_every_preset_and_kind_of_output_verifies(tmp_path, out, documents, preset, kind):
    corpus = write_corpus(tmp_path / "c.jsonl", [text[:300] for text in documents])
    fim_cli("transform", corpus, "-o", out, "--preset", preset, "--rate", 0.7, *KINDS[kind])
    assert fim_cli("verify", out, "--json").json["inputs_compared"]
    for example in fim_cli("inspect", out, "--json", "--examples", 20).json["examples"]:
        text = "".join(
            p["text"] for kind in ("prefix", "middle", "suffix") for p in example["parts"] if p["kind"] == kind
        )
        assert any(text.removeprefix(" ") in document for document in documents)


@pytest.mark.parametrize("to", ["parquet", "megatron"])
def test_a_sentencepiece_tokenizer_gains_and_loses_no_space(code_llama, tmp_path, corpus, out, to):
    code_llama[0].save_pretrained(tmp_path / "llama")
    options = "--preset", "codellama", "--level", "context", "--context-length", 90, "--to", to
    ran = fim_cli("transform", corpus, "-o", out, "--tokenizer", tmp_path / "llama", *options)
    assert (ran.code, ran.err) == (0, "")  # so the fast engine served it
    assert fim_cli("verify", out, "--json").json["inputs_compared"]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_a_changed_token_is_caught_by_the_inputs(corpus, out, kind):
    def change(rows, ids):
        rows[1] = [n ^ (n == 101) for n in rows[1]] if ids else rows[1].replace("a", "b", 1)

    fim_cli("transform", corpus, "-o", out, "--to", "jsonl", *KINDS[kind])
    tamper(out, change)
    assert fim_cli("verify", out).refused("part-00000.jsonl, row", "differs")


@pytest.mark.parametrize("role", slow_except(["prefix", "middle", "end"], "middle"))
def test_a_cut_example_is_caught_without_the_inputs(corpus, out, role):
    def change(rows, ids):
        row = next(row for row in rows if row[0] == ids["prefix"] and row.index(ids["end"]) == 49)
        row[row.index(ids[role])] = 32

    fim_cli("transform", corpus, "-o", out, "--to", "jsonl", *KINDS["context"])
    corpus.unlink()
    assert "not compared" in fim_cli("verify", out).out
    tamper(out, change)
    assert fim_cli("verify", out).refused("an example is cut")


@pytest.mark.parametrize(
    "change", [lambda rows, _: rows.pop(), lambda rows, _: rows.append(rows[0]), lambda rows, _: rows.reverse()]
)
@pytest.mark.parametrize("kind", slow_except(["text", "context"], "text"))
def test_lost_repeated_and_reordered_rows_are_caught(corpus, out, kind, change):
    fim_cli("transform", corpus, "-o", out, "--to", "jsonl", *KINDS[kind])
    tamper(out, change)
    assert fim_cli("verify", out).refused("part-00000")


@pytest.mark.slow
def test_a_flipped_bit_a_missing_shard_and_a_stray_one_are_caught(corpus, out):
    fim_cli(
        "transform", corpus, "-o", out, "--to", "megatron", "--shard-size", "50K", "--workers", 1, *KINDS["context"]
    )
    for name in ("part-00001.bin", "part-00001.idx"):
        path = out / "data" / name
        data = path.read_bytes()
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
        assert fim_cli("verify", out, "--workers", 1).refused(name, "checksum")
        path.unlink()
        assert fim_cli("verify", out).refused(name, "missing")
        path.write_bytes(data)
    assert fim_cli("verify", out, "--workers", 2).code == 0
    (out / "data/part-00009.bin").touch()
    ran = fim_cli("verify", out, "--json")
    assert ran.refused("not in the manifest")
    assert json.loads(ran.out)["ok"] is False


def test_a_changed_input_or_a_newer_format_is_reported(corpus, out):
    fim_cli("transform", corpus, "-o", out)
    corpus.write_text(corpus.read_text() + '{"text": "more"}\n')
    assert fim_cli("verify", out).refused("has changed")
    (out / "manifest.json").write_text(json.dumps(manifest(out) | {"format_version": 3}))
    assert fim_cli("inspect", out).refused("format version 3")


@pytest.mark.slow
def test_inspect_colours_the_pieces_and_keeps_escape_codes_inert(tmp_path, out):
    corpus = write_corpus(tmp_path / "c.jsonl", [f"\x1b]0;title\x07 [bold]x{i}[/bold] \x9b2J" * 3 for i in range(9)])
    fim_cli("transform", corpus, "-o", out, "--rate", 1)
    shown = run(BIN / "fim", "inspect", out, env=os.environ | {"FORCE_COLOR": "1", "TERM": "xterm", "NO_COLOR": ""}).out
    assert all(colour in shown for colour in ("\x1b[36m", "\x1b[1;32m", "\x1b[33m", "█", "[bold]", "\\x1b]0;"))
    assert not {"\x07", "\x9b"} & set(shown)


def test_a_damaged_tokenizer_is_caught_and_an_edited_input_gets_the_blame(corpus, out):
    command = "transform", corpus, "-o", out, "--tokenizer", "bytes"
    fim_cli(*command)
    (out / "tokenizer.json").write_text("{}")
    assert fim_cli("verify", out).refused("tokenizer.json is missing or changed")
    (out / "tokenizer.json").unlink()
    fim_cli(*command)
    os.utime(corpus)
    assert fim_cli("verify", out).code == 0
    corpus.write_bytes(corpus.read_bytes().replace(b"import", b"IMPORT"))
    assert fim_cli("verify", out).refused("corpus.jsonl was modified")


@pytest.mark.slow
def test_a_run_of_spaces_that_ends_a_document_is_not_taken_for_implicit_ones(tmp_path, out):
    corpus = write_corpus(tmp_path / "c.jsonl", ["x" + " " * count for count in range(200, 230)])
    tokenizer = ROOT / "tests/release/inputs/sentencepiece.json"
    options = {"preset": "codellama", "rate": 1, "level": "context", "context_length": 20, "add_sentinels": True}
    fim.transform_corpus(corpus, out, tokenizer=tokenizer, workers=1, **options)
    assert fim.verify(out, workers=1)["inputs_compared"]
