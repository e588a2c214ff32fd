import random

import pytest
from support import column, fim_cli, manifest, shard_bytes, write_lines

import fim

REPOSITORIES = {
    f"org/r{r}": {f"src/f{f}.py": f"x{r} = [{f}, '漢']\n" * (3 * f + 1) for f in range(r % 7 + 1)} for r in range(25)
}
GROUPED = "--repo-field", "name", "--path-field", "file"


@pytest.fixture
def scattered(tmp_path):
    records = [
        {"name": name, "file": path, "content": text}
        for name, files in REPOSITORIES.items()
        for path, text in files.items()
    ]
    random.Random(0).shuffle(records)
    write_lines(tmp_path / "in/a.jsonl", records[:40])
    write_lines(tmp_path / "in/b.jsonl", records[40:])
    return tmp_path / "in", list(dict.fromkeys(record["name"] for record in records))


@pytest.mark.parametrize("order", ["random", "path"])
def test_scattered_files_give_what_python_gives_for_whole_repositories(scattered, out, order):
    folder, names = scattered
    options = "--preset", "starcoder2", "--file-order", order, "--metadata-rate", 0.5, "--keep-columns", "name"
    fim_cli("transform", folder, "-o", out, *GROUPED, *options, "--shard-size", "3K", "--workers", 1)
    expected = [
        fim.Transform("starcoder2")(fim.Repository(n, REPOSITORIES[n], order=order, metadata_rate=0.5)) for n in names
    ]
    assert (column(out, "text"), column(out, "name")) == (expected, names)
    assert (manifest(out)["stats"]["repositories"], manifest(out)["stats"]["documents"]) == (25, 94)


@pytest.mark.slow
@pytest.mark.parametrize("preset", [name for name, preset in fim.PRESETS.items() if preset.file])
@pytest.mark.parametrize("level", ["text", "document", "context"])
def test_every_separator_survives_and_the_output_verifies(scattered, out, preset, level):
    """Under `carry`, since `spread` repeats separators along with the paths."""
    ids = (
        ()
        if level == "text"
        else ("--tokenizer", "bytes", "--context-length", 48, "--level", level, "--overflow", "carry")
    )
    fim_cli("transform", scattered[0], "-o", out, *GROUPED, "--preset", preset, "--rate", 0.9, "--span", "syntax", *ids)
    assert fim_cli("verify", out, "--json").json["inputs_compared"]
    assert manifest(out)["stats"]["spans"]["syntax"] > 50
    if ids:
        separator = manifest(out)["special_ids"]["file"]
        assert sum(row.count(separator) for row in column(out, "input_ids")) == 94 - 25 * (
            preset in ("olmo", "codegemma")
        )


@pytest.mark.slow
def test_workers_parts_and_a_rewritten_shard_give_the_same_bytes(scattered, tmp_path):
    options = "--preset qwen --level context --tokenizer bytes --shard-size 2K".split()
    command = "transform", scattered[0], *GROUPED, *options
    fim_cli(*command, "-o", tmp_path / "a", "--workers", 2)
    for part in ("1/2", "2/2"):
        fim_cli(*command, "-o", tmp_path / "b", "--part", part, "--workers", 1)
    (tmp_path / "b/data/part-00002.parquet").unlink()
    fim_cli(*command, "-o", tmp_path / "b", "--workers", 1)
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")
    assert manifest(tmp_path / "a") == manifest(tmp_path / "b")
    assert not (tmp_path / "b/.fim/staged").exists()


def test_a_source_folder_is_a_repository(tmp_path, out):
    for name in ("one/a.py", "one/b/c.py", "two/a.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    options = "--preset qwen --rate 0 --repo-field repo --file-order path".split()
    fim_cli("transform", tmp_path / "one", tmp_path / "two", "-o", out, *options)
    assert column(out, "text") == [
        "<|repo_name|>one\n<|file_sep|>a.py\none/a.py<|file_sep|>b/c.py\none/b/c.py",
        "<|repo_name|>two\n<|file_sep|>a.py\ntwo/a.py",
    ]


def test_a_repository_past_the_document_limit_goes_on_as_another(scattered, out, monkeypatch):
    monkeypatch.setattr("fim._pipeline.grouping.DOCUMENT_LIMIT", 900)
    stats = fim_cli("transform", scattered[0], "-o", out, *GROUPED, "--preset", "qwen", "--json").json["stats"]
    assert stats["rows"] > 25
    assert sum(text.count("<|file_sep|>") for text in column(out, "text")) == 94


def test_a_file_without_a_repository_is_a_bad_record(tmp_path, out):
    corpus = write_lines(tmp_path / "c.jsonl", [{"name": name, "file": "a", "text": "x"} for name in (7, None)])
    assert fim_cli("transform", corpus, "-o", out, *GROUPED, "--preset", "qwen").refused("line 2", "'name' is None")


def test_two_folders_of_one_name_stay_two_repositories(tmp_path, out):
    for owner in "ab":
        (tmp_path / owner / "utils").mkdir(parents=True)
        (tmp_path / owner / "utils/m.py").write_text(owner)
    fim_cli("transform", tmp_path / "*/utils", "-o", out, "--preset", "qwen", "--rate", 0, "--repo-field", "repo")
    assert column(out, "text") == [f"<|repo_name|>utils\n<|file_sep|>m.py\n{owner}" for owner in "ab"]
