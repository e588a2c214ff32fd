"""`PackedDataset(repeat=True)`: one endless pass."""

import itertools
import json
from collections import Counter

import datasets
import pytest
from support import slow_except
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import fim
from fim.torch import PackedDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*set_vital")

ENCODER = fim.Encoder(fim.Transform(), "bytes")
TEXTS = [f"document {number} " * 9 for number in range(6)]


def first_rows(source, count=None):
    return [row["input_ids"].tolist() for row in itertools.islice(source, count)]


@pytest.mark.parametrize("packing", ["stream", "best-fit"])
@pytest.mark.parametrize("kind", slow_except(["list", "stream"], "list"))
def test_it_is_the_epochs_one_after_another_and_resumes_in_any(kind, packing):
    def dataset(repeat):
        texts = TEXTS if kind == "list" else datasets.Dataset.from_dict({"text": TEXTS}).to_iterable_dataset()
        return PackedDataset(texts, ENCODER, 64, packing=packing, repeat=repeat)

    once, expected = dataset(False), []
    for epoch in range(3):
        once.set_epoch(epoch)
        expected += first_rows(once)
    endless = dataset(True)
    rows = iter(endless)
    for done, row in enumerate(expected):
        resumed = dataset(True)
        resumed.load_state_dict(json.loads(json.dumps(endless.state_dict())))
        assert first_rows(resumed, 1) == first_rows(rows, 1) == [row], done
    with pytest.raises(fim.FimError, match="repeat True"):
        once.load_state_dict(endless.state_dict())


@pytest.mark.slow
def test_workers_with_uneven_shares_repeat_no_document_more_than_another():
    texts = [letter * 6000 for letter in "abc"]  # a chunk each
    dataset = PackedDataset(texts, fim.Encoder(fim.Transform(rate=0), "bytes"), 16, repeat=True)
    batches = first_rows(DataLoader(dataset, 376, num_workers=2), 6)  # a document each
    assert Counter(chr(batch[0][0]) for batch in batches) == {"a": 2, "b": 2, "c": 2}


def test_a_source_without_text_ends_and_an_iterator_is_refused():
    assert first_rows(PackedDataset(["", None], ENCODER, 64, repeat=True)) == []
    with pytest.raises(fim.FimError, match="no second epoch"):
        iter(PackedDataset(iter(TEXTS), ENCODER, 64, repeat=True))


@pytest.mark.slow
@pytest.mark.parametrize("packing", ["stream", "best-fit"])
def test_a_streams_workers_resume_each_in_its_own_epoch(packing):
    stream = datasets.Dataset.from_dict({"text": [*TEXTS[:3], "a", "b", "c"]}).to_iterable_dataset(num_shards=2)

    def loader():
        dataset = PackedDataset(stream, ENCODER, 64, packing=packing, repeat=True)
        return StatefulDataLoader(dataset, None, num_workers=2)

    first, rows, states = loader(), [], []
    for row in itertools.islice(first, 40):
        rows.append(row["input_ids"].tolist())
        states.append(first.state_dict())
    for done in (5, 10, 21):
        second = loader()
        second.load_state_dict(states[done - 1])
        assert first_rows(second, 40 - done) == rows[done:]
    assert stream.epoch == 0


class Once:
    """It does not start over when it is iterated again."""

    def __init__(self):
        self.taken = 0

    def __iter__(self):
        while self.taken < len(TEXTS):
            self.taken += 1
            yield TEXTS[self.taken - 1]


class Rewindable(Once):
    def state_dict(self):
        return {"taken": self.taken}

    def load_state_dict(self, state):
        self.taken = state["taken"]


def test_a_source_is_rewound_by_its_own_state_and_one_that_runs_dry_is_an_error():
    assert len(first_rows(PackedDataset(Rewindable(), ENCODER, 64, repeat=True), 50)) == 50
    with pytest.raises(fim.FimError, match="a Once, gave no text after"):
        first_rows(PackedDataset(Once(), ENCODER, 64, repeat=True))
