"""The choice between the compiled kernel and plain JAX, and of the devices or threads to run on."""

from typing import Literal, Protocol, get_args

import jax
import numpy as np
from jax.sharding import Mesh

from jcrf._chain_loss._devices import AXIS, most_of_processes
from jcrf._chain_loss._examples import Examples
from jcrf._chain_loss._loss import Criterion, Data
from jcrf._chain_loss._native import NativeLoss
from jcrf._chain_loss._plain import PlainLoss
from jcrf._chain_loss._support import Support
from jcrf._errors import InputError
from jcrf._host import available_cores, host_cpu

KernelName = Literal["auto", "native", "jax"]

_TOKENS_A_DEVICE = 8192
_TOKENS_A_THREAD = 2048
"""With less to do in a step, one more device or thread costs more in waiting than it saves."""
_WEIGHTS_A_TOKEN = 32
"""Each thread has a gradient of its own. Clearing and adding this many of its weights takes as long as a token."""
_MOST_THREADS = 1024


class Kernel(Protocol):
    """It lays sequences out for `loss`."""

    mesh: Mesh

    def whole(self) -> Data: ...

    def batch(self, sequences: np.ndarray) -> Data: ...


def choose_kernel(
    examples: Examples,
    support: Support,
    criterion: Criterion,
    name: KernelName = "auto",
    devices: int | None = None,
    batch_size: int | None = None,
) -> Kernel:
    """The loss of these examples, by the kernel of this name.

    Args:
        examples: The data set.
        support: The weights that are trained.
        criterion: What the scores are judged by.
        name: `auto` is `native` where JAX's default device is a CPU, and else `jax`.
        devices: How many devices to use, or for `native` how many threads. By default, all that have enough to do.
        batch_size: The most sequences in a minibatch, where there are minibatches.

    Returns:
        A kernel whose `whole` and `batch` give the second argument of `loss`.
    """
    if name not in get_args(KernelName):
        raise InputError(f"kernel must be auto, native or jax, not {name!r}")
    if devices is not None and devices < 1:
        raise InputError(f"devices must be 1 or more, not {devices}")
    count = len(examples.weights)
    batch_size = min(batch_size or count, count)
    tokens_a_step = int(most_of_processes(len(examples.labels) * batch_size // count))
    if name == "jax" or (name == "auto" and jax.default_backend() != "cpu"):
        return PlainLoss(examples, support, criterion, Mesh(np.array(choose_devices(devices, tokens_a_step)), (AXIS,)))
    threads = _count_threads(devices, tokens_a_step, len(support))
    return NativeLoss(examples, support, criterion, _one_cpu_a_process(), threads, batch_size)


def choose_devices(count: int | None, tokens_a_step: float) -> list[jax.Device]:
    """Those of all the processes; in a single process, as many as were asked for, or as have work to do."""
    devices = jax.devices()
    if count is not None and (count > len(devices) or (jax.process_count() > 1 and count != len(devices))):
        raise InputError(
            f"{count} devices were asked for, but there are {len(devices)}; leave train.devices out, or on a CPU set "
            "JAX_NUM_CPU_DEVICES"
        )
    if jax.process_count() > 1:
        return devices
    return devices[: count or max(1, int(tokens_a_step // _TOKENS_A_DEVICE))]


def _one_cpu_a_process() -> Mesh:
    if host_cpu() is None:
        raise InputError("the native kernel runs on the CPU, which JAX_PLATFORMS leaves out; add `cpu` to its list")
    firsts = [jax.local_devices(process, "cpu")[0] for process in range(jax.process_count())]
    return Mesh(np.array(firsts), (AXIS,))


def _count_threads(asked: int | None, tokens_a_step: int, num_weights: int) -> int:
    """For each process."""
    if asked is not None:
        if asked > _MOST_THREADS:
            raise InputError(f"{asked:,} devices, which here are threads, are past the limit of {_MOST_THREADS:,}")
        return max(asked // jax.process_count(), 1)
    worthwhile = tokens_a_step // max(_TOKENS_A_THREAD, num_weights // _WEIGHTS_A_TOKEN)
    return max(min(available_cores(), worthwhile), 1)
