"""Infilling benchmarks, and a scorer that confines what it runs.

>>> len(load_benchmark("single_line"))
1033
"""

import importlib
from typing import TYPE_CHECKING

from infilling_eval._benchmarks.registry import benchmarks, load_benchmark
from infilling_eval._records import Problem, Report, Result, TextResult
from infilling_eval._score.evaluate import evaluate

__all__ = [
    "Generation",
    "Loss",
    "Problem",
    "Report",
    "ReportPage",
    "Result",
    "RunFolder",
    "Scorer",
    "TextResult",
    "benchmarks",
    "build",
    "evaluate",
    "generate",
    "load_benchmark",
    "loss",
    "report",
    "run",
]

# `evaluate` needs none of these, so they wait until first used.
_LAZY = {
    "Generation": "infilling_eval._generate.run",
    "Loss": "infilling_eval._loss",
    "ReportPage": "infilling_eval._report.report",
    "RunFolder": "infilling_eval._run",
    "Scorer": "infilling_eval._score.scorer",
    "build": "infilling_eval._build.build",
    "generate": "infilling_eval._generate.run",
    "loss": "infilling_eval._loss",
    "report": "infilling_eval._report.report",
    "run": "infilling_eval._run",
}

if TYPE_CHECKING:
    from infilling_eval._build.build import build
    from infilling_eval._generate.run import Generation, generate
    from infilling_eval._loss import Loss, loss
    from infilling_eval._report.report import ReportPage, report
    from infilling_eval._run import RunFolder, run
    from infilling_eval._score.scorer import Scorer
else:

    def __getattr__(name: str) -> object:
        if name not in _LAZY:
            raise AttributeError(f"module 'infilling_eval' has no attribute {name!r}")
        return getattr(importlib.import_module(_LAZY[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *_LAZY})
