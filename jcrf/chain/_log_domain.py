"""Forward-backward in the log domain: accurate for any scores, and differentiable to any order.

The forward pass gives alpha_t(j), the log of the total weight of the prefixes that end in label j. Given that, the
posterior is a Markov chain that runs backwards, p(y_t-1 = i | y_t = j) = softmax_i(alpha_t-1(i) + transitions(i, j)).
Marginals, samples and entropies all follow that chain.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jcrf._log_space import finite, log_softmax, logsumexp, normalize
from jcrf.chain._lattice import Lattice, Position, center

_Pair = tuple[Array, Array]


class LogZ(NamedTuple):
    """log Z = shifts.sum() + rest. The shifts are emissions, kept apart so that they cancel exactly in a ratio."""

    shifts: Float[Array, " time"]
    rest: Float[Array, ""]


class ExpectedCounts(NamedTuple):
    """How often a path is expected to use each score of a lattice, which is the gradient of log Z."""

    emissions: Float[Array, "time label"]
    transitions: Float[Array, " *steps"]
    start: Float[Array, " label"]
    end: Float[Array, " label"]
    step_transitions: Float[Array, "time label label"] | None


class Forward(NamedTuple):
    """The forward pass: alpha before each position, up to a constant; log p(last label); and log Z."""

    alphas: Float[Array, "time label"]
    last: Float[Array, " label"]
    log_z: LogZ


def log_previous(lattice: Lattice, alpha: Array, at: Position) -> Float[Array, " *steps"]:
    """log p(previous label | this position's label) for each step into a linked position, from the alpha before it."""
    steps = lattice.steps
    return steps.next.log_softmax(steps.previous.spread(alpha) + lattice.transitions_at(at))


def log_last(lattice: Lattice, alpha: Array) -> Float[Array, " label"]:
    """log p(last label) of a sequence that ends with this alpha."""
    return log_softmax(alpha + lattice.end)


def step_back(lattice: Lattice, marginal: Array, alpha: Array, at: Position) -> tuple[Array, Array]:
    """From a position's marginals: those of the position before, and those of the steps between the two."""
    pairs = jnp.exp(log_previous(lattice, alpha, at)) * lattice.steps.next.spread(marginal)
    pairs = jnp.where(at.linked, pairs, 0)  # elsewhere their sum may be so small that its derivatives overflow
    previous = at.select(
        linked=normalize(lattice.steps.previous.sum(pairs)),
        restart=lambda: normalize(jnp.exp(log_last(lattice, alpha)) * marginal.sum()),
        first=marginal,
        deleted=marginal,
    )
    return previous, pairs


def scan_alphas(lattice: Lattice) -> tuple[Array, tuple[Array, Array]]:
    """The last alpha; and for each position the alpha before it, and the maximum that was taken out of the next."""
    steps = lattice.steps

    @jax.checkpoint  # a derivative then keeps [T, K] numbers, not [T, K, K]
    def step(alpha: Array, at: Position) -> tuple[Array, tuple[Array, Array]]:
        following = at.emissions + at.select(
            linked=steps.next.logsumexp(steps.previous.spread(alpha) + lattice.transitions_at(at)),
            restart=lambda: lattice.start + logsumexp(alpha + lattice.end),
            first=lattice.start,
            deleted=alpha,
        )
        top = finite(following.max())  # differentiated too, or a constant would grow in the tangents
        return following - top, (alpha, top)

    return lax.scan(step, lattice.origin, lattice.positions)


def forward(lattice: Lattice) -> Forward:
    lattice, shifts = center(lattice)
    alpha, (alphas, tops) = scan_alphas(lattice)
    return Forward(alphas, log_last(lattice, alpha), LogZ(shifts, tops.sum() + logsumexp(alpha + lattice.end)))


def backward(lattice: Lattice, passed: Forward, keep_pairs: bool) -> ExpectedCounts:
    """The expected counts. With `keep_pairs`, their `step_transitions` are each position's pair marginals."""

    @jax.checkpoint
    def step(carry: _Pair, inputs: tuple[Array, Position]) -> tuple[_Pair, tuple[Array, Array | None]]:
        marginal, transitions = carry
        previous, pairs = step_back(lattice, marginal, *inputs)
        return (previous, transitions + pairs), (marginal, pairs if keep_pairs else None)

    last = jnp.exp(passed.last)
    carry = last, jnp.zeros_like(last, shape=lattice.transitions.shape)
    (_, transitions), (marginals, pairs) = lax.scan(step, carry, (passed.alphas, lattice.positions), reverse=True)
    starts = lattice.sum_over_firsts(marginals)
    ends = last + lattice.sum_before_restarts(marginals)
    return ExpectedCounts(jnp.where(lattice.kept[:, None], marginals, 0), transitions, starts, ends, pairs)


def expectations(lattice: Lattice) -> tuple[LogZ, ExpectedCounts]:
    passed = forward(lattice)
    return passed.log_z, backward(lattice, passed, keep_pairs=lattice.step_transitions is not None)


def log_prob(lattice: Lattice, labels: Int[Array, " time"]) -> Float[Array, ""]:
    """log p(labels) = sum_t log p(y_t | the known labels after t), for labels that are possible.

    An unknown label adds exactly 0, so nothing cancels, however long the chain is.
    """
    passed = forward(lattice)
    steps = lattice.steps

    @jax.checkpoint
    def step(log_marginal: Array, inputs: tuple[Array, Position, Array]) -> tuple[Array, Array]:
        alpha, at, agrees = inputs
        kept = jnp.where(agrees, log_marginal, -jnp.inf)
        odds_against = logsumexp(jnp.where(agrees, -jnp.inf, log_marginal)) - finite(logsumexp(kept))
        given = log_softmax(kept)
        previous = at.select(
            linked=steps.previous.logsumexp(log_previous(lattice, alpha, at) + steps.next.spread(given)),
            restart=lambda: log_last(lattice, alpha),
            first=given,
            deleted=given,
        )
        return previous, -jax.nn.softplus(odds_against)  # precise for a label that is all but certain

    inputs = passed.alphas, lattice.positions, lattice.agreeing(labels)
    _, terms = lax.scan(step, passed.last, inputs, reverse=True)
    return terms.sum()
