"""`fim-eval generate`."""

import math
import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from fim._base.errors import FimError
from fim._base.progress import start_stage
from fim._base.values import choose, share, whole
from fim._cli.app import Json, flag, resumable
from fim._cli.terminal import inert, print_json, progress_bars, warn
from fim._core.transform import find_preset
from infilling_eval._cli.common import BenchmarkName, ProblemsFile, chosen_benchmark
from infilling_eval._generate import run
from infilling_eval._generate.local import LocalModel
from infilling_eval._generate.protocols import PROTOCOLS
from infilling_eval._generate.recipe import Recipe
from infilling_eval._generate.server import Server

BACKENDS = (*PROTOCOLS, "transformers")


def generate(
    backend: Annotated[str, flag(None, "NAME", f"{', '.join(BACKENDS)}. openai is any /v1/completions server.")],
    model: Annotated[str, flag(None, "NAME", "The model's name on the server or the Hub, or its folder.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="SAMPLES", help="The file to write or resume.")],
    benchmark: BenchmarkName = None,
    problems: ProblemsFile = None,
    base_url: Annotated[
        str | None, flag(None, "URL", "The server. For openai, the default is OPENAI_BASE_URL.")
    ] = None,
    preset: Annotated[str | None, flag(None, "NAME|FILE.toml", "The model's FIM format. See `fim presets`.")] = None,
    order: Annotated[str | None, flag(None, "psm|spm", "Default: psm, where the preset has it.")] = None,
    samples_per_task: Annotated[int, flag(None, "N", "How many completions each task gets.")] = 1,
    temperature: Annotated[float, flag(None, "T", "0 is greedy.")] = 0.0,
    top_p: Annotated[float, flag(None, "P", "Nucleus sampling.")] = 1.0,
    max_tokens: Annotated[int, flag(None, "N", "The longest completion.")] = 512,
    seed: Annotated[int, flag(None, "N", "Each sample's own seed derives from it.")] = 0,
    limit: Annotated[int | None, flag(None, "N", "Only the first N tasks, for a trial.")] = None,
    send_suffix: Annotated[
        bool, typer.Option("--send-suffix", help="Let an openai or ollama server build the prompt.")
    ] = False,
    tokenizer: Annotated[
        str | None, flag(None, "NAME|PATH", "With openai, send the prompt as this tokenizer's ids.")
    ] = None,
    concurrency: Annotated[int, flag(None, "N", "Requests at once, or the batch size for transformers.")] = 8,
    retries: Annotated[int, flag(None, "N", "For each request.")] = 6,
    api_key_env: Annotated[
        str | None, flag(None, "NAME", "The variable that holds the key. Default: <BACKEND>_API_KEY.")
    ] = None,
    device: Annotated[
        str | None, flag(None, "NAME", "For transformers. Default: cuda if there is one, else cpu.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Get completions from a model, with the prompt and the stop tokens of its preset. Running it again resumes.

    \b
    Example: fim-eval generate --benchmark single_line --backend openai --preset qwen \\
                 --base-url http://localhost:8000/v1 --model Qwen/Qwen2.5-Coder-1.5B -o samples.jsonl
    """
    if not (tasks := chosen_benchmark(benchmark, problems)):
        raise FimError("There are no tasks to complete. Add --benchmark NAME or --problems FILE.")
    backend = choose("--backend", backend, BACKENDS)
    own = PROTOCOLS[backend].own_preset if backend in PROTOCOLS else None
    is_native = bool(own) or send_suffix
    unusable = {
        "--order": order and is_native,
        "--send-suffix": send_suffix and backend == "transformers",
        "--base-url": base_url and backend == "transformers",
        "--tokenizer": tokenizer and (is_native or backend == "ollama"),
        "--device": device and backend != "transformers",
    }
    for name in filter(unusable.get, unusable):
        raise FimError(
            f"{name} would have no effect with --backend {backend}{' --send-suffix' * send_suffix}. Leave it out."
        )
    if not 0 <= temperature < math.inf or not share("--top-p", top_p):
        raise FimError(f"--temperature is {temperature} and --top-p is {top_p}; give 0 or more, and more than 0.")
    found = find_preset(preset or own or "openai")
    found._layout(order := found._order(order))
    counts = (
        whole("--samples-per-task", samples_per_task, 1),
        temperature,
        top_p,
        whole("--max-tokens", max_tokens, 1),
        seed,
    )
    recipe = Recipe(backend, model, found, order, is_native, tokenizer, *counts)
    width, limit = whole("--concurrency", concurrency, 1), None if limit is None else whole("--limit", limit, 1)
    if not preset and not is_native:
        warn("There is no --preset, so prompts use openai's sentinels. Check that those are the model's.")
    if samples_per_task > 1 and not temperature:
        warn("At --temperature 0, a task's samples will all be alike.")
    base_url = base_url or (os.environ.get("OPENAI_BASE_URL") if backend == "openai" else None)
    source: run.Backend
    if backend == "transformers":
        source = LocalModel(recipe, width, device)
    else:
        source = Server(recipe, base_url, api_key_env, width, whole("--retries", retries, 0))
    with resumable(), progress_bars():
        summary = run.generate(tasks, recipe, source, output, limit, start_stage)
    for warning in summary["warnings"]:
        warn(warning)
    if as_json:
        print_json(summary)
        return
    command = [
        "fim-eval",
        str(output),
        *["--problems", str(problems)] * bool(problems),
        *["--partial"] * summary["partial"],
    ]
    print(inert(f"{output} has {summary['samples']:,} samples, {summary['new']:,} of them new. Score them with:"))
    print(inert(f"  {shlex.join(command)}"))
