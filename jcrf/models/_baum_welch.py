"""The fast E step of an HMM that emits one symbol, or one Gaussian vector, a token.

Emissions are computed inside the scans and counts are summed inside the backward one, so only the forward weights are
ever as large as the data. Weights can underflow and moments can cancel: each answer says whether it is accurate, and
`_markov.expected` takes over where it is not.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jcrf._arrays import AnyArray
from jcrf._log_space import log_softmax
from jcrf.features import Attributes
from jcrf.models._counting import weighted
from jcrf.models._distributions import Categorical, Distribution, Gaussian
from jcrf.models._labels import checked, masked
from jcrf.models._linear import Inputs
from jcrf.models._markov import LabelCounts


class Emitter(NamedTuple):
    """A distribution and its inputs, in the form that the scans read."""

    tokens: Array
    """[..., time, numbers]."""
    emit: Callable[[Array], tuple[Array, Array | float]]
    """From one position's tokens: weights of at most 1, and the log of the factor that makes them p(x | y)."""
    least: Array | float
    """The log of a lower bound on the weights that are not 0."""
    zeros: Array
    add: Callable[[Array, Array, Array], Array]
    """From the counts so far, which begin as `zeros`, one position's tokens and their posteriors: the new counts."""
    estimate: Callable[[Array, Array], tuple[Bool[Array, ""], Distribution]]
    """From the counts and the smoothing: whether the estimate is accurate, and the estimate."""


class _Position(NamedTuple):
    """What the scans read at one position of all the sequences, or, with a leading axis, at all positions."""

    tokens: Array
    labels: Array | None
    kept: Array | None


class _Backward(NamedTuple):
    """The backward scan's state."""

    message: Array
    """From the next kept position."""
    end: Array
    """Each sequence's weight until its last kept position has been passed, and then 0."""
    pairs: Array
    counts: Array


def emitter(emissions: Distribution, inputs: Inputs, mask: Array | None) -> Emitter | None:
    """None where the fast step does not apply."""
    if isinstance(inputs, Attributes):
        return None
    if isinstance(emissions, Categorical) and emissions.sizes is None:
        symbols = emissions.statistics(inputs, mask)
        assert isinstance(symbols, Attributes)
        return _symbols(emissions, symbols)
    return _vectors(emissions, jnp.asarray(inputs), mask) if isinstance(emissions, Gaussian) else None


def _symbols(emissions: Categorical, inputs: Attributes) -> Emitter:
    log_probs = emissions.linear_form()[0]
    table = jnp.exp(jnp.pad(log_probs, ((0, 1), (0, 0))))  # the last row is for a missing symbol
    valid = ~jnp.isnan(inputs.values).any()
    rows = jnp.where(inputs.values == 1, inputs.ids, len(log_probs))

    def emit(rows: Array) -> tuple[Array, float]:
        return table.at[rows[:, 0]].get(mode="promise_in_bounds", wrap_negative_indices=False), 0.0

    def add(counts: Array, rows: Array, posteriors: Array) -> Array:
        return counts.at[rows[:, 0]].add(posteriors, mode="promise_in_bounds", wrap_negative_indices=False)

    return Emitter(
        rows.astype(jnp.int32),
        emit=emit,
        least=_least(log_probs),
        zeros=jnp.zeros_like(table),
        add=add,
        estimate=lambda counts, smoothing: (valid, emissions.from_counts(counts[:-1], smoothing)),
    )


def _vectors(emissions: Gaussian, vectors: Array, mask: Array | None) -> Emitter:
    """The log-linear form, about the middle of the means and in units of the widest Gaussian's deviation.

    Its terms cancel for a narrow Gaussian far from that middle.
    """
    origin = emissions.means[:, :1] + (emissions.means - emissions.means[:, :1]).mean(1, keepdims=True)
    widest = emissions.log_variances.max(1, keepdims=True)
    unit = jnp.exp(widest / 2)
    tokens = masked((vectors - origin[:, 0]) / unit[:, 0], mask)
    weights, bias = Gaussian((emissions.means - origin) / unit, emissions.log_variances - widest).linear_form()
    bias -= widest.sum() / 2

    def statistics(vectors: Array) -> Array:
        return jnp.hstack([vectors, vectors**2, jnp.ones_like(vectors[:, :1])])

    def emit(vectors: Array) -> tuple[Array, Array]:
        scores = _product(statistics(vectors), jnp.vstack([weights, bias]))
        top = scores.max(1, keepdims=True)
        return jnp.exp(scores - top), top

    def moments(sums: Array) -> tuple[Array, Array]:
        means, squares = jnp.split(sums[:-1] / jnp.where(sums[-1] == 0, 1, sums[-1]), 2)
        return origin + means * unit, squares - means**2

    def is_precise(each: Gaussian) -> Array:
        limit = jnp.finfo(origin.dtype).eps ** (-1 / 3)  # lose at most a third of the digits
        distances = (each.means - origin) * jnp.exp(-each.log_variances / 2)
        return ((distances**2 <= limit) & jnp.isfinite(each.log_variances)).all()

    def estimate(sums: Array, smoothing: Array) -> tuple[Array, Gaussian]:
        overall = moments(sums.sum(1, keepdims=True))[1]
        new = emissions.from_moments(sums[-1], *moments(sums), overall, unit, smoothing)
        constant = (tokens == 0).reshape(-1, len(unit)).all(0)  # any other overall variance near 0 is rounding
        measured = (constant | (overall[:, 0] > jnp.finfo(unit.dtype).eps)).all()
        return measured & is_precise(emissions) & is_precise(new), new

    return Emitter(
        tokens,
        emit=emit,
        least=-jnp.inf,
        zeros=jnp.zeros((len(weights) + 1, len(bias)), bias.dtype),
        add=lambda sums, vectors, posteriors: sums + _product(statistics(vectors).T, posteriors),
        estimate=estimate,
    )


def expected(
    start: Float[Array, " label"],
    transitions: Float[AnyArray, "label label"],
    source: Emitter,
    labels: Array | None,
    mask: Array | None,
    weights: Array | None,
) -> tuple[Bool[Array, ""], Float[Array, ""], LabelCounts]:
    """Whether the answer is accurate, the log-likelihood, and the counts, whose `labels` are the emitter's."""
    start = log_softmax(start)
    transitions = log_softmax(jnp.asarray(transitions))
    first = jnp.exp(start)
    moves = jnp.exp(transitions)
    k = len(start)
    *batch, length = checked(-1 if labels is None else labels, source.tokens.shape[:-1]).shape
    count = math.prod(batch)
    scale = weighted(jnp.ones(batch, start.dtype), weights, 0).reshape(count, 1)

    def time_first(array: Array) -> Array:
        numbers = array.shape[-1]
        return jnp.broadcast_to(array, (*batch, length, numbers)).reshape(count, length, numbers).swapaxes(0, 1)

    def emit(at: _Position) -> tuple[Array, Array | float]:
        found, shift = source.emit(at.tokens)
        if at.labels is not None:
            found = jnp.where((at.labels < 0) | (at.labels == jnp.arange(k)), found, 0)
        return found, shift

    def forward(carry: tuple[Array, Array], at: _Position) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        prior, shifts = carry
        found, shift = emit(at)
        total = _unless_deleted(at.kept, (prior * found).sum(1, keepdims=True), 1)
        alpha = _unless_deleted(at.kept, prior * found * (1 / total), 0)
        prior = _unless_deleted(at.kept, _product(alpha, moves), prior)
        shifts = _unless_deleted(at.kept, shifts + shift, shifts)
        return (prior, shifts), (alpha, total)

    def backward(state: _Backward, inputs: tuple[Array, Array, _Position]) -> tuple[_Backward, None]:
        alpha, total, at = inputs
        beta = _product(state.message, moves.T) + state.end
        message = jnp.where(alpha > 0, beta * emit(at)[0] * (1 / total), 0)  # else it is unbounded
        return _Backward(
            message=_unless_deleted(at.kept, message, state.message),
            end=_unless_deleted(at.kept, 0 * state.end, state.end),
            pairs=state.pairs + _product(alpha.T, state.message),
            counts=source.add(state.counts, at.tokens, alpha * beta),
        ), None

    others = [None if array is None else time_first(jnp.asarray(array)[..., None]) for array in (labels, mask)]
    positions = _Position(time_first(source.tokens), *others)
    (_, shifts), (alphas, totals) = lax.scan(forward, (jnp.broadcast_to(first, (count, k)), 0 * scale), positions)
    state = _Backward(jnp.zeros((count, k), start.dtype), scale, jnp.zeros_like(moves), source.zeros)
    state, _ = lax.scan(backward, state, (alphas, totals, positions), reverse=True)

    accurate = _is_accurate(start, transitions, source.least, alphas, totals)
    log_likelihood = ((jnp.log(totals).sum(0) + shifts) * scale).sum()
    return accurate, log_likelihood, LabelCounts(state.counts, first * state.message.sum(0), moves * state.pairs)


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")


def _unless_deleted(kept: Array | None, value: Array, otherwise: Array | int) -> Array:
    return value if kept is None else jnp.where(kept != 0, value, otherwise)


def _least(log_probs: Array) -> Array:
    return jnp.min(log_probs, where=log_probs != -jnp.inf, initial=0)


def _is_accurate(start: Array, transitions: Array, emission: Array | float, alphas: Array, totals: Array) -> Array:
    """Either every transition lifts what underflowed far above it again, or no product can have underflowed at all."""
    floor = 0.75 * math.log(jnp.finfo(alphas.dtype).tiny)
    least_total = jnp.log(totals.min(initial=1))

    def none_underflowed() -> Array:
        alpha = jnp.log(jnp.min(alphas, where=alphas > 0, initial=1))
        return (jnp.minimum(_least(start), alpha + _least(transitions)) + emission >= floor) & (least_total > -jnp.inf)

    return lax.cond(transitions.min() + least_total >= floor, lambda: True, none_underflowed)
