"""Large arrays in mapped temporary files, so that they take memory only while they are in use."""

from __future__ import annotations

import mmap
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING
from weakref import WeakSet

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike
    from scipy.sparse import csr_array

_LARGE = 1 << 23
"""Bytes. A smaller array stays in memory."""
_SHARD = 1 << 22
_MOST_SHARDS = 32
"""The entries that are worked on at once. Their number is bounded, as a shard's result may be as large as the model."""
_maps: WeakSet[mmap.mmap] = WeakSet()


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """As `np.empty`, which is what it is where the system cannot set the disk space aside."""
    array = np.empty(shape, dtype)
    if array.nbytes < _LARGE:
        return array
    try:
        with tempfile.TemporaryFile() as file:
            os.posix_fallocate(file.fileno(), 0, array.nbytes)  # or a full disk would kill the process later
            mapped = mmap.mmap(file.fileno(), array.nbytes)
    except (AttributeError, OSError):
        return array
    _maps.add(mapped)
    return np.ndarray(shape, dtype, mapped)


def to_memmap(array: np.ndarray) -> np.ndarray:
    """The same values in a memory map if the array is large. It suits one that must be kept but is seldom read."""
    if array.nbytes < _LARGE:
        return array
    copy = empty(array.shape, array.dtype)
    copy[...] = array
    release()
    return copy


def release() -> None:
    """Give back the memory of all such arrays. They keep their contents, which return as they are used."""
    for mapped in list(_maps):
        mapped.madvise(mmap.MADV_DONTNEED)


def spans(length: int, entries: int) -> Iterator[slice]:
    """The shards of an axis with so many entries in all. There is at least one, and each is released after use."""
    count = min(max(entries // _SHARD, 1), _MOST_SHARDS)
    for i in range(count):
        yield slice(length * i // count, length * (i + 1) // count)
        release()


def shards(matrix: csr_array) -> Iterator[tuple[slice, csr_array]]:
    """Some rows at a time, and which they are."""
    for rows in spans(matrix.shape[0], matrix.nnz):
        yield rows, matrix if rows == slice(0, matrix.shape[0]) else matrix[rows]


def is_all_ones(matrix: csr_array) -> bool:
    return all((matrix.data[entries] == 1).all() for entries in spans(matrix.nnz, matrix.nnz))


def stacked(
    parts: Iterable[tuple[ArrayLike, np.ndarray, np.ndarray]], shape: tuple[int, int], most: int, dtype: DTypeLike
) -> csr_array:
    """A matrix of at `most` so many entries, from the values, columns and entries in each row of its shards."""
    from scipy.sparse import csr_array

    offsets = np.zeros(shape[0] + 1, np.int32 if most < 2**31 else np.int64)
    row = 0
    values = empty((most,), dtype)
    columns = empty((most,), offsets.dtype)
    for its_values, its_columns, sizes in parts:
        entries = slice(offsets[row], offsets[row] + len(its_columns))
        values[entries] = its_values
        columns[entries] = its_columns
        offsets[1:][row : row + len(sizes)] = entries.start + sizes.cumsum()
        row += len(sizes)
        if entries.start // _SHARD < entries.stop // _SHARD:
            release()
    return csr_array((values[: offsets[-1]], columns[: offsets[-1]], offsets), shape)
