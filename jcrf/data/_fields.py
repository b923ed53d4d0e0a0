"""The fields of a column file, found among its bytes, so that only the distinct ones become strings."""

import numpy as np

from jcrf._hashing import slots_of
from jcrf.data._corpus import Numbered, number, tokens_of

_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)


class Fields:
    """Those of a text that holds no NUL."""

    def __init__(self, text: str) -> None:
        self._data = b"\n%b\n       " % text.encode(errors="surrogatepass")  # eight bytes can be read from any field
        codes = np.frombuffer(self._data, np.uint8)
        ends_line = codes == ord("\n")
        self._blank = blank = ends_line | (codes == ord(" ")) | (codes == ord("\t"))
        self._before = np.flatnonzero(blank[:-1] & ~blank[1:])
        self.per_line = np.diff(np.searchsorted(self._before, np.flatnonzero(ends_line)))

    def columns(self, width: int) -> list[list[str]]:
        """Where each line that is not blank has so many fields."""
        lasts = np.flatnonzero(~self._blank[:-1] & self._blank[1:])
        return [_column(self._data, self._before[i::width] + 1, lasts[i::width] + 1) for i in range(width)]


def _column(data: bytes, begins: np.ndarray, ends: np.ndarray) -> Numbered:
    """A field of up to eight bytes is compared as one integer. A longer one gets a key that no other has."""
    sizes, places = ends - begins, np.arange(len(begins))
    keys = np.ndarray(len(data) - 7, "<u8", data, strides=(1,))[begins] & _MASKS.take(sizes, mode="clip")
    alike = _alike(np.where(sizes > 8, places.astype(np.uint64) << 8, keys))
    own = np.flatnonzero(alike == places)
    found = np.frombuffer(data, np.uint8).take(tokens_of(begins, sizes + 1, own))  # each with the blank after it
    found[(sizes[own] + 1).cumsum() - 1] = 0
    strings, places[own] = number(found.tobytes().decode(errors="surrogatepass").split("\0")[:-1])
    return Numbered(strings, places.take(alike).astype(np.int32))


def _alike(keys: np.ndarray) -> np.ndarray:
    """For each key, the first place that has it; or its own place, where an earlier key has the same hash."""
    bits, places = (2 * len(keys)).bit_length(), np.arange(len(keys))
    slots, firsts = slots_of(keys, bits), np.full(1 << bits, len(keys))
    np.minimum.at(firsts, slots, places)
    found = firsts[slots]
    return np.where(keys[found] == keys, found, places)
