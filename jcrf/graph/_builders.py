"""Common structures. Each keeps its variables on the host, so that a plan can be made under `jit`."""

from collections import defaultdict
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import ArrayLike, Float, Int

from jcrf._arrays import AnyArray, as_array, is_concrete
from jcrf._errors import InputError
from jcrf.graph._factor_graph import FactorGraph, Factors, Group, Potts, check


def chain_edges(length: int) -> Int[np.ndarray, "edges 2"]:
    """The edges of a chain.

    Args:
        length: The number of variables.

    Returns:
        The pairs (t, t + 1).
    """
    return grid_edges(1, length)[0]


def grid_edges(height: int, width: int) -> tuple[Int[np.ndarray, "horizontal 2"], Int[np.ndarray, "vertical 2"]]:
    """The edges of a grid whose cells are numbered row by row.

    Args:
        height: The number of rows.
        width: The number of columns.

    Returns:
        The pairs (left, right), and the pairs (upper, lower).

    >>> [edges.tolist() for edges in grid_edges(2, 2)]
    [[[0, 1], [2, 3]], [[0, 2], [1, 3]]]
    """
    cells = np.arange(height * width, dtype=np.int32).reshape(height, width)
    horizontal = np.stack([cells[:, :-1], cells[:, 1:]], -1)
    vertical = np.stack([cells[:-1], cells[1:]], -1)
    return horizontal.reshape(-1, 2), vertical.reshape(-1, 2)


def from_edges(
    emissions: Float[ArrayLike, "variables states"],
    edges: Int[ArrayLike, "edges 2"],
    transitions: Float[ArrayLike, "*edges states states"],
) -> FactorGraph:
    """A pairwise graph.

    Args:
        emissions: Each variable's log-potentials.
        edges: The two variables of each edge.
        transitions: One `[K, K]` table for all the edges, or one for each.

    Returns:
        A graph whose groups are the emissions and the edges.
    """
    emissions = _emissions(emissions, "variables")
    edges = as_array(edges)
    edges = edges if edges.size else np.zeros((0, 2), np.int32)
    tables = _tables(transitions, edges.shape[:1], emissions, "transitions")
    return _pairwise(emissions, [Factors(edges, tables)])


def from_chain(
    emissions: Float[ArrayLike, "time states"], transitions: Float[ArrayLike, "*steps states states"]
) -> FactorGraph:
    """A chain.

    Args:
        emissions: Each position's log-potentials.
        transitions: `[K, K]` or `[T - 1, K, K]`, as [previous, next].

    Returns:
        A graph whose groups are the emissions and the steps.
    """
    emissions = _emissions(emissions, "time")
    return from_edges(emissions, chain_edges(len(emissions)), transitions)


def from_grid(
    emissions: Float[ArrayLike, "height width states"],
    horizontal: Float[ArrayLike, "*cells states states"],
    vertical: Float[ArrayLike, "*cells states states"] | None = None,
) -> FactorGraph:
    """A grid with four neighbours to a cell, numbered row by row.

    Args:
        emissions: Each cell's log-potentials.
        horizontal: `[K, K]` or `[H, W - 1, K, K]`, as [left, right].
        vertical: `[K, K]` or `[H - 1, W, K, K]`, as [upper, lower]. By default it is `horizontal`.

    Returns:
        A graph whose groups are the emissions, the horizontal edges and the vertical edges.
    """
    emissions = _emissions(emissions, "height", "width")
    height, width, states = emissions.shape
    across = _tables(horizontal, (height, width - 1), emissions, "horizontal")
    down = _tables(horizontal if vertical is None else vertical, (height - 1, width), emissions, "vertical")
    rows, columns = grid_edges(height, width)
    return _pairwise(emissions.reshape(-1, states), [Factors(rows, across), Factors(columns, down)])


def potts_grid(
    emissions: Float[ArrayLike, "height width states"],
    horizontal: Float[ArrayLike, " *cells"],
    vertical: Float[ArrayLike, " *cells"] | None = None,
) -> FactorGraph:
    """A grid as in `from_grid`, whose edges are `Potts` factors: each rewards equal labels by its weight.

    Args:
        emissions: Each cell's log-potentials.
        horizontal: One weight for all the edges, or `[H, W - 1]`.
        vertical: One weight, or `[H - 1, W]`. By default it is `horizontal`.

    Returns:
        A graph whose groups are the emissions, the horizontal edges and the vertical edges.

    >>> from jcrf import graph
    >>> float(graph.score(potts_grid(np.zeros((2, 2, 3)), 1.0, [[10.0, 20.0]]), [0, 0, 1, 0]))
    21.0
    """
    emissions = _emissions(emissions, "height", "width")
    height, width, states = emissions.shape
    across = _weights(horizontal, (height, width - 1), "horizontal")
    down = _weights(horizontal if vertical is None else vertical, (height - 1, width), "vertical")
    rows, columns = grid_edges(height, width)
    return _pairwise(emissions.reshape(-1, states), [Potts(rows, across), Potts(columns, down)])


def from_tables(
    num_states: Int[ArrayLike, " variables"], scopes: Sequence[Sequence[int]], log_potentials: Sequence[ArrayLike]
) -> FactorGraph:
    """A graph from a list of factors of any shapes.

    Args:
        num_states: How many states each variable has.
        scopes: Each factor's variables.
        log_potentials: Each factor's table, with an axis for each of its variables.

    Returns:
        A graph in which the factors of one shape are a group, in order of first appearance.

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
            scope = [0]
            table = table.reshape(1).repeat(np.asarray(num_states)[0])
        groups[table.shape].append((scope, table))
    stack = np.stack if is_concrete(log_potentials) else jnp.stack
    factors = []
    for group in groups.values():
        variables, tables = zip(*group, strict=True)
        factors.append(Factors(np.array(variables), stack(tables)))
    return check(FactorGraph(as_array(num_states), factors))


def _emissions(values: ArrayLike, *axes: str) -> AnyArray:
    emissions = as_array(values)
    if emissions.ndim != len(axes) + 1 or not emissions.size:
        raise InputError(f"emissions must be [{', '.join(axes)}, states] and not empty, not {list(emissions.shape)}")
    return emissions


def _tables(values: ArrayLike, edges: tuple[int, ...], emissions: AnyArray, name: str) -> AnyArray:
    tables = as_array(values)
    square = emissions.shape[-1:] * 2
    if tables.shape not in (square, (*edges, *square)):
        raise InputError(f"{name} must have shape {list(square)} or {[*edges, *square]}, not {list(tables.shape)}")
    return tables.reshape(-1, *square)


def _weights(values: ArrayLike, edges: tuple[int, ...], name: str) -> AnyArray:
    weights = as_array(values)
    if weights.shape not in ((), edges):
        raise InputError(f"{name} must be one number or have shape {list(edges)}, not {list(weights.shape)}")
    return weights.reshape(-1)


def _pairwise(emissions: AnyArray, groups: list[Group]) -> FactorGraph:
    count, states = emissions.shape
    unary = Factors(np.arange(count, dtype=np.int32)[:, None], emissions)
    return check(FactorGraph(np.full(count, states, np.int32), [unary, *groups]))
