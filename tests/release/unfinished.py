"""Work that a release began and stored, and how to finish it.

`begin` is run once, by the release. `finish` gives the same result there and in every later version.
As a script, this finishes the stored work in a scratch folder, and prints the results' digests.
"""

import json
import os
import pickle
import shutil
import sys
from pathlib import Path

from golden import DOCUMENTS, repositories
from mock_server import serving
from pinned import HERE, INPUTS, digest, folder_content
from support import eval_cli, fim_cli, read_lines

import fim
import infilling_eval

STORED = HERE / "unfinished"
PLACEHOLDER = "/example"  # stands in the stored files for the folder that they were made in
MODIFIED = 1_700_000_000  # git keeps no modification times, and a run records its inputs'

RUNS = {
    "texts": "--keep-columns path --on-error skip --decontaminate humaneval",
    "rows": "--level context --overflow carry --tokenizer bytes --context-length 80 --to megatron --on-error skip",
    "repositories": "--preset qwen --repo-field repo --to jsonl --on-error skip",
    # Corrections have changed what a new run gives for each of these.
    "separators": "--preset codegemma --repo-field repo --span syntax --to jsonl --on-error skip",
    "headers": "--preset starcoder --rate 0.9 --to jsonl --on-error skip",
    "spaces": "--preset codellama --to jsonl --on-error skip",
    "accents": "--tokenizer FOLDER/normalising.json --add-sentinels --to megatron --on-error skip",
}
ODD = [
    {"text": "<reponame>a/b<filename>c.py\nx = 1\n", "path": "c.py", "repo": "a/b", "stars": 0},
    {"text": "cafe\u0301 = 1\n", "path": "d.py", "repo": "a/b", "stars": 0},
]
GENERATE = "generate --benchmark single_line --backend openai --model m --preset qwen --concurrency 1"


def write_corpus(folder):
    path = folder / "corpus.jsonl"
    lines = (INPUTS / "corpus.jsonl").read_text().splitlines()
    odd = "".join(json.dumps(record) + "\n" for record in ODD)
    path.write_text("".join(f"{line}\nbroken\n{odd if number % 3 == 0 else ''}" for number, line in enumerate(lines)))
    tokenizer = json.loads((INPUTS / "byte_level.json").read_bytes()) | {"normalizer": {"type": "NFC"}}
    (folder / "normalising.json").write_text(json.dumps(tokenizer))
    os.utime(path, (MODIFIED, MODIFIED))


def transform(folder, name, *more, names_rule=True):
    words = RUNS[name] if names_rule else RUNS[name].replace("--overflow carry", "")
    flags = [
        *(word.replace("FOLDER", str(folder)) for word in words.split()),
        "--shard-size",
        "4K",
        "--workers",
        1,
        "--json",
        *more,
    ]
    return fim_cli("transform", folder / "corpus.jsonl", "-o", folder / name, *flags).json


def generate(folder, limit):
    with serving() as server:
        flags = "--base-url", server.url, "--limit", limit, "-o", folder / "samples.jsonl", "--json"
        return eval_cli(*GENERATE.split(), *flags).json


def loaders(names_rule=True):
    from fim.torch import PackedDataset

    rule = {"overflow": "carry"} if names_rule else {}
    encoder = fim.Encoder(fim.Transform("qwen", rate=0.7), "bytes")
    documents = [*repositories(), *DOCUMENTS]
    corrected = fim.Encoder(fim.Transform("codegemma", rate=0.7, span="syntax"), "bytes")
    return {
        "packer": fim.Packer(documents, encoder, 64, key=5, **rule),
        "dataset": PackedDataset(documents, encoder, 64, **rule),
        "corrected packer": fim.Packer(documents, corrected, 64, **rule),
        "corrected dataset": PackedDataset(documents, corrected, 64, **rule),
    }


def objects():
    from fim.torch import Collator, PackedDataset

    preset = fim.Preset("mine", prefix="<p>", suffix="<s>", middle="<m>", file="<f>", stop=("<x>",), spm="spm-v1")
    transform = fim.Transform(preset, rate=0.9, spm_rate=0.3, span="line=0.5,char=0.5", seed=7, language="go")
    encoder = fim.Encoder(transform, "bytes")
    dataset = PackedDataset(["x = 1\n" * 30], encoder, 32, overflow="carry", rank=1, world_size=2)
    dataset.set_epoch(3)
    return {
        "preset": preset,
        "transform": transform,
        "encoder": encoder,
        "dataset": dataset,
        "collator": Collator(encoder, loss="middle"),
        "encoder_of_a_file": fim.Encoder(transform, INPUTS / "byte_level.json", add_sentinels=True),
        "split": fim.Split("a", "b", "c", "psm"),
        "repository": fim.Repository("shop", {"a.py": "x = 1\n", "b.py": "y = 2\n"}),
        "decontaminator": fim.Decontaminator("humaneval"),
        "problem": infilling_eval.load_benchmark("test")[0],
    }


def begin(folder):
    write_corpus(folder)
    for name in RUNS:
        assert not transform(folder, name, "--part", "0/2")["complete"]
    (folder / "corpus.jsonl").unlink()
    (folder / "normalising.json").unlink()

    states = {}
    for name, loader in loaders().items():
        rows = iter(loader)
        for _ in range(9):
            next(rows)
        states[name] = loader.state_dict()
    (folder / "states.json").write_text(json.dumps(states))

    generate(folder, 4)
    samples = folder / "samples.jsonl"
    samples.write_bytes(samples.read_bytes()[:-20])  # as a kill leaves it

    (folder / "objects.pickle").write_bytes(pickle.dumps(objects(), protocol=4))
    _replace_in_records(folder, str(folder), PLACEHOLDER)


def finish(scratch, names_rule=True):
    """A digest of each finished piece of work."""
    folder = Path(shutil.copytree(STORED, scratch / "unfinished"))
    _replace_in_records(folder, PLACEHOLDER, str(folder))
    write_corpus(folder)
    results = {}
    for name in RUNS:
        units_run = transform(folder, name, names_rule=names_rule)["units_run"]
        assert fim_cli("verify", folder / name, "--workers", 1, "--json").json["inputs_compared"]
        results[f"folder of {name}"] = [units_run, folder_content(folder / name)]

    states = json.loads((folder / "states.json").read_text())
    for name, loader in loaders(names_rule).items():
        loader.load_state_dict(states[name])
        results[f"state of a {name}"] = [(row["input_ids"] if "dataset" in name else row).tolist() for row in loader]

    new = generate(folder, 6)["new"]
    samples = [[sample["task_id"], sample["completion"]] for sample in read_lines(folder / "samples.jsonl")]
    results["samples"] = [new, samples]

    results["pickles"] = _use(pickle.loads((folder / "objects.pickle").read_bytes()))
    return {name: digest(result) for name, result in results.items()}


def _use(loaded):
    fresh = objects()
    for name in ("preset", "transform", "split", "repository", "problem"):
        assert loaded[name] == fresh[name]
    problem = infilling_eval.load_benchmark("humaneval")[0]
    return [
        loaded["preset"].prompt("a", "z"),
        loaded["transform"](loaded["repository"]),
        loaded["encoder"].document(DOCUMENTS[0]).tolist(),
        loaded["encoder_of_a_file"].document(DOCUMENTS[0]).tolist(),
        loaded["collator"](list(loaded["dataset"]))["labels"].tolist(),
        loaded["decontaminator"].match(problem.prompt),
    ]


def _replace_in_records(folder, old, new):
    for path in [*folder.glob("*/.fim/run.json"), *folder.glob("*/.fim/skipped/*")]:
        path.write_text(path.read_text().replace(old, new))


if __name__ == "__main__":
    print(json.dumps(finish(Path(sys.argv[1]))))
