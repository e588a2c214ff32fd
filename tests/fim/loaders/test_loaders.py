import gc
import json
import sys
from collections import Counter

import datasets
import pytest
from datasets.distributed import split_dataset_by_node
from support import code_documents, pieces_of, run, write_corpus
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import fim
from fim.torch import Collator, PackedDataset

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*set_vital")

TEXTS = [f"{index:03} {text}" for index, text in enumerate(code_documents(120, 900))]
ENCODER = fim.Encoder(fim.Transform(), "bytes")
IDS = ENCODER.special_ids


def sources(kind):
    table = datasets.Dataset.from_dict({"content": TEXTS})
    stream = table.to_iterable_dataset(num_shards=4)
    return {"list": TEXTS, "table": table, "stream": stream, "shuffled": stream.shuffle(seed=0, buffer_size=9)}[kind]


def rows_of(loader):
    return [tuple(row["input_ids"].tolist()) for row in loader]


def text_bytes(rows):
    return Counter(number for row in rows for piece in pieces_of(row, IDS) for number in piece.ids)


@pytest.mark.slow
def test_map_gives_the_same_rows_and_fingerprint_however_it_runs(tmp_path):
    transform, table = fim.Transform(seed=1), datasets.Dataset.from_dict({"text": TEXTS})
    expected = list(map(transform, TEXTS))

    def batched(batch):
        return {"text": list(map(transform, batch["text"]))}

    assert list(table.map(lambda row: {"text": transform(row["text"])}, num_proc=2)["text"]) == expected
    assert list(table.map(batched, batched=True)["text"]) == expected
    assert [row["text"] for row in table.to_iterable_dataset().map(batched, batched=True)] == expected
    code = (
        "import sys, fim; from datasets.fingerprint import Hasher; e = fim.Encoder(fim.Transform(seed=int(sys.argv[1])), 'bytes');"
        "f = lambda row: e.document(e.transform(row)); a = Hasher.hash(f); f('x' * 99999); print(a, Hasher.hash(f))"
    )
    first, again, other = (run(sys.executable, "-c", code, seed).out.split() for seed in (1, 1, 2))
    assert first == again == [first[0]] * 2
    assert other[0] != first[0]


@pytest.mark.slow
def test_a_sequence_gives_the_same_rows_for_any_workers_and_start_method():
    dataset = PackedDataset(TEXTS, ENCODER, 32)
    alone = rows_of(dataset)
    assert text_bytes(alone) == Counter("".join(TEXTS).encode())
    for workers, method in [(1, "fork"), (3, "fork"), (2, "spawn")]:
        assert sorted(
            rows_of(DataLoader(dataset, None, num_workers=workers, multiprocessing_context=method))
        ) == sorted(alone)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "stream", "shuffled"])
@pytest.mark.parametrize("workers", [0, 2])
def test_ranks_get_equal_batch_counts_and_every_row_once(kind, workers):
    ranks = [PackedDataset(sources(kind), ENCODER, 64, rank=rank, world_size=3) for rank in range(3)]
    batches = [list(DataLoader(dataset, 5, num_workers=workers, collate_fn=Collator(ENCODER))) for dataset in ranks]
    assert len({tuple(len(batch["labels"]) for batch in own) for own in batches}) == 1
    rows = [row[row >= 0].tolist() for own in batches for batch in own for row in batch["labels"]]
    assert text_bytes(rows) == Counter("".join(TEXTS).encode())


@pytest.mark.slow
def test_real_ranks_end_together_with_spawned_workers(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(
        """
import json, sys, torch, fim, fim.torch
if __name__ == "__main__":
    encoder = fim.Encoder(fim.Transform(), "bytes")
    dataset = fim.torch.PackedDataset([f"document {i} " * 9 for i in range(31)], encoder, 64)
    torch.distributed.init_process_group("gloo", f"file://{sys.argv[2]}", rank=int(sys.argv[1]), world_size=2)
    total = 0
    for batch in torch.utils.data.DataLoader(dataset, 4, collate_fn=fim.torch.Collator(encoder), num_workers=1, multiprocessing_context="spawn"):
        count = ((batch["labels"] >= 0) & (batch["labels"] < 256)).sum()
        torch.distributed.all_reduce(count)
        total += int(count)
    import accelerate
    accelerate.state.AcceleratorState._shared_state["used"] = True
    try:
        iter(dataset)
    except fim.FimError as error:
        print(json.dumps([total, "world_size=1" in str(error)]))
"""
    )
    from concurrent.futures import ThreadPoolExecutor
    from os import environ

    loopback = environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = ThreadPoolExecutor(2).map(
        lambda rank: run(sys.executable, script, rank, tmp_path / "store", env=loopback), (0, 1)
    )
    expected = sum(len(f"document {i} " * 9) for i in range(31))
    assert [json.loads(rank.out.splitlines()[-1]) for rank in ranks] == [[expected, True]] * 2


@pytest.mark.slow
@pytest.mark.parametrize("persistent", [False, True])
def test_equal_documents_and_new_epochs_get_fresh_cuts(persistent):
    encoder = fim.Encoder(fim.Transform(rate=1), "bytes")
    dataset = PackedDataset([TEXTS[0][:20] * 10] * 8, encoder, 204)
    loader = DataLoader(dataset, None, num_workers=2, persistent_workers=persistent)
    epochs = []
    for epoch in (0, 1, 0):
        dataset.set_epoch(epoch)
        epochs.append(rows_of(loader))
    assert len({*epochs[0], *epochs[1]}) == 16
    assert epochs[2] == epochs[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["list", "stream", "shuffled"])
@pytest.mark.parametrize("workers", [0, 2])
def test_a_stateful_loader_resumes_exactly(kind, workers):
    def loader(epoch):
        dataset = PackedDataset(sources(kind), ENCODER, 48, rank=1, world_size=2)
        dataset.set_epoch(epoch)
        return StatefulDataLoader(dataset, 7, num_workers=workers, collate_fn=Collator(ENCODER))

    def batches(source):
        return [batch["input_ids"].tolist() for batch in source]

    first, seen, states = loader(3), [], []
    for batch in first:
        seen.append(batch["input_ids"].tolist())
        states.append(first.state_dict())
    following = batches(loader(4))
    for done in (1, 30, len(seen) - 1, len(seen)):
        second = loader(3)
        second.load_state_dict(states[done - 1])
        assert batches(second) == seen[done:]
        second.dataset.set_epoch(4)
        assert batches(second) == following


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["table", "stream", "shuffled"])
def test_plain_states_are_json_and_resume_their_own_epoch(kind):
    dataset = PackedDataset(sources(kind), ENCODER, 48)
    dataset.set_epoch(2)
    expected, rows = rows_of(dataset), iter(dataset)
    packer = fim.Packer(sources(kind), ENCODER, 48)
    packed = [row.tolist() for row in packer]
    assert [row.tolist() for row in packer] == packed
    iter(packer)
    for _ in range(700):
        next(rows), next(packer)
    resumed, repacked = PackedDataset(sources(kind), ENCODER, 48), fim.Packer(sources(kind), ENCODER, 48)
    resumed.load_state_dict(json.loads(json.dumps(dataset.state_dict())))
    repacked.load_state_dict(json.loads(json.dumps(packer.state_dict())))
    assert rows_of(resumed) == expected[700:]
    assert [row.tolist() for row in repacked] == packed[700:]
    assert [row.tolist() for row in repacked] == packed


def test_a_streamed_file_resumes_too(tmp_path):
    path = str(write_corpus(tmp_path / "c.jsonl", TEXTS))

    def packer():
        return fim.Packer(datasets.load_dataset("json", data_files=path, split="train", streaming=True), ENCODER, 48)

    expected, first, second = [row.tolist() for row in packer()], packer(), packer()
    for _ in range(300):
        next(first)
    second.load_state_dict(first.state_dict())
    assert [row.tolist() for row in second] == expected[300:]


@pytest.mark.slow
def test_what_would_repeat_or_lose_rows_is_refused():
    divided = iter(DataLoader(PackedDataset(iter(TEXTS), ENCODER, 64), num_workers=2))
    with pytest.raises(fim.FimError, match="cannot be divided"):
        list(divided)
    # Left in the traceback's cycle, the iterator would stall a later test for five seconds a worker.
    gc.collect()
    del divided
    once = PackedDataset(iter(TEXTS), ENCODER, 64)
    assert rows_of(once)
    with pytest.raises(fim.FimError, match="no second epoch"):
        iter(once)
    split = split_dataset_by_node(sources("stream"), 0, 2)
    with pytest.raises(fim.FimError, match="already split"):
        iter(PackedDataset(split, ENCODER, 64, rank=0, world_size=2))
    with pytest.raises(fim.FimError, match="give both"):
        PackedDataset(TEXTS, ENCODER, world_size=2)
    dataset = PackedDataset(TEXTS, ENCODER, 64)
    with pytest.raises(fim.FimError, match=r"documents 120.*119"):
        PackedDataset(TEXTS[1:], ENCODER, 64).load_state_dict(dataset.state_dict())
    next(iter(DataLoader(dataset, num_workers=1)))
    with pytest.raises(fim.FimError, match="StatefulDataLoader"):
        dataset.state_dict()


def test_a_checkpoint_between_epochs_loses_no_epoch():
    dataset = PackedDataset(TEXTS[:9], ENCODER, 64)
    rows_of(dataset)
    before = dataset.state_dict()
    dataset.set_epoch(1)
    for state in (before, dataset.state_dict()):
        resumed = PackedDataset(TEXTS[:9], ENCODER, 64)
        resumed.load_state_dict(state)
        resumed.set_epoch(1)
        assert rows_of(resumed) == rows_of(dataset)
