"""Time `fim transform` beside bare tiktoken, the fast tokenizer alone and datatrove, on the same real code.

Run it in the environment that scripts/test makes, whose packages supply the code.
"""

import argparse
import os
import statistics
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from pathlib import Path

import tiktoken
from huggingface_hub import hf_hub_download
from measuring import NOTHING_DROPPED, Usage, command, megabytes, real_code, row, run_transform, timed, write_lines
from tiktoken_ext.openai_public import r50k_pat_str

import fim
from fim._packing.encoder import builder_of

DATATROVE = """
import sys
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer
from loguru import logger
logger.disable("datatrove")
options = {"tokenizer_name_or_path": sys.argv[3], "eos_token": "<|endoftext|>", "shuffle_documents": False}
step = DocumentTokenizer(sys.argv[2], **options)
LocalPipelineExecutor([JsonlReader(sys.argv[1]), step], logging_dir=sys.argv[2] + "-logs").run()
"""
LOAD_ONLY = "import numpy, pyarrow.parquet, tiktoken, typer; tiktoken.get_encoding('p50k_edit')"
MISTRAL = files("mistral_common") / "data" / "mistral_instruct_tokenizer_240323.model.v3"
WITH_MISTRAL = "--preset", "codestral", "--tokenizer", MISTRAL
WITH_P50K = "--tokenizer", "p50k_edit"
LONG_DOCUMENT = 6_000_000  # characters


class Table:
    """Each row has its own pass of tiktoken, spread between its runs, so that a busy spell slows both."""

    def __init__(self, texts: list[str], peer: tiktoken.Encoding) -> None:
        self._texts = texts
        self._peer = peer
        row("What", "MB/s", "Times tiktoken", "Peak MB in one process")
        row(*["---"] * 4)

    def add(self, what: str, run: Callable[[], Usage], size: float, rounds: int) -> None:
        peer_seconds = timed(self._peer.encode_ordinary, self._texts[:: rounds + 1])
        runs = []
        for index in range(rounds):
            runs.append(run())
            peer_seconds += timed(self._peer.encode_ordinary, self._texts[index + 1 :: rounds + 1])
        speed = size / statistics.median(usage.seconds for usage in runs)
        ratio = speed / (megabytes(self._texts) / peer_seconds)
        memory = max(usage.largest for usage in runs)
        row(what, f"{speed:.1f}", f"{ratio:.1f}", f"{memory:.0f}" if memory else "")


def transform(source: Path, *options: object, workers: int = 1) -> Usage:
    return run_transform(source, "--level", "context", *options, workers=workers)


def start_up(short: Path) -> str:
    """Describes the runs on one short document. The first fills the cache, and is not counted."""
    _first, *runs = [(transform(short, *WITH_P50K), command(sys.executable, "-c", LOAD_ONLY)) for _ in range(8)]
    seconds = statistics.median(ours.seconds for ours, _ in runs)
    ratio = statistics.median(ours.seconds / peer.seconds for ours, peer in runs)
    return f"{seconds:.2f} s, which is {ratio:.1f} times as long as importing the libraries and loading the encoding"


def write_tree(folder: Path, texts: list[str]) -> Path:
    for number, text in enumerate(texts):
        path = folder / f"{number // 100}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qwen", type=Path, metavar="FILE", help="Qwen's tokenizer.json")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ |= {"FASTOKENS_BPE_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    texts = real_code()[::2]
    size = megabytes(texts)
    vocabulary = builder_of(fim.Encoder(fim.Transform())).vocabulary
    ranks = {piece: number for number, piece in enumerate(vocabulary.pieces()) if piece}
    gpt2 = tiktoken.Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={})
    fast = vocabulary.fast_engine()

    def fastokens_alone() -> Usage:
        return Usage(timed(lambda text: fast.encode_batch_flat([text]), texts), 0, 0)

    print(f"{size:.0f} MB in {len(texts):,} files; context 2048, rate 0.5\n")
    table = Table(texts, gpt2)
    table.add("fastokens alone, which is the limit", fastokens_alone, size, 1)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = write_lines(folder / "corpus.jsonl", ({"text": text} for text in texts))
        variants: dict[str, tuple[object, ...]] = {
            "`fim transform`, GPT-2's vocabulary": (),
            "The same with no filters": NOTHING_DROPPED,
            "`p50k_edit`": WITH_P50K,
            "`p50k_edit` with no filters": (*WITH_P50K, *NOTHING_DROPPED),
            "Mistral v3's SentencePiece model": WITH_MISTRAL,
        }
        if options.qwen:
            variants["Qwen's vocabulary"] = "--preset", "qwen", "--tokenizer", options.qwen
        for what, flags in variants.items():
            table.add(what, partial(transform, corpus, *flags), size, options.rounds)

        table.add("GPT-2's on a source tree", partial(transform, write_tree(folder / "tree", texts)), size, 1)

        (folder / "ten").mkdir()
        for copy in range(10):
            os.link(corpus, folder / f"ten/{copy}.jsonl")
        table.add("GPT-2's on ten copies", partial(transform, folder / "ten"), 10 * size, 1)
        table.add("The same with 2 workers", partial(transform, folder / "ten", workers=2), 10 * size, 1)

        sample = write_lines(folder / "sample/c.jsonl", ({"text": text} for text in texts[::10]))
        tokenizer = hf_hub_download("openai-community/gpt2", "tokenizer.json")
        datatrove = partial(command, sys.executable, "-c", DATATROVE, sample.parent, folder / "tokens", tokenizer)
        table.add("datatrove, plain tokenising of a tenth", datatrove, megabytes(texts[::10]), 1)

        long = write_lines(folder / "long.jsonl", [{"text": "".join(texts)[:LONG_DOCUMENT]}])
        peak = transform(long, *WITH_MISTRAL, *NOTHING_DROPPED).largest
        print(f"\nOne document of 6 MB with Mistral's model: {peak:.0f} MB.")
        short = write_lines(folder / "short.jsonl", [{"text": texts[0][:1000]}])
        print(f"One short document: {start_up(short)}.")


if __name__ == "__main__":
    main()
