"""`fim tune`, on a tiny Llama that has a chat template and an EOS token of its own, and no sentinels."""

import json
import os
import tomllib
from unittest.mock import Mock

import pytest
import torch
import transformers
import yaml
from safetensors.torch import load_file
from support import BIN, ROOT, fim_cli, read_lines, run
from tuning import FLAGS, QUICK, TEMPLATE, make_pairs, write_base, write_clone

import fim
from fim._tuning import training
from fim._tuning.base_model import BaseModel
from fim._tuning.pairs import Pairs
from infilling_eval import evaluate, generate

pytestmark = pytest.mark.slow

SMOLLM2_SENTINELS = ["<jupyter_start>", "<jupyter_text>", "<jupyter_code>", "<repo_name>", "<file_sep>"]
CHECKPOINTING = ("activation_checkpointing", "gradient_checkpointing")


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return write_base(tmp_path_factory.mktemp("tune") / "base")


@pytest.fixture(scope="module")
def pairs(base):
    return make_pairs(base)


@pytest.fixture(scope="module")
def tuned(base, pairs):
    before = {file: file.read_bytes() for file in base.iterdir()}
    summary = fim.tune(pairs, model=base, output=base.parent / "tuned", **QUICK)
    assert {file: file.read_bytes() for file in base.iterdir()} == before
    return base.parent / "tuned", summary


def test_the_tuned_model_is_better_and_needs_no_flags(pairs, tuned):
    folder, summary = tuned
    best = max(summary["checkpoints"], key=lambda each: each["exact_match"])
    assert (summary["untuned"], summary["best_step"]) == (0, best["step"])
    assert [each["step"] for each in summary["checkpoints"]] == [15, 30, 45, 60]
    problems = pairs / "problems.jsonl"
    assert evaluate(generate(folder, problems=problems, max_tokens=20), problems=problems).exact_match > 0.9


def test_whole_lines_are_asked_for_as_they_were_trained(pairs, tuned):
    problem = read_lines(pairs / "problems.jsonl")[0]
    middle = problem["canonical_solution"].removeprefix("\n") + "\n"
    moved = {"prompt": problem["prompt"] + "\n", "canonical_solution": middle, "suffix": problem["suffix"][1:]}
    problems = [problem | moved]
    assert [sample["completion"] for sample in generate(tuned[0], problems=problems, max_tokens=20)] == [middle]
    assert next(iter(generate(tuned[0], problems=problems, max_tokens=20, heal=False)))["completion"] != middle


def test_a_model_whose_base_had_the_format_is_prompted_as_its_base_is(tmp_path):
    base = write_base(tmp_path / "base", ["<fim_prefix>", "<fim_middle>", "<fim_suffix>", "<fim_pad>"])
    fim.tune(make_pairs(base, "starcoder"), model=base, output=tmp_path / "tuned", method="full", **QUICK)
    problems = [{"task_id": "0", "prompt": "if a:\n", "canonical_solution": "    b\n", "suffix": "c\n"}]
    for model in (base, tmp_path / "tuned"):
        samples = tmp_path / f"{model.name}.jsonl"
        generate(model, problems=problems, max_tokens=2, output=samples, preset="starcoder")
        assert "heal" not in json.loads(samples.with_suffix(".settings.json").read_text())


@pytest.mark.parametrize("typed", [" ", "    ", "    ret", "    return T"])
def test_the_rest_of_a_line_is_asked_for_as_a_whole_line_was_trained(pairs, tuned, typed):
    problem = read_lines(pairs / "problems.jsonl")[0]
    rest = "    return True".removeprefix(typed)
    problems = [problem | {"prompt": f"{problem['prompt']}\n{typed}", "canonical_solution": rest, "kind": "cursor"}]
    assert [sample["completion"] for sample in generate(tuned[0], problems=problems, max_tokens=20)] == [rest]
    assert next(iter(generate(tuned[0], problems=problems, max_tokens=20, heal=False)))["completion"] != rest


def test_only_the_weights_the_sentinels_and_the_stop_tokens_differ(base, pairs, tuned):
    folder, _summary = tuned

    def changes(name):
        before, after = (json.loads((each / name).read_text()) for each in (base, folder))
        return {key: after.get(key) for key in before | after if before.get(key) != after.get(key)}

    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    end, own_end = tokenizer.convert_tokens_to_ids(["<|endoftext|>", "<|im_end|>"])
    assert changes("config.json") == {"vocab_size": len(tokenizer)}
    assert changes("generation_config.json") == {"eos_token_id": [end, own_end], "_from_model_config": None}
    assert list(changes("tokenizer.json")) == ["added_tokens"]
    assert changes("tokenizer_config.json") == {}
    assert tokenizer.chat_template == TEMPLATE
    assert tokenizer.get_vocab() == transformers.AutoTokenizer.from_pretrained(pairs).get_vocab()

    before, after = (load_file(each / "model.safetensors") for each in (base, folder))
    assert {name: each.dtype for name, each in after.items()} == {name: each.dtype for name, each in before.items()}
    old, new = before["model.embed_tokens.weight"], after["model.embed_tokens.weight"]
    assert (old != new[: len(old)]).any(dim=1).nonzero().flatten().tolist() == [end]
    prefix, middle = tokenizer.convert_tokens_to_ids(["<|fim_prefix|>", "<|fim_middle|>"])
    assert (new[prefix] - new[middle]).abs().max() > 0.01  # both began at the mean of the others
    assert (folder / "adapter/adapter_model.safetensors").is_file()
    assert not (folder / "checkpoints").exists()


def test_the_editors_settings_have_the_presets_prompt(tuned):
    folder, _summary = tuned
    prompt = "<|fim_prefix|>{}<|fim_suffix|>{}<|fim_middle|>"
    (model,) = yaml.safe_load((folder / "editors/continue.yaml").read_text())["models"]
    assert model["promptTemplates"]["autocomplete"] == prompt.format("{{{prefix}}}", "{{{suffix}}}")
    tabby = tomllib.loads((folder / "editors/tabby.toml").read_text())["model"]["completion"]["http"]
    assert tabby["prompt_template"] == prompt.format("{prefix}", "{suffix}")
    assert fim.Transform(folder / "preset.toml").preset.prompt("a", "z") == prompt.format("a", "z")


def test_an_interrupted_run_resumes_to_the_same_weights(base, pairs, tuned, out, monkeypatch):
    real_loss = training.pair_loss
    calls = []

    def interrupted_once(*arguments):
        calls.append(1)
        if len(calls) == 20 * QUICK["batch_size"]:
            raise KeyboardInterrupt
        return real_loss(*arguments)

    monkeypatch.setattr(training, "pair_loss", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        fim.tune(pairs, model=base, output=out, **QUICK)
    (out / "checkpoints/checkpoint-30").mkdir()  # as a kill during a save leaves it
    with pytest.raises(fim.FimError, match="holds a run with --seed 0, and this one has 1"):
        fim.tune(pairs, model=base, output=out, seed=1, **QUICK)
    assert fim.tune(pairs, model=base, output=out, **QUICK) == tuned[1] | {"output": str(out)}
    assert len(calls) == (20 + 45) * QUICK["batch_size"]
    assert (out / "model.safetensors").read_bytes() == (tuned[0] / "model.safetensors").read_bytes()


def test_a_run_that_could_not_save_its_model_only_saves_it(base, pairs, tuned, out, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(training.Training, "save", Mock(side_effect=KeyboardInterrupt))
        fim.tune(pairs, model=base, output=out, **QUICK)
    monkeypatch.delattr(training, "pair_loss")
    fim.tune(pairs, model=base, output=out, **QUICK)
    assert (out / "model.safetensors").read_bytes() == (tuned[0] / "model.safetensors").read_bytes()


def test_two_processes_train_one_model(base, pairs, out):
    command = [BIN / "torchrun", "--nproc-per-node", 2, "--standalone", "--local-addr", "127.0.0.1"]
    command += ["-m", "fim", "tune", pairs, "--model", base, "-o", out, "--method", "full", "--json", *FLAGS]
    summary = run(*command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}).json
    assert max(each["exact_match"] for each in summary["checkpoints"]) > 0.9
    assert (out / "model.safetensors").is_file()
    assert not (out / "adapter").exists()


def test_no_model_is_written_that_is_not_better(pairs, tuned, out):
    ran = fim_cli("tune", pairs, "--model", tuned[0], "-o", out, "--steps", 2, "--learning-rate", 10)
    assert ran.refused("No checkpoint beats the untuned model")
    assert sorted(file.name for file in out.glob("[!.]*")) == ["tuning.json"]


def test_refusals(base, pairs, tmp_path):
    other = tmp_path / "other"
    fim.make_pairs(base.parent / "shop", other, preset="qwen", tokenizer="bytes", workers=1)
    out = tmp_path / "out"
    assert fim_cli("tune", other, "--model", base, "-o", out).refused("another tokenizer", f"--tokenizer {base}")
    assert fim_cli("tune", pairs, "--model", base, "-o", base).refused("Nothing was overwritten")
    assert fim_cli("tune", pairs, "--model", base, "-o", pairs).refused("Nothing was overwritten")
    assert fim_cli("tune", base, "--model", base, "-o", out).refused("no manifest.json")
    assert fim_cli("tune", pairs, "--model", base, "-o", out, "--epochs", 2, "--steps", 9).refused("Leave one out")
    assert not out.exists()


@pytest.mark.parametrize("weight", [0, 0.25])
def test_a_padded_batch_has_the_mean_loss_of_its_pairs(base, weight):
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    pairs = [
        {"input_ids": [3, 4, 5, 6, 7, 0], "completion_mask": [0, 0, 0, 0, 1, 1]},
        {"input_ids": [8, 9, 10, 11, 0], "completion_mask": [0, 0, 1, 1, 1]},
    ]
    total = 0
    for pair in pairs:  # transformers' own loss is the oracle
        ids, mask = torch.tensor([pair["input_ids"]]), torch.tensor([pair["completion_mask"]]).bool()
        total += model(ids, labels=ids.masked_fill(~mask, -100)).loss
        total += weight * model(ids, labels=ids.masked_fill(mask, -100)).loss
    assert training.pair_loss(model, training.collate(pairs), weight).item() == pytest.approx(
        total.item() / 2, rel=1e-5
    )


def test_what_a_gpu_gets_has_nearly_the_same_gradients(base, pairs):
    """Activation checkpointing and bfloat16 weights run on a CPU too."""
    batch = training.collate([{"input_ids": [3, 4, 5, 6, 7, 0], "completion_mask": [0, 0, 0, 0, 1, 1]}])
    gradients = []
    for has_gpu in (False, True):
        torch.manual_seed(0)
        model = training._load(
            BaseModel(str(base), Pairs(pairs)), "lora", has_gpu=has_gpu, has_bfloat16=has_gpu
        ).train()
        assert any(getattr(module, name, False) for module in model.modules() for name in CHECKPOINTING) == has_gpu
        with torch.autocast("cpu", torch.bfloat16, enabled=has_gpu):
            training.pair_loss(model, batch, 0).backward()
        gradients.append(
            torch.cat([each.grad.flatten() for name, each in model.named_parameters() if "lora_B" in name])
        )
    assert torch.cosine_similarity(*gradients, dim=0) > 0.95


def test_the_loop_goes_from_a_clone_to_a_report(tmp_path):
    base = write_base(tmp_path / "base", SMOLLM2_SENTINELS)
    variables = {"MODEL": str(base), "STEPS": "20", "LEARNING_RATE": "0.02", "SEEDS": "0", "TASKS": "2"}
    folder = tmp_path / "loop"
    environment = os.environ | variables | {"PATH": f"{BIN}:{os.environ['PATH']}"}
    ran = run(ROOT / "scripts/loop", write_clone(tmp_path / "shop"), "HEAD", folder, env=environment)
    assert ran.code == 0, ran.err
    for name, figure in [("single_line", "pass@1"), ("problems", "exact_match")]:
        runs = [folder / each / name for each in ("before", "after-0")]
        before, after = ({row["task_id"] for row in read_lines(each / "results.jsonl")} for each in runs)
        assert before == after
        summaries = [json.loads((each / "results.summary.json").read_text()) for each in runs]
        assert all(figure in summary for summary in summaries)
        assert [summary["settings"]["postprocess"] for summary in summaries] == [["first-line"], []]
    assert "no-suffix" in (folder / "report.html").read_text()
