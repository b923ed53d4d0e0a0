"""CRFsuite's table of names, which finds a name's number by its hash, and a number's name by an array.

After its header come the places of 256 hash tables, the records, those tables, and the array.
"""

import struct
from collections.abc import Sequence

import numpy as np

BYTE_ORDER = 0x62445371
_TABLES = 256
_FIRST_RECORD = 24 + 8 * _TABLES


def table_of(names: Sequence[str]) -> bytes:
    """The chunk of a model file that numbers these names."""
    keys = [name.encode(errors="surrogateescape") + b"\0" for name in names]
    records = b"".join(struct.pack("<2I", i, len(key)) + key for i, key in enumerate(keys))
    sizes = np.array([len(key) + 8 for key in keys], int)
    hashes = _hashes(keys)
    places = _FIRST_RECORD + sizes.cumsum() - sizes
    slots = 2 * np.bincount(hashes % _TABLES, minlength=_TABLES)
    firsts = slots.cumsum() - slots
    buckets = np.zeros((2 * len(keys), 2), "<u4")
    waiting = np.arange(len(keys))
    tries = 0
    while len(waiting):  # linear probing, for all the keys at once
        tables = hashes[waiting] % _TABLES
        wanted = firsts[tables] + ((hashes[waiting] >> 8) + tries) % slots[tables]
        free = buckets[wanted, 1] == 0
        taken, winners = np.unique(wanted[free], return_index=True)
        buckets[taken] = np.c_[hashes[waiting[free][winners]], places[waiting[free][winners]]]
        waiting = waiting[buckets[wanted, 1] != places[waiting]]
        tries = tries + 1
    after = _FIRST_RECORD + len(records)
    index = np.c_[(after + 8 * firsts) * (slots > 0), slots].astype("<u4")
    array = after + buckets.nbytes
    header = struct.pack("<4s5I", b"CQDB", array + 4 * len(keys), 0, BYTE_ORDER, len(keys), array * bool(keys))
    return b"".join([header, index.tobytes(), records, buckets.tobytes(), places.astype("<u4").tobytes()])


def _hashes(keys: Sequence[bytes]) -> np.ndarray:
    """Bob Jenkins's lookup3, of all the keys with one number of 12-byte blocks at once.

    >>> hex(_hashes([b"Four score and seven years ago"])[0])
    '0x17770551'
    """
    lengths = np.array([len(key) for key in keys], np.uint32)
    hashes = np.zeros(len(keys), np.uint32)
    counts = (lengths + 11) // 12
    for count in np.unique(counts).tolist():
        chosen = np.flatnonzero(counts == count)
        padded = b"".join(keys[i].ljust(12 * count, b"\0") for i in chosen.tolist())
        *blocks, last = np.frombuffer(padded, "<u4").reshape(-1, count, 3).transpose(1, 2, 0)
        state = np.tile(lengths[chosen] + np.uint32(0xDEADBEEF), (3, 1))
        for block in blocks:
            a, b, c = state = state + block
            for bits in (4, 6, 8, 16, 19, 4):
                a -= c
                a ^= _rotated(c, bits)
                c += b
                a, b, c = b, c, a
        a, b, c = state + last
        for bits in (14, 11, 25, 16, 4, 14, 24):
            a, b, c = b, (c ^ b) - _rotated(b, bits), a
        hashes[chosen] = b
    return hashes


def _rotated(words: np.ndarray, bits: int) -> np.ndarray:
    return words << bits | words >> (32 - bits)
