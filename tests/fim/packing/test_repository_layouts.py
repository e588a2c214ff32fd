"""Plain files before one FIM file, and files that are joined under path comments."""

import ast
import itertools
import json
import unicodedata
from collections import Counter

import pytest
import tokenizers
from support import column, fim_cli, manifest, shared, write_lines
from vocabularies import deepseek_style, published

import fim
from fim._core.documents import RepositoryDocument
from fim._packing.encoder import builder_of
from fim._packing.makers import PackedRows
from fim._packing.packer import Packing
from fim._verify.round_trip import Matcher, RowParser, in_source_order

BEGIN, HOLE, END = "<｜fim▁begin｜>", "<｜fim▁hole｜>", "<｜fim▁end｜>"
RULES = [
    ("document", "carry", "stream"),
    ("document", "carry", "best-fit"),
    ("context", "spread", "stream"),
    ("context", "spread", "best-fit"),
    ("context", "carry", "stream"),
    ("context", "carry", "best-fit"),
    ("context", "trim", "stream"),
]
WHOLE_RULES = RULES[:-1]
# Each file has letters of its own, and no path comment has any of them, so a middle shows where it came from.
LETTERS = {"0.py": "Aé漢", "1.c": "B", "2.sql": "DÐ"}


def lettered(count, fim_files):
    repositories = []
    for number in range(count):
        files = {path: (letters * 3 + "\n") * (1 + number % 13) + letters * number for path, letters in LETTERS.items()}
        repositories.append(fim.Repository(f"r{number}", files, order="input", fim_files=fim_files))
    return repositories


def packed(encoder, repositories, length, rule):
    stats = Counter()
    groups = [RepositoryDocument(repository, {}) for repository in repositories]
    return list(PackedRows(builder_of(encoder), Packing(length, *rule)).rows(groups, stats)), stats


def pieces_of_text(text):
    prefix, _, rest = text.removeprefix(BEGIN).partition(HOLE)
    suffix, _, middle = rest.partition(END)
    return prefix, middle, suffix


def test_deepseek_opens_each_file_with_a_comment():
    files = {"b.py": "b", "empty.py": "", "a.c": "a\n", "c.html": "c"}
    plain = fim.Transform("deepseek", rate=0)
    assert plain(fim.Repository("r", files, order="input")) == "# b.py\nb\n// a.c\na\n<!-- c.html -->\nc"
    assert plain(fim.Repository("r", files, order="input", metadata_rate=0)) == "b\na\nc"


@pytest.mark.parametrize("span", ["char", "line"])
def test_a_middle_of_joined_files_lies_in_one_file_chosen_by_size(span):
    files = {"0.py": "A\n" * 10, "1.c": "B\n" * 30}
    transform = fim.Transform("deepseek", rate=1, span=span)
    chosen = Counter()
    for key in range(800):
        prefix, middle, suffix = pieces_of_text(transform(fim.Repository("r", files, order="path"), key))
        assert prefix + middle + suffix == f"# 0.py\n{files['0.py']}// 1.c\n{files['1.c']}"
        path = "1.c" if "// 1.c\n" in prefix else "0.py"
        assert prefix.startswith("# 0.py\n")
        assert middle in files[path]
        assert path == "1.c" or "// 1.c\n" in suffix
        assert span == "char" or len(middle) % 2 == 0
        chosen[path] += 1
    assert chosen["0.py"] == pytest.approx(200, abs=45)


@pytest.mark.slow
def test_a_syntax_span_is_a_node_in_its_own_files_language():
    files = {"a.c": "int f(void) { return 7; }\n" * 4, "b.py": "def g(x):\n    return [x, 2]\n"}
    transform = fim.Transform("deepseek", rate=1, span="syntax=1")
    repository = fim.Repository("r", files, order="path", fim_files="last")
    middles = {pieces_of_text(transform(repository, key))[1] for key in range(200)}
    nodes = {ast.get_source_segment(files["b.py"], node) for node in ast.walk(ast.parse(files["b.py"]))}
    assert {"[x, 2]", "return [x, 2]"} <= middles & nodes
    assert middles <= {
        fim.Transform(rate=1, span="syntax=1", language="python").split(files["b.py"], key).middle for key in range(900)
    }


@pytest.mark.parametrize("name", ["deepseek", *(name for name, preset in fim.PRESETS.items() if preset.file)])
def test_under_last_a_document_is_an_editors_prompt_and_its_middle(name):
    others, text = {"z.py": "AAA", "m.c": "BBB\n"}, "0123456789"
    repository = fim.Repository("r", {**others, "a.py": text}, order="input", fim_files="last")
    transform = fim.Transform(name, rate=1)
    encoder = fim.Encoder(transform, "bytes")
    context = {"path": "a.py", "repo": "r", "files": others}
    orders = [order for order in ("psm", "spm") if getattr(transform.preset, order)]
    texts, ids = set(), set()
    for (start, stop), order in itertools.product(itertools.combinations_with_replacement(range(11), 2), orders):
        prefix, middle, suffix = text[:start], text[start:stop], text[stop:]
        texts.add(transform.preset.prompt(prefix, suffix, order, **context) + middle)
        ids.add((*encoder.prompt(prefix, suffix, order, **context).tolist(), *middle.encode()))
    for key in range(40):
        assert transform(repository, key) in texts
        assert tuple(encoder.document(repository, key).tolist()[:-1]) in ids


@pytest.mark.parametrize("source", ["trained", published("deepseek-v3")])
def test_joined_files_get_the_ids_of_deepseeks_tokenizer(source):
    reference = deepseek_style()
    if source != "trained":
        reference = tokenizers.Tokenizer.from_file(str(shared(f"tokenizers/{source}/tokenizer.json")))
    transform = fim.Transform("deepseek")
    encoder = fim.Encoder(transform, reference)
    for repository in [*lettered(15, "each"), *lettered(15, "last")]:
        text = transform.preset.bos + transform(repository) + transform.preset.end
        assert encoder.document(repository).tolist() == reference.encode(text, add_special_tokens=False).ids


def test_files_are_found_again_after_normalising():
    reference = deepseek_style()
    reference.normalizer = tokenizers.normalizers.NFC()
    encoder = fim.Encoder(fim.Transform("deepseek", rate=1), reference)
    files = {"e\u0301.py": "e\u0301" * 40, "o\u0301.py": "A\u0301" * 5}
    repository = fim.Repository("r", files, order="path", fim_files="last")
    middles = set()
    for key in range(200):
        ids = encoder.document(repository, key).tolist()
        prefix, middle, suffix = pieces_of_text(reference.decode(ids[1:-1], skip_special_tokens=False))
        assert prefix + middle + suffix == unicodedata.normalize("NFC", "# é.py\n" + "é" * 40 + "\n# ó.py\n" + "Á" * 5)
        middles.add(middle)
    assert middles == {"Á" * count for count in range(6)}


@pytest.mark.parametrize("rule", [rule for rule in RULES if rule[0] == "context"])
@pytest.mark.parametrize("span", ["char", "line", "token"])
@pytest.mark.parametrize(("name", "fim_files"), [("deepseek", "each"), ("deepseek", "last"), ("qwen", "last")])
def test_packed_middles_stay_in_the_files_that_may_hold_one(name, fim_files, span, rule):
    encoder = fim.Encoder(fim.Transform(name, rate=1, span=span), "bytes")
    rows, _ = packed(encoder, lettered(25, fim_files), 70, rule)
    sources = set()
    for row in rows:
        for mark in row.marks:
            middle = set(encoder.decode(list(row.content[mark.middle : mark.stop]))) - {"\n", "\ufffd"}
            if middle:
                [path] = [path for path, letters in LETTERS.items() if middle <= set(letters)]
                sources.add(path)
    assert sources == (set(LETTERS) if fim_files == "each" else {"2.sql"})


@pytest.mark.parametrize("rule", WHOLE_RULES)
@pytest.mark.parametrize("length", [31, 90])
@pytest.mark.parametrize(
    ("name", "fim_files"),
    [("deepseek", "each"), *((name, "last") for name in ("deepseek", "qwen", "starcoder2", "codegemma", "mellum"))],
)
def test_packed_rows_round_trip(name, fim_files, length, rule):
    level, overflow, packing = rule
    encoder = fim.Encoder(fim.Transform(name, rate=0.7), "bytes")
    builder = builder_of(encoder)
    repositories = lettered(20, fim_files)
    rows, _ = packed(encoder, repositories, length, rule)
    contents = in_source_order(rows) if packing == "best-fit" else (row.content for row in rows)
    parser = RowParser(encoder.transform.preset, builder)
    parts = [[part for part in parser.parts(content) if part != "pad"] for content in contents]
    if level == "document":
        parts = [list(itertools.chain.from_iterable(parts))]
    blocks = (block for repository in repositories for block in builder.blocks(repository, None))
    matcher = Matcher(blocks, False, may_carry=level == "context", may_repeat=overflow == "spread")
    for fragment in itertools.chain.from_iterable(map(parser.fragments, parts)):
        matcher.take(fragment)
    matcher.finish()


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("name", ["deepseek", "qwen"])
def test_plain_files_do_not_lower_the_rate(name, rule):
    files = [{"a.py": "a\n" * 500, "b.py": "b\n" * (300 + number)} for number in range(120)]
    repositories = [fim.Repository("r", own, order="path", fim_files="last") for own in files]
    rows, stats = packed(fim.Encoder(fim.Transform(name, rate=1), "bytes"), repositories, 400, rule)
    examples = sum(len(row.marks) for row in rows) - stats["further_examples"]
    if rule[0] == "document":
        assert stats["fragments"] == len(repositories)
    else:
        assert 0.95 < examples / stats["fragments"] <= 1


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize(("name", "fim_files"), [("deepseek", "each"), ("deepseek", "last"), ("qwen", "last")])
def test_a_packer_resumes_after_any_row(name, fim_files, rule):
    encoder = fim.Encoder(fim.Transform(name, rate=0.7), "bytes")
    level, overflow, packing = rule

    def new_packer():
        return fim.Packer(lettered(6, fim_files), encoder, 50, level=level, overflow=overflow, packing=packing)

    expected = [row.tolist() for row in new_packer()]
    packer = new_packer()
    for given in range(1, len(expected)):
        next(packer)
        resumed = new_packer()
        resumed.load_state_dict(json.loads(json.dumps(packer.state_dict())))
        assert [row.tolist() for row in resumed] == expected[given:]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deepseek", "qwen"])
def test_a_dataset_resumes(name):
    from fim.torch import PackedDataset

    def new_dataset():
        return PackedDataset(lettered(12, "last"), fim.Encoder(fim.Transform(name), "bytes"), 50)

    expected = [row["input_ids"].tolist() for row in new_dataset()]
    dataset, resumed = new_dataset(), new_dataset()
    rows = iter(dataset)
    first = [next(rows)["input_ids"].tolist() for _ in range(9)]
    resumed.load_state_dict(dataset.state_dict())
    assert first + [row["input_ids"].tolist() for row in resumed] == expected


@pytest.mark.parametrize("sections", [[[0, 10**6, None]], [[3, 3, None]], [[0, 1]], "x"])
def test_a_state_with_damaged_files_is_refused(sections):
    packer = fim.Packer(lettered(3, "each"), fim.Encoder(fim.Transform("deepseek"), "bytes"), 20)
    next(packer)
    state = packer.state_dict()
    state["leftover"][0]["sections"] = sections
    with pytest.raises(fim.FimError, match="damaged"):
        packer.load_state_dict(state)


@pytest.mark.parametrize("level", ["text", "document", "context"])
def test_a_deepseek_run_verifies(tmp_path, out, level):
    repositories = lettered(20, "each")
    records = [{"repo": own.name, "path": file.path, "text": file.text} for own in repositories for file in own.files]
    corpus = write_lines(tmp_path / "corpus.jsonl", records)
    ids = () if level == "text" else ("--tokenizer", "bytes", "--context-length", 48, "--level", level)
    options = "--preset deepseek --repo-field repo --file-order input --workers 1".split()
    assert fim_cli("transform", corpus, "-o", out, *options, *ids).code == 0
    assert fim_cli("verify", out, "--json", "--workers", 1).json["not_checked"] == []
    assert fim_cli("inspect", out).code == 0
    assert manifest(out)["stats"]["examples"] > 4
    if level == "text":
        assert column(out, "text") == list(map(fim.Transform("deepseek"), repositories))
