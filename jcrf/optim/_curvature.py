"""L-BFGS's estimate of the inverse Hessian, from the last few changes of the point (s) and of the gradient (y).

The two-loop recursion (Nocedal, 1980) runs on inner products alone, so the long vectors meet only in three
matrix-vector products.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

Vector = Float[Array, " size"]

MOST_SHARED = 0.999
"""A pair is not made conjugate to the last if that would remove more than this fraction of its curvature."""
MOST_ASYMMETRY = 0.01
"""Nor if s . last y and y . last s, which are equal on a quadratic, differ by more than this, relatively."""


class Curvature(NamedTuple):
    """The remembered pairs, and their inner products."""

    pairs: Float[Array, "twice_memory size"]
    """A ring of rows s_0, y_0, s_1, y_1, ..."""
    sy: Float[Array, "memory memory"]
    """s_i . y_j, where i is no newer than j."""
    yy: Float[Array, "memory memory"]
    rho: Float[Array, " memory"]
    """1 / (s_i . y_i), or 0 for a pair that is not in use."""
    gamma: Float[Array, ""]
    """The scale of the first estimate, or 0 while it is unknown."""
    newest: Int[Array, ""]


class Recursion(NamedTuple):
    """An implementation of this module's two functions."""

    remember: Callable[[Curvature, Vector, Vector], Curvature]
    precondition: Callable[[Curvature, Vector], Vector]


def empty(memory_size: int, like: Vector) -> Curvature:
    """Room for so many pairs of vectors like this one."""
    return Curvature(
        pairs=jnp.zeros((2 * memory_size, like.size), like.dtype),
        sy=jnp.zeros((memory_size, memory_size), like.dtype),
        yy=jnp.zeros((memory_size, memory_size), like.dtype),
        rho=jnp.zeros(memory_size, like.dtype),
        gamma=jnp.zeros((), like.dtype),
        newest=jnp.zeros((), jnp.int32),
    )


def dot(a: Vector, b: Vector) -> Float[Array, ""]:
    """In full precision, which is not a GPU's default."""
    return jnp.vdot(a, b, precision="highest")


def remember(old: Curvature, s: Vector, y: Vector) -> Curvature:
    """Replace the oldest pair. One that shows no positive curvature is not used."""
    i = (old.newest + 1) % len(old.rho)
    s, y = _conjugated(old, s, y)
    # One row at a time, and each finished first, so that XLA copies it into place at full speed.
    pairs = old.pairs
    for row, vector in enumerate(lax.optimization_barrier((s, y))):
        pairs = lax.dynamic_update_index_in_dim(pairs, vector, 2 * i + row, axis=0)
    sy, yy = jnp.matmul(pairs, y, precision="highest").reshape(-1, 2).T
    is_useful = (sy[i] > 0) & jnp.isfinite(1 / sy[i]) & jnp.isfinite(sy[i] / yy[i])
    is_new = jnp.arange(len(old.rho)) == i
    return Curvature(
        pairs=pairs,
        sy=jnp.where(is_new, sy[:, None], old.sy),
        yy=jnp.where(is_new[:, None], yy, jnp.where(is_new, yy[:, None], old.yy)),
        rho=jnp.where(is_new, jnp.where(is_useful, 1 / sy, 0), old.rho),
        gamma=jnp.where(is_useful, sy[i] / yy[i], old.gamma),
        newest=i,
    )


def _conjugated(old: Curvature, s: Vector, y: Vector) -> tuple[Vector, Vector]:
    """The pair less its part along the last one, where the two fit one quadratic (after Vlcek and Luksan).

    On a quadratic, that is the pair which exact line searches would have given, so fewer evaluations are needed.
    """
    rho = old.rho[old.newest]
    # A slice would be fused into the update of the pairs, and XLA would then copy them all first.
    last_s, last_y = lax.cond(
        rho > 0,
        lambda: (old.pairs[2 * old.newest], old.pairs[2 * old.newest + 1]),
        lambda: (jnp.zeros_like(s), jnp.zeros_like(y)),
    )
    sy = dot(s, y)
    s_last = dot(s, last_y)
    y_last = dot(y, last_s)
    shared = rho * s_last * y_last
    asymmetry = rho * (s_last - y_last) ** 2
    conjugates = (shared > 0) & (shared < MOST_SHARED * sy) & (asymmetry < MOST_ASYMMETRY * sy)
    share = jnp.where(conjugates, rho, 0)
    return s - share * s_last * last_s, y - share * y_last * last_y


def precondition(known: Curvature, gradient: Vector) -> Vector:
    """The inverse Hessian times the gradient. With nothing known, it is the gradient scaled to length 1."""
    squared_norm = dot(gradient, gradient)
    first_gamma = jnp.where(squared_norm > 0, lax.rsqrt(squared_norm), 1)
    gamma = jnp.where(known.gamma > 0, known.gamma, first_gamma)
    sg, yg = jnp.matmul(known.pairs, gradient, precision="highest").reshape(-1, 2).T
    age = (known.newest - jnp.arange(len(known.rho))) % len(known.rho)
    is_older = age[:, None] > age
    alpha = _substitute(known.rho * sg, known.rho[:, None] * known.sy, is_older)
    yr = gamma * (yg - (known.yy * alpha).sum(1))
    delta = _substitute(alpha - known.rho * yr, known.rho[:, None] * known.sy.T, is_older.T)
    coefficients = jnp.stack([delta, -gamma * alpha], axis=1).ravel()
    return gamma * gradient + jnp.matmul(coefficients, known.pairs, precision="highest")


def _substitute(
    constants: Float[Array, " memory"], factors: Float[Array, "memory memory"], depends: Bool[Array, "memory memory"]
) -> Float[Array, " memory"]:
    """One loop of the recursion: solves x_i = constants_i - the sum of factors_ij x_j over the j that i depends on.

    The dependence is an order, so each round makes one more entry final. That compiles faster than a loop over them.
    """

    def improve(_: Array, x: Array) -> Array:
        return constants - jnp.where(depends, factors * x, 0).sum(1)

    solution: Array = lax.fori_loop(1, len(constants), improve, constants)
    return solution


PLAIN = Recursion(remember, precondition)
