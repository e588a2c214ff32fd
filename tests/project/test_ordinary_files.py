"""Each way of saving a file gives what the clean file gives, for every kind of file that we read."""

import bz2
import gzip
import json
import os
import sys
import tracemalloc

import pytest
import zstandard
from support import BIN, column, eval_cli, fim_cli, read_lines, run, slow_except

from fim import FimError
from fim._base import jsonl


def lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def members(compress):
    return lambda records: b"".join(compress(lines([record]).encode()) for record in records)


FORMS = {
    "bom.jsonl": lambda records: lines(records).encode("utf-8-sig"),
    "joined boms.jsonl": members(lambda data: b"\xef\xbb\xbf" + data),
    "powershell.jsonl": lambda records: lines(records).replace("\n", "\r\n").encode("utf-16"),
    "big endian.jsonl": lambda records: lines(records).encode("utf-16-be"),
    "crlf.jsonl": lambda records: lines(records).replace("\n", "\r\n").encode(),
    "blank lines.jsonl": lambda records: ("\n" + lines(records).replace("\n", "\n \t\n\n")).encode(),
    "no final newline.jsonl": lambda records: lines(records).rstrip("\n").encode(),
    "array.jsonl": lambda records: json.dumps(records).encode(),
    "pretty array.json": lambda records: json.dumps(records, indent=2, ensure_ascii=False).encode("utf-16"),
    "lines.json": lambda records: lines(records).encode(),
    "lines.ndjson": lambda records: lines(records).encode(),
    "UPPER.JSONL": lambda records: lines(records).encode(),
    "no extension": lambda records: lines(records).encode(),
    "members.JSONL.GZ": members(gzip.compress),
    "members.jsonl.zst": members(zstandard.compress),
    "members.jsonl.bz2": members(bz2.compress),
    "misnamed gzip.jsonl": members(gzip.compress),
    "extra [fields] (1).jsonl": lambda records: lines(
        r | {"x": x} for r, x in zip(records, [1, {"a": [float("nan")]}], strict=True)
    ).encode(),
}
TEXTS = ["a = 1 \r\n\tb\u2028c\x85é\r", "漢🙂\n\n"]
PROBLEMS = [
    {
        "task_id": f"p{n}",
        "entry_point": "f",
        "prompt": "def f():\n",
        "test": f"def check(f): assert f() == '\u2028é{n}'",
    }
    for n in (0, 1)
]
SAMPLES = [{"task_id": f"p{n}", "completion": "\treturn '\u2028é0' \r\n"} for n in (0, 1)]


def saved(folder, name, records):
    folder.mkdir(exist_ok=True)
    (folder / name).write_bytes(FORMS[name](records))
    return folder / name


@pytest.mark.parametrize("size", [8, "1M"])
@pytest.mark.parametrize("name", FORMS)
@pytest.mark.slow
def test_corpora(tmp_path, name, size):
    corpus, out = saved(tmp_path / "my [data]", name, [{"text": text} for text in TEXTS]), tmp_path / "my [out]"
    ran = fim_cli("transform", corpus, "-o", out, "--rate", 0, "--shard-size", size, "--workers", 1)
    assert column(out, "text") == TEXTS, ran.err
    assert fim_cli("verify", out, "--workers", 1, "--json").json["inputs_compared"]


@pytest.mark.parametrize("name", slow_except(FORMS, "powershell.jsonl"))
def test_samples_problems_and_results(tmp_path, name):
    problems = "--problems", saved(tmp_path / "p", name, PROBLEMS)
    first = eval_cli(saved(tmp_path / "s", name, SAMPLES), *problems, "--json").json
    rows = read_lines(first["results"])
    assert [(row["completion"], row["passed"]) for row in rows] == [
        (SAMPLES[0]["completion"], passed) for passed in (True, False)
    ]
    report = eval_cli("report", saved(tmp_path / "r", name, rows), *problems, "-o", tmp_path / "r.html", "--json").json
    assert report["runs"][0]["pass@1"] == 0.5


def test_a_results_file_scored_again_loses_its_old_verdicts(tmp_path):
    stale = {
        "task_id": "test/0",
        "completion": "    return 2",
        "passed": True,
        "result": "passed",
        "scored_completion": "x",
    }
    path = saved(tmp_path, "lines.json", [stale])
    for _ in range(2):
        assert eval_cli(path, "-o", path, "--json").json["pass@1"] == 0
    assert [sorted(row) for row in read_lines(path)] == [["cause", "completion", "passed", "result", "task_id"]]


@pytest.mark.slow
def test_samples_from_a_pipe(tmp_path):
    ran = run(
        BIN / "fim-eval",
        "/dev/stdin",
        "-o",
        tmp_path / "r.jsonl",
        "--json",
        input=lines([{"task_id": "test/0", "completion": " return "}]),
    )
    assert ran.json["pass@1"] == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_configs(tmp_path, corpus, out, encoding):
    (tmp_path / "my [c].TOML").write_bytes('\r\n# é\r\nSpm_Rate = 0.25\r\n\r\nspan = "LINE"'.encode(encoding))
    settings = fim_cli("transform", corpus, "-o", out, "--config", tmp_path / "my [c].TOML", "--json").json["settings"]
    assert (settings["spm_rate"], settings["span"]) == (0.25, "line")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'{"text": "a"}\n{"text": "b', "line 2: the last line is cut off"),
        (b'{"text": "a"}\n{"text": "\xe9"}\n', "line 2: .*not valid UTF-8"),
        (b'{\n "text": "a"\n}\n', "line 1: .*several lines"),
        (b'{"text": "a"}\r{"text": "b"}\r', "line 1: .*carriage return"),
        (b"{'text': 'a'}\n", "line 1: .*not valid JSON"),
        (b'[{"text": "a"},\n{"text": "b"}', "line 2: .*cut off"),
        (b'[{"text": "a"}]\n[{"text": "b"}]', "line 2: .*more after"),
        (b'{"a": ' + b"[" * 200 + b"]" * 200 + b"}", "line 1: .*100 levels"),
        (b'{"a": ' + b"[" * 10**6, "line 1: .*100 levels"),
        (b"[" * 10**6, "line 1: .*100 levels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_files_are_refused_by_line(tmp_path, data, message):
    (tmp_path / "f.jsonl").write_bytes(data)
    with pytest.raises(FimError, match=f"f.jsonl, {message}"):
        list(jsonl.read_records(tmp_path / "f.jsonl"))


@pytest.mark.slow
@pytest.mark.parametrize("opening", [b'{"text": "', b'[{"text": "'])
def test_an_endless_record_is_refused_in_bounded_memory(tmp_path, opening):
    path = tmp_path / "f.jsonl.gz"
    path.write_bytes(gzip.compress(opening) + gzip.compress(b"x" * 2**24) * 256)  # 4 GiB on one line
    tracemalloc.start()
    try:
        with pytest.raises(FimError, match="line 1: .*limit of 64 MiB"):
            list(jsonl.read_records(path))
        assert tracemalloc.get_traced_memory()[1] < 256 * 2**20
    finally:
        tracemalloc.stop()


def test_a_megabyte_on_one_line_and_a_million_spaces_go_through(gpt2, tmp_path, out):
    corpus = saved(tmp_path, "lines.json", [{"text": "=" * 10**6}, {"text": " " * 10**6 + "x"}])
    assert fim_cli("transform", corpus, "-o", out, "--level", "context", "--json").json["stats"]["documents"] == 2
    assert fim_cli("verify", out).code == 0
    samples = saved(tmp_path, "lines.ndjson", [{"task_id": "test/0", "completion": " " * 10**6 + "return "}])
    assert eval_cli(samples, "--json").json["pass@1"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("tokenizer", [(), ("--tokenizer", "o200k_base")])
def test_no_network_for_a_tokenizer(tmp_path, corpus, out, tokenizer):
    code = "import tiktoken.load, fim._cli.main as m\ndef fail(_): raise ConnectionError\ntiktoken.load.read_file = fail; m.main()"
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path), "TIKTOKEN_CACHE_DIR": str(tmp_path)}
    ran = run(sys.executable, "-c", code, "transform", corpus, "-o", out, "--level", "context", *tokenizer, env=offline)
    assert ran.refused("network", "'bytes'")
