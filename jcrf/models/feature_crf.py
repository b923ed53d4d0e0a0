"""The linear-chain CRF in its general form, from your own feature functions.

p(y | x) = exp(sum_t sum_k weights[k] f_k(y_t, y_t-1, x, t)) / Z(x)

At the first position, y_t-1 is the number of labels, which no label equals. `tabulate` evaluates the functions once,
and the rest take its result as their inputs. That table has time x (labels + 1) x labels x features numbers a
sequence, so for many sparse attributes use `chain_crf`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from jcrf import chain
from jcrf._errors import InputError
from jcrf.models._arguments import check_numeric, compiled
from jcrf.models._functions import Expectations, Features, Function, evaluate, values_for
from jcrf.models._labels import clamp, masked
from jcrf.models._linear import scores

__all__ = ["Params", "expectations", "init", "log_prob", "loss", "potentials", "tabulate"]

Labels = Int[ArrayLike, "*batch time"]


class Params(NamedTuple):
    weights: Float[Array, " features"]


def init(num_features: int) -> Params:
    """All zeros: the loss is convex, so nothing is gained by a random start.

    Args:
        num_features: How many values the feature functions give in all.

    Returns:
        The parameters.
    """
    return Params(jnp.zeros(num_features))


def tabulate(functions: Function | Sequence[Function], x: PyTree, num_labels: int) -> Features:
    """Evaluate feature functions on one sequence, for every pair of labels. `vmap` it for more sequences.

    Args:
        functions: Each is f(y, y_prev, x, t), and gives a number, a boolean or an array.
        x: An array, or a pytree of them, whose first axis is time.
        num_labels: K.

    Returns:
        Their values `[time, previous, label, features]`.

    >>> stays = lambda y, y_prev, x, t: y == y_prev
    >>> tabulate(stays, jnp.zeros(5), 2).values[0, :, :, 0].tolist()
    [[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]]
    """
    x = jax.tree.map(jnp.asarray, x)
    shapes = [leaf.shape for leaf in jax.tree.leaves(x)]
    if not shapes or () in shapes or len({shape[0] for shape in shapes}) > 1:
        raise InputError(f"x must be arrays that share a first axis, time, but has the shapes {shapes}")

    def at(t: Array, y_prev: Array) -> Array:
        return jax.vmap(lambda y: evaluate(functions, y, y_prev, x, t))(jnp.arange(num_labels))

    def at_position(t: Array) -> Array:
        return jax.vmap(at, (None, 0))(t, jnp.arange(num_labels + 1))

    return Features(jax.vmap(at_position)(jnp.arange(shapes[0][0])))


@compiled
def potentials(params: Params, inputs: Features, *, mask: ArrayLike | None = None) -> chain.Chain:
    """The model's log-potentials for these inputs.

    Args:
        params: The model.
        inputs: From `tabulate`.
        mask: True where a position is kept.

    Returns:
        The chain. Under a mask, y_prev is the label of the previous kept position.
    """
    values = values_for(params.weights, inputs)
    kept = jnp.ones(values.shape[-4], bool) if mask is None else jnp.asarray(mask, bool)
    each = scores(params.weights, values, kept[..., None, None])
    first = each[..., -1, :]
    pairs = each[..., 1:, :-1, :]
    emissions = masked(first, kept & (kept.cumsum(-1) == 1))
    return chain.Chain(emissions, jnp.zeros(pairs.shape[-2:], pairs.dtype), mask=mask, step_transitions=pairs)


def log_prob(
    params: Params, inputs: Features, labels: Labels, *, mask: ArrayLike | None = None
) -> Float[Array, " *batch"]:
    """log p(labels | inputs).

    Args:
        params: The model.
        inputs: From `tabulate`.
        labels: One label for each position. A negative label is unknown, and is summed out.
        mask: True where a position is kept.

    Returns:
        One value for each sequence.
    """
    check_numeric(labels)
    return chain.log_prob(potentials(params, inputs, mask=mask), labels)


def loss(params: Params, inputs: Features, labels: Labels, *, mask: ArrayLike | None = None) -> Float[Array, ""]:
    """-log p(labels | inputs), with no penalty.

    Args:
        params: The model.
        inputs: From `tabulate`.
        labels: One label for each position. A negative label is unknown, and is summed out.
        mask: True where a position is kept.

    Returns:
        The sum over the batch.
    """
    return -log_prob(params, inputs, labels, mask=mask).sum()


@compiled
def expectations(
    params: Params, inputs: Features, labels: Labels, *, mask: ArrayLike | None = None
) -> Expectations[Params]:
    """Each feature's sum over the given labels, and its expected sum under p(y | x).

    Args:
        params: The model.
        inputs: From `tabulate`.
        labels: One label for each position. Negative ones count as the model expects, given the rest.
        mask: True where a position is kept.

    Returns:
        `(empirical, model)`, each in the shape of the parameters. The gradient of `loss` is the second minus the first.
    """

    def log_z(params: Params, labels: Labels) -> Array:
        paths = potentials(params, inputs, mask=mask)
        return chain.log_partition(replace(paths, emissions=clamp(paths.emissions, labels))).sum()

    unknown = jnp.full(jnp.shape(labels), -1)
    return Expectations(jax.grad(log_z)(params, labels), jax.grad(log_z)(params, unknown))
