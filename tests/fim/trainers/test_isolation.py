"""Documents stay apart in the logits of real models, which get each batch as it stands."""

import itertools

import pytest
import torch
from torch.nn.functional import cross_entropy, scaled_dot_product_attention

import fim
from fim.torch import Collator, PackedDataset

pytestmark = pytest.mark.slow

ENCODER = fim.Encoder(fim.Transform(rate=0), "bytes")
FORMS = ["isolate", "flatten"]


def tiny_model(family, attention):
    import transformers

    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=300,
        hidden_size=32,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        max_position_embeddings=24,  # a row's length, which a flattened batch exceeds
        initializer_range=0.3,
        bos_token_id=None,
        eos_token_id=None,
    )
    torch.manual_seed(0)
    is_flash = attention == "flash_attention_2"
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="sdpa" if is_flash else attention)
    model.config._attn_implementation = attention
    return model.eval()


def causal_attention(query, key, value, **options):
    """flash_attn_func, for tensors of (batch, length, heads, width)."""
    heads_first = [tensor.transpose(1, 2) for tensor in (query, key, value)]
    return scaled_dot_product_attention(*heads_first, is_causal=True).transpose(1, 2)


def attention_within_bounds(query, key, value, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k):
    """flash_attn_varlen_func, for tensors of (tokens, heads, width)."""
    assert cu_seqlens_q.dtype == torch.int32
    assert torch.equal(cu_seqlens_q, cu_seqlens_k)
    sizes = cu_seqlens_q.diff().tolist()
    assert max_seqlen_q == max_seqlen_k == max(sizes)
    sequences = zip(*(tensor[None].split(sizes, dim=1) for tensor in (query, key, value)), strict=True)
    return torch.cat([causal_attention(*sequence)[0] for sequence in sequences])


@pytest.fixture(autouse=True)
def flash_kernels(monkeypatch):
    """The kernels need a GPU. With these in their place, transformers still chooses the kernel and its bounds."""

    def options(max_seqlen_q=None, max_seqlen_k=None, **others):
        return {"max_seqlen_q": max_seqlen_q, "max_seqlen_k": max_seqlen_k}

    kernels = (causal_attention, attention_within_bounds, None, None, None)
    monkeypatch.setattr(
        "transformers.modeling_flash_attention_utils.lazy_import_flash_attention",
        lambda implementation: (kernels, (options, None)),
    )
    # These take float32, so nothing is cast to half precision.
    monkeypatch.setattr("transformers.integrations.flash_attention.get_target_dtype", lambda query, module: None)


def logits_of_real_tokens(model, batch, rows):
    logits = model(**batch).logits
    if len(logits) < len(rows):  # flattened
        return logits[0]
    return logits[torch.stack([row["attention_mask"] for row in rows]) == 1]


def rows_of(encoder, first):
    """Two rows of two documents with padding, and between them a row that is all padding."""
    (upper,) = PackedDataset([first, "second one"], encoder, 24)
    (lower,) = PackedDataset(["third", "the fourth"], encoder, 24)
    return [upper, upper | {"attention_mask": torch.zeros(24, dtype=torch.long)}, lower]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("attention", ["sdpa", "eager", "flash_attention_2"])
@pytest.mark.parametrize("family", ["qwen2", "llama", "gpt2"])
@torch.no_grad()
def test_each_document_gets_the_logits_and_the_loss_that_it_has_alone(family, attention, form):
    model = tiny_model(family, attention)
    assert model.config.use_cache
    for preset in ("openai", "codellama", "incoder"):  # with no BOS, its own, and the end token for one
        encoder = fim.Encoder(fim.Transform(preset, rate=0), "bytes")
        collate = Collator(encoder, **{form: True})
        documents = [
            torch.tensor(encoder.document(text)).long() for text in ("first", "second one", "third", "the fourth")
        ]
        alone = [model(input_ids=ids[None]).logits[0] for ids in documents]

        rows, other_rows = rows_of(encoder, "first"), rows_of(encoder, "other")
        logits = logits_of_real_tokens(model, collate(rows), rows)
        other_logits = logits_of_real_tokens(model, collate(other_rows), other_rows)
        first_size = len(documents[0])
        assert not torch.equal(logits[:first_size], other_logits[:first_size])
        assert torch.equal(logits[first_size:], other_logits[first_size:])
        torch.testing.assert_close(logits, torch.cat(alone), atol=1e-4, rtol=0)

        loss = cross_entropy(torch.cat([each[:-1] for each in alone]), torch.cat([ids[1:] for ids in documents]))
        torch.testing.assert_close(model(**collate(rows)).loss, loss)


@pytest.mark.parametrize(
    ("family", "attention", "left_out"),
    [
        ("qwen2", "sdpa", "use_cache"),
        ("qwen2", "flash_attention_2", "cu_seq_lens_q"),
        ("bloom", "eager", None),  # docs/loaders.md names these three
        ("mpt", "eager", None),
        ("mamba", "eager", None),
    ],
)
@torch.no_grad()
def test_where_documents_are_not_kept_apart(family, attention, left_out):
    model = tiny_model(family, attention)
    seconds = []
    for first in ("first", "other"):
        batch = Collator(ENCODER, isolate=True)(rows_of(ENCODER, first))
        batch.pop(left_out, None)
        seconds.append(model(**batch).logits[0, 6:17])
    assert (seconds[0] - seconds[1]).abs().max() > 0.1


def test_a_batch_of_nothing_but_padding_has_a_zero_gradient():
    all_padding = rows_of(ENCODER, "first")[1]
    for attention, form in itertools.product(["sdpa", "eager", "flash_attention_2"], FORMS):
        model = tiny_model("llama", attention)
        model(**Collator(ENCODER, **{form: True})([all_padding, all_padding])).loss.backward()
        assert all(parameter.grad.eq(0).all() for parameter in model.parameters())
