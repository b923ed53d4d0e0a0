"""The kind `naive_bayes`: counted, and then kept in the log-linear form."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from jcrf._errors import InputError
from jcrf.features import Vocabulary
from jcrf.features._internal import Encoded, all_vectors
from jcrf.kinds import _chain_crf, _defaults
from jcrf.kinds._job import Fitted, Job, sums_gaps_out
from jcrf.kinds._kind import Kind
from jcrf.kinds._log_linear import pruned
from jcrf.kinds._model import Model
from jcrf.kinds._weights import Weights


def inputs_of(job: Job) -> tuple[Vocabulary, Encoded]:
    """The vocabulary, and the inputs with their vectors as they were before `train.precision` rounded them.

    They are standardised only on request: a Gaussian is the same in any unit, and the other distributions read counts.
    """
    vocabulary = job.vocabulary
    if job._config.features.standardize is None:
        vocabulary = replace(vocabulary, _dense=vocabulary._dense.unscaled())
    if sums_gaps_out(job._config):
        vocabulary = replace(vocabulary, _dense=vocabulary._dense._replace(fills=()))
    corpus = vocabulary._dense.gather(job.corpus)
    if corpus.vectors is None:
        return vocabulary, job._numbers.inputs
    return vocabulary, job._numbers.inputs._replace(vectors=all_vectors(vocabulary, corpus))


def counted(job: Job, states: np.ndarray, **options: Any) -> Model:
    from jcrf.kinds._estimation import estimate

    if job._earlier is not None:
        raise InputError(_chain_crf.CANNOT_START)
    model = job._config.model
    vocabulary, params = estimate(
        model.kind,
        *inputs_of(job),
        states,
        len(job.states),
        smoothing=model.smoothing,
        distribution=model.distribution,
        weights=job._numbers.weights,
        max_steps=job._config.train.max_steps,
        **options,
    )
    return pruned(job._model(params._asdict(), vocabulary=vocabulary))


def fit(job: Job) -> Fitted:
    model = counted(job, job._known_states())
    return job._in_closed_form(model, (len(model.vocabulary) + 1) * len(model.states))


KIND: Kind = _chain_crf.log_linear(fit, _defaults.of_chains, partial(Weights, are_log_probabilities=True))
