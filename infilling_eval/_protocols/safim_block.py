"""SAFIM's rule for a block: the most lines that leave the program's syntax tree whole, but for one insertion."""

import functools
import importlib
import itertools
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

from fim._base.errors import FimError, brief
from infilling_eval._protocols import plain
from infilling_eval._protocols.protocol import Match, Protocol
from infilling_eval._protocols.python_cut.parsing import ProgramParses
from infilling_eval._protocols.spellings import our_name
from infilling_eval._records import HOLE, Problem, code_of

if TYPE_CHECKING:
    from tree_sitter import Language, Node

_GRAMMARS = {"python": "python", "java": "java", "cpp": "cpp", "csharp": "c_sharp"}
_STEPS_OF_PASS = 4  # into and out of the statement and its keyword

# Each cut takes a parse. All those near the start are tried, and of the others the longest that the budget allows.
_NEAR_LINES = 128
_NEAR_CHARACTERS = 4096
_FAR_BUDGET = 2**18  # characters of the programs

_Step = tuple[bool, str]  # whether a node is entered or left, and its type


class _Outline(NamedTuple):
    """Of the program with nothing in its hole, or in Python with `pass`."""

    steps: list[_Step]
    kept: int  # how many of them a completion must leave
    errors: int


def compare(completion: str, problem: Problem) -> Match:
    return plain.compare(_longest_block(completion, problem), problem)


def check(problems: Collection[Problem]) -> None:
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
    """SAFIM stops at a program that has errors of its own. Here a completion may add none to them."""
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
    """A MISSING node is allowed, and so is an ERROR that is a lone semicolon."""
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
            f"Task {problem.task_id!r} is in the language {brief(problem.language)}, and safim-block has rules only "
            "for Python, Java, C++ and C#. Score by --protocol plain, or take such tasks out."
        )
    return language


@functools.cache
def _grammar(language: str) -> "Language":
    import tree_sitter

    module = importlib.import_module(f"tree_sitter_{_GRAMMARS[language]}")
    return tree_sitter.Language(module.language())


PROTOCOL = Protocol("safim-block", compare, cuts_what_runs=True, check=check)
