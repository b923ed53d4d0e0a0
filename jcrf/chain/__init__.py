"""Exact inference on linear chains, as pure functions of a `Chain` of log-potentials.

Every function takes any batch axes and any mask, treats `-inf` as forbidden, and works under `jit` and `vmap`; the
real-valued ones work under `grad`. Results have the input's precision, and at least that of float32.
"""

from jcrf.chain import textbook
from jcrf.chain._chain import Chain, constrain, restrict
from jcrf.chain._decoding import posterior_decode, sample, top_k, viterbi
from jcrf.chain._information import entropy, kl
from jcrf.chain._losses import add_cost, hinge_loss, perceptron_loss, softmax_margin_loss
from jcrf.chain._probability import log_partition, log_prob, marginals, pair_marginals, score, span_log_prob
from jcrf.chain._sparse import SparseTransitions

__all__ = [
    "Chain",
    "SparseTransitions",
    "add_cost",
    "constrain",
    "entropy",
    "hinge_loss",
    "kl",
    "log_partition",
    "log_prob",
    "marginals",
    "pair_marginals",
    "perceptron_loss",
    "posterior_decode",
    "restrict",
    "sample",
    "score",
    "softmax_margin_loss",
    "span_log_prob",
    "textbook",
    "top_k",
    "viterbi",
]
