"""The settings of a scoring run, checked."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import dataclass

from fim._base.errors import FimError, brief
from fim._base.executors import worker_count
from fim._base.values import byte_size, choose, whole
from infilling_eval._score.pool import ISOLATIONS
from infilling_eval._score.postprocess import STEPS

DEFAULT_KS = (1, 10, 100)
DEFAULT_TIMEOUT = 3.0
DEFAULT_MEMORY = "1GiB"


@dataclass(frozen=True)
class Options:
    k: tuple[int, ...]
    workers: int
    timeout: float | None  # None to scale it from each reference solution's time
    memory: int
    partial: bool
    postprocess: tuple[str, ...]
    isolation: str


def check_options(
    k: int | Iterable[int] | str,
    workers: int | None,
    timeout: float | str,
    memory: int | str,
    partial: bool,
    postprocess: str | Iterable[str],
    isolation: str,
) -> Options:
    names = [postprocess] if isinstance(postprocess, str) else postprocess
    steps = [choose("--postprocess step", name, ["none", *STEPS]) for name in names]
    return Options(
        k=_ks(k),
        workers=worker_count(workers),
        timeout=None if str(timeout).lower() == "auto" else seconds(timeout),
        memory=min(byte_size("--memory", memory), 2**62),
        partial=partial,
        postprocess=tuple(step for step in steps if step != "none"),
        isolation=choose("--isolation value", isolation, ISOLATIONS),
    )


def seconds(timeout: float | str) -> float:
    try:
        if 0 < float(timeout) < math.inf:
            return float(timeout)
    except (TypeError, ValueError):
        pass
    raise FimError(f"--timeout is {brief(timeout)}; give a number of seconds above 0, or auto.")


def _ks(k: int | Iterable[int] | str) -> tuple[int, ...]:
    try:
        if isinstance(k, str):
            k = [int(part) for part in k.strip("[]() ,").split(",")]
        ks = [k] if isinstance(k, int | numbers.Integral) else list(k)
    except (TypeError, ValueError):
        ks = []
    if not ks:
        raise FimError(f"--k is {brief(k)}; give whole numbers, such as 1,10,100.")
    return tuple(sorted({whole("--k", value, 1) for value in ks}))
