import json
import re
import shutil

import numpy as np
import pytest
from support import eval_cli, shared, write_lines

from infilling_eval import evaluate, load_benchmark, report
from infilling_eval._benchmarks.catalog import PROTOCOLS
from infilling_eval._benchmarks.registry import BENCHMARKS
from infilling_eval._report import page as page_data
from infilling_eval._score.metrics import LABELS

PROBLEMS = load_benchmark("single_line")[:150]
HOSTILE = "</script><script>document.title='hit'</script><img src=x onerror=\"document.title='hit'\"><!--\x1b[2J$data"


def results(path, passes, problems=PROBLEMS):
    def row(index, problem):
        if passes(index):
            return {"completion": problem.canonical_solution, "passed": True, "result": "passed"}
        return {
            "completion": HOSTILE,
            "passed": False,
            "result": "timed out" if index % 4 == 1 else f"failed: ValueError: {HOSTILE}",
        }

    return write_lines(
        path, ({"task_id": problem.task_id, **row(index, problem)} for index, problem in enumerate(problems))
    )


@pytest.fixture
def two_runs(tmp_path):
    return results(tmp_path / "old.jsonl", lambda i: i % 2 == 0), results(
        tmp_path / "new<b>\x1b.jsonl", lambda i: i % 3 > 0
    )


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not on the path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND"])


@pytest.fixture
def show(browser, tmp_path):
    page, events = browser.new_page(), []
    page.on("pageerror", events.append)
    page.on("console", lambda message: events.append(message.text))
    page.on("request", lambda request: "/report.html" in request.url or events.append(request.url))

    def opened(*arguments):
        assert eval_cli("report", *arguments, "-o", tmp_path / "report.html").code == 0
        page.goto((tmp_path / "report.html").as_uri())
        return page

    yield opened
    assert (page.title(), events) == ("Infilling report", [])
    page.close()


def test_the_paired_difference_and_the_flips(two_runs, tmp_path):
    [found] = eval_cli("report", *two_runs, "-o", tmp_path / "r.html", "--json").json["comparisons"]
    changes = np.array([(i % 3 > 0) - (i % 2 == 0) for i in range(150)])
    functions = np.array([int(problem.task_id.split("/")[2]) for problem in PROBLEMS])
    totals = np.bincount(functions, changes - changes.mean())
    error = np.sqrt(len(totals) / (len(totals) - 1) * (totals**2).sum()) / 150
    assert found["difference"] == pytest.approx(changes.mean())
    assert found["interval"] == pytest.approx([changes.mean() - 1.96 * error, changes.mean() + 1.96 * error], abs=1e-4)
    assert found["lost"] == [problem.task_id for problem in PROBLEMS[::6]]
    printed = eval_cli("report", *two_runs, "-o", tmp_path / "r.html").out
    assert all(text in printed for text in ("+16.67%", "Gained 50", "Lost 25", "PARTIAL", "\\x1b"))
    assert "\x1b" not in printed


def test_the_page_holds_no_markup_from_results_and_no_address(two_runs, tmp_path):
    eval_cli("report", *two_runs, "-o", tmp_path / "r.html")
    html = (tmp_path / "r.html").read_text()
    assert html.count("</script>") == 2
    assert not re.search("<img|<!--|\x1b|https?://", html)


@pytest.mark.slow
def test_the_browser_filters_and_shows_completions_as_text(show, two_runs):
    page = show(*two_runs)
    assert all(
        text in page.inner_text("main")
        for text in ("50.0%", "66.7%", "+16.7", "Empty completion", "Code Llama", "new<b>")
    )
    assert "1–100 of 150" in page.inner_text("#pager")
    page.select_option("#run", "0")
    page.select_option("#verdict", "failed")
    assert "of 75" in page.inner_text("#pager")
    page.select_option("#cause", "other exception")
    assert "of 37" in page.inner_text("#pager")
    assert page.text_content("#detail mark") == HOSTILE.replace("\x1b", "\\u001b")
    assert PROBLEMS[3].canonical_solution.strip() in page.text_content("#detail del")
    assert "ValueError" in page.text_content("#detail .error")
    page.click("text=25 lost")
    assert "of 25" in page.inner_text("#pager")
    assert page.locator("img").count() == 0


@pytest.mark.slow
def test_a_whole_benchmark_many_samples_and_several_benchmarks(show, tmp_path, monkeypatch):
    monkeypatch.setattr(page_data, "VARIANT_BUDGET", 5815 + 30)
    many = (
        {"task_id": PROBLEMS[0].task_id, "completion": str(i % 50), "passed": i == 7, "result": "failed: "}
        for i in range(100)
    )
    page = show(
        results(tmp_path / "all.jsonl", bool, load_benchmark("multi_line")), write_lines(tmp_path / "many.jsonl", many)
    )
    assert "of 5,815" in page.inner_text("#pager")
    assert page.locator("#tasks [role=option]").count() == 100
    page.fill("#search", "humaneval/163/")
    assert "of 6 " in page.inner_text("#pager")
    page.fill("#search", "")
    page.click("nav >> text=single_line")
    assert all(
        text in page.inner_text("main")
        for text in ("pass@100", "1/100", "×2", "more samples are only in the results file")
    )


@pytest.mark.slow
def test_settings_and_own_problems_come_from_the_summary(show, tmp_path):
    problems = write_lines(tmp_path / "p.jsonl", [load_benchmark("test")[0].to_dict() | {"task_id": "mine"}])
    evaluate(
        [{"task_id": "mine", "completion": "```\n    return \n```"}],
        problems,
        postprocess="strip-fences",
        output=tmp_path / "r.jsonl",
    )
    text = show(tmp_path / "r.jsonl").inner_text("main")
    assert all(part in text for part in ("100.0%", "strip-fences", "Before post-processing"))


@pytest.mark.slow
def test_scores_by_text_with_their_groups_and_protocols(show, tmp_path):
    languages = ["java", "__proto__", HOSTILE]
    records = [
        {"task_id": str(n), "prompt": f"x{n} = ", "canonical_solution": "first()", "language": languages[n % 3]}
        for n in range(30)
    ]
    problems = write_lines(tmp_path / "p.jsonl", records)
    samples = [{"task_id": str(n), "completion": "first()\nmore()" if n % 3 else "first()"} for n in range(30)]
    for protocol in ("plain", "repoeval"):
        evaluate(samples, problems, protocol=protocol, output=tmp_path / f"{protocol}.jsonl")
    page = show(tmp_path / "plain.jsonl", tmp_path / "repoeval.jsonl")
    text = page.inner_text("main")
    assert all(part in text for part in ("33.3%", "+66.7", "By language", "__proto__", "different protocols"))
    assert "pass@" not in text
    assert page.locator("img").count() == 0
    page.select_option("#run", "0")
    page.select_option("#verdict", label="No sample matched")
    assert "of 20" in page.inner_text("#pager")
    assert "edit similarity 66.7%" in page.text_content("#detail .error")


@pytest.mark.slow
def test_the_editor_figures_follow_the_scores_and_a_missing_one_is_no_zero(show, tmp_path):
    records = [{"task_id": str(n), "prompt": f"x{n} = ", "canonical_solution": "f()" * (n > 3)} for n in range(12)]
    problems = write_lines(tmp_path / "p.jsonl", records)
    samples = [{"task_id": str(n), "completion": ("f()\ng()", "fn()", "")[n % 3]} for n in range(12)]
    summary = evaluate(samples, problems, postprocess="first-line", output=tmp_path / "whole.jsonl")
    evaluate(samples[4:], problems, partial=True, output=tmp_path / "part.jsonl")
    page = show(tmp_path / "whole.jsonl", tmp_path / "part.jsonl")
    assert page.locator("#ranking + #scores + #editor thead th").all_inner_texts() == ["Run", *LABELS.values()]
    whole, part = (row.locator("td").all_inner_texts() for row in page.locator("#editor tbody tr").all())
    for name, cell in zip(LABELS, whole, strict=True):
        low, high = summary["intervals"][name]
        assert cell == f"{summary[name]:.1%}\n{100 * low:.1f} to {100 * high:.1f}"
    assert part == [*whole[:3], "–"]
    assert "Quiet" not in show(tmp_path / "part.jsonl").inner_text("#editor")
    (tmp_path / "whole.summary.json").unlink()
    assert show(tmp_path / "whole.jsonl", "--problems", problems).locator("#editor").count() == 0


@pytest.mark.slow
def test_stored_warnings_are_shown_as_text_with_their_runs(show, tmp_path):
    records = [{"task_id": str(n), "prompt": f"x{n} = ", "canonical_solution": "f()"} for n in range(3)]
    problems = write_lines(tmp_path / "p.jsonl", records)
    samples = [{"task_id": str(n), "completion": "f()"} for n in range(3)]
    for name in "ab":
        [few_files] = evaluate(samples, problems, output=tmp_path / f"{name}.jsonl").warnings
    summary_file = tmp_path / "b.summary.json"
    summary_file.write_text(json.dumps(json.loads(summary_file.read_text()) | {"warnings": [few_files, HOSTILE]}))
    page = show(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    shown = page.locator("#scores .caution:visible").all_inner_texts()
    assert shown == [f"A B {few_files}", "B " + HOSTILE.replace("\x1b", "\\u001b")]
    assert page.locator("img").count() == 0


def controls(page):
    values = [page.input_value(f"#{name}") for name in ("run", "against", "verdict", "cause", "search")]
    return [page.inner_text("nav [aria-pressed=true]"), *values, page.inner_text("#detail h3")]


def focused(page):
    return page.evaluate("document.activeElement.id || document.activeElement.textContent")


@pytest.mark.slow
def test_a_link_a_reload_and_back_come_to_the_same_place(show, two_runs, tmp_path):
    other = results(tmp_path / "other.jsonl", bool, load_benchmark("test"))
    page = show(other, *two_runs, results(tmp_path / "a&b=#%.jsonl", lambda i: i % 5 == 0))
    page.click("nav >> text=single_line")
    start = controls(page)
    page.select_option("#run", "2")
    page.select_option("#against", "1")
    page.select_option("#verdict", "lost")
    page.select_option("#cause", "timed out")
    page.locator("#search").press_sequentially("/1")
    before = controls(page)
    page.click("#task-2")
    there, link = controls(page), page.url
    lost = [p.task_id for i, p in enumerate(PROBLEMS) if i % 3 and i % 5 and i % 4 == 1 and "/1" in p.task_id]
    assert there == ["single_line", "2", "1", "lost", "timed out", "/1", lost[2]]
    page.reload()
    assert (controls(page), focused(page)) == (there, "tasks")
    page.go_back()
    assert controls(page) == before
    page.go_back()
    assert page.input_value("#search") == ""
    address = link.partition("#")[0]
    stale = "run=gone&against=new&verdict=constructor&cause=__proto__&figure=x&task=%E0%A4%A&%=<img src=x>"
    for fragment, expected in ((f"benchmark=single_line&{stale}", start), (link.partition("#")[2], there)):
        page.goto(f"{address}#{fragment}")
        page.wait_for_selector(f"#detail h3:text-is('{expected[-1]}')")
        assert controls(page) == expected
    page.goto(f"{address}#benchmark=gone&run=old")
    page.wait_for_selector("nav [aria-pressed=true]:text-is('test')")
    assert focused(page) == "test"


@pytest.mark.slow
def test_the_keyboard_reaches_every_task_and_keeps_its_focus(show, two_runs):
    page = show(*two_runs)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    for key, position in (("ArrowDown", 1), ("End", 149), ("ArrowDown", 149), ("PageUp", 139), ("Home", 0)):
        page.keyboard.press(key)
        assert (focused(page), page.inner_text("#detail h3")) == ("tasks", PROBLEMS[position].task_id)
        option = page.get_by_role("option", selected=True).and_(page.locator("#tasks *"))
        assert option.get_attribute("id") == page.get_attribute("#tasks", "aria-activedescendant")
    assert page.evaluate("getComputedStyle(document.activeElement).outlineStyle") == "solid"
    for key in ("Tab", "Tab", "Enter", "Enter"):
        page.keyboard.press(key)
    assert (focused(page), page.inner_text("#detail h3")) == ("Next", PROBLEMS[2].task_id)
    for button, position in (("Forward 100 tasks", 100), ("Previous task", 99), ("Next task", 100)):
        page.get_by_label(button).click()
        assert page.inner_text("#detail h3") == PROBLEMS[position].task_id
    page.focus("#detail .program")
    page.go_back()
    assert (focused(page), page.inner_text("#detail h3")) == ("tasks", PROBLEMS[99].task_id)


@pytest.mark.slow
def test_two_runs_stand_side_by_side_with_the_lines_that_errors_name(show, tmp_path):
    task = load_benchmark("single_line")[0]
    for name, completion in (("raises", "    x = 1\r\n\r    1 / 0\n" + task.canonical_solution), ("right", None)):
        samples = [{"task_id": task.task_id, "completion": completion or task.canonical_solution}]
        evaluate(samples, partial=True, timeout=3 + len(name), output=tmp_path / f"{name}.jsonl")
    page = show(tmp_path / "raises.jsonl", tmp_path / "right.jsonl")
    left, right = (side.bounding_box() for side in page.locator(".side").all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]
    [number] = re.findall(r"line (\d+)", page.inner_text(".side .error"))
    assert page.text_content(f".side [data-number='{number}'] mark") == "    1 / 0"
    lines = page.locator(".side").last.locator(".line").all_text_contents()
    assert lines == (task.prompt + task.canonical_solution + task.suffix).splitlines()
    [comparison] = report([tmp_path / "raises.jsonl", tmp_path / "right.jsonl"], tmp_path / "r.html").comparisons
    words = page.inner_text("#comparisons")
    assert all(part in words for part in (comparison["verdict"], "different settings: timeout", "no interval"))
    page.select_option("#verdict", "gained")
    assert "of 1 task" in page.inner_text("#pager")
    page.select_option("#verdict", "lost")
    assert page.inner_text("#detail") == "right lost no task against raises."


@pytest.mark.slow
def test_the_difference_and_the_flips_of_any_two_runs_are_those_of_the_terminal(show, tmp_path):
    random = np.random.default_rng(0)
    paths = []
    for name in "abc":
        rows = [
            {"task_id": problem.task_id, "completion": "", "passed": bool(random.random() < 0.4)}
            for problem in PROBLEMS[:80]
            for _ in range(random.integers(5))
        ]
        paths.append(write_lines(tmp_path / f"{name}.jsonl", rows))
    [comparison] = report(paths[1:], tmp_path / "r.html").comparisons
    page = show(*paths, "--baseline", "c")
    assert page.inner_text("#comparisons h2") == "Paired with C c"
    assert [page.input_value("#run"), page.input_value("#against")] == ["0", "2"]
    ranking = report(paths, tmp_path / "r.csv").ranking
    assert page.locator("#ranking tbody th").all_inner_texts() == ranking["runs"]
    assert page.locator("#ranking tbody tr").first.inner_text().endswith("% best")
    page.select_option("#run", "2")
    page.select_option("#against", "1")
    figures = [f"{100 * value:+.1f}" for value in (comparison["difference"], *comparison["interval"])]
    words = "pass@1 {} points (95% interval {} to {}). ".format(*figures)
    words += f"First line match {100 * comparison['first_line_match']['difference']:+.1f} points"
    shown = page.inner_text("#difference").replace("−", "-")
    assert words in shown
    assert shown.endswith(comparison["verdict"])
    for kind in ("gained", "lost"):
        page.select_option("#verdict", kind)
        listed = [f"SingleLineInfilling/{name}" for name in page.locator("#tasks .grow").all_text_contents()]
        assert listed == comparison[kind] != []


@pytest.mark.slow
def test_ten_checkpoints_make_a_curve_and_fit_a_narrow_window(show, tmp_path):
    steps = [900, 100, 200, 300, 400, 500, 600, 700, 800, 2000]
    name = "a_model_with_a_very_long_name_" * 3
    paths = [results(tmp_path / f"{name}-step-{s}.jsonl", lambda i, s=s: i % 25 < s / 100) for s in steps]
    page = show(results(tmp_path / "base.jsonl", lambda i: i % 2), *paths)
    for width in (1240, 700, 360):
        page.set_viewport_size({"width": width, "height": 700})
        too_wide = "nodes => nodes.filter(node => node.scrollWidth > node.clientWidth).length"
        assert page.locator("html, section").evaluate_all(too_wide) == 0
    dots = page.locator("#curve circle").evaluate_all("nodes => nodes.map(n => n.getBoundingClientRect().toJSON())")
    assert np.corrcoef([dot["x"] for dot in dots], sorted(steps))[0, 1] == pytest.approx(1)
    assert np.corrcoef([dot["y"] for dot in dots], sorted(steps))[0, 1] == pytest.approx(-1)
    assert [page.locator(f"#curve .{part}").count() for part in ("interval", "joint", "level")] == [10, 9, 1]
    assert page.locator("#curve .letter").all_text_contents() == list("ABCDEFGHIJK")
    assert page.text_content(".legend li:last-child") == f"K {name}-step-2000"


@pytest.mark.slow
def test_own_problems_have_their_names_and_each_protocol_its_heading(show, tmp_path):
    paths = []
    for name, protocol in (("web", "devbench"), ("web", "plain"), ("tools", "devbench")):
        records = [{"task_id": k, "prompt": name, "canonical_solution": "x + y", "kind": k} for k in ("line", "block")]
        samples = [{"task_id": "line", "completion": "x + y"}, {"task_id": "block", "completion": "x + z"}]
        paths.append(tmp_path / f"{name}-{protocol}.jsonl")
        evaluate(samples, write_lines(tmp_path / f"{name}.jsonl", records), protocol=protocol, output=paths[-1])
    page = show(*paths)
    assert page.locator("nav button").all_text_contents() == ["web", "tools"]
    assert "any sample" not in page.text_content("#scores thead")
    assert ["any sample" in row for row in page.locator("#scores tbody tr").all_inner_texts()] == [True, False]
    page.select_option("#figure-kind", "edit_similarity")
    page.reload()
    assert page.locator("#by-kind tbody tr").first.locator("td b").last.text_content() == "80.0%"
    page.click("nav >> text=tools")
    assert "Exact match, any sample" in page.text_content("#scores thead")


@pytest.mark.slow
def test_left_out_tasks_toolchains_frames_and_generation_settings(show, tmp_path):
    stdio = {"test_kind": "stdio", "test": json.dumps([{"input": "", "output": ["1"]}]), "canonical_solution": "1"}
    record = {"task_id": "t", "prompt": "print(", "suffix": ")", "frame": "import os\nprint({{completion}})", **stdio}
    problems = write_lines(tmp_path / "p.jsonl", [record])
    paths = [tmp_path / f"{name}.jsonl_results.jsonl" for name in "ab"]
    for name, path in zip("ab", paths, strict=True):
        evaluate([{"task_id": "t", "completion": "1"}], problems, output=path)
        settings = {"format_version": 1, "model": HOSTILE, "heal": name == "a", "base_url": "private-host"}
        (tmp_path / f"{name}.settings.json").write_text(json.dumps(settings))
    summary_file = tmp_path / "a.jsonl_results.summary.json"
    summary = json.loads(summary_file.read_text())
    summary_file.write_text(json.dumps(summary | {"left_out": {"go is missing": ["go/1", "go/2"]}}))
    page = show(*paths)
    assert f"python {summary['settings']['toolchains']['python']['python']}" in page.inner_text("#facts")
    assert "A 2 tasks left out: go is missing" in page.inner_text("main")
    assert all(part in page.text_content("main") for part in ("go/1, go/2", "heal true", "model </script>"))
    assert "heal (on in a; off in b)" in page.inner_text("#comparisons")
    assert "private-host" not in page.content()
    assert page.text_content(".line[data-number='2']") == "print(1)"


WRITTEN = "  call(a, b);\nmore();\n"
# By protocol: the reference, what is scored of WRITTEN, and the reference's lines that a wrong answer is held against.
CUTS = {
    "plain": (WRITTEN, WRITTEN, ["call(a, b);", "more();"]),
    "santacoder": (WRITTEN, WRITTEN, ["call(a, b);", "more();"]),
    "santacoder-qwen": ("  call(a, b);", "call(a, b);", ["call(a, b);"]),
    "cceval": ("  call(a, b); // why", "  call(a, b);", ["call(a, b);"]),
    "qwen-lines": ("call( a,b );\n", "  call(a, b);", ["call( a,b );"]),
    "repoeval": ("call(a, b);\n\n    more();", "call(a, b);\nmore();", ["call(a, b);", "more();"]),
    "devbench": ("    call(a, b);\nother();\n", "call(a, b);", ["call(a, b);"]),
    "safim-block": (WRITTEN, WRITTEN, ["call(a, b);", "more();"]),
    "safim-control": (WRITTEN, WRITTEN, ["call(a, b);", "more();"]),
    "safim-api": ("call(a,b)", "  call(a, b)", ["call(a,b)"]),
}


@pytest.mark.slow
def test_every_protocol_shows_what_was_written_and_diffs_like_with_like(show, tmp_path):
    assert CUTS.keys() == PROTOCOLS.keys()
    for protocol, (reference, _scored, _lines) in CUTS.items():
        task = {"prompt": f"class A {{ void f() {{ // {protocol}\n", "suffix": "}}", "language": "java"}
        records = [task | {"task_id": name, "canonical_solution": reference} for name in ("right", "wrong")]
        samples = [{"task_id": "right", "completion": WRITTEN}, {"task_id": "wrong", "completion": "no();"}]
        problems = write_lines(tmp_path / "problems" / f"{protocol}.jsonl", records)
        evaluate(samples, problems, protocol=protocol, output=tmp_path / f"{protocol}.jsonl")
    page = show(*(tmp_path / f"{protocol}.jsonl" for protocol in CUTS))
    texts = "selector => [...document.querySelectorAll(selector)].map(node => node.textContent)"
    for protocol, (_reference, scored, lines) in CUTS.items():
        page.evaluate(f"location.hash = 'benchmark={protocol}&task=right'")
        assert page.evaluate(texts, "#detail .error") == ["exact match"]
        assert page.evaluate(texts, "#detail .line")[1:3] == WRITTEN.splitlines()
        assert "\n".join(page.evaluate(texts, "#detail mark")) == scored.rstrip()
        assert page.evaluate(texts, "#detail :is(ins, del)") == []
        page.evaluate(f"location.hash = 'benchmark={protocol}&task=wrong'")
        assert page.evaluate(texts, "#detail del") == [f"- {line}↵" for line in lines]


@pytest.mark.slow
def test_a_link_brings_back_its_sample_and_its_task_whatever_the_filters(show, tmp_path):
    rows = [
        {"task_id": problem.task_id, "completion": f"sample {n}", "passed": index < 5}
        for index, problem in enumerate(PROBLEMS[:10])
        for n in range(3)
    ]
    page = show(write_lines(tmp_path / "a.jsonl", rows), write_lines(tmp_path / "b.jsonl", rows))
    page.locator(".side select").first.select_option("2")
    page.locator(".side select").last.select_option("1")
    page.reload()
    assert page.locator(".program mark").all_text_contents() == ["sample 2", "sample 1"]
    page.get_by_label("Next task").click()
    assert page.locator(".program mark").all_text_contents() == ["sample 0", "sample 0"]
    page.evaluate("scrollTo(0, 0)")
    wanted = PROBLEMS[7].task_id
    page.goto(page.url.partition("#")[0] + "#verdict=passed&search=human&task=" + wanted.partition("/")[2])
    assert controls(page)[3:] == ["", "", "human", wanted]
    assert 0 < page.locator("#detail h3").bounding_box()["y"] < page.viewport_size["height"]
    page.goto(page.url.partition("#")[0] + "#task=gone")
    assert "gone, a task that is not here" in page.inner_text("#detail")


@pytest.mark.slow
def test_filters_by_language_last_across_tabs_and_near_misses_are_counted(show, tmp_path):
    for name, languages in (("mixed", ["go", "java", "java"]), ("single", ["go"])):
        task = {"prompt": name, "canonical_solution": "x" * 3000}
        records = [task | {"task_id": f"t{n}", "language": language} for n, language in enumerate(languages)]
        samples = [{"task_id": record["task_id"], "completion": "x" * 2999} for record in records]
        evaluate(samples, write_lines(tmp_path / "problems" / f"{name}.jsonl", records), output=tmp_path / name)
    page = show(tmp_path / "mixed", tmp_path / "single")
    assert page.inner_text("#detail .error") == "no exact match: edit similarity 99.9%"
    assert page.inner_text(".counts") == "A 3"
    page.select_option("#language", "java")
    page.select_option("#verdict", "never")
    assert page.locator("#tasks .grow").all_text_contents() == ["t1", "t2"]
    page.click("#task-1")
    page.click("nav >> text=single")
    assert (page.input_value("#verdict"), page.locator("#language").count()) == ("never", 0)
    page.click("nav >> text=mixed")
    assert (page.input_value("#language"), page.inner_text("#detail h3")) == ("java", "t2")


@pytest.mark.parametrize(
    ("stored", "cause"),
    [("denied", "denied"), ("passed", "wrong answer"), ("my own note", "wrong answer"), ([], "wrong answer")],
)
def test_a_failures_cause_is_the_stored_one_if_that_is_a_cause_of_failure(tmp_path, stored, cause):
    row = {"task_id": "test/0", "completion": "", "passed": False, "result": "failed: AssertionError", "cause": stored}
    page = report(write_lines(tmp_path / "r.jsonl", [row]), tmp_path / "r.html")
    assert f'"causes":{{"{cause}":1}}' in page.output.read_text()


def test_unscored_samples_are_refused(tmp_path):
    path = write_lines(tmp_path / "s.jsonl", [{"task_id": "test/0", "completion": ""}])
    assert eval_cli("report", path, "-o", tmp_path / "r.html").refused("line 1", "Score the samples first")
    assert eval_cli("report", path, "-o", path).refused("would replace")


@pytest.mark.parametrize("name", [name for name in BENCHMARKS if BENCHMARKS[name].empty_passes is not None])
@pytest.mark.slow
def test_the_floor_is_what_empty_completions_score(name):
    if name == "random_span_light":
        shared("benchmarks")
    scored = evaluate(
        ({"task_id": p.task_id, "completion": ""} for p in load_benchmark(name)), timeout="auto", workers=4
    )
    assert sum(result.passed for result in scored.results) == BENCHMARKS[name].empty_passes


def test_runs_on_copies_of_one_problems_file_are_compared(tmp_path):
    for name in "ab":
        problems = write_lines(tmp_path / name / "p.jsonl", [load_benchmark("test")[0].to_dict()])
        evaluate(
            [{"task_id": "test/0", "completion": " return " * (name == "a")}],
            problems,
            output=tmp_path / f"{name}.jsonl",
        )
    found = eval_cli("report", tmp_path / "a.jsonl", tmp_path / "b.jsonl", "-o", tmp_path / "r.html", "--json").json
    assert found["comparisons"][0]["lost"] == ["test/0"]
