"""Importers for the tools that write one JSON object per sample or request."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from fim._base.errors import FimError, short_repr
from infilling_eval._benchmarks.benchmark import Benchmark
from infilling_eval._benchmarks.catalog import kind_of
from infilling_eval._benchmarks.problems import task_id_of
from infilling_eval._benchmarks.records import Entry, text_field
from infilling_eval._benchmarks.registry import find_benchmark
from infilling_eval._postprocess.chat import has_unfinished_reasoning
from infilling_eval._records import Problem
from infilling_eval._score.importers.importer import Importer, Item, Located

_OPENS_INDENTED = re.compile(r"[\r\n]*[ \t]+\S")


_LM_EVAL = "lm-evaluation-harness"


_REPEAT = re.compile(r"@[0-9]+\Z")  # not #, which some tasks' own ids end in
_ENDED_BY_THE_SERVER = ("content_filter", "error", "abort")


_FIELDS = ("pred", "choices", "model_gen")
_QWEN_PROTOCOL = "santacoder-qwen"


class EvalplusSolutions(Importer):
    """evalplus's samples: `task_id`, and a whole program as `solution`."""

    _count = 0
    _bodies = 0  # the solutions that open as no program does
    _first_body = ""

    def accepts(self, item: Item) -> bool:
        return not isinstance(item, list) and "solution" in item

    def read(self, item: Mapping[str, Any], place: str) -> Iterable[Located]:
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

    def finish(self) -> Iterable[Located]:
        if self._bodies > self._count / 2:
            raise FimError(
                f"{self._first_body}: 'solution' is evalplus's name for a whole program, but {self._bodies} of the "
                f"{self._count} open with an indented line. If they are middles, rename the field to 'completion'."
            )
        return ()


class LmEvalSamples(Importer):
    """lm-evaluation-harness's --log_samples: one line for each document and filter.

    `resps` has what the model wrote, and `filtered_resps` what the harness scored. Its HumanEval tasks make whole
    programs there, after cutting a chat model's reply at the fence.
    """

    _filter: str | None = None  # the first line's, which is the one that is read
    _other_filters = 0  # lines
    _repeats = 0  # lines
    _rewritten = 0  # samples that a filter changed into something other than a program

    @functools.cached_property
    def _seen(self) -> dict[str, int]:
        """A hash of the replies on each task's last line."""
        return {}

    def accepts(self, item: Item) -> bool:
        return not isinstance(item, list) and "doc" in item and ("filtered_resps" in item or "resps" in item)

    def read(self, item: Mapping[str, Any], place: str) -> Iterable[Located]:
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
        """Returns whether a line is of another filter than the first line's.

        Early versions do not name the filter. There, only the same replies show it.
        """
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
                "They count as further samples, as from several runs. If they are copies, remove them."
            )
        if self._rewritten:
            yield (
                f"{self.name}: {self._rewritten} texts that {first} of {_LM_EVAL} made do not start with the prompt, "
                "so they are taken as middles."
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
    """Returns a field's texts. It has an entry per request, and a generating task makes one. A filter may keep one
    text.
    """
    match item[name]:
        case [str(text)]:
            return [text]
        case [[*texts]] if texts and all(isinstance(text, str) for text in texts):
            return texts
    raise FimError(
        f"{place}: {name!r} is {short_repr(item[name])}, and not the texts of one request. "
        f"Give {_LM_EVAL}'s samples of a task whose output_type is generate_until."
    )


class BatchOutput(Importer):
    """The output of OpenAI's Batch API, and of vLLM's run-batch: one line per request, in any order."""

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

    def accepts(self, item: Item) -> bool:
        if isinstance(item, list) or "custom_id" not in item:
            return False
        return "response" in item or "error" in item or "body" in item

    def read(self, item: Mapping[str, Any], place: str) -> Iterable[Located]:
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
        """Returns the task of a `custom_id`, which is taken whole if some task has that id."""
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

    def _sample(self, item: Mapping[str, Any], choice: object, problem: Problem, place: str) -> Iterable[Located]:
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

    def finish(self) -> Iterable[Located]:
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


class _Line(NamedTuple):
    place: str
    record: Mapping[str, Any]


class Predictions(Importer):
    """What a benchmark's own scripts write: each published record, with the model's text in one more field.

    CrossCodeEval's add `pred`, RepoCoder's `choices`, and Qwen's for SantaCoder FIM `model_gen`. Where no benchmark is
    given, the file's records are the problems, so its lines wait for its end.
    """

    _waiting: list[_Line] | None = None

    def accepts(self, item: Item) -> bool:
        if isinstance(item, list) or not any(name in item for name in _FIELDS):
            return False
        return kind_of(item) is not None or ("pred" in item and "task_id" in item)

    def read(self, item: Mapping[str, Any], place: str) -> Iterable[Located]:
        if kind_of(item) is None:  # some scripts keep only the id
            return _samples(_Line(place, item), self.tasks.find(task_id_of(item, place), place))
        if self.tasks.benchmark:
            return _samples(_Line(place, item), self.tasks.find_record(item, place))
        self._waiting = self._waiting or []
        self._waiting.append(_Line(place, item))
        return ()

    def finish(self) -> Iterable[Located]:
        if not self._waiting:
            return
        self.tasks.benchmark = self.tasks.benchmark or self._benchmark_of(self._waiting)
        for line in self._waiting:
            yield from _samples(line, self.tasks.find_record(line.record, line.place))

    def _benchmark_of(self, lines: list[_Line]) -> Benchmark:
        """Returns the lines' problems: from the file itself if it can serve, so that a report can read them again."""
        records = {_problem_of(line): line.record for line in lines}
        if os.path.isfile(self.name) and len(records) == len(lines):
            return find_benchmark(Path(self.name))
        return find_benchmark(list(records.values()))


def _problem_of(line: _Line) -> Problem:
    kind = kind_of(line.record)
    assert kind
    return kind.read(Entry(line.record, line.place))


def _samples(line: _Line, problem: Problem) -> list[Located]:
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
