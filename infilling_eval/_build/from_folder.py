"""Cutting a benchmark from the user's own code. docs/benchmarks.md gives the rules."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fim import Task, TaskSet, cut_tasks
from fim._base.errors import FimError
from fim._base.jsonl import write_records
from fim._base.records import Record
from infilling_eval._benchmarks.benchmark import digest
from infilling_eval._build.tested import cut_tested_tasks
from infilling_eval._judges.judge import JudgeConfig
from infilling_eval._records import REPOSITORY, ContextFile, Problem

_ID_PREFIX = "own/"  # a bare path could start as a published benchmark's ids do


class FolderTasks(list[Problem]):
    """The tasks that were cut from a folder. `summary` is what `fim-eval build --json` prints."""

    summary: dict[str, Any]


def build_from_folder(
    folder: Path, output: Path | None, options: Mapping[str, Any], test_command: str | None, judge_config: JudgeConfig
) -> FolderTasks:
    """Cuts tasks from a folder, and writes them to any `output`. `options` are for `fim.cut_tasks`."""
    tested = None
    if test_command is not None:
        tested = cut_tested_tasks(folder, output, test_command, options, judge_config)
    cutting = tested.cutting if tested else cut_tasks(folder, **options)
    count, since = options.get("count"), options.get("since")
    if not cutting.tasks:
        raise FimError(_why_none(folder, since, cutting))
    problems = FolderTasks(map(_problem, cutting.tasks))
    if tested:
        for index, test in enumerate(tested.tests):
            problems[index] = dataclasses.replace(problems[index], test=test, test_kind=REPOSITORY)
    warnings = list(cutting.warnings)
    if count is not None and len(problems) < count:
        by_tests = f"--count is {count:,}, but the tests check only {len(problems):,} middle(s). Lower --count."
        warnings.append(by_tests if tested else _why_fewer(count, since, cutting))
    problems.summary = {
        "output": None if output is None else str(output),
        "tasks": len(problems),
        "sha256": digest(problems),
        "published": False,
        "since": cutting.commit,
        "files": len({problem.path for problem in problems}),
        "folder_files": cutting.folder_files,
        "files_looked_at": cutting.files_looked_at,
        "languages": _counts(problem.language for problem in problems),
        "kinds": _counts(problem.kind for problem in problems),
        "with_context": sum(bool(problem.files) for problem in problems),
        "in_prompt": sum(map(is_in_prompt, problems)),
        "left_out": cutting.left_out,
        "left_out_in_words": cutting.left_out_in_words,
        "warnings": warnings,
    }
    if tested:
        problems.summary["tests"] = tested.funnel
    if output is not None:
        write_records(output, map(_record, problems, cutting.tasks))
    return problems


def is_in_prompt(problem: Problem) -> bool:
    """Whether its middle stands word for word in the prefix, the suffix or one of the other files.

    The whitespace at the middle's two ends is ignored, as exact match ignores it. An empty middle is no copy.
    """
    middle = (problem.canonical_solution or "").strip()
    shown = (problem.prompt, problem.suffix, problem.retrieved, *(file.text for file in problem.files))
    return bool(middle) and any(middle in text for text in shown)


def _problem(task: Task) -> Problem:
    return Problem(
        task_id=_ID_PREFIX + task.name,
        prompt=task.prefix,
        suffix=task.suffix,
        canonical_solution=task.middle,
        language=task.language,
        repo=task.repo,
        path=task.path,
        files=tuple(ContextFile(file.path, file.text) for file in task.files),
        kind=task.kind,
    )


def _record(problem: Problem, task: Task) -> Record:
    """Returns a task's record. It has the language even where that is the default, for whoever sorts the file."""
    further = {"language": problem.language, "in_prompt": is_in_prompt(problem), "cut_from": task.cut_from}
    return problem.to_dict() | further


def _counts(values: Iterable[str]) -> dict[str, int]:
    return dict(Counter(values).most_common())


def _why_none(folder: Path, since: str | None, cutting: TaskSet) -> str:
    if since is None:
        problem = f"No task can be cut from {folder}"
        remedy = "Check the folder,"
    else:
        problem = f"No task can be cut from lines that were added to {folder} since {since}"
        remedy = "A line that was moved, copied or re-indented is not new. Give an earlier --since, or check"
    return (
        f"{problem}. Left out: {cutting.left_out_in_words}. {remedy} --include, --exclude, --filter, --middle and "
        "--max-middle-tokens."
    )


def _why_fewer(count: int, since: str | None, cutting: TaskSet) -> str:
    lines, remedy = "line", "Give more code"
    if since is not None:
        lines, remedy = "new line", "Give an earlier --since"
    return (
        f"--count is {count:,}, but there are only {len(cutting.tasks):,} task(s): no two start in the same line, and "
        f"each {lines} that suits --middle has one. {remedy}, or lower --count."
    )
