"""The backends by name."""

from infilling_eval._generate.backend import Backend
from infilling_eval._generate.backends import deepseek, mistral, ollama, openai, transformers

BACKENDS: dict[str, Backend] = {
    "openai": openai.BACKEND,
    "ollama": ollama.BACKEND,
    "mistral": mistral.BACKEND,
    "deepseek": deepseek.BACKEND,
    "transformers": transformers.BACKEND,
}
