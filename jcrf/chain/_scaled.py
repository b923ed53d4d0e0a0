"""The fast path: forward-backward on weights rather than their logs, rescaled at each position.

A step is then one product with a shared [K, K] matrix, and nothing of size [T, K, K] exists. Weights can underflow,
so the answers hold only where `is_exact` says so.
"""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from jcrf.chain._exact import Counts, LogZ, collect
from jcrf.chain._lattice import Lattice, peak


class Scaled(NamedTuple):
    """The forward pass. `alphas[t]` holds before position t, `priors[t]` after the step into it."""

    alphas: Float[Array, "time label"]
    priors: Float[Array, "time label"]
    emit: Float[Array, "time label"]
    totals: Float[Array, " time"]
    last: Float[Array, " label"]
    log_z: LogZ


def _weights(scores: Array) -> Array:
    return jnp.exp(scores - peak(scores, None))


def _product(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision="highest")


def forward(lattice: Lattice) -> Scaled:
    shifts = peak(lattice.emissions)
    moves, emit = _weights(lattice.transitions), jnp.exp(lattice.emissions - shifts)

    def step(alpha: Array, inputs: tuple[Array, Array]) -> tuple[Array, tuple[Array, Array, Array]]:
        emit, linked = inputs
        prior = jnp.where(linked, _product(alpha, moves), alpha)
        total = (prior * emit).sum()
        return prior * emit * (1 / total), (alpha, prior, total)

    alpha, (alphas, priors, totals) = lax.scan(step, _weights(lattice.start), (emit, lattice.linked))
    terms = jnp.log(totals) + jnp.where(lattice.linked, lattice.transitions.max(), 0)
    rest = lattice.start.max() + terms.sum() + lattice.end.max() + jnp.log((alpha * _weights(lattice.end)).sum())
    return Scaled(alphas, priors, emit, totals, alpha, LogZ(shifts[:, 0], jnp.where(lattice.kept.any(), rest, 0)))


def is_exact(lattice: Lattice, passed: Scaled) -> Bool[Array, ""]:
    """Whether underflow has left the answers as they should be. NaN, and a chain with no valid path, give false.

    Underflow takes at most `tiny` from a weight that is at most 1. That is harmless if every weight that the next step
    makes of it is far above `tiny`. Where forbidden labels make some of those 0, nothing may underflow at all.
    """
    floor = np.finfo(passed.emit.dtype).tiny ** 0.75
    totals = jnp.concatenate([jnp.ones(1, passed.totals.dtype), passed.totals])
    ends = (passed.last * _weights(lattice.end)).sum() * totals[-1] >= floor
    harmless = ((passed.priors * totals[:-1, None] >= floor) | ~lattice.linked[:, None]).all()

    shared = lattice.transitions, lattice.start, lattice.end
    least = jnp.stack([jnp.min(_weights(x), where=x != -jnp.inf, initial=1) for x in shared]).min()
    forbidden = (passed.priors == 0) | (lattice.emissions == -jnp.inf)
    none = ((passed.priors * passed.emit * least >= floor) | forbidden).all()
    return ends & (harmless | none)


def backward(lattice: Lattice, passed: Scaled) -> Counts:
    moves, end = _weights(lattice.transitions), _weights(lattice.end)
    end = end / (passed.last * end).sum()
    reverse = moves.T

    def step(beta: Array, inputs: tuple[Array, Array, Array, Array]) -> tuple[Array, Array]:
        prior, emit, total, linked = inputs
        message = jnp.where(prior > 0, emit * beta * (1 / total), 0)  # unbounded at a label that nothing reaches
        return jnp.where(linked, _product(message, reverse), message), message

    _, messages = lax.scan(step, end, (passed.priors, passed.emit, passed.totals, lattice.linked), reverse=True)
    messages = messages * (1 / (passed.priors * messages).sum(1, keepdims=True))  # rounding drifts over a long scan
    transitions = moves * _product(passed.alphas.T, jnp.where(lattice.linked[:, None], messages, 0))
    return collect(lattice, passed.priors * messages, transitions, passed.last * end, None)
