"""Train one tiny model twice, at FIM rates 0 and 0.5, and measure whether it learns to use the suffix.

The data is Python's own library, with one file in ten held out. It needs the `transformers` extra.
"""

import argparse
import itertools
import math
import random
import statistics
import sysconfig
import time
from pathlib import Path
from typing import Any

import tokenizers
import torch
import transformers
from torch.utils.data import DataLoader

import fim
from fim.torch import Collator, PackedDataset

LENGTH, BATCH, VOCABULARY = 96, 16, 1024
WINDOW = 160  # characters of a held-out example, which is about a row


def load_files(count: int | None) -> tuple[list[str], list[str]]:
    library = Path(sysconfig.get_path("stdlib"))
    skipped = {"site-packages", "test", "tests", "encodings", "pydoc_data"}  # generated tables and odd files
    paths = [path for path in sorted(library.rglob("*.py")) if not skipped & set(path.relative_to(library).parts)]
    random.Random(0).shuffle(paths)
    texts = list(dict.fromkeys(path.read_text(encoding="utf-8") for path in paths[:count]))
    return texts[len(texts) // 10 :], [text for text in texts[: len(texts) // 10] if len(text) > 4 * WINDOW]


def train_tokenizer(texts: list[str]) -> Any:
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    trainer = tokenizers.trainers.BpeTrainer(vocab_size=VOCABULARY - 4, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer


def train(texts: list[str], encoder: fim.Encoder, steps: int) -> Any:
    torch.manual_seed(0)
    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 3, "num_attention_heads": 4}
    config = transformers.LlamaConfig(vocab_size=encoder.vocab_size, tie_word_embeddings=True, use_cache=False, **sizes)
    model = transformers.LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, betas=(0.9, 0.95), fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda i: min((i + 1) / 100, 1, 3 * (1 - i / steps)))
    dataset = PackedDataset(texts, encoder, LENGTH)

    def rows() -> Any:
        for epoch in itertools.count():
            dataset.set_epoch(epoch)
            packed = list(DataLoader(dataset, batch_size=None))
            yield from random.Random(epoch).sample(packed, len(packed))  # neighbouring rows come from one file

    stream, collate = rows(), Collator(encoder)
    for _ in range(steps):
        model(**collate(list(itertools.islice(stream, BATCH)))).loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    return model.eval()


@torch.no_grad()
def losses(model: Any, ids: list[int]) -> list[float]:
    """In nats, for each token but the first."""
    tensor = torch.tensor(ids)
    return torch.nn.functional.cross_entropy(model(tensor[None]).logits[0, :-1], tensor[1:], reduction="none").tolist()


def measure(model: Any, held_out: list[str], tokenizer: Any, special: Any, count: int) -> list[str]:
    draw, cutter = random.Random(1), fim.Transform(rate=1)
    windows = [
        text[at : at + WINDOW]
        for text in draw.choices(held_out, k=count)
        for at in [draw.randrange(len(text) - WINDOW)]
    ]
    plain = [loss for window in windows for loss in losses(model, tokenizer.encode(window).ids[:LENGTH])]
    splits = [
        [tokenizer.encode(piece).ids for piece in split[:3]] for split in filter(None, map(cutter.split, windows))
    ]
    splits = [split for split in splits if all(split) and sum(map(len, split)) + 4 <= LENGTH]
    totals: dict[bool, list[float]] = {True: [], False: []}
    ends: dict[bool, list[float]] = {True: [], False: []}
    for index, (prefix, middle, suffix) in enumerate(splits):
        # The wrong suffix is as long as the true one, and comes from other examples.
        others = itertools.chain.from_iterable(
            split[2] for split in itertools.cycle(splits[index + 1 :] + splits[:index])
        )
        for is_true, shown in ((True, suffix), (False, list(itertools.islice(others, len(suffix))))):
            prompt = [special["prefix"], *prefix, special["suffix"], *shown, special["middle"]]
            *text, end = losses(model, [*prompt, *middle, special["end"]])[len(prompt) - 1 :]
            totals[is_true].append(sum(text))
            ends[is_true].append(end)
    size = statistics.mean(len(middle) for _, middle, _ in splits)
    gains = [(wrong - true) / size for true, wrong in zip(totals[True], totals[False], strict=True)]
    return [
        f"{statistics.mean(plain):.3f}",
        *(f"{statistics.mean(totals[is_true]) / size:.3f}" for is_true in (True, False)),
        f"{statistics.mean(gains):+.3f} ± {1.96 * statistics.stdev(gains) / math.sqrt(len(gains)):.3f}",
        " / ".join(f"{statistics.mean(ends[is_true]):.2f}" for is_true in (True, False)),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2400)
    parser.add_argument("--examples", type=int, default=1500, help="held-out examples")
    parser.add_argument("--files", type=int, help="use only this many files")
    options = parser.parse_args()
    started = time.monotonic()
    texts, held_out = load_files(options.files)
    tokenizer = train_tokenizer(texts)
    print("| FIM rate | Left to right | Middle, true suffix | Middle, wrong suffix | Gain | End token, true / wrong |")
    print("|---|---|---|---|---|---|")
    for rate in (0, 0.5):
        encoder = fim.Encoder(fim.Transform(rate=rate), tokenizer, add_sentinels=True)
        model = train(texts, encoder, options.steps)
        cells = measure(model, held_out, tokenizer, encoder.special_ids, options.examples)
        print(f"| {rate} | {' | '.join(cells)} |", flush=True)
    print(
        f"\n{model.num_parameters():,} parameters, {options.steps * BATCH * LENGTH:,} tokens each, "
        f"{len(texts)} training and {len(held_out)} held-out files, {(time.monotonic() - started) / 60:.1f} minutes."
    )


if __name__ == "__main__":
    main()
