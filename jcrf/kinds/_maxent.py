"""The kind `maxent`: a chain CRF with a bias, and with nothing that joins its tokens."""

from dataclasses import replace
from functools import partial

from jcrf._errors import InputError
from jcrf.kinds import _chain_crf, _defaults, _losses
from jcrf.kinds._job import Fitted, Job


def fit(job: Job) -> Fitted:
    if job.vocabulary.transitions is not None:
        raise InputError("maxent has no transitions, so it takes no transition templates")
    return _chain_crf.fit(job, transitions="none", boundaries=False)


_KIND = _chain_crf.log_linear(fit, partial(_defaults.of_chains, bias=True))
KIND = _losses.offered_by(replace(_KIND, takes_shares=_chain_crf.takes_shares))
