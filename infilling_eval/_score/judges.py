"""The judges of one run on this machine, one for each language and kind of test that its problems have."""

import contextlib
import platform
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from fim._base.errors import FimError
from fim._base.threads import in_threads
from infilling_eval._judges.judge import DEFAULT_TIMEOUT, Judge
from infilling_eval._judges.python import Pool
from infilling_eval._judges.verdict import Verdict
from infilling_eval._plus.judge import PlusJudge
from infilling_eval._plus.suite import Suite
from infilling_eval._records import Problem, calls_check
from infilling_eval._score.jobs import Job
from infilling_eval._score.machine import Machine, this_machine
from infilling_eval._score.options import Options
from infilling_eval._toolchains.judge import ToolchainJudge
from infilling_eval._toolchains.registry import LANGUAGES
from infilling_eval._toolchains.toolchain import MissingToolchain, Toolchain


class Judges:
    """Making it finds the toolchains, and proves that they work. `stack` ends them."""

    def __init__(
        self, problems: Collection[Problem], options: Options, suite: Suite | None, stack: contextlib.ExitStack
    ) -> None:
        self.left_out: dict[str, list[str]] = defaultdict(list)  # task ids, by what this machine lacks
        self.details: dict[str, Any] = {}  # the confinement and the toolchains; it is stored with the results
        self.python = platform.python_version()
        self.has_other_processors = False
        self._workers = options.workers
        self._stack = stack
        self._toolchains: dict[str, Toolchain] = {}
        self._by_check: Judge | PlusJudge | None = None
        self._others: dict[str, ToolchainJudge] = {}
        by_language = defaultdict(list)
        for problem in problems:
            if not calls_check(problem):
                by_language[problem.language].append(problem)
        for name, members in by_language.items():
            self._find(name, members)
        if any(map(calls_check, problems)):
            self._start_python(options, suite)
        if self._toolchains:
            self._start_toolchains(options)

    def machine(self) -> Machine:
        return this_machine()

    def verdicts(self, jobs: Iterable[Job], count: int) -> Iterator[tuple[Job, Verdict]]:
        def judge_one(job: Job, worker: int) -> tuple[Job, Verdict]:
            return job, self.verdict(job, worker)

        return in_threads(judge_one, jobs, min(self._workers, count))

    def verdict(self, job: Job, worker: int) -> Verdict:
        if calls_check(job.problem):
            assert self._by_check
            return self._by_check.verdict(job.problem, job.completion, worker)
        return self._others[job.problem.language].verdict(job.problem, job.completion, worker, job.must_build)

    def _start_python(self, options: Options, suite: Suite | None) -> None:
        pool = Pool(options.isolation, options.memory, options.workers)
        self._stack.callback(pool.close)
        judge = Judge(pool, options.timeout, options.rules)
        self._by_check = judge
        if suite:
            self._by_check = PlusJudge(judge, pool, suite, options.timeout)
        self.details |= pool.details

    def _start_toolchains(self, options: Options) -> None:
        timeout = options.timeout or DEFAULT_TIMEOUT
        for name, toolchain in self._toolchains.items():
            other = ToolchainJudge(LANGUAGES[name], toolchain, options.isolation, options.memory, timeout)
            self._stack.callback(other.close)
            self._others[name] = other
            self.details = {"memory": options.memory} | other.details | self.details
        self.details["toolchains"] = {name: toolchain.versions for name, toolchain in self._toolchains.items()}

    def _find(self, name: str, problems: list[Problem]) -> None:
        if name not in LANGUAGES:
            raise FimError(
                f"Task {problems[0].task_id!r} has tests in {name!r}, and only these can be run: "
                f"{', '.join(LANGUAGES)}. Remove `test` to score it by text."
            )
        language = LANGUAGES[name]
        folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="fim-eval-")))
        try:
            toolchain = language.find(problems, folder.resolve())
        except MissingToolchain as error:
            if not language.is_optional:
                raise FimError(f"{language.title} samples cannot be run here, so nothing was scored. {error}") from None
            self.left_out[str(error)] += [problem.task_id for problem in problems]
            return
        for problem in problems:
            reason = toolchain.lacks(problem)
            if reason:
                self.left_out[reason].append(problem.task_id)
            else:
                self._toolchains[name] = toolchain
