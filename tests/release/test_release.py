"""Today's code gives what commit 311ee59 gave, and finishes what that commit began."""

import json

import golden
import pytest
import unfinished
from pinned import HERE, digest
from support import slow_except

EXPECTED = json.loads((HERE / "expected.json").read_text())
CASES = golden.cases()


# The quick run takes every seventh case, which meets every kind, preset and span.
@pytest.mark.parametrize("name", slow_except(EXPECTED["golden"], *list(EXPECTED["golden"])[::7]))
def test_the_output_is_the_releases(tmp_path, name):
    assert digest(CASES[name](tmp_path)) == EXPECTED["golden"][name]


def test_stored_work_is_finished_as_the_release_finished_it(tmp_path):
    assert unfinished.finish(tmp_path) == EXPECTED["finished"]
