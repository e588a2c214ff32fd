"""Judging on a Dask cluster. The samples, the journal and the results stay on this machine."""

import contextlib
import itertools
import pickle
import time
import uuid
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import NamedTuple

from fim._base.errors import FimError
from fim._base.executors import dask_client
from infilling_eval._judges.verdict import Verdict
from infilling_eval._plus.suite import Suite
from infilling_eval._records import Problem, calls_check
from infilling_eval._score import cluster_worker
from infilling_eval._score.cluster_agreement import require_alike
from infilling_eval._score.cluster_worker import NotStarted, Order, Readiness, Sample
from infilling_eval._score.jobs import Job
from infilling_eval._score.machine import Machine, this_machine
from infilling_eval._score.options import Options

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
        self, problems: Collection[Problem], options: Options, suite: Suite | None, stack: contextlib.ExitStack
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
        running[self._executor.submit(cluster_worker.judge, self._run, samples)] = batch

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
        replies = self._client.run(cluster_worker.start, self._run, self._order, workers=addresses, on_error="return")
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
                self._client.run(cluster_worker.stop, self._run, on_error="ignore")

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
