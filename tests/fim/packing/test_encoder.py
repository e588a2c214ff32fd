import json
import pickle
import re

import pytest
import tiktoken
import tokenizers
from support import AWKWARD, code_documents, shared
from tiktoken_ext import openai_public
from vocabularies import LARGE, SIZE, SMALL, deepseek_style, published

import fim

SAMPLES = [*code_documents(8, 1500), *AWKWARD]


def examples(transform, texts=SAMPLES):
    return [(text, key, transform.split(text, key)) for text in texts for key in range(4)]


@pytest.mark.parametrize("encoding", SMALL + LARGE, indirect=True)
def test_tiktokens_ids(encoding):
    encode = encoding.encode_ordinary
    end, pre, mid, suf = encoding.encode(
        "<|endoftext|><|fim_prefix|><|fim_middle|><|fim_suffix|>", allowed_special="all"
    )
    for given in (encoding.name, encoding):
        encoder = fim.Encoder(fim.Transform(rate=1), given)
        assert encoder.special_ids == {"prefix": pre, "middle": mid, "suffix": suf, "end": end, "pad": end}
        for text, key, split in examples(encoder.transform):
            p, m, s = map(encode, split[:3])
            expected = [pre, *p, suf, *s, mid, *m, end] if split.order == "psm" else [pre, suf, *s, mid, *p, *m, end]
            assert encoder.document(text, key).tolist() == expected


@pytest.fixture(params=["trained", published("deepseek-v3")])
def deepseek_file(request, tmp_path):
    if request.param != "trained":
        return shared(f"tokenizers/{request.param}/tokenizer.json")
    deepseek_style().save(str(tmp_path / "tokenizer.json"))
    return tmp_path / "tokenizer.json"


def test_deepseeks_sentinels_are_ids_in_examples_and_text_in_documents(deepseek_file):
    added = {token["content"]: token for token in json.loads(deepseek_file.read_bytes())["added_tokens"]}
    names = "begin▁of▁sentence", "end▁of▁sentence", "fim▁begin", "fim▁hole", "fim▁end"
    assert [added[f"<｜{name}｜>"]["special"] for name in names] == [True, True, False, False, False]
    bos, eos, begin, hole, end = (added[f"<｜{name}｜>"]["id"] for name in names)
    reference = tokenizers.Tokenizer.from_file(str(deepseek_file))
    encoder = fim.Encoder(fim.Transform("deepseek", rate=1), deepseek_file.parent)
    for text, key, split in examples(encoder.transform):
        p, m, s = (reference.encode(piece, add_special_tokens=False).ids for piece in split[:3])
        assert encoder.document(text, key).tolist() == [bos, begin, *p, hole, *s, end, *m, eos]
    plain = fim.Encoder(fim.Transform("deepseek", rate=0), reference)
    for repeats in (1, 5000):  # the reference, then the fast engine
        text = "a<｜fim▁hole｜>b<｜end▁of▁sentence｜><｜fim▁begin｜>" * repeats
        ids = plain.document(text).tolist()[1:-1]
        assert not {bos, eos, begin, hole} & set(ids)
        assert reference.decode(ids) == text
    assert reference.encode("<｜fim▁hole｜>", add_special_tokens=False).ids == [hole]  # the object is untouched


def test_code_llama_equals_sentencepiece_and_transformers(code_llama):
    tokenizer, model = code_llama
    encoder = fim.Encoder(fim.Transform("codellama", rate=1), tokenizer)
    bos, eos, pre, suf, mid, eot = map(model.piece_to_id, ["<s>", "</s>", "▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"])

    def unspaced(text):
        return model.encode("☺" + text)[len(model.encode("☺")) :]

    for text, key, (prefix, middle, suffix, order) in examples(encoder.transform):
        if order == "psm":
            body = [pre, *model.encode(prefix), suf, *unspaced(suffix), mid, *unspaced(middle)]
        else:
            body = [pre, suf, *unspaced(suffix), mid, *(model.encode(prefix + middle) if prefix else unspaced(middle))]
        assert encoder.document(text, key).tolist() == [bos, *body, eot, eos]
    # By default this class also puts a space before the suffix, which Meta's own code suppresses.
    tokenizer = type(tokenizer)(vocab=tokenizer._vocab, merges=tokenizer._merges, add_prefix_space=False)
    for prefix, suffix in [("n = ", "\nn += 1"), ("AA", "ZZ"), ("  k = ", "    return k")]:
        for order in ("psm", "spm"):
            expected = tokenizer(prefix, suffix=suffix, suffix_first=order == "spm")["input_ids"]
            assert encoder.prompt(prefix, suffix, order).tolist() == expected


@pytest.mark.slow
def test_codestral_equals_mistral_common():
    pytest.importorskip("mistral_common", reason="mistral-common is installed only on Python 3.13 and earlier")
    from mistral_common.protocol.fim.request import FIMRequest
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
    from transformers import LlamaTokenizer

    mistral = MistralTokenizer.v3()
    model = mistral.instruct_tokenizer.tokenizer._model
    vocab = {model.id_to_piece(i): i for i in range(len(model))}
    splits = (
        (piece[:i], piece[i:])
        for piece in sorted(vocab, key=lambda p: -model.get_score(vocab[p]))
        for i in range(1, len(piece))
    )
    converted = LlamaTokenizer(vocab=vocab, merges=[(a, b) for a, b in splits if a in vocab and b in vocab])
    encoder = fim.Encoder(fim.Transform("codestral", rate=1), converted)
    for text, key, (prefix, _, suffix, _) in examples(encoder.transform, [*SAMPLES[:8], "  a  b \n漢🙂 [PREFIX] "]):
        expected = mistral.encode_fim(FIMRequest(prompt=prefix, suffix=suffix)).tokens
        ids = encoder.document(text, key).tolist()
        assert ids[: len(expected)] == expected
        assert ids[-1] == model.eos_id()


def test_a_literal_space_mark_survives_sentencepiece(code_llama):
    tokenizer, model = code_llama
    ids = fim.Encoder(fim.Transform("codellama", rate=0), tokenizer).document(" a▁b <PRE> </s>").tolist()
    assert model.decode(ids[1:-1]) == " a▁b <PRE> </s>"


@pytest.mark.parametrize("name", fim.PRESETS)
def test_plain_and_fim_documents_start_and_end_alike(name):
    plain, example = (fim.Encoder(fim.Transform(name, rate=rate), "bytes") for rate in (0, 1))
    ids = plain.special_ids
    start = [ids["bos"]] if "bos" in ids else []
    assert plain.document("abc").tolist() == [*start, 97, 98, 99, ids["end"]]
    found = example.document("abc").tolist()
    assert (found[: len(start)], found[-1]) == (start, ids["end"])


@pytest.mark.parametrize("encoding", LARGE, indirect=True)
def test_token_spans_cut_between_the_documents_tokens(encoding):
    suffix = encoding.encode_single_token("<|fim_suffix|>")
    encoder = fim.Encoder(fim.Transform(rate=1, spm_rate=0, span="token"), encoding)
    text = "internationalisation of everything here"
    documents = [encoder.document(text, key).tolist() for key in range(1000)]
    cuts = {len(encoding.decode(ids[1 : ids.index(suffix)])) for ids in documents}
    assert cuts == {*encoding.decode_with_offsets(encoding.encode(text))[1], len(text)}


def test_the_default_is_gpt2_with_the_sentinels_appended(gpt2):
    encoder = fim.Encoder(fim.Transform(rate=0))
    assert encoder.vocab_size == 50260
    assert encoder.document(SAMPLES[0]).tolist() == [*gpt2.encode(SAMPLES[0]).ids, 50256]
    assert encoder.document("<|endoftext|><|fim_prefix|>").tolist().count(50256) == 1
    assert pickle.loads(pickle.dumps(encoder)).special_ids == encoder.special_ids


def byte_level(*tokens, normalizer=None):
    alphabet = tokenizers.pre_tokenizers.ByteLevel.alphabet()
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({c: i for i, c in enumerate(sorted(alphabet))}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    if normalizer:
        tokenizer.normalizer = normalizer
    tokenizer.add_special_tokens(["<|endoftext|>", *tokens])
    return tokenizer


def test_missing_sentinels_name_the_look_alike_and_the_presets_that_fit():
    dashes = byte_level("<fim-prefix>", "<fim-middle>", "<fim-suffix>")
    with pytest.raises(fim.FimError, match="look-alike '<fim-prefix>'.*fit it: santacoder.*--add-sentinels"):
        fim.Encoder(fim.Transform("starcoder"), dashes)
    preset = fim.Preset("typo", prefix="<|fim▁begin｜>", suffix="<s>", middle="<m>")
    with pytest.raises(fim.FimError, match=r"look-alike '<\\uff5cfim"):
        fim.Encoder(fim.Transform(preset), byte_level("<｜fim▁begin｜>", "<s>", "<m>"))
    assert fim.Encoder(fim.Transform("starcoder"), dashes, add_sentinels=True).special_ids["prefix"] == 260


def test_a_tokenizer_that_alters_text_is_reported():
    with pytest.raises(fim.FimError, match="cannot round-trip"):
        fim.Encoder(fim.Transform(), byte_level(normalizer=tokenizers.normalizers.Lowercase()), add_sentinels=True)
    dropping = byte_level(normalizer=tokenizers.normalizers.Replace("é", "e"))
    with pytest.raises(fim.FimError, match=r"would alter.*caf\\xe9"):
        fim.Encoder(fim.Transform(rate=0), dropping, add_sentinels=True).document("café")


def test_truncation_and_padding_in_a_tokenizer_file_are_ignored(tmp_path):
    tokenizer = byte_level()
    tokenizer.enable_truncation(4)
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"pad_token": "<|endoftext|>"}))
    assert len(fim.Encoder(fim.Transform(rate=0), tmp_path, add_sentinels=True).document("x" * 50)) == 51


def assert_the_fast_engine_gives_tiktokens_ids(encoding):
    encoder = fim.Encoder(fim.Transform(rate=0), encoding.name)
    every = "".join(f"a{chr(c)}1 {chr(c)}\n" for c in range(0, 0x20000, 3) if not 0xD800 <= c < 0xE000)
    for text in [every, *code_documents(60, 40000), *AWKWARD, "x\n  \n  ", "y \n\n"]:
        assert encoder.document(text).tolist()[:-1] == encoding.encode_ordinary(text)
    assert encoder._builder.tokenizer.engine.fast_calls > 60


@pytest.mark.parametrize("encoding", SMALL + LARGE, indirect=True)
def test_the_fast_engine_gives_tiktokens_ids(encoding):
    assert_the_fast_engine_gives_tiktokens_ids(encoding)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["p50k_edit", "cl100k_base"])
def test_the_fast_engine_follows_tiktokens_own_patterns(tiktoken_encoding, monkeypatch, name):
    """`fim` respells the patterns of these names. Here tiktoken's definitions are given the trained ranks."""
    # The respelling of cl100k_base relies on this: none of its tokens is a line's end with an indent after it.
    tokens = tiktoken_encoding("trained_base").decode_tokens_bytes(range(SIZE))
    ranks = {token: rank for rank, token in enumerate(t for t in tokens if not re.search(rb"[\r\n][ \t]", t))}
    monkeypatch.setattr(openai_public, "load_tiktoken_bpe", lambda *_, **__: ranks)
    encoding = tiktoken.Encoding(**openai_public.ENCODING_CONSTRUCTORS[name]())
    monkeypatch.setitem(tiktoken.registry.ENCODINGS, name, encoding)
    assert_the_fast_engine_gives_tiktokens_ids(encoding)


@pytest.mark.slow
@pytest.mark.parametrize("encoding", SMALL, indirect=True)
@pytest.mark.parametrize("fast", [True, False])
@pytest.mark.parametrize("text", [" " * 10**6 + "x", "=" * 10**6], ids=["spaces", "equals"])
def test_a_million_of_one_character_goes_through(encoding, monkeypatch, text, fast):
    monkeypatch.setattr("fim._tokenizers.tokenizer.WARM_UP", 0 if fast else 10**9)
    ids = fim.Encoder(fim.Transform(rate=0), encoding.name).document(text).tolist()
    assert encoding.decode(ids[:-1]) == text


def test_a_lone_surrogate_becomes_one_replacement_character():
    assert bytes(fim.Encoder(fim.Transform(rate=0), "bytes").document("q\ud9aaq").tolist()[:-1]).decode() == "q\ufffdq"


def test_a_prompt_replaces_a_lone_surrogate_as_a_document_does():
    encoder = fim.Encoder(fim.Transform(), "bytes")
    assert encoder.decode(encoder.prompt("a\ud800", "b")) == "a\ufffdb"
