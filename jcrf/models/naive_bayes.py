"""Naive Bayes: draw a label, then each attribute independently.

p(x, y) = p(y) prod_i p(x_i | y)

Every leading axis of the inputs is a batch axis, so in a sequence each position stands alone.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf._log_space import log_softmax
from jcrf.models import maxent
from jcrf.models._arguments import compiled
from jcrf.models._counting import check_smoothing, frequencies, weighted
from jcrf.models._distributions import (
    Bernoulli,
    Categorical,
    Distribution,
    Gaussian,
    Multinomial,
    checked_distribution,
    initial,
)
from jcrf.models._labels import checked, clamp, log_conditional, log_total, masked, one_hot
from jcrf.models._linear import Inputs, mask_of
from jcrf.models._notices import check_estimate

__all__ = [
    "Bernoulli",
    "Categorical",
    "Gaussian",
    "Multinomial",
    "Params",
    "fit",
    "init",
    "log_joint",
    "log_prob",
    "loss",
    "potentials",
    "to_maxent",
]


class Params(NamedTuple):
    prior: Float[Array, " labels"]
    """log p(y), up to a constant."""
    emissions: Distribution
    """p(x | y)."""


def init(
    num_attributes: int | Sequence[int], num_labels: int, *, distribution: str = "multinomial", unseen: bool = False
) -> Params:
    """A model in which all labels are alike, for `fit` to start from.

    Args:
        num_attributes: How many attributes there are. For `categorical`, the number of symbols, or one such number for
            each slot of a token.
        num_labels: K.
        distribution: `multinomial`, `bernoulli`, `categorical` or `gaussian`.
        unseen: For `categorical`: add a symbol that stands for all others.

    Returns:
        The parameters.
    """
    return Params(jnp.zeros(num_labels), initial(distribution, num_attributes, num_labels, unseen, None))


@compiled
def potentials(params: Params, inputs: Inputs, *, mask: ArrayLike | None = None) -> Float[Array, "*batch labels"]:
    """log p(x, y) for every label.

    Args:
        params: The model.
        inputs: The examples, as the distribution takes them.
        mask: True where an example is kept.

    Returns:
        Scores whose `softmax` is p(y | x), and whose `argmax` is the prediction.
    """
    mask = mask_of(inputs, mask)
    return log_softmax(params.prior) + masked(checked_distribution(params.emissions).log_prob(inputs, mask), mask)


@compiled
def log_joint(
    params: Params, inputs: Inputs, labels: Int[ArrayLike, " *batch"], *, mask: ArrayLike | None = None
) -> Float[Array, " *batch"]:
    """log p(input, label).

    Args:
        params: The model.
        inputs: The examples, as the distribution takes them.
        labels: One label for each example; negative where it is unknown.
        mask: True where an example is kept.

    Returns:
        One value for each example. An unknown label is summed out, which gives log p(input).
    """
    return log_total(clamp(potentials(params, inputs, mask=mask), labels), mask_of(inputs, mask))


@compiled
def log_prob(
    params: Params, inputs: Inputs, labels: Int[ArrayLike, " *batch"], *, mask: ArrayLike | None = None
) -> Float[Array, " *batch"]:
    """log p(label | input).

    Args:
        params: The model.
        inputs: The examples, as the distribution takes them.
        labels: One label for each example; negative where it is unknown.
        mask: True where an example is kept.

    Returns:
        One value for each example: 0 where it is masked, or its label is unknown.
    """
    return log_conditional(potentials(params, inputs, mask=mask), labels, mask_of(inputs, mask))


def loss(
    params: Params, inputs: Inputs, labels: Int[ArrayLike, " *batch"], *, mask: ArrayLike | None = None
) -> Float[Array, ""]:
    """-log p(label | input). `fit` does not minimise this: it maximises `log_joint`.

    Args:
        params: The model.
        inputs: The examples, as the distribution takes them.
        labels: One label for each example; negative where it is unknown.
        mask: True where an example is kept.

    Returns:
        The sum over the examples.
    """
    return -log_prob(params, inputs, labels, mask=mask).sum()


def fit(
    params: Params,
    inputs: Inputs,
    labels: Int[ArrayLike, " *batch"],
    *,
    mask: ArrayLike | None = None,
    weights: Float[ArrayLike, " *batch"] | None = None,
    smoothing: ArrayLike = 1.0,
) -> Params:
    """Estimate by counting. An example whose label is unknown does not count.

    Args:
        params: It gives the distribution and the sizes, and what it forbids stays forbidden.
        inputs: The examples, as the distribution takes them.
        labels: One label for each example; negative where it is unknown.
        mask: True where an example is kept.
        weights: How many times each example counts.
        smoothing: What is added to each count of an attribute. The prior is not smoothed.

    Returns:
        The new parameters.

    >>> params = fit(init(2, 2), jnp.array([[3, 0], [0, 1]]), jnp.array([0, 1]))
    >>> [round(p, 3) for p in jnp.exp(params.emissions.logits[:, 0]).tolist()]
    [0.8, 0.2]
    """
    check_smoothing(smoothing)
    params = _fit(params, inputs, labels, mask_of(inputs, mask), weights, smoothing)
    check_estimate("naive_bayes", params, inputs, mask)
    return params


@compiled
def _fit(
    params: Params,
    inputs: Inputs,
    labels: ArrayLike,
    mask: ArrayLike | None,
    weights: ArrayLike | None,
    smoothing: ArrayLike,
) -> Params:
    *positions, num_labels = jax.eval_shape(potentials, params, inputs).shape
    given = weighted(one_hot(checked(labels, tuple(positions)), num_labels, mask), weights, 1)
    prior = frequencies(given.reshape(-1, num_labels).sum(0), params.prior, 0, jnp.sum)
    return Params(prior, params.emissions.fit(inputs, given, mask, smoothing))


@jax.jit
def to_maxent(params: Params) -> maxent.Params:
    """The maximum entropy model that gives the same p(y | x) from `params.emissions.statistics(inputs)`.

    A Gaussian's terms cancel, so in float32 centre the inputs: means 100 deviations from 0 cost about 0.002.

    Args:
        params: The model.

    Returns:
        That model's parameters.
    """
    weights, bias = params.emissions.linear_form()
    return maxent.Params(weights, bias + log_softmax(params.prior))
