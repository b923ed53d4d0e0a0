"""The one recursion. Each answer is this sweep, or its gradient, with some way to combine alternatives.

    open_t(0, j) = combine_i(closed_t-1(i) + transitions[i, j]) + emissions[t, j]
    open_t(l, j) = open_t-1(l - 1, j) + emissions[t, j]
    closed_t(j)  = combine_l(open_t(l, j) + durations[l, j] + segments[t - l, l, j])

`open_t(l, j)` scores the prefixes whose last segment has l + 1 tokens so far, and `closed_t(j)` those in which it
ends at t. A step takes K (K + L) operations.
"""

from collections.abc import Callable
from functools import partial
from math import isqrt
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jcrf._arrays import anywhere
from jcrf._log_space import peak
from jcrf.semi_markov._semi_chain import Lattice

Combine = Callable[[Array, Array], Array]
"""Reduces scores along their first axis. The second argument is a number that no other call in the sweep has."""

Carry = TypeVar("Carry")
Inputs = TypeVar("Inputs")


class _Position(NamedTuple):
    """What the sweep reads at one position, or, with a leading axis, at all of them."""

    time: Array
    kept: Array
    linked: Array
    emissions: Array
    cuts: Array
    segments: Array | None


class Total(NamedTuple):
    """A sweep's result, in parts that are kept apart so that they cancel precisely in a ratio."""

    shifts: Float[Array, " time"]
    tops: Float[Array, " time"]
    rest: Float[Array, ""]

    def sum(self) -> Float[Array, ""]:
        return self.shifts.sum() + (self.tops.sum() + self.rest)


def sweep(lattice: Lattice, combine: Combine) -> Total:
    """All the segmentations, combined. Scores stay near 0, as each position's best is taken out."""
    kept = lattice.kept
    shifts = peak(lattice.emissions)

    def step(carry: tuple[Array, Array], at: _Position) -> tuple[tuple[Array, Array], Array]:
        opened, closed = carry
        moved = combine(closed[:, None] + lattice.transitions, 2 * at.time)
        entering = jnp.where(at.linked, moved, lattice.start)
        opened = jnp.vstack([entering + at.cuts[0], opened[:-1] + at.cuts[1]]) + at.emissions
        top = peak(opened, None)[0, 0]
        opened -= top
        closing = lattice.durations if at.segments is None else lattice.durations + at.segments
        closed = combine(opened + closing, 2 * at.time + 1)
        return jax.tree.map(partial(jnp.where, at.kept), (opened, closed), carry), top

    rank = kept.cumsum() - 1
    segments = segments_by_end(lattice, rank)
    positions = _Position(jnp.arange(len(kept)), kept, rank > 0, lattice.emissions - shifts, lattice.cuts, segments)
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


def scan_in_pieces(
    step: Callable[[Carry, Inputs], tuple[Carry, Array]], carry: Carry, positions: Inputs
) -> tuple[Carry, Array]:
    """A scan whose derivative keeps 2 sqrt(T) carries, not T. It pads with zeros, which are deleted positions."""
    length = len(jax.tree.leaves(positions)[0])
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
    uses = lax.cond(forbids, jax.grad(any_valid), jnp.ones_like, flat.emissions)
    return (uses > 0) | ~lattice.kept[:, None]


@jax.custom_vjp
def _any(scores: Array) -> Array:
    """Of scores that are 0 or `-inf`. Its gradient is 1 for each valid alternative, so it cannot underflow."""
    return scores.max(0)


def _any_forward(scores: Array) -> tuple[Array, Array]:
    return scores.max(0), scores == 0


def _any_backward(valid: Array, wanted: Array) -> tuple[Array]:
    return (valid * jnp.sign(wanted),)


_any.defvjp(_any_forward, _any_backward)
