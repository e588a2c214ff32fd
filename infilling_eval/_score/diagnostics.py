"""Diagnostics: warnings that say why a score is low.

Up to 1,000 evenly spaced samples are examined. Each failed one goes through the post-processing steps, in order. There
is advice if one step removes a plain artefact from over a fifth of the failures, or helps to turn that many into their
references. The steps that it names are tried together first, and it claims only what they then did.

Failures that hold no code, timeouts and missing modules are only counted.
"""

import importlib.machinery
import importlib.util
import itertools
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from infilling_eval._benchmarks.protocols import Protocol
from infilling_eval._judges.verdict import TIMED_OUT, Verdict
from infilling_eval._postprocess import STEPS, STEPS_THAT_COPY_FROM_THE_REFERENCE, apply
from infilling_eval._postprocess.chat import has_unfinished_reasoning, is_only_prose
from infilling_eval._postprocess.trimming import count_lines
from infilling_eval._records import Problem, calls_check

_MOST_EXAMINED = 1000  # samples
_LONGEST_EXAMINED = 100_000  # characters of a completion
_COMMON = 1 / 5  # of the failures, above which a finding is named
_WORTH_FIXING = 1 / 10  # of the failures, above which a list of steps is offered for such a finding
_RAREST = 1 / 100  # of the samples; fewer are not worth a warning, even if they are all the failures

_NOT_FOUND = re.compile(r"ModuleNotFoundError: No module named '(?P<name>\w+)'")


class _StepCheck(NamedTuple):
    """A failure that a post-processing step changes."""

    step: str
    finding: str
    is_artefact: bool = False  # ordinary wrong answers show the others too, so those count only if the step fixes them


class _TextCheck(NamedTuple):
    """A failure that no step can fix, since it holds no code."""

    applies: Callable[[str, Problem], bool]
    finding: str
    share: float = _COMMON


def _is_empty(text: str, problem: Problem) -> bool:
    """Returns whether the text is blank, and the reference is not."""
    return not text.strip() and bool((problem.canonical_solution or "x").strip())


def _is_undecoded(text: str, problem: Problem) -> bool:
    """Returns whether the text is byte-level tokens that were joined without decoding. That has no line end."""
    task = problem.prompt + (problem.canonical_solution or "") + problem.suffix
    return "\n" not in text.strip() and any(letter in text and letter not in task for letter in "ĠĊ")


# In the order in which the steps apply. A copy of the prompt may show only once what is around it is off.
_STEP_CHECKS = (
    _StepCheck("strip-echo", "begin with a copy of the prompt", is_artefact=True),
    _StepCheck("cut-at-marker", "contain the text of a special token", is_artefact=True),
    _StepCheck("strip-fences", "contain a Markdown code fence or a model's reasoning", is_artefact=True),
    _StepCheck("strip-prose", "have sentences of chat around the code", is_artefact=True),
    _StepCheck("strip-backticks", "are in backticks", is_artefact=True),
    _StepCheck("strip-echo", "wrap a copy of the prompt", is_artefact=True),
    _StepCheck("trim-prefix-overlap", "repeat the code before the cursor"),
    _StepCheck("trim-suffix-overlap", "run on into a copy of the suffix"),
    _StepCheck("cut-loop", "end in a loop"),
    _StepCheck("fix-indent", "have lost their first whitespace or were re-indented"),
    _StepCheck("trim-top-level", "run on past the end of the function", is_artefact=True),
    _StepCheck("first-line", "run on past one line"),
    _StepCheck("match-lines", "run on past the middle's number of lines"),
    _StepCheck("end-line", "lack the whitespace that ends their last line"),
    _StepCheck("restore-whitespace", "have lost whitespace or were re-indented"),
)
_FOR_RUNNING_ON = ("trim-top-level", "first-line", "match-lines")
_STOP_HINT = "A base model that runs on can also be stopped as it writes: see --stop in `fim-eval generate`."

_TEXT_CHECKS = (
    _TextCheck(
        _is_empty,
        "are empty, or hold only special tokens, a fence or a copy of the prompt. The model may have been given "
        "another family's prompt. Check --preset and --order, and generate them again.",
        share=1 / 2,
    ),
    _TextCheck(
        _is_undecoded,
        "have Ġ for spaces or Ċ for line ends, so they are byte-level tokens that were joined without decoding. "
        "Generate them again, and make the text with the tokenizer's decode().",
    ),
    _TextCheck(
        lambda text, _problem: has_unfinished_reasoning(text),
        "end within the model's reasoning. Generate them again with a higher --max-tokens.",
    ),
    _TextCheck(
        lambda text, problem: bool(problem.test) and problem.language == "python" and is_only_prose(text),
        "are sentences of chat with no code. Generate them again with a base model and its --preset, or for a chat "
        "model with --backend chat.",
    ),
)


class Diagnostics:
    """Is shown each of a run's samples, and then says what many of the failures have in common."""

    def __init__(self, protocol: Protocol, steps_used: Sequence[str], sample_count: int) -> None:
        self._protocol = protocol
        self._steps_used = list(steps_used)
        self._stride = math.ceil(sample_count / _MOST_EXAMINED)
        self._samples = 0
        self._timed_out = 0
        self._missing_modules: Counter[str] = Counter()
        # The rest is of the samples that were examined.
        self._failed = 0
        self._findings: Counter[_StepCheck | _TextCheck] = Counter()
        self._fixable: list[tuple[Problem, str]] = []  # the failures that some steps turned into their references
        self._fixes: Counter[_StepCheck] = Counter()  # how many of them each step helped with

    def add_verdict(self, problem: Problem, verdict: Verdict) -> None:
        self._timed_out += verdict.cause == TIMED_OUT
        # Under other judges even an installed module is there only for the tasks that need it.
        if calls_check(problem) and (found := _NOT_FOUND.match(verdict.detail)):
            self._missing_modules[found["name"]] += 1

    def add_sample(self, problem: Problem, raw: str, processed: str, *, passed: bool) -> None:
        """Examines a sample, if it is its turn. `processed` is `raw` after the steps that were used."""
        is_its_turn = self._samples % self._stride == 0
        self._samples += 1
        if passed or not is_its_turn:
            return
        self._failed += 1
        if not _is_the_reference(processed, problem):  # else the fault is not in the text
            self._examine(problem, raw)

    def warnings(self) -> Iterator[str]:
        for check in _TEXT_CHECKS:
            if self._is_common(self._findings[check], check.share):
                yield f"{self._findings[check]} of {self._the_failures()} {check.finding}"
        if advice := self._advice_on_steps():
            yield advice
        for name, count in self._missing_modules.most_common():
            if place := _where_hidden(name):
                yield (
                    f"{count} of the samples could not import {name!r}, {place}. "
                    f"Install it with {sys.executable} -m pip install, without -e, and score again."
                )
        if self._timed_out > self._samples / 2:
            yield (
                f"{self._timed_out} of {self._samples} samples timed out. Check that --timeout suits this machine, "
                "for example by scoring the reference solutions."
            )

    def _examine(self, problem: Problem, raw: str) -> None:
        """Applies each step to what the earlier ones left, until the text is the reference."""
        text = raw[:_LONGEST_EXAMINED]
        if "cut-to-shape" in self._steps_used:  # what it cuts off anyway is no finding
            text = STEPS["cut-to-shape"](text, problem)
        found = []
        for check in _STEP_CHECKS:
            changed = STEPS[check.step](text, problem) if _suits(check.step, text, problem) else text
            if changed == text or (_is_empty(changed, problem) and not check.is_artefact):
                continue
            found.append(check)
            text = changed
            if len(raw) <= _LONGEST_EXAMINED and self._matches(text, problem):
                self._fixable.append((problem, raw))
                self._fixes.update(found)
                break
        else:
            no_code = next((check for check in _TEXT_CHECKS if check.applies(text, problem)), None)
            if no_code:
                self._findings[no_code] += 1
                return
        self._findings.update(found)

    def _advice_on_steps(self) -> str | None:
        """Names the steps that help. Those that look at the reference come second, and only if they fix enough more."""
        artefacts = {
            check for check in _STEP_CHECKS if check.is_artefact and self._is_common(self._findings[check], _COMMON)
        }
        has_a_common_fix = any(self._is_common(count, _COMMON) for count in self._fixes.values())
        if not artefacts and not has_a_common_fix:
            return None
        blind = {check for check in self._fixes if check.step not in STEPS_THAT_COPY_FROM_THE_REFERENCE}
        named: set[_StepCheck] = set()
        remedies = []
        most_fixed = 0
        for fixes in [blind] if blind == set(self._fixes) else [blind, set(self._fixes)]:
            if not self._is_common(len(self._fixable) - most_fixed, _WORTH_FIXING):
                break
            checks, fixed = self._fewest_steps(artefacts, fixes)
            if self._is_common(fixed - most_fixed, _WORTH_FIXING):
                caveat = "" if checks <= blind | artefacts else ", but looks at the reference, as no editor can"
                remedies.append(f"{self._flags(checks)} would turn {fixed} of them into their references{caveat}.")
                named |= checks
                most_fixed = fixed
        if not remedies:
            count = max((self._findings[check] for check in self._unused(artefacts)), default=0)
            if not count:
                return None
            remedies.append(f"{self._flags(artefacts)} would remove that from {count} of them.")
            named = artefacts
        findings = ", or ".join(check.finding for check in self._unused(named)) or "need the steps in another order"
        stop_hint = f" {_STOP_HINT}" if any(check.step in _FOR_RUNNING_ON for check in self._unused(named)) else ""
        return (
            f"Of {self._the_failures()}, some {findings}. {' '.join(remedies)} "
            f"A score with such steps is not comparable to one without.{stop_hint}"
        )

    def _fewest_steps(self, artefacts: set[_StepCheck], fixes: set[_StepCheck]) -> tuple[set[_StepCheck], int]:
        """Returns the checks without the fixes that add nothing, and how many failures their steps fix together."""
        checks = artefacts | fixes
        fixed = self._count_fixed(checks)
        for check in reversed(_STEP_CHECKS):
            if check in fixes - artefacts and (without := self._count_fixed(checks - {check})) >= fixed:
                checks, fixed = checks - {check}, without
        return checks, fixed

    def _count_fixed(self, checks: set[_StepCheck]) -> int:
        steps = self._steps_for(checks)
        return sum(self._matches(apply(steps, raw, problem), problem) for problem, raw in self._fixable)

    def _steps_for(self, checks: Collection[_StepCheck]) -> list[str]:
        """Returns the checks' steps with those that were used, in an order that works."""
        steps = [check.step for check in _STEP_CHECKS if check in checks]
        rank = list(STEPS).index
        for used in self._steps_used:
            if used not in steps:
                steps.insert(max((at + 1 for at, step in enumerate(steps) if rank(step) < rank(used)), default=0), used)
        return [step for step, _repeats in itertools.groupby(steps)]

    def _flags(self, checks: set[_StepCheck]) -> str:
        return " ".join(f"--postprocess {step}" for step in self._steps_for(checks))

    def _unused(self, checks: set[_StepCheck]) -> list[_StepCheck]:
        return [check for check in _STEP_CHECKS if check in checks and check.step not in self._steps_used]

    def _matches(self, text: str, problem: Problem) -> bool:
        return _is_the_reference(text, problem) if problem.test else self._protocol.compare(text, problem).exact_match

    def _is_common(self, count: int, share: float) -> bool:
        return count > self._failed * share and count >= self._samples / self._stride * _RAREST

    def _the_failures(self) -> str:
        return f"the {self._failed} failed samples" + (" that were examined" if self._stride > 1 else "")


def _is_the_reference(text: str, problem: Problem) -> bool:
    """Returns whether the text is the reference. Blank lines after a whole line make no difference."""
    reference = problem.canonical_solution
    if reference is not None and reference.endswith("\n"):
        return text.startswith(reference) and not text[len(reference) :].strip("\n")
    return text == reference


def _suits(step: str, text: str, problem: Problem) -> bool:
    """Returns whether a step is fair advice for a task, as first-line is not where middles have many lines."""
    if not problem.test:  # a score by text would only be flattered by a step that looks at the reference
        return step != "trim-top-level" and step not in STEPS_THAT_COPY_FROM_THE_REFERENCE
    reference = problem.canonical_solution
    is_a_line_task = "SingleLine" in problem.task_id
    if step == "trim-top-level":
        return not problem.suffix and not is_a_line_task
    if step in ("first-line", "match-lines"):
        if not 0 < count_lines(reference or "") < count_lines(text.rstrip()):
            return False
        return is_a_line_task if step == "first-line" else not is_a_line_task and problem.suffix != ""
    return step != "restore-whitespace" or reference is not None


def _where_hidden(module: str) -> str | None:
    """Returns why samples cannot import a module that this Python can. Looking for it runs none of its code."""
    folders = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
    if importlib.machinery.PathFinder.find_spec(module, folders):
        return "which is on PYTHONPATH. PYTHONPATH is not used for samples"
    spec = None if module in sys.modules else importlib.util.find_spec(module)
    if spec and spec.origin:  # any folder of that name would be a package without an origin
        return "which is outside site-packages. Editable installs and the current folder are not used"
    return None
