"""The post-processing steps that see only the prefix and the suffix."""

import random
import textwrap
from dataclasses import replace

import pytest

from infilling_eval import Problem, evaluate, load_benchmark
from infilling_eval._postprocess import CHAT_STEPS, STEPS, apply

BLIND = ["trim-prefix-overlap", "cut-loop", "fix-indent", "end-line"]
HEAD = 'def f(x):\n    """Doubles."""\n'
GO = "func f() {\n\tif a {\n"


@pytest.mark.parametrize(
    ("step", "prefix", "given", "suffix", "wanted"),
    [
        ("trim-prefix-overlap", HEAD + "    return ", "return x * 2", "\n", "x * 2"),
        ("trim-prefix-overlap", HEAD + "    ret", "\n    return x", "\n", "urn x"),
        ("trim-prefix-overlap", HEAD, HEAD.replace("\n", "\r\n") + "    y\r\n", "", "    y\r\n"),
        ("trim-prefix-overlap", "import a\n\n" + HEAD, "def f(x):\n    return x\n", "", "    return x\n"),
        ("trim-prefix-overlap", HEAD + "    y = 1\n    z = ", "def f(x):\n    y = 1\n    z = 2\n", "", "2\n"),
        ("trim-prefix-overlap", GO + "\t\t", "if a {\n\t\tb()\n", "\t}\n", "b()\n"),
        ("trim-prefix-overlap", GO + "\t\tb()\n\t}\n", "}\nvar c\n", "", None),
        ("trim-prefix-overlap", "next(it)\n", "next(it)\n", "", None),
        ("trim-prefix-overlap", "f(", "f(x))", "", None),
        ("cut-loop", "", "a()\n" + "b(1)\nc()\n" * 20 + "b(", "", "a()\nb(1)\nc()\n"),
        ("cut-loop", "pri", "nt(1)\n" + "print(1)\n" * 20, "", "nt(1)\n"),
        ("cut-loop", "", "x = a" + " + a" * 99, "", "x = a +"),
        ("cut-loop", "", "i++;\n" * 5, "", None),
        ("cut-loop", "", "# " + "-" * 118, "", None),
        ("fix-indent", HEAD, "if x:\n    y()\n", "    z()\n", "    if x:\n        y()\n"),
        ("fix-indent", HEAD, "if x:\n        y()\n", "    z()\n", "    if x:\n        y()\n"),
        ("fix-indent", HEAD, "   y()\n", "    z()\n", "    y()\n"),
        ("fix-indent", HEAD + "    ", "    y()", "\n", "y()"),
        ("fix-indent", HEAD + "    for y in x:\n        g(y)\n", "return x\n", "", "    return x\n"),
        ("fix-indent", GO, "b()\n", "\t}\n", "\t\tb()\n"),
        ("fix-indent", HEAD + "    return x\n\n", "print(f(1))\n", "", None),
        ("fix-indent", 'def f():\n    s = """\n', "text\n", '    """\n', None),
        ("fix-indent", GO + "\t\tb()\n\t}\n", "}\n", "", None),
        ("end-line", HEAD, "    y()", "    z()\n", "    y()\n"),
        ("end-line", "f() {\r\n", "  y();", "}\r\n", "  y();\r\n"),
        ("end-line", HEAD, "    y()", "  # why\n", None),
        ("end-line", HEAD, "    y(a,", " b)\n", None),
    ],
)
def test_cases(step, prefix, given, suffix, wanted):
    assert STEPS[step](given, Problem(task_id="a", prompt=prefix, suffix=suffix)) == (wanted or given)


@pytest.mark.parametrize(
    ("spoil", "least"),
    [
        (lambda text, p: p.prompt.strip() + "\n" + text, 1),
        (lambda text, p: textwrap.dedent(text), 0.9),
        (lambda text, p: text.rstrip("\n") if p.suffix.startswith(" ") else text, 0.9),
        (lambda text, p: text * 40, 1),
    ],
)
def test_spoiled_lines_are_mended_without_their_references(spoil, least):
    problems = [p for p in load_benchmark("single_line")[::10] if not p.prompt.endswith("\n\n")]
    mended = [apply(BLIND, spoil(p.canonical_solution, p), replace(p, canonical_solution=None)) for p in problems]
    assert sum(text == p.canonical_solution for text, p in zip(mended, problems, strict=True)) >= least * len(problems)


def test_any_text_loses_only_its_ends_or_its_whitespace():
    rng = random.Random(0)
    parts = ["\n", "\r\n", "    ", "\t", " ", "def f():", "else:", "}", "{", "return", "# c", "abc", "\x0c", "\u2028"]
    for _ in range(3000):
        prefix, text, suffix = ("".join(rng.choices(parts, k=rng.randrange(9))) for _ in range(3))
        problem = Problem(task_id="a", prompt=prefix, suffix=suffix)
        assert (prefix + text).endswith(STEPS["trim-prefix-overlap"](prefix + text, problem))
        assert (text * 30).startswith(STEPS["cut-loop"](text * 30, problem))
        assert apply(BLIND[2:], text, problem).split() == text.split()


@pytest.mark.slow
def test_advice_prefers_the_steps_that_need_no_reference():
    problems = load_benchmark("single_line")[::60]
    samples = [{"task_id": p.task_id, "completion": p.canonical_solution.strip()} for p in problems]
    warnings = evaluate(samples, partial=True).warnings
    assert ". --postprocess fix-indent --postprocess end-line would" in warnings[-1]
    samples = [{"task_id": p.task_id, "completion": p.canonical_solution + "x = (\n"} for p in problems]
    assert "--stop" in evaluate(samples, partial=True).warnings[-1]


@pytest.mark.parametrize("benchmark", ["multi_line", "random_span"])
@pytest.mark.parametrize("more", ["", "\n\ndef other(x):\n    return x\n"])
def test_a_right_model_that_saw_no_suffix_is_cut_to_the_right_program(benchmark, more):
    problems = load_benchmark(benchmark)[::7]
    cut = [STEPS["cut-to-shape"](p.canonical_solution + p.suffix + more, p) for p in problems]
    right = [
        (text + p.suffix).rstrip() == (p.canonical_solution + p.suffix).rstrip()
        for text, p in zip(cut, problems, strict=True)
    ]
    assert sum(right) >= 0.97 * len(problems)


@pytest.mark.parametrize(
    ("prefix", "reply", "suffix", "middle"),
    [
        (HEAD, "`return x * 2`", "", "    return x * 2"),
        (HEAD, "Here is the missing code:\n\n    return x * 2\n", "", "    return x * 2\n"),
        ("Run:\n\n", "````markdown\n```sh\nls\n```\n````", "", "```sh\nls\n```\n"),
        (HEAD + "    out.", "```\n    out.flush()\n```", "()\n", "flush"),
        (HEAD + "    return g(h(", f"```\n{HEAD}    return g(h(x))\n```", "))\n", "x"),
        ("try {\n\t}", "```\n\t} catch {\n```", "\n\t}\n", " catch {"),
    ],
)
def test_the_chat_steps_find_the_middle(prefix, reply, suffix, middle):
    problem = Problem(
        task_id="a",
        prompt=prefix,
        suffix=suffix,
        canonical_solution=middle,
        language="markdown" if "markdown" in reply else "python",
    )
    assert apply(CHAT_STEPS, reply, problem) == middle
