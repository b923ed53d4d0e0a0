"""The linear-chain conditional random field.

score(x, y) = start[y_1] + sum_t (x_t . weights[:, y_t] + bias[y_t]) + sum_t transitions[y_t-1, y_t] + end[y_T]
p(y | x) = exp(score(x, y)) / Z(x)
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf import chain
from jcrf._errors import InputError
from jcrf.models._arguments import check_numeric
from jcrf.models._linear import Inputs, mask_of, scores

__all__ = ["Params", "init", "log_prob", "loss", "potentials"]


class Params(NamedTuple):
    weights: Float[Array, "attributes labels"]
    bias: Float[Array, " labels"]
    transitions: Float[Array, "labels labels"]
    start: Float[Array, " labels"]
    end: Float[Array, " labels"]
    step_weights: Float[Array, "step_attributes labels labels"]
    """Weights of the attributes that see both labels of a step. Most models have none."""


def init(num_attributes: int, num_labels: int, *, num_step_attributes: int = 0) -> Params:
    """All zeros: the loss is convex, so nothing is gained by a random start."""
    k = num_labels
    return Params(*map(jnp.zeros, [(num_attributes, k), (k,), (k, k), (k,), (k,), (num_step_attributes, k, k)]))


def potentials(
    params: Params,
    inputs: Inputs,
    *,
    mask: ArrayLike | None = None,
    step_inputs: Inputs | None = None,
    sequence_ids: ArrayLike | None = None,
) -> chain.Chain:
    """The chain of log-potentials for `Attributes`, or for dense inputs [..., time, attributes].

    `step_inputs` have the same form; those at a position score the step into it. With `sequence_ids` [..., time], a row
    holds several sequences end to end, as in `chain.Chain`.
    """
    mask, steps = mask_of(inputs, mask), None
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
    """log p(labels | inputs). A negative label is unknown, and is summed out.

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
    """The sum of -log p(labels | inputs) over the batch, with no penalty."""
    return -log_prob(params, inputs, labels, mask=mask, step_inputs=step_inputs, sequence_ids=sequence_ids).sum()
