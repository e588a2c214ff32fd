import functools
import gzip
import http.server
import json
import os
import subprocess
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from support import column, fim_cli, manifest, read_lines, write_corpus, write_lines
from vocabularies import SMALL, trained_tokenizer


def read(out, *arguments):
    """The documents that the command reads."""
    ran = fim_cli("transform", *arguments, "-o", out, "--rate", 0, "--filter", "none", "--workers", 1)
    assert ran.code == 0, ran.err
    return column(out, "text")


def tree(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return root


@pytest.mark.parametrize("size", ["1K", "7001", "1G"])
def test_one_jsonl_file_is_divided_at_newlines(corpus, out, documents, size):
    assert read(out, corpus, "--shard-size", size) == documents
    assert (len(manifest(out)["shards"]) > 10) == (size != "1G")


@pytest.mark.parametrize("group_size", [5, 10**6])
def test_one_parquet_file_is_divided_even_with_one_row_group(tmp_path, out, documents, group_size):
    pq.write_table(pa.table({"content": documents}), tmp_path / "c.parquet", row_group_size=group_size)
    assert read(out, tmp_path / "c.parquet", "--shard-size", "10K") == documents
    assert len(manifest(out)["shards"]) >= 4


def test_a_folder_of_mixed_data_files_is_read_in_name_order(tmp_path, out):
    lines = [json.dumps({"text": text}).encode() + b"\n" for text in "abc"]
    data = tree(
        tmp_path / "data [1]",
        {
            "1.jsonl": lines[0],
            "2.json.gz": gzip.compress(lines[1]),
            "3/x.jsonl.zst": zstandard.compress(lines[2]),
            "README.md": "hi",
            "_SUCCESS": "",
        },
    )
    pq.write_table(pa.table({"code": [b"d"]}), data / "4.parquet")
    with pa.ipc.new_file(str(data / "5.arrow"), pa.schema([("text", pa.string())])) as writer:
        writer.write_table(pa.table({"text": ["e"]}))
    assert read(out, data) == list("abcde")
    assert read(tmp_path / "globbed", data / "**/*.json*", data / "1.jsonl") == list("abc")


def test_save_to_disk_folders(tmp_path, documents):
    import datasets

    train, test = (datasets.Dataset.from_dict({"text": texts}) for texts in (documents, ["held out"]))
    train.save_to_disk(tmp_path / "one", num_shards=3)
    datasets.DatasetDict(train=train, test=test).save_to_disk(tmp_path / "both")
    assert read(tmp_path / "a", tmp_path / "one") == read(tmp_path / "b", tmp_path / "both") == documents
    assert read(tmp_path / "c", tmp_path / "both", "--split", "test") == ["held out"]
    assert fim_cli("transform", tmp_path / "both", "-o", tmp_path / "d", "--split", "dev").refused("train, test")


@pytest.mark.parametrize("kind", ["jsonl", pytest.param("csv", marks=pytest.mark.slow)])
def test_a_dataset_with_configs_and_splits_goes_through_datasets(tmp_path, kind):
    names = [f"{config}-{split}-{part}" for config in ("py", "go") for split in ("train", "test") for part in "01"]
    files = {f"{name}.{kind}": f"text\n{name}\n" if kind == "csv" else json.dumps({"text": name}) for name in names}
    card = "".join(
        f"- config_name: {c}\n  data_files:\n  - split: train\n    path: {c}-train-*\n  - split: test\n    path: {c}-test-*\n"
        for c in ("py", "go")
    )
    folder = tree(tmp_path / "dataset", files | {"README.md": f"---\nconfigs:\n{card}---\n"})
    assert read(tmp_path / "a", folder, "--dataset-config", "go") == ["go-train-0", "go-train-1"]
    assert read(tmp_path / "b", folder, "--dataset-config", "py", "--split", "test") == ["py-test-0", "py-test-1"]
    assert fim_cli("verify", tmp_path / "b", "--workers", 1, "--json").json["inputs_compared"]
    assert fim_cli("transform", folder, "-o", tmp_path / "c").refused("--dataset-config")


def test_fsspec_urls(tmp_path, corpus, documents):
    import fsspec

    with fsspec.open("memory://bucket/a/c.jsonl", "wb") as file:
        file.write(corpus.read_bytes())
    for index, url in enumerate(
        ["memory://bucket/a/c.jsonl", "memory://bucket", "memory://bucket/*/*.jsonl", corpus.as_uri()]
    ):
        assert read(tmp_path / str(index), url, "--shard-size", "50K") == documents


def test_a_file_on_a_web_server(tmp_path, corpus, out, documents):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert read(out, f"{url}/corpus.jsonl", "--shard-size", "20K") == documents
        assert fim_cli("transform", f"{url}/absent.jsonl", "-o", tmp_path / "b").refused("absent.jsonl")
        server.shutdown()


def test_a_source_tree_honours_gitignore_as_git_does(tmp_path, out):
    names = [
        "a.py",
        "a.log",
        "keep.log",
        "build/x.py",
        "src/build.py",
        "src/b.tmp",
        "src/c.log",
        "src/gen/d.py",
        "top.py",
        "src/top.py",
    ]
    rules = {".gitignore": "*.log\n!keep.log\nbuild/\n/top.py\n", "src/.gitignore": "*.tmp\n!c.log\ngen\n"}
    root = tree(tmp_path / "repo", {name: name for name in names} | rules)
    subprocess.run(["git", "init", "-q", root], check=True)
    listed = subprocess.run(
        ["git", "ls-files", "-o", "--exclude-standard"], cwd=root, capture_output=True, text=True
    ).stdout.split()
    assert (
        read(out, root, "--keep-columns", "path") == column(out, "path") == [name for name in listed if name in names]
    )
    (root / "src/e.log").write_text("ignored from above")
    assert read(tmp_path / "sub", root / "src") == ["src/build.py", "src/c.log", "src/top.py"]


def test_source_text_is_decoded_as_declared_and_never_altered(tmp_path, out):
    texts = {
        "a.py": ("a = 1 \r\n\tb\r\x0c", "utf-8"),
        "b.py": ("# -*- coding: latin-1 -*-\né", "latin-1"),
        "c.py": ("#!/bin/python\n# coding=shift_jis\n漢", "shift_jis"),
        "d.cs": ("é漢\r\n", "utf-16"),
        "e.cs": ("é", "utf-8-sig"),
        "f.xml": ('<?xml version="1.0" encoding="windows-1251"?>Ж', "cp1251"),
    }
    others = {
        "h.ai": b"%PDF-1.5\n%\xe2\xe3\xcf\xd3\n" + b"0 obj\n" * 2000 + bytes(range(256)),
        "g.png": b"\x89PNG\0\0",
        "i.py": b"",
        ".env": "KEY=1",
    }
    root = tree(tmp_path / "src", {name: text.encode(codec) for name, (text, codec) in texts.items()} | others)
    os.symlink(root / "a.py", root / "link.py")
    assert read(out, root) == [text for text, _ in texts.values()]
    stats = manifest(out)["stats"]
    assert [stats[name] for name in ("binary_files", "empty_documents", "hidden", "links")] == [2, 1, 1, 1]
    listed = {os.path.basename(entry["file"]) for entry in read_lines(out / "ignored.jsonl")}
    assert listed == {*others, "link.py"}


def test_source_files_in_windows_1252_are_read(tmp_path, out):
    comments = ["Auteur : René Müller", "le coût total, en €", "año y dirección", "größer als nötig", "it’s “quoted”"]
    comments += ["français", "don’t", "© 2020 Acme", "5 °C"]
    texts = [f"// {comment}\nint total(int a, int b) {{\n    return a + b;\n}}\n" for comment in comments]
    assert read(out, tree(tmp_path / "src", {f"{n}.c": text.encode("cp1252") for n, text in enumerate(texts)})) == texts


def test_a_folder_of_both_kinds_needs_read_as(tmp_path):
    root = tree(tmp_path / "mixed", {"a.jsonl": '{"text": "record"}', "get.py": "code"})
    assert fim_cli("transform", root, "-o", tmp_path / "a").refused("--read-as")
    assert read(tmp_path / "a", root, "--read-as", "data") == ["record"]
    assert read(tmp_path / "b", root, "--read-as", "source") == ['{"text": "record"}', "code"]


def test_the_output_folder_is_never_read_as_input(tmp_path):
    root = tmp_path / "in"
    write_corpus(root / "a.jsonl", ["a"])
    for index, given in enumerate([root / "**/*.jsonl", root]):
        command = "transform", given, "-o", root / f"out{index}", "--to", "jsonl", "--json"
        assert [fim_cli(*command).json["stats"]["documents"] for _ in range(2)] == [1, 1]
    assert fim_cli("transform", root, "-o", root).refused("output folder")
    assert fim_cli("transform", root / "out0/data", "-o", root / "out0").refused("output folder")


def test_null_empty_and_surrogate_documents_are_counted(tmp_path, out):
    assert read(out, write_corpus(tmp_path / "c.jsonl", [None, "", "q\ud9aaq", " "])) == ["q\ufffdq", " "]
    assert (manifest(out)["stats"]["empty_documents"], manifest(out)["stats"]["surrogate_documents"]) == (2, 1)


def test_a_bad_record_is_named_by_its_line_in_the_whole_file(tmp_path):
    lines = [json.dumps({"text": f"document {i}"}) for i in range(1, 401)]
    bad = {150: "{broken", 151: '{"text": 5}', 333: '{"body": "x"}', 400: "[1]"}
    lines[9] = ""
    corpus = tmp_path / "c.jsonl"
    corpus.write_text("\n".join(bad.get(number, line) for number, line in enumerate(lines, 1)) + "\n")
    command = "transform", corpus, "-o", tmp_path / "out", "--shard-size", 1000, "--workers", 1
    assert fim_cli(*command).refused("c.jsonl, line 150", "--on-error skip")
    assert not (tmp_path / "out/manifest.json").exists()
    stats = fim_cli(*command, "--on-error", "skip", "--json").json["stats"]
    assert (stats["documents"], stats["bad_records"]) == (395, 4)
    assert [record["line"] for record in read_lines(tmp_path / "out/skipped.jsonl")] == list(bad)
    assert fim_cli("verify", tmp_path / "out", "--workers", 1).code == 0


def test_a_document_that_the_tokenizer_would_alter_is_a_bad_record(tmp_path):
    import tokenizers

    normalising = trained_tokenizer()
    normalising.add_special_tokens(["<|endoftext|>"])
    normalising.normalizer = tokenizers.normalizers.Replace("\u0301", "")
    normalising.save(str(tmp_path / "nfc.json"))
    corpus = write_corpus(tmp_path / "c.jsonl", ["café", "cafe\u0301", "tea"])
    options = "--level", "context", "--tokenizer", tmp_path / "nfc.json", "--add-sentinels"
    command = "transform", corpus, "-o", tmp_path / "out", *options
    assert fim_cli(*command).refused("line 2", "would alter")
    assert fim_cli(*command, "--on-error", "skip", "--json").json["stats"]["documents"] == 2
    assert fim_cli("verify", tmp_path / "out").code == 0


@pytest.mark.parametrize(
    ("records", "options", "words"),
    [
        ([], [], ["no documents"]),
        ([{"text": None}], [], ["1 empty documents"]),
        ([{"text": "a", "content": "b"}], ["--on-error", "skip"], ["line 1", "'text' and 'content'", "--text-field"]),
        ([{"body": "a"}], [], ["body", "--text-field"]),
        ([{"body": "a"}], ["--text-field", "bdy"], ["Did you mean 'body'"]),
        ([{"text": "a", "path": "p"}], ["--keep-columns", "pth"], ["Did you mean 'path'"]),
        ([{"text": "a"}], ["--rate", "50"], ["--rate is 50", "write 0.5"]),
        ([{"text": "a"}], ["--level", "context", "--tokenizer", "bytes", "--context-length", "3"], ["length is 3"]),
        ([{"text": "a"}], ["--level", "context", "--keep-columns", "a"], ["one row per document"]),
        ([{"text": "a"}], ["--overflow", "trim"], ["--level context"]),
        ([{"text": "a"}], ["--tokenizer", "cl100k"], ["Did you mean 'cl100k_base'"]),
        ([{"text": "a"}], ["--part", "3/2"], ["I/N"]),
        ([{"text": "a"}], ["--split", "test"], ["no input is one"]),
        ([{"text": "a"}], ["--scheduler", "nonsense://x"], ["tcp://"]),
        ([{"text": "a", "m": {"n": {}}}], ["--keep-columns", "m"], ["cannot hold"]),
        ([{"text": "a"}], ["--workers", "0"], ["1 or more"]),
        ([{"text": "a"}], ["--repo-field", "repo"], ["starcoder2"]),
        ([{"text": "a"}], ["--repo-field", "repo", "--preset", "qwen"], ["no field 'repo'"]),
        pytest.param([{"text": "x" * (32 * 2**20 + 1)}], [], ["line 1", "limit"], marks=pytest.mark.slow),
    ],
)
def test_refusals_leave_no_folder(tmp_path, out, records, options, words):
    assert fim_cli("transform", write_lines(tmp_path / "c.jsonl", records), "-o", out, *options).refused(*words)
    assert not out.exists()


@pytest.mark.parametrize("encoding", SMALL, indirect=True)
def test_a_tokenizer_without_the_sentinels_is_refused_before_any_data_is_read(encoding, tmp_path, out):
    broken = tree(tmp_path, {"c.jsonl": "{broken"}) / "c.jsonl"
    ran = fim_cli("transform", broken, "-o", out, "--tokenizer", encoding.name, "--preset", "starcoder")
    assert ran.refused("<fim_prefix>", "fit it: openai", "--add-sentinels")


def test_an_unknown_config_key_is_refused(tmp_path, corpus, out):
    (tmp_path / "c.toml").write_text("context-lenght = 5")
    assert fim_cli("transform", corpus, "-o", out, "--config", tmp_path / "c.toml").refused(
        "c.toml", "'context-length'"
    )


@pytest.mark.parametrize("name", ["c.parquet", "c.jsonl.gz", "c.jsonl.zst"])
def test_a_cut_off_file_is_never_read_as_a_shorter_one(tmp_path, corpus, out, documents, name):
    path = tmp_path / name
    pq.write_table(pa.table({"text": documents}), path)
    data = {"gz": gzip.compress, "zst": zstandard.compress}.get(path.suffix[1:], lambda _: path.read_bytes())(
        corpus.read_bytes()
    )
    path.write_bytes(data[:-50])
    assert fim_cli("transform", path, "-o", out, "--on-error", "skip").refused(name, "cut off")


def test_a_stale_or_accidental_declaration_garbles_nothing(tmp_path, out):
    texts = [
        '<?xml version="1.0" encoding="utf-16"?>\n<a>hi</a>\n',
        "// Fallback encoding: latin1\ncafé",
        '# decoding: unicode_escape\n"a\\nb"',
    ]
    assert read(out, tree(tmp_path / "src", {f"{i}.c": text for i, text in enumerate(texts)})) == texts


@pytest.mark.parametrize("given", ["", "*", "*.jsonl"])
def test_only_the_training_split_is_read_unless_split_says_otherwise(tmp_path, out, given):
    training = ["contest.jsonl", "licensed.jsonl", "readme.jsonl", "train.jsonl"]
    held_out = [
        f"{name}.jsonl"
        for name in ("code-test-00001", "dev", "eval", "test", "testData", "val", "valset", "validation")
    ]
    files = {name: json.dumps({"text": name}) for name in training + held_out}
    root = tree(tmp_path / "data", files | {"README.md": "about"})
    assert read(out, root / given) == training
    assert {os.path.basename(entry["file"]) for entry in read_lines(out / "ignored.jsonl")} >= set(held_out)
    assert read(tmp_path / "all", root / given, "--split", "all") == sorted(files)
    assert read(tmp_path / "named", root / "test.jsonl") == ["test.jsonl"]


def test_within_a_training_folder_a_name_must_open_with_a_held_out_word(tmp_path, out):
    names = ["testset/a.jsonl", "train/test.jsonl", "train/web-dev.jsonl"]
    assert read(out, tree(tmp_path / "data", {name: json.dumps({"text": name}) for name in names})) == names[2:]


def test_a_bad_first_record_can_be_skipped(tmp_path, out):
    assert read(out, write_lines(tmp_path / "c.jsonl", [{"id": 1}, {"text": "a"}]), "--on-error", "skip") == ["a"]
