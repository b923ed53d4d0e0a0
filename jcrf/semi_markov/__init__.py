"""Exact inference on chains of labelled segments, as pure functions of a `SemiChain` of log-potentials.

The conventions are `jcrf.chain`'s: any batch axes and any mask, `-inf` as forbidden, `jit`, `vmap` and `grad`, and
results with the input's precision, and at least that of float32.

References:
    Sarawagi and Cohen, 2004. Semi-Markov conditional random fields for information extraction.
"""

from jcrf.semi_markov._decoding import sample, viterbi
from jcrf.semi_markov._probability import entropy, log_partition, log_prob, marginals, score, segment_marginals
from jcrf.semi_markov._semi_chain import SemiChain

__all__ = [
    "SemiChain",
    "entropy",
    "log_partition",
    "log_prob",
    "marginals",
    "sample",
    "score",
    "segment_marginals",
    "viterbi",
]
