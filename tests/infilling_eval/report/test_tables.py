import csv
import re
import string
from pathlib import Path
from unittest.mock import Mock

import pytest
from markdown_it import MarkdownIt
from support import eval_cli, write_lines

from infilling_eval import evaluate, load_benchmark, report
from infilling_eval._report import ranking
from infilling_eval._score.metrics import LABELS

PROBLEMS = load_benchmark("single_line")[:150]
PLAIN_NAMES = [
    string.punctuation.replace("/", ""),
    "a|b\\|c\\",
    "<img src=x> &amp; <!--",
    "[a](b) ![c](d) **e** _f_ __g__ `h` ~~i~~ j_k é_中",
    '=1+1,"x"',
    "+a;=b",
    "-1",
    "@a",
    "[1pt] --x ^^5c",
    "*",
]
NAMES = {name: name for name in PLAIN_NAMES} | {"\ta\n\n# b\r\x1b\u202e\u2028": r"\ta\n\n# b\r\x1b\u202e\u2028"}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def results(name, every=1, problems=PROBLEMS):
    rows = (
        {"task_id": problem.task_id, "completion": "", "passed": index % every == 0}
        for index, problem in enumerate(problems)
    )
    return write_lines(Path(f"{name}.jsonl"), rows)


def with_odd_names(output):
    report([results(name, problems=PROBLEMS[:2]) for name in NAMES], output)


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, strict=True))


def read_markdown(path):
    """Each table's rows and the paragraphs below it, which must hold nothing but text."""
    tables = []
    for token in MarkdownIt().enable(["table", "strikethrough"]).parse(Path(path).read_text("utf-8"))[1:]:
        assert re.fullmatch(r"inline|(table|thead|tbody|tr|th|td|paragraph)_(open|close)", token.type)
        if token.type == "table_open":
            rows, paragraphs = [], []
            tables.append((rows, paragraphs))
        if token.type == "tr_open":
            rows.append([])
        if token.type == "inline":
            assert {child.type for child in token.children} <= {"text"}
            (paragraphs if token.level == 1 else rows[-1]).append("".join(child.content for child in token.children))
    return [([dict(zip(head, row, strict=True)) for row in body], below) for (head, *body), below in tables]


@pytest.mark.slow
def test_each_format_has_the_figures_of_the_json():
    files = results("old", 2), results("new", 5)
    for name in ("t.csv", "t.MD", "t.tex"):
        found = eval_cli("report", *files, "-o", name, "--json").json
    run, [change] = found["runs"][1], found["comparisons"]
    old, new = read_csv("t.csv")
    ends = ("", "_low", "_high")
    assert [float(new[f"pass@1{end}"]) for end in ends] == [0.2, *run["interval"]]
    assert [float(new[f"pass@1_difference{end}"]) for end in ends] == [-0.3, *change["interval"]]
    assert (new["tasks"], new["partial"], new["protocol"], new["base"]) == ("150", "true", "plain", "old")
    assert (old["verdict"], new["verdict"]) == ("", change["verdict"])

    score = "20.0 ({:.1%} to {:.1%})".format(*run["interval"]).replace("%", "")
    difference = "-30.0 ({:.1%} to {:.1%})".format(*change["interval"]).replace("%", "")
    rows, paragraphs = read_markdown("t.MD")[1]
    assert list(rows[1].values()) == ["new", "single_line", "plain", "150 (partial)", score, difference]
    assert change["verdict"] in paragraphs[-1]
    row = rf"new & single\_line & plain & 150 (partial) & {score} & {difference.replace('-', '$-$')} \\"
    assert row in Path("t.tex").read_text().splitlines()


@pytest.mark.slow
def test_each_format_ranks_the_runs_by_benchmarks():
    for name, (single, whole) in {"weak": (10, 2), "strong": (1, 1), "good": (1, 3)}.items():
        results(f"{name}/single_line/results", single)
        results(f"{name}/humaneval/results", whole, load_benchmark("humaneval")[:6])
    for name in ("t.csv", "t.md", "t.tex"):
        printed = eval_cli("report", "weak", "good", "strong", "--baseline", "good", "-o", name).out
    expected = [
        ["strong", "100.0 (best)", "100.0 (best)"],
        ["good", "33.3 (within noise)", "100.0 (best)"],
        ["weak", "50.0 (within noise)", "10.0"],
    ]
    (rows, paragraphs), _details, _for_editors = read_markdown("t.md")
    assert list(rows[0]) == ["Run", "humaneval, pass@1", "single_line, pass@1"]
    assert [list(row.values()) for row in rows] == expected
    assert "".join(" & ".join(row) + " \\\\\n" for row in expected) in Path("t.tex").read_text()
    assert re.search(r"\nstrong +100.00 \(best\).*\ngood +33.33 \(within noise\).*\nweak .* 10.00\n", printed)
    assert "On humaneval, strong has the best score. It cannot be told from that of weak or good." in paragraphs
    assert all(paragraph in printed for paragraph in paragraphs)
    assert [(row["run"], row["rank"], row["standing"], row["base"]) for row in read_csv("t.csv")[3:]] == [
        ("weak", "3", "worse", "good"),
        ("good", "1", "best", ""),
        ("strong", "1", "best", "good"),
    ]


def test_warnings_travel_with_a_table_of_two_kinds_of_benchmark():
    records = [{"task_id": str(n), "prompt": f"x{n} = ", "canonical_solution": "f()"} for n in range(8)]
    problems = write_lines(Path("mine.jsonl"), records)
    samples = [{"task_id": str(n), "completion": "f()\ng()"} for n in range(8)]
    for protocol in ("plain", "repoeval"):
        evaluate(samples, problems, protocol=protocol, output=f"{protocol}.jsonl")
    files = "plain.jsonl", results("tested"), "repoeval.jsonl"
    for name in ("t.csv", "t.md", "t.tex"):
        [warning] = eval_cli("report", *files, "-o", name, "--json").json["warnings"]
    assert "different protocols" in warning
    assert [row["warnings"] for row in read_csv("t.csv")] == ["", warning, ""]
    assert read_csv("t.csv")[1]["verdict"].startswith("Not comparable")
    rows, paragraphs = read_markdown("t.md")[1]
    assert [(row["Benchmark"], row["pass@1"][:5]) for row in rows] == [("mine", "")] * 2 + [("single_line", "100.0")]
    assert f"Warning on mine: {warning}" in paragraphs
    assert re.search(r"^[^%]*different protocols", Path("t.tex").read_text(), re.MULTILINE)


def test_each_format_has_the_editor_figures_that_can_be_had():
    records = [{"task_id": str(n), "prompt": f"x{n} = ", "canonical_solution": "f()" * (n > 3)} for n in range(12)]
    samples = [{"task_id": str(n), "completion": ("f()\ng()", "fn()", "")[n % 3]} for n in range(12)]
    summary = evaluate(samples, write_lines(Path("mine.jsonl"), records), postprocess="first-line", output="cut.jsonl")
    for name in ("t.csv", "t.md", "t.tex"):
        report(["cut.jsonl", results("tested")], name)
    cut, tested = read_csv("t.csv")
    cells = []
    for name in LABELS:
        figures = [summary[name], *summary["intervals"][name]]
        assert [float(cut[name + end]) for end in ("", "_low", "_high")] == figures
        cells.append("{:.1%} ({:.1%} to {:.1%})".format(*figures).replace("%", ""))
    rows, [key] = read_markdown("t.md")[-1]
    assert rows[0] == {"Run": "cut", "Benchmark": "mine", **dict(zip(LABELS.values(), cells, strict=True))}
    assert "lower is better" in key
    assert " & ".join(["cut", "mine", *cells]) in Path("t.tex").read_text()
    assert (tested["runs_on"], tested["quiet"], rows[1]["Quiet on empty middles"]) == ("0.0", "", "")


def test_a_run_whose_steps_are_unknown_has_no_editor_figures():
    row = {"task_id": PROBLEMS[0].task_id, "completion": "a\nb\n", "scored_completion": "a\n", "passed": False}
    for name in ("t.csv", "t.md"):
        report(write_lines(Path("bare.jsonl"), [row]), name)
    assert not LABELS.keys() & read_csv("t.csv")[0].keys()
    assert len(read_markdown("t.md")) == 1


@pytest.mark.parametrize("name", ["t.html", "t.csv", "t.md", "t.tex"])
def test_the_runs_are_ranked_once(monkeypatch, name):
    rank_benchmark = Mock(wraps=ranking._rank_benchmark)
    monkeypatch.setattr(ranking, "_rank_benchmark", rank_benchmark)
    report([results("old", 2), results("new", 5)], name)
    assert rank_benchmark.call_count == 1


@pytest.mark.slow
def test_names_stay_text_in_markdown():
    with_odd_names("t.md")
    (ranked, _verdicts), (rows, paragraphs), (for_editors, _key) = read_markdown("t.md")
    assert [row["Run"] for row in for_editors] == list(NAMES.values())
    assert [row["Run"] for row in rows] == [row["Run"] for row in ranked] == list(NAMES.values())
    assert all(name in paragraph for name, paragraph in zip(list(NAMES.values())[1:], paragraphs[1:], strict=True))


@pytest.mark.slow
def test_names_are_no_formulas_in_csv():
    with_odd_names("t.csv")
    guarded = {'=1+1,"x"': '\'=1+1,"x"', "+a;=b": "'+a;'=b", "-1": "'-1", "@a": "'@a"}
    assert [row["run"] for row in read_csv("t.csv")] == [guarded.get(name, name) for name in NAMES.values()]


@pytest.mark.slow
def test_names_bring_no_commands_into_latex():
    with_odd_names("t.tex")
    ranked, rows, for_editors = (
        body.splitlines() for body in Path("t.tex").read_text("utf-8").split("\\hline\n")[2::3]
    )
    assert len(rows) == len(NAMES)
    assert [row.split(" & ")[0] for row in for_editors] == [row.split(" & ")[0] for row in rows]
    assert ranked == [row.split(" & ")[0] + r" & 100.0 (best) \\" for row in rows]
    signs = r"\\text(backslash|ascii(circum|tilde|grave)|less|greater|bar|quotesingle)\{\}|\\texttt\{\\char34\}"
    for row in rows:
        name, *others = row.split(" & ")
        assert len(others) == 5
        assert "--" not in name
        rest = re.sub(signs + r"|\\kern0pt\{\}|\\[{}$&#_%]|\{[][*]\}", "", name)
        assert not set(rest) & set("\\{}$&#^_%~<>|\"`'[]*")


@pytest.mark.parametrize("name", ["README.md", "paper.tex", "data.csv"])
def test_only_an_earlier_table_is_replaced(name):
    output = Path(name)
    for run in ("earlier", "later"):
        assert eval_cli("report", results(run), "-o", output).code == 0
    table = output.read_bytes()
    assert (b"earlier" in table, b"later" in table) == (False, True)
    for own in (b"My own words\n", b"\n", b"\xff\0", table + b"My own words\n", b"My own words\n" + table):
        output.write_bytes(own)
        assert eval_cli("report", "earlier.jsonl", "-o", output).refused(name, "would replace")
        assert output.read_bytes() == own
    Path("earlier.jsonl").replace(output)
    assert eval_cli("report", output, "-o", output).refused("would replace the input")
