"""The step of `build` that keeps the tasks which a repository's own tests check."""

import contextlib
import dataclasses
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import fim
from fim import Task, TaskSet, cut_tasks
from fim._base.errors import FimError
from fim._base.parallel import in_threads
from fim._base.terminal import start_stage
from infilling_eval._judges.judge import Job, JudgeConfig
from infilling_eval._judges.own_tests import (
    SuiteJudge,
    collected_hash,
    fingerprint,
    function_around,
    functions_in,
    source_of,
)
from infilling_eval._judges.pytest_runner import SANDBOX_NOTE, SHARED, PytestRunner, PytestReport
from infilling_eval._judges.repository import pytest_command, tree_hash
from infilling_eval._records import PYTEST, OwnTests, Problem, PytestSuite, as_ranges, own_tests_of
from infilling_eval._score.journal import Conditions, Journal

_KEPT = "kept"
_CANDIDATES_PER_TASK = 2  # at first; more are cut if too few of them are kept
_TEST_FOLDERS = ("test", "tests")
_MOST_NAMED = 3  # of the tests that are left out, in a warning

# Small faults, as mutation testing makes them. The first that leaves valid code is used.
_MUTATIONS = [
    (r" is not ", " is "),
    (r" is ", " is not "),
    (r" == ", " != "),
    (r" != ", " == "),
    (r"\bnot ", ""),
    (r" and ", " or "),
    (r" or ", " and "),
    (r"\bTrue\b", "False"),
    (r"\bFalse\b", "True"),
    (r" \+(=?) ", r" -\1 "),
    (r" -(=?) ", r" +\1 "),
    (r"\b(if|elif|while) (.+):", r"\1 not (\2):"),
    (r"(\breturn| =) .+", r"\1 None"),
    (r"(?s)\A(\s*)\S.*?(\s*)\Z", r"\1pass\2"),
    (r"(?s)\A(\s*)\S.*?(\s*)\Z", r"\1None\2"),
    (r"\b[A-Za-z_]\w*", "None"),
]


class TestedTasks(NamedTuple):
    cutting: TaskSet  # with only the tasks that are kept
    tests: list[str]  # the `test` field of each
    funnel: dict[str, Any]  # for the summary


def cut_tested_tasks(
    folder: Path, output: Path | None, command: str, options: Mapping[str, Any], config: JudgeConfig
) -> TestedTasks:
    """Cuts tasks where the tests run, and keeps those that they check. `options` are for `fim.cut_tasks`."""
    root = os.path.realpath(folder)
    with contextlib.ExitStack() as stack:
        runner = stack.enter_context(contextlib.closing(PytestRunner(root, pytest_command(command, root), config)))
        conditions = Conditions(
            time_limit="build",
            isolation=config.isolation,
            confinement=runner.details(),
            python=runner.environment.packages_hash(),
            fim_version=fim.__version__,
            reject_always_equal=False,
            tests="base",
            added_settings={},
        )
        checker = _Checker(runner, stack.enter_context(Journal(output, conditions)), config)
        wanted = options.get("count", fim.TaskOptions.count)
        outcomes: dict[str, str] = {}  # by the task's name
        count = wanted * _CANDIDATES_PER_TASK
        advance = start_stage("tasks that the tests check", wanted)
        while True:
            cutting = cut_tasks(folder, **{**options, "count": count, "lines": checker.covered_lines})
            untried = [task for task in cutting.tasks if task.name not in outcomes]
            # No more are tried at a time than are missing, so the result does not depend on the workers.
            while untried and (missing := wanted - Counter(outcomes.values())[_KEPT]):
                batch, untried = untried[:missing], untried[missing:]
                for name, outcome in in_threads(checker.outcome, batch, config.workers):
                    outcomes[name] = outcome
                    if outcome == _KEPT:
                        advance()
            kept = [task for task in cutting.tasks if outcomes.get(task.name) == _KEPT]
            if len(kept) == wanted or len(cutting.tasks) < count:
                break
            count *= 2

    dropped = dict(Counter(outcome for outcome in outcomes.values() if outcome != _KEPT).most_common())
    if outcomes and not kept:
        reasons = ", ".join(f"{number:,} {reason}" for reason, number in dropped.items())
        raise FimError(f"The tests check none of the middles in {folder}: {reasons}. Give a command that runs more tests.")
    funnel = checker.funnel() | {"tried": len(outcomes), "dropped": dropped}
    cutting = cutting._replace(tasks=kept, warnings=[*cutting.warnings, *checker.warnings()])
    return TestedTasks(cutting, [checker.problem(task).test for task in kept], funnel)


class _Checker:
    """Finds the tests that can be relied on and the lines that they run, and then tries tasks against them."""

    def __init__(self, runner: PytestRunner, journal: Journal, config: JudgeConfig) -> None:
        self._runner = runner
        self._journal = journal
        self._rules = config.rules
        first = runner.run_suite()
        self._traced = runner.run_suite(traces=True)
        if collected_hash(first) != collected_hash(self._traced):
            raise FimError("The tests have other ids in each run. Give their parameters fixed ids, or deselect them.")
        self._first = first
        self._numbers = {test: number for number, test in enumerate(sorted(first.collected))}
        self._reliable = self._passing_by_themselves(first.passed.keys() & self._traced.passed.keys())
        self._judge = SuiteJudge(runner, first)
        self._suite = PytestSuite(
            folder=runner.folder,
            command=tuple(runner.command),
            tree=tree_hash(runner.files),
            collected=collected_hash(first),
            tests=as_ranges(self._numbers[test] for test in self._reliable),
        )
        self.covered_lines = dict(self._lines_in_functions(self._traced))
        if not self.covered_lines:
            raise FimError(
                f"The tests that pass run no function of {runner.folder} outside the tests themselves. They may import "
                "an installed copy, or run the code only in other processes. Install the package with `pip install -e`."
            )

    def funnel(self) -> dict[str, Any]:
        failures = self._traced.failures | self._first.failures
        flaky = (self._first.passed.keys() | self._traced.passed.keys()) - self._reliable
        return {
            "command": list(self._runner.command),
            "collected": len(self._numbers),
            "passing": len(self._reliable),
            "failing": {test: message for test, message in sorted(failures.items()) if test not in flaky},
            "flaky": sorted(flaky),
            "covered_lines": sum(map(len, self.covered_lines.values())),
        }

    def warnings(self) -> Iterator[str]:
        funnel = self.funnel()
        failing = [f"{test} ({message})" for test, message in funnel["failing"].items()]
        if failing:
            yield (
                f"{len(failing):,} test(s) fail on the unchanged files, and are left out: "
                f"{'; '.join(failing[:_MOST_NAMED])}. --json lists them all. {SANDBOX_NOTE}"
            )
        if funnel["flaky"]:
            yield (
                f"{len(funnel['flaky']):,} test(s) passed in only some runs, and are left out: "
                f"{', '.join(funnel['flaky'][:_MOST_NAMED])}. --json lists them all."
            )

    def problem(self, task: Task) -> Problem:
        """Returns what the judge reads of a task. It has no test if its middle is not within one function."""
        problem = Problem(task_id=task.name, prompt="", canonical_solution=task.middle, path=task.path)
        source = source_of(self._runner.files[task.path])
        function = function_around(source, task.start, task.start + len(task.middle))
        if function is None or not task.middle or not source.startswith(task.middle, task.start):
            return problem
        lines = self._traced.lines[task.path]
        numbers = {number for line in range(function.first, function.last + 1) for number in lines.get(line, ())}
        tests = self._reliable if SHARED in numbers else {self._traced.collected[each] for each in numbers}
        tests = self._with_their_classes(tests & self._reliable)
        own = OwnTests(self._suite, task.start, as_ranges(self._numbers[test] for test in tests))
        return dataclasses.replace(problem, test=own.to_text(), test_kind=PYTEST)

    def outcome(self, task: Task, worker: int) -> tuple[str, str]:
        """Returns the task's name, and whether it is kept or why not. The checks that drop the most come first."""
        problem = self.problem(task)
        if not problem.test:
            return task.name, "not within one function"
        wrong = _wrong_middle(source_of(self._runner.files[task.path]), task)
        if wrong is None:
            return task.name, "with no wrong middle that compiles"
        if self._passes(problem, wrong, worker):
            return task.name, "where a wrong middle passes"
        if self._passes(problem, "", worker):
            return task.name, "where an empty middle passes"
        if not self._passes(problem, task.middle, worker):
            return task.name, "where the reference fails"
        return task.name, _KEPT

    def _passing_by_themselves(self, tests: set[str]) -> set[str]:
        """Returns those of the tests that need none of the others, which will not run for a sample."""
        while (passed := self._runner.run_suite(sorted(tests)).passed.keys() & tests) != tests:
            tests = passed
        return tests

    def _with_their_classes(self, tests: set[str]) -> set[str]:
        """Returns the tests and the others of their classes, which may check what these have stored."""
        classes = {_class_of(test) for test in tests} - {None}
        return tests | {test for test in self._reliable if _class_of(test) in classes}

    def _passes(self, problem: Problem, completion: str, worker: int) -> bool:
        program = fingerprint(Job(problem, completion), self._rules)
        if completion == problem.canonical_solution:  # the files are unchanged, so only the tests tell runs apart
            program = repr((self._suite, own_tests_of(problem).tests))
        key = self._journal.key(program)
        if key not in self._journal.verdicts:
            self._journal.add(key, self._judge.run(problem, completion, worker))
        return self._journal.verdicts[key].passed

    def _lines_in_functions(self, report: PytestReport) -> Iterator[tuple[str, set[int]]]:
        """Yields each file other than the tests' own, with the lines of its functions that a reliable test ran."""
        reliable = {number for number, test in enumerate(report.collected) if test in self._reliable}
        for path, lines in report.lines.items():
            parts = PurePosixPath(path).parts
            is_of_the_tests = path in report.test_modules or parts[-1] == "conftest.py" or set(parts) & set(_TEST_FOLDERS)
            if is_of_the_tests or path not in self._runner.files:
                continue
            try:
                functions = functions_in(self._runner.files[path].decode("utf-8-sig"))
            except (SyntaxError, UnicodeDecodeError):
                continue
            bodies = {line for function in functions for line in range(function.first, function.last + 1)}
            covered = {line for line in bodies if not reliable.isdisjoint(lines.get(line, ()))}
            if covered:
                yield path, covered


def _class_of(test: str) -> str | None:
    match = re.match(r".*?::\w+(?=::)", test.partition("[")[0])
    return match[0] if match else None


def _wrong_middle(source: str, task: Task) -> str | None:
    for pattern, replacement in _MUTATIONS:
        wrong = re.sub(pattern, replacement, task.middle, count=1)
        if wrong != task.middle:
            with contextlib.suppress(SyntaxError):
                functions_in(source[: task.start] + wrong + source[task.start + len(task.middle) :])
                return wrong
    return None
