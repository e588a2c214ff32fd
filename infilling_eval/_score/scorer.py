"""A scorer that stays warm, for training loops."""

import os
import threading
from collections.abc import Iterable
from typing import Any, Self

from fim._base.errors import FimError, short_repr
from fim._base.options import check_options, method_takes_options
from fim._base.validation import check_string
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.catalog import chosen_protocol
from infilling_eval._benchmarks.problems import task_id_of
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._judges.judge import Job, LeftOut
from infilling_eval._judges.plus import Suite
from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import Problem, Result, calls_check
from infilling_eval._score.config import JudgeOptions, ScorerConfig, ScoringConfig
from infilling_eval._score.evaluate import refuse_steps_without_references
from infilling_eval._score.executor import LocalExecutor
from infilling_eval._score.jobs import (
    broken_tasks,
    completion_to_run,
    fingerprint,
    kept_tasks,
    must_pass,
    reference_jobs,
)
from infilling_eval._score.tasks import Tasks

_ATTEMPTS = 2


class Scorer:
    """Scores completions by their tests, in sandboxes that stay warm between calls. Any thread may call it.

    Its problems must have tests, and its verdicts are those of `evaluate`. Close it, or use it in a `with` statement.

    Raises:
        FimError: An option or a problem is wrong, every reference fails, or the sandbox does not work here.

    >>> with Scorer("test") as scorer:
    ...     [result.passed for result in scorer.score([("test/0", "    return "), ("test/0", "    ")])]
    [True, False]
    """

    @method_takes_options(ScorerConfig)
    def __init__(self, **given: Any) -> None:
        self._config = ScoringConfig(**check_options(JudgeOptions, given))
        chosen = _with_tests(chosen_benchmark(given.get("benchmark"), given.get("problems")))
        refuse_steps_without_references(chosen.problems.values(), self._config.steps)
        self._tasks = Tasks(chosen)
        self._protocol = chosen_protocol(None, chosen.problems.values())
        self._protocol.check(list(chosen.problems.values()))
        self._suite = Suite(chosen) if self._config.tests == "plus" else None
        self._problems = chosen.problems
        self._process = os.getpid()
        self._lock = threading.Lock()
        self._is_closed = False
        self._executor: LocalExecutor | None = None  # None after a fault, until the next call
        try:
            left_out = self._running_executor().left_out | (self._suite.left_out if self._suite else {})
            left_out |= self._tasks_with_broken_references(chosen, kept_tasks(chosen.problems, left_out))
            self._task_ids = tuple(kept_tasks(chosen.problems, left_out))
        except BaseException:
            self.close()
            raise
        self._reasons = {task_id: reason for reason, task_ids in left_out.items() for task_id in task_ids}

    @property
    def task_ids(self) -> tuple[str, ...]:
        """The tasks that it can score: all but those that `tests="plus"`, a missing library or a failing reference
        leaves out.
        """
        return self._task_ids

    def score(self, samples: Iterable[tuple[str, str]]) -> list[Result]:
        """Checks all the samples, and then runs each distinct program once.

        Args:
            samples: Pairs of a task's id and a completion.

        Returns:
            Each sample's `Result`, in their order.

        Raises:
            FimError: A sample is wrong, or the sandbox broke twice. A broken sandbox is never a verdict.
        """
        if os.getpid() != self._process:
            raise FimError("This Scorer was made in another process. Make one in each process that scores.")
        checked = [self._checked(sample, f"samples[{index}]") for index, sample in enumerate(samples)]
        jobs = [
            Job(problem, completion_to_run(given, problem, self._config.steps, self._protocol))
            for problem, given in checked
        ]
        return [
            Result(problem.task_id, given, verdict.passed, verdict.words())
            for (problem, given), verdict in zip(checked, self._verdicts(jobs), strict=True)
        ]

    def close(self) -> None:
        """Ends the sandboxes. A call that is under way raises `FimError`."""
        if os.getpid() != self._process:
            return
        with self._lock:
            self._is_closed = True
            executor = self._executor
        if executor:
            self._retire(executor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _tasks_with_broken_references(self, benchmark: Benchmark, task_ids: list[str]) -> LeftOut:
        """Runs references, and returns the tasks to leave out.

        SAFIM's tasks, which have a protocol, are too many to build in advance.
        """
        problems = [
            problem
            for problem in (benchmark.problems[task_id] for task_id in task_ids)
            if must_pass(problem, benchmark) or not (calls_check(problem) or problem.protocol)
        ]
        jobs = reference_jobs(problems)
        verdicts = {job.problem.task_id: verdict for job, verdict in zip(jobs, self._verdicts(jobs), strict=True)}
        return broken_tasks(verdicts, benchmark)

    def _checked(self, sample: object, place: str) -> tuple[Problem, str]:
        if not isinstance(sample, tuple | list) or len(sample) != 2:
            raise FimError(f"{place} is {short_repr(sample)}; give a list of (task_id, completion) pairs.")
        task_id, completion = sample
        problem = self._tasks.find(task_id_of({"task_id": task_id}, place), place)
        if problem.task_id in self._reasons:
            raise FimError(
                f"{place}: task {short_repr(task_id)} is among those left out, since "
                f"{self._reasons[problem.task_id].removesuffix('.')}. Give only the Scorer's `task_ids`."
            )
        return problem, check_string(f"{place}: the completion", completion)

    def _verdicts(self, jobs: list[Job]) -> list[Verdict]:
        """Returns each job's verdict, running each distinct program once.

        If a sandbox breaks, a new executor runs the jobs that have no verdict yet.
        """
        programs = [fingerprint(job, self._config.rules) for job in jobs]
        distinct = dict(zip(programs, jobs, strict=True))
        verdicts: dict[str, Verdict] = {}
        failures = 0
        while True:
            with self._lock:
                executor = self._running_executor()
                futures = {
                    program: executor.submit(job) for program, job in distinct.items() if program not in verdicts
                }
            try:
                for program, future in futures.items():
                    verdicts[program] = future.result()
                return [verdicts[program] for program in programs]
            except Exception as error:
                if self._executor is executor and not isinstance(error, FimError):
                    raise
                if self._retire(executor):  # otherwise another call has ended these sandboxes under us
                    failures += 1
                if failures == _ATTEMPTS:
                    raise
            finally:
                for future in futures.values():
                    future.cancel()

    def _running_executor(self) -> LocalExecutor:
        if self._is_closed:
            raise FimError("This Scorer is closed. Make a new one.")
        if self._executor is None:
            self._executor = LocalExecutor(self._problems.values(), self._config.judge_config(self._suite))
        return self._executor

    def _retire(self, executor: LocalExecutor) -> bool:
        """Closes an executor. Returns False if another thread has done so."""
        with self._lock:
            if self._executor is not executor:
                return False
            self._executor = None
        executor.close()
        return True


def _with_tests(benchmark: Benchmark | None) -> Benchmark:
    if benchmark is None:
        raise FimError('There are no tasks to score. Give a benchmark\'s name, such as "single_line", or problems=.')
    for problem in benchmark.problems.values():
        if not problem.test:
            raise FimError(
                f"Task {short_repr(problem.task_id)} of {benchmark.file or benchmark.name} has no tests for a Scorer "
                "to run. Use `evaluate`, which scores such tasks by their text."
            )
    return benchmark
