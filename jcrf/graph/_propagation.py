"""Loopy and tree-reweighted belief propagation, which are one algorithm: the first gives every factor the weight 1."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jcrf._errors import InputError
from jcrf._log_space import finite, log_softmax, peak
from jcrf.graph._factor_graph import FactorGraph, check
from jcrf.graph._forests import edge_weights
from jcrf.graph._iteration import check_settings, iterate
from jcrf.graph._messages import Messages, reduction, sender, without_peak
from jcrf.graph._terms import Result, Terms, add_rows, is_clique, masked, table_axes, to_result, to_terms, with_gradient

_LOWEST = -1e30  # messages that diverge stop here, so that only a forbidden state reaches -inf


def belief_propagation(
    graph: FactorGraph,
    *,
    max_iterations: int = 200,
    tolerance: float = 1e-5,
    damping: float = 0.5,
    max_product: bool = False,
    unroll: bool = False,
) -> Result:
    """Loopy belief propagation, with the Bethe estimate of log Z. At convergence it is exact on a tree.

    An iteration updates all messages at once: m_fv(y_v) = log sum exp(table_f + sum_{u != v} (belief_u - m_fu)), where
    belief_v = sum_f m_fv. On a tree it needs as many iterations as the longest path along which labels matter.

    Args:
        graph: Any factor graph.
        max_iterations: Static under `jit`.
        tolerance: Stop when no log-message m, with its peak at 0, would change by more than this times 1 + |m|.
        damping: The share of the old log-message in the new one. More helps convergence; 0 is fastest on a tree.
        max_product: Take maxima in place of sums. The marginals are then normalised max-marginals, whose `labels`
            estimate the best labelling, and `log_partition` estimates its score.
        unroll: Run all the iterations, even after convergence. Derivatives of the marginals always do.

    Returns:
        The beliefs as marginals, and the Bethe estimate as `log_partition`.

    References:
        Yedidia, Freeman and Weiss, 2005. Constructing free-energy approximations and generalized belief propagation
        algorithms.

    >>> from jcrf import graph
    >>> result = belief_propagation(graph.from_chain(jnp.zeros((3, 2)), jnp.log(1 + jnp.eye(2))))
    >>> bool(result.converged), round(float(jnp.exp(result.log_partition)))
    (True, 18)
    """
    check_settings(max_iterations, tolerance, damping)
    return _propagate(check(graph), tolerance, damping, max_iterations, max_product, unroll, reweighted=False)


def tree_reweighted(
    graph: FactorGraph,
    *,
    max_iterations: int = 1000,
    tolerance: float = 1e-5,
    damping: float = 0.5,
    max_product: bool = False,
    unroll: bool = False,
) -> Result:
    """Tree-reweighted belief propagation on a pairwise graph: `log_partition` is an upper bound on log Z.

    It splits the score among spanning forests T, and log Z(sum_T p_T score_T) <= sum_T p_T log Z(score_T). The bound
    holds after any number of iterations, and at convergence it is the best for those forests. With `max_product` it
    bounds the best score.

    Args:
        graph: A factor graph with at most two variables to a factor.
        max_iterations: As in `belief_propagation`.
        tolerance: As in `belief_propagation`.
        damping: As in `belief_propagation`.
        max_product: As in `belief_propagation`.
        unroll: As in `belief_propagation`.

    Returns:
        The pseudomarginals, and the bound as `log_partition`.

    References:
        Wainwright, Jaakkola and Willsky, 2005. A new class of upper bounds on the log partition function.
    """
    check_settings(max_iterations, tolerance, damping)
    for number, group in enumerate(check(graph).factors):
        arity = group.variables.shape[1]
        if is_clique(group) and arity > 2:
            raise InputError(
                f"tree-reweighted belief propagation needs a pairwise graph, and factors[{number}] has arity {arity}; "
                "use belief propagation, mean field or Gibbs sampling"
            )
    return _propagate(graph, tolerance, damping, max_iterations, max_product, unroll, reweighted=True)


@functools.partial(jax.jit, static_argnames=("max_iterations", "max_product", "unroll", "reweighted"))
def _propagate(
    graph: FactorGraph,
    tolerance: float,
    damping: float,
    max_iterations: int,
    max_product: bool,
    unroll: bool,
    reweighted: bool,
) -> Result:
    terms = to_terms(graph)
    dtype = terms.unary.dtype
    reduce = reduction(max_product)
    weights = edge_weights(terms) if reweighted else [jnp.ones(1, dtype)] * len(terms.cliques)
    senders = [
        sender(group, weight, max_product, graph.max_states)
        for group, weight in zip(terms.cliques, weights, strict=True)
    ]
    kept = jnp.asarray(damping, dtype)
    shift = peak(terms.unary, 1)
    centred = terms._replace(unary=terms.unary - shift)

    def update(messages: list[Messages]) -> tuple[list[Messages], Array]:
        beliefs = _beliefs(centred, weights, messages)
        updated = []
        residual = jnp.zeros((), dtype)
        for group, source, old in zip(terms.cliques, senders, messages, strict=True):
            outgoing = source.messages_up_to_constants(_to_factors(beliefs, group.variables, old))
            new = [_normalised(message, group.mask) for message in outgoing]
            residual = functools.reduce(jnp.maximum, map(_change, old, new), residual)
            updated.append([(1 - kept) * b + kept * finite(a) for a, b in zip(old, new, strict=True)])
        return updated, residual

    start = [
        [jnp.zeros((size, len(group.variables)), dtype) for size in source.sizes]
        for group, source in zip(terms.cliques, senders, strict=True)
    ]
    messages, report = iterate(update, start, max_iterations, jnp.asarray(tolerance, dtype), unroll)

    # score = sum_v belief_v + sum_f weight_f (table_f / weight_f - sum_v m_fv), whatever the messages are.
    beliefs = _beliefs(centred, weights, messages)
    normalisers = reduce(beliefs, 1)
    beliefs = beliefs - finite(normalisers)[:, None]
    log_partition = (normalisers + shift[:, 0]).sum()
    log_cliques = []
    for group, source, weight, sent in zip(terms.cliques, senders, weights, messages, strict=True):
        incoming = _to_factors(beliefs, group.variables, sent)
        joint = source.joint(incoming)
        axes = tuple(range(joint.ndim - 1))
        share = _edge_bound(source.messages(incoming), sent, incoming) if reweighted else reduce(joint, axes)
        log_partition += masked(weight * share, group.mask).sum()
        log_cliques.append(jnp.moveaxis(log_softmax(joint, axes), -1, 0))

    logs = [jnp.where(log_partition == -jnp.inf, -jnp.inf, part) for part in (log_softmax(beliefs, 1), *log_cliques)]
    marginals, *cliques = map(jnp.exp, logs)
    slopes = [_best_entries(part) for part in logs] if max_product else [marginals, *cliques]
    log_partition = with_gradient(log_partition, terms, slopes[0], slopes[1:])
    return to_result(graph, terms, log_partition, logs[0], cliques, report)


def _beliefs(terms: Terms, weights: Sequence[Array], messages: list[Messages]) -> Array:
    beliefs = terms.unary
    for group, weight, sent in zip(terms.cliques, weights, messages, strict=True):
        for variables, message in zip(group.variables.T, sent, strict=True):
            beliefs = add_rows(beliefs, variables, (weight * message).T)
    return beliefs


def _to_factors(beliefs: Array, variables: Array, sent: Messages) -> Messages:
    """Each variable's belief, less what the factor told it. A state that is ruled out stays so for every factor."""
    return [
        beliefs.at[column, : len(message)].get(mode="clip", wrap_negative_indices=False).T - finite(message)
        for column, message in zip(variables.T, sent, strict=True)
    ]


def _normalised(message: Array, mask: Array | None) -> Array:
    message = without_peak(message)
    message = jnp.where(message == -jnp.inf, message, jnp.maximum(message, _LOWEST))
    return message if mask is None else jnp.where(mask, message, 0)


def _change(old: Array, new: Array) -> Array:
    return jnp.where(new == -jnp.inf, old != new, abs(new - old) / (1 - new)).max()


def _edge_bound(new: Messages, old: Messages, incoming: Messages) -> Array:
    """The most by which summing a leaf out across each edge can raise a forest's log Z, whichever end is the leaf."""
    gains = [jnp.where(q == -jnp.inf, q, b - finite(a)).max(0) for b, a, q in zip(new, old, incoming, strict=True)]
    return jnp.maximum(*gains)


def _best_entries(log_marginals: Array) -> Array:
    """1 at the largest entry of each table, shared among ties: the gradient of a maximum."""
    axes = table_axes(log_marginals)
    return jnp.exp(log_softmax(jnp.where(log_marginals == peak(log_marginals, axes), 0.0, -jnp.inf), axes))
