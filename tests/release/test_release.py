"""Today's code gives what commit 7c48ed8 gave."""

import json

import golden
import pytest
from pinned import HERE, digest
from support import slow_except

EXPECTED = json.loads((HERE / "expected.json").read_text())
CASES = golden.cases()


# The quick run takes every eleventh case, which meets every kind, preset and span.
@pytest.mark.parametrize("name", slow_except(EXPECTED, *list(EXPECTED)[::11]))
def test_the_output_is_the_releases(tmp_path, name):
    assert digest(CASES[name](tmp_path)) == EXPECTED[name]
