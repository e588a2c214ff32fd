"""Which row stands where in a mix. It is computed from the seed, so no process holds a list of all the rows.

Each source is read as a sequence of epochs, each in an order of its own. A shard takes the next stretch of every
source's sequence, in proportion, and shuffles those rows among themselves.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from fim._core.draws import draw, fingerprint
from fim._writers.records import MixedSource

Numbers = npt.NDArray[np.int64]
_Keys = npt.NDArray[np.uint64]

_ROUNDS = 48  # two numbers keep their distance through a round half of the time


@dataclass(frozen=True)
class Shuffle:
    """Rows are numbered through all the sources, one source after another."""

    sources: Sequence[MixedSource]
    shards: int
    seed: int

    @property
    def rows(self) -> int:
        return sum(source.rows for source in self.sources)

    def rows_in(self, shard: int) -> int:
        return int((self._taken_before(shard + 1) - self._taken_before(shard)).sum())

    def rows_at(self, shard: int, positions: Numbers) -> Numbers:
        """Returns the number of the row at each of these positions in a shard."""
        taken = self._taken_before(shard)
        counts = self._taken_before(shard + 1) - taken
        slots = _permuted(positions, self.rows_in(shard), self._keys(("shard", shard), np.zeros(1, np.int64)))
        rows = np.empty_like(positions)
        first_slot = 0
        for index, source in enumerate(self.sources):
            is_its_own = (first_slot <= slots) & (slots < first_slot + counts[index])
            epochs, places = np.divmod(taken[index] + slots[is_its_own] - first_slot, source.available_rows)
            own_rows = _permuted(places, source.available_rows, self._keys(("source", index), epochs))
            rows[is_its_own] = self._first_row(index) + own_rows
            first_slot += counts[index]
        return rows

    def source_of(self, row: int) -> int:
        return max(index for index in range(len(self.sources)) if self._first_row(index) <= row)

    def are_used(self, rows: Numbers) -> npt.NDArray[np.bool_]:
        """Returns which of some rows of one source are in the mix."""
        index = self.source_of(int(rows[0]))
        source = self.sources[index]
        keys = self._keys(("source", index), np.zeros(1, np.int64))
        return _permuted(rows - self._first_row(index), source.available_rows, keys, is_inverse=True) < source.rows

    def _first_row(self, index: int) -> int:
        return sum(source.available_rows for source in self.sources[:index])

    def _taken_before(self, shard: int) -> Numbers:
        """Returns how many rows each source has given to the earlier shards. Each takes its share of what is left."""
        rows_left = self.rows
        taken_left = rows_left * shard // self.shards
        taken = []
        for source in self.sources:
            taken.append(taken_left * source.rows // rows_left)
            taken_left -= taken[-1]
            rows_left -= source.rows
        return np.array(taken, np.int64)

    def _keys(self, purpose: tuple[str, int], epochs: Numbers) -> _Keys:
        return _hashed(epochs.astype(np.uint64) + np.uint64(draw(fingerprint(self.seed, purpose, "")).first))


def _permuted(numbers: Numbers, size: int, keys: _Keys, *, is_inverse: bool = False) -> Numbers:
    """Applies to each number the permutation of 0..size-1 that its key names. One key may serve for all.

    This is the swap-or-not shuffle of Hoang, Morris and Rogaway. A round pairs the numbers off, and swaps half of the
    pairs. It undoes itself, so the same rounds in reverse give the inverse.
    """
    for step in reversed(range(_ROUNDS)) if is_inverse else range(_ROUNDS):
        round_keys = _hashed(keys + np.uint64(step))
        partners = ((round_keys % np.uint64(size)).astype(np.int64) - numbers) % size
        pairs = np.maximum(numbers, partners).astype(np.uint64)
        numbers = np.where(_hashed(pairs ^ round_keys) >> np.uint64(63), partners, numbers)
    return numbers


def _hashed(values: _Keys) -> _Keys:
    """The last step of SplitMix64, in which every bit of a value moves every bit of the result."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))
