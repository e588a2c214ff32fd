"""Refusing a cluster on which a verdict could depend on the worker that reached it."""

from collections.abc import Iterator

from fim._base.errors import FimError, brief
from infilling_eval._score.cluster_worker import Readiness

_PACKAGES_SHOWN = 4


def require_alike(first_address: str, first: Readiness, address: str, other: Readiness) -> None:
    """Their processors may differ."""
    difference = next(_differences(first, other), None)
    if difference:
        raise FimError(
            f"The workers {first_address} and {address} differ, so there is no score: {difference}. Give every worker "
            "the same image or environment, or retire those that differ, and run the command again to resume."
        )


def _differences(first: Readiness, second: Readiness) -> Iterator[str]:
    for ours, theirs, name in (first, second, "first"), (second, first, "second"):
        for reason, task_ids in ours.left_out.items():
            if task_ids != theirs.left_out.get(reason):
                yield f"the {name} cannot run {len(task_ids):,} of the tasks, since {reason.removesuffix('.')}"
    ours_by_name, theirs_by_name = _facts(first), _facts(second)
    for name in ours_by_name | theirs_by_name:
        our_value, their_value = ours_by_name.get(name, "absent"), theirs_by_name.get(name, "absent")
        if our_value != their_value:
            yield f"{name} is {our_value} on the first and {their_value} on the second"
    unshared = sorted(set(first.machine.packages) ^ set(second.machine.packages))
    if unshared:
        yield f"only one has {', '.join(map(brief, unshared[:_PACKAGES_SHOWN]))} in its site-packages"


def _facts(readiness: Readiness) -> dict[str, object]:
    facts: dict[str, object] = {"the system": readiness.machine.system, "Python": readiness.machine.python}
    facts["ulimit"] = ", ".join(readiness.machine.limits) or "ample"
    details = dict(readiness.details)
    for language, versions in details.pop("toolchains", {}).items():
        facts |= {f"{tool} for {language}": version for tool, version in versions.items()}
    return facts | {f"the confinement's {name}": value for name, value in details.items()}
