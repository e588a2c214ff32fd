"""Scoring samples: the function behind `fim-eval`."""

import contextlib
import dataclasses
import os
import platform
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import fim
from fim._base.errors import FimError
from fim._base.options import check_options, takes_options
from fim._base.overwriting import is_same_file
from fim._base.records import Record
from fim._base.terminal import start_stage
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.protocol_registry import PLAIN, PROTOCOLS, chosen_protocol
from infilling_eval._benchmarks.protocols import EDIT_SIMILARITY, EXACT_MATCH, Protocol
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._judges.plus import Suite
from infilling_eval._judges.toolchain import passes_unbuilt
from infilling_eval._judges.verdict import COMPILE_ERROR
from infilling_eval._postprocess import DEFAULT_STEPS, STEPS_THAT_COPY_FROM_THE_REFERENCE, apply
from infilling_eval._records import Problem, Report, Result, TextResult
from infilling_eval._score.config import DEFAULT_KS, EvaluateConfig, ScoringConfig
from infilling_eval._score.diagnostics import Advice, TextAdvice
from infilling_eval._score.executor import Executor, kept_tasks, open_cache, start_executor
from infilling_eval._score.jobs import (
    Job,
    Jobs,
    broken_tasks,
    completion_to_run,
    must_pass,
    reference_jobs,
    what_decides,
)
from infilling_eval._score.journal import Conditions, Journal
from infilling_eval._score.metrics import FEWEST_CLUSTERS, Clusters, Tally
from infilling_eval._score.outputs import Collector, Destination, Scored, check_outputs, misleading_name, write_summary
from infilling_eval._score.sample_settings import check_origin
from infilling_eval._score.samples import Samples, new_spool

if TYPE_CHECKING:
    from infilling_eval._score.cache import Cache

# --- Scoring by comparison with the reference. Nothing is run.

_OF_ANY_SCORING = ("scored_completion", "passed", "result", "cause")


def score_by_text(samples: Samples, options: ScoringConfig, protocol: Protocol, destination: Destination) -> Scored:
    _refuse_mismatches(samples, options)
    run = _Run(samples, options, protocol)
    destination.write(run.rows(destination.collect))
    warnings = [*run.advice.warnings(), *run.other_prompts(), *_few_clusters(run.tally.clusters())]
    if options.ks != DEFAULT_KS:
        warnings.append("--k has no effect: these problems have no tests, so there is no pass@k.")
    return Scored(run.tally, {}, warnings)


def _refuse_mismatches(samples: Samples, options: ScoringConfig) -> None:
    benchmark = samples.benchmark
    name = benchmark.file or benchmark.name
    if options.tests != "base":
        raise FimError(f"--tests {options.tests} adds to HumanEval's tests, and {name} has none. Leave it out.")
    for task_id in samples.counts:
        if benchmark.problems[task_id].canonical_solution is None:
            raise FimError(
                f"{name}: task {task_id!r} has no tests and no `canonical_solution`, so there is nothing to score it "
                "by. Add the right middle as `canonical_solution`, or `test` and `entry_point`."
            )
    if not options.partial:
        samples.require_every_task()


class _Run:
    def __init__(self, samples: Samples, options: ScoringConfig, protocol: Protocol) -> None:
        self.tally = Tally(samples.benchmark.problems, protocol)
        self.advice = TextAdvice(protocol, options.steps, samples.counts.total())
        self._samples = samples
        self._steps = options.steps
        self._protocol = protocol
        self._prompted_as: Counter[str] = Counter()  # samples, by the protocol that made their prompts

    def rows(self, collect: Collector | None) -> Iterator[Record]:
        advance = start_stage("samples", self._samples.counts.total())
        for row, problem in self._samples:
            completion = apply(self._steps, row["completion"], problem)
            match = self._protocol.compare(completion, problem)
            figures = match.figures()
            self.tally.add_figures(problem, figures)
            self.tally.add_editor_figures(problem, row["completion"], completion, self._steps)
            self.advice.add(problem, completion, match)
            if "prompted_as" in row:
                self._prompted_as[str(row["prompted_as"])] += 1
            if collect:
                collect(
                    TextResult(
                        task_id=problem.task_id,
                        completion=row["completion"],
                        exact_match=match.exact_match,
                        edit_similarity=match.edit_similarity,
                        figures=dict(match.extras),
                    )
                )
            _forget_earlier_scoring(row)
            if self._steps or self._protocol is not PLAIN:
                row["scored_completion"] = match.scored
            yield row | figures | {"protocol": self._protocol.name}
            advance()

    def other_prompts(self) -> Iterator[str]:
        for name, count in self._prompted_as.items():
            if name != self._protocol.name:
                yield (
                    f"{count} samples were prompted as {name} says, and are scored by {self._protocol.name}. No "
                    f"published score was made that way. To keep to one protocol, leave out --protocol."
                )


def _forget_earlier_scoring(row: Record) -> None:
    earlier = PROTOCOLS.get(str(row.get("protocol")), PLAIN)
    for name in (*_OF_ANY_SCORING, *earlier.extras):
        row.pop(name, None)


def _few_clusters(clusters: Clusters) -> Iterator[str]:
    if 1 < clusters.size() < FEWEST_CLUSTERS:
        yield (
            f"The tasks come from only {clusters.size()} files, so the intervals are rough, and likely too narrow. "
            f"Use tasks from {FEWEST_CLUSTERS} files or more."
        )


# --- The passes over samples that have tests. Each reads them again, so that they are never all in memory.


class Passes:
    """Only the samples of `tasks` count."""

    def __init__(
        self,
        samples: Samples,
        tasks: Container[str],
        options: ScoringConfig,
        protocol: Protocol,
        journal: Journal,
        spool: IO[bytes],
    ) -> None:
        self._samples = samples
        self.tasks = tasks
        self._steps = options.steps
        self._rules = options.rules
        self._protocol = protocol
        self._journal = journal
        self.advice = Advice(options.steps)
        self._jobs = Jobs(samples, self._job_for, spool)

    def judge_new_programs(self, panel: Executor, cache: "Cache | None") -> None:
        self._judge("programs", self._counted_jobs, panel, cache)

    def tasks_with_broken_references(self, panel: Executor, cache: "Cache | None") -> dict[str, list[str]]:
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

    def _judge(self, stage: str, jobs: Callable[[], Iterable[Job]], panel: Executor, cache: "Cache | None") -> None:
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


# --- Scoring by tests: run each distinct program once, and write each sample's verdict.


def score_by_tests(
    samples: Samples, options: ScoringConfig, protocol: Protocol, destination: Destination, stack: contextlib.ExitStack
) -> Scored:
    """The journal stays until `stack` closes without an error."""
    suite = Suite(samples.benchmark) if options.tests == "plus" else None
    problems = samples.benchmark.problems
    counts = _counts_to_score(samples, suite, options)
    options = dataclasses.replace(options, workers=min(options.worker_count, counts.total()))
    panel = start_executor([problems[task] for task in counts], options, suite, stack)
    counts = _without_left_out(counts, panel.left_out)
    _refuse_to_lose_samples(samples, counts, destination)

    cache = open_cache(options, panel)
    conditions = _conditions(samples.benchmark, options, panel, suite)
    journal = stack.enter_context(Journal(destination.results_file, conditions))
    passes = Passes(samples, counts, options, protocol, journal, stack.enter_context(new_spool()))
    passes.judge_new_programs(panel, cache)
    cache_use = {"hits": cache.hits, "misses": cache.misses} if cache else None  # by the samples alone
    left_out = dict(panel.left_out)
    if not options.is_reference_harness:
        left_out |= passes.tasks_with_broken_references(panel, cache)
    counts = passes.tasks = _without_left_out(counts, left_out)
    _refuse_to_lose_samples(samples, counts, destination)
    tally = Tally(problems, protocol)

    def rows() -> Iterator[Record]:
        for row in passes.result_rows(tally, destination.collect):
            tally.add_editor_figures_of_row(problems[str(row["task_id"])], row, options.steps)
            yield row

    destination.write(rows())

    settings = {
        "k": list(options.ks),
        "timeout": options.time_limit or "auto",
        "isolation": options.isolation,
        "reject_always_equal": options.rules.reject_always_equal,
        **panel.details,
        **(suite.settings() if suite else {}),
    }
    return Scored(
        tally,
        settings,
        warnings=[*passes.advice.warnings(), *_too_few_samples(counts, options.ks), *(cache.warnings if cache else ())],
        left_out=(suite.left_out if suite else {}) | left_out,
        whole_size=samples.benchmark.whole_size() - (len(problems) - len(suite.functions) if suite else 0),
        python=panel.python,
        cache=cache_use,
    )


def _counts_to_score(samples: Samples, suite: Suite | None, options: ScoringConfig) -> Counter[str]:
    """The number of samples for each task that has some and is not left out."""
    if suite is None:
        if not options.partial:
            samples.require_every_task()
        return samples.counts
    if not options.partial:
        samples.require_whole_source()
    counts = Counter({task: count for task, count in samples.counts.items() if task in suite.functions})
    missing = [task for task in suite.functions if task not in counts]
    if not counts:
        raise FimError(
            f"{samples.name} has samples only for tasks that --tests plus leaves out, such as "
            f"{next(iter(samples.counts))}, whose own reference fails the added tests. Score them with --tests base."
        )
    if missing and not options.partial:
        raise FimError(
            f"{samples.name} has no sample for {len(missing)} of the {len(suite.functions)} tasks that --tests plus "
            f"keeps, such as {', '.join(missing[:3])}. Add them, or score the rest with --partial (partial=True in "
            "Python)."
        )
    return counts


def _without_left_out(counts: Counter[str], left_out: dict[str, list[str]]) -> Counter[str]:
    return Counter({task: counts[task] for task in kept_tasks(counts, left_out)})


def _refuse_to_lose_samples(samples: Samples, counts: Counter[str], destination: Destination) -> None:
    lost = samples.counts.total() - counts.total()
    if lost and destination.results_file and is_same_file(destination.results_file, samples.name):
        raise FimError(
            f"Scoring {samples.name} in place would lose the {lost} samples of tasks that are left out. "
            "Choose another -o."
        )


def _conditions(benchmark: Benchmark, options: ScoringConfig, panel: Executor, suite: Suite | None) -> Conditions:
    return Conditions(
        time_limit=options.time_limit or benchmark.sha256(),
        isolation=options.isolation,
        confinement=panel.details,
        python=panel.python,
        fim_version=fim.__version__,
        reject_always_equal=options.rules.reject_always_equal,
        tests=suite.identity() if suite else "base",
    )


def _too_few_samples(counts: Counter[str], ks: tuple[int, ...]) -> list[str]:
    """A warning about the first k that was left out, if there is one."""
    task, fewest = counts.most_common()[-1]
    left_out = [k for k in ks if k > fewest]
    if ks == DEFAULT_KS:  # nobody asked for these, so one that no task could reach is not missed
        most = max(counts.values())
        left_out = [k for k in left_out if k <= most]
    if not left_out:
        return []
    k = min(left_out)
    return [f"pass@{k} needs {k} samples a task, and {task} has {fewest}."]


# --- What every scoring run does: check the samples, score them by tests or by text, and save the summary.


def score(
    source: Source, benchmark: Benchmark | None, options: ScoringConfig, output: Path | None, collect: Collector | None
) -> Report:
    with contextlib.ExitStack() as stack:
        samples = Samples(source, benchmark, spool=stack.enter_context(new_spool()))
        if output:
            check_outputs(output, source, samples.benchmark.file)
        origin_warnings = check_origin(Path(source), samples.benchmark) if isinstance(source, str | os.PathLike) else []
        sampled = [samples.benchmark.problems[task] for task in samples.counts]
        refuse_steps_without_references(sampled, options.steps)
        prompting = _prompting_of(samples)
        protocol = chosen_protocol(options.protocol or _prompted_as(prompting), samples.benchmark.problems.values())
        protocol.check(sampled)
        if not options.postprocess:
            options = dataclasses.replace(options, postprocess=_default_steps(prompting, protocol))

        destination = Destination(output, collect)
        if samples.benchmark.has_tests():
            scored = score_by_tests(samples, options, protocol, destination, stack)
        else:
            scored = score_by_text(samples, options, protocol, destination)

        report = _report(samples, options, protocol, scored, destination.results_file)
        report = dataclasses.replace(report, warnings=(*origin_warnings, *report.warnings))
        if destination.results_file:
            write_summary(destination.results_file, report)
        return report


def _prompting_of(samples: Samples) -> Record:
    """Returns what the first sample says of its prompt. Its completion may be huge, and is not kept."""
    row, _problem = next(iter(samples))
    return {name: row.get(name) for name in ("prompted_as", "prompt_kind")}


def _prompted_as(sample: Record) -> str | None:
    """Returns the protocol that made a sample's prompt, if the sample says."""
    name = sample.get("prompted_as")
    return name if isinstance(name, str) and name in PROTOCOLS else None


def _default_steps(sample: Record, protocol: Protocol) -> tuple[str, ...]:
    """A published protocol has its own way with text that runs on."""
    kind = str(sample.get("prompt_kind"))
    if kind == "prefix" and protocol is not PLAIN:
        return ()
    return DEFAULT_STEPS.get(kind, ())


def refuse_steps_without_references(problems: Collection[Problem], steps: Sequence[str]) -> None:
    for step in steps:
        if step not in STEPS_THAT_COPY_FROM_THE_REFERENCE:
            continue
        for problem in problems:
            if problem.canonical_solution is None:
                raise FimError(
                    f"{step} needs a canonical_solution, and task {problem.task_id!r} has none. Use another step."
                )


def _report(
    samples: Samples, options: ScoringConfig, protocol: Protocol, scored: Scored, results_file: Path | None
) -> Report:
    benchmark = samples.benchmark
    tally = scored.tally
    ks = options.ks if benchmark.has_tests() else ()
    scores = tally.scores(ks)
    for_editors = tally.editor_scores()
    return Report(
        benchmark=benchmark.name,
        benchmark_sha256=benchmark.sha256(),
        benchmark_tasks=benchmark.whole_size(),
        tasks=scores.tasks,
        samples=scores.samples,
        partial=scores.tasks < (scored.whole_size or benchmark.whole_size()),
        pass_at_k=scores.pass_at_k,
        intervals=scores.intervals,
        exact_match=scores.figures.get(EXACT_MATCH),
        edit_similarity=scores.figures.get(EDIT_SIMILARITY),
        causes=tally.causes(),
        settings={
            "problems": benchmark.file,
            "postprocess": list(options.steps),
            **scored.settings,
            "fim_version": fim.__version__,
        },
        python=scored.python or platform.python_version(),
        warnings=(
            *benchmark.warnings,
            *samples.warnings,
            *scored.warnings,
            *(misleading_name(results_file) if results_file else ()),
        ),
        protocol=protocol.name,
        figures={name: value for name, value in scores.figures.items() if name in protocol.extras} or None,
        text_intervals=None if benchmark.has_tests() else scores.figure_intervals,
        clustered_by=tally.clusters().unit,
        groups=tally.groups(ks) or None,
        left_out=scored.left_out or None,
        cache=scored.cache,
        editor_figures={name: estimate.value for name, estimate in for_editors.items()},
        editor_intervals={name: estimate.interval for name, estimate in for_editors.items()},
    )


# --- Scoring samples: the function behind `fim-eval`.


@takes_options(EvaluateConfig)
def evaluate(**given: Any) -> Report:
    """Score samples by their tasks' tests, or without tests by their text. This is `fim-eval score`.

    >>> evaluate([{"task_id": "test/0", "completion": "    return "}])["pass@1"]
    1.0

    Returns:
        The scores.

    Raises:
        FimError: An option, a sample or a problem is wrong; every reference fails; `output` would replace an input or
            a file that is not results; the sandbox does not work here, has no disk space or is stopped from outside;
            or the cluster is lost, or its workers differ.
    """
    config = EvaluateConfig(**check_options(EvaluateConfig, given))
    results: list[Result | TextResult] = []
    report = score(
        config.samples,
        chosen_benchmark(config.benchmark, config.problems),
        config,
        output=None if config.output is None else Path(config.output),
        collect=results.append if config.keep_results else None,
    )
    return dataclasses.replace(report, results=tuple(results))
