"""What the release tests share. Like them, it uses only public names and commands, so it also runs on a release."""

import hashlib
import json
from pathlib import Path

import pyarrow.parquet as pq
from support import read_lines

HERE = Path(__file__).parent
INPUTS = HERE / "inputs"
RECORDS = read_lines(INPUTS / "corpus.jsonl")


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def folder_content(folder):
    """What a user gets from an output folder, less this machine's paths and the bytes that pyarrow chooses."""
    manifest = json.loads((folder / "manifest.json").read_text())
    shards = {}
    for path in sorted((folder / "data").iterdir()):
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            shards[path.name] = [table.column_names, table.to_pylist()]
        else:
            shards[path.name] = path.read_bytes().hex()
    lists = {}
    for path in folder.glob("*.jsonl"):
        lists[path.name] = [_without_paths(record) for record in read_lines(path)]
    return {
        "shards": shards,
        "lists": lists,
        "counts": [[shard["rows"], shard["examples"]] for shard in manifest["shards"]],
        "examples": manifest["examples"],
        "special_ids": manifest["special_ids"],
        "stats": {name: manifest["stats"][name] for name in STATS},
    }


def _without_paths(entry):
    path = Path(entry["file"])
    names_the_tokenizer = "would alter" in entry.get("reason", "")
    return entry | {"file": path.name} | ({"reason": "altered"} if names_the_tokenizer else {})


# The statistics of format version 1. Later releases may add more.
STATS = """
    documents repositories characters rows tokens padding fragments psm spm cut_examples dropped_tokens
    spelled_documents empty_documents surrogate_documents bad_records contaminated_documents binary_files
    undecodable_files ignored hidden links not_data repeated output_folders examples fim_rate psm_share spm_share
    spans lengths
""".split()
