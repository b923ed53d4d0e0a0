"""The kind `naive_bayes`: counted, and then kept in the log-linear form."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from jcrf.features import all_vectors
from jcrf.fitted import Weights, count_active, pruned
from jcrf.kinds import Fitted, InputError, Job, TrainingSet, chain_defaults
from jcrf.kinds._built_in._log_linear import CANNOT_START, SharedKeys, log_linear

if TYPE_CHECKING:
    from jcrf.training.generative import Estimate, Observations


def fit(job: Job) -> Fitted:
    return fitted(job, observations(job).naive_bayes(job.token_states), "closed_form", weights_per_state=1)


def observations(job: Job) -> Observations:
    """The inputs, with their vectors as they were before `train.precision` rounded them.

    They are standardised only on request: a Gaussian is the same in any unit, and the other distributions read counts.
    """
    from jcrf.training.generative import Observations

    if job.init is not None:
        raise InputError(CANNOT_START)
    data = _training_set(job)
    dense = data.vocabulary.dense
    if job.config.features.standardize is None:
        dense = dense.unscaled()
    if _is_gaussian(job):
        dense = dense._replace(fills=())
    vocabulary = replace(data.vocabulary, dense=dense)
    corpus = dense.gather(job.corpus)
    inputs = data.inputs if corpus.vectors is None else data.inputs._replace(vectors=all_vectors(vocabulary, corpus))
    keys = job.keys
    return Observations(
        vocabulary,
        inputs,
        len(job.states),
        smoothing=keys["smoothing"],
        distribution=keys["distribution"],
        weights=data.weights,
    )


def fitted(job: Job, estimate: Estimate, stop_reason: str, weights_per_state: int) -> Fitted:
    """The end of a fit. Each state has so many weights beside those of the attributes."""
    from jcrf.training import Result

    model = pruned(job.model(estimate.params._asdict(), vocabulary=estimate.vocabulary))
    num_weights = (len(model.vocabulary) + weights_per_state) * len(model.states)
    result = Result(model.params, -estimate.log_likelihood, estimate.steps, stop_reason, [], num_weights)
    vocabulary = _training_set(job).vocabulary
    attributes = len(vocabulary) + len(vocabulary.transitions or ())
    return Fitted(model, result, {"active_weights": count_active(model.params), "attributes": attributes})


def _is_gaussian(job: Job) -> bool:
    """If so, a missing number is summed out, and needs neither a value nor a flag."""
    return job.keys["distribution"] in ("auto", "gaussian")


def _training_set(job: Job) -> TrainingSet:
    return job.training_set(flag_missing=not _is_gaussian(job))


KIND = log_linear(
    fit,
    SharedKeys,
    partial(Weights, are_log_probabilities=True),
    defaults=chain_defaults,
    digest=lambda job: _training_set(job).digest(),
)
