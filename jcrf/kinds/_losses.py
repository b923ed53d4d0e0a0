"""What `model.loss` and `model.cost` ask of a chain's training."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jcrf._errors import InputError, suggestion
from jcrf.data._internal import Sets
from jcrf.fitted._states import States
from jcrf.kinds._kind import Kind

if TYPE_CHECKING:
    from jcrf._config import Config

LOSSES = ("likelihood", "softmax_margin", "hinge", "perceptron")
NOT_SMOOTH = ("hinge", "perceptron")
LEAST_STEPS_AN_EPOCH = 64
"""For those, by default. A mean over a few steps is mostly their first, wild weights."""


def offered_by(kind: Kind) -> Kind:
    def defaults(config: Config, sets: Sets) -> dict[str, Any]:
        from jcrf._config import updated

        return kind._defaults(updated(config, own := _defaults(config, sets)), sets) | own

    return replace(kind, _honours=(*kind._honours, "model.cost"), _losses=LOSSES, _defaults=defaults)


def _defaults(config: Config, sets: Sets) -> dict[str, Any]:
    """A loss with corners needs minibatches. The perceptron's is least at 0, so a penalty would only take it there."""
    loss, train = config.model.loss, config.train
    if loss not in NOT_SMOOTH:
        return {}
    if "optimizer" in train.model_fields_set and not train.minibatch:
        raise InputError(f"train.optimizer: lbfgs needs a smooth loss, which {loss} is not; try adagrad")
    if train.l1:
        raise InputError(f"train.l1: needs lbfgs and so a smooth loss, which {loss} is not; try softmax_margin")
    size = min(max(len(sets.train) // LEAST_STEPS_AN_EPOCH, 1), train.batch_size)
    wanted = {"optimizer": "adagrad", "average": True, "batch_size": size} | ({"l2": 0} if loss == "perceptron" else {})
    return {f"train.{key}": value for key, value in wanted.items() if key not in train.model_fields_set}


def costs(config: Config, states: States) -> np.ndarray | None:
    """[gold state, other state]."""
    given, (base, own), labels = config.model.cost, states._origin, states.labels
    if config.model.loss not in ("softmax_margin", "hinge"):
        if given is not None:
            raise InputError("model.cost has an effect only where model.loss is softmax_margin or hinge")
        return None
    written = own if base.spelling is None else base.spelling.usual[own]
    table = np.full((len(labels),) * 2, given if isinstance(given, float) else 1.0)
    for gold, row in given.items() if isinstance(given, dict) else ():
        if unknown := [label for label in (gold, *row) if label not in labels]:
            raise InputError(f"model.cost: the data has no label {unknown[0]!r}; {suggestion(unknown[0], labels)}")
        if idle := [label for label in (gold, *row) if labels.index(label) not in written]:
            raise InputError(
                f"model.cost: {idle[0]!r} only parts two entities in these labels, and costs what the usual label of "
                "its type does; name that one, or convert the labels to BIO"
            )
        if row.get(gold):
            raise InputError(f"model.cost: {gold!r} for {gold!r} is no mistake, so it can have no cost")
        for other in row.keys() - {gold}:
            table[labels.index(gold), labels.index(other)] = row[other]
    return table[written][:, written] * (own[:, None] != own)
