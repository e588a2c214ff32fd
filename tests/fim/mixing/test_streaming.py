"""The streaming recipe of docs/mixing.md, as the page has it, on sources whose rows tell where they came from."""

import itertools
import re

import pytest
from support import ROOT, pieces_of, write_corpus

pytestmark = pytest.mark.slow


def test_the_recipe_mixes_by_tokens_with_new_orders_and_cuts_and_resumes(tmp_path):
    short = [f"{number:03}" * 10 for number in range(40)]
    long = [letter * 1000 for letter in "abcdefgh"]
    files = {
        name: str(write_corpus(tmp_path / f"{name}.jsonl", texts)) for name, texts in [("python", short), ("go", long)]
    }
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/mixing.md").read_text(), re.DOTALL)
    recipe = {}
    exec(re.sub(r"^files = .*", f"files = {files}", code, flags=re.MULTILINE), recipe)

    loader = recipe["new_loader"]()
    batches = iter(loader)
    rows = [row for batch in itertools.islice(batches, 100) for row in batch["input_ids"].tolist()]
    state = loader.state_dict()
    resumed = recipe["new_loader"]()
    resumed.load_state_dict(state)
    for ours, theirs in itertools.islice(zip(batches, resumed, strict=False), 20):
        assert ours["input_ids"].equal(theirs["input_ids"])

    python = [row for row in rows if any(ord("0") <= token <= ord("9") for token in row)]
    assert len(python) / len(rows) == pytest.approx(0.7, abs=0.05)
    ids = recipe["encoder"].special_ids
    pieces = [piece for row in python for piece in pieces_of(row, ids)]
    text = b"".join(bytes(piece.ids) for piece in pieces).decode()
    documents = [text[start : start + 30] for start in range(0, len(text), 30)]
    first, second = documents[:40], documents[40:80]
    assert sorted(first) == sorted(second) == short
    assert short != first != second
    middles = {
        len(piece.parts[2]) for piece in pieces if len(piece.parts) == 3 and bytes(piece.ids).decode() == short[0]
    }
    assert len(middles) > 3
