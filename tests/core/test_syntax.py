import ast
import importlib
import io
import itertools
import tokenize
from collections import Counter

import pytest
from support import STDLIB, fim_cli, manifest, pieces_of, undo, write_lines
from tree_sitter import Language, Parser

import fim
from fim._syntax.spans import parse

# « and » mark each string and comment, so the test knows where they are without a parser.
SAMPLES = {
    "py": ("python", 'def f(é):\n    «# 漢 note»\n    x = «f"a{é}b\\n🙂"» + «"""c\nd"""»\n    return [x, 2]\n'),
    "js": (
        "javascript",
        "«/* 漢 c */»\nfunction f(a) { let s = «`x${a}🙂`»; «// d e»\n return «/a b/g».test(«'q r'»); }\n",
    ),
    "ts": (
        "typescript",
        "«// 漢 c»\ntype T = «`a${string}b`»;\nfunction f(a: number): string { return «'x\\n🙂'» + a; }\n",
    ),
    "java": ("java", "class A { «/** 漢 c */» int f(int a) { String s = «\"x\\n🙂\"»; return a + «'\\t'»; } }\n"),
    "c": ("c", '#define S «"a b"»\n«/* 漢 c */»\nint f(int a) { char *s = «"x\\n🙂"»; return a + «\'\\t\'»; }\n'),
    "cpp": ("cpp", '«// 漢 c»\nnamespace n { template <class T> T f(T a) { auto s = «R"d(x y🙂)d"»; return a; } }\n'),
    "cs": (
        "c_sharp",
        'class A { «// 漢 c»\n int F(int a) { var s = «$"x{a}🙂"» + «@"y z"»; return a + «\'\\t\'»; } }\n',
    ),
    "go": ("go", 'package p\n«// 漢 c»\nfunc f(a int) int { s := «`x y🙂`» + «"z\\n"»; return len(s) + a }\n'),
    "rs": ("rust", '«/* 漢 c */»\nfn f(a: i32) -> i32 { let s = «r#"x y🙂"#»; println!(«"{}\\n"», s); a + 1 }\n'),
}


def sibling_runs(node):
    """Byte ranges of every run of named siblings, by brute force."""
    for first, last in itertools.combinations_with_replacement(node.named_children, 2):
        yield first.start_byte, last.end_byte
    for child in node.children:
        yield from sibling_runs(child)


@pytest.mark.parametrize("extension", SAMPLES)
def test_a_middle_is_whole_nodes_and_never_starts_or_ends_in_a_string_or_comment(extension):
    name, marked = SAMPLES[extension]
    text, inside, depth = "", set(), 0
    for char in marked:
        if char in "«»":
            depth, opened = int(char == "«"), len(text)
        else:
            inside |= {len(text)} if depth and len(text) > opened else set()
            text += char
    module = importlib.import_module(f"tree_sitter_{name}")
    grammar = module.language_typescript() if extension == "ts" else module.language()
    runs = set(sibling_runs(Parser(Language(grammar)).parse(text.encode()).root_node))
    transform = fim.Transform(rate=1, span="syntax=1")
    splits = {transform.split({"text": text, "path": f"a/b.{extension}"}, key)[:3] for key in range(300)}
    assert len(splits) > 12
    for prefix, middle, suffix in splits:
        assert prefix + middle + suffix == text
        assert middle
        assert not {len(prefix), len(prefix + middle)} & inside
        assert (len(prefix.encode()), len((prefix + middle).encode())) in runs


def test_cuts_fall_on_pythons_own_token_boundaries_in_a_long_file_with_wide_characters():
    text = "# 漢字🙂\n" * 300 + (STDLIB / "textwrap.py").read_text().replace("text", "téxt")
    starts = [0, *itertools.accumulate(map(len, text.splitlines(keepends=True)))]
    tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    edges = {starts[row - 1] + column for token in tokens for row, column in (token.start, token.end)}
    ast.parse(text)
    transform = fim.Transform(rate=1, span="syntax=1", language="python")
    for key in range(300):
        prefix, middle, _, _ = transform.split(text, key)
        assert {len(prefix), len(prefix + middle)} <= edges


def test_single_nodes_are_drawn_in_proportion_to_size_and_share_equally_with_runs():
    text = "a\nbbb\n"
    parsed = parse(text, 0, "python")
    assert Counter(parsed.cut(0, 6, True, seed) for seed in range(4000))[2, 5] == pytest.approx(3000, abs=120)
    text = "".join(f"v{i:03}\n" for i in range(200))
    transform = fim.Transform(rate=1, span="syntax=1", language="python")
    assert sum("\n" in transform.split(text, key).middle for key in range(2000)) == pytest.approx(1000, abs=80)


def test_the_default_mix_and_each_fallback_are_counted(tmp_path, out):
    records = [{"text": f"x = f({i}) + 1\n", "path": "a.py"} for i in range(700)]
    records += [{"text": f"y = [{i}]\n", "lang": "Python"} for i in range(300)]
    records += [{"text": f"def ({i}", "path": "a.py"} for i in range(100)] + [
        {"text": f"{i}.", "path": "a.txt"} for i in range(200)
    ]
    assert (
        fim_cli(
            "transform", write_lines(tmp_path / "c.jsonl", records), "-o", out, "--span", "syntax", "--rate", 1
        ).code
        == 0
    )
    expected = {"char": 130, "syntax": 900, "no_parse": 90, "no_language": 180}
    assert manifest(out)["stats"]["spans"] == pytest.approx(expected, rel=0.15)
    assert "tree-sitter-python" in manifest(out)["grammars"]
    assert fim_cli("verify", out).code == 0


def test_context_level_parses_the_document_and_not_the_fragment():
    text = "values = [\n" + "".join(f'    call({i}, "漢 {i}"),\n' for i in range(400)) + "]\n"
    encoder = fim.Encoder(fim.Transform(rate=1, spm_rate=0, span="syntax=1", language="python"), "bytes")
    rows = list(fim.Packer([text], encoder, 128))
    assert undo(rows, encoder.special_ids) == text.encode()
    middles = [bytes(p.parts[2]).decode() for row in rows[:-1] for p in pieces_of(row, encoder.special_ids)]
    assert len(middles) > 60
    for middle in middles:
        assert ast.parse(f"[{middle}]").body[0].value.elts


def test_another_grammar_version_is_another_run(tmp_path, out, monkeypatch):
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": "x = 1"}])
    command = "transform", corpus, "-o", out, "--span", "syntax", "--language", "py"
    assert fim_cli(*command).code == 0
    monkeypatch.setattr("fim._core.cutters.syntax.grammar_versions", lambda: {"tree-sitter": "0"})
    assert fim_cli(*command).refused("grammars")
