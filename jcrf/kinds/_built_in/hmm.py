"""The kind `hmm`: naive Bayes with a Markov chain of labels. Baum-Welch fills in those that are unknown."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from jcrf.kinds import Fitted, InputError, Job, Sets, chain_defaults
from jcrf.kinds._built_in import naive_bayes
from jcrf.kinds._built_in._log_linear import SharedKeys

if TYPE_CHECKING:
    from jcrf.kinds import Config


@dataclass
class Keys(SharedKeys):
    states: int | None = field(default=None, metadata={"ge": 2, "le": 5000})
    """Learn this many states from data with no labels."""


def fit(job: Job) -> Fitted:
    train = job.config.train
    if job.keys["states"]:
        _check_learnable(job)
        estimate = naive_bayes.observations(job).hmm_without_labels(job.seed, train.max_steps, train.tolerance)
        stop_reason = "converged" if estimate.converged else "max_steps"
    else:
        labels = job.token_states
        estimate = naive_bayes.observations(job).hmm(labels, train.max_steps, train.tolerance)
        stop_reason = "baum_welch" if labels.min() < 0 else "closed_form"
    return naive_bayes.fitted(job, estimate, stop_reason, weights_per_state=len(job.states) + 2)


def _check_learnable(job: Job) -> None:
    corpus = job.corpus
    if corpus.lengths.max() == 1:
        raise InputError(
            f"{corpus.source}: each sequence is one token, so an HMM has no steps to learn; name the column that marks "
            "sequences in data.sequence, or if the whole file is one, set data.sequence=file"
        )
    if len(job.states) > corpus.num_tokens:
        raise InputError(f"{corpus.source}: {corpus.num_tokens} tokens are too few for model.states")


def defaults(config: Config, sets: Sets) -> dict[str, Any]:
    """With no labels, a state emits each column as it is."""
    found = chain_defaults(config, sets)
    columns = sets.train.columns
    if config.model.hidden_states and config.leaves_features_open and "text" not in columns:
        found |= {"features.preset": None, "features.templates": [f"{name}[0]" for name in columns]}
    return found


KIND = replace(naive_bayes.KIND, fit=fit, keys=Keys, defaults=defaults)
