"""Probabilities of paths and of labels."""

import jax
import jax.numpy as jnp

from jcrf.chain import _exact
from jcrf.chain._chain import Chain, sizes
from jcrf.chain._lattice import each_sequence
from jcrf.chain._paths import path_score


@jax.jit
def log_partition(chain: Chain) -> jax.Array:
    z = each_sequence(_exact.log_partition, chain)
    return z.shifts.sum(-1) + z.rest


@jax.jit
def score(chain: Chain, labels: jax.Array) -> jax.Array:
    def one(lattice, labels):
        bad = (lattice.kept & ((labels < 0) | (labels >= len(lattice.start)))).any()
        return jnp.where(bad, jnp.nan, path_score(lattice, labels))

    return each_sequence(one, chain, labels=(jnp.asarray(labels), sizes(chain)[:1]))


@jax.jit
def log_prob(chain: Chain, labels: jax.Array) -> jax.Array:
    def one(lattice, labels):
        allowed = ((labels < 0) | ~lattice.kept)[:, None] | (labels[:, None] == jnp.arange(len(lattice.start)))
        part = _exact.log_partition(lattice._replace(emissions=jnp.where(allowed, lattice.emissions, -jnp.inf)))
        whole = _exact.log_partition(lattice)
        value = jnp.where(part.rest == -jnp.inf, -jnp.inf, (part.shifts - whole.shifts).sum() + part.rest - whole.rest)
        return jnp.where((lattice.kept & (labels >= len(lattice.start))).any(), jnp.nan, value)

    return each_sequence(one, chain, labels=(jnp.asarray(labels), sizes(chain)[:1]))


@jax.jit
def marginals(chain: Chain) -> jax.Array:
    return each_sequence(lambda lattice: _exact.expectations(lattice)[1].emissions, chain)


@jax.jit
def pair_marginals(chain: Chain) -> jax.Array:
    return each_sequence(lambda lattice: _exact.backward(lattice, _exact.forward(lattice), True).steps[1:], chain)
