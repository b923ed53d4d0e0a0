"""What the chain CRF and maxent share: the choice of a loss, and training by it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from jcrf.features import encode_flat
from jcrf.fitted import LinearAnswers, Model, PairStates, States, check_labels
from jcrf.kinds import Fitted, InputError, Job, Sets, TrainingSet, chain_defaults
from jcrf.kinds._built_in._log_linear import SharedKeys, train_chain

if TYPE_CHECKING:
    from jcrf.kinds import Config
    from jcrf.schemes import Allowed
    from jcrf.training.chains import Examples, Trained

NOT_SMOOTH = ("hinge", "perceptron")
LEAST_STEPS_AN_EPOCH = 64
"""For those losses, by default. A mean over a few steps is mostly their first, wild weights."""


@dataclass
class LossKeys(SharedKeys):
    loss: Literal["likelihood", "softmax_margin", "hinge", "perceptron"] | None = None
    """The likelihood, or a [margin loss](configs.md#margin-losses). Default: `likelihood`."""
    cost: float | dict[str, dict[str, float]] | None = None
    """Of a wrong label, for `softmax_margin` and `hinge`; or a table of those that are not 1. Default: 1."""


def optimizer(config: Config) -> str:
    """A loss with corners needs minibatches."""
    loss = config.model.own_keys()["loss"]
    train = config.train
    if loss not in NOT_SMOOTH or train.minibatch:
        return train.optimizer
    if "optimizer" in train.model_fields_set:
        raise InputError(f"train.optimizer: lbfgs needs a smooth loss, which {loss} is not; try adagrad")
    if train.l1:
        raise InputError(f"train.l1: needs lbfgs and so a smooth loss, which {loss} is not; try softmax_margin")
    return "adagrad"


def defaults(config: Config, sets: Sets, bias: bool = False) -> dict[str, Any]:
    """The perceptron's loss is least at 0, so a penalty would only take the weights there."""
    found = chain_defaults(config, sets, bias)
    loss = config.model.own_keys()["loss"]
    if loss not in NOT_SMOOTH:
        return found
    batch_size = min(max(len(sets.train) // LEAST_STEPS_AN_EPOCH, 1), config.train.batch_size)
    wanted = {"average": True, "batch_size": batch_size} | ({"l2": 0} if loss == "perceptron" else {})
    return found | {f"train.{key}": value for key, value in wanted.items() if key not in config.train.model_fields_set}


def takes_shares(config: Config) -> bool:
    """The second order finds its states in all the data, and a loss with corners needs minibatches of it."""
    keys = config.model.own_keys()
    return keys.get("order") != 2 and keys["loss"] not in NOT_SMOOTH


def train(job: Job, trained: Trained, order: int = 1) -> Fitted:
    """Train these weights of a chain of this order, by the config's loss."""
    from jcrf.training.chains import LIKELIHOOD, PERCEPTRON, Examples

    keys = job.keys
    data = job.training_set()
    targets = data.targets
    examples = Examples(data.inputs, targets.ids, targets.sets, data.weights, share=data.share)
    allowed = _constraints(job, examples) if keys["constrain_training"] else None
    if keys["loss"] not in (None, "likelihood") and examples.is_partial:
        where = job.corpus.where(int(targets.is_partial.argmax()))
        raise InputError(f"{where}: has a partial label, which needs the loss likelihood, not {keys['loss']}")
    if order == 2:
        targets = targets.second_order(data.inputs.lengths)
    states = targets.states
    if isinstance(states, PairStates):
        examples = Examples(data.inputs, targets.ids, targets.sets, data.weights, parents=states.pairs[:, 1])
        allowed = states.lifted(allowed)
    examples = examples._replace(costs=_costs(keys["loss"], keys["cost"], states), allowed=allowed)

    def to_model(params: dict[str, Any]) -> Model:
        return job.model(states.folded(params) if isinstance(states, PairStates) else params, states, data.vocabulary)

    criterion = PERCEPTRON if keys["loss"] in NOT_SMOOTH else LIKELIHOOD
    return train_chain(_with_encoded_dev(job, data), data, examples, trained, criterion, to_model)


def _with_encoded_dev(job: Job, data: TrainingSet) -> Job:
    """Early stopping scores the dev set many times, with the same attributes."""
    if job.dev_score is None:
        return job
    dtype = float if data.vocabulary.dimensions else job.config.train.precision
    dev = encode_flat(data.vocabulary, job.sets.held_out["dev"], dtype)
    return replace(job, answer=partial(LinearAnswers, encoded=dev))


def _constraints(job: Job, examples: Examples) -> Allowed:
    from jcrf.training.chains import forbidden_token

    allowed = job.states.allowed
    if allowed is None:
        raise InputError("model.constrain_training needs a tag scheme, and the labels obey none; see model.constraints")
    token = forbidden_token(examples, allowed)
    if token is not None:
        raise InputError(
            f"{job.corpus.where(token)}: {job.states.scheme} forbids the label "
            f"{job.corpus.token_labels[token]!r} here, so model.constrain_training cannot train on it"
        )
    return allowed


def _costs(loss: str | None, cost: float | dict[str, dict[str, float]] | None, states: States) -> NDArray[Any] | None:
    """[gold state, other state], for the losses that have a margin."""
    if loss not in ("softmax_margin", "hinge"):
        if cost is not None:
            raise InputError("model.cost has an effect only where model.loss is softmax_margin or hinge")
        return None
    labels = states.labels
    own = states.first_order_ids
    spelling = states.first_order.spelling
    written = own if spelling is None else spelling.usual[own]
    table = np.full((len(labels), len(labels)), cost if isinstance(cost, float) else 1.0)
    for gold, row in cost.items() if isinstance(cost, dict) else ():
        check_labels([gold, *row], labels, "model.cost: the data")
        for label in (gold, *row):
            if labels.index(label) not in written:
                raise InputError(
                    f"model.cost: {label!r} only parts two entities in these labels, and costs what the usual label of "
                    "its type does; name that one, or convert the labels to BIO"
                )
        if row.get(gold):
            raise InputError(f"model.cost: {gold!r} for {gold!r} is no mistake, so it can have no cost")
        if min(row.values(), default=0) < 0:
            raise InputError(f"model.cost.{gold}: should be greater than or equal to 0; got {min(row.values()):g}")
        for other in row.keys() - {gold}:
            table[labels.index(gold), labels.index(other)] = row[other]
    if table.min() < 0:
        raise InputError(f"model.cost: should be greater than or equal to 0; got {table.min():g}")
    costs: NDArray[Any] = table[written][:, written] * (own[:, None] != own)
    return costs
