"""The folders and loader states that each release stored open, verify and resume."""

import json
import shutil

import pytest
import stored
from pinned import folder_content
from support import fim_cli, manifest, read_lines, rows_of, slow_except, write_lines

import fim

RUNS = [(release, name) for release, runs in stored.RUNS.items() for name in runs]
QUICK = [("311ee59", "spaces"), ("7c48ed8", "rows"), ("7c48ed8", "filtered"), ("7c48ed8", "context")]
# The runs whose rules have had no correction. They keep their shards.
UNCHANGED = {
    "311ee59": {"texts", "rows", "chunks", "repositories"},
    "7c48ed8": {"texts", "decontaminated", "rows", "chunks", "repositories", "headers", "spaces", "accents", "masks"},
}
STATES = [
    (release, name, kind)
    for release in stored.LOADERS
    for name in stored.LOADERS[release]
    for kind in ("packer", "dataset")
]


@pytest.fixture(params=slow_except(RUNS, *QUICK), ids=" ".join)
def work(request, tmp_path):
    release, name = request.param
    if name == "pairs":
        request.getfixturevalue("gpt2")  # it was begun without a tokenizer
    return release, name, stored.unpack(release, tmp_path)


def test_a_finished_folder_inspects_and_verifies_against_its_inputs(work):
    release, name, folder = work
    out = folder / "finished" / name
    before = folder_content(out), (out / "manifest.json").read_bytes()
    assert "Documents" in fim_cli("inspect", out).out
    verified = fim_cli("verify", out, "--workers", 1, "--json").json
    assert verified["inputs_compared"]
    assert verified["examples_checked"]
    assert ("were not made again" in " ".join(verified["not_checked"])) == (name != "masks")

    again = stored.run(folder, stored.RUNS[release][name], out).json
    assert (again["complete"], again["units_run"]) == (True, 0)
    assert "finished by fim-toolkit 0.1.0" in " ".join(again["warnings"])
    assert (folder_content(out), (out / "manifest.json").read_bytes()) == before


def test_an_unfinished_folder_keeps_its_settings_and_is_finished_by_the_same_command(work):
    release, name, folder = work
    out, command = folder / "unfinished" / name, stored.RUNS[release][name]
    is_unchanged = name in UNCHANGED[release]
    first = stored.run(folder, command, out, "--part", "0/2").json
    assert ("its shards are made again" in " ".join(first["warnings"])) != is_unchanged
    assert (first["units_run"] == 0) == is_unchanged
    settings = stored.run(folder, command, out).json["settings"]

    released = folder / "finished" / name
    for option in ("filter", "decontaminate", "level", "overflow", "holdout", "max_tokens"):
        assert settings.get(option) == manifest(released)["settings"].get(option)
    verified = fim.verify(out, workers=1)
    assert (verified["inputs_compared"], verified["not_checked"]) == (True, [])
    if is_unchanged:
        assert folder_content(out)["shards"] == folder_content(released)["shards"]


def test_an_unfinished_folder_refuses_other_options_and_inputs_and_loses_nothing(tmp_path):
    folder = stored.unpack("7c48ed8", tmp_path)
    out, command = folder / "unfinished/filtered", stored.RUNS["7c48ed8"]["filtered"]
    before = rows_of(out)
    assert stored.run(folder, command, out, "--seed", 1).refused("--seed")
    assert stored.run(folder, command, out, "--filter", "none").refused("--filter")
    assert stored.run(folder, command, out, "--decontaminate", "humaneval").refused("--decontaminate")
    other = shutil.copy(folder / "corpus.jsonl", folder / "other.jsonl")
    assert stored.run(folder, command.replace("FOLDER/corpus.jsonl", str(other)), out).refused("inputs changed")
    assert rows_of(out) == before != []


@pytest.mark.parametrize("name", ["filtered", "pairs"])
def test_a_finished_folder_is_really_held_against_its_inputs_and_lists(tmp_path, name):
    folder = stored.unpack("7c48ed8", tmp_path)
    out = folder / "finished" / name
    if name == "pairs":
        for path in folder.glob("repos/r0/**/*.py"):
            path.write_bytes(path.read_bytes().swapcase())
    else:
        write_lines(out / "filtered.jsonl", read_lines(out / "filtered.jsonl")[1:])
    assert fim_cli("verify", out, "--workers", 1).refused("part-0000")


@pytest.mark.parametrize("state", slow_except(STATES, ("7c48ed8", "plain", "packer")), ids=" ".join)
def test_a_loader_state_keeps_its_place(tmp_path, state):
    release, name, kind = state
    saved = json.loads((stored.unpack(release, tmp_path) / "states.json").read_text())[f"{name} {kind}"]
    loader = stored.loaders(**stored.LOADERS[release][name])[kind]
    loader.load_state_dict(saved["state"])
    rest = stored.ids_of(loader)
    if release == "7c48ed8" or name == "plain":
        assert rest == saved["after"]
        return
    # The cuts were corrected. With `bytes`, the same text gives the same bytes in some order.
    text, released_text = ([byte for row in rows for byte in row if byte < 256] for rows in (rest, saved["after"]))
    if name == "chunks":  # the example in progress starts over
        assert len(released_text) <= len(text) <= len(released_text) + 64 * stored.ROWS_TAKEN
    else:
        assert sorted(text) == sorted(released_text)
