"""The loss through the compiled kernel, `_native/src/bind_training.cpp`, for CPUs."""

from dataclasses import dataclass
from typing import NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array

from jcrf._arrays import next_power_of_two
from jcrf._chain_loss._devices import most_of_processes, own_part, replicate, shard
from jcrf._chain_loss._examples import Examples
from jcrf._chain_loss._layout import Layout, layout_of, log_of_flags, params_of
from jcrf._chain_loss._loss import Criterion, CriterionName, Data, Flat, ValueAndGradient
from jcrf._chain_loss._sparse_inputs import SparseInputs, label_inputs, step_inputs
from jcrf._chain_loss._support import Support, are_independent
from jcrf._native import extension
from jcrf._native.operations import operation
from jcrf.models.chain_crf import Params


class Tables(NamedTuple):
    """What is the same in every process."""

    layout: Layout
    """Of the small weights, which JAX hands to the kernel: those of the dense vectors, and the chain's own."""
    label_sets: np.ndarray | None
    """[sets, labels], of 0 and -inf. None where no label is partial."""
    costs: np.ndarray | None


class Sequences(NamedTuple):
    """A process's data. The last sequence is empty, and pads the batches."""

    starts: np.ndarray
    """[sequences + 1]: the first token of each."""
    weights: np.ndarray
    labels: np.ndarray
    inputs: SparseInputs
    step_inputs: SparseInputs


class Batch(NamedTuple):
    sequences: np.ndarray
    vectors: np.ndarray | None
    """[tokens or more, dimensions]: those of the batch's sequences, end to end."""


class NativeLoss:
    """The data is laid out once, and a minibatch is only a list of sequences.

    Args:
        examples: The data set.
        support: The weights that are trained.
        criterion: What the scores are judged by.
        mesh: One CPU device of each process.
        threads: How many each process runs. The result's last bits depend on it.
        batch_size: The most sequences in a minibatch, where there are minibatches.
    """

    def __init__(
        self, examples: Examples, support: Support, criterion: Criterion, mesh: Mesh, threads: int, batch_size: int
    ) -> None:
        self.mesh = mesh
        self._examples = examples
        self._batch_size = batch_size
        is_independent = are_independent(examples, support)
        self._evaluate = _Evaluate(criterion, threads, is_independent, operation(extension, "chain_loss"))

        inputs = examples.inputs
        dimensions = 0 if inputs.vectors is None else inputs.vectors.shape[1]
        tables = Tables(
            layout=layout_of(support, examples, dimensions, 0),
            label_sets=log_of_flags(examples.label_sets, examples.dtype) if examples.is_partial else None,
            costs=None if examples.costs is None else examples.costs.astype(examples.dtype),
        )
        self._tables = replicate(mesh, tables)

        starts = np.r_[0, inputs.lengths, 0].cumsum()
        sequences = Sequences(
            starts=starts.astype(np.uint32),
            weights=np.append(examples.weights, [0]).astype(examples.dtype),
            labels=examples.labels.astype(np.uint32),
            inputs=label_inputs(examples, support, starts, extension.VECTOR_BYTES),
            step_inputs=step_inputs(examples, support, starts, extension.VECTOR_BYTES),
        )
        self._sequences = shard(mesh, sequences)

    def whole(self) -> Data:
        """All the sequences."""
        inputs = self._examples.inputs
        own = own_part(np.arange(len(inputs.lengths)), self._examples.share)
        vectors = inputs.vectors
        if vectors is not None and len(own) < len(inputs.lengths):
            vectors = vectors[inputs.tokens_of(own)]
        return self._data(own, int(most_of_processes(len(own))), vectors)

    def batch(self, sequences: np.ndarray) -> Data:
        """These sequences, in one of a few shapes."""
        inputs = self._examples.inputs
        own = own_part(sequences, self._examples.share)
        vectors = None
        if inputs.vectors is not None:
            tokens = inputs.tokens_of(own)
            size = next_power_of_two(inputs.lengths[sequences].sum())
            vectors = np.pad(inputs.vectors[tokens], ((0, size - len(tokens)), (0, 0)))
        return self._data(own, self._batch_size, vectors)

    def _data(self, sequences: np.ndarray, size: int, vectors: np.ndarray | None) -> Data:
        padded = np.full(size, len(self._examples.weights), np.uint32)
        padded[: len(sequences)] = sequences
        batch = shard(self.mesh, Batch(padded, vectors))
        return Data(self._tables, (self._sequences, batch), self._evaluate, self.mesh)


@dataclass(frozen=True)
class _Evaluate:
    criterion: Criterion
    threads: int
    is_independent: bool
    """Whether nothing joins the tokens, as in maximum entropy."""
    target: str

    def __call__(self, flat: Flat, tables: Tables, shards: tuple[Sequences, Batch]) -> ValueAndGradient:
        sequences, batch = shards

        def small_scores(flat: Flat) -> tuple[Array, Array, Array]:
            return self._small_scores(params_of(flat, tables.layout), batch)

        scores, pull_back = jax.vjp(small_scores, flat)
        total, losses, mistakes, gradient, *score_gradients = self._call(flat, scores, tables, sequences, batch)
        if self.criterion.report is not None:
            lengths = jnp.diff(sequences.starts)[batch.sequences].astype(flat.dtype)
            total = self.criterion.report(losses, mistakes, lengths).sum()
        return total, gradient + pull_back(tuple(score_gradients))[0]

    def _small_scores(self, params: Params, batch: Batch) -> tuple[Array, Array, Array]:
        """The transitions; the bias, start and end weights; and the dense vectors' share of the emissions."""
        table = jnp.asarray(params.transitions)
        nothing = table[:0]
        transitions = nothing if self.is_independent else table
        edges = jnp.stack([params.bias, params.start, params.end])
        if batch.vectors is None:
            return transitions, edges, nothing
        return transitions, edges, jnp.matmul(batch.vectors, params.weights, precision="highest")

    def _call(
        self, flat: Flat, scores: tuple[Array, ...], tables: Tables, sequences: Sequences, batch: Batch
    ) -> list[Array]:
        """The total loss; each sequence's loss and wrong labels; and the gradients of `flat` and of the scores."""
        parents = tables.layout.parents
        operands = [
            flat,
            *scores,
            batch.sequences,
            sequences.starts,
            sequences.weights,
            sequences.labels,
            tables.label_sets,
            tables.costs,
            None if parents is None else parents.astype(np.uint32),
            *sequences.inputs,
            *sequences.step_inputs,
        ]
        shapes = [(), batch.sequences.shape, batch.sequences.shape, flat.shape, *(each.shape for each in scores)]
        results = [jax.ShapeDtypeStruct(shape, flat.dtype) for shape in shapes]
        call = jax.ffi.ffi_call(self.target, results, vmap_method="sequential")
        absent = np.zeros(0, np.uint32)
        return list(
            call(
                *(absent if each is None else each for each in operands),
                criterion=np.int64(get_args(CriterionName).index(self.criterion.name)),
                threads=np.int64(self.threads),
            )
        )
