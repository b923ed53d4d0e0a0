"""The best path."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jcrf.chain._chain import Chain
from jcrf.chain._lattice import Lattice, Position, center, each_sequence, peak
from jcrf.chain._paths import path_score


@jax.jit
def viterbi(chain: Chain) -> tuple[Int[Array, "*batch time"], Float[Array, " *batch"]]:
    """The best labels and their score."""
    return each_sequence(_viterbi, chain)


def _viterbi(given: Lattice) -> tuple[Array, Array]:
    lattice, _ = center(lax.stop_gradient(given))

    def step(best: Array, at: Position) -> tuple[Array, Array]:
        following = (best[:, None] + lattice.moves(at)).max(0) + at.emissions
        return following - peak(following), best

    def back(label: Array, inputs: tuple[Array, Position]) -> tuple[Array, Array]:
        best, at = inputs
        return jnp.argmax(best + lattice.moves(at)[:, label]), label

    best, bests = lax.scan(step, lattice.origin, lattice.positions)
    _, labels = lax.scan(back, jnp.argmax(best + lattice.end), (bests, lattice.positions), reverse=True)
    top = (best + lattice.end).max()
    found = top > -jnp.inf
    return jnp.where(found & lattice.kept, labels, -1), jnp.where(found, path_score(given, labels), top)
