import dataclasses

import pytest

import fim

FILES = {"b.py": "bbb\n", "a.py": "aaa\n"}


@pytest.mark.parametrize(
    ("preset", "metadata_rate", "expected"),
    [
        ("starcoder2", 1, "<repo_name>r<file_sep>a.py\naaa\n<file_sep>b.py\nbbb\n"),
        ("starcoder2", 0, "<file_sep>aaa\n<file_sep>bbb\n"),
        ("qwen", 1, "<|repo_name|>r\n<|file_sep|>a.py\naaa\n<|file_sep|>b.py\nbbb\n"),
        ("mellum", 1, "<filename>a.py\naaa\n<filename>b.py\nbbb\n"),
        ("codegemma", 1, "a.py\naaa\n<|file_separator|>b.py\nbbb\n"),
        ("olmo", 1, "aaa\n<|file_sep|>bbb\n"),
    ],
)
def test_each_family_lays_out_files_its_own_way(preset, metadata_rate, expected):
    assert (
        fim.Transform(preset, rate=0)(fim.Repository("r", FILES, order="path", metadata_rate=metadata_rate)) == expected
    )


def test_starcoder2_puts_the_path_inside_the_prefix_and_qwen_before_it():
    context = {"path": "b.py", "repo": "r", "files": [("a.py", "aaa\n")]}
    assert fim.PRESETS["starcoder2"].prompt("P", "S", **context) == (
        "<repo_name>r<file_sep>a.py\naaa\n<file_sep><fim_prefix>b.py\nP<fim_suffix>S<fim_middle>"
    )
    assert fim.PRESETS["qwen"].prompt("P", "S", **context) == (
        "<|repo_name|>r\n<|file_sep|>a.py\naaa\n<|file_sep|>b.py\n<|fim_prefix|>P<|fim_suffix|>S<|fim_middle|>"
    )


@pytest.mark.parametrize("name", [name for name, preset in fim.PRESETS.items() if preset.file])
def test_a_prompt_with_context_files_is_what_training_shows(name):
    transform = fim.Transform(name)
    keys = [key for key in range(60) if transform.split("bbb\n", key) and not transform.split("aaa\n", key)]
    assert keys
    for key in keys:
        prefix, middle, suffix, order = transform.split("bbb\n", key)
        prompt = transform.preset.prompt(prefix, suffix, order, path="b.py", repo="r", files={"a.py": "aaa\n"})
        repository = fim.Repository("r", FILES, order="path")
        assert transform(repository, key) == prompt + middle


def test_random_order_follows_seed_and_key_but_not_the_order_given():
    files = [(f"{i}.py", str(i)) for i in range(9)]
    transform = fim.Transform("qwen", rate=0)
    assert transform(fim.Repository("r", files)) == transform(fim.Repository("r", reversed(files)))
    assert len({transform(fim.Repository("r", files), key) for key in range(9)}) == 9
    assert fim.Transform("qwen", rate=0, seed=1)(fim.Repository("r", files)) != transform(fim.Repository("r", files))


def test_the_metadata_rate_holds():
    transform = fim.Transform("starcoder2", rate=0)
    named = sum("<repo_name>" in transform(fim.Repository(f"r{i}", FILES, metadata_rate=0.5)) for i in range(2000))
    assert named == pytest.approx(1000, abs=70)


def test_refusals():
    with pytest.raises(fim.FimError, match="no file separator"):
        fim.Transform("openai")(fim.Repository("r", FILES))
    with pytest.raises(fim.FimError, match="one line"):
        fim.Repository("r", {"a\nb": "x"})
    with pytest.raises(fim.FimError, match="pair"):
        fim.Repository("r", ["a.py"])


def test_input_order_is_the_order_given():
    laid_out = fim.Transform("olmo", rate=0)(fim.Repository("r", {"b": "1", "c": "2", "a": "3"}, order="input"))
    assert laid_out == "1<|file_sep|>2<|file_sep|>3"


def test_under_last_only_the_last_file_with_text_is_transformed_and_at_the_rate():
    repository = fim.Repository("r", FILES | {"c.py": ""}, order="path", fim_files="last")
    texts = [fim.Transform("qwen", rate=0.3)(repository, key) for key in range(1000)]
    assert all(text.startswith("<|repo_name|>r\n<|file_sep|>a.py\naaa\n<|file_sep|>b.py\n") for text in texts)
    assert sum("<|fim_prefix|>" in text for text in texts) == pytest.approx(300, abs=50)


def test_any_preset_without_a_file_token_can_take_path_comments():
    with pytest.raises(fim.FimError, match='path = "comment"'):
        fim.Transform("codellama")(fim.Repository("r", FILES))
    preset = dataclasses.replace(fim.PRESETS["codellama"], path="comment")
    assert fim.Transform(preset, rate=0)(fim.Repository("r", FILES, order="path")) == "# a.py\naaa\n# b.py\nbbb\n"
    with pytest.raises(fim.FimError, match="takes the place"):
        dataclasses.replace(fim.PRESETS["qwen"], path="comment")


@pytest.mark.parametrize("name", ["qwen", "deepseek"])
def test_import_order_puts_a_file_after_those_that_it_imports(name):
    files = {"a.py": "import c\n", "b.py": "x = 1\n", "c.py": "import b\n"}
    transform = fim.Transform(name, rate=1)
    expected = fim.Repository("r", [(path, files[path]) for path in ("b.py", "c.py", "a.py")], order="input")
    assert transform(fim.Repository("r", files, order="imports")) == transform(expected)
