"""A pytest plugin that runs the tests it is asked to, and reports how each ended and which lines it ran.

It runs in the sandbox, under the user's own Python and pytest. So it imports nothing of ours, and keeps to old syntax.
PYTEST_DONT_REWRITE: it has no assertion, and would be rewritten for each sample.
"""

from __future__ import annotations

import functools
import gc
import inspect
import json
import os
import re
import sys
import threading
from collections.abc import Generator, Iterator
from typing import Any

import pytest

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_ROOT = os.getcwd() + os.sep
_SHARED = -1  # in place of a test's number, for code that runs at import or in a fixture that tests share
_LONGEST_MESSAGE = 300

del os.environ["PYTEST_PLUGINS"]  # a test may start a pytest of its own
with open(os.path.join(_FOLDER, "request.json")) as _file:
    _request = json.load(_file)

_wanted_functions = {re.sub(r"(::\w+)\[.*", r"\1", test, flags=re.DOTALL) for test in _request["tests"] or ()}
_numbers: dict[str, int] = {}  # of the collected tests, by id
_files: dict[str, str] = {}  # of each test, and of each module that could not be collected
_test_modules: set[str] = set()  # those of the files that have more than doctests
_passed: set[str] = set()
_seconds: dict[str, float] = {}  # with their fixtures
_failures: dict[str, str] = {}  # their messages
_lines: dict[str, dict[int, set[int]]] = {}  # the numbers of the tests, by file and line
_running = [_SHARED]  # the last one is charged with the lines that run


@functools.cache
def _path_in_copy(path: str) -> str:
    """Returns a path from the top of the copy, or "" for one outside it."""
    path = os.path.normpath(path)
    return path[len(_ROOT) :] if path.startswith(_ROOT) else ""


def _id_of(node: Any) -> str:
    """Returns a test's id without the copy's place, which differs from run to run and may be in a parameter."""
    return str(node.nodeid).replace(os.path.dirname(_FOLDER), "<sandbox>")


def _trace_call(frame: Any, event: str, argument: Any) -> Any:
    path = _path_in_copy(frame.f_code.co_filename)
    if not path:
        return None
    lines = _lines.setdefault(path, {})

    def trace_line(frame: Any, event: str, argument: Any) -> Any:
        lines.setdefault(frame.f_lineno or 0, set()).add(_running[-1])
        return trace_line

    return trace_line


def _start_tracing() -> None:
    if _request["traces"]:
        threading.settrace(_trace_call)
        sys.settrace(_trace_call)


_start_tracing()
gc.disable()  # until the tests start: nearly all that is made before then is kept


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: Any, args: list[str]) -> Iterator[None]:
    if hasattr(early_config.known_args_namespace, "no_cov"):  # pytest-cov would replace the tracer
        early_config.known_args_namespace.no_cov = True
        args.insert(0, "--no-cov")
    yield


@pytest.hookimpl(hookwrapper=True)
def pytest_cmdline_main(config: Any) -> Iterator[None]:
    config.option.numprocesses = 0  # pytest-xdist's workers would lack this plugin
    config.option.dist = "no"
    config.option.maxfail = 1 if _request["stops_at_failure"] else 0
    config.option.continue_on_collection_errors = not _request["stops_at_failure"]
    config.option.tbstyle = "line"  # a whole traceback takes long to lay out
    config.args[:] = [each for each in config.args if not _is_unwanted(each.partition("::")[0])]
    yield


def pytest_ignore_collect(collection_path: Any) -> bool | None:
    return True if _is_unwanted(str(collection_path)) else None


def pytest_collectstart() -> None:
    _start_tracing()  # a plugin may have replaced the tracer


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed:
        _failures[_id_of(collector)] = _message(report)
        _files[_id_of(collector)] = _path_in_copy(str(collector.path))


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector: Any, name: str, obj: Any) -> list[Any] | None:
    """Passes over a function with no wanted test, since making its parametrized cases can take seconds."""
    if _request["tests"] is None or not inspect.isfunction(obj):
        return None
    return None if f"{collector.nodeid}::{name}" in _wanted_functions else []


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items: list[Any]) -> None:
    if _request["tests"] is not None:
        wanted = set(_request["tests"])
        items[:] = [item for item in items if _id_of(item) in wanted]
    for item in items:
        _numbers.setdefault(_id_of(item), len(_numbers))
        _files[_id_of(item)] = _path_in_copy(str(item.path))
        if not hasattr(item, "dtest"):
            _test_modules.add(_files[_id_of(item)])


def pytest_collection_finish() -> None:
    gc.freeze()
    gc.enable()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Iterator[None]:
    _running.append(_numbers[_id_of(item)])
    _start_tracing()  # the last test may have replaced the tracer
    yield
    _running.pop()


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(fixturedef: Any) -> Iterator[None]:
    _running.append(_running[-1] if fixturedef.scope == "function" else _SHARED)
    yield
    _running.pop()


def pytest_runtest_logreport(report: Any) -> None:
    test = _id_of(report)
    _seconds[test] = _seconds.get(test, 0.0) + report.duration
    if report.failed:
        _failures.setdefault(test, _message(report))
    elif report.passed and report.when == "call" and not hasattr(report, "context"):  # that would be a subtest's
        _passed.add(test)


def pytest_sessionfinish() -> None:
    sys.settrace(None)
    report = {
        "collected": list(_numbers),
        "passed": {test: _seconds[test] for test in _passed if test not in _failures},
        "failures": _failures,
        "files": _files,
        "test_modules": list(_test_modules),
        "lines": {path: {line: list(tests) for line, tests in lines.items()} for path, lines in _lines.items()},
        "python": ".".join(map(str, sys.version_info[:2])),
        "pytest": pytest.__version__,
    }
    with open(os.path.join(_FOLDER, "report.json"), "w") as file:
        json.dump(report, file)
    if _request["stops_at_failure"]:  # a sample's verdict is known, and its copy is thrown away
        os._exit(0)


def _is_unwanted(path: str) -> bool:
    return _path_in_copy(os.path.join(_ROOT, path)) in _request["unwanted_files"]


def _message(report: Any) -> str:
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        message = crash.message.strip().partition("\n")[0]
    else:
        message = str(report.longrepr).strip().rpartition("\n")[2].removeprefix("E   ")
    return str(message[:_LONGEST_MESSAGE].encode(errors="replace").decode())
