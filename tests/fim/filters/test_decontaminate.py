import gzip
import html
import json
import pickle
import textwrap

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import SHARED, STDLIB, column, fim_cli, read_lines, slow_except, write_corpus, write_lines, write_tree

import fim
from fim._core.input_options import InputOptions
from fim._filters.decontamination import ContaminationFilter
from fim._filters.escapes import stable_letters, unescaped, unescaped_stable_letters, without_word_marks
from infilling_eval import load_benchmark

PROBLEMS = load_benchmark("humaneval")
MARKS = ("# ", "// ", " * ", "-- ", ">>> ", "... ", "> ", "+", "-", "; ", "% ", "' ", "/// ", "REM ", "dnl ", "⍝ ")


def behind(mark):
    return lambda text: "".join(mark + line for line in text.splitlines(keepends=True))


def numbered(form):
    return lambda text: "".join(form.format(n) + line for n, line in enumerate(text.splitlines(keepends=True), 1))


def notebook(text):
    return json.dumps({"cells": [{"cell_type": "code", "source": text.splitlines(keepends=True)}]}, indent=1)


def unicode_escapes(text):
    units = text.encode("utf-16-be").hex(" ", 2).split()
    return "".join(f"\\u{unit}" for unit in units)


REWRITES = {
    "as it is": lambda text: text,
    "indented": lambda text: textwrap.indent(text, "        "),
    "tabs and CRLF": lambda text: text.replace("    ", "\t").replace("\n", "\r\n"),
    "one line": lambda text: "\u00a0".join(text.split()),
    "notebook": notebook,
    "commented out in a notebook": lambda text: notebook(behind("# ")(text)),
    "JSON": json.dumps,
    "JSON with CRLF and tabs": lambda text: json.dumps(text.replace("\n", "\r\n").replace("    ", "\t")),
    "JSON twice": lambda text: json.dumps(json.dumps(text)),
    "JSON in a notebook in JSON": lambda text: json.dumps(notebook(json.dumps(text))),
    "repr": repr,
    "ascii twice": lambda text: ascii(ascii(text)),
    "bytes": lambda text: repr(text.encode()),
    "every character escaped": unicode_escapes,
    "every character escaped, in JSON": lambda text: json.dumps(unicode_escapes(text)),
    "HTML": html.escape,
    "HTML twice": lambda text: html.escape(html.escape(text)),
    "HTML by number": lambda text: "".join(f"&#{ord(char)};" for char in text),
    "JSON in HTML": lambda text: html.escape(json.dumps(text)),
    "HTML in JSON, as Go writes it": lambda text: json.dumps(html.escape(text)).replace("&", "\\u0026"),
    "highlighted": lambda text: "".join(f'<span class="l">{html.escape(line)}</span><br>' for line in text.split("\n")),
    "numbered": lambda text: "".join(f"{n:6}\t{line}\n" for n, line in enumerate(text.split("\n"), 1)),
    "numbered in comments": numbered("# {} "),
    "numbered in brackets": numbered("[{}] "),
    "numbered in a notebook": lambda text: notebook(numbered("{}: ")(text)),
    "behind REM in a notebook": lambda text: notebook(behind("REM ")(text)),
    "behind REM in a list": lambda text: json.dumps(behind("REM ")(text).splitlines(keepends=True)),
    "a list of bytes": lambda text: repr(text.encode().splitlines(keepends=True)),
    "a list of u strings": lambda text: "[\n" + "".join(f"    u{line!r},\n" for line in text.split("\n")) + "]",
    **{f"behind {mark}": behind(mark) for mark in MARKS},
}
TASK = "Write a function that sorts wombats by their weight."
CODE = "def order(wombats):\r\n\treturn sorted(wombats, key=lambda wombat: (wombat.weight, wombat.name))"


def filter_for(*problem_sets):
    return ContaminationFilter(InputOptions(decontaminate=tuple(map(str, problem_sets))))


@pytest.fixture(scope="module")
def match():
    """Finds HumanEval's problems."""
    return pickle.loads(pickle.dumps(fim.Decontaminator())).match


@pytest.mark.parametrize("rewrite", slow_except(REWRITES, *REWRITES.keys() - {"HTML by number"}))
def test_every_planted_problem_is_found(match, rewrite):
    for problem in PROBLEMS:
        for planted in (problem.prompt + problem.canonical_solution, problem.prompt):
            assert match(f"import os\n{REWRITES[rewrite](planted)}\nmain()") == problem.task_id


@pytest.mark.parametrize("rewrite", REWRITES)
def test_ones_own_problems_are_found_likewise(tmp_path, rewrite):
    solutions = [
        'int main() {\n  /* é */ if (a < b && *p) printf("%d\\n\\t\\\\", &amp);\n  return total--; // the result\n}\n',
        "def 合計(値):\n    # 🙂 すべての値を足して返す\n    return sum(値)  # \\u00e9 &lt; \\x41\n",
        "((a[b]) ^ (c[d])) ? {[(e)]} : {[(f)]}\n((g[h]) ~ (i[j])) ? {[(k)]} : {[(l)]}\n",
    ]
    records = [{"task_id": n, "prompt": "", "canonical_solution": text} for n, text in enumerate(solutions)]
    match = fim.Decontaminator(write_lines(tmp_path / "p.jsonl", records)).match
    assert [match(REWRITES[rewrite](text)) for text in solutions] == ["0", "1", "2"]
    assert match("a b c d e f g h i j k l") is None


def test_a_distinctive_solution_is_enough_and_a_trivial_one_is_not():
    match = fim.Decontaminator("HumanEval").match
    assert match("def other(numbers, threshold):\n" + PROBLEMS[0].canonical_solution) == "HumanEval/0"
    assert [match(PROBLEMS[number].canonical_solution) for number in (2, 13, 23, 53, 55)] == [None] * 5


@pytest.mark.slow
def test_nothing_in_the_standard_library_matches():
    match = fim.Decontaminator().match
    paths = [path for path in STDLIB.rglob("*.py") if "site-packages" not in path.parts]
    assert len(paths) > 500
    assert [path for path in paths if match(path.read_text(errors="replace"))] == []


@pytest.mark.parametrize("options", [(), ("--level", "context", "--tokenizer", "bytes")])
def test_dropped_documents_are_listed_with_their_problems(tmp_path, out, options):
    corpus = write_corpus(tmp_path / "c.jsonl", ["a", PROBLEMS[7].prompt, "b", PROBLEMS[99].prompt])
    in_shards = "--decontaminate humaneval --shard-size 200 --workers 1 --json".split()
    stats = fim_cli("transform", corpus, "-o", out, *in_shards, *options).json["stats"]
    assert (stats["documents"], stats["contaminated_documents"]) == (2, 2)
    assert [(r["line"], r["task_id"]) for r in read_lines(out / "contaminated.jsonl")] == [
        (2, "HumanEval/7"),
        (4, "HumanEval/99"),
    ]
    assert fim_cli("verify", out, "--workers", 1, "--json").json["inputs_compared"]


def test_a_file_of_ones_own_problems(tmp_path, out):
    problems = write_lines(
        tmp_path / "p.jsonl", [{"task_id": 11, "prompt": "Write a function that sorts wombats by their weight."}]
    )
    corpus = write_corpus(tmp_path / "c.jsonl", ["# Write a function that\n  sorts wombats by their weight.", "kept"])
    command = "transform", corpus, "-o", out, "--rate", 0, "--decontaminate", problems
    fim_cli(*command)
    assert column(out, "text") == ["kept"]
    write_lines(problems, [{"task_id": 11}])
    assert fim_cli(*command).refused("p.jsonl, line 1", "prompt")


@pytest.mark.slow
def test_every_set_counts(tmp_path, out):
    first = write_lines(tmp_path / "p1.jsonl", [{"task_id": 1, "prompt": TASK, "canonical_solution": None}])
    second = write_lines(tmp_path / "p2.jsonl", [{"task_id": 1, "text": "Sort.", "code": CODE}])
    texts = [TASK, CODE, notebook(PROBLEMS[3].prompt), "kept"]
    sets = [word for name in (first, second, "humaneval") for word in ("--decontaminate", name)]
    assert fim_cli("transform", write_corpus(tmp_path / "c.jsonl", texts), "-o", out, "--rate", 0, *sets).code == 0
    assert column(out, "text") == ["kept"]
    listed = [(r["problems"], r["task_id"]) for r in read_lines(out / "contaminated.jsonl")]
    assert listed == [(str(first), "1"), (str(second), "1"), ("humaneval", "HumanEval/3")]
    assert fim_cli("verify", out, "--json").json["inputs_compared"]
    match = pickle.loads(pickle.dumps(fim.Decontaminator([first, second, "humaneval"]))).match
    assert list(map(match, texts)) == ["1", "1", "HumanEval/3", None]


@pytest.mark.parametrize("form", ["jsonl", "json", "parquet"])
@pytest.mark.parametrize(
    ("record", "fields"),
    [
        ({"task_id": 7, "text": TASK, "code": CODE, "test_list": ["assert 1"]}, {"text": 1, "code": 1}),
        ({"task_id": 7, "prompt": TASK, "code": CODE, "suffix": None}, {"prompt": 1, "code": 1}),
        (
            {"task_id": "7", "prompt": f'"""\n{TASK}\nassert order([]) == []\n"""\n', "canonical_solution": CODE},
            {"prompt": 2, "canonical_solution": 1},
        ),
        (
            {"name": "7", "prompt": f"-- {TASK}\nlocal function order(w)\n", "solution": CODE},
            {"prompt": 2, "solution": 1},
        ),
        ({"problem_id": 7, "question": TASK, "solutions": json.dumps([CODE])}, {"question": 1, "solutions": 1}),
        ({"prompt": TASK, "metadata": {"task_id": "7", "ground_truth": CODE}}, {"prompt": 1, "ground_truth": 1}),
    ],
)
def test_the_published_layouts_are_read_as_they_are(tmp_path, record, fields, form):
    path = tmp_path / f"p.{form}"
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist([record]), path)
    else:
        path.write_text(json.dumps([record], indent=2) if form == "json" else json.dumps(record))
    match = fim.Decontaminator(path).match
    assert (match(TASK), match(CODE)) == ("7", "7")
    report = {"problems": 1, "texts": sum(fields.values()), "fields": fields, "problems_without_texts": 0}
    assert (filter_for(path).report(), filter_for(path).warnings()) == ({str(path): report}, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["humanevalplus/HumanEvalPlus", *(f"humanevalpack/{each}" for each in ("cpp", "go", "java", "js", "rust"))]
)
def test_every_program_of_a_published_set_is_found(name):
    path = SHARED / f"{name}.jsonl.gz"
    if not path.exists():
        pytest.skip(f"../shared/data/{path.parent.name} is missing.")
    match = fim.Decontaminator(path).match
    for record in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        assert match(notebook(record["prompt"] + record["canonical_solution"]))
        assert match(behind("// ")(record.get("docstring", record["prompt"]))) or len(record["docstring"]) < 40


def test_an_infilling_problem_is_known_by_its_code_and_not_by_its_licence(tmp_path):
    head = (
        "// Copyright the Wombat authors. Licensed under the terms in the file beside this.\nimport java.util.List;\n"
        "const fs = require('fs');\nconst path = require('path');\n"
    )
    rest = " Wombats {\n  int weigh(List<Wombat> all) { return all.stream().mapToInt(Wombat::weight).sum(); }\n}\n"
    problem = {"task_id": "a", "prompt": head, "canonical_solution": "class", "suffix": rest}
    match = fim.Decontaminator(write_lines(tmp_path / "p.jsonl", [problem])).match
    assert (match(f"{head}class{rest}"), match(f"{head}class Other {{}}")) == ("a", None)


def test_the_whole_solution_of_an_infilling_problem_is_searched_for(tmp_path):
    whole = PROBLEMS[0]
    problem = {
        "task_id": "a",
        "entry_point": whole.entry_point,
        "prompt": whole.prompt,
        "canonical_solution": "    for",
    }
    problem["suffix"] = whole.canonical_solution.removeprefix("    for")
    assert fim.Decontaminator(write_lines(tmp_path / "p.jsonl", [problem])).match(whole.canonical_solution) == "a"


def match_for(tmp_path, prompt, middle, suffix):
    problem = {"task_id": "a", "prompt": prompt, "canonical_solution": middle, "suffix": suffix}
    return fim.Decontaminator(write_lines(tmp_path / "p.jsonl", [problem])).match


def test_a_middle_alone_must_be_long(tmp_path):
    prompt, suffix = "def ask_the_wombat(prompt):\n    return burrow.create(\n", "        max_tokens=50)\n"
    common = "messages=[{'role':'system','content':'You are a helpful assistant.'},{'role':'user','content':prompt}],\n"
    match = match_for(tmp_path, prompt, common, suffix)
    assert (match(common), match(prompt + common + suffix)) == (None, "a")
    long = "".join(f"        wombat_{number}=weights[{number}],\n" for number in range(12))
    assert match_for(tmp_path, prompt, long, suffix)(long) == "a"


@pytest.mark.parametrize("suffix", ["", "\n", "}\n", "\nprint(order([]))\n"])
def test_a_whole_solution_may_be_short_whatever_follows_it(tmp_path, suffix):
    signature, body = CODE.splitlines(keepends=True)
    assert match_for(tmp_path, signature, body, suffix)(body) == "a"


def test_problems_that_give_no_text_are_named(tmp_path):
    path = write_lines(tmp_path / "p.jsonl", [{"task_id": "long", "prompt": TASK}, {"task_id": "short", "code": "x"}])
    (warning,) = filter_for(path).warnings()
    assert f"1 of the 2 problem(s) in {path}" in warning
    assert "'short'" in warning


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"task_id": 1, "prompt": "Add."}, "long enough"),
        ({"task_id": 1, "body": TASK}, "line 1: no field holds a problem; its fields are .'task_id', 'body'."),
        ({"task_id": 1, "text": TASK, "code": 5}, "line 1: 'code' is 5"),
        ({"task_id": [1], "prompt": TASK}, "line 1: 'task_id' is"),
    ],
)
def test_a_bad_file_is_refused_even_beside_a_good_one(tmp_path, record, words):
    with pytest.raises(fim.FimError, match=words):
        fim.Decontaminator(["humaneval", write_lines(tmp_path / "p.jsonl", [record])])


@pytest.mark.parametrize("problems", [[], None, ["humaneval", 3]])
def test_problems_must_be_named(problems):
    with pytest.raises(fim.FimError, match="problems is"):
        fim.Decontaminator(problems)


@pytest.mark.parametrize(
    "unit", ["\\", "\\u", "\\ud83d", "\\U00ffffff", "\\xff", "&amp;", "&#9999999;", "<span", "\n ", "\n1"]
)
def test_a_problem_is_found_after_a_long_run_of_broken_escapes(match, unit):
    assert match(unit * 20_000 + "\n" + PROBLEMS[9].prompt) == "HumanEval/9"


@pytest.mark.parametrize("command", ["transform", "pairs"])
def test_humaneval_is_left_out_by_default_and_naming_a_set_adds_it(tmp_path, command):
    solutions = {f"p{number}.py": each.prompt + each.canonical_solution for number, each in enumerate(PROBLEMS[:12])}
    tree = write_tree(tmp_path / "tree", solutions | {"own.py": CODE, "kept.py": "kept = 1\n"})
    own = write_lines(tmp_path / "own.jsonl", [{"task_id": "own", "code": CODE}])

    def documents(name, *flags):
        flags = *flags, "--tokenizer", "bytes", "--workers", 1, "--json"
        return fim_cli(command, tree, "-o", tmp_path / name, *flags).json["stats"]["documents"]

    assert documents("default") == 2
    listed = {entry["task_id"] for entry in read_lines(tmp_path / "default/contaminated.jsonl")}
    assert listed == {each.task_id for each in PROBLEMS[:12]}
    assert documents("added", "--decontaminate", own) == 1
    assert documents("alone", "--decontaminate", "none", "--decontaminate", own) == 13
    assert documents("cleared", "--decontaminate", "none") == 14


def test_the_summary_says_how_many_texts_each_set_gave(tmp_path, out):
    wombats = {"task_id": 1, "text": "Write a function that sorts wombats by their weight.", "code": "pass"}
    problems = write_lines(tmp_path / "p.jsonl", [wombats, {"task_id": 2, "text": "Add.", "code": "a + b"}])
    corpus = write_corpus(tmp_path / "c.jsonl", ["kept"])
    ran = fim_cli("transform", corpus, "-o", out, "--decontaminate", "humaneval", "--decontaminate", problems)
    assert "of 164 problems in humaneval" in ran.out
    assert f"1 texts of 2 problems in {problems} (1 from text)" in ran.out
    assert "1 of the 2 problem(s)" in ran.err
    assert fim.inspect_output(out)["filters"]["contaminated"][str(problems)]["texts"] == 1


@given(
    st.lists(
        st.sampled_from([*"\\&#;<>/ \n'ntrfvuUx0123ag", "amp", "span", "br", "REM ", "\nC ", "\n12 ", "é", "\xa0"])
    )
)
@example(list("&\\x6ct;"))
@settings(max_examples=1000)
def test_the_prefilter_sees_the_letters_that_the_search_does(pieces):
    text = "".join(pieces).replace("/", "/" * 600, 2)
    data = unescaped(text)
    assert unescaped_stable_letters(text) == stable_letters(data) == stable_letters(without_word_marks(data) or data)
