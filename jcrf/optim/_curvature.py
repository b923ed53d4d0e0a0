"""L-BFGS's estimate of the inverse Hessian, from the last few changes of the point (s) and of the gradient (y).

The two-loop recursion runs on inner products alone, so the long vectors meet only in three matrix-vector products.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

_MOST_SHARED, _MOST_ASYMMETRY = 0.999, 0.01
"""As shares of a pair's own curvature. Past the first, too little of it would be left; past the second, the function is
not quadratic enough."""


class Curvature(NamedTuple):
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


def empty(memory_size: int, like: Array) -> Curvature:
    shapes = (2 * memory_size, like.size), (memory_size,) * 2, (memory_size,) * 2, (memory_size,), ()
    pairs, sy, yy, rho, gamma = (jnp.zeros(shape, like.dtype) for shape in shapes)
    return Curvature(pairs, sy, yy, rho, gamma, jnp.zeros((), jnp.int32))


def remember(old: Curvature, s: Array, y: Array) -> Curvature:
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


def _conjugated(old: Curvature, s: Array, y: Array) -> tuple[Array, Array]:
    """The pair less its part along the last one, where the two fit one quadratic (after Vlcek and Luksan).

    On a quadratic, that is the pair which exact line searches would have given, so fewer evaluations are needed.
    """
    # A slice would be fused into the update of the pairs, and XLA would then copy them all first.
    last_s, last_y = lax.cond(
        old.rho[old.newest] > 0,
        lambda: (old.pairs[2 * old.newest], old.pairs[2 * old.newest + 1]),
        lambda: (jnp.zeros_like(s), jnp.zeros_like(y)),
    )
    sy, s_last, y_last = (jnp.vdot(*pair, precision="highest") for pair in ((s, y), (s, last_y), (y, last_s)))
    rho = old.rho[old.newest]
    shared, asymmetry = rho * s_last * y_last, rho * (s_last - y_last) ** 2
    share = jnp.where((shared > 0) & (shared < _MOST_SHARED * sy) & (asymmetry < _MOST_ASYMMETRY * sy), rho, 0)
    return s - share * s_last * last_s, y - share * y_last * last_y


def precondition(known: Curvature, gradient: Array) -> Array:
    """The inverse Hessian times the gradient. With nothing known, it is the gradient scaled to length 1."""
    squared = jnp.vdot(gradient, gradient, precision="highest")
    gamma = jnp.where(known.gamma > 0, known.gamma, jnp.where(squared > 0, lax.rsqrt(squared), 1))
    sg, yg = jnp.matmul(known.pairs, gradient, precision="highest").reshape(-1, 2).T
    age = (known.newest - jnp.arange(len(known.rho))) % len(known.rho)
    is_older = age[:, None] > age
    alpha = _substitute(known.rho * sg, known.rho[:, None] * known.sy, is_older)
    yr = gamma * (yg - (known.yy * alpha).sum(1))
    delta = _substitute(alpha - known.rho * yr, known.rho[:, None] * known.sy.T, is_older.T)
    mixture = jnp.stack([delta, -gamma * alpha], axis=1).ravel()
    return gamma * gradient + jnp.matmul(mixture, known.pairs, precision="highest")


def _substitute(constants: Array, factors: Array, depends: Array) -> Array:
    """One loop of the recursion: solves x_i = constants_i - the sum of factors_ij x_j over the j that i depends on.

    The dependence is an order, so each round makes one more entry final. That compiles faster than a loop over them.
    """

    def improve(_: Array, x: Array) -> Array:
        return constants - jnp.where(depends, factors * x, 0).sum(1)

    return lax.fori_loop(1, len(constants), improve, constants)
