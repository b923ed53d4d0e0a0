"""Forward-backward in logarithmic depth: the recursions of `_exact`, as running products of matrices.

It does K times the work of the sequential form and keeps [T, K, K] numbers, so it is for long sequences with few
labels, on hardware that would otherwise idle.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jcrf._log_space import logsumexp, normalize, peak
from jcrf.chain._exact import Counts, Forward, LogZ, advance, collect, conclude, log_previous
from jcrf.chain._lattice import Lattice, center


def _log_product(left: Array, right: Array) -> Array:
    """The matrix product in the log domain, up to a constant."""
    product = logsumexp(left[..., :, :, None] + right[..., None, :, :], -2)
    return product - peak(product, (-2, -1))


def forward(lattice: Lattice) -> Forward:
    lattice, shifts = center(lattice)
    matrices = jax.vmap(lattice.moves)(lattice.positions) + lattice.positions.emissions[:, None, :]
    origin = jnp.broadcast_to(lattice.origin, (1, *lattice.transitions.shape))
    alphas = lax.associative_scan(_log_product, jnp.concatenate([origin, matrices]))[:, 0]
    _, tops = jax.vmap(partial(advance, lattice))(alphas[:-1], lattice.positions)
    return conclude(lattice, alphas[:-1], alphas[-1], shifts, tops)


def expectations(lattice: Lattice) -> tuple[LogZ, Counts]:
    passed = forward(lattice)
    previous = jnp.exp(jax.vmap(partial(log_previous, lattice))(passed.alphas, lattice.positions))
    last = jnp.exp(passed.last)
    matrices = jnp.concatenate([previous, jnp.broadcast_to(last[:, None], (1, *lattice.transitions.shape))])
    products = lax.associative_scan(lambda late, early: jnp.matmul(early, late, precision="highest"), matrices, True)
    marginals = normalize(products[1:, :, 0])
    pairs = jnp.where(lattice.linked[:, None, None], previous * marginals[:, None, :], 0)
    return passed.log_z, collect(lattice, marginals, pairs.sum(0), last, None if lattice.steps is None else pairs)
