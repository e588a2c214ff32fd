"""Scoring by tests: run each distinct program once, and write each sample's verdict."""

import contextlib
import dataclasses
from collections import Counter
from collections.abc import Iterator

import fim
from fim._base.errors import FimError
from fim._base.overwriting import is_same_file
from fim._base.records import Record
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._plus.suite import Suite
from infilling_eval._protocols.protocol import Protocol
from infilling_eval._score.journal import Conditions, Journal
from infilling_eval._score.options import DEFAULT_KS, Options
from infilling_eval._score.panel import Panel, kept_tasks, open_cache, start_panel
from infilling_eval._score.passes import Passes
from infilling_eval._score.rows import Destination, Scored
from infilling_eval._score.samples import Samples, new_spool
from infilling_eval._score.tally import Tally


def score_by_tests(
    samples: Samples, options: Options, protocol: Protocol, destination: Destination, stack: contextlib.ExitStack
) -> Scored:
    """The journal stays until `stack` closes without an error."""
    suite = Suite(samples.benchmark) if options.tests == "plus" else None
    problems = samples.benchmark.problems
    counts = _counts_to_score(samples, suite, options)
    options = dataclasses.replace(options, workers=min(options.workers, counts.total()))
    panel = start_panel([problems[task] for task in counts], options, suite, stack)
    counts = _without_left_out(counts, panel.left_out)
    _refuse_to_lose_samples(samples, counts, destination)

    cache = open_cache(options, panel)
    conditions = _conditions(samples.benchmark, options, panel, suite)
    journal = stack.enter_context(Journal(destination.results_file, conditions))
    passes = Passes(samples, counts, options, protocol, journal, stack.enter_context(new_spool()))
    passes.judge_new_programs(panel, cache)
    cache_use = {"hits": cache.hits, "misses": cache.misses} if cache else None  # by the samples alone
    left_out = dict(panel.left_out)
    if not options.keeps_broken_tasks:
        left_out |= passes.tasks_with_broken_references(panel, cache)
    counts = passes.tasks = _without_left_out(counts, left_out)
    _refuse_to_lose_samples(samples, counts, destination)
    tally = Tally(problems, protocol)

    def rows() -> Iterator[Record]:
        for row in passes.result_rows(tally, destination.collect):
            tally.add_editor_figures_of_row(problems[str(row["task_id"])], row, options.postprocess)
            yield row

    destination.write(rows())

    settings = {
        "k": list(options.k),
        "timeout": options.timeout or "auto",
        "isolation": options.isolation,
        "reject_always_equal": options.rules.reject_always_equal,
        **panel.details,
        **(suite.settings() if suite else {}),
    }
    return Scored(
        tally,
        settings,
        warnings=[*passes.advice.warnings(), *_too_few_samples(counts, options.k), *(cache.warnings if cache else ())],
        left_out=(suite.left_out if suite else {}) | left_out,
        whole_size=samples.benchmark.whole_size() - (len(problems) - len(suite.functions) if suite else 0),
        python=panel.python,
        cache=cache_use,
    )


def _counts_to_score(samples: Samples, suite: Suite | None, options: Options) -> Counter[str]:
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


def _conditions(benchmark: Benchmark, options: Options, panel: Panel, suite: Suite | None) -> Conditions:
    return Conditions(
        time_limit=options.timeout or benchmark.sha256(),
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
