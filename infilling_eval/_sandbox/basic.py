"""Basic isolation: a fresh interpreter per program, with only what every platform has."""

import contextlib
import marshal
import os
import queue
import signal
import subprocess
import threading
import time
from typing import IO, Any

from .program import READY, STOP_SIGNALS
from .protocol import (
    KILL_SIGNAL,
    REPORT_LIMIT,
    TOKEN_BYTES,
    Attempt,
    Config,
    Ending,
    Hangup,
    Job,
    python_command,
    read_report,
    receive,
    take_notes,
)
from .watch import INTERVAL, ProgramWatch

_START_LIMIT = 60  # seconds


class Basic:
    def __init__(self, config: Config, requests: IO[bytes]) -> None:
        self.details: dict[str, Any] = {"memory": config.memory}
        self._config = config
        self._environment = dict(os.environ)
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._hung_up = threading.Event()
        for number in STOP_SIGNALS:  # so that a server that is stopped ends its sample first
            signal.signal(number, signal.default_int_handler)
        # Windows cannot poll a pipe, so a thread notices the hang-up.
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()

    def next_job(self) -> Job:
        job = self._jobs.get()
        if job is None:
            raise Hangup
        return job

    def run(self, job: Job) -> Attempt:
        config = self._config
        token = os.urandom(TOKEN_BYTES)
        mark = os.urandom(TOKEN_BYTES)
        os.makedirs(config.scratch, exist_ok=True)
        job_path = os.path.join(config.home, "job")
        report_path = os.path.join(config.home, "report")
        with open(job_path, "w+b") as job_file, open(report_path, "w+b", buffering=0) as report:
            marshal.dump(
                (job.source, job.setup, report_path, token, mark, config.memory, config.package_paths), job_file
            )
            job_file.seek(0)
            process = self._start(job_file)
            try:
                _wait_until_ready(process, report)
                watch = ProgramWatch(process.pid, job.limit, config)
                breach = self._wait_for_end(process, watch)
            finally:
                _kill(process)
            data, notes = take_notes(report.read(REPORT_LIMIT), mark)
        ending = breach or read_report(data, token, process.returncode)
        return Attempt(ending._replace(seconds=watch.charged), notes, data, token, watch.timed_out_by_pause)

    def _listen(self, requests: IO[bytes]) -> None:
        try:
            while True:
                self._jobs.put(Job(*receive(requests)))
        except Hangup:
            self._hung_up.set()
            self._jobs.put(None)

    def _start(self, job_file: IO[bytes]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            python_command("program"),
            stdin=job_file,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=self._config.scratch,
            env=self._environment,
            start_new_session=True,
        )

    def _wait_for_end(self, process: subprocess.Popen[bytes], watch: ProgramWatch) -> Ending | None:
        """Returns the limit that the process broke, or None if it ended by itself."""
        while True:
            try:
                process.wait(INTERVAL)
                return None
            except subprocess.TimeoutExpired:
                breach = watch.breach()
            if self._hung_up.is_set():
                raise Hangup
            if breach:
                return breach


def _wait_until_ready(process: subprocess.Popen[bytes], report: IO[bytes]) -> None:
    """Waits until the program is about to run, so that it is not charged for the interpreter's start."""
    started = time.monotonic()
    while os.fstat(report.fileno()).st_size < len(READY) and process.poll() is None:
        if time.monotonic() - started > _START_LIMIT:
            raise OSError(f"an interpreter did not start within {_START_LIMIT} s")
        time.sleep(0.002)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kills a process, with its children where the platform has process groups."""
    if hasattr(os, "killpg"):
        with contextlib.suppress(OSError):
            os.killpg(process.pid, KILL_SIGNAL)
    process.kill()
    process.wait()
