"""From a server's text to a middle, and what is said of samples that are none."""

import dataclasses

import pytest
from mock_server import serving
from support import shared

import fim
from infilling_eval import Problem, generate, load_benchmark
from infilling_eval._postprocess.chat import opens_with_prose

WHOLE_LINES = Problem(
    task_id="Own/0",
    entry_point="f",
    prompt='def f(table):\n    """It\'s a "test"."""\n',
    suffix="    return table or 'none'\n",
    test="def check(f): pass",
)
IN_A_STRING = dataclasses.replace(WHOLE_LINES, prompt='def f():\n    return "a', suffix='z"\n')
IN_A_LINE = dataclasses.replace(WHOLE_LINES, prompt="def f(table):\n    return t", suffix="\n")
IN_A_DOCSTRING = dataclasses.replace(WHOLE_LINES, prompt='def f():\n    """Usage:\n', suffix='    """\n')


@pytest.fixture
def run(tmp_path):
    def run(server, problems, preset="qwen", backend="openai", **options):
        output = tmp_path / "s.jsonl"
        return generate("m", problems, backend=backend, base_url=server.url, preset=preset, output=output, **options)

    return run


def ignoring_stops(text):
    return serving(trouble=lambda *_: (200, {"choices": [{"text": text, "finish_reason": "stop"}]}, {}))


def obeying_stops(text):
    return serving(says=lambda body: text)


@pytest.mark.parametrize("kind", [ignoring_stops, obeying_stops])
@pytest.mark.parametrize(
    ("preset", "middle", "run_on"),
    [
        ("codellama", '    tag = "<s>"\n', ""),
        ("codellama", "    tag = '<s>a</s>'\n", " <EOT></s>"),
        ("codellama", '    tag = "a \\" <EOT>"\n', " <EOT>"),
        ("starcoder", '    print("usage: x <filename>")\n', "<filename>b.py\nprint('b')\n"),
        ("starcoder", '    text = """\n<filename>\n"""\n', ""),
        ("qwen", '    end = "<|endoftext|>"\n', '<|endoftext|>x = "'),
        ("codestral", "    label = f'[PREFIX] {table}'\n", ""),
        ("starcoder2", "    x = 1  # it's one\n", "<file_sep>b.py\nprint('b')\n"),
        ("qwen", "    x = 1", "<|file_sep|>b.py\n"),
    ],
)
@pytest.mark.slow
def test_a_string_may_spell_a_token(run, kind, preset, middle, run_on):
    with kind(middle + run_on) as server:
        generation = run(server, [WHOLE_LINES], preset)
    assert [sample["completion"] for sample in generation] == [middle]
    assert generation.warnings == ()


@pytest.mark.parametrize("kind", [ignoring_stops, obeying_stops])
@pytest.mark.parametrize(
    ("problem", "preset", "text", "middle", "token"),
    [
        (
            WHOLE_LINES,
            "starcoder",
            "    x = 1  # a <filename> here\n",
            "    x = 1  # a <filename> here\n",
            "<filename>",
        ),
        (WHOLE_LINES, "codestral", "    x = table[MIDDLE]\n", "    x = table", "[MIDDLE]"),
        (IN_A_LINE, "codestral", "able[MIDDLE] + 1", "able", "[MIDDLE]"),
        (IN_A_LINE, "codestral", "able[MIDDLE]", "able", "[MIDDLE]"),
        (IN_A_LINE, "codellama", "able <s> b", "able ", "<s>"),
        (IN_A_LINE, "starcoder", "able <filename> b", "able ", "<filename>"),
        (IN_A_STRING, "codellama", "b</s>c", "b", "</s>"),
        (IN_A_DOCSTRING, "starcoder", "    x <filename>\n", "    x <filename>\n", "<filename>"),
    ],
)
@pytest.mark.slow
def test_a_token_in_doubt_is_named_also_on_resuming(run, kind, problem, preset, text, middle, token):
    with kind(text) as server:
        generation = run(server, [problem], preset)
        assert run(server, [problem], preset).warnings == generation.warnings
    assert [(sample["completion"], sample["doubtful_token"]) for sample in generation] == [(middle, token)]
    (warning,) = generation.warnings
    assert f"the token {token} cannot be told from its text" in warning


@pytest.mark.parametrize("kind", [ignoring_stops, obeying_stops])
@pytest.mark.parametrize(("preset", "end"), [("codestral", "</s>x"), ("codellama", " <EOT>x"), ("codegemma", "<eos>")])
def test_a_sound_end_within_a_line_takes_one_request_and_is_not_in_doubt(run, kind, preset, end):
    with kind("able" + end) as server:
        generation = run(server, [IN_A_LINE], preset)
    assert ([sample["completion"] for sample in generation], generation.warnings) == (["able"], ())
    assert len(server.requests) == 1


def test_a_cut_that_a_second_answer_does_not_explain_is_in_doubt(run):
    with serving(says=lambda body: '    a = "<filename>"\n' if body["stop"] else "    b = 2\n") as server:
        generation = run(server, [WHOLE_LINES], "starcoder")
    assert [sample["completion"] for sample in generation] == ['    a = "']
    assert "<filename>" in generation.warnings[0]


def test_a_stop_that_is_plain_text_always_cuts(run):
    preset = dataclasses.replace(fim.PRESETS["qwen"], stop=("\ndef ", "STOP"))
    with ignoring_stops('    x = "a STOP"\n\ndef g(): pass') as server:
        assert [sample["completion"] for sample in run(server, [WHOLE_LINES], preset)] == ['    x = "a ']


@pytest.mark.parametrize(("preset", "bos"), [("qwen", ""), ("codellama", "<s>"), ("codestral", "<s>")])
def test_an_echoed_prompt_is_removed(run, preset, bos):
    def echo(_, body):
        return 200, {"choices": [{"text": bos + body["prompt"] + "    x = 1\n", "finish_reason": "stop"}]}, {}

    with serving(trouble=echo) as server:
        generation = run(server, [WHOLE_LINES], preset)
    assert [sample["completion"] for sample in generation] == ["    x = 1\n"]
    assert generation.warnings == ()


@pytest.mark.parametrize(
    ("says", "options", "words"),
    [
        (lambda body: "", {}, ("4 of 4 samples are empty", "--preset")),
        (lambda body: " \n", {}, ("are empty",)),
        (lambda body: "Sure! Here is the missing line.", {}, ("chat", "--backend chat")),
        (lambda body: "It looks like you've pasted some code.", {}, ("chat", "--backend chat")),
        (lambda body: "**Answer:** use abs", {}, ("chat",)),
        (lambda body: "### Explanation\nThis code", {}, ("chat",)),
        (lambda body: "It is not clear what you want.", {}, ("chat",)),
        (lambda body: "这段代码检查列表。", {}, ("chat",)),
        (lambda body: "Этот код проверяет список", {}, ("chat",)),
        (lambda body: "```python\nx = 1\n```", {"backend": "ollama"}, ("chat", "--backend chat")),
        (lambda body: body["prompt"] + "    x = 1\n", {"send_suffix": True}, ("repeat the prompt", "echoes")),
        (lambda body: body["prompt"].replace("<|", "").replace("|>", ""), {}, ("repeat the prompt",)),
        (lambda body: "    x = 1\n" + body["suffix"], {"send_suffix": True}, ("leave out --send-suffix",)),
        (lambda body: "    x = 1\n <EOT>", {}, ("<EOT>", "--preset", "codellama")),
        (lambda body: "    x = 1\n</s>", {}, ("</s>", "--preset")),
        (lambda body: "    x = 1\n<|eot_id|>", {}, ("<|eot_id|>", "--preset a file")),
    ],
)
@pytest.mark.slow
def test_samples_that_are_no_middles_get_one_warning(run, says, options, words):
    with serving(says=says, takes_suffix=True) as server:
        (warning,) = run(server, "single_line", limit=4, **options).warnings
    assert all(word in warning for word in words), warning


@pytest.mark.parametrize(
    ("problem", "text"),
    [
        (WHOLE_LINES, "    ### Sort the table\n    table.sort()\n"),
        (WHOLE_LINES, "    # 检查列表。\n    合計 = '好。'\n"),
        (WHOLE_LINES, "    Low, high = table\n"),
        (IN_A_LINE, "Able is not None and table"),
        (IN_A_LINE, "**table**2"),
        (IN_A_DOCSTRING, "    It is not clear. 这段代码检查列表。\n"),
    ],
)
def test_code_that_looks_like_prose_gets_no_warning(run, problem, text):
    with obeying_stops(text) as server:
        assert run(server, [problem]).warnings == ()


@pytest.mark.slow
@pytest.mark.parametrize("benchmark", ["humaneval", "single_line", "multi_line", "random_span", "random_span_light"])
def test_no_reference_opens_with_prose(benchmark):
    if benchmark == "random_span_light":
        shared("benchmarks")
    assert [p.task_id for p in load_benchmark(benchmark) if opens_with_prose(p.canonical_solution)] == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("benchmark", "layout", "run_on"),
    [
        ("random_span", "qwen", "<|file_sep|>b.py\nprint('b')\n"),
        ("random_span", "codellama", " <EOT></s>"),
        ("random_span", "starcoder", "<|endoftext|>import os\n"),
        ("single_line", "starcoder", "<filename>b.py\n"),
    ],
)
def test_right_middles_are_kept_whole_with_no_warning(run, benchmark, layout, run_on):
    with serving(benchmark, layout, run_on) as server:
        generation = run(server, benchmark, layout)
    references = {problem.task_id: problem.canonical_solution for problem in load_benchmark(benchmark)}
    assert {sample["task_id"]: sample["completion"] for sample in generation} == references
    assert generation.warnings == ()
