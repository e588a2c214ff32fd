import json
import pickle
import random
import shutil
import warnings
from pathlib import Path

import pytest
import sentencepiece
import tokenizers
from support import AWKWARD, code_documents, column, fim_cli, write_corpus

import fim
from fim._tokenizers import huggingface
from fim._tokenizers import tokenizer as engine
from infilling_eval import load_benchmark

pytestmark = pytest.mark.slow

PROGRAMS = [problem.prompt + problem.canonical_solution for problem in load_benchmark("humaneval")]
SENTINELS = ["▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"]


def train(folder, **options):
    """Gives the path of the model, which is alone in its folder."""
    settings = {
        "vocab_size": 900,
        "model_type": "bpe",
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "control_symbols": SENTINELS,
    }
    folder.mkdir(exist_ok=True)
    lines = (line for text in code_documents(60) for line in text.splitlines())
    with (folder / "tokenizer.model").open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=lines, model_writer=file, minloglevel=2, **settings | options
        )
    return folder / "tokenizer.model"


@pytest.fixture
def mistral(tmp_path):
    package = pytest.importorskip(
        "mistral_common", reason="mistral-common is installed only on Python 3.13 and earlier"
    )
    (source,) = Path(package.__file__).parent.glob("data/*.model.v3")
    (tmp_path / "mistral").mkdir()
    return Path(shutil.copy(source, tmp_path / "mistral" / "tokenizer.model"))


def differing(tokenizer, preset, model_path):
    """How many HumanEval programs get other ids than sentencepiece gives."""
    encoder = pickle.loads(pickle.dumps(fim.Encoder(fim.Transform(preset, rate=0), tokenizer)))
    model = sentencepiece.SentencePieceProcessor(str(model_path))
    return sum(encoder.document(text).tolist()[1:-1] != model.encode(text) for text in PROGRAMS)


def converted_by_id(model_path):
    """What transformers makes of a tokenizer.model: its merges are in the order of their pieces' ids."""
    from transformers import LlamaTokenizer

    model = sentencepiece.SentencePieceProcessor(str(model_path))
    vocab = {model.id_to_piece(number): number for number in range(len(model))}
    splits = ((piece[:cut], piece[cut:]) for piece in vocab for cut in range(1, len(piece)))
    merges = [(left, right) for left, right in splits if left in vocab and right in vocab]
    return LlamaTokenizer(vocab=vocab, merges=merges, vocab_file=str(model_path))


def test_mistrals_model_gives_sentencepieces_ids(mistral):
    assert differing(mistral.parent, "codestral", mistral) == 0


@pytest.mark.parametrize(
    "options", [{}, {"add_dummy_prefix": False}, {"split_digits": True, "user_defined_symbols": ["\n", "▁▁▁▁", "self"]}]
)
def test_a_trained_model_gives_sentencepieces_ids(tmp_path, options):
    model = train(tmp_path, **options)
    assert differing(str(model), "codellama", model) == 0


def hard_texts(model):
    """Code, runs, and pieces joined at random, with the spellings of control and byte pieces among them."""
    pieces = [model.id_to_piece(number).replace("▁", " ") for number in range(len(model))]
    generator = random.Random(0)
    joined = ["".join(generator.choices(pieces + list(" \n\té漢🙂") * 99, k=6)) for _ in range(3000)]
    runs = [character * length for character in " -=a\n" for length in (2, 15, 16, 17, 33, 300)]
    return [*code_documents(30), *(text for text in AWKWARD if "▁" not in text), *joined, *runs]


@pytest.mark.parametrize("is_fast", [False, True])
@pytest.mark.parametrize("options", [None, {"split_by_whitespace": False}, {"user_defined_symbols": ["\n", "self"]}])
def test_parts_and_the_fast_engine_give_sentencepieces_ids(tmp_path, mistral, monkeypatch, options, is_fast):
    monkeypatch.setattr(huggingface, "_CHUNK_SIZE", 1)  # so that every safe boundary is used
    monkeypatch.setattr(engine, "WARM_UP", 0 if is_fast else 10**9)
    path, preset = (mistral, "codestral") if options is None else (train(tmp_path, **options), "codellama")
    model = sentencepiece.SentencePieceProcessor(str(path))
    encoder = fim.Encoder(fim.Transform(preset, rate=0), path)
    for text in hard_texts(model):
        assert encoder.document(text).tolist()[1:-1] == model.encode(text), text
    assert (encoder._builder.tokenizer.engine.fast_calls > 3000) == is_fast
    assert encoder.decode(encoder.document("a▁b ▁▁ c")) == " a▁b ▁▁ c"


def test_the_library_never_gets_a_long_document_whole(mistral):
    vocabulary = fim.Encoder(fim.Transform("codestral"), mistral)._builder.vocabulary
    sizes = []
    whole = vocabulary._encode_whole
    vocabulary._encode_whole = lambda text: sizes.append(len(text)) or whole(text)
    one_line = "".join(PROGRAMS).replace("\n", ";")
    assert vocabulary.encode(one_line) == whole(one_line)
    assert sum(sizes) == len(one_line) > 50 * max(sizes)


@pytest.mark.parametrize(
    ("model_options", "added", "normalizer"),
    [
        ({"ignore_merges": True}, None, None),
        ({}, tokenizers.AddedToken("in", single_word=True), None),
        ({}, tokenizers.AddedToken("x = 1", normalized=False), None),
        ({}, tokenizers.AddedToken("zq zq", normalized=True), None),
        ({}, None, tokenizers.normalizers.Replace("é\n", "é\n")),
    ],
)
@pytest.mark.parametrize("warm_up", [0, 10**9])
def test_other_pipelines_keep_their_ids(code_llama, monkeypatch, model_options, added, normalizer, warm_up):
    monkeypatch.setattr(huggingface, "_CHUNK_SIZE", 1)
    monkeypatch.setattr(engine, "WARM_UP", warm_up)
    spec = json.loads(code_llama[0].backend_tokenizer.to_str())
    spec["model"] |= model_options
    tokenizer = tokenizers.Tokenizer.from_str(json.dumps(spec))
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="never", split=False)
    tokenizer.add_tokens([added] if added else [])
    encoder = fim.Encoder(fim.Transform("codellama", rate=0), tokenizer)
    for text in ["def f():\n\treturn inner in x\n", "zq zq\nx = 1", *PROGRAMS[:20]]:
        assert encoder.document(text).tolist()[1:-1] == tokenizer.encode(text, add_special_tokens=False).ids


def test_a_missing_byte_or_a_missing_field_is_named(code_llama, tmp_path):
    spec = json.loads(code_llama[0].backend_tokenizer.to_str())
    spec["model"]["vocab"]["unreachable"] = spec["model"]["vocab"].pop("<0x00>")
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    with pytest.raises(fim.FimError, match="would alter"):
        fim.Encoder(fim.Transform("codellama"), tmp_path)._builder.tokenizer.check_text("a\0\0\0\0\0b")
    spec["added_tokens"].append({"id": 900, "content": "zq", "special": False})
    (tmp_path / "tokenizer.json").write_text(json.dumps(spec))
    with pytest.raises(fim.FimError, match="not a usable tokenizer"):
        fim.Encoder(fim.Transform("codellama"), tmp_path)


def test_a_run_verifies_and_leaves_a_tokenizer_with_the_same_ids(tmp_path, out):
    path = train(tmp_path / "model")
    corpus = write_corpus(tmp_path / "c.jsonl", PROGRAMS)
    options = "--preset", "codellama", "--tokenizer", path.parent, "--rate", 0, "--decontaminate", "none"
    assert fim_cli("transform", corpus, "-o", out, *options).code == 0
    assert fim_cli("verify", out, "--json").json["inputs_compared"]
    expected = sentencepiece.SentencePieceProcessor(str(path)).encode(PROGRAMS)
    assert [row[1:-1] for row in column(out, "input_ids")] == expected
    saved = tokenizers.Tokenizer.from_file(str(out / "tokenizer.json"))
    assert [saved.encode(text).ids for text in PROGRAMS] == expected
    assert saved.decode_batch(expected) == PROGRAMS


def test_a_conversion_with_other_ids_is_used_only_where_it_is_named(mistral):
    tokenizer = converted_by_id(mistral)
    with pytest.warns(UserWarning, match=f"other ids.*--tokenizer {mistral}"):
        assert differing(tokenizer, "codestral", mistral) == len(PROGRAMS)
    tokenizer.backend_tokenizer.save(str(mistral.with_name("tokenizer.json")))
    with pytest.raises(fim.FimError, match=f"other ids.*--tokenizer {mistral}.*--tokenizer .*tokenizer.json"):
        fim.Encoder(fim.Transform("codestral"), mistral.parent)
    with pytest.warns(UserWarning, match=f"other ids.*--tokenizer {mistral}"):
        assert differing(mistral.with_name("tokenizer.json"), "codestral", mistral) == len(PROGRAMS)
    assert differing(mistral, "codestral", mistral) == 0


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_tokenizer_json_is_not_blamed_without_cause(tmp_path, code_llama, is_damaged):
    tokenizer, model = code_llama
    tokenizer.save_pretrained(tmp_path)
    (tmp_path / "tokenizer.model").write_bytes(b"IQ== 0\n" if is_damaged else model.serialized_model_proto())
    with warnings.catch_warnings(action="error"):
        assert fim.Encoder(fim.Transform("codellama"), tmp_path).vocab_size >= len(model)


def test_tokens_that_the_folder_adds_keep_their_ids(tmp_path):
    train(tmp_path)
    (tmp_path / "added_tokens.json").write_text(json.dumps({"<fim_prefix>": 900, "<fim_suffix>": 901}))
    listed = {"902": {"content": "<fim_middle>", "special": True}, "2": {"content": "<|endoftext|>", "special": True}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"added_tokens_decoder": listed}))
    ids = fim.Encoder(fim.Transform("starcoder"), tmp_path, add_sentinels=True).special_ids
    assert [ids[role] for role in ("prefix", "suffix", "middle", "end")] == [900, 901, 902, 2]
    (tmp_path / "added_tokens.json").write_text(json.dumps({"<fim_prefix>": 500}))
    with pytest.raises(fim.FimError, match="'<fim_prefix>' the id 500"):
        fim.Encoder(fim.Transform("starcoder"), tmp_path)


@pytest.mark.parametrize(
    "options", [{"model_type": "unigram"}, {"normalization_rule_name": "nmt_nfkc"}, {"remove_extra_whitespaces": True}]
)
def test_a_model_that_cannot_be_matched_is_refused(tmp_path, options):
    with pytest.raises(fim.FimError, match="cannot be converted exactly.*where sentencepiece has"):
        fim.Encoder(fim.Transform("codellama"), train(tmp_path, **options))


def test_a_damaged_model_and_another_format_are_named(tmp_path):
    path = train(tmp_path)
    for content, words in [(path.read_bytes()[:1001], "cut off, damaged"), (b"IQ== 0\nIg== 1\n", "it opens 'IQ==")]:
        (tmp_path / "other.model").write_bytes(content)
        with pytest.raises(fim.FimError, match=words):
            fim.Encoder(fim.Transform("codellama"), tmp_path / "other.model")


def test_a_cached_hub_model_that_has_no_tokenizer_json(tmp_path, monkeypatch):
    repository, commit = tmp_path / "models--owner--model", "0" * 40
    for folder in ("refs", "snapshots", f".no_exist/{commit}"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    for name in ("tokenizer.json", "tokenizer_config.json", "added_tokens.json"):
        (repository / ".no_exist" / commit / name).touch()
    model = train(repository / "snapshots" / commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert differing("owner/model", "codellama", model) == 0
