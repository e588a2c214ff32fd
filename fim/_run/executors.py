"""The three places where units can run, behind `concurrent.futures.Executor`."""

import atexit
import contextlib
import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ProcessPoolExecutor

from fim._core.errors import FimError, missing_extra


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def tune_process() -> None:
    """For a process that is ours alone. Call it before NumPy loads."""
    gc.set_threshold(200_000)  # a vocabulary is many objects and no garbage, and rows make no cycles
    atexit.register(gc.freeze)  # nor is a last search for garbage of any use
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@contextlib.contextmanager
def process_pool(workers: int) -> Iterator[Executor]:
    before = set(multiprocessing.active_children())
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _follow_parent)
    try:
        yield pool
    finally:
        # Whatever a worker still does is of no use, and leaves only a temporary file.
        for worker in set(multiprocessing.active_children()) - before:
            worker.kill()
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    try:
        import distributed
    except ImportError:
        raise missing_extra("--scheduler", "cluster") from None
    if address.rpartition("://")[0] not in ("", "tcp", "tls", "ws", "wss", "ucx"):
        raise FimError(f"--scheduler is {address}; give an address such as tcp://host:8786.")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FimError(f"No Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        try:
            yield client.get_executor(pure=False)
        except distributed.KilledWorker as error:
            raise FimError(f"Workers keep dying ({error}). Check their memory, then run again.") from None


def _follow_parent() -> None:
    """The parent handles Ctrl-C, and a worker does not outlive it."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    tune_process()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
