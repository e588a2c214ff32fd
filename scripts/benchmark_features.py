"""Time `Encoder.context`, a rank's rows, syntax spans, decontamination and `import fim`, each beside its peer."""

import itertools
import os
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import tree_sitter
import tree_sitter_python
from measuring import NOTHING_DROPPED, command, megabytes, real_code, row, run_transform, timed, write_lines

import fim


def context(texts: list[str]) -> None:
    import transformers

    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2", model_max_length=10**9)
    rows = list(itertools.islice(fim.Packer(texts, fim.Encoder(fim.Transform(rate=0))), 8000))
    random.Random(0).shuffle(rows)
    warm, rows = rows[:2000], rows[2000:]

    def decode_and_encode(ids: Any) -> None:
        tokenizer.encode(tokenizer.decode(ids))

    for rate in (0.5, 1):
        encoder = fim.Encoder(fim.Transform(rate=rate))
        timed(encoder.context, warm)
        peer = ours = 0.0
        for start in range(0, len(rows), 1000):
            peer += timed(decode_and_encode, rows[start : start + 100]) * 10
            ours += timed(encoder.context, rows[start : start + 1000])
        speeds = f"{len(rows) / ours:,.0f} rows/s", f"Hugging Face decode and encode, {len(rows) / peer:,.0f} rows/s"
        row(f"`Encoder.context`, rate {rate}", *speeds, f"{peer / ours:.1f}")


def ranks(texts: list[str]) -> None:
    """One rank's rows. The peer is a lone rank with the default division."""
    from fim.torch import PackedDataset

    encoder = fim.Encoder(fim.Transform())

    def speed(world_size: int, divide: str, count: int) -> float:
        dataset = PackedDataset(texts, encoder, rank=0, world_size=world_size, repeat=True, divide=divide)
        return count / timed(len, itertools.islice(dataset, count))

    speed(1, "rows", 10_000)  # to warm the tokenizer
    for world_size in (1, 8, 64):
        for divide in ("rows", "documents"):
            peer = speed(1, "rows", 10_000)
            ours = speed(world_size, divide, 10_000 // world_size if divide == "rows" else 10_000)
            what = f'One rank of {world_size}, `divide="{divide}"`'
            row(what, f"{ours:,.0f} rows/s", f"a lone rank, {peer:,.0f} rows/s", f"{ours / peer:.2f}")


def syntax(texts: list[str], folder: Path) -> None:
    corpus = write_lines(folder / "syntax.jsonl", ({"text": text, "path": "a.py"} for text in texts))
    parser, size = tree_sitter.Parser(tree_sitter.Language(tree_sitter_python.language())), megabytes(texts)
    for level in ("document", "context"):
        ours = run_transform(corpus, "--span", "syntax=1", "--rate", 1, "--level", level, *NOTHING_DROPPED).seconds
        peer = timed(parser.parse, [text.encode() for text in texts])
        speeds = f"{size / ours:.1f} MB/s", f"bare tree-sitter, {size / peer:.1f} MB/s"
        row(f"Syntax spans on every fragment, {level} level", *speeds, f"{peer / ours:.2f}")


def main() -> None:
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    texts = real_code()
    row("What", "Ours", "Peer", "Ratio")
    row(*["---"] * 4)
    context(texts[::5])
    ranks(texts)
    with tempfile.TemporaryDirectory() as folder:
        syntax(texts[::5], Path(folder))
    peer, ours = (min(command(sys.executable, "-c", code).seconds for _ in range(5)) for code in ("", "import fim"))
    row("`python -c 'import fim'`", f"{ours:.2f} s", f"an empty program, {peer:.2f} s", "")


if __name__ == "__main__":
    main()
