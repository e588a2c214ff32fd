"""`--scheduler`, on a real scheduler and real worker processes, all on the loopback address."""

import contextlib
import json
import os
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
import shell_language
from shell_language import BORROWED_NAME, LANGUAGE, stdio, task, users
from support import BIN, eval_cli, read_lines, wait_for, write_lines

from fim import FimError
from infilling_eval import evaluate, load_benchmark
from infilling_eval._judges.registry import LANGUAGES
from infilling_eval._score import dask as cluster_module
from infilling_eval._score.dask import WorkerInfo, require_alike
from infilling_eval._score.machine import this_machine

pytestmark = pytest.mark.slow

RIGHT = {"task_id": "test/0", "completion": "    return "}


class Cluster:
    def __init__(self, stack):
        from distributed import Client, LocalCluster

        places = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
        self.scheduler = stack.enter_context(LocalCluster(n_workers=0, scheduler_port=0, **places))
        self.address = self.scheduler.scheduler_address
        self.client = stack.enter_context(Client(self.address, set_as_default=False))
        self.workers = []
        stack.callback(self.kill_workers)

    def add(self, *versions, threads=1):
        before = set(self.client.nthreads())
        for version in versions:
            command = [BIN / "dask", "worker", self.address, "--no-nanny", "--nthreads", str(threads)]
            command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command += ["--preload", shell_language.__file__]
            environment = os.environ | {"SHELL_VERSION": version}
            self.workers.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        wait_for(lambda: len(set(self.client.nthreads()) - before) == len(versions))

    def sandboxes(self):
        return [
            child for worker in self.workers if worker.poll() is None for child in psutil.Process(worker.pid).children()
        ]

    def kill_workers(self):
        for worker in self.workers:
            worker.kill()
            worker.wait()


@pytest.fixture
def cluster():
    with contextlib.ExitStack() as stack:
        yield Cluster(stack)


@contextlib.contextmanager
def scoring(samples, cluster, *options):
    """The command, once it has a first verdict."""
    command = [BIN / "fim-eval", samples, "--partial", "--scheduler", cluster.address, *options]
    journal = samples.with_name(f".{samples.name}_results.jsonl.journal")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: process.poll() is not None or (journal.exists() and journal.stat().st_size))
            assert process.poll() is None, process.stderr.read()
            yield process
        finally:
            process.kill()


def slow_samples(folder, count):
    completions = (f"    __import__('time').sleep(0.05)  # {number}\n    return " for number in range(count))
    return write_lines(folder / "slow.jsonl", (RIGHT | {"completion": text} for text in completions))


def test_the_files_are_those_of_one_machine(cluster, tmp_path, monkeypatch):
    cluster.add("1", "1", threads=2)
    rows = []
    for number, problem in enumerate(load_benchmark("single_line")[:200]):
        completion = [problem.canonical_solution, "", "    1/0\n", "    (é\ud800\n"][number % 4]
        rows.append({"task_id": problem.task_id, "completion": completion, "number": number})
    samples = write_lines(tmp_path / "s.jsonl", [*rows, *rows[:9]])
    options = samples, "--partial", "--timeout", "auto", "--postprocess", "first-line"
    assert eval_cli(*options, "-o", tmp_path / "here.jsonl").code == 0
    assert eval_cli(*options, "-o", tmp_path / "there.jsonl", "--scheduler", cluster.address).code == 0
    for ending in "jsonl", "summary.json":
        assert (tmp_path / f"there.{ending}").read_bytes() == (tmp_path / f"here.{ending}").read_bytes()
    assert not cluster.sandboxes()

    # Another language, which this machine need not have; then through the cache.
    problems = [task("a"), task("b", prompt="awk;x="), task("c", prompt="missing_header;x="), stdio("d", ("3", "9"))]
    samples = [{"task_id": each.task_id, "completion": text} for each in problems for text in ("2", "n*n")]
    problems = list(map(users, problems))
    there = evaluate(samples, problems, scheduler=cluster.address, cache=tmp_path / "cache")
    monkeypatch.setitem(LANGUAGES, BORROWED_NAME, LANGUAGE)
    here = evaluate(samples, problems, cache=tmp_path / "cache")
    assert (there.cache, here.cache) == ({"hits": 0, "misses": 6}, {"hits": 6, "misses": 0})
    assert there.to_dict() | {"cache": None} == evaluate(samples, problems).to_dict() | {"cache": None}
    assert [result.passed for result in there.results] == [True, False, False, True]
    assert sorted(there.left_out.values()) == [["Shell/b"], ["Shell/c"]]


def test_a_lost_workers_samples_run_again_and_a_new_worker_joins(cluster, tmp_path):
    cluster.add("1", "1")
    samples = slow_samples(tmp_path, 120)
    with scoring(samples, cluster) as process:
        cluster.workers[0].kill()
        cluster.workers[0].wait()
        for sandbox in cluster.sandboxes():  # the other worker's breaks too
            sandbox.kill()
        cluster.workers[1].send_signal(signal.SIGSTOP)  # so that it leaves some for the next
        cluster.add("1")
        cluster.workers[1].kill()
        assert process.wait() == 0, process.stderr.read()
    assert [row["result"] for row in read_lines(f"{samples}_results.jsonl")] == ["passed"] * 120


def test_a_broken_sandbox_is_started_again(cluster, tmp_path):
    cluster.add("1")
    samples = slow_samples(tmp_path, 30)
    with scoring(samples, cluster) as process:
        (sandbox,) = cluster.sandboxes()
        sandbox.kill()
        assert process.wait() == 0, process.stderr.read()
    assert [row["result"] for row in read_lines(f"{samples}_results.jsonl")] == ["passed"] * 30


def test_every_worker_runs_the_self_check_and_unlike_ones_are_refused(cluster):
    def score():
        return evaluate([{"task_id": "Shell/a", "completion": "2"}], [users(task("a"))], scheduler=cluster.address)

    cluster.add("1", "2")
    with pytest.raises(FimError, match="differ, so there is no score: sh for go is [12] on the first and [12] on"):
        score()
    cluster.workers[1].kill()
    cluster.add("broken")
    with pytest.raises(FimError, match="On the worker tcp://.*in the self-check, a right answer got"):
        score()
    assert not cluster.sandboxes()


def test_an_unlike_worker_that_joins_later_gives_no_verdict(cluster, tmp_path):
    cluster.add("1")
    problems = write_lines(tmp_path / "problems.jsonl", [users(task("a"))])
    count = "i=0; while [ $i -lt 5000 ]; do i=$((i+1)); done"
    rows = ({"task_id": "Shell/a", "completion": f"2; {count} # {number}"} for number in range(20000))
    samples = write_lines(tmp_path / "s.jsonl", rows)
    with scoring(samples, cluster, "--problems", problems) as process:
        cluster.add("2")
        assert process.wait(60) == 1
        assert "sh for go is 1 on the first and 2 on the second" in process.stderr.read()
    assert not Path(f"{samples}_results.jsonl").exists()


def test_ctrl_c_ends_the_sandboxes_and_prints_no_traceback(cluster, tmp_path):
    cluster.add("1", threads=3)
    with scoring(slow_samples(tmp_path, 400), cluster) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()
    assert not cluster.sandboxes()


def test_a_lost_scheduler_is_an_error_and_the_run_resumes(cluster, tmp_path):
    cluster.add("1")
    samples = slow_samples(tmp_path, 60)
    with scoring(samples, cluster) as process:
        cluster.client.close()
        cluster.scheduler.close()
        assert process.wait(100) == 1
        errors = process.stderr.read()
        assert "was lost, so there is no score" in errors
        assert "Traceback" not in errors
    journal = read_lines_of_journal(samples)
    assert journal
    assert {cause for _key, cause, _detail in journal} == {"passed"}
    assert eval_cli(samples, "--partial", "--json").json["pass@1"] == 1


def read_lines_of_journal(samples):
    return [
        json.loads(line)
        for line in samples.with_name(f".{samples.name}_results.jsonl.journal").read_text().split("\n")[1:]
    ]


def test_a_cluster_without_workers_and_a_wrong_address_are_named(cluster, monkeypatch):
    monkeypatch.setattr(cluster_module, "SECONDS_WITHOUT_WORKERS", 0.1)
    with pytest.raises(FimError, match="has had no worker"):
        evaluate([RIGHT], scheduler=cluster.address)
    with pytest.raises(FimError, match="give an address such as"):
        evaluate([RIGHT], scheduler="http://127.0.0.1")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"machine": {"python": "CPython 3.99.0"}}, "Python is CPython .* on the first and CPython 3.99.0"),
        ({"machine": {"packages": ("numpy-9.dist-info",)}}, "only one has .* in its site-packages"),
        ({"machine": {"limits": ("RLIMIT_STACK=9",)}}, "ulimit is .* on the first and RLIMIT_STACK=9"),
        ({"details": {"landlock": 1}}, "landlock is absent on the first and 1"),
        ({"left_out": {"they need awk": ["a"]}}, "the second cannot run 1 of the tasks, since they need awk"),
    ],
)
def test_all_that_a_verdict_depends_on_is_compared(change, words):
    first = WorkerInfo(this_machine(), "3", {}, {})
    require_alike("a", first, "b", first._replace(machine=first.machine._replace(processors=("other",))))
    second = first._replace(**change | {"machine": first.machine._replace(**change.get("machine", {}))})
    with pytest.raises(FimError, match=words):
        require_alike("a", first, "b", second)
