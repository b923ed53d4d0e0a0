"""The score of one given path."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jcrf.chain._lattice import Lattice, latest_kept


def _at(array: Array, *indices: Array) -> Array:
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def fill(lattice: Lattice, labels: Int[Array, " time"]) -> Int[Array, " time"]:
    """The labels, clipped into range, with each deleted position repeating the kept label before it."""
    return jnp.clip(latest_kept(labels, lattice.kept), 0, len(lattice.start) - 1)


def path_terms(lattice: Lattice, path: Int[Array, " time"], shifts: Array | float = 0.0) -> Float[Array, " time"]:
    """What each position adds to score(path), less its shift, for a path as `fill` or a backward trace gives it."""
    if len(path) == 0:
        return lattice.emissions.sum(1)
    time = jnp.arange(len(path))
    previous = jnp.roll(path, 1)
    moves = _at(lattice.transitions, previous, path)
    if lattice.step_transitions is not None:
        moves += _at(lattice.step_transitions, time, previous, path)
    moves = jnp.where(lattice.linked, moves, _at(lattice.start, path))
    if lattice.restarts is not None:
        moves += jnp.where(lattice.restarts, _at(lattice.end, previous), 0)
    terms = jnp.where(lattice.kept, _at(lattice.emissions, time, path) - shifts + moves, 0)
    return terms + jnp.where(time == len(path) - 1, _at(lattice.end, path[-1]), 0)


def path_score(lattice: Lattice, path: Int[Array, " time"], shifts: Array | float = 0.0) -> Float[Array, ""]:
    """score(path) - sum(shifts)."""
    total = path_terms(lattice, path, shifts).sum()
    return jnp.where(total == -jnp.inf, -jnp.inf, total)  # a forbidden path has gradient 0
