"""The passes over samples that have tests. Each reads them again, so that they are never all in memory."""

from collections.abc import Callable, Container, Iterable, Iterator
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
from infilling_eval._score.references import broken_tasks, must_pass, reference_jobs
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
        self._judge("programs", self._counted_jobs, panel, cache)

    def tasks_with_broken_references(self, panel: Panel, cache: "Cache | None") -> dict[str, list[str]]:
        """Task ids, by the reason. Each of the user's own is tried, so that every model is scored on the same ones."""
        benchmark = self._samples.benchmark
        doubted = self._not_shown_to_build() if "toolchains" in panel.details else set()
        problems = [
            problem
            for task_id, problem in benchmark.problems.items()
            if task_id in self.tasks and (task_id in doubted or must_pass(problem, benchmark))
        ]
        jobs = []
        for job in reference_jobs(problems):
            program = what_decides(job.problem, job.completion, self._rules, must_build=True)
            jobs.append(job._replace(key=self._journal.key(program)))
        if any(job.key not in self._journal.verdicts for job in jobs):
            self._judge("references", lambda: jobs, panel, cache)
        return broken_tasks({job.problem.task_id: self._journal.verdicts[job.key] for job in jobs}, benchmark)

    def _judge(self, stage: str, jobs: Callable[[], Iterable[Job]], panel: Panel, cache: "Cache | None") -> None:
        """Gives the journal a verdict for each job. `jobs` is called for each pass over them."""
        if cache:
            for job, verdict in cache.find(_first_with_each(self._new_keys(jobs()), jobs())):
                self._journal.add(job.key, verdict)
        new_keys = self._new_keys(jobs())
        advance = start_stage(stage, len(new_keys))
        try:
            for job, verdict in panel.verdicts(_first_with_each(new_keys, jobs()), len(new_keys)):
                self._journal.add(job.key, verdict)
                if cache and not panel.has_other_processors:
                    cache.add(job, verdict)
                advance()
        finally:
            if cache:
                cache.flush()

    def _not_shown_to_build(self) -> set[str]:
        """The tasks with a compile error, or with a sample that passed unbuilt for being the reference."""
        return {
            job.problem.task_id
            for job in self._counted_jobs()
            if passes_unbuilt(job.problem, job.completion) or self._journal.verdicts[job.key].cause == COMPILE_ERROR
        }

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

    def _new_keys(self, jobs: Iterable[Job]) -> set[bytes]:
        return {job.key for job in jobs if job.key not in self._journal.verdicts}


def _first_with_each(keys: set[bytes], jobs: Iterable[Job]) -> Iterator[Job]:
    """One job for each key. It uses the set up."""
    for job in jobs:
        if job.key in keys:
            keys.remove(job.key)
            yield job
        if not keys:
            return
