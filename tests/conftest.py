import os
import shutil
import signal
import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest
import vocabularies
from hypothesis import settings
from support import AWKWARD, ROOT, SHARED, code_documents, shared, write_corpus

import fim

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")

# A background job inherits an ignored Ctrl-C, and would hand that on to the commands under test.
signal.signal(signal.SIGINT, signal.default_int_handler)

# A test that uses one of these is slow: `gpt2` needs the Hub, and `code_llama` imports transformers.
SLOW_FIXTURES = {"gpt2", "code_llama"}


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: takes long or needs the network, so `scripts/test --quick` leaves it out")
    scratch = Path(tempfile.mkdtemp(prefix="fim-tests-"))
    config.add_cleanup(lambda: shutil.rmtree(scratch, ignore_errors=True))
    set_environment(scratch)


def set_environment(scratch):
    """Gives the tests, and the commands that they start, the same data whatever the caller has set."""
    # These are copies, because tiktoken writes to its cache and deletes from it.
    for variable, folder in [("TIKTOKEN_CACHE_DIR", "tokenizers/tiktoken"), ("FIM_DATA_DIR", "benchmarks")]:
        copy = scratch / folder
        copy.mkdir(parents=True)
        for path in filter(Path.is_file, (SHARED / folder).glob("*")):
            shutil.copyfile(path, copy / path.name)
        os.environ[variable] = str(copy)
    os.environ["HF_DATASETS_CACHE"] = str(scratch / "datasets")
    # `datasets` would otherwise report each load to a counter on the internet.
    os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

    plugins = str(ROOT / "tests" / "plugins")
    sys.path.append(plugins)
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), plugins]))


@pytest.hookimpl(tryfirst=True)  # before `-m` selects
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(getattr(item, "fixturenames", ())):
            item.add_marker(pytest.mark.slow)


@pytest.hookimpl(wrapper=True, tryfirst=True)  # so that only pytest's closing line comes after
def pytest_terminal_summary(terminalreporter, config):
    """Says what did not run, and why."""
    result = yield
    terminalreporter.section("what did not run")
    skipped = terminalreporter.stats.get("skipped", [])
    reasons = Counter(report.longrepr[2].removeprefix("Skipped: ") for report in skipped)
    for reason, count in reasons.most_common():
        terminalreporter.line(f"{count} skipped: {reason}")
    if not reasons:
        terminalreporter.line("Nothing was skipped.")
    if config.option.markexpr == "not slow":
        terminalreporter.line("The slow tests were left out: `scripts/test` without --quick runs them.")
    return result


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
def tiktoken_encoding(tmp_path_factory):
    """Gives an encoding by name. A published one is never downloaded: without its file, the test is skipped."""
    import tiktoken

    os.environ["TRAINED_RANKS"] = str(vocabularies.write_ranks(tmp_path_factory.mktemp("ranks") / "trained.tiktoken"))

    def by_name(name):
        if not name.startswith("trained_"):
            shared(f"tokenizers/tiktoken/{vocabularies.CACHE_NAMES[name]}")
        return tiktoken.get_encoding(name)

    return by_name


@pytest.fixture
def encoding(request, tiktoken_encoding):
    """The encoding that an indirect parameter names. `fim` can load it by `encoding.name`."""
    return tiktoken_encoding(request.param)


@pytest.fixture(scope="session")
def gpt2():
    """The Hub's GPT-2 tokenizer, as its own library loads it."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    try:
        fim.Encoder(fim.Transform())
    except fim.FimError:
        pytest.skip(
            "GPT-2's tokenizer is not cached and the Hugging Face Hub is out of reach. Run once with a network."
        )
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
