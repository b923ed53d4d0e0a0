"""The loss and the batches of a chain CRF on top of an encoder, where both are trained.

The parameters are a dict: the `encoder`'s; a `head` [width, states] from its vectors to emissions; and the `crf`'s
`chain_crf.Params`, for the transitions and any other attributes.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike
from jaxtyping import Array, PyTree
from numpy.typing import NDArray
from scipy.sparse import csr_array

from jcrf import chain, encoders
from jcrf.encoders._internal import Batches as PieceBatches
from jcrf.features import Attributes
from jcrf.features._internal import pad
from jcrf.models import chain_crf
from jcrf.training._problem import Batches
from jcrf.training.chains import Examples

__all__ = ["Batch", "Loss", "PieceBatches", "batches_of"]


class Batch(NamedTuple):
    """Some sequences, as the encoder and the CRF read them."""

    pieces: Any
    places: Any
    """[rows, length]: for each vector that the pieces give, its token's place in [sequences * time]."""
    shares: Any
    """[rows, length]: its weight in that token's vector."""
    inputs: Attributes
    step_inputs: Attributes | None
    allowed: NDArray[np.bool_]
    """[sequences, time, states]: the gold state, or those of a partial label."""
    weights: NDArray[np.float32]


@dataclass(frozen=True)
class Loss:
    """The negative log-likelihood of a `Batch`, with dropout where there is a key.

    Attributes:
        encoder: The architecture.
        precision: That of the encoder's layers, where it is not the weights' own.
    """

    encoder: encoders.Encoder
    precision: DTypeLike | None = None

    def __call__(self, params: PyTree, batch: Batch, *, key: Array | None = None) -> Array:
        layers = params["encoder"]["layers"]
        if self.precision is not None:
            layers = jax.tree.map(lambda leaf: leaf.astype(self.precision), layers)
        vectors = encoders.apply(self.encoder, params["encoder"] | {"layers": layers}, batch.pieces, key=key)
        emissions = _emissions(params["head"], vectors, batch.places, batch.shares, batch.allowed.shape[:2])
        loss: Array = _crf_loss(params["crf"], emissions, batch._replace(pieces=None, places=None, shares=None))
        return loss


# These two are compiled apart, so that the CRF is not compiled again for each number of rows.
@partial(jax.jit, static_argnames="shape")
def _emissions(head: Array, vectors: Array, places: Array, shares: Array, shape: tuple[int, int]) -> Array:
    scores = jax.lax.collapse(vectors @ head * shares[..., None], 0, 2)
    return jax.ops.segment_sum(scores, places.ravel(), shape[0] * shape[1]).reshape(*shape, -1)


@jax.jit
def _crf_loss(crf: chain_crf.Params, emissions: Array, batch: Batch) -> Array:
    scores = chain_crf.potentials(crf, batch.inputs, step_inputs=batch.step_inputs)
    scores = replace(scores, emissions=scores.emissions + emissions)
    free, gold = chain.log_partition(chain.restrict(scores, jnp.stack([jnp.ones_like(batch.allowed), batch.allowed])))
    return jnp.dot(batch.weights, free - gold)


def batches_of(examples: Examples, pieces: PieceBatches, batch_size: int, devices: Sequence[jax.Device]) -> Batches:
    """A data set in batches of a few shapes, whose first axes are sharded over the devices.

    Args:
        examples: Its other attributes, labels and weights.
        pieces: Its words, as the encoder reads them.
        batch_size: The most sequences in a batch.
        devices: As many as `pieces` was made for.
    """
    inputs = examples.inputs
    count = pieces.rounded(min(batch_size, len(examples.weights)))
    num_dense = 0 if inputs.vectors is None else inputs.vectors.shape[1]
    width = num_dense + _most_entries(inputs.matrix)
    step_width = 0 if inputs.steps is None else _most_entries(inputs.steps)
    mesh = Mesh(np.array(devices), ("batch",))

    def take(sequences: NDArray[np.intp]) -> Batch:
        rows, words, shares, time = pieces.of(sequences)
        some = inputs.take(sequences)
        padding = (0, count - len(sequences))
        mask = np.arange(time) < np.pad(some.lengths, padding)[:, None]
        batch = Batch(
            rows,
            np.append(np.flatnonzero(mask), -1)[words].astype(np.int32),
            shares,
            _attributes(some.matrix, some.vectors, mask, width),
            None if some.steps is None else _attributes(some.steps, None, mask, step_width),
            _padded(examples.label_sets[examples.labels[inputs.tokens_of(sequences)]], mask, examples.num_labels),
            np.pad(examples.weights[sequences], padding).astype(np.float32),
        )
        placed: Batch = jax.device_put(batch, NamedSharding(mesh, PartitionSpec("batch")))
        return placed

    return Batches(len(examples.weights), take, mesh=mesh)


def _most_entries(matrix: csr_array) -> int:
    return int(np.diff(matrix.indptr).max(initial=0))


def _attributes(matrix: csr_array, vectors: NDArray[Any] | None, mask: NDArray[np.bool_], width: int) -> Attributes:
    one_row = pad(matrix, np.array(matrix.shape[:1]), vectors)
    return Attributes(_padded(one_row.ids[0], mask, width), _padded(one_row.values[0], mask, width), mask)


def _padded(of_tokens: Any, mask: NDArray[np.bool_], width: int) -> NDArray[Any]:
    """From [tokens, up to width] to [sequences, time, width]."""
    array = np.zeros((*mask.shape, width), of_tokens.dtype)
    array[mask, : of_tokens.shape[1]] = of_tokens
    return array
