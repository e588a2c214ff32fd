"""Problems, results and reports, with their JSON forms."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Problem:
    """One task. The fields are in the order of the published files."""

    task_id: str
    entry_point: str
    prompt: str
    suffix: str = ""
    canonical_solution: str | None = None
    test: str

    def program(self, completion: str) -> str:
        """What runs for this completion. It passes if it reaches its end."""
        return f"{self.prompt}{completion}{self.suffix}\n{self.test}\ncheck({self.entry_point})"

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    @property
    def _cluster(self) -> tuple[str, str]:
        """Tasks that were cut from one function share this."""
        return self.entry_point, self.test


@dataclass(frozen=True, slots=True)
class Result:
    """One sample's verdict. `result` is `passed`, `timed out` or `failed: ...`."""

    task_id: str
    completion: str
    passed: bool
    result: str


@dataclass(frozen=True, kw_only=True)
class Report:
    """A run's scores, as fractions. `report["pass@1"]` reads any key of `to_dict()`."""

    benchmark: str
    benchmark_sha256: str
    benchmark_tasks: int
    tasks: int
    samples: int
    partial: bool
    pass_at_k: dict[int, float]
    intervals: dict[int, tuple[float, float] | None]  # 95%, clustered by function; None for a single function
    exact_match: float | None  # None without reference solutions
    edit_similarity: float | None
    causes: dict[str, int]
    settings: dict[str, Any]
    python: str
    warnings: tuple[str, ...] = ()
    results: tuple[Result, ...] = field(default=(), repr=False)

    def to_dict(self) -> dict[str, Any]:
        """The summary that `--json` prints and that is saved beside the results."""
        values = {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.name != "results"}
        scores = {f"pass@{k}": score for k, score in values.pop("pass_at_k").items()}
        intervals = {f"pass@{k}": bounds and list(bounds) for k, bounds in self.intervals.items()}
        lists = {"intervals": intervals, "warnings": list(self.warnings)}
        return {"format_version": FORMAT_VERSION, **scores, **values, **lists}

    def __getitem__(self, key: str) -> Any:
        return self.to_dict()[key]
