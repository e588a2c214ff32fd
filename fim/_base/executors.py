"""Where units of work can run, behind `concurrent.futures.Executor`."""

import atexit
import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
import types
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from multiprocessing.context import SpawnContext, SpawnProcess
from typing import Any

from fim._base.errors import FimError, missing_extra
from fim._base.values import whole

_starting_a_worker = threading.Lock()


def worker_count(workers: object) -> int:
    """What the user asked for, or one a core."""
    if workers is not None:
        return whole("--workers", workers, 1)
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
