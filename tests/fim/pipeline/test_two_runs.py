"""Two runs on one folder never cost it finished work."""

import signal
import subprocess

import pytest
from support import BIN, code_documents, column, fim_cli, wait_for, write_corpus, write_lines

import fim


def start(*arguments):
    command = [BIN / "fim", "transform", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


@pytest.mark.slow
@pytest.mark.parametrize("flags", ["", "--preset qwen --repo-field repo"])
def test_a_second_run_is_refused_while_the_first_is_paused(tmp_path, out, flags):
    texts = code_documents() * 4
    corpus = write_lines(
        tmp_path / "c.jsonl", ({"text": t, "repo": f"r{n // 5}", "path": "a"} for n, t in enumerate(texts))
    )
    command = (
        corpus,
        "-o",
        out,
        *f"--level context --context-length 32 --tokenizer bytes --shard-size 30K --workers 1 {flags}".split(),
    )
    first = start(*command)
    wait_for(lambda: any(out.glob("data/*")))
    first.send_signal(signal.SIGSTOP)
    try:
        for other_part in ((), ("--part", "1/2")):
            assert fim_cli("transform", *command, *other_part).refused("Another run is writing")
    finally:
        first.send_signal(signal.SIGCONT)
    assert first.wait() == 0, first.stderr.read()
    assert fim_cli("transform", *command, "--json").json["units_run"] == 0
    assert fim.verify(out, workers=1)["inputs_compared"]


@pytest.mark.slow
def test_runs_that_start_at_once_finish_or_say_why_not(tmp_path, out):
    corpus = write_corpus(tmp_path / "c.jsonl", ["a", "b"])
    runs = [start(corpus, "-o", out, "--rate", 0) for _ in range(4)]
    messages = [run.communicate()[1] for run in runs]
    assert "" in messages
    assert all(message == "" or "Another run is writing" in message for message in messages), messages
    assert column(out, "text") == ["a", "b"]


@pytest.mark.parametrize("is_link", [False, True])
def test_a_failed_run_names_its_record_and_leaves_the_users_folder(tmp_path, out, is_link):
    folder = tmp_path / "real" if is_link else out
    folder.mkdir()
    if is_link:
        out.symlink_to(folder)
    assert fim_cli("transform", write_corpus(tmp_path / "c.jsonl", ["a", 5]), "-o", out).refused("c.jsonl, line 2")
    assert list(out.iterdir()) == []


def test_a_link_to_nothing_is_named(corpus, out):
    out.symlink_to(out.with_name("absent"))
    assert fim_cli("transform", corpus, "-o", out).refused("a link to nothing")
