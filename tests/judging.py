"""One language's judge, for tests of its verdicts."""

import contextlib
import gzip
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

from support import shared

from infilling_eval._judges.judge import Job
from infilling_eval._judges.toolchain import ToolchainJudge
from infilling_eval._judges.verdict import stored_cause


class Judged(NamedTuple):
    toolchain: object
    judge: ToolchainJudge

    def words(self, problem, completion):
        verdict = self.judge.verdict(Job(problem, completion), 0)
        assert stored_cause(verdict.words()) == verdict.cause
        return verdict.words()


@contextlib.contextmanager
def judging(language, problems, isolation):
    with tempfile.TemporaryDirectory() as folder:
        toolchain = language.find(problems, Path(folder).resolve())
        with contextlib.closing(ToolchainJudge(language, toolchain, isolation, 2**30, 3.0)) as judge:
            yield Judged(toolchain, judge)


def pack_records(name):
    with gzip.open(shared(f"humanevalpack/{name}.jsonl.gz")) as lines:
        return [json.loads(line) for line in lines]
