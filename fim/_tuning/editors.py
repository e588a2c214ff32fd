"""The files that put a tuned model into an editor, all made from its preset. docs/editors.md has the steps."""

import json
import shlex
from collections.abc import Mapping

from fim._core.presets import Preset
from fim._pairs.columns import has_llama_servers_layout

PRESET_FILE = "preset.toml"

_GGUF = "model.gguf"
_PORT = 8012  # llama.vim's
# llama.cpp's name for each of a preset's tokens.
_SENTINELS = {"prefix": "fim_pre", "suffix": "fim_suf", "middle": "fim_mid"}
_REPOSITORY_TOKENS = {"repo": "fim_rep", "file": "fim_sep"}
_INFILL_FLAGS = {"psm": [], "spm-v1": ["--spm-infill"]}  # the layouts that /infill can build


def editor_files(preset: Preset, special_ids: Mapping[str, int], max_tokens: int) -> dict[str, str]:
    """Returns each file's text, by its path in the model's folder."""
    layout = getattr(preset, preset.prompt_order)
    files = {
        PRESET_FILE: _preset_toml(preset),
        "Modelfile": _modelfile(preset),
        "editors/llama-server.sh": _llama_server(preset, special_ids, _INFILL_FLAGS.get(layout, [])),
        "editors/continue.yaml": _continue(preset, max_tokens),
        "editors/tabby.toml": _tabby(preset),
    }
    if layout in _INFILL_FLAGS:
        files["editors/llama.vim"] = _llama_vim(max_tokens)
    return files


def _quoted(value: object) -> str:
    """Returns a value as JSON, which for strings, numbers and lists is YAML and TOML too."""
    return json.dumps(value, ensure_ascii=False)


def _preset_toml(preset: Preset) -> str:
    values = preset.to_dict() | {"psm": preset.psm or "", "spm": preset.spm or ""}  # TOML has no null
    return "".join(f"{name} = {_quoted(value)}\n" for name, value in values.items() if value is not None)


def _modelfile(preset: Preset) -> str:
    """Ollama takes a suffix only if the template has `.Suffix`."""
    template = (
        "{{- if .Suffix }}" + preset.prompt("{{ .Prompt }}", "{{ .Suffix }}") + "{{ else }}{{ .Prompt }}{{ end }}"
    )
    lines = [f"FROM ./{_GGUF}", f'TEMPLATE """{template}"""', "PARAMETER temperature 0", "PARAMETER repeat_penalty 1"]
    lines += [f'PARAMETER stop "{stop}"' for stop in preset.stop_strings]
    return "\n".join(lines) + "\n"


def _llama_server(preset: Preset, special_ids: Mapping[str, int], flags: list[str]) -> str:
    """llama.cpp knows only some families' sentinels by their spelling, so it is told every id."""
    roles = _SENTINELS | (_REPOSITORY_TOKENS if has_llama_servers_layout(preset) else {})
    ids = {name: special_ids[role] for role, name in roles.items() if role in special_ids}
    ids["eot"] = special_ids.get("middle_end", special_ids["end"])
    overrides = ",".join(f"tokenizer.ggml.{name}_token_id=int:{number}" for name, number in ids.items())
    options = shlex.join([*flags, "--override-kv", overrides])
    return (
        "#!/bin/sh\n"
        "# Serves the model for llama.vim and Tabby. Any arguments go to llama-server.\n"
        f'exec "${{LLAMA_SERVER:-llama-server}}" --model "$(dirname "$0")/../{_GGUF}" --port {_PORT} \\\n'
        f'    {options} "$@"\n'
    )


def _llama_vim(max_tokens: int) -> str:
    lines = max_tokens // 10  # so that the prefix and the suffix are about as long as in the pairs
    settings = {
        "endpoint_fim": f"http://127.0.0.1:{_PORT}/infill",
        "n_prefix": max(lines * 3 // 4, 1),
        "n_suffix": max(lines // 4, 1),
    }
    return f'" For your vimrc, before llama.vim loads.\nlet g:llama_config = {_quoted(settings)}\n'


def _continue(preset: Preset, max_tokens: int) -> str:
    """Without a template, Continue would guess the format from the model's name."""
    return (
        "# For Continue's config.yaml, after `ollama create tuned`.\n"
        "models:\n"
        "  - name: tuned\n"
        "    provider: ollama\n"
        "    model: tuned\n"
        "    roles: [autocomplete]\n"
        "    promptTemplates:\n"
        f"      autocomplete: {_quoted(preset.prompt('{{{prefix}}}', '{{{suffix}}}'))}\n"
        "    autocompleteOptions:\n"
        f"      maxPromptTokens: {max_tokens}\n"
        "    defaultCompletionOptions:\n"
        f"      stop: {_quoted(preset.stop_strings)}\n"
    )


def _tabby(preset: Preset) -> str:
    return (
        "# For ~/.tabby/config.toml, with llama-server.sh running.\n"
        "[model.completion.http]\n"
        'kind = "llama.cpp/completion"\n'
        f'api_endpoint = "http://127.0.0.1:{_PORT}"\n'
        f"prompt_template = {_quoted(preset.prompt('{prefix}', '{suffix}'))}\n"
    )
