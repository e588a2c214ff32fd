"""Where a prompt has the text from other files. Each step takes a problem and gives the one that the model sees."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from infilling_eval._generate.literals import comment_mark
from infilling_eval._records import Problem

# The benchmarks' own words, which models have been measured on.
_HEADING = "Here are some relevant code fragments from other files of the repo:"
_SOURCE = "the below code fragment can be found in:"
_RULE = "-" * 50


class Pieces(NamedTuple):
    prefix: str
    suffix: str
    repository: dict[str, Any]  # the keywords of a preset's repository-level prompt


class Layout(NamedTuple):
    """A prompt that is too long is shortened between the two steps."""

    prepare: Callable[[Problem], Problem]
    arrange: Callable[[Problem], Problem]  # it leaves no `retrieved`
    leaves_files: bool = False  # to the preset's repository-level prompt


def _commented(problem: Problem, lines: list[str]) -> str:
    mark = comment_mark(problem)
    return "".join(f"{mark} {line}\n" for line in lines)


def _ended(text: str) -> str:
    return text + "\n" if text and not text.endswith("\n") else text


def _unchanged(problem: Problem) -> Problem:
    return problem


def _on_own_lines(problem: Problem) -> Problem:
    """Puts back the newline on each side of the middle, which DevBench's and SantaCoder's records may lack."""
    suffix = problem.suffix
    if suffix and not suffix.startswith(("\n", "\r\n")):
        suffix = "\n" + suffix
    return replace(problem, prompt=_ended(problem.prompt), suffix=suffix)


def _files_as_retrieved(problem: Problem) -> Problem:
    """CrossCodeEval's text has the best first."""
    if not problem.files:
        return problem
    text = _ended(problem.retrieved) or _commented(problem, [_HEADING]) + "\n"
    for file in reversed(problem.files):
        text += _commented(problem, [_SOURCE, file.path, *file.text.strip("\n").splitlines()]) + "\n"
    return replace(problem, files=(), retrieved=text)


def _set_apart(problem: Problem) -> Problem:
    """The two newlines count against the limit of the retrieved text."""
    problem = _files_as_retrieved(problem)
    return replace(problem, retrieved=f"\n\n{problem.retrieved}") if problem.retrieved else problem


def _retrieved_first(problem: Problem) -> Problem:
    """CrossCodeEval writes the newline even where nothing was retrieved."""
    return replace(problem, prompt=f"{problem.retrieved}\n{problem.prompt}", retrieved="")


def _any_retrieved_first(problem: Problem) -> Problem:
    return _retrieved_first(problem) if problem.retrieved else problem


def _retrieved_last(problem: Problem) -> Problem:
    return replace(problem, suffix=problem.suffix + problem.retrieved, retrieved="")


def _fragments_first(problem: Problem) -> Problem:
    """RepoEval's text has the best last."""
    if problem.files:
        lines = [_HEADING, _RULE]
        for file in problem.files:
            lines += [_SOURCE, file.path, _RULE, *file.text.splitlines(), _RULE]
        problem = replace(problem, files=(), retrieved=_commented(problem, lines) + problem.retrieved)
    return _any_retrieved_first(problem)


def with_line_end(problem: Problem) -> Problem:
    """RepoEval's records leave out the newline before the middle. Its script adds it, and any other protocol must."""
    return replace(problem, prompt=problem.prompt + "\n") if problem.protocol == "repoeval" else problem


def with_newlines_round_middle(problem: Problem) -> Problem:
    """Under SantaCoder's protocol a FIM model writes them. A chat model or a loss would see two lines joined."""
    return _on_own_lines(problem) if problem.protocol == "santacoder" else problem


def repository_of(problem: Problem) -> dict[str, Any]:
    """Without other files it is the plain prompt, as in `fim pairs`."""
    if not problem.files:
        return {}
    return {"path": problem.path or None, "repo": problem.repo or None, "files": problem.files}


def files_before_prefix(problem: Problem) -> str:
    """The prefix, with no preset to lay out the files: each follows a comment with its path."""
    if not problem.files:
        return problem.prompt
    others = "".join(_commented(problem, [file.path]) + _ended(file.text) for file in problem.files)
    return others + _commented(problem, [problem.path] if problem.path else []) + problem.prompt


PLAIN = Layout(_unchanged, _any_retrieved_first, leaves_files=True)
OWN_LINES = Layout(_on_own_lines, _any_retrieved_first, leaves_files=True)
CROSS_CODE_EVAL = Layout(_files_as_retrieved, _retrieved_first)
AFTER_SUFFIX = Layout(_set_apart, _retrieved_last)
REPO_EVAL = Layout(_unchanged, _fragments_first)
