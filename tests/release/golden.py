"""The matrix of settings whose output is pinned. Each case is a function of a scratch folder."""

import itertools
import warnings
from functools import partial

import numpy as np
from pinned import INPUTS, LOSSLESS, RECORDS, folder_content, write_repositories
from support import eval_cli, fim_cli, read_lines

import fim

PRESETS = """
    openai santacoder starcoder starcoder2 granite codellama deepseek qwen codegemma codestral seed-coder mellum olmo
    incoder granite3 granite4 aixcoder
""".split()
REPOSITORY_PRESETS = ("starcoder2", "qwen", "codegemma", "mellum", "olmo")
TEXT_SPANS = ("char", "line", "syntax")
SPANS = (*TEXT_SPANS, "token")
PACKINGS = (("document", "carry"), ("context", "carry"), ("context", "trim"), ("context", "spread"))
# `bytes` has no token of several characters and no implicit space, so two small vocabularies join it.
VOCABULARIES = (("byte_level.json", "qwen"), ("sentencepiece.json", "codellama"), ("sentencepiece.json", "starcoder2"))

DOCUMENTS = [record for record in RECORDS if record["text"]]


def repositories():
    for number, name in enumerate(dict.fromkeys(record["repo"] for record in DOCUMENTS)):
        files = {record["path"]: record["text"] for record in DOCUMENTS if record["repo"] == name}
        yield fim.Repository(name, files, order=("random", "path")[number % 2], metadata_rate=0.7)


def sources(preset):
    if preset in REPOSITORY_PRESETS:
        return [*DOCUMENTS, *repositories()]
    return DOCUMENTS


def encoder(preset, span, tokenizer, language=None):
    transform = fim.Transform(preset, rate=0.7, span=span, seed=3, language=language)
    return fim.Encoder(transform, tokenizer if tokenizer == "bytes" else INPUTS / tokenizer, add_sentinels=True)


def texts(preset, span, _):
    transform = fim.Transform(preset, rate=0.7, span=span, seed=3)
    with warnings.catch_warnings(action="ignore"):
        laid_out = [transform(source, key) for source in sources(preset) for key in (None, 1, ("a", b"b"))]
    return [laid_out, [transform.split(document) for document in DOCUMENTS]]


def prompts(preset, _):
    preset = fim.PRESETS[preset]
    orders = [None, *(order for order in ("psm", "spm") if getattr(preset, order))]
    found = [preset.prompt(prefix, " z\n", order) for order in orders for prefix in ("", "a = ")]
    if preset.file:
        found += [preset.prompt("a", "z", order, path="b.py", repo="r", files={"c.py": "c\n"}) for order in orders]
    return found


def ids(preset, span, tokenizer, _):
    encode = encoder(preset, span, tokenizer).document
    return [encode(source, key).tolist() for source in ["", *sources(preset)] for key in (None, 1)]


def rows(preset, span, tokenizer, level, overflow, _):
    packer = fim.Packer(sources(preset), encoder(preset, span, tokenizer), 61, level=level, overflow=overflow, key=2)
    return [row.tolist() for row in packer]


def contexts(preset, span, tokenizer, _):
    transforming = encoder(preset, span, tokenizer, language="python")
    plain = fim.Encoder(
        fim.Transform(preset, rate=0), tokenizer if tokenizer == "bytes" else INPUTS / tokenizer, add_sentinels=True
    )
    packed = fim.Packer(sources(preset), plain, 97, level="document", overflow="carry")
    return [
        transforming.context(row.astype(np.uint16), key, overflow=overflow).tolist()
        for key, row in enumerate(packed)
        for overflow in ("carry", "spread")
    ]


def batches(level, overflow, _):
    from fim.torch import Collator, PackedDataset

    transforming = encoder("openai", "char", "bytes")
    found = []
    for rank in range(3):
        dataset = PackedDataset(
            DOCUMENTS * 3, transforming, 24, level=level, overflow=overflow, rank=rank, world_size=3
        )
        dataset.set_epoch(1)
        batch = Collator(transforming, loss="middle")(list(dataset))
        found.append({name: batch[name].tolist() for name in ("input_ids", "labels", "attention_mask")})
    return found


def command(flags, scratch):
    return written(scratch / "out", "transform", INPUTS / "corpus.jsonl", *LOSSLESS, *flags.split())


def pairs(flags, scratch):
    tokenizer = "--tokenizer", INPUTS / "byte_level.json", "--add-sentinels"
    trees = write_repositories(scratch / "repos")
    return written(scratch / "out", "pairs", *trees, *tokenizer, "--max-tokens", 600, *flags.split())


def tasks(flags, scratch):
    tree, *_ = write_repositories(scratch / "repos")
    ran = eval_cli("build", "--from", tree, "-o", scratch / "tasks.jsonl", *flags.split())
    assert ran.code == 0, ran.err
    return read_lines(scratch / "tasks.jsonl")


def written(out, *arguments):
    ran = fim_cli(*arguments, "-o", out, "--shard-size", "4K", "--workers", 1)
    assert ran.code == 0, ran.err
    assert fim_cli("verify", out, "--workers", 1, "--json").json["inputs_compared"]
    return [folder_content(out), fim_cli("inspect", out, "--examples", 20, "--json").json["examples"]]


def command_flags():
    packed = "--tokenizer bytes --context-length 80"
    id_rows = [
        "--tokenizer bytes --level document",
        *(f"{packed} --level {level} --overflow {rule}" for level, rule in PACKINGS),
    ]
    for to in ("parquet", "jsonl"):
        yield f"--to {to} --keep-columns path,stars"
        yield f"--to {to} --preset qwen --repo-field repo --keep-columns repo"
    for to, kind in itertools.product(("parquet", "jsonl", "megatron"), id_rows):
        yield f"--to {to} {kind}"
        yield f"--to {to} {kind} --preset starcoder2 --repo-field repo --metadata-rate 0.5"
    for preset in PRESETS:
        yield f"--preset {preset}"
        yield f"--preset {preset} {packed} --level context --overflow carry"
    for span in SPANS:
        yield f"--span {span} {packed} --level context --overflow carry"
    yield "--preset mellum --repo-field repo --file-order path --span syntax"
    yield "--preset deepseek --repo-field repo --file-order imports --fim-files last"
    for level in ("document", "context"):
        yield f"{packed} --level {level} --loss-mask"
        yield f"{packed} --level {level} --loss-mask --packing best-fit"
    yield "--holdout 0.3 --holdout-by file --keep-columns path"
    yield f"--holdout 0.5 --holdout-by repository {packed} --level context --to megatron"


PAIR_FLAGS = (
    "--preset openai --holdout 0",
    "--preset codellama --holdout 0.3 --to jsonl",
    "--preset qwen --holdout 0.3 --context similar",
    "--preset starcoder2 --holdout 0.3 --holdout-by repository --context imports --middle line=2,syntax --seed 1",
)
TASK_FLAGS = (
    "--count 30",
    "--count 20 --context similar --seed 1",
    "--context imports --middle block --max-tokens 300",
)


def cases():
    found = {}

    def add(function, *settings):
        found[" ".join([function.__name__, *settings])] = partial(function, *settings)

    for preset in PRESETS:
        add(prompts, preset)
        for span in TEXT_SPANS:
            add(texts, preset, span)
    for (tokenizer, preset), span in itertools.product([*(("bytes", name) for name in PRESETS), *VOCABULARIES], SPANS):
        add(ids, preset, span, tokenizer)
        add(contexts, preset, span, tokenizer)
        for level, overflow in PACKINGS:
            add(rows, preset, span, tokenizer, level, overflow)
    for level, overflow in PACKINGS:
        add(batches, level, overflow)
    for flags in command_flags():
        add(command, flags)
    for flags in PAIR_FLAGS:
        add(pairs, flags)
    for flags in TASK_FLAGS:
        add(tasks, flags)
    return found
