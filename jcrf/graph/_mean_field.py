"""Mean field: the closest distribution in which the variables are independent."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int

from jcrf._arrays import as_array
from jcrf._errors import InputError
from jcrf._log_space import finite, log, log_softmax
from jcrf.graph._coloring import check_colors, colored, sweep
from jcrf.graph._factor_graph import FactorGraph, check
from jcrf.graph._iteration import check_settings, iterate
from jcrf.graph._local import least_forbidden
from jcrf.graph._terms import Result, Terms, add_rows, masked, to_result, with_gradient

Reader = Callable[[Array, Array], Array]
"""From some variables, and the neighbour that asks about each: the distributions that those neighbours see."""


def mean_field(
    graph: FactorGraph,
    *,
    colors: Int[ArrayLike, " variables"] | None = None,
    start: Float[ArrayLike, "variables states"] | None = None,
    max_iterations: int = 200,
    tolerance: float = 1e-5,
) -> Result:
    """Coordinate ascent on E_q[score] + H(q) <= log Z, over q(y) = prod_v q_v(y_v).

    An iteration sets q_v(k) proportional to exp E_q[score | y_v = k], one color after another, and never lowers the
    bound. The optimum is local. Among hard constraints it may find no q that avoids them all: the bound is then `-inf`,
    and `converged` is false. From the one-hot vectors of an allowed labelling it always finds one.

    Args:
        graph: Any factor graph.
        colors: A `coloring` of the graph. By default one is computed.
        start: The first q. By default it comes from the factors on single variables.
        max_iterations: Static under `jit`.
        tolerance: Stop when no marginal moves by more than this.

    Returns:
        The marginals q, with the bound as `log_partition`. Derivatives of the marginals run all the iterations.

    References:
        Wainwright and Jordan, 2008. Graphical models, exponential families, and variational inference.
    """
    check_settings(max_iterations, tolerance)
    shape = len(check(graph).num_states), graph.max_states
    first = None if start is None else as_array(start)
    if first is not None and first.shape != shape:
        raise InputError(f"start must have the shape of the marginals, {list(shape)}, not {list(first.shape)}")
    return _mean_field(graph, check_colors(graph, colors), first, tolerance, max_iterations)


@functools.partial(jax.jit, static_argnames="max_iterations")
def _mean_field(
    graph: FactorGraph, colors: Array | None, start: Array | None, tolerance: float, max_iterations: int
) -> Result:
    terms, colors = colored(graph, colors)

    def update(q: Array) -> tuple[Array, Array]:
        new = _sweep(terms, colors, q)
        return new, abs(new - q).max()

    q = jnp.exp(log_softmax(terms.unary, 1)) if start is None else start.astype(terms.unary.dtype)
    q, report = iterate(update, q, max_iterations, jnp.asarray(tolerance, q.dtype), unroll=False)
    converged, iterations, residual = report

    bound, cliques = _bound(terms, q)
    found = bound > -jnp.inf
    q, *cliques = [jnp.where(found, part, 0) for part in (q, *cliques)]
    log_partition = with_gradient(bound, terms, q, cliques)
    return to_result(graph, terms, log_partition, log(q), cliques, (converged & found, iterations, residual))


def _sweep(terms: Terms, colors: Array, old: Array) -> Array:
    """Update one color after another.

    Reverse mode cannot enter that loop, as the number of colors is traced. But its result is the root of an equation
    with no loop, in which each variable sees the new distributions of earlier colors and the old ones of later colors.
    The equation is triangular, so its derivative is solved exactly by one substitution for each color.
    """

    def in_turn(_: object, q: Array) -> Array:
        return sweep(lambda last: _best_response(terms, lambda variables, _: last[variables]), q, colors)

    def equation(new: Array) -> Array:
        def read(variables: Array, askers: Array) -> Array:
            is_earlier = colors[variables] < colors[askers]
            return jnp.where(is_earlier[:, None], new[variables], old[variables])

        return new - _best_response(terms, read)

    def substitute(linear: Callable[[Array], Array], target: Array) -> Array:
        return jax.lax.fori_loop(0, colors.max(), lambda _, x: target + (x - linear(x)), target)

    solve_tangent = functools.partial(jax.lax.custom_linear_solve, solve=substitute, transpose_solve=substitute)
    return jax.lax.custom_root(equation, old, in_turn, solve_tangent)


def _best_response(terms: Terms, read: Reader) -> Array:
    """Each variable's best distribution, given its neighbours'."""
    allowed, forbidden = _expectations(terms, read)
    logits = least_forbidden(allowed, forbidden)
    # Where every state meets a constraint, commit to one: ties would keep the constraint broken for ever.
    stuck = ~jnp.any((forbidden == 0) & (allowed > -jnp.inf), axis=1, keepdims=True)
    others = jnp.arange(logits.shape[1]) != logits.argmax(1, keepdims=True)
    return jnp.exp(log_softmax(jnp.where(stuck & others, -jnp.inf, logits), 1))


def _expectations(terms: Terms, read: Reader) -> tuple[Array, Array]:
    """Given each state of each variable: the expected finite log-potential, and number of forbidden entries met."""
    allowed = terms.unary
    forbidden = jnp.zeros_like(terms.unary)
    for group in terms.cliques:
        columns = list(group.variables.T)
        tables = group.log_potentials
        for slot, column in enumerate(columns):
            rows = [read(other, column) for other in columns]
            scores = group.expectation(finite(tables), rows, slot)
            bans = group.expectation(tables == -jnp.inf, rows, slot)
            allowed = add_rows(allowed, column, masked(scores, group.mask))
            forbidden = add_rows(forbidden, column, masked(bans, group.mask))
    return allowed, forbidden


def _bound(terms: Terms, q: Array) -> tuple[Array, list[Array]]:
    """E_q[score] + H(q), and the marginals of each group of cliques under q."""
    of_variables = (q * (finite(terms.unary) - finite(log(q)))).sum(1)
    bound = jnp.where(q.any(1), of_variables, -jnp.inf).sum()
    cliques = []
    for group in terms.cliques:
        rows = [q[column] for column in group.variables.T]
        marginals = masked(group.product(rows), group.mask)
        supports = [(row > 0).astype(q.dtype) for row in rows]  # whose product cannot underflow
        reached = masked(group.product(supports), group.mask) > 0
        is_forbidden = jnp.any(reached & (group.log_potentials == -jnp.inf))
        bound += jnp.where(is_forbidden, -jnp.inf, (marginals * finite(group.log_potentials)).sum())
        cliques.append(marginals)
    return bound, cliques
