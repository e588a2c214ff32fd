"""One file for each way to reach a model. Each has one line in ../registry.py."""

from infilling_eval._generate.backends import ollama, openai, transformers
from infilling_eval._generate.backends.base import Backend
from infilling_eval._generate.backends.openai import CHAT_BACKEND, DEEPSEEK_BACKEND, MISTRAL_BACKEND

# --- The backends by name.

BACKENDS: dict[str, Backend] = {
    "openai": openai.OPENAI_BACKEND,
    "ollama": ollama.BACKEND,
    "mistral": MISTRAL_BACKEND,
    "deepseek": DEEPSEEK_BACKEND,
    "chat": CHAT_BACKEND,
    "transformers": transformers.BACKEND,
}
