"""Minibatches of sentences for training an encoder, padded so that few shapes are compiled."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jcrf.encoders._pieces import Window, padded, windows_of
from jcrf.encoders._rows import as_pieces, fill, in_parts
from jcrf.encoders._transformer import Encoder, Pieces

_QUANTILES = (0.75, 0.97)
"""The shares of the batches for which the two smaller of the three shapes have room."""
_BATCHES_STUDIED = 200


class Shape(NamedTuple):
    rows: int
    length: int
    """The pieces in a row."""
    time: int
    """The words in a sentence."""


class Padded(NamedTuple):
    pieces: Pieces
    """The ids count among the pieces that are `used`."""
    words: np.ndarray
    """[rows, length]: for each vector that `apply` gives, the word that it goes into, counted through the batch."""
    shares: np.ndarray
    """[rows, length]: its weight in that word's vector. It is 0 in the padding."""
    time: int


class Batches:
    """Each device gets a whole number of rows. Until `plan` is called, each batch is padded only a little."""

    def __init__(self, encoder: Encoder, sentences: Sequence[Sequence[str]], num_devices: int) -> None:
        self._windows = windows_of(encoder, sentences)
        self._lengths = np.array([len(words) for words in sentences])
        self._least = min(64, padded(encoder.window))
        self._num_devices = num_devices
        self._shapes: list[Shape] = []
        self.used = np.unique(np.concatenate([[0], *(window.ids for each in self._windows for window in each)]))

    def rounded(self, count: int) -> int:
        """For each device, the next number with three significant bits: so there are few shapes, and little waste."""
        each = -(-count // self._num_devices)
        step = max(padded(each, 1) // 8, 1)
        return self._num_devices * step * max(-(-each // step), 1)

    def plan(self, epochs: Iterable[Sequence[np.ndarray]]) -> None:
        """Choose at most three shapes, the largest of which has room for every batch of these epochs.

        That is for an accelerator, on which compiling the whole network costs more than padding does.
        """
        sizes = [[len(window.ids) for window in each] for each in self._windows]
        num_windows = np.array(list(map(len, sizes)))
        num_pieces = np.array(list(map(sum, sizes)))
        longest = np.array([max(each, default=0) for each in sizes])
        length = padded(longest.max(), self._least)
        studied: list[np.ndarray] = []
        most_rows = 0
        for batches in epochs:
            studied += batches[: _BATCHES_STUDIED - len(studied)]
            order = np.concatenate(batches)
            starts = np.cumsum([0, *map(len, batches[:-1])])
            # A row is opened only for a window that fits in no other, so all the rows but one are at least so full.
            least_full = np.maximum(length // 2, length + 1 - np.maximum.reduceat(longest[order], starts))
            rows = np.add.reduceat(num_pieces[order], starts) // least_full + 1
            most_rows = max(most_rows, np.minimum(rows, np.add.reduceat(num_windows[order], starts)).max())
        needs = [(len(fill(self._windows_in(batch), length)), self._lengths[batch].max()) for batch in studied]
        usual = np.quantile(needs, _QUANTILES, axis=0, method="higher") if needs else []
        self._shapes = [
            Shape(self.rounded(int(rows)), length, padded(time))
            for rows, time in [*usual, (most_rows, self._lengths.max())]
        ]

    def _windows_in(self, sentences: np.ndarray) -> list[Window]:
        return [window for i in sentences for window in self._windows[i]]

    def of(self, sentences: np.ndarray) -> Padded:
        lengths = self._lengths[sentences]
        parts = in_parts([self._windows[i] for i in sentences], lengths, "first")
        longest = max((len(window.ids) for window in parts.windows), default=0)
        length = self._shapes[0].length if self._shapes else padded(longest, self._least)
        rows = fill(parts.windows, length)
        fitting = (shape for shape in self._shapes if len(rows) <= shape.rows and lengths.max() <= shape.time)
        shape = next(fitting, Shape(self.rounded(len(rows)), length, padded(lengths.max(), 128)))
        pieces, slots = as_pieces(rows, shape.rows, length)
        return Padded(
            replace(pieces, _ids=np.searchsorted(self.used, pieces._ids).astype(np.int32)),
            np.append(parts.words, -1)[slots],
            np.append(parts.shares, np.float32(0))[slots],
            shape.time,
        )
