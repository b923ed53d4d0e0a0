"""A data set's attributes, in the form that the compiled kernel reads.

An attribute with weights for many outcomes has a dense row in a table. Any other weight is a single, which is added to
one cell of the scores. The kernel trusts every index that is made here.
"""

from math import ceil, prod
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jcrf import _scratch
from jcrf._chain_loss._devices import most_of_processes
from jcrf._chain_loss._examples import Examples
from jcrf._chain_loss._support import Pairs, Support, count_occurrences
from jcrf._errors import InputError
from jcrf._native import extension

_MOST_ENTRIES = 2**32 - 1
_COLUMNS_A_SINGLE = 7
"""Adding one single weight takes about as long as adding this many columns of a row."""
_ABSENT = np.zeros(0, np.uint32)


class SparseInputs(NamedTuple):
    """A place is a token, or for segments a token and a length. Values are empty where they are all 1."""

    sizes: np.ndarray
    """The table's height and width, and the places of each token."""
    table_cells: np.ndarray = _ABSENT
    table_weights: np.ndarray = _ABSENT
    """Each of those cells of the table holds this weight of the flat vector."""
    row_offsets: np.ndarray = _ABSENT
    """[places + 1]: where each place's entries begin in `rows`."""
    rows: np.ndarray = _ABSENT
    """The first cell of each entry's row."""
    row_values: np.ndarray = _ABSENT
    single_offsets: np.ndarray = _ABSENT
    """[sequences + 1]: where each sequence's singles begin."""
    single_cells: np.ndarray = _ABSENT
    """Of the sequence's own scores [places, width], taken flat."""
    single_weights: np.ndarray = _ABSENT
    single_values: np.ndarray = _ABSENT


def label_inputs(examples: Examples, support: Support, starts: np.ndarray, vector_bytes: int) -> SparseInputs:
    """The attributes that score the labels. `starts` has each sequence's first token, and then the number of tokens."""
    matrix = examples.inputs.matrix
    dimensions = 0 if examples.inputs.vectors is None else examples.inputs.vectors.shape[1]
    shape = _Shape((examples.num_labels,), vector_bytes // examples.dtype.itemsize)
    table = _Table(support.labels, 0, range(dimensions, matrix.shape[1]), shape)
    return _laid_out(matrix, starts, 1, table)


def step_inputs(examples: Examples, support: Support, starts: np.ndarray, vector_bytes: int) -> SparseInputs:
    """The attributes that score pairs of labels, or segments."""
    matrix = examples.steps
    if matrix is None or support.steps is None:
        return SparseInputs(np.zeros(3, np.uint32))
    shape = _Shape(support.step_shape, vector_bytes // examples.dtype.itemsize)
    table = _Table(support.steps, support.first_step, range(matrix.shape[1]), shape)
    return _laid_out(matrix, starts, examples.longest, table)


class _Shape(NamedTuple):
    """That of one place's scores, whose last axis the kernel pads to whole vectors."""

    outcomes: tuple[int, ...]
    lanes: int

    @property
    def width(self) -> int:
        return prod(self.outcomes[:-1]) * self._padded_axis

    def columns(self, outcomes: np.ndarray) -> np.ndarray:
        outer, inner = np.divmod(outcomes, self.outcomes[-1])
        return np.asarray(outer * self._padded_axis + inner)

    @property
    def _padded_axis(self) -> int:
        return ceil(self.outcomes[-1] / self.lanes) * self.lanes


class _Table:
    """Which of the sparse attributes have rows, and where the others' weights are."""

    def __init__(self, pairs: Pairs, first_weight: int, attributes: range, shape: _Shape) -> None:
        self.width = shape.width
        self.first_weight = first_weight
        self.columns = shape.columns(pairs.outcome).astype(np.uint32)
        # The flat vector keeps each attribute's weights together, and the most used first, which suits the cache.
        firsts = np.flatnonzero(np.diff(pairs.attribute, prepend=-1))
        sizes = np.diff(firsts, append=len(pairs.attribute))
        owners = pairs.attribute[firsts]
        is_sparse = (owners >= attributes.start) & (owners < attributes.stop)
        has_row = is_sparse & (sizes >= max(2, pairs.shape[1] // _COLUMNS_A_SINGLE))
        has_singles = is_sparse & ~has_row

        self.height = int(has_row.sum())
        self.homes = np.zeros((attributes.stop, 2), np.uint32)
        """For each attribute, its row's first cell and `HAS_ROW`; or else its first weight and its count of them."""
        self.homes[owners[has_row], 0] = np.arange(self.height) * self.width
        self.homes[owners[has_row], 1] = extension.HAS_ROW
        self.homes[owners[has_singles], 0] = firsts[has_singles]
        self.homes[owners[has_singles], 1] = sizes[has_singles]
        self.has_row = self.homes[:, 1] == extension.HAS_ROW
        self.num_singles = np.where(self.has_row, 0, self.homes[:, 1])

        in_rows = np.flatnonzero(np.repeat(has_row, sizes))
        rows = np.repeat(np.arange(self.height), sizes[has_row])
        self.cells = (rows * self.width + self.columns[in_rows]).astype(np.uint32)
        self.weights = (first_weight + in_rows).astype(np.uint32)


def _laid_out(matrix: csr_array, starts: np.ndarray, places_a_token: int, table: _Table) -> SparseInputs:
    first_places = starts * places_a_token
    occurrences = count_occurrences(matrix)
    num_rows = int(occurrences[table.has_row].sum())
    num_singles = int(occurrences @ table.num_singles)
    longest = int(np.diff(first_places).max())
    if max(num_rows, num_singles, matrix.shape[0], max(longest, table.height) * table.width) > _MOST_ENTRIES:
        raise InputError(
            f"the attributes, or one sequence's scores, are past the limit of {_MOST_ENTRIES:,} in one process; "
            "cut long sequences, or share the files among several processes"
        )
    has_values = bool(most_of_processes(not _scratch.is_all_ones(matrix)))
    inputs = SparseInputs(
        sizes=np.array([table.height, table.width, places_a_token], np.uint32),
        table_cells=table.cells,
        table_weights=table.weights,
        row_offsets=_scratch.empty((matrix.shape[0] + 1,), np.uint32),
        rows=_scratch.empty((num_rows + extension.ENTRIES_AHEAD,), np.uint32),  # it prefetches so far
        row_values=_scratch.empty((num_rows if has_values else 0,), matrix.dtype),
        single_offsets=np.empty(len(starts), np.uint32),
        single_cells=_scratch.empty((num_singles,), np.uint32),
        single_weights=_scratch.empty((num_singles,), np.uint32),
        single_values=_scratch.empty((num_singles if has_values else 0,), matrix.dtype),
    )
    inputs.rows[num_rows:] = 0
    inputs.row_offsets[0] = 0
    inputs.single_offsets[0] = 0
    for sequences in _scratch.spans(len(starts) - 1, matrix.nnz):
        _fill(inputs, matrix, first_places, sequences, table)
    return inputs


def _fill(inputs: SparseInputs, matrix: csr_array, first_places: np.ndarray, sequences: slice, table: _Table) -> None:
    """Append the entries of these sequences."""
    bounds = first_places[sequences.start : sequences.stop + 1]
    offsets = matrix.indptr[bounds[0] : bounds[-1] + 1]
    attributes = matrix.indices[offsets[0] : offsets[-1]]
    row_offsets = inputs.row_offsets[bounds[0] : bounds[-1] + 1]
    single_offsets = inputs.single_offsets[sequences.start : sequences.stop + 1]
    extension.lay_out_entries(
        places_of_sequences=np.diff(bounds),
        entries_of_places=np.diff(offsets),
        attributes=attributes,
        homes=table.homes,
        columns=table.columns,
        width=table.width,
        first_weight=table.first_weight,
        row_offsets=row_offsets,
        rows=inputs.rows,
        single_offsets=single_offsets,
        single_cells=inputs.single_cells,
        single_weights=inputs.single_weights,
    )
    values = matrix.data[offsets[0] : offsets[-1]]
    if len(inputs.row_values):
        inputs.row_values[row_offsets[0] : row_offsets[-1]] = values[table.has_row[attributes]]
    if len(inputs.single_values):
        inputs.single_values[single_offsets[0] : single_offsets[-1]] = values.repeat(table.num_singles[attributes])
