"""What a judge needs from a language's toolchain."""

import contextlib
import decimal
import re
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from fim._base.errors import FimError, short_repr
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
from infilling_eval._records import STDIO, Case, Problem, cases_of
from infilling_eval._sandbox.client import SandboxError
from infilling_eval._sandbox.commands import EXITED, Command, Finished
from infilling_eval._sandbox.protocol import TIMEOUT
from infilling_eval._sandbox.workshop import CommandSandbox

# --- What a judge needs from a language's toolchain.

# For problems whose tests are code: once they have all passed, the program prints this variable's value.
PASS_VARIABLE = "FIM_EVAL_PASS"

COMPILE_SECONDS = 30.0
COMPILE_MEMORY = 2 * 2**30
COMPILE_PROCESSES = 16


class Runnable(NamedTuple):
    arguments: Sequence[str]
    environment: Mapping[str, str] = {}


class Builder(Protocol):
    """One worker's, with whatever it keeps warm. No state passes from one sample to the next."""

    def build(self, problem: Problem, completion: str) -> Runnable | Verdict:
        """Begins the workshop afresh, and builds the program there. A verdict says why it could not."""


class Toolchain(Protocol):
    versions: dict[str, str]  # of each tool and library, by its name; they are stored with the results
    readable: Sequence[str]  # what its commands must see, besides the system's libraries

    def lacks(self, problem: Problem) -> str | None:
        """Why this task cannot be scored here, such as "they need Boost (apt install libboost-dev)"."""

    def builder(self, workshop: CommandSandbox, memory: int) -> Builder:
        """`memory` is a program's limit, for a runtime that must be told."""

    def failure(self, finished: Finished) -> Verdict | None:
        """What the output of a program that ended without passing says of the cause, if anything."""


class Language(NamedTuple):
    title: str  # for messages
    # Given the problems to score, and an empty folder that lasts for the run. It raises MissingToolchain.
    find: Callable[[Collection[Problem], Path], Toolchain]
    # A problem whose reference passes and whose empty completion fails, for the self-check.
    example: Problem
    is_optional: bool = False  # without its toolchain, its tasks are left out and the others are scored


class MissingToolchain(Exception):
    """Its message says what is missing, and how to install it."""


# --- From the way that a compiler or a program ended, to a verdict.

LONGEST_DETAIL = 300  # characters


def compiler(arguments: Sequence[str], environment: Mapping[str, str] = {}) -> Command:
    return Command(arguments, COMPILE_SECONDS, COMPILE_MEMORY, environment, processes=COMPILE_PROCESSES)


def compile_failure(finished: Finished, error_line: re.Pattern[str]) -> Verdict:
    """With the first line of the compiler's output in which `error_line` is found, else its first."""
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


# --- Comparing a program's output with those that a test accepts, as ExecEval does for SAFIM.
# ---
# --- Only the words count, and not the spaces or lines between them.

_IN_ANY_CASE = ("yes", "no", "true", "false")
_TOLERANCE = 1e-12

# ExecEval reads numbers with gmpy2, to this precision.
_BITS = 129
_DECIMAL = re.compile(r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?")
_WITH_BASE = re.compile(r"[+-]?0(?:x[0-9a-f]+|b[01]+)")
_NOT_FINITE = re.compile(r"[+-]?(?:nan|inf|infinity)")
_LARGEST_EXPONENT = 10_000  # beyond it a word is compared as text, since its exact value would take too long


def is_accepted(output: str, case: Case) -> bool:
    words = output.split()
    return any(_are_alike(words, accepted.split()) for accepted in case.outputs)


def _are_alike(given: list[str], accepted: list[str]) -> bool:
    return len(given) == len(accepted) and all(map(_is_alike, given, accepted))


def _is_alike(given: str, accepted: str) -> bool:
    if given == accepted:
        return True
    first, second = _number(given), _number(accepted)
    if first is None or second is None:
        return given.lower() == accepted.lower() and given.lower() in _IN_ANY_CASE
    if isinstance(first, Fraction) and isinstance(second, Fraction):
        return float(min(abs(first - second), Fraction(1))) <= _TOLERANCE
    return first == second  # ExecEval lets `nan` pass for any number, and we do not


def _number(word: str) -> Fraction | float | None:
    """A float only if it is not finite."""
    if not word.isascii():
        return None
    spelling = word.lower().replace("_", "") or "0"
    if _NOT_FINITE.fullmatch(spelling):
        return float(spelling)
    if _WITH_BASE.fullmatch(spelling) and len(spelling) <= _LARGEST_EXPONENT:
        return _rounded(Fraction(int(spelling, 0)))
    if not _DECIMAL.fullmatch(spelling):
        return None
    # These digits are far more than those bits, and a number too small for the range becomes 0.
    value = decimal.Context(prec=200, Emin=-200, Emax=_LARGEST_EXPONENT, traps=[]).create_decimal(spelling)
    return _rounded(Fraction(value)) if value.is_finite() else None


def _rounded(value: Fraction) -> Fraction:
    exponent = value.numerator.bit_length() - value.denominator.bit_length()
    if abs(value) >= Fraction(2) ** exponent:
        exponent += 1
    unit = Fraction(2) ** (exponent - _BITS)
    return round(value / unit) * unit


# --- One language's verdicts: each sample is built and run in its worker's workshop.

_SELF_CHECK_SECONDS = 30.0


def passes_unbuilt(problem: Problem, completion: str) -> bool:
    """SAFIM's rule."""
    return problem.test_kind == STDIO and completion == problem.canonical_solution


class ToolchainJudge:
    """A worker's workshop starts when it is first needed. The first is proved to work at once."""

    def __init__(self, language: Language, toolchain: Toolchain, isolation: str, memory: int, timeout: float) -> None:
        self._language = language
        self._toolchain = toolchain
        self._isolation = isolation
        self._memory = memory
        self._timeout = timeout
        self._stations: dict[int, tuple[CommandSandbox, Builder]] = {}  # by worker
        self._is_closed = False
        try:
            workshop, _builder = self._station(0)
            self.details: dict[str, Any] = workshop.details()
            self._check_verdicts()
        except SandboxError as error:
            self.close()
            raise does_not_work(isolation, error) from None
        except BaseException:
            self.close()
            raise

    def verdict(self, problem: Problem, completion: str, worker: int, must_build: bool = False) -> Verdict:
        if passes_unbuilt(problem, completion) and not must_build:
            return Verdict(PASSED)
        with _sandbox_errors_as_no_score():
            return self._verdict(problem, completion, self._timeout, worker)

    def close(self) -> None:
        self._is_closed = True
        for workshop, _builder in list(self._stations.values()):
            workshop.close()

    def _station(self, worker: int) -> tuple[CommandSandbox, Builder]:
        if worker not in self._stations:
            workshop = CommandSandbox(self._isolation, self._toolchain.readable)
            try:
                self._stations[worker] = workshop, self._toolchain.builder(workshop, self._memory)
                if self._is_closed:  # by another thread, which did not see this workshop
                    raise SandboxError("it was closed")
            except BaseException:
                workshop.close()
                raise
        return self._stations[worker]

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
        workshop, builder = self._station(worker)
        built = builder.build(problem, completion)
        if isinstance(built, Verdict):
            verdict = built
        elif problem.test_kind == STDIO:
            verdict = self._by_output(workshop, built, problem, limit)
        else:
            verdict = self._by_signal(workshop, built, limit)
        return verdict._replace(detail=verdict.detail.replace(workshop.folder, "~"))  # it differs from run to run

    def _by_signal(self, workshop: CommandSandbox, program: Runnable, limit: float) -> Verdict:
        token = secrets.token_hex(16)
        environment = {**program.environment, PASS_VARIABLE: token}
        finished = workshop.run(Command(program.arguments, limit, self._memory, environment))
        if finished.succeeded and token.encode() in finished.stdout:
            return Verdict(PASSED)
        return self._failure(finished)

    def _by_output(self, workshop: CommandSandbox, program: Runnable, problem: Problem, limit: float) -> Verdict:
        for number, case in enumerate(cases_of(problem), 1):
            stdin = case.input.encode(errors="surrogatepass")
            finished = workshop.run(Command(program.arguments, limit, self._memory, program.environment, stdin))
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


@contextlib.contextmanager
def _sandbox_errors_as_no_score() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        raise no_score(error) from None
