"""Arguments that JAX would refuse with a message of its own."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

import jax
import numpy as np
from scipy.sparse import issparse

from jcrf._errors import InputError

P = ParamSpec("P")
Result = TypeVar("Result")


def check_numeric(*arguments: object) -> None:
    for leaf in jax.tree.leaves(arguments):
        if issparse(leaf):
            raise InputError("a model takes a SciPy sparse matrix as features.from_sparse(matrix)")
        if isinstance(leaf, str) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "OSU"):
            raise InputError("a model takes numbers, not strings; see features.encode and features.encode_labels")


def compiled(function: Callable[P, Result]) -> Callable[P, Result]:
    """`jax.jit`, after `check_numeric`."""
    jitted = jax.jit(function)

    @wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> Result:
        check_numeric(arguments, keywords)
        return jitted(*arguments, **keywords)

    return call
