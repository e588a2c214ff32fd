"""TRL's SFTTrainer, set up as docs/loaders.md has it, and judged by the batches that reach the model."""

import socket

import datasets
import pytest
from support import code_documents, fim_cli, manifest, write_corpus

import fim
from fim.torch import Collator

pytestmark = pytest.mark.slow

LENGTH = 1100  # SFTConfig cuts rows at 1,024 by default
RECIPE = {"max_length": None, "dataset_kwargs": {"skip_prepare_dataset": True}, "remove_unused_columns": False}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    area = tmp_path_factory.mktemp("trl")
    corpus = write_corpus(area / "corpus.jsonl", code_documents(8, 900))
    options = "--level", "context", "--context-length", LENGTH, "--tokenizer", "bytes", "--loss-mask"
    assert fim_cli("transform", corpus, "-o", area / "out", *options).code == 0
    written = manifest(area / "out")
    assert written["special_ids"]["pad"] == written["special_ids"]["end"]
    assert written["stats"]["padding"] > 0
    return area / "out"


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    """TRL reports each trainer to the Hub from a thread, unless HF_HUB_DISABLE_TELEMETRY is set as conftest.py sets it."""
    from huggingface_hub import constants

    assert constants.HF_HUB_DISABLE_TELEMETRY
    attempts = []

    def refuse(*address, **options):
        attempts.append(address)
        raise OSError("These tests have no network.")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert attempts == []


def rows_in(folder):
    return datasets.load_dataset(str(folder), split="train")


def batches_of_an_epoch(folder, output, collator, **options):
    import transformers
    import trl

    config = transformers.LlamaConfig(
        vocab_size=manifest(folder)["vocab_size"],
        hidden_size=8,
        intermediate_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
    )
    trainer = trl.SFTTrainer(
        model=transformers.LlamaForCausalLM(config),
        args=trl.SFTConfig(
            output,
            num_train_epochs=1,
            per_device_train_batch_size=2,
            bf16=False,
            use_cpu=True,
            save_strategy="no",
            report_to="none",
            **options,
        ),
        train_dataset=rows_in(folder),
        processing_class=transformers.AutoTokenizer.from_pretrained(folder),
        data_collator=collator,
    )
    batches = []
    trainer.model.register_forward_pre_hook(lambda module, args, batch: batches.append(batch), with_kwargs=True)
    assert 0 < trainer.train().training_loss < 10
    return batches


def rows_of(batches, name):
    return [row for batch in batches for row in batch[name].tolist()]


def count_trained(batches):
    return sum(label != -100 for row in rows_of(batches, "labels") for label in row)


def new_collator(folder, **options):
    return Collator(fim.Encoder(fim.Transform(), folder), **options)


def test_no_row_is_cut_and_all_but_the_padding_is_trained(folder, tmp_path):
    batches = batches_of_an_epoch(folder, tmp_path, new_collator(folder, loss="all"), **RECIPE)
    assert sorted(rows_of(batches, "input_ids")) == sorted(rows_in(folder)["input_ids"])
    stats = manifest(folder)["stats"]
    assert count_trained(batches) == stats["tokens"] - stats["padding"]
    for ids, labels in zip(rows_of(batches, "input_ids"), rows_of(batches, "labels"), strict=True):
        size = LENGTH - labels.count(-100)
        assert labels[:size] == ids[:size]


@pytest.mark.parametrize("form", ["isolate", "flatten"])
def test_the_middle_alone_is_trained_and_documents_stay_apart(folder, tmp_path, form):
    batches = batches_of_an_epoch(folder, tmp_path, new_collator(folder, loss="middle", **{form: True}), **RECIPE)
    end = manifest(folder)["special_ids"]["end"]
    expected = []  # each trained id, with the one before it
    for row in rows_in(folder):
        ids = row["input_ids"]
        expected += [(ids[at - 1], ids[at]) for at in range(1, LENGTH) if row["loss_mask"][at] and ids[at - 1] != end]
    trained = []
    for ids, labels in zip(rows_of(batches, "input_ids"), rows_of(batches, "labels"), strict=True):
        trained += [(ids[at - 1], label) for at, label in enumerate(labels) if label != -100]
    assert sorted(trained) == sorted(expected)
    for batch in batches:
        assert "attention_mask" not in batch
        assert batch["use_cache"] is False
        assert batch["cu_seq_lens_q"][-1] == batch["position_ids"].numel()


def test_trls_defaults_cut_rows_and_train_prompts_and_padding(folder, tmp_path):
    batches = batches_of_an_epoch(folder, tmp_path, None)
    assert count_trained(batches) == 1024 * manifest(folder)["stats"]["rows"]


def test_rows_that_trl_has_cut_are_refused_by_their_mask(folder, tmp_path):
    with pytest.raises(fim.FimError, match=f"1024 input_ids and {LENGTH} values.*max_length=None"):
        batches_of_an_epoch(folder, tmp_path, new_collator(folder, loss="middle"), remove_unused_columns=False)
