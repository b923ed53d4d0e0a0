"""The loss in plain JAX, from `models`, `chain` and `semi_markov`: for GPUs and TPUs, and as the reference."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jaxtyping import Array, Float

from jcrf import chain, semi_markov
from jcrf._arrays import next_power_of_two
from jcrf._chain_loss._devices import most_of_processes, own_part, replicate, shard
from jcrf._chain_loss._examples import Examples
from jcrf._chain_loss._layout import Layout, layout_of, params_of
from jcrf._chain_loss._loss import Criterion, Data, Flat, ValueAndGradient
from jcrf._chain_loss._rows import Block, Packer
from jcrf._chain_loss._segments import segmentation, semi_chain
from jcrf._chain_loss._support import Support, are_independent
from jcrf.features import Attributes
from jcrf.models import chain_crf, maxent

_SHARE_OF_MEMORY = 4
"""A block may take a quarter of a device's memory. The rest is for the data and the optimiser."""
_UNSTATED_MEMORY = 1 << 28
"""For a device that states no limit, as a CPU does. It gains nothing from large blocks."""


class Tables(NamedTuple):
    layout: Layout
    label_sets: np.ndarray | None
    """None where no label is partial."""
    costs: np.ndarray | None


def memory_of(device: jax.Device) -> int:
    """In bytes."""
    return int((device.memory_stats() or {}).get("bytes_limit", _UNSTATED_MEMORY))


class PlainLoss:
    """Blocks are as wide as the device's memory allows, so that an evaluation has few steps in sequence.

    Args:
        examples: The data set.
        support: The weights that are trained.
        criterion: What the scores are judged by.
        mesh: The devices, each of which takes some of the blocks.
    """

    def __init__(self, examples: Examples, support: Support, criterion: Criterion, mesh: Mesh) -> None:
        self.mesh = mesh
        self._examples = examples
        self._evaluate = _Evaluate(criterion)
        num_attributes = examples.inputs.matrix.shape[1]
        num_step_attributes = 0 if examples.steps is None else examples.steps.shape[1]
        tables = Tables(
            layout=layout_of(support, examples, num_attributes, num_step_attributes),
            label_sets=examples.label_sets if examples.is_partial else None,
            costs=None if examples.costs is None else examples.costs.astype(examples.dtype),
        )
        self._tables = replicate(mesh, tables)

        has_boundaries = (support.labels.attribute > num_attributes).any()
        splits_tokens = are_independent(examples, support) and not has_boundaries and criterion.report is None
        shares_rows = criterion.name != "segment_likelihood" and criterion.report is None and not splits_tokens
        megabytes = int(most_of_processes(memory_of(mesh.local_devices[0]) >> 20))
        block_bytes = (megabytes << 20) // _SHARE_OF_MEMORY
        self._packer = Packer(examples, shares_rows, splits_tokens, len(mesh.local_devices), block_bytes)

    def whole(self) -> Data:
        """All the sequences."""
        own = own_part(np.arange(len(self._examples.weights)), self._examples.share)
        return self._data(self._packer.pack(own))

    def batch(self, sequences: np.ndarray) -> Data:
        """These sequences, in one of a few shapes."""
        own = own_part(sequences, self._examples.share)
        return self._data(self._packer.pack(own, next_power_of_two))

    def _data(self, stacks: tuple[Block, ...]) -> Data:
        return Data(self._tables, shard(self.mesh, stacks), self._evaluate, self.mesh)


@dataclass(frozen=True)
class _Evaluate:
    criterion: Criterion

    def __call__(self, flat: Flat, tables: Tables, stacks: tuple[Block, ...]) -> ValueAndGradient:
        """One block at a time goes from attributes to gradient, so that memory does not grow with the data."""
        params, pull_back = jax.vjp(lambda flat: params_of(flat, tables.layout), flat)

        def add_block(total: chain_crf.Params, block: Block) -> tuple[chain_crf.Params, Array]:
            gradient, value = jax.grad(self._loss, has_aux=True)(params, tables, block)
            return jax.tree.map(jnp.add, total, gradient), value

        value = jnp.zeros((), flat.dtype)
        gradient = jax.tree.map(jnp.zeros_like, params)
        for blocks in stacks:
            gradient, values = lax.scan(add_block, gradient, blocks)
            value += values.sum()
        return value, pull_back(gradient)[0]

    def _loss(self, params: chain_crf.Params, tables: Tables, block: Block) -> tuple[Array, Array]:
        """The block's loss, and the value to report for it."""
        if self.criterion.name == "segment_likelihood":
            total = (block.weights * _segment_losses(params, block)).sum()
            return total, total
        potentials = _potentials(params, block, block.step_inputs)
        if tables.costs is not None:
            potentials = chain.add_cost(potentials, block.labels, tables.costs)
        if self.criterion.name == "perceptron":
            losses = block.weights * chain.perceptron_loss(potentials, block.labels)
        else:
            losses = block.weights * _negative_log_likelihood(potentials, block.labels, tables.label_sets)
        if self.criterion.report is None:
            return losses.sum(), losses.sum()
        best, _ = chain.viterbi(lax.stop_gradient(potentials))
        mask = block.inputs.mask
        mistakes = ((best != block.labels) & mask).sum(1, dtype=losses.dtype)
        return losses.sum(), self.criterion.report(losses, mistakes, mask.sum(1, dtype=losses.dtype)).sum()


def _potentials(params: chain_crf.Params, block: Block, step_inputs: Attributes | None) -> chain.Chain:
    potentials = chain_crf.potentials(params, block.inputs, step_inputs=step_inputs, sequence_ids=block.sequence_ids)
    if block.vectors is None:
        return potentials
    of_vectors = jnp.matmul(block.vectors, params.weights[: block.vectors.shape[-1]], precision="highest")
    return replace(potentials, emissions=potentials.emissions + of_vectors)


def _negative_log_likelihood(
    potentials: chain.Chain, labels: Array | np.ndarray, label_sets: np.ndarray | None
) -> Array:
    if label_sets is None:
        return jnp.negative(chain.log_prob(potentials, labels))
    # The two log Z are subtracted, so keep both small.
    emissions = potentials.emissions - lax.stop_gradient(potentials.emissions.max(-1, keepdims=True))
    potentials = replace(potentials, emissions=emissions)
    allowed = chain.restrict(potentials, label_sets[labels])
    return jnp.subtract(chain.log_partition(potentials), chain.log_partition(allowed))


def _segment_losses(params: chain_crf.Params, block: Block) -> Float[Array, " rows"]:
    assert block.step_inputs is not None
    of_roles = _potentials(params._replace(step_weights=jnp.zeros((0, 0, 0))), block, None)
    of_segments = maxent.potentials(maxent.Params(params.step_weights, None), block.step_inputs)
    labels, first = segmentation(block.labels, of_segments.shape[-1])
    return jnp.negative(semi_markov.log_prob(semi_chain(of_roles, of_segments), labels, first))
