"""`fim-eval generate`."""

import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import infilling_eval
from fim._base.cli import Json, flag, resumable
from fim._base.terminal import escape_control, print_json, progress_bars, warn
from infilling_eval._benchmarks.prompting import PROMPTING
from infilling_eval._benchmarks.registry import benchmark_of
from infilling_eval._cli.common import (
    OUTPUT,
    TASKS,
    BenchmarkName,
    ProblemsFile,
    counted,
    name_only,
    settings_warnings_once,
)
from infilling_eval._generate.backends import BACKENDS
from infilling_eval._generate.run import Generation

_MODEL = "Model"
_PROMPT = "Prompt"
_SAMPLING = "Sampling"
_RUNNING = "Running"

_ESCAPES = {"\\n": "\n", "\\t": "\t", "\\\\": "\\"}


def generate(
    backend: Annotated[str, flag(_MODEL, "NAME", f"{', '.join(BACKENDS)}. openai is any /v1/completions server.")],
    model: Annotated[str, flag(_MODEL, "NAME", "The model's name on the server or the Hub, or its folder.")],
    output: Annotated[Path, flag(OUTPUT, "SAMPLES", "The file to write or resume.", "--output", "-o")],
    benchmark: BenchmarkName = None,
    problems: ProblemsFile = None,
    base_url: Annotated[
        str | None, flag(_MODEL, "URL", "The server. For openai, the default is OPENAI_BASE_URL.")
    ] = None,
    preset: Annotated[
        str | None,
        flag(_PROMPT, "NAME|FILE.toml", "The model's FIM format; see `fim presets`. Default: the tokenizer's."),
    ] = None,
    order: Annotated[
        str | None,
        flag(
            _PROMPT, "psm|spm|prefix", "prefix is left to right, with no suffix. Default: the protocol's or preset's."
        ),
    ] = None,
    protocol: Annotated[
        str | None, flag(_PROMPT, "NAME", f"Prompt as one of {', '.join(PROMPTING)}. Default: the problems' own.")
    ] = None,
    max_prompt_tokens: Annotated[
        int | None, flag(_PROMPT, "N", "Shorten a longer prompt. Default: the protocol's limits, if any.")
    ] = None,
    samples_per_task: Annotated[int, flag(_SAMPLING, "N", "How many completions each task gets.")] = 1,
    temperature: Annotated[float, flag(_SAMPLING, "T", "0 is greedy.")] = 0.0,
    top_p: Annotated[float, flag(_SAMPLING, "P", "Nucleus sampling.")] = 1.0,
    max_tokens: Annotated[
        int | None, flag(_SAMPLING, "N", "The longest completion. Default: the protocol's, else 512.")
    ] = None,
    seed: Annotated[int, flag(_SAMPLING, "N", "Each sample's own seed derives from it.")] = 0,
    limit: Annotated[int | None, flag(TASKS, "N", "Only the first N tasks, for a trial.")] = None,
    send_suffix: Annotated[
        bool, flag(_PROMPT, None, "Let an openai or ollama server build the prompt.", "--send-suffix")
    ] = False,
    tokenizer: Annotated[
        str | None, flag(_PROMPT, "NAME|PATH", "Counts a prompt's tokens. With openai, the prompt is sent as its ids.")
    ] = None,
    concurrency: Annotated[int, flag(_RUNNING, "N", "Requests at once, or the batch size for transformers.")] = 8,
    retries: Annotated[int, flag(_RUNNING, "N", "For each request.")] = 6,
    api_key_env: Annotated[
        str | None, flag(_MODEL, "NAME", "The variable that holds the key. Default, for its vendor: <BACKEND>_API_KEY.")
    ] = None,
    device: Annotated[
        str | None, flag(_RUNNING, "NAME", "For transformers. Default: cuda if there is one, else cpu.")
    ] = None,
    stop: Annotated[
        list[str] | None, flag(_SAMPLING, "TEXT", "End a completion before this. Repeatable. Reads \\n, \\t and \\\\.")
    ] = None,
    heal: Annotated[
        bool | None,
        flag(_PROMPT, None, "Let the model redo the token at the cursor. Default: where needed.", "--heal/--no-heal"),
    ] = None,
    sample: Annotated[int | None, flag(TASKS, "N", "Only N tasks, drawn by --seed. The same for every model.")] = None,
    revision: Annotated[
        str | None, flag(_MODEL, "REV", "For transformers: a branch, tag or commit on the Hub.")
    ] = None,
    dtype: Annotated[
        str | None, flag(_MODEL, "NAME", "For transformers. Default: float32 on a CPU, else the model's own.")
    ] = None,
    trust_remote_code: Annotated[
        bool, flag(_MODEL, None, "For transformers: run the code that comes with the model.", "--trust-remote-code")
    ] = False,
    chat_prompt: Annotated[
        Path | None, flag(_PROMPT, "FILE", "For chat: a prompt in place of the default one.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Get completions from a model, with the prompt and the stop tokens of its preset. Running it again resumes.

    \b
    Example: fim-eval generate --benchmark single_line --backend openai --preset qwen \\
                 --base-url http://localhost:8000/v1 --model Qwen/Qwen2.5-Coder-1.5B -o samples.jsonl
    """
    with resumable(), progress_bars(), settings_warnings_once():
        generation = infilling_eval.generate(
            model,
            name_only(benchmark),
            backend=backend,
            output=output,
            problems=problems,
            base_url=base_url,
            preset=preset,
            order=order,
            samples_per_task=samples_per_task,
            temperature=temperature,
            top_p=top_p,
            max_tokens=max_tokens,
            seed=seed,
            limit=limit,
            send_suffix=send_suffix,
            tokenizer=tokenizer,
            concurrency=concurrency,
            retries=retries,
            api_key_env=api_key_env,
            device=device,
            protocol=protocol,
            max_prompt_tokens=max_prompt_tokens,
            stop=[unescaped(text) for text in stop or ()],
            heal=heal,
            sample=sample,
            revision=revision,
            dtype=dtype,
            trust_remote_code=trust_remote_code,
            chat_prompt=chat_prompt,
        )
    for warning in generation.warnings:
        warn(warning)
    if as_json:
        print_json(generation.to_dict())
        return
    made = f"{output} has {counted(generation.samples, 'sample')}, {generation.new:,} of them new."
    if generation.shortened:
        made += f" Prompts shortened to fit: {generation.shortened:,}."
    scoring_command = ["fim-eval", str(output)]
    if problems:
        scoring_command += ["--problems", str(problems)]
    elif benchmark_of(next(iter(generation))["task_id"]) != name_only(benchmark):
        scoring_command += ["--benchmark", str(benchmark)]
    if generation.partial:
        scoring_command.append("--partial")
    for line in usage_lines(generation):
        print(line)
    print(escape_control(f"{made} Score them with:"))
    print(escape_control(f"  {shlex.join(scoring_command)}"))


def usage_lines(generation: Generation) -> Iterator[str]:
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


def unescaped(text: str) -> str:
    """A --stop as it was meant. Any backslash that begins no escape stays."""
    return re.sub(r"\\.", lambda match: _ESCAPES.get(match.group(), match.group()), text)
