"""Laying a pair out. Its prompt's text is the one that `fim-eval generate` sends for the same pieces."""

from typing import Any, NamedTuple

from fim._core.documents import Document
from fim._core.formatter import Formatter
from fim._core.preset import Preset
from fim._core.repository import File
from fim._packing.examples import ExampleBuilder
from fim._pairs.measure import Counted
from fim._vocab.ids import Ids, join


class Pieces(NamedTuple):
    prefix: str
    middle: str
    suffix: str
    order: str
    files: tuple[File, ...]


class Pair(NamedTuple):
    pieces: Pieces
    prompt: str
    completion: str
    size: int  # in tokens
    ids: Ids
    prompt_size: int  # among the ids


class PairWriter:
    def __init__(self, preset: Preset, builder: ExampleBuilder) -> None:
        self.formatter = Formatter(preset)
        self.measure = Counted(builder.tokenizer)
        self._preset = preset
        self._builder = builder
        self._end_role = "middle_end" if preset.middle_end else "end"  # generation stops at the first of the two
        self._end = self.formatter.as_text(getattr(preset, self._end_role))

    def write(self, pieces: Pieces, document: Document) -> Pair:
        """The repository's name and the path are written only beside other files."""
        prefix, middle, suffix, order, files = pieces
        about: dict[str, Any] = {}
        if files:
            about = {"path": document.path, "repo": document.repo, "files": files}
        prompt = self._preset.prompt(prefix, suffix, order, **about)
        completion = middle + self._end
        builder = self._builder
        prompt_ids, middle_ids = builder.pair(prefix, middle, suffix, order, **about)
        ids = join([prompt_ids, middle_ids, builder.token(self._end_role)])
        return Pair(pieces, prompt, completion, len(ids), ids, len(prompt_ids))

    def frame_size(self) -> int:
        """The most tokens that a pair takes besides its text."""
        empty = [Pieces("", "", "", order, ()) for order in self.formatter.layouts]
        return max(self.write(pieces, Document("")).size for pieces in empty)
