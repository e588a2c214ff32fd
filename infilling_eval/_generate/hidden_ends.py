"""Servers on llama.cpp that leave control tokens out of their text, where no stop string and no cut can find them."""

from fim import Preset

# Besides the model's own end token, llama.cpp ends generation at these.
_STOPS_AT = ("<|endoftext|>", "<|file_sep|>", "<|repo_name|>", "<|fim_pad|>", "<fim_pad>", "<fim-pad>", "▁<EOT>")


def hidden_end_cautions(server: str, preset: Preset) -> tuple[str, ...]:
    hidden = [token for token in (preset.middle_end, preset.file) if token and token not in _STOPS_AT]
    if not hidden:
        return ()
    return (
        f"{server} leaves control tokens out of its text, and does not stop at {' or '.join(hidden)}, so what the "
        "model writes after that joins the middle. Use llama-server or vLLM with --backend openai, or "
        "--backend transformers.",
    )
