"""Minibatches of sentences for training an encoder, padded so that few shapes are compiled."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from jcrf._arrays import next_power_of_two
from jcrf.encoders._pieces import LEAST_LENGTH, Sentences, Window, joined, lengths_of, windows_of
from jcrf.encoders._rows import SHORTEST_ROW, as_pieces, in_parts, pack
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
    """Each device gets a whole number of rows. Until `plan` is called, each batch is padded only a little.

    Args:
        encoder: The one to train.
        sentences: The training set.
        num_devices: Those that share a batch.
        passages: From `passages_of`. A sentence is read with the rest of its passage.
    """

    def __init__(self, encoder: Encoder, sentences: Sentences, num_devices: int, passages: Sequence[range]) -> None:
        self._windows = _windows_in_context(encoder, sentences, passages)
        self._lengths = lengths_of(sentences)
        self._shortest_row = min(SHORTEST_ROW, next_power_of_two(encoder.window, LEAST_LENGTH))
        self._num_devices = num_devices
        self._shapes: list[Shape] = []
        ids = [window.ids for of_sentence in self._windows for window in of_sentence]
        self.used = np.unique(np.concatenate([[0], *ids]))
        """The ids of the pieces that training sees."""

    def rounded(self, count: int) -> int:
        """For each device, the next number with three significant bits: so there are few shapes, and little waste."""
        per_device = ceil(count / self._num_devices)
        step = max(next_power_of_two(per_device) // 8, 1)
        return self._num_devices * step * max(ceil(per_device / step), 1)

    def plan(self, epochs: Iterable[Sequence[np.ndarray]]) -> None:
        """Choose at most three shapes, the largest of which has room for every batch of these epochs.

        That is for an accelerator, on which compiling the whole network costs more than padding does.
        """
        sizes = [[len(window.ids) for window in of_sentence] for of_sentence in self._windows]
        num_windows = np.array([len(each) for each in sizes])
        num_pieces = np.array([sum(each) for each in sizes])
        longest = np.array([max(each, default=0) for each in sizes])
        length = next_power_of_two(longest.max(), self._shortest_row)
        studied: list[np.ndarray] = []
        most_rows = 0
        for batches in epochs:
            studied += batches[: _BATCHES_STUDIED - len(studied)]
            order = np.concatenate(batches)
            starts = np.cumsum([0, *map(len, batches[:-1])])
            # A row is opened only for a window that fits in no other, so all the rows but one are at least so full.
            least_full = np.maximum(length // 2, length + 1 - np.maximum.reduceat(longest[order], starts))
            rows = np.add.reduceat(num_pieces[order], starts) // least_full + 1
            rows = np.minimum(rows, np.add.reduceat(num_windows[order], starts))
            most_rows = max(most_rows, rows.max())
        needs = [(len(pack(self._windows_in(batch), length)), self._lengths[batch].max()) for batch in studied]
        usual = np.quantile(needs, _QUANTILES, axis=0, method="higher") if needs else []
        self._shapes = [
            Shape(self.rounded(int(rows)), length, next_power_of_two(time, LEAST_LENGTH))
            for rows, time in [*usual, (most_rows, self._lengths.max())]
        ]

    def _windows_in(self, sentences: np.ndarray) -> list[Window]:
        return [window for i in sentences for window in self._windows[i]]

    def of(self, sentences: np.ndarray) -> Padded:
        """The batch of the sentences with these indices."""
        lengths = self._lengths[sentences]
        parts = in_parts([self._windows[i] for i in sentences], lengths, "first")
        longest = max((len(window.ids) for window in parts.windows), default=0)
        length = self._shapes[0].length if self._shapes else next_power_of_two(longest, self._shortest_row)
        rows = pack(parts.windows, length)
        fitting = (shape for shape in self._shapes if len(rows) <= shape.rows and lengths.max() <= shape.time)
        shape = next(fitting, Shape(self.rounded(len(rows)), length, next_power_of_two(lengths.max(), 128)))
        pieces, slots = as_pieces(rows, shape.rows, length)
        # The slot -1 of the padding picks the entry that is appended.
        return Padded(
            replace(pieces, ids=np.searchsorted(self.used, pieces.ids).astype(np.int32)),
            np.append(parts.words, [-1])[slots],
            np.append(parts.shares, np.float32(0))[slots],
            shape.time,
        )


def _windows_in_context(encoder: Encoder, sentences: Sentences, passages: Sequence[range]) -> list[list[Window]]:
    """For each sentence, the windows of its passage, in which the other sentences' pieces are only context."""
    found = []
    for passage, windows in zip(passages, windows_of(encoder, joined(sentences, passages)), strict=True):
        begin = 0
        for i in passage:
            end = begin + len(sentences[i])
            found.append([_only(window, begin, end) for window in windows] if end > begin else [])
            begin = end
    return found


def _only(window: Window, begin: int, end: int) -> Window:
    is_kept = (begin <= window.words) & (window.words < end)
    return Window(window.ids, np.where(is_kept, window.words - begin, -1))
