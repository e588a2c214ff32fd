"""Judges that stay ready between jobs, and take them from any thread."""

import contextlib
import queue
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor

from fim._base.errors import FimError
from infilling_eval._judges.verdict import Verdict
from infilling_eval._plus.suite import Suite
from infilling_eval._records import Problem
from infilling_eval._score.jobs import Job
from infilling_eval._score.judges import Judges
from infilling_eval._score.options import Options


class WarmJudges:
    """Only its own threads talk to the sandboxes. An interrupt in a caller's could leave a reply unread, which the
    next job would take for its own.
    """

    def __init__(self, problems: Collection[Problem], options: Options, suite: Suite | None) -> None:
        with contextlib.ExitStack() as stack:
            self.judges = Judges(problems, options, suite, stack)
            self._stack = stack.pop_all()
        self._is_closed = False
        self._threads = ThreadPoolExecutor(options.workers, "fim-eval")
        self._free_workers: queue.SimpleQueue[int] = queue.SimpleQueue()
        for worker in range(options.workers):
            self._free_workers.put(worker)

    def submit(self, job: Job) -> Future[Verdict]:
        return self._threads.submit(self._verdict, job)

    def close(self) -> None:
        """Jobs that have not begun are cancelled, and those under way end in an error."""
        self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        self._stack.close()

    def _verdict(self, job: Job) -> Verdict:
        worker = self._free_workers.get()
        try:
            verdict = self.judges.verdict(job, worker)
        finally:
            self._free_workers.put(worker)
        if self._is_closed:  # the verdict may come from a toolchain whose files were being removed
            raise FimError("The sandboxes were closed while a sample ran, so it has no verdict.")
        return verdict
