"""Any stored record, and any file of problems, samples or results, gives a result or a FimError."""

import json
import shutil
from pathlib import Path

import pytest
from fuzzing import damaged_json, fuzzed, reshaped, result_or_refusal
from hypothesis import given
from hypothesis import strategies as st
from mock_server import serving
from support import read_lines, write_corpus, write_lines

import fim
import infilling_eval

VERSION_1 = Path(__file__).with_name("version_1")
TEXTS = [record["text"] for record in read_lines(VERSION_1 / "corpus.jsonl")]
RUN = {"level": "context", "tokenizer": "bytes", "context_length": 64, "shard_size": 30, "workers": 1}
PROBLEM = {"task_id": "p", "prompt": "def f():\n", "suffix": "", "canonical_solution": "    return 1\n"}
PROBLEM |= {"entry_point": "f", "test": "def check(f): assert f() == 1"}
SAMPLE = {"task_id": "p", "completion": "    return 1\n", "finish_reason": "stop", "sample": 0}
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """A folder with one of each kind of file. A test damages one in `work`, which is a copy of it."""
    work = tmp_path_factory.mktemp("stored") / "work"
    fim.transform_corpus(write_corpus(work / "c.jsonl", ["a = 1\n" * 9] * 2), work / "out", **RUN)
    write_lines(work / "problems.jsonl", [PROBLEM])
    write_lines(work / "s.jsonl", [SAMPLE])
    infilling_eval.evaluate(work / "s.jsonl", problems=work / "problems.jsonl", k=1, output=work / "r.jsonl")
    with serving() as server:
        (work / "url").write_text(server.url)
        generate(work)
        yield shutil.copytree(work, work.with_name("sound"))


def verify(work):
    return fim.verify(work / "out", workers=1)


def inspect(work):
    return fim.inspect_output(work / "out")


def run_again(work):
    return fim.transform_corpus(work / "c.jsonl", work / "out", **RUN)


def resume(work):
    (work / "out/manifest.json").unlink()
    return run_again(work)


def score(work):
    return infilling_eval.evaluate(work / "s.jsonl", problems=work / "problems.jsonl", k=1, workers=1)


def report(work):
    return infilling_eval.report([work / "r.jsonl"], problems=work / "problems.jsonl", output=work / "r.html")


def generate(work):
    options = {"backend": "openai", "base_url": (work / "url").read_text(), "preset": "qwen", "limit": 1}
    return infilling_eval.generate("m", "single_line", output=work / "g.jsonl", **options)


READERS = [
    ("out/.fim/run.json", verify),
    ("out/.fim/run.json", resume),
    ("out/.fim/receipts/0.json", resume),
    ("out/manifest.json", verify),
    ("out/manifest.json", inspect),
    ("out/manifest.json", run_again),
    ("problems.jsonl", score),
    ("problems.jsonl", report),
    ("s.jsonl", score),
    ("r.jsonl", report),
    ("r.summary.json", report),
    ("g.jsonl", generate),
    ("g.settings.json", generate),
]


def read_with(sound, name, data, reader):
    work = sound.with_name("work")
    shutil.rmtree(work)
    shutil.copytree(sound, work)
    (work / name).write_bytes(data + b"\n")
    return result_or_refusal(reader, work)


@pytest.mark.parametrize(("name", "reader"), READERS)
def test_the_sound_file_is_read(sound, name, reader):
    assert read_with(sound, name, (sound / name).read_bytes().strip(), reader) is not None


@pytest.mark.parametrize(("name", "reader"), READERS)
@fuzzed(15, cost=50)
@given(st.data())
def test_a_damaged_file(sound, name, reader, data):
    read_with(sound, name, data.draw(damaged_json(json.loads((sound / name).read_bytes()))), reader)


def rest_after(kind, state):
    from fim.torch import PackedDataset

    loader = {"packer": fim.Packer, "dataset": PackedDataset}[kind](TEXTS, fim.Encoder(fim.Transform(), "bytes"), 48)
    loader.load_state_dict(state)
    return list(loader)


@pytest.mark.parametrize("kind", ["packer", "dataset"])
@fuzzed(40, cost=5)
@given(st.data())
def test_a_loaders_state(kind, data):
    state = json.loads((VERSION_1 / "loader.json").read_text())[kind]["state"]
    rows = result_or_refusal(rest_after, kind, data.draw(reshaped(state)))
    assert all(len(row if kind == "packer" else row["input_ids"]) == 48 for row in rows or [])
