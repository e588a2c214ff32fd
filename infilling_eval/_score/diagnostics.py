"""Why a score is low: what many failed samples have in common, and the steps that mend it."""

import importlib.machinery
import importlib.util
import itertools
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from fim._base.errors import short_repr
from infilling_eval._benchmarks.protocols import Match, Protocol
from infilling_eval._judges.verdict import COMPILE_ERROR, SYNTAX_ERROR, TIMED_OUT, Verdict
from infilling_eval._postprocess import STEPS
from infilling_eval._postprocess.boundaries import first_marker, openers
from infilling_eval._postprocess.chat import has_unfinished_reasoning, is_only_prose
from infilling_eval._postprocess.trimming import count_lines
from infilling_eval._records import Problem, calls_check

# --- Modules that samples could not import, though the scorer's own Python can.

_NOT_FOUND = re.compile(r"ModuleNotFoundError: No module named '(?P<name>\w+)'")


class MissingModules:
    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()  # by module

    def add(self, verdict: Verdict) -> None:
        found = _NOT_FOUND.match(verdict.detail)
        if found:
            self._failures[found["name"]] += 1

    def warnings(self) -> Iterator[str]:
        """Looking for a top-level module runs none of its code."""
        folders = [os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path]
        for name, count in self._failures.most_common():
            if importlib.machinery.PathFinder.find_spec(name, folders):
                place = "which is on PYTHONPATH. PYTHONPATH is not used for samples"
            elif name not in sys.modules and _is_importable(name):
                place = "which is outside site-packages. Editable installs and the current folder are not used"
            else:
                continue
            yield (
                f"{count} of the samples could not import {name!r}, {place}. "
                f"Install it with {sys.executable} -m pip install, without -e, and score again."
            )


def _is_importable(name: str) -> bool:
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin is not None  # any folder of that name would be a package without one


# --- Why a score is low: what many failed samples have in common, and the steps that mend it.

_ADVICE_LONGEST_READ = 100_000  # characters of a completion
_SHARE_OF_SAMPLES = 1 / 100  # fewer are not worth a warning, even if they are all the failures
_SOME = 0.05
_NEARLY_ALL = 0.9

_RESTORE = "restore-whitespace"
_IN_PLACE_OF_RESTORE = ("fix-indent", "end-line")  # which need no reference, and so are tried first
_CUT_TO_SHAPE = "cut-to-shape"
_FOR_RUNNING_ON = ("trim-top-level", "first-line", "match-lines")
STOP_HINT = "A base model that runs on can also be stopped as it writes: see --stop in `fim-eval generate`."

# A copy of the prompt may show only once the markers, the fence and the prose around it are off.
_SECOND_ECHO = list(STEPS).index("strip-backticks") + 1
_ORDER = (*list(STEPS)[:_SECOND_ECHO], "strip-echo", *list(STEPS)[_SECOND_ECHO:])


class _Symptom(NamedTuple):
    words: str
    share: float  # of the failures, from which it is named
    # Wrong answers often look like this too. So it counts where the steps give the reference, or nearly all show it.
    is_ordinary: bool = False


_BY_STEP = {
    "strip-echo": _Symptom("begin with a copy of the prompt, or of its last lines", 1 / 5),
    "cut-at-marker": _Symptom("hold the text of {kind} marker, such as {marker}", 1 / 5),
    "strip-fences": _Symptom("hold a Markdown code fence, or a model's reasoning", 1 / 5),
    "strip-prose": _Symptom("have sentences of chat around the code", 1 / 5),
    "strip-backticks": _Symptom("are code in backticks, or in a fence on one line", 1 / 5),
    "strip-context": _Symptom("repeat the lines on both sides of the middle", 1 / 5),
    "trim-prefix-overlap": _Symptom("repeat the code before the cursor", 1 / 5),
    "cut-loop": _Symptom("end in a loop", 1 / 5),
    "fix-indent": _Symptom("have lost their first whitespace, or were re-indented", 1 / 5, is_ordinary=True),
    "end-line": _Symptom("lack the whitespace that ends their last line", 1 / 5, is_ordinary=True),
    "trim-suffix-overlap": _Symptom("run on into a copy of the suffix", 1 / 3),
    "trim-top-level": _Symptom("run on past the end of the function", 1 / 5, is_ordinary=True),
    _CUT_TO_SHAPE: _Symptom("run on past the middle", 1 / 3, is_ordinary=True),
    "first-line": _Symptom("run on past one line", 1 / 3, is_ordinary=True),
    "match-lines": _Symptom("run on past the middle's number of lines", 1 / 3, is_ordinary=True),
    "restore-whitespace": _Symptom(
        "have lost whitespace, such as the first space or the final newline, or were re-indented",
        1 / 3,
        is_ordinary=True,
    ),
}
# No step can mend these, since they hold no code.
_EMPTY = _Symptom(
    "are empty. The model may have been given another family's prompt, or an echoed prompt was cut at its first "
    "sentinel. Check --preset and --order, and generate them again.",
    1 / 2,
)
_NO_MIDDLE = _Symptom(
    "are empty up to an end marker, or hold only markers, a fence or a copy of the prompt or the suffix. The model may "
    "have been given another family's prompt. Check --preset and --order, and generate them again.",
    1 / 3,
)
_CHAT = _Symptom(
    "are sentences of chat with no code. Generate them again with a base model and its --preset, or for a chat model "
    "with --backend chat.",
    1 / 5,
)
_UNFINISHED = _Symptom("end within the model's reasoning. Generate them again with a higher --max-tokens.", 1 / 5)
_UNDECODED = _Symptom(
    "spell spaces as Ġ or line ends as Ċ, so they are byte-level tokens that were joined without decoding. "
    "Generate them again, and make the text with the tokenizer's decode().",
    1 / 5,
)


class Advice:
    """It is shown each sample as it was given, with the verdict that it got after `steps_used`."""

    def __init__(self, steps_used: Sequence[str]) -> None:
        self._steps_used = steps_used
        self._samples = 0
        self._failed = 0
        self._timed_out = 0
        self._without_code: Counter[_Symptom] = Counter()
        self._changed: Counter[str] = Counter()  # by step, the failures that it would change
        self._mended: Counter[str] = Counter()  # those of them where the change is plainly the mend
        self._echo_places: set[int] = set()  # where in _ORDER strip-echo changed a failure
        self._first_marker = ""
        self._missing_modules = MissingModules()

    def add(self, problem: Problem, completion: str, verdict: Verdict) -> None:
        self._samples += 1
        if verdict.passed:
            return
        self._failed += 1
        if verdict.cause == TIMED_OUT:
            self._timed_out += 1
        if calls_check(problem):  # elsewhere even an installed module is only for the tasks that need it
            self._missing_modules.add(verdict)
        self._examine(problem, completion[:_ADVICE_LONGEST_READ], verdict)

    def warnings(self) -> Iterator[str]:
        for symptom, count in self._without_code.items():
            if self._is_common(symptom, count):
                yield f"{count} of the {self._failed} failed samples {symptom.words}"
        yield from self._about_steps()
        yield from self._missing_modules.warnings()
        if self._timed_out > self._samples / 2:
            yield (
                f"{self._timed_out} of {self._samples} samples timed out. Check that --timeout suits this machine, "
                "for example by scoring the reference solutions."
            )

    def _about_steps(self) -> Iterator[str]:
        """Each warning names all the steps, in an order that works."""
        missing = [step for step in STEPS if step not in self._steps_used and self._is_needed(step)]
        in_order = self._in_order({*missing, *self._steps_used})
        flags = " ".join(f"--postprocess {step}" for step in in_order)
        for step in missing:
            kind = "a start" if self._first_marker in openers() else "an end"
            words = _BY_STEP[step].words.format(kind=kind, marker=short_repr(self._first_marker))
            warning = f"{self._changed_by(step)} of the {self._failed} failed samples {words}. "
            warning += f"{flags} would address that."
            if step in _FOR_RUNNING_ON:
                warning += f" {STOP_HINT}"
            if step in _IN_PLACE_OF_RESTORE and _RESTORE not in in_order and self._mended[_RESTORE]:
                warning += (
                    f" Adding --postprocess {_RESTORE} would mend {self._mended[_RESTORE]} more, but it looks at the "
                    "reference, as no editor can."
                )
            yield warning
        if missing or in_order == list(self._steps_used):
            return
        count = min(self._mended[step] for step in in_order)
        if count and self._is_common(_BY_STEP[in_order[0]], count):
            yield f"{count} of the {self._failed} failed samples need the steps in another order: {flags}."

    def _in_order(self, steps: set[str]) -> list[str]:
        """strip-echo stands wherever it found a copy, which may be in both of its places."""
        echo_places = self._echo_places or {_ORDER.index("strip-echo")}
        ordered = [
            step
            for place, step in enumerate(_ORDER)
            if step in steps and (step != "strip-echo" or place in echo_places)
        ]
        return [step for step, _repeats in itertools.groupby(ordered)]

    def _examine(self, problem: Problem, completion: str, verdict: Verdict) -> None:
        """Each step sees what the ones before it leave, so that a sample with several faults gets them all."""
        if _lacks_a_middle(completion, problem):
            self._without_code[_EMPTY] += 1
            return
        if _is_undecoded(completion, problem):
            self._without_code[_UNDECODED] += 1
            return
        text = STEPS[_CUT_TO_SHAPE](completion, problem) if _CUT_TO_SHAPE in self._steps_used else completion
        steps: list[str] = []
        for place, step in enumerate(_ORDER):
            if step in steps or _is_the_reference(text, problem) or not _suits(step, text, problem):
                continue
            if step in _IN_PLACE_OF_RESTORE and _RESTORE in self._steps_used:
                continue
            mended = STEPS[step](text, problem)
            if mended == text:
                continue
            if _lacks_a_middle(mended, problem):
                if _BY_STEP[step].is_ordinary:
                    continue
                self._without_code[_NO_MIDDLE] += 1
                return
            if step == "strip-echo":
                self._echo_places.add(place)
            if step == "cut-at-marker" and not self._first_marker and (marker := first_marker(text, problem)):
                self._first_marker = marker[0]
            steps.append(step)
            text = mended
        if has_unfinished_reasoning(text):
            self._without_code[_UNFINISHED] += 1
        elif problem.language == "python" and is_only_prose(text) and not _is_the_reference(text, problem):
            self._without_code[_CHAT] += 1
        else:
            self._count(steps, verdict, gives_the_reference=_is_the_reference(text, problem))

    def _count(self, steps: list[str], verdict: Verdict, *, gives_the_reference: bool) -> None:
        for step in steps:
            self._changed[step] += 1
            was_cut_off_after_the_body = step == "trim-top-level" and verdict.cause in (SYNTAX_ERROR, COMPILE_ERROR)
            if gives_the_reference or was_cut_off_after_the_body:
                self._mended[step] += 1

    def _is_needed(self, step: str) -> bool:
        symptom = _BY_STEP[step]
        if not symptom.is_ordinary:
            return self._is_common(symptom, self._changed[step])
        mended = self._mended[step] + self._left_to(step)
        if step == _RESTORE and mended < self._samples * _SOME:
            return self._is_common(symptom, mended)  # nearly any other code has other whitespace
        is_in_nearly_all = not self._steps_used and self._changed_by(step) >= self._samples * _NEARLY_ALL
        return self._is_common(symptom, mended) or is_in_nearly_all

    def _changed_by(self, step: str) -> int:
        return min(self._failed, self._changed[step] + self._left_to(step))

    def _left_to(self, step: str) -> int:
        """restore-whitespace also mends what the steps before it would, where those are too rare to be named."""
        if step != _RESTORE:
            return 0
        return sum(self._mended[other] for other in _IN_PLACE_OF_RESTORE if not self._is_needed(other))

    def _is_common(self, symptom: _Symptom, count: int) -> bool:
        return count >= max(self._failed * symptom.share, self._samples * _SHARE_OF_SAMPLES)


def _lacks_a_middle(text: str, problem: Problem) -> bool:
    """A blank text is a fair answer where the reference is blank."""
    return not text.strip() and bool((problem.canonical_solution or "x").strip())


def _is_undecoded(text: str, problem: Problem) -> bool:
    """Such a text has no line end of its own."""
    task = problem.prompt + (problem.canonical_solution or "") + problem.suffix
    return "\n" not in text.strip() and any(letter in text and letter not in task for letter in "ĠĊ")


def _is_the_reference(text: str, problem: Problem) -> bool:
    """Blank lines after a whole line make no difference."""
    reference = problem.canonical_solution
    if reference is not None and reference.endswith("\n"):
        return text.startswith(reference) and not text[len(reference) :].strip("\n")
    return text == reference


def _suits(step: str, text: str, problem: Problem) -> bool:
    reference = problem.canonical_solution
    is_a_line_task = "SingleLine" in problem.task_id
    if step in (_CUT_TO_SHAPE, "strip-context"):  # other steps do the most of these, and are advised by name
        return False
    if step == "trim-top-level":
        return not problem.suffix and not is_a_line_task
    if step == _RESTORE:
        return reference is not None
    if step in ("first-line", "match-lines"):
        if not 0 < count_lines(reference or "") < count_lines(text.rstrip()):
            return False
        if is_a_line_task:
            return step == "first-line"
        return step == "match-lines" and problem.suffix != ""
    return True


# --- Why few samples match: the steps that would make many of them equal to their references.

_MOST_EXAMINED = 1000  # samples, evenly spaced
_TEXT_ADVICE_LONGEST_READ = 20_000  # characters of a completion
_SHARE_MENDED = 1 / 20  # of those examined, from which the steps are named
_SHARE_EMPTY = 1 / 2

# Those that suit any language and that copy nothing from the reference, in the order in which they apply.
_SYMPTOMS = {
    "strip-echo": "begin with a copy of the prompt",
    "cut-at-marker": "hold the text of a control token",
    "strip-fences": "hold a Markdown code fence or a model's reasoning",
    "strip-backticks": "are in backticks",
    "trim-prefix-overlap": "repeat the code before the cursor",
    "trim-suffix-overlap": "run on into a copy of the suffix",
    "cut-loop": "end in a loop",
    "fix-indent": "have lost their indentation",
    "first-line": "run on past one line",
}


class TextAdvice:
    """It is shown each completion after `steps_used`."""

    def __init__(self, protocol: Protocol, steps_used: Sequence[str], sample_count: int) -> None:
        self._protocol = protocol
        self._steps_used = steps_used
        self._turns = itertools.cycle(range(math.ceil(sample_count / _MOST_EXAMINED)))
        self._examined = 0
        self._empty = 0
        self._mended: Counter[tuple[str, ...]] = Counter()  # by the steps that it took

    def add(self, problem: Problem, completion: str, match: Match) -> None:
        if next(self._turns) != 0:
            return
        self._examined += 1
        if match.exact_match:
            return
        if not completion.strip():
            self._empty += 1
        elif steps := self._steps_that_mend(problem, completion[:_TEXT_ADVICE_LONGEST_READ]):
            self._mended[steps] += 1

    def warnings(self) -> Iterator[str]:
        examined = f"of the {self._examined:,} samples that were examined"
        if self._empty > self._examined * _SHARE_EMPTY:
            yield (
                f"{self._empty} {examined} are empty. The model may have been given another family's prompt. "
                "Check --preset and --order, and generate them again."
            )
        for steps, count in self._mended.most_common(1):
            if count < self._examined * _SHARE_MENDED:
                return
            symptoms = ", and ".join(_SYMPTOMS[step] for step in steps)
            flags = " ".join(f"--postprocess {step}" for step in (*self._steps_used, *steps))
            hint = f" {STOP_HINT}" if "first-line" in steps else ""
            yield (
                f"{count} {examined} {symptoms}, and would match with {flags}. "
                f"A score with such steps is not comparable to one without.{hint}"
            )

    def _steps_that_mend(self, problem: Problem, text: str) -> tuple[str, ...]:
        steps = []
        for step in _SYMPTOMS:
            mended = STEPS[step](text, problem)
            if mended == text or not mended.strip():
                continue
            steps.append(step)
            text = mended
            if self._protocol.compare(text, problem).exact_match:
                return tuple(steps)
        return ()
