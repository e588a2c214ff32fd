"""A Dask worker's part in a run: its judges, from their self-check to the run's end."""

import asyncio
import dataclasses
import pickle
import threading
import time
from typing import Any, NamedTuple

from fim._base.errors import FimError
from infilling_eval._judges.verdict import Verdict
from infilling_eval._plus.suite import Suite
from infilling_eval._records import Problem
from infilling_eval._score.jobs import Job
from infilling_eval._score.machine import Machine
from infilling_eval._score.options import Options
from infilling_eval._score.warm import WarmJudges

# A scorer that is killed cannot end its run. One that was only slow starts the worker again.
IDLE_SECONDS = 600.0


class Order(NamedTuple):
    problems: list[Problem]
    options: Options
    suite: Suite | None


class Readiness(NamedTuple):
    """What a worker found, once it had passed the self-check."""

    machine: Machine
    python: str
    details: dict[str, Any]
    left_out: dict[str, list[str]]


class Sample(NamedTuple):
    """A job, with its problem's id alone."""

    task_id: str
    completion: str
    must_build: bool


class NotStarted(NamedTuple):
    """In place of verdicts, from a worker that has no judges for the run: it is new, or they broke."""

    address: str


class _Post:
    def __init__(self, order: Order, threads: int) -> None:
        self.problems = {problem.task_id: problem for problem in order.problems}
        self.warm = WarmJudges(order.problems, dataclasses.replace(order.options, workers=threads), order.suite)
        self.batches_under_way = 0
        self.last_use = time.monotonic()
        self.has_ended = threading.Event()


_posts: dict[str, _Post] = {}  # by the run's name
_lock = threading.Lock()


async def start(run: str, order: bytes, dask_worker: Any) -> Readiness:
    """Dask calls it in the worker's event loop, which must stay free to answer the scheduler."""
    try:
        return await asyncio.to_thread(_start, run, pickle.loads(order), dask_worker.state.nthreads)
    except OSError as error:  # the scorer takes any such error for a lost connection
        raise FimError(str(error)) from None


async def stop(run: str) -> None:
    await asyncio.to_thread(_end, run)


def judge(run: str, samples: list[Sample]) -> list[Verdict] | NotStarted:
    import distributed

    with _lock:
        post = _posts.get(run)
        if post is None:
            return NotStarted(distributed.get_worker().address)
        post.batches_under_way += 1
    try:
        jobs = [Job(post.problems[each.task_id], each.completion, must_build=each.must_build) for each in samples]
        return [post.warm.submit(job).result() for job in jobs]
    except Exception:
        if post.has_ended.is_set():  # another batch met the fault, and reports it
            return NotStarted(distributed.get_worker().address)
        _end(run)
        raise
    finally:
        with _lock:
            post.batches_under_way -= 1
            post.last_use = time.monotonic()


def _start(run: str, order: Order, threads: int) -> Readiness:
    post = _posts.get(run)
    if post is None:
        post = _posts[run] = _Post(order, threads)
        threading.Thread(target=_end_when_idle, args=(run, post), daemon=True).start()
    judges = post.warm.judges
    return Readiness(judges.machine(), judges.python, judges.details, dict(judges.left_out))


def _end(run: str) -> None:
    with _lock:
        post = _posts.pop(run, None)
    if post:
        post.has_ended.set()
        post.warm.close()


def _end_when_idle(run: str, post: _Post) -> None:
    while not post.has_ended.wait(IDLE_SECONDS / 10):
        if not post.batches_under_way and time.monotonic() - post.last_use > IDLE_SECONDS:
            _end(run)
