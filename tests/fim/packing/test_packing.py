import hashlib
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import code_documents, pieces_of, slow_except, undo
from vocabularies import LARGE, SMALL, published

import fim

TEXTS = st.lists(st.text(st.sampled_from("ab \n\r\té漢🙂"), max_size=60), max_size=8)


def packed(texts, length, tokenizer="bytes", level="context", overflow="carry", **settings):
    encoder = fim.Encoder(fim.Transform(**settings), tokenizer)
    return list(fim.Packer(texts, encoder, length, level=level, overflow=overflow)), encoder.special_ids


@pytest.mark.parametrize("overflow", ["spread", "carry"])
@given(TEXTS, st.integers(5, 40), st.sampled_from([0.5, 1]), st.sampled_from(["char", "line", "token"]))
def test_the_rows_round_trip_to_the_corpus(overflow, texts, length, rate, span):
    rows, ids = packed(texts, length, overflow=overflow, rate=rate, span=span)
    assert all(len(row) == length for row in rows)
    assert undo(rows, ids) == "".join(texts).encode()
    for piece in (piece for row in rows for piece in pieces_of(row, ids) if len(piece.parts) > 1):
        assert all(bytes(part).decode() is not None for part in piece.parts)


@pytest.mark.parametrize("encoding", SMALL + LARGE, indirect=True)
@pytest.mark.parametrize("length", slow_except([16, 257, 2048], 257))
@pytest.mark.parametrize("overflow", slow_except(["spread", "carry"], "spread"))
def test_each_piece_is_what_the_tokenizer_gives_for_it_alone(encoding, documents, length, overflow):
    rows, ids = packed(documents, length, encoding.name, overflow=overflow, rate=0.9, spm_rate=0)
    assert undo(rows, ids, encoding.decode_bytes) == "".join(documents).encode()
    parts = [part for row in rows for piece in pieces_of(row, ids) if len(piece.parts) > 1 for part in piece.parts]
    assert len(parts) > 60
    assert all(encoding.encode_ordinary(encoding.decode(part, errors="strict")) == part for part in parts)


@pytest.mark.slow
@pytest.mark.parametrize(
    "texts", [code_documents(150, 30000), ["漢字かな🙂é" * 9000 + str(i) for i in range(12)]], ids=["code", "cjk"]
)
@pytest.mark.parametrize("encoding", SMALL, indirect=True)
def test_rate_thirds_and_padding_at_context_level(encoding, texts):
    rows = []
    for seed in range(4):  # enough pieces that the bounds hold whichever standard library gave the code
        more, ids = packed(texts, 1024, encoding.name, spm_rate=0, seed=seed)
        rows += more[:-1]  # the last row is padded to its end
    pieces = [piece for row in rows for piece in pieces_of(row, ids)]
    examples = [piece for piece in pieces if len(piece.parts) > 1]
    assert len(examples) / len(pieces) == pytest.approx(0.5, abs=0.04)
    for index in range(3):
        assert np.mean([len(e.parts[index]) / len(e.ids) for e in examples]) == pytest.approx(1 / 3, abs=0.035)
    padding = sum(max(0, len(row) - len(np.trim_zeros(row - ids["end"], "b")) - 1) for row in rows)
    assert padding / (1024 * len(rows)) < 0.005


def test_a_character_is_never_cut_even_in_the_shortest_rows():
    rows, ids = packed(["é漢🙂" * 50], 7, rate=1)
    assert undo(rows, ids).decode() == "é漢🙂" * 50
    assert any(ids["prefix"] in row for row in rows)


def test_document_level_is_the_documents_joined_and_chunked(documents):
    encoder = fim.Encoder(fim.Transform(), "bytes")
    stream = np.concatenate([encoder.document(text) for text in documents])
    rows = np.concatenate(list(fim.Packer(documents, encoder, 100, level="document")))
    assert rows[: len(stream)].tolist() == stream.tolist()
    assert set(rows[len(stream) :]) <= {encoder.special_ids["pad"]}


def test_trim_is_the_papers_procedure():
    """Chunk, transform, rejoin, and cut at the right."""
    texts = [text for text in code_documents(20, 900) if text.isascii()]
    rows, ids = packed(texts, 128, overflow="trim", rate=1, spm_rate=0)
    chunks, _ = packed(texts, 128, rate=0)
    assert len(rows) == len(chunks)
    checked = 0
    for row, chunk in zip(rows, chunks, strict=True):
        row, source = row.tolist(), bytes(n for n in chunk if n < 256)
        if ids["end"] not in chunk and ids["middle"] in row:
            suffix, middle = row.index(ids["suffix"]), row.index(ids["middle"])
            assert source.startswith(bytes(row[1:suffix] + row[middle + 1 :]))
            assert source.endswith(bytes(row[suffix + 1 : middle]))
            checked += 1
    assert checked > 20


@pytest.mark.parametrize(
    ("tokenizer", "level", "seed", "golden"),
    [
        ("bytes", "context", 0, "a8e5b47f5a560d51"),
        published("p50k_edit", "context", 0, "9c7a922760d36a7f"),
        published("p50k_edit", "context", 1, "83f3c73f8e8937a2"),
        published("cl100k_base", "document", 0, "00756f2c32458142"),
    ],
)
def test_golden_rows(tiktoken_encoding, tokenizer, level, seed, golden):
    """The trained encodings vary with the standard library, so tests/release pins a small BPE that is stored."""
    if tokenizer != "bytes":
        tokenizer = tiktoken_encoding(tokenizer).name
    texts = [f"def f{i}(x):\r\n    return x * {i}  # 漢🙂\n" * (i + 1) for i in range(30)]
    rows, _ = packed(texts, 64, tokenizer, level, seed=seed)
    assert hashlib.sha256(str(np.array(rows).tolist()).encode()).hexdigest()[:16] == golden


@pytest.mark.parametrize(
    "options",
    [
        {"overflow": "spread"},
        {"overflow": "carry"},
        {"overflow": "trim"},
        {"level": "document"},
        {"packing": "best-fit"},
        {"packing": "best-fit", "level": "document"},
    ],
    ids=str,
)
def test_resuming_after_any_row_is_exact(options):
    texts = ["é漢🙂 x" * 9, "", "short", fim.Repository("r", {"a.py": "a" * 70, "b.py": "漢" * 30}), "z" * 99]
    encoder = fim.Encoder(fim.Transform("qwen", rate=0.7), "bytes")

    def packer():
        return fim.Packer(iter(texts), encoder, 24, **options)

    expected = [row.tolist() for row in packer()]
    first = packer()
    for done in range(len(expected) + 1):
        second = packer()
        second.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert [row.tolist() for row in second] == expected[done:]
        next(first, None)


def test_a_state_is_refused_for_other_settings_or_documents(documents):
    encoder = fim.Encoder(fim.Transform(), "bytes")
    packer = fim.Packer(documents, encoder, 64)
    next(packer)
    state = packer.state_dict()
    with pytest.raises(fim.FimError, match=r"length 64.*65"):
        fim.Packer(documents, encoder, 65).load_state_dict(state)
    with pytest.raises(fim.FimError, match=r"seed 0.*1"):
        fim.Packer(documents, fim.Encoder(fim.Transform(seed=1), "bytes"), 64).load_state_dict(state)
    with pytest.raises(fim.FimError, match="format version 3"):
        packer.load_state_dict(state | {"format_version": 3})
    other = fim.Packer(documents[::-1], encoder, 64)
    other.load_state_dict(state)
    with pytest.raises(fim.FimError, match="same documents"):
        next(other)


def test_a_context_too_short_for_an_example_is_refused():
    with pytest.raises(fim.FimError, match="length is 4.*at least 5"):
        packed(["abc"], 4)


def test_a_source_that_is_not_documents_is_refused_and_an_error_is_never_an_end(tmp_path):
    import pandas

    encoder = fim.Encoder(fim.Transform(), "bytes")
    for source in ("text", tmp_path, {"text": ["a"]}, pandas.DataFrame({"text": ["a"]})):
        with pytest.raises(fim.FimError, match="iterable of documents"):
            fim.Packer(source, encoder)
    packer = fim.Packer(["a", 5, "b"], encoder)
    for message in ("Item 1", "stopped at an error"):
        with pytest.raises(fim.FimError, match=message):
            list(packer)
