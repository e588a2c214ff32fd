"""Times `fim pairs` as a whole command, without context and with `--context similar`.

The peer is the tokenizers library, which only encodes the finished pairs, as a trainer does with text.
"""

import argparse
import json
import os
import random
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
from measuring import BIN, Usage, command, megabytes, real_code, row, timed, write_lines

_SAMPLE = 500  # pairs that the peer encodes


def run(texts: list[str], folder: Path, *flags: object) -> tuple[Usage, int]:
    """The texts as one repository. Gives the number of pairs too."""
    records = (
        {"repo": "all", "path": f"{number // 50}/{number}.py", "text": text} for number, text in enumerate(texts)
    )
    corpus = write_lines(folder / "corpus.jsonl", records)
    usage = command(BIN / "fim", "pairs", corpus, "-o", folder / "out", "--preset", "qwen", *flags)
    return usage, json.loads((folder / "out/manifest.json").read_text())["stats"]["rows"]


def peer_speed(out: Path) -> float:
    """Pairs a second."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(out / "tokenizer.json"))
    pairs = pq.read_table(out / "data/part-00000.parquet", columns=["prompt", "completion"]).to_pylist()
    texts = [pair["prompt"] + pair["completion"] for pair in random.Random(0).sample(pairs, min(_SAMPLE, len(pairs)))]
    return len(texts) / timed(tokenizer.encode, texts)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokenizer", default="openai-community/gpt2", help="the model's, by name or path")
    parser.add_argument("--files", type=int, default=10_000, help="in the larger repository; the smaller has a tenth")
    options = parser.parse_args()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    texts = real_code()
    random.Random(0).shuffle(texts)

    row("Context", "Workers", "Files", "MB", "Pairs", "Seconds", "Pairs/s", "Times the peer", "Peak MB in all")
    row(*["---"] * 9)
    many, few = options.files, options.files // 10
    for context, workers, count in [("none", 1, many), ("similar", 1, few), ("similar", 1, many), ("similar", 2, many)]:
        with tempfile.TemporaryDirectory() as scratch:
            flags = "--context", context, "--workers", workers, "--tokenizer", options.tokenizer, "--add-sentinels"
            usage, pairs = run(texts[:count], Path(scratch), *flags)
            speed = pairs / usage.seconds
            ratio = speed / peer_speed(Path(scratch, "out"))
        size = megabytes(texts[:count])
        figures = f"{usage.seconds:.0f}", f"{speed:,.0f}", f"{ratio:.1f}", f"{usage.total:.0f}"
        row(f"`{context}`", workers, f"{len(texts[:count]):,}", f"{size:.0f}", f"{pairs:,}", *figures)


if __name__ == "__main__":
    main()
