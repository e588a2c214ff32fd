import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import pieces_of
from vocabularies import SMALL

import fim


def encoder_for(preset="openai", tokenizer="bytes", **settings):
    return fim.Encoder(fim.Transform(preset, **{"rate": 1, **settings}), tokenizer)


def test_the_fragment_after_the_last_end_token_is_transformed_too():
    encoder = encoder_for()
    ids = encoder.special_ids
    row = [*b"abcdef", ids["end"], *b"ghijklmnopqrstuv"]
    pieces = pieces_of(encoder.context(row, overflow="carry"), ids)
    assert [(len(piece.parts), bytes(piece.ids)) for piece in pieces] == [(3, b"abcdef"), (3, b"ghijklmno")]


@given(st.lists(st.sampled_from(["ab", "\n", "漢", "🙂", "END", "SEP"]), max_size=50), st.integers(0, 3), st.integers())
def test_the_length_and_every_separator_are_kept(parts, edge, key):
    encoder = encoder_for("olmo", spm_rate=0)
    ids = encoder.special_ids
    marks = {"END": [ids["end"]], "SEP": [ids["file"]]}
    row = [number for part in parts for number in marks.get(part) or part.encode()][edge:]
    result = encoder.context(row, key).tolist()
    assert len(result) == len(row)
    assert result.count(ids["file"]) == row.count(ids["file"])
    assert len({result.count(ids[role]) for role in ("prefix", "suffix", "middle")}) == 1
    closers = [n for n in result if n in (ids["end"], ids["file"])]
    expected = [n for n in row if n in (ids["end"], ids["file"])]
    assert closers[: len(expected)] == expected


def test_leading_and_repeated_separators_stay():
    encoder = encoder_for("olmo")
    sep = encoder.special_ids["file"]
    result = encoder.context([sep, *b"x" * 9, sep, sep, *b"y" * 20]).tolist()
    assert (result[0], result.count(sep), result.count(encoder.special_ids["middle"])) == (sep, 3, 2)


@pytest.mark.parametrize(("overflow", "most_lost"), [("carry", 20), ("spread", 50)])
@pytest.mark.parametrize("encoding", SMALL, indirect=True)
def test_only_the_source_order_tail_is_dropped(encoding, documents, overflow, most_lost):
    encoder = encoder_for(tokenizer=encoding, rate=0.7, spm_rate=0)
    lost = []
    for key, row in enumerate(fim.Packer(documents, encoder_for(tokenizer=encoding, rate=0), 256)):
        result = encoder.context(row.astype(np.uint16), key, overflow=overflow)
        assert (result.dtype, len(result)) == (np.uint16, 256)
        # Bytes that finish the last row's character stand before the first sentinel.
        lead = next(i for i, n in enumerate(result) if encoding.decode_single_token_bytes(n)[0] >> 6 != 2)
        assert result[:lead].tolist() == row[:lead].tolist()
        before, after = (
            b"".join(encoding.decode_bytes(p.ids) for p in pieces_of(r[lead:], encoder.special_ids))
            for r in (row, result)
        )
        assert before.startswith(after)
        lost.append(len(before) - len(after))
    assert np.mean(lost) < most_lost


def test_a_repositorys_name_is_exempt_and_its_path_stays_whole():
    plain, encoder = encoder_for("qwen", rate=0), encoder_for("qwen")
    row = plain.document(fim.Repository("name", {"path.py": "x" * 40})).tolist()
    header = row[: row.index(ord("x"))]
    for key in range(20):
        assert encoder.context(row, key).tolist()[: len(header) + 1] == [*header, encoder.special_ids["prefix"]]


def test_rate_zero_changes_nothing_and_keys_change_the_cuts():
    row = list("é漢🙂 some text".encode() * 9)[1:-1]
    assert encoder_for(rate=0).context(row).tolist() == row
    assert len({tuple(encoder_for().context(row, key)) for key in range(10)}) == 10


def test_refusals():
    encoder = encoder_for()
    with pytest.raises(fim.FimError, match="transformed already"):
        encoder.context(encoder.document("abcdef"))
    with pytest.raises(fim.FimError, match=r"row\[1\] is -100"):
        encoder.context([1, -100])
    with pytest.raises(fim.FimError, match="1-D"):
        encoder.context([[1, 2]])


def test_syntax_spans_are_refused_where_nothing_tells_the_language():
    text = "total = price(items) + 1\n"
    transform = fim.Transform(rate=1, span="syntax=1")
    encoder = fim.Encoder(transform, "bytes")
    for attempt in (
        lambda: transform.split(text),
        lambda: transform({"text": text}),
        lambda: encoder.document(text),
        lambda: encoder.context(list(text.encode())),
        lambda: list(fim.Packer([text], encoder, 64)),
    ):
        with pytest.raises(fim.FimError, match="language="):
            attempt()
    told = fim.Transform(rate=1, span="syntax=1", language="python")
    assert transform({"text": text, "path": "a.py"}) == told({"text": text, "path": "a.py"}) != text


def test_code_after_starcoders_metadata_is_transformed_and_the_metadata_is_not():
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(encoder_for("starcoder")._builder.vocabulary.to_json())
    tokenizer.add_special_tokens(["<reponame>", "<filename>"])
    encoder = encoder_for("starcoder", tokenizer, spm_rate=0)
    row = tokenizer.encode("<reponame>r<filename>a.py\n" + "x = 1\n" * 9).ids
    for key in range(20):
        text = tokenizer.decode(encoder.context(row, key).tolist(), skip_special_tokens=False)
        assert text.startswith("<reponame>r<filename><fim_prefix>a.py\n")
