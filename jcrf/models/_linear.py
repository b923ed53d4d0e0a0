"""The log-linear score that all the models share."""

from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jcrf._arrays import AnyArray
from jcrf._errors import InputError
from jcrf.features import Attributes
from jcrf.models._arguments import check_numeric
from jcrf.models._labels import masked

Inputs = Attributes | ArrayLike


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Entries:
    """Sparse inputs with no padding: each entry's token, attribute and value."""

    tokens: AnyArray
    ids: AnyArray
    values: AnyArray
    num_tokens: int = field(metadata={"static": True})


def scatter_product(rows: AnyArray, columns: AnyArray, values: AnyArray, table: Array, num_rows: int) -> Array:
    """A sparse matrix times a table. It takes a label at a time, so that nothing of size [entries, labels] exists."""
    return jax.lax.map(lambda each: jax.ops.segment_sum(values * each[columns], rows, num_rows), table.T).T


def scores(weights: Float[Array, "attributes *labels"], inputs: Inputs, mask: ArrayLike | None = None) -> Array:
    """Sum of value x weight over each token's attributes: [..., *labels].

    Inputs are `Attributes`, or dense [..., attributes]. An id out of range gives NaN. What lies under the mask has no
    effect on the result or its gradient.
    """
    check_numeric(inputs)
    if isinstance(inputs, Entries):
        return scatter_product(inputs.tokens, inputs.ids, inputs.values, weights, inputs.num_tokens)
    weights = jnp.asarray(weights)
    mask = mask_of(inputs, mask)
    values = masked(jnp.asarray(inputs.values if isinstance(inputs, Attributes) else inputs), mask)
    if not isinstance(inputs, Attributes):
        if values.shape[-1:] != weights.shape[:1]:
            raise InputError(f"inputs have shape {values.shape}, but weights have shape {weights.shape}")
        return jnp.tensordot(values, weights, 1, precision="highest")
    rows = _rows(weights, jnp.asarray(inputs.ids))
    values = values.reshape(values.shape + (1,) * (weights.ndim - 1))
    return (jnp.where(values != 0, rows, jnp.nan_to_num(rows)) * values).sum(-weights.ndim)  # so that 0 x -inf is 0


def _rows(weights: Array, ids: Array) -> Array:
    def take(weights: Array, ids: Array) -> Array:
        return weights.at[ids].get(mode="fill", fill_value=jnp.nan, wrap_negative_indices=False)

    sharding = jax.typeof(ids).sharding
    axes = sharding.mesh.explicit_axes
    if axes:  # JAX will not guess how such a gather, or its gradient, is sharded
        return jax.sharding.auto_axes(take, axes=axes, out_sharding=sharding)(weights, ids)
    return take(weights, ids)


def mask_of(inputs: object, mask: ArrayLike | None = None) -> ArrayLike | None:
    """The tokens that both the inputs and the mask keep."""
    if not isinstance(inputs, Attributes) or inputs.mask is None:
        return mask
    return inputs.mask if mask is None else jnp.multiply(inputs.mask, jnp.asarray(mask))
