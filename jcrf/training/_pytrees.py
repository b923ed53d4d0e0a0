"""The problem of minimising any loss of any pytree."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from inspect import Parameter, signature
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.tree_util import DictKey, KeyPath, SequenceKey
from jaxtyping import Array, PyTree
from numpy.typing import NDArray

from jcrf._errors import InputError
from jcrf.training._problem import Batches, Metrics, Problem, Step

LEARNING_RATES = {"adagrad": 0.1, "adam": 0.01, "sgd": 0.1}

Places = list[NDArray[np.intp] | None]
"""For each trained array, the flat indices of its trained entries, or None where that is all of them."""


def pytree_problem(
    loss: Callable[..., Any],
    params: PyTree,
    batches: Batches,
    *,
    penalised: PyTree = True,
    rates: PyTree = 1.0,
    scale: PyTree = 1.0,
    learning_rates: Mapping[str, float] | None = None,
    jit: bool = True,
) -> Problem:
    """The problem of minimising `loss(params, batch)` and the penalties.

    `penalised`, `rates` and `scale` are tree prefixes of `params`: one value serves a whole subtree.

    Args:
        loss: Gives the loss summed over the batch, or a pair of that and a dict of numbers for the history. If it has
            a keyword-only argument `key` or `step`, a minibatch step passes a random key or its number from 0. Those
            need defaults, which serve wherever the objective must be deterministic.
        params: Any pytree. Its arrays of floats are trained, and so are plain floats in dicts and lists.
        batches: The data.
        penalised: Whether the L1 and L2 penalties apply.
        rates: A multiple of a minibatch optimiser's learning rate.
        scale: A number, or an array of one for each entry: about 1 / sqrt(curvature), by which L-BFGS preconditions.
            An entry whose scale is 0 is fixed at 0.
        learning_rates: The default of `train.learning_rate` for some of `adagrad`, `adam` and `sgd`.
        jit: Whether to compile the loss and its gradient whole. If not, the loss should compile its own parts.

    Returns:
        The problem, whose results have the structure of `params`.
    """
    if jax.process_count() > 1 and batches.mesh is None:
        raise InputError("this kind of model trains in one process")
    partition = _Partition.of(params)

    def of_trained(name: str, prefix: PyTree) -> list[Any]:
        try:
            subtrees = jax.tree.map(lambda value, subtree: jax.tree.map(lambda _: value, subtree), prefix, params)
        except ValueError as error:
            raise InputError(f"{name} must be one value, or a tree prefix of the parameters: {error}") from None
        return partition.trained(subtrees)

    dtype = jax.dtypes.canonicalize_dtype(float)
    arrays = [np.asarray(leaf, dtype) for leaf in partition.trained(params)]
    scales = of_trained("scale", scale)
    places: Places = [
        None if np.all(each) else np.flatnonzero(np.broadcast_to(each, array.shape))
        for each, array in zip(scales, arrays, strict=True)
    ]

    def gathered(values: Sequence[Any]) -> PyTree:
        return partition.weights(
            [
                value if at is None else np.broadcast_to(value, array.shape).ravel()[at]
                for value, array, at in zip(values, arrays, places, strict=True)
            ]
        )

    def to_params(weights: PyTree) -> PyTree:
        return jax.device_get(partition.merged(weights, places))

    step_loss = _OfWeights(loss, partition, _step_arguments(loss))
    paired = batches.paired_with(places)
    return Problem(
        loss=_Deterministic(step_loss),
        start=gathered(arrays),
        batches=replace(paired, whole=cache(lambda: jax.device_put(paired.all()))),
        penalised=partition.weights([float(each) for each in of_trained("penalised", penalised)]),
        scale=gathered(scales),
        to_params=to_params,
        learning_rates={**LEARNING_RATES, **(learning_rates or {})},
        rates=partition.weights([float(each) for each in of_trained("rates", rates)]),
        step_loss=step_loss,
        jit=jit,
    )


def _step_arguments(loss: Callable[..., Any]) -> tuple[str, ...]:
    """Which of `key` and `step` the loss takes."""
    if isinstance(loss, PerExample):
        loss = loss.loss
    arguments = signature(loss).parameters
    names = [name for name in ("key", "step") if name in arguments and arguments[name].kind == Parameter.KEYWORD_ONLY]
    for name in names:
        if arguments[name].default is Parameter.empty:
            raise InputError(f"the loss needs a default for `{name}`: L-BFGS and the final objective pass none")
    return tuple(names)


@dataclass(frozen=True)
class _Constant:
    """A leaf that is not trained. Constants of equal value are equal, so that runs share a compilation."""

    value: Any = field(compare=False)
    identity: Any

    @staticmethod
    def of(leaf: Any) -> "_Constant":
        if not hasattr(leaf, "dtype"):
            return _Constant(leaf, (type(leaf), leaf))
        if jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key):
            return _Constant(leaf, np.asarray(jax.random.key_data(leaf)).tobytes())
        array = np.asarray(leaf)
        return _Constant(array, (array.dtype, array.shape, array.tobytes()))


def _is_trained(path: KeyPath[object], leaf: Any) -> bool:
    """A plain float that is a module's attribute, such as a dropout rate, is a setting."""
    if hasattr(leaf, "dtype"):
        return bool(jnp.issubdtype(leaf.dtype, jnp.floating))
    return isinstance(leaf, float) and all(isinstance(key, DictKey | SequenceKey) for key in path)


@dataclass(frozen=True)
class _Partition:
    """Parts a pytree into its weights and its constants."""

    structure: Any
    leaves: tuple[_Constant | tuple[int, ...], ...]
    """Each leaf's constant, or its shape if it is trained."""

    @staticmethod
    def of(params: PyTree) -> "_Partition":
        pairs, structure = jax.tree_util.tree_flatten_with_path(params)
        leaves = tuple(np.shape(leaf) if _is_trained(path, leaf) else _Constant.of(leaf) for path, leaf in pairs)
        if all(isinstance(leaf, _Constant) for leaf in leaves):
            raise InputError("the parameters hold no array of floats, so there is nothing to train")
        return _Partition(structure, leaves)

    def trained(self, tree: PyTree) -> list[Any]:
        """Of a tree like the parameters, the leaves at the trained places."""
        pairs = zip(jax.tree.leaves(tree), self.leaves, strict=True)
        return [leaf for leaf, own in pairs if not isinstance(own, _Constant)]

    def weights(self, trained: Sequence[Any]) -> PyTree:
        """A tree like the parameters, with None for the constants. This is what optax sees."""
        values = iter(trained)
        return self.structure.unflatten([None if isinstance(own, _Constant) else next(values) for own in self.leaves])

    def merged(self, weights: PyTree, places: Places) -> PyTree:
        """The parameters that have these weights."""
        trained = zip(jax.tree.leaves(weights), places, strict=True)
        leaves = [own.value if isinstance(own, _Constant) else _scattered(*next(trained), own) for own in self.leaves]
        return self.structure.unflatten(leaves)


def _scattered(values: Array, places: NDArray[np.intp] | None, shape: tuple[int, ...]) -> Array:
    if places is None:
        return values
    return jnp.zeros(shape, values.dtype).ravel().at[places].set(values, unique_indices=True).reshape(shape)


@dataclass(frozen=True)
class _OfWeights:
    """The caller's loss as a `StepLoss`."""

    loss: Callable[..., Any]
    partition: _Partition
    step_arguments: tuple[str, ...]

    def __call__(self, weights: PyTree, batch: tuple[Places, PyTree], step: Step | None) -> tuple[Array, Metrics]:
        places, data = batch
        arguments: dict[str, Any] = {}
        if step is not None and "key" in self.step_arguments:
            arguments["key"] = jax.random.wrap_key_data(jnp.asarray(step.key_data), impl="threefry2x32")
        if step is not None and "step" in self.step_arguments:
            arguments["step"] = step.number
        return _with_metrics(self.loss(self.partition.merged(weights, places), data, **arguments))


@dataclass(frozen=True)
class _Deterministic:
    loss: _OfWeights

    def __call__(self, weights: PyTree, batch: PyTree) -> Array:
        return self.loss(weights, batch, None)[0]


def _with_metrics(result: Any) -> tuple[Array, Metrics]:
    if not isinstance(result, tuple):
        return result, {}
    if len(result) != 2 or not isinstance(result[1], dict):
        raise InputError("the loss must give an array, or a pair of that and a dict of metrics")
    return result


# Data that is given as arrays


def array_batches(
    arrays: PyTree, weights: NDArray[np.floating], batch_size: int, devices: Sequence[jax.Device] = ()
) -> Batches:
    """Batches of arrays that have the examples first, for a loss that is wrapped in `PerExample`.

    Args:
        arrays: A tuple of the loss's arguments after the parameters.
        weights: How much each example counts.
        batch_size: How many examples the loss gets at once.
        devices: Those over which each batch is sharded.

    Returns:
        Batches that hold chunks [chunks, batch_size, ...]. The last is padded with examples of weight 0.
    """
    arrays = jax.device_get(arrays)
    count = len(weights)
    for leaf in jax.tree.leaves(arrays):
        if np.shape(leaf)[:1] != (count,):
            raise InputError(
                f"each array of the data needs the {count:,} sequences first, and one has shape {np.shape(leaf)}"
            )
    mesh = Mesh(np.array(devices), ("batch",)) if len(devices) > 1 else None
    size = min(batch_size, count)
    size += -size % max(len(devices), 1)

    def take(examples: NDArray[np.intp]) -> PyTree:
        rows = np.pad(examples, (0, -len(examples) % size), mode="edge").reshape(-1, size)
        is_real = np.arange(rows.size).reshape(rows.shape) < len(examples)
        chunks = weights[rows] * is_real, jax.tree.map(lambda leaf: leaf[rows], arrays)
        return chunks if mesh is None else jax.device_put(chunks, NamedSharding(mesh, PartitionSpec(None, "batch")))

    return Batches(count, take, mesh=mesh)


@dataclass(frozen=True)
class PerExample:
    """From a loss with a value for each example, the weighted sum over a batch of `array_batches`.

    Metrics become weighted means. One chunk is worked on at a time, in the gradient too, so memory does not grow with
    the data. A minibatch is one chunk.
    """

    loss: Callable[..., Any]

    def __call__(self, params: PyTree, chunks: PyTree, **arguments: Any) -> tuple[Array, Metrics]:
        def of_chunk(chunk: tuple[Array, PyTree]) -> tuple[Array, Metrics]:
            weights, data = chunk
            losses, metrics = _with_metrics(self.loss(params, *data, **arguments))
            if jnp.shape(losses) != weights.shape:
                raise InputError(f"the loss must give a value for each sequence, not the shape {jnp.shape(losses)}")
            for name, value in metrics.items():
                if jnp.shape(value) not in ((), weights.shape):
                    raise InputError(f"the metric {name} must be one number, or one for each sequence")
            sums: tuple[Array, Metrics] = jax.tree.map(
                lambda values: jnp.where(weights > 0, weights * values, 0).sum(), (losses, metrics)
            )
            return sums

        losses, metrics = jax.lax.map(jax.checkpoint(of_chunk), chunks)
        total_weight = chunks[0].sum()
        return losses.sum(), {name: sums.sum() / total_weight for name, sums in metrics.items()}
