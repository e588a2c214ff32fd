"""`fim-eval generate`."""

import contextlib
import re
import shlex
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any

import infilling_eval
from fim._base.cli import Json, resumable, with_flags
from fim._base.options import Option
from fim._base.terminal import counted, escape_control, print_json, progress_bars, warn
from infilling_eval._benchmarks.registry import benchmark_of
from infilling_eval._cli.common import name_only
from infilling_eval._generate.config import GenerateArguments
from infilling_eval._generate.diagnostics import SettingsWarning
from infilling_eval._generate.run import Generation

_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\\\": "\\"}


@dataclass(frozen=True, kw_only=True)
class _Flags(GenerateArguments):
    """A command cannot keep its samples in memory, so here the output is required."""

    output: Annotated[
        str, Option("Output", "FILE", "The samples file to write or resume.", flags=("--output", "-o"))
    ] = field()


@with_flags(_Flags, main=("model", "backend", "benchmark", "preset", "output"))
def generate(as_json: Json = False, **given: Any) -> None:
    """Get completions from a model, with the prompt and the stop tokens of its preset. Running it again resumes.

    \b
    Example: fim-eval generate --benchmark single_line --backend openai --preset qwen \\
                 --base-url http://localhost:8000/v1 --model Qwen/Qwen2.5-Coder-1.5B -o samples.jsonl
    """
    benchmark = name_only(given.pop("benchmark", None))
    given["stop"] = [unescaped(text) for text in given.get("stop", ())]
    with resumable(), progress_bars(), settings_warnings_once():
        generation = infilling_eval.generate(benchmark=benchmark, **given)
    for warning in generation.warnings:
        warn(warning)
    if as_json:
        print_json(generation.to_dict())
        return
    made = f"{generation.output} has {counted(generation.samples, 'sample')}, {generation.new:,} of them new."
    if generation.shortened:
        made += f" Prompts shortened to fit: {generation.shortened:,}."
    scoring_command = ["fim-eval", str(generation.output)]
    if "problems" in given:
        scoring_command += ["--problems", given["problems"]]
    elif benchmark_of(next(iter(generation))["task_id"]) != benchmark:
        scoring_command += ["--benchmark", str(benchmark)]
    if generation.partial:
        scoring_command.append("--partial")
    for line in _usage_lines(generation):
        print(line)
    print(escape_control(f"{made} Score them with:"))
    print(escape_control(f"  {shlex.join(scoring_command)}"))


@contextlib.contextmanager
def settings_warnings_once() -> Iterator[None]:
    """Prints each `SettingsWarning` at once, while there is still time to stop, and only once."""
    show_as_usual = warnings.showwarning
    shown = set()

    def show(message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if category is not SettingsWarning:
            show_as_usual(message, category, *place, **options)
        elif str(message) not in shown:
            shown.add(str(message))
            warn(str(message))

    with warnings.catch_warnings(action="always", category=SettingsWarning):
        warnings.showwarning = show
        yield


def unescaped(text: str) -> str:
    """Reads the escapes in a --stop. Any backslash that begins no escape stays."""
    return re.sub(r"\\.", lambda match: _ESCAPES.get(match.group(), match.group()), text)


def _usage_lines(generation: Generation) -> Iterator[str]:
    figures = (
        ("Prompt tokens", generation.prompt_tokens, ",.0f"),
        ("Completion tokens", generation.completion_tokens, ",.0f"),
        ("Seconds", generation.seconds, ",.3f"),
    )
    for label, spread, style in figures:
        if spread:
            share = (
                f", of {counted(int(spread['samples']), 'sample')}" if spread["samples"] < generation.samples else ""
            )
            yield f"{label}: median {spread['median']:{style}}, 95th percentile {spread['p95']:{style}}{share}."
