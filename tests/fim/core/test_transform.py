import pickle
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import run

import fim

SOURCE = "def add(a, b):\n    total = a + b\n    return total\n"


@given(st.text(min_size=1), st.integers(), st.sampled_from(["char", "line", "line=0.5,char=0.5"]))
def test_the_pieces_rejoin_to_the_source(text, key, span):
    assert "".join(fim.Transform(rate=1, span=span).split(text, key)[:3]) == text


@pytest.mark.parametrize(("rate", "spm_rate"), [(0.5, 0.5), (0.9, 0.2), (1, 0), (1, 1)])
def test_rates_and_thirds_hold(rate, spm_rate):
    transform = fim.Transform(rate=rate, spm_rate=spm_rate)
    splits = [split for key in range(6000) if (split := transform.split("x" * 300, key))]
    assert len(splits) / 6000 == pytest.approx(rate, abs=0.02)
    assert sum(split.order == "spm" for split in splits) / len(splits) == pytest.approx(spm_rate, abs=0.025)
    for piece in range(3):
        assert sum(len(split[piece]) for split in splits) / len(splits) == pytest.approx(100, abs=4)


def test_both_cuts_are_independent_and_reach_both_ends():
    transform = fim.Transform(rate=1)
    cuts = Counter(tuple(map(len, transform.split("ab", key)[:2])) for key in range(9000))
    expected = {(0, 0): 1000, (1, 0): 1000, (2, 0): 1000, (0, 1): 2000, (1, 1): 2000, (0, 2): 2000}
    assert cuts == pytest.approx(expected, rel=0.1)


def test_line_spans_cut_at_line_starts_and_keep_crlf_whole():
    transform = fim.Transform(rate=1, span="line")
    splits = [transform.split("a\r\nb\nc\rd\u2028e", key) for key in range(300)]
    assert {len(split.prefix) for split in splits} == {0, 3, 5, 7, 10}


def test_a_new_rate_moves_no_cut_and_seed_and_key_do():
    low, high = fim.Transform(rate=0.3), fim.Transform(rate=0.9)
    assert all(low.split(SOURCE, key) in (None, high.split(SOURCE, key)) for key in range(200))
    assert len({fim.Transform(rate=1, seed=seed).split(SOURCE) for seed in range(20)}) > 15
    assert len({fim.Transform(rate=1).split(SOURCE, key) for key in (None, 0, "0", b"0", (0,), (0, 0))}) == 6


@pytest.mark.parametrize(
    ("seed", "span", "golden"),
    [
        (0, "char", ("def add(a, b):\n    tot", "al = a + b\n    return total", "\n", "psm")),
        (1, "char", ("def add(", "a, b):\n    total = a + b\n    return to", "tal\n", "psm")),
        (2, "char", ("def add(a, b):\n    total = a ", "+ b\n ", "   return total\n", "psm")),
        (0, "line", ("def add(a, b):\n", "    total = a + b\n    return total\n", "", "psm")),
        (1, "line", ("", "def add(a, b):\n    total = a + b\n    return total\n", "", "psm")),
    ],
)
def test_golden_outputs(seed, span, golden):
    assert tuple(fim.Transform(rate=1, seed=seed, span=span).split(SOURCE)) == golden


def test_a_document_with_a_tokens_text_is_left_alone_with_a_warning():
    for text in ('x = "<|endoftext|>"', "<fim_middle>", "a <file_sep> b"):
        with pytest.warns(UserWarning, match="left untransformed"):
            assert fim.Transform("starcoder2", rate=1)(text) == text


def test_it_is_immutable_and_pickles_as_its_settings():
    transform = fim.Transform("qwen", rate=1, span="line", seed=3)
    before = pickle.dumps(transform)
    assert pickle.loads(before)(SOURCE) == transform(SOURCE)
    assert pickle.dumps(transform) == before
    with pytest.raises(AttributeError):
        transform.rate = 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 50}, "rate is 50.*write 0.5"),
        ({"rate": float("nan")}, "rate is nan"),
        ({"spm_rate": "half"}, "spm_rate is 'half'"),
        ({"span": "lines"}, "Did you mean 'line'"),
        ({"span": "line=0.5"}, "add up to 0.5"),
        ({"seed": 1.5}, "whole number"),
        ({"preset": "starcoder3"}, "Did you mean 'starcoder2?'"),
        ({"preset": "star"}, "Unknown preset"),
        ({"preset": "codestral", "spm_rate": 0.5}, "no PSM layout"),
        ({"language": "cobol"}, "Unknown language"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(fim.FimError, match=message):
        fim.Transform(**options)


@pytest.mark.parametrize("document", [None, 3, ["a"], {"text": None}, {"body": "a"}, {"text": "a", "code": "b"}])
def test_what_is_not_a_document_is_refused(document):
    with pytest.raises(fim.FimError):
        fim.Transform()(document)


def test_token_spans_need_an_encoder():
    with pytest.raises(fim.FimError, match="Encoder"):
        fim.Transform(span="token")(SOURCE)


def test_importing_loads_no_heavy_library():
    code = "import fim, sys; fim.Transform()('x'); print(*sys.modules)"
    loaded = set(run(sys.executable, "-c", code).out.split())
    assert "fim" in loaded
    assert not loaded & {"datasets", "pyarrow", "typer", "torch", "numpy", "tiktoken", "tokenizers", "tree_sitter"}
