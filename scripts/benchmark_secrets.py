"""Measure the secrets filter beside detect-secrets' own scanner: what each finds, what it drops and its CPU time."""

import argparse
import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from detect_secrets.core.scan import scan_file
from detect_secrets.settings import default_settings
from measuring import megabytes, row
from secret_forms import FORMS, cases

from fim._core.documents import Document
from fim._core.input_options import InputOptions
from fim._filters.secrets import SecretFilter

LARGEST_FILE = 10**6  # bytes
SECRETS = SecretFilter(InputOptions())


def ours(document: Document) -> bool:
    return SECRETS.reason_by_text(document) is not None


def peer(document: Document) -> bool:
    return any(scan_file(document.path))


def count(drops: Callable[[Document], bool], documents: list[Document]) -> tuple[int, float]:
    """Returns the number of documents dropped, and the CPU seconds that it took."""
    started = time.process_time()
    dropped = sum(map(drops, documents))
    return dropped, time.process_time() - started


def text_files(tree: Path) -> Iterator[Document]:
    for path in sorted(tree.rglob("*")):
        with contextlib.suppress(UnicodeDecodeError, OSError):
            if path.stat().st_size <= LARGEST_FILE:
                yield Document(path.read_bytes().decode(), path=str(path))


def compare(title: str, documents: list[Document], peer_files: int) -> None:
    """Prints a row. The peer is slow, so both are also run on an evenly spaced sample."""
    sample = documents[:: max(1, len(documents) // peer_files)]
    dropped, seconds = count(ours, documents)
    our_drops, our_seconds = count(ours, sample)
    peer_drops, peer_seconds = count(peer, sample)
    speed = megabytes(document.text for document in documents) / seconds
    ratio = peer_seconds / our_seconds
    row(title, len(documents), dropped, f"{speed:.0f}", len(sample), our_drops, peer_drops, f"{ratio:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trees", type=Path, nargs="*", metavar="TREE")
    parser.add_argument("--rounds", type=int, default=10, help="values of each kind in each form")
    parser.add_argument("--peer-files", type=int, default=300, help="about how many of each set the peer reads")
    options = parser.parse_args()
    ours(Document("compiles the patterns"))
    row("Set", "Files", "Dropped", "MB per CPU second", "Sample", "Dropped of it", "By the peer", "Times the peer")
    row(*["---"] * 8)
    with default_settings() as settings, tempfile.TemporaryDirectory() as folder:
        settings.disable_filters("detect_secrets.filters.common.is_ignored_due_to_verification_policies")
        for number, case in enumerate(cases(options.rounds)):
            Path(folder, f"{number}.txt").write_text(case.text)
        compare(f"A secret in each of {len(FORMS)} forms", list(text_files(Path(folder))), options.peer_files)
        for tree in options.trees:
            compare(str(tree), list(text_files(tree)), options.peer_files)


if __name__ == "__main__":
    main()
