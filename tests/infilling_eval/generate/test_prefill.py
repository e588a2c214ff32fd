"""Reading shared beginnings once, against reading every prompt whole and alone."""

import pytest

from infilling_eval._generate.backends.decoding import Prefill, begin_alike, can_prefill

pytestmark = pytest.mark.slow

SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
LLAMA_SIZES = SIZES | {"intermediate_size": 16, "num_key_value_heads": 2}
BATCHES = [
    [[1, 2, 3, 4, 5, 6], [1, 2, 3, 4], [1, 2, 3, 4], [1, 2, 9, 8, 7]],
    [[1, 2, 9, 8, 7, 6, 5], [7, 7], [8, 1, 2]],
]


def model_of(model_type, **options):
    import torch
    import transformers

    torch.manual_seed(0)
    sizes = SIZES if model_type == "gpt2" else LLAMA_SIZES
    config = transformers.AutoConfig.for_model(model_type, initializer_range=0.5, **sizes, **options)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


@pytest.mark.parametrize("model_type", ["gpt2", "llama", "qwen2", "qwen3"])
def test_the_logits_are_those_of_each_prompt_alone(model_type):
    import torch

    model = model_of(model_type)
    assert can_prefill(model)
    prefill = Prefill(model)
    for prompts in BATCHES:
        width = max(map(len, prompts))
        ids = torch.tensor([[0] * (width - len(prompt)) + prompt for prompt in prompts])
        with torch.no_grad():
            options = {"max_new_tokens": 2, "output_logits": True, "return_dict_in_generate": True, "pad_token_id": 0}
            written = model.generate(ids, attention_mask=(ids != 0).long(), cache=prefill.cache_for(prompts), **options)
            for row, prompt in enumerate(prompts):
                alone = model(torch.tensor([[*prompt, written.sequences[row, width]]])).logits[0, -2:]
                assert torch.allclose(torch.stack(written.logits)[:, row], alone, atol=1e-4)


def test_what_is_shared_is_read_once():
    model = model_of("llama")
    read = []
    model.register_forward_pre_hook(lambda module, arguments: read.extend(arguments[0].tolist()))
    Prefill(model).cache_for(BATCHES[0])
    assert read == [[1, 2, 3, 4, 5], [9, 8]]


def test_prompts_that_share_only_a_sentinel_do_not_begin_alike():
    assert begin_alike(BATCHES[0])
    assert not begin_alike([[1, 2, 3, 4], [1, 5, 6, 7], [1, 8, 9, 9]])


def test_models_whose_cache_depends_on_the_length_are_left_alone():
    assert not can_prefill(model_of("llama", rope_parameters={"rope_type": "dynamic", "factor": 2.0}))
    assert not can_prefill(model_of("qwen2", use_sliding_window=True, sliding_window=4, max_window_layers=0))
    assert not can_prefill(model_of("mistral"))


def test_so_are_16_bit_models_and_those_with_their_own_code():
    model = model_of("llama")

    class Own(type(model)):
        pass

    assert not can_prefill(Own(model.config))
    assert not can_prefill(model.bfloat16())
