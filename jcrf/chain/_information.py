"""Entropy and KL divergence, by the chain rule along the posterior's backward Markov chain.

Both are sums of small local terms. Their other form, log Z minus an expected score, cancels in float32.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jcrf._arrays import is_concrete
from jcrf._errors import InputError
from jcrf.chain._chain import Chain, arguments, with_dense_transitions
from jcrf.chain._lattice import Lattice, Position, broadcast_map, each_sequence, to_lattice
from jcrf.chain._log_domain import forward, log_last, log_previous, step_back
from jcrf.chain._sparse import SparseTransitions


@jax.jit
def entropy(chain: Chain) -> Float[Array, " *batch"]:
    """H = -sum_y p(y) log p(y), in nats. It is 0 where no path is valid.

    Args:
        chain: The log-potentials.

    Returns:
        One entropy for each sequence.

    >>> round(float(entropy(Chain(jnp.zeros((3, 2)), jnp.zeros((2, 2)))) / jnp.log(2)), 3)
    3.0
    """
    return 0 - each_sequence(_expected_log_ratio, chain)


@jax.jit
def kl(p: Chain, q: Chain) -> Float[Array, " *batch"]:
    """KL(p || q) = sum_y p(y) log(p(y) / q(y)). It is `+inf` where q forbids a path that p allows.

    The two chains have one mask, and the same sequences in a row: give `mask` and `sequence_ids` to either or to both.
    Where they differ, the result is NaN.

    Args:
        p: The chain that the expectation is under.
        q: A chain with the same positions and labels. If both are sparse, they list the same steps.

    Returns:
        One divergence for each sequence.

    >>> p = Chain(jnp.array([[0.0, -jnp.inf]]), jnp.zeros((2, 2)))
    >>> q = Chain(jnp.zeros((1, 2)), jnp.zeros((2, 2)))
    >>> round(float(kl(p, q)), 3), float(kl(q, p))
    (0.693, inf)
    """
    if "previous" not in arguments(p) or "previous" not in arguments(q):
        p = with_dense_transitions(p)
        q = with_dense_transitions(q)
    else:
        _check_same_steps(p, q)
    p_fields = arguments(p)
    q_fields = arguments(q)
    named = {f"p.{name}": argument for name, argument in p_fields.items()}
    named |= {f"q.{name}": argument for name, argument in q_fields.items()}
    named["q.emissions"] = q_fields["emissions"][0], p_fields["emissions"][1]

    def one(arrays: dict[str, Array]) -> Array:
        of_p = {name: arrays[f"p.{name}"] for name in p_fields}
        of_q = {name: arrays[f"q.{name}"] for name in q_fields}
        shared = {name: array for name, array in (of_p | of_q).items() if name in ("mask", "sequence_ids")}
        first = to_lattice(shared | of_p)
        second = to_lattice(shared | of_q)
        alike = ((first.kept == second.kept) & (first.linked == second.linked)).all()
        for ours, theirs in zip(jax.tree.leaves(first.steps), jax.tree.leaves(second.steps), strict=True):
            alike &= (ours == theirs).all()
        return jnp.where(alike, _expected_log_ratio(first, second), jnp.nan)

    return broadcast_map(one, named)


def _check_same_steps(p: Chain, q: Chain) -> None:
    assert isinstance(p.transitions, SparseTransitions) and isinstance(q.transitions, SparseTransitions)
    ours = [p.transitions.previous, p.transitions.next]
    theirs = [q.transitions.previous, q.transitions.next]
    if ours[0].shape[-1] != theirs[0].shape[-1] or (
        is_concrete(ours, theirs) and any((a != b).any() for a, b in zip(ours, theirs, strict=True))
    ):
        raise InputError(
            "kl needs sparse transitions that list the same steps in the same order; "
            "list them all in both, with -inf where one chain lacks a step, or use to_dense()"
        )


def _weigh(weights: Array, possible: Array, log_p: Array, log_q: Array | float = 0.0) -> Array:
    """sum(weights * (log_p - log_q)). A weight can underflow to 0, so `possible` says which terms exist."""
    ratio = jnp.where(possible & (log_q != -jnp.inf), log_p - log_q, 0)
    return jnp.where((possible & (log_q == -jnp.inf)).any(), jnp.inf, (weights * ratio).sum())


def _expected_log_ratio(*lattices: Lattice) -> Array:
    """E_p[log p(y) - log q(y)] for lattices p and q, or E_p[log p(y)] for p alone."""
    passes = [forward(lattice) for lattice in lattices]
    p = lattices[0]
    steps = p.steps

    @jax.checkpoint
    def step(carry: tuple[Array, Array], inputs: list[tuple[Array, Position]]) -> tuple[tuple[Array, Array], Array]:
        marginal, possible = carry
        alpha, at = inputs[0]
        previous, pairs = step_back(p, marginal, alpha, at)
        logs = [log_previous(lattice, *here) for lattice, here in zip(lattices, inputs, strict=True)]
        possible_pairs = at.linked & (logs[0] != -jnp.inf) & steps.next.spread(possible)
        term = _weigh(pairs, possible_pairs, *logs)
        was_possible = jnp.where(at.linked, steps.previous.max(possible_pairs), possible)
        if at.restarts is not None:
            logs = [log_last(lattice, here[0]) for lattice, here in zip(lattices, inputs, strict=True)]
            possible_last = at.restarts & (logs[0] != -jnp.inf) & possible.any()
            term += _weigh(previous, possible_last, *logs)
            was_possible = jnp.where(at.restarts, possible_last, was_possible)
        return (previous, was_possible), term

    last = jnp.exp(passes[0].last), passes[0].last != -jnp.inf
    inputs = [(passed.alphas, lattice.positions) for passed, lattice in zip(passes, lattices, strict=True)]
    _, terms = lax.scan(step, last, inputs, reverse=True)
    total = terms.sum() + _weigh(*last, *(passed.last for passed in passes))
    return jnp.where(total == jnp.inf, jnp.inf, total)  # an infinite divergence has gradient 0
