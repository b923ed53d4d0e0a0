"""The fast path: forward-backward on weights rather than their logs, rescaled at each position.

A step is then one product with a shared [K, K] matrix, and nothing of size [T, K, K] exists. But weights underflow, so
the answers count only where `is_accurate` says so.
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jcrf._arrays import anywhere
from jcrf.chain._lattice import Lattice
from jcrf.chain._log_domain import ExpectedCounts, LogZ

_FEW_LABELS = 20
"""Up to this many, a step is faster written out, so that XLA fuses it into one kernel, than as a matrix product."""


class Forward(NamedTuple):
    """`alphas[t]` weighs the prefixes that end at position t. The next step divides it by its sum, `totals[t]`.

    `finals` has the total weight of each sequence of the row, and is 1 at the positions where none ends.
    """

    emit: Float[Array, " time*label"]
    alphas: Float[Array, "time label"]
    totals: Float[Array, " time"]
    finals: Float[Array, " ends"]
    log_z: LogZ


def _weights(scores: Array) -> Array:
    return jnp.exp(scores - scores.max())


def _takes_batches(function: Callable[..., Array]) -> Callable[..., Array]:
    """Let `vmap` hand its axis to a function of `(moves, *arrays)`, which gets shared moves as one matrix.

    Under `vmap`, a `scan` would transpose all that goes in and comes out, to put time before the batch.
    """
    wrapped = jax.custom_batching.custom_vmap(lambda *given: function(*given))  # or it would fill in the defaults

    @wrapped.def_vmap
    def rule(size: int, batched: list[bool], *given: Array) -> tuple[Array, bool]:
        if not any(batched):  # as under `jacfwd`, which would otherwise call this rule without end
            return function(*given), False
        moves, first, *rest = (
            x if has_axis else jnp.broadcast_to(x, (size, *x.shape)) for x, has_axis in zip(given, batched, strict=True)
        )
        if moves.ndim == 3 and not batched[0]:
            moves = given[0]
        elif moves.ndim == 3:  # shared along the inner batch axes, but not along this one
            moves = jnp.broadcast_to(jnp.expand_dims(moves, range(1, first.ndim - 1)), (*first.shape, first.shape[-1]))
        return wrapped(moves, first, *rest), True

    # Trailing arrays that are None are left out, since JAX cannot differentiate a `custom_vmap` that is given one.
    return lambda *given: wrapped(*(array for array in given if array is not None))


def _slice(array: Array, t: Array, size: int = 1, axis: int = -1) -> Array:
    return lax.dynamic_slice_in_dim(array, t * size, size, array.ndim + axis, allow_negative_indices=False)


def _store(rows: Array, t: Array, row: Array) -> Array:
    return lax.dynamic_update_index_in_dim(rows, row, t, rows.ndim - 2, allow_negative_indices=False)


def _move(weights: Array, moves: Array) -> Array:
    k = moves.shape[-1]
    if k <= _FEW_LABELS:
        return reduce(jnp.add, map(jnp.multiply, jnp.split(weights, k, -1), jnp.unstack(moves, axis=-2)))
    return jnp.einsum("...i,...ij->...j", weights, moves, precision="highest")


# XLA's CPU runtime gives a loop body of more than eight kernels to a slower scheduler, so these two stay bare.
@_takes_batches
def _alphas(moves: Array, start: Array, emit: Array, linked: Array, restarts: Array | None = None) -> Array:
    def step(t: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        alpha, alphas = carry
        moved = _move(alpha, moves) * (1 / alpha.sum(-1, keepdims=True))
        entering = alpha if restarts is None else jnp.where(_slice(restarts, t), start, alpha)
        alpha = jnp.where(_slice(linked, t), moved, entering) * _slice(emit, t, num_labels)
        return alpha, _store(alphas, t, alpha)

    num_labels = start.shape[-1]
    alphas = jnp.zeros_like(emit, shape=(*linked.shape, num_labels))
    return lax.fori_loop(0, linked.shape[-1], step, (start, alphas))[1]


@_takes_batches
def _betas(moves: Array, end: Array, emit: Array, followed: Array, alphas: Array, ends: Array | None = None) -> Array:
    """The weights of the suffixes after each position, scaled so that `alphas * betas` are the marginals."""

    def step(count: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        message, betas = carry
        t = length - 1 - count
        alpha = _slice(alphas, t, axis=-2)[..., 0, :]
        leaving = message if ends is None else jnp.where(_slice(ends, t), end, message)
        beta = jnp.where(_slice(followed, t), _move(message, moves), leaving)
        scale = 1 / (alpha * beta).sum(-1, keepdims=True)
        beta = jnp.where(alpha > 0, beta * scale, 0)  # it has no bound at a label that nothing reaches
        return beta * _slice(emit, t, num_labels), _store(betas, t, beta)

    length, num_labels = alphas.shape[-2:]
    return lax.fori_loop(0, length, step, (end, jnp.ones_like(alphas)))[1]


def forward(lattice: Lattice) -> Forward:
    shifts = jnp.where(lattice.kept, lattice.emissions.max(1), 0)
    # Flat, because XLA does not vectorise `exp` along a short last axis.
    emit = jnp.exp(jnp.where(lattice.kept[:, None], lattice.emissions - shifts[:, None], 0).ravel())
    alphas = _alphas(_weights(lattice.transitions), _weights(lattice.start), emit, lattice.linked, lattice.restarts)
    totals = alphas.sum(1)
    scales = jnp.where(lattice.linked[1:], jnp.log(totals[:-1]) + lattice.transitions.max(), 0)
    count: Array | int = 1
    if lattice.restarts is None:
        finals = (alphas[-1:] * _weights(lattice.end)).sum(1)
    else:
        ends = jnp.append(lattice.restarts[1:], True)
        finals = jnp.where(ends, (alphas * _weights(lattice.end)).sum(1), 1)
        count = ends.sum(dtype=finals.dtype)
    rest = scales.sum() + jnp.log(finals).sum() + count * (lattice.start.max() + lattice.end.max())
    return Forward(emit, alphas, totals, finals, LogZ(shifts, jnp.where(lattice.kept.any(), rest, 0)))


def backward(lattice: Lattice, passed: Forward) -> ExpectedCounts:
    moves = _weights(lattice.transitions)
    followed = jnp.roll(lattice.linked, -1)
    ends = None if lattice.restarts is None else jnp.roll(lattice.restarts, -1)
    betas = _betas(moves.T, _weights(lattice.end), passed.emit, followed, passed.alphas, ends)
    messages = jnp.pad((passed.emit.reshape(betas.shape) * betas)[1:], ((0, 1), (0, 0)))
    messages *= jnp.where(followed, 1 / passed.totals, 0)[:, None]
    transitions = moves * jnp.matmul(passed.alphas.T, messages, precision="highest")
    marginals = passed.alphas * betas
    first = passed.alphas[0] * betas[0] if lattice.restarts is None else lattice.sum_over_firsts(marginals)
    last = passed.alphas[-1] * betas[-1] + lattice.sum_before_restarts(marginals)
    return ExpectedCounts(jnp.where(lattice.kept[:, None], marginals, 0), transitions, first, last, None)


def is_accurate(lattice: Lattice, passed: Forward) -> Bool[Array, ""]:
    """Whether underflow has left the answers as they should be. NaN, and a chain with no valid path, give false.

    Underflow takes at most `tiny` from a weight of at most 1. That does not show in a sum of `floor` or more.
    """
    floor = float(np.finfo(passed.emit.dtype).tiny) ** 0.75
    moves = _weights(lattice.transitions)

    def inspect() -> Array:
        sums = jnp.matmul(passed.alphas, moves, precision="highest")[:-1]
        large = jnp.where(lattice.linked[1:], sums.min(1), 1).min(initial=1) >= floor
        # Forbidden labels can make a sum 0. That is sure to be their doing only if nothing at all has underflowed.
        reached = jnp.where(lattice.linked[:, None], jnp.pad(sums, ((1, 0), (0, 0))) != 0, lattice.start != -jnp.inf)
        possible = lattice.kept[:, None] & reached & (lattice.emissions != -jnp.inf)
        least_move = jnp.min(moves, where=lattice.transitions != -jnp.inf, initial=1)
        return large | (jnp.min(passed.alphas, where=possible, initial=1) * least_move >= floor)

    # Moderate transitions, with nothing forbidden, make every sum large whatever the emissions are.
    moderate = moves.min() * jnp.minimum(moves.min(), _weights(lattice.start).min()) >= floor
    can_move = moves.max() > 0  # with every step forbidden they are NaN, even where a single position needs none
    return lax.cond(anywhere(~moderate), inspect, lambda: moderate) & can_move & (passed.finals.min() >= floor)
