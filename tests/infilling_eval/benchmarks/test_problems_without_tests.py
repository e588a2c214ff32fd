"""Problems as `fim pairs` writes them: generating and scoring take them, and everything that needs tests refuses them."""

import json
import pickle
import shlex

import pytest
from mock_server import serving
from support import eval_cli, read_lines, write_lines

import fim
from infilling_eval import Problem, compat, load_benchmark
from infilling_eval._benchmarks.problems import read_problems
from infilling_eval._benchmarks.registry import find_benchmark

FILES = [{"path": "lib/util.py", "text": "def helper():\n    return 1\n"}]
EXTRAS = {"language": "java", "repo": "shop", "path": "a.py", "files": FILES, "kind": "line"}


def record(**changes):
    pieces = {"task_id": "shop/0", "prompt": "x = 1\n", "suffix": "z = 3\n", "canonical_solution": "y = 2\n"}
    return pieces | EXTRAS | {"language": "python", "files": []} | changes


@pytest.fixture
def generate(tmp_path):
    """Runs the command against a model that says one thing. Gives the run, the requests and the completions."""

    def run(records, *options, says="y = 2\n", backend="openai"):
        problems, samples = tmp_path / "problems.jsonl", tmp_path / "samples.jsonl"
        write_lines(problems, records)
        if backend == "openai" and "--preset" not in options:
            options = ("--preset", "qwen", *options)
        with serving("test", says=lambda body: says, takes_suffix=True) as server:
            model = ("--backend", backend, "--model", "m", "--base-url", server.url, "--concurrency", 1)
            ran = eval_cli("generate", "--problems", problems, "-o", samples, *model, *options)
        completions = [row["completion"] for row in read_lines(samples)] if samples.exists() else []
        return ran, [body for _time, _path, body, _key in server.requests], completions

    return run


def presets_and_orders():
    for name, preset in fim.PRESETS.items():
        for order in ("psm", "spm"):
            try:
                preset.prompt("", "", order)
            except fim.FimError:
                continue
            yield name, order


@pytest.mark.parametrize("as_ids", [False, True])
@pytest.mark.parametrize(("name", "order"), list(presets_and_orders()))
@pytest.mark.slow
def test_only_a_problem_with_files_gets_the_repository_prompt(generate, name, order, as_ids):
    records = [record(), record(task_id="1", files=FILES), record(task_id="2", files=FILES, repo="", path="")]
    options = ("--tokenizer", "bytes") if as_ids else ()
    ran, requests, _ = generate(records, "--preset", name, "--order", order, *options)
    maker = fim.Encoder(fim.Transform(name), "bytes") if as_ids else fim.PRESETS[name]
    files = {file["path"]: file["text"] for file in FILES}
    keywords = [{}, {"files": files, "repo": "shop", "path": "a.py"}, {"files": files}]
    expected = [list(maker.prompt("x = 1\n", "z = 3\n", order, **each)) for each in keywords]
    assert [list(body["prompt"]) for body in requests] == expected
    assert "Score them" in ran.out


@pytest.mark.parametrize(("backend", "options"), [("openai", ["--send-suffix"]), ("mistral", []), ("deepseek", [])])
def test_a_server_that_builds_the_prompt_is_refused_files(generate, backend, options):
    ran, requests, _ = generate([record(), record(task_id="1", files=FILES)], *options, backend=backend)
    assert "'1' has `files`" in ran.err
    assert requests == []
    assert generate([record()], *options, backend=backend)[2] == ["y = 2\n"]


@pytest.mark.parametrize(("options", "protocol"), [((), "plain"), (("--protocol", "SantaCoder"), "santacoder")])
def test_the_printed_command_scores_the_samples(generate, options, protocol):
    ran, _, _ = generate([record(), record(task_id="1")], "--limit", 1, *options)
    command, *words = shlex.split(ran.out.splitlines()[-1])
    summary = eval_cli(*words, "--json").json
    assert (command, summary["exact_match"], summary["protocol"]) == ("fim-eval", 1, protocol)


@pytest.mark.parametrize(
    ("other", "warning"),
    [
        (load_benchmark("test")[0].to_dict(), "'shop/0' has no tests and task 'test/0' has"),
        (record(task_id="1", canonical_solution=None), "'1' has no tests and no `canonical_solution`"),
    ],
)
def test_what_scoring_will_refuse_gives_a_warning(generate, other, warning):
    ran, requests, _ = generate([record(), other])
    assert warning in ran.err
    assert len(requests) == 2


def test_other_files_are_another_benchmark(generate):
    generate([record(files=FILES)])
    assert generate([record(files=FILES)])[1] == []
    assert "was made with" in generate([record()])[0].err


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"canonical_solution": ""}, ""),
        ({"canonical_solution": ""}, "\n"),
        ({"language": "java"}, "String name = other;\n"),
        ({"language": "sql"}, "Select name from users\n"),
        ({"language": "unknown"}, "This is what the file is about.\n"),
        ({"language": "markdown"}, "```sh\nls\n```\n"),
        ({"language": "c", "prompt": "/*\n"}, "Here is the <|im_start|> marker.\n"),
        ({"prompt": '    its last line.\n    """\ndef f():\n    """\n'}, "Return the sum of both.\n"),
    ],
)
def test_a_fair_middle_gives_no_warning(generate, changes, says):
    ran, _, completions = generate([record(**changes)], "--preset", "starcoder2", says=says)
    assert (ran.err, completions) == ("", [says])


@pytest.mark.parametrize("language", ["python", "java", "unknown"])
@pytest.mark.parametrize(("says", "warning"), [("", "are empty"), ("Sure, here it is:\n```\ny\n```", "read as chat")])
def test_a_bad_middle_gives_a_warning_with_its_remedy(generate, language, says, warning):
    ran, _, _ = generate([record(language=language)], says=says)
    assert warning in ran.err
    assert ("--backend chat" in ran.err) == (warning == "read as chat")


@pytest.mark.parametrize(
    ("changes", "middle"),
    [
        ({"prompt": '    its last line.\n    """\n'}, "y = 2\n"),
        ({"language": "rust", "prompt": "fn f(x: &'a "}, "str)"),
        ({"language": "c", "prompt": "#define A "}, "1"),
    ],
)
def test_a_middle_ends_at_a_token_that_only_seems_to_be_in_a_string(generate, changes, middle):
    assert generate([record(**changes)], says=middle + '<|fim_pad|>b.py\n"""It\'s another."""')[2] == [middle]


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ({"test": "def check(f): pass"}, "no 'entry_point' field"),
        ({"entry_point": "f"}, "no 'test' field"),
        ({"files": "a.py"}, "'files' is"),
        ({"files": [{"path": "a.py"}]}, "files[0]: there is no 'text' field"),
        ({"files": FILES, "path": "a\nb"}, "'path'"),
        ({"language": 3}, "'language' is 3"),
    ],
)
def test_a_malformed_record_is_named(generate, changes, error):
    ran, requests, _ = generate([record(**changes)])
    assert "line 1" in ran.err
    assert error in ran.err
    assert requests == []


def test_what_needs_tests_refuses_before_any_work(tmp_path):
    problems, samples = tmp_path / "problems.jsonl", tmp_path / "samples.jsonl"
    write_lines(problems, [load_benchmark("test")[0].to_dict(), record()])
    write_lines(samples, [{"task_id": "shop/0", "completion": "", "passed": True}])
    for command in [
        (samples, "--problems", problems, "--partial"),
        ("report", samples, "--problems", problems, "-o", tmp_path / "page.html"),
        ("build", "--benchmark", "single_line", "--from", problems, "-o", tmp_path / "new.jsonl"),
    ]:
        assert "'shop/0' has no tests" in eval_cli(*command).err
    for call in [
        lambda: compat.read_problems(str(problems)),
        lambda: compat.check_correctness(record(), "", 3),
        lambda: compat.evaluate_functional_correctness(str(problems), samples),
    ]:
        with pytest.raises(fim.FimError, match="has no tests"):
            call()
    assert sorted(tmp_path.iterdir()) == [problems, samples]


@pytest.mark.parametrize("extras", [EXTRAS, dict.fromkeys(EXTRAS, 7)])
def test_a_problem_with_tests_is_the_same_whatever_else_its_record_has(extras):
    [problem] = load_benchmark("test")
    plain = problem.to_dict()
    assert list(plain) == ["task_id", "entry_point", "prompt", "suffix", "canonical_solution", "test"]
    assert read_problems([plain | extras]) == [problem]
    assert find_benchmark([plain | extras]).sha256() == find_benchmark("test").sha256()


def test_files_beside_tests_are_shown_and_must_stay_the_same(generate, tmp_path):
    [problem] = load_benchmark("test")
    ran, [body], _ = generate([problem.to_dict() | EXTRAS])
    assert body["prompt"] == (
        "<|repo_name|>shop\n<|file_sep|>lib/util.py\ndef helper():\n    return 1\n<|file_sep|>a.py\n"
        "<|fim_prefix|>def return1():\n<|fim_suffix|>1<|fim_middle|>"
    )
    assert ran.err == ""
    settings = json.loads((tmp_path / "samples.settings.json").read_text())
    assert settings["benchmark_sha256"] == find_benchmark("test").sha256()
    ran, bodies, _ = generate([problem.to_dict() | EXTRAS])
    assert (ran.err, bodies) == ("", [])
    for change in ({"files": [{"path": "b.py", "text": ""}]}, {"files": []}, {"path": "c.py"}):
        assert generate([problem.to_dict() | EXTRAS | change])[0].refused("files-sha256")


def test_samples_that_were_begun_without_the_files_keep_their_prompts(generate):
    [problem] = load_benchmark("test")
    records = [problem.to_dict() | {"task_id": name} for name in "ab"]
    _, [first], _ = generate(records, "--limit", 1)
    ran, [second], _ = generate([each | EXTRAS for each in records])
    assert second["prompt"] == first["prompt"]
    assert "was begun without them" in ran.err


@pytest.mark.parametrize(
    ("change", "options", "warning"),
    [
        ({"files": ["a.py"]}, (), "line 1: 'files' is ['a.py']"),
        ({"repo": 7}, (), "line 1: 'repo'"),
        ({}, ("--send-suffix",), "the server builds the prompt"),
    ],
)
def test_files_beside_tests_that_cannot_be_shown_are_left_out_with_a_warning(generate, change, options, warning):
    ran, [body], _ = generate([load_benchmark("test")[0].to_dict() | EXTRAS | change], *options)
    assert "helper" not in str(body)
    assert warning in ran.err


def test_a_problem_without_tests_survives_a_record_and_a_pickle():
    given = record(**EXTRAS)
    [problem] = read_problems([given])
    assert problem.to_dict() == given
    assert {Problem(**given), pickle.loads(pickle.dumps(problem)), *read_problems([problem])} == {problem}
