"""Which lines of a long file are new."""

import random

import pytest
from support import run

from fim._tasks.new_lines import Baseline


@pytest.fixture
def new_lines(tmp_path):
    def after_a_change(old, new):
        (tmp_path / "a.py").write_text("\n".join(old))
        for command in ("init", "add .", "-c user.name=a -c user.email=a@example.com commit -m a"):
            assert run("git", *command.split(), cwd=tmp_path).code == 0
        return Baseline(str(tmp_path), "HEAD", others={}).new_lines("a.py", "\n".join(new))

    return after_a_change


def functions(name, count):
    return [
        line for n in range(count) for line in (f"def {name}_{n}(a):", "    if a:", f"        return {name}({n})", "")
    ]


def test_a_rewritten_file_is_new_except_for_the_lines_that_it_had(new_lines):
    new = functions("later", 15_000)
    found = new_lines(functions("early", 15_000), new)
    assert found.unseen == {number for number, line in enumerate(new) if "later" in line}


def test_a_block_that_is_inserted_in_a_long_file_keeps_its_stock_lines(new_lines):
    old, block = functions("early", 15_000), ["first = 1", "    if a:", "", "second = 2"]
    new = block + old[:30_001] + block + old[30_001:] + block
    new[40_006] = "        return changed()"
    found = new_lines(old, new)
    starts = (0, 30_005, 60_008)
    assert found.unseen == {40_006} | {start + offset for start in starts for offset in (0, 3)}
    assert found.joining == {start + offset for start in starts for offset in (1, 2)}


@pytest.mark.parametrize("digits", ["0123456789", "0" * 200 + "1"], ids=["varied", "repetitive"])
def test_a_table_that_is_wrapped_another_way_is_not_new(new_lines, digits):
    draw = random.Random(0)
    items = draw.choices(digits, k=40_000)
    old = [", ".join(items[start : start + 100]) + "," for start in range(0, len(items), 100)]
    starts = sorted(draw.sample(range(len(items)), 2000))
    new = [", ".join(items[start : start + draw.randrange(1, 60)]) + "," for start in starts]
    assert new_lines(old, [*new, "0, 0, x,", ","]).unseen == {len(new)}
