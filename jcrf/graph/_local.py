"""Each variable given the labels of all the others."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf._log_space import finite, log_softmax
from jcrf.graph._coloring import check_colors, colored, sweep
from jcrf.graph._factor_graph import FactorGraph, check, check_labels
from jcrf.graph._iteration import check_settings, iterate
from jcrf.graph._terms import Terms, add_rows, masked, to_decoded, to_terms


def log_conditionals(graph: FactorGraph, labels: Int[ArrayLike, " variables"]) -> Float[Array, "variables states"]:
    """Each variable's distribution given the labels of all the others, as in the pseudolikelihood.

    Args:
        graph: Any factor graph.
        labels: One state for each variable. A factor is left out if another of its labels is negative.

    Returns:
        log p(y_v = k | the other labels), for all v and k.
    """
    return _log_conditionals(graph, check_labels(check(graph), labels, "labels"))


@jax.jit
def _log_conditionals(graph: FactorGraph, labels: Array) -> Array:
    terms = to_terms(graph)
    allowed, forbidden = local_scores(terms, labels)
    conditionals = log_softmax(jnp.where(forbidden > 0, -jnp.inf, allowed), 1)
    return jnp.where(terms.valid & jnp.all(labels < graph.num_states), conditionals, jnp.nan)


def local_search(
    graph: FactorGraph,
    labels: Int[ArrayLike, " variables"],
    *,
    colors: Int[ArrayLike, " variables"] | None = None,
    max_iterations: int = 100,
) -> tuple[Int[Array, " variables"], Float[Array, ""]]:
    """Improve a labelling one variable at a time, by iterated conditional modes. It never lowers the score.

    Args:
        graph: Any factor graph.
        labels: Where to start, such as the `labels` of an approximate result. Negative ones are filled in.
        colors: A `coloring` of the graph. By default one is computed.
        max_iterations: The most sweeps over all the variables.

    Returns:
        The labels and their score. If it finds no allowed labelling, which does not show that there is none, they are
        -1 and `-inf`.

    References:
        Besag, 1986. On the statistical analysis of dirty pictures.
    """
    check_settings(max_iterations, 0)
    labels = check_labels(check(graph), labels, "labels")
    return _local_search(graph, labels, check_colors(graph, colors), max_iterations)


@jax.jit
def _local_search(graph: FactorGraph, labels: Array, colors: Array | None, max_iterations: int) -> tuple[Array, Array]:
    terms, colors = colored(graph, colors)
    terms = terms._replace(valid=terms.valid & jnp.all(labels < graph.num_states))

    def propose(labels: Array) -> Array:
        return least_forbidden(*local_scores(terms, labels)).argmax(1).astype(jnp.int32)

    def update(labels: Array) -> tuple[Array, Array]:
        new = sweep(propose, labels, colors)
        return new, jnp.any(new != labels)

    labels, _ = iterate(update, labels.astype(jnp.int32), max_iterations, jnp.zeros(()), unroll=False)
    return to_decoded(terms, labels)


def local_scores(terms: Terms, labels: Int[Array, " variables"]) -> tuple[Array, Array]:
    """For each state of each variable, the others fixed: the sum of its finite log-potentials, and how many are -inf.

    The variable's own table is in the sum even where it is -inf, so that nothing ever overrides evidence.
    """
    allowed = terms.unary
    forbidden = jnp.zeros_like(terms.unary)
    for group in terms.cliques:
        is_known = labels[group.variables] >= 0
        for slot, column in enumerate(group.variables.T):
            others_known = jnp.delete(is_known, slot, axis=1).all(1)
            counts = others_known if group.mask is None else others_known & group.mask
            values = masked(group.given_others(labels, slot, terms.unary.shape[1]), counts)
            allowed = add_rows(allowed, column, finite(values))
            forbidden = add_rows(forbidden, column, (values == -jnp.inf).astype(values.dtype))
    return allowed, forbidden


def least_forbidden(allowed: Array, forbidden: Array) -> Array:
    """The scores of the states that break the fewest constraints, which once a labelling is allowed is none."""
    forbidden = jnp.where(allowed == -jnp.inf, jnp.inf, forbidden)
    return jnp.where(forbidden == forbidden.min(1, keepdims=True), allowed, -jnp.inf)
