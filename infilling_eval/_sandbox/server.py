"""A small process that runs one sample at a time. It cleans up and ends when its standard input closes."""

import os
import sys
from collections.abc import Callable
from typing import IO, Any

from . import program
from .protocol import Ending, Hangup, receive, send
from .watch import DISK_FULL, empty, is_too_full


def main() -> None:
    if sys.platform == "linux":
        _fix_addresses()
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Samples inherit these: reading fails, as in the reference harness, and what is printed goes nowhere.
    for handle in (0, 1, 2):
        os.dup2(nowhere := os.open(os.devnull, os.O_WRONLY), handle)
        os.close(nowhere)
    home = os.getcwd()
    try:
        try:
            _serve(requests, replies)
        except Exception as error:
            send(replies, {"error": str(error) if isinstance(error, OSError) else repr(error)})
    except Hangup:
        pass
    finally:
        os.chdir(os.path.dirname(home))
        empty(home)
        os.rmdir(home)
        os._exit(0)


def _fix_addresses() -> None:
    """Before Python 3.12, the hash of None is its address, and so is a set's order that depends on it."""
    try:
        from . import kernel
    except ImportError:  # a Python without ctypes can still run basic isolation
        return
    if kernel.fix_addresses():
        os.execv(sys.executable, sys.orig_argv)


def _serve(requests: IO[bytes], replies: IO[bytes]) -> None:
    config = receive(requests)
    scratch = config["scratch"]
    os.mkdir(scratch)
    start = _strict if config["isolation"] == "strict" else _basic
    details, run, next_job = start(config, requests, replies)
    send(replies, details)
    while True:
        outcome, detail, seconds = run(*next_job())
        if os.path.isdir(scratch) and os.listdir(scratch):
            if is_too_full(scratch):  # however quickly it ended, the same program gets the same verdict
                outcome, detail = "limit", DISK_FULL
            empty(scratch)
        send(replies, (outcome, detail.replace(config["home"], "~"), seconds))


Started = tuple[dict[str, Any], Callable[[str, float], Ending], Callable[[], tuple[str, float]]]


def _strict(config: dict[str, Any], requests: IO[bytes], replies: IO[bytes]) -> Started:
    from .strict import Strict

    program.prepare(config["paths"])
    runner = Strict(config, requests.fileno(), [requests.fileno(), replies.fileno()])
    return runner.details, runner.run, lambda: receive(requests)


def _basic(config: dict[str, Any], requests: IO[bytes], replies: IO[bytes]) -> Started:
    import queue
    import threading

    from .basic import Basic

    jobs: queue.SimpleQueue[tuple[str, float] | None] = queue.SimpleQueue()
    hung_up = threading.Event()

    def listen() -> None:  # Windows cannot poll a pipe, so a thread notices the hang-up
        try:
            while True:
                jobs.put(receive(requests))
        except Hangup:
            hung_up.set()
            jobs.put(None)

    def next_job() -> tuple[str, float]:
        if job := jobs.get():
            return job
        raise Hangup

    threading.Thread(target=listen, daemon=True).start()
    runner = Basic(config, dict(os.environ), hung_up)
    return runner.details, runner.run, next_job
