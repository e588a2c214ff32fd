"""`fim-eval build --from FOLDER`: a benchmark from the user's own code."""

import gzip
import json
import os
import random
import re
import shlex
import shutil
import subprocess
from collections import Counter

import pytest
from mock_server import serving
from support import ROOT, STDLIB, eval_cli, fim_cli, read_lines, rows_of, write_lines, write_tree

import fim
from infilling_eval import Problem, build, evaluate
from infilling_eval._build.from_folder import is_in_prompt

ALL = 10**6  # a count that takes every line
LICENCE = "# Copyright 2020 The Shop Authors. All rights reserved.\n# Licensed under the Apache License, Version 2.0, and with no warranty of any kind at all.\n"


def code(name, functions=3):
    """No line of it is in the code of another name."""
    return "".join(
        f"def {name}_{n}(items, limit):\n    {name}_total = sum(items) + {n}\n    return min({name}_total, limit * {n})\n\n"
        for n in range(functions)
    )


def line_of(task):
    return int(task.task_id.split(":")[-2])


def lines_of(tasks):
    """Each line that a middle takes from, by the ids."""
    spans = ((task, max(len(task.canonical_solution.lstrip("\n").encode().splitlines()), 1)) for task in tasks)
    return {(task.path, line_of(task) + offset) for task, count in spans for offset in range(count)}


@pytest.fixture(scope="module")
def sources():
    paths = [*sorted(STDLIB.glob("json/*.py")), *sorted(STDLIB.glob("tomllib/*.py"))]
    return {path.relative_to(STDLIB).as_posix(): path.read_text("utf-8") for path in paths}


@pytest.fixture(scope="module")
def library(tmp_path_factory, sources):
    return write_tree(tmp_path_factory.mktemp("own") / "lib", sources)


@pytest.fixture
def shop(tmp_path):
    return write_tree(tmp_path / "shop", {f"{name}.py": code(name) for name in ("cart", "tax", "stock")})


@pytest.mark.slow
def test_tasks_are_pieces_of_their_files_in_the_stated_mix(library, sources):
    tasks = build(source=library, count=300, max_tokens=400, max_middle_tokens=60, tokenizer="bytes", context="similar")
    assert len({task.task_id for task in tasks}) == len({(task.path, line_of(task)) for task in tasks}) == 300
    for task in tasks:
        before = "".join(sources[task.path].splitlines(keepends=True)[: line_of(task) - 1])
        opening = task.prompt + re.match("\n*", task.canonical_solution)[0]
        start = len(before) + len(opening.rpartition("\n")[2]) - len(opening)
        whole = task.prompt + task.canonical_solution + task.suffix
        assert sources[task.path].startswith(whole, start)
        assert task.canonical_solution.strip()
        assert len(task.canonical_solution.encode()) <= 60
        assert len((whole + "".join(file.path + file.text for file in task.files)).encode()) <= 400
        assert all(file.path != task.path and file.text in sources[file.path] for file in task.files)
        assert (task.repo, task.language) == ("lib", "python")
    assert any(task.files for task in tasks)
    kinds = Counter(task.kind for task in tasks)
    assert kinds.keys() == {"cursor", "line", "block", "syntax", "newline", "multiline", "brackets"}
    assert abs(kinds["cursor"] / 300 - 35 / 90) < 0.1


@pytest.mark.slow
def test_a_models_tokenizer_gives_exact_lengths(library):
    from tokenizers import Tokenizer

    path = ROOT / "tests/release/inputs/byte_level.json"
    tasks = build(source=library, count=30, max_tokens=300, tokenizer=path)
    encode = Tokenizer.from_file(str(path)).encode
    sizes = [sum(len(encode(text)) for text in (t.prompt, t.canonical_solution, t.suffix)) for t in tasks]
    assert 290 < max(sizes) <= 300


def test_empty_middles_come_only_when_asked_for(shop):
    assert {task.canonical_solution for task in build(source=shop, middle="empty")} == {""}


@pytest.mark.slow
def test_a_count_is_spread_and_a_smaller_one_is_the_start_of_a_larger(library):
    larger = build(source=library, count=150)
    most = Counter(task.path for task in build(source=library, count=ALL, max_tokens=256))
    for count in (1, 4, 9, 10, 37, 149):
        tasks = build(source=library, count=count)
        assert tasks == larger[:count]
        taken = Counter(task.path for task in tasks)
        assert all(taken[path] >= min(max(taken.values()) - 1, most[path]) for path in most)
    assert build(source=library, count=9, seed=1) != larger[:9]


def test_too_large_a_count_says_why_and_the_default_does_not(shop, tmp_path):
    ran = eval_cli("build", "--from", shop, "-o", tmp_path / "t.jsonl", "--count", 100, "--json")
    assert ran.json["tasks"] == 27
    assert "--count is 100, but there are only 27" in ran.err
    assert build(source=shop).summary["warnings"] == []


def test_only_the_files_that_are_needed_are_read(tmp_path):
    folder = write_tree(tmp_path / "many", {f"f{n}.py": code(f"f{n}", 1) for n in range(40)})
    summary = build(source=folder, count=5).summary
    assert (summary["files"], summary["files_looked_at"], summary["folder_files"]) == (5, 5, 40)


def test_ids_follow_only_their_own_file(shop, tmp_path, monkeypatch):
    def middles(folder, **options):
        return {task.task_id: (task.path, task.canonical_solution) for task in build(source=folder, **options)}

    before = middles(shop)
    monkeypatch.chdir(shutil.copytree(shop, tmp_path / "clone"))
    assert middles(".") == middles("../clone/") == middles(shop, context="similar") == before
    write_tree(shop, {"tax.py": code("tax").replace("+ 1", "- 1"), "aaa.py": code("aaa")})
    after = middles(shop)
    assert before.keys() & after.keys() == {name for name, (path, _) in before.items() if path != "tax.py"}
    other_seed = middles(shop, seed=5)
    assert all(other_seed[name] == after[name] for name in other_seed.keys() & after.keys())


def test_the_filters_keep_files_out_of_tasks_and_context(shop):
    secret = code("cart").replace("limit", "cap") + 'KEY = "ghp_' + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6" + '"\n'
    dropped = {"node_modules/x.js": code("cart", 4), "keys.py": secret, "tests/t.py": code("cart", 5)}
    write_tree(shop, dropped | {"copy.py": code("tax"), "LICENSE": LICENCE, "a\nb.py": code("odd")})
    tasks = build(source=shop, context="similar", exclude="tests/")
    shown = {task.path for task in tasks} | {file.path for task in tasks for file in task.files}
    assert shown <= {"cart.py", "tax.py", "stock.py", "copy.py"}
    assert len({task.path for task in tasks}) == 3
    assert "could not be read" in tasks.summary["warnings"][0]
    assert {task.path for task in build(source=shop, filter="none")} >= {*dropped, "copy.py", "tax.py"}


def test_a_near_copy_of_the_file_is_not_its_context(tmp_path):
    files = {}
    for name in ("cart", "tax", "stock"):
        text = code(name, 6)
        files[f"v1/{name}.py"] = text
        files[f"v2/{name}.py"] = text.replace("sum(items) + 3", "len(items)")
        files[f"fork/{name}.py"] = "# Forked for our own needs.\n" + text
        files[f"tabs/{name}.py"] = text.replace("    ", "\t")
    tasks = build(source=write_tree(tmp_path / "r", files), count=36, middle="line", context="similar")
    assert {task.path for task in tasks} == set(files)
    for task in tasks:
        assert task.files
        assert os.path.basename(task.path) not in [os.path.basename(file.path) for file in task.files]


def test_the_middle_has_no_say_in_the_context(tmp_path):
    files = {"a.py": "first = 1\nrare_helper(second)\n", "b.py": "def rare_helper(second):\n    pass\n"}
    tasks = build(source=write_tree(tmp_path / "r", files), middle="line", context="similar")
    shown = {line_of(task): [file.path for file in task.files] for task in tasks if task.path == "a.py"}
    assert shown == {1: ["b.py"], 2: []}


def test_no_task_spells_any_presets_token(tmp_path):
    files = {"a.py": code("a", 20) + "END = '<|fim_middle|>'\n" + code("b", 20), "c.py": "a_total = '<EOT>'\n"}
    tasks = build(source=write_tree(tmp_path / "r", files), max_tokens=200, context="similar")
    assert min(map(line_of, tasks)) < 81 < max(map(line_of, tasks))
    assert not re.search("fim_middle|EOT", json.dumps([task.to_dict() for task in tasks]))
    assert tasks.summary["left_out"] == {"spelling_files": 1}


def test_prose_gives_tasks_only_where_it_is_named(shop):
    write_tree(shop, {f"{n}.md": f"Notes on the topic {n}\n" * 9 for n in range(3)})
    assert build(source=shop).summary["left_out"]["not_code_files"] == 3
    assert {task.language for task in build(source=shop, include=["*.md"])} == {"markdown"}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"prompt": "  y = f(x)  # as before\n"}, True),
        ({"suffix": "y = f(x)"}, True),
        ({"files": [{"path": "b.py", "text": "\ty = f(x)\r\n"}]}, True),
        ({"retrieved": "# y = f(x)\n"}, True),
        ({"prompt": "y = ", "suffix": "f(x)"}, False),
        ({"prompt": "y = f(X)\n"}, False),
        ({"prompt": "a \n b", "canonical_solution": " \n"}, False),
        ({"canonical_solution": None}, False),
    ],
)
def test_the_rule_for_copying(fields, expected):
    problem = Problem(**{"task_id": "t", "prompt": "", "canonical_solution": "    y = f(x)\n"} | fields)
    assert is_in_prompt(problem) is expected


@pytest.mark.slow
def test_the_printed_commands_lead_to_a_full_score(library, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = ("build", "--from", library, "-o", "my tasks.jsonl", "--count", 40, "--context", "imports")
    summary, ran = eval_cli(*flags, "--json").json, eval_cli(*flags)
    records = read_lines("my tasks.jsonl")
    shown = [[r["prompt"], r["suffix"], *(file["text"] for file in r.get("files", []))] for r in records]
    copies = [
        any(r["canonical_solution"].strip() in text for text in own) for r, own in zip(records, shown, strict=True)
    ]
    assert [record["in_prompt"] for record in records] == copies
    assert 0 < summary["in_prompt"] == sum(copies) < 40
    assert f"{sum(copies)} middles" in ran.out
    assert build(source=library, count=40, context="imports").summary == summary | {"output": None}

    def answer(body):
        """A model that knows every task."""
        known = (
            r for r in records if body["prompt"].endswith(f"{r['prompt']}<|fim_suffix|>{r['suffix']}<|fim_middle|>")
        )
        return next(known, {}).get("canonical_solution", "")

    generate, score = (shlex.split(line)[1:] for line in ran.out.splitlines()[-2:])
    with serving("test", says=answer) as server:
        words = [{"URL": server.url, "PRESET": "qwen"}.get(word, word) for word in generate]
        assert eval_cli(*words, "--retries", 0).code == 0
    report = eval_cli(*score, "--json").json
    assert (report["exact_match"], report["edit_similarity"], report["tasks"]) == (1, 1, 40)
    assert report["benchmark_sha256"] == summary["sha256"]
    silent = [{"task_id": record["task_id"], "completion": ""} for record in records]
    assert evaluate(silent, problems="my tasks.jsonl").exact_match == 0


@pytest.mark.slow
def test_nothing_that_fim_eval_wrote_feeds_a_later_build_or_pairs(shop, out, monkeypatch):
    monkeypatch.chdir(shop)
    options = {"source": ".", "context": "similar", "filter": "none"}
    first = build(output="bench", **options)
    build(output="other.jsonl.gz", seed=1, **options)
    with serving("test", says=lambda body: "cart_total") as server:
        model = ("--backend", "openai", "--model", "m", "--preset", "qwen", "--base-url", server.url)
        assert eval_cli("generate", "--problems", "bench", "-o", "samples.jsonl", *model).code == 0
    assert eval_cli("score", "samples.jsonl", "--problems", "bench", "-o", "results.jsonl").code == 0
    assert eval_cli("report", "results.jsonl", "--problems", "bench", "-o", "page.html").code == 0
    again = build(output="bench", **options)
    assert again == first
    assert again.summary["left_out"]["eval_files"] == 7
    assert len(gzip.decompress((shop / "other.jsonl.gz").read_bytes()).splitlines()) == 27
    assert fim_cli("pairs", ".", "-o", out, "--tokenizer", "bytes", "--context", "similar", "--workers", 1).code == 0
    paths = {each["path"] for row in rows_of(out) for each in [row, *row["files"]]}
    assert paths == {"cart.py", "tax.py", "stock.py"}
    assert len(read_lines(out / "ignored.jsonl")) == 7


def test_the_output_replaces_only_problems(shop, tmp_path):
    write_tree(shop, {"__init__.py": "", "new.jsonl": ""})
    write_lines(
        tmp_path / "samples.jsonl", [{"task_id": "a", "prompt": "", "canonical_solution": "", "completion": ""}]
    )
    (tmp_path / "link.jsonl").symlink_to(shop / "tax.py")
    for path in (shop / "cart.py", shop / "__init__.py", tmp_path / "samples.jsonl", tmp_path / "link.jsonl"):
        before = path.read_bytes()
        assert eval_cli("build", "--from", shop, "-o", path).refused("would replace", "another -o")
        assert path.read_bytes() == before
    for flags in (("--from", shop), ("--benchmark", "test"), ("--from", shop)):
        assert eval_cli("build", *flags, "-o", shop / "new.jsonl").code == 0


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("", ["--benchmark", "--from FOLDER"]),
        ("--from nowhere", ["nowhere", "does not exist"]),
        ("--from shop/tax.py", ["not a folder", "--benchmark"]),
        ("--from shop --benchmark single_line", ["is a folder", "--middle"]),
        ("--from shop --spans-per-problem 2", ["--count"]),
        ("--benchmark single_line --count 2", ["--count applies to --from FOLDER"]),
        ("--benchmark single_line --max-middle-tokens 9", ["--max-middle-tokens applies"]),
        ("--from shop --count 0", ["--count is 0"]),
        ("--from shop --middle lin", ["Did you mean 'line'"]),
        ("--from shop --context-tokens 50", ["--context imports"]),
        ("--from shop --include *.go", ["No task", "3 files by --include"]),
    ],
)
def test_mistakes_are_refused_with_a_remedy(shop, monkeypatch, flags, words):
    monkeypatch.chdir(shop.parent)
    assert eval_cli("build", *flags.split(), "-o", "t.jsonl").refused(*words)
    assert not os.path.exists("t.jsonl")


# --since


def git(folder, *arguments):
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
    return subprocess.run(
        ["git", "-C", folder, *identity, *arguments], check=True, capture_output=True, text=True
    ).stdout


def commit(folder, files=None):
    write_tree(folder, files or {})
    if not (folder / ".git").exists():
        git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "A step", "--allow-empty")
    return folder


@pytest.fixture
def repo(shop, tmp_path, monkeypatch):
    if not shutil.which("git"):
        pytest.skip("git is not installed.")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    return commit(shop)


def new_lines(folder, since="HEAD", **options):
    return lines_of(build(source=folder, since=since, count=ALL, max_tokens=256, **options))


@pytest.mark.slow
def test_three_new_lines_are_found_in_a_large_file(repo):
    commit(repo, {"big.py": code("a", 500) + code("b", 500)})
    commit(repo, {"big.py": code("a", 500) + code("fresh", 1) + code("b", 500)})
    for middle in (None, "syntax", "char", "empty"):
        assert new_lines(repo, "HEAD~1", middle=middle) == {("big.py", 2001), ("big.py", 2002), ("big.py", 2003)}
    summary = build(source=repo, since="HEAD~1").summary
    assert (summary["since"], summary["tasks"]) == (git(repo, "rev-parse", "HEAD~1").strip(), 3)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_middles_lie_in_what_git_calls_added(repo, sources, seed):
    commit(repo, {"scanner.py": sources["json/scanner.py"]})
    draw, lines = random.Random(seed), sources["json/scanner.py"].splitlines(keepends=True)
    for number in range(25):
        place = draw.randrange(len(lines))
        fresh = [f"        fresh_{number}_{n} = compute({n})\n" for n in range(draw.randrange(4))]
        lines[place : place + draw.randrange(2)] = fresh
    write_tree(repo, {"scanner.py": "".join(lines)})
    hunks = re.findall(r"^@@ \S+ \+(\d+)(?:,(\d+))?", git(repo, "diff", "-U0"), re.MULTILINE)
    added = {("scanner.py", int(start) + n) for start, count in hunks for n in range(int(count or 1))}
    assert {("scanner.py", n) for n, line in enumerate(lines, 1) if "fresh" in line} <= new_lines(repo) <= added
    assert new_lines(repo, middle="block") <= added


@pytest.mark.slow
def test_a_block_takes_stock_lines_only_where_they_were_added(repo):
    old = "if early_flag:\n    early_one()\nelse:\n    early_two()\n"
    commit(repo, {"changed.py": old, "grown.py": old + "done = 1\n", "moved.py": code("kept") + old + "done = 2\n"})
    new = old.replace("early", "later")
    (repo / "moved.py").unlink()
    write_tree(repo, {"changed.py": new, "grown.py": old + new + "done = 1\n", "new.py": new + "\n" + "pass\n"})
    write_tree(repo, {"renamed.py": code("kept") + new + "done = 2\n"})
    taken = set().union(*(new_lines(repo, middle="block", seed=seed) for seed in range(4)))
    has_else = {path for path, line in taken if (repo / path).read_text().splitlines()[line - 1] == "else:"}
    assert has_else == {"grown.py", "new.py"}


def test_old_code_in_another_place_or_form_is_not_new(repo):
    call = "result = compute_everything('first argument', second_argument, third_argument)\n"
    files = {f"{name}.py": code(name) for name in ("crlf", "cr", "bom", "wide", "indent", "top", "part")}
    (repo / "latin.py").write_bytes("name = 'café crème'\n".encode("cp1252"))
    (repo / "narrow.py").write_bytes(code("narrow").encode("utf-16"))
    commit(repo, files | {"wrapped.py": call, "notes/.hidden": code("hidden")})
    (repo / "cart.py").rename(repo / "basket.py")
    (repo / "wide.py").write_bytes(code("wide").encode("utf-16"))
    changes = {
        "copy.py": code("tax") + code("hidden"),
        "crlf.py": code("crlf").replace("\n", "\r\n"),
        "cr.py": code("cr").replace("\n", "\r"),
        "bom.py": "\ufeff" + code("bom"),
        "narrow.py": code("narrow"),
        "latin.py": "name = 'café crème'\n",
        "indent.py": code("indent").replace("    ", "\t").replace(" + ", "+"),
        "top.py": "".join(reversed(code("top").splitlines(keepends=True))),
        "part.py": code("part", 1),
        "stock.py": code("stock") + code("part"),
        "wrapped.py": 'result = compute_everything(\n    "first argument",\n    second_argument,\n    third_argument,\n)\n',
    }
    write_tree(repo, changes)
    ran = eval_cli("build", "--from", repo, "--since", "HEAD", "--filter", "none", "-o", repo / "t.jsonl")
    assert ran.refused("No task", "14 files with no new line", "earlier --since")


@pytest.mark.parametrize(("end", "encoding"), [("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\n", "utf-16")])
def test_new_lines_are_numbered_rightly_in_any_encoding(repo, end, encoding):
    text = code("tax") + "\f\n \n" + "fresh = 'a\u2028b'\n" + code("cart")
    (repo / "tax.py").write_bytes(text.replace("\n", end).encode(encoding))
    [task] = build(source=repo, since="HEAD", middle="line")
    assert (task.canonical_solution, line_of(task)) == ("fresh = 'a\u2028b'\n", 15)


@pytest.mark.slow
def test_a_subfolder_with_odd_names_under_odd_settings(repo, tmp_path, monkeypatch):
    names = ['sp ace"quote.py', "-dash.py", "été\t[1]*.py", ":colon.py", os.fsdecode(b"bad\xff.py")]
    old = {f"sub dir/{name}": code(f"old{n}", 1) for n, name in enumerate(names)}
    commit(repo, old | {".gitattributes": "* diff=upper\n"})
    write_tree(repo, {name: f"{text}fresh_{n} = 1\n" + code("tax") for n, (name, text) in enumerate(old.items())})
    write_tree(repo, {"outside.py": code("outside"), "sub dir/untracked.py": "untracked = 1\n"})
    write_tree(
        repo, {"sub dir/private.py": code("private"), "sub dir/built.py": code("built"), ".gitignore": "built.py"}
    )
    write_tree(tmp_path, {"ignore": "private.py\n"})
    settings = (
        '[diff]\nexternal=false\nnoprefix=true\nrelative=true\n[diff "upper"]\ntextconv=false\n[color]\nui=always\n'
    )
    (tmp_path / "gitconfig").write_text(f"{settings}[core]\nautocrlf=true\nexcludesFile={tmp_path / 'ignore'}\n")
    monkeypatch.setenv("GIT_DIR", ".git")  # as within a hook
    expected = {(name.replace("\udcff", "\ufffd"), 5) for name in names} | {("untracked.py", 1)}
    assert new_lines(repo / "sub dir") == expected


@pytest.mark.slow
def test_other_repositories_and_filtered_files_give_no_tasks(repo, tmp_path):
    inner = commit(write_tree(tmp_path / "inner", {"inner.py": code("inner")}))
    git(repo, "-c", "protocol.file.allow=always", "submodule", "add", "-q", inner, "module")
    git(repo, "config", "filter.hide.clean", "tr a-z n-za-m")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    commit(repo, {".gitattributes": "secret.py filter=hide\n", "secret.py": code("secret"), "large.py": pointer})
    commit(write_tree(repo / "nested", {"nested.py": code("nested")}))
    write_tree(repo, {"taken.py": code("inner") + "fresh = 1\n", "large.py": code("large")})
    tasks = build(source=repo, since="HEAD")
    assert lines_of(tasks) == {("taken.py", 13)}
    assert [tasks.summary["left_out"][name] for name in ("foreign_files", "incomparable_files")] == [2, 2]


def test_context_comes_from_old_files_too(repo):
    write_tree(repo, {"new.py": "first = tax_1([1], 2)\nsecond = tax_1([3], 4)\n"})
    tasks = build(source=repo, since="HEAD", context="similar", middle="line")
    assert [[file.path for file in task.files] for task in tasks] == [["tax.py"], ["tax.py"]]


@pytest.mark.slow
def test_what_git_cannot_answer_is_refused(repo, tmp_path, monkeypatch):
    def refused(folder, since, *words):
        return eval_cli("build", "--from", folder, f"--since={since}", "-o", tmp_path / "t.jsonl").refused(*words)

    git(repo, "tag", "-a", "-m", "The first", "v1")
    git(repo, "checkout", "-qb", "side")
    commit(repo, {"side.py": code("side")})
    git(repo, "checkout", "-q", "-")
    commit(repo, {"tax.py": code("later"), ".gitignore": "build/\n", "build/a.py": code("a")})
    assert new_lines(repo, "v1") == new_lines(repo, "HEAD~")
    for since in ("nothing", "", "--all", "-h", "^HEAD", "v1..HEAD", "HEAD:tax.py", "2024-01-01"):
        assert refused(repo, since, repr(since), "names no commit")
    assert refused(repo, "side", "not an ancestor", "merge-base")
    assert refused(repo / "build", "v1", "ignores them all")
    assert refused(write_tree(tmp_path / "plain", {"a.py": code("a")}), "HEAD", "needs a git repository")
    git(tmp_path, "clone", "-q", "--depth=1", repo.as_uri(), "shallow")
    assert refused(tmp_path / "shallow", "HEAD~1", "--unshallow")
    git(repo, "config", "uploadpack.allowFilter", "true")
    monkeypatch.delenv("GIT_NO_LAZY_FETCH", raising=False)
    git(tmp_path, "clone", "-q", "--filter=blob:none", repo.as_uri(), "partial")
    assert refused(tmp_path / "partial", "HEAD~1", "full clone")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert refused(repo, "v1", "needs the git command")
    assert not (tmp_path / "t.jsonl").exists()


# --decontaminate

SHORT = {"one.py": "x = 1\n", "__init__.py": "from shop import cart\n", "bare.py": LICENCE + "import os\n"}
DOCSTRING = 'def __repr__(self):\n    """Return a string that represents this object."""\n'
UNRELATED = {
    "u1.py": code("other") + "x = 1\n",
    "u2.py": "from shop import cart\n" + code("user"),
    "u3.py": LICENCE + "import os\n" + code("system"),
    "u4.py": DOCSTRING + "    return self.name\n",
}


@pytest.mark.parametrize("options", [{}, {"middle": "char"}, {"middle": "empty"}, {"max_tokens": 32}])
def test_decontamination_finds_each_file_that_was_cut_and_no_other(shop, tmp_path, options):
    write_tree(shop, SHORT | {"shown.py": DOCSTRING + "    return repr(self.items) + 'in a cart'\n" + code("shown")})
    tasks = build(source=shop, output=tmp_path / "t.jsonl", count=7, **options)
    find = fim.Decontaminator(tmp_path / "t.jsonl").match
    assert len({task.path for task in tasks}) == 7
    for task in tasks:
        text = (shop / task.path).read_text()
        assert find(text) == find(text.replace("\n", "\r\n")) == task.task_id
    assert [find(text) for text in [*UNRELATED.values(), "\ud800"]] == [None] * 5


def test_decontamination_finds_a_file_that_was_edited_beside_the_middle(library, sources, tmp_path):
    tasks = build(source=library, output=tmp_path / "t.jsonl", count=2, middle="line", include=["*coder.py"])
    find = fim.Decontaminator(tmp_path / "t.jsonl").match
    for task in tasks:
        lines = sources[task.path].splitlines(keepends=True)
        for place in (line_of(task) - 1, line_of(task)):
            assert find(json.dumps("".join([*lines[:place], "edited = 1\n", *lines[place:]]))) == task.task_id


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [("transform", "--keep-columns", "path"), ("pairs", "--holdout", 0, "--tokenizer", "bytes")]
)
def test_the_commands_drop_the_files_with_new_tasks(repo, tmp_path, out, command):
    write_tree(repo, SHORT | {"tax.py": code("tax") + "y = 2\n"})
    build(source=repo, output=tmp_path / "t.jsonl", since="HEAD")
    write_tree(repo, UNRELATED)
    ran = fim_cli(*command, repo, "-o", out, "--decontaminate", tmp_path / "t.jsonl", "--workers", 1)
    assert ran.code == 0, ran.err
    assert "gave no text" not in ran.err
    assert {row["path"] for row in rows_of(out)} == {"cart.py", "stock.py", *UNRELATED}
    assert fim_cli("verify", out).code == 0


@pytest.mark.parametrize("record", [{"custom_id": "a", "response": {}}, {"doc": {}, "filtered_resps": ["return 1"]}])
def test_other_tools_samples_in_the_folder_give_no_tasks(tmp_path, record):
    (tmp_path / "a.py").write_text("def first(items):\n    return items[0]\n")
    (tmp_path / "replies.jsonl").write_text(json.dumps(record) + "\n")
    tasks = build(source=tmp_path, middle="line")
    assert {task.path for task in tasks} == {"a.py"}
    assert tasks.summary["left_out"] == {"eval_files": 1}
