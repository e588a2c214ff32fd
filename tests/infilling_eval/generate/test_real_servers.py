"""llama-server, llama-cpp-python's server and Ollama, each started here on loopback with a scripted model."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
import scripted_model
import tuning
from scripted_model import CHAT, PROBLEM, preset
from support import ROOT, rows_of, run, wait_for

import fim
from infilling_eval import generate

pytestmark = pytest.mark.slow


def program(variable, default, what):
    path = shutil.which(os.environ.get(variable) or default)
    if not path:
        pytest.skip(f"{what} was not found. Set {variable} to it, as .ci/run does.")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(command, port, ready_path, folder, environment=None):
    """The server sees none of the caller's settings, keys or home folder."""
    url = f"http://127.0.0.1:{port}"
    log = folder / f"{port}.log"

    def is_ready():
        assert server.poll() is None, log.read_text()
        try:
            return httpx.get(url + ready_path, trust_env=False).is_success
        except httpx.TransportError:
            return False

    with (
        log.open("wb") as output,
        subprocess.Popen(
            list(map(str, command)),
            env={"HOME": str(folder), "PATH": os.defpath, "OMP_NUM_THREADS": "1", **(environment or {})},
            cwd=folder,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as server,
    ):
        try:
            wait_for(is_ready, 120)
            yield url
            sockets = psutil.Process(server.pid).net_connections()
            assert {end.ip for each in sockets for end in (each.laddr, each.raddr) if end} == {"127.0.0.1"}
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.pid, signal.SIGKILL)


def llama_server_with(model):
    port = free_port()
    command = [program("LLAMA_SERVER", "llama-server", "llama.cpp's llama-server"), "--model", model]
    command += ["--host", "127.0.0.1", "--port", port, "--threads", 1, "--parallel", 1]
    command += ["--presence-penalty", 1.5, "--frequency-penalty", 1.5, "--repeat-penalty", 1.5, "--dry-multiplier", 2]
    return running(command, port, "/health", model.parent)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return scripted_model.write_gguf(tmp_path_factory.mktemp("scripted") / "scripted.gguf")


@pytest.fixture(scope="module")
def llama_server(model):
    with llama_server_with(model) as url:
        yield {"backend": "openai", "base_url": url}


@pytest.fixture(scope="module")
def llama_cpp_python(model):
    port = free_port()
    command = [program("LLAMA_CPP_PYTHON", "", "A Python with llama-cpp-python's server"), "-m", "llama_cpp.server"]
    command += ["--model", model, "--host", "127.0.0.1", "--port", port, "--n_ctx", 512]
    command += ["--n_threads", 1, "--n_threads_batch", 1]
    with running(command, port, "/v1/models", model.parent) as url:
        yield {"backend": "openai", "base_url": url}


def create_in_ollama(url, name, model):
    """From the file's own bytes, so that Ollama has nothing to pull."""
    digest = f"sha256:{hashlib.sha256(model.read_bytes()).hexdigest()}"
    definition = {
        "model": name,
        "files": {model.name: digest},
        "template": "User: {{ .Prompt }}\nAssistant:",
        "parameters": {"presence_penalty": 1.5, "frequency_penalty": 1.5, "repeat_penalty": 1.5, "num_thread": 1},
        "stream": False,
    }
    with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
        client.post(f"/api/blobs/{digest}", content=model.read_bytes()).raise_for_status()
        client.post("/api/create", json=definition).raise_for_status()


@pytest.fixture(scope="module")
def ollama(model):
    """Its cloud features are off, and a proxy of ours shows that it asks for nothing outside."""
    port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxy_url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        environment = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1"}
        environment |= {"HTTP_PROXY": proxy_url, "HTTPS_PROXY": proxy_url}
        command = [program("OLLAMA", "ollama", "Ollama"), "serve"]
        with running(command, port, "/api/version", model.parent, environment) as url:
            create_in_ollama(url, "scripted", model)
            yield {"backend": "ollama", "base_url": url}
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_llama_server_answers_a_chat_request(llama_server):
    generation = generate("scripted", problems=[PROBLEM], backend="chat", base_url=llama_server["base_url"])
    assert reply(generation) == (CHAT, "stop")
    assert generation.warnings == ()


@pytest.fixture(params=["llama_server", "llama_cpp_python", "ollama"])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def ask(tmp_path):
    numbers = itertools.count()

    def ask(server, script="<fim_middle>", model="scripted", **options):
        # Some servers are refused a preset with a file token, so here that is only one more stop.
        plain = dataclasses.replace(preset(script), repo=None, file=None, path=None, stop=("<file_sep>",))
        defaults = {"output": tmp_path / f"{next(numbers)}.jsonl", "preset": plain, "max_tokens": 8}
        return generate(model, [PROBLEM], retries=0, **defaults | server | options)

    return ask


def reply(generation):
    (sample,) = generation
    return sample["completion"], sample["finish_reason"]


def test_a_middle_comes_back_whole(ask, server):
    generation = ask(server, preset=fim.PRESETS["starcoder"])
    assert reply(generation) == ("    return 1\n", "stop")
    assert [warning for warning in generation.warnings if "top_k" not in warning] == []


def test_a_sound_run_has_no_warning(ask, llama_server, tmp_path):
    assert ask(llama_server).warnings == ()
    as_ids = ask(llama_server, tokenizer=scripted_model.write_tokenizer(tmp_path / "tokenizer"))
    assert (reply(as_ids), as_ids.warnings) == (("    return 1\n", "stop"), ())


def test_healing_is_guided_or_the_request_fails(server):
    problem = dataclasses.replace(PROBLEM, prompt='x = "\\😀\n')
    options = {"order": "prefix", "heal": True, "max_tokens": 24, "retries": 0} | server
    if server["backend"] == "ollama":
        with pytest.raises(fim.FimError, match="--no-heal"):
            generate("scripted", [problem], **options)
    else:
        assert reply(generate("scripted", [problem], **options))[0] == CHAT


def test_greedy_is_greedy_whatever_the_servers_penalties(ask, server):
    assert reply(ask(server, "<looping>")) == ("ha" * 8, "length")


def test_a_string_that_spells_a_stop_token_is_kept(ask, server):
    (sample,) = ask(server, "<spelling>")
    assert sample["completion"] == '    return "a <file_sep> b"\n'
    assert "doubtful_token" not in sample


def test_the_file_token_ends_a_middle(ask, llama_server):
    assert reply(ask(llama_server, "<next_file>")) == ("    return 2\n", "stop")


def test_a_server_that_would_hide_the_file_token_is_refused(ask, llama_cpp_python):
    with pytest.raises(fim.FimError, match="does not stop at <file_sep>"):
        ask(llama_cpp_python, preset="starcoder2")


def test_llama_server_is_not_sent_a_suffix_that_it_would_ignore(ask, llama_server, tmp_path):
    with pytest.raises(fim.FimError, match="ignores a suffix.*leave out --send-suffix"):
        ask(llama_server, send_suffix=True)
    assert not list(tmp_path.iterdir())


def test_llama_server_with_another_model_is_refused(ask, llama_server, tmp_path):
    output = ask(llama_server).output
    assert ask(llama_server, output=output).warnings == ()
    with (
        llama_server_with(scripted_model.write_gguf(tmp_path / "tuned.gguf")) as url,
        pytest.raises(fim.FimError, match="model has changed.*scripted.gguf.*tuned.gguf"),
    ):
        ask(llama_server, output=output, base_url=url)


def test_llama_cpp_python_gets_the_values_that_it_takes(ask, llama_cpp_python, tmp_path):
    generation = ask(llama_cpp_python, tokenizer=scripted_model.write_tokenizer(tmp_path / "tokenizer"))
    assert reply(generation) == ("    return 1\n", "stop")
    refused = json.loads(generation.settings.read_text())["refused"]
    assert refused == ["top_k of -1 (it took 0)", "a prompt as --tokenizer's ids (it took text)"]
    assert sum("top_k" in warning for warning in generation.warnings) == 1


def test_llama_cpp_pythons_own_prompt_is_refused(ask, llama_cpp_python):
    with pytest.raises(fim.FimError, match="not the model's sentinels"):
        ask(llama_cpp_python, send_suffix=True)


def test_a_loop_that_ollama_breaks_off_is_a_sample(ask, ollama):
    generation = ask(ollama, "<looping>", max_tokens=300)
    text, reason = reply(generation)
    assert (text.replace("ha", ""), reason) == ("", "loop")
    assert 30 <= text.count("ha") < 300
    assert any("ended in a loop" in warning for warning in generation.warnings)


def test_a_model_that_does_not_support_insert_gets_the_remedy(ask, ollama):
    with pytest.raises(fim.FimError, match="does not support insert.*leave out --send-suffix"):
        ask(ollama, send_suffix=True)


def test_ollamas_completions_route_is_refused(ask, ollama):
    with pytest.raises(fim.FimError, match="The server is Ollama.*--backend ollama"):
        ask(ollama, backend="openai")


def test_a_model_made_again_in_ollama_is_refused(ask, ollama, model, tmp_path):
    create_in_ollama(ollama["base_url"], "tuned", model)
    output = ask(ollama, model="tuned").output
    assert ask(ollama, model="tuned", output=output).new == 0
    create_in_ollama(ollama["base_url"], "tuned", scripted_model.write_gguf(tmp_path / "tuned.gguf", "tuned"))
    with pytest.raises(fim.FimError, match="model has changed.*digest"):
        ask(ollama, model="tuned", output=output)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    """A tiny model with SmolLM2's tokenizer, tuned and converted as docs/editors.md says, and its pairs."""
    import transformers

    converter = Path(program("LLAMA_CPP_PYTHON", "", "llama.cpp's converter")).with_name("convert_hf_to_gguf.py")
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
    except OSError:
        pytest.skip("SmolLM2's tokenizer is not cached and the Hugging Face Hub is out of reach.")
    base = tuning.write_base(tmp_path_factory.mktemp("served") / "base", tokenizer=tokenizer)
    pairs = tuning.make_pairs(base, ROOT / "configs/presets/smollm2.toml", middle="newline=3,cursor")
    folder = base.parent / "tuned"
    flags = ["--method", "full", "--steps", 40, "--batch-size", 4, "--learning-rate", 0.03]
    command = [sys.executable, "-m", "fim", "tune", pairs, "--model", base, "-o", folder, *flags]
    ran = run(*command, env=os.environ | {"OMP_NUM_THREADS": "1"})
    assert ran.code == 0, ran.err
    converted = run(sys.executable, converter, folder, "--outfile", folder / "model.gguf", "--outtype", "f32")
    assert converted.code == 0, converted.err
    return folder, rows_of(pairs)


def prompt_ids(pair):
    return pair["input_ids"][: pair["completion_mask"].index(1)]


def as_problem(number, pair):
    return {
        "task_id": f"own/{number}",
        "prompt": pair["prefix"],
        "suffix": pair["suffix"],
        "canonical_solution": pair["middle"],
    }


def test_llama_server_prompts_a_tuned_model_with_the_tokens_that_were_trained(tuned):
    folder, rows = tuned
    pairs = [row for row in rows if "myproject" in row["prompt"]][:20]
    assert {"newline", "cursor"} == {pair["kind"] for pair in pairs}
    problems = list(itertools.starmap(as_problem, enumerate(pairs)))
    port = free_port()
    command = ["/bin/sh", folder / "editors/llama-server.sh", "--port", port, "--threads", 1, "--parallel", 1]
    command += ["--batch-size", 128]
    with running(
        command, port, "/health", folder, {"LLAMA_SERVER": program("LLAMA_SERVER", "llama-server", "llama-server")}
    ) as url:
        for pair in pairs:
            # The server reuses its cache only as far as two prompts have the same tokens.
            httpx.post(f"{url}/completion", json={"prompt": prompt_ids(pair), "n_predict": 1}, trust_env=False)
            above, newline, line = pair["prefix"].rpartition("\n")
            request = {"input_prefix": above + newline, "prompt": line, "input_suffix": pair["suffix"], "n_predict": 1}
            timings = httpx.post(f"{url}/infill", json=request, trust_env=False).json()["timings"]
            assert (timings["cache_n"], timings["prompt_n"]) == (len(prompt_ids(pair)) - 1, 1)

        served = {"backend": "llamacpp", "base_url": url, "max_tokens": 9, "retries": 0}
        samples = {sample["task_id"]: sample for sample in generate("tuned", problems=problems, **served)}
        for problem, pair in zip(problems, pairs, strict=True):
            sample = samples[problem["task_id"]]
            assert sample["prompt_tokens"] == len(prompt_ids(pair))
            assert pair["kind"] != "newline" or (sample["completion"], sample["finish_reason"]) == (
                pair["middle"],
                "stop",
            )

        pair = next(pair for pair in pairs if pair["kind"] == "newline")
        whole_line = {"task_id": "own/0", "prompt": pair["prefix"] + "\n", "suffix": pair["suffix"][1:]}
        whole_line["canonical_solution"] = "    return True\n"
        assert reply(generate("tuned", problems=[whole_line], heal=True, **served)) == ("    return True\n", "stop")
        with_files = problems[0] | {"files": [{"path": "other.py", "text": "x = 1\n"}]}
        (sample,) = generate("tuned", problems=[with_files], **served)
        assert sample["prompt_tokens"] > len(prompt_ids(pairs[0]))
        with pytest.raises(fim.FimError, match="left out a part of a prompt"):
            generate("tuned", problems=[whole_line | {"prompt": "x = 1\n" * 99}], **served)


def test_ollama_prompts_a_tuned_model_with_the_tokens_that_were_trained(tuned, ollama):
    folder, rows = tuned
    environment = {"OLLAMA_HOST": ollama["base_url"], "HOME": str(folder)}
    assert run(program("OLLAMA", "ollama", "Ollama"), "create", "tuned", cwd=folder, env=environment).code == 0
    pairs = [row for row in rows if "myproject" not in row["prompt"] and row["kind"] == "newline"][:5]
    assert len(pairs) == 5
    for pair in pairs:
        request = {"model": "tuned", "prompt": pair["prefix"], "suffix": pair["suffix"], "stream": False}
        request["options"] = {"num_thread": 1, "num_predict": 9}
        answer = httpx.post(f"{ollama['base_url']}/api/generate", json=request, trust_env=False, timeout=60).json()
        assert answer["context"][: answer["prompt_eval_count"]] == prompt_ids(pair)
        assert (answer["response"], answer["done_reason"]) == (pair["middle"], "stop")
