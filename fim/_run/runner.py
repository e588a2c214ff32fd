"""Running independent units. A unit may run twice, so it must be harmless to repeat."""

import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import TypeVar

from fim._core.errors import FimError
from fim._run.executors import dask_cluster, process_pool

T = TypeVar("T")

_ATTEMPTS = 3
_CLUSTER_WINDOW = 4096


@dataclass(frozen=True)
class Runner:
    workers: int = 1
    scheduler: str | None = None

    def run(self, function: Callable[[int, T], None], units: Mapping[int, T], done: Callable[[], None]) -> None:
        """Call `function(index, unit)` for each unit, and `done` here after each. The first error ends it."""
        if not self.scheduler and min(self.workers, len(units)) <= 1:
            for index, unit in units.items():
                function(index, unit)
                done()
            return
        left = dict(units)
        fruitless = 0
        while left:
            before = len(left)
            try:
                self._attempt(function, left, done)
            except BrokenProcessPool:
                fruitless = fruitless + 1 if len(left) == before else 1
                if fruitless == _ATTEMPTS:
                    raise FimError(
                        f"Worker processes died {_ATTEMPTS} times in a row, perhaps for lack of memory. Run "
                        "again with fewer --workers; finished work is kept."
                    ) from None

    def _attempt(self, function: Callable[[int, T], None], left: dict[int, T], done: Callable[[], None]) -> None:
        workers = min(self.workers, len(left))
        window = _CLUSTER_WINDOW if self.scheduler else 2 * workers
        queue = iter(list(left))
        running: dict[Future[None], int] = {}
        with dask_cluster(self.scheduler) if self.scheduler else process_pool(workers) as executor:
            while left:
                for index in itertools.islice(queue, window - len(running)):
                    running[executor.submit(function, index, left[index])] = index
                for future in sorted(wait(running, return_when=FIRST_COMPLETED).done, key=running.__getitem__):
                    future.result()
                    del left[running.pop(future)]
                    done()
