"""A run's judges, wherever they are: on this machine or on a cluster."""

import contextlib
import platform
import queue
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from fim._base.errors import FimError
from fim._base.parallel import in_threads
from infilling_eval._judges.plus import PlusJudge, Suite
from infilling_eval._judges.python import DEFAULT_TIMEOUT, Judge, Pool
from infilling_eval._judges.registry import LANGUAGES
from infilling_eval._judges.toolchain import MissingToolchain, Toolchain, ToolchainJudge
from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import Problem, calls_check
from infilling_eval._score.config import ScoringConfig
from infilling_eval._score.jobs import FAILING, Job
from infilling_eval._score.journal import Machine, this_machine

if TYPE_CHECKING:
    from infilling_eval._score.cache import Cache

# --- The judges of one run on this machine, one for each language and kind of test that its problems have.


class Judges:
    """Making it finds the toolchains, and proves that they work. `stack` ends them."""

    def __init__(
        self, problems: Collection[Problem], options: ScoringConfig, suite: Suite | None, stack: contextlib.ExitStack
    ) -> None:
        self.left_out: dict[str, list[str]] = defaultdict(list)  # task ids, by what this machine lacks
        self.details: dict[str, Any] = {}  # the confinement and the toolchains; it is stored with the results
        self.python = platform.python_version()
        self.has_other_processors = False
        self._workers = options.worker_count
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

    def _start_python(self, options: ScoringConfig, suite: Suite | None) -> None:
        pool = Pool(options.isolation, options.memory_limit, options.worker_count)
        self._stack.callback(pool.close)
        judge = Judge(pool, options.time_limit, options.rules)
        self._by_check = judge
        if suite:
            self._by_check = PlusJudge(judge, pool, suite, options.time_limit)
        self.details |= pool.details

    def _start_toolchains(self, options: ScoringConfig) -> None:
        timeout = options.time_limit or DEFAULT_TIMEOUT
        for name, toolchain in self._toolchains.items():
            other = ToolchainJudge(LANGUAGES[name], toolchain, options.isolation, options.memory_limit, timeout)
            self._stack.callback(other.close)
            self._others[name] = other
            self.details = {"memory": options.memory_limit} | other.details | self.details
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


# --- A run's judges, wherever they are: on this machine or on a cluster.


class Executor(Protocol):
    left_out: dict[str, list[str]]  # task ids, by what the judges lack
    details: dict[str, Any]  # the confinement and the toolchains
    python: str  # the version that runs the samples

    @property
    def has_other_processors(self) -> bool:
        """Whether a worker has joined with a processor that `machine` does not name."""

    def machine(self) -> Machine: ...

    def verdicts(self, jobs: Iterable[Job], count: int) -> Iterator[tuple[Job, Verdict]]:
        """As they are reached. There are `count` jobs."""


def start_executor(
    problems: Collection[Problem], options: ScoringConfig, suite: Suite | None, stack: contextlib.ExitStack
) -> Executor:
    """It has passed the self-check. `stack` ends it."""
    if not options.scheduler:
        return Judges(problems, options, suite, stack)
    from infilling_eval._score.dask import ClusterJudges

    return ClusterJudges(problems, options, suite, stack)


def open_cache(options: ScoringConfig, panel: Executor) -> "Cache | None":
    """The cache of this panel's verdicts, if one is asked for. Only then is sqlite3 needed, which some builds lack."""
    if not options.cache:
        return None
    from infilling_eval._score.cache import Cache

    return Cache(Path(options.cache), panel.machine())


def kept_tasks(task_ids: Iterable[str], left_out: dict[str, list[str]]) -> list[str]:
    """Those that are not left out. It raises FimError if there are none."""
    absent = {task_id for members in left_out.values() for task_id in members}
    kept = [task_id for task_id in task_ids if task_id not in absent]
    if not kept:
        message = f"None of the tasks can be scored here, since {'; or '.join(left_out)}."
        if any(reason.startswith(FAILING) for reason in left_out):
            message += " Correct `test` or `canonical_solution`, or remove a `canonical_solution` that is no answer."
        raise FimError(message)
    return kept


# --- Judges that stay ready between jobs, and take them from any thread.


class WarmJudges:
    """Only its own threads talk to the sandboxes. An interrupt in a caller's could leave a reply unread, which the
    next job would take for its own.
    """

    def __init__(self, problems: Collection[Problem], options: ScoringConfig, suite: Suite | None) -> None:
        with contextlib.ExitStack() as stack:
            self.judges = Judges(problems, options, suite, stack)
            self._stack = stack.pop_all()
        self._is_closed = False
        self._threads = ThreadPoolExecutor(options.worker_count, "fim-eval")
        self._free_workers: queue.SimpleQueue[int] = queue.SimpleQueue()
        for worker in range(options.worker_count):
            self._free_workers.put(worker)

    def submit(self, job: Job) -> Future[Verdict]:
        return self._threads.submit(self._verdict, job)

    def close(self) -> None:
        """Jobs that have not begun are cancelled, and those under way end in an error."""
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._stack.close()

    def _verdict(self, job: Job) -> Verdict:
        worker = self._free_workers.get()
        try:
            verdict = self.judges.verdict(job, worker)
        finally:
            self._free_workers.put(worker)
        if self._is_closed:  # the verdict may come from a toolchain whose files were being removed
            raise FimError("The sandboxes were closed while a sample ran, so it has no verdict.")
        return verdict
