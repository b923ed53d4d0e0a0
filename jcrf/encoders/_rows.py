"""The fast path for a whole data set: windows lie end to end in rows, so there is little padding, and few shapes."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Sequence
from math import ceil
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jcrf._arrays import next_power_of_two
from jcrf.data._internal import starts_of
from jcrf.encoders._pieces import Sentences, Window, lengths_of, windows_of
from jcrf.encoders._transformer import Encoder, Layers, Params, Pieces, Pooling, apply

Advance = Callable[[int], object]
"""Is called with how many more words are done. The default, `int`, has no effect."""
Row = list[Window]
SHORTEST_ROW = 64


class Parts(NamedTuple):
    """A part is what one window reads of one word. Only a very long word has several."""

    windows: list[Window]
    """With parts in place of words."""
    words: np.ndarray
    """[parts]: the word of each, counted through all the sentences."""
    shares: np.ndarray
    """[parts]: its weight in the word's vector."""


def _sharding(*axes: str) -> NamedSharding:
    is_cpu = jax.default_backend() == "cpu"  # where one device has all the cores
    mesh = Mesh(jax.local_devices()[: 1 if is_cpu else None], ["rows"])
    return NamedSharding(mesh, PartitionSpec(*axes))


def replicated(params: Params) -> Params:
    """A copy of an encoder's weights on each device that `vectors_of` uses. Keep it for all the calls."""
    copies: Params = jax.device_put(params, _sharding())
    return copies


def vectors_of(
    encoder: Encoder,
    params: Params,
    sentences: Sentences,
    advance: Advance = int,
    *,
    layers: Layers = (-1,),
    pooling: Pooling = "first",
) -> np.ndarray:
    """What `apply` gives for each word, as [words, width]."""
    parts = in_parts(windows_of(encoder, sentences), lengths_of(sentences), pooling)
    begins_word = np.diff(parts.words, prepend=-1) > 0
    buckets = defaultdict(list)
    for window in parts.windows:
        buckets[next_power_of_two(len(window.ids), SHORTEST_ROW)].append(window)
    num_devices = _sharding().num_devices
    pieces_at_once = 1024 if jax.default_backend() == "cpu" else 16384
    vectors = np.zeros((len(parts.words), encoder.width), np.float32)
    for length, windows in buckets.items():
        rows = pack(windows, length)
        rows_per_device = min(next_power_of_two(ceil(len(rows) / num_devices)), ceil(pieces_at_once / length))
        num_rows = num_devices * rows_per_device
        for begin in range(0, len(rows), num_rows):
            pieces, slots = as_pieces(rows[begin : begin + num_rows], num_rows, length)
            pieces = jax.device_put(pieces, _sharding("rows"))
            found = np.asarray(apply(encoder, params, pieces, layers=layers, pooling=pooling))
            done = slots[slots >= 0]
            vectors[done] = found[slots >= 0]
            advance(int(begins_word[done].sum()))
    if begins_word.all():
        return vectors
    return np.add.reduceat(vectors * parts.shares[:, None], np.flatnonzero(begins_word))


def in_parts(windows: Sequence[list[Window]], lengths: np.ndarray, pooling: Pooling) -> Parts:
    """Of some sentences, given the windows and the number of words of each."""
    starts = starts_of(lengths)
    flat = [
        Window(window.ids, np.where(window.words < 0, -1, window.words + start))
        for of_sentence, start in zip(windows, starts, strict=True)
        for window in of_sentence
    ]
    word_of_piece = np.concatenate([np.zeros(0, int), *(window.words for window in flat)])
    has_word = word_of_piece >= 0
    # A window's first piece is of no word, so a run of one word never crosses into the next window.
    begins_part = has_word & (np.diff(word_of_piece, prepend=-1) != 0)
    part_of_piece = np.where(has_word, begins_part.cumsum() - 1, -1)
    words = word_of_piece[begins_part]
    sizes = np.bincount(part_of_piece[has_word]) if pooling == "mean" else np.ones(len(words))
    shares = sizes / np.bincount(words, sizes)[words]
    by_window = np.split(part_of_piece, np.cumsum([len(window.ids) for window in flat], dtype=int))[:-1]
    renumbered = [Window(window.ids, parts) for window, parts in zip(flat, by_window, strict=True)]
    return Parts(renumbered, words, shares.astype(np.float32))


def pack(windows: Sequence[Window], length: int) -> list[Row]:
    """Rows of at most this many pieces, by best-fit decreasing: each window goes into the fullest row that has room."""
    rows: list[Row] = []
    rooms: list[tuple[int, int]] = []
    for window in sorted(windows, key=lambda window: -len(window.ids)):
        place = bisect_left(rooms, (len(window.ids), 0))
        if place == len(rooms):
            rooms.append((length, len(rows)))
            rows.append([])
        room, row = rooms.pop(place)
        rows[row].append(window)
        insort(rooms, (room - len(window.ids), row))
    return rows


def as_pieces(rows: Sequence[Row], num_rows: int, length: int) -> tuple[Pieces, np.ndarray]:
    """Each row as one sentence, padded to [num_rows, length]; and which part each of its words is, or -1."""
    ids = np.zeros((num_rows, 1, length), np.int32)
    positions = np.zeros_like(ids)
    words = np.full_like(ids, -1)
    slots = np.full((num_rows, length), -1)
    for i, row in enumerate(rows):
        used = sum(len(window.ids) for window in row)
        ids[i, 0, :used] = np.concatenate([window.ids for window in row])
        positions[i, 0, :used] = np.concatenate([np.arange(len(window.ids)) for window in row])
        parts, inverse = np.unique(np.concatenate([window.words for window in row]), return_inverse=True)
        words[i, 0, :used] = inverse - 1  # the first of the parts is the markers' -1
        slots[i, : len(parts) - 1] = parts[1:]
    return Pieces(ids, positions, words, slots >= 0), slots
