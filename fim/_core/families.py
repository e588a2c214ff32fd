"""The built-in presets. docs/formats.md says how far each is confirmed."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from fim._core.presets import Formatter, Preset

_BARS: dict[str, Any] = {"prefix": "<|fim_prefix|>", "suffix": "<|fim_suffix|>", "middle": "<|fim_middle|>"}
_PLAIN: dict[str, Any] = {"prefix": "<fim_prefix>", "suffix": "<fim_suffix>", "middle": "<fim_middle>"}
_STARCODER_HEADER = ("<reponame>", "<filename>", "<gh_stars>")

_FAMILIES = (
    Preset("openai", **_BARS),
    Preset("santacoder", prefix="<fim-prefix>", suffix="<fim-suffix>", middle="<fim-middle>", pad="<fim-pad>"),
    Preset("starcoder", **_PLAIN, pad="<fim_pad>", stop=("<filename>", "<reponame>"), header=_STARCODER_HEADER),
    Preset(
        "starcoder2",
        **_PLAIN,
        pad="<fim_pad>",
        spm_rate=0.0,
        repo="<repo_name>",
        file="<file_sep>",
        path="inside",
        unconfirmed=("whether it saw SPM",),
    ),
    Preset(
        "granite",
        **_PLAIN,
        pad="<fim_pad>",
        stop=("<filename>", "<reponame>"),
        header=_STARCODER_HEADER,
        unconfirmed=("SPM variant",),
    ),
    Preset(
        "granite3",
        **_PLAIN,
        end="<|end_of_text|>",
        pad="<fim_pad>",
        stop=("<filename>", "<reponame>"),
        spm_rate=0.0,
        unconfirmed=("whether it saw SPM",),
    ),
    Preset(
        "granite4", **_BARS, end="<|end_of_text|>", pad="<|pad|>", spm_rate=0.0, unconfirmed=("whether it saw SPM",)
    ),
    Preset(
        "codellama",
        prefix="▁<PRE>",
        suffix="▁<SUF>",
        middle="▁<MID>",
        middle_end="▁<EOT>",
        bos="<s>",
        end="</s>",
        joint=True,
    ),
    Preset(
        "deepseek",
        prefix="<｜fim▁begin｜>",
        suffix="<｜fim▁hole｜>",
        middle="<｜fim▁end｜>",
        bos="<｜begin▁of▁sentence｜>",
        end="<｜end▁of▁sentence｜>",
        stop=("<|EOT|>",),
        spm_rate=0.0,
        path="comment",
    ),
    Preset(
        "qwen",
        **_BARS,
        pad="<|fim_pad|>",
        stop=("<|fim_pad|>", "<|im_end|>"),
        spm_rate=0.0,
        repo="<|repo_name|>",
        repo_newline=True,
        file="<|file_sep|>",
        path="outside",
        unconfirmed=("whether it saw SPM",),
    ),
    Preset(
        "codegemma",
        **_BARS,
        bos="<bos>",
        end="<eos>",
        pad="<pad>",
        file="<|file_separator|>",
        path="outside",
        file_opens_first=False,
        unconfirmed=("SPM variant", "BOS", "leading space"),
    ),
    Preset(
        "codestral",
        prefix="[PREFIX]",
        suffix="[SUFFIX]",
        bos="<s>",
        end="</s>",
        stop=("[MIDDLE]",),
        psm=None,
        spm="codestral",
        unconfirmed=("training recipe",),
    ),
    Preset(
        "seed-coder",
        prefix="<[fim-prefix]>",
        suffix="<[fim-suffix]>",
        middle="<[fim-middle]>",
        end="<[end▁of▁sentence]>",
        pad="<[PAD▁TOKEN]>",
        stop=("<[SEP▁TOKEN]>", "<[begin▁of▁sentence]>"),
        psm=None,
        spm="spm-v1",
        unconfirmed=("BOS", "repository layout"),
    ),
    Preset(
        "mellum",
        **_PLAIN,
        psm=None,
        spm="spm-v1",
        file="<filename>",
        path="outside",
        unconfirmed=("end token", "whether it saw PSM"),
    ),
    Preset(
        "olmo",
        **_BARS,
        pad="<|pad|>",
        stop=("<|filename|>",),
        spm="spm-v1",
        file="<|file_sep|>",
        file_may_be_text=True,
        unconfirmed=("SPM share",),
    ),
    Preset(
        "incoder",
        suffix="<|mask:0|>",
        middle="<|mask:1|>",
        middle_end="<|endofmask|>",
        bos="<|endoftext|>",
        pad="<pad>",
        psm="incoder",
        spm=None,
    ),
    Preset(
        "aixcoder",
        prefix="▁<AIX-SPAN-PRE>",
        suffix="▁<AIX-SPAN-POST>",
        middle="▁<AIX-SPAN-MIDDLE>",
        bos="<s>",
        end="</s>",
        default_order="spm",
        literal_marks=True,
        leading_space=False,
        unconfirmed=("SPM share", "leading space"),
    ),
)

PRESETS: Mapping[str, Preset] = MappingProxyType({preset.name: preset for preset in _FAMILIES})

# By preset: the Hub model whose tokenizer it takes where none is named. DeepSeek's generations differ in their
# vocabularies, and aiXcoder's is not confirmed, so those two have none.
TOKENIZERS = {
    "openai": "openai-community/gpt2",
    "santacoder": "bigcode/santacoder",
    "starcoder": "bigcode/starcoder",
    "starcoder2": "bigcode/starcoder2-3b",
    "granite": "ibm-granite/granite-3b-code-base-2k",
    "granite3": "ibm-granite/granite-3.3-2b-base",
    "granite4": "ibm-granite/granite-4.0-micro-base",
    "codellama": "codellama/CodeLlama-7b-hf",
    "qwen": "Qwen/Qwen2.5-Coder-1.5B",
    "codegemma": "google/codegemma-2b",
    "codestral": "mistralai/Codestral-22B-v0.1",
    "seed-coder": "ByteDance-Seed/Seed-Coder-8B-Base",
    "mellum": "JetBrains/Mellum-4b-base",
    "olmo": "allenai/dolma2-tokenizer",
    "incoder": "facebook/incoder-1B",
}

# The sentinels of GLM-4.5, Falcon-H1 and PLaMo-3. Their layouts are not confirmed, so they have no preset.
OTHER_SENTINELS = (
    ("<|code_prefix|>", "<|code_suffix|>", "<|code_middle|>"),
    ("<|prefix|>", "<|suffix|>", "<|middle|>"),
    ("<|plamo:fim_prefix|>", "<|plamo:fim_suffix|>", "<|plamo:fim_middle|>"),
)


_STARCODER = Formatter(PRESETS["starcoder"])


def starcoder_header_size(text: str) -> int:
    """Returns the length of the line of metadata that opens a file of starcoderdata, or 0."""
    return _STARCODER.header_size(text)
