"""JavaScript, on Node."""

import json
import os
import re
import shutil
import subprocess
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from infilling_eval._judges.toolchain import Language, MissingToolchain, Runnable, compile_error
from infilling_eval._judges.verdict import EXIT_OR_CRASH, OTHER_EXCEPTION, OVER_A_LIMIT, WRONG_ANSWER, Verdict
from infilling_eval._records import STDIO, Problem, code_of
from infilling_eval._sandbox.client import CommandSandbox
from infilling_eval._sandbox.protocol import Finished

_REMEDY = "Install Node 18 or later from nodejs.org, or with `apt install nodejs`, and put `node` on PATH."
_OLDEST = 18
_RUNNER = Path(__file__).with_name("assets").joinpath("javascript_runner.js")
_PROBE = """console.log(JSON.stringify({
    path: process.execPath, version: process.versions.node, libraries: process.report.getReport().sharedObjects,
    builtins: require("module").builtinModules, folders: require("module").globalPaths}))"""
# Debian keeps these parts of Node outside its program.
_DEBIAN_PARTS = [
    f"/usr/share/nodejs/{name}" for name in ("cjs-module-lexer", "undici", "acorn", "acorn-walk", "minimatch")
]

# Comments and strings are matched too, so that a `require` inside one is passed over.
_REQUIRE = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
    r"""|(?<![\w.])require\(\s*["'`](?P<package>(?:@[\w.-]+/)?\w[\w.-]*)(?:/[\w./-]*)?["'`]\s*\)""",
    re.S,
)
_REPORT = re.compile(rb'^fim-eval: (\{"kind":.*\})$', re.M)


class NodeToolchain:
    def __init__(self, problems: Collection[Problem], folder: Path) -> None:
        found = _probe()
        self.node = os.path.realpath(found["path"])
        self.runner = shutil.copy(_RUNNER, folder / "runner.cjs")
        self.versions = {"node": found["version"]}
        libraries = [path for path in found["libraries"] if os.path.isabs(path)]
        self.readable: Sequence[str] = [self.node, str(folder), *filter(os.path.exists, libraries + _DEBIAN_PARTS)]
        self._builtins = set(found["builtins"])
        prefixes = [os.environ.get("NPM_CONFIG_PREFIX"), Path(self.node).parents[1], "/usr/local"]
        self._installed = [*map(Path, found["folders"]), *(Path(p, "lib", "node_modules") for p in prefixes if p)]
        self._copies: dict[str, str] = {}  # by package, a folder that holds it and those that it depends on
        for number, name in enumerate(sorted(set().union(*map(self._needs, problems)))):
            copy = folder / str(number) / "node_modules"
            if self._copy(name, copy):
                self._copies[name] = str(copy)

    def lacks(self, problem: Problem) -> str | None:
        for name in self._needs(problem):
            if name not in self._copies:
                return f"they need the Node package {name} (npm install --global {name})"
        return None

    def builder(self, sandbox: CommandSandbox, memory: int) -> "_Builder":
        return _Builder(self, sandbox)

    def failure(self, finished: Finished) -> Verdict | None:
        if b"JavaScript heap out of memory" in finished.stderr:
            return Verdict(OVER_A_LIMIT, "the program passed the limit of memory")
        match = _REPORT.search(finished.stderr)
        if not match:
            return None
        try:
            report = json.loads(match[1])
            place = f" (line {report['line']}: {report['text']})" if report["line"] else ""
            detail = f"{report['message']}{place}".encode(errors="replace").decode()
        except (ValueError, KeyError):  # the sample printed it
            return None
        if report["kind"] == "compile":
            return compile_error(detail)
        if report["kind"] == "assertion":
            return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: {detail}")
        if report["kind"] == "end":
            return Verdict(EXIT_OR_CRASH, detail)
        return Verdict(OTHER_EXCEPTION, f"uncaught {detail}")

    def node_path(self, problem: Problem) -> str:
        """Returns NODE_PATH with only this task's packages, so that no verdict depends on other tasks."""
        return os.pathsep.join(self._copies[name] for name in self._needs(problem) if name in self._copies)

    def _needs(self, problem: Problem) -> list[str]:
        names = set(_REQUIRE.findall(problem.program(problem.canonical_solution or "")))
        return sorted(names - self._builtins - {""})

    def _copy(self, name: str, target: Path) -> bool:
        manifests = (folder / name / "package.json" for folder in self._installed)
        manifest = next(filter(os.path.isfile, manifests), None)
        if manifest and not (target / name).exists():
            shutil.copytree(manifest.parent, target / name, ignore_dangling_symlinks=True)
            package = json.loads(manifest.read_bytes())
            self.versions[name] = package.get("version", "")
            for dependency in package.get("dependencies", ()):
                if not (target / name / "node_modules" / dependency).exists():
                    self._copy(dependency, target)
        return manifest is not None


class _Builder:
    def __init__(self, javascript: NodeToolchain, sandbox: CommandSandbox) -> None:
        self._javascript = javascript
        self._sandbox = sandbox

    def build(self, problem: Problem, completion: str) -> Runnable:
        program = problem.program(completion)
        self._sandbox.begin({"program.js": program.encode(errors="surrogatepass")})
        flags = ["--v8-pool-size=1"]
        if "random" in program:  # the flag makes Node start a tenth slower
            flags.append("--random-seed=1")
        arguments = [self._javascript.node, *flags, str(self._javascript.runner)]
        if problem.test_kind != STDIO:
            arguments.append(str(code_of(problem, completion).count("\n") + 2))
        return Runnable(arguments, {"NODE_PATH": self._javascript.node_path(problem), "OPENSSL_CONF": os.devnull})


def _probe() -> Any:
    node = shutil.which("node") or shutil.which("nodejs")
    if not node:
        raise MissingToolchain(f"There is no `node` on PATH. {_REMEDY}")
    try:
        done = subprocess.run([node, "-e", _PROBE], capture_output=True, env={**os.environ, "NODE_OPTIONS": ""})
    except OSError as error:
        raise MissingToolchain(f"{node} does not start: {error}. {_REMEDY}") from None
    if done.returncode:
        raise MissingToolchain(f"{node} does not work: {done.stderr.decode(errors='replace')[-300:]}. {_REMEDY}")
    found = json.loads(done.stdout)
    if int(found["version"].partition(".")[0]) < _OLDEST:
        raise MissingToolchain(f"{node} is Node {found['version']}. {_REMEDY}")
    return found


JAVASCRIPT = Language(
    title="JavaScript",
    find=NodeToolchain,
    example=Problem(
        task_id="self-check",
        language="javascript",
        prompt="const double = (n) => {\n",
        canonical_solution="  n *= 2\n",
        suffix="  return n\n}\n",
        test="console.assert(double(2) === 4)\n",
    ),
)
