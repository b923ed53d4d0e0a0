"""Arrays that may be NumPy's, JAX's or traced: their sizes, checks, indices and branches."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool

from jcrf._errors import InputError

AnyArray = Array | np.ndarray


def next_power_of_two(count: int, least: int = 1) -> int:
    """The smallest that is `count` or more; or `least`. Padded to these, arrays have few shapes to compile."""
    return max(least, 1 << max(int(count) - 1, 0).bit_length())


def is_concrete(*trees: object) -> bool:
    """Whether the values can be read now, which under a JAX transformation they may not."""
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def as_array(values: object) -> AnyArray:
    """An array that stays on the host if it is there, so that its values can still be read under `jit`."""
    if isinstance(values, jax.Array | np.ndarray):
        return values
    return np.asarray(values) if is_concrete(values) else jnp.asarray(values)


def integers(name: str, values: ArrayLike) -> Array:
    """The values as signed integers. The name is for the error."""
    values = jnp.asarray(values)
    if values.size and not jnp.issubdtype(values.dtype, jnp.integer) and values.dtype != bool:
        raise InputError(f"{name} has type {values.dtype}, but must hold integers")
    if jnp.issubdtype(values.dtype, jnp.unsignedinteger) and values.dtype.itemsize >= 4:
        values = jnp.minimum(values, np.iinfo(np.int32).max)  # too large stays too large; it must not turn negative
    return values.astype(int)


def describe(array: AnyArray) -> str:
    """The type and shape, for an error."""
    return f"{array.dtype} of shape {list(array.shape)}"


def nan_where(value: Array, bad: Array) -> Array:
    """NaN where an argument is bad. It is a product so that the gradient is NaN too, rather than quietly 0."""
    return value * jnp.where(bad, jnp.nan, 1)


def take(array: Array, *indices: Array) -> Array:
    """`array[indices]`, for indices that are known to be in range."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


@jax.custom_batching.custom_vmap
def anywhere(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether the flag is set for any sequence of the batch.

    Under `vmap`, a `cond` on a batched flag runs both of its branches. On this one it runs only one.
    """
    return flag


@anywhere.def_vmap
def _anywhere_in_batch(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return anywhere(flags.any()), False
