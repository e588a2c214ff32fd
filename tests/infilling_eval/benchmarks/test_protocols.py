"""Each protocol against its benchmark's own scorer, and cceval's shortcuts against its rule done naively."""

import gzip
import json
import random
import re

import pytest
import tree_sitter
import tree_sitter_python
from support import STDLIB, eval_cli, read_lines, shared, write_lines

from fim import FimError
from infilling_eval import Problem, evaluate
from infilling_eval._benchmarks import crosscodeeval, parsing
from infilling_eval._benchmarks.catalog import PROTOCOLS
from infilling_eval._benchmarks.python_statement import first_statement

NAMED = [name for name in PROTOCOLS if name not in ("plain", "safim-block", "safim-control")]  # see test_safim.py


def records(path):
    with gzip.open(shared(path)) as file:
        return [json.loads(line) for line in file]


def compare(name, completion, reference, language="python", prefix=""):
    problem = Problem(task_id="t", prompt=prefix, canonical_solution=reference, language=language)
    return PROTOCOLS[name].compare(completion, problem)


def score(name, language, completion="f(x);\ng(y);", reference="f(x);"):
    problems = [{"task_id": "shop/7", "prompt": "", "canonical_solution": reference, "language": language}]
    return evaluate([{"task_id": "shop/7", "completion": completion}], problems=problems, protocol=name)


# The oracles, through the command


@pytest.mark.parametrize("name", NAMED)
def test_every_oracle_row(name, tmp_path):
    rows = records(f"metric-oracles/{name}.jsonl.gz")
    problems = [
        {"task_id": n, "prompt": r["prefix"], "canonical_solution": r["reference"], "language": r["language"]}
        for n, r in enumerate(rows)
    ]
    samples = [{"task_id": n, "completion": row["completion"]} for n, row in enumerate(rows)]
    files = write_lines(tmp_path / "samples.jsonl", samples), "--problems", write_lines(tmp_path / "p.jsonl", problems)
    summary = eval_cli(*files, "--protocol", name, "-o", tmp_path / "results.jsonl", "--json").json

    for row, result in zip(rows, read_lines(tmp_path / "results.jsonl"), strict=True):
        ours = result | {"scored": result["scored_completion"], "em": int(result["exact_match"])}
        if name == "repoeval":
            ours["es_lev"] = result["edit_similarity"]
        else:
            ours["es"] = 100 * result["edit_similarity"]
        expected = {key: value for key, value in row["expected"].items() if key != "es_difflib" and value is not None}
        assert {key: ours[key] for key in expected} == pytest.approx(expected, abs=1e-9), row
    assert summary["protocol"] == name
    for ours, theirs in {"exact_match": "em", **{extra: extra for extra in PROTOCOLS[name].extras}}.items():
        assert summary[ours] == pytest.approx(sum(row["expected"][theirs] for row in rows) / len(rows))


@pytest.mark.slow
@pytest.mark.parametrize(("model", "matches", "cosine"), [("gpt-4o", 903, 0.645336), ("Ministral-3B", 510, 0.467376)])
def test_devbench_gives_its_published_figures(model, matches, cosine):
    problems = [
        {"task_id": task["task_id"], "prompt": task["prefix"], "canonical_solution": task["golden_completion"]}
        for task in records("devbench/tasks.jsonl.gz")
    ]
    report = evaluate(shared(f"devbench/completions-{model}.jsonl.gz"), problems=problems, protocol="devbench")
    assert report.tasks == 1800
    assert report["exact_match"] == pytest.approx(matches / 1800)
    assert report["cosine"] == pytest.approx(cosine, abs=5e-7)


@pytest.mark.parametrize("language", ["python", "java", "typescript", "csharp"])
def test_keywords_are_crosscodeevals(language):
    published = json.loads(shared("metric-oracles/cceval-keywords.json").read_text())
    assert crosscodeeval._RULES[language].keywords == set(published[language])


# The rules' edges, which need no published data


@pytest.mark.parametrize(
    ("name", "completion", "reference", "scored", "is_equal"),
    [
        ("santacoder", "\n a<file_sep>b<|endoftext|>", "a", "\n a", True),
        ("santacoder", "a<|filename|>", "a ", "a", True),
        ("santacoder", "a\nb", "a", "a\nb", False),
        ("santacoder-qwen", " \n a\nb", "a", "a", True),
        ("santacoder-qwen", "  \na", "a", "", False),
        ("santacoder-qwen", "\r\na", "a", "", False),
        ("qwen-lines", "\n f( 'a' )\n\n g\nh", "f(`a`)\n \ng", " f( 'a' )\n g", True),
        ("qwen-lines", "get Name", "getName", "get Name", True),
        ("qwen-lines", "GET Name", "GETName", "GET Name", False),
        ("qwen-lines", "a\u2028b\nc", "a b", "a\u2028b", True),
        ("repoeval", " a\u2028\x0cb \rc", "a\n\n b", "a\nb", True),
        ("repoeval", "a", "a\nb", "a", False),
        ("cceval", "f(a,\n  b)  # c\ng()", "f(a,\nb)", "f(a,\n  b)  ", True),
        ("cceval", "a // 2\nb", "a // 3", "a ", True),
        ("cceval", "a\n\ud800", "a", "a", True),
        ("cceval", "'\ud800'\nb", "'\ud800'", "'\ud800'\nb", False),
        ("devbench", "\n\n a \r\nb", "a\nc", "a", True),
        ("devbench", "", "", "", False),
        ("devbench", " ", "", "", True),
    ],
)
def test_cut_and_match(name, completion, reference, scored, is_equal):
    match = compare(name, completion, reference)
    assert (match.scored, match.exact_match) == (scored, is_equal)


def test_a_half_percent_goes_to_the_even():
    assert compare("santacoder", "a" + "b" * 7, "a" + "c" * 7).edit_similarity == 0.12  # 12.5
    assert compare("santacoder", "aaa" + "b" * 5, "aaa" + "c" * 5).edit_similarity == 0.38  # 37.5


def test_a_blank_reference_where_repoevals_scorer_divides_by_zero():
    assert compare("repoeval", "anything", " \n").figures() == {"exact_match": True, "edit_similarity": 1.0}


@pytest.mark.parametrize(
    ("completion", "reference", "cosine"),
    [
        ("Foo(foo, b)", "foo", 2 / 5**0.5),
        ("});", "foo", 0),
        ("})", "});", 3 / 18**0.5),
        ("} \t)", "} )", 1),
        ("}\t)", "} )", 2 / 6),
    ],
)
def test_cosine(completion, reference, cosine):
    assert compare("devbench", completion, reference).extras["cosine"] == pytest.approx(cosine)


def random_texts(pieces, count):
    draw = random.Random(0)
    return ["".join(draw.choices(pieces, k=draw.randrange(14))) for _ in range(count)]


def test_identifiers_equal_the_plain_pattern():
    for text in random_texts(['"', "'", "\\", "\\", "\n", " ", "a", "if", "_", "1", "é"], 5000):
        bare = re.sub(r""" "(?:[^"\\]|\\.)*" | '(?:[^'\\]|\\.)*' """, "", text, flags=re.VERBOSE)
        expected = [word for word in re.findall(r"\w+", bare) if word[0] in "ai_" and word != "if"]
        assert crosscodeeval._identifiers(text, {"if"}) == expected, text


def test_qwens_tokens_equal_the_rule_done_by_spacing():
    def spaced(text):
        text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\W", r" \g<0> ", text, flags=re.ASCII))
        return " ".join(re.sub("[\"'`]", "'", text).split())

    draw = random.Random(0)
    outcomes = set()
    for text in random_texts([*"aAbB1_é(\"'` \xa0\x1c"], 3000):
        at = draw.randrange(len(text) + 1)
        other = f"{text[:at]} {text[at:]}".replace('"', "`")
        outcomes.add(is_equal := spaced(text) == spaced(other))
        assert compare("qwen-lines", other, text).exact_match == is_equal, (text, other)
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", PROTOCOLS)
def test_any_text_gets_figures_from_0_to_1(name):
    texts = random_texts([*"a(\"'\\#;{ \t\n\n\r\0\x85İ🙂\ud800", "//", '"""'], 300)
    for prefix, completion, reference in zip(texts[0::3], texts[1::3], texts[2::3], strict=True):
        figures = compare(name, completion, reference, prefix=prefix).figures()
        assert figures.keys() == PROTOCOLS[name].labels().keys()
        assert all(0 <= value <= 1 for value in figures.values())


# cceval's languages


@pytest.mark.parametrize(
    ("spellings", "own_keyword"),
    [
        (["python", "py", "Python3"], "elif"),
        (["java", "JAVA"], "strictfp"),
        (["typescript", "ts", "TypeScript", "javascript", "js"], "debugger"),
        (["csharp", "c_sharp", "C#", "cs"], "sealed"),
    ],
)
def test_spellings_of_a_language(spellings, own_keyword):
    others = " ".join({"elif", "strictfp", "debugger", "sealed"} - {own_keyword})
    for language in spellings:
        assert score("cceval", language, f"{own_keyword} {others}", others)["id_em"] == 1
        assert score("cceval", language)["exact_match"] == 1


@pytest.mark.parametrize("language", ["go", "cpp", "unknown"])
def test_only_the_protocols_that_parse_refuse_other_languages(language):
    with pytest.raises(FimError, match=f"'shop/7'.*'{language}'.*--protocol qwen-lines"):
        score("cceval", language)
    for name in PROTOCOLS.keys() - {"cceval", "safim-block", "safim-api"}:  # safim-api cuts the semicolon
        assert score(name, language, "f(x);")["exact_match"] == 1


# cceval's cut for Python

PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_python.language()))
SLIPS = [*"()[]{},:.=+\"'\\#@;$`\n\t\r\f\0é", '"""', "f'''", " if ", " for ", "def ", "\n  ", "\\\n", "\n# c\n"]


def has_error_node(node):
    return node.type == "ERROR" or any(map(has_error_node, node.children))


def naive_cut(prefix, completion):
    for end in range(1, len(completion)):
        if completion[end] == "\n" and not has_error_node(PARSER.parse((prefix + completion[:end]).encode()).root_node):
            return completion[:end].rstrip()
    return completion


def damaged(text, draw):
    """As it is, or with a few marks added or lost."""
    for _ in range(draw.choice([0, 0, 1, 1, 2, 4])):
        at = draw.randrange(len(text) + 1)
        if draw.random() < 0.5:
            text = text[:at] + draw.choice(SLIPS) + text[at:]
        else:
            text = text[:at] + re.sub(draw.choice([r"[()\[\]{}:,\"']", r"\b\w+"]), "", text[at:], count=1)
    return text


def assert_naive_cuts(cases):
    """The cases must hold each kind of answer."""
    kinds = set()
    for prefix, completion in cases:
        expected = naive_cut(prefix, completion)
        assert first_statement(prefix, completion) == expected, (prefix, completion)
        kinds.add("all" if expected == completion else "lines" if "\n" in expected else "line")
    assert kinds == {"all", "lines", "line"}


def cut_anywhere(texts, count):
    draw = random.Random(0)
    for text in draw.choices(texts, k=count):
        at = draw.randrange(len(text))
        yield damaged(text[:at], draw), damaged(text[at : at + draw.choice([150, 400, 1500])], draw)


@pytest.mark.parametrize("count", [100, pytest.param(1500, marks=pytest.mark.slow)])
def test_the_cut_is_the_naive_one_in_the_standard_library(count):
    files = [(STDLIB / f"{name}.py").read_text(encoding="utf-8") for name in ("argparse", "gzip", "statistics")]
    definitions = [text[:1800] for file in files for text in re.split(r"\n(?=def |class )", file)]
    assert_naive_cuts(cut_anywhere(definitions, count))


@pytest.mark.slow
def test_the_cut_is_the_naive_one_in_repoeval():
    """Many of its prompts begin in the middle of a statement."""
    tasks = records("repoeval/function_level_completion_2k_context_codex.test.jsonl.gz")
    cases = [(task["prompt"] + "\n", task["metadata"]["ground_truth"]) for task in tasks]
    assert_naive_cuts([*cases, *cut_anywhere([prefix + middle for prefix, middle in cases], 200)])


@pytest.mark.slow
def test_the_cut_is_the_naive_one_in_devbench():
    prefixes = {t["task_id"]: t["prefix"] for t in records("devbench/tasks.jsonl.gz") if t["language"] == "python"}
    samples = [s for model in ("gpt-4o", "Ministral-3B") for s in records(f"devbench/completions-{model}.jsonl.gz")]
    cases = [(prefixes[s["task_id"]] + "\n", s["completion"]) for s in samples if s["task_id"] in prefixes]
    assert_naive_cuts([*cases, *cut_anywhere([prefix + completion for prefix, completion in cases], 1000)])


PROSE = "    The mode can be any of 'r', 'w' or 'x', depending on whether it is read or written.\n"
LINES = "total = price(item, 2) + 1\n" * 40


@pytest.mark.parametrize(
    ("prefix", "completion", "lines"),
    [
        pytest.param("", "def f(:\n  pass\n)\n", 1, id="a MISSING bracket"),
        pytest.param("x = ", "(\n'\\\n+1)\n')\n", 3, id="a MISSING quote within brackets"),
        pytest.param("x = ", "f'{a['(']}'\n)\n", 1, id="quotes within an f-string"),
        pytest.param("x = ", "`(`\nf()\n", 1, id="backticks"),
        pytest.param("x = ", "f(a,\n" + "  # note\n" * 80 + "  b)\ny\n", 82, id="comments after an error at the end"),
        pytest.param('x = """\n$ a b\n' + LINES, 'more\nmore"""\ny\n', 2, id="errors in an unclosed string"),
        pytest.param('def f(:\n    """', PROSE * 15 + '    """\n    y\n', 16, id="a long docstring after a MISSING bracket"),
        pytest.param("", "x = [\n" + "  1,\n" * 300 + "]\ny\n", 302, id="a long list"),
    ],
)  # fmt: skip
def test_cuts_that_a_shortcut_would_miss(prefix, completion, lines):
    expected = "\n".join(completion.split("\n")[:lines])
    assert first_statement(prefix, completion) == naive_cut(prefix, completion) == expected


def test_a_later_line_can_turn_an_error_node_into_a_missing_token():
    """Here `else` does so, until tree-sitter has dropped that reading."""
    prefix = "a:\n  if b:\n"
    completions = [
        "    a_long_name_for_a_value = f(y)\n" * count + "  else:\n    z\n" for count in (1, 5, 17, 21, 25, 45)
    ]
    cuts = [first_statement(prefix, completion) for completion in completions]
    assert cuts == [naive_cut(prefix, completion) for completion in completions]
    assert cuts[2].endswith("else:")
    assert cuts[-1] == completions[-1]


def test_a_lasting_error_in_the_prefix_takes_one_parse(monkeypatch):
    ends = []
    up_to = parsing.PrefixParses.up_to
    monkeypatch.setattr(parsing.PrefixParses, "up_to", lambda self, end: ends.append(end) or up_to(self, end))
    assert first_statement("a, b)]\n" + LINES, LINES) == LINES
    assert len(ends) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("completion", "dropped"),
    [
        pytest.param("x = [\n" + "'a line of a list that is never closed',\n" * 25_000, "", id="an unclosed bracket"),
        pytest.param('x = """' + "a b c\n" * 170_000, "", id="an unclosed string"),
        pytest.param('x = """' + "a b c\n" * 20_000 + '"""', "\ny", id="a long string"),
        pytest.param("(\n" * 20_000 + "1" + ")" * 20_000, "\ny", id="deep brackets"),
        pytest.param("-:" * 500_000 + "\n", "", id="an error at each token"),
        pytest.param("'" + "\\'" * 500_000, "", id="escaped quotes"),
        pytest.param("@a\n" + "# c\n" * 250_000, "", id="comments"),
    ],
)
def test_long_completions_end(completion, dropped):
    """In quadratic time, each of these would take from many minutes to days."""
    assert first_statement("import a\n", completion + dropped) == completion
    for name in PROTOCOLS:
        assert not compare(name, completion, "f('a', b)", language="java").exact_match
