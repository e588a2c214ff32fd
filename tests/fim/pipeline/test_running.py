"""The same bytes however a run is spread, stopped and resumed."""

import os
import resource
import signal
import subprocess

import psutil
import pytest
from support import BIN, code_documents, fim_cli, manifest, run, shard_bytes, wait_for, write_corpus
from vocabularies import SMALL

from fim._tokenizers import tokenizer

OPTIONS = ("--level", "context", "--tokenizer", "bytes", "--context-length", "64", "--shard-size", "100K")


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A corpus of some forty units, and what one worker makes of it."""
    folder = tmp_path_factory.mktemp("large")
    corpus = write_corpus(folder / "c.jsonl", [f"# {i}\n{text}" for i in range(30) for text in code_documents()])
    assert fim_cli("transform", corpus, "-o", folder / "out", *OPTIONS, "--workers", 1).code == 0
    return corpus, folder / "out"


def assert_same(out, expected):
    assert shard_bytes(out) == shard_bytes(expected)
    assert manifest(out) == manifest(expected)


def start(corpus, out, *options):
    command = [BIN / "fim", "transform", corpus, "-o", out, *OPTIONS, *options]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    wait_for(lambda: len(list(out.glob("data/*"))) >= 2)
    return process


@pytest.mark.slow
def test_any_worker_count(large, out):
    fim_cli("transform", large[0], "-o", out, *OPTIONS, "--workers", 3)
    assert_same(out, large[1])


@pytest.mark.slow
@pytest.mark.parametrize("parts", [(2, 0, 1), (1, 2, 3)])
def test_parts_counted_from_zero_or_one(large, out, parts):
    import datasets

    for part in parts:
        assert fim_cli("verify", out).code != 0
        fim_cli("transform", large[0], "-o", out, *OPTIONS, "--part", f"{part}/3", "--workers", 1)
        if part == parts[0]:
            with pytest.raises(FileNotFoundError):
                datasets.load_dataset(str(out))
    assert_same(out, large[1])


@pytest.mark.slow
def test_parts_at_the_same_time(large, out):
    command = [BIN / "fim", "transform", large[0], "-o", out, *OPTIONS, "--workers", "1", "--part"]
    assert [process.wait() for process in [subprocess.Popen([*command, f"{i}/3"]) for i in range(3)]] == [0, 0, 0]
    assert_same(out, large[1])


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
def test_a_stopped_run_leaves_no_worker_and_resumes(large, out, how):
    process = start(large[0], out, "--workers", "2")
    children = process.children(recursive=True)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    wait_for(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
    assert not (out / "manifest.json").exists()
    result = fim_cli("transform", large[0], "-o", out, *OPTIONS, "--workers", 1, "--json").json
    assert 0 < result["units_run"] < len(manifest(out)["shards"])
    assert_same(out, large[1])


@pytest.mark.slow
def test_a_dead_worker_is_replaced(large, out):
    process = start(large[0], out, "--workers", "2")
    next(child for child in process.children() if "spawn_main" in " ".join(child.cmdline())).kill()
    assert process.wait() == 0
    assert_same(out, large[1])


@pytest.mark.slow
def test_a_dask_cluster_that_loses_a_worker(large, out):
    from distributed import LocalCluster

    places = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, scheduler_port=0, **places) as cluster:
        process = start(large[0], out, "--scheduler", cluster.scheduler_address)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert not (out / "manifest.json").exists()
        assert process.wait() == 0, process.stderr.read()
    assert_same(out, large[1])


@pytest.mark.slow
def test_a_full_disk_leaves_nothing_that_looks_complete(large, out):
    command = BIN / "fim", "transform", large[0], "-o", out, *OPTIONS, "--workers", 1
    assert run(*command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40000, 40000))).refused(
        "Free some space"
    )
    assert not (out / "manifest.json").exists()
    assert not list(out.glob("data/*"))
    assert run(*command).code == 0
    assert_same(out, large[1])


def test_a_rerun_does_only_what_is_missing(corpus, out):
    command = "transform", corpus, "-o", out, "--shard-size", "20K", "--workers", 1, "--json"
    assert fim_cli(*command).json["units_run"] > 3
    before = shard_bytes(out)
    assert fim_cli(*command).json["units_run"] == 0
    (out / "data/part-00001.parquet").unlink()
    (out / "README.md").write_text("my own card")
    assert fim_cli(*command).json["units_run"] == 1
    assert (shard_bytes(out), (out / "README.md").read_text()) == (before, "my own card")


def test_other_settings_or_inputs_are_refused_by_name(tmp_path, corpus, out):
    fim_cli("transform", corpus, "-o", out)
    before = shard_bytes(out)
    assert fim_cli("transform", corpus, "-o", out, "--rate", 0.9).refused("--rate 0.5", "0.9")
    assert fim_cli("transform", corpus, "-o", out, "--preset", "olmo").refused("--preset 'openai'")
    assert fim_cli("transform", corpus, write_corpus(tmp_path / "b.jsonl", "x"), "-o", out).refused("b.jsonl is new")
    corpus.write_bytes(corpus.read_bytes().replace(b"import", b"IMPORT"))
    assert fim_cli("transform", corpus, "-o", out).refused("corpus.jsonl was modified")
    assert shard_bytes(out) == before


@pytest.mark.parametrize("name", ["README.md", "manifest.json", "tokenizer.json", "data/part-00000.parquet"])
def test_files_that_are_not_ours_are_never_overwritten(corpus, out, name):
    (out / name).parent.mkdir(parents=True)
    (out / name).write_text("mine")
    assert fim_cli("transform", corpus, "-o", out, "--tokenizer", "bytes").refused("Nothing was overwritten")
    assert [path.read_text() for path in out.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.parametrize(("honest_calls", "said"), [(0, "start-up check"), (150, "sample of the text")])
@pytest.mark.parametrize("encoding", SMALL, indirect=True)
def test_a_fast_engine_that_differs_leaves_no_trace_in_the_output(
    encoding, corpus, tmp_path, monkeypatch, honest_calls, said
):
    options = "--level context --context-length 128 --shard-size 10K --workers 1".split()
    command = "transform", corpus, "--tokenizer", encoding.name, *options
    assert fim_cli(*command, "-o", tmp_path / "right").err == ""
    honest, calls = tokenizer.Engine._encode_fast, []

    def drifting(self, text):
        calls.append(text)
        return honest(self, text.swapcase() if len(calls) > honest_calls else text)

    monkeypatch.setattr(tokenizer.Engine, "_encode_fast", drifting)
    monkeypatch.setattr(tokenizer, "WARM_UP", 0)
    monkeypatch.setattr(tokenizer, "CHECK_EVERY", 50000)
    ran = fim_cli(*command, "-o", tmp_path / "out")
    assert "tiktoken encodes" in ran.err
    assert said in ran.err
    assert_same(tmp_path / "out", tmp_path / "right")
