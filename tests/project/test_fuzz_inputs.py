"""Any corpus, config or preset file gives a result or a FimError. scripts/fuzz runs these for longer."""

import bz2
import gzip
import json
import lzma
import shutil

import pytest
import zstandard
from fuzzing import damaged, damaged_json, fuzzed, json_values, reshaped, result_or_refusal
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, column, write_corpus

import fim
from fim._base import jsonl
from fim._base.options import options_of
from fim._pipeline.api import read_config
from fim._pipeline.config import TransformConfig
from fim._pipeline.record import read_record
from fim._writers.folder import Folder

RECORDS = [{"text": "a = 'é'\n", "path": "a.py", "n": 1}, {"text": '漢\\"', "path": "b.py", "n": [{"m": None}]}]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)
FORMS = [text.encode(codec) for text in (LINES, json.dumps(RECORDS, indent=1)) for codec in ("utf-8", "utf-16")]
COMPRESS = [gzip.compress, bz2.compress, lzma.compress, zstandard.ZstdCompressor(write_checksum=True).compress]
CONFIG = (ROOT / "configs/context-0.9.toml").read_bytes()
PRESET = {name: value for name, value in fim.PRESETS["qwen"].to_dict().items() if value is not None}


def toml_value(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(toml_value, value)) + "]"
    if value is None:
        return "1979-05-27"
    return repr(value) if isinstance(value, float) else json.dumps(value)


def toml(table):
    return "".join(f"{key} = {toml_value(value)}\n" for key, value in table.items()).encode()


def records_in(path):
    return [record for _, record in jsonl.read_records(path)]


@fuzzed(60)
@given(st.sampled_from(FORMS).flatmap(damaged), st.sampled_from(COMPRESS), st.integers(0, 200))
def test_compression_changes_no_outcome(tmp_path, data, compress, at):
    (tmp_path / "plain").write_bytes(data)
    (tmp_path / "packed").write_bytes(compress(data[:at]) + compress(data[at:]))
    plain, packed = (result_or_refusal(records_in, tmp_path / name) for name in ("plain", "packed"))
    assert repr(plain) == repr(packed)


@fuzzed(60)
@given(st.sampled_from([compress(LINES.encode()) * 2 for compress in COMPRESS]).flatmap(damaged))
def test_a_damaged_stream_gives_no_other_records(tmp_path, data):
    (tmp_path / "c.jsonl.gz").write_bytes(data)
    found = result_or_refusal(records_in, tmp_path / "c.jsonl.gz")
    assert found in (None, RECORDS, RECORDS * 2) or not any("text" in record for record in found)


@fuzzed(40)
@given(damaged(LINES.encode() * 2), st.integers(1, 200))
def test_dividing_a_file_changes_no_line(tmp_path, data, at):
    path = str(tmp_path / "c.jsonl")
    (tmp_path / "c.jsonl").write_bytes(data)
    if jsonl.can_split(path):
        at = min(at, len(data))
        pieces = [*jsonl.scan_range(path, 0, at), *jsonl.scan_range(path, at, len(data))]
        assert [repr(found) for _, found in pieces] == [repr(found) for _, found in jsonl.scan(path)]


@pytest.mark.slow
@fuzzed(25, cost=10)
@given(damaged_json(RECORDS[0]), st.sampled_from(["c.jsonl", "c", "c.json"]), st.sampled_from(["fail", "skip"]))
def test_a_folder_with_an_odd_record(tmp_path, out, data, name, on_error):
    for folder in (out, tmp_path / "in"):
        shutil.rmtree(folder, ignore_errors=True)
    (tmp_path / "in").mkdir()
    (tmp_path / "in" / name).write_bytes(data + b"\n" + json.dumps(RECORDS[0]).encode())
    options = {"keep_columns": "n,path", "on_error": on_error, "workers": 1}
    summary = result_or_refusal(fim.transform_corpus, tmp_path / "in", out, **options)
    assert summary is None or len(column(out, "text")) == summary["stats"]["documents"]


@fuzzed(80)
@given(
    damaged(CONFIG)
    | st.dictionaries(st.sampled_from(list(options_of(TransformConfig))), json_values, max_size=2).map(toml)
)
def test_a_config(tmp_path, data):
    (tmp_path / "c.toml").write_bytes(b"" if b"output" in data else b'output = "out"\n')
    with (tmp_path / "c.toml").open("ab") as file:
        file.write(data)
    read = result_or_refusal(read_config, TransformConfig, {"inputs": "c.jsonl", "config": tmp_path / "c.toml"})
    assert read is None or json.dumps(read[0].to_json(), allow_nan=False)


@fuzzed(60)
@given(damaged(toml(PRESET)) | reshaped(PRESET).map(toml))
def test_a_preset_file(tmp_path, data):
    (tmp_path / "p.toml").write_bytes(data)
    laid_out = result_or_refusal(lambda: fim.Transform(tmp_path / "p.toml", rate=1)("Ж"))
    assert laid_out is None or "Ж" in laid_out


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A finished run's folder, with its record as it was written."""
    root = tmp_path_factory.mktemp("finished")
    fim.transform_corpus(write_corpus(root / "c.jsonl", "abc"), root / "out", shard_size=20, workers=1)
    folder = Folder(root / "out")
    return folder, json.loads(folder.record_path.read_bytes())


@fuzzed(40, cost=2)
@given(st.data())
def test_a_runs_record(finished, data):
    folder, sound = finished
    folder.record_path.write_bytes(data.draw(reshaped(sound).map(json.dumps)).encode())
    record = result_or_refusal(read_record, folder)
    assert record is None or all(piece.source in record.sources for unit in record.units for piece in unit)
