"""Which other files a pair shows."""

import random
from pathlib import Path

import pytest
from support import fim_cli, rows_of, write_corpus, write_tree

import fim


def filler(name, lines=12):
    return "".join(f"{name}_value_{n} = {name}_source_{n} + 1\n" for n in range(lines))


TAX = "def compute_levy(gross_amount):\n    return gross_amount * LEVY_RATE\n"
OTHERS = {f"other_{n}.py": filler(f"other{n}") for n in range(6)}


def shown(row):
    return [file["path"] for file in row["files"]]


@pytest.mark.usefixtures("real_names")
def test_similar_finds_the_chunk_that_has_the_names_near_the_cursor(pairs_of):
    tax = f"{filler('first', 90)}\n{TAX}\n{filler('last', 90)}"
    bill = "".join(f"line_{n} = compute_levy(gross_amount)\n" for n in range(8))
    rows = pairs_of(OTHERS | {"tax.py": tax, "bill.py": bill}, context="similar", per_file=8, middle="line")
    own = [row for row in rows if row["path"] == "bill.py"]
    assert len(own) > 4
    for row in own:
        assert shown(row) == ["tax.py"]
        assert TAX in row["files"][0]["text"]
        assert row["prompt"].startswith(
            f"<|repo_name|>shop\n<|file_sep|>tax.py\n{row['files'][0]['text']}<|file_sep|>bill.py\n"
        )


@pytest.mark.parametrize("context", ["similar", "imports"])
def test_nothing_that_only_the_middle_holds_chooses_the_context(pairs_of, context):
    line = "from tax import compute_levy\n"
    rows = pairs_of({"tax.py": TAX, "bill.py": f"a = 1\n{line}b = 2\n"}, context=context, per_file=9, middle="line")
    by_middle = {row["middle"]: shown(row) for row in rows if row["path"] == "bill.py"}
    assert by_middle == {"a = 1\n": ["tax.py"], line: [], "b = 2\n": ["tax.py"]}


@pytest.mark.usefixtures("real_names")
def test_imports_shows_only_what_is_imported(pairs_of):
    files = {"lib/tax.js": "export const rate = 1;\n", "lookalike.js": "const sum = price(items);\n// other\n"}
    files["bill.js"] = "import { rate } from './lib/tax';\n" + "const sum = price(items);\n" * 5
    rows = pairs_of(files, context="imports", per_file=9, middle="cursor", preset="deepseek")
    own = [row for row in rows if row["path"] == "bill.js" and "\n" in row["prefix"]]
    assert len(own) > 3
    for row in own:
        comments = "// lib/tax.js\nexport const rate = 1;\n// bill.js\n"
        assert row["prompt"] == f"<｜fim▁begin｜>{comments}{row['prefix']}<｜fim▁hole｜>{row['suffix']}<｜fim▁end｜>"


@pytest.mark.slow
@pytest.mark.parametrize("context", ["similar", "imports"])
def test_context_is_never_the_file_a_copy_of_it_or_a_held_out_file(pairs_of, sources, out, context):
    files = sources | {f"copy/{path}": text.replace("\n", "\r\n") for path, text in list(sources.items())[::2]}
    pairs_of(files, context=context, holdout=0.3, filter="none", tokenizer="bytes", per_file=8, shard_size="20K")
    train, validation = rows_of(out, "data"), rows_of(out, "validation")

    def content(path):
        return files[path].replace("\r", "")

    held_out = {content(row["path"]) for row in validation}
    assert held_out.isdisjoint(content(path) for row in train for path in [row["path"], *shown(row)])
    assert any(content(path) not in held_out for row in validation for path in shown(row))
    for row in train + validation:
        assert content(row["path"]) not in map(content, shown(row))
        assert all("\n" + file["text"] in "\n" + content(file["path"]) for file in row["files"])
        context_size = len(row["input_ids"]) - len((row["prefix"] + row["middle"] + row["suffix"]).encode()) - 4
        assert context_size <= 256
        assert len(row["input_ids"]) <= 1024
    assert sum(bool(row["files"]) for row in train) > 20
    assert fim.verify(out, workers=1)["inputs_compared"]


@pytest.mark.usefixtures("real_names")
def test_a_near_copy_of_the_file_is_not_its_context(pairs_of, near_copies):
    rows = pairs_of(near_copies, context="similar", per_file=2, middle="line")
    assert {row["path"] for row in rows} >= {path for path in near_copies if path.startswith(("v2", "fork"))}
    for row in rows:
        assert shown(row)
        assert Path(row["path"]).name not in [Path(path).name for path in shown(row)]


def test_an_imported_near_copy_is_not_context(pairs_of):
    files = {"old.py": filler("own"), "new.py": "import old, tax\n" + filler("own"), "tax.py": TAX}
    rows = pairs_of(files, context="imports", per_file=4, middle="line", max_tokens=4096)
    assert {path for row in rows if row["path"] == "new.py" for path in shown(row)} == {"tax.py"}


@pytest.mark.parametrize("context", ["similar", "imports"])
@pytest.mark.usefixtures("real_names")
def test_a_helper_that_repositories_share_gives_pairs_once_and_is_context_in_each(pairs_of, tmp_path, context):
    for name in ("one", "two", "three"):
        bill = f"from tax import compute_levy\n{name}_levy = compute_levy({name})\nprint({name}_levy)\n"
        write_tree(tmp_path / name, {"tax.py": TAX, "bill.py": bill})
    rows = pairs_of([tmp_path / name for name in ("one", "two", "three")], context=context, per_file=3, middle="line")
    assert {row["repo"] for row in rows if shown(row) == ["tax.py"]} == {"one", "two", "three"}
    assert len({row["repo"] for row in rows if row["path"] == "tax.py"}) == 1


@pytest.mark.slow
def test_dividing_a_repository_among_shards_changes_no_pair(repository, tmp_path):
    for name, size in [("whole", "1G"), ("divided", "10K")]:
        options = {"tokenizer": "bytes", "context": "similar", "per_file": 4, "shard_size": size, "workers": 1}
        fim.make_pairs(repository, tmp_path / name, **options)
    assert len(list((tmp_path / "divided/data").iterdir())) > 5
    assert rows_of(tmp_path / "whole") == rows_of(tmp_path / "divided")


def test_context_stays_within_its_repository_and_leaves_secrets_out(tmp_path, out):
    token = "ghp_" + "".join(random.Random(0).choices("abcdefgHIJKLMN0123456789", k=36))
    (tmp_path / "c.jsonl").write_text(
        "\n".join(
            f'{{"repo_name": "{repo}", "path": "{path}", "content": "compute_levy({text})\\ncompute_levy(2)\\n"}}'
            for repo, path, text in [("a", "x.py", 1), ("b", "y.py", 3), ("a", "z.py", 4), ("a", "key.py", repr(token))]
        )
    )
    fim.make_pairs(tmp_path / "c.jsonl", out, tokenizer="bytes", context="similar", holdout=0, workers=1)
    assert {row["path"]: shown(row) for row in rows_of(out)} == {"x.py": ["z.py"], "z.py": ["x.py"], "y.py": []}


@pytest.mark.parametrize("newline", ["\n", "\r"])
def test_room_that_context_leaves_goes_to_the_prefix(pairs_of, newline):
    files = {"a.py": filler("own", 20) + "compute_levy(1)\n" * 1500, "tax.py": "\n" * 900 + TAX}
    files = {path: text.replace("\n", newline) for path, text in files.items()}
    rows = pairs_of(files, context="similar", max_tokens=2048, context_tokens=2047)
    assert max(len(row["input_ids"]) for row in rows if row["files"]) > 2000
    assert max(len(row["prefix"]) for row in rows if row["files"]) > 700


def test_records_without_a_repository_are_refused_context(tmp_path, out):
    corpus = write_corpus(tmp_path / "c.jsonl", ["x = 1\n"])
    ran = fim_cli("pairs", corpus, "-o", out, "--context", "similar", "--tokenizer", "bytes")
    assert ran.refused("no field 'repo'", "--repo-field")
