"""The executor, which owns the sandboxes and turns jobs into verdicts. This one is local; dask.py has the other."""

import contextlib
import platform
import queue
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Protocol

from fim._base.errors import FimError
from fim._base.parallel import in_threads
from infilling_eval._judges.judge import Job, Judge, JudgeConfig, JudgeKind, LeftOut
from infilling_eval._judges.registry import JUDGES, judge_kind
from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import Problem
from infilling_eval._score.machine import Machine, this_machine


class Executor(Protocol):
    left_out: LeftOut  # the tasks that its judges cannot run
    details: dict[str, Any]  # the confinement and the toolchains; they are stored with the results
    python: str  # the version that runs the samples

    @property
    def has_other_processors(self) -> bool:
        """Whether a worker has joined with a processor that `machine` does not name."""

    def machine(self) -> Machine: ...

    def verdicts(self, jobs: Iterable[Job], count: int) -> Iterator[tuple[Job, Verdict]]:
        """Runs `count` jobs, and yields each with its verdict as it ends. Jobs are drawn only as workers come free."""


class LocalExecutor:
    """Runs jobs on this machine, with a judge for each language and kind of tests. Threads may share it.

    Making it starts the judges and runs their self-checks. They stay warm until it is closed.
    """

    has_other_processors = False

    def __init__(self, problems: Collection[Problem], config: JudgeConfig) -> None:
        self.left_out: LeftOut = {}
        self.details: dict[str, Any] = {}
        self.python = platform.python_version()
        self._judges: dict[tuple[JudgeKind, str], Judge] = {}  # by kind and language
        self._is_closed = False
        self._workers = config.workers
        self._threads = ThreadPoolExecutor(config.workers, "fim-eval")
        self._free_workers: queue.SimpleQueue[int] = queue.SimpleQueue()
        for worker in range(config.workers):
            self._free_workers.put(worker)
        with contextlib.ExitStack() as stack:
            self._start_judges(problems, config, stack)
            self._stack = stack.pop_all()

    def machine(self) -> Machine:
        return this_machine()

    def verdict(self, job: Job) -> Verdict:
        """Runs one job in the calling thread, once a worker is free.

        Close the executor if this is interrupted: the next job would take the unread reply for its own.
        """
        judge = self._judges[judge_kind(job.problem), job.problem.language]
        worker = self._free_workers.get()
        try:
            verdict = judge.verdict(job, worker)
        finally:
            self._free_workers.put(worker)
        if self._is_closed:  # the verdict may come from a toolchain whose files were being removed
            raise FimError("The sandboxes were closed while a sample ran, so it has no verdict.")
        return verdict

    def verdicts(self, jobs: Iterable[Job], count: int) -> Iterator[tuple[Job, Verdict]]:
        return in_threads(lambda job, _thread: (job, self.verdict(job)), jobs, min(self._workers, count))

    def submit(self, job: Job) -> Future[Verdict]:
        """Queues a job for the executor's own threads, which an interrupt of the caller does not reach."""
        return self._threads.submit(self.verdict, job)

    def close(self) -> None:
        """Ends the sandboxes. Queued jobs are cancelled, and those under way end in an error."""
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._stack.close()

    def _start_judges(self, problems: Collection[Problem], config: JudgeConfig, stack: contextlib.ExitStack) -> None:
        groups: dict[JudgeKind, dict[str, list[Problem]]] = {kind: defaultdict(list) for kind in JUDGES.values()}
        for problem in problems:
            groups[judge_kind(problem)][problem.language].append(problem)
        for kind, by_language in groups.items():
            for language, members in by_language.items():
                judge, left_out = kind.start(members, config, stack)
                for reason, task_ids in left_out.items():
                    self.left_out.setdefault(reason, []).extend(task_ids)
                if judge:
                    self._judges[kind, language] = judge
                    self.details = judge.details | self.details
        toolchains = {language: judge.versions for (_kind, language), judge in self._judges.items() if judge.versions}
        if toolchains:
            self.details["toolchains"] = toolchains
