"""Checking that fragments spell out the input's blocks, and end where they end."""

from collections.abc import Iterator

from fim._audit.undo import Broken, Fragment
from fim._core.blocks import Block


class Matcher:
    """With `is_spaced`, a fragment's first space may be the tokenizer's own. With `may_carry`, an example may end
    before its block does. With `may_repeat`, an example may repeat its repository's opening and its path.
    """

    def __init__(self, blocks: Iterator[Block], is_spaced: bool, may_carry: bool, may_repeat: bool) -> None:
        self._may_repeat = may_repeat
        self._opening: bytes | None = None  # the text of the block that opened the repository
        self._follows_a_repeat = False
        self._blocks = blocks
        self._is_spaced = is_spaced
        self._may_carry = may_carry
        self._block: Block | None = None  # the one that is being matched
        self._text = b""
        self._matched = {0}  # how many of its bytes are; several only while a fragment has several readings
        self._follows_an_end = True
        self._spaces_in_doubt = 0  # at the end of the last block; by another reading, they are still to come

    def take(self, fragment: Fragment) -> None:
        if self._is_filler(fragment):
            return
        self._follows_an_end = fragment.closes == "end"
        if self._settles_spaces(fragment):
            return
        block = self._block or self._open_next_block()
        if self._follows_a_repeat and not fragment.is_example:
            raise Broken(f"it repeats the repository's opening within {_named(block)}, and no example follows")
        self._follows_a_repeat = self._repeats_the_opening(fragment, block)
        if self._follows_a_repeat:
            return
        readings = self._readings(fragment, block)
        self._matched = {
            count + len(text) for count in self._matched for text in readings if self._text.startswith(text, count)
        }
        if not self._matched:
            raise Broken(f"it differs from {_named(block)}")
        is_carried_on = self._may_carry and fragment.is_example and fragment.closes == "end"
        if fragment.closes == block.closes and len(self._text) in self._matched:
            self._block = None
            self._spaces_in_doubt = len(self._text) - min(self._matched) if is_carried_on else 0
        elif fragment.closes and not is_carried_on:
            raise Broken(f"it ends {_named(block)} wrongly")

    def finish(self) -> None:
        block = self._block or next(self._blocks, None)
        if block:
            raise Broken(f"{_named(block)} is missing or unfinished after it")

    def _settles_spaces(self, fragment: Fragment) -> bool:
        """Whether it is the rest of a run of spaces that seemed finished, with each implicit space taken for text."""
        text = fragment.lead + fragment.rest
        own = max(len(text) - 1, 1) if fragment.is_example else len(text)
        if text.strip(b" ") or not 0 < own <= self._spaces_in_doubt:
            self._spaces_in_doubt = 0
            return False
        self._spaces_in_doubt -= own
        return True

    def _readings(self, fragment: Fragment, block: Block) -> list[bytes]:
        """What the fragment may stand for in the block's text."""
        readings = [fragment.lead + fragment.rest]
        if self._is_spaced and fragment.rest.startswith(b" "):
            readings.append(fragment.lead + fragment.rest.removeprefix(b" "))
        if self._may_repeat and fragment.is_example and block.has_path and 0 not in self._matched:
            path_line = block.text[: block.pinned].encode()
            readings += [text.removeprefix(path_line) for text in readings if text.startswith(path_line)]
        return readings

    def _repeats_the_opening(self, fragment: Fragment, block: Block) -> bool:
        if not self._may_repeat or block.fixed or fragment.is_example or fragment.closes != "file":
            return False
        if fragment.rest != self._opening:
            return False
        if self._opening:
            return fragment.follows_repo
        return len(self._text) not in self._matched  # or the token is the file's own closer

    def _is_filler(self, fragment: Fragment) -> bool:
        """Whether it is only padding, or BOS, that has the end token's id."""
        if fragment.lead or fragment.rest or fragment.is_example or fragment.closes != "end":
            return False
        is_within_a_block = self._block is not None and len(self._text) not in self._matched
        return self._follows_an_end or (self._may_carry and is_within_a_block)

    def _open_next_block(self) -> Block:
        self._block = next(self._blocks, None)
        if self._block is None:
            raise Broken("it holds more than the inputs do")
        self._text = self._block.text.encode()
        self._matched = {0}
        if "bos" in self._block.opens:
            self._opening = self._text if self._block.is_opening else None
        return self._block


def _named(block: Block) -> str:
    return f"the input document that starts {block.text[:40]!r}"
