"""Scoring by comparison with the reference. Nothing is run."""

from collections import Counter
from collections.abc import Iterator

from fim._base.errors import FimError
from fim._base.progress import start_stage
from fim._base.records import Record
from infilling_eval._protocols.protocol import Protocol
from infilling_eval._protocols.registry import PLAIN, PROTOCOLS
from infilling_eval._records import TextResult
from infilling_eval._score import postprocess
from infilling_eval._score.clusters import FEWEST_CLUSTERS, Clusters
from infilling_eval._score.options import DEFAULT_KS, Options
from infilling_eval._score.rows import Collector, Destination, Scored
from infilling_eval._score.samples import Samples
from infilling_eval._score.tally import Tally
from infilling_eval._score.text_advice import TextAdvice

_OF_ANY_SCORING = ("scored_completion", "passed", "result", "cause")


def score_by_text(samples: Samples, options: Options, protocol: Protocol, destination: Destination) -> Scored:
    _refuse_mismatches(samples, options)
    run = _Run(samples, options, protocol)
    destination.write(run.rows(destination.collect))
    warnings = [*run.advice.warnings(), *run.other_prompts(), *_few_clusters(run.tally.clusters())]
    if options.k != DEFAULT_KS:
        warnings.append("--k has no effect: these problems have no tests, so there is no pass@k.")
    return Scored(run.tally, {}, warnings)


def _refuse_mismatches(samples: Samples, options: Options) -> None:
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
    def __init__(self, samples: Samples, options: Options, protocol: Protocol) -> None:
        self.tally = Tally(samples.benchmark.problems, protocol)
        self.advice = TextAdvice(protocol, options.postprocess, samples.counts.total())
        self._samples = samples
        self._steps = options.postprocess
        self._protocol = protocol
        self._prompted_as: Counter[str] = Counter()  # samples, by the protocol that made their prompts

    def rows(self, collect: Collector | None) -> Iterator[Record]:
        advance = start_stage("samples", self._samples.counts.total())
        for row, problem in self._samples:
            completion = postprocess.apply(self._steps, row["completion"], problem)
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
