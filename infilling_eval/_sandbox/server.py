"""The process that a client starts. It runs one thing at a time, and cleans up and ends when its input closes.

Launchers are imported only where they are used: not every platform can import each, and one's modules would make
another's forks slower.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import IO, Any

from . import scratch
from .attempts import settle_program
from .protocol import ASK, BEGIN, KEEP, RUN, Config, Hangup, Isolation, receive, send


def serve_programs() -> None:
    """Serves a `client.Sandbox`."""
    if sys.platform == "linux":
        _fix_addresses()
    with _connection() as (config, requests, replies):
        _run_programs(config, requests, replies)


def serve_commands() -> None:
    """Serves a `client.CommandSandbox`."""
    from .command_runner import CommandRunner

    with _connection() as (config, requests, replies):
        runner = CommandRunner(config, requests.fileno())
        verbs: dict[str, Callable[..., tuple[Any, ...]]] = {
            BEGIN: runner.begin,
            KEEP: runner.keep,
            RUN: runner.run,
            ASK: runner.ask,
        }
        try:
            send(replies, runner.details)
            while True:
                verb, *arguments = receive(requests)
                try:
                    send(replies, tuple(verbs[verb](*arguments)))
                except OSError as error:
                    _send_error(replies, error)
        finally:
            runner.end_services()


def _run_programs(config: Config, requests: IO[bytes], replies: IO[bytes]) -> None:
    """Answers each job in turn. Inlining this call would change how deep a program can recurse."""
    isolation = _start_isolation(config, requests, replies)
    send(replies, isolation.details)
    while True:
        ending = settle_program(isolation, isolation.next_job(), config)
        detail = ending.detail.replace(config.home, "~")  # the folder's name differs from run to run
        send(replies, (ending.outcome, detail, ending.seconds, ending.output))


def _start_isolation(config: Config, requests: IO[bytes], replies: IO[bytes]) -> Isolation:
    if config.isolation != "basic":
        from .strict import Strict

        return Strict(config, requests, replies)
    from .basic import Basic

    return Basic(config, requests)


def _fix_addresses() -> None:
    """Starts this process again without address randomisation.

    Before Python 3.12, the hash of None is its address, and a set's order can depend on that.
    """
    try:
        from . import kernel
    except ImportError:  # a Python without ctypes can still run basic isolation
        return
    if kernel.fix_addresses():
        os.execv(sys.executable, sys.orig_argv)


@contextlib.contextmanager
def _connection() -> Iterator[tuple[Config, IO[bytes], IO[bytes]]]:
    """Yields the config and the two streams. An error goes to the scorer; then the process cleans up and exits."""
    requests = os.fdopen(os.dup(0), "rb")
    replies = os.fdopen(os.dup(1), "wb")
    _silence_standard_streams()
    home = os.getcwd()
    try:
        try:
            config = Config(*receive(requests))
            os.mkdir(config.scratch, scratch.MODE)
            yield config, requests, replies
        except Exception as error:
            _send_error(replies, error)
    except Hangup:
        pass  # nobody is left to tell
    finally:
        os.chdir(os.path.dirname(home))
        scratch.remove_home(home)
        os._exit(0)


def _send_error(replies: IO[bytes], error: Exception) -> None:
    message = str(error) if isinstance(error, OSError) else repr(error)
    send(replies, {"error": message, "errno": getattr(error, "errno", None)})


def _silence_standard_streams() -> None:
    """Sets the streams that programs inherit: reading fails, as in the reference harness, and output is dropped."""
    for handle in (0, 1, 2):
        nowhere = os.open(os.devnull, os.O_WRONLY)
        os.dup2(nowhere, handle)
        os.close(nowhere)
