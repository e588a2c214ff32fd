"""`PackedDataset(divide="documents")`: each rank packs only its own part."""

import itertools
import json
import pickle
from collections import Counter

import datasets
import pytest
from torchdata.stateful_dataloader import StatefulDataLoader

import fim
from fim.torch import PackedDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*set_vital")

ENCODER = fim.Encoder(fim.Transform(), "bytes")
PLAIN = fim.Encoder(fim.Transform(rate=0), "bytes")
TEXTS = [f"document {number} " * (40 + number * 7 % 90) for number in range(100)]  # some 11 chunks at length 16


def of_rank(texts, rank, ranks, encoder=ENCODER, length=16, **options):
    return PackedDataset(
        texts, encoder, length, rank=rank, world_size=ranks, repeat=True, divide="documents", **options
    )


def first_rows(source, count=None):
    return [tuple(row["input_ids"].tolist()) for row in itertools.islice(source, count)]


def rows_before_epoch(dataset, epoch):
    rows = []
    for row in dataset:
        if dataset.state_dict()["epoch"] >= epoch:
            return rows
        rows.append(tuple(row["input_ids"].tolist()))
    pytest.fail("an endless pass ended")


def stream_of(texts, shards):
    return datasets.Dataset.from_dict({"text": texts}).to_iterable_dataset(num_shards=shards)


@pytest.mark.parametrize("ranks", [1, 2, 8])
@pytest.mark.slow
def test_the_ranks_together_give_the_rows_of_one_process(ranks):
    texts, expected = TEXTS[:24], Counter()
    whole = PackedDataset(texts, ENCODER, 16)
    for epoch in range(2):
        whole.set_epoch(epoch)
        expected.update(first_rows(whole))
    assert (
        Counter(row for rank in range(ranks) for row in rows_before_epoch(of_rank(texts, rank, ranks), 2)) == expected
    )


class Counted(list):
    reads = 0

    def __getitem__(self, index):
        self.reads += 1
        return super().__getitem__(index)


def test_a_ranks_work_does_not_grow_with_the_ranks():
    def reads(dataset, texts):
        rows = iter(dataset)
        texts.reads = 0
        assert len(first_rows(rows, 100)) == 100
        return texts.reads

    texts = Counted(TEXTS)
    assert reads(of_rank(texts, 3, 32), texts) <= 3
    assert reads(PackedDataset(texts, ENCODER, 16, rank=3, world_size=32), texts) > 30


@pytest.mark.parametrize(("documents", "ranks"), [(2, 2), (3, 6), (4, 2), (6, 4), (3, 2)])
def test_every_rank_gets_each_chunk_equally_often(documents, ranks):
    letters = "abcdef"[:documents]
    texts = [letter * (6143 if letter != "a" else 2047) for letter in letters]  # a chunk each; the first is short
    rows_a_round = sum(len(text) + 1 for text in texts) // 16
    for rank in range(ranks):
        rows = first_rows(of_rank(texts, rank, ranks, PLAIN), rows_a_round)
        assert Counter(chr(row[0]) for row in rows) == {text[0]: (len(text) + 1) // 16 for text in texts}


@pytest.mark.parametrize("packing", ["stream", "best-fit"])
@pytest.mark.parametrize("shards", [None, 2, 3])
def test_it_resumes_at_any_row(shards, packing):
    texts = [f"document {number} " * (2 + number) for number in range(7)]

    def dataset():
        return of_rank(stream_of(texts, shards) if shards else texts, 1, 2, length=64, packing=packing)

    expected = first_rows(dataset(), 23)
    running = dataset()
    rows = iter(running)
    for done in range(20):
        resumed = dataset()
        resumed.load_state_dict(json.loads(json.dumps(running.state_dict())))
        assert first_rows(resumed, 3) == expected[done : done + 3], done
        next(rows)
    assert running.state_dict()["epoch"] >= 2


@pytest.mark.parametrize("shards", [1, 3, 4, 6])
@pytest.mark.parametrize("shuffled", [False, True])
def test_each_document_of_a_stream_goes_to_one_rank_an_epoch(shards, shuffled):
    texts = [letter * (5 + number) for number, letter in enumerate("abcdefghijklm")]
    stream = stream_of(texts, shards)
    if shuffled:
        stream = stream.shuffle(seed=0, buffer_size=4)
    rows = [row for rank in range(3) for row in rows_before_epoch(of_rank(stream, rank, 3, PLAIN), 3)]
    assert Counter(chr(number) for row in rows for number in row if number < 256) == Counter("".join(texts) * 3)


@pytest.mark.parametrize("kind", ["list", "stream"])
def test_no_rank_runs_out_where_there_are_fewer_documents_than_ranks(kind):
    texts = ["", "only this", "", ""]
    for rank in range(4):
        assert len(first_rows(of_rank(stream_of(texts, 4) if kind == "stream" else texts, rank, 4), 12)) == 12
    assert first_rows(of_rank(["", None], 1, 4)) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["list", "stream"])
def test_workers_resume_and_repeat_no_row(kind):
    def loader(rank):
        texts = stream_of(TEXTS, 4) if kind == "stream" else TEXTS
        return StatefulDataLoader(of_rank(texts, rank, 2, length=32), 4, num_workers=2)

    def batches(source, count):
        return [str(batch["input_ids"].tolist()) for batch in itertools.islice(source, count)]

    first = loader(1)
    running = iter(first)
    early = batches(running, 7)
    second = loader(1)
    second.load_state_dict(first.state_dict())
    later = batches(running, 9)
    assert batches(second, 9) == later
    assert not set(early[:2]) & set(batches(loader(0), 16))


def test_what_cannot_work_is_refused():
    with pytest.raises(fim.FimError, match="Give repeat=True"):
        PackedDataset(TEXTS, ENCODER, divide="documents")
    with pytest.raises(fim.FimError, match="divide"):
        PackedDataset(TEXTS, ENCODER, divide="files", repeat=True)
    with pytest.raises(fim.FimError, match="a set, which cannot be divided"):
        of_rank(set(TEXTS), 0, 2)
    state = of_rank(TEXTS, 0, 2).state_dict()
    by_rows = PackedDataset(TEXTS, ENCODER, 16, repeat=True)
    for other, words in (of_rank(TEXTS, 1, 2), "rank 0"), (of_rank(TEXTS, 0, 4), "world_size 2"), (by_rows, "divide"):
        with pytest.raises(fim.FimError, match=words):
            other.load_state_dict(state)


def test_a_pickle_keeps_its_rank():
    dataset = of_rank(TEXTS, 1, 2)
    assert first_rows(pickle.loads(pickle.dumps(dataset)), 5) == first_rows(dataset, 5)
