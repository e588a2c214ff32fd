"""Duplicates and the held-out split, in both commands."""

import random

import datasets
import pytest
from support import fim_cli, manifest, read_lines, rows_of, run, write_corpus, write_lines, write_tree, written_bytes

import fim


def records(repositories, files):
    return [
        {"repo": f"repo{r}", "path": f"src/f{r}_{f}.py", "text": f"value = ({r}, {f})\n"}
        for r in range(repositories)
        for f in range(files)
    ]


@pytest.fixture(params=["transform", "pairs"])
def split(request, tmp_path):
    """Runs a command on records. Gives the (repo, path) of each file in each split."""

    def run(corpus, name="out", **options):
        path, out = write_lines(tmp_path / f"{name}.jsonl", corpus), tmp_path / name
        options = {"filter": "none", "workers": 1} | options
        if request.param == "pairs":
            run.summary = fim.make_pairs(path, out, preset="qwen", tokenizer="bytes", **options)
        else:
            run.summary = fim.transform_corpus(path, out, keep_columns="repo,path", **options)
        assert fim.verify(out, workers=1)["inputs_compared"]
        return [{(row["repo"], row["path"]) for row in rows_of(out, name)} for name in ("data", "validation")]

    return run


def repositories_in(files):
    return {repo for repo, _path in files}


def test_repositories_are_held_out_whole_and_stay_so_as_the_corpus_grows(split):
    train, validation = split(records(30, 3), holdout=0.25, holdout_by="repository")
    assert len(train | validation) == 90
    assert repositories_in(train).isdisjoint(repositories_in(validation))
    assert split.summary["holdout"] == {
        "by": "repository",
        "repositories": 30,
        "held_out_repositories": len(validation) // 3,
    }
    grown = records(100, 4)
    random.Random(0).shuffle(grown)
    later_train, later_validation = split(grown, "grown", holdout=0.25, holdout_by="repository", seed=7)
    assert train <= later_train
    assert validation <= later_validation
    assert 0.15 < len(later_validation) / 400 < 0.35


def test_the_default_is_by_file_however_many_repositories_come_and_whatever_is_edited(split):
    train, validation = split(records(2, 60), holdout=0.25)
    assert repositories_in(validation) == {"repo0", "repo1"}
    edited = [record | {"text": record["text"] + "more = 1\n"} for record in records(40, 3) + records(2, 60)[3:60]]
    later_train, later_validation = split(edited, "grown", holdout=0.25)
    assert train.isdisjoint(later_validation)
    assert validation.isdisjoint(later_train)
    assert validation & later_validation


@pytest.mark.parametrize("filter", ["none", "duplicates"])
@pytest.mark.parametrize("repositories", [1, 20])
@pytest.mark.slow
def test_a_copy_of_a_held_out_file_is_never_trained_on(split, tmp_path, filter, repositories):
    originals = records(repositories, 40 // repositories)
    copies = [
        {"repo": each["repo"] + "x", "path": "copy/" + each["path"], "text": each["text"].replace("\n", "\r\n")}
        for each in originals
    ]
    _, held_before = split(originals, "before", holdout=0.3)
    train, validation = split(copies + originals, holdout=0.3, filter=["none", filter], shard_size=500)

    def names(files):
        return {path.removeprefix("copy/") for _repo, path in files}

    assert names(train).isdisjoint(names(validation))
    assert len(names(train | validation)) == 40
    assert names(held_before) <= names(validation)
    listed = read_lines(tmp_path / "out/duplicates.jsonl")
    assert len(train) + len(validation) + len(listed) == 80
    assert all((copies + originals)[entry["line"] - 1]["path"] == entry["path"] for entry in listed)
    stats = split.summary["stats"]
    assert stats["held_out_copies"] + stats["duplicate_files"] == len(listed)
    assert (len(listed) == 40) if filter == "duplicates" else (stats["duplicate_files"] == 0)


@pytest.mark.slow
def test_the_first_of_each_duplicate_is_kept_across_units_and_workers(tmp_path):
    draw = random.Random(0)
    texts = [f"x = {draw.randrange(150)}\n" for _ in range(600)]
    inputs = [write_corpus(tmp_path / "a.jsonl", texts[:400]), write_corpus(tmp_path / "b.jsonl", texts[400:])]
    for workers in (1, 2):
        fim.transform_corpus(
            inputs, tmp_path / str(workers), rate=0, filter="duplicates", shard_size="1K", workers=workers
        )
    assert [row["text"] for row in rows_of(tmp_path / "1")] == list(dict.fromkeys(texts))
    assert written_bytes(tmp_path / "1") == written_bytes(tmp_path / "2")


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    ["", "--level context --tokenizer bytes --context-length 64", "--preset qwen --repo-field repo --tokenizer bytes"],
)
def test_every_kind_of_row_has_both_splits(tmp_path, out, flags):
    corpus = write_lines(tmp_path / "c.jsonl", records(3, 30))
    ran = fim_cli(
        "transform", corpus, "-o", out, "--holdout", 0.2, "--shard-size", "2K", "--workers", 1, *flags.split()
    )
    assert "by whole files" in ran.out
    loaded, stats = datasets.load_dataset(str(out)), manifest(out)["stats"]
    assert len(loaded["validation"]) == stats["validation_rows"] > 0
    assert len(loaded["train"]) == stats["rows"] - stats["validation_rows"]
    assert stats["documents"] == 90
    assert fim.verify(out, workers=1)["inputs_compared"]
    (out / "validation/extra.parquet").touch()
    assert fim_cli("verify", out).refused("extra.parquet is not in the manifest")


def test_megatrons_training_blend_has_no_held_out_shard(tmp_path, out):
    corpus = write_lines(tmp_path / "c.jsonl", records(3, 30))
    fim.transform_corpus(corpus, out, holdout=0.2, to="megatron", tokenizer="bytes", workers=1)
    assert (out / "blend.txt").read_text().split()[1:] == [str(out / "data/part-00000")]
    assert (out / "validation-blend.txt").read_text().split()[1:] == [str(out / "validation/part-00000")]


@pytest.mark.parametrize("given", ["all", "all/*"])
def test_each_clone_in_a_folder_is_a_repository(tmp_path, out, given):
    for record in records(12, 2):
        run("git", "init", write_tree(tmp_path / "all" / record["repo"], {record["path"]: record["text"]}))
    summary = fim.make_pairs(tmp_path / given, out, tokenizer="bytes", workers=1)
    assert {(row["repo"], row["path"]) for row in rows_of(out)} == {(r["repo"], r["path"]) for r in records(12, 2)}
    assert summary["warnings"] == []


@pytest.mark.parametrize("by", ["file", "repository"])
def test_nothing_is_held_out_that_was_not_drawn(split, by):
    assert split(records(6, 2), holdout=0.0001, holdout_by=by)[1] == set()
    assert split.summary["warnings"] == []


def test_holding_out_by_repository_needs_their_names(tmp_path, out):
    corpus = write_lines(tmp_path / "c.jsonl", ({"text": f"x{n}", "repo": None, "project": "a"} for n in range(9)))
    command = "pairs", corpus, "-o", out, "--tokenizer", "bytes", "--holdout-by", "repository"
    assert fim_cli(*command).refused("--repo-field")
    assert fim_cli(*command, "--repo-field", "project").code == 0


def test_a_run_that_holds_everything_out_is_refused(split):
    with pytest.raises(fim.FimError, match="nothing to train on"):
        split(records(1, 2), holdout=0.999)


@pytest.mark.parametrize(
    ("flags", "word"),
    [("--holdout 1", "below 1"), ("--holdout 5", "write 0.05"), ("--holdout-by file", "Give --holdout")],
)
def test_bad_shares_are_refused(corpus, out, flags, word):
    assert fim_cli("transform", corpus, "-o", out, *flags.split()).refused(word)
