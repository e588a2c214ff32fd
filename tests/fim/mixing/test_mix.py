"""`fim mix`. The oracle is the rows themselves, as pyarrow and json read them."""

import hashlib
import json
import os
import random
import shutil
import subprocess
from collections import Counter

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers
from support import BIN, fim_cli, manifest, rows_of, shard_bytes, wait_for, write_corpus, written_bytes

import fim
from fim._mixing.shuffle import Shuffle
from fim._writers.records import MixedSource

LENGTH = 64
PACKED = {"preset": "starcoder", "tokenizer": "bytes", "context_length": LENGTH, "workers": 1}
ROW = LENGTH * 4  # bytes, for --shard-size


def pack(folder, documents, size=600, **options):
    """Packs random digits, so that no two rows are alike."""
    draw = random.Random(folder.name)
    texts = [str(draw.getrandbits(size * 10 // 3)) for _ in range(documents)]
    corpus = write_corpus(folder.with_suffix(".jsonl"), texts)
    fim.transform_corpus(corpus, folder, **PACKED | {"shard_size": 20_000, "decontaminate": "none"} | options)
    return folder


def ids_of(folder, split="data"):
    return [tuple(row["input_ids"]) for row in rows_of(folder, split)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("packed")
    return pack(root / "python", 200, holdout=0.2), pack(root / "go", 60, to="jsonl"), pack(root / "docs", 5, rate=0)


@pytest.fixture(scope="module")
def mixed(folders, tmp_path_factory):
    output = tmp_path_factory.mktemp("mixed") / "mixed"
    return output, fim.mix(weighted(folders), output, tokens="128K", shard_size=200 * ROW, workers=1)


def weighted(folders):
    return dict(zip(folders, (6, 3, 1), strict=True))


def as_arguments(folders):
    return [f"{folder}={weight}" for folder, weight in weighted(folders).items()]


def test_shares_hold_in_all_and_in_every_shard(folders, mixed):
    output, summary = mixed
    origin = {row: folder for folder in folders for row in ids_of(folder)}
    shards = [pq.read_table(path)["input_ids"].to_pylist() for path in sorted((output / "data").iterdir())]
    assert [len(shard) for shard in shards] == [200] * 10
    assert summary["stats"]["tokens"] == 128_000
    pad = summary["special_ids"]["pad"]
    for rows, tolerance in [(ids_of(output), 0.003), *((shard, 0.012) for shard in shards)]:
        tokens = Counter(origin[tuple(row)] for row in rows for token in row if token != pad)
        assert [tokens[folder] / tokens.total() for folder in folders] == pytest.approx([0.6, 0.3, 0.1], abs=tolerance)
    assert summary["stats"]["examples"] == sum(row.count(summary["special_ids"]["prefix"]) for row in ids_of(output))


def test_a_source_is_repeated_only_as_needed_and_evenly(folders, mixed):
    output, summary = mixed
    counts = Counter(ids_of(output))
    assert [{counts[row] for row in ids_of(folder)} for folder in folders] == [{0, 1}, {0, 1}, {4, 5}]
    for folder, source in zip(folders, summary["sources"], strict=True):
        assert source["epochs"] == sum(counts[row] for row in ids_of(folder)) / len(ids_of(folder))
    assert ids_of(folders[0], "validation")
    assert counts.keys().isdisjoint(ids_of(folders[0], "validation"))
    early = Counter(ids_of(output)[:400])  # in which docs gives less than an epoch
    assert max(early[row] for row in ids_of(folders[2])) == 1


def test_the_default_budget_is_the_most_that_repeats_no_row(folders, out):
    summary = fim.mix(weighted(folders), out, workers=1)
    assert max(Counter(ids_of(out)).values()) == 1
    assert summary["sources"][2]["epochs"] == 1


def test_without_weights_every_row_comes_once_from_anywhere_to_anywhere(folders, out):
    fim.mix(folders, out, shard_size=100 * ROW, workers=1)
    before = [row for folder in folders for row in ids_of(folder)]
    assert sorted(ids_of(out)) == sorted(before)
    place = {row: number for number, row in enumerate(before)}
    order = [place[row] for row in ids_of(out)]
    assert abs(np.corrcoef(order, range(len(order)))[0, 1]) < 0.06
    assert abs(np.corrcoef(order[1:], order[:-1])[0, 1]) < 0.06


def source_of(rows, available):
    return MixedSource("", "", 0, 0, rows, 0, available, 0, 0)


def test_every_order_is_about_as_likely():
    orders = Counter(tuple(Shuffle([source_of(3, 3)], 3, seed).rows_at(0, np.arange(1))) for seed in range(150))
    assert all(30 < orders[row,] < 70 for row in range(3))
    rows = Shuffle([source_of(10**12, 10**12)], 10**6, 0).rows_at(5, np.arange(20_000))  # with no list of them all
    assert len(set(rows)) == 20_000
    assert np.histogram(rows, 10, (0, 10**12))[0] == pytest.approx([2000] * 10, rel=0.1)


@pytest.mark.parametrize("seed", range(10))
def test_any_sizes_give_even_epochs_and_no_empty_shard(seed):
    draw = random.Random(seed)
    sources = [source_of(draw.randint(1, 30), draw.randint(1, 30)) for _ in range(draw.randint(1, 3))]
    total = sum(source.rows for source in sources)
    shuffle = Shuffle(sources, draw.randint(1, min(total, 8)), seed)
    shards = [shuffle.rows_at(shard, np.arange(shuffle.rows_in(shard))) for shard in range(shuffle.shards)]
    assert {len(shard) for shard in shards} <= {total // len(shards), total // len(shards) + 1}
    counts = np.bincount(np.concatenate(shards), minlength=sum(source.available_rows for source in sources))
    first = 0
    for source in sources:
        own = np.arange(first, first + source.available_rows)
        assert counts[own].sum() == source.rows
        assert np.ptp(counts[own]) <= 1
        assert (shuffle.are_used(own) == (counts[own] > 0)).all()
        first += source.available_rows


def test_a_seeds_order_never_changes():
    shuffle = Shuffle([source_of(70, 1000), source_of(30, 7)], 2, 0)
    order = [shuffle.rows_at(shard, np.arange(50)).tolist() for shard in range(2)]
    assert hashlib.sha256(str(order).encode()).hexdigest()[:16] == "b6c874473779e880"


def test_padding_is_no_part_of_a_share(tmp_path, out):
    full = pack(tmp_path / "full", 30, size=100, holdout=0.2, shard_size=200)  # many shards, each with a padded row
    padded = pack(tmp_path / "padded", 300, size=39, packing="best-fit", rate=0)
    pad = fim.mix({full: 1, padded: 1}, out, tokens="60K", workers=1)["special_ids"]["pad"]
    is_padded = set(ids_of(padded))
    tokens = Counter(row in is_padded for row in ids_of(out) for token in row if token != pad)
    assert tokens[True] / tokens.total() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("to", ["parquet", "jsonl"])
def test_rows_keep_their_masks(tmp_path, out, to):
    sources = [pack(tmp_path / "a", 9, loss_mask=True), pack(tmp_path / "b", 9, loss_mask=True, to="jsonl")]
    fim.mix(sources, out, to=to, workers=1)
    before = [row for folder in sources for row in rows_of(folder)]
    assert sorted(rows_of(out), key=str) == sorted(before, key=str)
    assert fim.verify(out, workers=1)["inputs_compared"]
    assert fim_cli("mix", *sources, "-o", tmp_path / "m", "--to", "megatron").refused("no place for the loss masks")


def test_megatrons_files_are_read_and_written(tmp_path, out):
    fim.mix(pack(tmp_path / "a", 40, to="megatron"), out, shard_size=300 * ROW, workers=1)

    def rows(folder):
        files = sorted(folder.glob("data/*.bin"))
        return np.concatenate([np.fromfile(file, "<u2") for file in files]).reshape(-1, LENGTH).tolist()

    assert rows(out) != rows(tmp_path / "a")
    assert sorted(rows(out)) == sorted(rows(tmp_path / "a"))
    weights = [int(line.split()[0]) for line in (out / "blend.txt").read_text().splitlines()]
    assert (len(weights), sum(weights)) == (2, len(rows(out)))
    assert fim.verify(out, workers=1)["inputs_compared"]


@pytest.mark.slow
def test_datasets_loads_it(mixed):
    assert datasets.load_dataset(str(mixed[0]), split="train")["input_ids"][:] == list(map(list, ids_of(mixed[0])))


@pytest.mark.slow
def test_the_bytes_are_the_same_for_any_workers_and_on_dask(folders, mixed, tmp_path):
    from distributed import LocalCluster

    options = {"tokens": 128_000, "shard_size": 200 * ROW}
    fim.mix(as_arguments(folders), tmp_path / "three", workers=3, **options)
    places = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=2, scheduler_port=0, **places) as cluster:
        fim.mix(weighted(folders), tmp_path / "dask", scheduler=cluster.scheduler_address, **options)
    assert written_bytes(tmp_path / "three") == written_bytes(tmp_path / "dask") == written_bytes(mixed[0])
    fim.mix(weighted(folders), tmp_path / "other", seed=1, workers=1, **options)
    assert ids_of(tmp_path / "other") != ids_of(mixed[0])


@pytest.mark.slow
def test_a_killed_run_resumes(folders, tmp_path, out):
    options = ["--tokens", "1M", "--shard-size", 200 * ROW, "--workers", 1]
    command = ["mix", *as_arguments(folders), "-o", out, *options]
    with subprocess.Popen([BIN / "fim", *map(str, command)]) as process:
        wait_for(lambda: len(list(out.glob("data/*"))) > 2)
        process.kill()
    assert fim_cli("verify", out).refused("unfinished")
    staged = min(out.glob(".fim/staged/*.rows"))
    os.truncate(staged, staged.stat().st_size // 2)
    assert fim_cli(*command, "--seed", 1).refused("holds a mix with another --seed")
    summary = fim_cli(*command, "--json").json
    assert 0 < summary["units_run"] < summary["shards"]
    assert fim_cli("mix", *as_arguments(folders), "-o", tmp_path / "whole", *options).code == 0
    assert written_bytes(out) == written_bytes(tmp_path / "whole")
    assert not (out / ".fim/staged").exists()


def test_a_lost_shard_is_written_again(folders, mixed, out):
    shutil.copytree(mixed[0], out)
    options = {"tokens": "128K", "shard_size": 200 * ROW, "workers": 1}
    assert fim.mix(weighted(folders), out, **options)["units_run"] == 0
    (out / "tokenizer.json").unlink()
    fim.mix(weighted(folders), out, **options)
    assert written_bytes(out) == written_bytes(mixed[0])
    (out / "data/part-00003.parquet").unlink()
    assert fim_cli("verify", out).refused("part-00003.parquet")
    assert fim.mix(weighted(folders), out, **options)["units_run"] == 1
    assert shard_bytes(out) == shard_bytes(mixed[0])


def test_verify_finds_rows_out_of_order(mixed, out):
    shutil.copytree(mixed[0], out)
    assert fim.verify(out, workers=1)["inputs_compared"]
    shard = out / "data/part-00000.parquet"
    pq.write_table(pq.read_table(shard).take(pa.array([0, 2, 1, *range(3, 200)])), shard)
    assert fim_cli("verify", out, "--workers", 1).refused("does not have the checksum")
    edited = manifest(out)
    edited["shards"][0]["sha256"] = hashlib.sha256(shard.read_bytes()).hexdigest()
    (out / "manifest.json").write_text(json.dumps(edited))
    assert fim_cli("verify", out, "--workers", 1).refused("part-00000.parquet, row 2: it differs")


def test_inspect_and_verify_need_no_source(tmp_path, out):
    source = pack(tmp_path / "length=64", 3)
    assert "1.000 epochs" in fim_cli("mix", source, "-o", out, "--workers", 1).out
    shutil.rmtree(source)
    assert "length=64 is no longer there" in fim.verify(out, workers=1)["reason"]
    (first,) = fim.inspect_output(out, examples=1)["examples"]
    text = "".join(part["text"] for part in first["parts"] if part["kind"] == "text")
    assert text.encode() == bytes(token for token in ids_of(out)[0] if token < 256)
    assert f"row 1: from {source}" in fim_cli("inspect", out).out


def test_a_tokenizer_that_was_saved_again_is_the_same(tmp_path, out):
    first = pack(tmp_path / "a", 9)
    tokenizers.Tokenizer.from_file(str(first / "tokenizer.json")).save(str(tmp_path / "again.json"))
    other = pack(tmp_path / "b", 9, tokenizer=tmp_path / "again.json")
    assert manifest(first)["tokenizer_files"] != manifest(other)["tokenizer_files"]
    assert fim.mix([first, other], out, workers=1)["stats"]["rows"] == len(ids_of(first) + ids_of(other))


def test_what_one_folder_holds_out_comes_in_through_no_other(folders, tmp_path, out):
    fim.transform_corpus(folders[0].with_suffix(".jsonl"), tmp_path / "plain", rate=0, **PACKED)
    assert fim_cli("mix", folders[0], tmp_path / "plain", "-o", out).refused("python.jsonl", "one --holdout")


def test_a_damaged_source_is_refused(tmp_path, out):
    source = pack(tmp_path / "a", 3, to="megatron")
    shard = source / "data/part-00000.bin"
    shard.write_bytes(b"7" + shard.read_bytes()[1:-1] + b"\1")
    assert fim_cli("mix", source, "-o", out).refused(shard, "checksum")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"context_length": 32}, "row length of 64 tokens"),
        ({"preset": "qwen"}, "different tokenizers"),
        (
            {"preset": fim.Preset(**fim.PRESETS["starcoder"].to_dict() | {"name": "own", "bos": "<|endoftext|>"})},
            "the bos token is absent",
        ),
        ({"preset": fim.Preset(**fim.PRESETS["starcoder"].to_dict() | {"name": "own", "spm": "spm-v1"})}, "layouts"),
        ({"loss_mask": True}, "has a loss mask"),
        ({"context_length": None}, "holds no packed rows"),
    ],
)
def test_folders_that_differ_are_refused(folders, tmp_path, out, options, words):
    other = pack(tmp_path / "other", 2, **options)
    assert fim_cli("mix", folders[0], other, "-o", out).refused(other, words)
    assert not out.exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("{0}=1 {1}", "go has no weight"),
        ("{0}=0 {1}=1", "python is 0.0; give a number above 0"),
        ("{0}=60% {1}=nan", "python is '60%'"),
        ("{0} {0}/../python", "hold the same rows"),
        ("{0}/nowhere=1", "nowhere is no folder"),
        ("{0} --tokens 10GB", "--tokens is '10GB'"),
        ("{0} --tokens 1.5", "--tokens is '1.5'"),
        ("{0} --tokens 900T", "the limit is 1,000,000"),
        ("{0}=2 {1}=1 --tokens 128", "Give --tokens 6464 or more"),
        ("{mixed}", "is a mix"),
    ],
)
def test_mistakes_are_refused(folders, mixed, out, arguments, words):
    assert fim_cli("mix", *arguments.format(*folders, mixed=mixed[0]).split(), "-o", out).refused(words)
    assert not out.exists()


def test_no_other_folder_is_overwritten(folders, mixed):
    python, go, _docs = folders
    before = [written_bytes(folder) for folder in (python, go, mixed[0])]
    assert fim_cli("mix", python, "-o", python / "data").refused("lies in, the source")
    assert fim_cli("mix", python, "-o", go).refused("holds a run of `fim transform`")
    assert fim_cli("mix", python, "-o", mixed[0]).refused("holds a mix of other folders")
    assert fim_cli("transform", go.with_suffix(".jsonl"), "-o", mixed[0]).refused("holds a run of `fim mix`")
    assert [written_bytes(folder) for folder in (python, go, mixed[0])] == before
