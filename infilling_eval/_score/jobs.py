"""Samples as they are run: post-processed, and with the key of their program."""

import marshal
from collections.abc import Callable, Iterator
from typing import IO, NamedTuple

from infilling_eval._judges.setup import Rules
from infilling_eval._protocols.protocol import Protocol
from infilling_eval._records import Problem, calls_check
from infilling_eval._score import postprocess
from infilling_eval._score.samples import Samples, naming_a_full_disk
from infilling_eval._toolchains.judge import passes_unbuilt


class Job(NamedTuple):
    problem: Problem
    completion: str
    key: bytes = b""  # of its program, in the journal
    must_build: bool = False  # even where its benchmark passes it for being the reference


def completion_to_run(given: str, problem: Problem, steps: tuple[str, ...], protocol: Protocol) -> str:
    completion = postprocess.apply(steps, given, problem)
    if protocol.cuts_what_runs:
        return protocol.compare(completion, problem).scored
    return completion


def what_decides(problem: Problem, completion: str, rules: Rules, must_build: bool = False) -> str:
    """Samples for which this is the same share a verdict."""
    program = problem.program(completion)
    if calls_check(problem):
        return f"{rules.setup(problem, completion)}\n{program}"
    is_unbuilt = passes_unbuilt(problem, completion) and not must_build
    return repr((problem.language, program, problem.test, is_unbuilt))


class Jobs:
    """One for each sample, in their order. Each is made once, and kept in `spool` to be read again."""

    def __init__(self, samples: Samples, job_for: Callable[[Problem, str], Job], spool: IO[bytes]) -> None:
        self._problems = samples.benchmark.problems
        self._count = samples.counts.total()
        self._spool = spool
        with naming_a_full_disk():
            for record, problem in samples:
                job = job_for(problem, record["completion"])
                marshal.dump((problem.task_id, job.completion, job.key), spool)
            spool.flush()

    def __iter__(self) -> Iterator[Job]:
        self._spool.seek(0)
        for _ in range(self._count):
            task_id, completion, key = marshal.load(self._spool)
            yield Job(self._problems[task_id], completion, key)
