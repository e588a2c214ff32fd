"""distilgpt2 with sentinels added, through transformers and through llama.cpp's own server."""

import os
import shutil
import socket
import subprocess
import sys

import httpx
import pytest
from support import ROOT, eval_cli, read_lines, run, wait_for

import fim
from infilling_eval import load_benchmark

pytestmark = pytest.mark.slow

SCRIPT = ROOT / "scripts/serve_small_model.py"
PROBLEMS = load_benchmark("single_line")[:9]


@pytest.fixture(scope="module")
def model(gpt2, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    converted = run(sys.executable, SCRIPT, folder, "--convert-only")
    assert converted.code == 0, converted.err
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def expected(model):
    """Greedy decoding, one prompt and one token at a time."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer, network = AutoTokenizer.from_pretrained(model), AutoModelForCausalLM.from_pretrained(model)
    found = {}
    for problem in PROBLEMS:
        ids = tokenizer.encode(fim.PRESETS["openai"].prompt(problem.prompt, problem.suffix, "spm"))
        new = []
        while (
            len(new) < 4
            and (token := int(network(torch.tensor([ids + new]), logits_to_keep=1).logits[0, -1].argmax())) < 50256
        ):
            new.append(token)
        found[problem.task_id] = (
            tokenizer.decode(new, clean_up_tokenization_spaces=False),
            "length" if len(new) == 4 else "stop",
        )
    return found


def generate(path, *options, limit=9):
    common = "--benchmark", "single_line", "--limit", limit, "--max-tokens", 4, "--preset", "openai", "--order", "spm"
    ran = eval_cli("generate", "-o", path, *common, *options)
    assert ran.code == 0, ran.err
    return {row["task_id"]: (row["completion"], row["finish_reason"]) for row in read_lines(path)}


def test_batches_in_transformers_equal_plain_greedy_decoding(model, expected, tmp_path):
    options = "--backend", "transformers", "--model", model, "--concurrency", 4, "--device", "cpu"
    assert generate(tmp_path / "s.jsonl", *options) == expected
    assert any(text[:1].isspace() for text, _ in expected.values())
    sampled = [generate(tmp_path / f"{name}.jsonl", *options, "--temperature", 2, limit=2) for name in "ab"]
    assert sampled[0] == sampled[1] != {task: expected[task] for task in sampled[0]}


def test_a_hub_model_without_the_sentinels_is_refused(gpt2, tmp_path):
    ran = eval_cli(
        "generate",
        "--benchmark",
        "test",
        "--backend",
        "transformers",
        "--model",
        "distilbert/distilgpt2",
        "--preset",
        "qwen",
        "-o",
        tmp_path / "s",
    )
    assert ran.refused("<|fim_prefix|>", "--preset")


def test_llama_cpp_gives_the_same_completions(model, expected, tmp_path):
    if not shutil.which(os.environ.get("LLAMA_SERVER", "llama-server")):
        pytest.skip("llama.cpp's llama-server is not on the path or in LLAMA_SERVER")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"

    def is_ready():
        assert server.poll() is None
        try:
            return httpx.get(f"{url}/health", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with subprocess.Popen(
        [sys.executable, SCRIPT, model, "--port", str(port)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        try:
            wait_for(is_ready, 120)
            options = "--backend", "openai", "--model", "small", "--base-url", url
            assert generate(tmp_path / "text.jsonl", *options) == expected
            assert generate(tmp_path / "ids.jsonl", *options, "--tokenizer", model) == expected
        finally:
            server.kill()
    assert eval_cli(tmp_path / "text.jsonl", "--partial", "--json").json["tasks"] == 9
