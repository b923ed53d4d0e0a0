"""On the host: sequences end to end in rows, and rows in blocks that fit a device's memory."""

from collections.abc import Callable
from itertools import chain
from math import ceil, prod
from typing import NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from jcrf import _scratch
from jcrf._chain_loss._devices import most_of_processes
from jcrf._chain_loss._examples import Examples
from jcrf.data._internal import positions, tokens_of
from jcrf.features import Attributes

_LENGTHS = 128 * 4 ** np.arange(13)
_SLOTS = 64 * 4 ** np.arange(13)
"""Sequences are bucketed by their length and by their tokens' most attributes, so that a few large ones do not pad all
the others. Each bucket has its own shape, and these are the bounds."""
_COPIES = 12
"""About how many arrays of a token's scores the loss and its gradient hold at once."""
_GATHERED_COPIES = 3
"""And how many of the row of weights that each of its attributes gathers."""


class Block(NamedTuple):
    """Each array begins [rows, time], but for the weights, which are the rows' own."""

    inputs: Attributes
    vectors: np.ndarray | None
    step_inputs: Attributes | None
    labels: np.ndarray
    sequence_ids: np.ndarray | None
    """None where a row has one sequence."""
    weights: np.ndarray


class Bucket(NamedTuple):
    """The shape of a row."""

    time: int
    slots: int
    step_slots: int


class Runs(NamedTuple):
    """Runs of tokens that are independent of each other."""

    starts: np.ndarray
    lengths: np.ndarray
    weights: np.ndarray
    buckets: np.ndarray

    def take(self, chosen: np.ndarray) -> "Runs":
        return Runs(*(field[chosen] for field in self))


class Packer:
    """Packs any of a data set's sequences.

    Args:
        examples: The data set.
        shares_rows: Whether several sequences may share a row. They must then have one weight, as only the row's sum
            is computed.
        splits_tokens: Whether nothing joins the tokens, so that each can be a sequence.
        num_devices: This process's.
        block_bytes: How much memory the work on one block may take.
    """

    def __init__(
        self, examples: Examples, shares_rows: bool, splits_tokens: bool, num_devices: int, block_bytes: int
    ) -> None:
        self._examples = examples
        self._shares_rows = shares_rows
        self._splits_tokens = splits_tokens
        self._num_devices = num_devices
        self._block_bytes = block_bytes
        self._value_type = examples.dtype if most_of_processes(not _has_only_ones(examples)) else np.dtype(bool)

        lengths = examples.inputs.lengths
        weights = examples.weights.astype(examples.dtype)
        if splits_tokens:
            weights = np.repeat(weights, lengths)
            lengths = np.ones(len(weights), int)
        starts = lengths.cumsum() - lengths
        slots = _most_entries(examples.inputs.matrix, starts)
        step_slots = _most_entries(examples.steps, starts * examples.longest)
        buckets = np.searchsorted(_LENGTHS, lengths) * len(_SLOTS) + np.searchsorted(_SLOTS, slots + step_slots)
        self._runs = Runs(starts, lengths, weights, buckets)
        shapes = np.zeros((len(_LENGTHS) * len(_SLOTS), 3), int)
        np.maximum.at(shapes, buckets, np.c_[lengths, slots, step_slots])
        self._buckets = [Bucket(*shape) for shape in most_of_processes(shapes).tolist()]

    def pack(self, sequences: np.ndarray, round_up: Callable[[int], int] = int) -> tuple[Block, ...]:
        """For each bucket that is used, its blocks, stacked. `round_up` gives the rows to make, from those needed."""
        runs = self._runs.take(self._examples.inputs.tokens_of(sequences) if self._splits_tokens else sequences)
        runs = runs.take(np.flatnonzero((runs.lengths > 0) & (runs.weights > 0)))
        stacks = []
        for index in np.flatnonzero(most_of_processes(np.bincount(runs.buckets, minlength=len(self._buckets)))):
            bucket = self._buckets[index]
            own = runs.take(np.flatnonzero(runs.buckets == index))
            rows, offsets = self._assign(own, bucket.time)
            num_rows = round_up(int(most_of_processes(rows.max(initial=0) + 1)))
            stacks.append(self._stack(own, rows, offsets, bucket, num_rows))
        return tuple(stacks)

    def _assign(self, runs: Runs, time: int) -> tuple[np.ndarray, np.ndarray]:
        """Each run's row, and its offset there. Runs of one length and weight fill rows together."""
        if not self._shares_rows:
            return np.arange(len(runs.lengths)), np.zeros_like(runs.lengths)
        order = np.lexsort((runs.lengths, runs.weights))
        lengths = runs.lengths[order]
        begins_group = (np.diff(lengths, prepend=0) != 0) | (np.diff(runs.weights[order], prepend=0) != 0)
        group_sizes = np.diff(np.flatnonzero(begins_group), append=len(order))
        turns = positions(group_sizes) % (time // lengths)
        rows = np.empty_like(order)
        rows[order] = (turns == 0).cumsum() - 1
        offsets = np.empty_like(order)
        offsets[order] = turns * lengths
        return rows, offsets

    def _stack(self, runs: Runs, rows: np.ndarray, offsets: np.ndarray, bucket: Bucket, num_rows: int) -> Block:
        most_rows = max(self._block_bytes // self._row_bytes(bucket), 1)
        num_blocks = ceil(num_rows / most_rows / self._num_devices) * self._num_devices
        shape = num_blocks, ceil(num_rows / num_blocks), bucket.time
        cells = tokens_of(rows * bucket.time + offsets, runs.lengths, np.arange(len(rows)))
        tokens = np.full(shape, -1)
        tokens.ravel()[cells] = tokens_of(runs.starts, runs.lengths, np.arange(len(rows)))
        sequence_ids = np.zeros(shape, np.int32)
        sequence_ids.ravel()[cells] = np.repeat(offsets, runs.lengths)
        weights = np.zeros(shape[:2], runs.weights.dtype)
        weights.ravel()[rows] = runs.weights

        blocks = (self._block(tokens[i], sequence_ids[i], weights[i], bucket) for i in range(num_blocks))
        first = next(blocks)
        stack: Block = jax.tree.map(lambda leaf: _scratch.empty((num_blocks, *leaf.shape), leaf.dtype), first)
        for i, block in enumerate(chain([first], blocks)):
            for stacked, leaf in zip(jax.tree.leaves(stack), jax.tree.leaves(block), strict=True):
                stacked[i] = leaf
            _scratch.release()
        return stack

    def _row_bytes(self, bucket: Bucket) -> int:
        examples = self._examples
        numbers = (_GATHERED_COPIES * bucket.slots + _COPIES) * examples.num_labels
        if examples.steps is not None:
            numbers += (_GATHERED_COPIES * bucket.step_slots + _COPIES) * examples.longest * prod(examples.step_shape)
        if examples.inputs.vectors is not None:
            numbers += examples.inputs.vectors.shape[1]
        step = _COPIES * examples.num_labels**2 if bucket.time > 1 else 0
        return (bucket.time * numbers + step) * examples.dtype.itemsize

    def _block(self, tokens: np.ndarray, sequence_ids: np.ndarray, weights: np.ndarray, bucket: Bucket) -> Block:
        """`tokens` is -1 in the padding."""
        examples = self._examples
        mask = tokens >= 0
        inputs = self._attributes(examples.inputs.matrix, tokens, bucket.slots)._replace(mask=mask)
        vectors = None if examples.inputs.vectors is None else examples.inputs.vectors[tokens]
        step_inputs = None
        if examples.segments is not None:
            segments = tokens[..., None] * examples.longest + np.arange(examples.longest)
            step_inputs = self._attributes(examples.segments.matrix, segments, bucket.step_slots)
        elif examples.steps is not None:
            step_inputs = self._attributes(examples.steps, tokens, bucket.step_slots)
        labels = (examples.labels[tokens] * mask).astype(np.int32)
        return Block(inputs, vectors, step_inputs, labels, sequence_ids if self._shares_rows else None, weights)

    def _attributes(self, matrix: csr_array, rows: np.ndarray, slots: int) -> Attributes:
        """These rows of the matrix, padded. A negative one is empty."""
        places = np.flatnonzero(rows >= 0)
        part = matrix[rows.ravel()[places]]
        cells = tokens_of(places * slots, np.diff(part.indptr), np.arange(len(places)))
        ids = np.zeros((*rows.shape, slots), np.int32)
        ids.ravel()[cells] = part.indices
        values = np.zeros(ids.shape, self._value_type)
        values.ravel()[cells] = part.data
        return Attributes(ids, values)


def _has_only_ones(examples: Examples) -> bool:
    return _scratch.is_all_ones(examples.inputs.matrix) and (
        examples.steps is None or _scratch.is_all_ones(examples.steps)
    )


def _most_entries(matrix: csr_array | None, starts: np.ndarray) -> np.ndarray:
    """For each run of rows, the most entries in one."""
    if matrix is None:
        return np.zeros_like(starts)
    return np.maximum.reduceat(np.append(np.diff(matrix.indptr), [0]), starts)
