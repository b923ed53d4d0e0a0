"""The kind `chain_crf`: a linear-chain CRF on the attributes of templates (Lafferty, McCallum and Pereira, 2001)."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from jcrf.kinds import Fitted, InputError, Job, Sets
from jcrf.kinds._built_in import _discriminative
from jcrf.kinds._built_in._log_linear import check_init, log_linear, trained_weights

if TYPE_CHECKING:
    from jcrf.kinds import Config


@dataclass
class Keys(_discriminative.LossKeys):
    order: int = field(default=1, metadata={"ge": 1, "le": 2})
    """With [2](configs.md#second-order), a label depends on the two before it."""


def fit(job: Job) -> Fitted:
    check_init(job.init)
    order = job.keys["order"]
    if order == 2 and job.training_set().vocabulary.transitions is not None:
        raise InputError("model.order 2 takes no transition templates: its weights belong to pairs of labels already")
    return _discriminative.train(job, trained_weights(job), order)


def defaults(config: Config, sets: Sets) -> dict[str, Any]:
    return _discriminative.defaults(config, sets) | bias_template(config, sets)


def bias_template(config: Config, sets: Sets) -> dict[str, Any]:
    """Vectors alone get an attribute that is always there."""
    is_bare = not sets.train.columns and sets.train.attributes is None and config.leaves_features_open
    return {"features.templates": ["bias"]} if is_bare and not config.model.own_keys()["bias"] else {}


KIND = log_linear(
    fit, Keys, optimizer=_discriminative.optimizer, defaults=defaults, takes_shares=_discriminative.takes_shares
)
