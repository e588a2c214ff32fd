"""A low score names its cause, the named steps fix it, and a sound run is quiet."""

import random
import re
import sys
import textwrap

import pytest
from rapidfuzz.distance import Indel
from support import read_lines, run, write_lines

import fim
from infilling_eval import Problem, _postprocess, evaluate, load_benchmark

BENCHMARKS = ["single_line", "multi_line", "random_span"]

# From the reference and its problem, to what a model or a server makes of it; and a word of the warning.
SPOILS = {
    "first space": (lambda text, p: text.removeprefix(" "), "whitespace"),
    "final newline": (lambda text, p: text.removesuffix("\n"), "whitespace"),
    "stripped": (lambda text, p: text.strip(), "whitespace"),
    "dedented": (lambda text, p: textwrap.dedent(text), "re-indented"),
    "indented": (lambda text, p: textwrap.indent(text, "    "), "re-indented"),
    "tabs": (lambda text, p: text.replace("    ", "\t"), "re-indented"),
    "marker": (lambda text, p: text + "<|endoftext|>", "special token"),
    "marker and more": (lambda text, p: text + " <EOT>x = 'a'\n", "special token"),
    "start token": (lambda text, p: f"<s>{text}</s>", "special token"),
    "middle sentinel": (lambda text, p: f"<|fim_middle|>{text}<|endoftext|>", "special token"),
    "start token and echo": (lambda text, p: f"<s>{p.prompt}{text}</s>", "copy of the prompt"),
    "echoed prefix": (lambda text, p: p.prompt + text, "copy of the prompt"),
    "echoed prompt": (lambda text, p: f"<fim_prefix>{p.prompt}<fim_suffix>{p.suffix}<fim_middle>{text}", "prompt"),
    "whole function": (lambda text, p: p.prompt + text + p.suffix, "copy of the prompt"),
    "fenced function": (lambda text, p: f"```python\n{p.prompt}{text}{p.suffix}```\n", "copy of the prompt"),
    "fenced function in chat": (
        lambda text, p: f"Here is the function:\n```python\n{p.prompt}{text}{p.suffix}```\nThis is all of it.",
        "copy of the prompt",
    ),
    "function in chat": (
        lambda text, p: f"Here is the function:\n\n{p.prompt}{text}{p.suffix}\nThis is all of it.",
        "copy of the prompt",
    ),
    "inline code": (lambda text, p: f"`{text.strip()}`", "backticks"),
    "one-line fence": (lambda text, p: f"```python {text.strip()}```", "backticks"),
    "loop": (lambda text, p: text + p.suffix * 3 + p.suffix[:9], "suffix"),
    "chat": (lambda text, p: f"Sure! Here is the missing code:\n\n{text}\n\nThis completes the function.", "chat"),
    "reasoning": (lambda text, p: f"Hmm.\n```\n1 +\n```\n</think>\n\n```python\n{text}```<|im_end|>", "fence"),
}


def some(name, count=30):
    return random.Random(1).sample(load_benchmark(name), count)


def score(problems, make, steps=()):
    samples = [{"task_id": p.task_id, "completion": make(p.canonical_solution, p)} for p in problems]
    return evaluate(samples, partial=True, postprocess=steps, workers=2, timeout=1)


def named_steps(report):
    """Those of the last remedy, which fixes the most."""
    return re.findall(r"(?:--postprocess [a-z-]+ )+", report.warnings[-1])[-1].split()[1::2]


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
@pytest.mark.parametrize("kind", SPOILS)
def test_spoiled_references_draw_a_warning_whose_steps_fix_them(name, kind):
    spoil, word = SPOILS[kind]
    problems = some(name)
    if kind == "final newline":  # few random spans have one, with code after it
        problems = [p for p in some(name, 1000) if p.canonical_solution.endswith("\n") and p.suffix.strip()][:30]
    spoiled = score(problems, spoil)
    assert word in " ".join(spoiled.warnings)
    fixed = score(problems, spoil, named_steps(spoiled))
    assert spoiled["pass@1"] < fixed["pass@1"] >= 0.9
    claimed = int(re.findall(r"would turn (\d+)", spoiled.warnings[-1])[-1])
    assert sum(new.passed > old.passed for old, new in zip(spoiled.results, fixed.results, strict=True)) >= claimed
    assert fixed.settings["postprocess"] == named_steps(spoiled)


@pytest.mark.slow
@pytest.mark.parametrize("body", [lambda text: text, lambda text: "    pass\n" + text], ids=["reference", "other"])
def test_a_body_that_runs_on_past_the_function_is_fixed(body):
    def spoil(text, p):
        return body(text) + "\n\ndef another(x,\n"

    spoiled = score(some("humaneval"), spoil)
    assert (spoiled["pass@1"], named_steps(spoiled)) == (0, ["trim-top-level"])
    assert score(some("humaneval"), spoil, ["trim-top-level"])["pass@1"] == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ("", ["are empty", "--preset"]),
        ("<|fim_middle|>", ["are empty", "--preset"]),
        ("It looks like you want me to complete a function. Could you say more?", ["chat", "--backend chat"]),
        ("**Answer:** use abs", ["chat"]),
        ("### Explanation\nThis code", ["chat"]),
        ("It is not clear what you want.", ["chat"]),
        ("这段代码检查列表。", ["chat"]),
        ("<think>\n```python\n    return\n```\nBut wait", ["reasoning", "--max-tokens"]),
    ],
)
def test_replies_without_code_name_a_flag_of_generate(reply, words):
    warning = score(some("multi_line", 10), lambda text, p: reply).warnings[0]
    assert all(word in warning for word in words)


@pytest.mark.slow
@pytest.mark.parametrize("reply", ["<|endoftext|>import x", "<s></s>", "{p.prompt}", "```python\n```"])
def test_a_step_that_would_leave_nothing_is_not_advised(reply):
    [warning] = score(some("multi_line", 10), lambda text, p: reply.format(p=p)).warnings
    assert "--preset" in warning
    assert "--postprocess" not in warning


@pytest.mark.slow
@pytest.mark.parametrize("name", BENCHMARKS)
def test_tokens_that_were_joined_without_decoding_are_named(name):
    [warning] = score(some(name, 10), lambda text, p: text.replace(" ", "Ġ").replace("\n", "Ċ")).warnings
    assert "joined without decoding" in warning


@pytest.mark.slow
def test_steps_that_were_used_are_put_in_an_order_that_works():
    def spoil(text, p):
        return f"```python\n{text}junk (\n```"

    for used in (["first-line"], ["first-line", "strip-fences"]):
        assert named_steps(score(some("single_line", 5), spoil, used)) == ["strip-fences", "first-line"]


@pytest.mark.slow
def test_an_echo_within_a_fence_is_stripped_after_the_fence():
    spoil, _word = SPOILS["fenced function"]
    for used in ([], ["strip-fences"], ["strip-echo", "strip-fences", "trim-suffix-overlap"]):
        advised = named_steps(score(some("single_line", 5), spoil, used))
        assert advised == ["strip-fences", "strip-echo", "trim-suffix-overlap"]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BENCHMARKS, "humaneval"])
def test_a_sound_run_is_quiet(name):
    problems = [p for p in some(name, 60) if "while" not in p.prompt + p.canonical_solution + p.suffix]
    draw = random.Random(0)
    for answer in (
        lambda text, p: text,
        lambda text, p: "    return None\n",
        lambda text, p: text.replace("1", "2").replace("+", "-").replace("==", "!="),
        lambda text, p: draw.choice(problems).canonical_solution,
    ):
        assert score(problems, answer).warnings == ()


def lines(count):
    return [
        {"task_id": str(n), "path": f"{n}.py", "prompt": "a = 1\n", "canonical_solution": f"b = {n}\n"}
        for n in range(count)
    ]


def test_advice_claims_only_the_fixes_that_it_saw():
    def warning(right):
        texts = [f"```python\nb = {n if n < right else -1}\n```" for n in range(20)]
        samples = [{"task_id": str(n), "completion": text} for n, text in enumerate(texts)]
        [found] = evaluate(samples, lines(20)).warnings
        return found

    assert "contain a Markdown code fence" in warning(7)
    assert "--postprocess strip-fences would turn 7 of them into their references" in warning(7)
    assert "--postprocess strip-fences would remove that from 20 of them" in warning(0)


def test_a_large_run_is_examined_in_part():
    samples = [{"task_id": str(n % 20), "completion": ""} for n in range(1200)]
    [warning] = evaluate(samples, lines(20)).warnings
    assert warning.startswith("600 of the 600 failed samples that were examined are empty")


def task(reference=" a\n", prompt="def f():\n", suffix=""):
    return Problem(task_id="t", entry_point="f", prompt=prompt, suffix=suffix, canonical_solution=reference, test="")


def test_every_familys_markers_end_a_completion():
    markers = "<|code_middle|> <|user|> <|suffix|> <|plamo:eos|> <|end_of_text|> <|eot_id|> <end_of_turn> ▁<AIX-SPAN-PRE>".split()
    for preset in fim.PRESETS.values():
        markers += [
            token.replace("▁<", " <") for token in (preset.end, preset.middle_end, preset.file, *preset.stop) if token
        ]
    for marker in markers:
        assert _postprocess.apply(["cut-at-marker"], f" a\n{marker}more", task()) == " a\n", marker


@pytest.mark.slow
@pytest.mark.parametrize("more", ["import x; print(\"a\", 'b')", '"""A module."""\n', "x = ''\ny = \"\"\n"])
def test_a_quote_in_the_text_after_a_marker_does_not_hide_it(more):
    for p in load_benchmark("random_span"):
        cut = _postprocess.apply(["cut-at-marker"], f"{p.canonical_solution}<|endoftext|>{more}", p)
        assert cut == p.canonical_solution, p.task_id


@pytest.mark.parametrize(
    ("step", "problem", "completion", "expected"),
    [
        ("first-line", task(), "\n \r\n x\n y\n", " x\n"),
        ("first-line", task(None), "\n x\n y\n", " x\n"),
        ("first-line", task("\n a"), "\n x\n y", "\n x\n"),
        ("match-lines", task(" a\n b\n"), "\n\n x\n y\n z\n", " x\n y\n"),
        ("match-lines", task("\n a\n"), "\n x\n y\n", "\n x\n"),
        ("strip-fences", task(), "<think>\n```\n draft\n```\n</think>\n```python\n x\n```", " x\n"),
        ("strip-fences", task(), "So:\n```\n draft\n```\nDone.</think>```py\n x\n```", " x\n"),
        ("strip-fences", task(), "[THINK]\n```\n draft\n[/THINK]\n\n x\n", " x\n"),
        ("strip-fences", task(), "<think>\n```\n draft\n```\n", "<think>\n```\n draft\n```\n"),
        ("strip-fences", task(), "```\n x = '</think>'\n # </think>\n```", " x = '</think>'\n # </think>\n"),
        ("strip-fences", task(), "`x`", "`x`"),
        ("strip-backticks", task(), "`x`\n", "x"),
        ("strip-backticks", task(), "```py x = 1```", "x = 1"),
        ("strip-backticks", task(), "```python\nx\n```", "```python\nx\n```"),
        ("strip-backticks", task(), "`x` and `y`", "`x` and `y`"),
        ("strip-backticks", task("`a`", prompt="# "), "`x`", "`x`"),
        ("strip-prose", task(), "Here is the code:  x\n", " x\n"),
        ("strip-prose", task(), "I cannot help with that.", "I cannot help with that."),
        ("strip-prose", task(), ' """\nThis is a docstring.\n """\n', ' """\nThis is a docstring.\n """\n'),
        ("cut-at-marker", task(), ' tag = "<s>" + "<|endoftext|>"\n</s>', ' tag = "<s>" + "<|endoftext|>"\n'),
        ("cut-at-marker", task("b", prompt='x = "a'), "b</s>", "b"),
        ("cut-at-marker", task(prompt="PREFIX = 0\n"), " x[PREFIX]\n", " x[PREFIX]\n"),
        ("cut-at-marker", task(), "<s> <MID> x\n <EOT>", " x\n"),
        ("cut-at-marker", task(suffix='b"\n'), ' x = "a</s>print("c")', ' x = "a'),
        ("cut-at-marker", task(suffix='b"""\n'), ' """a\n</s>"""\nA module.\n"""', ' """a\n'),
        ("cut-at-marker", task(suffix='b"\n'), ' x = "<s>" + "a</s>print("c")', ' x = "<s>" + "a'),
        ("cut-at-marker", task(suffix='b"\n'), ' x = "a </s> c" + "a', ' x = "a </s> c" + "a'),
        ("cut-at-marker", task(suffix=' y = "b"\n'), ' """\n</s>\n"""\n', ' """\n</s>\n"""\n'),
        ("cut-at-marker", task(), "<|endoftext|>import x\n", ""),
        ("cut-at-marker", task(), " x\n<s> y\n", " x\n"),
        ("cut-at-marker", task(prompt='x = "'), '<s>"\n', '<s>"\n'),
        ("strip-echo", task(prompt="def f():\n  b = 1\n  c = "), "  c = 2\n", "2\n"),
        ("strip-echo", task(" i += 1\n", prompt="def f():\n i += 1\n"), " i += 1\n", " i += 1\n"),
        ("trim-suffix-overlap", task(suffix=" b\n c\n"), " x\n b\n b\n b\n b", " x\n"),
        ("trim-suffix-overlap", task("g(1)", prompt="f(", suffix=")\n"), "g(2))\n)\n", "g(2)"),
        ("trim-suffix-overlap", task("g(1)", prompt="f(", suffix=")\n"), "g(2)\n", "g(2)\n"),
        (
            "trim-top-level",
            task(),
            ' x = """\ntext\n""" + f(\n1)\n# note\n y\nprint(',
            ' x = """\ntext\n""" + f(\n1)\n# note\n y\n',
        ),
        ("trim-top-level", task(), "def f():\n x\ny", "def f():\n x\ny"),
        ("restore-whitespace", task("    a\n"), "if x:\n    y\nz", "    if x:\n        y\n    z\n"),
        ("restore-whitespace", task("    a\n"), "   if x:\n        y\n    z", "    if x:\n        y\n    z\n"),
        (
            "restore-whitespace",
            task("    if a:\n        b\n    c\n"),
            "    if a:\n        b\n        c\n",
            "    if a:\n        b\n        c\n",
        ),
    ],
)
def test_steps(step, problem, completion, expected):
    assert _postprocess.apply([step], completion, problem) == expected


def test_a_long_completion_has_the_same_edit_similarity():
    completion = "    return 0 + # " + "".join(random.Random(0).choices("rnet 漢", k=20_000)) + "x"
    report = evaluate([{"task_id": "test/0", "completion": completion}])
    assert report.edit_similarity == Indel.normalized_similarity(completion.strip(), "return")


@pytest.mark.slow
def test_one_huge_completion_takes_a_few_times_its_size(tmp_path):
    size = 30_000_000
    [problem] = some("single_line", 1)
    samples = write_lines(tmp_path / "s.jsonl", [{"task_id": problem.task_id, "completion": "#" + "x" * size}])
    results = tmp_path / "r.jsonl"
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    for call in (
        f"evaluate({str(samples)!r}, partial=True, output={str(results)!r})",
        f"report({str(results)!r}, {str(tmp_path / 'r.html')!r})",
    ):
        assert (
            run(sys.executable, "-c", f"import infilling_eval; infilling_eval.{call}; {peak}").json * 1024 < 10 * size
        )
    assert len(read_lines(results)) == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["x.csv", "x.parquet", "x.HTML", "x.jsonl.zst", "x.csv.gz"])
def test_results_under_another_formats_name_are_written_with_a_warning(tmp_path, name):
    report = evaluate([{"task_id": "test/0", "completion": "    return "}], output=tmp_path / name)
    [warning] = report.warnings
    assert f"{name} holds {'gzipped' if name.endswith('.gz') else 'plain'} JSON Lines" in warning
    assert (tmp_path / name).stat().st_size > 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["x.jsonl", "x.jsonl.gz", "x.json", "x", "model-1.5b"])
def test_results_under_a_fitting_name_draw_no_warning(tmp_path, name):
    assert evaluate([{"task_id": "test/0", "completion": "    return "}], output=tmp_path / name).warnings == ()
