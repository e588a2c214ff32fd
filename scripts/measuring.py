"""What the benchmark scripts share."""

import contextlib
import json
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import psutil

BIN = Path(sys.executable).parent
NOTHING_DROPPED = "--filter", "none", "--decontaminate", "none"


class Usage(NamedTuple):
    seconds: float
    largest: float  # the peak memory of the largest process, in MB
    total: float  # and of all of them together


def command(*words: object) -> Usage:
    """Run a whole command, start-up included."""
    started, largest, total = time.perf_counter(), 0, 0
    process = psutil.Popen(list(map(str, words)), stdout=subprocess.DEVNULL)
    while True:
        with contextlib.suppress(psutil.TimeoutExpired):
            status = process.wait(0.2)
            break
        with contextlib.suppress(psutil.Error):
            sizes = [member.memory_info().rss for member in (process, *process.children(recursive=True))]
            largest, total = max(largest, *sizes), max(total, sum(sizes))
    if status:
        sys.exit(f"{words} ended with status {status}")
    return Usage(time.perf_counter() - started, largest / 1e6, total / 1e6)


def run_transform(source: Path, *options: object, workers: int = 1) -> Usage:
    """Its output is removed."""
    out = source.with_name("out")
    usage = command(BIN / "fim", "transform", source, "-o", out, "--workers", workers, *options)
    shutil.rmtree(out)
    return usage


@contextlib.contextmanager
def local_cluster() -> Iterator[Any]:
    """Gives a client of a Dask scheduler in this process, which has two workers of one thread."""
    from distributed import Client, LocalCluster

    places = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **places) as cluster, Client(cluster) as client:
        yield client


def timed(function: Callable[[Any], object], items: Iterable[Any]) -> float:
    started = time.perf_counter()
    for item in items:
        function(item)
    return time.perf_counter() - started


def real_code() -> list[str]:
    """Every Python file of this interpreter and its installed packages, without exact duplicates."""
    texts: dict[str, None] = {}
    for folder in dict.fromkeys(map(sysconfig.get_path, ("stdlib", "purelib"))):
        for path in sorted(Path(folder).rglob("*.py")):
            with contextlib.suppress(UnicodeDecodeError, OSError):
                texts[path.read_bytes().decode()] = None
    return list(filter(None, texts))


def megabytes(texts: Iterable[str]) -> float:
    return sum(len(text.encode()) for text in texts) / 1e6


def write_lines(path: Path, records: Iterable[dict[str, Any]]) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.writelines(json.dumps(record) + "\n" for record in records)
    return path


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
