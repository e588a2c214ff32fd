"""The folders and loader states that each release stored, finished and unfinished, as one archive a release."""

import json
import os
import shutil
import tarfile
from pathlib import Path

from golden import DOCUMENTS, repositories
from pinned import HERE, INPUTS, write_repositories
from support import fim_cli, write_lines, write_tree

import fim

MADE_IN = Path("/example")  # a run records its inputs' paths
MODIFIED = 1_700_000_000  # a run records its inputs' modification times
ROWS_TAKEN = 9  # from a loader, before its state is saved

_CORPUS = "transform FOLDER/corpus.jsonl --on-error skip"
_PACKED = "--tokenizer bytes --context-length 80"
_FIRST_RUNS = {
    "texts": f"{_CORPUS} --keep-columns path",
    "decontaminated": f"{_CORPUS} --decontaminate humaneval",
    "rows": f"{_CORPUS} {_PACKED} --level context --to megatron",
    "chunks": f"{_CORPUS} {_PACKED}",
    "repositories": f"{_CORPUS} --preset qwen --repo-field repo --to jsonl",
    "separators": f"{_CORPUS} --preset codegemma --repo-field repo --span syntax --to jsonl",
    "headers": f"{_CORPUS} --preset starcoder --rate 0.9 --to jsonl",
    "spaces": f"{_CORPUS} --preset codellama --to jsonl",
    "accents": f"{_CORPUS} --tokenizer FOLDER/normalising.json --add-sentinels --to megatron",
    "splits": "transform FOLDER/splits",
    "tree": "transform FOLDER/repos",
}
RUNS = {
    "311ee59": _FIRST_RUNS,
    "7c48ed8": _FIRST_RUNS
    | {
        "masks": f"{_CORPUS} {_PACKED} --level context --loss-mask --packing best-fit",
        "filtered": f"{_CORPUS} --filter all --exclude *.go --holdout 0.3",
        "nearest": "transform FOLDER/stack.jsonl --holdout 0.001",
        "nested": "transform FOLDER/nested.jsonl --filter lockfiles --filter duplicates --holdout 0.5",
        "pairs": "pairs FOLDER/repos/r0 FOLDER/repos/r1 --holdout 0.3 --filter secrets",
        "context": "pairs FOLDER/repos --preset qwen --tokenizer bytes --context similar --holdout 0.3 --to jsonl",
    },
}
_LOADERS = {
    "plain": {"preset": "qwen"},
    "syntax": {"preset": "qwen", "span": "syntax"},
    "chunks": {"preset": "qwen", "span": "syntax", "level": "document"},
    "separators": {"preset": "codegemma"},
}
LOADERS = {"311ee59": _LOADERS, "7c48ed8": _LOADERS | {"best-fit": {"preset": "qwen", "packing": "best-fit"}}}

_ODD = [
    {"text": "<reponame>a/b<filename>c.py\nx = 1\n", "path": "c.py", "repo": "a/b", "stars": 0},
    {"text": "cafe\u0301 = 1\n", "path": "d.py", "repo": "a/b", "stars": 0},
    {"text": "left-pad@1.3.0\n", "path": "yarn.lock", "repo": "a/b", "stars": 0},
    {"text": "DEBUG=1\n", "path": ".env", "repo": "a/b", "stars": 0},
]


def write_inputs(folder):
    """Each has something that a later release reads in another way."""
    lines = (INPUTS / "corpus.jsonl").read_text().splitlines()
    odd = "".join(json.dumps(record) + "\n" for record in _ODD)
    text = "".join(f"{line}\nbroken\n{odd if number % 3 == 0 else ''}" for number, line in enumerate(lines))
    (folder / "corpus.jsonl").write_text(text)
    write_lines(folder / "stack.jsonl", ({"content": each["text"], "file_path": each["path"]} for each in DOCUMENTS))
    nested = [{"repo_name": f"r{number}", "files": [*DOCUMENTS[number::4], *_ODD]} for number in range(4)]
    write_lines(folder / "nested.jsonl", nested)
    write_lines(folder / "splits/train.jsonl", DOCUMENTS[:9])
    write_lines(folder / "splits/test.jsonl", DOCUMENTS[9:])
    tree, _ = write_repositories(folder / "repos")
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": ["x = 1"]}]}, indent=1)
    write_tree(tree, {"plot.ipynb": notebook, "v2/copy.py": DOCUMENTS[0]["text"] + "# a copy\n"})
    (tree / "accent.py").write_bytes("name = 'Müller'\n".encode("cp1252"))
    tokenizer = json.loads((INPUTS / "byte_level.json").read_bytes()) | {"normalizer": {"type": "NFC"}}
    (folder / "normalising.json").write_text(json.dumps(tokenizer))
    for path in folder.rglob("*"):
        os.utime(path, (MODIFIED, MODIFIED))


def run(folder, command, output, *more):
    words = [word.replace("FOLDER", str(folder)) for word in command.split()]
    return fim_cli(*words, "-o", output, "--shard-size", "4K", "--workers", 1, "--json", *more)


def loaders(preset, span="char", **packing):
    from fim.torch import PackedDataset

    encoder = fim.Encoder(fim.Transform(preset, rate=0.7, span=span), "bytes")
    documents = [*repositories(), *DOCUMENTS]
    return {
        "packer": fim.Packer(documents, encoder, 64, key=5, **packing),
        "dataset": PackedDataset(documents, encoder, 64, **packing),
    }


def ids_of(rows):
    return [(row["input_ids"] if isinstance(row, dict) else row).tolist() for row in rows]


def pack(release):
    folder = MADE_IN
    folder.mkdir()
    write_inputs(folder)
    for name, command in RUNS[release].items():
        assert run(folder, command, folder / "finished" / name).json["complete"]
        assert not run(folder, command, folder / "unfinished" / name, "--part", "0/2").json["complete"], name
    (folder / "states.json").write_text(json.dumps(_states(release)))
    with tarfile.open(HERE / "stored" / f"{release}.tar.xz", "x:xz") as archive:
        for name in ("finished", "unfinished", "states.json"):
            archive.add(folder / name, name)
    shutil.rmtree(folder)


def unpack(release, folder):
    write_inputs(folder)
    with tarfile.open(HERE / "stored" / f"{release}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    for path in folder.glob("*finished/**/*"):
        if path.suffix in (".json", ".jsonl", ".txt") or path.name == "blend":
            path.write_text(path.read_text().replace(f"{MADE_IN}/", f"{folder}/"))
    return folder


def _states(release):
    states = {}
    for name, settings in LOADERS[release].items():
        for kind, loader in loaders(**settings).items():
            rows = iter(loader)
            before = ids_of(next(rows) for _ in range(ROWS_TAKEN))
            state = json.loads(json.dumps(loader.state_dict()))
            states[f"{name} {kind}"] = {"before": before, "state": state, "after": ids_of(rows)}
    return states
