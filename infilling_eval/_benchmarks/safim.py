"""SAFIM (Gong et al. 2024, arXiv 2403.04814): its three tasks, and the later set of blocks.

The middle is a block or a condition of a contest's solution, with tests by input and output, or a call to a library.
"""

import ast
import functools
import importlib
import itertools
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from fim._base.errors import FimError, short_repr
from fim._base.text import with_lf
from infilling_eval._benchmarks.benchmark import Family, PublishedSet
from infilling_eval._benchmarks.languages import language_named, our_name
from infilling_eval._benchmarks.parsing import ProgramParses
from infilling_eval._benchmarks.prompting import (
    Prompting,
)
from infilling_eval._benchmarks.protocols import Match, Protocol, indel_ratio, plain_compare
from infilling_eval._benchmarks.records import (
    Entry,
    RecordKind,
    filled_text,
    frame_of,
    identifier,
    stdio_test,
    text_field,
)
from infilling_eval._records import HOLE, STDIO, Problem, code_of

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_REVISION = "be132cc15372e90b6f03a608e77f2d940e384edb"
_PROTOCOL_OF_PART = {"block": "safim-block", "control": "safim-control", "api": "safim-api", "block_v2": "safim-block"}

_PART = re.compile(r"(?<![a-z])(block|control|api)(?![a-z])")
_SECOND_VERSION = re.compile(r"(?<![a-z])v2(?![0-9])")

_BRACKET = re.compile(r"[()]")  # even in a literal

_GRAMMARS = {"python": "python", "java": "java", "cpp": "cpp", "csharp": "c_sharp"}
_STEPS_OF_PASS = 4  # into and out of the statement and its keyword

# Each cut takes a parse. All those near the start are tried, and of the others the longest that the budget allows.
_NEAR_LINES = 128
_NEAR_CHARACTERS = 4096
_FAR_BUDGET = 2**18  # characters of the programs

_Step = tuple[bool, str]  # whether a node is entered or left, and its type


class _Outline(NamedTuple):
    """The syntax tree of the program with nothing in its hole, or in Python with `pass`."""

    steps: list[_Step]
    kept: int  # how many of them a completion must leave
    errors: int


class _Arguments(NamedTuple):
    positional: list[str]
    by_keyword: dict[str | None, str]  # None is for `**`


def _read(entry: Entry) -> Problem:
    record, place = entry.record, entry.place
    task_id = identifier(record, "task_id", place)
    language = language_named(text_field(record, "lang", place), place, "lang")
    prompt, suffix = _around_placeholder(text_field(record, "prompt", place), language, place)
    # ExecEval gives a test's input to the program with plain newlines.
    test = stdio_test(record, "unit_tests", place, with_lf) if record.get("unit_tests") else ""
    if test:
        filled_text(record, "eval_prompt", place)  # the prompt opens with the problem in prose, and cannot run
    part = _part(entry, task_id) or ("" if test else "api")
    return Problem(
        task_id=task_id,
        prompt=prompt,
        suffix=suffix,
        canonical_solution=text_field(record, "ground_truth", place),
        test=test,
        language=language,
        kind=part,
        protocol=_PROTOCOL_OF_PART.get(part, ""),
        test_kind=STDIO if test else "",
        frame=frame_of(record, "eval_prompt", place) if test else "",
    )


def _around_placeholder(prompt: str, language: str, place: str) -> list[str]:
    placeholder = "# TODO: Your code here" if language == "python" else "/* TODO: Your code here */"
    pieces = prompt.split(placeholder)
    if len(pieces) != 2:
        raise FimError(
            f"{place}: 'prompt' has {short_repr(placeholder)} {len(pieces) - 1} times. Put it once, "
            "where the middle goes."
        )
    return pieces


def _part(entry: Entry, task_id: str) -> str:
    """Returns the task's part, which no field says: from the id, else from the file's name, else empty."""
    clues = f"{task_id} {entry.file.name if entry.file else ''}".lower()
    found = _PART.search(clues)
    if found is None:
        return ""
    return "block_v2" if found[1] == "block" and _SECOND_VERSION.search(clues) else found[1]


def _warning_for(problem: Problem) -> str | None:
    if problem.protocol:
        return None
    return (
        "Neither the ids of these SAFIM tasks nor their file's name says block or control, so they have no protocol "
        "of their own. For SAFIM's cut of a completion, give --protocol safim-block or safim-control."
    )


def _compare_block(completion: str, problem: Problem) -> Match:
    """Compares a block: the most lines that leave the program's syntax tree whole, but for one insertion."""
    return plain_compare(_longest_block(completion, problem), problem)


def _check_languages(problems: Collection[Problem]) -> None:
    for problem in problems:
        _language_of(problem)


def _longest_block(completion: str, problem: Problem) -> str:
    language = _language_of(problem)
    before = problem.frame.partition(HOLE)[0] if problem.frame else problem.prompt
    parses = ProgramParses(_grammar(language), len(_encoded(before)))
    bare = code_of(problem, "pass" if language == "python" else "")
    outline = _outline(language, bare)
    for end in _cuts(completion, len(bare)):
        code = _encoded(code_of(problem, completion[:end]))
        root = parses.tree(code, len(_encoded(completion[:end])))
        if root and _is_one_insertion(root, code, outline):
            return completion[:end]
    return ""


def _cuts(completion: str, program_length: int) -> Iterator[int]:
    """The line ends to try, the last first."""
    ends = list(itertools.accumulate(map(len, completion.splitlines(keepends=True))))
    budget = _FAR_BUDGET
    for lines, end in zip(range(len(ends), 0, -1), reversed(ends), strict=True):
        if lines <= _NEAR_LINES and end <= _NEAR_CHARACTERS:
            yield end
        elif program_length + end <= budget:
            budget -= program_length + end
            yield end


def _is_one_insertion(root: "Node", code: bytes, outline: _Outline) -> bool:
    """Returns whether the tree is the outline with one insertion.

    SAFIM stops at a program that has errors of its own. Here a completion may add none to them.
    """
    if any(itertools.islice(_errors(root, code), outline.errors, None)):
        return False
    first_steps = list(itertools.islice(_steps(root), len(outline.steps)))
    if len(first_steps) < len(outline.steps):
        return False
    common_start = _common_length(outline.steps, first_steps)
    common_end = _common_length(reversed(outline.steps), _steps(root, backwards=True))
    return common_start + common_end == outline.kept


def _common_length(first: Iterable[_Step], second: Iterable[_Step]) -> int:
    pairs = zip(first, second, strict=False)
    return sum(1 for _pair in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _steps(root: "Node", backwards: bool = False) -> Iterator[_Step]:
    """A walk through the tree, which does not look inside ERROR nodes."""
    pending = [(root, True)]
    while pending:
        node, is_first_visit = pending.pop()
        yield is_first_visit != backwards, node.type
        if is_first_visit:
            pending.append((node, False))
            children = [] if node.is_error else node.children
            pending += [(child, True) for child in (children if backwards else reversed(children))]


def _errors(root: "Node", code: bytes) -> Iterator["Node"]:
    """Yields the ERROR nodes. A MISSING node is allowed, and so is an ERROR that is a lone semicolon."""
    pending = [root]
    while pending:
        node = pending.pop()
        if not node.is_error:
            pending += [child for child in node.children if child.has_error or child.is_error]
        elif code[node.start_byte : node.end_byte] != b";":
            yield node


@functools.lru_cache(maxsize=8)  # a task's samples come together
def _outline(language: str, bare: str) -> _Outline:
    grammar = _grammar(language)
    import tree_sitter

    code = _encoded(bare)
    root = tree_sitter.Parser(grammar).parse(code).root_node
    steps = list(_steps(root))
    kept = len(steps) - _STEPS_OF_PASS if language == "python" else len(steps)
    return _Outline(steps, kept, errors=len(list(_errors(root, code))))


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")


def _language_of(problem: Problem) -> str:
    language = our_name(problem.language) or ""
    if language not in _GRAMMARS:
        raise FimError(
            f"Task {problem.task_id!r} is in the language {short_repr(problem.language)}, and safim-block has rules "
            "only for Python, Java, C++ and C#. Score by --protocol plain, or take such tasks out."
        )
    return language


@functools.cache
def _grammar(language: str) -> "Language":
    import tree_sitter

    module = importlib.import_module(f"tree_sitter_{_GRAMMARS[language]}")
    return tree_sitter.Language(module.language())


def _compare_control(completion: str, problem: Problem) -> Match:
    """Compares the condition of a loop or a branch."""
    cut = _first_filled_line if our_name(problem.language) == "python" else _before_unmatched_bracket
    return plain_compare(cut(completion), problem)


def _first_filled_line(completion: str) -> str:
    return next((line for line in completion.splitlines() if line.strip()), "")


def _before_unmatched_bracket(completion: str) -> str:
    depth = 0
    for bracket in _BRACKET.finditer(completion):
        depth += 1 if bracket.group() == "(" else -1
        if depth < 0:
            return completion[: bracket.start()]
    return completion


def _compare_api(completion: str, problem: Problem) -> Match:
    """Compares a call to a library: up to its closing bracket, and without whitespace."""
    scored = _through_first_call(completion)
    reference = problem.canonical_solution or ""
    is_equal = _is_equal("".join(scored.split()), "".join(reference.split()), problem)
    return Match(scored, is_equal, indel_ratio(scored.strip(), reference.strip()))


def _through_first_call(completion: str) -> str:
    depth = 0
    for bracket in _BRACKET.finditer(completion):
        depth += 1 if bracket.group() == "(" else -1
        if depth <= 0:
            return completion[: bracket.end()]
    return completion


def _is_equal(given: str, reference: str, problem: Problem) -> bool:
    """Returns whether two calls match. Of two Python calls only the arguments count, so a wrong function passes."""
    if given == reference:
        return True
    wanted = _arguments(reference) if our_name(problem.language) == "python" else None
    return wanted is not None and _arguments(given) == wanted


def _arguments(code: str) -> _Arguments | None:
    """Returns a Python call's arguments, or None if the code is not a call."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as of an unknown escape in a string
            call = ast.parse(code, mode="eval").body
        if not isinstance(call, ast.Call):
            return None
        by_keyword = {keyword.arg: ast.dump(keyword.value) for keyword in call.keywords}
        return _Arguments([ast.dump(argument) for argument in call.args], by_keyword)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


_KIND = RecordKind(
    "SAFIM",
    _read,
    marks=("eval_prompt", "ground_truth"),
    lacks=("test", "entry_point", "canonical_solution"),
    warning_for=_warning_for,
)


def _published(part: str, stem: str, tasks: int) -> PublishedSet:
    return PublishedSet(
        name=f"safim_{part}",
        kind=_KIND,
        id_pattern=f"{stem}_[0-9]",
        protocol=_PROTOCOL_OF_PART[part],
        has_tests=part != "api",
        revision=_REVISION,
        url=f"https://huggingface.co/datasets/gonglinyuan/safim/resolve/{_REVISION}",
        files=(f"{stem}.jsonl.gz",),
        counts={part: tasks},
        part_field="kind",
        languages=tuple(_GRAMMARS),
        folders=("safim", "data", "safim/data"),
        other_names=(f"{stem}.*",),
    )


_PROMPTING = Prompting(max_tokens=128, runs_on=True)

FAMILY = Family(
    published=[
        _published("block", "block_completion", 8781),
        _published("control", "control_completion", 8629),
        _published("api", "api_completion", 310),
        _published("block_v2", "block_completion_v2", 4571),
    ],
    record_kinds=[_KIND],
    protocols=[
        Protocol("safim-block", _compare_block, _PROMPTING, cuts_what_runs=True, check=_check_languages),
        Protocol("safim-control", _compare_control, _PROMPTING, cuts_what_runs=True),
        Protocol("safim-api", _compare_api, _PROMPTING),
    ],
)
