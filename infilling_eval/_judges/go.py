"""Go. A sample needs only the compiler and the linker, since the standard library is built beforehand."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from infilling_eval._judges.go_library import Library, import_configuration
from infilling_eval._judges.toolchain import (
    COMPILE_MEMORY,
    LONGEST_DETAIL,
    Language,
    Runnable,
    compile_failure,
    compiler,
)
from infilling_eval._judges.verdict import OTHER_EXCEPTION, OVER_A_LIMIT, WRONG_ANSWER, Verdict
from infilling_eval._records import STDIO, Problem, code_of
from infilling_eval._sandbox.client import CommandSandbox
from infilling_eval._sandbox.protocol import EXITED, Finished

_PROGRAM = "program.go"  # in messages, whose lines are those of `Problem.program`

_COMMENT_OR_LITERAL = re.compile(r"""//[^\n]*|/\*.*?(?:\*/|\Z)|"(?:\\.|[^"\\\n])*"|`[^`]*`|'(?:\\.|[^'\\\n])*'""", re.S)
_PACKAGE_CLAUSE = re.compile(r"\s*package\s+\w+[ \t]*;?")
_IMPORTS = re.compile(r"""[\s;]*import\b\s*(?P<specs>\([^()]*\)|[\w.]*\s*["`] *["`])""")
_SPEC = re.compile(r"""(?:(?P<name>[\w.]+)[ \t]*)?["`](?P<path> *)["`]""")
_TEST = re.compile(r"\bfunc\s+(Test\w*)\s*\(")
_UNUSED = re.compile(r'^\S+ "(?P<path>[^"]+)" imported (?:as (?P<name>\w+) )?and not used', re.M)
_UNDEFINED = re.compile(r"^\S+ undefined: (?P<name>\w+)(?P<member>\.\w+)?", re.M)

_ASSERT = "github.com/stretchr/testify/assert"
_DRIVER = "fim-eval/driver"
_OURS = {
    _ASSERT: Path(__file__).with_name("assets").joinpath("go_assert.go"),
    _DRIVER: Path(__file__).with_name("assets").joinpath("go_driver.go"),
}
_LIGHT_TESTING = Path(__file__).with_name("assets").joinpath("go_testing.go")

_CODE, _TESTS, _START = "code.go", "tests.go", "start.go"
# The last `init` of the package runs the tests and exits, so a sample's own `main` never runs, as under `go test`.
_START_SOURCE = f'package main\nimport fimEvalDriver "{_DRIVER}"\nfunc init() {{{{ fimEvalDriver.Run({{}}) }}}}\n'
_LIGHT_USE = re.compile(r"\(t \*testing\.T\)|\bassert\.(New\(t\)|Equal\(t,)")
_NEED_TESTING = r"testing|quick|(?:io|fs|http|slog|sync|crypto)test"  # packages that may import it
_MAIN = re.compile(r"\bfunc\s+main\s*\(")

# With no HOME they keep no telemetry. They collect garbage only near the limit.
_TOOL_ENVIRONMENT = {"HOME": "", "GOMAXPROCS": "1", "GOGC": "off", "GOMEMLIMIT": str(COMPILE_MEMORY // 4)}
_MOST_COMPILATIONS = 6

_FILE_NAME = re.compile(rf"^(?:\S*/)?(?:{_CODE}|{_TESTS})(?=:\d)".encode(), re.M)
_ERROR_LINE = re.compile(rf"^{_PROGRAM}:\d+")
_TEST_FAILURE = re.compile(
    r"--- FAIL: (?P<test>\S+).*\n(?: *--- FAIL: .*\n)*"
    r"(?: +(?P<file>\S+):(?P<line>\d+): (?P<message>.*))?"
)
_PANIC = re.compile(r"^(?P<message>(?:panic|fatal error): .*?)(?: \[recovered.*\])?$", re.M)
_FRAME = re.compile(rf"^\t(?:\S*/)?(?:{_CODE}|{_TESTS}):(\d+)", re.M)
_ADDRESS = re.compile(r"0x[0-9a-f]{9,}")


class _Import(NamedTuple):
    name: str  # as it is known in the file
    path: str
    start: int
    quote: int  # where its path's literal starts


class GoFile:
    """A Go source file whose imports can be fixed. It is compiled in package main, whatever its package clause."""

    def __init__(self, text: str, first_line: int = 1) -> None:
        self.bare = _COMMENT_OR_LITERAL.sub(_hide, text)  # with spaces for comments and for the insides of literals
        self._text = text
        self._first_line = first_line
        clause = _PACKAGE_CLAUSE.match(self.bare)
        self._start = clause.end() if clause else 0
        self.imports = list(self._read_imports())
        self._dropped: set[_Import] = set()
        self._added: dict[str, str] = {}  # paths, by name

    def paths(self) -> set[str]:
        """Returns the paths that it imports, as it will be compiled."""
        return {spec.path for spec in self.imports} | set(self._added.values())

    def tests(self) -> list[str]:
        return [name for name in _TEST.findall(self.bare) if not name.removeprefix("Test")[:1].islower()]

    def members(self, name: str) -> set[str]:
        """Returns the exported names that follow `name.`, whatever it stands for there."""
        return set(re.findall(rf"(?<!\w){re.escape(name)}\s*\.\s*([A-Z]\w*)", self.bare))

    def source(self, name: str) -> bytes:
        """Returns the text to compile. The compiler's messages will give this name, and the user's line numbers."""
        text = self._text
        for spec in sorted(self._dropped, key=lambda spec: -spec.start):
            text = text[: spec.start] + "_" + text[spec.quote :]
        added = "".join(f'import "{path}"\n' for path in self._added.values())
        body = _blank(text[: self._start]) + text[self._start :]
        return f"package main\n{added}//line {name}:{self._first_line}:1\n{body}".encode(errors="surrogatepass")

    def fix_imports(self, errors: str, standard: Collection[str], preferred: Collection[str]) -> bool:
        """Adds and drops standard packages as the compiler's errors ask, since it alone knows what a name stands for.

        Of several packages with one name, those in `preferred` are tried first. False if there is nothing to change.
        """
        before = set(self._dropped), dict(self._added)
        for match in _UNUSED.finditer(errors):
            name = match["name"] or _package_name(match["path"])
            unused = [spec for spec in self.imports if (spec.name, spec.path) == (name, match["path"])]
            if unused:
                self._dropped.add(unused[-1])
        for name, member in _UNDEFINED.findall(errors):
            paths = sorted(
                (path for path in standard if _package_name(path) == name),
                key=lambda path: (path not in preferred, not path.startswith(("math/", "text/")), len(path), path),
            )
            tried = before[1].get(name)
            if paths and not tried and not member and self.members(name):
                self._added[name] = paths[0]
            elif tried and member and tried != paths[-1]:
                self._added[name] = paths[paths.index(tried) + 1]
        return before != (self._dropped, self._added)

    def _read_imports(self) -> Iterator[_Import]:
        position = self._start
        while declaration := _IMPORTS.match(self.bare, position):
            for spec in _SPEC.finditer(self.bare, *declaration.span("specs")):
                path = self._text[spec.start("path") : spec.end("path")]
                yield _Import(spec["name"] or _package_name(path), path, spec.start(), spec.start("path") - 1)
            position = declaration.end()


class GoToolchain:
    def __init__(self, problems: Collection[Problem], folder: Path) -> None:
        self.library = Library(folder)
        wanted = {"testing"}
        for problem in problems:
            wanted.update(*(file.paths() for file in _files_of(problem, problem.canonical_solution or "").values()))
        self.library.archives(wanted)
        self.full = self._compile_ours({})
        self.light = self._compile_ours({"testing": self.library.compile_ours("testing", _LIGHT_TESTING, {})})
        self.versions = {"go": self.library.version.removeprefix("go")}
        self.readable: Sequence[str] = [
            self.library.compiler,
            self.library.linker,
            str(self.library.cache),
            str(folder),
        ]

    def lacks(self, problem: Problem) -> str | None:
        files = _files_of(problem, problem.canonical_solution or "")
        for file in files.values():
            for spec in file.imports:
                if spec.path == _ASSERT:
                    holders = re.findall(rf"(\w+)\s*:?=\s*{re.escape(spec.name)}\.New\(", file.bare)
                    others = set().union(*map(file.members, [spec.name, *holders])) - {"New", "Equal", "Assertions"}
                    if others:
                        return f"they need testify's {min(others)}, and only its New and Equal are provided"
                elif spec.path not in self.library.packages:
                    return f"they need the Go package {spec.path!r}, and only the standard library is provided"
        if problem.test_kind != STDIO:
            if "TestMain" in files[_TESTS].tests():
                return "their Go tests have a TestMain, which is not supported"
            if not files[_TESTS].tests():
                return "their Go tests have no Test function"
        return None

    def builder(self, sandbox: CommandSandbox, memory: int) -> "_Builder":
        return _Builder(self, sandbox, memory)

    def failure(self, finished: Finished) -> Verdict | None:
        errors = finished.stderr.decode(errors="replace")
        failed = _TEST_FAILURE.search(finished.stdout.decode(errors="replace"))
        panic = _PANIC.search(errors)
        if failed and failed["message"]:
            place = f" (line {failed['line']})" if failed["file"] in (_CODE, _TESTS) else ""
            return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: {_without_addresses(failed['message'])}{place}")
        if panic and "out of memory" in panic["message"]:
            return Verdict(OVER_A_LIMIT, "the program passed the limit of memory")
        if panic:
            frame = _FRAME.search(errors, panic.end())
            is_by_chance = "stack overflow" in panic["message"]
            place = f" (line {frame[1]})" if frame and not is_by_chance else ""
            return Verdict(OTHER_EXCEPTION, _without_addresses(panic["message"]) + place)
        if failed:
            return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: {_without_addresses(failed['test'])} failed")
        return None

    def _compile_ours(self, beside: dict[str, str]) -> dict[str, str]:
        return beside | {path: self.library.compile_ours(path, source, beside) for path, source in _OURS.items()}


class _Builder:
    def __init__(self, go: GoToolchain, sandbox: CommandSandbox, memory: int) -> None:
        self._go = go
        self._sandbox = sandbox
        self._environment = {"GOMAXPROCS": "2", "GOMEMLIMIT": str(memory * 3 // 4), "GODEBUG": "randautoseed=0"}

    def build(self, problem: Problem, completion: str) -> Runnable | Verdict:
        files = _files_of(problem, completion)
        start = {} if problem.test_kind == STDIO else {_START: _start_source(files)}
        for _ in range(_MOST_COMPILATIONS):
            finished = self._compile(files, start)
            if finished.succeeded or finished.outcome != EXITED or not self._fix_imports(files, finished):
                break
        if finished.succeeded:
            flags = ["-importcfg", "link.cfg", "-buildmode=exe", "-s", "-w", "-o", "program", "program.a"]
            finished = self._sandbox.run(compiler([self._go.library.linker, *flags], _TOOL_ENVIRONMENT))
        if not finished.succeeded:
            messages = _FILE_NAME.sub(_PROGRAM.encode(), finished.stdout)
            return compile_failure(finished._replace(stdout=messages), _ERROR_LINE)
        return Runnable([os.path.join(self._sandbox.folder, "program")], self._environment)

    def _compile(self, files: Mapping[str, GoFile], start: Mapping[str, bytes]) -> Finished:
        library = self._go.library
        imported = set().union(*(file.paths() for file in files.values()))
        ours = self._go.light if _can_use_light_testing(files) else self._go.full
        archives = {**library.archives(imported), **ours}
        allowed = (imported & library.packages) | _OURS.keys()  # the compiler would take an internal one too
        sources = {**{name: file.source(name) for name, file in files.items()}, **start}
        configurations = {
            "compile.cfg": import_configuration({path: archives[path] for path in allowed if path in archives}),
            "link.cfg": import_configuration(archives),
        }
        self._sandbox.begin(sources | configurations)
        flags = ["-p", "main", "-importcfg", "compile.cfg", "-complete", "-e", "-dwarf=false"]
        flags += ["-pack", "-o", "program.a"]
        return self._sandbox.run(compiler([library.compiler, *flags, *sources], _TOOL_ENVIRONMENT))

    def _fix_imports(self, files: Mapping[str, GoFile], finished: Finished) -> bool:
        lines = finished.stdout.decode(errors="replace").split("\n")
        preferred = {spec.path for file in files.values() for spec in file.imports}
        changed = False
        for name, file in files.items():
            errors = "\n".join(line for line in lines if line.startswith(f"{name}:"))
            changed |= file.fix_imports(errors, self._go.library.packages, preferred)
        return changed


def _package_name(path: str) -> str:
    return re.sub(r"/v\d+$", "", path).rpartition("/")[2]


def _blank(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def _hide(match: re.Match[str]) -> str:
    text = match[0]
    return _blank(text) if text[0] == "/" else text[0] + " " * (len(text) - 2) + text[-1]


def _files_of(problem: Problem, completion: str) -> dict[str, GoFile]:
    """Returns the code and the tests as separate files, so that nothing in the code can hide the tests."""
    code = code_of(problem, completion)
    if problem.test_kind == STDIO:
        return {_CODE: GoFile(code)}
    return {_CODE: GoFile(code), _TESTS: GoFile(problem.test, first_line=code.count("\n") + 2)}


def _can_use_light_testing(files: Mapping[str, GoFile]) -> bool:
    """Returns whether the tests do no more with package testing than hand `t` to assert, and the code nothing."""
    if _TESTS not in files or re.search(rf"\b({_NEED_TESTING})\s*\.", files[_CODE].bare):
        return False
    for file in files.values():
        for spec in file.imports:
            if "test" in spec.path and (spec.name, spec.path) not in (("testing", "testing"), ("assert", _ASSERT)):
                return False
    return not re.search(rf"\b(t|{_NEED_TESTING})\b", _LIGHT_USE.sub("", files[_TESTS].bare))


def _start_source(files: Mapping[str, GoFile]) -> bytes:
    tests = ", ".join(f'fimEvalDriver.Test{{Name: "{name}", F: {name}}}' for name in files[_TESTS].tests())
    has_main = any(_MAIN.search(file.bare) for file in files.values())
    return (_START_SOURCE.format(tests) + ("" if has_main else "func main() {}\n")).encode()


def _without_addresses(message: str) -> str:
    return _ADDRESS.sub("0x...", message)[:LONGEST_DETAIL]


GO = Language(
    title="Go",
    find=GoToolchain,
    example=Problem(
        task_id="self-check",
        language="go",
        prompt="func Double(n int) int {\n",
        canonical_solution="\tn *= 2\n",
        suffix="\treturn n\n}\n",
        test=f'import ("testing"; "{_ASSERT}")\nfunc TestDouble(t *testing.T) {{ assert.Equal(t, 4, Double(2)) }}\n',
    ),
)
