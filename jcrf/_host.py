"""The host's CPU: its cores, and work in float64, which a TPU lacks and which is too small for any accelerator."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import jax


def available_cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def float64_on_cpu() -> Iterator[None]:
    """New arrays are float64, on the host's CPU. Where `JAX_PLATFORMS` leaves the CPU out, JAX chooses the device."""
    try:
        device = jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        device = None
    with jax.default_device(device), jax.enable_x64():
        yield
