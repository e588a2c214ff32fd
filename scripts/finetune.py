"""Fine-tune a model on the output of `fim pairs`. Only the completions carry loss."""

import argparse
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq
import torch
import transformers

IGNORED = -100


def collate(pairs: list[dict[str, list[int]]]) -> dict[str, Any]:
    """Rows are padded on the left, so that the model need give logits only for their ends, where the loss is."""

    def padded(column: list[list[int]]) -> torch.Tensor:
        rows = [torch.tensor(row) for row in column]
        return torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_side="left")

    ids = padded([pair["input_ids"] for pair in pairs])
    is_trained = padded([pair["completion_mask"] for pair in pairs]).bool()
    attention_mask = padded([[1] * len(pair["input_ids"]) for pair in pairs])
    kept = int(is_trained.sum(dim=1).max()) + 1  # the token before a completion predicts its first
    return {
        "input_ids": ids,
        "attention_mask": attention_mask,
        "position_ids": (attention_mask.cumsum(dim=1) - 1).clamp(min=0),
        "labels": ids.masked_fill(~is_trained, IGNORED)[:, -kept:],
        "logits_to_keep": kept,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path, help="the folder that `fim pairs` wrote")
    parser.add_argument("--model", required=True, help="a name on the Hub, or a folder")
    parser.add_argument("--output", "-o", required=True, help="the folder for the tuned model")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--batch-size", type=int, default=8, help="pairs at once")
    parser.add_argument("--accumulate", type=int, default=1, help="batches in a step")
    parser.add_argument("--learning-rate", type=float, default=2e-5)
    options = parser.parse_args()

    table = pq.read_table(options.pairs / "data", columns=["input_ids", "completion_mask"])
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.pairs)  # the folder's copy
    # Small updates are lost in 16-bit weights, so only a GPU's arithmetic is in bfloat16.
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32)
    if len(tokenizer) > model.get_input_embeddings().num_embeddings:  # after --add-sentinels
        model.resize_token_embeddings(len(tokenizer))
    arguments = transformers.TrainingArguments(
        options.output,
        max_steps=options.steps,
        per_device_train_batch_size=options.batch_size,
        gradient_accumulation_steps=options.accumulate,
        learning_rate=options.learning_rate,
        warmup_steps=options.steps // 20,
        bf16=torch.cuda.is_available(),
        logging_steps=max(options.steps // 10, 1),
        remove_unused_columns=False,
        save_strategy="no",
        report_to="none",
    )
    trainer = transformers.Trainer(model, arguments, collate, train_dataset=table.to_pylist())
    trainer.train()
    trainer.save_model()
    tokenizer.save_pretrained(options.output)


if __name__ == "__main__":
    main()
