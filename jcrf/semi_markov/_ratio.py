"""The probability of a set of segmentations, without subtracting one log Z from another.

It is the sweep of log Z, in which each state also carries log p(the prefix is in the set | the state). Combining
alternatives averages those probabilities, so far from what is known they become equal, and add no rounding.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jcrf._log_space import finite, log_softmax, logsumexp, peak
from jcrf.semi_markov._semi_chain import Lattice
from jcrf.semi_markov._sweep import scan_in_pieces, segments_by_end


class _States(NamedTuple):
    scores: Array
    """Of all the prefixes, as in `sweep`."""
    log_shares: Array
    """The log of the share of their weight that is in the set, up to a constant."""


class _Position(NamedTuple):
    """What the sweep reads at one position, or, with a leading axis, at all of them."""

    kept: Array
    linked: Array
    emissions: Array
    segments: Array | None
    bans: Array
    """`-inf` for a label that is not in the set, and otherwise 0."""
    cuts: Array


def log_ratio(part: Lattice, whole: Lattice) -> Float[Array, ""]:
    """log Z(part) - log Z(whole), where `part` is `whole` with more of its emissions and cuts forbidden."""

    def step(carry: tuple[_States, _States], at: _Position) -> tuple[tuple[_States, _States], Array]:
        opened, closed = carry
        moved = _combine(closed.scores[:, None] + whole.transitions, closed.log_shares[:, None])
        scores = jnp.vstack([jnp.where(at.linked, moved.scores, whole.start), opened.scores[:-1]]) + at.emissions
        entering = jnp.where(at.linked, moved.log_shares, 0)
        log_shares = jnp.vstack([entering + at.cuts[0], opened.log_shares[:-1] + at.cuts[1]]) + at.bans
        log_shares = jnp.where(scores == -jnp.inf, -jnp.inf, log_shares)
        top = finite(log_shares.max())
        opened = _States(scores - finite(scores.max()), log_shares - top)
        closing = opened.scores + whole.durations + (0 if at.segments is None else at.segments)
        closed = _combine(closing, opened.log_shares)
        carry = jax.tree.map(lambda new, old: jnp.where(at.kept, new, old), (opened, closed), carry)
        return carry, jnp.where(at.kept, top, 0)

    rank = whole.kept.cumsum() - 1
    emissions = whole.emissions - peak(whole.emissions)
    bans = jnp.where(part.emissions == -jnp.inf, -jnp.inf, jnp.zeros_like(emissions))
    positions = _Position(whole.kept, rank > 0, emissions, segments_by_end(whole, rank), bans, part.cuts)
    nothing = jnp.full_like(emissions, -jnp.inf, shape=whole.durations.shape)
    start = _States(nothing, nothing), _States(nothing[0], nothing[0])
    (_, closed), tops = scan_in_pieces(step, start, positions)
    return tops.sum() + _combine(closed.scores + whole.end, closed.log_shares).log_shares


def _combine(scores: Array, log_shares: Array) -> _States:
    """Along the first axis, the sum of the weights and the weighted mean of the shares."""
    log_p = log_softmax(scores, 0)
    log_shares = jnp.where(log_p == -jnp.inf, -jnp.inf, log_shares)
    highest = finite(log_shares.max(0))
    below = log_shares - highest
    shortfall = (jnp.exp(log_p) * (jnp.where(below == -jnp.inf, -1, jnp.expm1(finite(below))))).sum(0)
    # The first form is exactly 0 for equal shares, and the second is precise where little is left.
    is_small = (shortfall > -0.5) & (log_p > -jnp.inf).any(0)
    mean = jnp.where(is_small, jnp.log1p(jnp.where(is_small, shortfall, 0)), logsumexp(log_p + below, 0))
    return _States(logsumexp(scores, 0), highest + mean)
