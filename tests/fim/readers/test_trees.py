"""Which files of a source tree are read. git itself is the oracle for what is ignored."""

import os
import random

import pytest
from support import column, fim_cli, read_lines, run, write_tree

import fim


def git(folder, *arguments):
    ran = run("git", "-c", "user.name=n", "-c", "user.email=n@example.com", "-C", folder, *arguments)
    assert ran.code == 0, ran.err
    return ran.out


def clone(folder, names, ignore_files=None):
    """Makes a work tree in which each file's text is its name."""
    write_tree(folder, {name: name for name in names} | (ignore_files or {}))
    git(folder, "init")
    return folder


def read(out, *inputs):
    fim.transform_corpus(inputs, out, rate=0, workers=1)
    return sorted(column(out, "text"))


def test_the_global_ignore_file_counts(tmp_path, out, monkeypatch):
    write_tree(tmp_path, {"config": f"[core]\nexcludesFile = {tmp_path}/ignore\n", "ignore": "private.py\n"})
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "config"))
    root = clone(tmp_path / "repo", ["app.py", "private.py"])
    assert read(out, root) == ["app.py"]
    assert str(root / "private.py") in [entry["file"] for entry in read_lines(out / "ignored.jsonl")]


def test_the_exclude_file_counts_in_a_worktree_and_in_an_inner_clone(tmp_path, out):
    root = clone(tmp_path / "repo", ["app.py"])
    git(root, "add", ".")
    git(root, "commit", "-m", "first")
    git(root, "worktree", "add", tmp_path / "other")
    write_tree(tmp_path, {"repo/.git/info/exclude": "private.py\n", "other/private.py": "private.py"})
    inner = clone(tmp_path / "other/inner", ["lib.py", "notes.py"])
    write_tree(inner, {".git/info/exclude": "notes.py\n"})
    assert read(out, tmp_path / "other") == ["app.py", "lib.py"]


def test_a_tracked_file_is_read_whatever_ignores_its_name(tmp_path, out):
    root = clone(tmp_path / "repo", ["build/tracked.py", "build/made.py"], {".gitignore": "build/\n"})
    git(root, "add", "--force", "build/tracked.py")
    assert read(out, root) == ["build/tracked.py"]


@pytest.mark.parametrize("seed", range(12))
def test_drawn_ignore_files_give_the_files_that_git_adds(tmp_path, out, seed):
    draw = random.Random(seed)
    folders = ["", "config/", "secrets/", "secrets/config/", "config/secrets/"]
    patterns = ["secrets/", "config/", "a.py", "/b.py", "config/**", "**/config", "secrets/*", "*/a.py", "[ab].py"]
    ignore_files = {
        f"{folder}.gitignore": "".join(f"{draw.choice(['', '!'])}{each}\n" for each in draw.sample(patterns, 3))
        for folder in folders[:3]
    }
    names = ["kept.py", *(folder + name for folder in folders for name in ("a.py", "b.py"))]
    root = clone(tmp_path / "repo", names, ignore_files)
    found = read(out, root)
    git(root, "add", ".")
    assert found == sorted(set(git(root, "ls-files").split()) & set(names))


@pytest.mark.parametrize("is_clone", [True, False])
def test_a_negation_brings_back_nothing_from_an_ignored_folder(tmp_path, out, is_clone):
    files = {"app.py": "app", "secrets/config/keys.py": "keys", ".gitignore": "secrets/\n!config/\n"}
    root = write_tree(tmp_path / "repo", files)
    if is_clone:
        git(root, "init")
    assert read(out, root) == ["app"]


@pytest.mark.parametrize("given", ["*", "**/*", "**/*.*", "**/*.py", "by the shell", "by the shell, with **"])
def test_globs_get_the_rules_of_their_tree(tmp_path, out, given):
    names = ["app.py", "local.py", "src/lib.py", "src/local.py", "made/x.py", "made/d.jsonl"]
    root = clone(tmp_path / "repo", names, {".gitignore": "local.py\nmade/\n"})
    write_tree(tmp_path, {"outside/far.py": "far"})
    (root / "linked").symlink_to(tmp_path / "outside")
    (root / "link.py").symlink_to(tmp_path / "outside/far.py")
    expanded = {"by the shell": root.glob("[!.]*"), "by the shell, with **": root.glob("**/*.py")}
    assert read(out, *expanded.get(given, [root / given])) == ["app.py", "src/lib.py"]


@pytest.mark.parametrize("pattern", ["config/*.py", "**/local_a.py", "**/*.rb"])
def test_a_glob_whose_matches_are_all_left_out_is_refused(tmp_path, out, pattern):
    root = clone(tmp_path / "repo", ["app.py", "config/local_a.py", "config/local_b.py"], {".gitignore": "local_*"})
    (root / "linked").symlink_to(write_tree(tmp_path / "outside", {"far.rb": "far"}))
    assert fim_cli("transform", root / pattern, "-o", out).refused("no files to read", "Left out")


def test_a_vendored_folder_among_others_is_left_out(tmp_path, out):
    root = clone(tmp_path / "repo", ["README.md", "src/app.js", "node_modules/x/index.js"])
    assert read(out, root / "src", root / "node_modules") == ["src/app.js"]
    assert read(tmp_path / "alone", root / "node_modules") == ["node_modules/x/index.js"]


def test_an_ignored_path_that_is_named_on_its_own_is_read(tmp_path, out):
    root = clone(tmp_path / "repo", ["app.py", "made/x.py"], {".gitignore": "made/\n"})
    assert read(out, root / "made") == ["made/x.py"]


def test_a_work_tree_is_refused_without_git(tmp_path, out, monkeypatch):
    root = clone(tmp_path / "repo", ["app.py"])
    monkeypatch.setenv("PATH", str(tmp_path))
    assert fim_cli("transform", root, "-o", out).refused("Install git")


def test_800_nested_folders_are_read(tmp_path, out):
    folder = tmp_path / "tree"
    for _ in range(800):
        folder /= "d"
        os.makedirs(folder)
    write_tree(folder, {"deep.py": "deep"})
    assert read(out, tmp_path / "tree") == ["deep"]
