"""Work that mostly waits, spread over threads that never hold up Ctrl-C."""

import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")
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
