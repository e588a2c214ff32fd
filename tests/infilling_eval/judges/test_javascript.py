import dataclasses
import random
import shutil

import pytest
from judging import judging, pack_records
from support import write_tree

from infilling_eval import Problem
from infilling_eval._judges.javascript import JAVASCRIPT
from infilling_eval._judges.toolchain import MissingToolchain

TASK = Problem(
    task_id="t", language="javascript", prompt="const f = (n) => {\n", test="console.assert(f(1) === 2) /* */\n"
)
RIGHT = "return n * 2 }"
WRONG = "failed: wrong answer: console.assert failed (line 3: console.assert(f(1) === 2) /* */)"
EARLY = "failed: the program exited with status 0 before its tests ended"


@pytest.fixture(scope="module", params=["strict"])
def node(request):
    if not shutil.which("node"):
        pytest.skip("Node is not installed.")
    with judging(JAVASCRIPT, [TASK], request.param) as judged:
        yield judged


@pytest.mark.slow
@pytest.mark.parametrize(
    ("completion", "words"),
    [
        ('console.log("x".repeat(1e6)); console.error("y"); ' + RIGHT, "passed"),
        (RIGHT + '; const console = require("console"); require("crypto").createHash("md5")', "passed"),
        (RIGHT + "; if (require.main !== module) throw 1", "passed"),
        ("return n }", WRONG),
        ("return n }; console.assert = () => {}", WRONG),
        ('return n }; process.on("exit", () => process.exit(0))', WRONG),
        (
            "return n }; const console = { assert() {} }",
            "failed: the program exited with `console` replaced, so its tests prove nothing",
        ),
        ("return n }; return", EARLY),
        ("return n }; /*", EARLY),
        ("process.exit(0) }", EARLY),
        ("return n }; if (false)", WRONG),
        ("return ) }", "failed: compile error: SyntaxError: Unexpected token ')' (line 2: return ) })"),
        ("require('nil') }", "failed: compile error: Error: Cannot find module 'nil' (line 2: require('nil') })"),
        ("g() }", "failed: uncaught ReferenceError: g is not defined (line 2: g() })"),
        ("throw 7 }", "failed: uncaught 7"),
    ],
)
def test_verdicts(node, completion, words):
    assert node.words(TASK, completion) == words


@pytest.mark.slow
def test_the_signal_waits_for_asynchronous_tests(node):
    task = dataclasses.replace(TASK, test="(async () => { console.assert(await f(1) === 2) })()")
    assert node.words(task, "return new Promise((done) => setTimeout(done, 20, 2)) }") == "passed"
    assert node.words(task, "return Promise.race([new Promise(() => {}), 2]) }") == "passed"
    assert "wrong answer" in node.words(task, "return new Promise((done) => setTimeout(done, 20, 3)) }")
    assert "awaited a promise" in node.words(task, "return new Promise(() => {}) }")
    assert "uncaught Error: no" in node.words(task, "return Promise.reject(Error('no')) }")
    assert node.words(task, "return new Promise(() => setTimeout(process.exit, 20, 0)) }") == EARLY


@pytest.mark.slow
def test_random_numbers_repeat(node):
    (words,) = {node.words(TASK, "throw Math.random() }") for _ in range(2)}
    assert words.startswith("failed: uncaught 0.")


@pytest.mark.slow
@pytest.mark.parametrize("source", ["0", "'/dev/stdin'"])
def test_a_program_by_standard_input(node, source):
    prompt = f"const n = +require('fs').readFileSync({source}, 'utf8')\n"
    task = dataclasses.replace(TASK, prompt=prompt, test_kind="stdio", test='[{"input": "2", "output": ["4"]}]')
    assert node.words(task, "console.log(n * 2); process.exit(0)") == "passed"
    assert "wrong answer" in node.words(task, "console.log(n)")


@pytest.mark.slow
def test_a_package_is_there_only_for_tasks_that_need_it(node, tmp_path, monkeypatch):
    files = {
        "twice/package.json": '{"version": "1.2.3", "dependencies": {"two": "*"}}',
        "twice/index.js": "module.exports = (n) => n * require('two')",
        "two/package.json": "{}",
        "two/index.js": "module.exports = 2",
    }
    task = dataclasses.replace(TASK, canonical_solution="return require('twice')(n) } // require('other')")
    assert "npm install --global twice" in node.toolchain.lacks(task)
    monkeypatch.setenv("NODE_PATH", str(write_tree(tmp_path, files)))
    with judging(JAVASCRIPT, [task, TASK], "strict") as judged:
        assert judged.toolchain.lacks(task) is None
        assert judged.toolchain.versions["twice"] == "1.2.3"
        assert judged.words(task, task.canonical_solution) == "passed"
        assert "compile error" in judged.words(TASK, task.canonical_solution)


@pytest.mark.slow
def test_published_references_pass_and_their_bugs_fail(node):
    for record in random.Random(1).sample(pack_records("js")[:162], 6):
        task = dataclasses.replace(TASK, prompt=record["prompt"], test=record["test"])
        assert node.words(task, record["canonical_solution"]) == "passed"
        assert node.words(task, record["buggy_solution"]) != "passed"


def test_without_node(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(MissingToolchain, match="Install Node"):
        JAVASCRIPT.find([TASK], tmp_path)
