"""Runs independent units of work: in this process, in a process pool, on a Dask cluster or in threads.

`Runner` may run a unit twice after a worker dies, so a unit must be harmless to repeat.
"""

import atexit
import contextlib
import gc
import itertools
import multiprocessing
import os
import queue
import signal
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any, Generic, TypeVar

from fim._base.errors import FimError, missing_extra
from fim._base.terminal import Step, start_stage
from fim._base.validation import check_int

T = TypeVar("T")
R = TypeVar("R")

_ATTEMPTS = 3
_CLUSTER_WINDOW = 4096  # units submitted to a cluster at once

_starting_a_worker = threading.Lock()


@dataclass(frozen=True)
class Runner:
    """Runs units in `workers` local processes, or on the Dask cluster at `scheduler`."""

    workers: int = 1
    scheduler: str | None = None

    def run(self, stage: str, function: Callable[[int, T], None], units: Mapping[int, T]) -> None:
        """Calls `function(index, unit)` for each unit, and stops at the first error. `stage` names the progress bar."""
        step = start_stage(stage, len(units))
        if not self.scheduler and min(self.workers, len(units)) <= 1:
            for index, unit in units.items():
                function(index, unit)
                step()
            return
        left = dict(units)
        deaths_in_a_row = 0
        while left:
            left_before = len(left)
            try:
                self._attempt(function, left, step)
            except BrokenProcessPool:
                if len(left) < left_before:
                    deaths_in_a_row = 0
                deaths_in_a_row += 1
                if deaths_in_a_row == _ATTEMPTS:
                    raise FimError(
                        f"Worker processes died {_ATTEMPTS} times in a row, perhaps for lack of memory. Run "
                        "again with fewer --workers; finished work is kept."
                    ) from None

    def _attempt(self, function: Callable[[int, T], None], left: dict[int, T], step: Step) -> None:
        """Runs the units in `left` on a new executor, and removes each as it finishes."""
        if self.scheduler:
            pool = _dask_executor(self.scheduler)
            window = _CLUSTER_WINDOW
        else:
            workers = min(self.workers, len(left))
            pool = _process_pool(workers)
            window = 2 * workers
        waiting = iter(list(left))
        running: dict[Future[None], int] = {}
        with pool as executor:
            while left:
                for index in itertools.islice(waiting, window - len(running)):
                    running[executor.submit(function, index, left[index])] = index
                finished = wait(running, return_when=FIRST_COMPLETED).done
                for future in sorted(finished, key=lambda future: running[future]):
                    future.result()
                    index = running.pop(future)
                    del left[index]
                    step()


def worker_count(workers: object) -> int:
    """Returns the number that the user asked for, or else one per core."""
    if workers is not None:
        return check_int("--workers", workers, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def tune_process() -> None:
    """Tunes garbage collection and BLAS threads in a process that is ours alone. Call it before NumPy loads."""
    gc.set_threshold(200_000)  # a vocabulary is many objects and no garbage, and rows make no cycles
    atexit.register(gc.freeze)  # nor is a last search for garbage of any use
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextlib.contextmanager
def _process_pool(workers: int) -> Iterator[Executor]:
    context = _WorkerContext()
    pool = ProcessPoolExecutor(workers, context, _init_worker)
    try:
        yield pool
    finally:
        # Whatever a worker still does is of no use, and leaves only a temporary file.
        for worker in context.workers:
            if worker.is_alive():
                worker.kill()
        pool.shutdown(cancel_futures=True)


class _WorkerProcess(SpawnProcess):
    """A spawned process that does not run its parent's main script again.

    Our workers need nothing from that script, and hiding it lets a user's script call us without an `if __name__ ==
    "__main__"` guard.
    """

    def start(self) -> None:
        with _starting_a_worker:
            script = sys.modules["__main__"]
            sys.modules["__main__"] = types.ModuleType("__main__")
            try:
                super().start()
            finally:
                sys.modules["__main__"] = script


class _WorkerContext(SpawnContext):
    """Remembers its own workers, since the caller may have other child processes."""

    def __init__(self) -> None:
        self.workers: list[_WorkerProcess] = []

    def Process(self, **options: Any) -> _WorkerProcess:  # type: ignore[override]
        worker = _WorkerProcess(**options)
        self.workers.append(worker)
        return worker


def _init_worker() -> None:
    """Leaves Ctrl-C to the parent, and makes sure that the worker does not outlive it."""
    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)


def dask_client(address: str) -> Any:
    """Returns a connected `distributed.Client`, which is a context manager."""
    try:
        import distributed
    except ImportError:
        raise missing_extra("--scheduler", "cluster") from None
    scheme, _, _ = address.rpartition("://")
    if scheme not in ("", "tcp", "tls", "ws", "wss", "ucx"):
        raise FimError(f"--scheduler is {address}; give an address such as tcp://host:8786.")
    try:
        return distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FimError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None


@contextlib.contextmanager
def _dask_executor(address: str) -> Iterator[Executor]:
    with dask_client(address) as client:
        from distributed import KilledWorker

        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise FimError(f"Workers keep dying ({error}). Check their memory, then run again.") from None


@dataclass(slots=True)
class _Finished(Generic[R]):
    result: R


@dataclass(slots=True)
class _ThreadEnded:
    error: BaseException | None = None


def in_threads(function: Callable[[T, int], R], jobs: Iterable[T], count: int) -> Iterator[R]:
    """Yields `function(job, thread_number)` for each job, in the order in which they finish.

    This is for work that mostly waits. Jobs are drawn only as threads come free. The threads are daemons, unlike a
    ThreadPoolExecutor's, so they never hold up Ctrl-C.
    """
    pending = iter(jobs)
    pending_lock = threading.Lock()
    abandoned = threading.Event()
    events: queue.SimpleQueue[_Finished[R] | _ThreadEnded] = queue.SimpleQueue()

    def work(number: int) -> None:
        try:
            while not abandoned.is_set():
                with pending_lock:
                    job = next(pending, None)
                if job is None:
                    break
                events.put(_Finished(function(job, number)))
            events.put(_ThreadEnded())
        except BaseException as error:
            events.put(_ThreadEnded(error))

    try:
        for number in range(count):
            threading.Thread(target=work, args=(number,), daemon=True).start()
        running = count
        while running:
            event = events.get()
            if isinstance(event, _Finished):
                yield event.result
            elif event.error is not None:
                raise event.error
            else:
                running -= 1
    finally:
        abandoned.set()
