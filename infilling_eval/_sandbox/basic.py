"""Basic isolation: a fresh interpreter a sample, with only what every platform has."""

import contextlib
import marshal
import os
import subprocess
import threading
import time
from typing import Any

from .program import READY
from .protocol import REPORT_LIMIT, Ending, Hangup, python_command, read_report
from .watch import INTERVAL, Watch

_START_LIMIT = 60


class Basic:
    def __init__(self, config: dict[str, Any], environment: dict[str, str], hung_up: threading.Event) -> None:
        self._config = config
        self._environment = environment
        self._hung_up = hung_up
        self.details = {"memory": config["memory"]}

    def run(self, source: str, limit: float) -> Ending:
        config, token = self._config, os.urandom(16)
        os.makedirs(config["scratch"], exist_ok=True)
        job_path, report_path = (os.path.join(config["home"], name) for name in ("job", "report"))
        with open(job_path, "w+b") as job, open(report_path, "w+b", buffering=0) as report:
            marshal.dump((source, report_path, token, config["memory"], config["paths"]), job)
            job.seek(0)
            process = subprocess.Popen(
                python_command("program"),
                stdin=job,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=config["scratch"],
                env=self._environment,
                start_new_session=True,
            )
            try:
                breach, seconds = self._wait(process, report.fileno(), limit)
            finally:
                if hasattr(os, "killpg"):
                    with contextlib.suppress(OSError):
                        os.killpg(process.pid, 9)
                process.kill()
                process.wait()
            return *(breach or read_report(report.read(REPORT_LIMIT), token, process.returncode)), seconds

    def _wait(
        self, process: subprocess.Popen[bytes], report: int, limit: float
    ) -> tuple[tuple[str, str] | None, float]:
        started = time.monotonic()
        while os.fstat(report).st_size < len(READY) and process.poll() is None:
            if time.monotonic() - started > _START_LIMIT:
                raise OSError(f"an interpreter did not start within {_START_LIMIT} s")
            time.sleep(0.002)
        watch = Watch(process.pid, self._config["scratch"], limit)
        breach = None
        while not breach:
            try:
                process.wait(INTERVAL)
                break
            except subprocess.TimeoutExpired:
                breach = watch.breach()
            if self._hung_up.is_set():
                raise Hangup
        return breach, watch.charged
