"""A whole generation run."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

import filelock

from fim._base.errors import FimError
from infilling_eval._benchmarks.catalog import Benchmark, digest
from infilling_eval._generate.recipe import Failed, Job, Recipe, Reply
from infilling_eval._generate.store import Store

_FAILING_TASKS = 8  # in a row, at which the run gives up
_MANY_AT_LIMIT, _MANY_SENTINELS = 0.2, 0.05


class Backend(Protocol):
    @property
    def address(self) -> str | None: ...
    def complete(self, jobs: Iterable[Job]) -> Iterator[tuple[Job, Reply | Failed]]: ...


def generate(
    benchmark: Benchmark,
    recipe: Recipe,
    backend: Backend,
    output: Path,
    limit: int | None,
    progress: Callable[[str, int], Callable[[], None]],
) -> dict[str, Any]:
    identity = {
        "benchmark": benchmark.name,
        "benchmark_sha256": digest(benchmark.problems.values()),
        **recipe.to_json(),
    }
    with _alone(output):
        store = Store(output, identity, backend.address)
        problems = list(benchmark.problems.values())[:limit]
        jobs = [Job(p, n) for p in problems for n in range(recipe.samples_per_task) if (p.task_id, n) not in store.done]
        before, step = len(store.done), progress("samples", len(jobs))
        failure, failing = "", set[str]()
        for job, reply in backend.complete(jobs):
            step()
            if isinstance(reply, Failed):
                failure = f"{job.problem.task_id}: {reply}"
                # Once the settings have worked, a refusal is about its own task, and must not hold up the rest.
                if not (reply.is_refusal and store.done):
                    failing.add(job.problem.task_id)
                if len(failing) == _FAILING_TASKS:
                    break
                continue
            text, reason = recipe.cut(reply)
            store.add(
                {"task_id": job.problem.task_id, "completion": text, "finish_reason": reason, "sample": job.sample}
            )
            failing.clear()
    if missing := len(jobs) - (len(store.done) - before):
        advice = "leave out --send-suffix" if recipe.send_suffix and "suffix" in failure.lower() else "mend the cause"
        raise FimError(
            f"{missing} of {len(jobs)} samples are still missing; no failed request was written. The last failure was "
            f"{failure}. To fetch the rest, {advice} and run the command again."
        )
    return {
        "samples": len(store.done),
        "new": len(jobs),
        "partial": len({task for task, _ in store.done}) < len(benchmark.problems),
        "at_token_limit": store.counts["length"],
        "with_sentinel_text": store.counts["sentinel"],
        "output": str(output),
        "settings": str(store.settings_path),
        "warnings": list(_warnings(store, recipe)),
    }


@contextlib.contextmanager
def _alone(output: Path) -> Iterator[None]:
    if output.suffix.lower() == ".gz" or (output.exists() and not output.is_file()):
        raise FimError(f"Samples are appended as they arrive, which {output} does not allow. Give a plain .jsonl file.")
    lock = filelock.FileLock(output.with_name(f".{output.name}.lock"), timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise FimError(f"Another run is writing {output}. Wait for it, or choose another -o.") from None
    try:
        yield
    finally:
        lock.release()
        Path(lock.lock_file).unlink(missing_ok=True)


def _warnings(store: Store, recipe: Recipe) -> Iterator[str]:
    total, remedy = len(store.done), f"That usually means that the preset, {recipe.preset.name}, is not this model's."
    if len(store.servers) > 1:
        yield f"The samples come from {' and '.join(store.servers)}. Check that each served the same model."
    if (count := store.counts["length"]) > total * _MANY_AT_LIMIT:
        yield f"{count} of {total} samples hit the token limit. {remedy} If it is, raise --max-tokens."
    if (count := store.counts["sentinel"]) > total * _MANY_SENTINELS:
        yield f"{count} of {total} samples contain another family's sentinel text. {remedy} See `fim presets`."
