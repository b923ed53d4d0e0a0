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
from jaxtyping import Array, Bool

from jcrf._errors import InputError
from jcrf.chain import _exact, _parallel, _scaled
from jcrf.chain._exact import Counts, LogZ
from jcrf.chain._lattice import Lattice, Result, anywhere

Method = Literal["sequential", "parallel"]
Needed = Bool[Array, ""] | None
"""A flag that lets a batch skip the work, and get zeros, when it is false for every sequence."""

_LOG_DOMAIN = {"sequential": _exact, "parallel": _parallel}


def check_method(method: str) -> None:
    if method not in get_args(Method):
        raise InputError(f"method is {method!r}, but must be 'sequential' or 'parallel'")


def _dispatch(
    method: Method,
    lattice: Lattice,
    needed: Needed,
    fast: Callable[[_scaled.Scaled], Result],
    exact: Callable[[], Result],
) -> Result:
    def run() -> Result:
        if method == "parallel" or lattice.steps is not None:
            return exact()
        passed = _scaled.forward(lattice)
        return lax.cond(anywhere(~_scaled.is_exact(lattice, passed)), exact, lambda: fast(passed))

    if needed is None:
        return run()
    return lax.cond(anywhere(needed), run, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(run)))


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def log_partition(method: Method, lattice: Lattice, needed: Needed = None) -> LogZ:
    return _dispatch(
        method,
        lattice,
        needed,
        fast=lambda passed: passed.log_z,
        exact=lambda: _LOG_DOMAIN[method].forward(lattice).log_z,
    )


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def expectations(method: Method, lattice: Lattice, needed: Needed = None) -> tuple[LogZ, Counts]:
    return _dispatch(
        method,
        lattice,
        needed,
        fast=lambda passed: (passed.log_z, _scaled.backward(lattice, passed)),
        exact=lambda: _LOG_DOMAIN[method].expectations(lattice),
    )


@log_partition.defjvp
def _log_partition_jvp(method: Method, primals: tuple, tangents: tuple) -> tuple[LogZ, LogZ]:
    log_z, counts = expectations(method, *primals)
    change = sum((x * getattr(tangents[0], name)).sum() for name, x in counts._asdict().items() if x is not None)
    return log_z, LogZ(jnp.zeros_like(log_z.shifts), change)


@expectations.defjvp
def _expectations_jvp(method: Method, primals: tuple, tangents: tuple) -> tuple:
    return jax.jvp(_LOG_DOMAIN[method].expectations, primals[:1], tangents[:1])
