"""Token healing, the user's stops, and a model that is loaded already."""

import contextlib
import copy
import functools
import json
import random
import re
import time

import pytest
from mock_server import serving
from support import AWKWARD, code_documents
from tokenizers import Tokenizer, decoders, models, normalizers, trainers
from vocabularies import trained_tokenizer

import fim
from infilling_eval import Problem, generate
from infilling_eval._generate.config import GenerationConfig
from infilling_eval._generate.diagnostics import check_settings
from infilling_eval._generate.healing import Healer, guess_held, needs_healing
from infilling_eval._generate.prompts import Prompter
from infilling_eval._generate.stopping import Stops

END = "<|endoftext|>"
PREFIXES = [
    "def f(x):\n",
    "def f(x):\n    ",
    "import os\n\n",
    "x = 1\nretu",
    "a = self.",
    "s = 'é日本",
    "b = 1 😀",
    "x",
]


def byte_level():
    tokenizer = trained_tokenizer()
    tokenizer.add_special_tokens([END, "<fim_prefix>", "<fim_suffix>", "<fim_middle>", "<fim_pad>"])
    return tokenizer


def sentencepiece_style():
    """As Llama's tokenizer.json: an implicit space, no pre-tokenizer, and bytes for unknown characters."""
    tokenizer = Tokenizer(models.BPE(byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    tokenizer.decoder = decoders.Sequence(steps)
    specials = [END, *(f"<0x{byte:02X}>" for byte in range(256))]
    trainer = trainers.BpeTrainer(vocab_size=900, special_tokens=specials, max_token_length=10, show_progress=False)
    lines = [line for text in code_documents(8) for line in text.splitlines(keepends=True) if line.isascii()]
    tokenizer.train_from_iterator(lines, trainer)
    definition = json.loads(tokenizer.to_str())
    return Tokenizer.from_str(json.dumps(definition | {"added_tokens": definition["added_tokens"][:1]}))


@functools.cache
def vocabulary(kind):
    return {"bytes": byte_level, "sentencepiece": sentencepiece_style}[kind]()


@pytest.fixture(params=["bytes", "sentencepiece"])
def tokenizer_file(request, tmp_path):
    vocabulary(request.param).save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    return tmp_path / "tokenizer.json"


def prompter_for(tokenizer=None, **changes):
    fields = {"backend": "openai", "model": "m", "max_tokens": 8}
    return Prompter(GenerationConfig(**fields | changes), tokenizer and str(tokenizer))


def problems_of(*prefixes, middle="1\n"):
    return [
        Problem(task_id=f"T/{number}", prompt=prefix, suffix="", canonical_solution=middle)
        for number, prefix in enumerate(prefixes)
    ]


def texts(generation):
    return [sample["completion"] for sample in sorted(generation, key=lambda each: (each["task_id"], each["sample"]))]


def spelled(pieces, ids):
    return b"".join(pieces[number] for number in ids)


def kept_by_brute_force(pieces, ids):
    """How many ids stay: all that lie before any place from which some token passes the cursor."""
    text = spelled(pieces, ids)
    longer = {piece[:size] for piece in pieces for size in range(1, len(piece))}
    first = min((start for start in range(len(pieces[ids[0]]), len(text)) if text[start:] in longer), default=len(text))
    ends = [len(spelled(pieces, ids[:count])) for count in range(len(ids) + 1)]
    is_whole = [end == len(text) or text[end] >> 6 != 0b10 for end in ends]
    candidates = [count for count in range(1, len(ids) + 1) if is_whole[count]]
    return max((count for count in candidates if ends[count] <= first), default=candidates[0])


def cuts(count):
    rng = random.Random(0)
    sources = [*code_documents(8), *(f"x = 1 # {text} {text}" for text in AWKWARD if text.isprintable())]
    for text in rng.choices([text for text in sources if len(text) > 12 and "▁" not in text], k=count):
        cursor = rng.randrange(8, len(text))
        yield text[max(0, cursor - 40) : cursor], text[cursor : cursor + 20]


def test_what_is_held_back_is_what_a_token_could_span(tokenizer_file):
    prompter = prompter_for(tokenizer_file)
    healer, pieces = Healer(prompter.tokens), prompter.tokens.pieces
    sizes = set()
    for problem in problems_of(*PREFIXES, *(before for before, _ in cuts(60))):
        ids = prompter.ids(problem)
        kept = kept_by_brute_force(pieces, ids)
        assert healer.held(ids) == (spelled(pieces, ids[kept:]).decode(), len(ids) - kept), problem.prompt
        sizes.add(len(ids) - kept)
    assert {1, 2} <= sizes


def test_the_tokenizers_own_tokens_for_the_whole_text_are_allowed(tokenizer_file):
    prompter = prompter_for(tokenizer_file)
    healer, spanning = Healer(prompter.tokens), 0
    for before, after in cuts(60):
        ids, whole = (prompter.ids(problem) for problem in problems_of(before, before + after))
        kept = len(ids) - healer.held(ids).size
        if whole[:kept] != ids[:kept]:  # a merge further on changed an earlier one
            continue
        spanning += whole[: len(ids)] != ids
        step = kept
        while (allowed := healer.allowed(tuple(ids[kept:]), tuple(whole[kept:step]))) is not None:
            assert whole[step] in allowed, (before, after)
            step += 1
    assert spanning > 20


def test_a_spelling_that_the_tokenizer_never_makes_is_not_allowed(tmp_path):
    vocabulary("bytes").save(str(tmp_path / "tokenizer.json"))
    tokens = prompter_for(tmp_path / "tokenizer.json").tokens
    allowed = Healer(tokens).allowed(tuple(tokens.of(" self")), ())
    assert {tokens.pieces[number] for number in allowed} & {b" ", b" self"} == {b" self"}


@pytest.mark.parametrize(
    ("prefix", "held"),
    [
        ("def f():\n", "():\n"),
        ("a\n\n    ", "\n\n    "),
        ("    retu", " retu"),
        ("a.b", ".b"),
        ("a +", " +"),
        ("a", ""),
    ],
)
def test_without_a_tokenizer_the_last_piece_is_held_back(prefix, held):
    assert guess_held(prefix).text == held


def test_stops_cut_alike_whoever_stops_first():
    rng = random.Random(0)
    for _ in range(2000):
        given = {"".join(rng.choices("ab\n", k=rng.randint(1, 3))) for _ in range(rng.randint(1, 4))}
        text = "".join(rng.choices("ab\n", k=10))
        stops = Stops(given)
        expected = re.split("|".join(given), text)[0]
        growing = [text[:size] for size in range(len(text))]
        local = next(filter(stops.have_ended, growing), text)
        sent = [stop for stop in stops.for_a_server([]) if rng.random() < 0.7]
        served = next((each.split(stop)[0] for each in growing for stop in sent if stop in each), text)
        assert local[: stops.first_in(local)] == served[: stops.first_in(served)] == expected, (given, text)


FILE = "def f(x):\n    return x; # one\n    pass\n"
LINE = problems_of("def f(x):\n", middle="    return x\n")


def the_rest(body):
    return FILE.removeprefix(body["prompt"]) if body["prompt"] != LINE[0].prompt else "unhealed\n"


def ask(server, backend="openai", **options):
    return generate("m", LINE, backend=backend, base_url=server.url, order="prefix", max_tokens=9, **options)


@pytest.mark.parametrize("backend", ["openai", "ollama"])
def test_a_server_heals_and_a_newline_stop_spares_the_restored_one(backend):
    with serving(says=the_rest) as server:
        generation = ask(server, backend, heal=True, stop="\n")
    assert (texts(generation), generation.warnings) == (["    return x; # one"], ())
    assert [body["prompt"] for _, _, body, _ in server.requests] == ["def f(x"]


@pytest.mark.parametrize(
    ("kind", "typed", "before", "after", "held"),
    [
        ("cursor", "\n\n    return val", "", "\n\n    return", " val"),
        ("token", "\n    ", "", "", "\n    "),
        ("newline", "\n    pass", "\n    pass", "", ""),
    ],
)
def test_the_line_so_far_follows_the_sentinel(kind, typed, before, after, held):
    problem = {"task_id": "0", "prompt": f"if a:{typed}", "suffix": "\nb\n", "canonical_solution": "ue", "kind": kind}
    with serving(says=lambda body: f"{held}ue") as server:
        options = {"backend": "openai", "base_url": server.url, "preset": "starcoder", "heal": True}
        assert texts(generate("model", [problem], **options)) == ["ue"]
    ((_, _, body, _),) = server.requests
    assert body["prompt"] == f"<fim_prefix>if a:{before}<fim_suffix>\nb\n<fim_middle>{after}"


def test_more_stops_than_a_server_takes():
    with serving(says=the_rest) as server:
        assert texts(ask(server, heal=True, stop=["!", "$", "%", "&", "*", ";"])) == ["    return x"]


def test_a_guide_is_sent_where_the_model_goes_another_way():
    def says(body):
        return the_rest(body) if "regex" in body else ", y):\n"

    with serving(says=says) as server:
        assert texts(ask(server, heal=True, stop=";")) == ["    return x"]
    guided = server.requests[-1][2]
    assert re.fullmatch(guided["regex"], "):\n  a\nb")
    assert not re.fullmatch(guided["regex"], "): \n")
    assert guided["structured_outputs"] == {"regex": guided["regex"]}


@pytest.mark.parametrize("refuses", [False, True])
def test_a_reply_that_does_not_restore_the_prompt_is_not_kept(refuses):
    def trouble(_number, body):
        return (400, "unknown field", {}) if refuses and "grammar" in body else None

    with serving(
        says=lambda body: "whole\n" if body["prompt"].endswith("\n") else ", y):\n", trouble=trouble
    ) as server:
        with pytest.raises(fim.FimError, match="1 of 1 samples are still missing.*--backend transformers.*--no-heal"):
            ask(server)
        assert texts(ask(server, heal=False)) == ["whole\n"]


def test_healing_is_the_default_is_stored_and_a_file_goes_on_as_it_began(tmp_path):
    with serving(says=the_rest) as server:
        healed = ask(server, stop=";", output=tmp_path / "healed.jsonl")
        assert (texts(healed), json.loads(healed.settings.read_text())["heal"]) == (["    return x"], True)
        assert ask(server, stop=";", output=healed.output).new == 0
        unhealed = ask(server, heal=False, output=tmp_path / "unhealed.jsonl")
        assert texts(unhealed) == texts(ask(server, output=unhealed.output)) == ["unhealed\n"]


@pytest.mark.parametrize(
    ("backend", "answer"),
    [
        ("openai", {"choices": [{"text": "a"}], "usage": {"prompt_tokens": 7, "completion_tokens": 2}}),
        ("ollama", {"response": "a", "prompt_eval_count": 7, "eval_count": 2}),
    ],
)
def test_usage_is_the_servers_and_the_time_is_that_of_the_last_try(backend, answer):
    def trouble(number, _body):
        return (503, "busy", {}) if number == 1 else (200, answer, {})

    with serving(trouble=trouble) as server:
        (sample,) = ask(server, backend, heal=False)
        since_the_first = time.monotonic() - server.requests[0][0]
    assert (sample["prompt_tokens"], sample["completion_tokens"]) == (7, 2)
    assert 0 <= sample["seconds"] < since_the_first - 0.2  # the shortest wait is longer than that


def test_healing_is_the_default_only_where_it_is_needed(tokenizer_file):
    def needs(problems, tokenizer=None, **changes):
        prompter = prompter_for(tokenizer, **changes)
        return needs_healing(prompter.config, prompter.tokens, problems, prompter.pieces)

    cut_word, whole_word = problems_of("x = se", middle="lf\n"), problems_of("x = self", middle="😀")
    starcoder, codellama = fim.PRESETS["starcoder"], fim.PRESETS["codellama"]
    for tokenizer in (tokenizer_file, None):
        assert (needs(cut_word, tokenizer), needs(whole_word, tokenizer)) == (True, False)
    assert needs(LINE, preset=codellama, order="spm")
    assert not needs(LINE, preset=starcoder, order="spm")  # such a preset trains with a boundary at the cursor
    assert not needs(LINE, preset=starcoder, order="psm")
    assert not needs(LINE, protocol="cceval")


def test_healing_that_can_do_nothing_or_leaves_a_protocol_draws_a_warning():
    def warned(**changes):
        return " ".join(check_settings(prompter_for(None, heal=True, **changes), []))

    starcoder = fim.PRESETS["starcoder"]
    assert warned() == ""
    assert "does nothing" in warned(preset=starcoder, order="psm")
    assert "With --heal, the score will not be comparable" in warned(protocol="cceval")
    assert "server builds" in warned(preset=starcoder, order="spm", send_suffix=True)


def random_model(tokenizer_file, positions=64):
    import torch
    import transformers

    torch.manual_seed(0)
    size = Tokenizer.from_file(str(tokenizer_file)).get_vocab_size()
    end = Tokenizer.from_file(str(tokenizer_file)).token_to_id(END)
    sizes = {"n_embd": 16, "n_layer": 1, "n_head": 1, "n_positions": positions, "initializer_range": 0.5}
    return transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=size, bos_token_id=end, eos_token_id=end, **sizes)
    )


def run_model(model, tokenizer_file, prefixes=PREFIXES, **options):
    defaults = {"order": "prefix", "heal": True, "max_tokens": 4, "tokenizer": tokenizer_file.parent}
    return generate(model, problems_of(*prefixes), **defaults | options)


def healed_one_by_one(model, prompter, problem, max_tokens):
    """With no batch and no cache. Every token of the vocabulary is tried at each step."""
    import torch

    pieces, ids = prompter.tokens.pieces, prompter.ids(problem)
    prompt = spelled(pieces, ids)
    kept = kept_by_brute_force(pieces, ids)
    paths = Healer(prompter.tokens).paths(tuple(ids[kept:]))
    ids = ids[:kept]
    while max_tokens:
        rest = prompt[len(spelled(pieces, ids)) :]
        ranked = model(torch.tensor([ids])).logits[0, -1].argsort(descending=True).tolist()
        onward = {path[: len(ids) - kept + 1] for path in paths}
        best = next(each for each in ranked if pieces[each].startswith(rest) or (*ids[kept:], each) in onward)
        if best == model.config.eos_token_id:
            break
        ids.append(best)
        max_tokens -= not rest or len(pieces[best]) > len(rest)
    assert spelled(pieces, ids).startswith(prompt)
    return spelled(pieces, ids)[len(prompt) :].decode(errors="replace")


@pytest.mark.slow
def test_a_healed_batch_is_as_each_prompt_alone(tokenizer_file):
    model = random_model(tokenizer_file).eval()
    prompter = prompter_for(tokenizer_file)
    expected = [healed_one_by_one(model, prompter, problem, 4) for problem in problems_of(*PREFIXES)]
    assert texts(run_model(model, tokenizer_file)) == expected
    sampling = {"temperature": 1.0, "top_p": 0.5}
    together = texts(run_model(model, tokenizer_file, **sampling))
    assert together == texts(run_model(model, tokenizer_file, concurrency=1, **sampling)) != expected


@pytest.mark.slow
def test_no_end_comes_before_the_prefix_is_restored(tokenizer_file):
    model = random_model(tokenizer_file)
    seen = []

    def wants_to_end(_module, _inputs, logits):
        logits[..., model.config.eos_token_id] = 1000

    model.lm_head.register_forward_hook(wants_to_end)
    model.transformer.wte.register_forward_pre_hook(lambda _module, inputs: seen.extend(inputs[0][0].tolist()))
    (sample,) = run_model(model, tokenizer_file, ["x = 1\nretu"], temperature=1.0)
    assert prompter_for(tokenizer_file).tokens.decode(seen).lstrip(" ") == "x = 1\nretu" + sample["completion"]
    assert sample["finish_reason"] == "stop"


@pytest.mark.slow
def test_prompts_that_fill_the_context_can_be_healed(tokenizer_file):
    longest = max(len(prompter_for(tokenizer_file).ids(problem)) for problem in problems_of(*PREFIXES))
    model = random_model(tokenizer_file, positions=longest + 4)
    assert texts(run_model(model, tokenizer_file)) == texts(run_model(model, tokenizer_file, concurrency=1))


@pytest.mark.slow
def test_a_stop_ends_a_row_early(tokenizer_file):
    model = random_model(tokenizer_file)
    (whole,) = run_model(model, tokenizer_file, PREFIXES[:1], max_tokens=20)
    stop = re.search("[a-z]", whole["completion"][3:]).group()
    steps = []
    model.register_forward_hook(lambda *_: steps.append(1))
    (sample,) = run_model(model, tokenizer_file, PREFIXES[:1], max_tokens=20, stop=stop)
    assert (sample["completion"], sample["finish_reason"]) == (whole["completion"].split(stop)[0], "stop")
    assert len(steps) == sample["completion_tokens"] < whole["completion_tokens"]


@pytest.mark.slow
@pytest.mark.parametrize("tokenizer_file", ["bytes"], indirect=True)
@pytest.mark.parametrize("fails", [False, True])
def test_a_loaded_model_is_left_as_it_was(tokenizer_file, fails):
    import torch

    model = random_model(tokenizer_file).to(torch.float64)
    expected = texts(run_model(copy.deepcopy(model).eval(), tokenizer_file))
    model.transformer.h[0].mlp.eval()
    model.config.use_cache = model.generation_config.use_cache = False
    model.generation_config.repetition_penalty = 50.0
    wrapped = torch.nn.DataParallel(model, device_ids=[])

    def state():
        configs = id(model.generation_config), model.generation_config.to_dict(), model.config.to_dict()
        return [module.training for module in wrapped.modules()], configs, model.dtype, torch.get_rng_state().tolist()

    def draws(*_):
        torch.rand(1)
        if fails:
            raise MemoryError

    model.lm_head.register_forward_hook(draws)
    before = state()
    with pytest.raises(MemoryError) if fails else contextlib.nullcontext():
        assert texts(run_model(wrapped, tokenizer_file)) == expected
    assert state() == before


@pytest.mark.slow
def test_a_checkpoint_whose_weights_would_be_random_is_refused(tokenizer_file, tmp_path):
    from safetensors.torch import load_file, save_file

    random_model(tokenizer_file).save_pretrained(tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file({f"_orig_mod.{name}": each for name, each in weights.items()}, tmp_path / "model.safetensors")
    with pytest.raises(fim.FimError, match="would be random.*_orig_mod"):
        generate(tmp_path, LINE, order="prefix", max_tokens=4, tokenizer=tokenizer_file.parent)
