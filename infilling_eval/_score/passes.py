"""The passes over samples that have tests. Each reads them again, so that they are never all in memory."""

from collections.abc import Container, Iterator
from typing import IO, TYPE_CHECKING

from fim._base.progress import start_stage
from fim._base.records import Record
from infilling_eval._judges.verdict import COMPILE_ERROR
from infilling_eval._protocols.protocol import Protocol
from infilling_eval._records import Problem, Result
from infilling_eval._score.advice import Advice
from infilling_eval._score.jobs import Job, Jobs, completion_to_run, what_decides
from infilling_eval._score.journal import Journal
from infilling_eval._score.options import Options
from infilling_eval._score.panel import Panel
from infilling_eval._score.rows import Collector
from infilling_eval._score.samples import Samples
from infilling_eval._score.tally import Tally
from infilling_eval._toolchains.judge import passes_unbuilt

if TYPE_CHECKING:
    from infilling_eval._score.cache import Cache


class Passes:
    """Only the samples of `tasks` count."""

    def __init__(
        self,
        samples: Samples,
        tasks: Container[str],
        options: Options,
        protocol: Protocol,
        journal: Journal,
        spool: IO[bytes],
    ) -> None:
        self._samples = samples
        self.tasks = tasks
        self._steps = options.postprocess
        self._rules = options.rules
        self._protocol = protocol
        self._journal = journal
        self.advice = Advice(options.postprocess)
        self._jobs = Jobs(samples, self._job_for, spool)

    def judge_new_programs(self, panel: Panel, cache: "Cache | None") -> None:
        if cache:
            for job, verdict in cache.find(self._first_with_each(self._new_keys())):
                self._journal.add(job.key, verdict)
        new_keys = self._new_keys()
        advance = start_stage("programs", len(new_keys))
        try:
            for job, verdict in panel.verdicts(self._first_with_each(new_keys), len(new_keys)):
                self._journal.add(job.key, verdict)
                if cache and not panel.has_other_processors:
                    cache.add(job, verdict)
                advance()
        finally:
            if cache:
                cache.flush()

    def not_shown_to_build(self) -> list[Problem]:
        """The tasks with a compile error, or with a sample that passed unbuilt for being the reference."""
        tasks = set()
        for job in self._counted_jobs():
            if passes_unbuilt(job.problem, job.completion) or self._journal.verdicts[job.key].cause == COMPILE_ERROR:
                tasks.add(job.problem.task_id)
        return [problem for problem in self._samples.benchmark.problems.values() if problem.task_id in tasks]

    def result_rows(self, tally: Tally, collect: Collector | None) -> Iterator[Record]:
        for (row, problem), job in zip(self._samples, self._jobs, strict=True):
            if problem.task_id not in self.tasks:
                continue
            if row["completion"] == job.completion:
                row["completion"] = job.completion  # so that a huge one is held once
            verdict = self._journal.verdicts[job.key]
            words = verdict.words()
            tally.add_verdict(problem, job.completion, verdict.cause)
            self.advice.add(problem, row["completion"], verdict)
            if collect:
                collect(Result(problem.task_id, row["completion"], verdict.passed, words))
            row.pop("scored_completion", None)  # from an earlier scoring of this file
            if self._steps or self._protocol.cuts_what_runs:
                row["scored_completion"] = job.completion
            yield row | {"result": words, "passed": verdict.passed, "cause": verdict.cause}

    def _job_for(self, problem: Problem, given: str) -> Job:
        if problem.task_id not in self.tasks:
            return Job(problem, "")
        completion = completion_to_run(given, problem, self._steps, self._protocol)
        return Job(problem, completion, self._journal.key(what_decides(problem, completion, self._rules)))

    def _counted_jobs(self) -> Iterator[Job]:
        return (job for job in self._jobs if job.problem.task_id in self.tasks)

    def _new_keys(self) -> set[bytes]:
        return {job.key for job in self._counted_jobs() if job.key not in self._journal.verdicts}

    def _first_with_each(self, keys: set[bytes]) -> Iterator[Job]:
        """One job for each key. It uses the set up."""
        for job in self._counted_jobs():
            if job.key in keys:
                keys.remove(job.key)
                yield job
            if not keys:
                return
