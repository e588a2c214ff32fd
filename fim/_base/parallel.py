"""Running independent units. A unit may run twice, so it must be harmless to repeat."""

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

# --- Where units of work can run, behind `concurrent.futures.Executor`.

_starting_a_worker = threading.Lock()


def worker_count(workers: object) -> int:
    """What the user asked for, or one a core."""
    if workers is not None:
        return check_int("--workers", workers, 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def tune_process() -> None:
    """For a process that is ours alone. Call it before NumPy loads."""
    gc.set_threshold(200_000)  # a vocabulary is many objects and no garbage, and rows make no cycles
    atexit.register(gc.freeze)  # nor is a last search for garbage of any use
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


class _Worker(SpawnProcess):
    """A spawned process runs its parent's main script again, unless it sees none. Ours need nothing from that
    script, and hiding it lets a user's script call us without an `if __name__ == "__main__"` guard.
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
        self.workers: list[_Worker] = []

    def Process(self, **options: Any) -> _Worker:  # type: ignore[override]
        worker = _Worker(**options)
        self.workers.append(worker)
        return worker


@contextlib.contextmanager
def process_pool(workers: int) -> Iterator[Executor]:
    context = _WorkerContext()
    pool = ProcessPoolExecutor(workers, context, _follow_parent)
    try:
        yield pool
    finally:
        # Whatever a worker still does is of no use, and leaves only a temporary file.
        for worker in context.workers:
            if worker.is_alive():
                worker.kill()
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    with dask_client(address) as client:
        from distributed import KilledWorker

        try:
            yield client.get_executor(pure=False)
        except KilledWorker as error:
            raise FimError(f"Workers keep dying ({error}). Check their memory, then run again.") from None


def dask_client(address: str) -> Any:
    """A connected `distributed.Client`, which is a context manager."""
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


def _follow_parent() -> None:
    """The parent handles Ctrl-C, and a worker does not outlive it."""
    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    if parent:
        parent.join()
        os._exit(1)


# --- Running independent units. A unit may run twice, so it must be harmless to repeat.

T = TypeVar("T")

_ATTEMPTS = 3
_CLUSTER_WINDOW = 4096  # units handed to a cluster at once


@dataclass(frozen=True)
class Runner:
    workers: int = 1
    scheduler: str | None = None

    def run(self, stage: str, function: Callable[[int, T], None], units: Mapping[int, T]) -> None:
        """Call `function(index, unit)` for each unit. The first error ends it. `stage` names the progress bar."""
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
        """Removes each unit from `left` as it finishes."""
        if self.scheduler:
            place = dask_cluster(self.scheduler)
            window = _CLUSTER_WINDOW
        else:
            workers = min(self.workers, len(left))
            place = process_pool(workers)
            window = 2 * workers
        waiting = iter(list(left))
        running: dict[Future[None], int] = {}
        with place as executor:
            while left:
                for index in itertools.islice(waiting, window - len(running)):
                    running[executor.submit(function, index, left[index])] = index
                finished = wait(running, return_when=FIRST_COMPLETED).done
                for future in sorted(finished, key=lambda future: running[future]):
                    future.result()
                    index = running.pop(future)
                    del left[index]
                    step()


# --- Work that mostly waits, spread over threads that never hold up Ctrl-C.

R = TypeVar("R")


@dataclass(slots=True)
class _Finished(Generic[R]):
    result: R


@dataclass(slots=True)
class _ThreadEnded:
    error: BaseException | None = None


def in_threads(function: Callable[[T, int], R], jobs: Iterable[T], count: int) -> Iterator[R]:
    """`function(job, thread's number)` for each job, as they finish. Jobs are drawn only as threads come free."""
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
