"""Scoring samples: `evaluate`, which is the function behind `fim-eval score`, and the path of a sample."""

import contextlib
import dataclasses
import os
import platform
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import fim
from fim._base.errors import FimError
from fim._base.options import check_options, takes_options
from fim._base.records import FEWEST_CLUSTERS, Record
from fim._base.terminal import start_stage
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.catalog import PROTOCOLS, chosen_protocol
from infilling_eval._benchmarks.problems import Source
from infilling_eval._benchmarks.protocols import EDIT_SIMILARITY, EXACT_MATCH, PLAIN, Protocol
from infilling_eval._benchmarks.registry import chosen_benchmark
from infilling_eval._judges.judge import Job
from infilling_eval._judges.plus import Suite
from infilling_eval._judges.verdict import Verdict
from infilling_eval._postprocess import DEFAULT_STEPS, STEPS_THAT_COPY_FROM_THE_REFERENCE, apply
from infilling_eval._records import REPOSITORY, Problem, Report, Result, TextResult
from infilling_eval._score.config import DEFAULT_KS, EvaluateConfig, ScoringConfig
from infilling_eval._score.diagnostics import Diagnostics
from infilling_eval._score.executor import Executor
from infilling_eval._score.jobs import JobSpool, broken_tasks, completion_to_run, kept_tasks, must_pass, reference_jobs
from infilling_eval._score.metrics import Tally
from infilling_eval._score.outputs import Destination, check_outputs, misleading_name, write_summary
from infilling_eval._score.runner import Runner, open_cache, start_executor
from infilling_eval._score.sample_settings import check_origin
from infilling_eval._score.samples import Samples, new_spool

Collector = Callable[[Result | TextResult], None]

_SCORE_FIELDS = ("scored_completion", "passed", "result", "cause")  # of a row that was scored before


@takes_options(EvaluateConfig)
def evaluate(**given: Any) -> Report:
    """Score samples by their tasks' tests, or without tests by their text. This is `fim-eval score`.

    `benchmark` may also be problems, or their file.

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


def score(
    source: Source, benchmark: Benchmark | None, config: ScoringConfig, output: Path | None, collect: Collector | None
) -> Report:
    """Scores samples, and writes the results and their summary. This is the whole path of a sample.

    Samples and jobs wait in temporary files, so memory grows only with the tasks and the distinct programs.
    """
    with contextlib.ExitStack() as stack:
        # Read and check every sample before anything runs.
        samples = Samples(source, benchmark, spool=stack.enter_context(new_spool()))
        if output:
            check_outputs(output, source, samples.benchmark.file)
        origin_warnings = check_origin(Path(source), samples.benchmark) if isinstance(source, str | os.PathLike) else []
        protocol, steps = _protocol_and_steps(samples, config)
        destination = Destination(output)
        results = _Results(samples, protocol, steps, collect)

        if samples.benchmark.has_tests():
            runner = Runner(samples, config, destination.results_file, stack)
            started = set(runner.counts)  # the tasks that the executor can run

            # Post-process each completion.
            processed = (
                Job(problem, completion_to_run(row["completion"], problem, steps, protocol))
                for row, problem in samples.of_tasks(started)
            )
            jobs = JobSpool(
                map(runner.with_key, processed), samples.benchmark.problems, stack.enter_context(new_spool())
            )

            # Run each distinct program that neither the journal nor the cache has a verdict for.
            runner.look_in_cache(jobs)
            runner.run_new_programs(jobs)
            if not config.is_reference_harness:
                runner.leave_out_broken_tasks(jobs)

            # Tally each verdict, and write its row.
            destination.write(
                results.add_verdict(row, job, runner.verdict(job))
                for (row, problem), job in zip(samples.of_tasks(started), jobs, strict=True)
                if problem.task_id in runner.counts
            )
        else:
            # Nothing runs: post-process each completion, compare it with the reference, and write its row.
            runner = None
            _check_text_scoring(samples, config)
            destination.write(
                results.add_comparison(row, problem, apply(steps, row["completion"], problem))
                for row, problem in _with_progress(samples)
            )

        report = _report(samples, config, results, runner, origin_warnings, destination.results_file)
        if destination.results_file:
            write_summary(destination.results_file, report)
        return report


def require_scorable(benchmark: Benchmark, wanted: Sequence[Problem], config: ScoringConfig) -> None:
    """Raises what scoring would, of the problems, the options, the sandbox, the toolchains and the cluster."""
    if not benchmark.has_tests():
        score([_reference_sample(problem) for problem in wanted], benchmark, config, output=None, collect=None)
        return
    chosen_protocol(config.protocol, benchmark.problems.values()).check(wanted)
    suite = Suite(benchmark) if config.tests == "plus" else None
    with contextlib.ExitStack() as stack:
        executor = start_executor(wanted, dataclasses.replace(config, workers=1), suite, stack)
        left_out = executor.left_out | (suite.left_out if suite else {})
        kept = [benchmark.problems[task] for task in kept_tasks([each.task_id for each in wanted], left_out)]
        open_cache(config, executor)
        _require_a_passing_reference(benchmark, kept, executor)
    refuse_steps_without_references(kept, config.steps)


def refuse_steps_without_references(problems: Collection[Problem], steps: Sequence[str]) -> None:
    for step in steps:
        if step not in STEPS_THAT_COPY_FROM_THE_REFERENCE:
            continue
        for problem in problems:
            if problem.canonical_solution is None:
                raise FimError(
                    f"{step} needs a canonical_solution, and task {problem.task_id!r} has none. Use another step."
                )


class _Results:
    """Counts each scored sample in the tally and the diagnostics, and makes its row of the results file."""

    def __init__(self, samples: Samples, protocol: Protocol, steps: tuple[str, ...], collect: Collector | None) -> None:
        self.steps = steps
        self.tally = Tally(samples.benchmark.problems, protocol)
        self.diagnostics = Diagnostics(protocol, steps, samples.counts.total())
        self.prompted_as: Counter[str] = Counter()  # samples scored by text, by the protocol that made their prompts
        self._protocol = protocol
        self._collect = collect

    def add_verdict(self, row: Record, job: Job, verdict: Verdict) -> Record:
        problem = job.problem
        if row["completion"] == job.completion:
            row["completion"] = job.completion  # so that a huge one is held once
        row.pop("scored_completion", None)  # from an earlier scoring of this file
        if self.steps or self._protocol.cuts_what_runs:
            row["scored_completion"] = job.completion
        words = verdict.words()
        self.tally.add_verdict(problem, job.completion, verdict.cause)
        self.tally.add_editor_figures_of_row(problem, row, self.steps)
        self.diagnostics.add_verdict(problem, verdict)
        self.diagnostics.add_sample(problem, row["completion"], job.completion, passed=verdict.passed)
        if self._collect:
            self._collect(Result(problem.task_id, row["completion"], verdict.passed, words))
        return row | {"result": words, "passed": verdict.passed, "cause": verdict.cause}

    def add_comparison(self, row: Record, problem: Problem, completion: str) -> Record:
        match = self._protocol.compare(completion, problem)
        figures = match.figures()
        self.tally.add_figures(problem, figures)
        self.tally.add_editor_figures(problem, row["completion"], completion, self.steps)
        self.diagnostics.add_sample(problem, row["completion"], completion, passed=match.exact_match)
        if "prompted_as" in row:
            self.prompted_as[str(row["prompted_as"])] += 1
        if self._collect:
            self._collect(
                TextResult(
                    task_id=problem.task_id,
                    completion=row["completion"],
                    exact_match=match.exact_match,
                    edit_similarity=match.edit_similarity,
                    figures=dict(match.extras),
                )
            )
        earlier_protocol = PROTOCOLS.get(str(row.get("protocol")), PLAIN)
        for name in (*_SCORE_FIELDS, *earlier_protocol.extras):
            row.pop(name, None)
        if self.steps or self._protocol is not PLAIN:
            row["scored_completion"] = match.scored
        return row | figures | {"protocol": self._protocol.name}


def _protocol_and_steps(samples: Samples, config: ScoringConfig) -> tuple[Protocol, tuple[str, ...]]:
    """Returns the protocol and the post-processing steps. The first sample's prompt decides those not given."""
    sampled = [samples.benchmark.problems[task_id] for task_id in samples.counts]
    refuse_steps_without_references(sampled, config.steps)
    first, _problem = next(iter(samples))
    prompted_as = str(first.get("prompted_as"))
    name = config.protocol or (prompted_as if prompted_as in PROTOCOLS else None)
    protocol = chosen_protocol(name, samples.benchmark.problems.values())
    protocol.check(sampled)
    if config.postprocess:
        return protocol, config.steps
    kind = str(first.get("prompt_kind"))
    if kind == "prefix" and protocol is not PLAIN:  # a published protocol has its own way with text that runs on
        return protocol, ()
    return protocol, DEFAULT_STEPS.get(kind, ())


def _check_text_scoring(samples: Samples, config: ScoringConfig) -> None:
    benchmark = samples.benchmark
    name = benchmark.file or benchmark.name
    if config.tests != "base":
        raise FimError(f"--tests {config.tests} adds to HumanEval's tests, and {name} has none. Leave it out.")
    for task_id in samples.counts:
        if benchmark.problems[task_id].canonical_solution is None:
            raise FimError(
                f"{name}: task {task_id!r} has no tests and no `canonical_solution`, so there is nothing to score it "
                "by. Add the right middle as `canonical_solution`, or `test` and `entry_point`."
            )
    if not config.partial:
        samples.require_every_task()


def _with_progress(samples: Samples) -> Iterator[tuple[Record, Problem]]:
    advance = start_stage("samples", samples.counts.total())
    for sample in samples:
        yield sample
        advance()


def _report(
    samples: Samples,
    config: ScoringConfig,
    results: _Results,
    runner: Runner | None,
    origin_warnings: Sequence[str],
    results_file: Path | None,
) -> Report:
    benchmark = samples.benchmark
    tally = results.tally
    protocol = tally.protocol
    ks = config.ks if runner else ()
    scores = tally.scores(ks)
    for_editors = tally.editor_scores()
    has_own_tests = any(problem.test_kind == REPOSITORY for problem in benchmark.problems.values())
    return Report(
        benchmark=benchmark.name,
        benchmark_sha256=benchmark.sha256(),
        benchmark_tasks=benchmark.whole_size(),
        tasks=scores.tasks,
        samples=scores.samples,
        partial=scores.tasks < (runner.whole_size() if runner else benchmark.whole_size()),
        pass_at_k=scores.pass_at_k,
        intervals=scores.intervals,
        exact_match=scores.figures.get(EXACT_MATCH),
        edit_similarity=scores.figures.get(EDIT_SIMILARITY),
        causes=tally.causes(),
        settings={
            "problems": benchmark.file,
            "postprocess": list(results.steps),
            **(runner.settings() if runner else {}),
            **config.added_settings(),
            "fim_version": fim.__version__,
        },
        python=runner.executor.python if runner else platform.python_version(),
        warnings=(
            *origin_warnings,
            *benchmark.warnings,
            *samples.warnings,
            *results.diagnostics.warnings(),
            *(runner.warnings() if runner else _text_warnings(results, config)),
            *(misleading_name(results_file) if results_file else ()),
        ),
        protocol=protocol.name,
        figures={name: value for name, value in scores.figures.items() if name in protocol.extras} or None,
        text_intervals=None if runner else scores.figure_intervals,
        clustered_by=tally.clusters().unit,
        groups=tally.groups(ks) or None,
        left_out=runner.left_out if runner and runner.left_out else None,
        cache=runner.cache_use if runner else None,
        editor_figures={name: estimate.value for name, estimate in for_editors.items()},
        editor_intervals={name: estimate.interval for name, estimate in for_editors.items()},
        passing=tally.passing if has_own_tests else None,
    )


def _text_warnings(results: _Results, config: ScoringConfig) -> Iterator[str]:
    protocol = results.tally.protocol
    for name, count in results.prompted_as.items():
        if name != protocol.name:
            yield (
                f"{count} samples were prompted as {name} says, and are scored by {protocol.name}. No "
                "published score was made that way. To keep to one protocol, leave out --protocol."
            )
    files = results.tally.clusters().size()
    if 1 < files < FEWEST_CLUSTERS:
        yield (
            f"The tasks come from only {files} files, so the intervals are rough, and likely too narrow. "
            f"Use tasks from {FEWEST_CLUSTERS} files or more."
        )
    if config.ks != DEFAULT_KS:
        yield "--k has no effect: these problems have no tests, so there is no pass@k."


def _require_a_passing_reference(benchmark: Benchmark, problems: Sequence[Problem], executor: Executor) -> None:
    """Refuses problems whose references all fail. It stops at the first that passes."""
    if not all(must_pass(problem, benchmark) and problem.canonical_solution is not None for problem in problems):
        return
    verdicts = {}
    for job in reference_jobs(problems):
        [(_job, verdict)] = executor.verdicts([job], 1)
        if verdict.passed:
            return
        verdicts[job.problem.task_id] = verdict
    kept_tasks(verdicts, broken_tasks(verdicts, benchmark))


def _reference_sample(problem: Problem) -> dict[str, str]:
    return {"task_id": problem.task_id, "completion": problem.canonical_solution or ""}
