"""Common structures. Each keeps its variables on the host, so that a plan can be made under `jit`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jcrf._errors import InputError
from jcrf.graph._factor_graph import FactorGraph, Factors, as_array, check, is_concrete


def chain_edges(length: int) -> Int[np.ndarray, "edges 2"]:
    """The pairs (t, t + 1)."""
    return grid_edges(1, length)[0]


def grid_edges(height: int, width: int) -> tuple[Int[np.ndarray, "horizontal 2"], Int[np.ndarray, "vertical 2"]]:
    """The pairs (left, right) and the pairs (upper, lower) of a grid whose cells are numbered row by row.

    >>> [edges.tolist() for edges in grid_edges(2, 2)]
    [[[0, 1], [2, 3]], [[0, 2], [1, 3]]]
    """
    cells = np.arange(height * width, dtype=np.int32).reshape(height, width)
    horizontal, vertical = np.stack([cells[:, :-1], cells[:, 1:]], -1), np.stack([cells[:-1], cells[1:]], -1)
    return horizontal.reshape(-1, 2), vertical.reshape(-1, 2)


def from_edges(
    emissions: Float[ArrayLike, "variables states"],
    edges: Int[ArrayLike, "edges 2"],
    transitions: Float[ArrayLike, "*edges states states"],
) -> FactorGraph:
    """A pairwise graph, with one `[K, K]` table for all edges or one for each. Its groups are emissions, then edges."""
    emissions, edges = _emissions(emissions, "variables"), as_array(edges)
    edges = edges if edges.size else np.zeros((0, 2), np.int32)
    return _pairwise(emissions, [Factors(edges, _tables(transitions, edges.shape[:1], emissions, "transitions"))])


def from_chain(
    emissions: Float[ArrayLike, "time states"], transitions: Float[ArrayLike, "*steps states states"]
) -> FactorGraph:
    """A chain, with transitions `[K, K]` or `[T - 1, K, K]` as [previous, next]."""
    emissions = _emissions(emissions, "time")
    return from_edges(emissions, chain_edges(len(emissions)), transitions)


def from_grid(
    emissions: Float[ArrayLike, "height width states"],
    horizontal: Float[ArrayLike, "*cells states states"],
    vertical: Float[ArrayLike, "*cells states states"] | None = None,
) -> FactorGraph:
    """A grid with four neighbours to a cell, numbered row by row. Its groups are emissions, horizontal and vertical.

    `horizontal` is `[K, K]` or `[H, W - 1, K, K]`, as [left, right]. `vertical` is `[K, K]` or `[H - 1, W, K, K]`, as
    [upper, lower], and by default the same as `horizontal`.
    """
    emissions = _emissions(emissions, "height", "width")
    height, width, states = emissions.shape
    across = _tables(horizontal, (height, width - 1), emissions, "horizontal")
    down = _tables(horizontal if vertical is None else vertical, (height - 1, width), emissions, "vertical")
    rows, columns = grid_edges(height, width)
    return _pairwise(emissions.reshape(-1, states), [Factors(rows, across), Factors(columns, down)])


def from_tables(
    num_states: Int[ArrayLike, " variables"], scopes: Sequence[Sequence[int]], log_potentials: Sequence[ArrayLike]
) -> FactorGraph:
    """A graph from a list of factors of any shapes. Those of one shape become a group, in order of first appearance.

    >>> g = from_tables([2, 3, 2], [[0, 1], [2], [2, 1]], [np.zeros((2, 3)), np.zeros(2), np.ones((2, 3))])
    >>> [group.variables.tolist() for group in g.factors]
    [[[0, 1], [2, 1]], [[2]]]
    """
    if len(scopes) != len(log_potentials):
        raise InputError(f"there are {len(scopes)} scopes but {len(log_potentials)} tables of log_potentials")
    groups = defaultdict(list)
    for number, (scope, table) in enumerate(zip(scopes, map(as_array, log_potentials), strict=True)):
        if len(scope) != table.ndim:
            raise InputError(f"factor {number} has {len(scope)} variables but a table of shape {list(table.shape)}")
        if not len(scope):  # a constant
            scope, table = [0], table.reshape(1).repeat(np.asarray(num_states)[0])
        groups[table.shape].append((scope, table))
    stack = np.stack if is_concrete(log_potentials) else jnp.stack
    factors = [Factors(np.array([s for s, _ in group]), stack([t for _, t in group])) for group in groups.values()]
    return check(FactorGraph(num_states, factors))


def _emissions(values: ArrayLike, *axes: str) -> Any:
    emissions = as_array(values)
    if emissions.ndim != len(axes) + 1 or not emissions.size:
        raise InputError(f"emissions must be [{', '.join(axes)}, states] and not empty, not {list(emissions.shape)}")
    return emissions


def _tables(values: ArrayLike, edges: tuple[int, ...], emissions: Any, name: str) -> Any:
    tables, square = as_array(values), emissions.shape[-1:] * 2
    if tables.shape not in (square, (*edges, *square)):
        raise InputError(f"{name} must have shape {list(square)} or {[*edges, *square]}, not {list(tables.shape)}")
    return tables.reshape(-1, *square)


def _pairwise(emissions: Any, groups: list[Factors]) -> FactorGraph:
    count, states = emissions.shape
    unary = Factors(np.arange(count, dtype=np.int32)[:, None], emissions)
    return check(FactorGraph(np.full(count, states, np.int32), [unary, *groups]))
