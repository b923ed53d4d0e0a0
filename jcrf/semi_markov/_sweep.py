"""The one recursion. Each answer is this sweep, or its gradient, with some way to combine alternatives.

    open_t(0, j) = combine_i(closed_t-1(i) + transitions[i, j]) + emissions[t, j]
    open_t(l, j) = open_t-1(l - 1, j) + emissions[t, j]
    closed_t(j)  = combine_l(open_t(l, j) + durations[l, j] + segments[t - l, l, j])

`open_t(l, j)` scores the prefixes whose last segment has l + 1 tokens so far, and `closed_t(j)` those in which it
ends at t. A step takes K (K + L) operations.
"""

from collections.abc import Callable
from math import isqrt
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jcrf._log_space import peak
from jcrf.chain._internal import anywhere
from jcrf.semi_markov._semi_chain import Lattice

Combine = Callable[[Array, Array], Array]
"""Reduces scores along their first axis. The second argument is a number that no other call in the sweep has."""


class Total(NamedTuple):
    """A sweep's result, in parts that are kept apart so that they cancel precisely in a ratio."""

    shifts: Float[Array, " time"]
    tops: Float[Array, " time"]
    rest: Float[Array, ""]

    def sum(self) -> Float[Array, ""]:
        return self.shifts.sum() + (self.tops.sum() + self.rest)


def sweep(lattice: Lattice, combine: Combine) -> Total:
    """All the segmentations, combined. Scores stay near 0, as each position's best is taken out."""
    kept, shifts = lattice.kept, peak(lattice.emissions)

    def step(carry: tuple[Array, Array], at: tuple) -> tuple[tuple[Array, Array], Array]:
        (opened, closed), (t, is_kept, is_linked, emissions, cuts, segments) = carry, at
        entering = jnp.where(is_linked, combine(closed[:, None] + lattice.transitions, 2 * t), lattice.start)
        opened = jnp.vstack([entering + cuts[0], opened[:-1] + cuts[1]]) + emissions
        opened -= (top := peak(opened, None)[0, 0])
        closed = combine(opened + (lattice.durations if segments is None else lattice.durations + segments), 2 * t + 1)
        return jax.tree.map(lambda new, old: jnp.where(is_kept, new, old), (opened, closed), carry), top

    time, rank = jnp.arange(len(kept)), kept.cumsum() - 1
    positions = time, kept, rank > 0, lattice.emissions - shifts, lattice.cuts, segments_by_end(lattice, rank)
    nothing = jnp.full_like(lattice.emissions, -jnp.inf, shape=lattice.durations.shape)
    (_, closed), tops = scan_in_pieces(step, (nothing, nothing[0]), positions)
    rest = combine(closed + lattice.end, jnp.array(2 * len(kept)))
    return Total(shifts[:, 0], jnp.where(kept, tops, 0), jnp.where(kept.any(), rest, 0))


def segments_by_end(lattice: Lattice, rank: Array) -> Float[Array, "time length label"] | None:
    """`segments`, with each at the position where it ends. `rank` counts the kept positions."""
    if lattice.segments is None or not len(rank):
        return lattice.segments
    extra = jnp.arange(len(lattice.durations))
    begins = jnp.argsort(~lattice.kept, stable=True)[jnp.maximum(rank[:, None] - extra, 0)]
    exists = lattice.kept[:, None] & (rank[:, None] >= extra)
    return jnp.where(exists[..., None], lattice.segments[begins, extra], 0)


def scan_in_pieces(step: Callable, carry: Any, positions: tuple) -> tuple[Any, Array]:
    """A scan whose derivative keeps 2 sqrt(T) carries, not T. It pads with zeros, which are deleted positions."""
    length = len(positions[0])
    size = isqrt(length) + 1

    def cut(array: Array) -> Array:
        padded = jnp.pad(array, [(0, -length % size)] + [(0, 0)] * (array.ndim - 1))
        return padded.reshape(len(padded) // size, size, *array.shape[1:])

    piece = jax.checkpoint(lambda carry, some: lax.scan(step, carry, some), prevent_cse=False)
    carry, results = lax.scan(piece, carry, jax.tree.map(cut, positions))
    return carry, results.ravel()[:length]


def prune(lattice: Lattice) -> Lattice:
    """Forbid every label that lies in no valid segmentation, which leaves the distribution as it is.

    A huge emission on such a label would round the usable ones away.
    """
    return lattice._replace(emissions=jnp.where(_usable(lax.stop_gradient(lattice)), lattice.emissions, -jnp.inf))


@jax.jit  # so that the functions share a trace
def _usable(lattice: Lattice) -> Bool[Array, "time label"]:
    flat = jax.tree.map(lambda x: jnp.where(x == -jnp.inf, x, 0), lattice)._replace(kept=lattice.kept)

    def any_valid(emissions: Array) -> Array:
        return sweep(flat._replace(emissions=emissions), lambda scores, _: _any(scores)).rest

    forbids = anywhere(jnp.array([(x == -jnp.inf).any() for x in jax.tree.leaves(lattice)]).any())
    return (lax.cond(forbids, jax.grad(any_valid), jnp.ones_like, flat.emissions) > 0) | ~lattice.kept[:, None]


@jax.custom_vjp
def _any(scores: Array) -> Array:
    """Of scores that are 0 or `-inf`. Its gradient is 1 for each valid alternative, so it cannot underflow."""
    return scores.max(0)


_any.defvjp(lambda scores: (scores.max(0), scores == 0), lambda valid, wanted: (valid * jnp.sign(wanted),))
