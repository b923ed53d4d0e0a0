"""Repeating an update until it converges."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jcrf._errors import InputError, check_count
from jcrf.graph._factor_graph import is_concrete

State = TypeVar("State")


def check_settings(max_iterations: int, tolerance: Any, damping: Any = 0.0) -> None:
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

    Reverse-mode autodiff needs to know the number of iterations, so with `unroll` the loop does not stop early.
    """

    def step(carry: tuple[State, Array, Array]) -> tuple[State, Array, Array]:
        state, residual = update(carry[0])
        return state, carry[1] + 1, jax.lax.stop_gradient(residual).astype(tolerance.dtype)

    carry = state, jnp.int32(0), jnp.full_like(tolerance, jnp.inf)
    if unroll:
        # The backward pass then keeps only the state of each iteration.
        carry = jax.lax.fori_loop(
            0, max_iterations, lambda _, last: jax.checkpoint(step, prevent_cse=False)(last), carry
        )
    else:
        carry = jax.lax.while_loop(lambda last: (last[1] < max_iterations) & (last[2] > tolerance), step, carry)
    state, iterations, residual = carry
    return state, (residual <= tolerance, iterations, residual)
