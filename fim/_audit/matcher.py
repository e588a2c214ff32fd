"""Checking that fragments spell out the input's blocks, and end where they end."""

from collections.abc import Iterator

from fim._audit.undo import Broken, Fragment
from fim._core.blocks import Block


class Matcher:
    """With `is_spaced`, a fragment's first space may be the tokenizer's own. With `may_carry`, an example may end
    before its block does.
    """

    def __init__(self, blocks: Iterator[Block], is_spaced: bool, may_carry: bool) -> None:
        self._blocks = blocks
        self._is_spaced = is_spaced
        self._may_carry = may_carry
        self._block: Block | None = None  # the one that is being matched
        self._text = b""
        self._matched = {0}  # how many of its bytes are; several only while a space may be the tokenizer's own
        self._follows_an_end = True

    def take(self, fragment: Fragment) -> None:
        if self._is_filler(fragment):
            return
        self._follows_an_end = fragment.closes == "end"
        block = self._block or self._open_next_block()
        readings = [fragment.lead + fragment.rest]
        if self._is_spaced and fragment.rest.startswith(b" "):
            readings.append(fragment.lead + fragment.rest.removeprefix(b" "))
        self._matched = {
            count + len(text) for count in self._matched for text in readings if self._text.startswith(text, count)
        }
        if not self._matched:
            raise Broken(f"it differs from {_named(block)}")
        is_carried_on = self._may_carry and fragment.is_example and fragment.closes == "end"
        if fragment.closes == block.closes and len(self._text) in self._matched:
            self._block = None
        elif fragment.closes and not is_carried_on:
            raise Broken(f"it ends {_named(block)} wrongly")

    def finish(self) -> None:
        block = self._block or next(self._blocks, None)
        if block:
            raise Broken(f"{_named(block)} is missing or unfinished after it")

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
        return self._block


def _named(block: Block) -> str:
    return f"the input document that starts {block.text[:40]!r}"
