import os
import signal

import pytest
from hypothesis import settings
from support import AWKWARD, SHARED, code_documents, shared, write_corpus

import fim

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A background job inherits an ignored Ctrl-C, and would hand that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

if SHARED.exists():
    os.environ["TIKTOKEN_CACHE_DIR"] = str(SHARED / "tokenizers" / "tiktoken")
    os.environ["FIM_DATA_DIR"] = str(SHARED / "benchmarks")
# `datasets` would otherwise report each load to a counter on the internet.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session", autouse=True)
def private_caches(tmp_path_factory):
    os.environ["HF_DATASETS_CACHE"] = str(tmp_path_factory.mktemp("datasets"))


@pytest.fixture(scope="session")
def documents():
    return code_documents() + AWKWARD


@pytest.fixture
def corpus(tmp_path, documents):
    return write_corpus(tmp_path / "corpus.jsonl", documents)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def tiktoken_encoding():
    import tiktoken

    shared("tokenizers/tiktoken")
    return tiktoken.get_encoding


@pytest.fixture(scope="session")
def gpt2():
    """The Hub's GPT-2 tokenizer, as its own library loads it."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    try:
        fim.Encoder(fim.Transform())
    except fim.FimError:
        pytest.skip("the Hugging Face Hub is out of reach")
    return Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))


@pytest.fixture(scope="session")
def code_llama(tmp_path_factory):
    """transformers' Code Llama class over a small SentencePiece vocabulary, trained here."""
    import sentencepiece
    from transformers import CodeLlamaTokenizer

    folder = tmp_path_factory.mktemp("code_llama")
    lines = [line for text in code_documents(60) for line in text.splitlines()]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(lines),
        model_prefix=str(folder / "tokenizer"),
        vocab_size=900,
        model_type="bpe",
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        control_symbols=["▁<PRE>", "▁<SUF>", "▁<MID>", "▁<EOT>"],
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    vocab = {model.id_to_piece(i): i for i in range(len(model))}
    splits = [(piece[:i], piece[i:]) for piece in vocab for i in range(1, len(piece))]
    merges = [(a, b) for a, b in splits if a in vocab and b in vocab]
    return CodeLlamaTokenizer(vocab=vocab, merges=merges), model
