"""The HumanEval infilling benchmarks, and a scorer that confines what it runs.

>>> len(load_benchmark("single_line"))
1033
"""

from infilling_eval._benchmarks.catalog import load_benchmark
from infilling_eval._records import Problem, Report, Result
from infilling_eval._score.evaluate import evaluate

__all__ = ["Problem", "Report", "Result", "evaluate", "load_benchmark"]
