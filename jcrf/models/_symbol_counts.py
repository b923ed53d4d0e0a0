"""The fast E step for an HMM that emits one symbol a token.

Emission probabilities are rows of one small table, so no token needs an `exp`, and the counts are summed inside the
backward scan, so only the forward weights are ever as large as the data. Weights can underflow: the answer says whether
it is exact, and `_markov.expected` takes over where it is not.
"""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jcrf.models._counting import weighted
from jcrf.models._labels import checked, log_softmax
from jcrf.models._markov import Counts


def expected(
    start: Float[Array, " label"],
    transitions: Float[Array, "label label"],
    log_probs: Float[Array, "symbol label"],
    symbols: Array,
    labels: Array | None,
    mask: Array | None,
    weights: Array | None,
) -> tuple[Bool[Array, ""], Float[Array, ""], Counts]:
    """Whether the answer is exact, the log-likelihood, and the counts, whose `labels` are `[symbols, labels]`."""
    size, k = log_probs.shape
    dtype = jnp.result_type(jnp.float32, start, transitions, log_probs)
    logs = [x.astype(dtype) for x in (log_softmax(start), log_softmax(transitions), log_probs)]
    first, moves, table = map(jnp.exp, logs)
    table = jnp.vstack([table, jnp.ones(k, dtype)])  # the last row is for a missing symbol

    shape = jnp.broadcast_shapes(symbols.shape, () if mask is None else mask.shape)
    given = checked(-1 if labels is None else labels, shape)
    lanes = math.prod(given.shape[:-1])

    def time_first(array: Array) -> Array:
        return jnp.broadcast_to(array, given.shape).reshape(lanes, given.shape[-1]).T[..., None]

    kept = time_first(jnp.asarray(True if mask is None else mask, bool))
    symbols = time_first(symbols.astype(jnp.int32))
    rows = jnp.where((symbols < 0) | (symbols >= size), size, symbols)
    data: tuple = rows[..., 0], None if labels is None else time_first(given), None if mask is None else kept
    scale = weighted(jnp.ones(given.shape[:-1], dtype), weights, 0).astype(dtype).reshape(lanes, 1)

    def emit(rows: Array, labels: Array | None) -> Array:
        found = table.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return found if labels is None else jnp.where((labels < 0) | (labels == jnp.arange(k)), found, 0)

    def forward(prior: Array, at: tuple) -> tuple[Array, tuple[Array, Array]]:
        rows, labels, kept = at
        alpha = prior * emit(rows, labels)
        total = _unless_deleted(kept, alpha.sum(1, keepdims=True), 1)
        alpha = _unless_deleted(kept, alpha * (1 / total), 0)
        return _unless_deleted(kept, _product(alpha, moves), prior), (alpha, total)

    def backward(carry: tuple, at: tuple) -> tuple[tuple, None]:
        (message, end, pairs, counts), (alpha, total, (rows, labels, kept)) = carry, at
        beta = _product(message, moves.T) + end
        pairs += _product(alpha.T, message)
        counts = counts.at[rows].add(alpha * beta, mode="promise_in_bounds", wrap_negative_indices=False)
        following = jnp.where(alpha > 0, beta * emit(rows, labels) * (1 / total), 0)  # unbounded where nothing reaches
        return (_unless_deleted(kept, following, message), _unless_deleted(kept, 0 * end, end), pairs, counts), None

    _, (alphas, totals) = lax.scan(forward, jnp.broadcast_to(first, (lanes, k)), data)
    carry = jnp.zeros((lanes, k), dtype), scale, jnp.zeros_like(moves), jnp.zeros_like(table)
    (message, _, pairs, counts), _ = lax.scan(backward, carry, (alphas, totals, data), reverse=True)

    exact = _is_exact(logs, alphas, totals) & ~(kept & (symbols >= size)).any()
    return exact, (jnp.log(totals).sum(0) * scale).sum(), Counts(counts[:-1], first * message.sum(0), moves * pairs)


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")


def _unless_deleted(kept: Array | None, value: Array, otherwise: Array | int) -> Array:
    return value if kept is None else jnp.where(kept, value, otherwise)


def _is_exact(logs: list[Array], alphas: Array, totals: Array) -> Bool[Array, ""]:
    """Either every transition lifts what underflowed far above it again, or no product can have underflowed at all."""
    floor, least_total = 0.75 * math.log(jnp.finfo(alphas.dtype).tiny), jnp.log(totals.min(initial=1))

    def none_underflowed() -> Array:
        start, move, emission = (jnp.min(x, where=x != -jnp.inf, initial=0) for x in logs)
        alpha = jnp.log(jnp.min(alphas, where=alphas > 0, initial=1))
        return (jnp.minimum(start, alpha + move) + emission >= floor) & (least_total > -jnp.inf)

    return lax.cond(logs[1].min() + least_total >= floor, lambda: True, none_underflowed)
