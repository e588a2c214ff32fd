"""Prompts with other files: as text, as ids, and against the documents that a model is trained on."""

import gzip

import pytest
import tokenizers
from support import shared
from vocabularies import deepseek_style, published, trained_tokenizer

import fim

OTHERS = {"a.py": "cafe\u0301 = 1\n", "lib/b.c": "int b;"}
CONTEXTS = [
    {"path": "z/e\u0301.py", "repo": "shop", "files": OTHERS},
    {"path": "z.py"},
    {"repo": "shop"},
    {"files": OTHERS},
]
WITH_FILE_TOKEN = [name for name, preset in fim.PRESETS.items() if preset.file]


def orders_of(preset):
    return [order for order in ("psm", "spm") if getattr(preset, order)]


def test_without_a_file_token_the_files_go_inside_the_prefix():
    files = {"a.py": "a\n", "b.c": "b", "empty.sql": "", "c.html": "c\r\n"}
    assert fim.PRESETS["starcoder"].prompt("P", "S", path="z.js", repo="shop", files=files) == (
        "<fim_prefix># a.py\na\n// b.c\nb\n-- empty.sql\n<!-- c.html -->\nc\r\n// z.js\nP<fim_suffix>S<fim_middle>"
    )
    assert fim.PRESETS["codellama"].prompt("", "S", path="z.py") == "<PRE> # z.py\n <SUF>S <MID>"
    assert fim.PRESETS["codestral"].prompt("P", "S", files={"a.py": "a"}) == "[SUFFIX]S[PREFIX]# a.py\na\nP"
    assert fim.PRESETS["openai"].prompt("P", "S", repo="shop") == fim.PRESETS["openai"].prompt("P", "S")


@pytest.mark.parametrize("name", ["qwen", "starcoder2", "codegemma", "mellum", "openai", "seed-coder", "codestral"])
def test_the_ids_are_those_of_the_text(name):
    preset = fim.PRESETS[name]
    reference = trained_tokenizer()
    reference.add_special_tokens(list(preset.stop_tokens))
    reference.normalizer = tokenizers.normalizers.NFC()
    encoder = fim.Encoder(fim.Transform(name), reference)
    for order in orders_of(preset):
        for context in CONTEXTS:
            text = (preset.bos or "") + preset.prompt("x = ", "\ny", order, **context)
            assert encoder.prompt("x = ", "\ny", order, **context).tolist() == reference.encode(text).ids


@pytest.mark.parametrize(
    ("name", "source"), [("deepseek", None), published("deepseek", "deepseek-v3"), published("qwen", "qwen3")]
)
def test_the_ids_are_those_of_the_familys_own_tokenizer(name, source, tmp_path):
    if source:
        for path in shared(f"tokenizers/{source}").glob("tokenizer*"):
            data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            (tmp_path / path.name.removesuffix(".gz")).write_bytes(data)
    else:
        deepseek_style().save(str(tmp_path / "tokenizer.json"))
    reference = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    preset = fim.PRESETS[name]
    encoder = fim.Encoder(fim.Transform(name), tmp_path)
    for context in CONTEXTS:
        text = (preset.bos or "") + preset.prompt("x = ", "\ny", **context)
        expected = reference.encode(text, add_special_tokens=False).ids
        assert encoder.prompt("x = ", "\ny", **context).tolist() == expected


@pytest.mark.parametrize("name", WITH_FILE_TOKEN)
@pytest.mark.parametrize("kind", ["bytes", "trained", published("spaced")])
def test_the_ids_are_those_of_a_document_before_its_last_middle(name, kind, request):
    tokenizer = request.getfixturevalue("code_llama")[0] if kind == "spaced" else kind
    transform = fim.Transform(name)
    encoder = fim.Encoder(transform, trained_tokenizer() if kind == "trained" else tokenizer, add_sentinels=True)
    text = "total = a + b\nprint(total)\n"
    repository = fim.Repository("shop", {**OTHERS, "z.py": text}, order="path")
    keys = [key for key in range(150) if not any(transform.split(other, key) for other in OTHERS.values())]
    splits = {key: transform.split(text, key) for key in keys if transform.split(text, key)}
    assert splits
    for key, (prefix, middle, suffix, order) in splits.items():
        prompt = encoder.prompt(prefix, suffix, order, path="z.py", repo="shop", files=OTHERS).tolist()
        document = encoder.document(repository, key).tolist()
        assert document[: len(prompt)] == prompt
        assert encoder.decode(document[len(prompt) :]) == middle


@pytest.mark.parametrize("name", fim.PRESETS)
def test_no_text_becomes_a_control_token(name):
    encoder = fim.Encoder(fim.Transform(name), "bytes")

    def controls(text):
        ids = encoder.prompt(text, text, path=text, repo=text, files={text: text})
        return ids[ids > 255].tolist()

    assert controls("".join(fim.PRESETS[name].stop_strings) + "\ud800") == controls("x")


def test_a_path_must_be_a_string():
    with pytest.raises(fim.FimError, match="path"):
        fim.Encoder(fim.Transform(), "bytes").prompt("a", "b", path=3)
