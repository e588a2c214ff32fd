"""Where a SentencePiece-style tokenizer's text can be parted without changing its ids.

Such a tokenizer merges a whole text as one word, which takes over a hundred bytes a character. But a merge only ever
makes an entry of the vocabulary. So if no entry has two characters side by side, nothing merges between them, and
each side merges as it would alone. That place is a *seam*.
"""

from collections.abc import Iterable, Iterator

from fim._base.text import SPACE_MARK
from fim._vocab import pipeline

PART_SIZE = 2**10  # characters, after which a part ends at the next seam


class Seams:
    def __init__(self, tokens: Iterable[str]) -> None:
        """`tokens` are the model's entries and the added tokens."""
        self._joined: set[str] = set()  # each two characters that some token has side by side
        for token in tokens:
            text = token.replace(SPACE_MARK, " ")
            self._joined.update(text[start : start + 2] for start in range(len(text) - 1))

    def parts(self, text: str) -> Iterator[str]:
        start = 0
        while start < len(text):
            stop = start + PART_SIZE
            while stop < len(text) and text[stop - 1 : stop + 1].replace(SPACE_MARK, " ") in self._joined:
                stop += 1
            yield text[start:stop]
            start = stop


def has_seams(spec: pipeline.Spec) -> bool:
    """Whether the argument above holds: no step looks further than a character's neighbours, or at a text's ends.

    The implicit space must be gone already.
    """
    model = spec["model"]
    if "merges" not in model or pipeline.is_byte_level(spec):
        return False
    if any(model.get(option) for option in ("ignore_merges", "continuing_subword_prefix", "end_of_word_suffix")):
        return False
    merges_bytes = any("<0x" in entry and not pipeline.BYTE_ENTRY.fullmatch(entry) for entry in model["vocab"])
    if merges_bytes:
        return False
    ordinary = [token for token in spec["added_tokens"] if not token["special"]]
    if any(token["lstrip"] or token["rstrip"] or token["single_word"] for token in ordinary):
        return False
    if any(step != pipeline.SPACES_TO_MARKS for step in pipeline.steps(spec, "normalizer")):
        return False
    return all(map(_looks_only_at_neighbours, pipeline.steps(spec, "pre_tokenizer")))


def _looks_only_at_neighbours(step: pipeline.Spec) -> bool:
    if step["type"] == "Metaspace":
        return bool(step["replacement"] == SPACE_MARK)
    if step["type"] == "Split":
        return bool(step["pattern"] == {"String": " "})
    return bool(step["type"] == "Digits")
