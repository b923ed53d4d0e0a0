"""What a command that trains sets for its whole process, and a library may not: signals, the heap, and a cluster."""

import ctypes
import gc
import os
import platform
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from jcrf._errors import InputError
from jcrf.cli._terminal import say

_HEARTBEAT_SECONDS = 30
_SLOW_STAGE_SECONDS = 0.05
_M_ARENA_MAX = -8
"""The number of that option of glibc's `mallopt`."""


class Cluster(NamedTuple):
    """The arguments of `jax.distributed.initialize`. It finds those that are None from the scheduler."""

    coordinator_address: str | None
    num_processes: int | None
    process_id: int | None


@contextmanager
def never_collected() -> Iterator[None]:
    """For imports. Modules live for ever, so the garbage collector's walks over them would waste half a second."""
    gc.disable()
    try:
        yield
        gc.freeze()
    finally:
        gc.enable()


@contextmanager
def trimming_heap() -> Iterator[None]:
    """Reading and compiling each free memory that glibc would keep, and that the next stage cannot use.

    So it is given back after each slow stage of a compilation: tracing, lowering and compiling. And all threads share
    one heap, or each that ever ran a step would keep a step's temporaries.
    """
    from jax import monitoring

    if platform.libc_ver()[0] != "glibc":
        yield
        return
    glibc = ctypes.CDLL(None)
    glibc.mallopt(_M_ARENA_MAX, 1)

    def trim(event: str, duration_secs: float, **_: str | int) -> None:
        if duration_secs > _SLOW_STAGE_SECONDS:
            glibc.malloc_trim(0)

    monitoring.register_event_duration_secs_listener(trim)
    try:
        yield
    finally:
        monitoring.unregister_event_duration_listener(trim)


@contextmanager
def sigterm_as_ctrl_c() -> Iterator[None]:
    """That is how a cluster, a container or `timeout` ends a job, so it too saves a checkpoint first."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def joined(cluster: Cluster | None) -> Iterator[bool]:
    """Join the other processes, if there are any. Gives whether this is the first."""
    if cluster is None:
        yield True
        return
    _check(cluster)
    import jax

    jax.config.update("jax_enable_preemption_service", False)  # it would take SIGTERM for itself
    try:
        jax.distributed.initialize(
            *cluster, heartbeat_timeout_seconds=_HEARTBEAT_SECONDS, coordinator_bind_address=_bind_address(cluster)
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(
            f"cannot join the other processes: {error} Give --coordinator, --processes and --process-id"
        ) from None
    # A normal exit would wait for the others, which are waiting for this one.
    try:
        yield jax.process_index() == 0
    except KeyboardInterrupt:
        os._exit(130)
    except InputError as error:
        say(f"error: {error}")
        os._exit(2)
    except (ValueError, jax.errors.JaxRuntimeError) as error:
        say(f"error: another process may have ended: {str(error).splitlines()[0]}")
        os._exit(1)


def _check(cluster: Cluster) -> None:
    address, count, own = cluster
    if address is not None:
        match = re.fullmatch(r".+:(?P<port>[0-9]{1,5})", address)
        if match is None or not 0 < int(match["port"]) < 2**16:
            raise InputError(f"--coordinator needs HOST:PORT, as in localhost:29500, not {address!r}")
    if count is not None and own is not None and own >= count:
        raise InputError(f"--process-id counts from 0, so it must be less than --processes, which is {count}")


def _bind_address(cluster: Cluster) -> str | None:
    """JAX would listen on every interface, even for processes that share a machine."""
    address = cluster.coordinator_address
    return address if address and address.startswith(("localhost:", "127.", "[::1]:")) else None
