"""The manifest and the dataset card, which describe a finished run."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

from fim._base.files import publishing
from fim._corpus.folder import FORMAT_VERSION, Folder
from fim._corpus.job import EXAMPLES_KEPT
from fim._corpus.settings import Settings
from fim._tokens.encoder import Encoder
from fim._version import __version__

# docs/output.md explains each.
COUNTS = (
    *("documents", "repositories", "characters", "rows", "tokens", "padding", "fragments", "psm", "spm"),
    *("cut_examples", "dropped_tokens", "spelled_documents", "empty_documents", "surrogate_documents"),
    *("bad_records", "contaminated_documents", "binary_files", "undecodable_files"),
    *("ignored", "hidden", "links", "not_data", "repeated", "output_folders"),
)

# `datasets` caches a local folder under its name and its card, whatever the files hold. With the shards'
# hash in the card, a second folder called `out` is not served the first one's rows.
_CARD = """---
configs:
- config_name: default
  description: {about}
  data_files:
  - split: train
    path: {files}
---

"""
# It names a file that is never written, so that `load_dataset` refuses half a corpus.
UNFINISHED = (
    _CARD.format(about="unfinished", files="this-run-is-unfinished.parquet")
    + "This run of `fim transform` is unfinished. Run the same command again to resume it.\n"
)


def build_manifest(
    settings: Settings, encoder: Encoder | None, counts: Counter[str], receipts: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    shards: list[dict[str, Any]] = []
    examples: list[dict[str, int]] = []
    for unit, receipt in enumerate(receipts):
        if files := receipt["files"]:
            stats = Counter(receipt["stats"])
            examples += [{"shard": len(shards), **e} for e in receipt["examples"][: EXAMPLES_KEPT - len(examples)]]
            shard = {**files[0], "unit": unit, "rows": stats["rows"], "examples": stats["psm"] + stats["spm"]}
            shards.append(shard | ({"index": files[1]} if files[1:] else {}))
    return {
        "format_version": FORMAT_VERSION,
        "fim_version": __version__,
        "settings": settings.to_json(),
        "grammars": settings.transform._grammars(),
        "special_ids": dict(encoder.special_ids) if encoder else None,
        "vocab_size": encoder.vocab_size if encoder else None,
        "stats": summarise(counts),
        "shards": shards,
        "examples": examples,
    }


def summarise(counts: Counter[str]) -> dict[str, Any]:
    examples = counts["psm"] + counts["spm"]
    return {name: counts[name] for name in COUNTS} | {
        "examples": examples,
        "fim_rate": examples / max(counts["fragments"], 1),
        "psm_share": counts["psm"] / max(examples, 1),
        "spm_share": counts["spm"] / max(examples, 1),
        "spans": {name[5:]: count for name, count in sorted(counts.items()) if name.startswith("span_")},
        "lengths": {piece: _histogram(counts, piece) for piece in ("prefix", "middle", "suffix")},
    }


def _histogram(counts: Counter[str], piece: str) -> list[int]:
    bins = [counts[f"{piece}_{bits}"] for bits in range(40)]
    while bins and not bins[-1]:
        bins.pop()
    return bins


def card(manifest: dict[str, Any]) -> str:
    settings, stats = manifest["settings"], manifest["stats"]
    digest = hashlib.sha256("".join(shard["sha256"] for shard in manifest["shards"]).encode()).hexdigest()
    text = _CARD.format(about=f"shards {digest[:16]}", files=f"data/part-*.{settings['to']}")
    if settings["to"] == "megatron":
        text = ""
    column = "input_ids" if settings["tokenizer"] else "text"
    return text + (
        f"# Fill-in-the-middle data\n\n{stats['rows']:,} rows of `{column}` from {stats['documents']:,} documents, "
        f"written by fim-toolkit {manifest['fim_version']} at {settings['level']} level. "
        f"{stats['fim_rate']:.1%} of fragments are FIM examples, {stats['spm_share']:.1%} of those in SPM order.\n\n"
        "The data is already transformed, so train on it without a second FIM step. `manifest.json` has the "
        "settings, the special ids and the checksums. `fim inspect` shows the data and `fim verify` checks it.\n"
    )


def write_card(folder: Folder, text: str) -> None:
    """Replace the card unless someone has edited it. Our last one is kept to tell."""
    path, copy = folder.path / "README.md", folder.state / "card"
    ours = [UNFINISHED.encode(), copy.read_bytes() if copy.exists() else None]
    if not path.exists() or path.read_bytes() in ours:
        for target in [path] if text == UNFINISHED else [copy, path]:
            with publishing(target, folder.scratch) as file:
                file.write(text.encode())
