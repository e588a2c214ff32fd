"""The transformers Trainer, set up as docs/loaders.md has it."""

import math

import datasets
import pytest
import torch
from support import code_documents, fim_cli, manifest, write_corpus
from torch.utils.data import DataLoader

import fim
from fim.torch import Collator, PackedDataset

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:This DataLoader will create")]

ENCODER = fim.Encoder(fim.Transform(rate=0.5), "bytes")
TEXTS = [f"{index} {text}"[:62] for index, text in enumerate(code_documents(5, 900))]
LENGTH, BATCH_SIZE, STEPS = 32, 2, 16
CHECKPOINTS = (3, 8, 10)


def listed(batch):
    return {name: value.tolist() if torch.is_tensor(value) else value for name, value in batch.items()}


def train(folder, dataset, collator, checkpoint=None, **options):
    """The batches that reached the model, and its last weights. Its dropout makes the random state count too."""
    import transformers

    class SaveAtCheckpoints(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **others):
            control.should_save = not checkpoint and state.global_step in CHECKPOINTS

    recipe = {"remove_unused_columns": False, "accelerator_config": {"dispatch_batches": False}}
    arguments = transformers.TrainingArguments(
        folder,
        max_steps=STEPS,
        per_device_train_batch_size=BATCH_SIZE,
        learning_rate=0.01,
        save_strategy="no",
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
        **(recipe | options),
    )
    config = transformers.GPT2Config(vocab_size=ENCODER.vocab_size, n_positions=LENGTH, n_embd=8, n_layer=1, n_head=1)
    model = transformers.GPT2LMHeadModel(config)
    batches = []
    model.register_forward_pre_hook(lambda module, args, batch: batches.append(listed(batch)), with_kwargs=True)
    trainer = transformers.Trainer(model=model, args=arguments, train_dataset=dataset, data_collator=collator)
    trainer.add_callback(SaveAtCheckpoints)
    trainer.train(resume_from_checkpoint=checkpoint and str(folder / f"checkpoint-{checkpoint}"))
    return batches, torch.nn.utils.parameters_to_vector(model.parameters())


def train_and_resume(folder, new_dataset, collator, **options):
    """The whole run's batches, once every resumed run has been seen to end as it did."""
    batches, weights = train(folder, new_dataset(), collator, **options)
    per_step = options.get("gradient_accumulation_steps", 1)
    assert len(batches) == STEPS * per_step
    assert weights.isfinite().all()
    for step in CHECKPOINTS:
        later_batches, last_weights = train(folder, new_dataset(), collator, step, **options)
        assert later_batches == batches[step * per_step :]
        assert torch.equal(last_weights, weights)
    return batches


def endless():
    return PackedDataset(TEXTS, ENCODER, LENGTH, world_size=1, repeat=True)


def endless_stream():
    stream = datasets.Dataset.from_dict({"text": TEXTS}).to_iterable_dataset(num_shards=2)
    return PackedDataset(stream, ENCODER, LENGTH, world_size=1, repeat=True)


@pytest.mark.parametrize(
    ("new_dataset", "form", "options"),
    [
        pytest.param(endless, {}, {"accelerator_config": None}, id="dispatched"),
        pytest.param(endless, {"isolate": True}, {}, id="isolate"),
        pytest.param(endless, {"flatten": True}, {"gradient_accumulation_steps": 2}, id="flatten"),
        pytest.param(endless, {"isolate": True}, {"dataloader_num_workers": 2}, id="workers"),
        pytest.param(endless_stream, {"flatten": True}, {"dataloader_num_workers": 2}, id="streamed"),
    ],
)
def test_a_packed_dataset_resumes_exactly_in_any_epoch(tmp_path, new_dataset, form, options):
    assert len(list(DataLoader(PackedDataset(TEXTS, ENCODER, LENGTH), BATCH_SIZE))) == 6
    collator = Collator(ENCODER, loss="middle", **form)
    batches = train_and_resume(tmp_path, new_dataset, collator, **options)

    workers = options.get("dataloader_num_workers", 0)
    loader = DataLoader(new_dataset(), BATCH_SIZE, num_workers=workers, collate_fn=collator)
    for batch, expected in zip(batches, loader, strict=False):  # the Trainer changed nothing on the way
        assert {name: batch[name] for name in expected} == listed(expected)


@pytest.mark.parametrize("workers", [0, 2])
def test_rows_from_files_resume_exactly_and_are_trained_as_their_mask_says(tmp_path, out, workers):
    corpus = write_corpus(tmp_path / "corpus.jsonl", TEXTS)
    options = "--level", "context", "--context-length", LENGTH, "--tokenizer", "bytes", "--loss-mask"
    assert fim_cli("transform", corpus, "-o", out, *options).code == 0
    assert math.ceil(manifest(out)["stats"]["rows"] / BATCH_SIZE) == 6
    rows = datasets.load_dataset(str(out), split="train")
    collator = Collator(fim.Encoder(fim.Transform(), out), loss="middle")
    batches = train_and_resume(tmp_path / "run", lambda: rows, collator, dataloader_num_workers=workers)

    first_epoch = [labels for batch in batches[:6] for labels in batch["labels"]]
    expected = [
        [n if kept else -100 for n, kept in zip(row["input_ids"], row["loss_mask"], strict=True)] for row in rows
    ]
    assert sorted(first_epoch) == sorted(expected)


@pytest.mark.parametrize("form", ["isolate", "flatten"])
@pytest.mark.parametrize("drop_last", [False, True])
def test_a_dispatcher_that_would_cut_the_bounds_is_refused(tmp_path, form, drop_last):
    with pytest.raises(fim.FimError, match="'dispatch_batches': False"):
        train(
            tmp_path,
            endless(),
            Collator(ENCODER, **{form: True}),
            accelerator_config=None,
            dataloader_drop_last=drop_last,
        )


def test_a_mask_that_the_trainer_removed_is_missed(tmp_path):
    with pytest.raises(fim.FimError, match="remove_unused_columns=False"):
        train(tmp_path, endless(), Collator(ENCODER, loss="middle"), remove_unused_columns=True)
