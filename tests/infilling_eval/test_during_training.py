"""`fim-eval loss` and `InfillingCallback`, on a tiny model with random weights."""

import copy
import math
import random
from unittest.mock import Mock

import numpy as np
import pytest
from support import eval_cli, write_lines

import infilling_eval
from fim import FimError

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

END = "<|endoftext|>"
PIECES = [
    ("def add(a, b):\n", "    return a + b\n", "print(add(1, 2))\n", "line"),
    ("def add(a, b):\n    ret", "urn a", " + b\n", "char"),
    ("name = '", "café ☕'", "\n", "char"),
    ("total = 0\nfor item in items:\n    ", "total += item\n   ", " print(total)\n", "line"),
    ("x = 1\n", "", "y = 2\n", "empty"),
]
PROBLEMS = [
    {"task_id": f"t/{n}", "prompt": p, "canonical_solution": m, "suffix": s, "kind": kind, "path": f"{n}.py"}
    for n, (p, m, s, kind) in enumerate(PIECES)
]


@pytest.fixture(scope="module")
def tokenizer():
    import tokenizers
    import transformers

    raw = tokenizers.Tokenizer(tokenizers.models.BPE())
    raw.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    raw.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=320,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=[END, "<fim_prefix>", "<fim_middle>", "<fim_suffix>"],
        show_progress=False,
    )
    raw.train_from_iterator(["".join(pieces[:3]) for pieces in PIECES if pieces[1].isascii()], trainer)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=raw, eos_token=END, pad_token=END)


@pytest.fixture(scope="module")
def model(tokenizer):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 128, "initializer_range": 0.5}
    config = transformers.GPT2Config(vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **sizes)
    return transformers.GPT2LMHeadModel(config).eval()  # its dropout is 0.1


def chances(model, ids):
    import torch

    with torch.no_grad():
        return model(torch.tensor([ids])).logits[0, -1].double().softmax(0)


def measured(model, tokenizer, **options):
    return infilling_eval.loss(model, problems=PROBLEMS, tokenizer=tokenizer, **{"preset": "starcoder", **options})


@pytest.mark.parametrize("order", ["psm", "spm"])
def test_the_bits_equal_those_of_one_token_at_a_time(model, tokenizer, order):
    found = measured(model, tokenizer, order=order, concurrency=3)
    layout = {"psm": "<fim_prefix>{0}<fim_suffix>{1}<fim_middle>", "spm": "<fim_prefix><fim_suffix>{1}<fim_middle>{0}"}
    middles, ends = [], []
    for prefix, middle, suffix, _kind in PIECES:
        ids, target = tokenizer.encode(layout[order].format(prefix, suffix)), tokenizer.encode(middle)
        middles.append(sum(-math.log2(chances(model, ids + target[:n])[token]) for n, token in enumerate(target)))
        ends.append(-math.log2(chances(model, ids + target)[:4].sum()))  # any sentinel ends a completion
    sizes = [len(pieces[1].encode()) for pieces in PIECES]
    assert [row["bits"] for row in found.results] == pytest.approx(middles, rel=1e-4)
    assert found.bits_per_byte == pytest.approx(sum(middles) / sum(sizes), rel=1e-4)
    assert found.end_bits == pytest.approx(np.mean(ends), rel=1e-4)
    assert (found.tasks, found.empty_middles, found.partial) == (5, 1, False)

    residuals = (np.array(middles) - found.bits_per_byte * np.array(sizes))[:4]
    half = 1.959964 * math.sqrt(4 / 3 * (residuals**2).sum()) / sum(sizes)
    assert found.interval == pytest.approx((found.bits_per_byte - half, found.bits_per_byte + half), rel=1e-3)
    kinds = found.groups["kind"]
    assert kinds["char"]["bits_per_byte"] == pytest.approx(sum(middles[1:3]) / sum(sizes[1:3]), rel=1e-4)
    assert kinds["empty"]["bits_per_byte"] is None


@pytest.mark.parametrize("options", [{"order": "prefix"}, {"order": "spm", "heal": True}])
def test_a_token_may_span_the_cursor_and_left_to_right_the_middle_s_end(model, tokenizer, options):
    texts = [tokenizer.decode([number]) for number in range(len(tokenizer))]
    is_spm = options["order"] == "spm"
    opening = "<fim_prefix><fim_suffix> + b\n<fim_middle>" if is_spm else ""
    ids = tokenizer.encode(opening + "def add(a, b):\n   ")
    (word,), (name,) = tokenizer.encode(" return"), tokenizer.encode(" a")
    first, second = chances(model, ids), chances(model, [*ids, word])
    agreeing = [n for n, text in enumerate(texts) if text.startswith(" ret") or " ret".startswith(text)]
    last = [name] if is_spm else [n for n, text in enumerate(texts) if text.startswith(" a")]
    expected = -math.log2(first[word] / first[agreeing].sum() * second[last].sum())
    assert measured(model, tokenizer, **options).results[1]["bits"] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("options", [{}, {"order": "spm", "max_prompt_tokens": 14}, {"sample": 2, "seed": 3}])
def test_the_prompts_are_those_that_generate_sends(model, tokenizer, options):
    problems = [{**each, "canonical_solution": "", "files": [{"path": "a.py", "text": "a = 1\n"}]} for each in PROBLEMS]
    options = {"problems": problems, "tokenizer": tokenizer, "preset": "starcoder", "concurrency": 1, **options}
    seen = []
    hook = model.get_input_embeddings().register_forward_pre_hook(lambda _, given: seen.append(given[0][0].tolist()))
    with hook:
        list(infilling_eval.generate(model, max_tokens=1, **options))
        sent = sorted(seen)
        seen.clear()
        infilling_eval.loss(model, **options)
    assert len(sent) == options.get("sample", 5)
    assert sorted(seen) == sent


def test_the_command_loads_a_folder_and_explains_mistakes(model, tokenizer, tmp_path):
    model.save_pretrained(tmp_path / "m")
    tokenizer.save_pretrained(tmp_path / "m")
    command = ["loss", "--model", tmp_path / "m", "--preset", "starcoder", "--problems"]
    own = write_lines(tmp_path / "own.jsonl", PROBLEMS)
    expected = measured(model, tokenizer).bits_per_byte
    assert eval_cli(*command, own, "--json").json["bits_per_byte"] == pytest.approx(expected)
    assert f"{expected:.4f} (95% interval" in eval_cli(*command, own).out
    bare = write_lines(tmp_path / "bare.jsonl", [{"task_id": "b", "prompt": "x"}])
    assert eval_cli(*command, bare).refused("'b'", "canonical_solution")
    long = write_lines(tmp_path / "long.jsonl", [{"task_id": "l", "prompt": "q\n" * 99, "canonical_solution": "q"}])
    assert eval_cli(*command, long).refused("--max-prompt-tokens 127")


def test_run_checks_a_local_model_s_room_and_weights_across_benchmarks(model, tokenizer, tmp_path, out):
    model.save_pretrained(tmp_path / "m")
    tokenizer.save_pretrained(tmp_path / "m")
    own, other = (write_lines(tmp_path / name, PROBLEMS) for name in ("own.jsonl", "other.jsonl"))
    long = write_lines(tmp_path / "long.jsonl", [{"task_id": "l", "prompt": "q\n" * 99, "canonical_solution": "q"}])
    reaching = ["--backend", "transformers", "--model", tmp_path / "m"]
    command = ["run", *reaching, "--order", "prefix", "--max-tokens", 2, "-o", out, "--problems"]
    assert eval_cli(*command, own, "--problems", long).refused("the model holds 128")
    assert not list(out.glob("*/samples.jsonl"))
    assert eval_cli(*command, own, "--json").json["benchmarks"]["own"]["samples"] == 5
    type(model)(model.config).save_pretrained(tmp_path / "m")
    assert eval_cli(*command, other).refused("The model has changed")


def test_run_hashes_and_loads_a_model_once_for_all_its_benchmarks(model, tokenizer, tmp_path, out, monkeypatch):
    from infilling_eval._generate import models

    model.save_pretrained(tmp_path / "m")
    tokenizer.save_pretrained(tmp_path / "m")
    spies = {name: Mock(wraps=getattr(models, name)) for name in ("checksum", "_load_model", "_load_tokenizer")}
    for name, spy in spies.items():
        monkeypatch.setattr(models, name, spy)
    problems = [write_lines(tmp_path / name, PROBLEMS) for name in ("own.jsonl", "other.jsonl")]
    infilling_eval.run(tmp_path / "m", problems=problems, order="prefix", max_tokens=2, output=out)
    assert [spy.call_count for spy in spies.values()] == [1, 1, 1]


def test_weights_that_change_between_hashing_and_loading_are_refused(model, tokenizer, tmp_path, out, monkeypatch):
    model.save_pretrained(tmp_path / "m")
    tokenizer.save_pretrained(tmp_path / "m")
    another = type(model)(model.config)
    monkeypatch.setattr("infilling_eval._run.require_scorable", lambda *_: another.save_pretrained(tmp_path / "m"))
    own = write_lines(tmp_path / "own.jsonl", PROBLEMS)
    with pytest.raises(FimError, match="changed after the run hashed them"):
        infilling_eval.run(tmp_path / "m", problems=own, order="prefix", max_tokens=2, output=out)
    assert not list(out.glob("*/samples.jsonl"))


def trainer_for(model, tokenizer, folder, callbacks, **arguments):
    import transformers

    ids = tokenizer.encode("".join(PIECES[0][:3]))
    rows = [{"input_ids": ids[n : n + 8], "labels": ids[n : n + 8]} for n in range(6)]
    settings = {"max_steps": 3, "eval_strategy": "steps", "eval_steps": 1, "save_strategy": "no", **arguments}
    args = transformers.TrainingArguments(
        folder, use_cpu=True, per_device_train_batch_size=2, disable_tqdm=True, learning_rate=0.01, **settings
    )
    return transformers.Trainer(
        copy.deepcopy(model),
        args,
        train_dataset=rows,
        eval_dataset=rows,
        processing_class=tokenizer,
        callbacks=callbacks,
    )


def callback(**options):
    from infilling_eval.trainer import InfillingCallback

    return InfillingCallback(**{"problems": PROBLEMS, "name": "own", "preset": "starcoder", "max_tokens": 3, **options})


def test_the_figures_reach_everything_and_the_training_is_the_same(model, tokenizer, tmp_path):
    import torch
    import transformers

    class Integration(transformers.TrainerCallback):
        def on_log(self, args, state, control, logs, **_):
            if key in logs:
                reported.append(logs[key])

    def trained(*callbacks, **arguments):
        trainer = trainer_for(model, tokenizer, tmp_path, list(callbacks), **arguments)
        trainer.train()
        states = random.random(), np.random.random(), torch.rand(1).item()
        return trainer, (states, [module.training for module in trainer.model.modules()])

    key, reported = "eval_own_bits_per_byte", []
    plain, plain_after = trained()
    stopping = transformers.EarlyStoppingCallback(9, early_stopping_threshold=1e9)
    watched, after = trained(
        Integration(),
        stopping,
        callback(loss=True, temperature=0.8),
        metric_for_best_model="own_bits_per_byte",
        greater_is_better=False,
        save_strategy="best",
    )
    assert after == plain_after
    assert all(map(torch.equal, plain.model.parameters(), watched.model.parameters()))
    history = {entry["step"]: entry[key] for entry in watched.state.log_history if key in entry}
    assert list(history) == [1, 2, 3]
    assert list(history.values()) == reported
    assert len(set(reported)) == 3
    assert watched.state.best_metric == min(reported)
    assert stopping.early_stopping_patience_counter == 2

    metrics = watched.evaluate()
    assert metrics[key] == measured(watched.model, tokenizer).bits_per_byte
    samples = infilling_eval.generate(
        watched.model, PROBLEMS, tokenizer=tokenizer, preset="starcoder", max_tokens=3, temperature=0.8
    )
    summary = infilling_eval.evaluate(samples, PROBLEMS)
    assert metrics["eval_own_edit_similarity"] == summary.edit_similarity
    assert {"first_line_match", "correct_prefix", "runs_on"} <= summary.editor_figures.keys()
    for name, value in summary.editor_figures.items():
        logged = [metrics.get(f"eval_own_{name}{end}") for end in ("", "_low", "_high")]
        assert logged == [value, *(summary["intervals"][name] or [None, None])]


def test_trl_s_trainer_gets_a_benchmark_s_pass_rate(model, tokenizer, tmp_path):
    import datasets

    trl = pytest.importorskip("trl")
    rows = datasets.Dataset.from_list([{"text": "".join(pieces[:3])} for pieces in PIECES])
    args = trl.SFTConfig(tmp_path, use_cpu=True, bf16=False, max_steps=1, eval_strategy="steps", eval_steps=1)
    trainer = trl.SFTTrainer(
        copy.deepcopy(model), args, train_dataset=rows, eval_dataset={"a": rows, "b": rows}, processing_class=tokenizer
    )
    trainer.add_callback(callback(benchmark="test", problems=None, name=None, loss=True))
    trainer.train()
    (entry,) = [entry for entry in trainer.state.log_history if "eval_test_pass@1" in entry]
    assert entry["eval_test_pass@1"] == 0
    assert "eval_test_runs_on" in entry
    assert not {"eval_test_quiet", "eval_test_runs_on_low"} & entry.keys()  # one task, whose middle is not empty
    expected = infilling_eval.loss(trainer.model, "test", tokenizer=tokenizer, preset="starcoder")
    assert entry["eval_test_bits_per_byte"] == expected.bits_per_byte


def test_mistakes_show_before_any_training(model, tokenizer, tmp_path):
    for options, words in [
        ({"benchmark": "single_lime", "problems": None}, "single_line"),
        ({"preset": "qwenn"}, "qwen"),
        ({"preset": "qwen", "tokenizer": tokenizer}, "fim_prefix"),
        ({"postprocess": "nothing-such"}, "nothing-such"),
        ({"max_token": 3}, "max_tokens"),
        ({"temperature": -1}, "temperature"),
        ({"order": "msp"}, "msp"),
        ({"score": False}, "nothing to log"),
    ]:
        with pytest.raises(FimError, match=words):
            callback(**options)
    with pytest.raises(FimError, match="fim_prefix"):
        trainer_for(model, tokenizer, tmp_path, [callback(preset="qwen")])
    with pytest.raises(FimError, match="the model holds 128"):
        trainer_for(model, tokenizer, tmp_path, [callback(max_tokens=127)])
    with pytest.raises(FimError, match="greater_is_better=False"):
        trainer_for(model, tokenizer, tmp_path, [callback(loss=True)], metric_for_best_model="own_bits_per_byte")
    with pytest.raises(FimError, match="highest eval_own_runs_on"):
        trainer_for(model, tokenizer, tmp_path, [callback()], metric_for_best_model="own_runs_on")


def test_santacoders_middle_is_measured_on_a_line_of_its_own(model, tokenizer):
    record = {
        "name": "humaneval-HumanEval_0_f.json-L1",
        "language": "py",
        "tests": "",
        "prompt": "def f():",
        "canonical_solution": "    x = 1",
        "suffix": "    return x",
    }
    whole = {"task_id": "a", "prompt": "def f():\n", "canonical_solution": "    x = 1", "suffix": "\n    return x"}
    first, second = (
        infilling_eval.loss(model, problems=[each], tokenizer=tokenizer, preset="starcoder") for each in (record, whole)
    )
    assert first.bits_per_byte == second.bits_per_byte
