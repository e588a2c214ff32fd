"""Dropping documents that are no plain code: hidden files, notebooks, and text with a model's sentinels."""

from fim._base.text import SPACE_MARK, bare
from fim._core.documents import Document
from fim._core.families import OTHER_SENTINELS, PRESETS, starcoder_header_size
from fim._core.formatter import Formatter
from fim._inputs.filters.named import NamedFilter
from fim._inputs.options import SENTINELS

_FAMILIES = [
    *({bare(token) for token in Formatter(preset).sentinels.values()} for preset in PRESETS.values()),
    *map(set, OTHER_SENTINELS),
]
_REPOSITORY_TOKENS = {token for preset in PRESETS.values() for token in (preset.repo, preset.file) if token}
_OPENERS = tuple(_REPOSITORY_TOKENS.union(*_FAMILIES))
_CLOSERS = tuple(preset.middle_end for preset in PRESETS.values() if preset.middle_end)


class Hidden(NamedFilter):
    """For records. A source tree's hidden paths are never read."""

    name = "hidden"
    statistic = "hidden"
    description = "hidden paths"
    needs_path = True

    def reason_by_path(self, path: str) -> str | None:
        names = path.replace("\\", "/").split("/")
        if path.startswith("/") and ".git" not in names:  # its repository may lie within a folder such as ~/.cache
            names = [names[1], names[-1]]
        if any(name.startswith(".") and name not in (".", "..") for name in names):
            return "it is hidden"
        return None


class Notebooks(NamedFilter):
    name = "notebooks"
    statistic = "notebook_files"
    description = "notebooks"
    needs_path = True

    def reason_by_text(self, document: Document) -> str | None:
        """Some datasets keep a notebook's name for the script that they made of it."""
        if document.path.lower().endswith(".ipynb") and document.text.lstrip().startswith("{"):
            return "it is a notebook's JSON, which no editor shows"
        return None


class Sentinels(NamedFilter):
    name = SENTINELS
    statistic = "sentinel_documents"
    description = "documents with a model's special tokens"

    def reason_by_text(self, document: Document) -> str | None:
        if is_fim_example(document.text):
            return "it is a FIM example already"
        formatter = self.options.text_formatter
        if formatter is None:
            return None
        token = formatter.spelled_in(document.text[starcoder_header_size(document.text) :])
        if token is None and self.options.is_grouped:
            token = formatter.spelled_in(f"{document.repo}\n{document.path}")
        if token:
            return f"it contains {token}, which text output cannot tell from the token. With --tokenizer, it is kept"
        return None


def is_fim_example(text: str) -> bool:
    """Returns whether a text opens or closes with a model's token, and has all of a family's sentinels.

    Code that deals with FIM has those too, but within its strings.
    """
    opening = text[:80].removeprefix("<s>").lstrip().lstrip(SPACE_MARK)
    if not opening.startswith(_OPENERS) and not text.endswith(_CLOSERS):
        return False
    return any(all(token in text for token in family) for family in _FAMILIES)
