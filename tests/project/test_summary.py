"""A test run ends by saying what did not run. These run pytest on a few tests of their own, with our conftest.py."""

import shutil
import sys

import pytest
from support import ROOT, run

TESTS = """
import pytest

@pytest.mark.parametrize("name", ["p50k_base", "cl100k_base"])
def test_published(tiktoken_encoding, name):
    tiktoken_encoding(name)

@pytest.mark.skip("Install a wombat.")
def test_wombat(): ...

@pytest.mark.slow
def test_marked(): ...

def test_from_the_hub(gpt2): ...

def test_plain(): ...
"""


@pytest.mark.slow
def test_skips_are_grouped_by_reason_and_slow_tests_are_named(tmp_path):
    folder = tmp_path / "clone" / "tests"  # no shared/ lies beside this clone
    shutil.copytree(ROOT / "tests/plugins", folder / "plugins")
    for name in ("conftest.py", "support.py", "vocabularies.py"):
        shutil.copy(ROOT / "tests" / name, folder)
    (folder / "test_some.py").write_text(TESTS)

    def last_lines(*arguments):
        ran = run(sys.executable, "-m", "pytest", "--color=no", *arguments, cwd=folder)
        assert ran.code == 0, ran.out
        return [line for line in ran.out.partition("what did not run")[2].splitlines()[1:] if line]

    published, wombat, slow, closing = last_lines("-m", "not slow")
    assert published.startswith("2 skipped: ../shared/data/tokenizers/tiktoken is missing. Point TIKTOKEN_CACHE_DIR")
    assert wombat == "1 skipped: Install a wombat."
    assert slow.startswith("The slow tests were left out")
    assert "1 passed, 3 skipped, 2 deselected" in closing
    assert last_lines("-k", "test_plain")[:-1] == ["Nothing was skipped."]
