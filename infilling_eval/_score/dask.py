"""Judging on a Dask cluster. The samples, the journal and the results stay on this machine."""

import asyncio
import contextlib
import dataclasses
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
from infilling_eval._judges.plus import Suite
from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import Problem, calls_check
from infilling_eval._score.config import ScoringConfig
from infilling_eval._score.executor import WarmJudges
from infilling_eval._score.jobs import Job
from infilling_eval._score.journal import Machine, this_machine

# --- A Dask worker's part in a run: its judges, from their self-check to the run's end.

# A scorer that is killed cannot end its run. One that was only slow starts the worker again.
IDLE_SECONDS = 600.0


class Order(NamedTuple):
    problems: list[Problem]
    options: ScoringConfig
    suite: Suite | None


class Readiness(NamedTuple):
    """What a worker found, once it had passed the self-check."""

    machine: Machine
    python: str
    details: dict[str, Any]
    left_out: dict[str, list[str]]


class Sample(NamedTuple):
    """A job, with its problem's id alone."""

    task_id: str
    completion: str
    must_build: bool


class NotStarted(NamedTuple):
    """In place of verdicts, from a worker that has no judges for the run: it is new, or they broke."""

    address: str


class _Post:
    def __init__(self, order: Order, threads: int) -> None:
        self.problems = {problem.task_id: problem for problem in order.problems}
        self.warm = WarmJudges(order.problems, dataclasses.replace(order.options, workers=threads), order.suite)
        self.batches_under_way = 0
        self.last_use = time.monotonic()
        self.has_ended = threading.Event()


_posts: dict[str, _Post] = {}  # by the run's name
_lock = threading.Lock()


async def start(run: str, order: bytes, dask_worker: Any) -> Readiness:
    """Dask calls it in the worker's event loop, which must stay free to answer the scheduler."""
    try:
        return await asyncio.to_thread(_start, run, pickle.loads(order), dask_worker.state.nthreads)
    except OSError as error:  # the scorer takes any such error for a lost connection
        raise FimError(str(error)) from None


async def stop(run: str) -> None:
    await asyncio.to_thread(_end, run)


def judge(run: str, samples: list[Sample]) -> list[Verdict] | NotStarted:
    import distributed

    with _lock:
        post = _posts.get(run)
        if post is None:
            return NotStarted(distributed.get_worker().address)
        post.batches_under_way += 1
    try:
        jobs = [Job(post.problems[each.task_id], each.completion, must_build=each.must_build) for each in samples]
        return [post.warm.submit(job).result() for job in jobs]
    except Exception:
        if post.has_ended.is_set():  # another batch met the fault, and reports it
            return NotStarted(distributed.get_worker().address)
        _end(run)
        raise
    finally:
        with _lock:
            post.batches_under_way -= 1
            post.last_use = time.monotonic()


def _start(run: str, order: Order, threads: int) -> Readiness:
    post = _posts.get(run)
    if post is None:
        post = _posts[run] = _Post(order, threads)
        threading.Thread(target=_end_when_idle, args=(run, post), daemon=True).start()
    judges = post.warm.judges
    return Readiness(judges.machine(), judges.python, judges.details, dict(judges.left_out))


def _end(run: str) -> None:
    with _lock:
        post = _posts.pop(run, None)
    if post:
        post.has_ended.set()
        post.warm.close()


def _end_when_idle(run: str, post: _Post) -> None:
    while not post.has_ended.wait(IDLE_SECONDS / 10):
        if not post.batches_under_way and time.monotonic() - post.last_use > IDLE_SECONDS:
            _end(run)


# --- Refusing a cluster on which a verdict could depend on the worker that reached it.

_PACKAGES_SHOWN = 4


def require_alike(first_address: str, first: Readiness, address: str, other: Readiness) -> None:
    """Their processors may differ."""
    difference = next(_differences(first, other), None)
    if difference:
        raise FimError(
            f"The workers {first_address} and {address} differ, so there is no score: {difference}. Give every worker "
            "the same image or environment, or retire those that differ, and run the command again to resume."
        )


def _differences(first: Readiness, second: Readiness) -> Iterator[str]:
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


def _facts(readiness: Readiness) -> dict[str, object]:
    facts: dict[str, object] = {"the system": readiness.machine.system, "Python": readiness.machine.python}
    facts["ulimit"] = ", ".join(readiness.machine.limits) or "ample"
    details = dict(readiness.details)
    for language, versions in details.pop("toolchains", {}).items():
        facts |= {f"{tool} for {language}": version for tool, version in versions.items()}
    return facts | {f"the confinement's {name}": value for name, value in details.items()}


# --- Judging on a Dask cluster. The samples, the journal and the results stay on this machine.

SECONDS_WITHOUT_WORKERS = 120.0

_SECONDS_BETWEEN_COUNTS = 1.0
_BATCHES_A_THREAD = 3  # handed out at once
# Jobs in a batch. Dask spends a millisecond or two on each batch, and a lost one is run again whole.
_QUICK_BATCH = 32
_SLOW_BATCH = 2
_ATTEMPTS = 4

_Reply = list[Verdict] | NotStarted


class _Batch(NamedTuple):
    jobs: list[Job]
    failures: int = 0


class ClusterJudges:
    """Making it has every worker run the self-check. One that joins later does so before its first verdict counts."""

    def __init__(
        self, problems: Collection[Problem], options: ScoringConfig, suite: Suite | None, stack: contextlib.ExitStack
    ) -> None:
        assert options.scheduler
        self._scheduler = options.scheduler
        self._client = stack.enter_context(dask_client(options.scheduler))
        self._executor = self._client.get_executor(pure=False)
        self._run = uuid.uuid4().hex
        self._order = pickle.dumps(Order(list(problems), options, suite))
        self._largest_batch = _QUICK_BATCH if not suite and all(map(calls_check, problems)) else _SLOW_BATCH
        self._own_scorer = this_machine().scorer
        self._ready: dict[str, Readiness] = {}  # by address
        self._processors: set[str] = set()
        self._unreached: Counter[str] = Counter()
        self._threads: dict[str, int] = {}  # by address
        self._last_count = 0.0
        stack.callback(self._stop)
        with self._naming_a_lost_scheduler():
            while not self._ready:
                self._count_threads()
                self._admit(list(self._threads))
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
                window = _BATCHES_A_THREAD * sum(self._threads.values())
                while count and len(running) < window:
                    size = max(1, min(self._largest_batch, count // window))  # so that all end at about one time
                    self._submit(_Batch(list(itertools.islice(pending, size))), running)
                    count -= size
                finished = wait(running, _SECONDS_BETWEEN_COUNTS, FIRST_COMPLETED).done
                yield from self._collect(finished, running)

    def _submit(self, batch: _Batch, running: dict[Future[_Reply], _Batch]) -> None:
        samples = [Sample(job.problem.task_id, job.completion, job.must_build) for job in batch.jobs]
        running[self._executor.submit(judge, self._run, samples)] = batch

    def _collect(
        self, finished: set[Future[_Reply]], running: dict[Future[_Reply], _Batch]
    ) -> Iterator[tuple[Job, Verdict]]:
        """A batch that has no verdicts is handed out again. Dask itself does that for a lost worker's, a few times."""
        again = []
        newcomers = set()
        for future in finished:
            batch = running.pop(future)
            try:
                reply = future.result()
            except Exception as error:
                if batch.failures + 1 == _ATTEMPTS:
                    raise _keeps_failing(error) from None
                again.append(batch._replace(failures=batch.failures + 1))
                continue
            if isinstance(reply, NotStarted):
                newcomers.add(reply.address)
                again.append(batch)
            else:
                yield from zip(batch.jobs, reply, strict=True)
        if newcomers:
            self._admit(sorted(newcomers))
        for batch in again:
            self._submit(batch, running)

    def _admit(self, addresses: list[str]) -> None:
        replies = self._client.run(start, self._run, self._order, workers=addresses, on_error="return")
        for address, reply in sorted(replies.items()):
            if isinstance(reply, Readiness):
                self._require_as_the_others(address, reply)
                self._ready[address] = reply
                self._processors.update(reply.machine.processors)
                continue
            self._unreached[address] += 1
            if isinstance(reply, FimError) or self._unreached[address] == _ATTEMPTS:
                raise _cannot_score(address, reply)
            self._count_threads()
            if address in self._threads and not isinstance(reply, OSError):  # else it may just have been lost
                raise _cannot_score(address, reply)

    def _require_as_the_others(self, address: str, readiness: Readiness) -> None:
        if readiness.machine.scorer != self._own_scorer:
            raise FimError(
                f"The worker {address} has another version of fim-toolkit than this machine, so there is no score. "
                "Install the same one on both, and then start the worker and this program again."
            )
        if self._ready:
            require_alike(*next(iter(self._ready.items())), address, readiness)

    def _count_threads(self) -> None:
        """It waits for the cluster to have a worker."""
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
                self._executor.shutdown(wait=False)
            with contextlib.suppress(Exception):  # a worker that is not told ends its judges once they lie idle
                self._client.run(stop, self._run, on_error="ignore")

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
