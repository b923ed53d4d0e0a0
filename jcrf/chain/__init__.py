"""Exact inference on linear chains, as pure functions of a `Chain` of log-potentials."""

from jcrf.chain._chain import Chain, constrain, restrict
from jcrf.chain._decoding import viterbi
from jcrf.chain._probability import log_partition, log_prob, marginals, pair_marginals, score

__all__ = [
    "Chain",
    "constrain",
    "log_partition",
    "log_prob",
    "marginals",
    "pair_marginals",
    "restrict",
    "score",
    "viterbi",
]
