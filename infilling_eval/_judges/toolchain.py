"""The judge of every language that runs on a toolchain, and what it needs from a language's file.

It builds each sample in a worker's sandbox, and then runs the program. Tests that are code pass if it prints a random
token. Tests by input and output pass if it prints an accepted output for each input.
"""

import contextlib
import re
import secrets
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from fim._base.errors import FimError, short_repr
from infilling_eval._judges.judge import DEFAULT_TIMEOUT, Job, JudgeConfig, LeftOut
from infilling_eval._judges.python import Rules
from infilling_eval._judges.stdout import is_accepted
from infilling_eval._judges.verdict import (
    COMPILE_ERROR,
    OVER_A_LIMIT,
    PASSED,
    TIMED_OUT,
    WRONG_ANSWER,
    Verdict,
    does_not_work,
    early_end,
    no_score,
)
from infilling_eval._records import STDIO, Problem, cases_of
from infilling_eval._sandbox.client import CommandSandbox, SandboxError
from infilling_eval._sandbox.protocol import EXITED, TIMEOUT, Command, Finished

# For problems whose tests are code: once they have all passed, the program prints this variable's value.
PASS_VARIABLE = "FIM_EVAL_PASS"

COMPILE_SECONDS = 30.0
COMPILE_MEMORY = 2 * 2**30
COMPILE_PROCESSES = 16

LONGEST_DETAIL = 300  # characters

_SELF_CHECK_SECONDS = 30.0


class Runnable(NamedTuple):
    arguments: Sequence[str]
    environment: Mapping[str, str] = {}


class Builder(Protocol):
    """Builds samples for one worker, with whatever it keeps warm. No state passes from one sample to the next."""

    def build(self, problem: Problem, completion: str) -> Runnable | Verdict:
        """Empties the sandbox's folder, and builds the program there. A verdict says why it could not."""


class Toolchain(Protocol):
    versions: dict[str, str]  # of each tool and library, by its name; they are stored with the results
    readable: Sequence[str]  # what its commands must see, besides the system's libraries

    def lacks(self, problem: Problem) -> str | None:
        """Returns why a task cannot be scored here, such as "they need Boost (apt install libboost-dev)"."""

    def builder(self, sandbox: CommandSandbox, memory: int) -> Builder:
        """Returns a worker's builder. `memory` is a program's limit, for a runtime that must be told."""

    def failure(self, finished: Finished) -> Verdict | None:
        """Returns the verdict that a failed program's output shows, if it shows one."""


class Language(NamedTuple):
    title: str  # for messages
    # Given the problems to score, and an empty folder that lasts for the run. It raises MissingToolchain.
    find: Callable[[Collection[Problem], Path], Toolchain]
    # A problem whose reference passes and whose empty completion fails, for the self-check.
    example: Problem
    is_optional: bool = False  # without its toolchain, its tasks are left out and the others are scored


class MissingToolchain(Exception):
    """A toolchain is absent or broken. The message says how to install it."""


class ToolchainJudge:
    """One language's judge. A worker's sandbox starts when first needed, and the first is self-checked at once."""

    def __init__(self, language: Language, toolchain: Toolchain, isolation: str, memory: int, timeout: float) -> None:
        self.versions = toolchain.versions
        self._language = language
        self._toolchain = toolchain
        self._isolation = isolation
        self._memory = memory
        self._timeout = timeout
        self._sandboxes: dict[int, tuple[CommandSandbox, Builder]] = {}  # by worker
        self._is_closed = False
        try:
            sandbox, _builder = self._sandbox_of(0)
            self.details: dict[str, Any] = {"memory": memory} | sandbox.details()
            self._check_verdicts()
        except SandboxError as error:
            self.close()
            raise does_not_work(isolation, error) from None
        except BaseException:
            self.close()
            raise

    def verdict(self, job: Job, worker: int) -> Verdict:
        if passes_unbuilt(job):
            return Verdict(PASSED)
        try:
            return self._verdict(job.problem, job.completion, job.timeout or self._timeout, worker)
        except SandboxError as error:
            raise no_score(error) from None

    def close(self) -> None:
        self._is_closed = True
        for sandbox, _builder in list(self._sandboxes.values()):
            sandbox.close()

    def _sandbox_of(self, worker: int) -> tuple[CommandSandbox, Builder]:
        if worker not in self._sandboxes:
            sandbox = CommandSandbox(self._isolation, self._toolchain.readable)
            try:
                self._sandboxes[worker] = sandbox, self._toolchain.builder(sandbox, self._memory)
                if self._is_closed:  # by another thread, which did not see this sandbox
                    raise SandboxError("it was closed")
            except BaseException:
                sandbox.close()
                raise
        return self._sandboxes[worker]

    def _check_verdicts(self) -> None:
        example = self._language.example
        right = self._verdict(example, example.canonical_solution or "", _SELF_CHECK_SECONDS, worker=0)
        wrong = self._verdict(example, "", _SELF_CHECK_SECONDS, worker=0)
        if right.passed and wrong.cause == WRONG_ANSWER:
            return
        fault = f"a wrong answer got {wrong.words()!r}" if right.passed else f"a right answer got {right.words()!r}"
        raise FimError(
            f"The {self._language.title} toolchain does not work here under {self._isolation} isolation: in the "
            f"self-check, {fault}. Nothing was scored. Check its installation, and that --memory leaves it room."
        )

    def _verdict(self, problem: Problem, completion: str, limit: float, worker: int) -> Verdict:
        sandbox, builder = self._sandbox_of(worker)
        built = builder.build(problem, completion)
        if isinstance(built, Verdict):
            verdict = built
        elif problem.test_kind == STDIO:
            verdict = self._by_output(sandbox, built, problem, limit)
        else:
            verdict = self._by_pass_token(sandbox, built, limit)
        return verdict._replace(detail=verdict.detail.replace(sandbox.folder, "~"))  # it differs from run to run

    def _by_pass_token(self, sandbox: CommandSandbox, program: Runnable, limit: float) -> Verdict:
        token = secrets.token_hex(16)
        environment = {**program.environment, PASS_VARIABLE: token}
        finished = sandbox.run(Command(program.arguments, limit, self._memory, environment))
        if finished.succeeded and token.encode() in finished.stdout:
            return Verdict(PASSED)
        return self._failure(finished)

    def _by_output(self, sandbox: CommandSandbox, program: Runnable, problem: Problem, limit: float) -> Verdict:
        for number, case in enumerate(cases_of(problem), 1):
            stdin = case.input.encode(errors="surrogatepass")
            finished = sandbox.run(Command(program.arguments, limit, self._memory, program.environment, stdin))
            if not finished.succeeded:
                cause, detail = self._failure(finished)
                return Verdict(cause, f"{detail}, on test {number}".removeprefix(", "))
            output = finished.stdout.decode(errors="ignore")  # as ExecEval does
            if not is_accepted(output, case):
                expected = short_repr(case.outputs[0])
                return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: {short_repr(output)} for {expected}, on test {number}")
        return Verdict(PASSED)

    def _failure(self, finished: Finished) -> Verdict:
        return broken_limit(finished) or self._toolchain.failure(finished) or early_end(finished.status)


def start(
    language: Language, problems: Sequence[Problem], config: JudgeConfig, stack: contextlib.ExitStack
) -> tuple[ToolchainJudge | None, LeftOut]:
    """Finds a language's toolchain, and starts its judge if some task can run on it."""
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fim-eval-")))
    try:
        toolchain = language.find(problems, folder.resolve())
    except MissingToolchain as error:
        if not language.is_optional:
            raise FimError(f"{language.title} samples cannot be run here, so nothing was scored. {error}") from None
        return None, {str(error): [problem.task_id for problem in problems]}
    left_out: LeftOut = {}
    for problem in problems:
        if reason := toolchain.lacks(problem):
            left_out.setdefault(reason, []).append(problem.task_id)
    if sum(map(len, left_out.values())) == len(problems):
        return None, left_out
    judge = ToolchainJudge(language, toolchain, config.isolation, config.memory, config.timeout or DEFAULT_TIMEOUT)
    stack.callback(judge.close)
    return judge, left_out


def fingerprint(job: Job, _rules: Rules) -> str:
    problem = job.problem
    return repr((problem.language, problem.program(job.completion), problem.test, passes_unbuilt(job)))


def passes_unbuilt(job: Job) -> bool:
    """Returns whether SAFIM's rule passes a job without running it, for being the reference."""
    problem = job.problem
    return problem.test_kind == STDIO and job.completion == problem.canonical_solution and not job.must_build


def compiler(arguments: Sequence[str], environment: Mapping[str, str] = {}) -> Command:
    """Returns a command with the limits of a compiler."""
    return Command(arguments, COMPILE_SECONDS, COMPILE_MEMORY, environment, processes=COMPILE_PROCESSES)


def compile_failure(finished: Finished, error_line: re.Pattern[str]) -> Verdict:
    """Returns a failed build's verdict, quoting the first line that has `error_line`, else the first of all."""
    if finished.outcome == TIMEOUT:
        return Verdict(OVER_A_LIMIT, f"the compiler passed the limit of {COMPILE_SECONDS:g} s")
    if finished.outcome != EXITED:
        return Verdict(OVER_A_LIMIT, finished.detail.replace("the program", "the compiler", 1))
    lines = (finished.stderr + b"\n" + finished.stdout).decode(errors="replace").strip().split("\n")
    first = next(filter(error_line.search, lines), lines[0]) or f"the compiler ended with status {finished.status}"
    return compile_error(first)


def compile_error(message: str) -> Verdict:
    return Verdict(COMPILE_ERROR, f"{COMPILE_ERROR}: {message.strip()[:LONGEST_DETAIL]}")


def broken_limit(finished: Finished) -> Verdict | None:
    if finished.outcome == EXITED:
        return None
    return Verdict(TIMED_OUT) if finished.outcome == TIMEOUT else Verdict(OVER_A_LIMIT, finished.detail)
