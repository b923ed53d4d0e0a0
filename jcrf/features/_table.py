"""A hash table of 64-bit keys that answers whole arrays at once: several times faster than `np.searchsorted`."""

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Table:
    """Maps each of some distinct keys to its index, by linear probing.

    >>> Table(np.array([70, 5], np.uint64)).find(np.array([5, 6, 70], np.uint64)).tolist()
    [1, -1, 0]
    """

    def __init__(self, keys: np.ndarray) -> None:
        bits = (3 * len(keys) + 1).bit_length()
        self._shift = np.uint64(64 - bits)
        homes, ranks = self._home(keys), np.arange(len(keys))
        order = np.argsort(homes)
        slots = np.maximum.accumulate(homes[order] - ranks) + ranks  # the first free slot at or after each home
        self._keys = np.append(keys, np.uint64(0))
        self._indices = np.full(max(1 << bits, slots.max(initial=0) + 1) + 1, -1, np.int32)
        self._indices[slots] = order

    def _home(self, keys: np.ndarray) -> np.ndarray:
        return ((keys * _GOLDEN) >> self._shift).view(np.int64)

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The index of each key of a flat array, or -1."""
        slots = self._home(keys)
        found = self._indices.take(slots)
        pending = ((found >= 0) & (self._keys.take(found) != keys)).nonzero()[0]
        while len(pending):
            slots[pending] += 1
            found[pending] = tried = self._indices.take(slots[pending])
            pending = pending[(tried >= 0) & (self._keys.take(tried) != keys[pending])]
        return found
