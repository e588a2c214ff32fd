"""Work that mostly waits, spread over threads that never hold up Ctrl-C."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_threads(function: Callable[[T, int], R], jobs: Iterable[T], count: int) -> Iterator[R]:
    """`function(job, thread's number)` for each job, as they finish. Jobs are drawn only as threads come free."""
    pending, lock, abandoned = iter(jobs), threading.Lock(), threading.Event()
    finished: queue.SimpleQueue[tuple[R] | BaseException | None] = queue.SimpleQueue()

    def work(number: int) -> None:
        try:
            while not abandoned.is_set():
                with lock:
                    if (job := next(pending, None)) is None:
                        break
                finished.put((function(job, number),))
            finished.put(None)
        except BaseException as error:
            finished.put(error)

    try:
        for number in range(count):
            threading.Thread(target=work, args=(number,), daemon=True).start()
        for _ in range(count):
            while (item := finished.get()) is not None:
                if isinstance(item, BaseException):
                    raise item
                yield item[0]
    finally:
        abandoned.set()
