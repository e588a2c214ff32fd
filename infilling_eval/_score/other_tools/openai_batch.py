"""The output of OpenAI's Batch API, and of vLLM's run-batch: one line a request, in any order."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from fim._base.errors import FimError, brief
from infilling_eval._records import Problem
from infilling_eval._score.other_tools.reader import Item, Reader, Sample
from infilling_eval._score.postprocess.chat import has_unfinished_reasoning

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
                self._fail(item, place, f"got status {brief(status)} and {_message(response.get('body'))}")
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
            self._first_repeat = f"{place}: request {brief(custom_id)} has a second answer."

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
                self._fail(item, place, f"has a choice with no finished text, and finish_reason {brief(reason)}")

    def _fail(self, item: Mapping[str, Any], place: str, words: str) -> None:
        self._failed += 1
        self._first_failure = self._first_failure or f"{place}: request {brief(item['custom_id'])} {words}."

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
    return brief(error, 160) if error else "no message"
