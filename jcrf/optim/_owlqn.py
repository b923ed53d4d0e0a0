"""Orthant-wise limited-memory quasi-Newton (Andrew and Gao, 2007)."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike
from jaxtyping import Array, PyTree

from jcrf._errors import InputError
from jcrf.optim._curvature import PLAIN, Curvature, Recursion, Vector, dot, empty

_SUFFICIENT_DECREASE = 1e-4
"""Armijo's constant: the fraction of the decrease that the slope promises which a step must deliver."""
_FLATTENED = 0.9
"""Wolfe's constant: the fraction of the slope that may remain after a step."""
_MAX_LINESEARCH_STEPS = 25


class OWLQNInfo(NamedTuple):
    """What the last update did."""

    objective: Array
    """The value plus the L1 penalty, at the new parameters."""
    evaluations: Array
    not_finite: Array
    """Whether any evaluation gave NaN or infinity."""
    failed: Array
    """Whether the line search found no better point. The update is then 0."""
    expected_decrease: Array
    """What the slope promised for a whole step. A failure where this is tiny is only rounding."""


class OWLQNState(NamedTuple):
    """The optimiser's state."""

    value: Array
    grad: PyTree
    """The value and gradient at the new parameters, which `optax.value_and_grad_from_state` reuses."""
    curvature: Curvature
    info: OWLQNInfo


class _Trial(NamedTuple):
    """A point, the smooth part's value and gradient there, and that value plus the L1 penalty."""

    point: Vector
    value: Array
    grad: Vector
    objective: Array


class _Search(NamedTuple):
    """The state of a line search."""

    next_size: Array
    trial: _Trial
    info: OWLQNInfo


def owlqn(
    l1: PyTree = 0.0, memory_size: int = 10, max_linesearch_steps: int = _MAX_LINESEARCH_STEPS
) -> optax.GradientTransformationExtraArgs:
    """Minimise f(w) + l1 |w|_1, with weights that reach exactly 0. With `l1` 0 this is L-BFGS.

    Each step is made conjugate to the last before it is remembered, so the iterates differ from `optax.lbfgs`'s.

    Args:
        l1: The penalty's strength: a number, or a prefix of the parameters' pytree whose leaves broadcast to theirs.
        memory_size: How many past steps estimate the curvature.
        max_linesearch_steps: The most evaluations of f in one update.

    Returns:
        A transformation that is called like `optax.lbfgs`: `value`, `grad` and `value_fn` are those of the smooth part
        f, which holds any L2 penalty. An update given the value `inf` stays where it is and only evaluates, so a loop
        can start from `state.value` and `state.grad`.

    References:
        Andrew and Gao (2007), Scalable training of L1-regularized log-linear models.

    >>> f = lambda w: ((w - jnp.array([3.0, 0.2])) ** 2).sum() / 2
    >>> optimizer, w = owlqn(l1=1.0), jnp.ones(2)
    >>> state, update = optimizer.init(w), jax.jit(partial(optimizer.update, value_fn=f))
    >>> for _ in range(8):
    ...     updates, state = update(state.grad, state, w, value=state.value, grad=state.grad)
    ...     w = optax.apply_updates(w, updates)
    >>> round(float(w[0]), 4), float(w[1])
    (2.0, 0.0)
    """
    if memory_size < 1:
        raise InputError(f"memory_size must be 1 or more, not {memory_size}")
    if any(isinstance(leaf, int | float) and not leaf >= 0 for leaf in jax.tree.leaves(l1)):
        raise InputError(f"l1 must be 0 or more, not {l1}")
    is_smooth = isinstance(l1, int | float) and l1 == 0
    return owlqn_with(PLAIN, None if is_smooth else l1, memory_size, max_linesearch_steps)


def owlqn_with(
    recursion: Recursion, l1: PyTree | None, memory_size: int, max_linesearch_steps: int = _MAX_LINESEARCH_STEPS
) -> optax.GradientTransformationExtraArgs:
    """As `owlqn`, with this implementation of the two-loop recursion. `l1` is None where there is no penalty."""

    def init(params: PyTree) -> OWLQNState:
        flat, _ = ravel_pytree(params)
        infinity = partial(jnp.full, (), jnp.inf, flat.dtype)  # a new array each time, so that all can be donated
        info = OWLQNInfo(infinity(), jnp.zeros((), jnp.int32), jnp.array(False), jnp.array(False), infinity())
        return OWLQNState(infinity(), jax.tree.map(jnp.zeros_like, params), empty(memory_size, flat), info)

    def update(
        updates: PyTree,
        state: OWLQNState,
        params: PyTree = None,
        *,
        value: ArrayLike,
        grad: PyTree,
        value_fn: Callable[..., Array],
        **extra: object,
    ) -> tuple[PyTree, OWLQNState]:
        del updates  # the direction comes from `grad`, with the penalty's part
        point, unravel = ravel_pytree(params)
        strength = None if l1 is None else _spread(l1, params).astype(point.dtype)

        def evaluate(point: Vector) -> _Trial:
            value, grad = jax.value_and_grad(lambda flat: value_fn(unravel(flat), **extra))(point)
            return _trial(point, value.astype(point.dtype), grad, strength)

        start = _trial(point, jnp.asarray(value, point.dtype), ravel_pytree(grad)[0], strength)
        slope = _pseudo_gradient(start, strength)
        direction = jnp.where(start.value == jnp.inf, 0, -recursion.precondition(state.curvature, slope))
        if strength is not None:
            direction = jnp.where((point == 0) & (strength > 0) & (direction * slope >= 0), 0, direction)
        end, info = _line_search(evaluate, start, slope, direction, strength, max_linesearch_steps)
        step = end.point - point
        curvature = recursion.remember(state.curvature, step, jnp.where(info.failed, 0, end.grad - start.grad))
        curvature = curvature._replace(rho=jnp.where(info.failed, 0, curvature.rho))
        return unravel(step), OWLQNState(end.value, unravel(end.grad), curvature, info)

    return optax.GradientTransformationExtraArgs(init, update)


def _spread(l1: PyTree, params: PyTree) -> Vector:
    """The strength for each weight."""

    def fill(strength: ArrayLike, subtree: PyTree) -> PyTree:
        return jax.tree.map(lambda leaf: jnp.broadcast_to(strength, jnp.shape(leaf)), subtree)

    return ravel_pytree(jax.tree.map(fill, l1, params))[0]


def _trial(point: Vector, value: Array, grad: Vector, l1: Vector | None) -> _Trial:
    objective = value if l1 is None else value + (l1 * jnp.abs(point)).sum()
    return _Trial(point, value, grad, objective)


def _pseudo_gradient(at: _Trial, l1: Vector | None) -> Vector:
    """The shortest subgradient: at 0, the gradient less what the penalty can cancel."""
    if l1 is None:
        return at.grad
    return jnp.where(at.point == 0, at.grad - jnp.clip(at.grad, -l1, l1), at.grad + l1 * jnp.sign(at.point))


def _line_search(
    evaluate: Callable[[Vector], _Trial], start: _Trial, slope: Vector, direction: Vector, l1: Vector | None, limit: int
) -> tuple[_Trial, OWLQNInfo]:
    """Backtrack from a whole step. A weight that would change its sign stops at 0."""
    rounding = 16 * jnp.finfo(start.point.dtype).eps * jnp.abs(start.objective)

    def attempt(search: _Search) -> _Search:
        step = search.next_size * direction
        if l1 is not None:
            changes_sign = jnp.sign(start.point) * (start.point + step) < 0
            step = jnp.where((l1 > 0) & changes_sign, -start.point, step)
        trial = evaluate(start.point + step)
        promised = -dot(slope, step)
        gained = start.objective - trial.objective
        remaining = promised - dot(trial.grad - start.grad, step)
        is_finite = jnp.isfinite(trial.objective + remaining)
        # Where rounding hides the gain, a slope that has flattened shows it (Hager and Zhang's approximate Wolfe test).
        has_flattened = (gained >= -rounding) & (jnp.abs(remaining) <= _FLATTENED * promised)
        has_gained = gained >= _SUFFICIENT_DECREASE * promised
        is_accepted = is_finite & (promised >= 0) & (has_gained | has_flattened)
        least_of_parabola = jnp.nan_to_num(promised / (promised - gained) / 2)
        shrink = jnp.where(is_finite, jnp.clip(least_of_parabola, 0.1, 0.5), 0.1)
        info = search.info._replace(
            evaluations=search.info.evaluations + 1, not_finite=search.info.not_finite | ~is_finite, failed=~is_accepted
        )
        return _Search(search.next_size * shrink, trial, info)

    def goes_on(search: _Search) -> Array:
        return search.info.failed & (search.info.evaluations < jnp.where(start.value == jnp.inf, 1, limit))

    info = OWLQNInfo(
        objective=start.objective,
        evaluations=jnp.zeros((), jnp.int32),
        not_finite=jnp.array(False),
        failed=jnp.array(True),
        expected_decrease=-dot(slope, direction),
    )
    _, trial, info = lax.while_loop(goes_on, attempt, _Search(jnp.ones((), start.point.dtype), start, info))
    end = jax.tree.map(partial(jnp.where, info.failed), start, trial)
    return end, info._replace(objective=end.objective)
