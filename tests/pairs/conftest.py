import pytest
from support import STDLIB, rows_of, write_tree

import fim


@pytest.fixture(scope="session")
def sources():
    """Real files that import each other, by path."""
    paths = [
        *sorted(STDLIB.glob("json/*.py")),
        *sorted(STDLIB.glob("tomllib/*.py")),
        *sorted(STDLIB.glob("wsgiref/*.py")),
    ]
    return {path.relative_to(STDLIB).as_posix(): path.read_text("utf-8") for path in paths}


@pytest.fixture(scope="session")
def repository(tmp_path_factory, sources):
    return write_tree(tmp_path_factory.mktemp("pairs") / "lib", sources)


@pytest.fixture
def pairs_of(tmp_path, out):
    """Makes the pairs of a folder, or of some files by path."""

    def make(files, **options):
        folder = write_tree(tmp_path / "shop", files) if isinstance(files, dict) else files
        fim.make_pairs(folder, out, **{"preset": "qwen", "holdout": 0, "workers": 1} | options)
        return rows_of(out)

    return make
