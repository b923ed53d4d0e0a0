"""A hash table of 64-bit keys that answers whole arrays at once: several times faster than `np.searchsorted`."""

import numpy as np

from jcrf._hashing import slots_of

_FEW = 128
"""For so few keys, trying at once every slot that could hold them is quicker than a step at a time."""


class Table:
    """Maps each of some distinct keys to its index, by linear probing.

    >>> Table(np.array([70, 5], np.uint64)).find(np.array([5, 6, 70], np.uint64)).tolist()
    [1, -1, 0]
    """

    def __init__(self, keys: np.ndarray) -> None:
        bits = (4 * len(keys) + 1).bit_length()
        self._bits, self._keys = bits, np.append(keys, np.uint64(0))
        self._indices = np.full(1 << bits, -1, np.int32)
        pending, slots, rounds = np.arange(len(keys), dtype=np.int32), slots_of(keys, bits), 0
        while len(pending):  # of those that want one free slot, any may get it
            held = self._indices.take(slots)
            self._indices[slots] = np.where(held < 0, pending, held)
            lost = (self._keys.take(self._indices.take(slots)) != keys).nonzero()[0]
            pending, keys, slots, rounds = pending[lost], keys[lost], (slots[lost] + 1) % (1 << bits), rounds + 1
        self._steps = np.arange(1, max(rounds, 2))[:, None]

    def find(self, keys: np.ndarray) -> np.ndarray:
        """The index of each key of a flat array, or -1."""
        slots = slots_of(keys, self._bits)
        found = self._indices.take(slots)
        pending = self._elsewhere(found, keys)
        slots, keys = slots[pending], keys[pending]
        while len(pending) > _FEW:
            slots += 1
            found[pending] = tried = self._indices.take(slots, mode="wrap")
            left = self._elsewhere(tried, keys)
            pending, slots, keys = pending[left], slots[left], keys[left]
        tried = self._indices.take(slots + self._steps, mode="wrap")
        tried[self._keys.take(tried) != keys] = -1
        found[pending] = np.maximum.reduce(tried)
        return found

    def _elsewhere(self, found: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Which keys met another in their slot."""
        return ((found >= 0) & (self._keys.take(found) != keys)).nonzero()[0]
