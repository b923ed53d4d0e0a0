"""The sum over the devices of what a kernel computes on each, as a function that `jax.grad` can go through."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float

from jcrf._chain_loss._devices import AXIS

Flat = Float[Array, " weights"]
ValueAndGradient = tuple[Float[Array, ""], Flat]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    """Some sequences on the devices, in the form that their kernel reads."""

    replicated: Any
    sharded: Any
    evaluate: Callable[[Flat, Any, Any], ValueAndGradient] = jax.tree.static()
    """From the weights, the replicated arrays and one device's shards, to that device's part of the result."""
    mesh: Mesh = jax.tree.static()


def _value_and_gradient(flat: Flat, data: Data) -> ValueAndGradient:
    if data.mesh.size == 1:
        return data.evaluate(flat, data.replicated, data.sharded)
    summed = jax.shard_map(
        lambda *arguments: lax.psum(data.evaluate(*arguments), AXIS),
        mesh=data.mesh,
        in_specs=(PartitionSpec(), PartitionSpec(), PartitionSpec(AXIS)),
        out_specs=PartitionSpec(),
        check_vma=False,
    )
    return summed(flat, data.replicated, data.sharded)


@jax.custom_vjp
def loss(flat: Flat, data: Data) -> Float[Array, ""]:
    """The weighted sum of the sequences' losses. It has first derivatives, in reverse mode."""
    return _value_and_gradient(flat, data)[0]


loss.defvjp(_value_and_gradient, lambda gradient, cotangent: (cotangent * gradient, None))
