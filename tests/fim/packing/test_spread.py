"""`overflow="spread"`: examples end anywhere in a row, and each opens as an editor's prompt would."""

import hashlib
import json
import re
from typing import NamedTuple

import numpy as np
import pytest
from support import STDLIB, pieces_of, slow_except, undo
from torchdata.stateful_dataloader import StatefulDataLoader
from vocabularies import SMALL

import fim
from fim.torch import PackedDataset

LONG_FILES = [(STDLIB / name).read_text("utf-8") for name in ("argparse.py", "inspect.py", "tarfile.py", "typing.py")]
ENCODER = fim.Encoder(fim.Transform(), "bytes")
FILES = {"src/a.py": "a = 1\n" * 150, "b.py": "é漢 = 2\n" * 90, "c.py": "c\n"}


class Shares(NamedTuple):
    at_boundary: float  # of the examples
    in_long_examples: float  # of the examples' tokens
    in_examples: float  # of all tokens


def shares_of(rows, ids):
    length = len(rows[0])
    sizes, stops = [], []
    for row in rows:
        stop = 0
        for piece in pieces_of(row, ids):
            is_example = len(piece.parts) > 1
            size = len(piece.ids) + piece.closed + (3 if is_example else 0)
            stop += size
            if is_example:
                sizes.append(size)
                stops.append(stop)
    sizes = np.array(sizes)
    at_boundary = np.mean(np.array(stops) >= length - 3)
    return Shares(at_boundary, sizes[sizes > length / 2].sum() / sizes.sum(), sizes.sum() / (len(rows) * length))


def as_text(ids, encoder):
    """Ids of the `bytes` tokenizer as text, with each control token as the preset writes it."""
    preset = encoder.transform.preset
    names = {number: getattr(preset, role) for role, number in encoder.special_ids.items() if role != "pad"}
    return b"".join(names[n].encode() if n in names else bytes([n]) for n in ids).decode(errors="replace")


def sequences(row, end):
    """The row, divided after each end token."""
    return [part.tolist() for part in np.split(row, np.flatnonzero(row == end) + 1)]


@pytest.mark.parametrize("encoding", SMALL, indirect=True)
@pytest.mark.parametrize(("length", "rate"), [(48, 0.9), (256, 0.2), (2048, 0.5)])
@pytest.mark.slow
def test_long_files_give_varied_lengths_and_keep_the_rate(encoding, length, rate):
    encoder = fim.Encoder(fim.Transform(rate=rate), encoding)
    rows = []
    for key in range(max(1, length // 100)):
        more = list(fim.Packer(LONG_FILES, encoder, length, key=key))
        assert undo(more, encoder.special_ids, encoding.decode_bytes) == "".join(LONG_FILES).encode()
        rows += more
    shares = shares_of(rows, encoder.special_ids)
    assert shares.at_boundary <= 0.55
    assert shares.in_long_examples >= 0.45
    assert shares.in_examples == pytest.approx(rate, abs=0.05)


def test_under_carry_nearly_all_end_at_the_boundary():
    assert (
        shares_of(list(fim.Packer(LONG_FILES[:1], ENCODER, 256, overflow="carry")), ENCODER.special_ids).at_boundary
        > 0.99
    )


def test_plain_text_and_examples_that_end_within_the_row_are_as_under_carry():
    for rate, texts in [(0, LONG_FILES[:1]), (1, [f"x = {n}\n" for n in range(20)])]:
        encoder = fim.Encoder(fim.Transform(rate=rate), "bytes")
        assert np.array_equal(*(list(fim.Packer(texts, encoder, 512, overflow=rule)) for rule in (None, "carry")))


def test_drawn_lengths_leave_room_for_line_spans():
    text = "value = call(1)\n" * 3000
    encoder = fim.Encoder(fim.Transform(rate=1, spm_rate=0, span="line"), "bytes")
    rows = list(fim.Packer([text], encoder, 512))
    middles = [bytes(piece.parts[2]) for row in rows[:-1] for piece in pieces_of(row, encoder.special_ids)]
    assert len(middles) > 2 * len(rows)
    assert {middle.replace(b"value = call(1)\n", b"") for middle in middles} == {b""}


def test_the_rows_are_pinned():
    """They may change only with a new algorithm version, since stored work continues under these."""

    encoder = fim.Encoder(fim.Transform("qwen", rate=0.7), "bytes")
    source = ["é漢🙂 x\n" * 99, fim.Repository("shop", FILES), "short"]
    plain = list(fim.Packer(source, fim.Encoder(fim.Transform("qwen", rate=0), "bytes"), 96))
    found = [
        list(fim.Packer(source, encoder, 96)),
        list(fim.Packer(source * 3, encoder, 96, packing="best-fit")),
        [encoder.context(row, key) for key, row in enumerate(plain)],
    ]
    digests = [hashlib.sha256(str(np.array(rows).tolist()).encode()).hexdigest()[:12] for rows in found]
    assert digests == ["34f76839e8fe", "1605edb152b4", "a3f262ac9b1a"]


def test_a_row_that_someone_else_packed_gets_the_same_cure():
    plain = list(fim.Packer(LONG_FILES[:2], fim.Encoder(fim.Transform(rate=0), "bytes"), 256))
    shares = shares_of([ENCODER.context(row, key) for key, row in enumerate(plain)], ENCODER.special_ids)
    assert shares.at_boundary <= 0.55
    assert shares.in_long_examples >= 0.45
    assert shares.in_examples == pytest.approx(0.5, abs=0.05)
    with pytest.raises(fim.FimError, match="Unknown overflow 'trim'.*spread, carry"):
        ENCODER.context(plain[0], overflow="trim")


@pytest.mark.parametrize("preset", ["codellama", "deepseek"])
def test_every_example_opens_with_bos(preset):
    encoder = fim.Encoder(fim.Transform(preset, rate=1), "bytes")
    ids = encoder.special_ids
    rows = np.array(list(fim.Packer([FILES["src/a.py"]], encoder, 64)))
    assert (rows == ids["prefix"]).sum() > 1.5 * len(rows)
    assert set(rows[np.roll(rows == ids["prefix"], -1, axis=1)]) == {ids["bos"]}


@pytest.mark.parametrize("packing", ["stream", "best-fit"])
@pytest.mark.parametrize("preset", ["qwen", "starcoder2", "mellum", "codegemma"])
def test_an_example_that_continues_a_file_opens_as_the_editors_prompt(preset, packing):
    order = fim.PRESETS[preset].prompt_order
    encoder = fim.Encoder(fim.Transform(preset, rate=1, spm_rate=float(order == "spm")), "bytes")
    family = encoder.transform.preset
    text = "".join(f"v{number} = 1\n" for number in range(200))

    prompt = (family.bos or "") + family.prompt("\0P", "\0S", order, path="src/a.py", repo="shop")
    pattern = re.escape(prompt) + "(?P<M>.*)" + re.escape(family.end)
    for piece in "PS":
        pattern = pattern.replace(f"\0{piece}", f"(?P<{piece}>.*)")
    undone = []
    for row in fim.Packer([fim.Repository("shop", {"src/a.py": text})], encoder, 128, packing=packing):
        for sequence in sequences(row, encoder.special_ids["end"]):
            if len(set(sequence)) > 1:
                example = re.fullmatch(pattern, as_text(sequence, encoder), re.DOTALL)
                undone.append("".join(example.group("P", "M", "S")))
    assert len(undone) > 20
    assert "".join(undone) == text


def test_in_a_row_that_someone_else_packed_it_repeats_what_the_row_shows():
    encoder = fim.Encoder(fim.Transform("qwen", rate=1), "bytes")
    row = fim.Encoder(fim.Transform("qwen", rate=0), "bytes").document(fim.Repository("shop", {"a.py": "x" * 400}))
    texts = [as_text(encoder.context(row[:200], key), encoder) for key in range(10)]
    examples = sum(text.count("<|fim_prefix|>") for text in texts)
    assert examples > 15
    assert examples == sum(text.count("<|repo_name|>shop\n<|file_sep|>a.py\n<|fim_prefix|>") for text in texts)


def test_a_name_that_is_not_written_is_not_repeated():
    encoder = fim.Encoder(fim.Transform("qwen", rate=1), "bytes")
    rows = list(fim.Packer([fim.Repository("shop", FILES, metadata_rate=0)], encoder, 96))
    text = as_text(np.concatenate(rows), encoder)
    assert "shop" not in text
    assert ".py" not in text
    assert text.count("<|fim_prefix|>") == text.count("<|file_sep|><|fim_prefix|>") > len(rows)


@pytest.mark.parametrize("begun", ["carry", "trim"])
def test_a_packer_keeps_a_states_rule_unless_one_is_named(begun):
    texts = [FILES["src/a.py"]]
    first = fim.Packer(texts, ENCODER, 48, overflow=begun)
    expected = [row.tolist() for row in first]
    next(iter(first))
    state = json.loads(json.dumps(first.state_dict()))
    second = fim.Packer(texts, ENCODER, 48)
    second.load_state_dict(state)
    assert [row.tolist() for row in second] == expected[1:]
    assert [row.tolist() for row in second] == expected
    with pytest.raises(fim.FimError, match=f"overflow '{begun}'.*'spread'"):
        fim.Packer(texts, ENCODER, 48, overflow="spread").load_state_dict(state)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*set_vital")
@pytest.mark.parametrize("workers", slow_except([0, 2], 0))
def test_a_dataset_keeps_a_states_rule_in_later_epochs_too(workers):
    def loader(**rule):
        dataset = PackedDataset([FILES["src/a.py"], FILES["b.py"]], ENCODER, 48, **rule)
        return StatefulDataLoader(dataset, 2, num_workers=workers)

    def batches(source):
        return [batch["input_ids"].tolist() for batch in source]

    first, second = loader(overflow="carry"), loader()
    rest = iter(first)
    next(rest)
    second.load_state_dict(first.state_dict())
    assert batches(second) == [
        next(rest)["input_ids"].tolist() for _ in range(len(batches(loader(overflow="carry"))) - 1)
    ]
    for each in (first, second):
        each.dataset.set_epoch(1)
    assert batches(second) == batches(first)
