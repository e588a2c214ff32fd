"""The commands as Python functions."""

import inspect
import multiprocessing
import re
import sys
import time

import pytest
import typer
from support import column, fim_cli, run, shard_bytes, write_corpus

import fim
import infilling_eval
from fim._cli.main import app


@pytest.mark.slow
def test_the_functions_give_what_the_commands_print(corpus, tmp_path):
    options = {"level": "context", "tokenizer": "bytes", "context_length": 64, "span": {"line": 0.5, "char": 0.5}}
    summary = fim.transform_corpus([corpus], tmp_path / "a", **options)
    flags = "--level context --tokenizer bytes --context-length 64 --span line=0.5,char=0.5 --json".split()
    printed = fim_cli("transform", corpus, "-o", tmp_path / "b", *flags).json
    assert summary == printed | {"output": str(tmp_path / "a"), "seconds": summary["seconds"]}
    assert shard_bytes(tmp_path / "a") == shard_bytes(tmp_path / "b")
    assert fim.verify(tmp_path / "a") == fim_cli("verify", tmp_path / "b", "--json").json
    assert fim.inspect_output(tmp_path / "a") == fim_cli("inspect", tmp_path / "b", "--json").json


@pytest.mark.parametrize(
    ("name", "function"), [("transform", fim.transform_corpus), ("verify", fim.verify), ("inspect", fim.inspect_output)]
)
def test_the_keywords_are_the_flags(name, function):
    flags = {parameter.name for parameter in typer.main.get_command(app).commands[name].params}
    assert set(inspect.signature(function).parameters) == flags - {"as_json", "full"}  # these two only shape printing


def test_python_values_serve_as_options_and_nothing_is_printed(corpus, out, documents, capfd):
    preset = fim.Preset("mine", prefix="<p>", suffix="<s>", middle="<m>")
    config = out.with_name("config.toml")
    config.write_text("rate = 1\nseed = 5\n")
    summary = fim.transform_corpus(corpus, out, preset=preset, seed=0, config=config, filter="none")
    assert column(out, "text")[0] == fim.Transform(preset, rate=1)(documents[0])
    assert "contain the text of a sentinel" in summary["warnings"][0]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("inputs", "options", "message"),
    [
        ([], {}, "no inputs"),
        ([{"text": "a"}], {}, "An input is {'text': 'a'}.*fim.Packer"),
        ({"text": ["a"]}, {}, "An input is"),
        ("missing.jsonl", {}, "does not exist"),
        ("c.jsonl", {"rate": 50}, "write 0.5"),
        ("c.jsonl", {"tokenizer": 3}, "--tokenizer is 3"),
    ],
)
def test_mistakes_raise_before_the_folder_is_made(out, inputs, options, message):
    with pytest.raises(fim.FimError, match=message):
        fim.transform_corpus(inputs, out, **options)
    assert not out.exists()


@pytest.mark.parametrize("wrong", [["out"], b"out", {"output": "out"}])
def test_what_is_no_path_is_refused_by_name(corpus, out, wrong):
    for call, name in [
        (lambda: fim.transform_corpus(corpus, wrong), "The output"),
        (lambda: fim.transform_corpus(corpus, out, config=wrong), "--config"),
        (lambda: fim.verify(wrong), "folder"),
        (lambda: fim.inspect_output(wrong), "folder"),
        (lambda: infilling_eval.report(3), "A results file"),
    ]:
        with pytest.raises(fim.FimError, match=f"{name} is .*; give a path"):
            call()


def test_a_set_of_inputs_is_read_in_name_order(tmp_path, out):
    fim.transform_corpus({write_corpus(tmp_path / f"{name}.jsonl", [name]) for name in "abcdefgh"}, out, rate=0)
    assert column(out, "text") == list("abcdefgh")


def test_a_compressed_file_in_a_tree_weighs_in_the_plan_as_it_did_in_the_release(tmp_path, out):
    (tmp_path / "src").mkdir()
    for name, data in {"a.py": b"a", "b.tar.gz": bytes(400), "c.py": b"c"}.items():
        (tmp_path / "src" / name).write_bytes(data)
    assert fim.transform_corpus(tmp_path / "src", out, read_as="source", shard_size=1000, workers=1)["shards"] == 2


def test_verify_raises_for_a_damaged_folder(corpus, out):
    fim.transform_corpus(corpus, out, to="jsonl")
    shard = out / "data/part-00000.jsonl"
    shard.write_bytes(shard.read_bytes().replace(b"import", b"IMPORT"))
    with pytest.raises(fim.FimError, match="checksum"):
        fim.verify(out)


@pytest.mark.slow
def test_a_script_without_a_main_guard_runs_once_on_several_workers(corpus, out):
    script = out.with_name("script.py")
    script.write_text(
        "import sys, fim\nprint('started')\n"
        "fim.transform_corpus(sys.argv[1], sys.argv[2], shard_size='20K', workers=2)\n"
        "print(fim.verify(sys.argv[2], workers=2)['shards'] > 2)\n"
    )
    assert run(sys.executable, script, corpus, out).out == "started\nTrue\n"


@pytest.mark.slow
def test_a_run_ends_only_its_own_workers(corpus, out):
    from fim._base.terminal import displayed_on

    other = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(60,))

    def start_the_other():
        if other.pid is None:
            other.start()

    with displayed_on(lambda name, total: start_the_other):
        fim.transform_corpus(corpus, out, shard_size="20K", workers=2)
    other.join(0.2)
    assert other.is_alive()
    other.kill()


@pytest.mark.slow
@pytest.mark.parametrize("package", ["fim", "infilling_eval"])
def test_the_packages_run_as_modules(package):
    assert run(sys.executable, "-m", package, "--version").out == f"fim-toolkit {fim.__version__}\n"


def test_help_lists_flags_in_groups():
    _, repositories = fim_cli("transform", "--help").out.split("\nRepositories:\n")
    assert "--file-order" in repositories.partition("\n\n")[0]
    assert "--rate" not in repositories


def test_help_opens_with_the_main_flags_and_cuts_off_no_description():
    main = fim_cli("transform", "--help").out.split("\nMain options:\n")[1].partition("\n\n")[0]
    assert (
        re.findall(r"^  (?:-o, )?(--[\w-]+)", main, re.MULTILINE)
        == "--output --preset --tokenizer --context-length --rate".split()
    )
    assert "..." not in fim_cli("--help").out.partition("Commands:")[2]


def test_the_preset_for_a_tokenizer(tiktoken_encoding):
    tiktoken_encoding("cl100k_base")
    assert fim.preset_for("cl100k_base") == fim.PRESETS["openai"]


@pytest.mark.slow
def test_tasks_are_cut_from_a_folder(tmp_path):
    text = "".join(f"value_{number} = compute({number}, 'x')\n" for number in range(30))
    (tmp_path / "a.py").write_text(text)
    cut = fim.cut_tasks(tmp_path, count=3, middle="line")
    assert [task.prefix + task.middle + task.suffix for task in cut.tasks] == [text] * 3
    with pytest.raises(fim.FimError, match="takes no 'per_file'"):
        fim.cut_tasks(tmp_path, per_file=1)
