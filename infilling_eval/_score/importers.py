"""Samples as other tools write them, made into records with `task_id` and `completion`."""

import functools
import json
import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

from fim._base.errors import FimError, short_repr
from fim._base.jsonl import read_records_or_lists
from fim._base.records import Record
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.problems import Source, given_record, task_id_of
from infilling_eval._benchmarks.record_kinds import kind_of
from infilling_eval._benchmarks.records import Entry, text_field
from infilling_eval._benchmarks.registry import find_benchmark
from infilling_eval._postprocess.chat import has_unfinished_reasoning
from infilling_eval._records import Problem
from infilling_eval._score.tasks import Programs, Tasks

# --- What defines the reader of one tool's format.

Item = Mapping[str, Any] | list[Any]  # a line of a file, or an element of its one array
Sample = tuple[str, Mapping[str, Any]]  # a place for messages, and a record with `task_id` and `completion`


class Reader:
    """One is made for each source. It may hold something for each task, but nothing for each sample."""

    def __init__(self, name: str, tasks: Tasks, programs: Programs) -> None:
        self.name = name
        self.tasks = tasks
        self.programs = programs

    def knows(self, item: Item) -> bool:
        """Whether an item is in the reader's format."""
        raise NotImplementedError

    def read(self, item: Any, place: str) -> Iterable[Sample]:
        """The samples in an item that it knows."""
        raise NotImplementedError

    def finish(self) -> Iterable[Sample]:
        """The samples, or the refusal, that had to wait for the source's end."""
        return ()

    def warnings(self) -> Iterable[str]:
        """What it assumed or left out."""
        return ()

    def require_whole(self) -> None:
        """Raises FimError if the samples can be scored only with --partial."""

    def close(self) -> None:
        """Called however the reading ends."""


# --- bigcode-evaluation-harness's generations: a list of strings for each task, in order and with no ids.
# ---
# --- Its HumanEval tasks write whole programs, and its FIM tasks middles. `--limit` and `--limit_start` leave rows out
# --- without a trace, and an intermediate file has empty rows for the tasks still to come.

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
        """The tasks that the row could be for, going by its first program that holds a prompt."""
        for text in row.texts:
            if owners := [problem for problem in self.opening_like(text) if _fits(text, problem)]:
                return owners
        return []


def _fits(text: str, problem: Problem) -> bool:
    return text.lstrip().startswith(problem.prompt.strip()) and text.rstrip().endswith(problem.suffix.rstrip())


class Generations(Reader):
    """The rows wait in a temporary file, since only all of them together show which task each is for."""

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
    def _prompts(self) -> _Prompts:
        return _Prompts(self._problems)

    def knows(self, item: Item) -> bool:
        return isinstance(item, list)

    def read(self, item: list[Any], place: str) -> Iterable[Sample]:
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

    def finish(self) -> Iterable[Sample]:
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
        """Those that are not empty."""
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
        """The position counts only where no prompt speaks against it, since a program may fit several tasks."""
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
                    f"{_BIGCODE} writes one row a task. Remove a copy, or join two runs' samples in one row."
                )

    def _describe_count(self) -> str:
        return (
            f"{self.name}, read as {_BIGCODE}'s generations, has {self._row_count} rows for {len(self._problems)} "
            f"tasks, "
            "and only its position says which task a row is for."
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


def _without_sentinels(text: str) -> str:
    parts = _WITH_SENTINELS.match(text) if text.startswith("<fim") else None
    return parts["prefix"] + parts["middle"] + parts["suffix"] if parts else text


# --- evalplus's samples: `task_id`, and a whole program as `solution`.

_OPENS_INDENTED = re.compile(r"[\r\n]*[ \t]+\S")


class Solutions(Reader):
    _count = 0
    _bodies = 0  # the solutions that open as no program does
    _first_body = ""

    def knows(self, item: Item) -> bool:
        return not isinstance(item, list) and "solution" in item

    def read(self, item: Mapping[str, Any], place: str) -> Iterable[Sample]:
        problem = self.tasks.find(task_id_of(item, place), place)
        solution = item["solution"]
        if not isinstance(solution, str):
            shown = "null" if solution is None else short_repr(solution)
            raise FimError(f"{place}: 'solution' is {shown}. Give one whole program a line, as a string.")
        self._count += 1
        if problem.test and _OPENS_INDENTED.match(solution):
            self._bodies += 1
            self._first_body = self._first_body or place
        yield place, {**item, "completion": self.programs.completion(solution, problem, place, "evalplus")}

    def finish(self) -> Iterable[Sample]:
        if self._bodies > self._count / 2:
            raise FimError(
                f"{self._first_body}: 'solution' is evalplus's name for a whole program, but {self._bodies} of the "
                f"{self._count} open with an indented line. If they are middles, rename the field to 'completion'."
            )
        return ()


# --- lm-evaluation-harness's --log_samples: one line for each document and filter.
# ---
# --- `resps` has what the model wrote, and `filtered_resps` what the harness scored. Its HumanEval tasks make whole
# --- programs there, after cutting a chat model's reply at the fence.

_LM_EVAL = "lm-evaluation-harness"


class LoggedSamples(Reader):
    _filter: str | None = None  # the first line's, which is the one that is read
    _other_filters = 0  # lines
    _repeats = 0  # lines
    _rewritten = 0  # samples that a filter changed into something other than a program

    @functools.cached_property
    def _seen(self) -> dict[str, int]:
        """A hash of the replies on each task's last line."""
        return {}

    def knows(self, item: Item) -> bool:
        return not isinstance(item, list) and "doc" in item and ("filtered_resps" in item or "resps" in item)

    def read(self, item: Mapping[str, Any], place: str) -> Iterable[Sample]:
        doc = item["doc"]
        if not isinstance(doc, Mapping):
            raise FimError(f"{place}: 'doc' is {short_repr(doc)}. Give the file as {_LM_EVAL} wrote it.")
        replies = _texts(item, "resps" if "resps" in item else "filtered_resps", place)
        problem = self.tasks.find_record(doc, f"{place}, doc")
        if self._is_of_another_filter(item, problem, replies):
            return
        for text in _texts(item, "filtered_resps", place) if "filtered_resps" in item else replies:
            is_as_written = "resps" in item and text in replies
            if not is_as_written and text.lstrip().startswith(_text_in(doc, "prompt", problem.prompt).strip()):
                completion = self.programs.completion(text, problem, place, _LM_EVAL)
            else:
                _require_the_same_code(doc, problem, place)
                self._rewritten += not is_as_written
                completion = text
            yield place, {"task_id": problem.task_id, "completion": completion, "doc_id": item.get("doc_id")}

    def _is_of_another_filter(self, item: Mapping[str, Any], problem: Problem, replies: list[str]) -> bool:
        """Early versions do not name the filter. There, only the same replies show that a line is another's."""
        if self._filter is None:
            self._filter = str(item.get("filter", ""))
        replies_hash = hash(tuple(replies))
        if "filter" in item:
            is_of_another = str(item["filter"]) != self._filter
        else:
            is_of_another = self._seen.get(problem.task_id) == replies_hash
        if is_of_another:
            self._other_filters += 1
            return True
        self._repeats += problem.task_id in self._seen
        self._seen[problem.task_id] = replies_hash
        return False

    def warnings(self) -> Iterable[str]:
        first = f"the filter {short_repr(self._filter)}" if self._filter else "the first filter"
        if self._other_filters:
            yield (
                f"{self.name}: {_LM_EVAL} logs each sample once for each filter. Only {first} is scored, and "
                f"{self._other_filters} lines are left out. To score another, keep only its lines."
            )
        if self._repeats:
            yield (
                f"{self.name}: {self._repeats} lines from {_LM_EVAL} repeat a task under {first}. "
                f"They count as further "
                "samples, as from several runs. If they are copies, remove them."
            )
        if self._rewritten:
            yield (
                f"{self.name}: {self._rewritten} texts that {first} of {_LM_EVAL} made do not start with the prompt, "
                f"so "
                "they are taken as middles."
            )


def _text_in(doc: Mapping[str, Any], name: str, default: str) -> str:
    value = doc.get(name)
    return value if isinstance(value, str) else default


def _require_the_same_code(doc: Mapping[str, Any], problem: Problem, place: str) -> None:
    for name, code in (("prompt", problem.prompt), ("suffix", problem.suffix)):
        if _text_in(doc, name, code) != code:
            raise FimError(
                f"{place}: the {name} in 'doc' is not that of task {problem.task_id!r} here, so the samples are for "
                f"another set with the same ids. Give the one that {_LM_EVAL} read, with --problems."
            )


def _texts(item: Mapping[str, Any], name: str, place: str) -> list[str]:
    """Each field has an entry for each request, and a task that generates makes one. A filter may keep one text."""
    match item[name]:
        case [str(text)]:
            return [text]
        case [[*texts]] if texts and all(isinstance(text, str) for text in texts):
            return texts
    raise FimError(
        f"{place}: {name!r} is {short_repr(item[name])}, and not the texts of one request. "
        f"Give {_LM_EVAL}'s samples of a "
        "task whose output_type is generate_until."
    )


# --- The output of OpenAI's Batch API, and of vLLM's run-batch: one line a request, in any order.

_REPEAT = re.compile(r"@[0-9]+\Z")  # not #, which some tasks' own ids end in
_ENDED_BY_THE_SERVER = ("content_filter", "error", "abort")


class BatchOutput(Reader):
    _failed = 0
    _first_failure = ""
    _first_repeat = ""

    @functools.cached_property
    def _first_ids(self) -> dict[str, object]:
        """The custom_id of each task's first answer. To keep them all, memory would grow with the samples."""
        return {}

    @functools.cached_property
    def _counts(self) -> Counter[str]:
        """Samples, by task id."""
        return Counter()

    def knows(self, item: Item) -> bool:
        if isinstance(item, list) or "custom_id" not in item:
            return False
        return "response" in item or "error" in item or "body" in item

    def read(self, item: Mapping[str, Any], place: str) -> Iterable[Sample]:
        if "response" not in item and "error" not in item:
            raise FimError(f"{place}: this is a batch's request, with no response. Give the batch's output file.")
        problem = self._problem(item["custom_id"], place)
        match item:
            case {"error": error} if error:
                self._fail(item, place, f"failed with {_message(error)}")
            case {"response": {"status_code": status} as response} if str(status) != "200":
                self._fail(item, place, f"got status {short_repr(status)} and {_message(response.get('body'))}")
            case {"response": {"body": {"choices": [_, *_] as choices}}}:
                self._note_a_repeat(item["custom_id"], problem, place)
                for choice in choices:
                    yield from self._sample(item, choice, problem, place)
            case {"response": None | {"body": None | {"error": _} | {"choices": []}}}:
                self._fail(item, place, "got no answer")
            case _:
                raise FimError(
                    f"{place}: read as a batch's output, but there is no response.body.choices. Send the requests to "
                    "/v1/completions or /v1/chat/completions, or write each reply's text as `completion`."
                )

    def _problem(self, custom_id: object, place: str) -> Problem:
        """An id is taken whole if some task has it."""
        task_id = str(custom_id)
        try:
            if task_id not in self.tasks.benchmark_for(task_id, place).problems:
                task_id = _REPEAT.sub("", task_id)
            return self.tasks.find(task_id, place)
        except FimError as error:
            raise FimError(
                f"{error} In a batch's output, `custom_id` must be the task id, and may end in @0, @1 and so on."
            ) from None

    def _note_a_repeat(self, custom_id: object, problem: Problem, place: str) -> None:
        if not self._counts.get(problem.task_id):
            self._first_ids[problem.task_id] = custom_id
        elif self._first_ids[problem.task_id] == custom_id and not self._first_repeat:
            self._first_repeat = f"{place}: request {short_repr(custom_id)} has a second answer."

    def _sample(self, item: Mapping[str, Any], choice: object, problem: Problem, place: str) -> Iterable[Sample]:
        reason = choice.get("finish_reason") if isinstance(choice, Mapping) else None
        match choice:
            case {"message": {"content": str(text)}, "finish_reason": "length"} if not text or has_unfinished_reasoning(
                text
            ):
                self._fail(item, place, "reached its token limit before the answer began")
            case {"text": str(text)} | {"message": {"content": str(text)}} if reason not in _ENDED_BY_THE_SERVER:
                self._counts[problem.task_id] += 1
                record = {"task_id": problem.task_id, "completion": text, "custom_id": item["custom_id"]}
                yield place, record | {"finish_reason": reason}
            case _:
                self._fail(item, place, f"has a choice with no finished text, and finish_reason {short_repr(reason)}")

    def _fail(self, item: Mapping[str, Any], place: str, words: str) -> None:
        self._failed += 1
        self._first_failure = self._first_failure or f"{place}: request {short_repr(item['custom_id'])} {words}."

    def finish(self) -> Iterable[Sample]:
        if self._failed and not self._counts:
            raise FimError(f"{self._first_failure} No request of this batch has an answer. Send them again.")
        return ()

    def require_whole(self) -> None:
        if self._failed:
            raise FimError(
                f"{self._first_failure} Failures in this batch: {self._failed}. Send those requests again and put the "
                "new lines in their place, or leave them out with --partial (partial=True in Python)."
            )

    def warnings(self) -> Iterable[str]:
        if self._first_repeat:
            yield (
                f"{self._first_repeat} Such lines count as further samples, as from several batches. If they are "
                "copies, remove them."
            )
        if self._failed:
            yield (
                f"{self._first_failure} Failures in this batch: {self._failed}. They are left out, so the score is "
                "too high if the harder tasks failed more."
            )
        elif len(set(self._counts.values())) > 1:
            task_id, fewest = self._counts.most_common()[-1]
            yield (
                f"{self.name}: in this batch's output, tasks have up to {max(self._counts.values())} samples, and "
                f"{task_id} has {fewest}. Check the batch's error file for requests that failed."
            )


def _message(error: object) -> str:
    match error:
        case {"error": inner} | {"message": inner}:
            return _message(inner)
    return short_repr(error, 160) if error else "no message"


# --- What a benchmark's own scripts write: each published record, with the model's text in one more field.
# ---
# --- CrossCodeEval's add `pred`, RepoCoder's `choices`, and Qwen's for SantaCoder FIM `model_gen`.

_FIELDS = ("pred", "choices", "model_gen")
_QWEN_PROTOCOL = "santacoder-qwen"


class _Line(NamedTuple):
    place: str
    record: Mapping[str, Any]


class Predictions(Reader):
    """Where no benchmark is given, the file's records are the problems, so its lines wait for its end."""

    _waiting: list[_Line] | None = None

    def knows(self, item: Item) -> bool:
        if isinstance(item, list) or not any(name in item for name in _FIELDS):
            return False
        return kind_of(item) is not None or ("pred" in item and "task_id" in item)

    def read(self, item: Mapping[str, Any], place: str) -> Iterable[Sample]:
        if kind_of(item) is None:  # some scripts keep only the id
            return _samples(_Line(place, item), self.tasks.find(task_id_of(item, place), place))
        if self.tasks.benchmark:
            return _samples(_Line(place, item), self.tasks.find_record(item, place))
        self._waiting = self._waiting or []
        self._waiting.append(_Line(place, item))
        return ()

    def finish(self) -> Iterable[Sample]:
        if not self._waiting:
            return
        self.tasks.benchmark = self.tasks.benchmark or self._benchmark_of(self._waiting)
        for line in self._waiting:
            yield from _samples(line, self.tasks.find_record(line.record, line.place))

    def _benchmark_of(self, lines: list[_Line]) -> Benchmark:
        """The file itself where it can serve, since a report can then read the problems from it again."""
        records = {_problem_of(line): line.record for line in lines}
        if os.path.isfile(self.name) and len(records) == len(lines):
            return find_benchmark(Path(self.name))
        return find_benchmark(list(records.values()))


def _problem_of(line: _Line) -> Problem:
    kind = kind_of(line.record)
    assert kind
    return kind.read(Entry(line.record, line.place))


def _samples(line: _Line, problem: Problem) -> list[Sample]:
    place, record = line
    sample = {"task_id": problem.task_id}
    if "pred" in record:
        return [(place, sample | {"completion": text_field(record, "pred", place)})]
    if "model_gen" in record:
        return [(place, sample | {"completion": text_field(record, "model_gen", place), "prompted_as": _QWEN_PROTOCOL})]
    choices = record["choices"]
    if not choices or not isinstance(choices, list) or not all(isinstance(choice, Mapping) for choice in choices):
        raise FimError(f"{place}: 'choices' is {short_repr(choices)}. Give a list of objects, each with a `text`.")
    return [(place, sample | {"completion": text_field(choice, "text", f"{place}, choices")}) for choice in choices]


# --- Samples as other tools write them, made into records with `task_id` and `completion`.

READERS: tuple[type[Reader], ...] = (Generations, LoggedSamples, BatchOutput, Solutions, Predictions)


class Converter:
    """Reads one source, once. A record that has a `completion`, or that no reader knows, is left as it is."""

    def __init__(self, name: str, tasks: Tasks) -> None:
        self._programs = Programs(name, tasks)
        self._readers = [reader(name, tasks, self._programs) for reader in READERS]

    def samples(self, source: Source) -> Iterator[Sample]:
        try:
            for place, item in _of_one_shape(_items(source)):
                if not isinstance(item, list) and "completion" in item:
                    yield place, item
                elif reader := next((reader for reader in self._readers if reader.knows(item)), None):
                    yield from reader.read(item, place)
                else:
                    yield place, cast(Record, item)  # every list has a reader
            for reader in self._readers:
                yield from reader.finish()
        finally:
            for reader in self._readers:
                reader.close()

    def warnings(self) -> list[str]:
        return [*(warning for reader in self._readers for warning in reader.warnings()), *self._programs.warnings()]

    def require_whole(self) -> None:
        """Refuses what only --partial allows."""
        for reader in self._readers:
            reader.require_whole()


def _items(source: Source) -> Iterator[tuple[str, Item]]:
    """Each after its place for messages."""
    if isinstance(source, str | os.PathLike):
        for line, value in read_records_or_lists(source):
            yield f"{source}, line {line}", value
        return
    for index, item in enumerate(source):
        place = f"samples[{index}]"
        yield place, item if isinstance(item, list) else given_record(item, place)


def _of_one_shape(items: Iterator[tuple[str, Item]]) -> Iterator[tuple[str, Item]]:
    """An object among lists would shift their positions."""
    are_lists = None
    for place, item in items:
        if are_lists is None:
            are_lists = isinstance(item, list)
        elif isinstance(item, list) != are_lists:
            raise FimError(f"{place}: {short_repr(item, 50)} mixes lists and objects. Write one object a sample.")
        yield place, item
