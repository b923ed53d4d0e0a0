"""`SparseTransitions`: a list of the allowed steps, in place of a `[K, K]` table."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jcrf._arrays import AnyArray, as_array, describe, is_concrete, nan_where
from jcrf._errors import InputError, check_count


@dataclass(frozen=True)
class _StaticSteps:
    """The checked indices, in a form that `jit` can compare."""

    previous: bytes = field(repr=False)
    next: bytes = field(repr=False)

    def arrays(self) -> list[np.ndarray]:
        return [np.frombuffer(data, np.int32) for data in (self.previous, self.next)]


@jax.tree_util.register_pytree_node_class
@dataclass(frozen=True, eq=False)
class SparseTransitions:
    """Transitions in which only E listed steps are allowed, so that a position costs E operations and not K x K.

    It is a pytree whose one leaf is `scores`, so `jax.grad` and optimisers take it as they take a table, and another
    list of steps compiles again. To share a compilation, build it inside `jit` from traced indices. Those cannot be
    checked, so wrong ones give NaN. Traced indices, and those with batch axes, are leaves too, so `vmap` maps them.

    Attributes:
        previous: `[..., E]`, the label that each step leaves.
        next: `[..., E]`, the label that it enters. A pair of labels is listed at most once, in any order.
        scores: `[..., E]`, the steps' log-potentials. `-inf` forbids a listed step.
        num_labels: K.

    Raises:
        InputError: if an index is outside 0..K-1, or a step is listed twice.

    >>> stay_or_advance = SparseTransitions([0, 0, 1], [0, 1, 1], jnp.array([1.0, 2.0, 3.0]), num_labels=2)
    >>> stay_or_advance.to_dense().tolist()
    [[1.0, 2.0], [-inf, 3.0]]
    """

    previous: Int[AnyArray, "*batch steps"]
    next: Int[AnyArray, "*batch steps"]
    scores: Float[AnyArray, "*batch steps"]
    num_labels: int
    _static: _StaticSteps | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        num_labels = check_count("num_labels", self.num_labels, least=1)
        indices = [_indices("previous", self.previous), _indices("next", self.next)]
        if indices[0].shape != indices[1].shape:
            raise InputError(f"previous has shape {indices[0].shape} and next has shape {indices[1].shape}")
        static = None
        if is_concrete(indices):
            _check_steps(np.asarray(indices[0]), np.asarray(indices[1]), num_labels)
            if indices[0].ndim == 1:
                static = _StaticSteps(*(np.asarray(each, np.int32).tobytes() for each in indices))
                indices = list(static.arrays())
        vars(self).update(previous=indices[0], next=indices[1], num_labels=num_labels, _static=static)

    def with_scores(self, scores: Float[AnyArray, "*batch steps"]) -> Self:
        """The same steps, with other scores."""
        changed = copy.copy(self)
        vars(changed).update(scores=scores)
        return changed

    def to_dense(self) -> Float[Array, "*batch label label"]:
        """The equal table `[previous, next]`, with `-inf` for each step that is not listed."""

        def table(previous: Array, next: Array, scores: Array) -> Array:
            forbidden = jnp.full((self.num_labels, self.num_labels), -jnp.inf, jnp.result_type(scores, float))
            return forbidden.at[previous, next].set(scores)

        dense: Array = jnp.vectorize(table, signature="(e),(e),(e)->(k,k)")(*self.arrays())
        return dense

    def arrays(self) -> tuple[Array, Array, Array]:
        """`previous`, `next` and `scores`, safe to index with. Where traced indices are wrong, the scores are NaN."""
        previous = jnp.asarray(self.previous)
        next = jnp.asarray(self.next)
        scores = jnp.asarray(self.scores)
        if scores.shape[-1:] != previous.shape[-1:]:
            raise InputError(
                f"transitions.scores has shape {scores.shape}, but needs (..., {previous.shape[-1]}), one for each step"
            )
        if self._static is not None:
            return previous, next, scores
        scores = nan_where(scores, _are_wrong(previous, next, self.num_labels)[..., None])
        last = self.num_labels - 1
        return previous.clip(0, last), next.clip(0, last), scores

    def tree_flatten(self) -> tuple[Sequence[AnyArray], tuple[int, _StaticSteps | None]]:
        leaves = [self.scores, self.previous, self.next] if self._static is None else [self.scores]
        return leaves, (self.num_labels, self._static)

    @classmethod
    def tree_unflatten(cls, metadata: tuple[int, _StaticSteps | None], leaves: Sequence[AnyArray]) -> Self:
        num_labels, static = metadata
        previous, next = leaves[1:] if static is None else static.arrays()
        rebuilt = object.__new__(cls)  # unchecked, as JAX also rebuilds pytrees around leaves that are no arrays
        vars(rebuilt).update(previous=previous, next=next, scores=leaves[0], num_labels=num_labels, _static=static)
        return rebuilt


def _indices(name: str, values: AnyArray) -> AnyArray:
    indices = as_array(values)
    if indices.ndim == 0 or (indices.size and not jnp.issubdtype(indices.dtype, jnp.integer)):
        raise InputError(f"{name} must be integers of shape [..., steps], not {describe(indices)}")
    return indices if indices.size else indices.astype(np.int32)


def _check_steps(previous: np.ndarray, next: np.ndarray, num_labels: int) -> None:
    for name, labels in ("previous", previous), ("next", next):
        outside = np.argwhere((labels < 0) | (labels >= num_labels))
        if len(outside):
            index = outside[0].tolist()
            raise InputError(f"{name}{index} is {labels[*index]}, but the labels are 0 to {num_labels - 1}")
    pairs = np.sort(previous.astype(np.int64) * num_labels + next.astype(np.int64))
    repeated = pairs[..., 1:][np.diff(pairs) == 0]
    if len(repeated):
        source, target = divmod(int(repeated[0]), num_labels)
        raise InputError(f"the step from label {source} to label {target} is listed more than once")


def _are_wrong(previous: Array, next: Array, num_labels: int) -> Bool[Array, " *batch"]:
    """`_check_steps`, for traced indices."""
    outside = (previous < 0) | (previous >= num_labels) | (next < 0) | (next >= num_labels)
    previous, next = lax.sort((previous, next), num_keys=2)
    repeated = (jnp.diff(previous) == 0) & (jnp.diff(next) == 0)
    return outside.any(-1) | repeated.any(-1)
