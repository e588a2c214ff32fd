"""`packing="best-fit"`, in the loaders."""

import itertools
import json
import random
from collections import Counter

import datasets
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import STDLIB, pieces_of, slow_except
from torch.utils.data import DataLoader
from vocabularies import SMALL

import fim
from fim._packing.best_fit import best_fit_decreasing
from fim.torch import PackedDataset

ENCODER = fim.Encoder(fim.Transform(), "bytes")
IDS = ENCODER.special_ids


def numbered_texts(count, longest):
    draw = random.Random(0)
    return [f"{number} ".ljust(draw.randrange(longest), "x") for number in range(count)]


def packer(texts, length=24, encoder=ENCODER, **options):
    return fim.Packer(texts, encoder, length, packing="best-fit", **options)


@given(st.lists(st.integers(1, 20), max_size=40))
def test_the_groups_are_those_of_the_textbook_method(sizes):
    bins = []
    for size in sorted(sizes, reverse=True):
        with_room = [each for each in bins if sum(each) + size <= 20]
        if with_room:
            max(with_room, key=sum).append(size)
        else:
            bins.append([size])
    groups = best_fit_decreasing(sizes, 20)
    assert sorted(index for group in groups for index in group) == list(range(len(sizes)))
    assert sorted(sorted(sizes[index] for index in group) for group in groups) == sorted(map(sorted, bins))


@pytest.mark.parametrize("overflow", ["spread", "carry"])
@given(st.lists(st.text(st.sampled_from("ab \né漢🙂"), max_size=30), max_size=12), st.integers(5, 50))
def test_nothing_is_lost_and_no_document_that_fits_is_split(overflow, texts, length):
    rows = list(packer(texts, length, overflow=overflow))
    assert all(len(row) == length for row in rows)
    pieces = [piece for row in rows for piece in pieces_of(row, IDS)]
    assert Counter(number for piece in pieces for number in piece.ids) == Counter("".join(texts).encode())
    fitting = Counter(text.encode() for text in texts if 0 < len(text.encode()) < length)
    assert fitting <= Counter(bytes(piece.ids) for piece in pieces if piece.closed)


@pytest.mark.parametrize("level", ["context", "document"])
def test_a_document_that_fits_only_without_sentinels_stays_plain(level):
    encoder = fim.Encoder(fim.Transform(rate=1), "bytes")
    rows = packer(["a" * 20, "b" * 21, "c" * 23], encoder=encoder, level=level)
    found = [(len(piece.parts), bytes(piece.ids)) for row in rows for piece in pieces_of(row, IDS)]
    assert found == [(3, b"a" * 20), (1, b"b" * 21), (1, b"c" * 23)]


def test_a_repository_that_fits_stays_in_one_row():
    encoder = fim.Encoder(fim.Transform("qwen"), "bytes")
    repositories = [fim.Repository(f"r{n}", {"a.py": "a" * n, "b.py": "b" * 9}) for n in range(1, 36)]
    for row in packer(repositories, 64, encoder):
        counts = Counter(row.tolist())
        assert counts[encoder.special_ids["file"]] == 2 * counts[encoder.special_ids["repo"]] > 0
        assert counts[ord("b")] == 10 * counts[encoder.special_ids["repo"]]


def test_the_rest_of_a_chunked_example_masks_no_other_document():
    encoder = fim.Encoder(fim.Transform(rate=1, spm_rate=0), "bytes")
    texts = [chr(97 + number) * (9 + 3 * number) for number in range(20)]
    rows = list(PackedDataset(texts, encoder, 32, level="document", packing="best-fit"))
    trained = Counter(n for row in rows for n in row["input_ids"][~row["context_mask"]].tolist() if n < 256)
    middles = [
        text if 28 < len(text) < 32 else encoder.transform.split(text, (0, n)).middle for n, text in enumerate(texts)
    ]
    assert trained == Counter("".join(middles).encode())


@pytest.mark.slow
@pytest.mark.parametrize("encoding", SMALL, indirect=True)
@pytest.mark.parametrize("length", [512, 2048, 8192])
def test_padding_is_under_three_percent_on_ordinary_code(encoding, length):
    texts = [path.read_text("utf-8") for pattern in ("*.py", "[a-d]*/*.py") for path in sorted(STDLIB.glob(pattern))]
    rows = PackedDataset(texts, fim.Encoder(fim.Transform(), encoding), length, packing="best-fit")
    assert np.mean([row["attention_mask"].numpy() for row in rows]) > 0.97


def test_an_endless_source_is_read_one_window_ahead():
    taken = itertools.count()
    rows = packer(f"text {number}" for number in taken)
    next(rows)
    assert next(taken) < 3000
    assert len(json.dumps(rows.state_dict())) < 1000


@pytest.mark.slow
def test_a_window_of_tiny_documents_ends_early():
    taken = itertools.count()
    next(packer((f"{number % 10}" for number in taken), 1024, fim.Encoder(fim.Transform(rate=0), "bytes")))
    assert next(taken) < 40_000


@pytest.mark.parametrize("kind", slow_except(["list", "stream", "shuffled"], "list"))
def test_resuming_is_exact_across_windows(kind):
    texts = numbered_texts(1300, 60)

    def source():
        if kind == "list":
            return texts
        stream = datasets.Dataset.from_dict({"text": texts}).to_iterable_dataset(num_shards=3)
        return stream if kind == "stream" else stream.shuffle(seed=0, buffer_size=9)

    first = packer(source())
    states = [first.state_dict()]
    expected = []
    for row in first:
        expected.append(row.tolist())
        states.append(json.loads(json.dumps(first.state_dict())))
    last_of_a_window = next(done for done, state in enumerate(states) if state["position"]) - 1
    for done in (last_of_a_window, last_of_a_window + 1, len(expected)):
        second = packer(source())
        second.load_state_dict(states[done])
        assert [row.tolist() for row in itertools.islice(second, 1)] == expected[done : done + 1]
        third = packer(source())
        third.load_state_dict(second.state_dict())
        assert [row.tolist() for row in third] == expected[done + 1 :]


def test_a_state_is_refused_for_other_documents_or_another_packing():
    texts = numbered_texts(50, 40)
    first = packer(texts)
    next(first)
    other = packer(["another", *texts[1:]])
    other.load_state_dict(first.state_dict())
    with pytest.raises(fim.FimError, match="same documents"):
        next(other)
    with pytest.raises(fim.FimError, match="packing 'best-fit'"):
        fim.Packer(texts, ENCODER, 24).load_state_dict(first.state_dict())
    with pytest.raises(fim.FimError, match="'trim'.*'best-fit'"):
        packer(texts, overflow="trim")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_a_sequence_gives_the_same_rows_for_any_workers():
    dataset = PackedDataset(numbered_texts(4000, 60), ENCODER, 24, packing="best-fit")
    loaders = (DataLoader(dataset, 500, num_workers=workers) for workers in (0, 2))
    alone, shared = ([row for batch in loader for row in batch["input_ids"].tolist()] for loader in loaders)
    assert alone != shared
    assert sorted(alone) == sorted(shared)
