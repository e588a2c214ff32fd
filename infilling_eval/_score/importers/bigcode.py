"""bigcode-evaluation-harness's generations: a list of strings for each task, in order and with no ids.

Its HumanEval tasks write whole programs, and its FIM tasks middles. `--limit` and `--limit_start` leave rows out
without a trace, and an intermediate file has empty rows for the tasks still to come.
"""

import functools
import json
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any, NamedTuple

from fim._base.errors import FimError, short_repr
from infilling_eval._records import Problem
from infilling_eval._score.importers.importer import Importer, Item, Located

_BIGCODE = "bigcode-evaluation-harness"
_OPENING = 40  # the characters of a prompt by which a text shows that it is a program
_PAD = "For a run with --limit_start N, put N empty lists first."
# With its post-processing turned off, a FIM task writes the model's prompt too.
_WITH_SENTINELS = re.compile(
    r"<fim[-_]prefix>(?P<prefix>.*?)<fim[-_]suffix>(?P<suffix>.*?)<fim[-_]middle>(?P<middle>.*)", re.DOTALL
)


class _Row(NamedTuple):
    number: int  # from 0
    place: str
    texts: list[str]


class BigcodeGenerations(Importer):
    """Keeps the rows in a temporary file, since only all of them together show which task each is for."""

    _spool: IO[bytes] | None = None
    _row_count = 0
    _id_count = 0  # the rows that open with a task id
    _text_count = 0
    _program_count = 0  # the texts that open like a prompt
    _is_by_position = False  # whether some row's task rests on its position alone

    @functools.cached_property
    def _problems(self) -> Sequence[Problem]:
        if self.tasks.benchmark is None:
            raise FimError(
                f"{self.name} holds lists, as {_BIGCODE}'s generations do, and so no task ids. Name the tasks with "
                "--benchmark or --problems, or write one object a sample, with task_id and completion."
            )
        return list(self.tasks.benchmark.problems.values())

    @functools.cached_property
    def _task_ids(self) -> set[str]:
        return {problem.task_id for problem in self._problems}

    @functools.cached_property
    def _prompts(self) -> "_Prompts":
        return _Prompts(self._problems)

    def accepts(self, item: Item) -> bool:
        return isinstance(item, list)

    def read(self, item: list[Any], place: str) -> Iterable[Located]:
        place = f"{place}, row {self._row_count + 1}"
        prompts = self._prompts
        if not all(isinstance(text, str) for text in item):
            raise FimError(
                f"{place}: {short_repr(item)} is not a list of strings, as each of {_BIGCODE}'s rows is. Repair it."
            )
        self._id_count += len(item) > 1 and item[0] in self._task_ids
        texts = [_without_sentinels(text) for text in item]
        self._text_count += len(texts)
        self._program_count += sum(any(prompts.opening_like(text)) for text in texts)
        self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
        self._spool.write(json.dumps(_Row(self._row_count, place, texts)).encode() + b"\n")
        self._row_count += 1
        return ()

    def finish(self) -> Iterable[Located]:
        if not self._row_count:
            return
        if self._id_count == self._row_count:
            raise FimError(f"{self.name} holds lists that open with a task id. Give objects: task_id and completion.")
        has_programs = self._program_count > self._text_count / 2
        problems = self._tasks_by_prompt() if has_programs else self._tasks_by_position()
        for row in self._rows():
            problem = problems[row.number]
            for text in row.texts:
                completion = self.programs.completion(text, problem, row.place, _BIGCODE) if has_programs else text
                yield row.place, {"task_id": problem.task_id, "completion": completion}

    def _rows(self) -> Iterator[_Row]:
        """Yields the rows that are not empty."""
        if self._spool:
            self._spool.seek(0)
            rows = (_Row(*json.loads(line)) for line in self._spool)
            yield from (row for row in rows if row.texts)

    def _tasks_by_position(self) -> dict[int, Problem]:
        if self._row_count > len(self._problems):
            raise FimError(f"{self._describe_count()} Check --benchmark or --problems.")
        self._is_by_position = True
        return dict(enumerate(self._problems))

    def _tasks_by_prompt(self) -> dict[int, Problem]:
        """Returns each row's task, by the prompt that its programs hold.

        A program may fit several tasks. The position then counts, if no prompt speaks against it.
        """
        found: dict[int, Problem] = {}
        unclear: _Row | None = None  # the first row that fits no task, or several
        moved = ""  # about the first row that fits other tasks than its position's
        is_all_shown = self._row_count == len(self._problems)
        for row in self._rows():
            owners = self._prompts.owners(row)
            is_all_shown = is_all_shown and bool(owners)
            if len(owners) == 1:
                found[row.number] = owners[0]
            else:
                unclear = unclear or row
            if owners and not moved and not any(own in owners for own in self._problems[row.number : row.number + 1]):
                moved = f"row {row.number + 1} holds the prompt of {owners[0].task_id!r}"
        if unclear is None:
            self._refuse_repeats(found)
            return found
        if moved:
            raise FimError(
                f"{unclear.place}: the prompts do not show which task this row of {_BIGCODE}'s generations is for, and "
                f"the rows are not in the tasks' order: {moved}. Check --benchmark or --problems. {_PAD}"
            )
        by_position = self._tasks_by_position()
        self._is_by_position = not is_all_shown
        return by_position

    def _refuse_repeats(self, found: dict[int, Problem]) -> None:
        first_rows: dict[str, int] = {}
        for number, problem in found.items():
            first = first_rows.setdefault(problem.task_id, number)
            if first != number:
                raise FimError(
                    f"{self.name}: rows {first + 1} and {number + 1} both hold the prompt of {problem.task_id!r}, and "
                    f"{_BIGCODE} writes one row per task. Remove a copy, or join two runs' samples in one row."
                )

    def _describe_count(self) -> str:
        return (
            f"{self.name}, read as {_BIGCODE}'s generations, has {self._row_count} rows for {len(self._problems)} "
            "tasks, and only its position says which task a row is for."
        )

    def require_whole(self) -> None:
        if self._is_by_position and self._row_count < len(self._problems):
            raise FimError(
                f"{self._describe_count()} If they are the first {self._row_count}, as from --limit, add --partial "
                f"(partial=True in Python). {_PAD}"
            )

    def warnings(self) -> Iterable[str]:
        if not self._is_by_position:
            return
        read_as = f"{self.name}: {_BIGCODE}'s generations have no ids, so the {self._row_count} rows are"
        if self._row_count == len(self._problems):
            yield f"{read_as} taken to be in the tasks' order."
        else:
            yield f"{read_as} taken to be the first {self._row_count} of the {len(self._problems)} tasks. {_PAD}"

    def close(self) -> None:
        if self._spool:
            self._spool.close()


class _Prompts:
    """The tasks, by how their prompts open."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self._by_opening: dict[str, list[Problem]] = defaultdict(list)
        for problem in problems:
            if opening := problem.prompt.strip()[:_OPENING]:
                self._by_opening[opening].append(problem)
        self._lengths = {len(opening) for opening in self._by_opening}

    def opening_like(self, text: str) -> Iterator[Problem]:
        start = text.lstrip()[:_OPENING]
        for opening in {start[:length] for length in self._lengths}:
            yield from self._by_opening.get(opening, ())

    def owners(self, row: _Row) -> list[Problem]:
        """Returns the tasks that a row could be for, going by its first program that holds a prompt."""
        for text in row.texts:
            if owners := [problem for problem in self.opening_like(text) if _fits(text, problem)]:
                return owners
        return []


def _fits(text: str, problem: Problem) -> bool:
    return text.lstrip().startswith(problem.prompt.strip()) and text.rstrip().endswith(problem.suffix.rstrip())


def _without_sentinels(text: str) -> str:
    parts = _WITH_SENTINELS.match(text) if text.startswith("<fim") else None
    return parts["prefix"] + parts["middle"] + parts["suffix"] if parts else text
