"""The score of one given path."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jcrf.chain._lattice import Lattice


def path_score(
    lattice: Lattice, labels: Int[Array, " time"], shifts: Float[Array, " time"] | float = 0.0
) -> Float[Array, ""]:
    """score(labels) - shifts.sum(), for labels that are in range at the kept positions."""
    length, num_labels = lattice.emissions.shape
    if length == 0:
        return lattice.emissions.sum()
    labels, time = jnp.clip(labels, 0, num_labels - 1), jnp.arange(length)
    latest = labels[lax.cummax(jnp.where(lattice.kept, time, 0))]
    previous = jnp.roll(latest, 1)
    moves = lattice.transitions[previous, labels]
    if lattice.steps is not None:
        moves += lattice.steps[time, previous, labels]
    moves = jnp.where(lattice.linked, moves, lattice.start[labels])
    emissions = jnp.where(labels[:, None] == jnp.arange(num_labels), lattice.emissions, 0).sum(1)
    total = jnp.where(lattice.kept, emissions - shifts + moves, 0).sum() + lattice.end[latest[-1]]
    return jnp.where(total == -jnp.inf, -jnp.inf, total)  # a forbidden path has gradient 0
