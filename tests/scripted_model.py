"""A tiny Llama whose weights are set so that each token decides the next. Real engines then give known replies."""

import dataclasses
import itertools

import numpy as np

import fim
from infilling_eval import Problem

END = "<|endoftext|>"
CHAT = "Sure! Here is the code."

# What the model writes after each middle sentinel. After any other prompt, it chats.
SCRIPTS = {
    "<fim_middle>": ["    return", " 1\n", END],
    "<next_file>": ["    return 2\n", "<file_sep>", "b.py\n", END],
    "<spelling>": ['    return "a <file', "_sep>", ' b"\n', END],
    "<looping>": ["ha", "ha"],
}
CONTROLS = [END, "<fim_prefix>", "<fim_suffix>", "<file_sep>", *SCRIPTS]
PROBLEM = Problem(
    task_id="Own/0",
    entry_point="f",
    prompt="def f():\n",
    suffix="print('this is the rest of the file')\n",
    test="def check(f): assert f() == 1",
)

_WIDTH = 64
_CONTEXT = 512


def preset(script="<fim_middle>"):
    return dataclasses.replace(fim.PRESETS["starcoder2"], middle=script)


def _spelled(text):
    """As a byte-level vocabulary writes ASCII."""
    return text.replace(" ", "Ġ").replace("\n", "Ċ")


def _tokens():
    from tokenizers.pre_tokenizers import ByteLevel

    pieces = dict.fromkeys(piece for script in SCRIPTS.values() for piece in script if piece not in CONTROLS)
    return [*sorted(ByteLevel.alphabet()), *map(_spelled, [*pieces, CHAT]), *CONTROLS]


def _matrices():
    """The embedding and the output layer. The end token is always a close second, so any penalty ends a loop."""
    ids = {token: number for number, token in enumerate(_tokens())}
    pairs = [pair for first, script in SCRIPTS.items() for pair in itertools.pairwise([first, *script])]
    embedding = np.zeros((len(ids), _WIDTH), np.float32)
    logits = np.zeros((len(ids), _WIDTH), np.float32)
    embedding[:, 0] = 1
    logits[ids[END]] = 19.5
    logits[ids[_spelled(CHAT)], 0] = 20
    for state, (token, following) in enumerate([*pairs, (CHAT, END)], start=1):
        embedding[ids[_spelled(token)]] = np.eye(_WIDTH)[state]
        logits[ids[_spelled(following)], state] = 20
    return embedding, logits / np.float32(np.sqrt(_WIDTH))


def write_gguf(path, name="scripted"):
    import gguf

    tokens = _tokens()
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(name)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_block_count(1)
    writer.add_context_length(_CONTEXT)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in CONTROLS else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges(["h a"])
    writer.add_bos_token_id(tokens.index(END))
    writer.add_eos_token_id(tokens.index(END))
    writer.add_add_bos_token(False)
    embedding, output = _matrices()
    writer.add_tensor("token_embd.weight", embedding)
    writer.add_tensor("output.weight", output)
    for norm in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
        writer.add_tensor(f"{norm}.weight", np.ones(_WIDTH, np.float32))
    for layer in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        writer.add_tensor(f"blk.0.{layer}.weight", np.zeros((_WIDTH, _WIDTH), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def write_tokenizer(folder, merges=(("h", "a"),)):
    import tokenizers

    vocabulary = {token: number for number, token in enumerate(_tokens())}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, list(merges)))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    tokenizer.add_special_tokens(CONTROLS)
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    return folder


def write_checkpoint(folder, sharpness=1.0, **saving):
    """For transformers, with no tokenizer."""
    import torch
    import transformers

    embedding, output = _matrices()
    config = transformers.LlamaConfig(
        vocab_size=len(embedding),
        hidden_size=_WIDTH,
        intermediate_size=_WIDTH,
        num_hidden_layers=1,
        num_attention_heads=1,
        max_position_embeddings=_CONTEXT,
        eos_token_id=_tokens().index(END),
    )
    model = transformers.LlamaForCausalLM(config)
    with torch.no_grad():
        for name, weights in model.named_parameters():
            weights.fill_("norm" in name)
        model.model.embed_tokens.weight.copy_(torch.from_numpy(embedding))
        model.lm_head.weight.copy_(torch.from_numpy(output) * sharpness)
    model.save_pretrained(folder, **saving)
    return folder
