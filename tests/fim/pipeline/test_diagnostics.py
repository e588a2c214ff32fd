"""A run that will not train well says why. A sound one is quiet."""

import pytest
from support import code_documents, write_corpus, write_lines

import fim

CONTEXT = {"level": "context", "tokenizer": "bytes"}


def warnings_of(tmp_path, texts, **options):
    summary = fim.transform_corpus(write_corpus(tmp_path / "c.jsonl", texts), tmp_path / "out", workers=1, **options)
    return " ".join(summary["warnings"])


@pytest.mark.parametrize("options", [{}, {"rate": 1}, {"rate": 0.1, **CONTEXT}, {"to": "megatron", **CONTEXT}])
def test_a_sound_run_has_no_warning(tmp_path, options):
    assert warnings_of(tmp_path, code_documents(), **options) == ""


@pytest.mark.parametrize("options", [{"to": "megatron"}, {"context_length": 64}])
def test_rows_of_one_length_imply_context_level(tmp_path, out, options):
    corpus = write_corpus(tmp_path / "c.jsonl", code_documents(15))
    summary = fim.transform_corpus(corpus, out, tokenizer="bytes", rate=1, workers=1, **options)
    assert (summary["settings"]["level"], summary["stats"]["cut_examples"]) == ("context", 0)


def test_megatron_will_cut_the_whole_documents_that_were_asked_for(tmp_path):
    found = warnings_of(tmp_path, ["x" * 6000], to="megatron", tokenizer="bytes", level="document")
    assert "--seq-length" in found
    assert "--level context" in found


@pytest.mark.parametrize("options", [{}, CONTEXT])
@pytest.mark.parametrize("text", ["x = 1\n", "y = 2\n", "z = 3\n"])
def test_copies_of_one_text_miss_the_rate(tmp_path, text, options):
    assert "far from --rate 0.5" in warnings_of(tmp_path, [text] * 1000, **options)


def test_copies_miss_a_small_rate_too(tmp_path):
    assert "far from --rate 0.05" in warnings_of(tmp_path, ["x = 1\n"] * 4000, rate=0.05)


def test_code_with_words_in_brackets_is_not_taken_for_fim_data(tmp_path):
    assert warnings_of(tmp_path, ["x = a[PREFIX] + b[SUFFIX]", "html = '<PRE> <SUF> <MID>'"]) == ""


@pytest.mark.parametrize("options", [{}, {"tokenizer": "bytes"}])
@pytest.mark.parametrize("family", fim.PRESETS)
def test_a_corpus_that_is_fim_already(tmp_path, family, options):
    example = fim.Transform(family, rate=1)("a = b + c\n")
    with pytest.raises(fim.FimError, match="line 1 is a FIM example already"):
        warnings_of(tmp_path, [example, "plain"], **options)


def test_fim_data_of_a_family_without_a_preset(tmp_path):
    with pytest.raises(fim.FimError, match="FIM example already"):
        warnings_of(tmp_path, ["<|code_prefix|>a<|code_suffix|>c<|code_middle|>b"])


@pytest.mark.parametrize("within", ["", "data", "data/*", "data/part-00000.parquet"])
def test_our_own_output_is_refused_unless_its_rate_was_0(tmp_path, within):
    corpus = write_corpus(tmp_path / "c.jsonl", code_documents(9))
    fim.transform_corpus(corpus, tmp_path / "examples", rate=0.2)
    with pytest.raises(fim.FimError, match="--rate 0"):
        fim.transform_corpus(tmp_path / "examples" / within, tmp_path / "again")
    fim.transform_corpus(corpus, tmp_path / "plain", rate=0)
    assert fim.transform_corpus(tmp_path / "plain" / within, tmp_path / "again")["stats"]["documents"] == 9


@pytest.mark.parametrize(("length", "expected"), [(64, "3 of 4 examples continue a file"), (256, None)])
def test_examples_without_their_path(tmp_path, out, length, expected):
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": "x = 1\n" * 30, "repo": "shop", "path": "a.py"}])
    options = {"preset": "qwen", "repo_field": "repo", "rate": 1, "overflow": "carry", "context_length": length}
    found = fim.transform_corpus(corpus, out, **options, **CONTEXT)["warnings"]
    assert found[0].startswith(expected) if expected else found == []
