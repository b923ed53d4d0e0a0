"""The functions of `_curvature` through the compiled extension, for one CPU device. They have no derivatives.

XLA takes longer to compile the plain ones than the whole loss, and they run more slowly.
"""

import jax
import numpy as np
from jaxtyping import Array, Float

from jcrf._native import extension
from jcrf._native.operations import operation
from jcrf.optim._curvature import MOST_ASYMMETRY, MOST_SHARED, Curvature, Recursion


def remember(old: Curvature, s: Float[Array, " size"], y: Float[Array, " size"]) -> Curvature:
    """As `_curvature.remember`."""
    limits = np.array([MOST_SHARED, MOST_ASYMMETRY], s.dtype)
    inputs = [s, y, limits, old.newest]
    updated = [old.pairs, old.sy, old.yy, old.rho, old.gamma]
    call = jax.ffi.ffi_call(
        operation(extension, "remember_pair"),
        [jax.ShapeDtypeStruct(each.shape, each.dtype) for each in updated],
        input_output_aliases={len(inputs) + i: i for i in range(len(updated))},
    )
    pairs, sy, yy, rho, gamma = call(*inputs, *updated)
    return Curvature(pairs, sy, yy, rho, gamma, (old.newest + 1) % len(rho))


def precondition(known: Curvature, gradient: Float[Array, " size"]) -> Float[Array, " size"]:
    """As `_curvature.precondition`."""
    result = jax.ShapeDtypeStruct(gradient.shape, gradient.dtype)
    call = jax.ffi.ffi_call(operation(extension, "precondition_gradient"), result)
    return call(gradient, *known)


NATIVE = Recursion(remember, precondition)
