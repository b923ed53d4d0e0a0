"""PyTorch's side of a benchmark runs where JAX's does: on the GPU, if that is JAX's default device."""

from collections.abc import Callable
from typing import Any

import jax
import torch

DEVICE = torch.device("cuda" if jax.default_backend() == "gpu" else "cpu")


def finished(task: Callable[[], Any]) -> Callable[[], Any]:
    """The task, with a wait for the device at its end. `timing` waits only for JAX's arrays."""

    def wait() -> Any:
        answer = task()
        torch.get_device_module(DEVICE).synchronize()
        return answer

    return wait


def on_host(answer: Any) -> Any:
    """The answer, with NumPy arrays in place of its tensors."""
    return jax.tree.map(lambda leaf: leaf.numpy(force=True) if torch.is_tensor(leaf) else leaf, answer)
