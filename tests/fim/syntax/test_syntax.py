import ast
import importlib
import io
import itertools
import random
import tokenize
from collections import Counter
from importlib.metadata import version

import pytest
from support import STDLIB, fim_cli, manifest, pieces_of, undo, write_lines
from tree_sitter import Language, Parser

import fim
from fim._core.spans import Cut
from fim._pairs.middles import node_around
from fim._syntax import trees
from fim._syntax.languages import language_named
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


def unmarked(marked):
    """The text, and the places in it that lie inside a string or a comment."""
    text, inside, depth = "", set(), 0
    for char in marked:
        if char in "«»":
            depth, opened = int(char == "«"), len(text)
        else:
            inside |= {len(text)} if depth and len(text) > opened else set()
            text += char
    return text, inside


@pytest.mark.parametrize("extension", SAMPLES)
def test_a_middle_is_whole_nodes_and_never_starts_or_ends_in_a_string_or_comment(extension):
    name, marked = SAMPLES[extension]
    text, inside = unmarked(marked)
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
    rows = list(fim.Packer([text], encoder, 128, overflow="carry"))
    assert undo(rows, encoder.special_ids) == text.encode()
    middles = [bytes(p.parts[2]).decode() for row in rows[:-1] for p in pieces_of(row, encoder.special_ids)]
    assert len(middles) > 60
    for middle in middles:
        assert ast.parse(f"[{middle}]").body[0].value.elts


def test_another_grammar_version_is_another_run(tmp_path, out, monkeypatch):
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": "x = 1"}])
    command = "transform", corpus, "-o", out, "--span", "syntax", "--language", "py"
    assert fim_cli(*command).code == 0
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0" if name == "tree-sitter" else version(name))
    assert fim_cli(*command).refused("grammars")


def cuts(text, language, count=60):
    parsed = parse(text, 0, language)
    return [parsed and parsed.cut(0, len(text), seed % 2 == 0, seed) for seed in range(count)]


@pytest.mark.parametrize("extension", SAMPLES)
def test_the_nodes_around_each_byte_are_those_that_tree_sitter_finds(extension):
    text = unmarked(SAMPLES[extension][1])[0] * 10
    tree = parse(text, 0, language_named(extension)).tree
    places = list(range(len(text.encode())))
    random.Random(0).shuffle(places)
    for place in places:
        expected = [tree.root.descendant_for_byte_range(place, place + 1) or tree.root]
        while expected[0].parent:
            expected.insert(0, expected[0].parent)
        found = tree.around(place, place + 1)
        assert found == expected[: len(found)]
        assert found == expected or trees._is_opaque(found[-1].type)


def test_a_header_with_a_guard_and_macros_gives_middles_from_the_parts_that_parse():
    text = '#ifdef __cplusplus\nextern "C" {\n#endif\nint f(int a) __THROW __wur @;\nint g(long b);\n#ifdef __cplusplus\n}\n#endif\n'
    middles = [text[slice(*cut)] for cut in cuts(text, "c", count=200) if cut]
    assert len(middles) > 160
    assert "int g(long b);" in middles
    assert not any("@" in middle for middle in middles)


@pytest.mark.parametrize("extension", SAMPLES)
def test_no_error_puts_a_cut_inside_a_string_or_comment_or_is_in_a_middle(extension):
    marked = SAMPLES[extension][1]
    found = 0
    for place in (at for at, char in enumerate(marked) if char == "«"):
        for damage in (" ) § ", " § } ( ", " § . "):
            text, inside = unmarked(marked[:place] + damage + marked[place:])
            if "#define S  " in text or marked.startswith("«/a", place):  # no error, and a division
                continue
            for start, stop in filter(None, cuts(text, language_named(extension), count=30)):
                found += 1
                assert not {start, stop} & inside
                assert "§" not in text[start:stop] or extension in ("js", "ts")  # where it is a letter
    assert found > 60


@pytest.mark.parametrize(
    ("language", "code", "rest"),
    [
        ("python", "x = f(1)\ny = ", '"""\ndef g(a):\n    return a + 1\n'),
        ("python", "x = f(1)\ny = ", "'g(a, b) + h(c)"),
        ("c", "int f(int a);\n", "/* int g(int b);\nint h(int c);\n"),
        ("cpp", "int f(int a);\nauto s = ", 'R"x(\nint g(int b);\n'),
        ("javascript", "f(1);\nlet s = ", "`\nfunction g(a) { return a; }\n"),
        ("java", "class A { int f() { return 1; } }\n", "/* class B { int g() { return 2; } }\n"),
        ("csharp", "class A { int F() { return 1; } }\nvar s = ", '@"\nclass B { int G() { return 2; } }\n'),
        ("go", "package p\nfunc f() { g(1) }\nvar s = ", "`\nfunc h() { g(2) }\n"),
        ("rust", "fn f<'a>(x: &'a u8) { g(1); }\n", "/* /* a */ fn h() { g(2); }\n"),
    ],
)
def test_the_inside_of_an_unclosed_string_or_comment_is_not_code(language, code, rest):
    found = list(filter(None, cuts(code + rest, language, count=100)))
    assert found
    assert all(start <= len(code) and (stop <= len(code) or stop == len(code + rest)) for start, stop in found)


def test_a_very_deep_place_is_a_counted_fallback_and_the_rest_of_its_file_is_not(tmp_path, out):
    text = "x = " + "a + " * 4000 + "a\n" + "".join(f"y = f({i})\n" for i in range(400))
    corpus = write_lines(tmp_path / "c.jsonl", [{"text": text, "path": "a.py"}])
    options = "--span syntax=1 --rate 1 --level context --context-length 512 --tokenizer bytes".split()
    assert fim_cli("transform", corpus, "-o", out, *options).code == 0
    spans = manifest(out)["stats"]["spans"]
    assert spans["too_deep"] > 20
    assert spans["syntax"] > 8


@pytest.mark.parametrize(("depth", "copies"), [(20_000, 1), (500, 40)])
@pytest.mark.parametrize(("language", "opening", "closing"), [("python", "[a,\n", "]"), ("javascript", "f(\n", ")")])
@pytest.mark.slow
def test_searches_in_deep_nesting_take_few_steps_each(monkeypatch, language, opening, closing, depth, copies):
    text = f"x = {opening * depth}1{closing * depth}\n" * copies + "y = g(2)\n"
    tree = parse(text, 0, language).tree
    steps, children_of = itertools.count(), tree._children_of

    def counted(node):
        next(steps)
        return children_of(node)

    monkeypatch.setattr(tree, "_children_of", counted)
    places = [place for place, char in enumerate(text) if char == opening[0]]
    random.Random(0).shuffle(places)
    for place in places:
        node_around(text, language, place, Cut(place, place + 1), 0)
    assert 0 < next(steps) < 40 * len(places)
    last = Cut(len(text) - len("g(2)\n"), len(text) - 1)
    assert node_around(text, language, last.start, last, 0) == last


@pytest.mark.slow
@pytest.mark.parametrize(
    ("language", "unit"),
    [("c", "/* "), ("python", "a = ;\n"), ("csharp", "a = ;\n"), ("java", "a<"), ("typescript", "a<b,")],
)
def test_a_text_that_takes_quadratic_time_to_parse_is_given_up(language, unit):
    assert parse("f(1);\n" + unit * 6000, 0, language) is None


def test_a_string_that_looks_like_errors_costs_its_file_nothing():
    text = 'x = f(1)\ny = """\n' + "a = ;\n" * 600 + '"""\n'
    assert trees._has_dense_errors(text.encode(), Parser(trees._load_grammar(trees.Grammar("python"))))
    assert not parse(text, 0, "python").has_error
    assert any(cuts(text, "python"))
