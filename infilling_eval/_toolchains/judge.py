"""One language's verdicts: each sample is built and run in its worker's workshop."""

import contextlib
import secrets
from collections.abc import Iterator
from typing import Any

from fim._base.errors import FimError, brief
from infilling_eval._judges.failures import does_not_work, no_score
from infilling_eval._judges.verdict import PASSED, WRONG_ANSWER, Verdict, early_end
from infilling_eval._records import STDIO, Problem, cases_of
from infilling_eval._sandbox.client import SandboxError
from infilling_eval._sandbox.commands import Command, Finished
from infilling_eval._sandbox.workshop import Workshop
from infilling_eval._toolchains.endings import broken_limit
from infilling_eval._toolchains.stdio import is_accepted
from infilling_eval._toolchains.toolchain import PASS_VARIABLE, Builder, Language, Runnable, Toolchain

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
        self._stations: dict[int, tuple[Workshop, Builder]] = {}  # by worker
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

    def _station(self, worker: int) -> tuple[Workshop, Builder]:
        if worker not in self._stations:
            workshop = Workshop(self._isolation, self._toolchain.readable)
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

    def _by_signal(self, workshop: Workshop, program: Runnable, limit: float) -> Verdict:
        token = secrets.token_hex(16)
        environment = {**program.environment, PASS_VARIABLE: token}
        finished = workshop.run(Command(program.arguments, limit, self._memory, environment))
        if finished.succeeded and token.encode() in finished.stdout:
            return Verdict(PASSED)
        return self._failure(finished)

    def _by_output(self, workshop: Workshop, program: Runnable, problem: Problem, limit: float) -> Verdict:
        for number, case in enumerate(cases_of(problem), 1):
            stdin = case.input.encode(errors="surrogatepass")
            finished = workshop.run(Command(program.arguments, limit, self._memory, program.environment, stdin))
            if not finished.succeeded:
                cause, detail = self._failure(finished)
                return Verdict(cause, f"{detail}, on test {number}".removeprefix(", "))
            output = finished.stdout.decode(errors="ignore")  # as ExecEval does
            if not is_accepted(output, case):
                expected = brief(case.outputs[0])
                return Verdict(WRONG_ANSWER, f"{WRONG_ANSWER}: {brief(output)} for {expected}, on test {number}")
        return Verdict(PASSED)

    def _failure(self, finished: Finished) -> Verdict:
        return broken_limit(finished) or self._toolchain.failure(finished) or early_end(finished.status)


@contextlib.contextmanager
def _sandbox_errors_as_no_score() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        raise no_score(error) from None
