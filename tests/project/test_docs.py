"""The examples in the README and the docs run. A block fenced as `console` needs a server or a cluster, and does not."""

import os
import re
import sys

import pytest
from support import BIN, ROOT, code_documents, run, write_lines

from infilling_eval import load_benchmark

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(python|sh|toml)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.name)
def test_the_examples_run(gpt2, tiktoken_encoding, tmp_path, page):
    texts = code_documents(12, 3000)
    write_lines(
        tmp_path / "corpus.jsonl", ({"text": t, "path": f"f{i}.py", "repo": f"r{i % 3}"} for i, t in enumerate(texts))
    )
    samples = [{"task_id": p.task_id, "completion": p.canonical_solution} for p in load_benchmark("single_line")]
    write_lines(tmp_path / "samples.jsonl", samples)
    write_lines(tmp_path / "other.jsonl", [samples[0] | {"completion": ""}, *samples[1:]])
    (tmp_path / "configs").symlink_to(ROOT / "configs")
    blocks = FENCE.findall(page.read_text())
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
