"""Post-processing: the steps that fix a completion before it is scored. Each is a function and one line in `STEPS`."""

from collections.abc import Callable, Iterable

from infilling_eval._postprocess.boundaries import cut_at_marker
from infilling_eval._postprocess.chat import strip_backticks, strip_fences, strip_prose
from infilling_eval._postprocess.repeats import (
    cut_loop,
    strip_context,
    strip_echo,
    trim_prefix_overlap,
    trim_suffix_overlap,
)
from infilling_eval._postprocess.trimming import cut_to_shape, first_line, match_lines, trim_top_level
from infilling_eval._postprocess.whitespace import end_line, fix_indent, restore_whitespace
from infilling_eval._records import Problem

# In the order that suits a completion that needs several.
STEPS: dict[str, Callable[[str, Problem], str]] = {
    "strip-echo": strip_echo,
    "cut-at-marker": cut_at_marker,
    "strip-fences": strip_fences,
    "strip-prose": strip_prose,
    "strip-backticks": strip_backticks,
    "strip-context": strip_context,
    "trim-prefix-overlap": trim_prefix_overlap,
    "trim-suffix-overlap": trim_suffix_overlap,
    "cut-loop": cut_loop,
    "fix-indent": fix_indent,
    "trim-top-level": trim_top_level,
    "cut-to-shape": cut_to_shape,
    "first-line": first_line,
    "match-lines": match_lines,
    "end-line": end_line,
    "restore-whitespace": restore_whitespace,
}

STEPS_THAT_COPY_FROM_THE_REFERENCE = ("match-lines", "restore-whitespace")
# What a chat model's raw reply usually needs.
CHAT_STEPS = (
    "strip-fences",
    "strip-prose",
    "strip-backticks",
    "strip-context",
    "trim-prefix-overlap",
    "trim-suffix-overlap",
    "fix-indent",
    "end-line",
)
# By a sample's `prompt_kind`, the steps that it gets where none is named.
DEFAULT_STEPS = {"chat": CHAT_STEPS, "prefix": ("cut-to-shape",)}


def apply(steps: Iterable[str], completion: str, problem: Problem) -> str:
    for step in steps:
        completion = STEPS[step](completion, problem)
    return completion
