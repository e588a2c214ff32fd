"""The chat backend, against a loopback server."""

import json
import re
import shlex
import sys

import pytest
from mock_server import serving
from support import ROOT, read_lines, run, write_lines

from fim import FimError
from infilling_eval import Problem, evaluate, generate
from infilling_eval._generate.prompts import DEFAULT_PROMPT

TASK = Problem(task_id="a", prompt="int f() {\n", suffix="}\n", canonical_solution="  return 1;\n", language="cpp")
WITH_FILES = Problem(task_id="a", prompt="x = ", canonical_solution="1", files=[("lib/b.py", "B = 2")])


def ask(server, tmp_path, problem=TASK, template=None, **options):
    if template is not None:
        options["chat_prompt"] = tmp_path / "prompt.txt"
        options["chat_prompt"].write_text(template)
    output = tmp_path / "s.jsonl"
    return generate("m", problems=[problem], backend="chat", base_url=server.url, output=output, retries=0, **options)


def chatting(reply="x", **options):
    return serving("test", says=lambda body: reply, **options)


def message(server):
    [sent] = server.requests[-1][2]["messages"]
    assert sent["role"] == "user"
    return sent["content"]


def test_the_reply_is_stored_raw_and_the_prompt_with_it(tmp_path):
    reply = "Sure:\n```cpp\n  return 1; // <|endoftext|> <|fim_middle|>\n```\n"
    with chatting(reply) as server:
        generation = ask(server, tmp_path)
    assert [sample["completion"] for sample in generation] == [reply]
    assert generation.warnings == ()
    assert "```cpp\nint f() {\n<FILL_HERE>}\n" in message(server)
    assert {"prompt", "stop"}.isdisjoint(server.requests[-1][2])
    assert json.loads(generation.settings.read_text())["chat_prompt"] == DEFAULT_PROMPT
    assert DEFAULT_PROMPT in (ROOT / "docs/generating.md").read_text()


def test_another_prompt_does_not_resume_a_file(tmp_path):
    with chatting() as server:
        assert [ask(server, tmp_path).new for _ in range(2)] == [1, 0]
        with pytest.raises(FimError, match=r"chat.prompt"):
            ask(server, tmp_path, template="{code}")


def test_code_that_looks_like_the_template_stays_text(tmp_path):
    problem = Problem(task_id="a", prompt="{suffix} \\1 <FILL_HERE> ```", suffix="{code}{0}", canonical_solution="1")
    with chatting() as server:
        ask(server, tmp_path, problem, '{"a": {x}} {fence}|{code}|{prefix}')
    assert message(server) == '{"a": {x}} ````|' + f"{problem.prompt}<FILL_HERE_2>{problem.suffix}|{problem.prompt}"


@pytest.mark.parametrize(("template", "lack"), [("", "{code}"), ("{prefix}{sufix}", "{suffix}"), ("{code}", "{files}")])
def test_a_template_that_hides_part_of_the_task_is_refused(tmp_path, template, lack):
    with chatting() as server, pytest.raises(FimError, match=re.escape(lack)):
        ask(server, tmp_path, WITH_FILES, template)
    assert server.requests == []


def test_other_files_come_first(tmp_path):
    with chatting() as server:
        ask(server, tmp_path, WITH_FILES)
    assert message(server).startswith("Another file, lib/b.py:\n\n```\nB = 2\n```\n")


def test_devbench_has_its_own_marker_on_its_own_line(tmp_path):
    problem = Problem(task_id="a", prompt="a = 1", suffix="c = 3", canonical_solution="b = 2", protocol="devbench")
    with chatting() as server:
        ask(server, tmp_path, problem)
    assert "a = 1\n#TODO: You Code Here\nc = 3" in message(server)


@pytest.mark.filterwarnings("ignore:With no tokenizer")
@pytest.mark.parametrize("tokenizer", [None, "bytes"])
def test_the_limit_on_a_prompt_counts_the_whole_message(tmp_path, tokenizer):
    problem = Problem(task_id="a", prompt="a = 1\n" * 200, suffix="c = 3\n" * 200, canonical_solution="b = 2\n")
    with chatting() as server:
        assert ask(server, tmp_path, problem, max_prompt_tokens=400, tokenizer=tokenizer).shortened == 1
    assert 380 < len(message(server)) <= 400
    assert "a = 1\n<FILL_HERE>c = 3" in message(server)


def test_a_stop_cuts_the_reply(tmp_path):
    with chatting("a;b!c") as server:
        assert [sample["completion"] for sample in ask(server, tmp_path, stop=["!", ";"])] == ["a"]


@pytest.mark.parametrize(
    ("said", "reason", "remedy"),
    [
        ({"content": None, "reasoning_content": "Hm"}, "length", "--max-tokens"),
        ({"content": "", "refusal": "No."}, "stop", "--chat-prompt"),
        ({"content": "half"}, "content_filter", "--chat-prompt"),
        ({"content": None}, "stop", "without a finished completion"),
    ],
)
def test_what_is_no_answer_is_not_stored(tmp_path, said, reason, remedy):
    answer = (200, {"choices": [{"message": said, "finish_reason": reason}]}, {})
    with chatting(trouble=lambda number, body: answer) as server, pytest.raises(FimError, match=remedy):
        ask(server, tmp_path)
    assert not (tmp_path / "s.jsonl").exists()


def test_a_newer_models_limit_is_renamed_and_its_temperature_named(tmp_path):
    def trouble(number, body):
        if "max_tokens" in body:
            return 400, "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.", {}
        if "top_k" in body:
            return 400, "Unknown parameter: 'top_k'.", {}
        return None if body["temperature"] == 1 else (400, "'temperature' does not support 0 with this model.", {})

    def without_ours(number, body):
        return trouble(number, {name: value for name, value in body.items() if name != "top_k"})

    with chatting(trouble=without_ours) as server, pytest.raises(FimError, match="give a --temperature"):
        ask(server, tmp_path)
    with chatting(trouble=trouble) as server:
        assert ask(server, tmp_path, temperature=1, max_tokens=9).new == 1
    assert server.requests[-1][2]["max_completion_tokens"] == 9


@pytest.mark.slow
def test_the_closing_command_scores_the_replies(tmp_path):
    problems, output = tmp_path / "p.jsonl", tmp_path / "s.jsonl"
    write_lines(problems, [TASK.to_dict()])
    with chatting("Here:\n```cpp\nint f() {\n  return 1;\n}\n```") as server:
        flags = ["--backend", "chat", "--model", "m", "--base-url", server.url, "--problems", problems, "-o", output]
        closing = run(sys.executable, "-m", "infilling_eval", "generate", *flags).out.splitlines()[-1]
    run(sys.executable, "-m", "infilling_eval", *shlex.split(closing)[1:])
    [row] = read_lines(next(tmp_path.glob("*results.jsonl")))
    assert row["scored_completion"] == TASK.canonical_solution


def test_a_reply_that_spent_its_tokens_on_reasoning_is_no_answer(tmp_path):
    with chatting("", finish="length") as server, pytest.raises(FimError, match=r"1 of 1 samples.*--max-tokens"):
        ask(server, tmp_path)
    assert not (tmp_path / "s.jsonl").exists()


def test_in_a_batch_file_such_a_reply_is_a_failed_request(tmp_path):
    choice = {"message": {"content": ""}, "finish_reason": "length"}
    line = {"id": "1", "custom_id": "a", "response": {"status_code": 200, "body": {"choices": [choice]}}, "error": None}
    with pytest.raises(FimError, match="token limit before the answer"):
        evaluate(write_lines(tmp_path / "batch.jsonl", [line]), problems=[TASK])


@pytest.mark.parametrize(
    "reply",
    [
        "A first try:\n```cpp\n  return 0;\n```\nThat is off by one. The answer:\n```cpp\n  return 1;\n```\n",
        "```cpp\n  return 0;\n```\nWait, the test wants one.\n```cpp\n  return 1;\n```\nDone.",
        "```cpp\n  return 1;\n```\nExample usage:\n```cpp\nint x = f();\n```\n",
        "```cpp\n  return 1;\n```\nBuild it with:\n```sh\ng++ f.cpp\n```\n",
    ],
)
def test_the_answers_block_is_scored_and_not_a_draft_or_an_example(reply):
    assert evaluate([{"task_id": "a", "completion": reply}], problems=[TASK], postprocess="strip-fences").exact_match


@pytest.mark.filterwarnings("ignore:This is only part")
def test_santacoders_hole_has_a_line_of_its_own(tmp_path):
    record = {
        "name": "humaneval-HumanEval_0_f.json-L1",
        "language": "py",
        "tests": "",
        "prompt": "def f():",
        "canonical_solution": "    x = 1",
        "suffix": "    return x",
    }
    with chatting() as server:
        ask(server, tmp_path, record)
    assert "def f():\n<FILL_HERE>\n    return x" in message(server)


def test_a_chat_model_that_is_simply_wrong_is_advised_no_further_step():
    reply = "Here is a function:\n```python\ndef g(n):\n    m = n + 1\n    return m\n```\nIt adds one."
    with chatting(reply) as server:
        samples = generate("m", "single_line", backend="chat", base_url=server.url, limit=10)
    report = evaluate(samples, partial=True)
    assert (report["pass@1"], report.warnings) == (0, ())


def test_reasoning_that_is_cut_off_within_the_text_is_no_answer(tmp_path):
    choice = {"message": {"content": "<think>\nLet me try"}, "finish_reason": "length"}
    with (
        serving(trouble=lambda *_: (200, {"choices": [choice]}, {})) as server,
        pytest.raises(FimError, match="max-tokens"),
    ):
        ask(server, tmp_path)
    batch = {"custom_id": "a", "response": {"status_code": 200, "body": {"choices": [choice]}}}
    with pytest.raises(FimError, match="token limit before the answer"):
        evaluate(write_lines(tmp_path / "batch.jsonl", [batch]), problems=[TASK])
