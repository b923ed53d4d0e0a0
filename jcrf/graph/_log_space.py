"""Arithmetic on logs in which `-inf` is an exact zero with a zero gradient."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

Axes = int | tuple[int, ...]


def finite(x: Array) -> Array:
    """0 in place of `-inf`."""
    return jnp.where(x == -jnp.inf, 0, x)


def log(p: Array) -> Array:
    """log p."""
    return jnp.where(p == 0, -jnp.inf, jnp.log(jnp.where(p == 0, 1, p)))


def peak(x: Array, axes: Axes) -> Array:
    """A constant to subtract, so that the largest entry becomes 0. It keeps the axes."""
    return finite(jax.lax.stop_gradient(x).max(axes, keepdims=True))


def logsumexp(x: Array, axes: Axes) -> Array:
    """log sum exp x."""
    shift = peak(x, axes)
    return log(jnp.exp(x - shift).sum(axes)) + shift.squeeze(axes)


def log_softmax(x: Array, axes: Axes) -> Array:
    """x - log sum exp x, or `-inf` throughout where x is."""
    x = x - peak(x, axes)
    return x - finite(log(jnp.exp(x).sum(axes, keepdims=True)))
