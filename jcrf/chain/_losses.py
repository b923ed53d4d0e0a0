"""Losses that ask the gold path to win by a margin. Each gives a value for each sequence, and needs every label."""

from dataclasses import replace

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf._arrays import integers, nan_where
from jcrf._errors import InputError
from jcrf._log_space import finite
from jcrf.chain._chain import Chain, arguments, batch_shape, sizes
from jcrf.chain._decoding import viterbi
from jcrf.chain._lattice import Lattice, each_sequence, fill, has_invalid_label, path_terms
from jcrf.chain._probability import log_prob

Labels = Int[ArrayLike, "*batch time"]
Cost = Float[ArrayLike, "label label"] | None


def cost_table(cost: Cost, num_labels: int) -> Array:
    """`[gold, other]`. The default is of integers, so that it takes the precision of the scores."""
    table = 1 - jnp.eye(num_labels, dtype=int) if cost is None else jnp.asarray(cost)
    if table.shape != (num_labels, num_labels):
        raise InputError(f"cost has shape {table.shape}, but needs ({num_labels}, {num_labels}), as [gold, other]")
    return table


@jax.jit
def add_cost(chain: Chain, labels: Labels, cost: Cost = None) -> Chain:
    """The chain with `cost[gold, other]` added to each emission.

    Args:
        chain: The log-potentials.
        labels: The gold labels. A negative one is unknown, so nothing has a cost there. One of K or more gives NaN.
        cost: The price of each mistake, as `[gold, other]`. By default a wrong label costs 1.

    Returns:
        The cost-augmented chain.

    >>> add_cost(Chain(jnp.zeros((2, 3)), jnp.zeros((3, 3))), jnp.array([2, -1])).emissions.tolist()
    [[1.0, 1.0, 0.0], [0.0, 0.0, 0.0]]
    """
    labels = integers("labels", labels)
    length, k = sizes(chain)
    batch_shape(arguments(chain) | {"labels": (labels, (length,))})
    emissions = jnp.asarray(chain.emissions)
    emissions = emissions.astype(jnp.promote_types(emissions.dtype, jnp.float32))
    gold = labels[..., None]
    costs = gold != jnp.arange(k) if cost is None else cost_table(cost, k)[labels]  # the default needs no [K, K] table
    costs = jnp.where(gold < 0, 0, costs.astype(emissions.dtype))
    return replace(chain, emissions=emissions + jnp.where(gold >= k, jnp.nan, costs))


@jax.jit
def hinge_loss(chain: Chain, labels: Labels, cost: Cost = None) -> Float[Array, " *batch"]:
    """max_y (score(y) + cost(labels, y)) - score(labels): the loss of a structured SVM.

    Args:
        chain: The log-potentials.
        labels: The gold label of each position.
        cost: The price of each mistake, as `[gold, other]`. By default a wrong label costs 1.

    Returns:
        One loss for each sequence. It is `+inf`, with gradient 0, if the labels are forbidden, and NaN if a kept
        position's label is outside 0..K-1.

    References:
        Taskar, Guestrin and Koller, 2003. Max-margin Markov networks.
    """
    return perceptron_loss(add_cost(chain, labels, cost), labels) + _gold_cost(chain, labels, cost)


@jax.jit
def softmax_margin_loss(chain: Chain, labels: Labels, cost: Cost = None) -> Float[Array, " *batch"]:
    """log sum_y exp(score(y) + cost(labels, y)) - score(labels): the hinge loss made smooth, so L-BFGS can use it.

    Args:
        chain: The log-potentials.
        labels: The gold label of each position.
        cost: The price of each mistake, as `[gold, other]`. By default a wrong label costs 1.

    Returns:
        One loss for each sequence, as in `hinge_loss`.

    References:
        Gimpel and Smith, 2010. Softmax-margin CRFs: training log-linear models with cost functions.
    """
    loss = _gold_cost(chain, labels, cost) - log_prob(add_cost(chain, labels, cost), labels)
    is_invalid = each_sequence(has_invalid_label, chain, labels=(integers("labels", labels), sizes(chain)[:1]))
    return nan_where(loss, is_invalid)


@jax.jit
def perceptron_loss(chain: Chain, labels: Labels) -> Float[Array, " *batch"]:
    """max_y score(y) - score(labels). A step down its gradient is the perceptron's update.

    Args:
        chain: The log-potentials.
        labels: The gold label of each position.

    Returns:
        One loss for each sequence, as in `hinge_loss`.

    References:
        Collins, 2002. Discriminative training methods for hidden Markov models.
    """

    def one(lattice: Lattice, labels: Array, best: Array, best_score: Array) -> Array:
        gold = fill(lattice, labels)
        shifts = lax.stop_gradient(jnp.take_along_axis(lattice.emissions, gold[:, None], 1)[:, 0])  # they would cancel
        ours = path_terms(lattice, gold, finite(shifts))
        theirs = path_terms(lattice, fill(lattice, best), finite(shifts))
        # Position by position, since the two scores of a long chain would cancel.
        loss = jnp.where(ours.sum() == -jnp.inf, jnp.inf, (theirs - ours).sum())
        return nan_where(loss, has_invalid_label(lattice, labels) | jnp.isnan(best_score))

    time = sizes(chain)[:1]
    best, best_score = viterbi(lax.stop_gradient(chain))
    return each_sequence(
        one, chain, labels=(integers("labels", labels), time), best=(best, time), best_score=(best_score, ())
    )


def _gold_cost(chain: Chain, labels: Labels, cost: Cost) -> Array | int:
    """What `add_cost` adds to the gold path. It is 0 unless a right label has a cost."""
    if cost is None:
        return 0

    def one(lattice: Lattice, labels: Array) -> Array:
        costs = jnp.diag(cost_table(cost, lattice.num_labels))[labels]
        return jnp.where(lattice.kept, costs, 0).sum().astype(lattice.start.dtype)

    return each_sequence(one, chain, labels=(integers("labels", labels), sizes(chain)[:1]))
