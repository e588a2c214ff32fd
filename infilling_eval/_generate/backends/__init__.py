"""The ways to reach a model, by name. base.py says what a backend must do."""

from infilling_eval._generate.backends import llamacpp, ollama, openai, transformers
from infilling_eval._generate.backends.base import Backend

CHAT = "chat"
TRANSFORMERS = "transformers"

BACKENDS: dict[str, Backend] = {
    "openai": openai.OPENAI_BACKEND,
    "ollama": ollama.BACKEND,
    "llamacpp": llamacpp.BACKEND,
    "mistral": openai.MISTRAL_BACKEND,
    "deepseek": openai.DEEPSEEK_BACKEND,
    CHAT: openai.CHAT_BACKEND,
    TRANSFORMERS: transformers.BACKEND,
}
