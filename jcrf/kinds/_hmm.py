"""The kind `hmm`: naive Bayes with a Markov chain of labels. Baum-Welch fills in those that are unknown."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from jcrf._errors import InputError
from jcrf.data._internal import Sets
from jcrf.fitted._model import Model
from jcrf.kinds import _defaults, _naive_bayes
from jcrf.kinds._job import Fitted, Job

if TYPE_CHECKING:
    from jcrf._config import Config


def fit(job: Job) -> Fitted:
    if job.config.model.states:
        return _fit_without_labels(job)
    model = _naive_bayes.counted(job, job._known_states())
    return job._in_closed_form(model, _size(model), "baum_welch" if job._known_states().min() < 0 else "closed_form")


def _size(model: Model) -> int:
    return (len(model.vocabulary) + len(model.states) + 2) * len(model.states)


def _fit_without_labels(job: Job) -> Fitted:
    """The objective is -log p(inputs), of the numbers as the model reads them."""
    from jcrf.kinds import _hidden
    from jcrf.training import Result

    corpus, train, courses = job.corpus, job.config.train, []
    if corpus.lengths.max() == 1:
        raise InputError(
            f"{corpus.source}: each sequence is one token, so an HMM has no steps to learn; name the column that marks "
            "sequences in data.sequence, or if the whole file is one, set data.sequence=file"
        )
    if len(job.states) > corpus.num_tokens:
        raise InputError(f"{corpus.source}: {corpus.num_tokens} tokens are too few for model.states")

    def learn(params: Any, inputs: Any, _: np.ndarray, *limits: Any, **options: Any) -> Any:
        _vocabulary, encoded = _naive_bayes.inputs_of(job)
        labelings = _hidden.starts(encoded, len(job.states), job.seed)
        courses.append(_hidden.learn(params, inputs, labelings, *limits, **options))
        return courses[0].params

    model = _naive_bayes.counted(job, np.zeros(corpus.num_tokens, int), tolerance=train.tolerance, learn=learn)
    _, log_likelihood, steps, converged = courses[0]
    reason = "converged" if converged else "max_steps"
    return job._fitted(model, Result(model.params, -log_likelihood, steps, reason, [], _size(model)))


def _defaults_for(config: Config, sets: Sets) -> dict[str, Any]:
    """With no labels, a state emits each column as it is."""
    defaults, corpus = _defaults.of_chains(config, sets), sets.train
    if config.model.states and _defaults.leaves_features_open(config) and "text" not in corpus.columns:
        defaults |= {"features.preset": None, "features.templates": [f"{name}[0]" for name in corpus.columns]}
    return defaults


KIND = replace(_naive_bayes.KIND, fit=fit, _defaults=_defaults_for, _honours=("model.states",))
