"""The executor for a Dask cluster. Each worker runs a `LocalExecutor`, and is sent jobs in batches.

The samples, the journal and the results stay on this machine.
"""

import asyncio
import contextlib
import itertools
import pickle
import threading
import time
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.parallel import dask_client
from infilling_eval._judges.judge import Job, JudgeConfig, LeftOut
from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import Problem, calls_check
from infilling_eval._score.executor import LocalExecutor
from infilling_eval._score.machine import Machine, this_machine

# A worker ends a run after this long, since a scorer that is killed cannot.
# One that was only slow starts the worker again.
_IDLE_SECONDS = 600.0

_PACKAGES_SHOWN = 4

SECONDS_WITHOUT_WORKERS = 120.0

_SECONDS_BETWEEN_COUNTS = 1.0
_BATCHES_PER_THREAD = 3  # submitted at once
# Jobs in a batch. Dask spends a millisecond or two on each batch, and a lost one is run again whole.
_QUICK_BATCH = 32
_SLOW_BATCH = 2
_ATTEMPTS = 4


class WorkerInfo(NamedTuple):
    """What a worker found, once it had passed the self-check."""

    machine: Machine
    python: str
    details: dict[str, Any]
    left_out: LeftOut


class _RemoteJob(NamedTuple):
    """A job, with its problem's id alone."""

    task_id: str
    completion: str
    must_build: bool
    timeout: float | None


class _NotStarted(NamedTuple):
    """The reply of a worker that has no executor for the run: it is new, or its executor broke."""

    address: str


class _Batch(NamedTuple):
    jobs: list[Job]
    failures: int = 0


_Reply = list[Verdict] | _NotStarted


class DaskExecutor:
    """Runs jobs on a cluster's workers. `stack` ends it.

    Making it has every worker run the self-check. One that joins later does so before its first verdict counts.
    """

    def __init__(
        self, scheduler: str, problems: Collection[Problem], config: JudgeConfig, stack: contextlib.ExitStack
    ) -> None:
        self._scheduler = scheduler
        self._client = stack.enter_context(dask_client(scheduler))
        self._futures = self._client.get_executor(pure=False)
        self._run = uuid.uuid4().hex
        self._setup = pickle.dumps((list(problems), config))
        self._largest_batch = _QUICK_BATCH if not config.suite and all(map(calls_check, problems)) else _SLOW_BATCH
        self._own_scorer = this_machine().scorer
        self._ready: dict[str, WorkerInfo] = {}  # by address
        self._processors: set[str] = set()
        self._unreached: Counter[str] = Counter()
        self._threads: dict[str, int] = {}  # by address
        self._last_count = 0.0
        stack.callback(self._stop)
        with self._naming_a_lost_scheduler():
            while not self._ready:
                self._count_threads()
                self._start_workers(list(self._threads))
        first = next(iter(self._ready.values()))
        self.left_out = first.left_out.copy()
        self.details = first.details
        self.python = first.python
        self._machine = first.machine._replace(processors=tuple(sorted(self._processors)))

    @property
    def has_other_processors(self) -> bool:
        return len(self._processors) > len(self._machine.processors)

    def machine(self) -> Machine:
        return self._machine

    def verdicts(self, jobs: Iterable[Job], count: int) -> Iterator[tuple[Job, Verdict]]:
        pending = iter(jobs)
        running: dict[Future[_Reply], _Batch] = {}
        with self._naming_a_lost_scheduler():
            while count or running:
                if time.monotonic() - self._last_count > _SECONDS_BETWEEN_COUNTS:
                    self._count_threads()
                window = _BATCHES_PER_THREAD * sum(self._threads.values())
                while count and len(running) < window:
                    size = max(1, min(self._largest_batch, count // window))  # so that all end at about one time
                    self._submit(_Batch(list(itertools.islice(pending, size))), running)
                    count -= size
                finished = wait(running, _SECONDS_BETWEEN_COUNTS, FIRST_COMPLETED).done
                yield from self._collect(finished, running)

    def _submit(self, batch: _Batch, running: dict[Future[_Reply], _Batch]) -> None:
        samples = [_RemoteJob(job.problem.task_id, job.completion, job.must_build, job.timeout) for job in batch.jobs]
        running[self._futures.submit(_run_batch, self._run, samples)] = batch

    def _collect(
        self, finished: set[Future[_Reply]], running: dict[Future[_Reply], _Batch]
    ) -> Iterator[tuple[Job, Verdict]]:
        """Yields the verdicts of finished batches, and submits again those that have none.

        Dask itself does that for a lost worker's batches, a few times.
        """
        again = []
        not_started = set()
        for future in finished:
            batch = running.pop(future)
            try:
                reply = future.result()
            except Exception as error:
                if batch.failures + 1 == _ATTEMPTS:
                    raise _keeps_failing(error) from None
                again.append(batch._replace(failures=batch.failures + 1))
                continue
            if isinstance(reply, _NotStarted):
                not_started.add(reply.address)
                again.append(batch)
            else:
                yield from zip(batch.jobs, reply, strict=True)
        if not_started:
            self._start_workers(sorted(not_started))
        for batch in again:
            self._submit(batch, running)

    def _start_workers(self, addresses: list[str]) -> None:
        replies = self._client.run(_start_on_worker, self._run, self._setup, workers=addresses, on_error="return")
        for address, reply in sorted(replies.items()):
            if isinstance(reply, WorkerInfo):
                self._check_worker(address, reply)
                self._ready[address] = reply
                self._processors.update(reply.machine.processors)
                continue
            self._unreached[address] += 1
            if isinstance(reply, FimError) or self._unreached[address] == _ATTEMPTS:
                raise _cannot_score(address, reply)
            self._count_threads()
            if address in self._threads and not isinstance(reply, OSError):  # else it may just have been lost
                raise _cannot_score(address, reply)

    def _check_worker(self, address: str, info: WorkerInfo) -> None:
        if info.machine.scorer != self._own_scorer:
            raise FimError(
                f"The worker {address} has another version of fim-toolkit than this machine, so there is no score. "
                "Install the same one on both, and then start the worker and this program again."
            )
        if self._ready:
            require_alike(*next(iter(self._ready.items())), address, info)

    def _count_threads(self) -> None:
        """Updates the threads of each worker, waiting until the cluster has one."""
        started = time.monotonic()
        self._threads = self._client.nthreads()
        while not self._threads:
            if time.monotonic() - started > SECONDS_WITHOUT_WORKERS:
                raise FimError(
                    f"The scheduler at {self._scheduler} has had no worker for {SECONDS_WITHOUT_WORKERS:g} s. Start "
                    f"some with `dask worker {self._scheduler}`, and run the command again to resume."
                )
            time.sleep(_SECONDS_BETWEEN_COUNTS)
            self._threads = self._client.nthreads()
        self._last_count = time.monotonic()

    def _stop(self) -> None:
        if self._client.status == "running":
            with contextlib.suppress(Exception):  # else Dask logs each reply that it is fetching as the client closes
                self._futures.shutdown(wait=False)
            with contextlib.suppress(Exception):  # a worker that is not told closes its executor once it is idle
                self._client.run(_stop_on_worker, self._run, on_error="ignore")

    @contextlib.contextmanager
    def _naming_a_lost_scheduler(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Dask raises several kinds
            if isinstance(error, FimError) or (self._client.status == "running" and not isinstance(error, OSError)):
                raise
            raise FimError(
                f"The scheduler at {self._scheduler} was lost, so there is no score. Run the command again to resume."
            ) from None


def require_alike(first_address: str, first: WorkerInfo, address: str, other: WorkerInfo) -> None:
    """Refuses two workers on which a verdict could differ. Their processors may differ."""
    difference = next(_differences(first, other), None)
    if difference:
        raise FimError(
            f"The workers {first_address} and {address} differ, so there is no score: {difference}. Give every worker "
            "the same image or environment, or retire those that differ, and run the command again to resume."
        )


def _differences(first: WorkerInfo, second: WorkerInfo) -> Iterator[str]:
    for ours, theirs, name in (first, second, "first"), (second, first, "second"):
        for reason, task_ids in ours.left_out.items():
            if task_ids != theirs.left_out.get(reason):
                yield f"the {name} cannot run {len(task_ids):,} of the tasks, since {reason.removesuffix('.')}"
    ours_by_name, theirs_by_name = _facts(first), _facts(second)
    for name in ours_by_name | theirs_by_name:
        our_value, their_value = ours_by_name.get(name, "absent"), theirs_by_name.get(name, "absent")
        if our_value != their_value:
            yield f"{name} is {our_value} on the first and {their_value} on the second"
    unshared = sorted(set(first.machine.packages) ^ set(second.machine.packages))
    if unshared:
        yield f"only one has {', '.join(map(short_repr, unshared[:_PACKAGES_SHOWN]))} in its site-packages"


def _facts(info: WorkerInfo) -> dict[str, object]:
    facts: dict[str, object] = {"the system": info.machine.system, "Python": info.machine.python}
    facts["ulimit"] = ", ".join(info.machine.limits) or "ample"
    details = dict(info.details)
    for language, versions in details.pop("toolchains", {}).items():
        facts |= {f"{tool} for {language}": version for tool, version in versions.items()}
    return facts | {f"the confinement's {name}": value for name, value in details.items()}


def _cannot_score(address: str, error: object) -> FimError:
    if isinstance(error, FimError):
        return FimError(f"On the worker {address}: {error}")
    return FimError(
        f"The worker {address} could not start to score: {error!r}. Check that the scheduler reaches it, and that it "
        "has this machine's versions of fim-toolkit and Dask."
    )


def _keeps_failing(error: Exception) -> FimError:
    if isinstance(error, FimError):
        return FimError(f"On the cluster, {_ATTEMPTS} times for the same samples: {error}")
    return FimError(
        f"The cluster lost the same samples {_ATTEMPTS} times, so there is no score: {error!r}. Check the workers' "
        "logs and memory, and run the command again to resume."
    )


class _WorkerRun:
    """A worker's part in one run: its executor, from the self-check to the run's end."""

    def __init__(self, problems: list[Problem], config: JudgeConfig) -> None:
        self.problems = {problem.task_id: problem for problem in problems}
        self.executor = LocalExecutor(problems, config)
        self.batches_under_way = 0
        self.last_use = time.monotonic()
        self.has_ended = threading.Event()


_worker_runs: dict[str, _WorkerRun] = {}  # by the run's name
_lock = threading.Lock()


async def _start_on_worker(run: str, setup: bytes, dask_worker: Any) -> WorkerInfo:
    """Starts a worker's executor in a thread, since Dask calls this in an event loop that must stay free."""
    try:
        problems, config = pickle.loads(setup)
        return await asyncio.to_thread(_start, run, problems, config._replace(workers=dask_worker.state.nthreads))
    except OSError as error:  # the scorer takes any such error for a lost connection
        raise FimError(str(error)) from None


async def _stop_on_worker(run: str) -> None:
    await asyncio.to_thread(_end, run)


def _run_batch(run: str, samples: list[_RemoteJob]) -> list[Verdict] | _NotStarted:
    import distributed

    with _lock:
        state = _worker_runs.get(run)
        if state is None:
            return _NotStarted(distributed.get_worker().address)
        state.batches_under_way += 1
    try:
        jobs = [
            Job(state.problems[each.task_id], each.completion, must_build=each.must_build, timeout=each.timeout)
            for each in samples
        ]
        return [state.executor.verdict(job) for job in jobs]
    except Exception:
        if state.has_ended.is_set():  # another batch met the fault, and reports it
            return _NotStarted(distributed.get_worker().address)
        _end(run)
        raise
    finally:
        with _lock:
            state.batches_under_way -= 1
            state.last_use = time.monotonic()


def _start(run: str, problems: list[Problem], config: JudgeConfig) -> WorkerInfo:
    state = _worker_runs.get(run)
    if state is None:
        state = _worker_runs[run] = _WorkerRun(problems, config)
        threading.Thread(target=_end_when_idle, args=(run, state), daemon=True).start()
    executor = state.executor
    return WorkerInfo(executor.machine(), executor.python, executor.details, executor.left_out)


def _end(run: str) -> None:
    with _lock:
        state = _worker_runs.pop(run, None)
    if state:
        state.has_ended.set()
        state.executor.close()


def _end_when_idle(run: str, state: _WorkerRun) -> None:
    while not state.has_ended.wait(_IDLE_SECONDS / 10):
        if not state.batches_under_way and time.monotonic() - state.last_use > _IDLE_SECONDS:
            _end(run)
