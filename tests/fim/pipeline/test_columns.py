"""Kept columns keep their values whatever types the inputs have, and encoded tables are read in bounded memory."""

import json
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import column, fim_cli, shard_bytes, write_lines

from fim._readers.formats import INPUT_FORMATS
from fim._readers.sources import SourceRange, describe_source


def keep(out, given, *options):
    return fim_cli("transform", given, "-o", out, "--keep-columns", "n", "--rate", 0, "--workers", 1, *options)


def tables(root, arrays):
    root.mkdir()
    for index, array in enumerate(arrays):
        pq.write_table(pa.table({"text": ["x"] * len(array), "n": array}), root / f"{index:03}.parquet")
    return root


def shared_type(out):
    first, *others = (pq.read_schema(path).field("n").type for path in (out / "data").iterdir())
    assert others == [first] * len(others)
    return first


def categories(prefix):
    return pa.array([f"{prefix}{number}" for number in range(100)], pa.dictionary(pa.int8(), pa.string()))


@pytest.mark.parametrize("size", [1, "1M"])
@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ([categories("a"), categories("b")], pa.string()),
        ([categories("a"), pa.array(["b"], pa.large_string())], pa.large_string()),
        ([pa.ListArray.from_arrays([0, 100], categories(name)) for name in "ab"], pa.list_(pa.string())),
        ([pa.array([None]), pa.array([1])], pa.int64()),
        ([pa.array([None]), pa.array([None])], pa.string()),
        ([pa.array([1]), pa.array([0.5])], pa.float64()),
        ([pa.array([1], pa.int8()), pa.array([300], pa.int32())], pa.int32()),
        ([pa.array([[]]), pa.array([["a"]])], pa.list_(pa.string())),
        pytest.param(
            [pa.array([None]), pa.array([2**63 + 1], pa.uint64()), *[pa.array([None])] * 32],
            pa.uint64(),
            marks=pytest.mark.slow,
        ),
        pytest.param([pa.array([1])] * 33 + [pa.array([0.5])], pa.float64(), marks=pytest.mark.slow),
    ],
)
def test_declared_types_are_widened_across_files(tmp_path, out, arrays, expected, size):
    ran = keep(out, tables(tmp_path / "in", arrays), "--shard-size", size)
    assert column(out, "n") == [value for array in arrays for value in array.to_pylist()], ran.err
    assert shared_type(out) == expected
    assert fim_cli("verify", out, "--workers", 1, "--json").json["inputs_compared"]


@pytest.mark.parametrize("size", ["12K", "1M"])
@pytest.mark.parametrize(
    ("early", "late", "expected"),
    [
        (None, 1, pa.int64()),
        (None, "a", pa.string()),
        (1, 0.5, pa.float64()),
        pytest.param([], [1], pa.list_(pa.int64()), marks=pytest.mark.slow),
        pytest.param({"a": None}, {"a": True}, pa.struct([("a", pa.bool_())]), marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_a_type_is_widened_after_any_number_of_records(tmp_path, out, early, late, expected, size):
    values = [early] * 1100 + [late, early]
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": "x", "n": value} for value in values])
    ran = keep(out, corpus, "--shard-size", size)
    assert (column(out, "n"), shared_type(out)) == (values, expected), ran.err
    assert fim_cli("verify", out, "--workers", 1, "--json").json["inputs_compared"]


@pytest.mark.slow
def test_parts_agree_on_the_types_and_bad_records_are_listed_once(tmp_path, out):
    values = [None] * 1100 + [1] * 600 + [0.5]
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": 5}] + [{"text": "x", "n": value} for value in values])
    options = "--shard-size", "10K", "--on-error", "skip", "--json"
    whole = keep(tmp_path / "whole", corpus, *options).json
    parts = [keep(out, corpus, *options, "--part", part).json for part in ("1/2", "0/2")]
    assert (column(out, "n"), shared_type(out)) == (values, pa.float64())
    assert (shard_bytes(out), parts[1]["stats"]) == (shard_bytes(tmp_path / "whole"), whole["stats"])
    assert json.loads((out / "skipped.jsonl").read_text())["line"] == 1


@pytest.mark.parametrize("size", ["12K", "1M"])
@pytest.mark.parametrize(("early", "late"), [("a", 1), (1, True), (2**53 + 1, 0.5), (0.5, 2**53 + 1)])
def test_no_type_is_widened_at_the_cost_of_a_value(tmp_path, out, early, late, size):
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": "x", "n": value} for value in [early] * 1100 + [late]])
    assert keep(out, corpus, "--shard-size", size).refused("c.jsonl, line", "--to jsonl")
    assert not (out / "manifest.json").exists()


def test_declared_types_that_cannot_agree_are_refused_before_the_run(tmp_path, out):
    root = tables(tmp_path / "in", [pa.array([1]), pa.array(["a"])])
    assert keep(out, root).refused("001.parquet", "string", "int64")
    assert not out.exists()
    assert keep(out, root, "--to", "jsonl").code == 0


@pytest.mark.slow
@pytest.mark.parametrize("form", ["dictionary", "declared dictionary", "delta", "arrow", "runs"])
@pytest.mark.parametrize("short", [300, 3000])
def test_a_text_that_is_stored_once_is_decoded_a_few_rows_at_a_time(tmp_path, form, short):
    length, rows = 4_200_000, 50
    texts = pa.DictionaryArray.from_arrays(pa.array([0] * short + [1] * rows, pa.int32()), ["y", "x" * length])
    path = str(tmp_path / "c")
    kind = "arrow" if form in ("arrow", "runs") else "parquet"
    if form == "runs":
        texts = pa.RunEndEncodedArray.from_arrays([short, short + rows], texts.dictionary)
    table = pa.table({"text": texts})
    if kind == "arrow":
        with pa.ipc.new_file(path, table.schema) as writer:
            writer.write_table(table)
    elif form == "delta":
        pq.write_table(
            table.cast(pa.schema([("text", pa.string())])),
            path,
            use_dictionary=False,
            column_encoding="DELTA_BYTE_ARRAY",
        )
    else:
        pq.write_table(table, path, store_schema=form == "declared dictionary")
    tracemalloc.start()
    try:
        lengths = [
            len(record["text"])
            for _, record in INPUT_FORMATS[kind].read(SourceRange(describe_source(path, kind)), ["text"])
        ]
        assert tracemalloc.get_traced_memory()[1] < 100 * 2**20
    finally:
        tracemalloc.stop()
    assert lengths == [1] * short + [length] * rows
