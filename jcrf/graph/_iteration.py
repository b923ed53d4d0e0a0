"""Repeating an update until it converges."""

from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jcrf._arrays import is_concrete
from jcrf._errors import InputError, check_count

State = TypeVar("State")


def check_settings(max_iterations: int, tolerance: float, damping: float = 0.0) -> None:
    """Refuse settings with which the loop would do nothing, or never stop."""
    check_count("max_iterations", max_iterations, 1)
    if is_concrete(tolerance) and not tolerance >= 0:
        raise InputError(f"tolerance must be 0 or more, not {tolerance}")
    if is_concrete(damping) and not 0 <= damping < 1:
        raise InputError(f"damping must be at least 0 and below 1, not {damping}")


def iterate(
    update: Callable[[State], tuple[State, Array]], state: State, max_iterations: int, tolerance: Array, unroll: bool
) -> tuple[State, tuple[Array, Array, Array]]:
    """The last state, and (converged, iterations, residual). `update` gives the next state and a residual.

    Without `unroll` the loop stops once the residual is within the tolerance. The state's derivative is always that of
    all the iterations, because it can be far from converged when the state itself is: uniform potentials, for one,
    give uniform messages at once.
    """

    @jax.jit  # so that the two loops share a trace
    def step(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        state, iterations, _ = carry
        state, residual = update(state)
        return state, iterations + 1, jax.lax.stop_gradient(residual).astype(tolerance.dtype)

    def all_iterations(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        recomputed = jax.checkpoint(step, prevent_cse=False)  # the backward pass then keeps only each iteration's state
        return jax.lax.fori_loop(0, max_iterations, lambda _, last: recomputed(last), carry)

    def unfinished(carry: tuple[State, Array, Array]) -> Array:
        _, iterations, residual = carry
        return (iterations < max_iterations) & (residual > tolerance)

    start = state, jnp.int32(0), jnp.full_like(tolerance, jnp.inf)
    if unroll:
        state, iterations, residual = all_iterations(start)
    else:
        state, iterations, residual = jax.lax.stop_gradient(jax.lax.while_loop(unfinished, step, start))
        # The checkpoint leaves this loop as dead code unless a derivative of the state is used.
        state = _with_tangent_of(state, jax.checkpoint(all_iterations)(start)[0])
    return state, (residual <= tolerance, iterations, residual)


@jax.custom_jvp
def _with_tangent_of(value: State, other: State) -> State:
    """`value`, with the derivatives of `other`."""
    return value


@_with_tangent_of.defjvp
def _with_tangent_of_jvp(primals: tuple[State, State], tangents: tuple[State, State]) -> tuple[State, State]:
    return _with_tangent_of(*primals), tangents[1]
