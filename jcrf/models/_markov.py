"""The counts from which a Markov chain of labels is estimated: observed ones, and expected ones."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf import chain
from jcrf._arrays import AnyArray
from jcrf._errors import InputError
from jcrf._log_space import log_softmax, normalize
from jcrf.chain._internal import AllSteps, Lattice, ListedSteps, ListSide, Steps, each_sequence, scan_alphas
from jcrf.models._counting import frequencies, weighted
from jcrf.models._labels import masked, one_hot
from jcrf.models._unpadded import Sequences

Transitions = Float[AnyArray, "labels labels"] | chain.SparseTransitions


class LabelCounts(NamedTuple):
    """How often each label, first label and step occurs. `transitions` is `[K, K]`, or `[E]` for sparse ones."""

    labels: Float[Array, "*batch time labels"]
    start: Float[Array, " labels"]
    transitions: Float[Array, " *steps"]


def _unpacked(transitions: Transitions) -> tuple[Array, Steps]:
    """The scores, and the steps that they belong to."""
    if not isinstance(transitions, chain.SparseTransitions):
        return jnp.asarray(transitions), AllSteps()
    previous, next, scores = transitions.arrays()
    if previous.ndim > 1 or scores.ndim > 1:
        raise InputError("an HMM's sparse transitions have no batch axes; for several models use jax.vmap")
    k = transitions.num_labels
    return scores, ListedSteps(ListSide(previous, k), ListSide(next, k))


def _with_scores(transitions: Transitions, scores: Array) -> Transitions:
    return transitions.with_scores(scores) if isinstance(transitions, chain.SparseTransitions) else scores


def with_type(transitions: Transitions, dtype: np.dtype) -> Transitions:
    return _with_scores(transitions, _unpacked(transitions)[0].astype(dtype))


def normalized(transitions: Transitions) -> Transitions:
    """log p(next | previous)."""
    if not isinstance(transitions, chain.SparseTransitions):
        return log_softmax(jnp.asarray(transitions))
    scores, steps = _unpacked(transitions)
    return transitions.with_scores(steps.previous.log_softmax(scores * 1.0))


def occupancy(counts: LabelCounts, transitions: Transitions) -> Float[Array, " labels"]:
    """How many tokens have each label."""
    _, steps = _unpacked(transitions)
    return counts.start + steps.next.sum(counts.transitions)


def observed(
    labels: Int[Array, "*batch time"],
    k: int,
    transitions: Transitions,
    mask: ArrayLike | None,
    weights: ArrayLike | None,
    sequences: Sequences | None,
) -> LabelCounts:
    """The counts of the known labels, and of the steps between two known ones."""
    labels, kept = jnp.broadcast_arrays(labels, True if mask is None else jnp.asarray(mask))
    time = jnp.arange(labels.shape[-1])
    axis = labels.ndim - 1
    if sequences is None:
        latest_kept = lax.cummax(jnp.where(kept != 0, time, -1), axis)
        before = jnp.where(time > 0, jnp.roll(latest_kept, 1, axis), -1)
        given = weighted(one_hot(labels, k, kept), weights, 2)
    else:
        before = jnp.where(sequences.owners == jnp.roll(sequences.owners, 1), time - 1, -1)
        given = weighted(one_hot(labels, k, kept), jnp.asarray(weights)[sequences.owners], 1)
    previous = jnp.where(before >= 0, jnp.take_along_axis(labels, before, axis), k).ravel()  # k before a first label
    rows = given.reshape(-1, k)
    scores, steps = _unpacked(transitions)
    if isinstance(steps, AllSteps):
        pairs = jax.ops.segment_sum(rows, previous, k + 1)
        return LabelCounts(given, pairs[-1], pairs[:-1])
    start = jnp.where((previous == k)[:, None], rows, 0).sum(0)
    listed = jax.ops.segment_sum(rows.sum(1), steps.find(previous, labels.ravel()), len(scores))
    return LabelCounts(given, start, listed)


def expected(
    paths: chain.Chain, weights: Array | None, sequences: Sequences | None
) -> tuple[Float[Array, ""], LabelCounts]:
    """The weighted sum of log Z, and the expected counts, which are its gradient."""

    def total(scores: LabelCounts, mask: ArrayLike | None, weights: Array | None) -> Array:
        transitions = _with_scores(paths.transitions, scores.transitions)
        each = chain.log_partition(chain.Chain(scores.labels, transitions, start=scores.start, mask=mask))
        terms = weighted(each, weights, 0)
        return (terms if weights is None else jnp.where(weights == 0, 0, terms)).sum()

    def in_batches(scores: LabelCounts) -> Array | int:
        if sequences is None:
            return total(scores, paths.mask, weights)
        return sum(
            total(scores._replace(labels=scores.labels[tokens]), tokens >= 0, jnp.asarray(weights)[members])
            for members, tokens in sequences.batches
        )

    start = jnp.asarray(paths.start)
    positions = jnp.broadcast_shapes(paths.emissions.shape[:-1], () if paths.mask is None else jnp.shape(paths.mask))
    emissions = jnp.broadcast_to(paths.emissions, (*positions, len(start)))
    return jax.value_and_grad(in_batches)(LabelCounts(emissions, start, _unpacked(paths.transitions)[0]))


def estimate(
    counts: LabelCounts, start: Array, transitions: Transitions, smoothing: ArrayLike
) -> tuple[Array, Transitions]:
    """log p(first label) and log p(next | previous), from counts and the old values of both."""
    scores, steps = _unpacked(transitions)

    def totals(of_steps: Array) -> Array:
        return steps.previous.spread(steps.previous.sum(of_steps))

    start = frequencies(counts.start, start, smoothing, jnp.sum)
    return start, _with_scores(transitions, frequencies(counts.transitions, scores, smoothing, totals))


@jax.jit
def filtered(paths: chain.Chain) -> Float[Array, "*batch time label"]:
    """The forward pass alone, normalised at each position."""

    def one(lattice: Lattice) -> Array:
        last, (before, _) = scan_alphas(lattice)
        return masked(normalize(jnp.exp(jnp.vstack([before, last])[1:])), lattice.kept)

    return each_sequence(one, paths)
