import random

import pytest
from support import STDLIB, rows_of, write_tree
from tokenizers.pre_tokenizers import Digits, Sequence
from vocabularies import trained_tokenizer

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


@pytest.fixture(scope="session")
def near_copies():
    """Twelve unrelated modules, each as it is, with one line changed, with a comment, with tabs, and doubled in size."""
    draw = random.Random(0)
    files = {}
    for number in range(12):
        names = [f"{draw.choice(['load', 'save', 'find'])}_{draw.randrange(10**4)}" for _ in range(8)]
        text = "".join(f"def {name}(items):\n    return total(items, {name.upper()})\n" for name in names)
        files[f"v1/m{number}.py"] = text
        files[f"v2/m{number}.py"] = text.replace(f"total(items, {names[4].upper()})", "len(items)")
        files[f"fork/m{number}.py"] = "# Forked for our own needs.\n" + text
        files[f"grown/m{number}.py"] = text + "".join(f"size_{number}_{n} = limit({n}, {number})\n" for n in range(20))
        files[f"tabs/m{number}.py"] = text.replace("    ", "\t")
    return files


@pytest.fixture(scope="session")
def qwen_like(tmp_path_factory):
    """A tokenizer.json with merges, in which each digit is a token, and with Qwen's special tokens."""
    tokenizer = trained_tokenizer()
    tokenizer.pre_tokenizer = Sequence([Digits(individual_digits=True), tokenizer.pre_tokenizer])
    names = "endoftext fim_prefix fim_middle fim_suffix fim_pad repo_name file_sep im_end".split()
    tokenizer.add_special_tokens([f"<|{name}|>" for name in names])
    path = tmp_path_factory.mktemp("qwen_like") / "tokenizer.json"
    tokenizer.save(str(path))
    return path


@pytest.fixture
def pairs_of(tmp_path, out):
    """Makes the pairs of a folder, or of some files by path."""

    def make(files, **options):
        folder = write_tree(tmp_path / "shop", files) if isinstance(files, dict) else files
        fim.make_pairs(folder, out, **{"preset": "qwen", "tokenizer": "bytes", "holdout": 0, "workers": 1} | options)
        return rows_of(out)

    return make


@pytest.fixture
def real_names(monkeypatch):
    """Gives every pair that is made in this process its real names, and so its context."""
    monkeypatch.setattr("fim._pairs.maker._WITHOUT_NAMES", 0)
    monkeypatch.setattr("fim._pairs.maker._AS_LLAMA_SERVER", 0)
