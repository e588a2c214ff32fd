"""Where families' real vocabularies and data are peculiar: normalising, headers, and a separator that is text."""

import gzip
import shutil
import unicodedata

import pytest
import tokenizers
from support import code_documents, column, fim_cli, pieces_of, shared, write_corpus, write_lines
from vocabularies import LARGE, SMALL, published, trained_tokenizer

import fim

BARS = ["<|endoftext|>", "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"]
KINDS = [{}, {"context_length": 40}, {"context_length": 40, "level": "context"}]
# Python 3.11 composes the last pair into U+11938, and the tokenizers library does not.
DECOMPOSED = ["cafe\u0301 = 1\n" * 30, "plain\n", "\u1112\u1161\u11ab \u212b\n" * 20, "\U00011935\U00011930\n" * 9]


def saved(tmp_path, *tokens, normalizer=None):
    tokenizer = trained_tokenizer()
    tokenizer.add_special_tokens(list(tokens))
    if normalizer:
        tokenizer.normalizer = normalizer
    (tmp_path / "model").mkdir()
    tokenizer.save(str(tmp_path / "model/tokenizer.json"))
    return tmp_path / "model"


def library(folder):
    return tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


@pytest.fixture(params=["trained", published("qwen3")])
def qwen(request, tmp_path):
    if request.param == "trained":
        return saved(tmp_path, *BARS, "<|repo_name|>", "<|file_sep|>", normalizer=tokenizers.normalizers.NFC())
    source, folder = shared("tokenizers/qwen3"), tmp_path / "model"
    folder.mkdir()
    (folder / "tokenizer.json").write_bytes(gzip.decompress((source / "tokenizer.json.gz").read_bytes()))
    shutil.copyfile(source / "tokenizer_config.json", folder / "tokenizer_config.json")
    return folder


def test_documents_and_prompts_get_the_ids_of_a_tokenizer_that_normalises(qwen):
    reference = library(qwen)
    plain, always = (fim.Encoder(fim.Transform("qwen", rate=rate), qwen) for rate in (0, 1))
    ids = plain.special_ids
    assert [ids[role] for role in ("end", "prefix", "middle", "suffix")] == list(map(reference.token_to_id, BARS))
    for text in [*code_documents(), *DECOMPOSED]:  # the code starts the fast engine
        assert plain.document(text).tolist() == [*reference.encode(text).ids, ids["end"]]
    for text in DECOMPOSED:
        assert plain.prompt(text, text).tolist() == reference.encode(fim.PRESETS["qwen"].prompt(text, text)).ids
        for key in range(10):
            [example] = pieces_of(always.document(text, key), ids)
            assert reference.decode(example.ids) == reference.normalizer.normalize_str(text)


@pytest.mark.parametrize("options", KINDS)
def test_a_run_normalises_counts_and_verifies(qwen, tmp_path, out, options):
    records = [
        {"text": text, "repo": "r", "path": f"{n}-e\u0301.py" if n == 2 else "a.py"}
        for n, text in enumerate(DECOMPOSED)
    ]
    corpus = write_lines(tmp_path / "c.jsonl", records)
    summary = fim.transform_corpus(corpus, out, preset="qwen", repo_field="repo", tokenizer=qwen, **options)
    assert (summary["stats"]["documents"], summary["stats"]["normalised_documents"]) == (4, 2)
    assert fim.verify(out)["not_checked"] == []
    text = library(qwen).decode([number for row in column(out, "input_ids") for number in row])
    assert "2-é.py" in text
    assert unicodedata.normalize("NFC", "\u1112\u1161\u11ab") in text
    assert "\u0301" not in text


HEADER = "<reponame>a/b<filename>c.py<gh_stars>1-10\n"
STARCODER = ["<|endoftext|>", "<fim_prefix>", "<fim_middle>", "<fim_suffix>"]
MARKERS = ["<reponame>", "<filename>", "<gh_stars>"]
WITH_HEADERS = [f"{HEADER}x{n} = '漢' * {n}\nprint(x{n})\n" for n in range(200)]


@pytest.mark.parametrize("header", [HEADER, "<filename>c.py\n", "<reponame>a/b<gh_stars>0\n"])
def test_a_header_stays_in_the_prefix_of_text(header):
    transform = fim.Transform("starcoder", rate=1, spm_rate=0)
    for key in range(30):
        prefix, middle, suffix, _ = transform.split(header + "x = 1\n", key)
        assert prefix.startswith(header)
        assert prefix + middle + suffix == header + "x = 1\n"
        assert transform(header + "x = 1\n", key) == transform.preset.prompt(prefix, suffix) + middle


def test_a_headers_markers_are_tokens_and_the_same_spellings_in_code_are_not(tmp_path):
    folder = saved(tmp_path, *STARCODER, *MARKERS)
    reference = library(folder)
    encoder = fim.Encoder(fim.Transform("starcoder", rate=1, spm_rate=0), folder)
    for key, text in enumerate(WITH_HEADERS[:30]):
        assert encoder.document(text, key).tolist() == reference.encode(encoder.transform(text, key) + STARCODER[0]).ids
    assert (
        encoder.prompt(HEADER + "a", "b").tolist()
        == reference.encode(encoder.transform.preset.prompt(HEADER + "a", "b")).ids
    )
    filename = reference.token_to_id("<filename>")
    assert encoder.document(HEADER + "usage: x <filename>\n").tolist().count(filename) == 1
    assert filename not in encoder.document("usage: x <filename>\n")


@pytest.mark.parametrize("options", [*KINDS, {"context_length": 40, "level": "context", "span": "token"}])
def test_no_middle_or_suffix_takes_from_a_header_in_a_run(tmp_path, out, options):
    folder = saved(tmp_path, *STARCODER, *MARKERS)
    corpus = write_corpus(tmp_path / "c.jsonl", WITH_HEADERS)
    summary = fim.transform_corpus(corpus, out, preset="starcoder", rate=1, spm_rate=0, tokenizer=folder, **options)
    assert summary["stats"]["examples"] >= 200
    assert fim.verify(out)["not_checked"] == []
    reference, ids = library(folder), [number for row in column(out, "input_ids") for number in row]
    assert [ids.count(reference.token_to_id(marker)) for marker in MARKERS] == [200] * 3
    for piece in pieces_of(ids, summary["special_ids"]) if "level" not in options else ():
        assert reference.decode(piece.parts[0], skip_special_tokens=False).startswith(HEADER)
    for example in fim.inspect_output(out, examples=20)["examples"]:
        later = "".join(part["text"] for part in example["parts"] if part["kind"] in ("middle", "suffix"))
        assert not set(later) & set("<>/-")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--preset starcoder", "each kept in its prefix"),
        ("--preset starcoder --tokenizer bytes", "encoded as plain text"),
        ("--preset qwen", "takes for code"),
    ],
)
def test_a_run_says_what_became_of_headers(tmp_path, out, flags, said):
    ran = fim_cli("transform", write_corpus(tmp_path / "c.jsonl", WITH_HEADERS), "-o", out, "--rate", 1, *flags.split())
    assert "(200 of 200 fragments)" in ran.out
    assert said in ran.out + ran.err
    assert fim.verify(out)["not_checked"] == []


@pytest.mark.parametrize("rate", [0, 0.5, 1])
@pytest.mark.parametrize("length", [64, 100, 256])
def test_no_row_ends_within_a_header(length, rate):
    header = b"<reponame>a/b<filename>c.py<gh_stars>1-10\n"
    documents = [f"{header.decode()}x = {number}\ny = 2\n" for number in range(200)]
    encoder = fim.Encoder(fim.Transform("starcoder", rate=rate), "bytes")
    rows = list(fim.Packer(documents, encoder, length))
    assert sum(bytes(number for number in row if number < 256).count(header) for row in rows) == 200
    if rate == 1:
        assert sum(list(row).count(encoder.special_ids["middle"]) for row in rows) >= 200


@pytest.mark.parametrize("options", [*KINDS, {"context_length": 40, "level": "context", "overflow": "trim"}])
def test_olmos_separator_is_text_where_the_vocabulary_lacks_it(tmp_path, out, options):
    folder = saved(tmp_path, *BARS, "<|pad|>")
    reference = library(folder)
    files = {f"{n}.py": text[:200] for n, text in enumerate(code_documents(12))}
    corpus = write_lines(
        tmp_path / "c.jsonl", ({"text": text, "repo": "r", "path": path} for path, text in files.items())
    )
    summary = fim.transform_corpus(corpus, out, preset="olmo", repo_field="repo", tokenizer=folder, **options)
    assert summary["special_ids"]["pad"] == reference.token_to_id("<|pad|>")
    assert "file" not in summary["special_ids"]
    assert fim.verify(out)["inputs_compared"]
    text = reference.decode([number for row in column(out, "input_ids") for number in row], skip_special_tokens=False)
    if "level" not in options:
        assert text.replace("<|pad|>", "") == fim.Transform("olmo")(fim.Repository("r", files)) + "<|endoftext|>"
    elif "overflow" not in options:
        for token in [*BARS, "<|pad|>"]:
            text = text.replace(token, "")
        assert sorted(text) == sorted("<|file_sep|>".join(files.values()))
    assert "<|file_sep|>" in fim.PRESETS["olmo"].stop_strings


@pytest.mark.slow
@pytest.mark.parametrize("encoding", [*SMALL, *LARGE], indirect=True)
def test_a_run_with_a_tiktoken_encoding_leaves_a_tokenizer_for_transformers(encoding, corpus, out, documents):
    from transformers import AutoTokenizer

    ids = fim.transform_corpus(corpus, out, tokenizer=encoding.name)["special_ids"]
    loaded = AutoTokenizer.from_pretrained(out)
    assert loaded.eos_token_id == ids["end"]
    for text in documents:
        assert loaded.encode(text) == encoding.encode(text, allowed_special="all")
    assert fim.verify(out)["not_checked"] == []
