"""Exact inference by variable elimination: one pass up the junction tree, and one down."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jcrf._arrays import AnyArray, is_concrete
from jcrf._errors import InputError, check_count
from jcrf._log_space import finite, log, log_softmax, logsumexp, normalize, peak
from jcrf.graph import _plan
from jcrf.graph._factor_graph import FactorGraph, Potts, check, condition, with_full_tables
from jcrf.graph._plan import Operations, Plan, given_size, table_shapes
from jcrf.graph._terms import (
    Result,
    Terms,
    is_clique,
    masked,
    table_axes,
    to_decoded,
    to_result,
    to_terms,
    with_gradient,
)


def exact(graph: FactorGraph, plan: Plan | None = None) -> Result:
    """Exact inference, by variable elimination on a junction tree.

    Args:
        graph: Any factor graph.
        plan: From `plan`. Without it one is made, for which the graph's structure must not be traced.

    Returns:
        log Z = log sum_y exp score(y), and the marginals of all variables and factors.

    >>> from jcrf import graph
    >>> triangle = graph.from_edges(jnp.zeros((3, 2)), [[0, 1], [1, 2], [2, 0]], jnp.log(1 + jnp.eye(2)))
    >>> round(float(jnp.exp(exact(triangle).log_partition)))
    28
    """
    return _exact(graph, _fitting(graph, plan))


def log_evidence(graph: FactorGraph, evidence: Int[AnyArray, " variables"], plan: Plan) -> Float[Array, ""]:
    """log p(evidence), exactly. The two log Z are subtracted term by term, as on a large graph their sums cancel."""
    return _log_evidence(graph, evidence, _fitting(graph, plan))


def decode(graph: FactorGraph, plan: Plan | None = None) -> tuple[Int[Array, " variables"], Float[Array, ""]]:
    """The likeliest labelling (MAP), exactly.

    Args:
        graph: Any factor graph.
        plan: From `plan`. Without it one is made, for which the graph's structure must not be traced.

    Returns:
        The labels and their score; -1 and `-inf` if no labelling is allowed.
    """
    return _decode(graph, _fitting(graph, plan))


def sample(
    key: PRNGKeyArray, graph: FactorGraph, num_samples: int | None = None, *, plan: Plan | None = None
) -> Int[Array, "*samples variables"]:
    """Exact, independent samples.

    Args:
        key: A random key.
        graph: Any factor graph.
        num_samples: How many to draw. It is static under `jit`.
        plan: From `plan`. Without it one is made, for which the graph's structure must not be traced.

    Returns:
        Labels `[V]`, or `[num_samples, V]`; -1 if no labelling is allowed.
    """
    count = 1 if num_samples is None else check_count("num_samples", num_samples, 0)
    labels = _sample(key, graph, _fitting(graph, plan), count)
    return labels[0] if num_samples is None else labels


def _fitting(graph: FactorGraph, plan: Plan | None) -> Plan:
    if plan is None:
        return _plan.plan(graph)
    if not isinstance(plan, Plan):
        raise InputError(f"plan must come from graph.plan, and this is of type {type(plan).__name__}")
    if table_shapes(check(graph)) != plan.shapes:
        raise InputError(f"the plan is for a graph with tables of shapes {plan.shapes}, not {table_shapes(graph)}")
    fits = _fits(graph, plan)
    if is_concrete(fits) and not fits:
        raise InputError("the plan is for a graph with other variables or factors; make one for this graph")
    return plan


def _fits(graph: FactorGraph, plan: Plan) -> Array | np.bool:
    fits = (graph.num_states <= plan.num_states).all()
    for (variables, _, mask), planned in zip(filter(is_clique, graph.factors), plan.variables, strict=True):
        same = (variables == planned).all(1)
        fits &= (same if mask is None else same | (mask == 0)).all()
    return fits


def _planned_terms(graph: FactorGraph, plan: Plan) -> Terms:
    unary, cliques, valid = to_terms(with_full_tables(graph))
    agrees = (plan.evidence[:, None] < 0) | (plan.evidence[:, None] == jnp.arange(graph.max_states))
    return Terms(jnp.where(agrees, unary, -jnp.inf), cliques, valid & _fits(graph, plan))


def _row(plan: Plan, number: Array) -> Operations:
    return jax.tree.map(lambda part: part[number], plan.operations)


def _read(buffer: Array, peaks: Array, operation: Operations, digits: Array, states: int) -> tuple[Array, Array]:
    """Where an operation's inputs lie `[M, K, B]` for B labellings `[W, B]` of its scope, and their sum `[K, B]`."""
    starts = operation.offsets[:, None] + (operation.strides[:-1, :, None] * digits[:, None, :]).sum(0, dtype=jnp.int32)
    state = jnp.arange(states, dtype=jnp.int32)[:, None]
    indices = starts[:, None, :] + operation.strides[-1][:, None, None] * jnp.minimum(state, operation.states - 1)
    values = buffer.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)
    total = functools.reduce(jnp.add, values - finite(peaks[operation.sources])[:, None, None])
    return indices, jnp.where(state < operation.states, total, -jnp.inf)


def _read_chunk(buffer: Array, peaks: Array, plan: Plan, chunk: AnyArray) -> tuple[Array, Array, AnyArray]:
    """As `_read`, for one chunk of a message, and where that chunk lies. Past the message's end the sum is -inf."""
    operation = _row(plan, chunk[0])
    entry = chunk[1] + jnp.arange(plan.chunk_size, dtype=jnp.int32)
    lengths = jnp.cumprod(operation.radices, dtype=jnp.int32)
    place_values = lengths // operation.radices
    digits = jax.lax.rem(jax.lax.div(entry[None], place_values[:, None]), operation.radices[:, None])
    indices, total = _read(buffer, peaks, operation, digits, plan.shapes[0][1])
    return indices, jnp.where(entry < lengths[-1], total, -jnp.inf), operation.output + chunk[1]


def _collect(terms: Terms, plan: Plan, reduce: Callable[[Array, int], Array]) -> tuple[Array, Array, Array]:
    """The upward pass: the buffer of tables and messages, each message's largest entry, and the terms of log Z.

    A table or message is read with its largest entry taken off, which keeps float32 accurate. Those are the terms.
    """
    tables = [terms.unary]
    for (_, table, mask), shape in zip(terms.cliques, plan.shapes[1:], strict=True):
        tables.append(masked(jnp.broadcast_to(table, shape), mask))
    shifts = [peak(table, table_axes(table)) for table in tables]
    given, _ = ravel_pytree([table - shift for table, shift in zip(tables, shifts, strict=True)])
    buffer = jnp.pad(given, (1, plan.buffer_size - 1 - len(given)))
    peaks = jnp.full(len(plan.operations.variable) + 1, -jnp.inf, buffer.dtype).at[-1].set(0)

    def write(carry: tuple[Array, Array], chunk: AnyArray) -> tuple[tuple[Array, Array], None]:
        buffer, peaks = carry
        _, total, start = _read_chunk(buffer, peaks, plan, chunk)
        message = reduce(total, 0)
        # A chunk may overrun its message, but only into those that are still to be written.
        buffer = jax.lax.dynamic_update_slice(buffer, message, [start])
        return (buffer, peaks.at[chunk[0]].max(jax.lax.stop_gradient(message).max())), None

    (buffer, peaks), _ = jax.lax.scan(write, (buffer, peaks), plan.chunks)
    return buffer, peaks, jnp.concatenate([peaks, *map(jnp.ravel, shifts)])


def _distribute(buffer: Array, peaks: Array, plan: Plan) -> list[Array]:
    """The downward pass: p(clique) = p(scope) p(variable | scope), summed onto each of the operation's inputs."""

    def spread(marginals: Array, chunk: AnyArray) -> tuple[Array, None]:
        indices, total, start = _read_chunk(buffer, peaks, plan, chunk)
        joint = jax.lax.dynamic_slice(marginals, [start], [plan.chunk_size]) * jnp.exp(log_softmax(total, 0))
        return marginals.at[indices].add(joint, mode="promise_in_bounds", wrap_negative_indices=False), None

    at_roots = jnp.zeros_like(buffer).at[plan.roots].set(1)
    marginals, _ = jax.lax.scan(spread, at_roots, plan.chunks, reverse=True)
    _, unravel = ravel_pytree([jnp.zeros(shape, buffer.dtype) for shape in plan.shapes])
    tables = unravel(marginals[1 : given_size(plan.shapes)])
    # Rounding accumulates down a deep tree, mostly as a common factor.
    return [normalize(table, table_axes(table)) for table in tables]


def _backtrack(buffer: Array, peaks: Array, plan: Plan, noise: Float[Array, "variables states samples"]) -> Array:
    """From the last variable to the first, take the best state given those taken. Gumbel noise makes that a sample."""
    count, states, samples = noise.shape

    def choose(labels: Array, operation: Operations) -> tuple[Array, None]:
        _, total = _read(buffer, peaks, operation, labels[operation.scope], states)
        best = jnp.argmax(total + noise.at[operation.variable].get(mode="clip"), axis=0)
        return labels.at[operation.variable].set(best.astype(labels.dtype)), None

    labels, _ = jax.lax.scan(choose, jnp.zeros((count + 1, samples), jnp.int32), plan.operations, reverse=True)
    return jnp.where(plan.evidence < 0, labels[:-1].T, plan.evidence)


def _sum_product(terms: Terms, plan: Plan) -> tuple[Array, list[Array]]:
    """The terms of log Z; and the marginals of the variables, and of each group of cliques."""
    buffer, peaks, log_terms = _collect(terms, plan, logsumexp)
    return log_terms, [jnp.where(log_terms.sum() == -jnp.inf, 0, part) for part in _distribute(buffer, peaks, plan)]


@jax.jit
def _exact(graph: FactorGraph, plan: Plan) -> Result:
    terms = _planned_terms(graph, plan)
    log_terms, (marginals, *cliques) = _sum_product(terms, plan)
    log_partition = with_gradient(log_terms.sum(), terms, marginals, cliques)
    result = to_result(with_full_tables(graph), terms, log_partition, log(marginals), cliques, (True, 1, 0))
    factor_marginals = [
        jnp.trace(tables, axis1=1, axis2=2) if isinstance(group, Potts) else tables
        for group, tables in zip(graph.factors, result.factor_marginals, strict=True)
    ]
    return result._replace(factor_marginals=tuple(factor_marginals))


@jax.jit
def _log_evidence(graph: FactorGraph, evidence: Array, plan: Plan) -> Array:
    whole = _planned_terms(graph, plan)
    part = _planned_terms(condition(graph, evidence), plan)
    unaries = jnp.stack([part.unary, whole.unary])
    both = jax.vmap(lambda unary: _sum_product(whole._replace(unary=unary), plan))(unaries)
    is_impossible = both[0][0].sum() == -jnp.inf
    log_terms, (marginals, *cliques) = jax.tree.map(lambda pair: pair[0] - pair[1], both)
    value = with_gradient(log_terms.sum(), whole, marginals, cliques)
    return jnp.where(part.valid, jnp.where(is_impossible, -jnp.inf, value), jnp.nan)


@jax.jit
def _decode(graph: FactorGraph, plan: Plan) -> tuple[Array, Array]:
    terms = _planned_terms(graph, plan)
    buffer, peaks, _ = _collect(jax.lax.stop_gradient(terms), plan, jnp.max)
    no_noise = jnp.zeros_like(terms.unary)[..., None]
    return to_decoded(terms, _backtrack(buffer, peaks, plan, no_noise)[0])


@functools.partial(jax.jit, static_argnames="num_samples")
def _sample(key: Array, graph: FactorGraph, plan: Plan, num_samples: int) -> Array:
    terms = jax.lax.stop_gradient(_planned_terms(graph, plan))
    buffer, peaks, log_terms = _collect(terms, plan, logsumexp)
    noise = jax.random.gumbel(key, (*terms.unary.shape, num_samples), buffer.dtype)
    return jnp.where(terms.valid & (log_terms.sum() > -jnp.inf), _backtrack(buffer, peaks, plan, noise), -1)
