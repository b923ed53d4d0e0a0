"""The extension's functions as JAX operations."""

from functools import cache
from types import ModuleType

import jax


@cache
def operation(extension: ModuleType, name: str) -> str:
    """Register one of the extension's handlers for the CPU, and give the name that `jax.ffi.ffi_call` knows it by."""
    target = f"{extension.__name__}.{name}"
    jax.ffi.register_ffi_target(target, getattr(extension, name), platform="cpu")
    return target
