import functools
import gzip
import hashlib
import http.server
import threading

import pytest
from support import eval_cli, read_lines, shared, write_lines

from fim import FimError
from infilling_eval import build, evaluate, load_benchmark
from infilling_eval._benchmarks import humaneval
from infilling_eval._benchmarks.download import fetch

PUBLISHED = {
    "single_line": (1033, 27, "6fffc71ec2f1674372fcc177511f92312f1a27a9eacd8e43255c9f5ee9eca8c8"),
    "multi_line": (5815, 55, "5b49f312f0a781420a4ae54f5e73176009b9cfc52731e3a0b9be726b451032d1"),
    "random_span": (1640, 30, "4f15be2d4a479b504072c64e79702df184010f13bdf75f8b67ce08e054c48e26"),
}


@pytest.mark.parametrize("name", PUBLISHED)
def test_built_files_have_the_published_hashes(tmp_path, name):
    tasks, _, digest = PUBLISHED[name]
    built = eval_cli("build", "--benchmark", name.upper().replace("_", "-"), "-o", tmp_path / "b.jsonl", "--json").json
    assert (built["tasks"], built["sha256"], built["published"]) == (tasks, digest, True)
    assert hashlib.sha256((tmp_path / "b.jsonl").read_bytes()).hexdigest() == digest
    eval_cli("build", "--benchmark", name, "-o", tmp_path / "b.jsonl.gz")
    assert gzip.decompress((tmp_path / "b.jsonl.gz").read_bytes()) == (tmp_path / "b.jsonl").read_bytes()


@pytest.mark.parametrize(
    ("name", "tasks"),
    [
        ("single_line", 1033),
        ("multi_line", 5815),
        ("random_span", 1640),
        ("random_span_light", 164),
        ("humaneval", 164),
    ],
)
@pytest.mark.slow
def test_every_reference_solution_passes(name, tasks):
    if name == "random_span_light":
        shared("benchmarks")
    report = evaluate({"task_id": p.task_id, "completion": p.canonical_solution} for p in load_benchmark(name))
    assert (report.benchmark, report.tasks, report["pass@1"], report.exact_match) == (name, tasks, 1, 1)


@pytest.mark.parametrize("options", [("--seed", 7), ("--spans-per-problem", 2)])
def test_a_new_set_has_ids_of_its_own_and_scores_with_problems(tmp_path, options):
    eval_cli("build", "--benchmark", "random_span", "-o", tmp_path / "new.jsonl", *options)
    tasks = read_lines(tmp_path / "new.jsonl")
    whole = {p.prompt + p.canonical_solution for p in load_benchmark("humaneval")}
    assert len(tasks) == (1640 if options[0] == "--seed" else 328)
    assert {t["prompt"] + t["canonical_solution"] + t["suffix"] for t in tasks} == whole
    assert all(task["task_id"].startswith("Custom-") for task in tasks)
    samples = write_lines(
        tmp_path / "s.jsonl", ({"task_id": t["task_id"], "completion": t["canonical_solution"]} for t in tasks[:9])
    )
    assert eval_cli(samples, "--partial").refused("--problems")
    assert eval_cli(samples, "--partial", "--problems", tmp_path / "new.jsonl", "--json").json["pass@1"] == 1


def test_building_from_ones_own_problems(tmp_path):
    problem = {
        "task_id": "mine/0",
        "entry_point": "f",
        "prompt": "def f():\n",
        "canonical_solution": " a = 1\n\n return a\n",
        "test": "def check(f): assert f() == 1",
    }
    source = write_lines(tmp_path / "p.jsonl", [problem])
    eval_cli("build", "--benchmark", "multi_line", "--from", source, "-o", tmp_path / "m.jsonl")
    assert [task["task_id"].split("/")[-1] for task in read_lines(tmp_path / "m.jsonl")] == ["L0_L0", "L0_L2", "L2_L2"]
    built = eval_cli(
        "build",
        "--benchmark",
        "random_span",
        "--from",
        source,
        "--spans-per-problem",
        999,
        "-o",
        tmp_path / "r.jsonl",
        "--json",
    )
    assert built.json["tasks"] == 19 * 20 // 2  # every span that there is
    assert eval_cli("build", "--benchmark", "single_line", "--seed", 1, "-o", tmp_path / "x").refused("random_span")
    assert eval_cli("build", "--benchmark", "single_line", "--from", source, "-o", source).refused("would replace")


@pytest.fixture
def light_file(tmp_path, monkeypatch):
    """A light set of two tasks on a loopback server, in place of the published one."""
    tasks = [
        load_benchmark("test")[0].to_dict() | {"task_id": f"RandomSpanInfillingLight/HumanEval/{n}/1"} for n in (0, 1)
    ]
    data = gzip.compress(write_lines(tmp_path / "served/plain.jsonl", tasks).read_bytes())
    (tmp_path / "served" / humaneval.LIGHT_FILE.name).write_bytes(data)
    monkeypatch.delenv("FIM_DATA_DIR", raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{humaneval.LIGHT_FILE.name}"
        file = humaneval.LIGHT_FILE._replace(url=url, sha256=hashlib.sha256(data).hexdigest())
        monkeypatch.setattr(humaneval, "LIGHT_FILE", file)
        humaneval._load_light.cache_clear()
        yield file
        humaneval._load_light.cache_clear()
        server.shutdown()


def test_the_light_set_is_downloaded_and_scores(light_file):
    report = evaluate({"task_id": p.task_id, "completion": "    return "} for p in load_benchmark("random-span-light"))
    assert (report.benchmark, report.tasks, report["pass@1"]) == ("random_span_light", 2, 1)


@pytest.mark.parametrize(("name", "message"), [("absent", "Cannot download.*FIM_DATA_DIR"), ("plain.jsonl", "SHA-256")])
def test_a_failed_or_altered_download_is_refused_and_not_cached(light_file, tmp_path, name, message):
    with pytest.raises(FimError, match=message):
        fetch(light_file._replace(url=light_file.url.replace(light_file.name, name)))
    assert not (tmp_path / "cache").exists()


def test_a_download_is_cached_and_a_damaged_copy_is_replaced(light_file, tmp_path):
    cached = fetch(light_file)
    assert cached == tmp_path / "cache/fim-toolkit" / light_file.name
    cached.write_bytes(b"damaged")
    assert hashlib.sha256(fetch(light_file).read_bytes()).hexdigest() == light_file.sha256
    (tmp_path / "served" / light_file.name).unlink()
    assert fetch(light_file) == cached


def test_the_data_folder_comes_first_and_is_checked(light_file, tmp_path, monkeypatch):
    monkeypatch.setenv("FIM_DATA_DIR", str(tmp_path / "served"))
    own_copy = fetch(light_file)
    assert own_copy == tmp_path / "served" / light_file.name
    own_copy.write_bytes(b"altered")
    with pytest.raises(FimError, match="not the published"):
        fetch(light_file)


def test_build_in_python_returns_what_the_command_writes(tmp_path):
    tasks = build("random_span", seed=7, spans_per_problem=1)
    eval_cli("build", "--benchmark", "random_span", "--seed", 7, "--spans-per-problem", 1, "-o", tmp_path / "a.jsonl")
    assert [task.to_dict() for task in tasks] == read_lines(tmp_path / "a.jsonl")
    [task] = build("single_line", str(tmp_path / "b.jsonl"), source=load_benchmark("test"))
    assert (task.canonical_solution, read_lines(tmp_path / "b.jsonl")) == ("    return \n", [task.to_dict()])
    with pytest.raises(FimError, match="choose from: single_line, multi_line, random_span\\."):
        build("humaneval", source=tasks)


def test_an_altered_humaneval_file_is_refused(monkeypatch):
    from fim._base import humaneval

    monkeypatch.setattr(humaneval, "SHA256", "0")
    with pytest.raises(FimError, match="not that of OpenAI's"):
        humaneval.humaneval_path()
