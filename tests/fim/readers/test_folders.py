"""Which folders are data and which are source trees, and what a source file's repository is."""

import gzip
import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import column, fim_cli, read_lines, run

from fim._core.documents import DOCUMENT_LIMIT
from fim._core.input_options import InputOptions
from fim._readers.reader import DocumentReader
from fim._readers.sources import SourceRange, describe_source

A, B = '{"text": "a"}\n', '{"text": "b"}\n'
PACKAGE = '{\n  "name": "p",\n  "dependencies": {}\n}\n'
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"


def folder(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return root


def parquet(texts):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table({"text": texts}), sink)
    return sink.getvalue().to_pybytes()


def transform(out, *arguments):
    return fim_cli("transform", *arguments, "-o", out, "--rate", 0, "--workers", 1, "--json")


def ignored(out, root):
    return {os.path.relpath(entry["file"], root) for entry in read_lines(out / "ignored.jsonl")}


def names(files):
    return " ".join(files) if isinstance(files, dict) else None


def documents_of(path):
    reader = DocumentReader(InputOptions(), skip=True)
    found = reader.documents([SourceRange(describe_source(str(path), "source", str(path.parent)))])
    return [document.text for document in found], reader.stats


@pytest.mark.parametrize(
    "files",
    [
        {"part-00000": A, "part-00001": "", "part-00002": B, "_SUCCESS": ""},
        {"c.jsonl.00": A, "c.jsonl.01": B},
        {"c.txt.gz": gzip.compress((A + B).encode()), "README.md": "about"},
        {"c.txt": (A + B).encode("utf-16"), "LICENSE": "MIT"},
        {"a.dat": A, "b.dat": B},
        {"000000_0": parquet(["a", "b"])},
        {"part-0.json": A + B, "_temporary/0/part-0.json": A, "_temporary/0/half": '{"te'},
    ],
    ids=names,
)
@pytest.mark.parametrize("options", [(), ("--read-as", "data")])
def test_a_folder_of_data_is_known_by_its_content(tmp_path, out, files, options):
    assert transform(out, folder(tmp_path / "in", files), *options).json["warnings"] == []
    assert column(out, "text") == ["a", "b"]


def test_records_with_another_text_field_are_data_too(tmp_path, out):
    root = folder(tmp_path / "in", {"x.0": '{"body": "a"}', "y.log": '{"body": "b"}\n\n{"body": "c"}\n'})
    assert transform(out, root).refused("--text-field")
    assert transform(out, root, "--text-field", "body").code == 0
    assert column(out, "text") == ["a", "b", "c"]


def test_a_glob_leaves_out_uncommitted_output(tmp_path, out):
    root = folder(tmp_path / "in", {"part-0.json": A, "_temporary/0/part-0.json": B})
    assert transform(out, root / "**/*.json").json["stats"]["not_data"] == 1
    assert column(out, "text") == ["a"]
    assert transform(tmp_path / "named", root / "_temporary").json["stats"]["documents"] == 1


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"train.json": A + B, "load.py": "x = 1"}, "--read-as data"),
        ({"train.json": A, "load.py": "x = 1"}, "--read-as data"),
        ({"train.json": json.dumps([{"body": "a"}], indent=1), "load.py": "x = 1"}, "--read-as data"),
        ({"train.json": json.dumps({"data": [{"id": 1, "code": "a"}]}), "load.py": "x = 1"}, "--read-as data"),
        ({"train.json": json.dumps({"body": {"0": "a" * 2**20}}), "load.py": "x = 1"}, "--read-as data"),
        ({"c.csv": "text\na\n", "load.py": "x = 1"}, "--read-as data"),
        ({"c.txt": (A + B) * 9, "get.sh": "ls", "notes.md": "hi"}, "--read-as data"),
        ({"corpus.jsonl": A + B, "load.py": "x = 1\n" * 99, "get.py": "y = 1\n" * 99}, "--read-as data"),
        ({"c.zip": b"PK\3\4" + bytes(99), "load.py": "x", "README.md": "about"}, "--read-as data"),
        ({"c.csv": "text\na\n", "load.py": "x = 1\n" * 99}, "--read-as data"),
        ({"data/c.zip": b"PK\3\4", "load.py": "x = 1\n" * 99}, "--read-as data"),
        ({"data/c.json": json.dumps([{"body": "a"}]), "load.py": "x = 1\n" * 99}, "--read-as data"),
        ({"c.jsonl": A + B, "pyproject.toml": "[project]", "a.py": "x"}, "--read-as data"),
        ({"c.csv": "text\na\n"}, "not JSONL"),
        ({"a.jsonl": A, "c.TSV.gz": gzip.compress(b"text\na\n")}, "not JSONL"),
        ({"c.zip": b"PK\3\4\0", "README.md": "about"}, "not JSONL"),
        ({"c.jsonl.lz4": b"\4\0", "README.md": "about"}, "not JSONL"),
        ({"train.json": POINTER, "load.py": "x = 1", "README.md": "about"}, "--read-as data"),
        ({"part-00000": "text\na\n", "_SUCCESS": ""}, "line 1"),
        ({"c.txt.gz": gzip.compress(b"some prose\n"), "README.md": "about"}, "line 1"),
    ],
    ids=names,
)
def test_data_never_silently_becomes_a_document(tmp_path, out, files, words):
    assert transform(out, folder(tmp_path / "in", files)).refused(words)
    assert not out.exists()


@pytest.mark.parametrize(
    "files",
    [
        {"package.json": PACKAGE, "index.js": "x"},
        {"package.json": '{"name":"p"}', "package-lock.json": PACKAGE, "tsconfig.json": PACKAGE, "a.ts": "x"},
        {"config.json": PACKAGE, "main.rb": "x"},
        {"p/package.json": '{"name": "p", "template": {"content": "x"}}', "p/index.js": "x"},
        {"schema": PACKAGE, "a.py": "x"},
        {"a.js": "x", "a.js.map": json.dumps({"version": 3, "sourcesContent": ['{"text": 1}']})},
        {"a.ipynb": json.dumps({"cells": [{"outputs": [{"text": "1"}]}]})},
        {"README.md": "about"},
    ],
    ids=names,
)
def test_a_source_tree_stays_one_without_a_warning(tmp_path, out, files):
    assert transform(out, folder(tmp_path / "in", files), "--filter", "none").json["warnings"] == []
    assert sorted(column(out, "text")) == sorted(files.values())


def test_a_projects_fixtures_are_left_out_and_listed(tmp_path, out):
    fixtures = {"tests/c.json": A + B, "tests/d.jsonl": A, "tests/e.csv": "a"}
    root = folder(tmp_path / "in", {"package.json": PACKAGE, "index.js": "x"} | fixtures)
    assert transform(out, root).json["warnings"] == []
    assert (column(out, "text"), ignored(out, root)) == (["x", PACKAGE], set(fixtures))
    assert transform(tmp_path / "meant", root, "--read-as", "source").json["stats"]["documents"] == 5


def test_a_clones_fixtures_may_outweigh_its_code(tmp_path, out):
    fixtures = {"prices.csv": "a\n" * 999, "data/c.jsonl": A * 99, "data/c.zip": b"PK\3\4" + bytes(999)}
    root = folder(tmp_path / "in", {"main.c": "x"} | fixtures)
    run("git", "init", root)
    assert transform(out, root).json["warnings"] == []
    assert (column(out, "text"), ignored(out, root)) == (["x"], {".git", *fixtures})


def test_a_clone_of_a_dataset_with_a_script_is_no_project(tmp_path, out):
    card = "---\nlicense: mit\ntask_categories:\n- text-generation\n---\n"
    root = folder(tmp_path / "in", {"README.md": card, "load.py": "x", "data/train.jsonl": A + B})
    run("git", "init", root)
    assert transform(out, root).refused("train.jsonl", "--read-as data")
    assert transform(out, root, "--read-as", "data").code == 0
    assert column(out, "text") == ["a", "b"]


def test_ignored_tables_leave_a_tree_in_no_doubt(tmp_path, out):
    root = folder(tmp_path / "in", {"a.py": "x", ".gitignore": "runs", "runs/1.csv": "a", "runs/2.csv": "b"})
    assert transform(out, root).json["warnings"] == []


def test_read_as_data_says_what_it_passes_over(tmp_path, out):
    root = folder(tmp_path / "in", {"a.jsonl": A, "c.csv": "text\nc\n", "run.log": '{"step": 1}\n' * 2, "get.py": "x"})
    assert transform(out, root, "--read-as", "data").code == 0
    assert (column(out, "text"), ignored(out, root)) == (["a"], {"c.csv", "run.log", "get.py"})


@pytest.mark.parametrize("copy", ["a.jsonl.bak", "a.jsonl~", "b.jsonl.crdownload", "a.jsonl.00", "_committed_1"])
def test_a_leftover_beside_named_data_is_not_read(tmp_path, out, copy):
    root = folder(tmp_path / "in", {"a.jsonl": A, copy: A})
    assert transform(out, root).refused(copy, "--read-as data")
    assert transform(out, root, "--read-as", "data").code == 0
    assert (column(out, "text"), ignored(out, root)) == (["a"], {copy})


@pytest.mark.parametrize("odd", ['xt": "b"}\n', POINTER])
def test_an_odd_file_among_matched_data_is_refused(tmp_path, out, odd):
    root = folder(tmp_path / "in", {"xaa": A, "xab": odd})
    assert transform(out, root / "x*").refused("xab", "--read-as data")


def test_an_unnamed_shard_that_is_a_pointer_stops_the_run(tmp_path, out):
    root = folder(tmp_path / "in", {"d0": A, "d1": POINTER, "d2": B})
    assert transform(out, root, "--read-as", "data").refused("d1", "git lfs pull")


def test_a_run_that_began_on_a_tree_goes_on_with_it(tmp_path, out):
    """An earlier release took this folder for a tree unasked, so its record has no --read-as."""
    files = {"a.js": "x", "en.json": '{"hi":{"text":"Hello"}}'}
    root = folder(tmp_path / "in", files)
    assert transform(out, root, "--read-as", "source").code == 0
    record = out / ".fim/run.json"
    stored = json.loads(record.read_text())
    stored["identity"]["read_as"] = None
    record.write_text(json.dumps(stored))
    (out / "manifest.json").unlink()
    assert transform(out, root).json["resumed"]
    assert column(out, "text") == list(files.values())


def test_a_folder_behind_a_url_follows_the_same_rule(tmp_path, out):
    import fsspec

    files = {"data/part-00000": A + B, "data/_SUCCESS": "", "both/train.json": A + B, "both/load.py": "x"}
    fsspec.filesystem("memory").pipe({f"/{tmp_path.name}/{name}": text.encode() for name, text in files.items()})
    assert transform(out, f"memory://{tmp_path.name}/both").refused("--read-as")
    assert transform(out, f"memory://{tmp_path.name}/data").code == 0
    assert column(out, "text") == ["a", "b"]


@pytest.mark.parametrize("flag", ["--text-field", "--path-field", "--language-field"])
def test_a_field_option_on_a_tree_is_refused(tmp_path, out, flag):
    assert transform(out, folder(tmp_path / "in", {"a.py": "x"}), flag, "nope").refused(f"{flag} 'nope'", "--read-as")


REPOSITORIES = {"a/m.py": "1", "a/src/n.py": "2", "b/m.py": "3"}
GROUPED = "--repo-field", "repo", "--preset", "qwen", "--file-order", "path"


@pytest.mark.parametrize("inputs", [["**/*.py"], ["*/*.py", "*/*/*.py"], list(REPOSITORIES), ["*"], [""]])
def test_a_file_belongs_to_its_enclosing_repository(tmp_path, out, inputs):
    root = folder(tmp_path / "repos", REPOSITORIES)
    run("git", "init", root / "a")
    run("git", "init", "--separate-git-dir", tmp_path / "elsewhere", root / "b")
    assert transform(out, *(root / name for name in inputs), *GROUPED).json["warnings"] == []
    assert column(out, "text") == [
        "<|repo_name|>a\n<|file_sep|>m.py\n1<|file_sep|>src/n.py\n2",
        "<|repo_name|>b\n<|file_sep|>m.py\n3",
    ]
    assert fim_cli("verify", out, "--workers", 1, "--json").json["inputs_compared"]


def test_a_repository_that_ignores_a_folder_is_not_its_repository(tmp_path, out):
    root = folder(tmp_path / "home/repos", REPOSITORIES)
    folder(root.parent, {".gitignore": "/repos/"})
    run("git", "init", root.parent)
    assert transform(out, root / "*/*.py", *GROUPED).code == 0
    assert column(out, "text") == ["<|repo_name|>repos\n<|file_sep|>a/m.py\n1<|file_sep|>b/m.py\n3"]


def test_a_run_is_not_resumed_with_other_repositories(tmp_path, out):
    root = folder(tmp_path / "repos", REPOSITORIES)
    assert transform(out, root / "*/*.py", *GROUPED).code == 0
    run("git", "init", root / "a")
    assert transform(out, root / "*/*.py", *GROUPED).refused("inputs changed", "a/m.py")


@pytest.mark.parametrize("name", ["train.parquet", "train.arrow", "train.jsonl", "c.txt.gz", "part-00000"])
def test_a_git_lfs_pointer_in_place_of_data_is_named(tmp_path, out, name):
    root = folder(tmp_path / "in", {"a.jsonl": A, name: POINTER})
    for given in (root, root / name):
        assert transform(out, given, "--on-error", "skip", "--shard-size", 20).refused(name, "git lfs pull")


def test_a_git_lfs_pointer_is_no_source_file(tmp_path, out):
    about = f"A pointer looks like\n{POINTER}"
    root = folder(tmp_path / "tree", {"model.bin": POINTER, "about.md": about})
    assert transform(out, root).json["stats"]["binary_files"] == 1
    assert column(out, "text") == [about]
    assert fim_cli("verify", out, "--workers", 1, "--json").json["inputs_compared"]


@pytest.mark.slow
def test_a_source_files_limit_is_in_characters(tmp_path):
    root = folder(tmp_path, {"a.py": "漢" * 12_000_000, "b.py": "x" * (DOCUMENT_LIMIT + 1)})
    assert documents_of(root / "a.py")[1] == {"documents": 1, "characters": 12_000_000}
    assert documents_of(root / "b.py")[1] == {"bad_records": 1}


@pytest.mark.parametrize(
    "url",
    [
        "file://{}/my%20data/%C3%A9.jsonl",
        "file://localhost{}/my%20data",
        "FILE:{}/my%20data/*.jsonl",
        "file://{}/my data/é.jsonl",
    ],
)
def test_file_urls(tmp_path, out, url):
    folder(tmp_path, {"my data/é.jsonl": A})
    assert transform(out, url.format(tmp_path), "--to", "jsonl").code == 0
    assert read_lines(out / "data/part-00000.jsonl") == [{"text": "a"}]


def test_a_file_url_is_never_taken_for_a_hub_dataset(out):
    assert transform(out, "file://owner/name").refused("file://owner/name does not exist")


def test_a_part_of_a_clone_may_have_fixtures_but_no_documents(tmp_path, out):
    root = folder(
        tmp_path / "in",
        {"src/main.c": "x", "src/tables/prices.csv": "a\n", "set/load.py": "y", "set/data/c.jsonl": A + B},
    )
    run("git", "init", root)
    assert transform(out, root / "set").refused("c.jsonl", "--read-as data")
    assert transform(out, root / "src").code == 0
    assert column(out, "text") == ["x"]
