"""Runs a repository's pytest suite in the sandbox, each time on a new copy."""

import json
import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from fim._base.errors import FimError
from fim._base.terminal import one_cell, start_stage
from infilling_eval._judges.judge import DEFAULT_TIMEOUT, JudgeConfig
from infilling_eval._judges.repository import Environment, read_tree
from infilling_eval._judges.verdict import does_not_work, no_score
from infilling_eval._sandbox.client import CommandSandbox, SandboxError
from infilling_eval._sandbox.protocol import EXITED, Command, Finished

SHARED = -1  # in `PytestReport.lines`, in place of a test's number: at import, or in a fixture that tests share
SANDBOX_NOTE = (
    "Tests run in a sandbox, with no network, no services and none of your environment variables, "
    "and cannot make links or change file modes. "
    "They see only the tracked files, the Python code and the command's own environment."
)

_PLUGIN = Path(__file__).with_name("assets").joinpath("pytest_plugin.py").read_bytes()
_SUITE_SECONDS = 3600.0
_SLOWDOWN = 4  # a sample may take this many times as long as the reference, and --timeout more
_SECONDS_PER_TEST = 0.001  # pytest's own
_PROCESSES = 64
_ENTRIES = 40_000  # for the copy, its bytecode and the tests' temporary files
_COPY_TIME = 10**9  # of every file in a copy, so that bytecode stays valid
_OUTPUT_SHOWN = 600  # characters


class PytestReport(msgspec.Struct):
    """What the plugin writes at the end of a session."""

    collected: list[str]  # the tests' ids; a test's number is its place here
    passed: dict[str, float]  # their seconds
    failures: dict[str, str]  # the message of each test, or of each file that could not be collected
    files: dict[str, str]  # the path of each of those tests and files
    test_modules: list[str]  # the paths with more than doctests
    lines: dict[str, dict[int, list[int]]]  # the numbers of the tests that ran each line, by file
    python: str
    pytest: str


class Session(NamedTuple):
    finished: Finished
    report: PytestReport | None  # None if pytest did not reach its end


class _WarmUp(NamedTuple):
    bytecode: dict[str, bytes]  # by path
    seconds: float


class PytestRunner:
    """One repository and its command. A worker's sandbox starts when first needed."""

    def __init__(self, folder: str, command: Sequence[str], config: JudgeConfig) -> None:
        self.folder = folder
        self.command = command
        self.files = read_tree(folder)
        self.environment = Environment(command[0])
        self._import_roots = self.environment.import_roots(folder)
        self._config = config
        self._sandboxes: dict[int, CommandSandbox] = {}  # by worker
        self._warm_ups: dict[int, _WarmUp] = {}  # by worker, since bytecode holds the path of the worker's copy
        self._is_closed = False

    def details(self) -> dict[str, Any]:
        """Returns the confinement in force."""
        try:
            return {"memory": self._config.memory} | self._sandbox_of(0).details()
        except SandboxError as error:
            raise does_not_work(self._config.isolation, error) from None

    def run_suite(self, tests: Sequence[str] | None = None, *, traces: bool = False) -> PytestReport:
        """Runs these tests, or all, on the unchanged files. With `traces`, the report has the lines that each ran."""
        advance = start_stage(one_cell(shlex.join(self.command)), 1)
        finished, report = self._run(0, {}, _SUITE_SECONDS, tests=tests, traces=traces)
        advance()
        if report is None or not report.passed:
            output = (finished.stdout + finished.stderr).decode(errors="replace").strip()[-_OUTPUT_SHOWN:]
            ending = (
                f"with status {finished.status}"
                if finished.outcome == EXITED
                else f"as {finished.detail or 'it timed out'}"
            )
            raise FimError(
                f"No test of {self.folder} passes: `{shlex.join(self.command)}` ended {ending}. {SANDBOX_NOTE} "
                f"Check the command, its environment and --memory. Its last output was:\n{output}"
            )
        return report

    def run_tests(
        self, worker: int, path: str, text: str, tests: Mapping[str, float], unwanted_files: Collection[str]
    ) -> Session:
        """Runs tests up to the first failure, with `text` in place of one file's. `tests` has their usual seconds."""
        if worker not in self._warm_ups:
            self._warm_ups[worker] = self._warm_up(worker)
        bytecode, start_seconds = self._warm_ups[worker]
        own_bytecode = str(Path(path).parent / "__pycache__" / Path(path).stem) + "."
        changes = {name: code for name, code in bytecode.items() if not name.startswith(own_bytecode)}
        changes[path] = text.encode(errors="surrogatepass")
        usual = start_seconds + sum(tests.values()) + _SECONDS_PER_TEST * len(tests)
        limit = (self._config.timeout or DEFAULT_TIMEOUT) + _SLOWDOWN * usual
        return self._run(
            worker, changes, limit, tests=list(tests), unwanted_files=unwanted_files, stops_at_failure=True
        )

    def close(self) -> None:
        self._is_closed = True
        for sandbox in list(self._sandboxes.values()):
            sandbox.close()

    def _sandbox_of(self, worker: int) -> CommandSandbox:
        if worker not in self._sandboxes:
            self._sandboxes[worker] = CommandSandbox(self._config.isolation, self.environment.readable)
            if self._is_closed:  # by another thread, which did not see this sandbox
                self._sandboxes[worker].close()
                raise SandboxError("it was closed")
        return self._sandboxes[worker]

    def _warm_up(self, worker: int) -> _WarmUp:
        """Imports the unchanged tests and runs none. No sample has a part in the bytecode that this leaves."""
        finished, _report = self._run(worker, {}, _SUITE_SECONDS, tests=[])
        copy = Path(self._sandboxes[worker].folder, "repo")
        bytecode = {str(file.relative_to(copy)): file.read_bytes() for file in copy.rglob("__pycache__/*.pyc")}
        return _WarmUp(bytecode, finished.seconds)

    def _run(
        self,
        worker: int,
        changes: Mapping[str, bytes],
        seconds: float,
        *,
        tests: Sequence[str] | None,
        unwanted_files: Collection[str] = (),
        traces: bool = False,
        stops_at_failure: bool = False,
    ) -> Session:
        request = {
            "tests": tests,
            "unwanted_files": list(unwanted_files),
            "traces": traces,
            "stops_at_failure": stops_at_failure,
        }
        files = {f"repo/{name}": content for name, content in {**self.files, **changes}.items()}
        files |= {"plugin/fim_eval_plugin.py": _PLUGIN, "plugin/request.json": json.dumps(request).encode()}
        try:
            sandbox = self._sandbox_of(worker)
            sandbox.begin(files, _COPY_TIME)
            finished = sandbox.run(self._command(sandbox.folder, seconds))
        except SandboxError as error:
            raise no_score(error) from None
        return Session(finished, _read_report(sandbox.folder) if finished.outcome == EXITED else None)

    def _command(self, scratch: str, seconds: float) -> Command:
        copy = os.path.join(scratch, "repo")
        import_path = [os.path.normpath(os.path.join(copy, root)) for root in self._import_roots]
        environment = {
            "PATH": self.environment.search_path,
            "LANG": "C.UTF-8",
            "PYTHONHASHSEED": "0",
            "PYTHONPATH": os.pathsep.join([*import_path, os.path.join(scratch, "plugin")]),
            "PYTEST_PLUGINS": "fim_eval_plugin",
        }
        return Command(
            self.command, seconds, self._config.memory, environment, processes=_PROCESSES, entries=_ENTRIES, folder=copy
        )


def _read_report(scratch: str) -> PytestReport | None:
    path = Path(scratch, "plugin", "report.json")
    try:
        text = path.read_text().replace(scratch, "~")  # the folder's name differs from run to run
        return msgspec.convert(json.loads(text), PytestReport, str_keys=True)
    except (OSError, ValueError, RecursionError, msgspec.ValidationError):
        return None
