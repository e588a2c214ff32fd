"""The examples in the README and the docs run. A block fenced as `console` needs a model or a server, and does not.

The tests never download `cl100k_base`. A page that names it runs twice: with the name of an encoding that the
tests train in its place, and as written where the published ranks are at hand.
"""

import os
import re
import shutil
import sys

import pytest
from support import BIN, ROOT, code_documents, run, write_lines

from infilling_eval import load_benchmark

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def pages_with_examples():
    for page in PAGES:
        examples = "".join(code for _, code in FENCE.findall(page.read_text()))
        if "cl100k_base" in examples:
            yield pytest.param(page, "trained_large", id=f"{page.name}-trained_large")
            yield pytest.param(page, "cl100k_base", id=f"{page.name}-cl100k_base")
        elif examples:
            yield pytest.param(page, "trained_large", id=page.name)


@pytest.mark.slow
@pytest.mark.parametrize(("page", "encoding"), list(pages_with_examples()), indirect=["encoding"])
def test_the_examples_run(gpt2, tmp_path, page, encoding):
    texts = code_documents(12, 3000)
    write_lines(
        tmp_path / "corpus.jsonl", ({"text": t, "path": f"f{i}.py", "repo": f"r{i % 3}"} for i, t in enumerate(texts))
    )
    write_lines(tmp_path / "go.jsonl", ({"text": f"package p{number}\n" * 99} for number in range(9)))
    samples = [{"task_id": p.task_id, "completion": p.canonical_solution} for p in load_benchmark("single_line")]
    write_lines(tmp_path / "samples.jsonl", samples)
    write_lines(tmp_path / "other.jsonl", [samples[0] | {"completion": ""}, *samples[1:]])
    for folder in ("configs", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    blocks = FENCE.findall(page.read_text().replace("cl100k_base", encoding.name))
    for kind, code in blocks:
        if kind == "toml":  # its first line is a comment with its name
            (tmp_path / code.split()[1]).write_text(code)
    environment = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    for kind, command in (("sh", ["bash", "-euo", "pipefail", "-c"]), ("python", [sys.executable, "-c"])):
        ran = run(*command, "\n".join(code for own, code in blocks if own == kind), cwd=tmp_path, env=environment)
        assert ran.code == 0, ran.err


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page.name, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], (
                    page.name,
                    anchor,
                )
    assert all(f"docs/{page.name}" in PAGES[0].read_text() for page in PAGES[1:])
