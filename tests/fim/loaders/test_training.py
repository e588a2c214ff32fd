"""scripts/train.py: a model learns from `spread` where a middle ends, and the script measures what it says."""

import json
import math
import statistics
import sys

import pytest
import torch
from support import ROOT, STDLIB, run
from training import pairs, real_code
from training.model import Decoder, Question, Shape, score

import fim

SCRIPT = ROOT / "scripts/train.py"
ENCODER = fim.Encoder(fim.Transform(rate=0), "bytes")
IDS = ENCODER.special_ids
CODE = (STDLIB / "bisect.py").read_text("utf-8")

ROW = 24
FULL = ROW - 4  # the text whose example fills a row
SHORTER = range(8, FULL - 1)


@pytest.fixture(scope="module")
def ring_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ring")
    plan = ["--length", ROW, "--steps", 400, "--seeds", 0]
    ran = run(sys.executable, SCRIPT, "ring", *plan, "--overflow", "spread", "carry", "--out", folder)
    assert ran.code == 0, ran.err
    return folder


def solved(folder, overflow, order):
    """The share of middles that are written exactly and then ended, by the text's length."""
    results = json.loads((folder / "ring.json").read_text())
    return {r["length"]: r["solved"] for r in results if r["overflow"] == overflow and r["order"] == order}


@pytest.mark.slow
@pytest.mark.parametrize("order", ["psm", "spm"])
def test_under_spread_a_model_ends_middles_at_any_length(ring_folder, order):
    shares = solved(ring_folder, "spread", order)
    assert statistics.fmean(shares[length] for length in SHORTER) > 0.9
    assert shares[FULL] > 0.75


@pytest.mark.slow
@pytest.mark.parametrize("order", ["psm", "spm"])
def test_under_carry_the_same_run_is_sure_only_at_the_sequence_boundary(ring_folder, order):
    shares = solved(ring_folder, "carry", order)
    assert statistics.fmean(shares[length] for length in SHORTER) < 0.7
    assert shares[FULL] > 0.75


@pytest.mark.slow
def test_the_ring_run_draws_its_plot(ring_folder):
    assert (ring_folder / "ring.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_few_steps_on_real_code_give_a_row_for_each_model():
    plan = ["--layers", 1, "--width", 16, "--steps", 3, "--seeds", 0]
    ran = run(sys.executable, SCRIPT, "code", *plan, "--files", 200, "--pairs", 4)
    rows = [line.strip("| ").split(" | ") for line in ran.out.splitlines()[2:5]]
    assert [row[0] for row in rows] == ["plain", "carry", "spread"], ran.err
    for row in rows:  # it has hardly trained, so it guesses evenly among 1,024 tokens
        assert float(row[2]) == pytest.approx(math.log(1024), abs=0.5)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [("ring", "--length", 96), ("code", "--length", 1024), ("code", "--files", 30)])
def test_settings_that_would_give_a_false_figure_are_refused(arguments):
    _, flag, value = arguments
    assert run(sys.executable, SCRIPT, *arguments).refused(f"{flag} is {value}")


@pytest.mark.slow
def test_a_score_is_greedy_exactly_where_decoding_writes_the_answer():
    torch.manual_seed(0)
    model = Decoder(Shape(layers=1, width=16), vocab_size=9)
    prompt = [1, 2, 3]
    written = []
    for _ in range(5):
        logits = model(torch.tensor([prompt + written]))
        written.append(int(logits[0, -1].argmax()))
    other = [*written[:-1], (written[-1] + 1) % 9]
    right, wrong, short = score(model, [Question(prompt, answer) for answer in (written, other, written[:2])])
    assert (right.is_greedy, wrong.is_greedy, short.is_greedy) == (True, False, True)
    assert short.losses == pytest.approx(right.losses[:2], abs=1e-5)  # padding changes nothing


def pieces(question):
    """The prefix, middle and suffix, in either order."""
    prompt = question.prompt
    suffix_at, middle_at = prompt.index(IDS["suffix"]), prompt.index(IDS["middle"])
    prefix = prompt[1:suffix_at] + prompt[middle_at + 1 :]
    return [ENCODER.decode(ids) for ids in (prefix, question.answer, prompt[suffix_at + 1 : middle_at])]


@pytest.mark.parametrize("match", [pairs.any_cut, pairs.same_kinds, pairs.same_characters])
def test_a_pair_swaps_suffixes_that_are_alike(match):
    found = pairs.pairs_in(CODE, ENCODER, 64, match, count=30)
    assert len(found) > 20
    for pair in found:
        true, wrong = list(map(pieces, pair.true)), list(map(pieces, pair.wrong))
        assert wrong[1][2] == true[0][2]
        assert wrong[0][2] == true[1][2]
        for (prefix, middle, suffix), (*front, other) in zip(true, wrong, strict=True):
            assert prefix + middle + suffix in CODE
            assert front == [prefix, middle]
            assert len(other) == len(suffix)
            assert match(middle[-1] + other[0]) == match(middle[-1] + suffix[0])


def test_kinds_tell_a_split_word_an_indent_and_a_new_line_apart():
    assert pairs.same_kinds("ab") == pairs.same_kinds("_7")
    assert len({pairs.same_kinds(cut) for cut in ["ab", "a ", "a\n", "a(", " a", "  ", "\n "]}) == 7


def test_the_interval_is_the_usual_one_for_a_mean_over_files():
    mean, low, high = real_code.estimate([0.0, 2.0] * 50)  # the standard error is 0.1
    assert (mean, low, high) == pytest.approx((1, 1 - 0.196, 1 + 0.196), abs=0.03)
