"""The kind `maxent`: a chain CRF with a bias, and with nothing that joins its tokens."""

from functools import partial

from jcrf.kinds import Fitted, InputError, Job
from jcrf.kinds._built_in import _discriminative
from jcrf.kinds._built_in._log_linear import check_init, log_linear, trained_weights


def fit(job: Job) -> Fitted:
    check_init(job.init)
    if job.training_set().vocabulary.transitions is not None:
        raise InputError("maxent has no transitions, so it takes no transition templates")
    return _discriminative.train(job, trained_weights(job)._replace(transitions="none", boundaries=False))


KIND = log_linear(
    fit,
    _discriminative.LossKeys,
    optimizer=_discriminative.optimizer,
    defaults=partial(_discriminative.defaults, bias=True),
    takes_shares=_discriminative.takes_shares,
)
