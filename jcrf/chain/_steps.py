"""The steps from one label to the next: all K x K of them, or a list. The recursions are written once, for both.

An array with a number for each step is `[K, K]` or `[E]`. A step has two sides, its previous label and its next one,
and a side maps between such arrays and those with a number for each label. So the forward recursion is

    steps.next.logsumexp(steps.previous.spread(alpha) + transitions)
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import reduce

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jcrf._arrays import take
from jcrf._log_space import finite, log

_MOST_UNROLLED = 128
"""Up to this many labels, a maximum is faster term by term, which XLA vectorises, than as a reduction."""


class Side(ABC):
    """The previous or the next label of each step."""

    @abstractmethod
    def spread(self, of_labels: Array) -> Array:
        """Give each step its label's value."""

    @abstractmethod
    def sum(self, of_steps: Array) -> Array:
        """For each label, the sum over its steps."""

    @abstractmethod
    def max(self, of_steps: Array) -> Array:
        """For each label, the maximum over its steps; `-inf` or false if it has none."""

    def logsumexp(self, scores: Array) -> Array:
        """For each label, log sum exp over its steps."""
        shift = finite(self.max(lax.stop_gradient(scores)))
        return log(self.sum(jnp.exp(scores - self.spread(shift)))) + shift

    def log_softmax(self, scores: Array) -> Array:
        """The scores, normalised over the steps of each label."""
        scores -= self.spread(finite(self.max(lax.stop_gradient(scores))))
        totals = self.sum(jnp.exp(scores))
        return scores - self.spread(jnp.log(jnp.where(totals == 0, 1, totals)))


@dataclass(frozen=True)
class _TableSide(Side):
    other_axis: int

    def spread(self, of_labels: Array) -> Array:
        return jnp.expand_dims(of_labels, self.other_axis)

    def sum(self, of_steps: Array) -> Array:
        return of_steps.sum(self.other_axis)

    def max(self, of_steps: Array) -> Array:
        return of_steps.max(self.other_axis)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ListSide(Side):
    labels: Int[Array, " steps"]
    num_labels: int = field(metadata={"static": True})

    def spread(self, of_labels: Array) -> Array:
        return take(of_labels, self.labels)

    def sum(self, of_steps: Array) -> Array:
        return jax.ops.segment_sum(of_steps, self.labels, self.num_labels, mode="promise_in_bounds")

    def max(self, of_steps: Array) -> Array:
        return jax.ops.segment_max(of_steps, self.labels, self.num_labels, mode="promise_in_bounds")


@jax.tree_util.register_static
@dataclass(frozen=True)
class AllSteps:
    """Transitions as a table `[previous, next]`."""

    previous = _TableSide(other_axis=1)
    next = _TableSide(other_axis=0)

    def into(self, transitions: Array, label: Array) -> Float[Array, " label"]:
        """The score of the step from each label into this one."""
        return transitions.T[label]

    def along(self, transitions: Array, previous: Array, next: Array) -> Float[Array, " time"]:
        """The scores of the steps between these labels."""
        return take(transitions, previous, next)

    def extend_best(self, best: Array, transitions: Array, can_unroll: bool) -> Float[Array, " label"]:
        """max_i(best[i] + transitions[i, j]), less max(best), which keeps a long chain's scores small and precise."""
        if not can_unroll or len(best) > _MOST_UNROLLED:
            return (best[:, None] + transitions).max(0) - finite(best.max())

        def larger(a: Array, b: Array) -> Array:
            return lax.select(a > b, a, b)  # one instruction, unlike `maximum`, which has to pass NaN on

        each = jnp.unstack(best)
        top = reduce(larger, each, jnp.array(jnp.finfo(best.dtype).min))
        return reduce(larger, map(jnp.add, each, jnp.unstack(transitions))) - top

    def extend_top_k(self, best: Float[Array, "label k"], transitions: Array) -> tuple[Array, Array]:
        """For each label, the k best extensions of these prefixes into it, and their indices in `best.ravel()`."""
        num_labels, k = best.shape
        extended = best + transitions.T[:, :, None]
        scores, indices = lax.top_k(extended.reshape(num_labels, -1), k)
        return scores, indices


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ListedSteps:
    """Transitions as a list, which is not empty. The methods are those of `AllSteps`."""

    previous: ListSide
    next: ListSide

    def into(self, transitions: Array, label: Array) -> Float[Array, " label"]:
        return self.previous.max(jnp.where(self.next.labels == label, transitions, -jnp.inf))

    def along(self, transitions: Array, previous: Array, next: Array) -> Float[Array, " time"]:
        found = self.find(previous, next)
        return jnp.where(found >= 0, take(transitions, found.clip(0)), -jnp.inf)

    def find(self, previous: Array, next: Array) -> Int[Array, " time"]:
        """Where in the list each of these steps is, or -1."""

        def one(pair: tuple[Array, Array]) -> Array:
            matches = (self.previous.labels == pair[0]) & (self.next.labels == pair[1])
            return jnp.where(matches, jnp.arange(len(matches)), -1).max(initial=-1)

        return lax.map(one, (previous, next))  # a position at a time, so that nothing of size [T, E] exists

    def extend_best(self, best: Array, transitions: Array, can_unroll: bool) -> Float[Array, " label"]:
        return self.next.max(self.previous.spread(best) + transitions) - finite(best.max())

    def extend_top_k(self, best: Float[Array, "label k"], transitions: Array) -> tuple[Array, Array]:
        """A merge of sorted lists: in each of k rounds, every step offers the best prefix that it has left."""
        k = best.shape[1]
        flat = best.ravel()

        def take_best(offers: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
            scores = take(flat, offers) + transitions
            top = self.next.max(scores)
            is_best = scores == self.next.spread(top)
            lowest = -jnp.maximum(self.next.max(-jnp.where(is_best, offers, len(flat))), 1 - len(flat))
            return offers + (offers == self.next.spread(lowest)), (top, lowest)

        first = jnp.zeros_like(self.previous.spread(best[:, 0]), jnp.int32) + self.previous.labels.astype(jnp.int32) * k
        _, (scores, indices) = lax.scan(take_best, first, length=k)
        return scores.T, indices.T


Steps = AllSteps | ListedSteps
