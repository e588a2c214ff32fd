"""Time `fim transform` beside bare tiktoken, the fast tokenizer alone and datatrove, on the same real code.

Run it in the environment that scripts/test makes, whose packages supply the code.
"""

import argparse
import os
import shutil
import statistics
import tempfile
from pathlib import Path

import tiktoken
from huggingface_hub import hf_hub_download
from measuring import BIN, Usage, command, megabytes, real_code, row, timed, write_lines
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


def transform(source: Path, workers: int) -> Usage:
    out = source.with_name("out")
    usage = command(BIN / "fim", "transform", source, "-o", out, "--level", "context", "--workers", workers)
    shutil.rmtree(out)
    return usage


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON", help="an interpreter that has datatrove")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    os.environ |= {"FASTOKENS_BPE_THREADS": "1", "TOKENIZERS_PARALLELISM": "false"}
    texts, vocabulary = real_code(), builder_of(fim.Encoder(fim.Transform())).vocabulary
    ranks = {piece: number for number, piece in enumerate(vocabulary.pieces()) if piece}
    gpt2 = tiktoken.Encoding("gpt2", pat_str=r50k_pat_str, mergeable_ranks=ranks, special_tokens={})
    size = megabytes(texts)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        corpus = write_lines(folder / "corpus.jsonl", ({"text": text} for text in texts))
        # tiktoken's one pass is spread between our runs, so that a busy spell slows both.
        parts, runs = [timed(gpt2.encode_ordinary, texts[:: options.rounds + 1])], []
        for index in range(options.rounds):
            runs.append(transform(corpus, 1))
            parts.append(timed(gpt2.encode_ordinary, texts[index + 1 :: options.rounds + 1]))

        def report(what: str, speed: float, memory: float | None = None) -> None:
            row(what, f"{speed:.1f}", f"{speed / (size / sum(parts)):.2f}", f"{memory:.0f}" if memory else "")

        print(f"{size:.0f} MB in {len(texts):,} files; GPT-2's vocabulary, context 2048, rate 0.5\n")
        row("What", "MB/s", "Times tiktoken", "Peak MB in one process")
        row(*["---"] * 4)
        report("`tiktoken.encode_ordinary` alone", size / sum(parts))
        fast = vocabulary.fast_engine()
        report("fastokens alone, which is the limit", size / timed(lambda text: fast.encode_batch_flat([text]), texts))
        if options.peers:
            sample = write_lines(folder / "sample/c.jsonl", ({"text": text} for text in texts[::10]))
            tokenizer = hf_hub_download("openai-community/gpt2", "tokenizer.json")
            usage = command(options.peers, "-c", DATATROVE, sample.parent, folder / "tokens", tokenizer)
            report("datatrove, plain tokenising of a tenth", megabytes(texts[::10]) / usage.seconds, usage.largest)
        report(
            "`fim transform`, 1 worker", size / statistics.median(r.seconds for r in runs), max(r.largest for r in runs)
        )
        (folder / "ten").mkdir()
        for copy in range(10):
            os.link(corpus, folder / f"ten/{copy}.jsonl")
        for workers in (1, 2):
            usage = transform(folder / "ten", workers)
            report(
                f"The same on ten copies, {workers} worker{'s' * (workers > 1)}",
                10 * size / usage.seconds,
                usage.largest,
            )


if __name__ == "__main__":
    main()
