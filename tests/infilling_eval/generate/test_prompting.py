"""Each protocol's prompt, the left-to-right order, and the limits on a prompt's length."""

import ast
import dataclasses
import gzip
import json
import random
import re
import warnings
from typing import NamedTuple

import pytest
import scripted_model
import tokenizers
from mock_server import serving
from support import Ran, code_documents, eval_cli, read_lines, shared, write_lines

import fim
import infilling_eval
from infilling_eval._benchmarks.catalog import PROMPTING, PROTOCOLS

PREFIX, SUFFIX, RETRIEVED = "a = 1\nb = ", "\nc = 3\n", "# found\n"
FILES = [{"path": "far.py", "text": "far = 1\n\nend = 2"}, {"path": "near.py", "text": "near = 1\n"}]
HEADING = "# Here are some relevant code fragments from other files of the repo:\n"
SOURCE = "# the below code fragment can be found in:\n"
RULE = "# " + "-" * 50 + "\n"
BEST_FIRST = f"{HEADING}\n{SOURCE}# near.py\n# near = 1\n\n{SOURCE}# far.py\n# far = 1\n# \n# end = 2\n\n"
BEST_LAST = (
    f"{HEADING}{RULE}{SOURCE}# far.py\n{RULE}# far = 1\n# \n# end = 2\n{RULE}"
    f"{SOURCE}# near.py\n{RULE}# near = 1\n{RULE}"
)
QWEN = ("--preset", "qwen")


def psm(prefix, suffix):
    return f"<|fim_prefix|>{prefix}<|fim_suffix|>{suffix}<|fim_middle|>"


def record(**changes):
    return {"task_id": "0", "prompt": PREFIX, "suffix": SUFFIX, "canonical_solution": "2"} | changes


def numbered(letter, count):
    return "".join(f"{letter}{number:04} = 0\n" for number in range(count))  # ten bytes a line


class Asked(NamedTuple):
    ran: Ran
    bodies: list
    samples: list

    @property
    def prompts(self):
        assert self.ran.code == 0, self.ran.err
        return [body["prompt"] for body in self.bodies]


@pytest.fixture
def ask(tmp_path):
    """Runs the command against a model that says one thing. The samples file is new, unless `again` is set."""

    def run(records, *options, backend="openai", says="2", finish="stop", again=False, trouble=lambda *_: None):
        problems = write_lines(tmp_path / "problems.jsonl", records) if isinstance(records, list) else records
        samples = tmp_path / "samples.jsonl"
        if not again:
            samples.unlink(missing_ok=True)
        with serving("test", says=lambda body: says, takes_suffix=True, finish=finish, trouble=trouble) as server:
            model = ("--backend", backend, "--model", "m", "--base-url", server.url, "--concurrency", 1)
            ran = eval_cli("generate", "--problems", problems, "-o", samples, *model, *options)
        # A reply that ends within a string is asked for again, with no stop strings.
        bodies = [body for _time, _path, body, _key in server.requests if body.get("options", body).get("stop")]
        return Asked(ran, bodies, read_lines(samples) if samples.exists() else [])

    return run


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    """The published tokenizer's folder, and the tokenizer as its own library loads it."""
    folder = tmp_path_factory.mktemp("qwen")
    (folder / "tokenizer.json").write_bytes(gzip.decompress(shared("tokenizers/qwen3/tokenizer.json.gz").read_bytes()))
    return folder, tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def test_every_protocol_says_how_it_prompts():
    assert PROMPTING.keys() == PROTOCOLS.keys()


@pytest.mark.parametrize(
    ("protocol", "changes", "prompt", "max_tokens"),
    [
        ("plain", {}, psm(PREFIX, SUFFIX), 512),
        ("plain", {"retrieved": RETRIEVED}, psm(f"{RETRIEVED}\n{PREFIX}", SUFFIX), 512),
        ("santacoder", {}, psm(PREFIX, SUFFIX), 512),
        ("santacoder-qwen", {}, psm(PREFIX, SUFFIX), 64),
        ("cceval", {}, f"\n{PREFIX}", 50),
        ("cceval", {"retrieved": RETRIEVED}, f"{RETRIEVED}\n{PREFIX}", 50),
        ("cceval", {"files": FILES}, f"{BEST_FIRST}\n{PREFIX}", 50),
        ("cceval", {"files": FILES, "language": "java"}, f"{BEST_FIRST.replace('#', '//')}\n{PREFIX}", 50),
        ("cceval", {"files": FILES, "language": "js"}, f"{BEST_FIRST.replace('#', '//')}\n{PREFIX}", 50),
        ("qwen-lines", {}, psm(PREFIX, SUFFIX), 50),
        ("qwen-lines", {"retrieved": RETRIEVED}, psm(PREFIX, f"{SUFFIX}\n\n{RETRIEVED}"), 50),
        ("qwen-lines", {"files": FILES, "kind": "function"}, psm(PREFIX, f"{SUFFIX}\n\n{BEST_FIRST}"), 256),
        ("repoeval", {}, PREFIX, 100),
        ("repoeval", {"files": FILES, "kind": "function"}, f"{BEST_LAST}\n{PREFIX}", 500),
        ("repoeval", {"retrieved": RETRIEVED}, f"{RETRIEVED}\n{PREFIX}", 100),
        ("repoeval", {"protocol": "repoeval", "prompt": "def f():"}, "def f():\n", 100),
        ("plain", {"protocol": "repoeval", "prompt": "def f():"}, psm("def f():\n", SUFFIX), 512),
        ("devbench", {"prompt": "if a {", "suffix": "}"}, psm("if a {\n", "\n}"), 512),
        ("devbench", {"prompt": "if a {\n", "suffix": "\n}"}, psm("if a {\n", "\n}"), 512),
    ],
)
@pytest.mark.slow
def test_each_protocol_has_its_prompt_and_its_limit(ask, protocol, changes, prompt, max_tokens):
    asked = ask([record(**changes)], *QWEN, "--protocol", protocol)
    assert (asked.prompts, asked.bodies[0]["max_tokens"], asked.ran.err) == ([prompt], max_tokens, "")
    assert asked.samples[0].get("prompted_as") == (
        None if protocol == "plain" and "protocol" not in changes else protocol
    )


def test_samples_are_scored_by_the_protocol_that_prompted_them(ask, tmp_path):
    ask([record(protocol="qwen-lines")], *QWEN, "--protocol", "plain")
    scoring = (tmp_path / "samples.jsonl", "--problems", tmp_path / "problems.jsonl")
    assert "prompted as plain says, and are scored by qwen-lines" in eval_cli(*scoring, "--protocol", "qwen-lines").err
    assert eval_cli(*scoring, "--json").json["protocol"] == "plain"
    ask([record()], "--protocol", "cceval", says="2\nd = 4\n")
    summary = eval_cli(*scoring, "--json").json
    assert (summary["protocol"], summary["exact_match"], summary["warnings"]) == ("cceval", 1, [])


def test_a_fim_protocol_on_records_that_were_published_with_no_suffix_is_a_departure(ask):
    published = [record(protocol="repoeval", suffix="")]
    assert "have no suffix" in ask(published, *QWEN, "--protocol", "qwen-lines").ran.err
    assert ask(published).ran.err == ""
    assert ask([record(suffix="")], *QWEN, "--protocol", "qwen-lines").ran.err == ""


def test_a_partial_set_is_named_before_any_request(tmp_path, monkeypatch):
    monkeypatch.setenv("FIM_DATA_DIR", str(shared("repoeval")))
    with serving("test", says=lambda body: "pass") as server, warnings.catch_warnings(action="error"):
        with pytest.raises(UserWarning, match="330"):
            infilling_eval.generate(
                "m", "repoeval", backend="openai", base_url=server.url, output=tmp_path / "samples.jsonl", limit=1
            )
        assert not server.requests


def test_the_default_protocol_is_the_problems_own(ask):
    asked = ask([record(protocol="cceval", retrieved=RETRIEVED)], backend="ollama")
    assert (asked.prompts, asked.ran.err) == ([f"{RETRIEVED}\n{PREFIX}"], "")
    assert (asked.bodies[0]["raw"], asked.bodies[0]["options"]["num_predict"]) == (True, 50)
    assert ask([record(protocol="cceval"), record(task_id="1")]).ran.refused("different protocols", "--protocol")
    assert ask([record()], "--protocol", "ccevl").ran.refused("cceval")


def test_only_a_function_gets_the_longer_limit_and_the_flag_sets_both(ask):
    records = [record(protocol="repoeval", kind=kind, task_id=kind) for kind in ("line", "function")]
    assert [body["max_tokens"] for body in ask(records).bodies] == [100, 500]
    asked = ask(records, "--max-tokens", 100)
    assert [body["max_tokens"] for body in asked.bodies] == [100, 100]
    assert "--max-tokens is 100 and not 500" in asked.ran.err


@pytest.mark.parametrize("protocol", PROMPTING)
def test_run_on_text_is_a_symptom_only_where_scoring_does_not_cut_it(ask, protocol):
    warned = "hit the token limit" in ask([record(protocol=protocol)], *QWEN, finish="length").ran.err
    assert warned == (protocol in ("plain", "santacoder", "devbench"))


@pytest.mark.parametrize(
    ("protocol", "backend", "options", "sent", "cause"),
    [
        ("cceval", "openai", (*QWEN, "--order", "psm"), {"prompt": psm(f"{RETRIEVED}\n{PREFIX}", SUFFIX)}, "--order"),
        ("qwen-lines", "openai", ("--order", "prefix"), {"prompt": f"{RETRIEVED}\n{PREFIX}"}, "--order"),
        ("santacoder", "openai", ("--preset", "mellum"), {}, "has no PSM layout"),
        ("cceval", "mistral", (), {"prompt": f"{RETRIEVED}\n{PREFIX}", "suffix": SUFFIX}, "--backend mistral"),
        ("qwen-lines", "ollama", ("--send-suffix",), {"suffix": f"{SUFFIX}\n\n{RETRIEVED}"}, "--send-suffix"),
        ("cceval", "openai", ("--max-prompt-tokens", 999), {}, "--max-prompt-tokens"),
    ],
)
def test_a_departure_works_with_a_warning(ask, protocol, backend, options, sent, cause):
    asked = ask([record(protocol=protocol, retrieved=RETRIEVED)], *options, backend=backend)
    assert sent.items() <= asked.bodies[0].items()
    assert f"not be comparable to those published by {protocol}" in asked.ran.err
    assert cause in asked.ran.err


def test_a_protocols_order_comes_before_the_presets_own(ask):
    asked = ask([record(protocol="santacoder")], "--preset", "aixcoder")
    assert (asked.prompts, asked.ran.err) == ([fim.PRESETS["aixcoder"].prompt(PREFIX, SUFFIX, "psm")], "")


def test_a_server_that_builds_the_prompt_takes_files_that_the_protocol_lays_out(ask):
    asked = ask([record(files=FILES)], "--protocol", "qwen-lines", backend="deepseek")
    assert asked.bodies[0]["suffix"] == f"{SUFFIX}\n\n{BEST_FIRST}"


def test_the_new_settings_are_stored_only_when_used_and_must_then_match(ask, tmp_path):
    ask([record()], *QWEN)
    stored = json.loads((tmp_path / "samples.settings.json").read_text())
    assert not stored.keys() & {"protocol", "max_prompt_tokens", "function_max_tokens"}
    assert ask([record()], *QWEN, "--protocol", "plain", "--max-tokens", 512, again=True).prompts == []
    assert ask([record()], *QWEN, "--protocol", "santacoder", again=True).ran.refused(
        "protocol (not set)", "santacoder"
    )
    assert ask([record()], *QWEN, "--max-prompt-tokens", 99, again=True).ran.refused(
        "max-prompt-tokens (not set)", "99"
    )
    ask([record(protocol="cceval")])
    assert ask([record(protocol="cceval")], again=True).prompts == []


@pytest.mark.slow
def test_devbenchs_middles_fit_their_prompts_as_they_fit_its_programs(ask):
    def tree(code):
        """As Python reads it, apart from blank lines in strings."""
        try:
            with warnings.catch_warnings(action="ignore"):
                return re.sub(r"(\\n)+", r"\\n", ast.dump(ast.parse(code)))
        except SyntaxError:
            return None

    with gzip.open(shared("devbench/tasks.jsonl.gz")) as file:
        tasks = [task for task in map(json.loads, file) if task["language"] == "python"]
    records = [record(task_id=task["task_id"], prompt=task["prefix"], suffix=task["suffix"]) for task in tasks]
    differ_when_joined_bare = 0
    for task, body in zip(tasks, ask(records, "--protocol", "devbench", backend="mistral").bodies, strict=True):
        pieces = task["prefix"], task["golden_completion"], task["suffix"]
        assert tree(body["prompt"] + pieces[1] + body["suffix"]) == tree("\n".join(pieces)), task["task_id"]
        differ_when_joined_bare += tree("".join(pieces)) != tree("\n".join(pieces))
    assert differ_when_joined_bare > 10


def test_repoevals_published_records_get_its_scripts_prompts(ask):
    path = shared("repoeval/function_level_completion_2k_context_codex.test.jsonl.gz")
    with gzip.open(path) as file:
        prompts = [json.loads(line)["prompt"] + "\n" for line in file][:9]
    asked = ask(path, "--limit", 9)
    assert (asked.prompts, {body["max_tokens"] for body in asked.bodies}) == (prompts, {500})


# Left to right


@pytest.mark.parametrize("backend", ["openai", "ollama"])
def test_left_to_right_is_the_prefix_alone(ask, backend):
    records = [record(), record(task_id="1", files=FILES, path="own.py"), record(task_id="2", prompt="")]
    asked = ask(records, "--order", "prefix", "--no-heal", backend=backend, says="2<|endoftext|>more")
    assert asked.prompts == [PREFIX, f"# far.py\nfar = 1\n\nend = 2\n# near.py\nnear = 1\n# own.py\n{PREFIX}", "\n"]
    assert not any("suffix" in body or "<|no " in json.dumps(body) for body in asked.bodies)
    assert [sample["completion"] for sample in asked.samples] == ["2"] * 3
    assert asked.ran.err == ""


def test_left_to_right_takes_a_presets_stops_and_keeps_a_repeated_line(ask):
    asked = ask([record(prompt="x = 1\n")], "--order", "prefix", *QWEN, says="x = 1\n<|file_sep|>b.py")
    assert (asked.prompts, asked.samples[0]["completion"]) == (["x = 1\n"], "x = 1\n")


@pytest.mark.parametrize(
    ("says", "finish", "advice"),
    [("", "stop", "--model"), ("2<|file_sep|>b", "stop", "has it: qwen")],
)
def test_left_to_right_advice_blames_no_preset(ask, says, finish, advice):
    warned = ask([record()], "--order", "prefix", "--no-heal", says=says, finish=finish).ran.err
    assert advice in warned
    assert "is not this model's" not in warned


def test_a_server_that_builds_the_prompt_cannot_go_left_to_right(ask):
    assert ask([record()], "--order", "prefix", backend="mistral").ran.refused("--order", "Leave it out")


def with_bos(folder, how):
    """Its vocabulary has a token that can stand for BOS, and two ways of saying that it does."""
    path = scripted_model.write_tokenizer(folder) / "tokenizer.json"
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    bos = "<looping>", tokenizer.token_to_id("<looping>")
    ids = tokenizer.encode(PREFIX).ids
    if how == "template":
        tokenizer.post_processor = tokenizers.processors.TemplateProcessing("<looping> $A", special_tokens=[bos])
        tokenizer.save(str(path))
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": bos[0]}
    config |= {"add_bos_token": True} if how == "configuration" else {}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return ids if how == "only named" else [bos[1], *ids]


@pytest.mark.parametrize("how", ["only named", "template", "configuration"])
def test_left_to_right_ids_have_the_bos_that_the_tokenizer_adds(ask, tmp_path, how):
    ids = with_bos(tmp_path / "tokenizer", how)
    options = "--order", "prefix", "--tokenizer", tmp_path / "tokenizer", "--max-prompt-tokens"
    assert ask([record()], *options, len(ids)).prompts == [ids]
    assert ask([record()], *options, len(ids), backend="ollama").prompts == [PREFIX]
    assert ask([record()], *options, len(ids) - 1, backend="ollama").prompts == ["b = "]


def test_left_to_right_sends_no_id_that_the_vocabulary_lacks(ask):
    asked = ask([record()], "--order", "prefix", "--tokenizer", "bytes", *QWEN)
    assert (asked.prompts, asked.bodies[0]["stop_token_ids"]) == ([list(PREFIX.encode())], [])


def test_left_to_right_ids_equal_sentencepieces(ask, code_llama, tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(code_llama[1].serialized_model_proto())
    asked = ask([record()], "--order", "prefix", "--no-heal", "--tokenizer", tmp_path / "tokenizer.model")
    assert asked.prompts == [code_llama[1].encode(PREFIX, add_bos=True)]


# Limits


def long_record(**changes):
    return record(prompt=numbered("p", 100) + "x = ", suffix="\n" + numbered("s", 100)) | changes


def test_a_prompt_loses_whole_lines_far_from_the_middle(ask):
    records = [long_record(), long_record(task_id="1", prompt="x = "), long_record(task_id="2", suffix="\n")]
    options = *QWEN, "--tokenizer", "bytes", "--max-prompt-tokens", 103
    asked = ask([*records, record(task_id="3")], *options, backend="ollama")
    assert asked.prompts == [
        psm(numbered("p", 100)[-70:] + "x = ", "\n" + numbered("s", 2)),
        psm("x = ", "\n" + numbered("s", 9)),
        psm(numbered("p", 100)[-90:] + "x = ", "\n"),
        psm(PREFIX, SUFFIX),
    ]
    assert ("Prompts shortened to fit: 3." in asked.ran.out, asked.ran.err) == (True, "")
    summary = ask([*records, record(task_id="3")], *options, "--json", backend="ollama", again=True).ran.json
    assert (summary["new"], summary["shortened"]) == (0, 3)


def test_a_line_that_cannot_fit_is_cut_between_characters(ask):
    asked = ask([record(prompt="漢" * 99, suffix="字" * 99)], "--max-prompt-tokens", 43, *QWEN, "--tokenizer", "bytes")
    prompt = fim.Encoder(fim.Transform("qwen"), "bytes").prompt("漢" * 10, "字" * 3)
    assert asked.prompts == [prompt.tolist()]


@pytest.mark.parametrize(
    ("spare", "files"),
    [(0, {"far.py": "far = 1\n\nend = 2"}), (-1, {"far.py": "far = 1\n\n"}), (-16, {})],
)
def test_the_least_relevant_file_goes_first(ask, spare, files):
    encoder = fim.Encoder(fim.Transform("qwen"), "bytes")
    size = len(encoder.prompt("x", "", files={file["path"]: file["text"] for file in FILES}))
    options = *QWEN, "--tokenizer", "bytes", "--max-prompt-tokens", size + spare
    asked = ask([record(prompt="x", suffix="", files=FILES)], *options)
    assert asked.prompts == [encoder.prompt("x", "", files=files | {"near.py": "near = 1\n"}).tolist()]


@pytest.mark.parametrize(("backend", "options"), [("openai", ["--send-suffix"]), ("mistral", []), ("deepseek", [])])
def test_a_tokenizer_counts_for_a_server_that_builds_the_prompt(ask, backend, options):
    asked = ask([long_record()], *options, "--tokenizer", "bytes", "--max-prompt-tokens", 103, backend=backend)
    [body] = asked.bodies
    assert (body["prompt"], body["suffix"]) == (numbered("p", 100)[-70:] + "x = ", "\n" + numbered("s", 2))
    assert "stop_token_ids" not in body


def test_without_a_tokenizer_the_flag_counts_bytes_and_says_so(ask):
    asked = ask([long_record(), record(task_id="1")], "--order", "prefix", "--no-heal", "--max-prompt-tokens", 50)
    assert asked.prompts == [numbered("p", 100)[-40:] + "x = ", PREFIX]
    assert "counts bytes, so 1 of 2 prompts" in asked.ran.err


def test_without_a_tokenizer_a_prompt_that_may_pass_a_protocols_limit_is_refused(ask):
    asked = ask([long_record(), record(task_id="1")], *QWEN, "--protocol", "santacoder-qwen")
    assert asked.ran.refused("1 of 2 prompts may be longer than santacoder-qwen allows", "--tokenizer")
    assert asked.bodies == []


@pytest.mark.parametrize(("limit", "words"), [(0, "give 1 or more"), (3, "an empty prompt has 3 tokens")])
def test_a_limit_that_leaves_no_room_is_refused_before_any_request(ask, limit, words):
    asked = ask([record()], *QWEN, "--tokenizer", "bytes", "--max-prompt-tokens", limit)
    assert asked.ran.refused("--max-prompt-tokens", words)
    assert asked.bodies == []


def test_a_server_that_lacks_the_room_names_the_flag(ask):
    too_long = 400, {"error": "This model's maximum context length is 9 tokens; lower max_tokens."}, {}
    assert ask([record()], *QWEN, trouble=lambda *_: too_long).ran.refused("give --max-prompt-tokens")


def test_repoeval_limits_only_the_other_files(ask):
    files = [{"path": f"{letter}.py", "text": numbered(letter, 100)} for letter in "abc"]
    problem = record(prompt=numbered("p", 900), files=files)
    [prompt] = ask([problem], "--protocol", "repoeval", "--tokenizer", "bytes", backend="ollama").prompts
    context = prompt.removesuffix(problem["prompt"])
    assert 2000 - 12 < len(context) <= 2000
    assert [name in context for name in ("a.py", "b0000", "b0099", "c0099")] == [False, True, False, True]


@pytest.mark.parametrize("protocol", PROMPTING)
@pytest.mark.slow
def test_no_prompt_exceeds_the_limit_and_one_that_fits_is_untouched(ask, protocol):
    draw = random.Random(protocol)

    def text():
        return "".join(draw.choices(["\n", "\r\n", "    ", "é漢🙂", "word"], k=draw.choice([0, 2, 9, 200])))

    records = []
    for number in range(12):
        files = [{"path": f"{index}.py", "text": text()} for index in range(number % 3)]
        records.append(record(task_id=str(number), prompt=text(), suffix=text(), retrieved=text(), files=files))
    options = *QWEN, "--protocol", protocol, "--tokenizer", "bytes", "--max-prompt-tokens"
    whole = ask(records, *options, 10**6).prompts
    limit = sorted(map(len, whole))[4]
    asked = ask(records, *options, limit, "--json")
    for before, after in zip(whole, asked.prompts, strict=True):
        assert after == before if len(before) <= limit else limit // 2 < len(after) <= limit
    assert asked.ran.json["shortened"] == sum(len(prompt) > limit for prompt in whole)


def test_a_long_prompt_is_encoded_only_a_few_times(ask, monkeypatch):
    sizes = []
    encode = fim.Encoder.prompt

    def counted(*arguments, **options):
        ids = encode(*arguments, **options)
        sizes.append(len(ids))
        return ids

    monkeypatch.setattr(fim.Encoder, "prompt", counted)
    text = numbered("p", 5000)
    problem = record(prompt=text, suffix=text, files=[{"path": "a.py", "text": text}])
    [prompt] = ask([problem], *QWEN, "--tokenizer", "bytes", "--max-prompt-tokens", 1000).prompts
    assert 980 < len(prompt) <= 1000
    assert sum(sizes) < 4 * 3 * len(text)


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["santacoder-qwen", "qwen-lines", "cceval"])
def test_a_protocols_limits_cut_where_its_script_does(ask, qwen, protocol):
    folder, tokenizer = qwen
    code = "".join(code_documents(40)).encode("ascii", "ignore").decode()
    prefix, suffix, retrieved = (
        code[:30_000],
        code[30_000:45_000],
        code[45_000:] if protocol != "santacoder-qwen" else "",
    )

    def cut(text, start=None, stop=None):
        kept = tokenizer.decode(tokenizer.encode(text).ids[start:stop])
        assert len(kept) < len(text)
        return kept

    expected = {
        "santacoder-qwen": lambda: psm(cut(prefix, -1472), cut(suffix, stop=512)),
        "qwen-lines": lambda: psm(cut(prefix, -4046), cut(suffix, stop=2048) + cut("\n\n" + retrieved, stop=2048)),
        "cceval": lambda: cut(retrieved, stop=12_800) + "\n" + cut(prefix, -3434),
    }[protocol]()
    problem = record(prompt=prefix, suffix=suffix, retrieved=retrieved, protocol=protocol)
    asked = ask([problem], *QWEN, "--tokenizer", folder, backend="ollama")
    assert (asked.prompts, asked.ran.err) == ([expected], "")


@pytest.mark.slow
def test_the_limit_holds_by_a_real_tokenizers_own_count(ask, qwen):
    folder, tokenizer = qwen
    draw = random.Random(0)
    records = []
    for number, text in enumerate(code_documents(40)):
        cut = draw.randrange(len(text))
        files = [{"path": "other.py", "text": text[::-1][:400]}] * (number % 2)
        records.append(record(task_id=str(number), prompt=text[:cut], suffix=text[cut:], files=files))
    prompts = ask(records, *QWEN, "--tokenizer", folder, "--max-prompt-tokens", 300, backend="ollama").prompts
    for problem, prompt in zip(records, prompts, strict=True):
        prefix, suffix = re.search(r"<\|fim_prefix\|>(.*)<\|fim_suffix\|>(.*)<\|fim_middle\|>", prompt, re.S).groups()
        is_whole = (prefix, suffix) == (problem["prompt"], problem["suffix"])
        assert (0 if is_whole else 250) < len(tokenizer.encode(prompt)) <= 300
        assert ("\n" + problem["prompt"]).endswith("\n" + prefix)
        assert suffix == problem["suffix"] or (problem["suffix"].startswith(suffix) and suffix.endswith("\n"))


# In this process


@pytest.mark.slow
def test_transformers_names_the_flag_and_gives_each_kind_its_limit(tmp_path):
    model = scripted_model.write_tokenizer(scripted_model.write_checkpoint(tmp_path / "model"))
    options = {"backend": "transformers", "device": "cpu", "preset": scripted_model.preset("<looping>")}
    long = [dataclasses.replace(scripted_model.PROBLEM, suffix=numbered("s", 60))]
    with pytest.raises(fim.FimError, match="holds 512. Give --max-prompt-tokens 504 or less"):
        infilling_eval.generate(model, long, output=tmp_path / "a.jsonl", max_tokens=8, **options)
    made = infilling_eval.generate(
        model, long, output=tmp_path / "a.jsonl", max_tokens=8, max_prompt_tokens=504, **options
    )
    assert (made.samples, made.shortened) == (1, 1)
    records = [record(task_id=kind, kind=kind, protocol="qwen-lines") for kind in ("line", "function")]
    made = infilling_eval.generate(model, records, output=tmp_path / "b.jsonl", **options)
    assert {sample["task_id"]: sample["completion"] for sample in made} == {"line": "ha" * 50, "function": "ha" * 256}


def test_a_model_without_sentinels_goes_left_to_right_as_plain_decoding_does(gpt2, tmp_path):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    name = "distilbert/distilgpt2"
    records = [record(), long_record(task_id="1"), record(task_id="2", prompt="import os\nimport")]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        options = {"order": "prefix", "max_tokens": 4, "max_prompt_tokens": 24, "device": "cpu"}
        made = infilling_eval.generate(name, records, backend="transformers", heal=False, **options)
    tokenizer, network = AutoTokenizer.from_pretrained(name), AutoModelForCausalLM.from_pretrained(name)
    tails = [numbered("p", 100)[-10 * lines :] + "x = " for lines in range(9, 0, -1)]
    prompts = [PREFIX, next(tail for tail in tails if len(tokenizer.encode(tail)) <= 24), "import os\nimport"]
    expected = {}
    for number, prompt in enumerate(prompts):
        ids = tokenizer.encode(prompt)
        new = network.generate(torch.tensor([ids]), max_new_tokens=4, do_sample=False)[0, len(ids) :]
        expected[str(number)] = tokenizer.decode(new, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    assert ({sample["task_id"]: sample["completion"] for sample in made}, made.shortened) == (expected, 1)
