"""A user's own feature functions, evaluated once for every label."""

from collections.abc import Callable, Sequence
from typing import Generic, NamedTuple, TypeVar

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from jcrf._errors import InputError

Function = Callable[..., ArrayLike]
Params = TypeVar("Params")


class Features(NamedTuple):
    """The values of feature functions for every choice of labels, as `tabulate` gives them."""

    values: Float[Array, "... features"]


class Expectations(NamedTuple, Generic[Params]):
    """Each feature's sum over the data, in the shape of its weight: at the given labels, and as the model expects."""

    empirical: Params
    model: Params


def evaluate(functions: Function | Sequence[Function], *arguments: object) -> Float[Array, " features"]:
    """The values of all the functions in one vector. Each may give a number, a boolean or an array of them."""
    functions = [functions] if callable(functions) else list(functions)
    if not functions:
        raise InputError("functions is empty; give at least one feature function")
    return jnp.concatenate([jnp.ravel(jnp.asarray(function(*arguments))) * 1.0 for function in functions])


def values_for(weights: Array, inputs: object) -> Array:
    """The values of the inputs, once they are known to suit the weights."""
    if not isinstance(inputs, Features):
        raise InputError(f"weights of feature functions need inputs from tabulate, not {type(inputs).__name__}")
    if jnp.shape(weights) != inputs.values.shape[-1:]:
        count = inputs.values.shape[-1]
        raise InputError(
            f"weights have shape {jnp.shape(weights)}, but the inputs hold {count} features: use init({count})"
        )
    return inputs.values
