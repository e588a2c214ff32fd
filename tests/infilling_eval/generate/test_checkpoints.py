"""The transformers backend, on a scripted model."""

import dataclasses
import itertools
import json
import os
import shutil

import pytest
from scripted_model import PROBLEM, preset, write_checkpoint, write_tokenizer
from support import BIN, run, write_lines

import fim
from infilling_eval import generate

pytestmark = pytest.mark.slow


@pytest.fixture
def model(tmp_path):
    return write_tokenizer(write_checkpoint(tmp_path / "model"))


@pytest.fixture
def ask(tmp_path):
    numbers = itertools.count()

    def ask(model, script="<fim_middle>", problems=(PROBLEM,), **options):
        defaults = {"output": tmp_path / f"{next(numbers)}.jsonl", "max_tokens": 8, "preset": preset(script)}
        return generate(model, problems, backend="transformers", device="cpu", **defaults | options)

    return ask


def texts(generation):
    return {(sample["task_id"], sample["sample"]): sample["completion"] for sample in generation}


def change_configuration(folder):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"rms_norm_eps": 0.5}))


@pytest.mark.parametrize(
    ("change", "part"),
    [
        (lambda folder: write_checkpoint(folder, sharpness=2), "weights"),
        (lambda folder: write_tokenizer(folder, merges=()), "tokenizer"),
        (change_configuration, "configuration"),
    ],
)
def test_a_changed_checkpoint_is_refused(ask, model, change, part):
    problems = [dataclasses.replace(PROBLEM, suffix="haha")]
    first = ask(model, problems=problems, output=model / "samples.jsonl")
    write_tokenizer(write_checkpoint(model))
    again = ask(model, problems=problems, output=first.output)
    assert (again.new, again.warnings) == (0, ())
    change(model)
    with pytest.raises(fim.FimError, match=f"model has changed.*its {part}.*another -o"):
        ask(model, problems=problems, output=first.output)


def test_a_changed_shard_is_refused(ask, tmp_path):
    model = write_tokenizer(write_checkpoint(tmp_path / "model", max_shard_size="50KB"))
    output = ask(model).output
    write_checkpoint(model, sharpness=2, max_shard_size="50KB")
    assert len(list(model.glob("*.safetensors"))) > 1
    with pytest.raises(fim.FimError, match="its weights"):
        ask(model, output=output)


def test_a_hub_revision_counts_only_if_it_changes_the_model(ask, model, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    repository = tmp_path / "hub/models--owner--name"

    def publish(commit):
        shutil.copytree(model, repository / "snapshots" / commit)
        (repository / "refs").mkdir(exist_ok=True)
        (repository / "refs/main").write_text(commit)

    publish("a" * 40)
    output = ask("owner/name").output
    (model / "README.md").write_text("A new card")
    publish("b" * 40)
    assert ask("owner/name", output=output).new == 0
    write_checkpoint(model, sharpness=2)
    publish("c" * 40)
    with pytest.raises(fim.FimError, match="its weights"):
        ask("owner/name", output=output)


def test_a_sample_depends_on_its_own_seed_alone(ask, model):
    problems = [dataclasses.replace(PROBLEM, task_id=f"Own/{n}", suffix="x" * n) for n in range(3)]
    options = {"problems": problems, "samples_per_task": 3, "temperature": 5, "top_p": 0.95}
    alone = texts(ask(model, concurrency=1, **options))
    assert len(set(alone.values())) > 5
    assert texts(ask(model, concurrency=4, **options)) == alone
    begun = ask(model, concurrency=2, limit=1, **options)
    assert texts(ask(model, concurrency=8, output=begun.output, **options)) == alone
    assert texts(ask(model, seed=1, **options)) != alone


def test_temperature_and_top_p_shape_the_draws(ask, model):
    """The first token leads the end token by 0.5, and every other by 20."""
    options = {"samples_per_task": 400, "concurrency": 400, "max_tokens": 1}
    drawn = list(texts(ask(model, temperature=0.5, **options)).values())
    assert drawn.count("    return") / 400 == pytest.approx(0.731, abs=0.07)
    assert set(texts(ask(model, temperature=0.5, top_p=0.7, **options)).values()) == {"    return"}


def test_only_a_tokens_id_ends_a_middle(ask, model):
    in_a_string = dataclasses.replace(PROBLEM, prompt='x = """', suffix='"""')
    spelled = ask(model, "<spelling>", [in_a_string])
    assert (list(texts(spelled).values()), spelled.warnings) == (['    return "a <file_sep> b"\n'], ())
    assert list(texts(ask(model, "<next_file>")).values()) == ["    return 2\n"]


def test_another_familys_token_is_named(ask, model):
    (warning,) = ask(model, preset=dataclasses.replace(fim.PRESETS["starcoder"], middle="<next_file>")).warnings
    assert "control token <file_sep>" in warning
    assert "starcoder2" in warning


@pytest.mark.parametrize("model_type", ["gpt2", "qwen2", "llama"])
@pytest.mark.parametrize("leftover", ["README.md", "tokenizer_config.json", "vocabulary_notes.txt"])
def test_a_missing_tokenizer_is_named(ask, tmp_path, model_type, leftover):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    (tmp_path / leftover).write_text("{}")
    with pytest.raises(fim.FimError, match="tokenizer is missing.*--tokenizer"):
        ask(tmp_path)


def test_a_tokenizer_from_elsewhere_mends_that(ask, tmp_path):
    generation = ask(write_checkpoint(tmp_path / "model"), tokenizer=write_tokenizer(tmp_path / "tokenizer"))
    assert (list(texts(generation).values()), generation.warnings) == (["    return 1\n"], ())


OWN_CODE = """
import transformers

class OwnConfig(transformers.LlamaConfig):
    model_type = "own"

class OwnModel(transformers.LlamaForCausalLM):
    config_class = OwnConfig
"""


def test_a_models_own_code_runs_only_if_it_is_trusted(model, tmp_path):
    mark = tmp_path / "ran"
    (model / "own.py").write_text(f"{OWN_CODE}\nopen({str(mark)!r}, 'w').close()\n")
    classes = {"AutoConfig": "own.OwnConfig", "AutoModelForCausalLM": "own.OwnModel"}
    config = json.loads((model / "config.json").read_text()) | {"model_type": "own", "auto_map": classes}
    (model / "config.json").write_text(json.dumps(config))
    problems = write_lines(tmp_path / "own.jsonl", [PROBLEM.to_dict()])
    command = [BIN / "fim-eval", "run", "--backend", "transformers", "--model", model, "--problems", problems]
    command += ["--preset", "starcoder2", "--max-tokens", "8", "-o", tmp_path / "out", "--json"]
    environment = os.environ | {"HF_MODULES_CACHE": str(tmp_path / "modules")}
    assert run(*command, env=environment).refused("needs code of its own", "--trust-remote-code")
    assert not mark.exists()
    assert run(*command, "--trust-remote-code", env=environment).json["benchmarks"]["own"]["pass@1"] == 1
    assert mark.exists()


def test_a_loaded_model_resumes_only_its_own_samples(model, tmp_path):
    import torch
    import transformers

    loaded = transformers.AutoModelForCausalLM.from_pretrained(model)
    options = {"preset": preset(), "max_tokens": 8, "tokenizer": transformers.AutoTokenizer.from_pretrained(model)}
    assert texts(generate(loaded, [PROBLEM], **options)) == {("Own/0", 0): "    return 1\n"}
    options["output"] = tmp_path / "samples.jsonl"
    assert [generate(loaded, [PROBLEM], **options).new for _ in range(2)] == [1, 0]
    with pytest.raises(fim.FimError, match="made with loaded-model True"):
        generate(model, [PROBLEM], **options)
    with pytest.raises(fim.FimError, match="--dtype would have no effect with a model that is already loaded"):
        generate(loaded, [PROBLEM], dtype="bfloat16", **options)
    with torch.no_grad():
        loaded.lm_head.weight[-1, -1] += 1e-3
    with pytest.raises(fim.FimError, match="model has changed"):
        generate(loaded, [PROBLEM], **options)
