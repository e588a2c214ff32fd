"""`--overflow`, `--packing` and `--loss-mask`, through the command."""

import datasets
import numpy as np
import pytest
from support import code_documents, column, fim_cli, read_lines, shard_bytes, slow_except, write_corpus, write_lines

import fim

ROWS = {"level": "context", "tokenizer": "bytes", "context_length": 100, "workers": 1}
LONG = [f"# {number}\n" + "x = 1\n" * 900 for number in range(4)]


@pytest.fixture
def long_files(tmp_path):
    return write_corpus(tmp_path / "long.jsonl", LONG)


@pytest.mark.parametrize("overflow", [None, "carry", "trim"])
def test_the_share_at_the_edge_is_given_and_draws_a_warning_when_high(long_files, out, overflow):
    summary = fim.transform_corpus(long_files, out, overflow=overflow, **ROWS)
    stats = summary["stats"]
    assert summary["settings"]["overflow"] == (overflow or "spread")
    assert stats["fim_rate"] == pytest.approx(0.5, abs=0.1)
    assert f"{stats['edge_share']:.1%} end at the sequence boundary" in fim_cli("inspect", out).out
    if overflow:
        assert stats["edge_share"] > 0.9
        assert "stop by position" in summary["warnings"][0]
        assert "--overflow spread" in summary["warnings"][0]
        return
    rows, ids = np.array(column(out, "input_ids")), summary["special_ids"]
    starts = np.argwhere(rows == ids["prefix"])
    sizes = np.array([rows[row, start:].tolist().index(ids["end"]) + 1 for row, start in starts])
    assert stats["edge_share"] == np.mean(starts[:, 1] + sizes >= 97) < 0.55
    assert stats["token_share"] == sizes.sum() / (stats["tokens"] - stats["padding"])
    assert summary["warnings"] == []


@pytest.mark.parametrize("begun", ["carry", "trim"])
def test_a_folder_resumes_only_under_its_own_rule(tmp_path, long_files, out, begun):
    options = ROWS | {"shard_size": "6K"}
    fim.transform_corpus(long_files, tmp_path / "whole", overflow=begun, **options)
    assert not fim.transform_corpus(long_files, out, overflow=begun, part="0/2", **options)["complete"]
    with pytest.raises(fim.FimError, match=f"--overflow '{begun}', and this one has 'spread'"):
        fim.transform_corpus(long_files, out, **options)
    assert fim.transform_corpus(long_files, out, overflow=begun, **options)["complete"]
    assert shard_bytes(out) == shard_bytes(tmp_path / "whole")


@pytest.mark.parametrize("packing", ["stream", "best-fit"])
@pytest.mark.parametrize("preset", slow_except(["qwen", "starcoder2", "mellum", "codegemma", "olmo"], "qwen"))
@pytest.mark.parametrize("length", slow_except([16, 41, 128], 41))
def test_repositories_verify_and_no_example_lacks_a_path_that_fits(tmp_path, out, preset, packing, length):
    texts = [*code_documents(30, 400), "é漢🙂" * 40, "r1\n", "r1"]
    records = [{"text": text, "repo": f"r{n % 9}", "path": f"src/{n}.py"} for n, text in enumerate(texts)]
    options = ROWS | {"context_length": length, "repo_field": "repo", "metadata_rate": 0.7, "rate": 0.8}
    summary = fim.transform_corpus(
        write_lines(tmp_path / "c.jsonl", records), out, preset=preset, packing=packing, **options
    )
    assert fim.verify(out, workers=1)["not_checked"] == []
    assert (summary["stats"]["pathless_examples"] > 0) == (length == 16 and preset != "olmo")
    for example in fim.inspect_output(out, examples=20)["examples"]:
        shown = {part["kind"]: part["text"] for part in example["parts"]}
        assert any(shown.get("middle", "") + shown.get("suffix", "") in text for text in texts)


@pytest.mark.parametrize("level", ["context", "document"])
def test_best_fit_gives_the_packers_rows_and_verify_says_what_it_can_check(corpus, out, documents, level):
    options = ROWS | {"level": level, "context_length": 900}
    fim.transform_corpus(corpus, out, packing="best-fit", **options)
    packer = fim.Packer(documents, fim.Encoder(fim.Transform(), "bytes"), 900, level=level, packing="best-fit")
    assert column(out, "input_ids") == [row.tolist() for row in packer]
    assert fim.verify(out, workers=1)["not_checked"] == []
    corpus.unlink()
    assert fim.verify(out, workers=1)["examples_checked"] == (level == "context")


@pytest.mark.parametrize("to", ["parquet", "jsonl"])
@pytest.mark.parametrize("spm_rate", [0, 1])
@pytest.mark.parametrize(
    "rows",
    [
        {},
        {"context_length": 50, "level": "document"},
        {"context_length": 900, "level": "context"},
        {"context_length": 90, "packing": "best-fit"},
    ],
    ids=str,
)
def test_the_loss_mask_leaves_middles_plain_text_and_end_tokens(tmp_path, out, to, spm_rate, rows):
    texts = [f"def f{number}():\n    return {number}\n" * 2 for number in range(12)]
    corpus = write_corpus(tmp_path / "c.jsonl", texts)
    summary = fim.transform_corpus(corpus, out, tokenizer="bytes", loss_mask=True, to=to, spm_rate=spm_rate, **rows)
    end = summary["special_ids"]["end"]
    assert end == summary["special_ids"]["pad"]
    (shard,) = (out / "data").iterdir()
    records = read_lines(shard) if to == "jsonl" else datasets.Dataset.from_parquet(str(shard))
    trained = [
        n for record in records for n, kept in zip(record["input_ids"], record["loss_mask"], strict=True) if kept
    ]
    splits = list(map(fim.Transform(spm_rate=spm_rate).split, texts))
    assert 3 < splits.count(None) < 9
    expected = sorted(split.middle if split else text for text, split in zip(texts, splits, strict=True))
    assert sorted("".join(map(chr, trained)).split(chr(end))[:-1]) == expected
    assert fim.verify(out, workers=1)["not_checked"] == []


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--packing best-fit", ["--packing best-fit", "--context-length"]),
        ("--packing bestfit --level context", ["'bestfit'", "best-fit"]),
        ("--packing best-fit --level context --overflow trim", ["--overflow trim", "--packing best-fit"]),
        ("--loss-mask --to megatron", ["--loss-mask", "parquet"]),
        ("--loss-mask --keep-columns loss_mask", ["'loss_mask'", "Remove"]),
    ],
)
def test_what_cannot_go_together_is_refused(long_files, out, flags, words):
    assert fim_cli("transform", long_files, "-o", out, "--tokenizer", "bytes", *flags.split()).refused(*words)
    assert not out.exists()


def test_a_refusal_to_resume_names_the_setting_that_was_changed(long_files, out):
    fim.transform_corpus(long_files, out, **ROWS)
    with pytest.raises(fim.FimError, match=r"--packing \(not set\), and this one has 'best-fit'"):
        fim.transform_corpus(long_files, out, packing="best-fit", **ROWS)


def test_heavy_padding_under_best_fit_shows_in_the_summary(tmp_path, out):
    corpus = write_corpus(tmp_path / "c.jsonl", [f"{number:059}" for number in range(40)])
    fim.transform_corpus(corpus, out, packing="best-fit", rate=0, **ROWS)
    assert "tokens (40.000%)" in fim_cli("inspect", out).out
