"""Which weights a model has, and their order in the one flat vector that the optimisers see."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import prod
from operator import add
from typing import Literal, NamedTuple

import numpy as np
from jaxtyping import PyTree
from scipy import sparse

from jcrf import _scratch
from jcrf._chain_loss._examples import Examples
from jcrf._errors import InputError
from jcrf._share import Share
from jcrf.features._internal import MAX_WEIGHTS
from jcrf.models.chain_crf import Params

NUM_EDGES = 3
"""The bias, start and end weights are those of three more attributes, after the data's own."""


class Trained(NamedTuple):
    """Which weights are trained. The others stay 0."""

    pairs: Literal["seen", "all"] = "all"
    transitions: Literal["seen", "all", "none"] = "all"
    boundaries: bool = True
    bias: bool = False
    min_value: float = 0.0
    """A pair counts as seen once its absolute values sum to this."""


class Pairs(NamedTuple):
    """The (attribute, outcome) pairs that have weights. An attribute's are together, and the most used come first."""

    attribute: np.ndarray
    outcome: np.ndarray
    mass: np.ndarray
    """The sum of the attribute's squared values where it occurs with the outcome."""
    shape: tuple[int, int]

    def table(self, weights: np.ndarray) -> np.ndarray:
        table = np.zeros(self.shape, weights.dtype)
        table[self.attribute, self.outcome] = weights
        return table


@dataclass(frozen=True, eq=False)
class Support:
    """The flat vector holds the weights of `labels`, then those of `steps`, then the `transitions`."""

    labels: Pairs
    steps: Pairs | None
    transitions: np.ndarray
    """Flat indices into [labels, labels]."""
    transition_counts: np.ndarray
    step_shape: tuple[int, ...]

    @property
    def first_step(self) -> int:
        return len(self.labels.outcome)

    @property
    def first_transition(self) -> int:
        return self.first_step + (0 if self.steps is None else len(self.steps.outcome))

    def __len__(self) -> int:
        return self.first_transition + len(self.transitions)

    def penalised(self) -> np.ndarray:
        """All but the bias."""
        is_bias = self.labels.attribute == self.labels.shape[0] - NUM_EDGES
        return ~np.pad(is_bias, (0, len(self) - len(is_bias)))

    def mass(self) -> np.ndarray:
        """For each weight, how much of the data it touches, as in `Pairs.mass`."""
        of_steps = [] if self.steps is None else [self.steps.mass]
        return np.hstack([self.labels.mass, *of_steps, self.transition_counts])

    def flatten(self, params: Params) -> np.ndarray:
        """The trained weights among these parameters."""
        table, steps, transitions = _tables(params)
        of_labels = table[self.labels.attribute, self.labels.outcome]
        of_steps = [] if self.steps is None else [steps[self.steps.attribute, self.steps.outcome]]
        return np.concatenate([of_labels, *of_steps, transitions[self.transitions]])

    def unflatten(self, flat: np.ndarray) -> Params:
        """NumPy parameters with these weights, and zeros elsewhere."""
        of_labels, of_steps, of_transitions = np.split(flat, [self.first_step, self.first_transition])
        table = self.labels.table(of_labels)
        bias, start, end = table[-NUM_EDGES:]
        transitions = np.zeros((len(bias), len(bias)), flat.dtype)
        transitions.ravel()[self.transitions] = of_transitions
        steps = of_steps if self.steps is None else self.steps.table(of_steps)
        on_host: PyTree = table[:-NUM_EDGES], bias, transitions, start, end, steps.reshape(-1, *self.step_shape)
        return Params(*on_host)


def _tables(params: Params) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    weights, bias, transitions, start, end, steps = map(np.asarray, params)
    return np.vstack([weights, bias, start, end]), steps.reshape(len(steps), prod(steps.shape[1:])), transitions.ravel()


def find_support(examples: Examples, trained: Trained, start: Params | None = None) -> Support:
    """Choose the weights of the flat vector.

    Args:
        examples: The data set, which says which pairs and transitions are seen.
        trained: Which of them get weights.
        start: Parameters to start from. Those that are not 0 get weights too.
    """
    _check_size(examples)
    share = examples.share
    kept_labels, kept_steps, kept_transitions = (None, None, 0) if start is None else _tables(start)
    outcomes = sparse.csr_array(_seen_outcomes(examples).astype(np.float32))[examples.labels]
    moves = _moves(outcomes, examples.edges()[0])

    is_full = np.full(examples.inputs.matrix.shape[1], trained.pairs == "all")
    is_full = np.r_[is_full, trained.bias, trained.boundaries, trained.boundaries]
    of_labels = _Occurrences(_with_edges(examples, trained), examples.inputs.vectors, outcomes, share)
    label_pairs = _pairs(of_labels, is_full, trained.min_value, kept_labels)

    step_pairs = None
    if examples.steps is not None:
        is_full = np.full(examples.steps.shape[1], trained.pairs == "all")
        of_steps = _Occurrences(examples.steps, None, examples.segments.gold if examples.segments else moves, share)
        step_pairs = _pairs(of_steps, is_full, trained.min_value, kept_steps)

    counts = share.total(moves.sum(0))
    is_seen = (counts > 0) & (counts >= trained.min_value)
    is_free = is_seen if trained.transitions == "seen" else np.full(len(counts), trained.transitions == "all")
    transitions = np.flatnonzero(is_free | (kept_transitions != 0))
    return Support(label_pairs, step_pairs, transitions, counts[transitions], examples.step_shape)


def _check_size(examples: Examples) -> None:
    size = examples.inputs.matrix.shape[1] * examples.num_labels
    if examples.steps is not None:
        size += examples.steps.shape[1] * prod(examples.step_shape)
    if size > MAX_WEIGHTS:
        raise InputError(
            f"the attributes and {examples.num_labels:,} labels make a table of {size:,} weights, past the limit of "
            f"{MAX_WEIGHTS:,}; raise features.min_count, or use fewer templates"
        )


def _seen_outcomes(examples: Examples) -> np.ndarray:
    """[sets, labels]: the labels that count as seen with each set. One that allows them all says nothing of any."""
    sets = examples.label_sets
    seen: np.ndarray = sets & ~sets.all(1, keepdims=True) | np.eye(len(sets), examples.num_labels, dtype=bool)
    if examples.parents is not None:
        for child, parent in enumerate(examples.parents.tolist(), examples.num_labels - len(examples.parents)):
            seen[:, parent] |= seen[:, child]
    return seen


def _with_edges(examples: Examples, trained: Trained) -> sparse.csr_array:
    """The attribute matrix, with the three more attributes."""
    matrix = examples.inputs.matrix
    shape = matrix.shape[0], matrix.shape[1] + NUM_EDGES
    if not (trained.bias or trained.boundaries):
        return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), shape)
    first, last = examples.edges()
    edges = np.c_[np.full(len(first), trained.bias), first & trained.boundaries, last & trained.boundaries]
    parts = (sparse.hstack([part, sparse.csr_array(edges[rows])], "csr") for rows, part in _scratch.shards(matrix))
    entries = ((part.data, part.indices, np.diff(part.indptr)) for part in parts)
    return _scratch.stacked(entries, shape, matrix.nnz + np.count_nonzero(edges), matrix.dtype)


def _moves(outcomes: sparse.csr_array, is_first: np.ndarray) -> sparse.csr_array:
    """[tokens, labels x labels]: the steps into each token that its label and the one before may take."""
    k = outcomes.shape[1]
    entries = outcomes.tocoo()
    is_later = ~is_first[entries.row]
    tokens = entries.row[is_later]
    before = outcomes[tokens - 1].tocoo()
    cells = before.col.astype(np.int64) * k + entries.col[is_later][before.row]
    return sparse.csr_array((before.data, (tokens[before.row], cells)), (len(is_first), k * k))


class _Occurrences(NamedTuple):
    """Each token's attributes, beside the outcomes that it is seen with."""

    matrix: sparse.csr_array
    vectors: np.ndarray | None
    outcomes: sparse.csr_array
    share: Share

    def summed(self, function: Callable[[np.ndarray], np.ndarray]) -> sparse.csr_array:
        """[attributes, outcomes]: the function of the attribute's values, summed where the two occur together."""

        def of_shard(rows: slice, part: sparse.csr_array) -> sparse.csr_array:
            mapped = sparse.csr_array((function(part.data), part.indices, part.indptr), part.shape)
            return self.outcomes[rows].T.tocsr() @ mapped

        own = reduce(add, (of_shard(*shard) for shard in _scratch.shards(self.matrix)))
        of_shares = zip(*map(self.share.gather, (own.data, own.indices, own.indptr)), strict=True)
        sums = reduce(add, (sparse.csr_array(parts, own.shape) for parts in of_shares)).T.tocsr()
        if self.vectors is None:
            return sums
        of_vectors = sparse.csr_array((self.outcomes.T @ function(self.vectors)).T)
        return sparse.vstack([of_vectors, sums[self.vectors.shape[1] :]], "csr")

    def order(self, sizes: np.ndarray) -> np.ndarray:
        """The attributes, given how many weights each has: the busiest first, and equals by their last use.

        So the busiest share cache lines, as do a sentence's rarest. Checkpoints hold the weights in this order, so it
        must depend on the data alone, and never change.
        """
        matrix = self.matrix
        latest = np.zeros(matrix.shape[1], matrix.indptr.dtype)
        for entries in _scratch.spans(matrix.nnz, matrix.nnz):
            np.maximum.at(latest, matrix.indices[entries], np.arange(entries.start, entries.stop, dtype=latest.dtype))
        work = np.maximum(self.share.total(count_occurrences(matrix)), 1) * sizes
        if self.vectors is not None:
            work[: self.vectors.shape[1]] = np.iinfo(work.dtype).max
        return np.lexsort((np.max(self.share.gather(latest), 0), -work)).astype(np.int32)


def _pairs(occurrences: _Occurrences, is_full: np.ndarray, min_value: float, kept: np.ndarray | None) -> Pairs:
    """The pairs that are seen, those of the attributes that get every outcome, and those that are not 0 in `kept`."""
    squares = occurrences.summed(np.square)
    num_outcomes = squares.shape[1]
    is_seen = occurrences.summed(np.abs) >= min_value if min_value > 0 else squares > 0
    every = np.tile(np.arange(num_outcomes, dtype=np.int32), np.count_nonzero(is_full))
    offsets = np.r_[0, np.cumsum(is_full * num_outcomes)]
    free = is_seen + sparse.csr_array((np.ones(len(every), bool), every, offsets), squares.shape)
    if kept is not None:
        free = free + sparse.csr_array(kept != 0)
    sizes = np.diff(free.indptr)
    order = occurrences.order(sizes)
    free = free[order]
    free.sort_indices()
    attribute = np.repeat(order, sizes[order])
    outcome = free.indices.astype(np.int32)
    mass = squares[attribute, outcome] if len(attribute) else np.zeros(0)
    return Pairs(_scratch.to_memmap(attribute), _scratch.to_memmap(outcome), _scratch.to_memmap(mass), squares.shape)


def count_occurrences(matrix: sparse.csr_array) -> np.ndarray:
    """How many entries each attribute has."""
    counts = np.zeros(matrix.shape[1], int)
    for entries in _scratch.spans(matrix.nnz, matrix.nnz):
        np.add.at(counts, matrix.indices[entries], 1)
    return counts


def are_independent(examples: Examples, support: Support) -> bool:
    """Whether no score joins a token's label to its neighbour's, as in maximum entropy."""
    return not len(support.transitions) and examples.steps is None and examples.allowed is None
