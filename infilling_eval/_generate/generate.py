"""Getting samples from a model: the function behind `fim-eval generate`."""

import os
from collections.abc import Iterable
from typing import Any

import fim
from infilling_eval._benchmarks.problems import Source
from infilling_eval._generate.plan import Arguments, planned
from infilling_eval._generate.run import Generation, fill


def generate(
    model: Any,
    benchmark: Source | None = None,
    *,
    backend: str | None = None,
    output: str | os.PathLike[str] | None = None,
    problems: Source | None = None,
    base_url: str | None = None,
    preset: str | os.PathLike[str] | fim.Preset | None = None,
    order: str | None = None,
    samples_per_task: int = 1,
    temperature: float = 0.0,
    top_p: float = 1.0,
    max_tokens: int | None = None,
    seed: int = 0,
    limit: int | None = None,
    send_suffix: bool = False,
    tokenizer: Any = None,
    concurrency: int = 8,
    retries: int = 6,
    api_key_env: str | None = None,
    device: str | None = None,
    protocol: str | None = None,
    max_prompt_tokens: int | None = None,
    stop: str | Iterable[str] | None = None,
    heal: bool | None = None,
    sample: int | None = None,
    revision: str | None = None,
    dtype: str | None = None,
    trust_remote_code: bool = False,
    chat_prompt: str | os.PathLike[str] | None = None,
) -> Generation:
    """Get completions from a model. Calling it again resumes. This is `fim-eval generate`.

    Args:
        model: The model's name on the server or the Hub, or its folder. Or a loaded transformers model, or any
            function from a list of prompts to a list of texts.
        benchmark: A name, the path of a problems file, or an iterable of problems.
        backend: openai (any /v1/completions server), ollama, mistral, deepseek, chat or transformers, which is the
            default. A function takes none.
        output: The samples file to write or resume. Its settings are saved beside it. Without it, the samples are
            kept in memory.
        problems: Your own problems in place of `benchmark`, as a path or an iterable. They need no tests.
        base_url: The server. For openai, the default is the variable OPENAI_BASE_URL.
        preset: The model's FIM format: a name, a TOML file or a `fim.Preset`. The default is a hosted
            service's own, else the one that fits the tokenizer. A left-to-right prompt needs none, and
            takes only its stop tokens.
        order: "psm", "spm", or "prefix" for left to right. The default is the protocol's, else the preset's own.
        samples_per_task: How many completions each task gets.
        temperature: 0 is greedy.
        top_p: Nucleus sampling.
        max_tokens: The longest completion. The default is the protocol's, else 512.
        seed: Each sample's own seed derives from it.
        limit: Only this many tasks, from the first.
        send_suffix: Let an openai or ollama server build the prompt.
        tokenizer: A name, a path or a loaded transformers tokenizer, which counts a prompt's tokens. With openai, the
            prompt is sent as its ids; with transformers, it replaces the model's own.
        concurrency: Requests at once, or the batch size for transformers or a function.
        retries: For each request.
        api_key_env: The environment variable that holds the key. The default, `<BACKEND>_API_KEY`, goes only to
            its vendor, or to OPENAI_BASE_URL.
        device: For transformers. The default is cuda if there is one, else cpu.
        protocol: The benchmark's way of prompting, such as cceval. The default is the problems' own, else plain.
        max_prompt_tokens: The longest prompt, with its sentinels. The default is the protocol's limits, if any.
        stop: Texts that end a completion, and are not part of it.
        heal: Take back the prompt's last token, and have the completion begin with its text. By default it is on
            where the cursor is often inside a token.
        sample: Only this many tasks, drawn by `seed`. They are the same for every model.
        revision: For transformers, the model's branch, tag or commit on the Hub.
        dtype: For transformers, such as bfloat16. The default is float32 on a CPU, else the checkpoint's own.
        trust_remote_code: For transformers, run the code that comes with the model.
        chat_prompt: For chat, a file with the prompt to use in place of the default one.

    Returns:
        The samples, which `evaluate` takes, with their summary.

    Raises:
        FimError: A setting is wrong, it or the model differs from the file's, or samples are still missing after
            the retries.
    """
    return fill(planned(Arguments(**locals())))  # so the arguments must stay the only locals
