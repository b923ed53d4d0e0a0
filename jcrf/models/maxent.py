"""Maximum entropy, or multinomial logistic regression: one label at a time.

p(y | x) = exp(x . weights[:, y] + bias[y]) / Z(x)

or, with your own feature functions, p(y | x) = exp(sum_k weights[k] f_k(x, y)) / Z(x). Inputs are `Attributes`, dense
`[..., attributes]`, or what `tabulate` gives. Every leading axis is a batch axis, so in a sequence each position stands
alone.

References:
    Berger, Della Pietra and Della Pietra, 1996. A maximum entropy approach to natural language processing.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PyTree

from jcrf._log_space import log_softmax
from jcrf.models._arguments import compiled
from jcrf.models._functions import Expectations, Features, Function, evaluate, values_for
from jcrf.models._labels import checked, log_conditional, masked, one_hot
from jcrf.models._linear import Inputs, mask_of, scores

__all__ = ["Params", "entropy", "expectations", "init", "log_prob", "loss", "potentials", "tabulate"]


class Params(NamedTuple):
    weights: Float[Array, "attributes labels"] | Float[Array, " features"]
    bias: Float[Array, " labels"] | None = None


def init(num_attributes: int, num_labels: int | None = None) -> Params:
    """All zeros.

    Args:
        num_attributes: How many attributes there are, or how many values the feature functions give.
        num_labels: K. Leave it out for feature functions, which have one weight each and no bias.

    Returns:
        The parameters.
    """
    if num_labels is None:
        return Params(jnp.zeros(num_attributes))
    return Params(jnp.zeros((num_attributes, num_labels)), jnp.zeros(num_labels))


def tabulate(functions: Function | Sequence[Function], x: PyTree, num_labels: int) -> Features:
    """Evaluate feature functions on one example, for every label. `vmap` it for more examples.

    Args:
        functions: Each is f(x, y), and gives a number, a boolean or an array.
        x: The example.
        num_labels: K.

    Returns:
        Their values `[labels, features]`.

    >>> tabulate([lambda x, y: x * y, lambda x, y: y == 0], 0.5, 3).values.tolist()
    [[0.0, 1.0], [0.5, 0.0], [1.0, 0.0]]
    """
    return Features(jax.vmap(lambda y: evaluate(functions, x, y))(jnp.arange(num_labels)))


def potentials(
    params: Params, inputs: Inputs | Features, *, mask: ArrayLike | None = None
) -> Float[Array, "*batch labels"]:
    """The score of each label.

    Args:
        params: The model.
        inputs: `Attributes`, dense `[..., attributes]`, or what `tabulate` gives.
        mask: True where an example is kept.

    Returns:
        Scores whose `softmax` is p(y | x), and whose `argmax` is the prediction.
    """
    if isinstance(inputs, Features) or jnp.ndim(params.weights) == 1:
        mask = None if mask is None else jnp.asarray(mask)[..., None]
        total = scores(params.weights, values_for(params.weights, inputs), mask)
    else:
        total = scores(params.weights, inputs, mask)
    return total if params.bias is None else total + params.bias


@compiled
def log_prob(
    params: Params, inputs: Inputs | Features, labels: Int[ArrayLike, " *batch"], *, mask: ArrayLike | None = None
) -> Float[Array, " *batch"]:
    """log p(label | input).

    Args:
        params: The model.
        inputs: `Attributes`, dense `[..., attributes]`, or what `tabulate` gives.
        labels: One label for each example; negative where it is unknown.
        mask: True where an example is kept.

    Returns:
        One value for each example: 0 where it is masked, or its label is unknown.

    >>> jnp.exp(log_prob(init(5, 4), jnp.ones((2, 5)), jnp.array([3, -1]))).tolist()
    [0.25, 1.0]
    """
    return log_conditional(potentials(params, inputs, mask=mask), labels, mask_of(inputs, mask))


def loss(
    params: Params, inputs: Inputs | Features, labels: Int[ArrayLike, " *batch"], *, mask: ArrayLike | None = None
) -> Float[Array, ""]:
    """-log p(label | input), with no penalty.

    Args:
        params: The model.
        inputs: `Attributes`, dense `[..., attributes]`, or what `tabulate` gives.
        labels: One label for each example; negative where it is unknown.
        mask: True where an example is kept.

    Returns:
        The sum over the examples.
    """
    return -log_prob(params, inputs, labels, mask=mask).sum()


@compiled
def expectations(
    params: Params, inputs: Inputs | Features, labels: Int[ArrayLike, " *batch"], *, mask: ArrayLike | None = None
) -> Expectations[Params]:
    """sum_n f(x_n, y_n) and sum_n sum_y p(y | x_n) f(x_n, y), over the labelled examples.

    Args:
        params: The model.
        inputs: `Attributes`, dense `[..., attributes]`, or what `tabulate` gives.
        labels: One label for each example; negative where it is unknown.
        mask: True where an example is kept.

    Returns:
        `(empirical, model)`, each in the shape of the parameters. The gradient of `loss` is the second minus the first.

    >>> [each.bias.tolist() for each in expectations(init(1, 2), jnp.ones((4, 1)), jnp.array([0, 0, 0, 1]))]
    [[3.0, 1.0], [2.0, 2.0]]
    """
    each, sum_features = jax.vjp(lambda params: potentials(params, inputs, mask=mask), params)
    given = one_hot(checked(labels, each.shape[:-1]), each.shape[-1], mask_of(inputs, mask)).astype(each.dtype)
    expected = jnp.exp(log_softmax(each)) * given.sum(-1, keepdims=True)
    return Expectations(*sum_features(given), *sum_features(expected))


@compiled
def entropy(params: Params, inputs: Inputs | Features, *, mask: ArrayLike | None = None) -> Float[Array, " *batch"]:
    """-sum_y p(y | x) log p(y | x).

    Args:
        params: The model.
        inputs: `Attributes`, dense `[..., attributes]`, or what `tabulate` gives.
        mask: True where an example is kept.

    Returns:
        One value for each example, and 0 under the mask. Their mean is the conditional entropy.
    """
    log_probs = log_softmax(potentials(params, inputs, mask=mask))
    terms = -jnp.exp(log_probs) * jnp.where(log_probs == -jnp.inf, 0, log_probs)
    return masked(terms, mask_of(inputs, mask)).sum(-1)
