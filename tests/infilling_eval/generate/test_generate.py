import email.utils
import json
import signal
import subprocess
import time

import pytest
from mock_server import serving
from support import BIN, eval_cli, read_lines, wait_for

from infilling_eval import evaluate, load_benchmark

KEY = "sk-do/not-show-0123456789"


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("infilling_eval._generate.backends.server.FIRST_WAIT", 0.001)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)


@pytest.fixture
def samples(tmp_path):
    return tmp_path / "samples.jsonl"


def arguments(server, samples, *options, backend="openai", benchmark="single_line"):
    preset = ("--preset", "qwen") if backend in ("openai", "ollama") and "--preset" not in options else ()
    return [
        "generate",
        "--benchmark",
        benchmark,
        "--backend",
        backend,
        "--model",
        "m",
        *(() if "--base-url" in options else ("--base-url", server.url)),
        "-o",
        samples,
        *preset,
        *options,
    ]


def references(benchmark="single_line", limit=None):
    return {problem.task_id: problem.canonical_solution for problem in load_benchmark(benchmark)[:limit]}


def completions(samples):
    rows = read_lines(samples)
    assert len({(row["task_id"], row["sample"]) for row in rows}) == len(rows)
    return {row["task_id"]: row["completion"] for row in rows}


@pytest.mark.slow
def test_a_troubled_server_that_knows_the_middles_scores_100(samples):
    troubles = {
        3: (429, "slow down", {"Retry-After": "0"}),
        5: (503, "busy", {}),
        7: "hang up",
        19: (200, {"choices": [{"text": "", "finish_reason": "content_filter"}]}, {}),
        23: (200, {"choices": [{"text": "", "finish_reason": None}]}, {}),
        29: (200, {"choices": [{"text": "x", "finish_reason": "stop"}], "error": "lost"}, {}),
        11: (200, "<html>", {}),
        13: (200, {"choices": [{"text": "", "finish_reason": "abort"}]}, {}),
        17: (200, {"choices": [{"text": None, "finish_reason": "stop"}]}, {}),
    }
    with serving(
        run_on="<|fim_pad|>junk<|file_sep|>z.py", trouble=lambda number, _: troubles.get(number % 50)
    ) as server:
        ran = eval_cli(*arguments(server, samples, "--json", "--retries", 20))
    assert (ran.json["samples"], ran.err) == (1033, "")
    assert completions(samples) == references()
    assert {row["finish_reason"] for row in read_lines(samples)} == {"stop"}
    assert evaluate(samples)["pass@1"] == 1


@pytest.mark.parametrize(
    ("backend", "layout", "options", "run_on"),
    [
        ("openai", "starcoder spm", ("--preset", "starcoder2", "--order", "spm"), "<file_sep>z.py"),
        ("openai", "codellama", ("--preset", "codellama"), " <EOT></s>"),
        ("openai", "qwen", ("--send-suffix",), "<|im_end|>"),
        ("ollama", "qwen", (), "<|endoftext|>"),
        ("ollama", "qwen", ("--send-suffix",), ""),
        ("mistral", "qwen", (), "[PREFIX]x"),
        ("deepseek", "qwen", (), "<｜end▁of▁sentence｜>"),
    ],
)
def test_each_protocol_keeps_whitespace_and_empty_suffixes(samples, backend, layout, options, run_on):
    assert any(not problem.suffix for problem in load_benchmark("single_line")[:40])
    with serving(layout=layout, run_on=run_on, takes_suffix="--send-suffix" in options) as server:
        eval_cli(
            *arguments(
                server,
                samples,
                "--limit",
                40,
                "--temperature",
                0.2,
                "--top-p",
                0.9,
                "--max-tokens",
                77,
                *options,
                backend=backend,
            )
        )
    assert completions(samples) == references(limit=40)
    body = server.requests[0][2]
    sent = body.get("options", body)
    assert (sent["temperature"], sent["top_p"], sent.get("max_tokens") or sent["num_predict"]) == (0.2, 0.9, 77)
    assert "<s>" not in body["prompt"]
    assert body.get("stream", backend == "ollama") is False


@pytest.mark.slow
def test_random_spans_come_back_to_the_character(samples):
    with serving("random_span", run_on="<|endoftext|>") as server:
        eval_cli(*arguments(server, samples, "--limit", 300, benchmark="random_span"))
    assert completions(samples) == references("random_span", 300)
    assert "" in completions(samples).values()


@pytest.mark.slow
def test_a_prompt_as_ids_has_one_bos(code_llama, samples, tmp_path):
    code_llama[0].save_pretrained(tmp_path / "llama")
    with serving() as server:
        eval_cli(*arguments(server, samples, "--limit", 1, "--preset", "codellama", "--tokenizer", tmp_path / "llama"))
    body = server.requests[0][2]
    assert (body["prompt"][:2], body["prompt"].count(1), body["stop_token_ids"][:2]) == ([1, 3], 1, [6, 2])


def test_a_server_that_rejects_suffix_gets_advice_and_nothing_is_written(samples):
    with serving() as server:
        assert eval_cli(*arguments(server, samples, "--send-suffix")).refused("status 400", "leave out --send-suffix")
        assert len(server.requests) < 1033
        assert not samples.exists()
        assert eval_cli(*arguments(server, samples, "--limit", 2)).code == 0


def test_a_failed_request_is_left_for_the_next_run(samples):
    hard = load_benchmark("single_line")[2]
    with serving(trouble=lambda _, body: (500, "oops", {}) if hard.prompt + "<|" in body["prompt"] else None) as server:
        assert eval_cli(*arguments(server, samples, "--limit", 5, "--retries", 2, "--concurrency", 1)).refused(
            "1 of 5", hard.task_id, "oops"
        )
        assert len(server.requests) == 7
    assert hard.task_id not in completions(samples)
    with serving() as server:
        assert eval_cli(*arguments(server, samples, "--limit", 6, "--json")).json["new"] == len(server.requests) == 2
    assert completions(samples) == references(limit=6)


@pytest.mark.parametrize(
    "header", [lambda: "1", lambda: email.utils.formatdate(time.time() + 2, usegmt=True)], ids=["seconds", "date"]
)
@pytest.mark.slow
def test_retry_after_is_honoured(samples, header):
    with serving(trouble=lambda number, _: (429, "", {"Retry-After": header()}) if number == 1 else None) as server:
        eval_cli(*arguments(server, samples, "--limit", 1))
    assert server.requests[1][0] - server.requests[0][0] >= 0.99


@pytest.mark.slow
def test_an_interrupted_run_has_written_what_arrived_and_resumes(samples):
    with serving(trouble=lambda number, _: time.sleep(60) if number == 4 else None) as server:
        command = arguments(server, samples, "--limit", "9", "--concurrency", "1")
        process = subprocess.Popen([BIN / "fim-eval", *command], stderr=subprocess.PIPE, text=True)
        wait_for(lambda: len(server.requests) == 4 and samples.read_bytes().count(b"\n") == 3)
        assert eval_cli(*command).refused("Another run")
        process.send_signal(signal.SIGINT)
        assert "resume" in process.communicate()[1]
        samples.write_bytes(samples.read_bytes() + b'{"task_id": "Single')
        assert eval_cli(*command, "--temperature", 0.8).refused("temperature 0.0", "0.8")
        assert eval_cli(*command, "--json").json["new"] == 6
    assert completions(samples) == references(limit=9)
    settings = json.loads(samples.with_name("samples.settings.json").read_text())
    assert [settings[key] for key in ("format_version", "model", "preset", "order", "max_tokens")] == [
        2,
        "m",
        "qwen",
        "psm",
        512,
    ]


def test_each_sample_has_its_own_seed(samples):
    with serving() as server:
        eval_cli(*arguments(server, samples, "--limit", 2, "--samples-per-task", 5, "--temperature", 1))
    assert len({body["seed"] for _, _, body, _ in server.requests}) == len(read_lines(samples)) == 10


def test_the_key_is_sent_and_appears_nowhere(samples, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + "\n")
    with serving(
        trouble=lambda number, _: (401, json.dumps([KEY]).replace("/", "\\/"), {}) if number > 1 else None
    ) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
        ran = eval_cli(*arguments(server, samples, "--limit", 2, "--concurrency", 1))
    assert ran.refused("401", "OPENAI_API_KEY")
    assert server.requests[0][3] == f"Bearer {KEY}"
    assert KEY[6:] not in ran.out + ran.err + "".join(path.read_text() for path in tmp_path.iterdir())


@pytest.mark.parametrize("backend", ["openai", "chat", "mistral", "deepseek", "ollama"])
def test_a_vendors_key_goes_elsewhere_only_when_it_is_named(samples, monkeypatch, backend):
    variable = f"{backend.replace('chat', 'openai').upper()}_API_KEY"
    monkeypatch.setenv(variable, KEY)
    with serving(trouble=lambda number, _: (401, "no key", {})) as server:
        command = arguments(server, samples, "--limit", 1, backend=backend)
        assert eval_cli(*command).refused("sent no key", "--api-key-env")
        assert eval_cli(*command, "--api-key-env", variable).refused(f"key in {variable}")
    assert [key for _time, _path, _body, key in server.requests] == [None, f"Bearer {KEY}"]


def test_a_rate_limit_without_retry_after_is_waited_out_and_uses_no_retry(samples):
    with serving(trouble=lambda number, _: (429, "quota exceeded", {}) if number <= 12 else None) as server:
        assert eval_cli(*arguments(server, samples, "--limit", 3, "--retries", 1, "--json")).json["samples"] == 3


def test_a_rate_limit_that_outlasts_its_window_ends_the_run(samples, monkeypatch):
    monkeypatch.setattr("infilling_eval._generate.backends.server.RATE_LIMIT_WINDOW", 0.1)
    with serving(trouble=lambda number, _: (429, "quota exceeded", {})) as server:
        assert eval_cli(*arguments(server, samples, "--limit", 2)).refused("2 of 2 samples", "429")


def test_an_account_without_credit_stops_the_run_at_once(samples):
    with serving(trouble=lambda number, _: (429, {"error": {"code": "insufficient_quota"}}, {})) as server:
        assert eval_cli(*arguments(server, samples, "--limit", 5, "--concurrency", 1)).refused("account")
    assert len(server.requests) <= 2  # the next may be under way


@pytest.mark.parametrize("cut", [1, 2])
def test_a_reply_with_no_finish_reason_among_others_is_asked_for_again(samples, cut):
    half = 200, {"choices": [{"text": "    fo", "finish_reason": None}]}, {}
    with serving(trouble=lambda number, _: half if number == cut else None) as server:
        assert eval_cli(*arguments(server, samples, "--limit", 3, "--concurrency", 1)).code == 0
    assert [sample["finish_reason"] for sample in read_lines(samples)] == ["stop"] * 3


def test_a_server_that_never_gives_a_finish_reason_is_believed(samples):
    with serving(says=lambda body: "    x = 1\n", finish=None) as server:
        assert eval_cli(*arguments(server, samples, "--limit", 3, "--concurrency", 1)).code == 0
    assert (len(read_lines(samples)), len(server.requests)) == (3, 4)


def test_a_server_is_not_asked_in_a_format_that_was_guessed(samples):
    with serving() as server:
        command = [word for word in arguments(server, samples) if word not in ("--preset", "qwen")]
        assert eval_cli(*command).refused("--preset", "--tokenizer", "--order prefix")
    assert not server.requests


def test_a_second_value_for_a_flag_and_an_empty_path_are_refused(samples, tmp_path):
    with serving() as server:
        assert eval_cli(*arguments(server, samples, "--model", "other")).refused("--model is given 2 times")
    assert eval_cli("build", "--from", tmp_path, "--from", tmp_path, "-o", samples).refused("--from is given 2 times")
    assert eval_cli(samples, "--cache", "").refused("--cache is empty")


def test_the_wrong_preset_is_pointed_out(samples):
    with serving(layout="starcoder spm") as server:
        warned = eval_cli(*arguments(server, samples, "--limit", 9)).err
    assert "9 of 9 samples hit the token limit" in warned
    assert "sentinel text" in warned


def test_refusals(samples):
    with serving() as server:
        assert eval_cli(*arguments(server, samples, "--preset", "codestral", "--order", "psm")).refused("no PSM layout")
        assert eval_cli(*arguments(server, samples, "--order", "spm", backend="mistral")).refused("--order")
        assert eval_cli(*arguments(server, samples, "--base-url", f"{server.url}/wrong")).refused("404", "--base-url")
        assert eval_cli(*arguments(server, samples, "--api-key-env", "UNSET_KEY")).refused("UNSET_KEY")
        samples.write_text("someone else's file")
        assert eval_cli(*arguments(server, samples)).refused("Choose another -o")
        assert samples.read_text() == "someone else's file"
    samples.unlink()
    assert eval_cli(*arguments(server, samples)).refused("Nothing answers")


@pytest.mark.slow
def test_tasks_that_the_server_refuses_do_not_hold_up_the_rest(samples, tmp_path):
    def too_long(_, body):
        return (400, "too long", {}) if "separate_paren_groups" in body["prompt"] else None

    with serving(trouble=too_long) as server:
        assert eval_cli(
            *arguments(server, samples, "--limit", 30, "--samples-per-task", 3, "--concurrency", 1)
        ).refused("too long")
    assert completions(samples) == {
        task: text for task, text in references(limit=30).items() if "HumanEval/1/" not in task
    }
    with serving() as other:
        assert (
            "come from 2 addresses" in eval_cli(*arguments(other, samples, "--limit", 30, "--samples-per-task", 3)).err
        )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["samples.jsonl", "samples.settings.json"]
