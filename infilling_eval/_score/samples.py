"""Reading and checking a whole source of samples before anything runs."""

import contextlib
import json
import os
import tempfile
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from typing import IO, Any

from fim._base.errors import FimError, short_repr, suggestion
from fim._base.jsonl import dump_record
from fim._base.records import Record
from fim._base.validation import check_probability
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.catalog import PROTOCOLS
from infilling_eval._benchmarks.problems import Source, located, task_id_of
from infilling_eval._benchmarks.protocols import EDIT_SIMILARITY, EXACT_MATCH
from infilling_eval._judges.verdict import no_room
from infilling_eval._records import Problem
from infilling_eval._sandbox.scratch import FULL_DISK
from infilling_eval._score.importers import Converter
from infilling_eval._score.tasks import Tasks

_SCORE_FIRST = "Score the samples first, and give the results."

# Parts of the names that other tools give a completion.
_LIKE_COMPLETION = (
    "complet",
    "middle",
    "solution",
    "generation",
    "output",
    "response",
    "prediction",
    "text",
    "code",
    "answer",
)


class Samples:
    """Checked samples, kept in `spool` so that they can be read again without being held in memory.

    Without a benchmark, the first task id names it. With `scored`, each sample must have its score.
    Without it, the source may be in another tool's format.
    """

    def __init__(self, source: Source, benchmark: Benchmark | None, spool: IO[bytes], *, scored: bool = False) -> None:
        if benchmark:
            _refuse_a_mixture(benchmark)
        self.name = os.fspath(source) if isinstance(source, str | os.PathLike) else "The list of samples"
        self.counts: Counter[str] = Counter()  # by task id
        tasks = Tasks(benchmark)
        self._converter = Converter(self.name, tasks)
        self._spool = spool
        with naming_a_full_disk():
            self.benchmark = self._check_and_keep(source, tasks, scored=scored)
            spool.flush()
        self.warnings = self._converter.warnings()  # about how the file was read

    def _check_and_keep(self, source: Source, tasks: Tasks, *, scored: bool) -> Benchmark:
        for place, record in located(source, "samples") if scored else self._converter.samples(source):
            problem = tasks.find(task_id_of(record, place), place)
            if not isinstance(record.get("completion"), str):
                raise FimError(f"{place}: {_explain_bad_completion(record)}")
            if scored:
                _require_score(record, place, has_tests=bool(problem.test))
            try:
                self._spool.write(dump_record(dict(record)))
            except (TypeError, ValueError) as error:
                raise FimError(f"{place}: {error}. Give only values that JSON can hold.") from None
            self.counts[problem.task_id] += 1
        if tasks.benchmark is None or not self.counts:
            raise FimError(f"{self.name} holds no samples. Write one JSON object a line, with task_id and completion.")
        return tasks.benchmark

    def __iter__(self) -> Iterator[tuple[Record, Problem]]:
        self._spool.seek(0)
        for line in self._spool:
            record = json.loads(line)
            yield record, self.benchmark.problems[str(record["task_id"])]

    def of_tasks(self, task_ids: Container[str]) -> Iterator[tuple[Record, Problem]]:
        """Yields the samples of these tasks, each with its problem."""
        return ((record, problem) for record, problem in self if problem.task_id in task_ids)

    def require_whole_source(self) -> None:
        """Refuses failed requests, and rows that can only be taken for the first tasks'."""
        self._converter.require_whole()

    def require_every_task(self) -> None:
        self.require_whole_source()
        problems = self.benchmark.problems
        missing = [task_id for task_id in problems if task_id not in self.counts]
        if missing:
            raise FimError(
                f"{self.name} has no sample for {len(missing)} of the {len(problems)} tasks, such as "
                f"{', '.join(missing[:3])}. Add them, or score the rest with --partial (partial=True in Python)."
            )


@contextlib.contextmanager
def new_spool() -> Iterator[IO[bytes]]:
    """Opens a temporary file for records that are read again."""
    with naming_a_full_disk():
        spool = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield spool
    finally:
        with contextlib.suppress(OSError):  # closing tries again to write what did not fit
            spool.close()


@contextlib.contextmanager
def naming_a_full_disk() -> Iterator[None]:
    """Turns the OSError of a full disk into a FimError with the remedy."""
    try:
        yield
    except OSError as error:
        if error.errno in FULL_DISK:
            raise no_room() from None
        raise


def _require_score(row: Mapping[str, Any], place: str, *, has_tests: bool) -> None:
    """Refuses a row of results that lacks the score that a report needs."""
    verdict = "passed" if has_tests else EXACT_MATCH
    if not isinstance(row.get(verdict), bool):
        raise FimError(f"{place}: `{verdict}` is not true or false. {_SCORE_FIRST}")
    if has_tests:
        return
    protocol = PROTOCOLS.get(str(row.get("protocol")))
    if protocol is None:
        raise FimError(f"{place}: `protocol` is {short_repr(row.get('protocol'))}, which names none. {_SCORE_FIRST}")
    for name in (EDIT_SIMILARITY, *protocol.extras):
        value = row.get(name)
        check_probability(f"{place}: `{name}`", float(value) if isinstance(value, bool) else value)


def _refuse_a_mixture(benchmark: Benchmark) -> None:
    with_tests = [task_id for task_id, problem in benchmark.problems.items() if problem.test]
    without = [task_id for task_id, problem in benchmark.problems.items() if not problem.test]
    if with_tests and without:
        raise FimError(
            f"{benchmark.file or 'The problems'}: task {without[0]!r} has no tests and task {with_tests[0]!r} has, and "
            "one score cannot cover both. Add `test` and `entry_point`, or give each kind a file of its own."
        )


def _explain_bad_completion(record: Mapping[str, Any]) -> str:
    hint = _suggest_field(record)
    if "completion" not in record:
        return f"there is no 'completion' field.{hint or ' Add it.'}"
    value = record["completion"]
    if isinstance(value, list):
        return "'completion' is a list. Write one line a completion, repeating the task_id."
    shown = "null" if value is None else short_repr(value)
    return f"'completion' is {shown}.{hint} Give a string, which may be empty."


def _suggest_field(record: Mapping[str, Any]) -> str:
    """Returns a sentence that names the field that seems to hold the completion, or ""."""
    names = [str(name) for name, value in record.items() if name not in ("completion", "task_id") and value is not None]
    for name in names:
        if any(part in name.lower() for part in _LIKE_COMPLETION):
            return f" Did you mean {name!r}? If so, rename it."
    return suggestion("completion", names)
