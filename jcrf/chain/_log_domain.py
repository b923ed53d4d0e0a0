"""Forward-backward in the log domain: accurate for any scores, and differentiable to any order.

The forward pass gives alpha_t(j), the log of the total weight of the prefixes that end in label j. Given that, the
posterior is a Markov chain that runs backwards, p(y_t-1 = i | y_t = j) = softmax_i(alpha_t-1(i) + moves_t(i, j)).
Marginals, samples and entropies all follow that chain.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jcrf._log_space import finite, log_softmax, logsumexp, normalize
from jcrf.chain._lattice import Lattice, Position, center


class LogZ(NamedTuple):
    """log Z = shifts.sum() + rest. The shifts are emissions, kept apart so that they cancel exactly in a ratio."""

    shifts: Float[Array, " time"]
    rest: Float[Array, ""]


class ExpectedCounts(NamedTuple):
    """How often a path is expected to use each score of a lattice, which is the gradient of log Z."""

    emissions: Float[Array, "time label"]
    transitions: Float[Array, "label label"]
    start: Float[Array, " label"]
    end: Float[Array, " label"]
    step_transitions: Float[Array, "time label label"] | None


class Forward(NamedTuple):
    """The forward pass: alpha before each position, up to a constant; log p(last label); and log Z."""

    alphas: Float[Array, "time label"]
    last: Float[Array, " label"]
    log_z: LogZ


def log_previous(lattice: Lattice, alpha: Array, at: Position) -> Float[Array, "label label"]:
    """log p(previous label = i | this position's label = j), from the alpha before the position."""
    return log_softmax(alpha[:, None] + lattice.moves(at), 0)


def scan_alphas(lattice: Lattice) -> tuple[Array, tuple[Array, Array]]:
    """The last alpha; and for each position the alpha before it, and the maximum that was taken out of the next."""

    @jax.checkpoint  # a derivative then keeps [T, K] numbers, not [T, K, K]
    def step(alpha: Array, at: Position) -> tuple[Array, tuple[Array, Array]]:
        following = logsumexp(alpha[:, None] + lattice.moves(at), 0) + at.emissions
        top = finite(following.max())  # differentiated too, or a constant would grow in the tangents
        return following - top, (alpha, top)

    return lax.scan(step, lattice.origin, lattice.positions)


def forward(lattice: Lattice) -> Forward:
    lattice, shifts = center(lattice)
    alpha, (alphas, tops) = scan_alphas(lattice)
    last = alpha + lattice.end
    return Forward(alphas, log_softmax(last), LogZ(shifts, tops.sum() + logsumexp(last)))


def backward(lattice: Lattice, passed: Forward, keep_pairs: bool) -> ExpectedCounts:
    @jax.checkpoint
    def step(carry: tuple[Array, Array], inputs: tuple[Array, Position]) -> tuple[tuple, tuple]:
        (marginal, transitions), (alpha, at) = carry, inputs
        pairs = jnp.exp(log_previous(lattice, alpha, at)) * marginal
        counted = jnp.where(at.linked, pairs, 0)
        return (normalize(pairs.sum(1)), transitions + counted), (marginal, counted if keep_pairs else None)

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
    unknown = (labels < 0) | ~lattice.kept
    agreeing = unknown[:, None] | (labels[:, None] == jnp.arange(len(lattice.start)))

    @jax.checkpoint
    def step(log_marginal: Array, inputs: tuple[Array, Position, Array]) -> tuple[Array, Array]:
        alpha, at, agrees = inputs
        kept = jnp.where(agrees, log_marginal, -jnp.inf)
        odds_against = logsumexp(jnp.where(agrees, -jnp.inf, log_marginal)) - finite(logsumexp(kept))
        previous = logsumexp(log_previous(lattice, alpha, at) + log_softmax(kept), 1)
        return previous, -jax.nn.softplus(odds_against)  # precise for a label that is all but certain

    _, terms = lax.scan(step, passed.last, (passed.alphas, lattice.positions, agreeing), reverse=True)
    return terms.sum()
