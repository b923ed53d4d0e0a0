"""The fast path for a whole data set: windows lie end to end in rows, so there is little padding, and few shapes."""

from bisect import bisect_left, insort
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jcrf.encoders._pieces import Window, padded, windows_of
from jcrf.encoders._transformer import Encoder, Pieces, apply

Pooling = Literal["first", "mean"]


class Parts(NamedTuple):
    """A part is what one window reads of one word. Only a very long word has several."""

    windows: list[Window]
    """With parts in place of words."""
    words: np.ndarray
    """[parts]: the word of each, counted through all the sentences."""
    shares: np.ndarray
    """[parts]: its weight in the word's vector."""


def _mesh() -> Mesh:
    is_cpu = jax.default_backend() == "cpu"  # where one device has all the cores
    return Mesh(jax.local_devices()[: 1 if is_cpu else None], ["rows"])


def replicated(params: Any) -> Any:
    """A copy of an encoder's weights on each device that `vectors_of` uses. Keep it for all the calls."""
    return jax.device_put(params, NamedSharding(_mesh(), PartitionSpec()))


def vectors_of(
    encoder: Encoder,
    params: Any,
    sentences: Sequence[Sequence[str]],
    advance: Callable[[int], object] = int,
    *,
    layers: Sequence[int] | Literal["all"] = (-1,),
    pooling: Pooling = "first",
) -> np.ndarray:
    """What `apply` gives for each word, as [words, width]. `advance` hears how many more are done."""
    lengths = np.array([len(words) for words in sentences], int)
    parts = in_parts(windows_of(encoder, sentences), lengths, pooling)
    begins_word = np.diff(parts.words, prepend=-1) > 0
    tiers: dict[int, list[Window]] = {}
    for window in parts.windows:
        tiers.setdefault(padded(len(window.ids), 64), []).append(window)
    mesh = _mesh()
    at_once = 1024 if jax.default_backend() == "cpu" else 16384
    vectors = np.zeros((len(parts.words), encoder.width), np.float32)
    for length, windows in tiers.items():
        rows = fill(windows, length)
        count = mesh.size * min(padded(-(-len(rows) // mesh.size), 1), -(-at_once // length))
        for begin in range(0, len(rows), count):
            pieces, slots = as_pieces(rows[begin : begin + count], count, length)
            pieces = jax.device_put(pieces, NamedSharding(mesh, PartitionSpec("rows")))
            found = np.asarray(apply(encoder, params, pieces, layers=layers, pooling=pooling))
            done = slots[slots >= 0]
            vectors[done] = found[slots >= 0]
            advance(int(begins_word[done].sum()))
    if begins_word.all():
        return vectors
    return np.add.reduceat(vectors * parts.shares[:, None], np.flatnonzero(begins_word))


def in_parts(windows: Sequence[list[Window]], lengths: np.ndarray, pooling: Pooling) -> Parts:
    """Of some sentences, given the windows and the number of words of each."""
    starts = lengths.cumsum() - lengths
    placed = [(window, start) for each, start in zip(windows, starts, strict=True) for window in each]
    # A window's first piece is of no word, so a run of one word never crosses into the next window.
    words = np.concatenate([[-1], *(np.where(window.words < 0, -1, window.words + start) for window, start in placed)])
    begins_part = (np.diff(words) != 0) & (words[1:] >= 0)
    part_of_piece = np.where(words[1:] >= 0, begins_part.cumsum() - 1, -1)
    owners = words[1:][begins_part]
    sizes = np.bincount(part_of_piece[part_of_piece >= 0]) if pooling == "mean" else np.ones(len(owners))
    by_window = np.split(part_of_piece, np.cumsum([len(window.ids) for window, _ in placed], dtype=int))
    return Parts(
        [Window(window.ids, own) for (window, _), own in zip(placed, by_window, strict=False)],
        owners,
        (sizes / np.bincount(owners, sizes)[owners]).astype(np.float32),
    )


def fill(windows: Sequence[Window], length: int) -> list[list[Window]]:
    """Rows of at most this many pieces. Longest first, each window goes into the fullest row that has room."""
    rows: list[list[Window]] = []
    rooms: list[tuple[int, int]] = []
    for window in sorted(windows, key=lambda window: -len(window.ids)):
        if (place := bisect_left(rooms, (len(window.ids), 0))) == len(rooms):
            rooms.append((length, len(rows)))
            rows.append([])
        room, row = rooms.pop(place)
        rows[row].append(window)
        insort(rooms, (room - len(window.ids), row))
    return rows


def as_pieces(rows: Sequence[list[Window]], count: int, length: int) -> tuple[Pieces, np.ndarray]:
    """Each row as one sentence, padded to [count, length]; and which word each of its words is, or -1."""
    ids, positions, places = (np.full((count, 1, length), value, np.int32) for value in (0, 0, -1))
    words = np.full((count, length), -1)
    for i, row in enumerate(rows):
        used = i, 0, slice(sum(len(window.ids) for window in row))
        ids[used] = np.concatenate([window.ids for window in row])
        positions[used] = np.concatenate([np.arange(len(window.ids)) for window in row])
        found, inverse = np.unique(np.concatenate([window.words for window in row]), return_inverse=True)
        places[used], words[i, : len(found) - 1] = inverse - 1, found[1:]
    return Pieces(ids, positions, places, words >= 0), words
