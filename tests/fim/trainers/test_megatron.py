"""The blend file, and what Megatron's own builder makes of it."""

import json
import re
import shutil
import sys
from collections import Counter

import pytest
from support import ROOT, code_documents, column, fim_cli, manifest, run, write_corpus

import fim

LENGTH = 64
PACKED = {"level": "context", "context_length": LENGTH}

# For each blend file, builds the data as pretrain_gpt.py does, and prints every sample's input.
BUILD = """
import json, sys, types, torch
from megatron.core.datasets.blended_megatron_dataset_builder import BlendedMegatronDatasetBuilder
from megatron.core.datasets.gpt_dataset import GPTDataset, GPTDatasetConfig
from megatron.core.datasets.utils import get_blend_from_list

torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
length, size, end = map(int, sys.argv[1:4])
tokenizer = types.SimpleNamespace(vocab_size=300, eod=end, unique_identifiers={})
results = []
for path in sys.argv[4:]:
    config = GPTDatasetConfig(
        random_seed=0, sequence_length=length, blend=get_blend_from_list(open(path).read().split()), split="100,0,0",
        path_to_cache="cache", tokenizer=tokenizer, reset_position_ids=False, reset_attention_mask=False, eod_mask_loss=False,
    )
    samples, _, _ = BlendedMegatronDatasetBuilder(GPTDataset, [size, 0, 0], lambda: True, config).build()
    results.append([samples[index]["tokens"].tolist() for index in range(len(samples))])
print(json.dumps(results))
"""


@pytest.fixture
def transform(tmp_path):
    """Writes shards of unlike sizes."""
    texts = [f"{index} {text}" for index, text in enumerate(code_documents(14, 500))]
    corpus = write_corpus(tmp_path / "corpus.jsonl", texts)

    def into(folder, **options):
        options = {"to": "megatron", "tokenizer": "bytes", "shard_size": 1500, "workers": 1} | options
        return fim.transform_corpus(corpus, folder, **options)

    return into


def lines_of(folder):
    return (folder / "blend.txt").read_text().splitlines()


def expected_lines(folder, place):
    return [f"{shard['rows']} {place}{shard['file'].removesuffix('.bin')}" for shard in manifest(folder)["shards"]]


def not_checked(folder):
    return fim.verify(folder, workers=1)["not_checked"]


@pytest.mark.slow
def test_megatrons_builder_gives_three_epochs_of_whole_rows(transform, tmp_path, out, monkeypatch):
    pytest.importorskip("megatron", reason="megatron-core is installed only on Python 3.13 and earlier")
    transform(out, **PACKED)
    transform(tmp_path / "table", to="parquet", **PACKED)
    rows = Counter(map(tuple, column(tmp_path / "table", "input_ids")))
    assert len({shard["rows"] for shard in manifest(out)["shards"]}) > 2
    unweighted = tmp_path / "unweighted.txt"
    unweighted.write_text(" ".join(line.split()[1] for line in lines_of(out)))
    elsewhere = tmp_path / "trainer"
    elsewhere.mkdir()
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")

    size, end = 3 * rows.total(), manifest(out)["special_ids"]["end"]
    built = run(sys.executable, "-c", BUILD, LENGTH, size, end, out / "blend.txt", unweighted, cwd=elsewhere)
    assert built.code == 0, built.err
    samples, without_weights = json.loads(built.out.splitlines()[-1])
    assert len(samples) >= size
    seen = Counter(map(tuple, samples))
    assert seen.keys() == rows.keys()
    assert all(abs(seen[row] - 3 * count) <= 1 for row, count in rows.items())  # a shard's last epoch is ragged
    assert len(without_weights) <= rows.total()
    assert not_checked(out) == []


def test_the_weight_is_the_rows_and_the_manifest_does_not_depend_on_the_place(transform, tmp_path, out, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert transform("out", **PACKED)["warnings"] == []
    assert lines_of(out) == expected_lines(out, f"{out}/")
    transform(tmp_path / "other", **PACKED)
    assert (tmp_path / "other/manifest.json").read_bytes() == (out / "manifest.json").read_bytes()


@pytest.mark.parametrize(
    "encoding", ["trained_edit", pytest.param("trained_large", marks=pytest.mark.slow)], indirect=True
)
def test_the_weight_is_the_tokens_where_rows_differ_in_length(transform, tmp_path, out, encoding):
    transform(out, level="document", tokenizer=encoding.name)
    transform(tmp_path / "lines", to="jsonl", tokenizer=encoding.name)
    shards = [path.read_text().splitlines() for path in sorted((tmp_path / "lines/data").iterdir())]
    tokens = [sum(len(json.loads(line)["input_ids"]) for line in shard) for shard in shards]
    assert [int(line.split()[0]) for line in lines_of(out)] == tokens


def test_a_copy_is_noticed_and_gets_its_own_paths(transform, tmp_path, out):
    transform(out, **PACKED)
    copy = shutil.copytree(out, tmp_path / "copy")
    (doubt,) = not_checked(copy)
    assert "blend.txt" in doubt
    summary = transform(copy, **PACKED)
    assert (summary["units_run"], summary["warnings"]) == (0, [])
    assert lines_of(copy) == expected_lines(out, f"{copy}/")
    assert not_checked(copy) == not_checked(out) == []


def test_the_documented_command_mends_a_moved_folder(transform, tmp_path, out):
    transform(out, **PACKED)
    moved = out.rename(tmp_path / "moved")
    (command,) = re.findall(r"^\$ (sed .*)", (ROOT / "docs/loaders.md").read_text(), re.MULTILINE)
    assert run("bash", "-c", command, cwd=moved).code == 0
    assert lines_of(moved) == expected_lines(moved, f"{moved}/")
    assert not_checked(moved) == []


def test_a_folder_without_one_verifies_and_gets_one(transform, out):
    transform(out, **PACKED)
    written = (out / "manifest.json").read_bytes()
    (out / "blend.txt").unlink()
    (out / ".fim/blend").unlink()
    assert not_checked(out) == []
    assert transform(out, **PACKED)["units_run"] == 0
    assert lines_of(out) == expected_lines(out, f"{out}/")
    assert (out / "manifest.json").read_bytes() == written


def test_one_that_the_user_edited_is_left_alone(transform, out):
    transform(out, **PACKED)
    (out / "blend.txt").write_text("1 mine\n")
    (warning,) = transform(out, **PACKED)["warnings"]
    assert "blend.txt is not as a run wrote it" in warning
    assert lines_of(out) == ["1 mine"]
    assert len(not_checked(out)) == 1


@pytest.mark.parametrize("name", ["my data", "my\tdata", "my\u00a0data"])
def test_whitespace_in_the_path_gives_relative_prefixes_and_a_warning(transform, tmp_path, name):
    folder = tmp_path / name / "out"
    (warning,) = transform(folder, **PACKED)["warnings"]
    assert "Start the trainer there" in warning
    assert lines_of(folder) == expected_lines(folder, "")
    assert not_checked(folder) == []


def test_the_manifest_waits_for_it(transform, out, monkeypatch):
    def fail(folder, manifest):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("fim._writers.manifest.write_blend", fail)
        with pytest.raises(KeyboardInterrupt):
            transform(out, **PACKED)
    assert not (out / "manifest.json").exists()
    assert transform(out, **PACKED)["complete"]
    assert lines_of(out) == expected_lines(out, f"{out}/")


def test_a_users_file_of_that_name_stops_only_a_megatron_run(transform, tmp_path, out):
    out.mkdir()
    (out / "blend.txt").write_text("two parts arabica\n")
    with pytest.raises(fim.FimError, match=r"already holds blend\.txt"):
        transform(out)
    empty = write_corpus(tmp_path / "empty.jsonl", [""])
    assert fim_cli("transform", empty, "-o", out).refused("holds no documents")  # which clears the folder
    assert transform(out, to="parquet")["warnings"] == []
    assert not_checked(out) == []
    assert lines_of(out) == ["two parts arabica"]
