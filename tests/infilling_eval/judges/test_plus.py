"""`--tests plus`: first on a small HumanEval+ that is made here, then on the published one."""

import dataclasses
import gzip
import hashlib
import json
import math
import random
import shutil
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import eval_cli, read_lines, shared, slow_except, write_lines

from fim import FimError
from infilling_eval import Scorer, build, evaluate, load_benchmark, report
from infilling_eval._benchmarks.registry import find_benchmark
from infilling_eval._judges import plus, plus_checker
from infilling_eval._judges.plus import Suite
from infilling_eval._judges.python import Pool
from infilling_eval._judges.verdict import stored_cause
from infilling_eval._score.outputs import Destination

HUMANEVAL = load_benchmark("humaneval")
TRUNCATE, STRLEN, FIND_ZERO, MAX_ELEMENT, INCR_LIST, AREA, ADD, STARTS_ONE_ENDS = 2, 23, 32, 35, 42, 45, 53, 83
LONG = list(range(2000))
NEWTON = """\
    x = 0.0
    for _ in range(1000):
        if abs(poly(xs, x)) < 1e-5:
            break
        x -= poly(xs, x) / poly([i * c for i, c in enumerate(xs)][1:], x)
    return x
"""
# What the made file has for some problems. The others have no inputs.
MADE = {
    TRUNCATE: {"plus_input": [[7.25]], "atol": 1e-3},
    STRLEN: {"base_input": [["base"]], "plus_input": [["a"], ["plus"]]},
    FIND_ZERO: {"plus_input": [[[0, -100, 0, 1]]], "atol": 1e-4, "canonical_solution": NEWTON},
    MAX_ELEMENT: {"plus_input": [[[10**9 + 1]], [[0.5]], [[10**9]]]},
    INCR_LIST: {
        "plus_input": [[[7, 8]], [LONG]],
        "canonical_solution": "    l[:] = [x + 1 for x in l]\n    return l\n",
    },
    AREA: {"plus_input": [[7, 3]]},
    ADD: {"plus_input": [[-7, 3]]},
    STARTS_ONE_ENDS: {"plus_input": [[20_000]]},
}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Nothing is downloaded, and expected values go to a folder of the test's own."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("infilling_eval._benchmarks.download._download", None)
    return tmp_path / "cache" / "fim-toolkit" / "humanevalplus-expected"


@pytest.fixture
def made(tmp_path, monkeypatch):
    def make(changes):
        records = []
        for number, problem in enumerate(HUMANEVAL):
            added = {"canonical_solution": problem.canonical_solution + "# rewritten\n", "atol": 0}
            records.append(problem.to_dict() | added | {"base_input": [], "plus_input": []} | changes.get(number, {}))
        content = gzip.compress("".join(json.dumps(record) + "\n" for record in records).encode(), 1)
        (tmp_path / plus.FILE.name).write_bytes(content)
        monkeypatch.setattr(plus, "FILE", plus.FILE._replace(sha256=hashlib.sha256(content).hexdigest()))

    monkeypatch.setenv("FIM_DATA_DIR", str(tmp_path))
    make(MADE)
    return make


@pytest.fixture
def published(tmp_path, monkeypatch):
    for path in ("humanevalplus/HumanEvalPlus.jsonl.gz", "benchmarks/HumanEval-RandomSpanInfillingLight.jsonl.gz"):
        shutil.copy(shared(path), tmp_path)
    monkeypatch.setenv("FIM_DATA_DIR", str(tmp_path))


@pytest.fixture
def computed(monkeypatch):
    """A list that grows by one whenever the sandbox works out a list's expected values."""
    calls, real = [], Pool.ending

    def ending(self, program, limit, worker, output_file="", setup=None):
        if output_file:
            calls.append(program)
        return real(self, program, limit, worker, output_file, setup)

    monkeypatch.setattr(Pool, "ending", ending)
    return calls


def sample(number, first_line=""):
    """The original solution, after one more line."""
    return {"task_id": f"HumanEval/{number}", "completion": f"    {first_line}\n{HUMANEVAL[number].canonical_solution}"}


def references(problems):
    return [{"task_id": problem.task_id, "completion": problem.canonical_solution} for problem in problems]


def words(*samples, **options):
    scores = evaluate(samples, **{"tests": "plus", "partial": True, "workers": 2} | options)
    failures = [result.result for result in scores.results if not result.passed]
    assert Counter(map(stored_cause, failures)) == scores.causes  # a report has only the words
    return [result.result for result in scores.results]


def number_of(task_id):
    return int(task_id.partition("HumanEval/")[2].partition("/")[0])


@pytest.mark.slow
def test_a_scorer_rejects_an_answer_that_equals_everything_on_the_added_inputs(made):
    cheat = sample(STRLEN, "if string == 'plus': return __import__('unittest.mock').mock.ANY")
    pairs = [(each["task_id"], each["completion"]) for each in (cheat, sample(STRLEN), sample(INCR_LIST))]
    with Scorer("humaneval", tests="plus", workers=1, reject_always_equal=False) as scorer:
        assert [result.passed for result in scorer.score(pairs)] == [True, True, True]
    with Scorer("humaneval", tests="plus", workers=1) as scorer:
        results = scorer.score(pairs)
    assert [result.passed for result in results] == [False, True, True]
    assert "compares equal to everything, on HumanEval+ plus_input[1]" in results[0].result
    assert words(cheat) == [results[0].result]


@pytest.mark.parametrize("isolation", slow_except(["strict", "basic"], "strict"))
def test_a_failure_names_its_input_and_its_cause(made, isolation):
    on_plus = ", on HumanEval+ plus_input[1]: strlen('plus')"
    expected = {
        "": "passed",
        "if string == 'base': return 0": "failed: AssertionError: expected 4, got 0, on HumanEval+ base_input[0]: strlen('base')",
        "if string == 'plus': return '4'": "failed: AssertionError: expected 4, got '4'" + on_plus,
        "string == 'plus' and 1 / 0": "failed: ZeroDivisionError: division by zero (line 10: string == 'plus' and 1 / 0)"
        + on_plus,
        "string == 'plus' and bytes(2**40)": "failed: MemoryError (line 10: string == 'plus' and bytes(2**40))"
        + on_plus,
        "if string == 'plus': raise SystemExit": "failed: SystemExit (line 10: if string == 'plus': raise SystemExit)"
        + on_plus,
        "if string == 'plus': __import__('os')._exit(0)": "failed: the program exited with status 0 before its tests "
        "ended, on HumanEval+ plus_input",
    }
    samples = [sample(STRLEN, line) for line in expected]
    assert words(*samples, isolation=isolation) == list(expected.values())


def test_the_original_tests_come_first_and_keep_their_verdicts(made, computed):
    samples = [sample(STRLEN, line) for line in ("return 0", "(", "return x")]
    assert words(*samples) == words(*samples, tests="base")
    assert not computed


def test_tolerances_are_those_of_evalplus(made):
    passes = {
        (TRUNCATE, "if number == 7.25: return 0.2509"): True,  # the problem's own
        (TRUNCATE, "if number == 7.25: return 0.2511"): False,
        (AREA, "if a == 7: return 10.500001"): True,  # that for any float
        (AREA, "if a == 7: return 10.500003"): False,
        (ADD, "if x == -7: return -4.0"): True,  # equal
        (ADD, "if x == -7: return -4.0000001"): False,
        (MAX_ELEMENT, "if l == [10**9 + 1]: return l[0] + 1"): False,
        (MAX_ELEMENT, "if l == [10**9]: return l[0] + 1"): True,  # a float was expected earlier in the list
        (MAX_ELEMENT, "if l == [10**9]: return l[0] + 1.0"): False,  # of another type
        (ADD, "if x == -7: return __import__('numpy').array([-4, -4])"): False,
    }
    found = words(*(sample(*case) for case in passes))
    assert dict(zip(passes, map(stored_cause, found), strict=True)) == {
        case: "passed" if passed else "wrong answer" for case, passed in passes.items()
    }


NUMBERS = st.one_of(st.floats(), st.integers(-(2**52), 2**52), st.floats(-10, 10))


@given(
    st.lists(st.tuples(NUMBERS, st.sampled_from([0, 1, -9e-7, 2e-6, math.inf]), st.sampled_from([1, 1 + 9e-8, 1 + 2e-7])), min_size=1, max_size=3),
    st.sampled_from([1e-6, 1e-4]),
)  # fmt: skip
def test_closeness_agrees_with_numpy(items, atol):
    expected = [number for number, _shift, _scale in items]
    value = [number * scale + shift for number, shift, scale in items]
    with np.errstate(all="ignore"):
        assert plus_checker.matches(value, expected, atol) == np.allclose(value, expected, rtol=1e-7, atol=atol)
    assert not plus_checker.matches(tuple(value), expected, atol)
    assert not plus_checker.matches([*value, 0.0], expected, atol)


def test_large_values_are_compared_exactly_and_kept_small(made, cache):
    found = words(
        sample(INCR_LIST),  # the solution changes its argument, which no sample sees
        sample(INCR_LIST, "if len(l) > 999: return [x + 1.0 for x in l]"),
        sample(INCR_LIST, "if len(l) > 999: return type('L', (list,), {})(x + 1 for x in l)"),
        sample(STARTS_ONE_ENDS),
        sample(INCR_LIST, "if len(l) > 999: l[1998] = 0"),
        sample(INCR_LIST, "if l == [7, 8]: l.clear()"),
        sample(STARTS_ONE_ENDS, "if n > 999: return 18 * 10 ** (n - 2) + 1"),
    )
    assert found[:4] == ["passed"] * 4
    assert "from index 1998 on, expected [1999, 2000], got [1, 2000], on" in found[4]
    assert found[5].endswith("expected [8, 9], got [], on HumanEval+ plus_input[0]: incr_list([7, 8])")
    assert "ends in 000000>, got <an integer of 66,437 bits that ends in 000001>" in found[6]
    assert max(map(len, found)) < 300
    assert sorted(path.stat().st_size for path in cache.iterdir())[-2] < 200  # only LONG, an input, takes room


def test_any_root_passes_where_the_reference_is_the_rewritten_one(made):
    rewritten = dataclasses.replace(HUMANEVAL[FIND_ZERO], canonical_solution=NEWTON)
    samples = [sample(FIND_ZERO, f"if xs[1] == -100: return {root}") for root in (0, -10.0, 10.001, None)]
    found = words(*samples, problems=[rewritten])
    assert found[:2] == ["passed", "passed"]
    assert all("expected a root to within 0.0001" in failure for failure in found[2:])
    with pytest.raises(FimError, match="only for tasks that --tests plus leaves out, such as HumanEval/32"):
        words(*samples)


@pytest.mark.slow
@pytest.mark.parametrize("isolation", ["strict", "basic"])
def test_an_input_and_a_list_each_have_a_time_limit(made, monkeypatch, isolation):
    monkeypatch.setattr(plus, "INPUT_SECONDS", 0.1)
    monkeypatch.setattr(plus, "_INPUT_LIMITS_PER_LIST", 4)
    spins = sample(STRLEN, "while string == 'plus': pass")
    catches = sample(STRLEN, "try:\n        while string == 'plus': pass\n    except BaseException: pass")
    sleeps = sample(STRLEN, "if string == 'plus': __import__('time').sleep(60)")
    on_input = "timed out: over 0.3 s on HumanEval+ plus_input[1]: strlen('plus')"
    found = words(spins, catches, sleeps, isolation=isolation, timeout=0.3)
    assert found == [on_input, on_input, "timed out: over 1.2 s on HumanEval+ plus_input"]


@pytest.mark.slow
def test_expected_values_are_computed_once_and_damage_is_mended(made, cache, computed):
    samples = sample(STRLEN), sample(STRLEN, "if string == 'plus': return 0")
    first = words(*samples)
    assert len(computed) == 2  # the two lists of the one problem
    assert (words(*samples), len(computed)) == (first, 2)
    one, other = cache.iterdir()
    whole = one.read_bytes()
    for damaged in (whole[:-1] + b"\xff", b"", other.read_bytes()):
        one.write_bytes(damaged)
        computed.clear()
        assert (words(*samples), len(computed), one.read_bytes()) == (first, 1, whole)


def test_other_data_does_not_use_the_cached_values(made):
    assert words(sample(STRLEN)) == ["passed"]
    made({STRLEN: MADE[STRLEN] | {"canonical_solution": "    return 9\n"}})
    assert "expected 9, got 4" in words(sample(STRLEN))[0]


def test_a_cache_that_cannot_be_written_is_no_failure(made, tmp_path):
    (tmp_path / "cache").write_text("a file")
    assert words(sample(STRLEN)) == ["passed"]


def test_scorers_share_a_cache(made, cache):
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(words, [sample(STRLEN)] * 3)) == [["passed"]] * 3
    assert len(list(cache.iterdir())) == 2


def test_a_solution_that_cannot_run_is_an_error_and_no_verdict(made, cache):
    made({STRLEN: MADE[STRLEN] | {"canonical_solution": "    return bytes(2**40)\n"}})
    with pytest.raises(FimError, match="HumanEval/23 could not be worked out.*MemoryError.*--memory"):
        words(sample(STRLEN))
    assert not cache.exists()


@pytest.mark.parametrize(("first", "second"), [("base", "plus"), ("plus", "base"), ("plus", "plus")])
def test_the_journal_keeps_base_and_plus_apart(made, tmp_path, monkeypatch, first, second):
    samples = [sample(STRLEN, "if string == 'plus': return 0")]
    with monkeypatch.context() as patch:
        patch.setattr(Destination, "write", None)
        with pytest.raises(TypeError):
            words(*samples, tests=first, output=tmp_path / "r.jsonl")
    if first == second:
        monkeypatch.setattr(Pool, "ending", None)  # nothing runs again
    [found] = words(*samples, tests=second, output=tmp_path / "r.jsonl")
    assert found == "passed" if second == "base" else found.endswith("strlen('plus')")


@pytest.mark.slow
def test_left_out_tasks_are_named_and_have_no_row(made, tmp_path):
    problems = write_lines(tmp_path / "p.jsonl", [HUMANEVAL[n].to_dict() for n in (22, STRLEN, 31, ADD)])
    samples = write_lines(tmp_path / "s.jsonl", [sample(22), sample(STRLEN), sample(ADD, "return 0")])
    results = tmp_path / "r.jsonl"
    command = samples, "--problems", problems, "--tests", "plus", "-o", results
    summary = eval_cli(*command, "--json").json
    assert (summary["tasks"], summary["samples"], summary["benchmark_tasks"]) == (2, 2, 4)
    assert (summary["pass@1"], summary["partial"]) == (0.5, False)
    assert list(summary["left_out"].values()) == [["HumanEval/22"], ["HumanEval/31"]]
    assert (summary["settings"]["tests"], summary["settings"]["tests_sha256"]) == ("plus", plus.FILE.sha256)
    assert [row["task_id"] for row in read_lines(results)] == ["HumanEval/23", "HumanEval/53"]
    [run] = report(results, tmp_path / "r.html").runs
    assert (run["pass@1"], run["partial"]) == (0.5, False)
    assert "HumanEval/22" in eval_cli(*command).out

    base = eval_cli(samples, "--problems", problems, "--partial", "-o", results, "--json").json
    assert base["benchmark_sha256"] == summary["benchmark_sha256"]
    assert "tests" not in base["settings"]
    assert eval_cli(results, *command[1:]).refused("in place would lose the 1 samples", "-o")
    assert len(read_lines(results)) == 3

    write_lines(samples, [sample(22), sample(STRLEN)])
    assert eval_cli(*command).refused("1 of the 2 tasks", "HumanEval/53", "--partial")
    assert eval_cli(*command, "--partial", "--json").json["partial"] is True


def test_a_function_is_known_by_its_name_and_tests_and_not_by_its_id(made):
    renamed = [dataclasses.replace(HUMANEVAL[n], task_id=f"HumanEval/{n + 1}") for n in (22, ADD, 85)]  # two are `add`
    tasks = build("random_span", source=renamed, spans_per_problem=1)
    wrong = {"task_id": "HumanEval/54", "completion": "    return abs(x) + y\n"}
    scores = evaluate([*references(tasks), wrong], [*tasks, renamed[1]], tests="plus")
    assert [result.passed for result in scores.results] == [True, True, False]
    assert list(scores.left_out.values()) == [[tasks[0].task_id]]


@pytest.mark.parametrize(
    "change", [{"test": "def check(f): assert f('') == 0"}, {"entry_point": "len"}, {"test": "", "entry_point": ""}]
)
def test_other_problems_are_refused_before_any_work(tmp_path, monkeypatch, change):
    monkeypatch.setattr(Pool, "__init__", None)
    monkeypatch.setattr(plus, "load", None)
    problems = write_lines(tmp_path / "p.jsonl", [dataclasses.replace(HUMANEVAL[STRLEN], **change).to_dict()])
    samples = write_lines(tmp_path / "s.jsonl", [sample(STRLEN)])
    assert eval_cli(samples, "--problems", problems, "--tests", "plus").refused("--tests plus", "p.jsonl")


@pytest.mark.slow
def test_the_fixed_list_is_what_evalplus_fails(published):
    rows = read_lines(shared("humanevalplus/original-solutions.jsonl"))
    causes = {number_of(row["task_id"]): row["cause"] for row in rows if not row["plus"]}
    kept = {"single_line": 839, "multi_line": 4477, "random_span": 1420, "random_span_light": 142, "humaneval": 142}
    for name, count in kept.items():
        suite = Suite(find_benchmark(name))
        assert len(suite.functions) == count == sum(number_of(p.task_id) not in causes for p in load_benchmark(name))
        assert all(function.number == number_of(task_id) for task_id, function in suite.functions.items())
        reasons = {number_of(task_id): reason for reason, ids in suite.left_out.items() for task_id in ids}
        assert reasons.keys() == causes.keys()
        assert all(causes[number] in reason for number, reason in reasons.items())


@pytest.mark.slow
def test_kept_references_pass(published):
    slow = {15, 36, 59, 75, 83, 94, 96, 103, 130, 139, 147}  # each takes seconds
    numbers = {47, 99, 100, 115, *random.Random(0).sample(sorted(set(range(164)) - slow), 25)}
    problems = [problem for problem in load_benchmark("random_span_light") if number_of(problem.task_id) in numbers]
    found = words(*references(problems))
    assert set(found) == {"passed"}
    assert len(found) > 20


@pytest.mark.slow
def test_mutants_that_pass_the_original_tests_fail_where_evalplus_fails_them(published):
    rows = read_lines(shared("verdicts/mutants_single_line.jsonl"))
    samples = [row for row in rows if row["passed"] and number_of(row["task_id"]) in (0, 20, 21, 81, 134)]
    scores = evaluate(samples, tests="plus", partial=True, workers=2)
    failures = {
        result.task_id.partition("HumanEval/")[2]: result.result.partition(", on HumanEval+ ")[2].partition(":")[0]
        for result in scores.results
        if not result.passed
    }
    # As `untrusted_check` of evalplus 0.3.1 has them.
    assert failures == {
        "20/L8": "plus_input[0]",
        "81/L6": "plus_input[0]",
        "81/L16": "plus_input[0]",
        "134/L2": "plus_input[614]",
    }
    assert scores.samples > len(failures)


def test_the_data_is_found_in_a_folder_of_its_name(monkeypatch):
    from infilling_eval._benchmarks.download import _in_data_folder
    from infilling_eval._judges.plus import FILE

    folder = shared("humanevalplus")
    monkeypatch.setenv("FIM_DATA_DIR", str(folder.parent))
    assert _in_data_folder(FILE) == folder / FILE.name
