"""What the release tests share. Like them, it uses only public names and commands, so it also runs on a release."""

import hashlib
import json
from pathlib import Path

import pyarrow.parquet as pq
from support import read_lines, write_tree

import fim

HERE = Path(__file__).parent
INPUTS = HERE / "inputs"
RECORDS = read_lines(INPUTS / "corpus.jsonl")
# In 0.1.0 `fim transform` left nothing out by default, and --decontaminate took no `none`.
LOSSLESS = () if fim.__version__ == "0.1.0" else ("--filter", "none", "--decontaminate", "none")


def digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def write_repositories(folder):
    """Writes the corpus as source trees, in which each Python file imports the one before it."""
    trees = {}
    for number, record in enumerate(RECORDS):
        files = trees.setdefault(f"r{number % 2}", {})
        modules = [path.removesuffix(".py").replace("/", ".") for path in files if path.endswith(".py")]
        opening = f"import {modules[-1]}\n" if modules and record["path"].endswith(".py") else ""
        files[record["path"]] = opening + record["text"]
    return [write_tree(folder / name, files) for name, files in trees.items()]


def folder_content(folder):
    """What a user gets from an output folder, less this machine's paths and the bytes that pyarrow chooses."""
    manifest = json.loads((folder / "manifest.json").read_text())
    shards = {}
    for path in sorted(folder.glob("*/part-*")):
        name = f"{path.parent.name}/{path.name}"
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            shards[name] = [table.column_names, table.to_pylist()]
        else:
            shards[name] = path.read_bytes().hex()
    lists = {}
    for path in folder.glob("*.jsonl"):
        if path.stem in LISTS:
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
    path = Path(entry.get("file", ""))
    names_the_tokenizer = "would alter" in entry.get("reason", "")
    return entry | {"file": path.name} | ({"reason": "altered"} if names_the_tokenizer else {})


# The lists and the statistics of format version 1. Later releases may add more.
LISTS = ("skipped", "contaminated", "filtered", "duplicates", "unused", "problems")
STATS = """
    documents repositories characters rows tokens padding fragments psm spm cut_examples dropped_tokens
    spelled_documents empty_documents surrogate_documents bad_records contaminated_documents binary_files
    undecodable_files ignored hidden links not_data repeated output_folders examples fim_rate psm_share spm_share
    spans lengths
""".split()
