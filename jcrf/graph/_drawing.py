"""A picture of a small factor graph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import ArrayLike, Float

from jcrf._errors import InputError
from jcrf.graph._factor_graph import FactorGraph, check

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_NODES = 1000


def draw(
    graph: FactorGraph,
    names: Sequence[str] | None = None,
    *,
    positions: Float[ArrayLike, "variables 2"] | None = None,
    variable_names: Sequence[str] | None = None,
) -> "Figure":
    """A matplotlib figure with a circle for each variable and a square for each factor, coloured by its group.

    Args:
        graph: With at most 1,000 variables and factors.
        names: Of the groups, for the legend.
        positions: (x, y) of each variable, with neighbours about 1 apart. By default they are laid out by distance.
        variable_names: To write in the circles; by default their numbers.

    Returns:
        The figure.
    """
    try:
        from matplotlib.figure import Figure
    except ImportError:
        advice = "install the extra jcrf[plots], or run pip install matplotlib"
        raise InputError(f"graph.draw needs matplotlib; {advice}") from None

    count = len(check(graph).num_states)
    groups = [np.asarray(v)[slice(None) if mask is None else np.asarray(mask, bool)] for v, _, mask in graph.factors]
    nodes = count + sum(map(len, groups))
    if nodes > _MAX_NODES:
        raise InputError(f"a picture holds at most {_MAX_NODES:,} variables and factors, and the graph has {nodes:,}")
    names = [f"factors[{number}]" for number in range(len(groups))] if names is None else list(names)
    variable_names = list(map(str, range(count))) if variable_names is None else variable_names
    points = _layout(count, groups) if positions is None else np.asarray(positions, float)
    if (len(names), len(variable_names), points.shape) != (len(groups), count, (count, 2)):
        raise InputError(f"the graph needs {len(groups)} names, {count} variable_names and positions [{count}, 2]")

    figure = Figure(figsize=np.clip(1.1 * np.ptp(points, axis=0) + (3, 1.4), 2, 20), layout="constrained")
    axes = figure.add_subplot(aspect="equal")
    squares = []
    unary_groups = 0
    for number, scopes in enumerate(groups):
        centres = _factor_positions(points[scopes], unary_groups)
        unary_groups += scopes.shape[1] == 1
        for ends in points[scopes].transpose(1, 0, 2):
            axes.plot(*np.stack([ends, centres]).transpose(2, 0, 1), color=f"C{number}", linewidth=1.2, zorder=1)
        squares.append(axes.scatter(centres[:, 0], centres[:, 1], s=70, marker="s", color=f"C{number}", zorder=2))
    axes.scatter(points[:, 0], points[:, 1], s=750, color="white", edgecolors="0.2", zorder=3)
    for (x, y), name in zip(points, variable_names, strict=True):
        axes.text(x, y, name, ha="center", va="center", fontsize=8, parse_math=False, zorder=4)
    for text in figure.legend(squares, names, loc="outside right center", frameon=False).get_texts():
        text.set_parse_math(False)
    axes.update_datalim([points.min(0) - 0.3, points.max(0) + 0.3])
    axes.set_axis_off()
    return figure


def _factor_positions(corners: Float[np.ndarray, "factors arity 2"], unary_groups: int) -> np.ndarray:
    """Amid their variables. A factor on one variable stands beside it, and a long edge bends round those between."""
    centres = corners.mean(1)
    if corners.shape[1] == 1:
        angle = 1.25 * np.pi + 2.4 * unary_groups
        return centres + 0.45 * np.array([np.cos(angle), np.sin(angle)])
    span = corners[:, -1] - corners[:, 0]
    bent = (np.linalg.norm(span, axis=1, keepdims=True) > 1.8) & (corners.shape[1] == 2)
    return centres + 0.22 * bent * span[:, ::-1] * [-1, 1]


def _layout(count: int, groups: list[np.ndarray]) -> np.ndarray:
    """Points about as far apart as the variables are in the graph, by stress majorisation from a circle."""
    from scipy.sparse.csgraph import shortest_path

    adjacent = np.zeros((count, count))
    for scopes in groups:
        adjacent[scopes[:, :, None], scopes[:, None, :]] = 1
    distances = shortest_path(adjacent, unweighted=True)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    points = np.exp(2j * np.pi * np.arange(count) / count)
    for _ in range(200):
        points = (distances * np.sign(points[:, None] - points)).mean(1)
    points = np.stack([points.real, points.imag], axis=1)
    return points @ np.linalg.svd(points)[2].T  # the long way across
