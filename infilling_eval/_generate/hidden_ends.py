"""Servers on llama.cpp that leave control tokens out of their text, where no stop string and no cut can find them."""

from fim import FimError, Preset

# Besides the model's own end token, llama.cpp ends generation at these.
_STOPS_AT = ("<|endoftext|>", "<|file_sep|>", "<|repo_name|>", "<|fim_pad|>", "<fim_pad>", "<fim-pad>", "▁<EOT>")


def refuse_hidden_ends(server: str, preset: Preset) -> None:
    hidden = [token for token in (preset.middle_end, preset.file) if token and token not in _STOPS_AT]
    if hidden:
        raise FimError(
            f"{server} leaves control tokens out of its text, and does not stop at {' or '.join(hidden)}, so what the "
            "model writes after that would join the middle. Use llama-server or vLLM with --backend openai, or "
            "--backend transformers."
        )
