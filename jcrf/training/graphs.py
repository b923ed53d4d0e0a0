"""Batches of a labelled factor graph: for some of its variables, the part of the graph that decides their loss."""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PyTree
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jcrf._arrays import next_power_of_two
from jcrf.models.graph_crf import Inputs
from jcrf.training._problem import Batches

__all__ = ["LabelledGraph", "graph_batches", "pad_graph"]

_LEAST_PADDED_SIZE = 256


class LabelledGraph(NamedTuple):
    """A graph, or a part of one, to train on.

    Attributes:
        inputs: Its variables and cliques.
        labels: [variables], with -1 where a label is unknown.
        counted: [variables]: those whose labels the loss is of. The others are only their neighbours.
        constants: Any more arrays that the loss reads.
    """

    inputs: Inputs
    labels: NDArray[np.integer]
    counted: NDArray[np.bool_] | bool = True
    constants: PyTree = None


def graph_batches(graph: LabelledGraph, examples: NDArray[np.integer], reach: int = 1) -> Batches:
    """The data for a loss of a `LabelledGraph`. L-BFGS gets the whole graph, and a minibatch step a padded part.

    Args:
        graph: All the training data. `graph_crf.concatenate` makes one graph of several.
        examples: [variables]: the example that each belongs to, such as its grid, counted from 0.
        reach: A variable's loss depends on the variables within this many cliques of it: 1 for the pseudolikelihood.

    Returns:
        Batches in which the variables of the chosen examples are `counted`.
    """
    members = _rows_containing(examples[:, None])
    groups = graph.inputs.cliques
    touching = {name: _rows_containing(np.asarray(each.variables), len(graph.labels)) for name, each in groups.items()}

    def take(chosen: NDArray[np.intp]) -> LabelledGraph:
        own = members[chosen].indices
        kept = own
        for _ in range(reach):
            rows = {name: np.unique(each[kept].indices) for name, each in touching.items()}
            neighbours = [np.asarray(groups[name].variables)[rows[name]].ravel() for name in rows]
            kept = np.unique(np.concatenate([kept, *neighbours]))
        cliques = {}
        for name, at in rows.items():
            taken = jax.tree.map(lambda array, at=at: array[at], groups[name])
            cliques[name] = replace(taken, variables=kept.searchsorted(taken.variables))
        inputs = pad_graph(Inputs(graph.inputs.num_states[kept], cliques))
        return LabelledGraph(inputs, _pad(graph.labels[kept], -1), _pad(np.isin(kept, own)), graph.constants)

    return Batches(members.shape[0], take, whole=lambda: graph)


def pad_graph(inputs: Inputs) -> Inputs:
    """Pad the variables and each template's cliques to a power of 2, so that new graphs seldom need a compilation.

    Args:
        inputs: A graph whose arrays are on the host.

    Returns:
        The graph, followed by variables with one state and by cliques that are masked out.
    """
    cliques = {}
    for name, each in inputs.cliques.items():
        mask = np.ones(len(each.variables), bool) if each.mask is None else each.mask
        cliques[name] = replace(jax.tree.map(_pad, each), mask=_pad(mask))
    return Inputs(_pad(inputs.num_states, 1), cliques)


def _pad(rows: Any, value: int = 0) -> Any:
    size = next_power_of_two(len(rows), _LEAST_PADDED_SIZE)
    return np.pad(rows, [(0, size - len(rows))] + [(0, 0)] * (rows.ndim - 1), constant_values=value)


def _rows_containing(table: NDArray[np.integer], count: int = 0) -> csr_array:
    """For each number up to the greatest in the table, and at least `count` of them, the rows that contain it."""
    rows = np.repeat(np.arange(len(table)), table.shape[1])
    shape = max(count, table.max(initial=0) + 1), max(len(table), 1)
    return csr_array((np.ones(len(rows), bool), (table.ravel(), rows)), shape)
