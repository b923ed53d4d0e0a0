"""A labelled data set, flat, on the host."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from jcrf._share import WHOLE, Share
from jcrf.data._internal import positions
from jcrf.features._internal import Encoded
from jcrf.schemes import Allowed


class Segments(NamedTuple):
    """Row `token * longest + l` is for the segment of l + 1 tokens that ends at that token."""

    matrix: csr_array
    """[rows, attributes]."""
    gold: csr_array
    """[rows, types]: 1 for each gold segment."""


class Examples(NamedTuple):
    """Labelled sequences, end to end, with the costs and constraints under which a chain CRF learns from them."""

    inputs: Encoded
    labels: np.ndarray
    """[tokens]: a row of `label_sets`."""
    label_sets: np.ndarray
    """[sets, labels], booleans. The first rows are the labels themselves; any others are partial labels."""
    weights: np.ndarray
    """[sequences]."""
    costs: np.ndarray | None = None
    """[gold, other], with 0 on the diagonal: added to each token's scores."""
    parents: np.ndarray | None = None
    """For each of the last labels, an earlier one whose weights it has as well as its own."""
    allowed: Allowed | None = None
    """The only steps, first labels and last labels that a path may have."""
    segments: Segments | None = None
    """In place of `inputs.steps`."""
    share: Share = WHOLE
    """Of the data set, which these are."""

    @property
    def num_labels(self) -> int:
        return int(self.label_sets.shape[1])

    @property
    def dtype(self) -> np.dtype:
        dtype: np.dtype = self.inputs.matrix.dtype
        return dtype

    @property
    def is_partial(self) -> bool:
        return self.share.most(self.labels.max(initial=0)) >= self.num_labels

    @property
    def steps(self) -> csr_array | None:
        """The attributes of the second table of weights."""
        return self.inputs.steps if self.segments is None else self.segments.matrix

    @property
    def step_shape(self) -> tuple[int, ...]:
        """The weights of each."""
        return (self.num_labels,) * 2 if self.segments is None else self.segments.gold.shape[1:]

    @property
    def longest(self) -> int:
        """The rows of `steps` for each token."""
        return 1 if self.segments is None else self.segments.matrix.shape[0] // len(self.labels)

    def edges(self) -> tuple[np.ndarray, np.ndarray]:
        """Whether each token is the first of its sequence, and whether it is the last."""
        first = positions(self.inputs.lengths) == 0
        return first, np.roll(first, -1)


def forbidden_token(examples: Examples, allowed: Allowed) -> int | None:
    """Find labels that break the constraints, and so would have an infinite loss.

    Args:
        examples: The data set, whose labels may be partial.
        allowed: The constraints.

    Returns:
        The first token at which a sequence's labels leave no path that is allowed, or None.
    """
    first, last = examples.edges()
    reachable = examples.label_sets[examples.labels]
    reachable[first] &= allowed.start
    reachable[last] &= allowed.end
    tokens = np.flatnonzero(first)
    for _ in range(1, examples.inputs.lengths.max(initial=0)):
        tokens = tokens[~last[tokens]] + 1
        reachable[tokens] &= reachable[tokens - 1] @ allowed.transitions
    stuck = np.flatnonzero(~reachable.any(1))
    return int(stuck[0]) if len(stuck) else None
