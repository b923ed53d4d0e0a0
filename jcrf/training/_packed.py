"""The problem of training a chain CRF, on the packed layout and on all devices."""

from functools import cache
from typing import Any

import jax
import numpy as np

from jcrf import _scratch
from jcrf._errors import InputError
from jcrf._kernels.packed import Criterion, Examples, Packer, Trained, likelihood, sure_loss
from jcrf.models.chain_crf import Params
from jcrf.schemes import Allowed
from jcrf.training._conditioning import Coordinates
from jcrf.training._problem import Problem

_TOKENS_PER_DEVICE = 8192
"""With less to do in a step, a device costs more in waiting than it saves."""


def choose_devices(count: int | None, tokens_per_step: float) -> list[Any]:
    """All the devices of all processes; in a single process, as many as were asked for, or as have work to do."""
    devices = jax.devices()
    if count is not None and (count > len(devices) or (jax.process_count() > 1 and count != len(devices))):
        raise InputError(f"{count} devices were asked for, but there are {len(devices)}")
    if jax.process_count() > 1:
        return devices
    return devices[: count or max(1, int(tokens_per_step // _TOKENS_PER_DEVICE))]


def packed_problem(
    examples: Examples,
    trained: Trained,
    *,
    start: Params | None = None,
    allowed: Allowed | None = None,
    devices: int | None = None,
    batch_size: int | None = None,
    coordinates: Coordinates | None = None,
    criterion: Criterion = likelihood,
) -> Problem:
    """The examples are in the `coordinates`, if any are given. The start and the results never are."""
    count, start = len(examples.weights), coordinates.there(start) if coordinates and start else start
    chosen = choose_devices(devices, len(examples.labels) * min(batch_size or count, count) / max(count, 1))
    packer = Packer(examples, trained, chosen, start=start, allowed=allowed, criterion=criterion)
    support, penalised = packer.support, packer.support.penalised().astype(float)
    if coordinates is not None:
        attributes = support.labels.attribute
        penalised[: len(attributes)] /= np.append(coordinates.sizes, [1, 1, 1])[attributes]
    return Problem(
        loss=sure_loss,
        start=np.zeros(len(support), packer.dtype) if start is None else support.flatten(start).astype(packer.dtype),
        penalised=_scratch.put_away(penalised),
        scale=_scratch.put_away(_scale(support.mass())),
        unflatten=(lambda flat: coordinates.back(support.unflatten(flat))) if coordinates else support.unflatten,
        num_examples=examples.share.total(count),
        whole=cache(packer.pack),
        batch=packer.pack,
        plan=packer.reserve,
        learning_rates={"adagrad": 1.5, "adam": 0.05, "sgd": 4.0},
        mesh=packer.mesh,
    )


def _scale(mass: np.ndarray) -> np.ndarray:
    """Part of the way to whitening by the Hessian's diagonal. All the way takes more steps, as attributes overlap.

    Checkpoints hold weights / scale, so a change here needs a new format version of theirs.
    """
    return (1 + 0.4 * np.cbrt(mass)) ** -0.5
