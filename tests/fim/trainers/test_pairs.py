"""Real trainers on the output of `fim pairs`, set up as docs/fine-tuning.md has them. Only a completion carries loss."""

import datasets
import pytest
from support import code_documents, manifest, write_lines

import fim
from fim.torch import Collator

pytestmark = pytest.mark.slow

SETTINGS = {
    "num_train_epochs": 1,
    "per_device_train_batch_size": 3,
    "use_cpu": True,
    "save_strategy": "no",
    "report_to": "none",
}


def make(tmp_path, name, **options):
    texts = [*code_documents(5, 3000), "x = 1\n"]
    corpus = write_lines(
        tmp_path / "c.jsonl", ({"text": text, "path": f"{n}.py", "repo": "r"} for n, text in enumerate(texts))
    )
    options = {"preset": "qwen", "per_file": 2, "middle": "cursor,line,empty"} | options
    fim.make_pairs(corpus, tmp_path / name, holdout=0, context="similar", workers=1, **options)
    return datasets.load_dataset(str(tmp_path / name), split="train")


def new_model(folder):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=manifest(folder)["vocab_size"], **sizes))


def trained_by(trainer):
    """For each row that reaches the model: how many ids it has, and those that carry loss."""
    batches = []
    trainer.model.register_forward_pre_hook(lambda module, args, batch: batches.append(batch), with_kwargs=True)
    assert 0 < trainer.train().training_loss < 10
    assert len(batches) >= 3
    found = []
    for batch in batches:
        for labels, mask in zip(batch["labels"].tolist(), batch["attention_mask"].tolist(), strict=True):
            trained = [label for label in labels if label != -100]
            assert labels[sum(mask) - len(trained) : sum(mask)] == trained
            found.append((sum(mask), trained))
    return sorted(found)


def completions(pairs, folder):
    special = manifest(folder)["special_ids"]
    end = special.get("middle_end", special["end"])
    assert max(map(len, pairs["input_ids"])) > 1000
    return sorted((len(pair["input_ids"]), [*pair["middle"].encode(), end]) for pair in pairs)


@pytest.mark.parametrize(
    ("options", "has_ids"), [({}, True), ({}, False), ({"preset": "codellama", "spm_rate": 1}, True)], ids=str
)
def test_trl_at_its_default_length_trains_every_middle_and_one_end_token(tmp_path, options, has_ids):
    import transformers
    import trl

    pairs = make(tmp_path, "pairs", tokenizer="bytes", **options)
    trainer = trl.SFTTrainer(
        model=new_model(tmp_path / "pairs"),
        args=trl.SFTConfig(tmp_path / "sft", bf16=False, **SETTINGS),
        train_dataset=pairs if has_ids else pairs.remove_columns(["input_ids", "completion_mask"]),
        processing_class=transformers.AutoTokenizer.from_pretrained(tmp_path / "pairs"),
    )
    assert trained_by(trainer) == completions(pairs, tmp_path / "pairs")


def test_the_transformers_trainer_trains_the_middle_and_one_end_token(tmp_path):
    import transformers

    pairs = make(tmp_path, "pairs", tokenizer="bytes")
    trainer = transformers.Trainer(
        model=new_model(tmp_path / "pairs"),
        args=transformers.TrainingArguments(tmp_path / "tuned", remove_unused_columns=False, **SETTINGS),
        train_dataset=pairs,
        data_collator=Collator(fim.Encoder(fim.Transform("qwen"), tmp_path / "pairs")),
    )
    assert trained_by(trainer) == completions(pairs, tmp_path / "pairs")
