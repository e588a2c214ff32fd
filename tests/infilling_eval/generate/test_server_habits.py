"""Servers that refuse fields, change their model or break off, where the real ones cannot run here."""

import dataclasses
import json
import shutil

import pytest
from mock_server import serving
from support import ROOT, eval_cli, read_lines

import fim
from infilling_eval import generate, load_benchmark

OPENAI_FIELDS = {"model", "prompt", "suffix", "max_tokens", "temperature", "top_p", "stop", "seed"}
OPENAI_FIELDS |= {"presence_penalty", "frequency_penalty"}
PROBLEMS = load_benchmark("single_line")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("infilling_eval._generate.backends.server.FIRST_WAIT", 0.001)


@pytest.fixture
def samples(tmp_path):
    return tmp_path / "samples.jsonl"


@pytest.fixture
def run(samples):
    def run(server, **options):
        options = {"backend": "openai", "preset": "qwen", "limit": 3, "output": samples} | options
        return generate("m", "single_line", base_url=server.url, **options)

    return run


def settings(samples):
    return json.loads(samples.with_suffix(".settings.json").read_text())


def are_right(samples):
    references = {problem.task_id: problem.canonical_solution for problem in PROBLEMS}
    return {sample["completion"] == references[sample["task_id"]] for sample in read_lines(samples)} == {True}


@pytest.mark.slow
@pytest.mark.parametrize("status", [400, 422, 500])
@pytest.mark.parametrize("error", [lambda body: "invalid request", json.dumps], ids=["unnamed", "quoting all"])
def test_a_strict_server_gets_only_what_it_takes(samples, status, error):
    with serving(trouble=lambda _, body: (status, error(body), {}) if body.keys() - OPENAI_FIELDS else None) as server:
        flags = "--benchmark single_line --backend openai --model m --preset qwen --limit 30 --retries 0 --top-p 0.9"
        ran = eval_cli("generate", *flags.split(), "--base-url", server.url, "-o", samples, "--json")
    assert ran.json["samples"] == 30
    assert are_right(samples)
    assert (ran.err.count("Warning"), ran.err.count("cache_prompt")) == (1, 1)
    first, last = server.requests[0][2], server.requests[-1][2]
    assert last.keys() == OPENAI_FIELDS - {"suffix"}
    assert set(settings(samples)["refused"]) == first.keys() - OPENAI_FIELDS


@pytest.mark.parametrize(
    ("error_for", "refused"),
    [
        (lambda body: "seed" in body and "no seed", ["seed"]),
        (lambda body: len(body.get("stop", ())) > 1 and "stop is too long", ["stop"]),
        (lambda body: next((name for name in ("top_k", "min_p") if name in body), None), ["top_k", "min_p"]),
        (lambda body: body.get("top_k") == -1 and "top_k must be 0 or more", ["top_k of -1 (it took 0)"]),
        (lambda body: body.get("top_p") == 1 and "top_p must be below 1", ["top_p"]),
    ],
)
def test_only_the_field_that_the_error_names_is_dropped(run, samples, error_for, refused):
    with serving(
        run_on="<|file_sep|>z", trouble=lambda _, body: error_for(body) and (400, error_for(body), {})
    ) as server:
        run(server)
    assert are_right(samples)
    assert settings(samples)["refused"] == refused


def test_a_server_that_takes_neither_token_ids_nor_a_negative_top_k_loses_no_field(run, samples):
    def validate(_, body):
        """As llama-cpp-python's server does."""
        wrong = {"prompt": not isinstance(body["prompt"], str), "top_k": body["top_k"] < 0}
        errors = [{"loc": ("body", name), "input": body[name]} for name in wrong if wrong[name]]
        return errors and (500, {"error": {"message": str(errors)}}, {})

    with serving(trouble=validate) as server:
        run(server, tokenizer="bytes", retries=0)
    assert are_right(samples)
    assert settings(samples)["refused"] == ["top_k of -1 (it took 0)", "a prompt as --tokenizer's ids (it took text)"]


def test_an_error_that_names_no_field_drops_every_optional_one(run, samples):
    with serving(run_on="<|file_sep|>z", trouble=lambda _, body: "seed" in body and (400, "no", {})) as server:
        [warning] = run(server, concurrency=1).warnings
    assert are_right(samples)
    assert "seed" in warning
    assert server.requests[-1][2].keys() <= {"model", "prompt", "max_tokens", "temperature"}


@pytest.mark.parametrize("failures", range(1, 6))
def test_passing_errors_cost_no_field(run, samples, failures):
    with serving(trouble=lambda number, _: (500, "oops", {}) if number <= failures else None) as server:
        assert run(server, concurrency=1).warnings == ()
    assert server.requests[-1][2].keys() == server.requests[0][2].keys()


@pytest.mark.parametrize(
    ("field", "error", "remedy"),
    [
        ("temperature", "bad temperature", "give a --temperature"),
        ("top_p", "top_p: not permitted", "give a --top-p"),
        ("max_tokens", "max_tokens is too large", "give a --max-tokens"),
        ("suffix", "invalid request", "leave out --send-suffix"),
    ],
)
def test_what_the_user_asked_for_is_never_left_out(run, samples, field, error, remedy):
    with (
        serving(takes_suffix=True, trouble=lambda _, body: (400, error, {}) if field in body else None) as server,
        pytest.raises(fim.FimError, match=remedy),
    ):
        run(server, top_p=0.9, send_suffix=True)
    assert all(field in body for _, _, body, _ in server.requests)
    assert not samples.exists()


def listing(**model):
    return {"/v1/models": {"data": [{"id": "other", "root": "/other"}, {"id": "m", **model}]}}


def test_a_server_that_lists_another_checkpoint_is_refused(run, samples):
    with serving(pages=listing(root="/run/step-100", created=1)) as server:
        run(server)
        server.pages = listing(root="/run/step-100", created=2)
        assert run(server, limit=4).warnings == ()
        server.pages = listing(root="/run/step-200")
        with pytest.raises(fim.FimError, match="model has changed.*step-100.*step-200.*another -o"):
            run(server)
        server.pages = {}
        assert "Cannot check that the first 4 samples" in run(server, limit=5).warnings[0]


@pytest.mark.parametrize("page", ["<html>", [1], {"data": "x"}, {"data": [None]}, {"data": [{"meta": 3}]}])
def test_an_odd_list_of_models_does_no_harm(run, page):
    with serving(pages={"/v1/models": page}) as server:
        assert run(server).warnings == ()


def test_answers_from_another_model_are_not_mixed_in(run, samples):
    def answer(number, _):
        choices = [{"text": "    x = 1\n", "finish_reason": "stop"}]
        return 200, {"model": "m-2501" if number < 3 else "m-2508", "choices": choices}, {}

    with serving(trouble=answer) as server:
        run(server, limit=2)
        with pytest.raises(fim.FimError, match="model has changed.*m-2501.*m-2508"):
            run(server)
    assert len(read_lines(samples)) == 2


@pytest.mark.parametrize(
    ("version", "preset", "hidden"),
    [
        ("0.30.0", "starcoder2", "<file_sep>"),
        ("1.2.0-rc1", "mellum", "<filename>"),
        ("0.24.0", "starcoder2", None),
        ("0.9.6", "starcoder2", None),
        ("0.32.1", "qwen", None),
    ],
)
@pytest.mark.parametrize("is_kept", [True, False], ids=["in a file", "in memory"])
@pytest.mark.slow
def test_an_ollama_that_hides_the_end_of_a_middle_is_refused(run, samples, version, preset, hidden, is_kept):
    options = {"backend": "ollama", "preset": preset, "output": samples if is_kept else None}
    with serving(says=lambda body: "    x = 1\n", pages={"/api/version": {"version": version}}) as server:
        if hidden:
            with pytest.raises(fim.FimError, match=f"does not stop at {hidden}.*--backend transformers"):
                run(server, **options)
        else:
            assert run(server, **options).warnings == ()


def test_ollamas_completions_route_is_refused_and_nothing_is_kept(run, samples):
    answer = {"system_fingerprint": "fp_ollama", "choices": [{"text": "Sure!", "finish_reason": "stop"}]}
    with serving(trouble=lambda *_: (200, answer, {})) as server, pytest.raises(fim.FimError, match="--backend ollama"):
        run(server)
    assert not samples.exists()


@pytest.mark.parametrize(("owner", "suffix"), [("sglang", ""), ("vllm", None)])
def test_sglang_alone_is_sent_an_empty_suffix(run, owner, suffix):
    with serving(says=lambda body: "    x = 1\n", pages=listing(owned_by=owner), takes_suffix=True) as server:
        run(server)
    assert {body.get("suffix") for _time, _path, body, _key in server.requests} == {suffix}


def test_a_checkpoint_that_changes_during_a_run_is_refused_and_so_are_its_samples(run, samples):
    with serving(pages=listing(root="/run/step-100")) as server:
        server.trouble = lambda number, body: server.pages.update(listing(root="/run/step-200"))
        with pytest.raises(fim.FimError, match="changed during the run.*step-100.*step-200"):
            run(server)
        server.trouble = lambda number, body: None
        server.pages.update(listing(root="/run/step-100"))
        with pytest.raises(fim.FimError, match="two models' samples.*step-200"):
            run(server)
    assert eval_cli(samples, "--partial").refused("two models' samples", "step-200")


def test_ollama_is_never_left_to_truncate_a_prompt(run, samples):
    too_long = 400, {"error": "the input length exceeds the context length"}, {}
    with (
        serving(trouble=lambda _, body: too_long if body.get("truncate") is False else None) as server,
        pytest.raises(fim.FimError, match="exceeds the context length"),
    ):
        run(server, backend="ollama")
    assert not samples.exists()


def test_an_answer_that_ollama_broke_off_once_is_asked_for_again(run, samples):
    broken_off = 200, {"response": "    for", "done": False}, {}
    with serving(trouble=lambda number, _: broken_off if number == 1 else None) as server:
        run(server, backend="ollama", concurrency=1)
    assert are_right(samples)


@pytest.mark.parametrize("text", ["x" + " \n" * 16, "x = [" + "0, " * 31, "a loop of hidden tokens"])
@pytest.mark.parametrize("as_error", [False, True])
def test_a_loop_that_ollama_breaks_off_keeps_its_text(run, text, as_error):
    def looping(_, body):
        error = {"error": "prediction aborted, token repeat limit reached"}
        if not as_error:
            return 200, {"response": text, "done": False}, {}
        if not body["stream"]:
            return 500, error, {}
        return 200, "\n".join(map(json.dumps, [*({"response": piece, "done": False} for piece in text), error])), {}

    with serving(trouble=looping) as server:
        (sample,) = run(server, backend="ollama", limit=1, retries=0)
    assert (sample["completion"], sample["finish_reason"]) == (text, "loop")


def test_a_servers_text_stays_text(samples):
    with serving(pages=listing(root="a")) as server:
        flags = "--benchmark single_line --backend openai --model m --preset qwen --limit 1"
        command = "generate", *flags.split(), "--base-url", server.url, "-o", samples
        eval_cli(*command)
        server.pages = listing(root="\x1b[2J\x9b")
        ran = eval_cli(*command)
    assert ran.refused("model has changed")
    assert ran.err.isascii()
    assert ran.err.isprintable()


@pytest.fixture
def released(samples):
    for name in ("samples.jsonl", "samples.settings.json"):
        shutil.copy(ROOT / "tests/project/version_1" / name, samples.parent)
    return samples


def test_samples_from_the_release_resume_with_a_lasting_warning(run, released):
    with serving() as server:
        resumed = run(server, limit=4)
        assert run(server, limit=5).warnings == resumed.warnings
    assert resumed.new == 1
    assert "recorded only the model's name" in resumed.warnings[1]
    assert "penalties" in resumed.warnings[1]


def test_a_file_keeps_the_definition_of_the_built_in_preset_that_began_it(run, samples):
    earlier = dataclasses.replace(fim.PRESETS["qwen"], stop=("<|old|>",))
    with serving() as server:
        run(server, preset=earlier)
        with pytest.warns(UserWarning, match="another definition of preset qwen, and keeps it"):
            assert run(server, limit=4).new == 1
        assert "<|old|>" in server.requests[-1][2]["stop"]
        samples.unlink()
        run(server)
        assert "<|old|>" not in server.requests[-1][2]["stop"]
        with pytest.raises(fim.FimError, match="was made with preset.definition"):
            run(server, preset=earlier)


def test_the_default_order_is_the_presets(run, samples):
    with serving(layout="starcoder spm") as server:
        run(server, preset=dataclasses.replace(fim.PRESETS["starcoder"], default_order="spm"))
    assert are_right(samples)


@pytest.mark.parametrize("damage", [{"servers": 3}, {"refused": [None]}, {"checkpoint": []}])
def test_damaged_settings_are_refused(run, released, damage):
    released.with_suffix(".settings.json").write_text(json.dumps(settings(released) | damage))
    with serving() as server, pytest.raises(fim.FimError, match="without readable settings"):
        run(server)
