"""log Z, the probabilities of segmentations, segments and labels, and the entropy."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from jcrf._arrays import integers, nan_where
from jcrf._log_space import finite, log_softmax, logsumexp, normalize
from jcrf.chain._internal import sizes, unless_cancelled
from jcrf.semi_markov._ratio import log_ratio
from jcrf.semi_markov._semi_chain import Lattice, SemiChain, each_sequence, parts
from jcrf.semi_markov._sweep import Total, prune, sweep

Labels = Int[ArrayLike, "*batch time"]
First = Bool[ArrayLike, "*batch time"]


@jax.jit  # so that the functions share a trace
def _log_partition(lattice: Lattice) -> Total:
    return sweep(lattice, lambda scores, _: logsumexp(scores, 0))


@jax.jit
def log_partition(s: SemiChain) -> Float[Array, " *batch"]:
    """log Z, over all labelled segmentations.

    Args:
        s: The log-potentials.

    Returns:
        One value for each sequence: 0 for an empty one, and `-inf` where no segmentation is valid.

    >>> one_label = SemiChain(jnp.zeros((5, 1)), jnp.zeros((1, 1)), durations=jnp.zeros((2, 1)))
    >>> round(float(jnp.exp(log_partition(one_label))))  # 5 is a sum of ones and twos in 8 ways
    8
    """
    return each_sequence(lambda lattice: _log_partition(prune(lattice)).sum(), s)


def _given(lattice: Lattice, labels: Array, first: Array) -> Lattice:
    """With only the segmentations that agree. A negative entry agrees with all."""
    agrees = ((labels < 0) | ~lattice.kept)[:, None] | (labels[:, None] == jnp.arange(len(lattice.start)))
    cuts = jnp.where(first[:, None] == jnp.arange(2), -jnp.inf, lattice.cuts)
    return lattice._replace(emissions=jnp.where(agrees, lattice.emissions, -jnp.inf), cuts=cuts)


def _each_labelled(function: Callable[..., Array], s: SemiChain, labels: Labels, first: First) -> Array:
    def one(lattice: Lattice, labels: Array, first: Array) -> Array:
        too_large = (labels >= len(lattice.start)) | (first > 1)
        labels = jnp.where(too_large, -1, labels)  # or no path would agree, and the gradient would be 0 in place of NaN
        return nan_where(function(lattice, labels, first), (lattice.kept & too_large).any())

    time = sizes(parts(s)[0])[:1]
    return each_sequence(one, s, labels=(integers("labels", labels), time), first=(integers("first", first), time))


@jax.jit
def score(s: SemiChain, labels: Labels, first: First) -> Float[Array, " *batch"]:
    """The sum of a segmentation's log-potentials.

    Args:
        s: The log-potentials.
        labels: Each token's label, which is that of its segment.
        first: True at the first token of each segment.

    Returns:
        One score for each sequence. It is `-inf` if a segment is too long, has two labels, or has no beginning. A label
        outside 0..K-1 gives NaN.
    """

    def one(lattice: Lattice, labels: Array, first: Array) -> Array:
        unknown = lattice.kept & ((labels < 0) | (first < 0))
        return nan_where(_log_partition(_given(lattice, labels, first)).sum(), unknown.any())

    return _each_labelled(one, s, labels, first)


@jax.jit
def log_prob(s: SemiChain, labels: Labels, first: First) -> Float[Array, " *batch"]:
    """Log-probability of a segmentation: score - log Z.

    Args:
        s: The log-potentials.
        labels: Each token's label. A negative one is unknown, and is summed out.
        first: True at the first token of each segment. As integers, a negative entry is unknown too.

    Returns:
        One log-probability for each sequence.
    """

    def one(lattice: Lattice, labels: Array, first: Array) -> Array:
        lattice = prune(lattice)
        # One sweep serves the segmentations that agree and all of them.
        both = [jnp.stack([given, jnp.full_like(given, -1)]) for given in (labels, first)]
        totals = jax.vmap(lambda *given: _log_partition(_given(lattice, *given)))(*both)
        difference = Total(*(part - whole for part, whole in totals))
        value = jnp.where(totals.rest[0] == -jnp.inf, -jnp.inf, difference.sum())
        value = unless_cancelled(
            value, lambda: log_ratio(_given(lattice, labels, first), lattice), lattice.kept, lattice.transitions
        )
        return value - lax.stop_gradient(jnp.maximum(value, 0))  # rounding must not give a probability above 1

    return _each_labelled(one, s, labels, first)


@jax.jit
def _expected_counts(lattice: Lattice) -> Lattice:
    """How often a segmentation is expected to use each score, which is the gradient of log Z."""
    scores = prune(lattice)._replace(kept=None)  # type: ignore[arg-type]  # `grad` refuses booleans
    return jax.grad(lambda scores: _log_partition(scores._replace(kept=lattice.kept)).rest)(scores)


@jax.jit
def marginals(s: SemiChain) -> Float[Array, "*batch time label"]:
    """The probabilities of the tokens' labels.

    Args:
        s: The log-potentials.

    Returns:
        Entry `[t, k]` is the probability that position t lies in a segment with the label k; 0 at a deleted position.
    """

    def one(lattice: Lattice) -> Array:
        return jnp.where(lattice.kept[:, None], normalize(_expected_counts(lattice).emissions), 0)

    return each_sequence(one, s)


@jax.jit
def segment_marginals(s: SemiChain) -> Float[Array, "*batch time length label"]:
    """The probabilities of whole segments.

    Args:
        s: The log-potentials.

    Returns:
        Entry `[t, l, k]` is the probability of the segment with the label k that begins at t and has l + 1 tokens.
    """

    def one(lattice: Lattice) -> Array:
        if lattice.segments is None:
            shape = len(lattice.kept), *lattice.durations.shape
            lattice = lattice._replace(segments=jnp.zeros_like(lattice.emissions, shape=shape))
        return _expected_counts(lattice).segments

    return each_sequence(one, s)


@jax.jit
def entropy(s: SemiChain) -> Float[Array, " *batch"]:
    """H = -sum p log p over the labelled segmentations, in nats. It is 0 where none is valid.

    By the chain rule it is the expected sum of the entropies of the sweep's choices, and an expectation is a derivative
    of log Z. Its other form, log Z minus the expected score, cancels in float32.

    Args:
        s: The log-potentials.

    Returns:
        One entropy for each sequence.
    """

    def rewarded(reward: Array, lattice: Lattice) -> Array:
        def combine(scores: Array, _: Array) -> Array:
            log_p = log_softmax(scores, 0)
            return logsumexp(scores, 0) - reward * (jnp.exp(log_p) * finite(log_p)).sum(0)

        return sweep(lattice, combine).rest

    def one(lattice: Lattice) -> Array:
        return jax.grad(rewarded)(jnp.zeros_like(lattice.end, shape=()), prune(lattice))

    return each_sequence(one, s)
