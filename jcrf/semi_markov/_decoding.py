"""The best segmentation, and exact samples: a sweep that chooses one alternative, where that of log Z sums them."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jcrf._errors import check_count
from jcrf._log_space import finite, logsumexp, peak
from jcrf.chain._internal import arguments, batch_shape
from jcrf.semi_markov._semi_chain import Lattice, SemiChain, each_sequence, parts
from jcrf.semi_markov._sweep import Combine, prune, sweep

Labels = Int[Array, "*batch time"]
First = Bool[Array, "*batch time"]


def _chosen(scores: Array, index: Array) -> Array:
    """`scores[index]` along the first axis. Unlike that of `max`, its gradient does not mix tied alternatives."""
    return jnp.where(lax.broadcasted_iota(index.dtype, scores.shape, 0) == index, scores, 0).sum(0)


def _follow(lattice: Lattice, choose: Combine) -> tuple[Array, Array, Array]:
    """The gradient of a sweep of choices is 1 at the scores that were chosen, so it spells the segmentation."""
    lattice = prune(lattice)

    def total(emissions: Array, cuts: Array) -> Array:
        return sweep(lattice._replace(emissions=emissions, cuts=cuts), choose).sum()

    score, (labels, cuts) = jax.value_and_grad(total, (0, 1))(lattice.emissions, lattice.cuts)
    found = lattice.kept & (score > -jnp.inf)
    score = jnp.where(score == -jnp.inf, -jnp.inf, score)  # and the gradient is 0
    return jnp.where(found, lax.argmax(labels, 1, jnp.int32), -1), found & (cuts[:, 0] > 0), score


@jax.jit
def viterbi(s: SemiChain) -> tuple[Labels, First, Float[Array, " *batch"]]:
    """The best segmentation. From the last segment back, ties go to the lowest label and then to the shortest segment.

    Args:
        s: The log-potentials.

    Returns:
        Each token's label, whether it is first in its segment, and the score. Labels are -1, and `first` is false, at a
        deleted position and where no segmentation is valid.
    """

    def best(scores: Array, _: Array) -> Array:
        return _chosen(scores, scores.argmax(0))

    return each_sequence(partial(_follow, choose=best), s)


@partial(jax.jit, static_argnames="num_samples")
def sample(key: PRNGKeyArray, s: SemiChain, num_samples: int | None = None) -> tuple[Labels, First]:
    """Exact, independent samples of segmentations.

    Args:
        key: A random key.
        s: The log-potentials.
        num_samples: How many for each sequence. It is static under `jit`.

    Returns:
        Labels and `first`, as from `viterbi`: `[..., T]`, or `[num_samples, ..., T]`.
    """

    def one(lattice: Lattice, key: PRNGKeyArray) -> tuple[Array, Array]:
        def draw(scores: Array, number: Array) -> Array:
            """The value of the sum, with the gradient of one alternative."""
            index = jax.random.categorical(jax.random.fold_in(key, number), scores - peak(scores, 0), 0)
            drawn = finite(_chosen(scores, index))
            return lax.stop_gradient(logsumexp(scores, 0)) + (drawn - lax.stop_gradient(drawn))

        return _follow(lax.stop_gradient(lattice), draw)[:2]

    draws = () if num_samples is None else (check_count("num_samples", num_samples, least=0),)
    plain, own = parts(s)
    keys = jax.random.split(key, (*draws, *batch_shape(arguments(plain) | own)))
    return each_sequence(one, s, key=(keys, key.shape))
