"""The fast loss of a chain CRF on a whole data set, as a `Problem` for a kind's `job.solve`."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from jcrf import _chain_loss, _scratch
from jcrf._chain_loss import (
    LIKELIHOOD,
    PERCEPTRON,
    SEGMENT_LIKELIHOOD,
    Criterion,
    Examples,
    KernelName,
    Segments,
    Trained,
    forbidden_token,
)
from jcrf.models.chain_crf import Params
from jcrf.training._conditioning import Coordinates, precondition
from jcrf.training._problem import Batches, Problem, penalised_from_start

__all__ = [
    "LIKELIHOOD",
    "PERCEPTRON",
    "SEGMENT_LIKELIHOOD",
    "Criterion",
    "Examples",
    "Segments",
    "Trained",
    "chain_problem",
    "forbidden_token",
    "penalised_from_start",
    "precondition",
]


def chain_problem(
    examples: Examples,
    trained: Trained,
    *,
    criterion: Criterion = LIKELIHOOD,
    start: Params | None = None,
    coordinates: Coordinates | None = None,
    kernel: KernelName = "auto",
    devices: int | None = None,
    batch_size: int | None = None,
) -> Problem:
    """The problem of training a chain CRF, whose results are `chain_crf.Params`.

    Args:
        examples: The data set, in the `coordinates` if any are given.
        trained: Which weights may be other than 0.
        criterion: What the scores are judged by.
        start: The parameters to start from, by default 0. They and the results are in the data's own coordinates.
        coordinates: From `precondition`.
        kernel, devices: As the config's `train` keys.
        batch_size: The most sequences in a minibatch, where there are minibatches.
    """
    if coordinates is not None and start is not None:
        start = coordinates.transform(start)
    support = _chain_loss.find_support(examples, trained, start)
    chosen = _chain_loss.choose_kernel(examples, support, criterion, kernel, devices, batch_size)
    penalised = support.penalised().astype(float)
    if coordinates is not None:
        attributes = support.labels.attribute
        penalised[: len(attributes)] /= np.append(coordinates.sizes, [1, 1, 1])[attributes]
    flat_start = np.zeros(len(support)) if start is None else support.flatten(start)
    penalised, scale = map(_scratch.to_memmap, (penalised, _scale(support.mass())))

    def to_params(flat: NDArray[np.floating]) -> Params:
        params = support.unflatten(flat)
        return params if coordinates is None else coordinates.invert(params)

    return Problem(
        loss=_chain_loss.loss,
        start=flat_start.astype(examples.dtype),
        batches=Batches(examples.share.total(len(examples.weights)), chosen.batch, cache(chosen.whole), chosen.mesh),
        penalised=penalised,
        scale=scale,
        to_params=to_params,
        learning_rates={"adagrad": 1.5, "adam": 0.05, "sgd": 4.0},
    )


def _scale(mass: NDArray[np.floating]) -> NDArray[np.floating]:
    """Part of the way to whitening by the Hessian's diagonal. All the way takes more steps, as attributes overlap.

    Checkpoints hold weights / scale, so a change here needs a new format version of theirs.
    """
    return (1 + 0.4 * np.cbrt(mass)) ** -0.5
