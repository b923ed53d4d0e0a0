"""Slots for 64-bit keys, by Fibonacci hashing."""

import numpy as np

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def slots_of(keys: np.ndarray, bits: int) -> np.ndarray:
    """Each is below 2 ** bits."""
    return (keys * _GOLDEN >> np.uint64(64 - bits)).view(np.int64)
