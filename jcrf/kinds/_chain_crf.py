"""The kind `chain_crf`: templates' attributes, `models.chain_crf` trained on the whole data set at once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from jcrf._errors import InputError
from jcrf._share import WHOLE
from jcrf.data._internal import Sets
from jcrf.features._internal import encode_flat
from jcrf.fitted._log_linear import LinearAnswers, params_for, pruned
from jcrf.fitted._model import Model
from jcrf.fitted._second_order import PairStates, allowed_with, second_order
from jcrf.fitted._weights import Weights, count_active
from jcrf.kinds import _defaults, _losses
from jcrf.kinds._job import Fitted, Job, digest
from jcrf.kinds._kind import Kind, kind_of
from jcrf.schemes import Allowed

if TYPE_CHECKING:
    from jcrf._chain_loss import Criterion, Examples
    from jcrf._config import Config

CANNOT_START = "train.init: only a CRF or maxent can start from a model, and not from a Gaussian or Bernoulli one"


def fit(job: Job, **changes: Any) -> Fitted:
    """`changes` say which weights are trained, in place of the config."""
    from jcrf._chain_loss import LIKELIHOOD, PERCEPTRON, Examples

    _start(job)  # a model that cannot be started from is refused before its features are read
    config, (vocabulary, inputs, targets, weights) = job.config, job._numbers
    model, train = config.model, config.train
    examples = Examples(inputs, targets.ids, targets.sets, weights, share=job.sets.share)
    allowed = _constraints(job, examples) if model.constrain_training else None
    if model.loss not in (None, "likelihood") and examples.is_partial:
        where = job.corpus.where(int((targets.ids >= len(targets.states)).argmax()))
        raise InputError(f"{where}: has a partial label, which needs the loss likelihood, not {model.loss}")
    states: Any = job.states
    fold: Callable[[dict[str, Any]], dict[str, Any]] = dict  # the first order has no parents to fold in
    if model.order == 2:
        if vocabulary.transitions is not None:
            raise InputError(
                "model.order 2 takes no transition templates: its weights belong to pairs of labels already"
            )
        states, ids, sets = second_order(targets, inputs.lengths)
        examples, fold = Examples(inputs, ids, sets, weights, parents=states.pairs[:, 1]), states.folded
        allowed = allowed_with(states.pairs, len(job.states), allowed)
    if train.patience and job._dev_score:
        dev = encode_flat(vocabulary, job.sets.held_out["dev"], float if vocabulary.dimensions else train.precision)
        job = replace(job, _answer=partial(LinearAnswers, encoded=dev))
    examples = examples._replace(costs=_losses.costs(config, states), allowed=allowed)
    criterion = PERCEPTRON if model.loss in _losses.NOT_SMOOTH else LIKELIHOOD
    return minimize(job, examples, criterion, lambda params: job.model(fold(params), states), **changes)


def _constraints(job: Job, examples: Examples) -> Allowed:
    from jcrf._chain_loss import forbidden_token

    if (allowed := job.states.allowed) is None:
        raise InputError("model.constrain_training needs a tag scheme, and the labels obey none; see model.constraints")
    if (token := forbidden_token(examples, allowed)) is not None:
        raise InputError(
            f"{job.corpus.where(token)}: {job.states.scheme} forbids the label "
            f"{(job.corpus.token_labels or ())[token]!r} here, so model.constrain_training cannot train on it"
        )
    return allowed


def minimize(
    job: Job, examples: Examples, criterion: Criterion, model_of: Callable[..., Model], **changes: Any
) -> Fitted:
    """With the weights and the optimiser that the config asks for."""
    import jax

    from jcrf._chain_loss import Trained
    from jcrf.models.chain_crf import Params
    from jcrf.training._internal import chain_problem, conditioned, from_start

    config, start, inputs = job.config, _start(job, examples.num_labels), examples.inputs
    model, train, coordinates = config.model, config.train, None
    trained = Trained(config.features.pairs, model.transitions or "all", model.boundaries, bool(model.bias))
    trained = trained._replace(**changes)
    if job._conditions and examples.share == WHOLE:
        inputs, coordinates = conditioned(inputs, trained.bias, train.l1 or 0, train.l2 or 0)
    if inputs.vectors is not None:
        inputs = inputs._replace(vectors=inputs.vectors.astype(train.precision, copy=False))
    make = partial(
        chain_problem,
        examples._replace(inputs=inputs),
        trained,
        criterion=criterion,
        start=Params(**start) if start else None,
        coordinates=coordinates,
        kernel=train.kernel,
        devices=train.devices,
        batch_size=train.minibatch,
    )
    key = job.vocabulary, trained, model, train.kernel, train.devices, train.minibatch, coordinates and job
    with jax.enable_x64(train.precision == "float64"):
        problem = job.cache("problem", key, make)
        problem = from_start(problem) if train.toward_init else problem
        result = job._solve(problem, lambda params: model_of(params._asdict()))
    fitted = job._fitted(pruned(model_of(result.params._asdict())), result)
    return replace(fitted, sizes=fitted.sizes | {"active_weights": count_active(result.params)})  # before any folding


def _start(job: Job, num_states: int = 0) -> dict[str, Any]:
    """The weights of `train.init`, with zeros for the new attributes and states."""
    if (old := job.init) is None:
        return {}
    if kind_of(old)._weights is None:
        raise InputError(f"train.init: a model of the kind {old.kind} cannot be started from")
    if old.vocabulary.squares or old.vocabulary.binary:
        raise InputError(CANNOT_START)
    if isinstance(old.states, PairStates):
        raise InputError("train.init: a model of order 2 cannot be started from, as its states depend on its data")
    return params_for(job.vocabulary, num_states or len(job.states), old.params["weights"].dtype, **old.params)


def defaults_for(config: Config, sets: Sets) -> dict[str, Any]:
    """Vectors alone get an attribute that is always there."""
    is_bare = not sets.train.columns and sets.train.attributes is None and _defaults.leaves_features_open(config)
    bias = {"features.templates": ["bias"]} if is_bare and not config.model.bias else {}
    return _defaults.of_chains(config, sets) | bias


def log_linear(fit: Callable[[Job], Fitted], defaults: Any, weights: Callable[..., Weights] = Weights) -> Kind:
    """These kinds pass over each other's keys, so that one sweep can compare them."""
    return Kind(
        fit,
        LinearAnswers,
        _refuses=[f"model.{key}" for key in ("states", "order", "loss", "cost")],
        _defaults=defaults,
        _digest=lambda job: digest(job, _start(job).values()),
        inspect=lambda model, count, chosen: weights(model).listing(count, chosen),
        _weights=weights,
    )


def takes_shares(config: Config) -> bool:
    """The second order finds its states in all the data, and a loss with corners needs minibatches of it."""
    return config.model.order != 2 and config.model.loss not in _losses.NOT_SMOOTH


KIND = _losses.offered_by(replace(log_linear(fit, defaults_for), _honours=("model.order",), takes_shares=takes_shares))
