"""Entropy and KL divergence, by the chain rule along the posterior's backward Markov chain.

Both are sums of small local terms. Their other form, log Z minus an expected score, cancels in float32.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jcrf._log_space import normalize
from jcrf.chain._chain import Chain, arguments
from jcrf.chain._lattice import STRUCTURE, Lattice, broadcast_map, each_sequence, to_lattice
from jcrf.chain._log_domain import forward, log_previous


@jax.jit
def entropy(chain: Chain) -> Float[Array, " *batch"]:
    """H = -sum_y p(y) log p(y), in nats. It is 0 where no path is valid.

    >>> round(float(entropy(Chain(jnp.zeros((3, 2)), jnp.zeros((2, 2)))) / jnp.log(2)), 3)
    3.0
    """
    return 0 - each_sequence(_expected_log_ratio, chain)


@jax.jit
def kl(p: Chain, q: Chain) -> Float[Array, " *batch"]:
    """KL(p || q) = sum_y p(y) log(p(y) / q(y)). It is `+inf` where q forbids a path that p allows.

    The two chains have one mask, and the same sequences in a row: give `mask` and `sequence_ids` to either or to both.
    Where they differ, the result is NaN.

    >>> p = Chain(jnp.array([[0.0, -jnp.inf]]), jnp.zeros((2, 2)))
    >>> q = Chain(jnp.zeros((1, 2)), jnp.zeros((2, 2)))
    >>> round(float(kl(p, q)), 3), float(kl(q, p))
    (0.693, inf)
    """
    p_fields, q_fields = arguments(p), arguments(q)
    named = {f"p.{name}": x for name, x in p_fields.items()} | {f"q.{name}": x for name, x in q_fields.items()}
    named["q.emissions"] = q_fields["emissions"][0], p_fields["emissions"][1]

    def one(arrays: dict[str, Array]) -> Array:
        of_p = {name: arrays[f"p.{name}"] for name in p_fields}
        of_q = {name: arrays[f"q.{name}"] for name in q_fields}
        shared = {name: array for name, array in (of_p | of_q).items() if name in STRUCTURE}
        first = to_lattice(shared | of_p)
        second = to_lattice(shared | of_q)
        alike = (first.kept == second.kept) & (first.linked == second.linked)
        return jnp.where(alike.all(), _expected_log_ratio(first, second), jnp.nan)

    return broadcast_map(one, named)


def _weigh(weights: Array, possible: Array, log_p: Array, log_q: Array | float = 0.0) -> Array:
    """sum(weights * (log_p - log_q)). A weight can underflow to 0, so `possible` says which terms exist."""
    ratio = jnp.where(possible & (log_q != -jnp.inf), log_p - log_q, 0)
    return jnp.where((possible & (log_q == -jnp.inf)).any(), jnp.inf, (weights * ratio).sum())


def _expected_log_ratio(*lattices: Lattice) -> Array:
    """E_p[log p(y) - log q(y)] for lattices p and q, or E_p[log p(y)] for p alone."""
    passes = [forward(lattice) for lattice in lattices]

    @jax.checkpoint
    def step(carry: tuple[Array, Array], inputs: list) -> tuple[tuple[Array, Array], Array]:
        marginal, possible = carry
        logs = [log_previous(lattice, *here) for lattice, here in zip(lattices, inputs, strict=True)]
        pairs, possible = jnp.exp(logs[0]) * marginal, (logs[0] != -jnp.inf) & possible
        return (normalize(pairs.sum(1)), possible.any(1)), _weigh(pairs, possible, *logs)

    last = jnp.exp(passes[0].last), passes[0].last != -jnp.inf
    inputs = [(passed.alphas, lattice.positions) for passed, lattice in zip(passes, lattices, strict=True)]
    _, terms = lax.scan(step, last, inputs, reverse=True)
    total = terms.sum() + _weigh(*last, *(passed.last for passed in passes))
    return jnp.where(total == jnp.inf, jnp.inf, total)  # an infinite divergence has gradient 0
