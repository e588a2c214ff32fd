"""What users stored in format version 1 must always open. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import pytest
from support import column, eval_cli, fim_cli, manifest, read_lines, undo

import fim

FIXTURES = Path(__file__).with_name("version_1")
TEXTS = [record["text"] for record in read_lines(FIXTURES / "corpus.jsonl")]


@pytest.fixture
def stored(tmp_path):
    return Path(shutil.copytree(FIXTURES, tmp_path / "stored"))


@pytest.mark.slow
def test_an_output_folder_opens_and_verifies_against_its_input(stored):
    import datasets

    out = stored / "output"
    rows = column(out, "input_ids")
    assert list(datasets.load_dataset(str(out), split="train")["input_ids"]) == rows
    assert undo(rows, manifest(out)["special_ids"]) == "".join(TEXTS).encode()
    assert len(fim_cli("inspect", out, "--json").json["examples"]) == 2
    assert not fim_cli("verify", out, "--json").json["inputs_compared"]
    record = out / ".fim/run.json"
    record.write_text(record.read_text().replace("/example/", f"{stored}/"))
    assert fim_cli("verify", out, "--json").json["inputs_compared"]


def test_loader_states_resume(stored):
    from fim.torch import PackedDataset

    saved, encoder = json.loads((stored / "loader.json").read_text()), fim.Encoder(fim.Transform(), "bytes")
    packer, dataset = fim.Packer(TEXTS, encoder, 48), PackedDataset(TEXTS, encoder, 48)
    packer.load_state_dict(saved["packer"]["state"])
    dataset.load_state_dict(saved["dataset"]["state"])
    assert [row.tolist() for row in packer] == saved["packer"]["rest"]
    assert [row["input_ids"].tolist() for row in dataset] == saved["dataset"]["rest"]


def test_samples_resume_and_results_open(stored):
    from mock_server import serving

    with serving() as server:
        options = "--benchmark", "single_line", "--backend", "openai", "--model", "m", "--preset", "qwen", "--limit", 4
        assert (
            eval_cli("generate", *options, "--base-url", server.url, "-o", stored / "samples.jsonl", "--json").json[
                "new"
            ]
            == 1
        )
    assert (
        eval_cli("report", stored / "results.jsonl", "-o", stored / "r.html", "--json").json["runs"][0]["pass@1"]
        == 2 / 3
    )
    assert '"isolation":"strict"' in (stored / "r.html").read_text()
    assert eval_cli(stored / "results.jsonl", "--partial", "--json").json["pass@1"] == 2 / 3
