"""Finding out, before the first token, whether samples can be scored here."""

import contextlib
import dataclasses
from collections.abc import Sequence

from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._plus.suite import Suite
from infilling_eval._protocols.registry import chosen_protocol
from infilling_eval._records import Problem
from infilling_eval._score.options import Options
from infilling_eval._score.panel import Panel, kept_tasks, open_cache, start_panel
from infilling_eval._score.references import broken_tasks, must_pass, reference_jobs
from infilling_eval._score.scoring import score


def require_scorable(benchmark: Benchmark, wanted: Sequence[Problem], options: Options) -> None:
    """Raises what scoring would, of the problems, the options, the sandbox, the toolchains and the cluster."""
    if not benchmark.has_tests():
        score([_reference(problem) for problem in wanted], benchmark, options, output=None, collect=None)
        return
    chosen_protocol(options.protocol, benchmark.problems.values()).check(wanted)
    suite = Suite(benchmark) if options.tests == "plus" else None
    with contextlib.ExitStack() as stack:
        panel = start_panel(wanted, dataclasses.replace(options, workers=1), suite, stack)
        left_out = panel.left_out | (suite.left_out if suite else {})
        kept = [benchmark.problems[task] for task in kept_tasks([each.task_id for each in wanted], left_out)]
        open_cache(options, panel)
        _require_a_sound_task(benchmark, kept, panel)
    without_reference = [_reference(problem) for problem in kept if problem.canonical_solution is None]
    if without_reference and options.postprocess:  # some steps need one
        score(without_reference[:1], benchmark, options, output=None, collect=None)


def _require_a_sound_task(benchmark: Benchmark, problems: Sequence[Problem], panel: Panel) -> None:
    """Refuses problems whose references all fail. It stops at the first that passes."""
    if not all(must_pass(problem, benchmark) and problem.canonical_solution is not None for problem in problems):
        return
    verdicts = {}
    for job in reference_jobs(problems):
        [(_job, verdict)] = panel.verdicts([job], 1)
        if verdict.passed:
            return
        verdicts[job.problem.task_id] = verdict
    kept_tasks(verdicts, broken_tasks(verdicts, benchmark))


def _reference(problem: Problem) -> dict[str, str]:
    return {"task_id": problem.task_id, "completion": problem.canonical_solution or ""}
