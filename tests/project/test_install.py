"""Installed outside the checkout. The dependencies are borrowed from this environment, to keep it quick."""

import hashlib
import shutil
import site
import subprocess
import sys
import venv

import pytest
from support import ROOT, run, write_corpus, write_lines

from fim._base.humaneval import SHA256


def copy_of_the_source(folder):
    """Without HumanEval's file, as in a fresh clone."""
    for name in ("fim", "infilling_eval"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("humaneval_data", "__pycache__"))
    for name in ("pyproject.toml", "hatch_build.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git", "editable"])
def test_both_commands_work_from_an_install(tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH")  # it may lead back to the checkout
    if source == "wheel":  # built from the sdist
        assert run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT).code == 0
        [target] = (tmp_path / "dist").glob("*.whl")
    elif source == "editable":
        target = f"--editable={copy_of_the_source(tmp_path / 'clone')}"
    elif (ROOT / ".git").exists():
        target = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("There is no .git to install from. Get the project with `git clone`.")
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env/bin/python"
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps", target], check=True
    )
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    write_corpus(tmp_path / "c.jsonl", ["x = 1\n" * 99])
    write_lines(
        tmp_path / "s.jsonl",
        [{"task_id": "SingleLineInfilling/HumanEval/2/L0", "completion": "    return number % 1\n"}],
    )

    def command(name, *arguments):
        return run(tmp_path / "env/bin" / name, *arguments, cwd=tmp_path)

    place = tmp_path / "clone" if source == "editable" else packages
    assert str(place) in command("python", "-c", "import fim; print(fim.__file__)").out
    assert all((place / name / "py.typed").exists() for name in ("fim", "infilling_eval"))
    assert command(
        "fim", "transform", "c.jsonl", "-o", "out", "--level", "context", "--tokenizer", "bytes", "--json"
    ).json["complete"]
    assert command("fim-eval", "s.jsonl", "--partial", "--json").json["pass@1"] == 1
    assert command("fim-eval", "report", "s.jsonl_results.jsonl").code == 0

    [metadata] = packages.glob("fim_toolkit-*/METADATA")
    [requirement] = [line for line in metadata.read_text().splitlines() if line.startswith("Requires-Dist: human")]
    assert requirement == "Requires-Dist: human-eval; extra == 'dev'"
    data = place / "fim/_base/humaneval_data/HumanEval.jsonl.gz"
    assert hashlib.sha256(data.read_bytes()).hexdigest() == SHA256
    assert "Copyright (c) OpenAI" in data.with_name("LICENSE").read_text()
    data.write_bytes(b"damaged")
    assert command("fim-eval", "s.jsonl", "--partial").refused("not that of OpenAI's", "pip install")
    data.unlink()
    assert command("fim-eval", "s.jsonl", "--partial").refused("is missing", "pip install")


@pytest.mark.slow
def test_the_build_refuses_a_data_file_with_another_hash(tmp_path):
    module = copy_of_the_source(tmp_path) / "fim/_base/humaneval.py"
    module.write_text(module.read_text().replace(SHA256, "0" * 64))
    built = run(sys.executable, "-m", "build", "--wheel", tmp_path)
    assert built.code != 0
    assert "not that of OpenAI's HumanEval" in built.out + built.err
