"""Counting documents that are not the plain code that the transform takes them for."""

import re
from collections import Counter

from ahocorasick_rs import AhoCorasick

from fim._base.text import bare
from fim._core.documents import Document, Group
from fim._core.families import OTHER_SENTINELS, PRESETS
from fim._core.formatter import Formatter
from fim._core.repository import File
from fim._inputs.filters.generated import Generated
from fim._inputs.filters.lockfiles import Lockfiles
from fim._inputs.options import InputOptions

_FAMILIES = [
    *({bare(token) for token in Formatter(preset).sentinels.values()} for preset in PRESETS.values()),
    *map(set, OTHER_SENTINELS),
]
_ANY_SENTINEL = AhoCorasick(sorted(set().union(*_FAMILIES)))
_WORD_IN_BRACKETS = re.compile(r"<[A-Za-z]+>|\[[A-Za-z]+\]")
_MACHINE_MADE = (Lockfiles(InputOptions()), Generated(InputOptions()))
_STARCODER = Formatter(PRESETS["starcoder"])


def count_oddities(stats: Counter[str], document: Document | Group) -> None:
    files = [document] if isinstance(document, Document) else map(_as_document, document.repository.files)
    for file in files:
        text = file.text
        if file.path and _is_machine_made(file):
            stats["machine_characters"] += len(text)
        sentinels = set(_ANY_SENTINEL.find_matches_as_strings(text))
        if sentinels and any(family <= sentinels and _is_laid_out(text, family) for family in _FAMILIES):
            stats["fim_documents"] += 1
        if _STARCODER.header_size(text):
            stats["header_documents"] += 1


def _as_document(file: File) -> Document:
    return Document(file.text, path=file.path)


def _is_machine_made(file: Document) -> bool:
    return any(each.reason_by_path(file.path) or each.reason_by_text(file) for each in _MACHINE_MADE)


def _is_laid_out(text: str, family: set[str]) -> bool:
    """Ordinary code has words such as [PREFIX] too, so one of those must open the text."""
    if not all(map(_WORD_IN_BRACKETS.fullmatch, family)):
        return True
    return text.removeprefix("<s>").lstrip().startswith(tuple(family))
