"""Other benchmarks' records. Those made here follow the documented fields, and every download is from a loopback server."""

import functools
import gzip
import http.server
import io
import json
import lzma
import tarfile
import threading
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import eval_cli, read_lines, shared, slow_except, write_lines

from fim import FimError
from infilling_eval import Problem, benchmarks, evaluate, load_benchmark
from infilling_eval._benchmarks import catalog
from infilling_eval._benchmarks.loading import definition_of
from infilling_eval._benchmarks.problems import read_problems
from infilling_eval._benchmarks.registry import BENCHMARKS, find_benchmark

SETS = {
    each.name: each
    for family in catalog.FAMILIES
    for each in family.published
    if each.name in ("santacoder_fim", "crosscodeeval", "repoeval", "devbench")
}
ENDINGS = {"python": "py", "java": "java", "typescript": "tsx", "csharp": "cs"}
BM25 = "line_completion_rg1_bm25.jsonl"
LEVEL = "{}_level_completion_2k_context_codex.test.jsonl"


def santa(language="py", name="HumanEval_3_below_zero.json-L2", **changes):
    texts = {"prompt": "def f():\n  a = 1", "suffix": "\n  return a\n", "canonical_solution": "  a += 1"}
    return {"name": name, "language": language, **texts, "tests": "def check(candidate): pass"} | changes


def cceval(language="python", number=7, retrieved="# near\n", **changes):
    metadata = {"task_id": f"project_cc_{language}/{number}", "repository": "o-r-1", "file": f"s/a.{ENDINGS[language]}"}
    record = {"prompt": "x = y.", "groundtruth": "go();", "right_context": "\nz\n", "metadata": metadata}
    if retrieved:
        chunk = {"retrieved_chunk": "near", "filename": "b", "score": 1.5}
        record["crossfile_context"] = {"text": retrieved, "list": [chunk]}
    return record | changes


def repo_task(reference="    b()", **changes):
    metadata = {"task_id": "pytorch_rl/0", "ground_truth": reference, "fpath_tuple": ["pytorch_rl", "s", "a.py"]}
    return {"prompt": "def a():", "metadata": metadata | {"context_start_lineno": 0} | (changes or {"line_no": 1})}


def function_task(lineno=1, reference="    b()\n"):
    return repo_task(reference, task_id="pytorch--rl/idx", lineno=lineno, function_name="a")


def repoformer(**more):
    url = "https://example.org/pytorch/rl"
    metadata = {"task_id": "pytorch_rl/0", "filepath": "pytorch_rl/s/a.py", "repository": url, "url": url} | more
    texts = {"prompt": "a(", "groundtruth": "1)", "right_context": "\nb", "full_right_context": "\nb\nc"}
    return texts | {"full_left_context": "a(", "metadata": metadata, "crossfile_context": "# near\n"}


def dev(language="c_sharp", category="low_context", number="4"):
    names = {"id": number, "testsource": f"devbench-{category.replace('_', '-')}", "language": language}
    return names | {"prefix": "a(\n", "suffix": "\n)", "golden_completion": " 1", "assertions": "assert a"}


def without(record, *names):
    return {name: value for name, value in record.items() if name not in names}


def references(problems):
    return [{"task_id": problem.task_id, "completion": problem.canonical_solution} for problem in problems]


def ids(source):
    return [problem.task_id for problem in read_problems(source)]


CCEVAL = {"task_id": "project_cc_typescript/7", "prompt": "x = y.", "suffix": "\nz\n", "canonical_solution": "go();"}
CCEVAL |= {"language": "typescript", "repo": "o-r-1", "path": "s/a.tsx", "protocol": "cceval"}
REPOEVAL = {"task_id": "pytorch_rl/0", "prompt": "def a():", "canonical_solution": "    b()", "repo": "pytorch_rl"}
REPOEVAL |= {"path": "s/a.py", "protocol": "repoeval"}
# A file's name, its record, and the problem's fields.
CASES = [
    (
        "train",
        santa("js"),
        without(santa(), "name", "tests")
        | {"task_id": "SantaCoderFIM/javascript/HumanEval_3_below_zero.json-L2", "language": "javascript"}
        | {"path": "HumanEval_3_below_zero", "protocol": "santacoder"},
    ),
    ("line_completion", cceval("typescript", retrieved=None), CCEVAL),
    ("line_completion_rg1_bm25", cceval("typescript"), CCEVAL | {"retrieved": "# near\n"}),
    ("line_completion_oracle_bm25", cceval("typescript", retrieved="// o\n"), CCEVAL | {"retrieved": "// o\n"}),
    (LEVEL.format("line"), repo_task(), REPOEVAL | {"kind": "line"}),
    (LEVEL.format("api"), repo_task(), REPOEVAL | {"kind": "api"}),
    ("baseline", repo_task(), REPOEVAL),
    (
        "any",
        function_task(9.0, "    b()"),
        REPOEVAL | {"task_id": "RepoEval/function/pytorch_rl/s/a.py:9", "kind": "function"},
    ),
    (
        "python_api_completion_sparse_oracle",
        repoformer(),
        REPOEVAL
        | {"prompt": "a(", "suffix": "\nb\nc", "canonical_solution": "1)", "retrieved": "# near\n"}
        | {"kind": "api", "protocol": "qwen-lines"},
    ),
    (
        "any",
        dev(),
        {"task_id": "c_sharp/low_context/4", "prompt": "a(\n", "suffix": "\n)", "canonical_solution": " 1"}
        | {"language": "csharp", "kind": "low_context", "protocol": "devbench"},
    ),
]


@pytest.mark.parametrize(("name", "record", "fields"), CASES)
def test_a_record_reads_alike_in_every_format_and_scores_by_its_protocol(tmp_path, name, record, fields):
    line = json.dumps(record).encode() + b"\n"
    forms = {"jsonl": line, "jsonl.gz": gzip.compress(line), "jsonl.xz": lzma.compress(line)}
    for ending, data in (forms | {"json": json.dumps([record], indent=1).encode()}).items():
        (tmp_path / f"{name}.{ending}").write_bytes(data)
    pq.write_table(pa.Table.from_pylist([record]), tmp_path / f"{name}.parquet")
    expected = Problem(**fields)
    for file in tmp_path.iterdir():
        assert read_problems(file) == [expected]
    assert read_problems([expected.to_dict()]) == [expected]
    report = evaluate(references([expected]), problems=tmp_path / f"{name}.parquet")
    assert (report.protocol, report.exact_match) == (fields["protocol"], 1)


@pytest.mark.parametrize(
    "record", [santa(), cceval(), repo_task(), repoformer(), dev(), {"next_line": "", "repo_name": ""}]
)
def test_our_own_record_is_never_taken_for_another_kind(record):
    [with_tests] = load_benchmark("test")
    assert read_problems([record | with_tests.to_dict()]) == [with_tests]
    own = {"task_id": "mine/1", "prompt": "p", "suffix": "s", "canonical_solution": "m", "language": "go"}
    assert read_problems([record | own]) == [Problem(**own)]
    assert read_problems([santa(), record | own])[1] == Problem(**own)


@pytest.mark.parametrize("empty", ["", {}, None, {"text": None, "list": None}])
def test_retrieval_that_found_nothing(empty):
    assert read_problems([cceval(crossfile_context=empty)])[0].retrieved == ""


def test_an_id_does_not_depend_on_the_other_records():
    records = [
        santa(),
        santa("java"),
        santa(name="f"),
        santa(name="f", prompt="def f():"),
        function_task(1),
        function_task(5),
    ]
    assert ids(records) == [ids([record])[0] for record in records]
    assert [problem.path for problem in read_problems(records[:4])] == ["HumanEval_3_below_zero"] * 2 + ["f"] * 2


def test_different_records_for_one_place_are_numbered_with_a_warning():
    benchmark = find_benchmark([function_task(reference=text) for text in "abc"])
    assert [task_id.partition(":")[2] for task_id in benchmark.problems] == ["1", "1#2", "1#3"]
    assert sum("#2" in warning for warning in benchmark.warnings) == 1


@pytest.mark.parametrize(
    ("records", "words"),
    [
        ([santa(), santa()], ["twice", "line 1"]),
        ([repo_task("a"), repo_task("b")], ["'pytorch_rl/0' of RepoEval is there twice"]),
        ([santa(), santa("ruby")], ["'ruby'", "javascript"]),
        ([santa(), santa(suffix=None)], ["'suffix' is null"]),
        ([santa(), without(santa("js"), "canonical_solution")], ["no 'canonical_solution'"]),
        ([cceval(), without(cceval(), "metadata")], ["no 'metadata'"]),
        ([cceval(), cceval(metadata=[])], ["'metadata' is []"]),
        ([cceval(), cceval(metadata={"task_id": "a", "file": "a.txt"})], ["metadata", "'a.txt'"]),
        ([cceval(), cceval(number=8, crossfile_context={"list": []})], ["crossfile_context", "no 'text'"]),
        ([cceval(), cceval(number=8, crossfile_context=["a"])], ["'crossfile_context' is ['a']"]),
        ([repo_task(), repo_task(fpath_tuple="a/b.py")], ["'fpath_tuple' is 'a/b.py'"]),
        ([function_task(), function_task(2.5)], ["'lineno' is 2.5"]),
        ([dev(), without(repo_task(), "prompt")], ["no 'prompt'"]),
        ([dev(), without(dev(), "id")], ["no 'id'"]),
        ([dev(), {"repo_name": "r", "cropped_code": "", "next_line": ""}], ["RepoBench, which is not supported"]),
        ([dev(), {"task_id": "a", "prompt": "", "protocol": "ccevl"}], ["'ccevl'", "Did you mean 'cceval'"]),
    ],
)
def test_a_bad_record_is_named_with_its_file_and_line(tmp_path, records, words):
    problems = write_lines(tmp_path / "p.jsonl", records)
    assert eval_cli(write_lines(tmp_path / "s.jsonl", []), "--problems", problems).refused(
        f"{problems}, line 2", *words
    )


def test_a_bad_parquet_file_names_the_row(tmp_path):
    pq.write_table(pa.Table.from_pylist([santa(), santa(prompt=None)]), tmp_path / "p.parquet")
    with pytest.raises(FimError, match="p.parquet, row 2: 'prompt' is null"):
        read_problems(tmp_path / "p.parquet")
    (tmp_path / "p.parquet").write_bytes((tmp_path / "p.parquet").read_bytes()[:-9])
    with pytest.raises(FimError, match="cut off"):
        read_problems(tmp_path / "p.parquet")


def test_a_records_own_protocol_may_be_spelt_freely():
    assert read_problems([{"task_id": "a", "prompt": "", "protocol": "Qwen_Lines"}])[0].protocol == "qwen-lines"


def test_repoformers_function_tasks_warn_that_qwen_scores_them_otherwise():
    assert find_benchmark([repoformer()]).warnings == ()
    assert "parsed bodies" in find_benchmark([repoformer(function_name="a")]).warnings[0]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def files_of(name):
    """A small set in the published layout, and the ids that its name should give."""
    if name == "santacoder_fim":
        stream = io.BytesIO()
        pq.write_table(pa.Table.from_pylist([santa(name="f-L1"), santa("js", "f-L1")]), stream)
        files = {"train-00000-of-00001-b6ec1fdd66018baa.parquet": stream.getvalue()}
        return files, ["SantaCoderFIM/python/f-L1", "SantaCoderFIM/javascript/f-L1"]
    if name == "crosscodeeval":
        kinds = {"line_completion.jsonl": None, BM25: "# near\n", "line_completion_oracle_bm25.jsonl": "# answer\n"}
        files = {f"{x}/{file}": lines(cceval(x, retrieved=text)) for x in ENDINGS for file, text in kinds.items()}
        return files, [f"project_cc_{language}/7" for language in ENDINGS]
    if name == "repoeval":
        files = {LEVEL.format(kind): lines(repo_task(kind)) for kind in ("line", "api")}
        files[LEVEL.format("function")] = lines(function_task())
        files[LEVEL.format("function").replace("2k", "4k")] = lines(function_task() | {"prompt": "longer"})
        return files, [
            "RepoEval/line/pytorch_rl/0",
            "RepoEval/api/pytorch_rl/0",
            "RepoEval/function/pytorch_rl/s/a.py:1",
        ]
    parts = [file.split("/")[:2] for file in SETS["devbench"].files]
    files = {f"{x}/{kind}/{kind}.jsonl": lines(without(dev(x, kind), "testsource")) for x, kind in parts}
    return files, [f"{x}/{kind}/4" for x, kind in parts]


def packed(name, files):
    """The files as they are served."""
    stream = io.BytesIO()
    if name == "crosscodeeval":
        with tarfile.open(fileobj=stream, mode="w:xz", preset=0) as archive:
            for path, data in files.items():
                member = tarfile.TarInfo(f"./{path}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        return {"crosscodeeval_data.tar.xz": stream.getvalue()}
    if name == "repoeval":
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, data in files.items():
                archive.writestr(f"datasets/{path}", data)
                archive.writestr(f"__MACOSX/datasets/._{path}", b"\0")
        return {"datasets.zip": stream.getvalue()}
    return files


def put(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    return folder


@pytest.mark.parametrize("name", SETS)
def test_a_published_tree_is_read_as_a_folder(tmp_path, name):
    files, expected = files_of(name)
    others = {"samples.jsonl": lines({"task_id": "a", "completion": ""}), "a.json": b'{\n"a": 1}', "LICENSE": b"MIT"}
    benchmark = find_benchmark(put(tmp_path, files | others | {".git/a.jsonl": b"?"}))
    assert sorted(benchmark.problems) == sorted(expected)
    assert {problem.retrieved for problem in benchmark.problems.values()} <= {"", "# near\n"}
    assert ("several files" in benchmark.warnings[0]) == (name in ("crosscodeeval", "repoeval"))


def test_a_folder_is_refused_if_it_is_ambiguous_damaged_or_empty(tmp_path):
    with pytest.raises(FimError, match="holds no problems"):
        read_problems(tmp_path)
    put(tmp_path, {"line_completion.jsonl": lines(cceval()), "line_completion_oracle_bm25.jsonl": lines(cceval())})
    with pytest.raises(FimError, match="oracle_bm25.jsonl, line 1.*twice.*line_completion.jsonl, line 1"):
        read_problems(tmp_path)
    put(tmp_path, {"line_completion_oracle_bm25.jsonl": lines(cceval())[:30]})
    with pytest.raises(FimError, match="oracle_bm25.jsonl, line 1: the last line is cut off"):
        read_problems(tmp_path)


@pytest.mark.parametrize("name", ["crosscodeeval", "repoeval"])
def test_an_archive_as_problems_is_named_as_one(tmp_path, name):
    [archive] = put(tmp_path, packed(name, files_of(name)[0])).iterdir()
    with pytest.raises(FimError, match="is an archive. Unpack it"):
        read_problems(archive)


@pytest.fixture
def requests(tmp_path, monkeypatch):
    """Each name is downloaded from tmp_path/served. This gives the paths that were asked for."""
    asked = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    monkeypatch.setenv("FIM_DATA_DIR", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    handler = functools.partial(Handler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        for name, published in SETS.items():
            local = published._replace(url=f"http://127.0.0.1:{server.server_port}")
            monkeypatch.setitem(BENCHMARKS, name, definition_of(local))
        yield asked
        server.shutdown()


def cached_files(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.mark.parametrize("name", slow_except(SETS, "crosscodeeval"))
def test_a_set_is_downloaded_once_and_again_if_its_copy_is_damaged(tmp_path, requests, name):
    files, expected = files_of(name)
    served = packed(name, files)
    put(tmp_path / "served", served)
    assert (benchmarks()[name]["data"], benchmarks()[name]["ready"], requests) == ("download", False, [])
    problems = load_benchmark(name)
    assert [problem.task_id for problem in problems] == expected
    assert {problem.retrieved for problem in problems} == {"# near\n" if name == "crosscodeeval" else ""}
    report = evaluate(references(problems))
    assert (report.benchmark, report.protocol, report.exact_match) == (name, BENCHMARKS[name].protocol, 1)
    assert "only part of" in report.warnings[0]
    assert (benchmarks()[name]["data"], len(requests)) == ("cache", len(served))
    cached_files(tmp_path)[0].write_bytes(b"damaged")
    assert load_benchmark(name) == load_benchmark(name) == problems
    assert len(requests) == 2 * len(served)


@pytest.mark.parametrize("name", slow_except(SETS, "repoeval"))
@pytest.mark.parametrize("fault", ["absent", "page", "cut off", "other records"])
def test_a_bad_download_is_refused_and_not_cached(tmp_path, requests, name, fault):
    files, _ = files_of(name)
    if fault == "other records":
        files = dict.fromkeys(files, lines({"task_id": "a", "prompt": ""}))
    for path, data in packed(name, files).items():
        if fault != "absent":
            put(
                tmp_path / "served",
                {path: {"page": b"<html>Log in", "cut off": data[: len(data) // 2]}.get(fault, data)},
            )
    assert eval_cli("build", "--benchmark", name, "-o", tmp_path / "p.jsonl").refused(name, "FIM_DATA_DIR", "127.0.0.1")
    assert cached_files(tmp_path) == []


@pytest.mark.parametrize("name", slow_except(SETS, "repoeval"))
@pytest.mark.parametrize("form", ["as served", "unpacked", "compressed"])
def test_the_data_folder_comes_first_in_each_layout(tmp_path, requests, monkeypatch, name, form):
    files, expected = files_of(name)
    if form == "as served":
        files = packed(name, files)
    elif form == "compressed" and name != "santacoder_fim":
        files = {f"{path}.gz": gzip.compress(data) for path, data in files.items()}
    for number, folder in enumerate(["", name, f"benchmarks/{name}/{SETS[name].folders[0]}"]):
        monkeypatch.setenv("FIM_DATA_DIR", str(tmp_path / str(number)))
        put(tmp_path / str(number) / folder, files)
        assert [problem.task_id for problem in load_benchmark(name)] == expected
        assert (benchmarks()[name]["data"], benchmarks()[name]["lacking"]) == ("FIM_DATA_DIR", [])
    assert requests == []


def test_an_archive_is_preferred_to_a_part_and_is_unpacked_again_when_it_changes(tmp_path, requests):
    files, expected = files_of("crosscodeeval")
    put(tmp_path / "data", {f"java/{BM25}": files[f"java/{BM25}"]})
    assert [problem.language for problem in load_benchmark("crosscodeeval")] == ["java"]
    assert "partly in FIM_DATA_DIR" in eval_cli("benchmarks").out
    put(tmp_path / "data", packed("crosscodeeval", files))
    assert len(load_benchmark("crosscodeeval")) == len(expected)
    put(tmp_path / "data", packed("crosscodeeval", files | {f"java/{BM25}": lines(cceval("java"), cceval(prompt=1))}))
    with pytest.raises(FimError, match=f"crosscodeeval_data.tar.xz/java/{BM25}, line 2: 'prompt' is 1"):
        load_benchmark("crosscodeeval")


def test_a_file_with_a_common_name_is_taken_only_if_its_records_are_the_sets(tmp_path, requests):
    put(
        tmp_path / "data",
        {"tasks.jsonl": lines({"task_id": "a", "prompt": ""}), "fim_singleline.jsonl": lines(santa())},
    )
    assert [benchmarks()[name]["data"] for name in ("devbench", "santacoder_fim")] == ["download", "FIM_DATA_DIR"]


def test_a_whole_part_scores_without_a_warning_only_as_problems(tmp_path, requests):
    file = write_lines(tmp_path / "data" / LEVEL.format("function"), map(function_task, range(455)))
    assert find_benchmark(file).warnings == ()
    assert "0 of 1,600 line tasks, 0 of 1,600 api tasks." in find_benchmark("repoeval").warnings[0]
    assert "not the same as RepoEval" in find_benchmark(map(function_task, range(456))).warnings[0]


def test_building_or_reporting_a_part_of_a_set_warns(tmp_path, requests):
    write_lines(tmp_path / "data" / LEVEL.format("function"), map(function_task, range(3)))
    words = "3 of 455 function tasks"
    built = eval_cli("build", "--benchmark", "repoeval", "-o", tmp_path / "built.jsonl", "--json")
    assert built.json["published"] is False
    assert words in built.err
    assert words in built.json["warnings"][0]
    assert words in eval_cli("build", "--benchmark", "repoeval", "-o", tmp_path / "built.jsonl").err

    results = [tmp_path / "a.jsonl", tmp_path / "b.jsonl"]
    for file in results:
        evaluate(references(load_benchmark("repoeval")), output=file)
    assert eval_cli("report", *results, "-o", tmp_path / "page.html").err.count(words) == 1
    assert words in (tmp_path / "page.html").read_text()


def test_the_listing_says_what_is_missing_or_wrong(tmp_path, requests):
    put(tmp_path / "data", {"HumanEval-RandomSpanInfillingLight.jsonl.gz": b"altered"} | files_of("crosscodeeval")[0])
    listing = eval_cli("benchmarks", "--json").json
    assert listing == benchmarks()
    assert list(listing) == list(BENCHMARKS)
    ready = {name for name in listing if listing[name]["ready"]}
    assert ready == {"single_line", "multi_line", "random_span", "humaneval", "test", "crosscodeeval"}
    assert [listing[name]["tasks"] for name in SETS] == [4792, 9928, 3655, 1800]
    printed = eval_cli("benchmarks").out
    assert all(words in printed for words in ("not the published", "Downloads http://127.0.0.1"))
    assert (requests, cached_files(tmp_path)) == ([], [])


@pytest.mark.parametrize(
    ("task_id", "words"),
    [
        ("HumanEval_3_below_zero.json-L2", "SantaCoderFIM/LANGUAGE/NAME"),
        ("deepmind--tracr/idx", "RepoEval/function/PATH:LINE"),
        ("pytorch_rl/0", "RepoEval/api/pytorch_rl/0"),
        ("4", "LANGUAGE/CATEGORY/ID"),
    ],
)
def test_a_published_id_that_repeats_names_no_benchmark_and_is_explained(requests, task_id, words):
    for problems in (None, [function_task()]):
        with pytest.raises(FimError, match=rf"samples\[0\].*{words}"):
            evaluate([{"task_id": task_id, "completion": ""}], problems=problems)
    assert requests == []


def real_records(path):
    return [json.loads(line) for line in gzip.decompress(shared(path).read_bytes()).splitlines()]


def test_devbenchs_real_records_by_name_and_as_its_tree(tmp_path, requests, monkeypatch):
    records = real_records("devbench/tasks.jsonl.gz")
    monkeypatch.setenv("FIM_DATA_DIR", str(shared("devbench").parent))
    benchmark = find_benchmark("devbench")
    found = [(p.task_id, p.prompt, p.suffix, p.canonical_solution) for p in benchmark.problems.values()]
    assert found == [(r["task_id"], r["prefix"], r["suffix"], r["golden_completion"]) for r in records]
    assert benchmark.warnings == ()
    for start in range(0, 1800, 50):
        language, kind, _ = records[start]["task_id"].split("/")
        raw = [without(record, "task_id") for record in records[start : start + 50]]
        write_lines(tmp_path / "tree" / language / kind / f"{kind}.jsonl", raw)
    assert find_benchmark(tmp_path / "tree").problems == benchmark.problems
    assert "other versions" in find_benchmark([records[0] | {"golden_completion": ""}, *records[1:]]).warnings[0]


@pytest.mark.slow
def test_devbenchs_recorded_completions_find_their_benchmark(tmp_path, requests, monkeypatch):
    monkeypatch.setenv("FIM_DATA_DIR", str(shared("devbench")))
    summary = eval_cli(shared("devbench/completions-gpt-4o.jsonl.gz"), "-o", tmp_path / "r.jsonl", "--json").json
    assert (summary["benchmark"], round(summary["exact_match"] * 1800)) == ("devbench", 903)


def test_every_score_on_a_part_of_repoeval_warns(tmp_path, requests):
    records = real_records(f"repoeval/{LEVEL.format('function')}.gz")[:330]
    write_lines(tmp_path / "data/repoeval" / LEVEL.format("function"), records)
    eval_cli("build", "--benchmark", "repoeval", "-o", tmp_path / "built.jsonl")
    built = read_lines(tmp_path / "built.jsonl")
    assert [(r["prompt"], r["canonical_solution"]) for r in built] == [
        (r["prompt"], r["metadata"]["ground_truth"]) for r in records
    ]
    samples = write_lines(tmp_path / "s.jsonl", references(read_problems(built)))
    for flags in [(), ("--problems", tmp_path / "built.jsonl"), ("--problems", tmp_path / "data")]:
        ran = eval_cli(samples, *flags, "--json")
        assert ran.json["exact_match"] == 1
        assert "330 of 455 function tasks" in ran.err


@pytest.mark.parametrize(("count", "whole_size"), [(100, 300), (300, 300), (301, 301)])
def test_a_part_of_a_language_is_measured_against_the_published_count(count, whole_size):
    records = [dev(number=str(number)) for number in range(count)]
    as_built = [problem.to_dict() for problem in read_problems(records)]
    assert find_benchmark(records).whole_size() == find_benchmark(as_built).whole_size() == whole_size
    report = evaluate(references(read_problems(records)), problems=records)
    assert (report.partial, report.benchmark_tasks) == (count < whole_size, whole_size)


PREDICTIONS = {
    "cceval": (cceval(), {"pred": "go();\nmore", "task_id": "project_cc_python/7"}),
    "repoeval": (repo_task(), {"prompt": "# retrieved\ndef a():", "choices": [{"text": "b()\nmore"}]}),
    "santacoder-qwen": (santa(), {"input": "<|fim_prefix|>", "model_gen": "\n  a += 1\nmore"}),
}


@pytest.mark.parametrize("protocol", PREDICTIONS)
def test_a_benchmarks_own_predictions_are_scored_with_or_without_its_problems(tmp_path, protocol):
    record, added = PREDICTIONS[protocol]
    path = write_lines(tmp_path / "prediction.jsonl", [record | added])
    summary = eval_cli(path, "--protocol", protocol, "--json").json
    page = eval_cli("report", summary["results"], "-o", tmp_path / "page.html", "--json").json
    assert summary["exact_match"] == page["runs"][0]["exact_match"] == 1
    assert evaluate(path, problems=[record], protocol=protocol).exact_match == 1
    twice = evaluate([record | added] * 2, protocol=protocol)
    assert (twice.tasks, twice.samples, twice.exact_match) == (1, 2, 1)


def test_a_prediction_may_have_only_its_id():
    assert evaluate([{"task_id": "project_cc_python/7", "pred": "go();"}], problems=[cceval()]).exact_match == 1


@pytest.mark.parametrize(
    ("line", "error"),
    [
        (repo_task() | {"choices": []}, "'choices' is"),
        (repo_task() | {"choices": [{"text": None}]}, "'text' is null"),
        (repo_task("other()") | {"choices": [{"text": ""}]}, "no tasks"),
    ],
)
def test_a_prediction_without_a_text_or_for_another_task_is_refused(line, error):
    with pytest.raises(FimError, match=error):
        evaluate([line], problems=[repo_task()])
