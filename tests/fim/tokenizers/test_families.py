"""Where families' real vocabularies and data are peculiar: normalising, headers, and a separator that is text."""

import gzip
import os
import re
import shutil
import sys
import unicodedata
from unittest import mock

import mock_hub
import pytest
import tiktoken
import tokenizers
from support import (
    BIN,
    code_documents,
    column,
    fim_cli,
    manifest,
    pieces_of,
    run,
    shared,
    undo,
    write_corpus,
    write_lines,
)
from vocabularies import LARGE, SMALL, published, trained_tokenizer

import fim
from fim._tokenizers.tiktoken_encodings import TiktokenVocabulary

BARS = ["<|endoftext|>", "<|fim_prefix|>", "<|fim_middle|>", "<|fim_suffix|>"]
KINDS = [{}, {"context_length": 40, "level": "document"}, {"context_length": 40, "level": "context"}]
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


def test_a_tokenizer_alone_gives_its_familys_preset(qwen, tmp_path, out):
    assert fim.Encoder(fim.Transform(rate=1, seed=3), qwen).transform == fim.Transform("qwen", rate=1, seed=3)
    corpus = write_corpus(tmp_path / "c.jsonl", ["x = 1\n"])
    settings = fim_cli("transform", corpus, "-o", out, "--tokenizer", qwen, "--workers", 1, "--json").json["settings"]
    assert (settings["preset"], settings["spm_rate"]) == ("qwen", 0)


def test_a_tokenizer_that_several_presets_fit_is_refused_until_one_is_named(tmp_path, out):
    folder = saved(tmp_path, *STARCODER, *MARKERS, "<fim_pad>")
    with pytest.raises(fim.FimError, match="several presets: starcoder, .*granite.*preset="):
        fim.Encoder(fim.Transform(), folder)
    corpus = write_corpus(tmp_path / "c.jsonl", ["x = 1\n"])
    for command in ("transform", "pairs"):
        assert fim_cli(command, corpus, "-o", out, "--tokenizer", folder).refused("several presets", "--preset")
    assert not out.exists()
    assert fim.Encoder(fim.Transform("granite"), folder).transform.preset.name == "granite"


class QwenHandler(mock_hub.Handler):
    """Serves the mock's files as those of Qwen's model."""

    def parse_request(self):
        is_parsed = super().parse_request()
        self.path = self.path.replace("/Qwen/Qwen2.5-Coder-1.5B/", f"/datasets/{mock_hub.NAME}/")
        return is_parsed


@pytest.fixture
def hub():
    with mock_hub.serving_hub() as server:
        server.RequestHandlerClass = QwenHandler
        yield server


def run_with(hub, home, *command):
    """The Hub's library reads its endpoint on import, so this is a process."""
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(home), "HF_HUB_CACHE": str(home / "hub"), "HF_TOKEN": ""}
    settings |= {"HF_HUB_OFFLINE": "0", "HF_HUB_DISABLE_XET": "1", "NO_PROXY": "127.0.0.1"}
    return run(*command, env=os.environ | settings)


@pytest.mark.slow
def test_a_preset_alone_takes_its_own_tokenizer_from_the_hub(qwen, hub, tmp_path, out):
    hub.commit({path.name: path.read_bytes() for path in qwen.iterdir()})
    text = "def area(radius):\n    return 3.14 * radius**2\n"
    expected = library(qwen).encode(text + "<|endoftext|>").ids
    corpus = write_corpus(tmp_path / "c.jsonl", [text])
    options = "--preset qwen --level context --rate 0 --workers 1".split()
    ran = run_with(hub, tmp_path / "first", BIN / "fim", "transform", corpus, "-o", out, *options)
    assert (ran.code, ran.err) == (0, "")
    assert column(out, "input_ids")[0][: len(expected)] == expected
    program = f"import fim; print(fim.Encoder(fim.Transform('qwen', rate=0)).document({text!r}).tolist())"
    assert run_with(hub, tmp_path / "second", sys.executable, "-c", program).json == expected


@pytest.mark.slow
def test_a_preset_whose_tokenizer_cannot_be_had_is_refused(hub, corpus, tmp_path, out):
    options = corpus, "-o", out, "--level", "context", "--preset"
    ran = run_with(hub, tmp_path / "home", BIN / "fim", "transform", *options, "qwen")
    assert ran.refused("Qwen/Qwen2.5-Coder-1.5B", "--tokenizer")
    assert fim_cli("transform", *options, "deepseek").refused("no tokenizer of its own", "--tokenizer")
    assert not out.exists()
    with pytest.raises(fim.FimError, match="no tokenizer of its own.*tokenizer="):
        fim.Encoder(fim.Transform(fim.Preset("own", prefix="<p>", suffix="<s>", middle="<m>")))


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
    for piece in pieces_of(ids, summary["special_ids"]) if options.get("level") != "context" else ():
        assert reference.decode(piece.parts[0], skip_special_tokens=False).startswith(HEADER)
    for example in fim.inspect_output(out, examples=20)["examples"]:
        later = "".join(part["text"] for part in example["parts"] if part["kind"] in ("middle", "suffix"))
        assert not set(later) & set("<>/-")


def test_a_run_says_that_it_kept_headers(tmp_path, out):
    corpus = write_corpus(tmp_path / "c.jsonl", WITH_HEADERS)
    ran = fim_cli("transform", corpus, "-o", out, "--rate", 1, "--preset", "starcoder")
    assert "(200 of 200 fragments)" in ran.out
    assert "each kept in its prefix" in ran.out
    assert fim.verify(out)["not_checked"] == []


@pytest.mark.parametrize("flags", ["", "--tokenizer bytes"])
def test_a_header_is_removed_under_a_preset_that_has_no_place_for_it(tmp_path, out, flags):
    texts = WITH_HEADERS[:20]
    corpus = write_corpus(tmp_path / "c.jsonl", texts)
    ran = fim_cli("transform", corpus, "-o", out, "--rate", 1, "--preset", "qwen", "--workers", 1, *flags.split())
    assert (ran.code, ran.err) == (0, "")
    assert "removed" in ran.out
    if flags:
        code = undo(column(out, "input_ids"), manifest(out)["special_ids"]).decode()
    else:
        examples = (re.split(r"<\|fim_\w+\|>", text) for text in column(out, "text"))
        code = "".join(prefix + middle + suffix for _, prefix, suffix, middle in examples)
    assert code == "".join(texts).replace(HEADER, "")
    assert fim.verify(out)["not_checked"] == []


def test_a_header_is_removed_in_python_too():
    transform = fim.Transform("qwen", rate=1)
    assert "".join(transform.split(HEADER + "x = 1\n")[:3]) == "x = 1\n"
    encoder = fim.Encoder(transform, "bytes")
    assert undo([encoder.document(HEADER + "x = 1\n")], encoder.special_ids) == b"x = 1\n"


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
    if options.get("level") != "context":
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


def test_a_derived_vocabulary_is_kept_by_its_content_and_made_again_if_damaged(
    tiktoken_encoding, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    ranks = tiktoken_encoding("trained_base")._mergeable_ranks

    def vocabulary(size, pattern=r"\s+|\S+", special="<|end|>"):
        own = {piece: rank for piece, rank in ranks.items() if rank < size}
        encoding = tiktoken.Encoding("one name", pat_str=pattern, mergeable_ranks=own, special_tokens={special: size})
        return TiktokenVocabulary(encoding, encoding)

    text = vocabulary(300).to_json()
    (copy,) = tmp_path.glob("fim-toolkit/vocabularies/*")
    kept = copy.read_bytes()
    with mock.patch.object(TiktokenVocabulary, "_last_merge", side_effect=AssertionError):
        assert vocabulary(300).to_json() == text
    others = [vocabulary(301), vocabulary(300, pattern=r"\s|\S+"), vocabulary(300, special="<|stop|>")]
    assert len({text, *(other.to_json() for other in others)}) == 4

    anothers = next(file for file in copy.parent.iterdir() if file != copy).read_bytes()
    for damaged in (b"", kept[:-9], kept.replace(b": 299", b": 298"), anothers):
        copy.write_bytes(damaged)
        assert (vocabulary(300).to_json(), copy.read_bytes()) == (text, kept)
    monkeypatch.setenv("XDG_CACHE_HOME", str(copy))  # where nothing can be written
    assert vocabulary(300).to_json() == text
