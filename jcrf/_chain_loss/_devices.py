"""Arrays on the devices of one process or of several."""

from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import ArrayLike

from jcrf._share import WHOLE, Share

AXIS = "data"
Tree = TypeVar("Tree")


def replicate(mesh: Mesh, tree: Tree) -> Tree:
    """A copy on every device."""
    sharding = NamedSharding(mesh, PartitionSpec())
    copies: Tree = jax.tree.map(lambda leaf: jax.make_array_from_process_local_data(sharding, np.asarray(leaf)), tree)
    return copies


def shard(mesh: Mesh, tree: Tree) -> Tree:
    """This process's arrays, split among its devices along their first axis.

    Where another process's array is longer, zeros are appended. A CPU reads a memory-mapped array in place.
    """
    leaves, structure = jax.tree.flatten(tree)
    sharding = NamedSharding(mesh, PartitionSpec(AXIS))
    devices = mesh.local_devices

    def place(leaf: np.ndarray, length: int) -> jax.Array:
        if len(leaf) < length:
            leaf = np.concatenate([leaf, np.zeros((length - len(leaf), *leaf.shape[1:]), leaf.dtype)])
        parts = jax.device_put(np.split(leaf, len(devices)), devices, may_alias=True)
        shape = (length * jax.process_count(), *leaf.shape[1:])
        return jax.make_array_from_single_device_arrays(shape, sharding, parts)

    lengths = most_of_processes([len(leaf) for leaf in leaves]).tolist()
    shards: Tree = jax.tree.unflatten(structure, list(map(place, leaves, lengths)))
    return shards


def most_of_processes(counts: ArrayLike) -> np.ndarray:
    """The greatest of each count. All the processes run one program, so their arrays need the same shapes."""
    if jax.process_count() == 1:
        return np.asarray(counts, int)
    return np.asarray(multihost_utils.process_allgather(np.asarray(counts, np.uint32)).max(0), int)


def own_part(sequences: np.ndarray, share: Share) -> np.ndarray:
    """The sequences that this process works on: all those of its share, or else its turns among those of all."""
    return sequences[jax.process_index() :: jax.process_count()] if share == WHOLE else sequences
