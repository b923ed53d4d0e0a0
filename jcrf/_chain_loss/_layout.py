"""From the flat vector of trained weights to `chain_crf.Params`, in JAX."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jcrf._chain_loss._examples import Examples
from jcrf._chain_loss._support import NUM_EDGES, Pairs, Support
from jcrf.models.chain_crf import Params


class Layout(NamedTuple):
    """Each place is an index into the flat vector, or is past its end where the weight stays 0."""

    places: np.ndarray
    """[attributes + 3 + labels, labels]: of the weights, the bias, the start and end weights, and the transitions."""
    step_places: np.ndarray | None
    parents: np.ndarray | None
    """As in `Examples`."""
    constraints: np.ndarray | None
    """[2 + labels, labels], of 0 and -inf: to add to the start and end weights and the transitions."""


def layout_of(support: Support, examples: Examples, num_attributes: int, num_step_attributes: int) -> Layout:
    """For so many of the first attributes of each table."""
    k = examples.num_labels

    def places_of(pairs: Pairs, first: int, begin: int, end: int) -> np.ndarray:
        places = np.full((end - begin, pairs.shape[1]), len(support), np.int32)
        chosen = np.flatnonzero((pairs.attribute >= begin) & (pairs.attribute < end))
        places[pairs.attribute[chosen] - begin, pairs.outcome[chosen]] = first + chosen
        return places

    first_edge = support.labels.shape[0] - NUM_EDGES
    weights = places_of(support.labels, 0, 0, num_attributes)
    edges = places_of(support.labels, 0, first_edge, first_edge + NUM_EDGES)
    transitions = np.full((k, k), len(support), np.int32)
    transitions.ravel()[support.transitions] = np.arange(support.first_transition, len(support))
    step_places = None
    if support.steps is not None and num_step_attributes:
        step_places = places_of(support.steps, support.first_step, 0, num_step_attributes)
        step_places = step_places.reshape(-1, *support.step_shape)
    constraints = None
    if examples.allowed is not None:
        allowed = examples.allowed
        constraints = log_of_flags(np.vstack([allowed.start, allowed.end, allowed.transitions]), examples.dtype)
    return Layout(np.vstack([weights, edges, transitions]), step_places, examples.parents, constraints)


def log_of_flags(flags: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """0 for true, and -inf for false."""
    return np.where(flags, 0, -np.inf).astype(dtype)


def params_of(flat: Float[Array, " weights"], layout: Layout) -> Params:
    """The chain's own parameters: each label has its parent's weights too, and what is forbidden scores -inf."""
    k = layout.places.shape[1]
    table = _inherit(_gather(flat, layout.places), layout.parents)
    weights, bias, boundaries, transitions = lax.split(table, [len(table) - NUM_EDGES - k, 1, 2, k])
    transitions = _inherit(transitions.T, layout.parents).T
    if layout.constraints is not None:
        boundaries += layout.constraints[:2]
        transitions += layout.constraints[2:]
    steps = jnp.zeros((0, k, k), flat.dtype) if layout.step_places is None else _gather(flat, layout.step_places)
    return Params(weights, bias[0], transitions, boundaries[0], boundaries[1], steps)


def _gather(flat: Array, places: np.ndarray) -> Array:
    if not len(flat):  # JAX refuses to gather from nothing
        return jnp.zeros(places.shape, flat.dtype)
    return flat.at[places].get(mode="fill", fill_value=0, wrap_negative_indices=False)


def _inherit(table: Array, parents: np.ndarray | None) -> Array:
    if parents is None:
        return table
    first_child = table.shape[1] - len(parents)
    return table.at[:, first_child:].add(table[:, parents])
