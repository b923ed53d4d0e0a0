"""log Z and its derivatives, by the fastest method that is exact for the scores at hand.

The gradient of log Z is the expected counts, so a first derivative is one forward-backward pass, and autodiff never
sees the choice of method: it would reserve memory for the branch not taken. Higher ones differentiate the log domain.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from jcrf._errors import InputError
from jcrf.chain import _exact, _parallel, _scaled
from jcrf.chain._exact import Counts, LogZ
from jcrf.chain._lattice import Lattice, Result, anywhere

Method = Literal["sequential", "parallel"]

_LOG_DOMAIN = {"sequential": _exact, "parallel": _parallel}


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise InputError(f"method is {method!r}, but must be 'sequential' or 'parallel'")


def is_incomplete(lattice: Lattice, labels: Array) -> Array:
    return (lattice.kept & (labels < 0)).any()


def _relative(function: Callable[[Lattice], Result], lattice: Lattice, labels: Array) -> Result:
    """function(all paths), less function(the paths that agree with the labels) if those are incomplete."""

    def clamped(labels: Array) -> Result:
        allowed = ((labels < 0) | ~lattice.kept)[:, None] | (labels[:, None] == jnp.arange(len(lattice.start)))
        return function(lattice._replace(emissions=jnp.where(allowed, lattice.emissions, -jnp.inf)))

    def subtract(both: Array) -> Array:
        whole, part = both
        return jnp.where(is_incomplete(lattice, labels), jnp.where(part == -jnp.inf, jnp.inf, whole - part), whole)

    return jax.tree.map(subtract, lax.map(clamped, jnp.stack([jnp.full_like(labels, -1), labels])))


def _given(function: Callable[[Lattice], Result], lattice: Lattice, labels: Array | None) -> Result:
    if labels is None:
        return function(lattice)
    incomplete = anywhere(is_incomplete(lattice, labels))
    return lax.cond(incomplete, lambda: _relative(function, lattice, labels), lambda: function(lattice))


def _can_scale(method: Method, lattice: Lattice) -> bool:
    return method == "sequential" and lattice.steps is None and len(lattice.kept) > 0


@partial(jax.jit, static_argnums=0)  # here and below, so that both terms of a log-probability share one trace
def _log_partition(method: Method, lattice: Lattice) -> LogZ:
    if not _can_scale(method, lattice):
        return _LOG_DOMAIN[method].forward(lattice).log_z
    passed = _scaled.forward(lattice)
    inexact = anywhere(~_scaled.is_exact(lattice, passed))
    return lax.cond(inexact, lambda: _exact.forward(lattice).log_z, lambda: passed.log_z)


@partial(jax.jit, static_argnums=0)
def _expectations(method: Method, lattice: Lattice) -> tuple[LogZ, Counts]:
    if not _can_scale(method, lattice):
        return _LOG_DOMAIN[method].expectations(lattice)
    passed = _scaled.forward(lattice)
    return lax.cond(
        anywhere(~_scaled.is_exact(lattice, passed)),
        lambda: _exact.expectations(lattice),
        lambda: (passed.log_z, _scaled.backward(lattice, passed)),
    )


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def log_partition(method: Method, lattice: Lattice, labels: Int[Array, " time"] | None = None) -> LogZ:
    """log Z; but for incomplete labels, log Z less that of the paths which agree with them, or +inf if none does."""
    return _given(partial(_log_partition, method), lattice, labels)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def expectations(method: Method, lattice: Lattice, labels: Int[Array, " time"] | None = None) -> tuple[LogZ, Counts]:
    """`log_partition` and its gradient, which for all paths is the expected counts."""
    return _given(partial(_expectations, method), lattice, labels)


@log_partition.defjvp
def _log_partition_jvp(method: Method, primals: tuple, tangents: tuple) -> tuple[LogZ, LogZ]:
    log_z, counts = expectations(method, *primals)
    lattice, tangent = primals[0], tangents[0]
    change = (counts.emissions * jnp.where(lattice.kept[:, None], tangent.emissions, 0)).sum()
    change += jnp.vdot(counts.transitions, tangent.transitions, precision="highest")
    change += (counts.start * tangent.start + counts.end * tangent.end).sum()
    if counts.steps is not None:
        change += (counts.steps * tangent.steps).sum()
    return log_z, LogZ(jnp.zeros_like(log_z.shifts), change)


@expectations.defjvp
def _expectations_jvp(method: Method, primals: tuple, tangents: tuple) -> tuple:
    (lattice, labels), function = primals, _LOG_DOMAIN[method].expectations
    return jax.jvp(
        lambda x: function(x) if labels is None else _relative(function, x, labels), (lattice,), tangents[:1]
    )
