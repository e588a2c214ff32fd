"""The settings of a scoring run, checked."""

import contextlib
import math
import numbers
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from fim._base.errors import FimError, short_repr
from fim._base.parallel import worker_count
from fim._base.validation import check_bool, check_int, check_line, check_path, check_size, choose
from infilling_eval._benchmarks.protocol_registry import protocol_named
from infilling_eval._judges.python import Rules
from infilling_eval._postprocess import STEPS
from infilling_eval._sandbox.client import ISOLATIONS

DEFAULT_KS = (1, 10, 100)
DEFAULT_MEMORY = "1GiB"

_LARGEST_MEMORY = 2**62  # a resource limit must fit in a signed 64-bit number


@dataclass(frozen=True)
class ScoringConfig:
    """One that can change a program's verdict also belongs in the journal's `Conditions`."""

    k: tuple[int, ...]
    workers: int
    timeout: float | None  # None to scale it from each reference solution's time
    memory: int
    partial: bool
    postprocess: tuple[str, ...]
    uses_default_steps: bool  # whether no step was named, not even `none`
    isolation: str
    protocol: str | None  # None for the benchmark's own
    tests: str
    cache: Path | None
    scheduler: str | None
    rules: Rules  # for Python tests that define `check`
    keeps_broken_tasks: bool = False  # those whose own reference fails, as the reference harness does


def check_options(
    *,
    workers: int | None,
    timeout: float | str,
    memory: int | str,
    postprocess: str | Iterable[str],
    isolation: str,
    tests: str,
    k: int | Iterable[int] | str = DEFAULT_KS,
    partial: bool = False,
    protocol: str | None = None,
    cache: str | os.PathLike[str] | None = None,
    scheduler: str | None = None,
    reject_always_equal: bool = True,
) -> ScoringConfig:
    names = [postprocess] if isinstance(postprocess, str) else list(postprocess)
    return ScoringConfig(
        postprocess=_steps(names),
        uses_default_steps=not names,
        k=_ks(k),
        workers=worker_count(workers),
        timeout=None if str(timeout).lower() == "auto" else seconds(timeout),
        memory=min(check_size("--memory", memory), _LARGEST_MEMORY),
        partial=partial,
        isolation=choose("--isolation value", isolation, ISOLATIONS),
        protocol=None if protocol is None else protocol_named(protocol).name,
        tests=choose("--tests value", tests, ("base", "plus")),
        cache=None if cache is None else check_path("--cache", cache),
        scheduler=None if scheduler is None else check_line("--scheduler", scheduler),
        rules=Rules(check_bool("reject_always_equal", reject_always_equal)),
    )


def seconds(timeout: float | str) -> float:
    with contextlib.suppress(TypeError, ValueError):
        if 0 < float(timeout) < math.inf:
            return float(timeout)
    raise FimError(f"--timeout is {short_repr(timeout)}; give a number of seconds above 0, or auto.")


def _steps(names: list[str]) -> tuple[str, ...]:
    steps = [choose("--postprocess step", name, ["none", *STEPS]) for name in names]
    return tuple(step for step in steps if step != "none")


def _ks(k: int | Iterable[int] | str) -> tuple[int, ...]:
    try:
        if isinstance(k, str):  # the reference's command also takes "[1, 10]"
            values = [int(part) for part in k.strip("[]() ,").split(",")]
        elif isinstance(k, int | numbers.Integral):
            values = [k]
        else:
            values = list(k)
    except (TypeError, ValueError):
        values = []
    if not values:
        raise FimError(f"--k is {short_repr(k)}; give whole numbers, such as 1,10,100.")
    return tuple(sorted({check_int("--k", value, 1) for value in values}))
