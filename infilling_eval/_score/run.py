"""A whole scoring run: check the samples, run each distinct program once, and write the results."""

import contextlib
import platform
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import fim
from fim._base.errors import FimError
from fim._base.jsonl import write_records
from fim._base.progress import start_stage
from fim._base.records import Record
from fim._base.threads import in_threads
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.problems import Source
from infilling_eval._judges.judge import Judge
from infilling_eval._judges.language import Language, Runner
from infilling_eval._judges.registry import LANGUAGES
from infilling_eval._judges.verdict import Verdict
from infilling_eval._records import Problem, Report, Result
from infilling_eval._score import postprocess
from infilling_eval._score.advice import Advice
from infilling_eval._score.journal import Conditions, Journal
from infilling_eval._score.options import DEFAULT_KS, Options
from infilling_eval._score.outputs import check_outputs, is_a_regular_file, misleading_name
from infilling_eval._score.samples import Samples, new_spool
from infilling_eval._score.summary import write_summary
from infilling_eval._score.tally import Tally

Collector = Callable[[Result], None]

_STEPS_THAT_NEED_A_REFERENCE = ("match-lines", "restore-whitespace")


def score(
    source: Source, benchmark: Benchmark | None, options: Options, output: Path | None, collect: Collector | None
) -> Report:
    with contextlib.ExitStack() as stack:
        samples = Samples(source, benchmark, spool=stack.enter_context(new_spool()))
        if output:
            check_outputs(output, source, samples.benchmark.file)
        _refuse_mismatches(samples, options)

        language = LANGUAGES[samples.benchmark.language]
        workers = min(options.workers, samples.counts.total())
        runner = language.start(options.isolation, options.memory, workers)
        stack.callback(runner.close)

        results_file = output if output and is_a_regular_file(output) else None
        journal = stack.enter_context(Journal(results_file, _conditions(samples.benchmark, options, runner)))
        run = _Run(samples, options, language, journal)
        run.judge_new_programs(Judge(language, runner, options.timeout), workers)
        tally = run.tally_and_write(output, collect)

        report = _report(samples, options, runner, tally, run.advice, results_file)
        if results_file:
            write_summary(results_file, report)
        return report


def _refuse_mismatches(samples: Samples, options: Options) -> None:
    if not options.partial:
        samples.require_every_task()
    for step in options.postprocess:
        if step not in _STEPS_THAT_NEED_A_REFERENCE:
            continue
        for task in samples.counts:
            if samples.benchmark.problems[task].canonical_solution is None:
                raise FimError(f"{step} needs a canonical_solution, and task {task!r} has none. Use another step.")


def _conditions(benchmark: Benchmark, options: Options, runner: Runner) -> Conditions:
    return Conditions(
        time_limit=options.timeout or benchmark.sha256(),
        isolation=options.isolation,
        confinement=runner.details,
        python=platform.python_version(),
        fim_version=fim.__version__,
        language=benchmark.language,
    )


class _Sample(NamedTuple):
    record: Record
    problem: Problem
    completion: str  # after post-processing
    key: bytes  # of its program, in the journal


class _Run:
    """Each pass reads the samples again, so that they are never all in memory."""

    def __init__(self, samples: Samples, options: Options, language: Language, journal: Journal) -> None:
        self._samples = samples
        self._steps = options.postprocess
        self._language = language
        self._journal = journal
        self.advice = Advice(options.postprocess)

    def judge_new_programs(self, judge: Judge, workers: int) -> None:
        new_keys = {sample.key for sample in self._read() if sample.key not in self._journal.verdicts}
        advance = start_stage("programs", len(new_keys))

        def judge_one(sample: _Sample, worker: int) -> tuple[bytes, Verdict]:
            return sample.key, judge.verdict(sample.problem, sample.completion, worker)

        for key, verdict in in_threads(judge_one, self._first_with_each(new_keys), workers):
            self._journal.add(key, verdict)
            advance()

    def tally_and_write(self, output: Path | None, collect: Collector | None) -> Tally:
        tally = Tally(self._samples.benchmark.problems)
        rows = self._result_rows(tally, collect)
        if output:
            write_records(output, rows)
        else:
            for _row in rows:
                pass  # making a row is what counts it
        return tally

    def _first_with_each(self, keys: set[bytes]) -> Iterator[_Sample]:
        """One sample for each key. It uses the set up."""
        for sample in self._read():
            if sample.key in keys:
                keys.remove(sample.key)
                yield sample
            if not keys:
                return

    def _result_rows(self, tally: Tally, collect: Collector | None) -> Iterator[Record]:
        for sample in self._read():
            verdict = self._journal.verdicts[sample.key]
            words = verdict.words()
            row = sample.record
            tally.add(sample.problem, sample.completion, verdict.cause)
            self.advice.add(sample.problem, row["completion"], verdict)
            if collect:
                collect(Result(sample.problem.task_id, row["completion"], verdict.passed, words))
            row.pop("scored_completion", None)  # from an earlier scoring of this file
            if self._steps:
                row["scored_completion"] = sample.completion
            yield row | {"result": words, "passed": verdict.passed}

    def _read(self) -> Iterator[_Sample]:
        for record, problem in self._samples:
            completion = postprocess.apply(self._steps, record["completion"], problem)
            key = self._journal.key(self._language.program(problem, completion))
            yield _Sample(record, problem, completion, key)


def _report(
    samples: Samples, options: Options, runner: Runner, tally: Tally, advice: Advice, results_file: Path | None
) -> Report:
    benchmark = samples.benchmark
    scores = tally.scores(options.k)
    return Report(
        benchmark=benchmark.name,
        benchmark_sha256=benchmark.sha256(),
        benchmark_tasks=len(benchmark.problems),
        partial=scores.tasks < len(benchmark.problems),
        settings={
            "problems": benchmark.file,
            "k": list(options.k),
            "timeout": options.timeout or "auto",
            "postprocess": list(options.postprocess),
            "isolation": options.isolation,
            **runner.details,
            "fim_version": fim.__version__,
        },
        python=platform.python_version(),
        warnings=(
            *advice.warnings(),
            *_too_few_samples(samples, options.k),
            *(misleading_name(results_file) if results_file else ()),
        ),
        **scores._asdict(),
    )


def _too_few_samples(samples: Samples, ks: tuple[int, ...]) -> list[str]:
    """A warning about the first k that was left out, if there is one."""
    task, fewest = samples.counts.most_common()[-1]
    left_out = [k for k in ks if k > fewest]
    if ks == DEFAULT_KS:  # nobody asked for these, so one that no task could reach is not missed
        most = max(samples.counts.values())
        left_out = [k for k in left_out if k <= most]
    if not left_out:
        return []
    k = min(left_out)
    return [f"pass@{k} needs {k} samples a task, and {task} has {fewest}."]
