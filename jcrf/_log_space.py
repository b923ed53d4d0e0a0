"""Arithmetic on logs in which `-inf` is an exact zero. Where all is `-inf`, gradients are 0, and JAX's own are NaN."""

import jax
import jax.numpy as jnp
from jaxtyping import Array

Axes = int | tuple[int, ...] | None


def finite(x: Array) -> Array:
    """0 in place of `-inf`."""
    return jnp.where(x == -jnp.inf, 0, x)


def log(p: Array) -> Array:
    """log p."""
    return jnp.where(p == 0, -jnp.inf, jnp.log(jnp.where(p == 0, 1, p)))


def peak(x: Array, axes: Axes = -1) -> Array:
    """A constant to subtract, so that the largest entry becomes 0. It keeps the axes."""
    return finite(jax.lax.stop_gradient(x).max(axes, keepdims=True))


def logsumexp(x: Array, axes: Axes = -1) -> Array:
    """log sum exp x."""
    shift = peak(x, axes)
    return log(jnp.exp(x - shift).sum(axes)) + shift.squeeze(axes)


def logaddexp(a: Array, b: Array) -> Array:
    """log(exp a + exp b)."""
    shift = finite(jax.lax.stop_gradient(jnp.maximum(a, b)))
    return log(jnp.exp(a - shift) + jnp.exp(b - shift)) + shift


def log_softmax(x: Array, axes: Axes = -1) -> Array:
    """x - log sum exp x, or `-inf` throughout where x is."""
    x = x - peak(x, axes)
    total = jnp.exp(x).sum(axes, keepdims=True)
    return x - jnp.log(jnp.where(total == 0, 1, total))


def normalize(weights: Array, axes: Axes = -1) -> Array:
    """Weights, not logs, scaled to sum to 1, unless they are all 0."""
    total = weights.sum(axes, keepdims=True)
    return weights / jnp.where(total == 0, 1, total)
