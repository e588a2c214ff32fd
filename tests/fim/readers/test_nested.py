"""Records whose text lies within another field, or in a list of files."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import fim_cli, read_lines, rows_of, write_lines

import fim

FILES = [
    {"path": "b.py", "content": "import a\n"},
    {"path": "a.py", "content": "x = 1\n"},
    {"path": "c.py", "content": "z\n"},
]
REPOSITORIES = [
    {"repo_name": "one", "files": FILES},
    {"repo_name": "none", "files": []},
    {"repo_name": "two", "files": FILES[2:]},
]


@pytest.fixture(params=["jsonl", "parquet"])
def write(request, tmp_path):
    def to_file(records):
        if request.param == "jsonl":
            return write_lines(tmp_path / "c.jsonl", records)
        pq.write_table(pa.Table.from_pylist(records), tmp_path / "c.parquet")
        return tmp_path / "c.parquet"

    return to_file


def test_a_dot_leads_into_a_field(write, out):
    corpus = write([{"id": 1, "meta": {"content": "x\n", "path": "a.kt", "by": {"stars": 4}}}, {"id": 2, "meta": None}])
    summary = fim.transform_corpus(corpus, out, text_field="meta.content", keep_columns="id,path,meta.by.stars", rate=0)
    assert rows_of(out) == [{"text": "x\n", "id": 1, "path": "a.kt", "meta.by.stars": 4}]
    assert summary["stats"]["empty_documents"] == 1
    assert summary["makeup"]["languages"] == {"kotlin": 2}
    assert fim.verify(out, workers=1)["inputs_compared"]


def test_a_field_whose_own_name_has_the_dot_comes_first(write, out):
    fim.transform_corpus(write([{"a.b": "own", "a": {"b": "inner"}}]), out, text_field="a.b", rate=0)
    assert rows_of(out) == [{"text": "own"}]


@pytest.mark.parametrize("flags", ["", "--text-field files.content --path-field files.path"])
@pytest.mark.parametrize(("order", "first"), [("input", "bac"), ("path", "abc"), ("imports", "abc")])
def test_a_row_may_be_a_repository(write, out, flags, order, first):
    options = f"--preset qwen --rate 0 --repo-field repo_name --file-order {order} {flags}".split()
    assert fim_cli("transform", write(REPOSITORIES), "-o", out, *options).code == 0
    texts = {file["path"][0]: f"<|file_sep|>{file['path']}\n{file['content']}" for file in FILES}
    expected = ["<|repo_name|>one\n" + "".join(map(texts.get, first)), "<|repo_name|>two\n" + texts["c"]]
    assert [row["text"] for row in rows_of(out)] == expected
    assert fim.verify(out, workers=1)["inputs_compared"]


@pytest.mark.parametrize("preset", ["qwen", "deepseek"])
def test_only_the_last_file_in_import_order_holds_the_middle(write, out, preset):
    files = [{"path": "a.py", "content": "import z\n"}, {"path": "z.py", "content": "x = 1\n"}]
    options = {"repo_field": "repo", "file_order": "imports", "fim_files": "last", "rate": 1, "preset": preset}
    assert fim.transform_corpus(write([{"repo": "r", "files": files}]), out, **options)["stats"]["fim_rate"] == 1
    [row] = rows_of(out)
    opening = {"qwen": "<|repo_name|>r\n<|file_sep|>z.py\nx = 1\n<|file_sep|>a.py\n<|fim_prefix|>"}
    assert row["text"].startswith(opening.get(preset, "<｜fim▁begin｜># z.py\nx = 1\n# a.py\n"))
    assert fim.verify(out, workers=1)["inputs_compared"]


def test_pairs_read_such_rows_with_no_flag_and_find_their_copies(write, out):
    as_columns = [
        {"repo_name": each["repo_name"], "files": {name: [file[name] for file in each["files"]] for name in FILES[0]}}
        for each in REPOSITORIES
    ]
    fim.make_pairs(write(as_columns), out, holdout=0, workers=1)
    assert [(row["repo"], row["path"]) for row in rows_of(out)] == [("one", file["path"]) for file in FILES]
    [copy] = read_lines(out / "duplicates.jsonl")
    assert (copy.get("line") or copy["row"], copy["reason"]) == (3, "it is a duplicate of one/c.py")


def test_null_files_are_empty_and_a_bad_one_is_listed_by_its_path(tmp_path, out):
    records = [{"files": [*FILES, None, {"path": "bad.py", "content": 7}]}, {"files": None}]
    stats = fim.transform_corpus(write_lines(tmp_path / "c.jsonl", records), out, on_error="skip")["stats"]
    assert (stats["documents"], stats["empty_documents"]) == (3, 1)
    assert [(entry["line"], entry["path"]) for entry in read_lines(out / "skipped.jsonl")] == [(1, "bad.py")]


def test_columns_that_the_run_has_no_use_for_are_not_decoded(tmp_path, out):
    undecodable = pa.array([2**62], pa.timestamp("ms"))
    pq.write_table(pa.table({"text": ["x"], "files": undecodable, "repo": undecodable}), tmp_path / "c.parquet")
    assert fim.transform_corpus(tmp_path / "c.parquet", out)["stats"]["documents"] == 1


@pytest.mark.slow
def test_a_wrong_name_and_files_without_contents_are_refused(write, out):
    corpus = write([{"repo_name": "r", "files": [{"path": "a.py", "blob_id": "0a"}]}])
    assert fim_cli("pairs", corpus, "-o", out).refused("'blob_id'", "--text-field")
    assert fim_cli("pairs", corpus, "-o", out, "--text-field", "files.text").refused("no field 'files.text'")
