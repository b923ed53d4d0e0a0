"""Splitting the variables into sets that share no factor, and so can be updated at once."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int

from jcrf._arrays import AnyArray, as_array
from jcrf._errors import InputError
from jcrf.graph._factor_graph import FactorGraph, check, faults
from jcrf.graph._terms import Terms, masked, to_terms


def coloring(graph: FactorGraph) -> Int[Array, " variables"]:
    """Color the variables so that no factor has two of one color.

    Mean field, Gibbs sampling and local search take time in proportion to the number of colors. They call this unless
    given `colors`; a chessboard, for one, has two where this finds about five.

    Args:
        graph: Any factor graph.

    Returns:
        A color from 0 up for each variable.

    References:
        Luby, 1986. A simple parallel algorithm for the maximal independent set problem.
    """
    return _coloring(check(graph))


@jax.jit
def _coloring(graph: FactorGraph) -> Array:
    return _independent_sets(to_terms(graph))


def _independent_sets(terms: Terms) -> Array:
    """Luby's algorithm for each color in turn: a variable takes it once no rival among its neighbours outranks it."""
    count = len(terms.unary)
    # An odd multiplier scrambles the numbers without making two alike; in order, a chain would take a round a variable.
    ranks = (jnp.arange(count, dtype=jnp.uint32) + 1) * jnp.uint32(2654435761)

    def highest_nearby(values: Array) -> Array:
        highest = values
        for variables, _, mask in terms.cliques:
            highest = highest.at[variables].max(masked(values[variables].max(1), mask)[:, None])
        return highest

    def claim(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        colors, color, rivals = carry
        winners = rivals & (highest_nearby(jnp.where(rivals, ranks, 0)) == ranks)
        colors = jnp.where(winners, color, colors)
        rivals &= ~highest_nearby(winners)
        return colors, color + ~rivals.any(), jnp.where(rivals.any(), rivals, colors < 0)

    start = jnp.full(count, -1, jnp.int32), jnp.int32(0), jnp.ones(count, bool)
    return jax.lax.while_loop(lambda carry: terms.valid & carry[2].any(), claim, start)[0]


def check_colors(graph: FactorGraph, colors: ArrayLike | None) -> AnyArray | None:
    """The colors as an array. That they suit the graph is checked by `colored`."""
    if colors is None:
        return None
    colors = as_array(colors)
    if colors.shape != graph.num_states.shape or not jnp.issubdtype(colors.dtype, jnp.integer):
        raise InputError(f"colors must be {len(graph.num_states)} integers, one for each variable")
    return colors


def colored(graph: FactorGraph, colors: Array | None) -> tuple[Terms, Array]:
    """The graph's terms and colors. Given colors that are not a coloring make the terms invalid."""
    terms = to_terms(graph)
    if colors is None:
        return terms, _independent_sets(terms)
    valid = terms.valid & jnp.all((colors >= 0) & (colors < len(colors)))
    for variables, _, mask in terms.cliques:
        # Read as variables with one state each, a factor's colors must be distinct.
        for fault in faults(colors[variables], (1,) * variables.shape[1], jnp.ones_like(colors)).values():
            valid &= ~masked(fault, mask).any()
    return terms._replace(valid=valid), jnp.where(valid, colors, 0)


def sweep(propose: Callable[[Array], Array], values: Array, colors: Int[Array, " variables"]) -> Array:
    """For each color in turn, its variables take their rows of `propose(values)`."""
    turns = colors.reshape(-1, *[1] * (values.ndim - 1))

    def update(color: Array, last: Array) -> Array:
        return jnp.where(turns == color, propose(last), last)

    return jax.lax.fori_loop(0, colors.max() + 1, update, values)
