"""The step of `build` that keeps the tasks which a repository's own tests check."""

import contextlib
import itertools
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

import fim
from fim import Task, TaskSet, cut_tasks
from fim._base.errors import FimError
from fim._base.parallel import in_threads
from fim._base.terminal import start_stage
from infilling_eval._build.mutations import wrong_middles
from infilling_eval._judges.judge import JudgeConfig
from infilling_eval._judges.own_tests.judge import start_suite
from infilling_eval._judges.own_tests.repository import Repository, command_words
from infilling_eval._judges.own_tests.suite import SANDBOX_NOTE, Survey
from infilling_eval._judges.verdict import COMPILE_ERROR, SYNTAX_ERROR, Verdict
from infilling_eval._records import OwnTests
from infilling_eval._score.journal import Journal

_KEPT = "kept"
_CANDIDATES_PER_TASK = 2  # at first; more are cut if too few of them are kept
_MOST_WRONG_MIDDLES = 3  # that are tried for one that compiles
_MOST_NAMED = 3  # of the tests that are left out, in a warning
# Node's runner and CTest may count a whole program as one test, which passes if it ends with status 0.
_EARLY_EXITS = {
    "javascript": "process.exit(0);",
    "typescript": "(globalThis as any).process.exit(0);",
    "c": "__builtin_exit(0);",
    "cpp": "__builtin_exit(0);",
}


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
        repository = stack.enter_context(contextlib.closing(Repository(root, command_words(command, root), config)))
        conditions = (config.isolation, repository.details(), repository.environment.packages_hash(), fim.__version__)
        checker = _Checker(repository, stack.enter_context(Journal(output, conditions)))
        survey = checker.survey
        wanted = options.get("count", fim.TaskOptions.count)
        outcomes: dict[str, str] = {}  # by the task's name
        count = wanted * _CANDIDATES_PER_TASK
        advance = start_stage("tasks that the tests check", wanted)
        while True:
            cutting = cut_tasks(folder, **{**options, "count": count, "lines": survey.lines})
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
    funnel = {
        "command": list(survey.record.command),
        "found": survey.found,
        "passing": survey.passing,
        "failing": survey.failing,
        "flaky": survey.flaky,
        "lines": sum(map(len, survey.lines.values())),
        "lines_in_words": survey.lines_in_words,
        "tried": len(outcomes),
        "dropped": dropped,
    }
    cutting = cutting._replace(tasks=kept, warnings=[*cutting.warnings, *_warnings(survey)])
    return TestedTasks(cutting, [checker.tests[task.name].to_text() for task in kept], funnel)


class _Checker:
    """Tries tasks against a repository's tests. Making it finds the tests that can be relied on."""

    def __init__(self, repository: Repository, journal: Journal) -> None:
        self._repository = repository
        self._journal = journal
        self._suite = start_suite(repository)
        self.survey = self._suite.survey()
        self.tests: dict[str, OwnTests] = {}  # by the task's name

    def outcome(self, task: Task, worker: int) -> tuple[str, str]:
        """Returns the task's name, and whether it is kept or why not. The checks that drop the most come first."""
        source = self._repository.source(task.path)
        stop = task.start + len(task.middle)
        is_there = task.middle and source.startswith(task.middle, task.start)
        tests = self._suite.tests_for(task.path, task.start, stop) if is_there else None
        if not tests:
            return task.name, "that reach beyond the code under test"
        line = source.count("\n", 0, task.start) + 1
        self.tests[task.name] = OwnTests(self.survey.record, task.start, line, tests)

        middles = itertools.islice(wrong_middles(source, task.start, stop, task.language), _MOST_WRONG_MIDDLES)
        verdicts = (self._verdict(task, middle, worker) for middle in middles)
        wrong = next((each for each in verdicts if each.cause not in (COMPILE_ERROR, SYNTAX_ERROR)), None)
        if wrong is None:
            return task.name, "with no wrong middle that compiles"
        if wrong.passed:
            return task.name, "where a wrong middle passes"
        if self._verdict(task, "", worker).passed:
            return task.name, "where an empty middle passes"
        if task.language in _EARLY_EXITS and self._verdict_of_an_early_exit(task, source, worker).passed:
            return task.name, "where an early exit passes"
        if not self._verdict(task, task.middle, worker).passed:
            return task.name, "where the reference fails"
        return task.name, _KEPT

    def _verdict(self, task: Task, completion: str, worker: int) -> Verdict:
        return self._run(self.tests[task.name], task.path, task.middle, completion, worker)

    def _verdict_of_an_early_exit(self, task: Task, source: str, worker: int) -> Verdict:
        opening_newlines = len(task.middle) - len(task.middle.lstrip("\n"))
        line_start = source.rfind("\n", 0, task.start + opening_newlines) + 1
        own = msgspec.structs.replace(self.tests[task.name], start=line_start)
        return self._run(own, task.path, "", _EARLY_EXITS[task.language], worker)

    def _run(self, own: OwnTests, path: str, middle: str, completion: str, worker: int) -> Verdict:
        # With the reference the files are unchanged, so only the tests tell runs apart.
        change = None if completion == middle else (path, own.start, middle, completion)
        key = self._journal.key(repr((own.suite, own.tests, change)))
        if key not in self._journal.verdicts:
            self._journal.add(key, self._suite.verdict(own, path, middle, completion, worker))
        return self._journal.verdicts[key]


def _warnings(survey: Survey) -> Iterator[str]:
    failing = [f"{test} ({message})" if message else test for test, message in survey.failing.items()]
    if failing:
        yield (
            f"{len(failing):,} test(s) fail on the unchanged files, and are left out: "
            f"{'; '.join(failing[:_MOST_NAMED])}. --json lists them all. {SANDBOX_NOTE}"
        )
    if survey.flaky:
        yield (
            f"{len(survey.flaky):,} test(s) passed in only some runs, and are left out: "
            f"{', '.join(survey.flaky[:_MOST_NAMED])}. --json lists them all."
        )
