"""The problem of training a chain CRF."""

from functools import cache

import numpy as np

from jcrf import _chain_loss, _scratch
from jcrf._chain_loss import LIKELIHOOD, Criterion, Examples, KernelName, Trained
from jcrf.models.chain_crf import Params
from jcrf.training._conditioning import Coordinates
from jcrf.training._problem import Problem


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
    """The examples are in the `coordinates`, if any are given. The start and the results never are."""
    if coordinates is not None and start is not None:
        start = coordinates.there(start)
    support = _chain_loss.find_support(examples, trained, start)
    chosen = _chain_loss.choose_kernel(examples, support, criterion, kernel, devices, batch_size)
    penalised = support.penalised().astype(float)
    if coordinates is not None:
        attributes = support.labels.attribute
        penalised[: len(attributes)] /= np.append(coordinates.sizes, [1, 1, 1])[attributes]
    flat_start = np.zeros(len(support)) if start is None else support.flatten(start)
    return Problem(
        loss=_chain_loss.loss,
        start=flat_start.astype(examples.dtype),
        penalised=_scratch.put_away(penalised),
        scale=_scratch.put_away(_scale(support.mass())),
        unflatten=(lambda flat: coordinates.back(support.unflatten(flat))) if coordinates else support.unflatten,
        num_examples=examples.share.total(len(examples.weights)),
        whole=cache(chosen.whole),
        batch=chosen.batch,
        learning_rates={"adagrad": 1.5, "adam": 0.05, "sgd": 4.0},
        mesh=chosen.mesh,
    )


def _scale(mass: np.ndarray) -> np.ndarray:
    """Part of the way to whitening by the Hessian's diagonal. All the way takes more steps, as attributes overlap.

    Checkpoints hold weights / scale, so a change here needs a new format version of theirs.
    """
    return (1 + 0.4 * np.cbrt(mass)) ** -0.5
