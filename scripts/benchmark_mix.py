"""Time `fim mix` beside pyarrow, which only reads and writes the same rows, and measure its memory at ten times them.

Run it in the environment that scripts/test makes, whose packages supply the code. Allow 15 GB for temporary files.
"""

import json
import os
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import BIN, NOTHING_DROPPED, Usage, command, real_code, row, write_lines

PYARROW = """
import sys
from pathlib import Path
import pyarrow.parquet as pq
output, *folders = map(Path, sys.argv[1:])
output.mkdir()
for number, shard in enumerate(shard for folder in folders for shard in folder.glob("data/*")):
    table = pq.read_table(shard, use_threads=False)
    pq.write_table(table, output / f"{number}.parquet", use_dictionary=False, write_statistics=False)
"""
SOURCES = 4
ROUNDS = 3


def mix(folders: list[Path], output: Path, workers: int = 1) -> Usage:
    usage = command(BIN / "fim", "mix", *folders, "-o", output, "--workers", workers)
    shutil.rmtree(output)
    return usage


def read_and_write(folders: list[Path], output: Path) -> Usage:
    usage = command(sys.executable, "-c", PYARROW, output, *folders)
    shutil.rmtree(output)
    return usage


def multiply(folder: Path, times: int) -> None:
    """Gives a folder each of its shards so many times, as links."""
    manifest = json.loads((folder / "manifest.json").read_text())
    for shard in list(manifest["shards"]):
        for copy in range(1, times):
            name = shard["file"].replace("part-", f"part-{copy}")
            os.link(folder / shard["file"], folder / name)
            manifest["shards"].append(shard | {"file": name})
    (folder / "manifest.json").write_text(json.dumps(manifest))


def gigabytes(folders: list[Path]) -> str:
    """Returns the size of the token ids, at 4 bytes each."""
    shards = [shard for folder in folders for shard in json.loads((folder / "manifest.json").read_text())["shards"]]
    return f"{sum(shard['rows'] for shard in shards) * 2048 * 4 / 1e9:.1f}"


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        area = Path(name)
        corpus = write_lines(area / "corpus.jsonl", ({"text": text} for text in real_code()[::2]))
        folders = [area / f"source-{seed}" for seed in range(SOURCES)]
        for seed, folder in enumerate(folders):
            flags = "--level", "context", "--seed", seed, *NOTHING_DROPPED
            command(BIN / "fim", "transform", corpus, "-o", folder, *flags)

        row("GB of ids", "Workers", "Seconds", "Times pyarrow's time", "Peak MB in one process")
        row(*["---"] * 5)
        for workers in (1, 2):
            runs = [(mix(folders, area / "out", workers), read_and_write(folders, area / "out")) for _ in range(ROUNDS)]
            seconds = statistics.median(ours.seconds for ours, _ in runs)
            ratio = statistics.median(ours.seconds / peer.seconds for ours, peer in runs)
            memory = max(ours.largest for ours, _ in runs)
            row(gigabytes(folders), workers, f"{seconds:.1f}", f"{ratio:.2f}", f"{memory:.0f}")
        for folder in folders:
            multiply(folder, 10)
        usage = mix(folders, area / "out", workers=2)
        row(gigabytes(folders), 2, f"{usage.seconds:.1f}", "", f"{usage.largest:.0f}")


if __name__ == "__main__":
    main()
