"""Estimation by counting, with probabilities that may be exactly 0."""

from collections.abc import Callable
from dataclasses import replace

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from jcrf._errors import InputError
from jcrf._log_space import log
from jcrf.features import Attributes
from jcrf.models._labels import masked
from jcrf.models._linear import Entries, Inputs, mask_of, scatter_product, scores

Table = Float[Array, "attributes labels"]


def values_of(inputs: Inputs, mask: ArrayLike | None) -> Array:
    """The values of sparse or dense inputs, as floats, with 0 under the mask."""
    values = jnp.asarray(inputs.values if isinstance(inputs, Attributes | Entries) else inputs)
    return masked(values * 1.0, mask_of(inputs, mask))


def with_values(inputs: Inputs, values: Array) -> Inputs:
    if isinstance(inputs, Entries):
        return replace(inputs, values=values)
    return inputs._replace(values=values) if isinstance(inputs, Attributes) else values


def safe_scores(log_probs: Table, inputs: Inputs) -> Float[Array, "*batch labels"]:
    """As `scores`, for inputs that are not negative, where 0 x log 0 is 0."""
    if isinstance(inputs, Attributes | Entries):
        return scores(log_probs, inputs)
    forbidden = log_probs == -jnp.inf
    total = scores(jnp.where(forbidden, 0, log_probs), inputs)
    return jnp.where(scores(forbidden.astype(total.dtype), inputs) > 0, -jnp.inf, total)


def count(inputs: Inputs, posteriors: Float[Array, "*batch labels"], like: Table) -> Table:
    """counts[i, y] = the sum over tokens of value_i x posteriors[y]. An id out of range makes them NaN."""
    *positions, num_labels = posteriors.shape
    rows = posteriors.reshape(-1, num_labels).astype(jnp.result_type(posteriors, like))

    def by_slot(array: Array) -> Array:
        return jnp.broadcast_to(array, (*positions, array.shape[-1])).reshape(len(rows), array.shape[-1]).T

    if isinstance(inputs, Entries):
        return scatter_product(inputs.ids, inputs.tokens, inputs.values, rows, len(like))
    if not isinstance(inputs, Attributes):
        values = jnp.asarray(inputs)
        if values.shape[-1:] != like.shape[:1]:
            raise InputError(f"inputs have shape {values.shape}, but the parameters have shape {like.shape}")
        return jnp.dot(by_slot(values), rows, precision="highest")

    def add(counts: Table, slot: tuple[Array, Array]) -> tuple[Table, None]:
        ids, values = slot
        return counts.at[ids].add(values[:, None].astype(rows.dtype) * rows), None

    ids = by_slot(jnp.asarray(inputs.ids))
    values = by_slot(jnp.asarray(inputs.values))
    counts, _ = lax.scan(add, jnp.zeros(like.shape, rows.dtype), (ids, values))  # never [tokens, slots, labels]
    outside = (ids < 0) | (ids >= len(like))
    return jnp.where((outside & (values != 0)).any(), jnp.nan, counts)


def frequencies(counts: Array, old: Array, smoothing: ArrayLike, total: Callable[[Array], Array]) -> Array:
    """log((counts + smoothing) / total). What `old` forbids stays forbidden; with nothing to count, `old` stays."""
    counts = jnp.where(old == -jnp.inf, 0, counts + smoothing)
    totals = total(counts)
    return jnp.where(totals == 0, old, log(counts / jnp.where(totals == 0, 1, totals)))


def weighted(rows: Array, weights: ArrayLike | None, rank: int) -> Array:
    """Scale rows that end in `rank` axes by their example's or sequence's weight."""
    if weights is None:
        return rows
    weights = jnp.asarray(weights)
    batch = rows.shape[: rows.ndim - rank]
    if weights.ndim != len(batch) or any(m not in (1, n) for m, n in zip(weights.shape, batch, strict=True)):
        raise InputError(f"weights has shape {weights.shape}, but needs {batch}")
    return rows * weights.reshape(weights.shape + (1,) * rank)


def check_smoothing(smoothing: ArrayLike) -> None:
    if isinstance(smoothing, int | float | np.number) and not 0 <= smoothing < np.inf:
        raise InputError(f"smoothing must be a finite number, 0 or more, not {smoothing}")
