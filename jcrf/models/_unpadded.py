"""A whole data set as the inputs of `fit` and `baum_welch`, in memory that grows only with its tokens."""

from typing import NamedTuple, Protocol, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from jcrf._arrays import AnyArray


class Sequences(NamedTuple):
    """Where the sequences lie on one axis of tokens."""

    owners: Int[np.ndarray, " tokens"]
    batches: list[tuple[Int[np.ndarray, " sequences"], Int[np.ndarray, "sequences time"]]]
    """Sequences of about one length, and their tokens, padded with -1."""


def end_to_end(lengths: np.ndarray) -> Sequences:
    starts = lengths.cumsum() - lengths
    batches = []
    tiers = np.log2(np.maximum(lengths, 8) / 8) // 2  # few of them, as each is compiled apart
    for tier in np.unique(tiers):
        chosen = np.flatnonzero(tiers == tier)
        time = np.arange(lengths[chosen].max())
        batches.append((chosen, np.where(time < lengths[chosen, None], starts[chosen, None] + time, -1)))
    return Sequences(np.repeat(np.arange(len(lengths)), lengths), batches)


class Unpadded(NamedTuple):
    """The inputs of an `Independent`: each group's, with a row a token."""

    groups: list[PyTree]
    sequences: Sequences


class GroupDistribution(Protocol):
    """What an `Independent` needs of each group's distribution."""

    def log_prob(self, inputs: PyTree, mask: ArrayLike | None = None) -> Array: ...

    def fit(self, inputs: PyTree, posteriors: Array, mask: ArrayLike | None, smoothing: ArrayLike) -> Self: ...


class Independent(NamedTuple):
    """Groups of attributes that are independent given the label, each with a distribution of its own."""

    groups: list[GroupDistribution]
    nothing: Float[AnyArray, " labels"]
    """Zeros `[labels]`: the log-probability of a token with no groups."""

    def log_prob(self, inputs: object, mask: ArrayLike | None = None) -> Array:
        assert isinstance(inputs, Unpadded)
        each = (group.log_prob(x, mask) for group, x in zip(self.groups, inputs.groups, strict=True))
        return sum(each, jnp.tile(self.nothing, (len(inputs.sequences.owners), 1)))

    def fit(self, inputs: Unpadded, posteriors: Array, mask: ArrayLike | None, smoothing: ArrayLike) -> "Independent":
        pairs = zip(self.groups, inputs.groups, strict=True)
        return self._replace(groups=[group.fit(x, posteriors, mask, smoothing) for group, x in pairs])


def sequences_of(inputs: object) -> Sequences | None:
    return inputs.sequences if isinstance(inputs, Unpadded) else None
