"""The shell as a toolchain. As a Dask worker's preload, it adds itself with the version in SHELL_VERSION."""

import json
import os
import shutil

from infilling_eval import Problem
from infilling_eval._judges.registry import LANGUAGES
from infilling_eval._judges.toolchain import PASS_VARIABLE, Language, Runnable, compile_error
from infilling_eval._judges.verdict import WRONG_ANSWER, Verdict

SHELL = os.path.realpath(shutil.which("sh"))


def task(name, **changes):
    fields = {"prompt": "x=", "suffix": "\n", "canonical_solution": "2", "test": '[ "$x" = 2 ] || exit 9'}
    return Problem(task_id=f"Shell/{name}", **fields | {"language": "shell"} | changes)


def stdio(name, *cases):
    test = json.dumps([{"input": given, "output": [output]} for given, output in cases])
    return task(name, prompt="read n\necho $((", suffix="))", canonical_solution="n*n", test=test, test_kind="stdio")


class Shell:
    version = "1"
    readable = (SHELL,)

    def __init__(self, problems, folder):
        self.versions = {"sh": self.version}

    def lacks(self, problem):
        return "they need awk (apt install gawk)" if "awk" in problem.prompt else None

    def builder(self, sandbox, memory):
        return Scripts(sandbox)

    def failure(self, finished):
        return Verdict(WRONG_ANSWER, "wrong answer: x") if finished.status == 9 else None


class Scripts:
    def __init__(self, sandbox):
        self.sandbox = sandbox

    def build(self, problem, completion):
        if "missing_header" in problem.program(completion):
            return compile_error("no such header")
        signal = "" if problem.test_kind else f"\necho ${PASS_VARIABLE}"
        self.sandbox.begin({"main.sh": (problem.program(completion) + signal).encode()})
        return Runnable([SHELL, "main.sh"])


LANGUAGE = Language("Shell", Shell, task("example"))
BORROWED_NAME = "go"  # a user's problems must name a language that we know


def users(problem):
    return problem.to_dict() | {"language": BORROWED_NAME}


def dask_setup(worker):
    """The version `broken` fails the self-check."""
    Shell.version = os.environ["SHELL_VERSION"]
    is_broken = Shell.version == "broken"
    LANGUAGES[BORROWED_NAME] = (
        LANGUAGE._replace(example=task("example", canonical_solution="3")) if is_broken else LANGUAGE
    )
