"""A function as the model, a drawn subset, the samples' costs, and the preset that a tokenizer gives."""

import gzip
import json
import statistics
import tempfile

import pytest
from mock_server import serving
from support import eval_cli, read_lines, shared, write_lines

import fim
from infilling_eval import evaluate, generate, load_benchmark

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

PROBLEMS = [
    {"task_id": f"t/{n}", "prompt": f"x = {n}", "suffix": "\n", "canonical_solution": " + 1"} for n in range(20)
]
OPENAI = ["<|endoftext|>", "<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]


def adds_one(prompts):
    return [" + 1"] * len(prompts)


def serve(server, samples, *options):
    model = ("--backend", "openai", "--model", "m", "--base-url", server.url)
    return eval_cli("generate", "--benchmark", "single_line", *model, "-o", samples, *options)


def tokenizer_with(folder, tokens):
    import tokenizers

    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE({byte: n for n, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(list(tokens))
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder / "tokenizer.json"


def test_a_function_is_called_in_batches_and_leaves_nothing_on_disk(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    batches = []

    def model(prompts):
        batches.append(prompts)
        return [" + 1<|file_sep|>b.py"] * len(prompts)

    made = generate(model, PROBLEMS, preset="qwen", concurrency=8)
    assert list(tmp_path.iterdir()) == []
    assert [len(batch) for batch in batches] == [8, 8, 4]
    assert batches[0][3] == "<|fim_prefix|>x = 3<|fim_suffix|>\n<|fim_middle|>"
    assert [row["completion"] for row in made] == [" + 1"] * 20
    assert evaluate(made, problems=PROBLEMS).exact_match == 1
    summary = json.loads(json.dumps(made.to_dict()))
    assert (summary["output"], summary["prompt_tokens"], summary["seconds"]["samples"]) == (None, None, 20)


def test_a_functions_text_is_cut_at_a_stop():
    [row] = generate(lambda prompts: ["a;b\nc"], PROBLEMS[:1], order="prefix", stop=["\n", ";"])
    assert row["completion"] == "a"


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (["a"], "1 results for 2 prompts"),
        ("ab", "of type str"),
        ({"a": 1, "b": 2}, "of type dict"),
        (None, "of type NoneType"),
        (["a", ["b"]], "of type list, for task 't/1'"),
    ],
)
def test_a_functions_wrong_result_is_named(returned, message):
    with pytest.raises(fim.FimError, match=message):
        generate(lambda prompts: returned, PROBLEMS[:2], preset="qwen")


def test_a_function_does_not_resume(tmp_path):
    output = generate(adds_one, PROBLEMS, preset="qwen", limit=2, output=tmp_path / "samples.jsonl").output
    with pytest.raises(fim.FimError, match="nothing can show that a function is the model"):
        generate(adds_one, PROBLEMS, preset="qwen", output=output)
    assert len(read_lines(output)) == 2


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (adds_one, {"backend": "openai"}, "--backend openai would have no effect with a function"),
        (adds_one, {"temperature": 0.5}, "--temperature would have no effect"),
        (adds_one, {"stop": ["a", ""]}, "--stop is ''"),
        (adds_one, {"limit": 1, "sample": 1}, "Give only one"),
        (adds_one, {"sample": 0}, "--sample is 0"),
        (adds_one, {"tokenizer": 7}, "--tokenizer is 7"),
        (7, {}, "--model is 7"),
        ("m", {"base_url": "unused"}, "needs a --backend"),
        ("m", {"dtype": "half-ish"}, "Unknown --dtype"),
        ("m", {"chat_prompt": "prompt.txt"}, "--chat-prompt would have no effect"),
        ("m", {"backend": "ollama", "revision": "main"}, "--revision would have no effect"),
    ],
)
def test_a_wrong_keyword_is_refused(model, options, message):
    with pytest.raises(fim.FimError, match=message):
        generate(model, PROBLEMS, preset="qwen", **options)


def test_a_sample_depends_on_the_seed_and_the_ids_alone():
    def drawn(count, problems=PROBLEMS, **options):
        return {row["task_id"] for row in generate(adds_one, problems, preset="qwen", sample=count, **options)}

    assert len(drawn(5)) == 5
    assert drawn(2) < drawn(5) < drawn(11) < drawn(99)
    assert drawn(5) == drawn(5, PROBLEMS[::-1]) != drawn(5, seed=1)
    # A published subset must be had again by a later release.
    assert drawn(3) == {"t/0", "t/6", "t/2"}


def test_a_sample_may_grow_and_costs_are_over_the_rows_that_have_them(tmp_path):
    samples = tmp_path / "samples.jsonl"
    with serving() as server:
        first = serve(server, samples, "--preset", "qwen", "--sample", 8)
        assert first.out.rstrip().endswith("--partial")
        fields = ("task_id", "completion", "finish_reason", "sample")
        rows = [{name: row[name] for name in fields} for row in read_lines(samples)]
        lengths = [3, 50, 7, 12, 900]
        costs = [{"prompt_tokens": length} for length in lengths] + [{"prompt_tokens": "many"}, {}, {}]
        write_lines(samples, [row | cost for row, cost in zip(rows, costs, strict=True)])
        summary = serve(server, samples, "--preset", "qwen", "--sample", 8, "--json").json
        p95 = statistics.quantiles(lengths, n=20, method="inclusive")[-1]
        assert summary["prompt_tokens"] == {"median": 12, "p95": pytest.approx(p95), "samples": 5}
        assert (summary["new"], summary["seconds"]) == (0, None)
        shown = serve(server, samples, "--preset", "qwen", "--sample", 8).out
        assert "Prompt tokens: median 12, 95th percentile 730, of 5 samples." in shown
        assert serve(server, samples, "--preset", "qwen", "--sample", 11, "--json").json["new"] == 3
    assert {row["task_id"] for row in rows} != {problem.task_id for problem in load_benchmark("single_line")[:8]}


def test_a_stop_may_be_typed_with_escapes(tmp_path):
    with serving() as server:
        typed = ("--stop", r"\n\t", "--stop", r"\\n", "--stop", r"\d")
        serve(server, tmp_path / "samples.jsonl", "--preset", "qwen", "--limit", 1, *typed)
    assert set(json.loads((tmp_path / "samples.settings.json").read_text())["stop"]) == {"\n\t", "\\n", "\\d"}


def preset_taken(tokenizer):
    return generate(adds_one, PROBLEMS[:1], tokenizer=tokenizer).preset


@pytest.mark.parametrize("name", fim.PRESETS)
def test_a_presets_own_tokens_never_give_another_preset(tmp_path, name):
    tokenizer = tokenizer_with(tmp_path, fim.PRESETS[name].stop_tokens)
    if name in ("starcoder", "granite"):
        with pytest.raises(fim.FimError, match=f"several presets: .*{name}"):
            generate(adds_one, PROBLEMS, tokenizer=tokenizer)
    else:
        assert preset_taken(tokenizer) == fim.Encoder(fim.Transform(), tokenizer).transform.preset.name == name


@pytest.mark.slow
def test_real_vocabularies_give_their_presets(tmp_path):
    qwen = tmp_path / "tokenizer.json"
    qwen.write_bytes(gzip.decompress(shared("tokenizers/qwen3/tokenizer.json.gz").read_bytes()))
    assert preset_taken(qwen) == "qwen"
    assert preset_taken(shared("tokenizers/deepseek-v3/tokenizer.json")) == "deepseek"


def test_the_tokenizers_preset_is_taken_and_recorded(tmp_path):
    tokenizer = tokenizer_with(tmp_path, fim.PRESETS["deepseek"].stop_tokens)
    made = generate(adds_one, PROBLEMS, tokenizer=tokenizer, output=tmp_path / "samples.jsonl")
    assert made.preset == json.loads(made.settings.read_text())["preset"] == "deepseek"


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        (fim.PRESETS["starcoder"].stop_tokens, "several presets: starcoder, .*granite.*--preset"),
        (OPENAI[:1], "No built-in.*--order prefix"),
    ],
)
def test_a_tokenizer_that_decides_nothing_is_refused_unless_left_to_right(tmp_path, tokens, message):
    tokenizer = tokenizer_with(tmp_path, tokens)
    with pytest.raises(fim.FimError, match=message):
        generate(adds_one, PROBLEMS, tokenizer=tokenizer)
    assert generate(adds_one, PROBLEMS, tokenizer=tokenizer, order="prefix").preset == "none"


def test_the_prompts_are_the_familys_own_where_it_shares_openais_sentinels(tmp_path):
    tokenizer = tokenizer_with(tmp_path, fim.PRESETS["olmo"].stop_tokens)
    prompts = []
    generate(lambda batch: prompts.extend(batch) or ["1"], PROBLEMS[:1], tokenizer=tokenizer, order="spm")
    assert prompts == ["<|fim_suffix|>\n<|fim_prefix|>x = 0<|fim_middle|>"]


def test_samples_that_were_begun_with_openais_preset_keep_it(tmp_path):
    options = ("--tokenizer", tokenizer_with(tmp_path, fim.PRESETS["qwen"].stop_tokens), "--json")
    with serving(says=lambda body: "x") as server:
        serve(server, tmp_path / "samples.jsonl", *options, "--limit", 1, "--preset", "openai")
        summary = serve(server, tmp_path / "samples.jsonl", *options, "--limit", 2).json
    assert (summary["preset"], summary["new"]) == ("openai", 1)


def test_a_function_is_not_told_to_heal_which_it_would_refuse():
    problems = [{"task_id": "t", "prompt": "x = le", "canonical_solution": "n(y)"}]
    assert generate(adds_one, problems, order="prefix").samples == 1  # a warning is an error here
