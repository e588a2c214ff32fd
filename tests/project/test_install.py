"""Installed outside the checkout. The dependencies are borrowed from this environment, to keep it quick."""

import site
import subprocess
import sys
import venv

import pytest
from support import ROOT, run, write_corpus, write_lines


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_both_commands_work_from_an_install(tmp_path, monkeypatch, source):
    monkeypatch.delenv("PYTHONPATH")  # it may lead back to the checkout
    if source == "wheel":
        assert run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", ROOT).code == 0
        [target] = (tmp_path / "dist").glob("*.whl")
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

    assert str(packages) in command("python", "-c", "import fim; print(fim.__file__)").out
    assert all((packages / name / "py.typed").exists() for name in ("fim", "infilling_eval"))
    assert command(
        "fim", "transform", "c.jsonl", "-o", "out", "--level", "context", "--tokenizer", "bytes", "--json"
    ).json["complete"]
    assert command("fim-eval", "s.jsonl", "--partial", "--json").json["pass@1"] == 1
    assert command("fim-eval", "report", "s.jsonl_results.jsonl").code == 0
