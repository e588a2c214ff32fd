import pytest
from support import fim_cli

import fim

# Prefix AA and suffix ZZ, written out from each family's own documentation.
PROMPTS = {
    ("openai", "psm"): "<|fim_prefix|>AA<|fim_suffix|>ZZ<|fim_middle|>",
    ("openai", "spm"): "<|fim_prefix|><|fim_suffix|>ZZ<|fim_middle|>AA",
    ("santacoder", "psm"): "<fim-prefix>AA<fim-suffix>ZZ<fim-middle>",
    ("santacoder", "spm"): "<fim-prefix><fim-suffix>ZZ<fim-middle>AA",
    ("starcoder", "psm"): "<fim_prefix>AA<fim_suffix>ZZ<fim_middle>",
    ("starcoder", "spm"): "<fim_prefix><fim_suffix>ZZ<fim_middle>AA",
    ("starcoder2", "psm"): "<fim_prefix>AA<fim_suffix>ZZ<fim_middle>",
    ("granite", "psm"): "<fim_prefix>AA<fim_suffix>ZZ<fim_middle>",
    ("granite3", "psm"): "<fim_prefix>AA<fim_suffix>ZZ<fim_middle>",
    ("granite4", "psm"): "<|fim_prefix|>AA<|fim_suffix|>ZZ<|fim_middle|>",
    ("aixcoder", "psm"): "\u2581<AIX-SPAN-PRE>AA\u2581<AIX-SPAN-POST>ZZ\u2581<AIX-SPAN-MIDDLE>",
    ("aixcoder", "spm"): "\u2581<AIX-SPAN-PRE>\u2581<AIX-SPAN-POST>ZZ\u2581<AIX-SPAN-MIDDLE>AA",
    ("codellama", "psm"): "<PRE> AA <SUF>ZZ <MID>",
    ("codellama", "spm"): "<PRE> <SUF>ZZ <MID> AA",
    ("deepseek", "psm"): "<\uff5cfim\u2581begin\uff5c>AA<\uff5cfim\u2581hole\uff5c>ZZ<\uff5cfim\u2581end\uff5c>",
    ("qwen", "psm"): "<|fim_prefix|>AA<|fim_suffix|>ZZ<|fim_middle|>",
    ("codegemma", "psm"): "<|fim_prefix|>AA<|fim_suffix|>ZZ<|fim_middle|>",
    ("codestral", "spm"): "[SUFFIX]ZZ[PREFIX]AA",
    ("seed-coder", "spm"): "<[fim-suffix]>ZZ<[fim-prefix]>AA<[fim-middle]>",
    ("mellum", "spm"): "<fim_suffix>ZZ<fim_prefix>AA<fim_middle>",
    ("olmo", "psm"): "<|fim_prefix|>AA<|fim_suffix|>ZZ<|fim_middle|>",
    ("olmo", "spm"): "<|fim_suffix|>ZZ<|fim_prefix|>AA<|fim_middle|>",
    ("incoder", "psm"): "AA<|mask:0|>ZZ<|mask:1|><|mask:0|>",
}
ENDINGS = {"codellama": " <EOT>", "incoder": "<|endofmask|>"}


def test_every_preset_is_pinned():
    assert {name for name, _ in PROMPTS} == set(fim.PRESETS)


@pytest.mark.parametrize(("name", "order"), PROMPTS)
def test_a_prompt_and_its_middle_are_the_training_example(name, order):
    preset = fim.PRESETS[name]
    assert preset.prompt("AA", "ZZ", order=order) == PROMPTS[name, order]
    transform = fim.Transform(name, rate=1, spm_rate=float(order == "spm"))
    for key in range(20):
        prefix, middle, suffix, _ = transform.split("  k = 1\r\n", key)
        assert transform("  k = 1\r\n", key) == preset.prompt(prefix, suffix, order) + middle + ENDINGS.get(name, "")


def test_aixcoder_is_prompted_in_spm_and_stops_on_its_literal_tokens():
    preset = fim.PRESETS["aixcoder"]
    assert preset.prompt("AA", "ZZ") == PROMPTS["aixcoder", "spm"]
    assert preset.stop_strings == preset.stop_tokens
    assert " <EOT>" in fim.PRESETS["codellama"].stop_strings


@pytest.mark.parametrize("name", ["granite3", "granite4"])
def test_later_granites_end_with_their_own_token(name):
    assert fim.PRESETS[name].stop_tokens[0] == "<|end_of_text|>"


def test_names_take_either_dash_in_any_case():
    assert fim.Transform("Seed_Coder").preset is fim.PRESETS["seed-coder"]


def test_a_preset_in_toml_equals_one_in_python(tmp_path):
    (tmp_path / "mine.toml").write_text(
        'name = "mine"\nprefix = "<p>"\nsuffix = "<s>"\nmiddle = "<m>"\nspm = "spm-v1"\nspm-rate = 1'
    )
    preset = fim.Preset("mine", prefix="<p>", suffix="<s>", middle="<m>", spm="spm-v1", spm_rate=1)
    assert fim.Transform(tmp_path / "mine.toml") == fim.Transform(preset)
    assert preset.prompt("a", "c", "spm") == "<s>c<p>a<m>"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('prefx = "<p>"', "Did you mean 'prefix'"),
        ('prefix = "<p>"\nsuffix = "<s>"', "needs a middle sentinel"),
        ('prefix = "<p>"\nsuffix = "<p>"\nmiddle = "<m>"', "two roles"),
        ('prefix = "<p>"\nsuffix = "<s>"\nmiddle = "<m>"\nspm = ""\ndefault-order = "spm"', "no SPM layout"),
        ("prefix = 3", "give the token's text"),
        ("prefix = ", "not valid TOML"),
    ],
)
def test_a_bad_preset_file_is_refused(tmp_path, text, message):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(fim.FimError, match=rf"bad\.toml.*{message}"):
        fim.Transform(str(tmp_path / "bad.toml"))


def test_the_listing_marks_what_is_unconfirmed():
    listing = fim_cli("presets").out
    assert all((f"{name}*" in listing) == bool(preset.unconfirmed) for name, preset in fim.PRESETS.items())
    assert "end token" in fim_cli("presets", "--json").json["mellum"]["unconfirmed"]
