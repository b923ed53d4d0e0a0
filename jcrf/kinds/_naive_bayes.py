"""The kind `naive_bayes`: counted, and then kept in the log-linear form."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jcrf._errors import InputError
from jcrf.features import Vocabulary
from jcrf.features._internal import Encoded, all_vectors
from jcrf.fitted._log_linear import pruned
from jcrf.fitted._model import Model
from jcrf.fitted._weights import Weights
from jcrf.kinds import _chain_crf, _defaults
from jcrf.kinds._job import Fitted, Job, sums_gaps_out
from jcrf.kinds._kind import Kind


def inputs_of(job: Job) -> tuple[Vocabulary, Encoded]:
    """The vocabulary, and the inputs with their vectors as they were before `train.precision` rounded them.

    They are standardised only on request: a Gaussian is the same in any unit, and the other distributions read counts.
    """
    vocabulary = job.vocabulary
    if job.config.features.standardize is None:
        vocabulary = replace(vocabulary, dense=vocabulary.dense.unscaled())
    if sums_gaps_out(job.config):
        vocabulary = replace(vocabulary, dense=vocabulary.dense._replace(fills=()))
    corpus = vocabulary.dense.gather(job.corpus)
    if corpus.vectors is None:
        return vocabulary, job._numbers.inputs
    return vocabulary, job._numbers.inputs._replace(vectors=all_vectors(vocabulary, corpus))


def counted(job: Job, states: np.ndarray, **options: Any) -> Model:
    from jcrf.kinds._estimation import estimate

    if job.init is not None:
        raise InputError(_chain_crf.CANNOT_START)
    model = job.config.model
    vocabulary, params = estimate(
        model.kind,
        *inputs_of(job),
        states,
        len(job.states),
        smoothing=model.smoothing,
        distribution=model.distribution,
        weights=job._numbers.weights,
        max_steps=job.config.train.max_steps,
        **options,
    )
    return pruned(job.model(params._asdict(), vocabulary=vocabulary))


def fit(job: Job) -> Fitted:
    model = counted(job, job._known_states())
    return job._in_closed_form(model, (len(model.vocabulary) + 1) * len(model.states))


KIND: Kind = _chain_crf.log_linear(fit, _defaults.of_chains, partial(Weights, are_log_probabilities=True))
