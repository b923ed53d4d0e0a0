"""Mean field: the closest distribution in which the variables are independent."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf._errors import InputError
from jcrf._log_space import finite, log, log_softmax
from jcrf.graph._coloring import check_colors, colored, sweep
from jcrf.graph._factor_graph import FactorGraph, as_array, check
from jcrf.graph._iteration import check_settings, iterate
from jcrf.graph._local import least_forbidden
from jcrf.graph._terms import Result, Terms, add_rows, along, masked, other_axes, to_result, with_gradient


def mean_field(
    graph: FactorGraph,
    *,
    colors: Int[ArrayLike, " variables"] | None = None,
    start: Float[ArrayLike, "variables states"] | None = None,
    max_iterations: int = 200,
    tolerance: float = 1e-5,
) -> Result:
    """Coordinate ascent on E_q[score] + H(q) <= log Z, over q(y) = prod_v q_v(y_v). `log_partition` is that bound.

    An iteration sets q_v(k) proportional to exp E_q[score | y_v = k], one color after another, and never lowers the
    bound. It stops when no marginal moves by more than the tolerance. `jax.grad` works on `log_partition`, and forward
    mode on the marginals too.

    The optimum is local. `start` is the first q, and by default comes from the factors on single variables. Among hard
    constraints it may find no q that avoids them all: the bound is then `-inf`, and `converged` is false. From the
    one-hot vectors of an allowed labelling it always finds one.
    """
    check_settings(max_iterations, tolerance)
    shape = len(check(graph).num_states), graph.max_states
    first = None if start is None else as_array(start)
    if first is not None and first.shape != shape:
        raise InputError(f"start must have the shape of the marginals, {list(shape)}, not {list(first.shape)}")
    return _mean_field(graph, check_colors(graph, colors), first, tolerance, max_iterations)


@jax.jit
def _mean_field(
    graph: FactorGraph, colors: Array | None, start: Array | None, tolerance: float, max_iterations: int
) -> Result:
    terms, colors = colored(graph, colors)

    def propose(q: Array) -> Array:
        allowed, forbidden = _expectations(terms, q)
        # Where every state meets a constraint, commit to one: ties would keep the constraint broken for ever.
        logits = least_forbidden(allowed, forbidden)
        stuck = ~jnp.any((forbidden == 0) & (allowed > -jnp.inf), axis=1, keepdims=True)
        others = jnp.arange(q.shape[1]) != logits.argmax(1, keepdims=True)
        return jnp.exp(log_softmax(jnp.where(stuck & others, -jnp.inf, logits), 1))

    def update(q: Array) -> tuple[Array, Array]:
        new = sweep(propose, q, colors)
        return new, abs(new - q).max()

    q = jnp.exp(log_softmax(terms.unary, 1)) if start is None else start.astype(terms.unary.dtype)
    q, (converged, iterations, residual) = iterate(
        update, q, max_iterations, jnp.asarray(tolerance, q.dtype), unroll=False
    )

    bound = jnp.where(q.any(1), (q * (finite(terms.unary) - finite(log(q)))).sum(1), -jnp.inf).sum()
    cliques = []
    for variables, tables, mask in terms.cliques:
        cliques.append(masked(functools.reduce(jnp.multiply, _spread(q, variables, tables)), mask))
        reached = masked(functools.reduce(jnp.logical_and, _spread(q > 0, variables, tables)), mask)
        bound += jnp.where(jnp.any(reached & (tables == -jnp.inf)), -jnp.inf, (cliques[-1] * finite(tables)).sum())
    found = bound > -jnp.inf
    q, *cliques = [jnp.where(found, part, 0) for part in (q, *cliques)]
    return to_result(
        graph,
        terms,
        with_gradient(bound, terms, q, cliques),
        log(q),
        cliques,
        (converged & found, iterations, residual),
    )


def _spread(q: Array, variables: Array, tables: Array) -> list[Array]:
    """Each slot's distributions, shaped to broadcast against the tables."""
    arity = variables.shape[1]
    return [along(q[variables[:, slot], : tables.shape[1 + slot]], slot, arity) for slot in range(arity)]


def _expectations(terms: Terms, q: Array) -> tuple[Array, Array]:
    """Given each state of each variable: the expected finite log-potential, and number of forbidden entries met."""
    allowed, forbidden = terms.unary, jnp.zeros_like(terms.unary)
    for variables, tables, mask in terms.cliques:
        spread = _spread(q, variables, tables)
        for slot in range(len(spread)):
            others, axes = (
                functools.reduce(jnp.multiply, spread[:slot] + spread[slot + 1 :]),
                other_axes(slot, len(spread)),
            )
            allowed = add_rows(allowed, variables[:, slot], masked((others * finite(tables)).sum(axes), mask))
            forbidden = add_rows(forbidden, variables[:, slot], masked((others * (tables == -jnp.inf)).sum(axes), mask))
    return allowed, forbidden
