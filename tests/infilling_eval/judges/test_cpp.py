"""C++ samples, on the installed g++."""

import contextlib
import dataclasses
import gzip
import json
import random
import runpy
import shutil

import pytest
from support import ROOT, shared

from fim import FimError
from infilling_eval import Problem, evaluate
from infilling_eval._judges.cpp import CPP, prelude_of
from infilling_eval._judges.judge import Job
from infilling_eval._judges.toolchain import ToolchainJudge
from infilling_eval._judges.verdict import stored_cause

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not shutil.which("g++"), reason="g++ is not installed")]

TWICE = Problem(
    task_id="twice",
    language="cpp",
    prompt="#include <assert.h>\nint twice(int n) {\n",
    canonical_solution="return 2 * n; }\n",
    test="int main() { /* one test */\n    assert(twice(2) == 4);\n}\n",
)
ECHO = Problem(
    task_id="echo",
    language="cpp",
    test_kind="stdio",
    prompt="// reads n\n#include <iostream>\n",
    test=json.dumps([{"input": "100000\n", "output": ["100000\n"]}]),
)
EARLY = "failed: the program exited with status 0 before its tests ended"


@pytest.fixture(scope="module")
def toolchain(tmp_path_factory):
    return CPP.find([TWICE, ECHO], tmp_path_factory.mktemp("cpp"))


@pytest.fixture(scope="module")
def judge(toolchain):
    with contextlib.closing(ToolchainJudge(CPP, toolchain, "strict", 2**30, 3)) as judge:
        yield judge


def words(judge, problem, completion):
    verdict = judge.verdict(Job(problem, completion), 0)
    assert stored_cause(verdict.words()) == verdict.cause
    return verdict.words()


@pytest.mark.parametrize(
    ("completion", "expected"),
    [
        ("return accumulate(&n, &n + 1, n); }", "passed"),
        ("return n; }", "failed: wrong answer: assert(twice(2) == 4) failed, at line 5"),
        ("return n; }\n#define NDEBUG\n#include <assert.h>", "failed: wrong answer: assert(twice(2) == 4) failed"),
        ('freopen("out.txt", "w", stdout); return 2 * n; }', "passed"),
        ("return 2 * n; } int closed = fclose(stdout);", "passed"),
        ("exit(0); }", EARLY),
        ("return n; } int early = (exit(0), 0);", EARLY),
        ("return n; } int main() {}\n#define main other", "failed: compile error: main.cpp:5:5: error: redefinition"),
        ("return n; } int main() { return 0; /*", "failed: compile error: main.cpp:4:2: error: #error the tests are"),
        ("return m; }", "failed: compile error: main.cpp:3:8: error: 'm' was not declared in this scope"),
        ("int other(); return other(); }", "failed: compile error: undefined reference to 'other()'"),
        ('return stoi("x"); }', "failed: uncaught std::invalid_argument: stoi"),
        ("return *new char[1UL << 60]; }", "failed: the program passed the limit of memory"),
        ("return *(volatile int *)0; }", "failed: the program was ended by SIGSEGV"),
    ],
)
def test_verdicts(judge, completion, expected):
    assert words(judge, TWICE, completion).startswith(expected)


def test_the_tests_call_a_tasks_own_strlen(judge):
    test = '#include <assert.h>\nint main() { assert(strlen("ab") == 2); }'
    problem = dataclasses.replace(TWICE, prompt="#include <string>\nint strlen(string str) {\n", test=test)
    assert words(judge, problem, "return 1; }") == 'failed: wrong answer: assert(strlen("ab") == 2) failed, at line 5'
    assert words(judge, problem, "return strlen(str.c_str()); }") == "passed"


def test_the_compiler_reads_no_file_of_the_users(judge, tmp_path):
    (tmp_path / "own.h").write_text("return 2 * n;")
    assert words(judge, TWICE, f'#include "{tmp_path}/own.h"\n}}').startswith("failed: compile error: ")


def test_a_contest_program_has_cpp17_and_a_deep_stack(judge):
    program = """
    int depth(int n) { volatile char frame[400] = {1}; return n ? depth(n - 1) + frame[0] : 0; }
    #ifdef ONLINE_JUDGE
    int main() { if (int n; std::cin >> n) std::cout << depth(n); }
    #endif
    """
    assert words(judge, ECHO, program) == "passed"


def test_a_contest_program_gets_no_header_that_it_did_not_ask_for(judge):
    assert "'map' is not a member of 'std'" in words(judge, ECHO, "int main() { std::map<int, int> m; }")


@pytest.mark.parametrize(
    ("start", "is_read_early"),
    [
        ("/* a */ // b\r\n\n", True),
        ("#define _GLIBCXX_DEBUG\n", False),
        ("#pragma GCC optimize(3)\n", False),
        ("/* a */ int x; /* b */\n", False),
        ("// a \\\n", False),
        ("// ", False),
    ],
)
def test_a_header_is_read_early_only_if_nothing_comes_before_it(start, is_read_early):
    problem = dataclasses.replace(ECHO, prompt=start + "#include<bits/stdc++.h>\n")
    assert ("bits/stdc++.h" in prelude_of(problem, "").text) == is_read_early


def test_tasks_that_need_an_absent_header_are_named(toolchain):
    def lacks(start):
        return toolchain.lacks(dataclasses.replace(TWICE, prompt=start + TWICE.prompt))

    assert "Boost" in lacks("#include<boost/absent.hpp>\n")
    assert "OpenSSL" in lacks("#include <openssl/absent.h>\n")
    assert "'absent.h'" in lacks('#include "absent.h"\n')
    assert lacks('#ifdef LOCAL\n#include "absent.h"\n#endif\n/*\n#include <absent.h>\n*/\n') is None


@pytest.mark.parametrize("name", ["absent-compiler", "true"])
def test_nothing_is_scored_without_gcc(monkeypatch, name):
    monkeypatch.setenv("CXX", name)
    with pytest.raises(FimError, match=f"nothing was scored.*{name}.*apt install g"):
        evaluate([{"task_id": "twice", "completion": ""}], [TWICE])


def test_basic_isolation(toolchain):
    with contextlib.closing(ToolchainJudge(CPP, toolchain, "basic", 2**30, 3)) as judge:
        assert words(judge, TWICE, "exit(0); }") == EARLY


def test_published_solutions_get_the_verdicts_of_a_plain_build(toolchain, judge, tmp_path):
    plain = runpy.run_path(ROOT / "scripts/plain_builds/cpp.py")["run"]
    records = list(map(json.loads, gzip.decompress(shared("humanevalpack/cpp.jsonl.gz").read_bytes()).splitlines()))
    for record in [*random.Random(0).sample(records, 3), records[162]]:
        fields = {name: record[name] for name in ("task_id", "prompt", "canonical_solution", "test")}
        problem = Problem(language="cpp", **fields)
        if not toolchain.lacks(problem):
            assert words(judge, problem, problem.canonical_solution) == "passed"
            buggy = record["buggy_solution"]
            assert (words(judge, problem, buggy) == "passed") == plain(problem, buggy, tmp_path)
