"""The weights of tree-reweighted belief propagation: how often each edge lies in a set of spanning forests."""

import itertools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jcrf.graph._terms import Terms

_MIN_FORESTS = 8


def edge_weights(terms: Terms) -> list[Array]:
    """For each group, the share of the forests that hold each edge. Each forest prefers the edges least used so far."""
    if not terms.cliques:
        return []
    edges = jnp.concatenate([group.variables for group in terms.cliques])
    present = edges[:, 0] != edges[:, 1]  # a masked factor has become a loop on variable 0

    def unfinished(carry: tuple[Array, Array]) -> Array:
        uses, forests = carry
        return terms.valid & ((forests < _MIN_FORESTS) | jnp.any(present & (uses == 0)))

    def add_forest(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        uses, forests = carry
        return uses + _lightest_forest(edges, uses, len(terms.unary)), forests + 1

    uses, forests = jax.lax.while_loop(unfinished, add_forest, (jnp.zeros(len(edges), jnp.int32), jnp.int32(0)))
    weights = jnp.where(present, uses.astype(terms.unary.dtype) / forests, 1)
    return jnp.split(weights, list(itertools.accumulate(len(group.variables) for group in terms.cliques[:-1])))


def _lightest_forest(edges: Int[Array, "edges 2"], costs: Int[Array, " edges"], count: int) -> Bool[Array, " edges"]:
    """Boruvka's algorithm: every component joins the one across its cheapest edge, until none has an edge out."""
    components = jnp.arange(count, dtype=edges.dtype)
    none = len(edges)  # the rank of no edge
    order = jnp.argsort(costs)
    ranked = edges[order]

    def join(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        roots, chosen = carry
        ends = roots[ranked]
        ranks = jnp.where(ends[:, 0] != ends[:, 1], jnp.arange(none), none)
        cheapest = jnp.full(count, none).at[ends].min(ranks[:, None])
        across = ends.at[cheapest].get(mode="clip").sum(1, dtype=ends.dtype) - components
        parents = jnp.where(cheapest < none, across, components)
        parents = jnp.where(parents[parents] == components, jnp.minimum(parents, components), parents)
        parents = jax.lax.while_loop(lambda up: jnp.any(up[up] != up), lambda up: up[up], parents)
        return parents[roots], chosen.at[cheapest].set(True, mode="drop")

    def apart(carry: tuple[Array, Array]) -> Array:
        roots, _ = carry
        return jnp.any(roots[ranked[:, 0]] != roots[ranked[:, 1]])

    _, chosen = jax.lax.while_loop(apart, join, (components, jnp.zeros(none, bool)))
    return jnp.zeros(none, bool).at[order].set(chosen)
