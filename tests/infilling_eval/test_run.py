"""`fim-eval run`, against a loopback server that knows the reference middles."""

import inspect
import json
import subprocess
import sys

import pytest
import typer
from mock_server import serving
from support import eval_cli, read_lines, write_lines

import infilling_eval
from fim import FimError
from infilling_eval._cli.main import app_for
from infilling_eval._postprocess import CHAT_STEPS
from infilling_eval._run import _parts_of


@pytest.fixture(scope="module")
def shared_server():
    with serving("test", says=lambda body: "    return 1\n") as server:
        yield server


@pytest.fixture
def server(shared_server):
    shared_server.requests.clear()
    return shared_server


def problems_in(path, count=4):
    middles = ["    return 1\n", "    return 1\n    pass\n"]
    return write_lines(
        path,
        [{"task_id": f"t/{n}", "prompt": f"def f{n}():\n", "canonical_solution": middles[n % 2]} for n in range(count)],
    )


def run(server, out, *more, model="m"):
    reaching = ["--backend", "openai", "--base-url", f"{server.url}/v1", "--model", model, "--preset", "qwen"]
    return eval_cli("run", *reaching, "-o", out, *more)


def flags_of(command):
    parameters = typer.main.get_command(app_for(command)).params
    return {flag: parameter for parameter in parameters for flag in parameter.opts if flag.startswith("-")}


def test_run_has_every_flag_of_generate_and_of_score_with_its_default():
    own = flags_of("run")
    lent = flags_of("score") | flags_of("generate")
    # The first is implied by --limit and --sample, and the second names the samples.
    assert lent.keys() - own.keys() == {"--partial", "--sample-file", "--version"}
    lent_keywords = {
        **inspect.signature(infilling_eval.evaluate).parameters,
        **inspect.signature(infilling_eval.generate).parameters,
    }
    for name, keyword in inspect.signature(infilling_eval.run).parameters.items():
        assert name == "output" or keyword.default == lent_keywords[name].default, name


def test_the_flags_of_loss_are_its_function_s_keywords():
    names = {parameter.name for parameter in flags_of("loss").values()}
    assert names - {"as_json"} == set(inspect.signature(infilling_eval.loss).parameters)


@pytest.mark.slow
def test_a_benchmark_and_a_file_are_generated_scored_and_reported(server, tmp_path):
    own, out = problems_in(tmp_path / "own.jsonl"), tmp_path / "before"
    done = run(server, out, "--benchmark", "TEST", "--problems", own, "--problems", own, "--json").json
    files = {"samples.jsonl", "samples.settings.json", "results.jsonl", "results.summary.json"}
    assert {path.name for path in out.iterdir()} == {"report.html", "test", "own"}
    assert {path.name for path in (out / "own").iterdir()} == {path.name for path in (out / "test").iterdir()} == files
    assert done["benchmarks"]["test"]["pass@1"] == infilling_eval.evaluate(out / "test/samples.jsonl")["pass@1"]
    assert done["benchmarks"]["own"]["exact_match"] == 0.5
    assert [(each["preset"], each["partial"]) for each in done["benchmarks"].values()] == [("qwen", False)] * 2

    run(server, tmp_path / "after", "--problems", own)
    compared = eval_cli("report", out, tmp_path / "after", "-o", tmp_path / "both.html", "--json").json
    assert [(each["tasks"], each["difference"]) for each in compared["comparisons"]] == [(4, 0)]


@pytest.mark.slow
def test_it_resumes_and_new_scoring_flags_only_rescore(server, tmp_path, out):
    own = problems_in(tmp_path / "own.jsonl")
    first = run(server, out, "--problems", own, "--limit", 2)
    assert "PARTIAL: 2 of 4" in first.out
    assert "with preset qwen" in first.out
    assert run(server, out, "--problems", own, "--json").json["benchmarks"]["own"]["generation"]["new"] == 2
    (out / "report.html").unlink()
    again = run(server, out, "--problems", own, "--postprocess", "first-line", "--json").json
    assert again["benchmarks"]["own"]["settings"]["postprocess"] == ["first-line"]
    assert all("scored_completion" in row for row in read_lines(out / "own/results.jsonl"))
    assert (out / "report.html").exists()
    assert "covers all 4 tasks" in run(server, out, "--problems", own, "--limit", 1).err
    assert len(server.requests) == 4


def test_a_sample_is_partial(server, tmp_path, out):
    run(server, out, "--problems", problems_in(tmp_path / "own.jsonl"), "--sample", 3)
    summary = json.loads((out / "own/results.summary.json").read_text())
    assert (summary["partial"], summary["tasks"]) == (True, 3)


@pytest.mark.slow
def test_what_is_wrong_with_a_later_benchmark_shows_before_any_request(server, tmp_path, out):
    own, later = problems_in(tmp_path / "own.jsonl"), problems_in(tmp_path / "later.jsonl")
    bare = write_lines(tmp_path / "bare.jsonl", [{"task_id": "b", "prompt": "x"}])
    cobol = write_lines(tmp_path / "cobol.jsonl", [{"task_id": "c", "prompt": "x", "test": "y", "language": "cobol"}])
    (tmp_path / "sub").mkdir()
    assert run(server, out, "--problems", later, "--seed", 1).code == 0
    server.requests.clear()
    for more, words in [
        (["--benchmark", "single_lime"], "single_line"),
        (["--problems", tmp_path / "missing.jsonl"], "missing.jsonl"),
        (["--problems", bare], "canonical_solution"),
        (["--problems", cobol], "cobol"),
        (["--problems", problems_in(tmp_path / "sub/own.jsonl")], "share the folder"),
        (["--problems", later], "seed 1"),
        (["--timeout", "never"], "--timeout"),
        (["--postprocess", "nothing-such"], "nothing-such"),
        (["--tests", "plus"], "--tests plus"),
    ]:
        assert run(server, out, "--problems", own, *more).refused(words)
    assert run(server, own, "--problems", later).refused("is a file")
    (out / "report.html").write_text("my own page")
    assert run(server, out, "--problems", own).refused("report.html")
    assert server.requests == []


def test_a_broken_sandbox_shows_before_any_request(server, out, monkeypatch):
    def broken(*_):
        raise FimError("The sandbox does not work here.")

    monkeypatch.setattr("infilling_eval._judges.python_check.Pool", broken)
    assert run(server, out, "--benchmark", "test").refused("sandbox")
    assert server.requests == []


def test_a_folder_of_another_model_is_refused_whatever_its_benchmarks(server, tmp_path, out):
    own, other = problems_in(tmp_path / "own.jsonl"), problems_in(tmp_path / "other.jsonl")
    run(server, out, "--problems", own)
    for problems in (own, other):
        assert run(server, out, "--problems", problems, model="tuned").refused("'m'", "'tuned'", "another -o")
    assert len(server.requests) == 4


@pytest.mark.slow
def test_all_needs_no_download_and_no_toolchain():
    listed = infilling_eval.benchmarks()
    names = [part.name for part in _parts_of(["ALL", "single-line"], None)]
    assert names == ["single_line", "multi_line", "random_span"]
    assert all(listed[name]["data"] == "built in" and not listed[name]["toolchains"] for name in names)


def test_the_function_names_a_keyword_that_it_lacks(out):
    with pytest.raises(FimError, match=r"'temprature'.*temperature"):
        infilling_eval.run("m", "test", output=out, temprature=1)


@pytest.mark.slow
def test_torch_waits_until_a_model_is_loaded():
    code = "import sys, infilling_eval as e; e.run, e.loss; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_a_stop_has_the_escapes_that_generate_reads(server, tmp_path, out):
    done = run(server, out, "--problems", problems_in(tmp_path / "own.jsonl", 1), "--stop", r"\n")
    assert [row["completion"] for row in read_lines(out / "own/samples.jsonl")] == ["    return 1"]
    assert "(1 task, 1 sample)" in done.out


def test_chat_replies_get_the_chat_steps_unless_none_is_named(tmp_path, out):
    with serving("test", says=lambda body: "<think>Hm.</think>\n```python\n    return 1\n```\n") as server:
        reaching = {"backend": "chat", "base_url": server.url, "problems": problems_in(tmp_path / "own.jsonl", 1)}
        scores = infilling_eval.run("m", output=out, **reaching).scores["own"]
        assert (scores.exact_match, scores.settings["postprocess"]) == (1, list(CHAT_STEPS))
        assert infilling_eval.run("m", output=out, postprocess="none", **reaching).scores["own"].exact_match == 0


@pytest.mark.parametrize("benchmark", ["single_line", "multi_line", "humaneval"])
@pytest.mark.slow
def test_a_right_model_that_goes_left_to_right_and_runs_on_gets_a_full_score(out, benchmark):
    tasks = infilling_eval.load_benchmark(benchmark)[:4]

    def the_rest(body):
        task = next(each for each in tasks if each.prompt.startswith(body["prompt"]))
        program = task.prompt + task.canonical_solution + task.suffix
        return program.removeprefix(body["prompt"]) + "\n\ndef more(:\n"

    with serving("test", says=the_rest, finish="length") as server:
        done = infilling_eval.run(
            "m", benchmark, output=out, backend="openai", base_url=server.url, order="prefix", limit=4
        )
    scores = done.scores[benchmark]
    assert (scores["pass@1"], scores.settings["postprocess"], done.warnings) == (1, ["cut-to-shape"], ())


def test_a_server_that_changes_its_model_between_benchmarks_is_refused(tmp_path, out):
    def answer(number, _body):
        choices = [{"text": "    return 1\n", "finish_reason": "stop"}]
        return 200, {"model": f"m-{number}", "choices": choices}, {}

    first, second = (problems_in(tmp_path / f"{name}.jsonl", 1) for name in "ab")
    with serving("test", trouble=answer) as server:
        assert run(server, out, "--problems", first, "--problems", second).refused("m-1", "m-2", "one model's")
    assert not (out / "report.html").exists()


def test_another_model_s_results_do_not_join_the_page_once_their_samples_are_gone(server, tmp_path, out):
    run(server, out, "--problems", problems_in(tmp_path / "own.jsonl", 1))
    (out / "own/samples.jsonl").unlink()
    later = problems_in(tmp_path / "later.jsonl", 1)
    assert run(server, out, "--problems", later, model="other").refused("one model's samples")


def test_loss_checks_the_dtype_before_it_loads_anything(tmp_path):
    with pytest.raises(FimError, match="--dtype.*bfloat16"):
        infilling_eval.loss(tmp_path, "test", dtype="bf16")


def test_results_that_the_page_could_not_show_are_named_before_any_request(server, tmp_path, out):
    run(server, out, "--problems", problems_in(tmp_path / "own.jsonl", 1))
    later = (tmp_path / "own.jsonl").rename(tmp_path / "later.jsonl")
    assert run(server, out, "--problems", later).refused("has moved", f"Move {out / 'own'} away")
    assert len(server.requests) == 1


def test_a_report_notes_unlike_chat_prompts(server, tmp_path):
    (tmp_path / "prompt.txt").write_text("Fill in {hole}: {code}")
    reaching = {"backend": "chat", "base_url": server.url, "problems": problems_in(tmp_path / "own.jsonl", 1)}
    for name, prompt in [("a", None), ("b", tmp_path / "prompt.txt")]:
        infilling_eval.run("m", output=tmp_path / name, chat_prompt=prompt, postprocess=CHAT_STEPS, **reaching)
    (note,) = infilling_eval.report([tmp_path / "a", tmp_path / "b"], tmp_path / "table.md").notes
    assert "chat_prompt (hash " in note


def test_samples_are_refused_for_other_tasks_under_the_same_ids_but_not_for_new_tests(server, tmp_path, out):
    problems = problems_in(tmp_path / "own.jsonl")
    assert run(server, out, "--problems", problems).code == 0
    samples = out / "own/samples.jsonl"
    tasks = read_lines(problems)

    other = write_lines(
        tmp_path / "other.jsonl", [task | {"prompt": "g(", "canonical_solution": ")"} for task in tasks]
    )
    assert eval_cli(samples, "--problems", other).refused("generated for other problems", "samples.settings.json")

    with_context = [task | {"suffix": "# withheld from the model\n"} for task in tasks]
    assert infilling_eval.evaluate(samples, problems=with_context).exact_match == 0.5

    test = "def check(candidate):\n    assert candidate() == 1\n"
    tested = [task | {"test": test, "entry_point": f"f{n}"} for n, task in enumerate(tasks)]
    assert infilling_eval.evaluate(samples, problems=tested[::-1])["pass@1"] == 1


def test_a_warning_from_before_generating_is_in_the_summary_and_on_the_page(server, tmp_path, out):
    ran = run(server, out, "--problems", problems_in(tmp_path / "own.jsonl"), "--protocol", "cceval", "--max-tokens", 7)
    warning = "--max-tokens is 7 and not 50"
    assert warning in ran.err
    assert warning in json.loads((out / "own/results.summary.json").read_text())["warnings"][0]
    assert warning in (out / "report.html").read_text()


@pytest.mark.slow
def test_references_that_all_fail_show_before_any_request(server, tmp_path, out):
    task = {"prompt": "def f():\n", "entry_point": "f", "test": "def check(candidate):\n    assert candidate() == 1\n"}
    wrong = [task | {"task_id": f"t/{n}", "canonical_solution": f"    return {n}\n"} for n in (2, 3)]
    assert run(server, out, "--problems", write_lines(tmp_path / "a.jsonl", wrong)).refused("own reference fails")
    assert not server.requests
    right = task | {"task_id": "t/1", "canonical_solution": "    return 1\n"}
    assert run(server, out, "--problems", write_lines(tmp_path / "b.jsonl", [*wrong, right])).code == 0
