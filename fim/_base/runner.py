"""Running independent units. A unit may run twice, so it must be harmless to repeat."""

import itertools
from collections.abc import Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import TypeVar

from fim._base.errors import FimError
from fim._base.executors import dask_cluster, process_pool
from fim._base.progress import Step, start_stage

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
