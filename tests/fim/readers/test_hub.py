"""Hub datasets, against a loopback mock. The Hub's libraries read their endpoint on import, so each run is a process."""

import json
import os
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from mock_hub import NAME, serving_hub
from support import column, fim_cli, run, write_corpus

# `datasets` would also ask the dataset viewer, which has a host name of its own.
COMMAND = "import datasets, fim._cli.main as m; datasets.config.USE_PARQUET_EXPORT = False; m.main()"
CARD = {"README.md": "A dataset."}


@pytest.fixture
def hub():
    with serving_hub() as server:
        yield server


@pytest.fixture
def fim(hub, tmp_path):
    def command(*arguments, token=""):
        settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_CACHE": str(tmp_path / "hf/hub")}
        settings |= {"HF_TOKEN": token, "HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1", "NO_PROXY": "127.0.0.1"}
        return run(sys.executable, "-c", COMMAND, *arguments, "--workers", 1, "--json", env=os.environ | settings)

    return command


def files(kind, **texts):
    """A file for each text, in the folder that its keyword names."""
    made = dict(CARD)
    for folder, each in texts.items():
        for text in each:
            sink = pa.BufferOutputStream()
            pq.write_table(pa.table({"text": [text]}), sink)
            forms = {
                "jsonl": json.dumps({"text": text}),
                "csv": f"text\n{text}\n",
                "parquet": sink.getvalue().to_pybytes(),
            }
            made[f"{folder}/{text}.{kind}"] = forms[kind]
    return made


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["parquet", "csv"])
def test_a_revision_and_a_folder_are_chosen(hub, fim, out, kind):
    hub.commit(files(kind, python=["a", "b"], go=["c"]), "v1")
    hub.commit(files(kind, python=["d"], go=["e"]))
    assert fim("transform", NAME, "-o", out, "--rate", 0, "--revision", "v1", "--data-dir", "python").json["complete"]
    assert column(out, "text") == ["a", "b"]


@pytest.mark.slow
def test_a_url_names_both(hub, fim, out):
    commit = hub.commit(files("jsonl", python=["a"], go=["c"]))
    hub.commit(files("jsonl", python=["d"]))
    assert fim("transform", f"hf://datasets/{NAME}@{commit}/python", "-o", out, "--rate", 0).json["complete"]
    assert column(out, "text") == ["a"]


@pytest.mark.slow
@pytest.mark.parametrize(("flag", "value"), [("--revision", "nope"), ("--data-dir", "rust")])
def test_one_that_the_dataset_lacks_is_named(hub, fim, out, flag, value):
    hub.commit(files("jsonl", python=["a"]))
    assert fim("transform", NAME, "-o", out, flag, value).refused(flag, value)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["jsonl", "csv"])
def test_a_run_resumes_at_its_commit(hub, fim, out, kind):
    commit = hub.commit(files(kind, data=["a", "b"]))
    command = "transform", NAME, "-o", out, "--rate", 0, "--shard-size", 12
    assert not fim(*command, "--part", "0/2").json["complete"]
    hub.commit(files(kind, data=["a", "c", "d"]))
    [warning] = fim(*command).json["warnings"]
    assert (commit in warning, column(out, "text")) == (True, ["a", "b"])
    assert fim("verify", out).json["inputs_compared"]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "given"), [("parquet", NAME), ("csv", NAME), ("jsonl", f"hf://datasets/{NAME}/data")])
def test_a_gated_dataset_is_named_with_its_remedy(hub, fim, out, kind, given):
    hub.commit(files(kind, data=["a"]))
    hub.token = "let-me-in"
    ran = fim("transform", given, "-o", out, "--on-error", "skip")
    assert ran.refused("401", f"{NAME} is gated", "HF_TOKEN")
    assert "damaged" not in ran.err
    assert fim("transform", given, "-o", out, token=hub.token).json["stats"]["documents"] == 1


@pytest.mark.slow
def test_a_folder_of_a_local_dataset(tmp_path, out):
    for language in ("python", "go"):
        write_corpus(tmp_path / f"dataset/{language}/c.jsonl", [language])
    assert fim_cli("transform", tmp_path / "dataset", "-o", out, "--rate", 0, "--data-dir", "go").code == 0
    assert column(out, "text") == ["go"]


@pytest.mark.parametrize("flag", ["--revision", "--data-dir"])
def test_neither_is_taken_where_it_has_no_effect(corpus, out, flag):
    assert fim_cli("transform", corpus, "-o", out, flag, "x").refused(f"{flag} x applies to a Hub dataset")
