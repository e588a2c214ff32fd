"""What a pair's middle is, and how much of the file stands round it."""

import ast
import re
import shutil
import statistics
import textwrap
import unicodedata
from collections import Counter

import pytest
from support import AWKWARD, STDLIB, fim_cli, manifest, read_lines, write_tree

import fim

CODE = "".join(f"def step_{n}(value):\n    total = value + {n}\n    return total * total\n\n\n" for n in range(40))
NOTICE = ["Copyright 2020 The Authors", "", "Licensed under the Apache License, Version 2.0.", "Keep this notice."]
APACHE = [
    *NOTICE[:3],
    "you may not use this file except in compliance with the License.",
    "",
    "    http://www.apache.org/licenses/LICENSE-2.0",
    "",
    "Unless required by applicable law or agreed to in writing, software",
    'distributed under the License is distributed on an "AS IS" BASIS,',
    "limitations under the License.",
]


def whole(row):
    return row["prefix"] + row["middle"] + row["suffix"]


@pytest.mark.slow
def test_the_default_mix_is_the_stated_one_with_a_median_of_one_line(pairs_of, out):
    rows = pairs_of({path.name: path.read_text("utf-8") for path in sorted(STDLIB.glob("[a-e]*.py"))})
    kinds = Counter(row["kind"] for row in rows)
    stated = {"cursor": 0.35, "newline": 0.2, "multiline": 0.15, "brackets": 0.1, "empty": 0.1}
    stated |= {"line": 0.04, "block": 0.03, "syntax": 0.03}
    assert {kind: count / len(rows) for kind, count in kinds.items()} == pytest.approx(stated, abs=0.04)
    lines = [len(row["middle"].splitlines()) for row in rows]
    assert statistics.median(lines) == 1
    assert manifest(out)["stats"]["middle_lines"] == [lines.count(count) for count in range(max(lines) + 1)]


def test_each_kind_has_its_shape(pairs_of):
    text, newline = CODE, "\n"
    rows = pairs_of({"a.py": text}, per_file=200, middle="cursor,line,block,char,empty")
    assert len({(row["prefix"][-200:], row["middle"]) for row in rows}) == len(rows) > 190
    for row in rows:
        prefix, middle, suffix, kind = (row[name] for name in ("prefix", "middle", "suffix", "kind"))
        assert whole(row) in text
        assert (middle == "") if kind == "empty" else middle.strip()
        if kind == "cursor":
            assert newline not in middle
            assert suffix.startswith(newline)
        if kind in ("line", "block"):
            assert prefix == "" or prefix.endswith(newline)
            assert middle.endswith(newline)
            assert middle.count(newline) in ([1] if kind == "line" else range(2, 9))
        if kind == "block" and middle.startswith(" "):
            assert "def " not in middle


CALLS = "".join(
    f'def step_{n}(value):\n    total = add(\n        value,\n        "a)",  # (\n    )\n\n    return max(total, [{n}])\n\n\n'
    for n in range(20)
)


def test_an_editors_middles_leave_the_rest_of_their_line_in_the_suffix(pairs_of):
    rows = pairs_of({"a.py": CALLS}, per_file=300, middle="newline,multiline,brackets")
    for row in rows:
        prefix, middle, suffix, kind = (row[name] for name in ("prefix", "middle", "suffix", "kind"))
        assert whole(row) in CALLS
        if kind == "brackets":
            assert re.match(r"(\)|\]\)|\):)\n", suffix)
            continue
        assert suffix.startswith("\n")
        assert not middle.endswith("\n")
        assert ("\n" in middle.strip()) == (kind == "multiline")
        if kind == "newline":
            assert middle.startswith("\n")
            assert not prefix.endswith("\n")
    assert any(row["prefix"].endswith("(value):") and row["kind"] == "multiline" for row in rows)
    assert any(row["prefix"].endswith("max(") and row["middle"].startswith("total, [") for row in rows)


def test_a_token_middle_leaves_the_files_tokens_as_they_were(pairs_of, repository, qwen_like):
    from tokenizers import Tokenizer

    reference = Tokenizer.from_file(str(qwen_like))
    rows = pairs_of(repository, tokenizer=qwen_like, middle="token", per_file=5, max_tokens=200)
    assert len(rows) > 50
    for row in rows:
        prefix, middle = row["prefix"], row["middle"]
        assert reference.encode(prefix).ids + reference.encode(middle).ids == reference.encode(prefix + middle).ids
        assert (prefix[-1].isspace(), row["suffix"][0]) == (False, "\n")


def test_a_block_closes_the_brackets_that_it_opens(pairs_of):
    rows = pairs_of({"a.py": CALLS}, per_file=100, middle="block")
    statements = [row["middle"] for row in rows if not row["middle"].startswith(" " * 8)]
    assert len(statements) > 20
    for middle in statements:
        ast.parse(textwrap.dedent(middle))


def test_documentation_and_data_give_pairs_only_where_they_are_named(pairs_of, out):
    files = {"a.py": CODE, "guide.md": "Step by step.\n" * 30, "b.yaml": "step_1: 2\n" * 30, "c.nim": "echo 1\n" * 30}
    rows = pairs_of(files, context="similar")
    assert {file["path"] for row in rows for file in [row, *row["files"]]} == {"a.py", "c.nim"}
    shutil.rmtree(out)
    assert {row["path"] for row in pairs_of(files, include=["*.py", "*.md"])} == {"a.py", "guide.md"}


def test_prompts_have_real_names_none_or_those_of_llama_server(pairs_of, repository, out):
    rows = pairs_of(repository, context="similar", max_tokens=2000)
    openings = Counter(row["prompt"].partition("\n")[0].partition("prefix|>")[0] for row in rows)
    shares = {"<|repo_name|>lib": 0.4, "<|repo_name|>myproject": 0.4, "<|fim_": 0.2}
    assert {opening: count / len(rows) for opening, count in openings.items()} == pytest.approx(shares, abs=0.12)
    assert all("<|file_sep|>filename\n<|fim_prefix|>" in row["prompt"] for row in rows if "myproject" in row["prompt"])
    assert fim.verify(out, workers=1)["ok"]


def test_a_syntax_middle_is_a_node_that_pythons_own_parser_knows(pairs_of):
    nodes = {ast.get_source_segment(CODE, node) for node in ast.walk(ast.parse(CODE))}
    middles = {row["middle"] for row in pairs_of({"a.py": CODE}, middle="syntax", per_file=80)}
    unknown_to_ast = {middle for middle in middles if middle == "(value)" or re.match("total = .*\n", middle)}
    assert middles - unknown_to_ast <= nodes  # it has no node for parameters or for a body
    assert any("\n" in middle for middle in middles)


def test_a_language_without_a_grammar_gets_the_other_kinds(pairs_of):
    rows = pairs_of({"a.rb": CODE}, middle={"syntax": 9, "line": 1}, per_file=20)
    assert [(row["kind"], row["language"]) for row in rows] == [("line", "ruby")] * 20


@pytest.mark.parametrize(
    "header",
    [
        "#!/usr/bin/env python\n" + "".join(f"# {line}".rstrip() + "\n" for line in NOTICE),
        "".join(f"// {line}\r\n" for line in NOTICE),
        "".join(f"-- {line}\n" for line in NOTICE),
        "\ufeff/*\n" + "".join(f" * {line}\n" for line in NOTICE) + " */\n",
        '"""\n' + "\n".join(NOTICE) + '\n"""\n',
        "<!--\n" + "\n".join(NOTICE) + "\n-->\n",
        "".join(f"# {line}\r" for line in NOTICE),
        *(
            "".join(f"{marker}{line}\n" if line else "\n" for line in APACHE)
            for marker in ("#", "// ", "@rem ", "' ", "")
        ),
        "".join(f"/* {line} */\n" for line in APACHE),
    ],
)
def test_no_middle_takes_from_a_licence(pairs_of, out, header):
    files = {"a.py": f"{header}\nx = 1\ny = 2\n\n\n\n", "MIT-LICENSE": "\n".join(NOTICE), "b.py": header}
    rows = pairs_of(files, per_file=30, max_tokens=8192)  # so that no prefix is trimmed
    assert len(rows) > 5
    assert all(
        row["prefix"].startswith(re.sub("\r\n?", "\n", header.removeprefix("\ufeff")).rstrip("\n")) for row in rows
    )
    assert [entry["path"] for entry in read_lines(out / "unused.jsonl")] == ["MIT-LICENSE", "b.py"]


@pytest.mark.parametrize("limit", [100, 700])
@pytest.mark.usefixtures("real_names")
def test_every_pair_fits_and_is_trimmed_at_lines_from_the_far_ends(pairs_of, repository, sources, limit):
    rows = pairs_of(repository, tokenizer="bytes", max_tokens=limit, max_middle_tokens=40, per_file=12)
    for row in rows:
        assert len(row["input_ids"]) == len(whole(row).encode()) + 4 <= limit
        assert len(row["middle"].encode()) <= 40
        assert "\n" + whole(row) in "\n" + sources[row["path"]]
        assert whole(row).endswith("\n")
    assert len(rows) > 100


def test_lengths_vary_and_most_of_the_room_is_the_prefixes(pairs_of):
    text = "".join(f"value_{n} = {n}\n" for n in range(3000))
    rows = pairs_of({"a.py": text}, tokenizer="bytes", per_file=200)
    sizes = [len(row["input_ids"]) for row in rows]
    assert 0.4 < sum(size > 1000 for size in sizes) / len(sizes) < 0.65
    assert 0.1 < sum(size < 512 for size in sizes) / len(sizes) < 0.35
    assert 0.7 < statistics.median(len(row["prefix"]) / len(whole(row)) for row in rows) < 0.8


def test_awkward_text_is_cut_between_whole_characters(pairs_of, out):
    files = {f"{n}.txt": "".join(f"{text[:30]} {line}\n" for line in range(9)) for n, text in enumerate(AWKWARD)}
    rows = pairs_of(files | {"accents.py": "e\u0301a\u0308" * 8}, tokenizer="bytes", per_file=40, filter="none")
    for row in rows:
        assert not unicodedata.combining((row["middle"] + row["suffix"] + " ")[0])
        assert (row["prompt"] + row["completion"]).count("<|endoftext|>") == 1
    assert read_lines(out / "unused.jsonl")[0]["reason"] == "it spells the token <|endoftext|>"
    assert fim.verify(out, workers=1)["inputs_compared"]


@pytest.mark.parametrize("preset", ["starcoder", "qwen"])
def test_starcoders_header_is_in_no_pair(pairs_of, preset):
    rows = pairs_of({"a.py": "<reponame>a/b<filename>a.py\nx = 1\ny = 2\n"}, preset=preset, per_file=5)
    assert [whole(row) for row in rows] == ["x = 1\ny = 2\n"] * 5


def test_a_kind_that_a_file_lacks_gives_way_to_others(pairs_of):
    assert len(pairs_of({"a.py": "T = [\n" + "    i,\n" * 1000 + "]\n"}, per_file=50)) == 50


def test_the_number_of_pairs_follows_a_files_size_up_to_a_cap(pairs_of):
    files = {f"{size}.py": "".join(f"x{n} = {size}\n" for n in range(size)) for size in (1, 100, 2000)}
    counts = Counter(row["path"] for row in pairs_of(files, middle="line"))
    assert counts == {"1.py": 1, "100.py": 10, "2000.py": 50}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--middle lines", ["'lines'", "Did you mean 'line'"]),
        ("--middle line=x", ["line", "'x'"]),
        ("--middle line=0", ["above 0"]),
        ("--middle line --middle line=2", ["twice"]),
        ("--max-tokens 8", ["--max-tokens is 8", "32"]),
        ("--max-tokens 100 --max-middle-tokens 100", ["--max-middle-tokens is 100"]),
        ("--context-tokens 50", ["Add --context"]),
        ("--context similar --context-tokens 5000", ["--context-tokens is 5000"]),
        ("--to megatron", ["parquet, jsonl"]),
        ("--per-file 0", ["--per-file is 0"]),
        ("--preset codestral --spm-rate 0", ["no PSM layout"]),
        ("--preset deepseek", ["no tokenizer of its own", "--tokenizer"]),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(out, flags, words):
    assert fim_cli("pairs", STDLIB / "bisect.py", "-o", out, *flags.split()).refused(*words)
    assert not out.exists()


@pytest.mark.slow
def test_a_run_that_gives_no_pair_says_so_and_leaves_the_folder_free(tmp_path, out):
    tree = write_tree(tmp_path / "shop", {"a.rb": CODE})
    command = "pairs", tree, "-o", out, "--tokenizer", "bytes"
    assert fim_cli(*command, "--middle", "syntax").refused("None of the 1 documents", "no grammar")
    assert fim_cli(*command).code == 0
