"""Rust, built by rustc with no Cargo, and tested by its own test harness."""

import dataclasses
import hashlib
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from infilling_eval._judges.gcc import find_gcc, output_of
from infilling_eval._judges.toolchain import (
    LONGEST_DETAIL,
    PASS_VARIABLE,
    Language,
    MissingToolchain,
    Runnable,
    compile_failure,
    compiler,
)
from infilling_eval._judges.verdict import OTHER_EXCEPTION, OVER_A_LIMIT, WRONG_ANSWER, Verdict
from infilling_eval._records import STDIO, Problem, code_of
from infilling_eval._sandbox.client import CommandSandbox
from infilling_eval._sandbox.protocol import Finished

CRATES_VARIABLE = "FIM_RUST_CRATES"  # a folder of built crates, such as Cargo's target/release/deps

# Every HumanEvalPack prompt has these lines. Beside each is what shows that a program really uses the crate.
_HABITUAL_IMPORTS = {
    "rand": ("use rand::Rng;", r"\brand::|\bRng\b"),
    "regex": ("use regex::Regex;", r"\bregex::|\bRegex\b"),
    "md5": ("use md5;", r"\bmd5::"),
}
_BUILT_IN = {"std", "core", "alloc", "proc_macro", "test", "crate", "self", "super"}
_LITERAL_OR_COMMENT = re.compile(r"""\br(#*)".*?"\1|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|//[^\n]*|/\*.*?\*/""", re.DOTALL)
_IMPORT = re.compile(r"\b(?:use|extern\s+crate)\s+(?:::)?([a-z]\w*)([^;]*);")

_FLAGS = ("--edition=2021", "-Awarnings", "--error-format=short", "-Cstrip=symbols", "-Ccodegen-units=1")

# The tests run one at a time, in the order of their names, and ours has the last. So it prints the signal once all
# have returned, and the exit status is 0 only if all passed. It compiles only if the module before the tests did:
# an attribute or a comment that would have removed the tests removes that.
_BEFORE_TESTS = "#[cfg(test)] mod fim_eval_tests_follow {} "
_AFTER_TESTS = """
#[test]
fn \U0002a6d6() {{
    use crate::fim_eval_tests_follow as _;
    let token = ::std::env::var("{variable}").unwrap();
    let text = ::std::format!("\\nfim-eval: the tests start at line {line}\\n{{}}\\n", token);
    ::std::io::Write::write_all(&mut ::std::io::stdout(), text.as_bytes()).unwrap();
}}
"""
_TEST_OPTIONS = ("--test-threads=1", "--include-ignored")

_ERROR_LINE = re.compile(r"(^|: )error(\[\w+\])?: ")
_FIRST_TEST_LINE = re.compile(r"^fim-eval: the tests start at line (\d+)$", re.MULTILINE)
_PANIC = re.compile(r"^thread '[^\n]*'(?: \(\d+\))? panicked at ([^\n]*):(\d+):\d+:\n([^\n]*)", re.MULTILINE)
_NO_MEMORY = re.compile(r"memory allocation of \d+ bytes failed")

# HumanEvalPack's tests give `gen_range` two arguments, and from rand 0.8 it takes one.
_OLD_RAND_CALL = re.compile(r"\.gen_range\([^(),]+,")
_OLD_RAND_PROBE = "use rand::Rng; pub fn draw() -> i32 { rand::thread_rng().gen_range(0, 4) }"


class RustToolchain:
    def __init__(self, problems: Collection[Problem], folder: Path) -> None:
        name = os.environ.get("RUSTC") or "rustc"
        if not shutil.which(name):
            raise MissingToolchain(
                f"{name!r} was not found on PATH. Install Rust with rustup, or set RUSTC to a rustc."
            )
        sysroot = Path(output_of([name, "--print", "sysroot"]).split("\n")[-1]).resolve()
        self._rustc = os.path.realpath(sysroot / "bin" / "rustc")  # behind rustup's shim
        self._folder = folder
        gcc = find_gcc("gcc", folder, "rustc links with it. Install it (apt install gcc).")
        own_libraries = os.path.realpath(sysroot / "lib")
        self.environment = {**gcc.environment, "LD_LIBRARY_PATH": own_libraries}  # gVisor needs it
        self.library_folder = os.path.realpath(output_of([self._rustc, "--print", "target-libdir"]))
        self.versions = {"rustc": output_of([self._rustc, "--version"]).split()[1], "gcc": gcc.version}

        builds = _supplied_crates()
        self.crates = {name: paths[0] for name, paths in builds.items() if len(paths) == 1}
        self._crate_flags = [f"--extern={name}={path}" for name, path in self.crates.items()]
        crate_folders = {str(paths[0].parent) for paths in builds.values()}
        self._crate_flags += [f"-Ldependency={path}" for path in crate_folders]
        self.readable: Sequence[str] = [self._rustc, own_libraries, *gcc.readable, *crate_folders]
        if builds:
            programs = {problem.program(problem.canonical_solution or "") for problem in problems}
            imported = {name for program in programs for name in _imported_crates(program)}
            for crate in sorted(imported & builds.keys()):
                self._check_crate(crate, builds[crate])
        self._has_old_rand = "rand" in self.crates and not self._error_in(_OLD_RAND_PROBE)

    def lacks(self, problem: Problem) -> str | None:
        if problem.test_kind != STDIO and not re.search(r"#\s*\[\s*test\s*\]", _bare_code(problem.test)):
            return "they need a #[test] function in `test`"
        needed = _needed_crates(problem)
        if absent := sorted(needed - self.crates.keys()):
            return f"they need the crate {absent[0]} (set {CRATES_VARIABLE} to a folder of built crates)"
        program = problem.program(problem.canonical_solution or "")
        if "rand" in needed and not self._has_old_rand and _OLD_RAND_CALL.search(program):
            return f"they need rand 0.7 or older, and {CRATES_VARIABLE} has another"
        return None

    def builder(self, sandbox: CommandSandbox, memory: int) -> "_Builder":
        return _Builder(self, sandbox)

    def failure(self, finished: Finished) -> Verdict | None:
        output, errors = finished.stdout.decode(errors="replace"), finished.stderr.decode(errors="replace")
        if _NO_MEMORY.search(errors):
            return Verdict(OVER_A_LIMIT, "the program passed the limit of memory (an allocation failed)")
        tests_start = _FIRST_TEST_LINE.search(output)
        panic = _PANIC.search(f"{output}\n{errors}")
        if not panic:  # a test returned an error, or should have panicked
            is_reported = tests_start and "\ntest result: FAILED" in output
            return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: a test failed") if is_reported else None
        file, line, message = panic.groups()
        detail = message[:LONGEST_DETAIL] + (f", at line {line}" if file == "main.rs" else "")
        is_in_tests = tests_start and file == "main.rs" and int(line) >= int(tests_start[1])
        if is_in_tests or message.startswith("assertion"):
            return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: {detail}")
        return Verdict(OTHER_EXCEPTION, f"panic: {detail}")

    def arguments(self, *more: str) -> list[str]:
        return [self._rustc, *_FLAGS, *self._crate_flags, *more]

    def _check_crate(self, name: str, builds: list[Path]) -> None:
        if len(builds) > 1:
            raise MissingToolchain(
                f"{CRATES_VARIABLE} holds {len(builds)} builds of {name}: {', '.join(path.name for path in builds)}. "
                "Build the crates again into an empty folder."
            )
        if error := self._error_in(f"extern crate {name};"):
            raise MissingToolchain(
                f"{builds[0]}, from {CRATES_VARIABLE}, cannot be used. Build it and its dependencies with rustc "
                f"{self.versions['rustc']}. {error}"
            )
        self.versions[name] = f"sha256:{hashlib.sha256(builds[0].read_bytes()).hexdigest()[:16]}"

    def _error_in(self, text: str) -> str | None:
        """Compiles a text of our own, and returns rustc's error, if any."""
        probe = self._folder / "probe.rs"
        probe.write_text(text)
        arguments = self.arguments("--crate-type=lib", "--emit=metadata", f"--out-dir={self._folder}", str(probe))
        try:
            output_of(arguments, self.environment)
        except MissingToolchain as error:
            return str(error)
        return None


class _Builder(NamedTuple):
    toolchain: RustToolchain
    sandbox: CommandSandbox

    def build(self, problem: Problem, completion: str) -> Runnable | Verdict:
        source = code_of(_without_unused_imports(problem, self.toolchain.crates), completion)
        is_stdio = problem.test_kind == STDIO
        if not is_stdio:
            ending = _AFTER_TESTS.format(variable=PASS_VARIABLE, line=source.count("\n") + 2)
            source += f"\n{_BEFORE_TESTS}{problem.test}{ending}"
        self.sandbox.begin({"main.rs": source.encode(errors="surrogatepass")})
        arguments = self.toolchain.arguments("-O" if is_stdio else "--test", "main.rs")
        if "global_allocator" not in source:  # a shared standard library may keep its own allocator
            arguments.append("-Cprefer-dynamic")  # it is quicker to link
        finished = self.sandbox.run(compiler(arguments, self.toolchain.environment))
        if not finished.succeeded:
            return compile_failure(finished, _ERROR_LINE)
        program = os.path.join(self.sandbox.folder, "main")
        environment = {"LD_LIBRARY_PATH": self.toolchain.library_folder}
        return Runnable([program] if is_stdio else [program, *_TEST_OPTIONS], environment)


def _supplied_crates() -> dict[str, list[Path]]:
    """Returns the builds of each crate that the user has supplied, by its name."""
    folder = os.environ.get(CRATES_VARIABLE)
    if not folder:
        return {}
    builds = defaultdict(list)
    for path in sorted(Path(folder).resolve().glob("lib*.rlib")):
        builds[path.stem.removeprefix("lib").partition("-")[0]].append(path)
    if not builds:
        raise MissingToolchain(
            f"{CRATES_VARIABLE} is {folder!r}, which holds no lib*.rlib. Name a folder of built crates, such as "
            "Cargo's target/release/deps, or unset it."
        )
    return dict(builds)


def _bare_code(text: str) -> str:
    """Returns the text without its comments and strings."""
    return _LITERAL_OR_COMMENT.sub(" ", text)


def _imported_crates(program: str) -> set[str]:
    code = _bare_code(program)
    imports = _IMPORT.findall(code)
    modules = set(re.findall(r"\bmod\s+(\w+)", code))
    for root, rest in imports:  # after `use std::cmp;`, `use cmp::max;` names no crate
        modules |= set(re.findall(r"\w+", rest)) - {root}
    return {root for root, _rest in imports} - modules - _BUILT_IN


def _needed_crates(problem: Problem) -> set[str]:
    """Returns the crates that a task's prompt, reference and tests use."""
    program = _without_unused_imports(problem, supplied=()).program(problem.canonical_solution or "")
    code = _bare_code(program)
    habitual = _imported_crates(problem.prompt + problem.frame) & _HABITUAL_IMPORTS.keys()
    return _imported_crates(program) | {name for name in habitual if re.search(_HABITUAL_IMPORTS[name][1], code)}


def _without_unused_imports(problem: Problem, supplied: Collection[str]) -> Problem:
    """Returns the problem with a blank line for each of HumanEvalPack's imports whose crate is absent."""
    prompt, frame = problem.prompt, problem.frame
    for name, (line, _use) in _HABITUAL_IMPORTS.items():
        if name not in supplied:
            whole_line = re.compile(rf"^{line}(?=\r?\n)", re.MULTILINE)
            prompt, frame = whole_line.sub("", prompt), whole_line.sub("", frame)
    return dataclasses.replace(problem, prompt=prompt, frame=frame)


RUST = Language(
    "Rust",
    RustToolchain,
    Problem(
        task_id="self-check",
        language="rust",
        entry_point="twice",
        prompt="fn twice(mut n: i32) -> i32 {\n",
        canonical_solution="    n *= 2;\n",
        suffix="    n\n}\n",
        test="#[test]\nfn doubles() { assert_eq!(twice(2), 4); }\n",
    ),
)
