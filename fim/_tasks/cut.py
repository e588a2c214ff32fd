"""The call that `fim-eval build --from` makes."""

from collections.abc import Mapping
from typing import Any

from fim._tasks import cutting
from fim._tasks.cutting import Task as Task

Cutting = cutting.TaskSet


def cut_tasks(folder: str, count: int, since: str | None, options: Mapping[str, Any]) -> Cutting:
    return cutting.cut_tasks(folder, count=count, since=since, **options)
