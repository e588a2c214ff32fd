"""Serve distilgpt2 with llama.cpp on loopback, to try `fim-eval generate` against a real server.

The model gets the `openai` preset's three sentinels as new tokens. It was never trained on them, so it
shows that the protocol works, and scores next to nothing.

    python scripts/serve_small_model.py FOLDER --port 8080

FOLDER keeps the model for transformers, and as model.gguf. The server is $LLAMA_SERVER, or `llama-server`
on the path (conda-forge's llama.cpp package has it).
"""

import argparse
import json
import os
from pathlib import Path
from typing import Any

import gguf
import torch
import transformers

import fim

MODEL = "distilbert/distilgpt2"


def extend(folder: Path) -> Any:
    preset = fim.PRESETS["openai"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.add_tokens([preset.prefix, preset.middle, preset.suffix], special_tokens=True)
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL)
    torch.manual_seed(0)
    model.resize_token_embeddings(len(tokenizer))
    tokenizer.save_pretrained(folder)
    model.save_pretrained(folder)
    return model


def write_gguf(model: Any, folder: Path) -> None:
    config = model.config
    spec = json.loads((folder / "tokenizer.json").read_text(encoding="utf-8"))
    controls = {token["content"]: token["id"] for token in spec["added_tokens"]}
    ids = spec["model"]["vocab"] | controls
    tokens = sorted(ids, key=ids.get)
    writer = gguf.GGUFWriter(folder / "model.part", "gpt2")
    writer.add_block_count(config.n_layer)
    writer.add_context_length(config.n_positions)
    writer.add_embedding_length(config.n_embd)
    writer.add_feed_forward_length(4 * config.n_embd)
    writer.add_head_count(config.n_head)
    writer.add_layer_norm_eps(config.layer_norm_epsilon)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if t in controls else gguf.TokenType.NORMAL for t in tokens])
    writer.add_token_merges([" ".join(pair) for pair in spec["model"]["merges"]])
    writer.add_bos_token_id(config.bos_token_id)
    writer.add_eos_token_id(config.eos_token_id)
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GPT2, config.n_layer)
    for name, weights in model.named_parameters():
        if ".h." in name and weights.ndim == 2:  # GPT-2 stores its layers' matrices transposed
            weights = weights.T
        gguf_name = names.get_name(name, try_suffixes=(".weight", ".bias"))
        writer.add_tensor(gguf_name, weights.detach().contiguous().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    (folder / "model.part").rename(folder / "model.gguf")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--port", default="8080")
    parser.add_argument("--convert-only", action="store_true", help="write the model and stop")
    options = parser.parse_args()
    if not (options.folder / "model.gguf").exists():
        write_gguf(extend(options.folder), options.folder)
    if not options.convert_only:
        server = os.environ.get("LLAMA_SERVER", "llama-server")
        place = ["--host", "127.0.0.1", "--port", options.port, "--parallel", "1", "--ctx-size", "1024"]
        os.execvp(server, [server, "--model", str(options.folder / "model.gguf"), *place])


if __name__ == "__main__":
    main()
