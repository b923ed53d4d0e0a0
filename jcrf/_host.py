"""The host's CPU: its cores, and work in float64, which a TPU lacks and which is too small for any accelerator."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import jax


def available_cores() -> int:
    """How many this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def host_cpu() -> jax.Device | None:
    """This process's first CPU device, unless `JAX_PLATFORMS` leaves the CPU out."""
    try:
        return jax.local_devices(backend="cpu")[0]
    except RuntimeError:
        return None


@contextmanager
def float64_on_cpu() -> Iterator[None]:
    """New arrays are float64, on the host's CPU. Where there is no `host_cpu`, JAX chooses the device."""
    with jax.default_device(host_cpu()), jax.enable_x64():
        yield
