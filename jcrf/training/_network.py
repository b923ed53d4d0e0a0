"""The problem of training a large network with dropout, by minibatches that are shared among the devices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jcrf.training._problem import Problem


class Group(NamedTuple):
    """Some of the parameters."""

    start: Any
    pace: float = 1.0
    """Their learning rate, as a multiple of the settings'."""
    is_penalised: bool = False


@dataclass(frozen=True)
class _OfLeaves:
    loss: Callable[..., Any]
    tree: Any

    def __call__(self, leaves: list[Any], data: Any) -> Any:
        batch, bits = data
        return self.loss(self.tree.unflatten(leaves), batch, jax.random.wrap_key_data(bits, impl="threefry2x32"))


def network_problem(
    loss: Callable[..., Any],
    groups: Mapping[str, Group],
    num_examples: int,
    batch_of: Callable[[np.ndarray], Any],
    devices: Sequence[Any],
    seed: int,
) -> Problem:
    """For `loss(params, batch, key)`, which has no dropout where the key is None. `params` has each group by name.

    The first axis of each of a batch's arrays is shared out.
    """
    leaves, tree = jax.tree.flatten({name: group.start for name, group in groups.items()})
    owners = [group for _, group in sorted(groups.items()) for _ in jax.tree.leaves(group.start)]
    shapes, mesh, epochs = list(map(np.shape, leaves)), Mesh(devices, ["batch"]), [0]

    def in_parts(flat: np.ndarray) -> list[np.ndarray]:
        return list(map(np.reshape, np.split(flat, np.cumsum(list(map(prod, shapes)))[:-1]), shapes))

    def placed(examples: np.ndarray) -> Any:
        return jax.device_put(batch_of(examples), NamedSharding(mesh, PartitionSpec("batch")))

    def batch(examples: np.ndarray) -> Any:
        """Its dropout does not depend on where a resumed run began."""
        return placed(examples), np.random.SeedSequence([seed, epochs[-1], examples[0]]).generate_state(2)

    def total(parts: list[Any], batches: list[np.ndarray]) -> float:
        params = jax.tree.unflatten(tree, parts)
        return sum(map(float, jax.device_get([loss(params, placed(examples), None) for examples in batches])))

    return Problem(
        loss=_OfLeaves(loss, tree),
        start=np.concatenate([np.ravel(leaf) for leaf in leaves]),
        penalised=[1.0 if group.is_penalised else None for group in owners],
        scale=np.ones(1),
        unflatten=lambda flat: jax.tree.unflatten(tree, in_parts(flat)),
        num_examples=num_examples,
        whole=lambda: batch(np.arange(num_examples)),
        batch=batch,
        on_epoch=epochs.append,
        mesh=mesh,
        in_parts=in_parts,
        is_compiled_whole=jax.default_backend() != "cpu",  # there, layers that share one compilation run no slower
        pace=[np.float32(group.pace) for group in owners],
        total=total,
    )
