"""The linear-chain conditional random field.

score(x, y) = start[y_1] + sum_t (x_t . weights[:, y_t] + bias[y_t]) + sum_t transitions[y_t-1, y_t] + end[y_T]
p(y | x) = exp(score(x, y)) / Z(x)

References:
    Lafferty, McCallum and Pereira, 2001. Conditional random fields: probabilistic models for segmenting and labeling
    sequence data.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf import chain
from jcrf._arrays import AnyArray
from jcrf._errors import InputError
from jcrf.models._arguments import check_numeric
from jcrf.models._linear import Inputs, mask_of, scores

__all__ = ["Params", "init", "log_prob", "loss", "potentials"]


class Params(NamedTuple):
    weights: Float[Array, "attributes labels"]
    bias: Float[Array, " labels"]
    transitions: Float[AnyArray, "labels labels"] | chain.SparseTransitions
    start: Float[Array, " labels"]
    end: Float[Array, " labels"]
    step_weights: Float[Array, "step_attributes labels labels"]
    """Weights of the attributes that see both labels of a step. Most models have none."""


def init(num_attributes: int, num_labels: int, *, num_step_attributes: int = 0) -> Params:
    """All zeros: the loss is convex, so nothing is gained by a random start.

    Args:
        num_attributes: How many attributes see one label.
        num_labels: K.
        num_step_attributes: How many see both labels of a step.

    Returns:
        The parameters.
    """
    k = num_labels
    return Params(
        weights=jnp.zeros((num_attributes, k)),
        bias=jnp.zeros(k),
        transitions=jnp.zeros((k, k)),
        start=jnp.zeros(k),
        end=jnp.zeros(k),
        step_weights=jnp.zeros((num_step_attributes, k, k)),
    )


def potentials(
    params: Params,
    inputs: Inputs,
    *,
    mask: ArrayLike | None = None,
    step_inputs: Inputs | None = None,
    sequence_ids: ArrayLike | None = None,
) -> chain.Chain:
    """The model's log-potentials for these inputs.

    Args:
        params: The model.
        inputs: `Attributes`, or dense `[..., time, attributes]`.
        mask: True where a position is kept.
        step_inputs: In the form of `inputs`. Those at a position score the step into it.
        sequence_ids: `[..., time]`, for rows that hold several sequences end to end, as in `chain.Chain`.

    Returns:
        The chain, for `jcrf.chain`'s functions.
    """
    mask = mask_of(inputs, mask)
    steps = None
    if step_inputs is not None:
        steps = scores(params.step_weights, step_inputs, mask)[..., 1:, :, :]
    elif params.step_weights.shape[-3]:
        raise InputError(f"params.step_weights has shape {params.step_weights.shape}, so step_inputs are needed")
    emissions = scores(params.weights, inputs, mask) + params.bias
    return chain.Chain(
        emissions,
        params.transitions,
        start=params.start,
        end=params.end,
        mask=mask,
        step_transitions=steps,
        sequence_ids=sequence_ids,
    )


def log_prob(
    params: Params,
    inputs: Inputs,
    labels: Int[ArrayLike, "*batch time"],
    *,
    mask: ArrayLike | None = None,
    step_inputs: Inputs | None = None,
    sequence_ids: ArrayLike | None = None,
) -> Float[Array, " *batch"]:
    """log p(labels | inputs).

    Args:
        params: The model.
        inputs: `Attributes`, or dense `[..., time, attributes]`.
        labels: One label for each position. A negative label is unknown, and is summed out.
        mask: True where a position is kept.
        step_inputs: In the form of `inputs`. Those at a position score the step into it.
        sequence_ids: `[..., time]`, for rows that hold several sequences end to end, as in `chain.Chain`.

    Returns:
        One value for each sequence.

    >>> round(float(jnp.exp(log_prob(init(5, 2), jnp.ones((3, 5)), jnp.array([0, 1, -1])))), 3)
    0.25
    """
    check_numeric(labels)
    paths = potentials(params, inputs, mask=mask, step_inputs=step_inputs, sequence_ids=sequence_ids)
    return chain.log_prob(paths, labels)


def loss(
    params: Params,
    inputs: Inputs,
    labels: Int[ArrayLike, "*batch time"],
    *,
    mask: ArrayLike | None = None,
    step_inputs: Inputs | None = None,
    sequence_ids: ArrayLike | None = None,
) -> Float[Array, ""]:
    """-log p(labels | inputs), with no penalty.

    Args:
        params: The model.
        inputs: `Attributes`, or dense `[..., time, attributes]`.
        labels: One label for each position. A negative label is unknown, and is summed out.
        mask: True where a position is kept.
        step_inputs: In the form of `inputs`. Those at a position score the step into it.
        sequence_ids: `[..., time]`, for rows that hold several sequences end to end, as in `chain.Chain`.

    Returns:
        The sum over the batch.
    """
    return -log_prob(params, inputs, labels, mask=mask, step_inputs=step_inputs, sequence_ids=sequence_ids).sum()
