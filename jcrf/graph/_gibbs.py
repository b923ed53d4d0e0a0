"""Gibbs sampling, in which all the variables of one color move at once."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from jcrf._errors import check_count
from jcrf._log_space import log
from jcrf.graph._coloring import check_colors, colored, sweep
from jcrf.graph._factor_graph import FactorGraph, check
from jcrf.graph._local import least_forbidden, local_scores
from jcrf.graph._terms import Result, Terms, to_result, total_score


def gibbs(
    key: PRNGKeyArray,
    graph: FactorGraph,
    num_samples: int = 1000,
    *,
    colors: Int[ArrayLike, " variables"] | None = None,
    num_chains: int = 8,
    burn_in: int = 200,
    tolerance: float = 0.02,
) -> Result:
    """Marginals as frequencies among the samples of independent Gibbs chains.

    Each chain starts at random. Samples from before it reaches an allowed labelling are not counted.

    Args:
        key: A random key.
        graph: Any factor graph.
        num_samples: How many each chain draws, a sweep over all the variables apart.
        colors: A `coloring` of the graph. By default one is computed.
        num_chains: At least 2. It is static under `jit`.
        burn_in: How many sweeps to discard first.
        tolerance: The largest residual that counts as converged.

    Returns:
        The marginals, with `None` as `log_partition`. The residual is the largest standard error of a marginal, from
        the spread between the chains. It is large where they stick in different modes, but it cannot show a mode that
        all of them miss.

    References:
        Geman and Geman, 1984. Stochastic relaxation, Gibbs distributions, and the Bayesian restoration of images.
    """
    check_count("num_samples", num_samples, 1)
    check_count("num_chains", num_chains, 2)
    check_count("burn_in", burn_in, 0)
    return _gibbs(key, graph, check_colors(check(graph), colors), tolerance, num_samples, num_chains, burn_in)


def gibbs_sample(
    key: PRNGKeyArray,
    graph: FactorGraph,
    num_samples: int = 1000,
    *,
    colors: Int[ArrayLike, " variables"] | None = None,
    burn_in: int = 200,
) -> Int[Array, "samples variables"]:
    """One Gibbs chain's samples, a sweep apart and so not independent.

    Args:
        key: A random key.
        graph: Any factor graph.
        num_samples: How many to draw. It is static under `jit`.
        colors: A `coloring` of the graph. By default one is computed.
        burn_in: How many sweeps to discard first.

    Returns:
        The samples; -1 until the chain has reached an allowed labelling.
    """
    check_count("num_samples", num_samples, 1)
    check_count("burn_in", burn_in, 0)
    return _gibbs_sample(key, graph, check_colors(check(graph), colors), num_samples, burn_in)


def _chain(key: Array, terms: Terms, colors: Array) -> tuple[Array, Callable[[Array, Array], tuple[Array, Array]]]:
    """A chain's first labels, and its sweep number n, which also says whether the new labels are allowed."""
    start_key, key = jax.random.split(key)

    def advance(labels: Array, number: Array) -> tuple[Array, Array]:
        # A variable moves once in a sweep, so one draw of noise serves all the colors.
        noise = jax.random.gumbel(jax.random.fold_in(key, number), terms.unary.shape, terms.unary.dtype)

        def propose(labels: Array) -> Array:
            return (least_forbidden(*local_scores(terms, labels)) + noise).argmax(1).astype(labels.dtype)

        labels = sweep(propose, labels, colors)
        return labels, terms.valid & (total_score(terms, labels) > -jnp.inf)

    return jax.random.categorical(start_key, jnp.where(terms.unary == -jnp.inf, -jnp.inf, 0.0)), advance


@functools.partial(jax.jit, static_argnames=("num_samples", "burn_in"))
def _gibbs_sample(key: Array, graph: FactorGraph, colors: Array | None, num_samples: int, burn_in: int) -> Array:
    start, advance = _chain(key, *colored(graph, colors))

    def record(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        labels, samples = carry
        labels, allowed = advance(labels, number)
        return labels, samples.at[jnp.maximum(number - burn_in, 0)].set(jnp.where(allowed, labels, -1))

    samples = jnp.zeros((num_samples, len(start)), start.dtype)
    return jax.lax.fori_loop(0, burn_in + num_samples, record, (start, samples))[1]


@functools.partial(jax.jit, static_argnames="num_chains")
def _gibbs(
    key: Array, graph: FactorGraph, colors: Array | None, tolerance: float, samples: int, num_chains: int, burn_in: int
) -> Result:
    terms, colors = colored(graph, colors)
    dtype = terms.unary.dtype

    def run(clique_counts: list[Array], key: Array) -> tuple[list[Array], Array]:
        start, advance = _chain(key, terms, colors)

        def count(number: Array, carry: tuple[Array, list[Array]]) -> tuple[Array, list[Array]]:
            labels, counts = carry
            labels, allowed = advance(labels, number)
            kept = (allowed & (number >= burn_in)).astype(jnp.int32)
            selected = [[labels], *(group.selected(labels) for group in terms.cliques)]
            pairs = zip(counts, selected, strict=True)
            return labels, [table.at[jnp.arange(len(table)), *entry].add(kept) for table, entry in pairs]

        counts = [jnp.zeros(terms.unary.shape, jnp.int32), *clique_counts]
        _, counts = jax.lax.fori_loop(0, burn_in + samples, count, (start, counts))
        return counts[1:], counts[0].astype(dtype)

    zeros = [jnp.zeros((len(variables), *tables.shape[1:]), jnp.int32) for variables, tables, _ in terms.cliques]
    clique_counts, counts = jax.lax.scan(run, zeros, jax.random.split(key, num_chains))
    kept = counts[:, 0].sum(1)
    total = jnp.maximum(kept.sum(), 1)
    spread = jnp.std(counts / kept[:, None, None], axis=0, ddof=1).max() / num_chains**0.5
    residual = jnp.where(kept.all(), spread, jnp.inf)
    cliques = [part / total for part in clique_counts]
    report = residual <= tolerance, burn_in + samples, residual
    result = to_result(graph, terms, total, log(counts.sum(0) / total), cliques, report)
    return result._replace(log_partition=None)  # type: ignore[arg-type]  # the one method with no estimate
