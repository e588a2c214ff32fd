"""One run of samples against their tests: the executor, the journal and the cache, and the tasks that count."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fim
from fim._base.errors import FimError
from fim._base.overwriting import is_same_file
from fim._base.terminal import start_stage
from infilling_eval._judges.judge import Job, LeftOut
from infilling_eval._judges.plus import Suite
from infilling_eval._judges.toolchain import passes_unbuilt
from infilling_eval._judges.verdict import COMPILE_ERROR, Verdict
from infilling_eval._records import Problem
from infilling_eval._score.config import DEFAULT_KS, ScoringConfig
from infilling_eval._score.executor import Executor, LocalExecutor
from infilling_eval._score.jobs import JobSpool, broken_tasks, fingerprint, kept_tasks, must_pass, reference_jobs
from infilling_eval._score.journal import Conditions, Journal
from infilling_eval._score.samples import Samples

if TYPE_CHECKING:
    from infilling_eval._score.cache import Cache


class Runner:
    """Gets a verdict for each distinct program, and keeps it in the journal.

    Making it starts the executor. The journal's file stays until `stack` closes without an error.
    """

    def __init__(
        self, samples: Samples, config: ScoringConfig, results_file: Path | None, stack: contextlib.ExitStack
    ) -> None:
        self._samples = samples
        self._config = config
        self._rules = config.rules
        self._results_file = results_file
        self._suite = Suite(samples.benchmark) if config.tests == "plus" else None
        self.counts = _counts_to_score(samples, self._suite, config)  # of samples, for each task that is not left out
        self.left_out: LeftOut = dict(self._suite.left_out) if self._suite else {}
        self.cache_use: dict[str, int] | None = None  # the hits and misses of the samples, without the references
        problems = [samples.benchmark.problems[task_id] for task_id in self.counts]
        config = dataclasses.replace(config, workers=min(config.worker_count, self.counts.total()))
        self.executor = start_executor(problems, config, self._suite, stack)
        self._leave_out(self.executor.left_out)
        self._cache = open_cache(config, self.executor)
        self._journal = stack.enter_context(Journal(results_file, self._conditions()))

    def with_key(self, job: Job) -> Job:
        """Returns the job with the key under which its verdict is stored."""
        return job._replace(key=self._journal.key(fingerprint(job, self._rules)))

    def look_in_cache(self, jobs: JobSpool | list[Job]) -> None:
        """Copies the verdicts that the cache has, and the journal lacks, into the journal."""
        if not self._cache:
            return
        for job, verdict in self._cache.find(_first_with_each(self._new_keys(jobs), jobs)):
            self._journal.add(job.key, verdict)
        self.cache_use = self.cache_use or {"hits": self._cache.hits, "misses": self._cache.misses}

    def run_new_programs(self, jobs: JobSpool | list[Job], stage: str = "programs") -> None:
        """Runs one job for each key that the journal lacks, and stores its verdict in the journal and the cache."""
        keys = self._new_keys(jobs)
        advance = start_stage(stage, len(keys))
        try:
            for job, verdict in self.executor.verdicts(_first_with_each(keys, jobs), len(keys)):
                self._journal.add(job.key, verdict)
                if self._cache and not self.executor.has_other_processors:
                    self._cache.add(job, verdict)
                advance()
        finally:
            if self._cache:
                self._cache.flush()

    def verdict(self, job: Job) -> Verdict:
        """Returns the verdict of a job that has been run or looked up."""
        return self._journal.verdicts[job.key]

    def leave_out_broken_tasks(self, jobs: JobSpool) -> None:
        """Runs references, and leaves out the tasks whose own reference fails or does not compile.

        Each of the user's own tasks is tried, so that every model is scored on the same ones. A published task is
        tried only if a sample did not compile, or passed unbuilt for being the reference.
        """
        benchmark = self._samples.benchmark
        unproven = set()
        if "toolchains" in self.executor.details:
            unproven = {
                job.problem.task_id for job in jobs if passes_unbuilt(job) or self.verdict(job).cause == COMPILE_ERROR
            }
        problems = [
            problem
            for task_id, problem in benchmark.problems.items()
            if task_id in self.counts and (task_id in unproven or must_pass(problem, benchmark))
        ]
        references = [self.with_key(job) for job in reference_jobs(problems)]
        if self._new_keys(references):
            self.look_in_cache(references)
            self.run_new_programs(references, "references")
        self._leave_out(broken_tasks({job.problem.task_id: self.verdict(job) for job in references}, benchmark))

    def settings(self) -> dict[str, Any]:
        """Returns the summary's settings that only a score by tests has."""
        return {
            "k": list(self._config.ks),
            "timeout": self._config.time_limit or "auto",
            "isolation": self._config.isolation,
            "reject_always_equal": self._config.reject_always_equal,
            **self.executor.details,
            **(self._suite.settings() if self._suite else {}),
        }

    def whole_size(self) -> int:
        """Returns the number of tasks in a score that is not partial. Those that HumanEval+ leaves out are not due."""
        benchmark = self._samples.benchmark
        return benchmark.whole_size() - (len(benchmark.problems) - len(self._suite.functions) if self._suite else 0)

    def warnings(self) -> list[str]:
        return [*_too_few_samples(self.counts, self._config.ks), *(self._cache.warnings if self._cache else ())]

    def _new_keys(self, jobs: Iterable[Job]) -> set[bytes]:
        return {job.key for job in jobs if job.key not in self._journal.verdicts}

    def _leave_out(self, tasks: LeftOut) -> None:
        self.left_out |= tasks
        reasons = self.executor.left_out | tasks
        self.counts = Counter({task_id: self.counts[task_id] for task_id in kept_tasks(self.counts, reasons)})
        lost = self._samples.counts.total() - self.counts.total()
        if lost and self._results_file and is_same_file(self._results_file, self._samples.name):
            raise FimError(
                f"Scoring {self._samples.name} in place would lose the {lost} samples of tasks that are left out. "
                "Choose another -o."
            )

    def _conditions(self) -> Conditions:
        return Conditions(
            time_limit=self._config.time_limit or self._samples.benchmark.sha256(),
            isolation=self._config.isolation,
            confinement=self.executor.details,
            python=self.executor.python,
            fim_version=fim.__version__,
            reject_always_equal=self._config.reject_always_equal,
            tests=self._suite.identity() if self._suite else "base",
            added_settings=self._config.added_settings(),
        )


def start_executor(
    problems: Collection[Problem], config: ScoringConfig, suite: Suite | None, stack: contextlib.ExitStack
) -> Executor:
    """Starts the executor that the config asks for, and runs its self-check. `stack` ends it."""
    if not config.scheduler:
        return stack.enter_context(contextlib.closing(LocalExecutor(problems, config.judge_config(suite))))
    from infilling_eval._score.dask import DaskExecutor  # it imports asyncio, which would slow every start

    return DaskExecutor(config.scheduler, problems, config.judge_config(suite), stack)


def open_cache(config: ScoringConfig, executor: Executor) -> "Cache | None":
    """Opens the cache of this executor's verdicts, if one is asked for."""
    if not config.cache:
        return None
    from infilling_eval._score.cache import Cache  # it needs sqlite3, which some builds of Python lack

    return Cache(Path(config.cache), executor.machine())


def _first_with_each(keys: set[bytes], jobs: Iterable[Job]) -> Iterator[Job]:
    """Yields the first job with each key. It empties the set."""
    for job in jobs:
        if job.key in keys:
            keys.remove(job.key)
            yield job
        if not keys:
            return


def _counts_to_score(samples: Samples, suite: Suite | None, config: ScoringConfig) -> Counter[str]:
    """Returns the number of samples for each task that the tests apply to. Refuses a source that lacks tasks."""
    if suite is None:
        if not config.partial:
            samples.require_every_task()
        return samples.counts
    if not config.partial:
        samples.require_whole_source()
    counts = Counter({task: count for task, count in samples.counts.items() if task in suite.functions})
    missing = [task for task in suite.functions if task not in counts]
    if not counts:
        raise FimError(
            f"{samples.name} has samples only for tasks that --tests plus leaves out, such as "
            f"{next(iter(samples.counts))}, whose own reference fails the added tests. Score them with --tests base."
        )
    if missing and not config.partial:
        raise FimError(
            f"{samples.name} has no sample for {len(missing)} of the {len(suite.functions)} tasks that --tests plus "
            f"keeps, such as {', '.join(missing[:3])}. Add them, or score the rest with --partial (partial=True in "
            "Python)."
        )
    return counts


def _too_few_samples(counts: Counter[str], ks: tuple[int, ...]) -> list[str]:
    """Returns a warning about the first k that was left out, if there is one."""
    task, fewest = counts.most_common()[-1]
    left_out = [k for k in ks if k > fewest]
    if ks == DEFAULT_KS:  # nobody asked for these, so one that no task could reach is not missed
        most = max(counts.values())
        left_out = [k for k in left_out if k <= most]
    if not left_out:
        return []
    k = min(left_out)
    return [f"pass@{k} needs {k} samples per task, and {task} has {fewest}."]
