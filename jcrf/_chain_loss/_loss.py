"""The loss: what it judges by, and its sum over the devices, as a function that `jax.grad` can go through."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import jax
from jax import lax
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Float, PyTree

from jcrf._chain_loss._devices import AXIS

Flat = Float[Array, " weights"]
ValueAndGradient = tuple[Float[Array, ""], Flat]
CriterionName = Literal["likelihood", "perceptron", "segment_likelihood"]
"""In the order of `Criterion` in the C++."""


class Criterion(NamedTuple):
    """What a sequence's scores are judged by.

    With costs in the scores, the likelihood is the softmax-margin loss, and the perceptron's loss is the hinge.
    """

    name: CriterionName
    report: Callable[[Array, Array, Array], Array] | None = None
    """For the perceptron: a value to give in place of the loss, with the loss's own gradient. It is a function of each
    sequence's loss, number of wrong labels, and length."""


LIKELIHOOD = Criterion("likelihood")
PERCEPTRON = Criterion("perceptron")
SEGMENT_LIKELIHOOD = Criterion("segment_likelihood")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Data:
    """Some sequences on the devices, in the form that their kernel reads."""

    replicated: PyTree
    sharded: PyTree
    evaluate: Callable[[Flat, PyTree, PyTree], ValueAndGradient] = jax.tree.static()
    """From the weights, the replicated arrays and one device's shards, to that device's part of the result."""
    mesh: Mesh = jax.tree.static()


def _value_and_gradient(flat: Flat, data: Data) -> ValueAndGradient:
    if data.mesh.size == 1:
        return data.evaluate(flat, data.replicated, data.sharded)
    summed: Callable[[Flat, PyTree, PyTree], ValueAndGradient] = jax.shard_map(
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
