"""The skip-chain CRF (Sutton and McCallum, 2004): a chain whose repeated capitalised words are joined."""

from jcrf.kinds import DOCUMENTS, Fitted, InputError, Job, chain_defaults
from jcrf.kinds._built_in import _stacked
from jcrf.kinds._built_in._log_linear import WeightKeys


def chain_jobs(job: Job) -> list[Job]:
    if not len(_stacked.skip_edges(job.corpus)):
        raise InputError(
            f"{job.corpus.source}: no capitalised word is repeated in a document, so there is no skip edge"
        )
    return [job.stage()]


def fit(job: Job) -> Fitted:
    return _stacked.fit(job, chain_jobs(job))


KIND = _stacked.stacked(fit, chain_jobs, WeightKeys, chain_defaults, DOCUMENTS)
