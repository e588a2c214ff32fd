"""Python programs that are tested by standard input and output, each test in a fresh process of this interpreter."""

import ast
import importlib.machinery
import os
import platform
import re
import site
import sys
import warnings
from collections.abc import Collection, Sequence
from pathlib import Path

from infilling_eval._judges.toolchain import Language, Runnable
from infilling_eval._judges.verdict import Verdict, stored_cause
from infilling_eval._records import STDIO, Problem
from infilling_eval._sandbox.client import CommandSandbox
from infilling_eval._sandbox.protocol import Finished

# Contest programs print long integers, which Python has refused to do by default since 3.11.
_FLAGS = ["-S", "-s", "-P", "-B", "-X", "utf8", "-X", "int_max_str_digits=0"]
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
_REPORT = re.compile(rb"^fim-eval: (.*)$", re.M)
_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-fA-F]{6,}")


class PythonToolchain:
    def __init__(self, problems: Collection[Problem], folder: Path) -> None:
        interpreter = os.path.realpath(getattr(sys, "_base_executable", sys.executable))
        runner = Path(__file__).with_name("assets").joinpath("python_runner.py").read_text(encoding="utf-8")
        self._arguments = [interpreter, *_FLAGS, "-c", runner]
        self._environment = _ENVIRONMENT | {name: os.environ[name] for name in os.environ.keys() & {"LD_LIBRARY_PATH"}}
        self._site = list(filter(os.path.isdir, site.getsitepackages()))
        self._needs = {problem.task_id: _libraries(problem) for problem in problems}
        self.versions = {"python": platform.python_version()}
        libraries = sorted({os.path.join(sys.base_prefix, name) for name in ("lib", sys.platlibdir)})
        self.readable: Sequence[str] = [interpreter, *libraries, *(self._site if any(self._needs.values()) else [])]

    def lacks(self, problem: Problem) -> str | None:
        for name in self._needs.get(problem.task_id, ()):
            if not importlib.machinery.PathFinder.find_spec(name, self._site):
                return f"they need the Python module {name}, which is not installed beside fim-eval"
        return None

    def builder(self, sandbox: CommandSandbox, memory: int) -> "_Builder":
        return _Builder(self, sandbox)

    def failure(self, finished: Finished) -> Verdict | None:
        match = _REPORT.search(finished.stderr)
        if not match:
            return None
        detail = _ADDRESS.sub("...", match[1][:1000].decode(errors="replace"))
        return Verdict(stored_cause(f"failed: {detail}"), detail)

    def runnable(self, problem: Problem) -> Runnable:
        """Returns a task's command. Installed packages are on its path only if the task needs one."""
        return Runnable(self._arguments + (self._site if self._needs.get(problem.task_id) else []), self._environment)


class _Builder:
    def __init__(self, python: PythonToolchain, sandbox: CommandSandbox) -> None:
        self._python = python
        self._sandbox = sandbox

    def build(self, problem: Problem, completion: str) -> Runnable:
        self._sandbox.begin({"program.py": problem.program(completion).encode(errors="surrogatepass")})
        return self._python.runnable(problem)


def _libraries(problem: Problem) -> list[str]:
    """Returns the third-party modules that the reference program imports unconditionally."""
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(problem.program(problem.canonical_solution or "")).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return []
    modules = []
    for statement in statements:
        if isinstance(statement, ast.Import):
            modules += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom) and statement.module:
            modules.append(statement.module)
    return sorted({module.partition(".")[0] for module in modules} - sys.stdlib_module_names)


PYTHON = Language(
    title="Python",
    find=PythonToolchain,
    example=Problem(
        task_id="self-check",
        prompt="n = int(input())\n",
        canonical_solution="n *= 2\n",
        suffix="print(n)\n",
        test_kind=STDIO,
        test='[{"input": "2\\n", "output": ["4"]}]',
    ),
)
