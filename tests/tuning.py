"""A tiny base model, and code that it can learn in seconds."""

from support import run, write_tree

import fim

TEMPLATE = "{% for message in messages %}{{ message['content'] }}<|im_end|>{% endfor %}"
QUICK = {"steps": 60, "batch_size": 4, "learning_rate": 0.01}
FLAGS = [word for name, value in QUICK.items() for word in (f"--{name}", value)]


def write_base(folder, more_tokens=(), tokenizer=None):
    """Saves a Llama with a byte-level vocabulary in which, as in SmolLM2's, a newline joins the indentation after it."""
    import tokenizers
    import torch
    import transformers

    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = tokenizers.decoders.ByteLevel()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=300,
        initial_alphabet=tokenizers.pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|endoftext|>", "<|im_end|>", *more_tokens],
        show_progress=False,
    )
    backend.train_from_iterator(["if a:\n    return True\n        b\n"], trainer)
    tokenizer = tokenizer or transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|im_end|>", chat_template=TEMPLATE
    )
    tokenizer.save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer),
        bos_token_id=None,
        eos_token_id=1,
        tie_word_embeddings=True,
        initializer_range=0.2,
        **sizes,
    )
    transformers.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(folder)
    return folder


def _files(numbers):
    # A line of marks alone starts no middle, so every middle is the same line. The arrows tell the files apart.
    marks = "+-*/%<>&|^~@"
    return {
        f"m{number}.py": "".join(f"({chr(0x2190 + number)} {mark}):\n    return True\n" for mark in marks)
        for number in numbers
    }


def write_clone(folder):
    """Makes a repository with one commit, and two new files."""
    write_tree(folder, _files(range(20)))
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "First"]):
        assert run("git", "-C", folder, *command).code == 0
    return write_tree(folder, {f"{name}.py": f"def {name}(a):\n    return {name}(a - 1)\n" for name in ("one", "two")})


def make_pairs(base, preset="qwen", **options):
    """Makes pairs beside the base, whose vocabulary gains any sentinels that it lacks."""
    code = write_tree(base.parent / "shop", _files(range(20)))
    options = {"middle": "newline", "max_tokens": 64, "per_file": 8, "workers": 1} | options
    fim.make_pairs(code, base.parent / "pairs", preset=preset, tokenizer=base, add_sentinels=True, **options)
    return base.parent / "pairs"
