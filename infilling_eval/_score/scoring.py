"""What every scoring run does: check the samples, score them by tests or by text, and save the summary."""

import contextlib
import dataclasses
import os
import platform
from collections.abc import Collection, Sequence
from pathlib import Path

import fim
from fim._base.errors import FimError
from fim._base.records import Record
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.problems import Source
from infilling_eval._protocols.protocol import EDIT_SIMILARITY, EXACT_MATCH, Protocol
from infilling_eval._protocols.registry import PLAIN, PROTOCOLS, chosen_protocol
from infilling_eval._records import Problem, Report
from infilling_eval._score.by_tests import score_by_tests
from infilling_eval._score.by_text import score_by_text
from infilling_eval._score.options import Options
from infilling_eval._score.outputs import check_outputs, misleading_name
from infilling_eval._score.postprocess import DEFAULT_STEPS, STEPS_THAT_COPY_FROM_THE_REFERENCE
from infilling_eval._score.rows import Collector, Destination, Scored
from infilling_eval._score.sample_settings import check_origin
from infilling_eval._score.samples import Samples, new_spool
from infilling_eval._score.summary import write_summary


def score(
    source: Source, benchmark: Benchmark | None, options: Options, output: Path | None, collect: Collector | None
) -> Report:
    with contextlib.ExitStack() as stack:
        samples = Samples(source, benchmark, spool=stack.enter_context(new_spool()))
        if output:
            check_outputs(output, source, samples.benchmark.file)
        origin_warnings = check_origin(Path(source), samples.benchmark) if isinstance(source, str | os.PathLike) else []
        sampled = [samples.benchmark.problems[task] for task in samples.counts]
        refuse_steps_without_references(sampled, options.postprocess)
        prompting = _prompting_of(samples)
        protocol = chosen_protocol(options.protocol or _prompted_as(prompting), samples.benchmark.problems.values())
        protocol.check(sampled)
        if options.uses_default_steps:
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
    samples: Samples, options: Options, protocol: Protocol, scored: Scored, results_file: Path | None
) -> Report:
    benchmark = samples.benchmark
    tally = scored.tally
    ks = options.k if benchmark.has_tests() else ()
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
            "postprocess": list(options.postprocess),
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
